"""Policy evaluation by state elimination, for a policy under which every run ends.

This is the method of Grassmann, Taksar and Heyman (1985). It never subtracts probabilities, so
each value is accurate to nearly all its digits, however slowly the chain mixes. Gaussian
elimination loses every digit once runs last 1e16 steps, as they do in a corner of a slippery map.
"""

import heapq
from typing import Any

import numpy as np

from ruleward._arrays import Array, Indices, Mask, indices, offsets_of
from ruleward._jit import interpreted, kernel
from ruleward._limits import limits
from ruleward._solvers.decision_process import DecisionProcess
from ruleward._solvers.graph import Graph

_LARGE_COMPONENT = 200  # In a smaller one, even complete fill-in is cheap.
_UNDERFLOW = 1e-280  # Doubles lose digits below 1e-308; this leaves room for products.


def policy_values(
    process: DecisionProcess, graph: Graph, choice: Indices, work: int
) -> Array | None:
    """Evaluate a policy.

    Args:
        process: The MDP and its rewards, in floats or in Decimal.
        graph: Its graph.
        choice: (states,). The policy.
        work: The most multiplications to spend.

    Returns:
        (states, 2). The expected sum of rewards, and that of their absolute values, which scales
            the rounding error. None if the work or the memory runs out, or if a run may never end.
    """
    process.check_exact()
    chosen = graph.marking(choice)
    component = graph.components(chosen)
    blocks = offsets_of(np.bincount(component))
    order = indices(np.lexsort((_elimination_order(graph, chosen, component), component)))
    values = np.zeros((len(choice), 2), process.reward.dtype)
    run = _eliminate
    tiny = _UNDERFLOW
    if values.dtype == object:  # Decimal does not underflow.
        run = interpreted(_eliminate)
        tiny = 0
    done = run(process, choice, order, blocks, tiny, work, limits.elimination_entries, values)
    return values if done else None


def crowded(component: Indices) -> int:
    """Return how many states lie in components large enough for fill-in to matter."""
    sizes = np.bincount(component)
    return int(sizes[sizes > _LARGE_COMPONENT].sum())


def _elimination_order(graph: Graph, chosen: Mask, component: Indices) -> Indices:
    """Return each state's place in an order that keeps fill-in, the new edges, small."""
    count = crowded(component)
    if not count:
        return indices(np.arange(len(component)))
    if 2 * count > len(component) and graph.common_rank is not None:
        return graph.common_rank
    return graph.minimum_degree(chosen, component)


@kernel
def _eliminate(
    process: DecisionProcess,
    choice: Indices,
    order: Indices,
    blocks: Indices,
    tiny: Any,
    work: int,
    max_entries: int,
    values: Array,
) -> bool:
    """Solve ``V = r + P V``, and return whether that succeeded.

    Each state's equation has the earlier states of its component substituted into it, and is
    divided by ``1 - P(s | s)``, found as the sum of the other probabilities. Back substitution then
    gives the values. This runs on Decimal too, so it has no float literals.

    Args:
        process: The MDP and its rewards.
        choice: (states,). The policy.
        order: (states,). The states, with each component after those that it leads to.
        blocks: (components + 1,). Where each component begins in `order`.
        tiny: It fails on a divisor no larger than this.
        work: It fails after this many multiplications.
        max_entries: It fails if one component needs more stored edges.
        values: (states, 2). Receives the result of `policy_values`.
    """
    _, offsets, target, probability = process.mdp
    reward = process.reward
    termination = process.termination
    n = len(order)
    place = np.empty(n, np.int32)
    for i in range(n):
        place[order[i]] = i
    # Row i says: from here, the first later state of the block is column[k] with chance share[k];
    # or the block is left, with chance exits[i]. Until then it collects values[order[i]].
    ends = np.zeros(n + 1, np.int64)
    exits = np.zeros(n, reward.dtype)
    column = np.empty(4 * n, np.int32)
    share = np.empty(4 * n, reward.dtype)
    # The row being built is dense: row[j] is valid where listed[j] == i.
    row = np.zeros(n, reward.dtype)
    listed = np.full(n, -1, np.int32)
    later = np.empty(n, np.int32)
    earlier = [n]  # A heap of the columns still to substitute. The sentinel gives Numba its type.
    for block in range(len(blocks) - 1):
        begin = blocks[block]
        end = blocks[block + 1]
        ends[begin] = 0
        for i in range(begin, end):
            chosen = choice[order[i]]
            count = 0
            value = reward[chosen]
            size = abs(reward[chosen])
            leaving = termination[chosen]
            for edge in range(offsets[chosen], offsets[chosen + 1]):
                j = place[target[edge]]
                chance = probability[edge]
                if j < begin:  # In a component that is already solved.
                    leaving += chance
                    value += chance * values[target[edge], 0]
                    size += chance * values[target[edge], 1]
                elif listed[j] == i:
                    row[j] += chance
                else:
                    listed[j] = i
                    row[j] = chance
                    if j < i:
                        heapq.heappush(earlier, int(np.int64(j)))
                    elif j > i:
                        later[count] = j
                        count += 1
            while earlier[0] < n:
                via = heapq.heappop(earlier)
                chance = row[via]
                leaving += chance * exits[via]
                value += chance * values[order[via], 0]
                size += chance * values[order[via], 1]
                work -= ends[via + 1] - ends[via]
                for k in range(ends[via], ends[via + 1]):
                    j = column[k]
                    if listed[j] == i:
                        row[j] += chance * share[k]
                    else:
                        listed[j] = i
                        row[j] = chance * share[k]
                        if j < i:
                            heapq.heappush(earlier, int(np.int64(j)))
                        elif j > i:
                            later[count] = j
                            count += 1
            # Returns to this state are left out, instead of being subtracted from 1.
            total = leaving
            for k in range(count):
                total += row[later[k]]
            ends[i + 1] = ends[i] + count
            if total <= tiny or work < 0 or ends[i + 1] > max_entries:
                return False
            if ends[i + 1] > len(column):
                column = np.concatenate((column, column))
                share = np.concatenate((share, share))
            for k in range(count):
                column[ends[i] + k] = later[k]
                share[ends[i] + k] = row[later[k]] / total
            exits[i] = leaving / total
            values[order[i], 0] = value / total
            values[order[i], 1] = size / total
        for i in range(end - 1, begin - 1, -1):  # Back substitution.
            for k in range(ends[i], ends[i + 1]):
                values[order[i], 0] += share[k] * values[order[column[k]], 0]
                values[order[i], 1] += share[k] * values[order[column[k]], 1]
    return True
