"""The product of a world with a task and rules: the reachable pairs of state and configuration."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numpy import uint32 as index  # An unsigned index spares Numba the test for a negative one.
from numpy.typing import NDArray

from ruleward._arrays import Floats, Indices, Integers, Item, Mask, indices, offsets_of, with_room
from ruleward._jit import inlined, single_pass
from ruleward._limits import limits
from ruleward._mdp.pairs import PairIndex
from ruleward._mdp.sparse import MDP
from ruleward._product.transitions import TransitionTable
from ruleward._solvers.graph import Graph
from ruleward._solvers.system import Payoff, system_of
from ruleward._spec.memories.specification import Config, Specification
from ruleward._threads import side_by_side, spans_of

BEYOND = -2
"""In place of a successor: it is left out, as when a counter leaves the range tracked."""

_FINISHED, _NEEDS_ROW, _NEEDS_ROOM, _NEGATIVE = range(4)


@dataclass(frozen=True, eq=False)
class Product:
    """States are numbered breadth first, so the starts come first, in the table's order.

    Each state has the choices and the outcomes of its world state, in the same order. Only a
    choice that a budget shield forbids has no outcomes.

    Attributes:
        table: What the memories do.
        spec: The memories. Under a budget shield they are the table's and the level.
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
    def index(self) -> PairIndex:
        """Finds a state by its two parts."""
        return PairIndex(self.world_state, self.config, self.configs)

    def pairs(self) -> Iterator[tuple[int, Config]]:
        """Yield the two parts of each state."""
        configs = map(self.configs.__getitem__, self.config.tolist())
        return zip(self.world_state.tolist(), configs, strict=True)

    def place_of(self, part: "Product") -> Integers:
        """Return the number here of each state of the product of one of several tasks."""
        return self.index.find(part.world_state, part.configs, part.config)

    def actions_of(self, choices: Indices) -> Indices:
        """Return the actions of one choice in each state."""
        model, place = self.table.model, choices - self.mdp.first_choice[:-1]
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
        graph = Graph(system := system_of(self.mdp, self.event, nothing, usable, self.start, 0.0))
        return graph.reachable(graph.every, system.start > 0)


class _Numbering(NamedTuple):
    """The pairs met so far by number, and a hash table of those numbers. `stride` spaces rows."""

    slots: Indices
    world_state: Indices
    config: Indices
    stride: int


def build_product(
    table: TransitionTable, counter_range: int, left_out: Callable[[Config], bool] | None = None
) -> Product:
    """Explore from the starts, while no counter is more than `counter_range` above its start.

    Nor is a configuration explored that is `left_out`.
    """
    model, world = table.model, table.model.mdp
    numbering, found, beyond = _reachable(table, counter_range, left_out)
    world_state, config = numbering.world_state[:found].copy(), numbering.config[:found].copy()
    ends = np.cumsum(np.diff(world.first_outcome[world.first_choice])[world_state], dtype=np.int64)
    size = int(ends[-1])
    if size >= 2**31:
        raise limits.error("product_states", f"The product has {size:,} outcomes")
    first_choice = offsets_of(np.diff(world.first_choice)[world_state])
    first_outcome, event = np.zeros(first_choice[-1] + 1, np.int32), np.empty(size, np.int32)
    mdp = MDP(first_choice, first_outcome, np.empty(size, np.int32), np.empty(size))
    link = partial(_link, world, model.event, table.successor, beyond, numbering, mdp, event)
    spans = [(begin, end, int(ends[begin - 1]) if begin else 0) for begin, end in spans_of(found)]
    truncated = any(side_by_side(link, spans))
    return Product(table, table.spec, table.configs, world_state, config, mdp, event, truncated)


def _reachable(
    table: TransitionTable, counter_range: int, left_out: Callable[[Config], bool] | None
) -> tuple[_Numbering, int, Mask]:
    """Return the reachable pairs, their count, and which configurations lie beyond."""
    model, spec = table.model, table.spec
    ceilings = [value + counter_range for value in table.first_counters]
    found, explored, beyond, judged = len(table.starts), 0, np.zeros(1, np.bool_), 0

    def grown(world_state: Indices, config: Indices, room: int) -> _Numbering:
        pairs = with_room(world_state, room), with_room(config, room)
        return _numbering(*pairs, model.n_states, found)

    numbering = grown(table.start_states, table.starts, max(model.n_states, found, 1024))
    while True:
        beyond = with_room(beyond, len(table.configs))
        for row in range(judged, len(table.configs) if ceilings else 0):
            beyond[row] = any(map(int.__gt__, spec.counters(table.configs[row]), ceilings))
        for row in range(judged, len(table.configs)) if left_out else ():
            beyond[row] |= left_out is not None and left_out(table.configs[row])
        judged = len(table.configs)
        status, explored, found, event = _explore(
            model.mdp,
            model.event,
            table.successor,
            table.filled,
            beyond,
            numbering,
            explored,
            found,
        )
        if found > limits.product_states:
            raise table.too_large("product_states")
        if status == _FINISHED:
            return numbering, found, beyond
        if status == _NEEDS_ROW:
            table.fill(numbering.config[explored])
        elif status == _NEEDS_ROOM:
            numbering = grown(numbering.world_state, numbering.config, found + 1)
        else:
            table.raise_negative(numbering.config[explored], event)


