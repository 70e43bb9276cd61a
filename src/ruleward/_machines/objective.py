"""A task and rules together: what one step of the world means for reward, success and safety."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from ruleward import _arguments
from ruleward._logic.labels import NO_LABELS, Labels, as_labels
from ruleward._machines import edges
from ruleward._machines.dfa import Automaton
from ruleward._machines.edges import Counters, Reward, RewardFunction
from ruleward._machines.reward_machine import RewardMachine

Config = tuple[int, ...]
"""The task's state index and its counters, if there is a task, then each rule's state index."""

_REMEMBERED = 200_000


class Transition(NamedTuple):
    """One step of the world, in its own observations."""

    obs: Any
    action: Any
    next_obs: Any
    reward: float
    terminated: bool
    labels: Labels


class Move(NamedTuple):
    """What reading one label set does to a configuration."""

    config: Config
    pay: Reward
    ended: bool
    success: bool
    violated: bool


@dataclass(frozen=True)
class Objective:
    """Everything between a world's step and what the agent is paid. Both parts are optional.

    The accepting states of a rule mean "violated".
    """

    task: RewardMachine | None = None
    world_reward: float = 1.0
    rules: tuple[Automaton, ...] = ()
    penalty: float = 0.0
    terminate: bool = False
    _moves: dict[tuple[Config, Labels], Move] = field(
        default_factory=dict, init=False, compare=False, repr=False
    )

    @cached_property
    def split(self) -> int:
        """The position in a configuration at which the rules' states begin."""
        return 0 if self.task is None else 1 + len(self.task.counters)

    @cached_property
    def propositions(self) -> Labels:
        """The names that the task and the rules read."""
        named = self.task.propositions if self.task else NO_LABELS
        return named.union(*(rule.propositions for rule in self.rules))

    @cached_property
    def reward_functions(self) -> dict[RewardFunction, list[edges.Edge]]:
        """Each reward function of the task, with the edges that pay by it."""
        found: dict[RewardFunction, list[edges.Edge]] = {}
        if self.task is not None and isinstance(self.task._edges, edges.EdgeList):
            for _, edge in self.task._all_edges():
                if callable(edge.effect.reward):
                    found.setdefault(edge.effect.reward, []).append(edge)
        return found

    def functions_paying(self, labels: Labels) -> list[RewardFunction]:
        """Return the reward functions that some edge could call on these labels."""
        pairs = self.reward_functions.items()
        return [f for f, paying in pairs if any(edge.formula.holds(labels) for edge in paying)]

    def counters(self, config: Config) -> Counters:
        """Return the counters of a configuration."""
        return config[1 : self.split]

    def start(self, labels: Labels | None) -> Config:
        """Return the configuration at reset. Rules read the start's `labels`, if it has any."""
        task = () if self.task is None else (self.task._start, *self.task.counters)
        rules = tuple(rule.start for rule in self.rules)
        return task + (rules if labels is None else self._step_rules(rules, as_labels(labels)))

    def broken(self, config: Config) -> list[Automaton]:
        """Return the rules that are violated in `config`."""
        pairs = zip(self.rules, config[self.split :], strict=True)
        return [rule for rule, state in pairs if state in rule.accepting]

    def advance(self, config: Config, labels: Labels) -> Move:
        """Read one label set."""
        move = self._moves.get((config, labels))
        if move is None:
            if len(self._moves) >= _REMEMBERED:
                self._moves.clear()
            move = self._moves[config, labels] = self._advance(config, as_labels(labels))
        return move

    def _advance(self, config: Config, labels: Labels) -> Move:
        after = self._step_rules(config[self.split :], labels)
        pay: Reward = 0.0
        ended = success = False
        if (task := self.task) is not None:
            state, counters, pay = edges.step(
                task._edges, task.states, config[0], self.counters(config), labels
            )
            after = (state, *counters, *after)
            ended, success = state >= len(task.states), state == len(task.states)
        violated = bool(self.rules and self.broken(after))
        return Move(after, pay, ended or (violated and self.terminate), success, violated)

    def _step_rules(self, states: Config, labels: Labels) -> Config:
        pairs = zip(self.rules, states, strict=True)
        return tuple([edges.step(r.edges, r.states, state, (), labels)[0] for r, state in pairs])

    def total(self, pay: Any, world_reward: Any, violated: Any) -> Any:
        """Return the agent's reward, for numbers or for arrays of them."""
        return pay + self.world_reward * world_reward - self.penalty * violated

    def reward(self, move: Move, step: Transition) -> float:
        """Return the agent's reward for making `move` on a step of the world."""
        pay = move.pay
        if callable(pay):
            pay = call_reward(pay, step.obs, step.action, step.next_obs)
        world_reward = step.reward if self.world_reward else 0.0  # It may be infinite.
        total: float = self.total(pay, world_reward, move.violated)
        return total


def call_reward(function: RewardFunction, obs: Any, action: Any, next_obs: Any) -> float:
    """Call a user's reward function, and check what it returns."""
    return _arguments.number("The result of a reward function", function(obs, action, next_obs))
