"""The product of a world with a task and rules: the reachable pairs of state and configuration."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy import uint32 as index  # An unsigned index spares Numba the test for a negative one.

from ruleward._arrays import Floats, Indices, Mask, with_room
from ruleward._jit import inlined, kernel
from ruleward._limits import limits
from ruleward._model.outcomes import Outcomes
from ruleward._model.table import Table

BEYOND = -2
"""In place of a successor: a counter has left the range tracked."""

_FINISHED, _NEEDS_ROW, _NEEDS_ROOM, _NEGATIVE = range(4)


@dataclass(frozen=True, eq=False)
class Product:
    """States are numbered breadth first, so the starts come first, in the world's order.

    An outcome's successor is a state, `table.ENDED` or `BEYOND`. Its event indexes the table's
    arrays when they are flattened. `truncated` says whether any outcome leads beyond.
    """

    table: Table
    world_state: Indices
    config: Indices
    outcomes: Outcomes
    truncated: bool

    @property
    def n_states(self) -> int:
        """The number of states."""
        return len(self.config)

    @property
    def start(self) -> Floats:
        """The probability of starting in each of the first states."""
        return self.table.model._starts.probability


class _Numbering(NamedTuple):
    """The pairs met so far by number, and a hash table of those numbers. `stride` spaces rows."""

    slots: Indices
    world_state: Indices
    config: Indices
    stride: int


def build_product(table: Table, counter_range: int) -> Product:
    """Explore from the starts, while no counter is more than `counter_range` above its start."""
    world = table.model._outcomes
    numbering, found, beyond = _reachable(table, counter_range)
    world_state, config = numbering.world_state[:found].copy(), numbering.config[:found].copy()
    size = int(np.diff(world.offsets[:: world.n_actions])[world_state].sum(dtype=np.int64))
    if size >= 2**31:
        raise limits.error("product_states", f"The product has {size:,} outcomes")
    linked = Outcomes(
        world.n_actions,
        np.zeros(found * world.n_actions + 1, np.int32),
        np.empty(size),
        np.empty(size, np.int32),
        np.empty(size, np.int32),
    )
    truncated = _link(world, table.successor, beyond, numbering, linked)
    return Product(table, world_state, config, linked, truncated)


def _reachable(table: Table, counter_range: int) -> tuple[_Numbering, int, Mask]:
    """Return the reachable pairs, their count, and which configurations are past the range."""
    model, objective = table.model, table.objective
    ceilings = [value + counter_range for value in objective.counters(objective.start(None))]
    found, explored, beyond, judged = len(table.starts), 0, np.zeros(1, np.bool_), 0

    def grown(world_state: Indices, config: Indices, room: int) -> _Numbering:
        pairs = with_room(world_state, room), with_room(config, room)
        return _numbering(*pairs, model.n_states, found)

    numbering = grown(model._starts.states, table.starts, max(model.n_states, 1024))
    while True:
        beyond = with_room(beyond, len(table.configs))
        for row in range(judged, len(table.configs) if ceilings else 0):
            beyond[row] = any(map(int.__gt__, objective.counters(table.configs[row]), ceilings))
        judged = len(table.configs)
        status, explored, found, event = _explore(
            model._outcomes, table.successor, table.filled, beyond, numbering, explored, found
        )
        if found > limits.product_states:
            cause = "The world, the task and the rules have too many states together"
            raise limits.error("product_states", cause, "Use a smaller world or fewer rules")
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
    at = (row * stride + state) & last
    while slots[index(at)] >= 0 and (
        world_state[index(slots[index(at)])] != state or config[index(slots[index(at)])] != row
    ):
        jump = jump * 6364136223846793005 + 1442695040888963407  # Knuth's generator.
        at = (at + int(jump >> 24)) & last
    return int(at)


@kernel
def _numbering(world_state: Indices, config: Indices, stride: int, found: int) -> _Numbering:
    size = 1
    while size < 3 * len(config):
        size *= 2
    numbering = _Numbering(np.full(size, -1, np.int32), world_state, config, stride)
    for number in range(found):
        numbering.slots[_slot(numbering, world_state[number], config[number])] = number
    return numbering


@kernel
def _explore(
    world: Outcomes,
    successor: Indices,
    filled: Mask,
    beyond: Mask,
    numbering: _Numbering,
    explored: int,
    found: int,
) -> tuple[int, int, int, int]:
    """Number new states until done or until Python must help; it can then be called again."""
    n_actions, offsets, _, reached, event = world
    slots, world_state, config, _ = numbering
    while explored < found:
        row, first = config[explored], world_state[explored] * n_actions
        if not filled[row]:
            return _NEEDS_ROW, explored, found, 0
        for outcome in range(index(offsets[first]), index(offsets[first + n_actions])):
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


@kernel
def _link(
    world: Outcomes, successor: Indices, beyond: Mask, numbering: _Numbering, linked: Outcomes
) -> bool:
    """Fill in the outcomes of every numbered state; return whether any leads beyond."""
    n_actions, offsets, probability, reached, event = world
    slots, world_state, config, _ = numbering
    _, ends, new_probability, new_successor, new_event = linked
    size, truncated = 0, False
    for number in range((len(ends) - 1) // n_actions):
        row, first = config[number], world_state[number] * n_actions
        shift = size - offsets[first]
        for outcome in range(index(offsets[first]), index(offsets[first + n_actions])):
            after, at = successor[index(row), index(event[outcome])], index(size)
            if after >= 0 and beyond[index(after)]:
                after, truncated = BEYOND, True
            elif after >= 0:
                after = slots[index(_slot(numbering, reached[outcome], after))]
            new_probability[at], new_successor[at] = probability[outcome], after
            new_event[at] = row * successor.shape[1] + event[outcome]
            size += 1
        for action in range(1, n_actions + 1):
            ends[index(number * n_actions + action)] = offsets[index(first + action)] + shift
    return truncated
