"""All the memories together: what one step of the world means for reward, success and safety."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, cast

import numpy as np

from ruleward import _arguments
from ruleward._arrays import Mask
from ruleward._errors import InputError
from ruleward._spec.logic.labels import NO_LABELS, Labels, as_labels
from ruleward._spec.machines.edges import Counters, RewardFunction
from ruleward._spec.machines.signals import action_signal, end_signal
from ruleward._spec.memories.clock import ClockMemory
from ruleward._spec.memories.cost import Cost
from ruleward._spec.memories.forever import ForeverMemory
from ruleward._spec.memories.memory import Field, Memory, MemoryState, Role
from ruleward._spec.memories.roles import check_pay, check_state, check_together, undeclared
from ruleward._spec.memories.starting import labels_at_start
from ruleward._spec.memories.step import Transition as Transition
from ruleward._spec.memories.step import step_of
from ruleward._spec.memories.task import TaskMemory

Config = tuple[int, ...]
"""A configuration: the states of all the memories. Only a `Specification` knows which is where."""

_CACHED_MOVES = 200_000
_FEW = 6  # Up to so many memories are read one by one.


class Move(NamedTuple):
    """What reading one letter does to a configuration.

    Attributes:
        config: The next configuration.
        pay: The sum of the numbers that the memories pay.
        ended: Whether a memory ends the episode.
        success: Whether the task is complete.
        violated: Whether a memory is violated.
        accepts: Whether the step is an accepting one.
        function: The user's reward function whose result is paid as well, if any.
    """

    config: Config
    pay: float = 0.0
    ended: bool = False
    success: bool = False
    violated: bool = False
    accepts: bool = False
    function: RewardFunction | None = None


@dataclass(frozen=True)
class Specification:
    """Everything between a world's step and what the agent is paid.

    Attributes:
        memories: The memories, in the order in which observations show them.
        world_reward: The weight of the world's own reward.
        penalty: What is subtracted on each step that ends with a rule violated.
        cost: What each step costs, if that is counted.
        only_task: If there are several tasks and every episode is to have one of them, its number.
    """

    memories: tuple[Memory, ...] = ()
    world_reward: float = 1.0
    penalty: float = 0.0
    cost: Cost | None = None
    only_task: int | None = None
    _moves: dict[tuple[Config, Labels], Move] = field(
        default_factory=dict, init=False, compare=False, repr=False
    )

    def __post_init__(self) -> None:
        check_together(self.memories)

    # The memories, by their roles.

    def having(self, role: Role) -> list[Memory]:
        """Return the memories that have a role."""
        return [memory for memory in self.memories if role in memory.roles]

    def _the_one(self, role: Role) -> Memory | None:
        return next(iter(self.having(role)), None)

    @cached_property
    def task(self) -> TaskMemory | None:
        """The task, if there is one."""
        return cast("TaskMemory | None", self._the_one(Role.SUCCEEDS))

    @cached_property
    def forever(self) -> ForeverMemory | None:
        """The task, if it never ends."""
        return cast("ForeverMemory | None", self._the_one(Role.ACCEPTS))

    @cached_property
    def clock(self) -> ClockMemory | None:
        """The clock, if the steps left are part of the state."""
        return cast("ClockMemory | None", self._the_one(Role.TIMES))

    @cached_property
    def rules(self) -> list[Memory]:
        """The memories that can be violated."""
        return self.having(Role.VIOLATES)

    @cached_property
    def rules_by_text(self) -> dict[str, Memory]:
        """The rules under their names. One that has the name of a different rule adds its place."""
        found: dict[str, Memory] = {}
        for place, rule in enumerate(self.rules, 1):
            first = found.setdefault(rule.name, rule)
            if first is not rule and (rule.dfa is None or first.dfa != rule.dfa):
                found[f"{rule.name} (rule {place})"] = rule
        return found

    def adding(self, *memories: Memory) -> "Specification":
        """Return the specification with more memories, after those that it has."""
        return replace(self, memories=(*self.memories, *memories))

    def without(self, memory: Memory | None) -> "Specification":
        """Return the specification with one memory left out."""
        return replace(self, memories=tuple(each for each in self.memories if each is not memory))

    # Configurations.

    @cached_property
    def fields(self) -> list[Field]:
        """What each number of a configuration is."""
        return [each for memory in self.memories for each in memory.fields]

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

    def project(self, config: Config, onto: "Specification") -> Config:
        """Return `config` as a configuration of a specification with only some of the memories."""
        numbers = [number for each in onto.memories for number in config[self._spans[each]]]
        return onto.representative(tuple(numbers))

    @property
    def merges(self) -> bool:
        """Whether some configuration may have another as its `representative`."""
        return False

    def representative(self, config: Config) -> Config:
        """Return what stands for `config` in products: itself, unless their builder merges some."""
        return config

    def task_index(self, config: Config) -> int:
        """Return the index of the task's state, or 0 if there is no task."""
        if self.task is None:
            return 0
        return self.task.index(self.state_of(self.task, config))

    def counters(self, config: Config) -> Counters:
        """Return the task's counters."""
        if self.task is None:
            return ()
        return self.task.counters(self.state_of(self.task, config))

    def succeeded(self, config: Config) -> bool:
        """Return whether the task is complete."""
        return self.task is not None and self.task.succeeded(self.state_of(self.task, config))

    def lost(self, config: Config) -> bool:
        """Return whether the task can no longer succeed, although the episode may go on."""
        return self.task is not None and self.task.rejected(self.state_of(self.task, config))

    def is_over(self, config: Config) -> bool:
        """Return whether `config` is only ever reached as an episode ends."""
        return any(memory.is_over(config[span]) for memory, span in self._spans.items())

    def violated_rules(self, config: Config) -> list[Memory]:
        """Return the rules that are violated."""
        return [rule for rule in self.rules if rule.violated(config[self._spans[rule]])]

    def has_violated(self, config: Config) -> bool:
        """Return whether a rule is violated, or is remembered to have been."""
        if self.violated_rules(config):
            return True
        return any(each.recalls_violation(self.state_of(each, config)) for each in self.hidden)

    # The start, and its draw.

    @cached_property
    def drawing(self) -> Memory | None:
        """The memory whose start each episode draws, if any."""
        return next((memory for memory in self.memories if memory.start_names), None)

    @property
    def task_names(self) -> list[str]:
        """The names of the starts that are drawn. A task that was given by itself has none."""
        if self.drawing is None:
            return []
        return list(self.drawing.start_names)

    @property
    def drawn_tasks(self) -> Sequence[int]:
        """The starts of which each episode draws one, uniformly."""
        if self.only_task is not None:
            return [self.only_task]
        return range(len(self.task_names) or 1)

    def task_in(self, config: Config) -> int:
        """Return which of those starts a configuration belongs to, or 0."""
        if self.drawing is None:
            return 0
        return self.drawing.drawn_in(self.state_of(self.drawing, config))

    def start(self, labels: Labels | None, task: int = 0) -> Config:
        """Return the configuration at reset.

        Args:
            labels: The start's, if states have labels.
            task: Which start the episode has drawn.
        """
        if labels is not None:
            labels = as_labels(labels)
        config: Config = ()
        for memory in self.memories:
            if memory is self.drawing or memory is self.shield_memory:
                state = memory.start_of(task)
            elif memory.reads_start:
                state = memory.start(labels_at_start(memory, labels))
            else:
                state = memory.start(None)
            check_state(memory, state)
            config += state
        return self.representative(config)

    # The agent's choices.

    @cached_property
    def n_options(self) -> int:
        """The number of the agent's actions for each of the world's."""
        return max((memory.n_options for memory in self.memories), default=1)

    @cached_property
    def narrows(self) -> bool:
        """Whether some configuration may lack some action."""
        return bool(self.having(Role.NARROWS))

    def offered(self, configs: Sequence[Config], n_actions: int) -> Mask:
        """Return which of the agent's actions the memories offer, as (configs, actions)."""
        offered = np.ones((len(configs), n_actions), np.bool_)
        choices = list(np.ndindex(self.n_options, n_actions // self.n_options))
        for memory in self.having(Role.NARROWS):
            states = [self.state_of(memory, config) for config in configs]
            rows = {
                state: [memory.offers(state, action, option) for option, action in choices]
                for state in set(states)
            }
            offered &= np.array([rows[state] for state in states], np.bool_).reshape(offered.shape)
        if not offered.any(axis=1).all():
            stuck = configs[int(offered.any(axis=1).argmin())]
            raise InputError(f"The memories offer no action in the configuration {stuck}.")
        return offered

    # The shield's state, which its table moves. Without a shield, or with a mask, it is always 0.

    @cached_property
    def shield_memory(self) -> Memory | None:
        """The memory that holds the shield's state, if that has a field."""
        return self._the_one(Role.GUARDS)

    @cached_property
    def without_shield_state(self) -> "Specification":
        """The memories that letters alone drive."""
        if self.shield_memory is None:
            return self
        return self.without(self.shield_memory)

    @property
    def n_shield_states(self) -> int:
        """The number of the shield's states."""
        if self.shield_memory is None:
            return 1
        return self.shield_memory.fields[0].size or 1

    @property
    def first_shield_states(self) -> list[int]:
        """The shield's state as an episode starts, for each of `drawn_tasks`."""
        return [self.shield_state(self.start(None, task)) for task in self.drawn_tasks]

    def shield_state(self, config: Config) -> int:
        """Return the shield's state."""
        if self.shield_memory is None:
            return 0
        return self.state_of(self.shield_memory, config)[0]

    def with_shield_state(self, config: Config, state: int) -> Config:
        """Return a configuration of `without_shield_state` as one of this specification."""
        if self.shield_memory is None:
            return config
        place = self._spans[self.shield_memory].start
        return (*config[:place], state, *config[place:])

    # The memories that are not shown. They come last.

    @cached_property
    def hidden(self) -> list[Memory]:
        """Those memories, such as what a shield remembers of the rules after a violation."""
        return [memory for memory in self.memories if Role.SHOWN not in memory.roles]

    @cached_property
    def without_hidden(self) -> "Specification":
        """The other memories."""
        return replace(self, memories=tuple(self.having(Role.SHOWN)))

    def completed(self, shown: Config) -> Config:
        """Return a configuration that looks like `shown`, which is one of `without_hidden`.

        Before the first violation there is no other.
        """
        config = shown
        for memory in self.hidden:
            assert memory.follows is not None
            config += memory.implied_by(self.state_of(memory.follows, shown))
        return config

    def as_shown(self, config: Config) -> Config:
        """Return the one configuration that stands for all those which look like `config`."""
        if not self.hidden:
            return config
        return self.completed(config[: len(self.without_hidden.fields)])

    # A step.

    @cached_property
    def propositions(self) -> Labels:
        """The names that the memories and the cost read."""
        readers = (*self.memories, self.cost)
        return NO_LABELS.union(*(each.propositions for each in readers if each))

    @cached_property
    def reads_action(self) -> bool:
        """Whether a letter must tell the action."""
        return any(memory.reads_action for memory in self.memories)

    @cached_property
    def reads_end(self) -> bool:
        """Whether a letter must tell if the world has ended."""
        return any(memory.reads_end for memory in self.memories)

    @property
    def repeats_last_labels(self) -> bool:
        """Whether the labels with which the world ends are read as holding for ever."""
        return bool(self.having(Role.ACCEPTS))

    def letter(self, labels: Labels, action: int, *, ended: bool) -> Labels:
        """Return `labels` with what else the memories read. `action` is the world's, from 0."""
        if self.reads_action:
            labels |= {action_signal(action)}
        if self.reads_end:
            labels |= {end_signal(ended)}
        return labels

    def advance(self, config: Config, letter: Labels) -> Move:
        """Let every memory read one letter. Wrappers, products and learners all step by this."""
        move = self._moves.get((config, letter))
        if move is None:
            if len(self._moves) >= _CACHED_MOVES:
                self._moves.clear()
            if len(self.memories) > _FEW:
                move = self._advance_by_halves(config, letter)
            else:
                move = self._advance_each(config, letter)
            self._moves[config, letter] = move
        return move

    @cached_property
    def _halves(self) -> tuple["Specification", "Specification"]:
        middle = len(self.memories) // 2
        return Specification(self.memories[:middle]), Specification(self.memories[middle:])

    def _advance_by_halves(self, config: Config, letter: Labels) -> Move:
        """Each half has usually made its move before, and has kept it."""
        first, second = self._halves
        one = first.advance(config[: len(first.fields)], letter)
        two = second.advance(config[len(first.fields) :], letter)
        return Move(
            self.representative(one.config + two.config),
            one.pay + two.pay,
            one.ended or two.ended,
            one.success or two.success,
            one.violated or two.violated,
            one.accepts or two.accepts,
            one.function or two.function,
        )

    def _advance_each(self, config: Config, letter: Labels) -> Move:
        step = step_of(letter)
        after: Config = ()
        paid = 0.0
        function = None
        ended = violated = accepted = False
        for memory, span in self._spans.items():
            before = config[span]
            state, pay, ends, violates, accepts = memory.read(before, step)
            if state != before:
                check_state(memory, state)
            after += state
            if pay:
                _require(memory, Role.PAYS)
                check_pay(memory, pay)
                if callable(pay):
                    function = pay
                else:
                    paid += pay
            if ends:
                _require(memory, Role.ENDS)
                ended = True
            if violates and Role.SHOWN in memory.roles:
                raise InputError(f"The memory {memory.name!r} must show a violation in its state.")
            if violates or memory.violated(state):
                _require(memory, Role.VIOLATES)
                violated = True
            if accepts:
                _require(memory, Role.ACCEPTS)
                accepted = True
        return Move(after, paid, ended, self.succeeded(after), violated, accepted, function)

    # The reward.

    @cached_property
    def reward_functions(self) -> list[RewardFunction]:
        """The user's functions by which a memory pays."""
        return [function for memory in self.memories for function in memory.reward_functions]

    def functions_paying(self, labels: Labels) -> list[RewardFunction]:
        """Return the reward functions that some edge could call on these labels."""
        return [
            function
            for memory in self.memories
            for function, edges in memory.reward_functions.items()
            if any(edge.formula.holds(labels) for edge in edges)
        ]

    @cached_property
    def user_functions(self) -> list[RewardFunction]:
        """The reward functions, and the cost function if there is one."""
        return [*self.reward_functions, *self._cost_functions]

    def functions_called(self, labels: Labels) -> list[RewardFunction]:
        """Return those of `user_functions` that a step with these labels could call."""
        return [*self.functions_paying(labels), *self._cost_functions]

    @property
    def _cost_functions(self) -> list[RewardFunction]:
        if self.cost and self.cost.function:
            return [self.cost.function]
        return []

    def total(self, pay: Any, world_reward: Any, violated: Any) -> Any:
        """Return the agent's reward, for numbers or for arrays of them."""
        return pay + self.world_reward * world_reward - self.penalty * violated

    def reward(self, move: Move, step: Transition, called: float | None = None) -> float:
        """Return the agent's reward for making `move` on a step of the world.

        `called` is the result of the move's function, if that has been called already.
        """
        pay = move.pay
        if move.function is not None:
            if called is None:
                called = call_reward(move.function, step.obs, step.action, step.next_obs)
            pay += called
        return self.step_reward(pay, step.reward, move.violated)

    def step_reward(self, pay: float, world_reward: float, violated: bool) -> float:
        """Return `total` for one real step, where a reward that does not count may be infinite."""
        if not self.world_reward:
            world_reward = 0.0
        total: float = self.total(pay, world_reward, violated)
        return total


def _require(memory: Memory, role: Role) -> None:
    if role not in memory.roles:
        raise undeclared(memory, role)


def call_reward(function: RewardFunction, obs: Any, action: Any, next_obs: Any) -> float:
    """Call a user's reward function, and check what it returns."""
    return _arguments.reward("The result of a reward function", function(obs, action, next_obs))