@inlined
def _slot(numbering: _Numbering, state: int, row: int) -> int:
    """Return where a pair is, or would go, in the open-addressing table of state numbers."""
    slots, world_state, config, stride = numbering
    # A row's states stay together for the cache. So occupied slots come in long runs, and each
    # further probe must jump at random: any fixed step can be made to crawl along a run.
    last, jump = len(slots) - 1, np.int64(row)
    at = (np.int64(row) * stride + state) & last
    while slots[index(at)] >= 0 and (
        world_state[index(slots[index(at)])] != state or config[index(slots[index(at)])] != row
    ):
        jump = jump * 6364136223846793005 + 1442695040888963407  # Knuth's generator.
        at = (at + (jump >> 24)) & last
    return int(at)


@single_pass
def _numbering(world_state: Indices, config: Indices, stride: int, found: int) -> _Numbering:
    size = 1
    while size < 3 * len(config):
        size *= 2
    numbering = _Numbering(np.full(size, -1, np.int32), world_state, config, stride)
    for number in range(found):
        numbering.slots[_slot(numbering, world_state[number], config[number])] = number
    return numbering


@single_pass
def _explore(
    world: MDP,
    event: Indices,
    successor: Indices,
    filled: Mask,
    beyond: Mask,
    numbering: _Numbering,
    explored: int,
    found: int,
) -> tuple[int, int, int, int]:
    """Number new states until done or until Python must help; it can then be called again.

    Args:
        world: The world's transitions.
        event: (world outcomes,). The column of the table that each one reads.
        successor: (rows, events). The table's next rows.
        filled: (rows,). Which rows of the table are ready.
        beyond: (rows,). Which are not to be explored.
        numbering: The states found so far, to which new ones are added.
        explored: How many of them have been expanded.
        found: How many there are.

    Returns:
        Why it stopped, the two counts, and the event that would make a counter negative.
    """
    first_choice, offsets, reached, _ = world
    slots, world_state, config, _ = numbering
    while explored < found:
        row, source = config[explored], world_state[explored]
        if not filled[row]:
            return _NEEDS_ROW, explored, found, 0
        first, end = first_choice[source], first_choice[source + 1]
        for outcome in range(index(offsets[first]), index(offsets[end])):
            after, state = successor[index(row), index(event[outcome])], reached[outcome]
            if after < -1:
                return _NEGATIVE, explored, found, int(event[outcome])
            if after >= 0 and not beyond[index(after)]:
                at = index(_slot(numbering, state, after))
                if slots[at] < 0:
                    if found == len(config):
                        return _NEEDS_ROOM, explored, found, 0
                    slots[at], world_state[found], config[found] = found, state, after
                    found += 1
        explored += 1
    return _FINISHED, explored, found, 0


@single_pass
def _link(
    world: MDP,
    event: Indices,
    successor: Indices,
    beyond: Mask,
    numbering: _Numbering,
    mdp: MDP,
    new_event: Indices,
    span: tuple[int, int, int],
) -> bool:
    """Fill in the outcomes of `mdp` and `new_event`; return whether any leads beyond.

    `span` has the first state to do, the end of the states, and that first state's first outcome.
    The other arguments are those of `_explore`.
    """
    first_choice, offsets, reached, probability = world
    slots, world_state, config, _ = numbering
    new_first, ends, new_successor, new_probability = mdp
    size, truncated = span[2], False
    for number in range(span[0], span[1]):
        row, source = config[number], world_state[number]
        first, end = first_choice[source], first_choice[source + 1]
        shift = size - offsets[first]
        for outcome in range(index(offsets[first]), index(offsets[end])):
            after, at = successor[index(row), index(event[outcome])], index(size)
            if after >= 0 and beyond[index(after)]:
                after, truncated = BEYOND, True
            elif after >= 0:
                after = slots[index(_slot(numbering, reached[outcome], after))]
            new_probability[at], new_successor[at] = probability[outcome], after
            new_event[at] = row * successor.shape[1] + event[outcome]
            size += 1
        for place in range(1, end - first + 1):
            ends[index(new_first[number] + place)] = offsets[index(first + place)] + shift
    return truncated
