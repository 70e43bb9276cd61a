"""An order for a component's states in which a Gauss-Seidel sweep carries values far.

An edge *lags* if its target comes after its source, since a sweep then reads a stale value. Going
inwards from the furthest states suits a random walk. But where clocks tick, paths of different
lengths join, and most edges may lag. If each state comes as a depth-first search leaves it, only
the edges that close a loop do.
"""

import numpy as np
from numpy import uint32 as index  # An unsigned index spares Numba the test for a negative one.

from ruleward._arrays import Indices
from ruleward._jit import kernel
from ruleward._mdp.sparse import MDP
from ruleward._solvers.graph import SINKS

_OUTSIDE, _NEW, _OPEN, _LEFT = range(4)


@kernel
def lessen_lag(mdp: MDP, order: Indices, blocks: Indices) -> None:
    """Put each component into depth-first order, in place, if fewer of its edges lag then.

    `order` and `blocks` are those of `sweeping_order`, which puts the highest number first.
    """
    first, offsets, target, _ = mdp
    status = np.zeros(len(first) - 1 + SINKS, np.int8)
    path = np.empty((len(order), 2), np.int32)  # In place of recursion: a state and its next edge.
    left = np.empty(len(order), np.int32)
    for block in range(len(blocks) - 1):
        begin = blocks[block]
        end = blocks[block + 1]
        if end - begin <= 2:
            continue
        for at in range(begin, end):
            status[index(order[at])] = _NEW
        lagging = closing = count = depth = 0
        state = index(order[end - 1])
        edge = offsets[first[state]]
        status[state] = _OPEN
        while count < end - begin:  # Any state of a component reaches all the others.
            if edge == offsets[index(first[state + index(1)])]:
                status[state] = _LEFT
                left[count] = state
                count += 1
                if depth > 0:
                    depth -= 1
                    state = index(path[depth, 0])
                    edge = path[depth, 1]
                continue
            to = index(target[index(edge)])
            edge += 1
            if status[to] == _OUTSIDE or to == state:
                continue
            lagging += int(to < state)
            closing += int(status[to] == _OPEN)
            if status[to] == _NEW:
                path[depth, 0] = state
                path[depth, 1] = edge
                depth += 1
                state = to
                edge = offsets[index(first[state])]
                status[state] = _OPEN
        for at in range(count):
            status[index(left[at])] = _OUTSIDE
            if closing < lagging:
                order[begin + at] = left[at]
