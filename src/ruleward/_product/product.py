"""Products: the reachable pairs of a state of an MDP and a row of an automaton's table.

One builder, `_multiply`, makes them all. The product of a world with its memories reads the event
of each outcome. The product of that with the shield's state reads the choice of each outcome.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple, Protocol

import numpy as np
from numpy import uint32 as index  # An unsigned index spares Numba the test for a negative one.
from numpy.typing import NDArray

from ruleward._arrays import (
    Floats,
    Indices,
    Integers,
    Item,
    Levels,
    Mask,
    indices,
    offsets_of,
    with_room,
)
from ruleward._errors import LimitError
from ruleward._free_memory import require_memory
from ruleward._jit import inlined, kernel
from ruleward._limits import limits
from ruleward._mdp.pairs import PairIndex
from ruleward._mdp.sparse import MDP
from ruleward._mdp.uncertainty import Corners, Uncertainty
from ruleward._product.transitions import NEGATIVE, TransitionTable
from ruleward._solvers.graph import Graph
from ruleward._solvers.payoff import Payoff, process_of
from ruleward._spec.memories.specification import Config, Specification
from ruleward._threads import side_by_side, spans_of

BEYOND = -2
"""In place of a successor: it is left out, as when a counter leaves the range tracked."""

_NO_OUTCOMES = -3
"""In place of a next row: the choice is forbidden, and keeps none of its outcomes."""

# The least that a product takes, with one policy's process beside it.
_BYTES_PER_OUTCOME = 20
_BYTES_PER_STATE = 80

_FINISHED, _NEEDS_ROW, _NEEDS_ROOM, _NEGATIVE = range(4)


@dataclass(frozen=True, eq=False)
class Product:
    """States are numbered breadth first, so the starts come first, in the table's order.

    Each state has the choices and the outcomes of its world state, in the same order. Only a
    choice that a shield with a state forbids has no outcomes.

    Attributes:
        table: What the memories do.
        spec: The memories. They are the table's, and the shield's state if it has one.
        configs: Their configurations.
        world_state: (states,). The world's part of each state.
        config: (states,). The memories' part, as an index into `configs`.
        mdp: The transitions. A successor is a state, `transitions.ENDED` or `BEYOND`.
        event: (outcomes,). An index into the table's arrays when they are flattened.
        truncated: Whether any outcome leads beyond.
    """

    table: TransitionTable
    spec: Specification
    configs: list[Config]
    world_state: Indices
    config: Indices
    mdp: MDP
    event: Indices
    truncated: bool

    @property
    def n_states(self) -> int:
        """The number of states."""
        return len(self.config)

    @property
    def start(self) -> Floats:
        """The probability of starting in each of the first states."""
        return self.table.start_probability

    @cached_property
    def action(self) -> Indices:
        """(choices,). The action of each choice."""
        model = self.table.model
        return model.action[model.mdp.choices_of(self.world_state)]

    @cached_property
    def uncertainty(self) -> Uncertainty | None:
        """For a set of worlds, the distributions that each choice may have."""
        model = self.table.model
        if model.uncertainty is None:
            return None
        has_outcomes = np.diff(self.mdp.first_outcome) > 0
        in_world = model.mdp.choices_of(self.world_state)[has_outcomes]
        sets = model.uncertainty.of_choices(model.mdp.first_outcome, in_world)
        if isinstance(sets, Corners):  # A forbidden choice keeps its place, and has no corner.
            return sets._replace(first_corner=sets.first_corner[offsets_of(has_outcomes)])
        return sets

    @cached_property
    def greatest_probability(self) -> Floats:
        """(outcomes,). The greatest that each has in any world of the set."""
        if self.uncertainty is None:
            return self.mdp.probability
        return self.uncertainty.extremes(self.mdp.first_outcome).high

    @property
    def unknown(self) -> Mask | None:
        """By `event`, which stand for the outcomes that were never seen; None if none does."""
        unknown = self.table.model.events.unknown
        if unknown is None:
            return None
        return np.tile(unknown, len(self.table.reward))

    @cached_property
    def index(self) -> PairIndex:
        """Finds a state by its two parts."""
        return PairIndex(self.world_state, self.config, self.configs)

    def pairs(self) -> Iterator[tuple[int, Config]]:
        """Yield the two parts of each state."""
        configs = map(self.configs.__getitem__, self.config.tolist())
        return zip(self.world_state.tolist(), configs, strict=True)

    def place_of(self, part: "Product") -> Integers:
        """Return the number here of each state of the product of one task or layout."""
        return self.index.find(part.world_state, part.configs, part.config)

    def actions_of(self, choices: Indices) -> Indices:
        """Return the actions of one choice in each state."""
        model = self.table.model
        place = choices - self.mdp.first_choice[:-1]
        return indices(model.action[model.mdp.first_choice[self.world_state] + place])

    def by_choice(self, values: NDArray[Item]) -> NDArray[Item]:
        """Turn an array of (states, actions) into one of (choices,)."""
        if values.size == self.mdp.n_choices:
            return values.ravel()
        return values[self.mdp.choice_states(), self.action]

    def by_action(self, values: NDArray[Item], missing: float = 0) -> NDArray[Item]:
        """Turn an array of (choices,) into one of (states, actions), padded with `missing`."""
        shape = self.n_states, self.table.model.n_actions
        if len(values) == shape[0] * shape[1]:
            return values.reshape(shape)
        spread = np.full(shape, missing, values.dtype)
        spread[self.mdp.choice_states(), self.action] = values
        return spread

    def reached(self, usable: Mask) -> Mask:
        """Return the states that the `usable` choices can reach from the starts."""
        nothing = Payoff(
            np.zeros(self.table.reward.size), np.zeros(self.table.reward.size, np.bool_), 0.0
        )
        process = process_of(self.mdp, self.event, nothing, usable, self.start, 0.0)
        graph = Graph(process)
        return graph.reachable(graph.every, process.start > 0)


def build_product(
    table: TransitionTable, counter_range: int, left_out: Callable[[Config], bool] | None = None
) -> Product:
    """Return the product of the table's world with its memories.

    No configuration is explored that is `left_out`, or in which a counter is more than
    `counter_range` above its start.
    """
    model = table.model
    factor = _Factor(model.mdp, model.event, model.event, len(model.events.reward))
    automaton = _Memories(table, counter_range, left_out)
    pairs = _multiply(factor, automaton, table.start_states, table.starts)
    return Product(table, table.spec, table.configs, *pairs)


def with_shield_states(
    plain: Product,
    spec: Specification,
    next_state: Levels,
    first: Sequence[int],
    also: Indices | None = None,
) -> Product:
    """Return the pairs of a state of `plain` and a state of the shield that allowed actions reach.

    The shield changes neither rewards nor labels, so the result shares the table of `plain`.

    Args:
        plain: The product of all the other memories.
        spec: The memories with the shield's.
        next_state: (states, actions, shield states). Negative where an action is forbidden.
        first: The shield's state at each start, or one for them all.
        also: States of `plain` to explore from too, with the shield as at the first start. Then
            the numbering is breadth first from all of these, and not from the starts alone.
    """
    mdp = plain.mdp
    factor = _Factor(mdp, mdp.outcome_choices(), plain.event, 0)
    automaton = _ShieldStates(next_state[mdp.choice_states(), plain.action])
    n_starts = len(plain.start)
    start_rows = indices(np.repeat(first, n_starts // len(first)))
    states = np.arange(n_starts)
    if also is not None:
        states = np.union1d(states, also)
        start_rows = np.pad(start_rows, (0, len(states) - n_starts), constant_values=first[0])
    pairs = _multiply(factor, automaton, indices(states), start_rows)
    count = next_state.shape[2]
    codes = plain.config[pairs.state] * np.int64(count) + pairs.row
    met = np.zeros(len(plain.configs) * count, np.bool_)
    met[codes] = True
    config = (np.cumsum(met, dtype=np.int32) - 1)[codes]  # The rank of each code among those met.
    configs = [
        spec.with_shield_state(plain.configs[code // count], code % count)
        for code in np.flatnonzero(met).tolist()
    ]
    world_state = plain.world_state[pairs.state]
    return Product(plain.table, spec, configs, world_state, indices(config), *pairs[2:])


class _Factor(NamedTuple):
    """The MDP that is multiplied.

    Attributes:
        mdp: Its transitions. A negative successor is kept as it is.
        column: (outcomes,). The column of the automaton's table that each outcome reads.
        event: (outcomes,). From row r, an outcome of the product has ``r * width + event``.
        width: See `event`.
    """

    mdp: MDP
    column: Indices
    event: Indices
    width: int


class _Rows(NamedTuple):
    """An automaton's table, as far as it is known.

    Attributes:
        successor: (rows, columns). The next row, `ENDED`, `NEGATIVE` or `_NO_OUTCOMES`.
        filled: (rows,). Which rows are ready.
        beyond: (rows,). Which are not to be explored.
    """

    successor: Indices
    filled: Mask
    beyond: Mask


class _Automaton(Protocol):
    """What an MDP is multiplied with."""

    def rows(self) -> _Rows:
        """Return the table as it is now."""

    def resolve(self, row: int, negative_column: int | None) -> None:
        """Fill a row, or raise the error that one of its columns stands for."""

    def too_large(self) -> LimitError:
        """Return the error for a product with too many states."""


class _Memories:
    """A `TransitionTable`, whose rows are filled as they are reached."""

    def __init__(
        self, table: TransitionTable, counter_range: int, left_out: Callable[[Config], bool] | None
    ) -> None:
        self._table = table
        self._ceilings = [value + counter_range for value in table.first_counters]
        self._left_out = left_out
        self._beyond = np.zeros(1, np.bool_)
        self._judged = 0  # How many rows `_beyond` covers.

    def rows(self) -> _Rows:
        table = self._table
        self._beyond = with_room(self._beyond, len(table.configs))
        if self._ceilings or self._left_out:
            for row in range(self._judged, len(table.configs)):
                self._beyond[row] = self._is_beyond(table.configs[row])
            self._judged = len(table.configs)
        return _Rows(table.successor, table.filled, self._beyond)

    def _is_beyond(self, config: Config) -> bool:
        if any(map(int.__gt__, self._table.spec.counters(config), self._ceilings)):
            return True
        return self._left_out is not None and self._left_out(config)

    def resolve(self, row: int, negative_column: int | None) -> None:
        if negative_column is None:
            self._table.fill(row)
        else:
            self._table.raise_negative(row, negative_column)

    def too_large(self) -> LimitError:
        return self._table.too_large("product_states")


class _ShieldStates:
    """A shield's next state, given as (choices, shield states). Every row is known."""

    def __init__(self, next_state: Levels) -> None:
        successor = np.ascontiguousarray(next_state.T, np.int32)
        successor[successor < 0] = _NO_OUTCOMES
        count = len(successor)
        self._rows = _Rows(successor, np.ones(count, np.bool_), np.zeros(count, np.bool_))

    def rows(self) -> _Rows:
        return self._rows

    def resolve(self, row: int, negative_column: int | None) -> None:
        raise AssertionError("A shield's table has no row to fill, and no counter.")

    def too_large(self) -> LimitError:
        cause = "The product has too many states at the levels of the shield's budget"
        return limits.error("product_states", cause, 'Use shield="mask"')


