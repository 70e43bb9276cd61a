"""Keeping the `EmpiricalModel` up to date as states, label sets and counter values turn up."""

import math
from collections.abc import Callable
from itertools import islice
from typing import Any

import numpy as np

from ruleward._arrays import Floats, Integers, Mask, with_room
from ruleward._envs.binding import Binding
from ruleward._errors import LimitError
from ruleward._extract.gym.keys import observation_of
from ruleward._free_memory import require_memory
from ruleward._learn.model_based.experience import Experience
from ruleward._learn.model_based.planning import EmpiricalModel
from ruleward._limits import limits
from ruleward._spec.logic.labels import Labels
from ruleward._spec.machines.edges import NegativeCounterError
from ruleward._spec.machines.potential import potentials
from ruleward._spec.memories.memory import Role
from ruleward._spec.memories.specification import Config, Specification, call_reward

_COUNTER_SLACK = 4  # The least distance from a counter to its ceiling, when that is raised.
_PLANNED = 10  # Combinations of counter values planned for, for each that may be replayed.
_BYTES_PER_VALUE = 15  # An action value, whether it is allowed, and what follows it.
_LARGEST_GAMMA = 0.9999  # At 1, walking into a wall for ever would tie with reaching the goal.

Allowed = Callable[[int, Any, list[Config]], Mask | None]
"""Gives what is allowed at a state's number, its observation and configurations; None is all."""
ShieldStatesAfter = Callable[[Any, list[Config]], Integers]
"""Gives the shield's next state at an observation and configurations: (configs, actions)."""


class TooManyToPlanError(LimitError):
    """The task's states, counters and rules combine with the world's in too many ways."""


def _too_many(limit: str, cause: str = "There are too many to plan for") -> LimitError:
    return TooManyToPlanError(*limits.error(limit, cause, "Use q_learning").args)


