"""The order in which a discounted solver sweeps. It affects speed and not soundness.

States are swept in reverse topological order of their components, and within each outward from the
largest rewards. Early rounds sweep only a prefix of that order, since the rewards have not yet
propagated further. A *tile* is a run of consecutively numbered states, and is skipped while the
values that it reads have not changed. *Lanes* of tiles are swept by several threads at once.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy import uint32 as index  # An unsigned index spares Numba the test for a negative one.

from ruleward._arrays import Floats, Indices, indices, offsets_of
from ruleward._jit import inlined, kernel
from ruleward._solvers.decision_process import DecisionProcess
from ruleward._solvers.graph import Graph
from ruleward._threads import side_by_side, spans_of

_TILE_BITS = 5  # A tile has 32 states.
_MOST_INPUTS = 10  # On a grid, a tile reads itself and some eight neighbours.
_LEAST_TILES_PER_ROUND = 32
_LANE = 300  # The busy tiles that are worth two lanes. Of more lanes, each needs twice as many.
_MOST_LANES = 8
_FEW = 500  # A policy on so few states is evaluated sooner than its graph is searched.
_IDLE = 0.01  # What skipping a tile costs, beside sweeping it.


class Tiles(NamedTuple):
    """The tiles in sweeping order. Tile k holds the states s with ``s >> _TILE_BITS == k``.

    Attributes:
        states: (states,). All states, in sweeping order.
        begins: (tiles + 1,). Where each tile begins in `states`.
        number: (tiles,). The k of each tile.
        reads: (tiles, _MOST_INPUTS). The k of the tiles that hold its successors.
        reaches: (2, tiles). The least and the greatest of those.
        changed: (tiles + 1,). By k, the sweep in which a tile's values last changed.
        swept: (2, tiles). Each tile's latest Bellman sweep, and its latest sweep of either kind.
    """

    states: Indices
    begins: Indices
    number: Indices
    reads: Indices
    reaches: Indices
    changed: Indices
    swept: Indices


def tiles_of(process: DecisionProcess, outward: Indices) -> Tiles:
    """Order the tiles by the mean place of their states in `outward`, the `ideal_order`."""
    sizes, mean_place = _tile_places(outward)
    number = np.argsort(mean_place, kind="stable")
    rank = indices(np.argsort(number))
    states = _sorted_by(outward, np.repeat(rank, 1 << _TILE_BITS))
    changed = np.zeros(len(sizes) + 1, np.int32)
    swept = np.zeros((2, len(sizes)), np.int32)
    changed[-1] = np.iinfo(np.int32).max  # What reads too many tiles to track is always stale.
    reads = _tile_inputs(process, len(sizes))[number]
    begins = offsets_of(sizes[number])
    reaches = indices([reads.min(axis=1), reads.max(axis=1)])
    return Tiles(states, begins, indices(number), reads, reaches, changed, swept)


def ideal_order(process: DecisionProcess, graph: Graph) -> Indices:
    """Return the states by component, and within each outward from the largest rewards."""
    if process.mdp.n_choices == process.n_states <= _FEW:
        return np.arange(process.n_states, dtype=np.int32)[::-1]
    paid = best_rewards(process.mdp.first_choice, process.reward)
    seeds = indices(np.flatnonzero(paid == paid.max()))
    del paid
    if len(spans_of(process.n_states)) > 1:
        near, returning = side_by_side(graph.outward, [seeds, indices([process.start.argmax()])])
        # If every state leads back to a start, all that it reaches are one component. Finding that
        # out takes a quarter of the time that numbering the components does.
        if len(near) == len(returning) == process.n_states:
            return near
    else:
        near = graph.outward(seeds)
    far = np.bincount(near, minlength=process.n_states) == 0
    outward = np.concatenate([near, indices(np.flatnonzero(far)[::-1])])
    return _sorted_by(outward, graph.component)


@kernel
def best_rewards(first_choice: Indices, reward: Floats) -> Floats:
    """Return the largest reward of each state's choices."""
    best = np.empty(len(first_choice) - 1)
    for state in range(len(best)):
        most = -np.inf
        for choice in range(index(first_choice[state]), index(first_choice[state + 1])):
            most = max(most, reward[choice])
        best[state] = most
    return best


@kernel
def _sorted_by(states: Indices, rank: Indices) -> Indices:
    """Sort all the states by their `rank`, which is below their count. Ties keep their order."""
    place = np.zeros(len(states) + 1, np.int32)
    for state in states:
        place[rank[state] + 1] += 1
    for at in range(len(states)):
        place[at + 1] += place[at]
    ordered = np.empty(len(states), np.int32)
    for state in states:
        ordered[place[rank[state]]] = state
        place[rank[state]] += 1
    return ordered


