"""All the memories together: what one step of the world means for reward, success and safety."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from ruleward import _arguments
from ruleward._arrays import Mask
from ruleward._spec.logic.labels import NO_LABELS, Labels, as_labels
from ruleward._spec.machines.edges import Counters, Reward, RewardFunction
from ruleward._spec.memories.clock import ClockMemory
from ruleward._spec.memories.cost import Cost
from ruleward._spec.memories.first_violation import FirstViolation
from ruleward._spec.memories.forever import ForeverMemory
from ruleward._spec.memories.level import BudgetMemory
from ruleward._spec.memories.memory import Field, Memory, MemoryState
from ruleward._spec.memories.restart import Restarting
from ruleward._spec.memories.rule import RuleMemory
from ruleward._spec.memories.task import TaskMemory

Config = tuple[int, ...]
"""A configuration: the states of all the memories. Only a `Specification` knows which is where."""

_CACHED_MOVES = 200_000
_FEW = 6  # Up to so many memories are read one by one, and so many rules are never folded.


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
class Specification:
    """Everything between a world's step and what the agent is paid.

    Attributes:
        memories: The memories, in the order in which observations show them.
        world_reward: The weight of the world's own reward.
        penalty: What is subtracted on each step that ends with a rule violated.
        cost: What each step costs, if that is counted.
        only_task: If there are several tasks and every episode is to have one of them, its number.
        folds: Whether configurations are kept `folded`.
    """

    memories: tuple[Memory, ...] = ()
    world_reward: float = 1.0
    penalty: float = 0.0
    cost: Cost | None = None
    only_task: int | None = None
    folds: bool = False
    _moves: dict[tuple[Config, Labels], Move] = field(
        default_factory=dict, init=False, compare=False, repr=False
    )

    @cached_property
    def task(self) -> TaskMemory | None:
        """The task, if there is one."""
        return next((each for each in self.memories if isinstance(each, TaskMemory)), None)

    @property
    def task_names(self) -> list[str]:
        """The names of several tasks. A task that was given by itself has none."""
        return [entry.name for entry in self.task.machine.entries] if self.task else []

    @property
    def drawn_tasks(self) -> Sequence[int]:
        """The tasks of which each episode draws one, uniformly."""
        return range(len(self.task_names) or 1) if self.only_task is None else [self.only_task]

    def task_in(self, config: Config) -> int:
        """Return which of several tasks a configuration belongs to, or 0."""
        return self.task.task_in(self.state_of(self.task, config)) if self.task else 0

    @cached_property
    def forever(self) -> ForeverMemory | None:
        """The task, if it never ends."""
        return self.task if isinstance(self.task, ForeverMemory) else None

    @property
    def branching(self) -> int:
        """The number of the agent's actions for each of the world's."""
        return self.forever.branching if self.forever else 1

    def steerable(self, configs: Sequence[Config], n_actions: int) -> Mask:
        """Return which actions name an arc that the task offers, as (configs, actions)."""
        task = self.forever
        ways = [task.ways(self.state_of(task, config)) if task else 1 for config in configs]
        counts = np.array(ways, np.int64) * (n_actions // self.branching)
        return np.less(np.arange(n_actions), counts[:, None])

    @cached_property
    def rules(self) -> list[RuleMemory]:
        """The rules."""
        return [each for each in self.memories if isinstance(each, RuleMemory)]

    @cached_property
    def rules_by_text(self) -> dict[str, RuleMemory]:
        """The rules under their texts. One that has the text of a different rule adds its place."""
        found: dict[str, RuleMemory] = {}
        for place, rule in enumerate(self.rules, 1):
            if found.setdefault(rule.dfa.name, rule).dfa != rule.dfa:
                found[f"{rule.dfa.name} (rule {place})"] = rule
        return found

    @cached_property
    def many_rules(self) -> list[RuleMemory]:
        """The rules that stay violated while an episode goes on, unless they are few.

        Any subset of them may come to be violated, so their states multiply.
        """
        lasting = [rule for rule in self.rules if rule.lasts]
        return lasting if len(lasting) > _FEW else []

    def is_tainted(self, config: Config) -> bool:
        """Return whether one of `many_rules` is violated."""
        return any(rule.violated(config[self._spans[rule]]) for rule in self.many_rules)

    def folded(self, config: Config) -> Config:
        """Return `config` with all of `many_rules` violated if one is, and if this `folds`.

        After that first violation, no reward, cost or ending depends on which rules are violated.
        So folding is a bisimulation, and changes no optimum. Only observations tell the difference.
        """
        if not (self.folds and self.is_tainted(config)):
            return config
        numbers = list(config)
        for rule in self.many_rules:
            numbers[self._spans[rule]] = [min(rule.dfa.accepting)]
        return tuple(numbers)

    @cached_property
    def clock(self) -> ClockMemory | None:
        """The clock, if the steps left are part of the state."""
        return next((each for each in self.memories if isinstance(each, ClockMemory)), None)

    @cached_property
    def budget(self) -> BudgetMemory | None:
        """The level of a budget shield, if there is one."""
        return next((each for each in self.memories if isinstance(each, BudgetMemory)), None)

    @cached_property
    def without_budget(self) -> "Specification":
        """The memories that the labels alone drive."""
        return self.without(self.budget) if self.budget else self

    @cached_property
    def hidden(self) -> list[Restarting | FirstViolation]:
        """What a shield remembers of the rules after a violation. It comes last, and is unseen."""
        return [each for each in self.memories if isinstance(each, Restarting | FirstViolation)]

    @cached_property
    def without_hidden(self) -> "Specification":
        """The other memories."""
        return replace(self, memories=tuple(m for m in self.memories if m not in self.hidden))

    def completed(self, shown: Config) -> Config:
        """Return a configuration that looks like `shown`, which is one of `without_hidden`.

        Before the first violation there is no other.
        """
        config = shown
        for memory in self.hidden:
            state = self.state_of(memory.rule, shown)
            if isinstance(memory, Restarting) and memory.rule.violated(state):
                state = memory.start(None)
            config += state
        return config

    def as_shown(self, config: Config) -> Config:
        """Return the one configuration that stands for all those which look like `config`."""
        if not self.hidden:
            return config
        return self.completed(config[: len(self.without_hidden.fields)])

    def has_violated(self, config: Config) -> bool:
        """Return whether a rule is violated, or is remembered to have been."""
        flags = (each for each in self.hidden if isinstance(each, FirstViolation))
        remembered = any(flag.happened(self.state_of(flag, config)) for flag in flags)
        return remembered or bool(self.violated_rules(config))

    def restarted(self, config: Config, onto: "Specification") -> Config:
        """Return `config` as a configuration of a specification whose rules are `Restarting`."""
        copies = {each.rule: each for each in self.hidden if isinstance(each, Restarting)}
        found: Config = ()
        for memory in onto.memories:
            if not isinstance(memory, Restarting):
                found += self.state_of(memory, config)
            elif memory.rule in copies:
                found += self.state_of(copies[memory.rule], config)
            else:  # It has no other state.
                found += memory.start(None)
        return found

    @cached_property
    def fields(self) -> list[Field]:
        """What each number of a configuration is."""
        return [each for memory in self.memories for each in memory.fields]

    @cached_property
    def propositions(self) -> Labels:
        """The names that the memories and the cost read."""
        readers = (*self.memories, self.cost)
        return NO_LABELS.union(*(each.propositions for each in readers if each))

    @cached_property
    def reward_functions(self) -> list[RewardFunction]:
        """The user's functions by which the task pays."""
        return list(self.task.reward_functions) if self.task else []

    def functions_paying(self, labels: Labels) -> list[RewardFunction]:
        """Return the reward functions that some edge could call on these labels."""
        pairs = self.task.reward_functions.items() if self.task else ()
        return [f for f, paying in pairs if any(edge.formula.holds(labels) for edge in paying)]

    @cached_property
    def user_functions(self) -> list[RewardFunction]:
        """The reward functions, and the cost function if there is one."""
        return [*self.reward_functions, *self._cost_functions]

    def functions_called(self, labels: Labels) -> list[RewardFunction]:
        """Return those of `user_functions` that a step with these labels could call."""
        return [*self.functions_paying(labels), *self._cost_functions]

    @property
    def _cost_functions(self) -> list[RewardFunction]:
        return [self.cost.function] if self.cost and self.cost.function else []

    @cached_property
    def _spans(self) -> dict[Memory, slice]:
        ends = accumulate((len(memory.fields) for memory in self.memories), initial=0)
        return {m: slice(*span) for m, span in zip(self.memories, pairwise(ends), strict=True)}

    def state_of(self, memory: Memory, config: Config) -> MemoryState:
        """Return one memory's part of a configuration."""
        return config[self._spans[memory]]

    def replacing(self, config: Config, memory: Memory, state: MemoryState) -> Config:
        """Return `config` with one memory in another state."""
        span = self._spans[memory]
        return config[: span.start] + state + config[span.stop :]

    def adding(self, *memories: Memory) -> "Specification":
        """Return the specification with more memories, after those that it has."""
        return replace(self, memories=(*self.memories, *memories))

    @property
    def n_levels(self) -> int:
        """The number of the budget's levels, or 1 if there is none."""
        return self.budget.n_levels if self.budget else 1

    @property
    def first_levels(self) -> list[int]:
        """The level at which an episode starts, for each task that is drawn."""
        return [self.level(self.start(None, task)) for task in self.drawn_tasks]

    def level(self, config: Config) -> int:
        """Return the level of the budget, or 0 if there is none."""
        return self.state_of(self.budget, config)[0] if self.budget else 0

    def at_level(self, config: Config, level: int) -> Config:
        """Return a configuration of `without_budget` as one of this specification, at `level`."""
        if self.budget is None:
            return config
        place = self._spans[self.budget].start
        return (*config[:place], level, *config[place:])

    def without(self, memory: Memory | None) -> "Specification":
        """Return the specification with one memory left out."""
        return replace(self, memories=tuple(each for each in self.memories if each is not memory))

    def project(self, config: Config, onto: "Specification") -> Config:
        """Return `config` as a configuration of a specification with only some of the memories."""
        return onto.folded(tuple([n for each in onto.memories for n in config[self._spans[each]]]))

    def task_index(self, config: Config) -> int:
        """Return the index of the task's state, or 0 if there is no task."""
        return self.task.index(self.state_of(self.task, config)) if self.task else 0

    def counters(self, config: Config) -> Counters:
        """Return the task's counters."""
        return self.task.counters(self.state_of(self.task, config)) if self.task else ()

    def lost(self, config: Config) -> bool:
        """Return whether there is a never-ending task, and it can no longer accept."""
        return (task := self.forever) is not None and task.rejected(self.state_of(task, config))

    def succeeded(self, config: Config) -> bool:
        """Return whether the task is complete."""
        return any(memory.succeeded(config[span]) for memory, span in self._spans.items())

    def is_over(self, config: Config) -> bool:
        """Return whether the task or the clock has ended the episode."""
        task, clock = self.task, self.clock
        if clock and clock.steps_left(self.state_of(clock, config)) <= 0:
            return True
        return task is not None and self.task_index(config) >= len(task.machine.states)

    def violated_rules(self, config: Config) -> list[RuleMemory]:
        """Return the rules that are violated."""
        return [rule for rule in self.rules if rule.violated(config[self._spans[rule]])]

    def start(self, labels: Labels | None, task: int = 0) -> Config:
        """Return the configuration at reset.

        Args:
            labels: The start's, if states have labels.
            task: Which of several tasks the episode has.
        """
        labels = None if labels is None else as_labels(labels)
        config = tuple([number for memory in self.memories for number in memory.start(labels)])
        for memory in (self.task, self.budget) if task else ():
            config = self.replacing(config, memory, memory.start_of(task)) if memory else config
        return self.folded(config)

    def advance(self, config: Config, labels: Labels) -> Move:
        """Let every memory read one label set. Wrappers, products and learners all step by this."""
        move = self._moves.get((config, labels))
        if move is None:
            if len(self._moves) >= _CACHED_MOVES:
                self._moves.clear()
            move = self._moves[config, labels] = self._advance(config, as_labels(labels))
        return move

    @cached_property
    def _halves(self) -> tuple["Specification", "Specification"]:
        middle = len(self.memories) // 2
        return Specification(self.memories[:middle]), Specification(self.memories[middle:])

    def _advance(self, config: Config, labels: Labels) -> Move:
        if len(self.memories) > _FEW:  # Each half has usually made its move before.
            first, second = self._halves
            one = first.advance(config[: len(first.fields)], labels)
            two = second.advance(config[len(first.fields) :], labels)
            return Move(
                self.folded(one.config + two.config),
                one.pay or two.pay,
                one.ended or two.ended,
                one.success or two.success,
                one.violated or two.violated,
            )
        after: Config = ()
        paid: Reward = 0.0
        ended = success = violated = False
        for memory, span in self._spans.items():
            state, pay, ends, violates = memory.read(config[span], labels)
            after, paid, ended = after + state, pay or paid, ended or ends  # Only the task pays.
            success, violated = (
                success or memory.succeeded(state),
                violated or violates or memory.violated(state),
            )
        return Move(after, paid, ended, success, violated)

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
    return _arguments.reward("The result of a reward function", function(obs, action, next_obs))