class LearntProduct:
    """The memories tabulated on the label sets seen so far.

    Plans look a little past the counter values met, and treat any higher value as that ceiling.

    Attributes:
        model: The arrays for the planner, as of the latest `update`.
        upper_bound: (configurations,). A value that no action is expected to exceed.
        accepting: (configurations, label sets). Whether the step is an accepting one.
        won: Likewise, whether the step completes the task.
    """

    model: EmpiricalModel
    upper_bound: Floats

    def __init__(
        self,
        seen: Experience,
        binding: Binding,
        gamma: float,
        allowed: Allowed,
        after: ShieldStatesAfter,
    ) -> None:
        self._allowed_at = allowed
        self._shield_states_after = after
        self._seen = seen
        self._binding = binding
        self._spec = binding.spec
        self._gamma = min(gamma, _LARGEST_GAMMA)
        self._space = binding.env.observation_space
        if binding.tracker:
            self._space = binding.tracker.layout.world_space
        task = self._spec.task
        self._potentials = np.zeros(1)  # By the task's state.
        self._ceilings: list[int] = []
        if task:
            self._potentials = np.asarray(potentials(task.machine, self._gamma))
            self._ceilings = [0] * len(task.machine.counters)
        self._functions = list(self._spec.reward_functions)
        self._other_payers = Specification(tuple(self._spec.without(task).having(Role.PAYS)))
        self.configs: list[Config] = []
        self.observations: list[Any] = []
        self._numbers: dict[Config, int] = {}
        self._payments = np.zeros((16, 1 + len(self._functions)))
        self._allowed = np.ones((0, 0, seen.head.shape[1]), np.bool_)
        self._after_action = np.zeros(self._allowed.shape, np.int32)
        self._n_outcomes = self._n_label_sets = 0  # How many the arrays cover.
        self._stale = True

    @property
    def shape(self) -> tuple[int, int]:
        """The room for states, and the number of configurations."""
        return len(self._seen.head), len(self.configs)

    def meet(self, config: Config) -> int:
        """Return the number of a configuration that an episode is really in."""
        for index, value in enumerate(self._spec.counters(config)):
            # Each new ceiling means tabulating again, so ceilings grow geometrically.
            if value + _COUNTER_SLACK // 2 > self._ceilings[index]:
                self._ceilings[index] = value + max(_COUNTER_SLACK, value // 2)
                self._stale = True
                self._check_counters()
        self._stale |= config not in self._numbers
        return self._number(config)

    def _check_counters(self) -> None:
        """Refuse when several counters have risen so far that each new plan would take seconds."""
        if (
            math.prod(ceiling + 1 for ceiling in self._ceilings)
            > _PLANNED * limits.counterfactual_counters
        ):
            raise _too_many(
                "counterfactual_counters", "The counters combine in too many ways to plan for"
            )

    def _number(self, config: Config) -> int:
        """Return a configuration's number. The states of the shield have consecutive ones."""
        if config not in self._numbers:
            spec = self._spec
            shield_states = range(spec.n_shield_states)
            if len(self.configs) + len(shield_states) > limits.configurations:
                raise _too_many("configurations")
            plain = spec.project(config, spec.without_shield_state)
            for each in (spec.with_shield_state(plain, state) for state in shield_states):
                self._numbers[each] = len(self.configs)
                self.configs.append(each)
        return self._numbers[config]

    def update(self) -> bool:
        """Take in whatever is new; return whether anything was."""
        seen = self._seen
        stale = self._stale or self._n_label_sets < len(seen.label_sets)
        grown = self._n_outcomes != len(seen.outcomes) or len(self.observations) != len(seen.states)
        if not (stale or grown):
            return False
        if stale:
            self._tabulate(list(seen.label_sets))
        self._add_states()
        self._add_outcomes()
        self.model = EmpiricalModel(
            seen.head,
            seen.link,
            seen.successor,
            seen.label,
            seen.ended,
            seen.count,
            seen.reward_sum,
            self._payments,
            self._next_config,
            self._task_reward,
            self._function,
            self._allowed,
            self._after_action,
            self._spec.world_reward,
            self._gamma,
        )
        self.upper_bound = self._memory_values + self._world_return_bound(1.0)
        return True

    def lower_bound(self) -> Floats:
        """Return, for each configuration, a value below that of any action that has been tried."""
        least = min(self._task_reward.min(initial=0.0), 0.0) / (1 - self._gamma)
        least -= self._world_return_bound(-1.0)
        return np.full(len(self.configs), least - 1e-9)  # Strictly below, so that it never ties.

    def _world_return_bound(self, sign: float) -> float:
        """Bound what the world and the reward functions add: gains if `sign` is 1, losses if -1."""
        seen = self._seen
        weight = self._spec.world_reward
        known = self._n_outcomes
        if not weight and not self._functions:
            return 0.0
        paid = sign * weight * seen.reward_sum[:known] / seen.count[:known]
        paid += (sign * self._payments[:known]).max(axis=1)
        # A reward that ends the episode is paid once. Any other may be paid at every step. The 1
        # keeps untried actions attractive before any reward has been seen.
        repeatable = paid[~seen.ended[:known]].max(initial=0.0)
        return float(1 + paid.max(initial=0.0) + repeatable / (1 - self._gamma))

    def _tabulate(self, label_sets: list[Labels]) -> None:
        cells = [[self._cell(config, labels) for labels in label_sets] for config in self.configs]
        table = np.array(cells).reshape(len(self.configs), len(label_sets), 5)
        self._next_config = table[..., 0].astype(np.int32)
        self._function = table[..., 2].astype(np.int32)
        self._task_reward = np.ascontiguousarray(table[..., 1])
        self.accepting = table[..., 3] > 0
        self.won = table[..., 4] > 0
        self._memory_values = self._potentials[[self._spec.task_index(c) for c in self.configs]]
        self._memory_values += self._others_return_bound(label_sets)
        self._n_label_sets = len(label_sets)
        self._stale = False

    def _others_return_bound(self, label_sets: list[Labels]) -> float:
        """Bound what the memories other than the task pay, which may be paid at every step."""
        payers = self._other_payers
        if not payers.memories:
            return 0.0
        most = 0.0
        for config in {self._spec.project(each, payers) for each in self.configs}:
            for labels in label_sets:
                most = max(most, payers.advance(config, labels).pay)
        return 1 + most / (1 - self._gamma)  # The 1 is for what has not been seen to pay yet.

    def _cell(self, config: Config, labels: Labels) -> tuple[int, float, int, bool, bool]:
        """Return an entry of `next_config`, `task_reward`, `function`, `accepting` and `won`."""
        spec = self._spec
        try:
            move = spec.advance(config, labels)
        except NegativeCounterError:
            return -1, 0.0, 0, False, False
        function = 0
        if move.function is not None:
            function = 1 + self._functions.index(move.function)
        after = move.config
        if spec.task:
            capped = map(min, spec.counters(after), self._ceilings)
            after = spec.replacing(after, spec.task, (spec.task_index(after), *capped))
        return (
            -1 if move.ended else self._number(after),
            spec.total(move.pay, 0.0, move.violated),
            function,
            move.accepts,
            move.success,
        )

    def _add_states(self) -> None:
        first = len(self.observations)
        # A dict keeps its order, so the new states are the last, and the old need not be read.
        fresh = islice(reversed(self._seen.states), len(self._seen.states) - first)
        self.observations += [observation_of(key, self._space) for key in fresh][::-1]
        if self._allowed.shape[:2] != self.shape:
            if len(self.observations) * len(self.configs) > limits.product_states:
                raise _too_many("product_states")
            n_values = math.prod(self.shape) * self._allowed.shape[2]
            require_memory(_BYTES_PER_VALUE * n_values, "The plan", "Use q_learning")
            self._allowed = np.ones((*self.shape, self._allowed.shape[2]), np.bool_)
            first = 0
            self._after_action = np.empty(self._allowed.shape, np.int32)
            self._after_action[:] = np.arange(len(self.configs))[:, None]
        if self._binding.action_masks:
            for state in range(first, len(self.observations)):
                self.refresh_allowed(state)

    def refresh_allowed(self, state: int) -> None:
        """Ask again which actions a state allows. One that is still new is asked by `update`."""
        if state >= len(self.observations):
            return
        obs = self.observations[state]
        configs = self.configs[: self._allowed.shape[1]]
        allowed = self._allowed_at(state, obs, configs)
        self._allowed[state] = True if allowed is None else allowed
        if self._binding.shield and self._spec.shield_memory:
            numbers = np.arange(len(configs))
            lowest = numbers - numbers % self._spec.n_shield_states
            self._after_action[state] = lowest[:, None] + self._shield_states_after(obs, configs)

    def _add_outcomes(self) -> None:
        """Call the task's reward functions, once for each new outcome."""
        seen = self._seen
        first = self._n_outcomes
        self._n_outcomes = len(self._seen.outcomes)
        self._payments = with_room(self._payments, self._n_outcomes)
        if not self._functions:
            return
        label_sets = list(seen.label_sets)
        for outcome in islice(reversed(seen.outcomes), self._n_outcomes - first):
            state, action, successor, label, _ = outcome
            action = self._binding.actions.action(action)
            step = self.observations[state], action, self.observations[successor]
            for function in self._spec.functions_paying(label_sets[label]):
                column = 1 + self._functions.index(function)
                self._payments[seen.outcomes[outcome], column] = call_reward(function, *step)
