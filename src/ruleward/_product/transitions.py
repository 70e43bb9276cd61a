"""The specification as arrays: for each configuration and each event of the world, what follows."""

from typing import NamedTuple

import numpy as np

from ruleward._arrays import Floats, Indices, Mask, indices, with_room
from ruleward._errors import LimitError, NotExactError
from ruleward._extract.known_world import KnownWorld
from ruleward._limits import limits
from ruleward._spec.machines.edges import NegativeCounterError
from ruleward._spec.memories.memory import Memory
from ruleward._spec.memories.rule import RuleMemory
from ruleward._spec.memories.specification import Config, Move, Specification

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
        configs: The configuration in each, without a budget's level. No pair is listed twice.
        level: That level, which they share.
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
        accepting: (rows, events). Whether the task pays, as a never-ending one does to accept.
        filled: (rows,). Which rows have been filled.
        starts: The row of each start. The world's starts are repeated for each task that is drawn.
        start_states: The world's state in each start.
        start_probability: The probability of each start.
        first_counters: The counters' values from which the range that is tracked is measured.
    """

    def __init__(
        self, spec: Specification, world: KnownWorld, origins: Origins | None = None
    ) -> None:
        self.spec, self._payments = spec, world.payments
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
        self.first_counters = spec.task.machine.counters if spec.task else ()
        if origins is not None:
            self.starts: Indices = indices([self.number(config) for config in origins.configs])
            self.start_states = origins.states
            self.start_probability = np.full(len(self.starts), 1 / len(self.starts))
            counters = zip(*map(spec.counters, origins.configs), strict=True)
            self.first_counters = tuple(map(max, counters))
            return
        start_labels = model.starts.labels or (None,) * len(model.starts.states)
        tasks, starts = spec.drawn_tasks, list[int]()
        for task in tasks:
            rows = {
                each: self.number(spec.start(each, task)) for each in dict.fromkeys(start_labels)
            }
            starts += map(rows.__getitem__, start_labels)
        self.starts = indices(starts)
        self.start_states = np.tile(model.starts.states, len(tasks))
        self.start_probability = np.tile(model.starts.probability / len(tasks), len(tasks))

    def violated_at_start(self, rule: RuleMemory | None = None) -> Mask:
        """Return whether a rule, or the given `rule`, is violated at reset, for each start."""
        found = (self.spec.violated_rules(self.configs[row]) for row in self.starts)
        return np.array([rule in rules if rule else bool(rules) for rules in found])

    def violated_by(self, rule: RuleMemory) -> Mask:
        """Return what `violated` would be for that one rule."""
        events = self.model.events
        after = [
            [rule.violated(rule.read((state,), labels).state) for labels in events.label_sets]
            for state in range(len(rule.dfa.states))
        ]
        states = np.zeros(len(self.violated), np.int64)
        states[: len(self.configs)] = [
            rule.index(self.spec.state_of(rule, config)) for config in self.configs
        ]
        return np.array(after, np.bool_)[:, events.label][states]

    @property
    def cost(self) -> Floats:
        """(rows, events). What the step costs. The specification must have a cost."""
        cost, events = self.spec.cost, self.model.events
        assert cost is not None
        if cost.from_info:
            raise NotExactError(NO_EXACT_COST)
        by_label = np.array([cost.of_labels(labels) for labels in events.label_sets])
        amounts = self._payments[cost.function] if cost.function else by_label[events.label]
        return np.broadcast_to(amounts, self.reward.shape)

    def number(self, config: Config) -> int:
        """Return the row of a configuration, making an unfilled one if it is new."""
        if config not in self._numbers:
            rows = len(self.configs) + 1
            if rows > limits.configurations:
                raise self.too_large("configurations")
            if rows * self.reward.shape[1] > _CELLS_PER_STATE * limits.product_states:
                raise self.too_large("product_states")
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
        events, config = self.model.events, self.configs[row]
        successors, moves = [], []
        for labels in events.label_sets:
            try:
                move = self.spec.advance(config, labels)
                successors.append(ENDED if move.ended else self.number(move.config))
            except NegativeCounterError:
                move = Move(config, 0.0, ended=False, success=False, violated=False)
                successors.append(NEGATIVE)
            moves.append(move)
        columns = [(0.0 if callable(m.pay) else m.pay, m.success, m.violated) for m in moves]
        pay, success, violated = np.array(columns, np.float64)[events.label].T
        for label, move in enumerate(moves):
            if callable(move.pay):
                pay = np.where(events.label == label, self._payments[move.pay], pay)
        successor = np.array(successors)[events.label]
        self.successor[row] = np.where(events.ended & (successor != NEGATIVE), ENDED, successor)
        self.reward[row] = self.spec.total(pay, events.reward, violated)
        self.accepting[row] = pay > 0
        self.success[row], self.violated[row], self.filled[row] = success, violated, True

    def raise_negative(self, row: int, event: int) -> None:
        """Raise the error that the wrapper raises on a step marked `NEGATIVE`."""
        self.spec.advance(self.configs[row], self.model.events.labels(event))

    def reward_range(self, *, ending: bool) -> tuple[float, float]:
        """Bound the task's rewards on steps that go on, or with `ending` on any step.

        This holds for rows that are not filled too.
        """
        task, events = self.spec.task, self.model.events
        pays, n_states = [0.0], len(task.machine.states) if task else 0
        for _, (_, _, (target, pay, _, _)) in task.machine.all_edges() if task else ():
            if ending or target < n_states:
                paid = self._payments[pay] if callable(pay) else np.array([pay])
                pays += [paid.min(), paid.max()]
        world = np.append(events.reward[ending | ~events.ended], 0.0)
        low = self.spec.total(min(pays), world, True).min()
        return float(low), float(self.spec.total(max(pays), world, False).max())

    def too_large(self, limit: str) -> LimitError:
        """Return the error for passing `limit`. It names the part that has the most states."""
        spec, sample = self.spec, self.configs[:: len(self.configs) // _SAMPLE + 1]
        task, clock, rules = spec.task, spec.clock, spec.rules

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
        _, name, advice = max(parts)
        return limits.error(limit, f"There are too many states, mostly because of {name}", advice)