@kernel
def _tile_places(outward: Indices) -> tuple[Indices, Floats]:
    """Return by k the size of each tile, and the mean place of its states in `outward`."""
    count = ((len(outward) - 1) >> _TILE_BITS) + 1
    sizes = np.zeros(count, np.int32)
    mean = np.zeros(count)
    for place in range(len(outward)):
        tile = outward[place] >> _TILE_BITS
        sizes[tile] += 1
        mean[tile] += place
    for tile in range(count):
        mean[tile] /= sizes[tile]
    return sizes, mean


def are_scattered(tiles: Tiles) -> bool:
    """Return whether most tiles read too many others to be tracked."""
    count = len(tiles.number)
    return bool(2 * np.count_nonzero(tiles.reads[:, -1] == count) > count)


def tiles_per_round(tiles: Tiles) -> int:
    """Return how many tiles join the sweeps each round. In an expander, all do at once."""
    count = len(tiles.number)
    if are_scattered(tiles):
        return count
    return max(2 * math.isqrt(count) // 3, _LEAST_TILES_PER_ROUND)


def lanes_of(tiles: Tiles, reach: int, since: int) -> tuple[list[Indices], Indices]:
    """Divide the first `reach` tiles into lanes of about equal work, and the seam between them.

    No tile of a lane reads a tile of another, so sweeping the lanes at once and then the seam is a
    Gauss-Seidel sweep, in an order that does not depend on the threads. A lane is a range of k. The
    busy tiles are a narrow band of the sweeping order, so cuts in that would leave mostly seam.

    Args:
        tiles: The tiles.
        reach: How many of them take part.
        since: Those swept from this sweep on, or never yet, are expected to be busy.

    Returns:
        The places in sweeping order of each lane's tiles, and of the seam's.
    """
    places = np.arange(min(reach, len(tiles.number)), dtype=np.int32)
    work = _running_work(tiles.number, tiles.swept[1, :reach], since)
    if work[-1] < _LANE:
        return [places], places[:0]
    # Two lanes have one seam and may fit the threads, so they pay sooner than more would.
    count = min(2 ** int(math.log2(max(work[-1] / (2 * _LANE), 2))), _MOST_LANES)
    cuts = np.searchsorted(work, work[-1] * np.arange(1, count) / count).tolist()
    lanes = []
    in_seam = np.ones(len(places), np.bool_)
    lowest, highest = tiles.reaches[:, :reach]
    for begin, end in pairwise([0, *cuts, len(tiles.number)]):
        inside = (begin <= lowest) & (highest < end)  # A tile reads itself, so it is in one lane.
        lanes.append(places[inside])
        in_seam &= ~inside
    return lanes, places[in_seam]


@kernel
def _running_work(number: Indices, latest: Indices, since: int) -> Floats:
    """Return by k the work expected of tiles 0 to k, given the `latest` sweep of those in play."""
    work = np.zeros(len(number))
    for place in range(len(latest)):
        busy = latest[place] >= since or latest[place] == 0
        work[number[place]] = 1.0 if busy else _IDLE
    for k in range(1, len(work)):
        work[k] += work[k - 1]
    return work


@kernel
def _tile_inputs(process: DecisionProcess, tiles: int) -> Indices:
    """Return `Tiles.reads` by k. A tile with too many gets `tiles`, which is always stale."""
    first = process.mdp.first_choice
    offsets = process.mdp.first_outcome
    target = process.mdp.successor
    reads = np.empty((tiles, _MOST_INPUTS), np.int32)
    seen = np.full(tiles, -1, np.int32)
    for tile in range(tiles):
        begin = tile << _TILE_BITS
        end = min((tile + 1) << _TILE_BITS, len(first) - 1)
        reads[tile] = tile
        seen[tile] = tile
        count = 1
        for edge in range(offsets[first[begin]], offsets[first[end]]):
            other = target[edge] >> _TILE_BITS
            if seen[other] != tile:
                reads[tile, min(count, _MOST_INPUTS - 1)] = other if count < _MOST_INPUTS else tiles
                seen[other] = tile
                count = count + 1
    return reads


@inlined
def stale(changed: Indices, reads: Indices, tile: int, swept: int) -> bool:
    """Return whether a tile's inputs may have changed since it was swept."""
    latest = -1
    for at in range(_MOST_INPUTS):
        latest = max(latest, changed[index(reads[tile, at])])
    return latest >= swept
