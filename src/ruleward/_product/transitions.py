"""The specification as arrays: for each configuration and each event of the world, what follows."""

from typing import NamedTuple

import numpy as np

from ruleward._arrays import Floats, Indices, Mask, indices, with_room
from ruleward._errors import LimitError, NotExactError
from ruleward._extract.known_world import KnownWorld
from ruleward._free_memory import require_memory
from ruleward._limits import limits
from ruleward._spec.machines.edges import NegativeCounterError
from ruleward._spec.memories.memory import Memory, Role
from ruleward._spec.memories.specification import Config, Move, Specification
from ruleward._spec.memories.step import step_of

ENDED = -1
"""In place of a successor: the episode is over. Kernels know it by this value."""
NEGATIVE = -2
"""In place of a successor: the step would make a counter negative."""
NO_EXACT_COST = (
    'The world\'s table does not hold its info["cost"], so cost="info" has no exact figures. Give '
    "the cost as a dict or a function, or use rw.sampled_check."
)

_CELLS_PER_STATE = 16
_SAMPLE = 20_000  # So many configurations show which part of them varies most.


class Origins(NamedTuple):
    """Equally likely places to start from, instead of where an episode does.

    Attributes:
        states: (origins,). The world's states.
        configs: The configuration in each, without the shield's state. No pair is listed twice.
        level: That state, which they share.
    """

    states: Indices
    configs: list[Config]
    level: int