class _Pairs(NamedTuple):
    """A product's states as their two parts, and then what `Product` says of its last fields."""

    state: Indices
    row: Indices
    mdp: MDP
    event: Indices
    truncated: bool


class _Numbering(NamedTuple):
    """The pairs met so far by number, and a hash table of those numbers. `stride` spaces rows."""

    slots: Indices
    state: Indices
    row: Indices
    stride: int


def _multiply(factor: _Factor, automaton: _Automaton, states: Indices, rows: Indices) -> _Pairs:
    """Return all that can be reached from the pairs of `states` and `rows`."""
    numbering, n_outcomes = _reachable(factor, automaton, states, rows)
    found = len(n_outcomes)
    state = numbering.state[:found].copy()
    row = numbering.row[:found].copy()
    ends = np.cumsum(n_outcomes, dtype=np.int64)
    size = int(ends[-1])
    if size >= 2**31:
        raise limits.error("product_states", f"The product has {size:,} outcomes")
    first_choice = offsets_of(np.diff(factor.mdp.first_choice)[state])
    first_outcome = np.zeros(first_choice[-1] + 1, np.int32)
    mdp = MDP(first_choice, first_outcome, np.empty(size, np.int32), np.empty(size))
    event = np.empty(size, np.int32)
    link = partial(_link, factor, automaton.rows(), numbering, mdp, event)
    spans = [(begin, end, int(ends[begin] - n_outcomes[begin])) for begin, end in spans_of(found)]
    truncated = any(side_by_side(link, spans))
    return _Pairs(state, row, mdp, event, truncated)


