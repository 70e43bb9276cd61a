"""The product of a world with a task and rules: the reachable pairs of state and configuration."""

from dataclasses import dataclass

import numpy as np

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


def build_product(table: Table, counter_range: int) -> Product:
    """Explore from the starts, while no counter is more than `counter_range` above its start."""
    world, objective = table.model._outcomes, table.objective
    ceilings = (
        [value + counter_range for value in objective.task.counters] if objective.task else []
    )
    starts = table.model._starts.states
    room = max(table.model.n_states, 1024)
    world_state, config = with_room(starts, room), with_room(table.starts, room)
    found, explored, beyond, judged = len(starts), 0, np.zeros(1, np.bool_), 0
    slots = _index(world_state, config, found)
    while True:
        beyond = with_room(beyond, len(table.configs))
        for row in range(judged, len(table.configs) if ceilings else 0):
            beyond[row] = any(map(int.__gt__, objective.counters(table.configs[row]), ceilings))
        judged = len(table.configs)
        status, explored, found, event = _explore(
            world,
            table.successor,
            table.filled,
            beyond,
            slots,
            world_state,
            config,
            explored,
            found,
        )
        if found > limits.product_states:
            cause = "The world, the task and the rules have too many states together"
            raise limits.error("product_states", cause, "Use a smaller world or fewer rules")
        if status == _FINISHED:
            break
        if status == _NEEDS_ROW:
            table.fill(config[explored])
        elif status == _NEEDS_ROOM:
            world_state, config = with_room(world_state, found + 1), with_room(config, found + 1)
            slots = _index(world_state, config, found)
        else:
            table.raise_negative(config[explored], event)
    per_state = np.diff(world.offsets[:: world.n_actions])
    size = int(per_state[world_state[:found]].sum(dtype=np.int64))
    if size >= 2**31:
        raise limits.error("product_states", f"The product has {size:,} outcomes")
    linked = Outcomes(
        world.n_actions,
        np.zeros(found * world.n_actions + 1, np.int32),
        np.empty(size),
        np.empty(size, np.int32),
        np.empty(size, np.int32),
    )
    truncated = _link(world, table.successor, beyond, slots, world_state, config, found, linked)
    return Product(table, world_state[:found].copy(), config[:found].copy(), linked, truncated)


@inlined
def _slot(slots: Indices, world_state: Indices, config: Indices, state: int, row: int) -> int:
    """Return where a pair is, or would go, in an open-addressing table of state numbers."""
    # Blocks of 16 neighbouring states stay together, so that most lookups hit the cache.
    block = (np.int64(state) >> 4) * 2654435761 + np.int64(row) * 40503001001
    last = len(slots) - 1
    at = (((block ^ (block >> 21)) << 4) + (state & 15)) & last
    while slots[at] >= 0 and (world_state[slots[at]] != state or config[slots[at]] != row):
        at = (at + 17) & last
    return int(at)


@kernel
def _index(world_state: Indices, config: Indices, found: int) -> Indices:
    size = 1
    while size < 3 * len(config):
        size *= 2
    slots = np.full(size, -1, np.int32)
    for number in range(found):
        slots[_slot(slots, world_state, config, world_state[number], config[number])] = number
    return slots


@kernel
def _explore(
    world: Outcomes,
    successor: Indices,
    filled: Mask,
    beyond: Mask,
    slots: Indices,
    world_state: Indices,
    config: Indices,
    explored: int,
    found: int,
) -> tuple[int, int, int, int]:
    """Number new states until done or until Python must help; it can then be called again."""
    while explored < found:
        row, first = config[explored], world_state[explored] * world.n_actions
        if not filled[row]:
            return _NEEDS_ROW, explored, found, 0
        for outcome in range(world.offsets[first], world.offsets[first + world.n_actions]):
            after, state = successor[row, world.event[outcome]], world.successor[outcome]
            if after < -1:
                return _NEGATIVE, explored, found, int(world.event[outcome])
            if after >= 0 and not beyond[after]:
                at = _slot(slots, world_state, config, state, after)
                if slots[at] < 0:
                    if found == len(config):
                        return _NEEDS_ROOM, explored, found, 0
                    slots[at], world_state[found], config[found] = found, state, after
                    found += 1
        explored += 1
    return _FINISHED, explored, found, 0


@kernel
def _link(
    world: Outcomes,
    successor: Indices,
    beyond: Mask,
    slots: Indices,
    world_state: Indices,
    config: Indices,
    found: int,
    linked: Outcomes,
) -> bool:
    size, truncated = 0, False
    for number in range(found):
        row = config[number]
        for action in range(world.n_actions):
            pair = world_state[number] * world.n_actions + action
            for outcome in range(world.offsets[pair], world.offsets[pair + 1]):
                after = successor[row, world.event[outcome]]
                if after >= 0 and beyond[after]:
                    after, truncated = BEYOND, True
                elif after >= 0:
                    after = slots[
                        _slot(slots, world_state, config, world.successor[outcome], after)
                    ]
                linked.probability[size], linked.successor[size] = world.probability[outcome], after
                linked.event[size] = row * successor.shape[1] + world.event[outcome]
                size += 1
            linked.offsets[number * world.n_actions + action + 1] = size
    return truncated