class TransitionTable:
    """Rows are filled on demand from `Specification.advance`, since counters have no bound.

    Args:
        spec: The memories.
        world: The world.
        origins: Where to start, if not where an episode does.

    Attributes:
        configs: The configuration of each row.
        successor: (rows, events). The next configuration's row, `ENDED` or `NEGATIVE`.
        reward: (rows, events). What the agent is paid.
        success: (rows, events). Whether the step completes the task.
        violated: (rows, events). Whether a rule is violated after it.
        accepting: (rows, events). Whether the step is an accepting one.
        filled: (rows,). Which rows have been filled.
        starts: The row of each start. The world's starts are repeated for each task that is drawn.
        start_states: The world's state in each start.
        start_probability: The probability of each start.
        first_counters: The counters' values from which the range that is tracked is measured.
    """

    def __init__(
        self, spec: Specification, world: KnownWorld, origins: Origins | None = None
    ) -> None:
        self.spec = spec
        self._payments = world.payments
        self.model = model = world.model
        self.configs: list[Config] = []
        self._numbers: dict[Config, int] = {}
        shape = (1, len(model.events.reward))
        self.successor = np.zeros(shape, np.int32)
        self.reward = np.zeros(shape)
        self.success = np.zeros(shape, np.bool_)
        self.violated = np.zeros(shape, np.bool_)
        self.accepting = np.zeros(shape, np.bool_)
        self.filled = np.zeros(1, np.bool_)
        self.first_counters: tuple[int, ...] = ()
        if origins is None:
            self._start_as_an_episode()
        else:
            self._start_from(origins)

    def _start_as_an_episode(self) -> None:
        spec = self.spec
        starts = self.model.starts
        start_labels = starts.labels or (None,) * len(starts.states)
        rows: list[int] = []
        for task in spec.drawn_tasks:
            distinct = dict.fromkeys(start_labels)
            row_of = {labels: self.number(spec.start(labels, task)) for labels in distinct}
            rows += map(row_of.__getitem__, start_labels)
        n_tasks = len(spec.drawn_tasks)
        self.starts: Indices = indices(rows)
        self.start_states: Indices = np.tile(starts.states, n_tasks)
        self.start_probability: Floats = np.tile(starts.probability / n_tasks, n_tasks)
        if spec.task:
            self.first_counters = spec.task.machine.counters

    def _start_from(self, origins: Origins) -> None:
        self.starts = indices([self.number(config) for config in origins.configs])
        self.start_states = origins.states
        self.start_probability = np.full(len(self.starts), 1 / len(self.starts))
        counters = zip(*map(self.spec.counters, origins.configs), strict=True)
        self.first_counters = tuple(map(max, counters))

    def violated_at_start(self, rule: Memory | None = None) -> Mask:
        """Return whether a rule, or the given `rule`, is violated at reset, for each start."""
        found = (self.spec.violated_rules(self.configs[row]) for row in self.starts)
        if rule is None:
            return np.array([bool(rules) for rules in found])
        return np.array([rule in rules for rules in found])

    def violated_by(self, rule: Memory) -> Mask:
        """Return what `violated` would be for that one rule."""
        events = self.model.events
        steps = [step_of(letter) for letter in events.label_sets]
        rows = np.flatnonzero(self.filled)
        states = [self.spec.state_of(rule, self.configs[row]) for row in rows.tolist()]
        numbers = {state: at for at, state in enumerate(dict.fromkeys(states))}
        after = np.zeros((len(numbers), len(steps)), np.bool_)
        for state, at in numbers.items():
            updates = [rule.read(state, step) for step in steps]
            after[at] = [each.violates or rule.violated(each.state) for each in updates]
        violated = np.zeros_like(self.violated)
        violated[rows] = after[:, events.label][indices([numbers[state] for state in states])]
        return violated

    @property
    def cost(self) -> Floats:
        """(rows, events). What the step costs. The specification must have a cost."""
        cost = self.spec.cost
        events = self.model.events
        assert cost is not None
        if cost.from_info:
            raise NotExactError(NO_EXACT_COST)
        if cost.function:
            amounts = self._payments[cost.function]
        else:
            amounts = np.array([cost.of_labels(each) for each in events.label_sets])[events.label]
        return np.broadcast_to(amounts, self.reward.shape)

    def number(self, config: Config) -> int:
        """Return the row of a configuration, making an unfilled one if it is new."""
        if config not in self._numbers:
            rows = len(self.configs) + 1
            if rows > limits.configurations:
                raise self.too_large("configurations")
            if rows * self.reward.shape[1] > _CELLS_PER_STATE * limits.product_states:
                raise self.too_large("product_states")
            if rows > len(self.filled):  # Each of the arrays is about to double.
                require_memory(4 * self.reward.nbytes, "The table of the task and the rules")
            self._numbers[config] = len(self.configs)
            self.configs.append(config)
            if rows > len(self.filled):
                self.successor = with_room(self.successor, rows)
                self.reward = with_room(self.reward, rows)
                self.success = with_room(self.success, rows)
                self.violated = with_room(self.violated, rows)
                self.accepting = with_room(self.accepting, rows)
                self.filled = with_room(self.filled, rows)
        return self._numbers[config]

    def fill(self, row: int) -> None:
        """Fill one row, which numbers the configurations that can follow it."""
        if self.filled[row]:
            return
        events = self.model.events
        config = self.configs[row]
        successors = []
        moves = []
        for letter in events.label_sets:
            try:
                move = self.spec.advance(config, letter)
                successors.append(ENDED if move.ended else self.number(move.config))
            except NegativeCounterError:
                move = Move(config)
                successors.append(NEGATIVE)
            moves.append(move)
        columns = [(move.pay, move.success, move.violated, move.accepts) for move in moves]
        pay, success, violated, accepts = np.array(columns, np.float64)[events.label].T
        for label, move in enumerate(moves):
            if move.function is not None:
                pay = np.where(events.label == label, pay + self._payments[move.function], pay)
        successor = np.array(successors)[events.label]
        self.successor[row] = np.where(events.ended & (successor != NEGATIVE), ENDED, successor)
        if events.unknown is not None:  # Its labels are not known, so they lower no counter.
            self.successor[row, events.unknown] = ENDED
        self.reward[row] = self.spec.total(pay, events.reward, violated)
        self.accepting[row] = accepts
        self.success[row] = success
        self.violated[row] = violated
        self.filled[row] = True

    def raise_negative(self, row: int, event: int) -> None:
        """Raise the error that the wrapper raises on a step marked `NEGATIVE`."""
        self.spec.advance(self.configs[row], self.model.events.labels(event))

    def reward_range(self, *, ending: bool) -> tuple[float, float]:
        """Bound the rewards on steps that go on, or with `ending` on any step.

        This holds for rows that are not filled too.
        """
        least = most = 0.0
        for memory in self.spec.having(Role.PAYS):
            amounts = [0.0]
            for pay in memory.possible_pay(ending=ending):
                if callable(pay):
                    amounts += [self._payments[pay].min(), self._payments[pay].max()]
                else:
                    amounts.append(pay)
            least += min(amounts)
            most += max(amounts)
        events = self.model.events
        world = np.append(events.reward[ending | ~events.ended], 0.0)
        low = self.spec.total(least, world, True).min()
        high = self.spec.total(most, world, False).max()
        return float(low), float(high)

    def too_large(self, limit: str) -> LimitError:
        """Return the error for passing `limit`. It names the part that has the most states."""
        spec = self.spec
        sample = self.configs[:: len(self.configs) // _SAMPLE + 1]
        task = spec.task
        clock = spec.clock
        rules = spec.rules

        def met(*memories: Memory) -> int:
            return len({tuple(spec.state_of(m, each) for m in memories) for each in sample})

        parts = []
        if limit == "product_states":
            count = self.model.n_states
            parts.append((count, f"the world, with {count:,} states", "Use a smaller world"))
        if len(rules) > 1:
            name = f"the {len(rules)} rules, whose states combine"
            parts.append((met(*rules), name, "Join rules with &, or pass terminate=True"))
        elif rules:
            parts.append((met(*rules), "the rule", "Use a rule with fewer states"))
        if task and task.machine.counters:
            parts.append((met(task), "the task with its counters", "Bound or reset the counters"))
        elif task:
            parts.append((met(task), "the task", "Use a task with fewer states"))
        if clock:
            parts.append((met(clock), "the clock", "Lower max_steps, or leave out clock=True"))
        for other in spec.memories:
            if other not in (task, clock, *rules, *spec.hidden):
                parts.append((met(other), other.name, "Give it fewer states"))
        _, name, advice = max(parts)
        return limits.error(limit, f"There are too many states, mostly because of {name}", advice)