def _reachable(
    factor: _Factor, automaton: _Automaton, states: Indices, rows: Indices
) -> tuple[_Numbering, Indices]:
    """Return the reachable pairs, and how many outcomes each has."""
    stride = factor.mdp.n_states
    found = len(states)
    explored = 0
    room = max(stride, found, 1024)
    numbering = _numbering(with_room(states, room), with_room(rows, room), stride, found)
    n_outcomes = np.zeros(len(numbering.row), np.int32)
    while True:
        status, explored, found, column = _explore(
            factor.mdp, factor.column, *automaton.rows(), numbering, n_outcomes, explored, found
        )
        if found > limits.product_states:
            raise automaton.too_large()
        if status in (_FINISHED, _NEEDS_ROOM):
            _check_fits(found, int(n_outcomes[:explored].sum(dtype=np.int64)))
        if status == _FINISHED:
            return numbering, n_outcomes[:found]
        if status == _NEEDS_ROOM:
            states = with_room(numbering.state, found + 1)
            rows = with_room(numbering.row, found + 1)
            numbering = _numbering(states, rows, stride, found)
            n_outcomes = with_room(n_outcomes, len(rows))
        elif status == _NEEDS_ROW:
            automaton.resolve(numbering.row[explored], None)
        else:
            automaton.resolve(numbering.row[explored], column)


def _check_fits(n_states: int, n_outcomes: int) -> None:
    """Refuse a product of which so much has been found, before its outcomes are written."""
    needed = _BYTES_PER_STATE * n_states + _BYTES_PER_OUTCOME * n_outcomes
    require_memory(needed, f"A product of {n_states:,} states or more")


@inlined
def _slot(numbering: _Numbering, state: int, row: int) -> int:
    """Return where a pair is, or would go, in the open-addressing table of state numbers."""
    slots, states, rows, stride = numbering
    # A row's states stay together for the cache. So occupied slots come in long runs, and each
    # further probe must jump at random: any fixed step can be made to crawl along a run.
    last = len(slots) - 1
    jump = np.int64(row)
    at = (np.int64(row) * stride + state) & last
    while slots[index(at)] >= 0 and (
        states[index(slots[index(at)])] != state or rows[index(slots[index(at)])] != row
    ):
        jump = jump * 6364136223846793005 + 1442695040888963407  # Knuth's generator.
        at = (at + (jump >> 24)) & last
    return int(at)


@kernel
def _numbering(states: Indices, rows: Indices, stride: int, found: int) -> _Numbering:
    size = 1
    while size < 3 * len(rows):
        size *= 2
    numbering = _Numbering(np.full(size, -1, np.int32), states, rows, stride)
    for number in range(found):
        numbering.slots[_slot(numbering, states[number], rows[number])] = number
    return numbering


@kernel
def _explore(
    mdp: MDP,
    column: Indices,
    successor: Indices,
    filled: Mask,
    beyond: Mask,
    numbering: _Numbering,
    n_outcomes: Indices,
    explored: int,
    found: int,
) -> tuple[int, int, int, int]:
    """Number new pairs until done or until Python must help; it can then be called again.

    Args:
        mdp: As in `_Factor`.
        column: As in `_Factor`.
        successor: As in `_Rows`.
        filled: As in `_Rows`.
        beyond: As in `_Rows`.
        numbering: The pairs found so far, to which new ones are added.
        n_outcomes: (pairs,). Gets the number of outcomes of each pair that is expanded.
        explored: How many pairs have been expanded.
        found: How many there are.

    Returns:
        Why it stopped, the two counts, and the column that would make a counter negative.
    """
    first_choice, offsets, reached, _ = mdp
    slots, states, rows, _ = numbering
    while explored < found:
        row = rows[explored]
        source = states[explored]
        if not filled[row]:
            return _NEEDS_ROW, explored, found, 0
        begin = offsets[first_choice[source]]
        end = offsets[first_choice[source + 1]]
        count = end - begin
        for outcome in range(index(begin), index(end)):
            after = successor[index(row), index(column[outcome])]
            state = reached[outcome]
            if after < 0:
                if after == NEGATIVE:
                    return _NEGATIVE, explored, found, int(column[outcome])
                if after == _NO_OUTCOMES:
                    count -= 1
            elif state >= 0 and not beyond[index(after)]:
                at = index(_slot(numbering, state, after))
                if slots[at] < 0:
                    if found == len(rows):
                        return _NEEDS_ROOM, explored, found, 0
                    slots[at] = found
                    states[found] = state
                    rows[found] = after
                    found += 1
        n_outcomes[explored] = count
        explored += 1
    return _FINISHED, explored, found, 0


@kernel
def _link(
    factor: _Factor,
    table: _Rows,
    numbering: _Numbering,
    mdp: MDP,
    new_event: Indices,
    span: tuple[int, int, int],
) -> bool:
    """Fill in the outcomes of `mdp` and `new_event`; return whether any leads beyond.

    `span` has the first pair to do, the end of the pairs, and that first pair's first outcome.
    """
    (first_choice, offsets, reached, probability), column, event, width = factor
    successor, _, beyond = table
    slots, states, rows, _ = numbering
    new_first, ends, new_successor, new_probability = mdp
    size = span[2]
    truncated = False
    for number in range(span[0], span[1]):
        row = rows[number]
        source = states[number]
        new_choice = index(new_first[number])
        for choice in range(index(first_choice[source]), index(first_choice[source + 1])):
            for outcome in range(index(offsets[choice]), index(offsets[choice + index(1)])):
                after = successor[index(row), index(column[outcome])]
                if after == _NO_OUTCOMES:
                    break  # All outcomes of the choice read the same column.
                if after >= 0:
                    if reached[outcome] < 0:
                        after = reached[outcome]
                    elif beyond[index(after)]:
                        after = BEYOND
                    else:
                        after = slots[index(_slot(numbering, reached[outcome], after))]
                if after == BEYOND:
                    truncated = True
                at = index(size)
                new_successor[at] = after
                new_probability[at] = probability[outcome]
                new_event[at] = row * width + event[outcome]
                size += 1
            new_choice += index(1)
            ends[new_choice] = size
    return truncated
