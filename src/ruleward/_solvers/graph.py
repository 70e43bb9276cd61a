"""Qualitative analysis: what follows from a process's edges alone, whatever their probabilities.

The algorithms are those of Baier and Katoen, Principles of Model Checking, section 10.6.

The kernels share these arguments:
    first, offsets, target: The MDP's `first_choice`, `first_outcome` and `successor`.
    starts, entering: (states + 1,) and (edges,). The reversed graph: the choices with an edge into
        state s are ``entering[starts[s]:starts[s + 1]]``.
    owner: (choices,). The state of each choice.
    usable: (choices,). Whether a policy may take each choice.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy import uint32 as index  # An unsigned index spares Numba the test for a negative one.

from ruleward._arrays import Indices, Mask, indices
from ruleward._jit import kernel
from ruleward._mdp.sparse import MDP
from ruleward._solvers.decision_process import DecisionProcess

SINKS = 2
"""So many numbers after the last state may be targets for `sweeping_order`, which skips them."""

_FINISHED = 2**31 - 1  # Above every low-link, so that an edge to such a state lowers none.


class Attractor(NamedTuple):
    """The states that can reach a goal with positive probability, and how.

    Attributes:
        choice: (states,). A choice on a shortest path to a goal, or -1 if there is no path.
        order: The states that have a path, nearest first.
    """

    choice: Indices
    order: Indices

    @property
    def reached(self) -> Mask:
        """Whether each state can reach a goal."""
        return self.choice >= 0


class Graph:
    """The edges of a process. `usable` always marks the choices that a policy may take.

    Attributes:
        every: (choices,). All true: the mask that makes every choice usable.
    """

    def __init__(self, process: DecisionProcess) -> None:
        self._edges = process.mdp.first_choice, process.mdp.first_outcome, process.mdp.successor
        self.n_states = process.n_states
        self._mdp = process.mdp
        self.every = np.ones(process.mdp.n_choices, np.bool_)

    @cached_property
    def owner(self) -> Indices:
        """(choices,). Each choice's state."""
        return self._mdp.choice_states()

    @cached_property
    def _predecessors(self) -> tuple[Indices, Indices]:
        return reversed_edges(*self._edges)

    @cached_property
    def _waiting(self) -> Mask:
        """(choices,). Whether it leads to no other state.

        Fixed points set such choices aside. They would keep `closed` from removing their states,
        so that a chain lost only one state in each round.
        """
        return self.within(np.arange(self.n_states, dtype=np.int32))

    def marking(self, choices: Indices) -> Mask:
        """Return a mask of the listed choices, ignoring -1."""
        marked = np.zeros(len(self.owner), np.bool_)
        marked[choices[choices >= 0]] = True
        return marked

    def any_of(self, usable: Mask) -> Indices:
        """Return one usable choice for each state, or -1."""
        choice = np.full(self.n_states, -1, np.int32)
        listed = np.flatnonzero(usable)
        choice[self.owner[listed]] = listed
        return choice

    def reachable(self, usable: Mask, starts: Mask) -> Mask:
        """Return the states that can be reached from `starts`."""
        return _forward(*self._edges, usable, starts.copy())

    def attract(self, usable: Mask, goals: Mask) -> Attractor:
        """Return the attractor of the choices marked as `goals`, by breadth-first search."""
        seeds = indices(np.flatnonzero(goals))
        return Attractor(*_backward(*self._predecessors, self.owner, usable, seeds))

    def outward(self, seeds: Indices) -> Indices:
        """Return the states that can reach the states `seeds`, the nearest first.

        It is `attract`'s order with every choice usable, in half the memory.
        """
        first, offsets, target = self._edges
        return _outward(offsets[first], target, seeds)

    def closed(self, usable: Mask) -> Mask:
        """Return the largest set of usable choices whose successors all have a choice in it."""
        return pruned(*self._predecessors, self.owner, usable.copy())

    def surely(self, usable: Mask, goals: Mask) -> Mask:
        """Return the usable choices after which some policy almost surely takes a goal or ends.

        This is the nested fixed point of almost-sure reachability (Prob1E). Every state that is
        kept has a path to a goal.
        """
        waiting = usable & self._waiting & ~goals
        kept, reached = almost_sure(*self._predecessors, self.owner, usable & ~waiting, goals)
        return kept | (waiting & reached[self.owner])

    def components(self, usable: Mask) -> Indices:
        """Number the strongly connected components, so that no edge leads to a higher number."""
        return _components(*self._edges, usable)

    @cached_property
    def component(self) -> Indices:
        """Each state's strongly connected component when every choice is usable."""
        return self.components(self.every)

    def end_components(self, usable: Mask) -> tuple[Indices, Mask]:
        """Return components, and the usable choices by which a run can stay in its own for ever.

        A component with such choices is a maximal end component. Any other is a single state.
        """
        waiting = usable & self._waiting
        inside = usable & ~self._waiting
        component = maximal_end_components(*self._edges, *self._predecessors, self.owner, inside)
        return component, inside | waiting

    def within(self, block: Indices) -> Mask:
        """Return the choices whose edges all stay in the block of their own state."""
        return _within(*self._edges, block)

    def pairs(self, usable: Mask) -> tuple[Indices, Indices]:
        """Return the source and the target of each usable edge."""
        _, offsets, target = self._edges
        counts = np.diff(offsets)
        return np.repeat(self.owner[usable], counts[usable]), target[np.repeat(usable, counts)]

    def minimum_degree(self, usable: Mask, component: Indices) -> Indices:
        """Return each state's place in a minimum-degree order, which keeps fill-in small."""
        from scipy.sparse import csc_array, eye_array
        from scipy.sparse.linalg import spilu

        source, target = self.pairs(usable)
        size = self.n_states
        inside = component[source] == component[target]
        pattern = csc_array((np.ones(inside.sum()), (source[inside], target[inside])), (size, size))
        # Only the ordering is wanted, so the factorisation is given nearly nothing to keep.
        dominant = (pattern + 1e12 * eye_array(size)).tocsc()
        factors = spilu(dominant, drop_tol=1.0, fill_factor=1, permc_spec="MMD_AT_PLUS_A")
        return indices(factors.perm_c)

    @cached_property
    def common_rank(self) -> Indices | None:
        """One such ranking for all policies, if a state's choices lead to much the same states."""
        first, offsets, target = self._edges
        typical = len(target) / len(self.owner)
        # An order for the union of all choices suits one policy only if that union is not much
        # denser than the policy's own graph.
        if _count_pairs(offsets[first], target) > 2 * typical * self.n_states:
            return None
        return self.minimum_degree(self.every, self.component)


def sweeping_order(mdp: MDP, starts: Indices) -> tuple[Indices, Indices]:
    """Return the states that `starts` can reach, by component; and where each component begins.

    A component comes after all that it leads to, and within one the highest number comes first.
    Most models are numbered outwards from the start. So values then flow with a sweep, and the
    search, which also begins at the highest, is shallow and reads memory in order.
    """
    edges = mdp.first_choice, mdp.first_outcome, mdp.successor
    roots = _reached_descending(*edges, starts)
    order, blocks = _tarjan(*edges, roots)
    if len(blocks) <= len(order):
        _sort_components(order, blocks, roots)
    return order, blocks


@kernel
def _reached_descending(
    first: Indices, offsets: Indices, target: Indices, starts: Indices
) -> Indices:
    """List the states that `starts` can reach. Only those that a scan has passed are stacked."""
    n = len(first) - 1
    seen = np.zeros(n + SINKS, np.bool_)
    for state in starts:
        seen[state] = True
    stack = np.empty(n, np.int32)
    for scanned in range(n):
        stack[0] = scanned
        size = 1 if seen[scanned] else 0
        while size:
            size -= 1
            state = index(stack[index(size)])
            begin = offsets[index(first[state])]
            end = offsets[index(first[state + index(1)])]
            for edge in range(index(begin), index(end)):
                to = index(target[edge])
                if to < scanned and not seen[to]:
                    stack[index(size)] = to
                    size += 1
                seen[to] = True
    count = 0
    for state in range(n - 1, -1, -1):
        stack[index(count)] = state
        count += int(seen[index(state)])
    return stack[:count]


@kernel
def _sort_components(order: Indices, blocks: Indices, descending: Indices) -> None:
    """Put the states of each component in `order` as they are in `descending`, which has all."""
    # For a state that is not alone, 1 more than where its component begins.
    home = np.zeros(descending[0] + 1, np.int32)
    filled = np.zeros(len(order), np.int32)
    for block in range(len(blocks) - 1):
        if blocks[block + 1] - blocks[block] > 1:
            for at in range(index(blocks[block]), index(blocks[block + 1])):
                home[index(order[at])] = blocks[block] + 1
    for state in descending:
        if home[index(state)]:
            begin = index(home[index(state)] - 1)
            order[index(begin + filled[begin])] = state
            filled[begin] += 1


@kernel
def _count_pairs(begins: Indices, target: Indices) -> int:
    """Count the pairs of states that an edge joins. State s has edges from ``begins[s]``."""
    latest = np.full(len(begins) - 1, -1, np.int32)
    count = 0
    for state in range(len(latest)):
        for reached in target[begins[state] : begins[state + 1]]:
            count += latest[reached] != state
            latest[reached] = state
    return count


@kernel
def _outward(begins: Indices, target: Indices, seeds: Indices) -> Indices:
    """Search breadth first against the edges. State s has edges from ``begins[s]``."""
    size = len(begins) - 1
    ends = np.zeros(size + 1, np.int32)
    mark = np.full(size, -1, np.int32)
    for state in range(size):  # The mark lets each pair of states count once.
        for reached in target[begins[state] : begins[state + 1]]:
            ends[reached] += mark[reached] != state
            mark[reached] = state
    for state in range(size):
        ends[state + 1] += ends[state]
        mark[state] = -1
    entering = np.empty(ends[size], np.int32)
    for state in range(size - 1, -1, -1):
        for reached in target[begins[state] : begins[state + 1]]:
            if mark[reached] != state:
                mark[reached] = state
                ends[reached] = ends[reached] - 1
                entering[ends[reached]] = state
    order = mark
    seen = np.zeros(size, np.bool_)
    head = 0
    found = 0
    for state in seeds:
        order[found] = state
        seen[state] = True
        found = found + 1
    while head < found:
        for state in entering[ends[order[head]] : ends[order[head] + 1]]:
            if not seen[state]:
                order[found] = state
                seen[state] = True
                found = found + 1
        head += 1
    return order[:found]


@kernel
def reversed_edges(first: Indices, offsets: Indices, target: Indices) -> tuple[Indices, Indices]:
    """Return `starts` and `entering`, by a counting sort of the edges on their target."""
    ends = np.zeros(len(first), np.int32)
    for state in target:
        ends[state] += 1
    for state in range(1, len(ends)):
        ends[state] += ends[state - 1]
    entering = np.empty(len(target), np.int32)
    for choice in range(len(offsets) - 2, -1, -1):
        for edge in range(offsets[choice], offsets[choice + 1]):
            ends[target[edge]] -= 1
            entering[ends[target[edge]]] = choice
    return ends, entering


@kernel
def _forward(first: Indices, offsets: Indices, target: Indices, usable: Mask, seen: Mask) -> Mask:
    """Extend `seen`, of shape (states,), in place to all that is reachable from it."""
    stack = np.empty(len(seen), np.int32)
    size = 0
    for state in range(len(seen)):
        if seen[state]:
            stack[size] = state
            size += 1
    while size:
        size -= 1
        state = stack[size]
        for choice in range(first[state], first[state + 1]):
            for edge in range(offsets[choice], offsets[choice + 1]):
                if usable[choice] and not seen[target[edge]]:
                    seen[target[edge]] = True
                    stack[size] = target[edge]
                    size += 1
    return seen


@kernel
def _backward(
    starts: Indices, entering: Indices, owner: Indices, usable: Mask, seeds: Indices
) -> tuple[Indices, Indices]:
    """Return the fields of the `Attractor` of the choices listed in `seeds`."""
    chosen = np.full(len(starts) - 1, -1, np.int32)
    order = np.empty(len(starts) - 1, np.int32)
    head = size = 0
    for choice in seeds:
        if chosen[owner[choice]] < 0:
            chosen[owner[choice]] = choice
            order[size] = owner[choice]
            size += 1
    while head < size:
        for at in range(starts[order[head]], starts[order[head] + 1]):
            choice = entering[at]
            if usable[choice] and chosen[owner[choice]] < 0:
                chosen[owner[choice]] = choice
                order[size] = owner[choice]
                size += 1
        head += 1
    return chosen, order[:size]


@kernel
def pruned(starts: Indices, entering: Indices, owner: Indices, usable: Mask) -> Mask:
    """Remove from `usable`, in place, each choice that may lead to a state with none left."""
    left = np.zeros(len(starts) - 1, np.int32)
    stack = np.empty(len(starts) - 1, np.int32)
    size = 0
    for choice in range(len(owner)):
        left[owner[choice]] += usable[choice]
    for state in range(len(left)):
        if left[state] == 0:
            stack[size] = state
            size += 1
    while size:
        size -= 1
        state = stack[size]
        for at in range(starts[state], starts[state + 1]):
            choice = entering[at]
            if usable[choice]:
                usable[choice] = False
                left[owner[choice]] -= 1
                if left[owner[choice]] == 0:
                    stack[size] = owner[choice]
                    size += 1
    return usable


@kernel
def _within(first: Indices, offsets: Indices, target: Indices, block: Indices) -> Mask:
    """Return the choices that stay in their state's `block`, which has shape (states,)."""
    inside = np.ones(len(offsets) - 1, np.bool_)
    for state in range(len(block)):
        for choice in range(first[state], first[state + 1]):
            for edge in range(offsets[choice], offsets[choice + 1]):
                inside[choice] &= block[target[edge]] == block[state]
    return inside


@kernel
def almost_sure(
    starts: Indices, entering: Indices, owner: Indices, usable: Mask, goals: Mask
) -> tuple[Mask, Mask]:
    """Narrow `usable` in place as `Graph.surely` says; return it, and the states that keep any."""
    seeds = np.empty(len(owner), np.int32)
    while True:
        pruned(starts, entering, owner, usable)
        count = 0
        for choice in range(len(owner)):
            if usable[choice] and goals[choice]:
                seeds[count] = choice
                count += 1
        chosen, _ = _backward(starts, entering, owner, usable, seeds[:count])
        stable = True
        for choice in range(len(owner)):
            if usable[choice] and chosen[index(owner[choice])] < 0:
                usable[choice] = False
                stable = False
        if stable:
            return usable, chosen >= 0


@kernel
def maximal_end_components(
    first: Indices,
    offsets: Indices,
    target: Indices,
    starts: Indices,
    entering: Indices,
    owner: Indices,
    usable: Mask,
) -> Indices:
    """Narrow `usable` in place as `Graph.end_components` says, and return the components."""
    while True:
        pruned(starts, entering, owner, usable)
        component = _components(first, offsets, target, usable)
        inside = _within(first, offsets, target, component)
        stable = True
        for choice in range(len(owner)):
            if usable[choice] and not inside[choice]:
                usable[choice] = False
                stable = False
        if stable:
            return component


@kernel
def _components(first: Indices, offsets: Indices, target: Indices, usable: Mask) -> Indices:
    """Return each state's strongly connected component. Other choices are diverted to a sink."""
    n = len(first) - 1
    diverted = target.copy()
    for choice in range(len(usable)):
        if not usable[choice]:
            for edge in range(index(offsets[choice]), index(offsets[choice + 1])):
                diverted[edge] = n
    component = np.empty(n, np.int32)
    for state in range(n):  # For now it lists the roots.
        component[state] = state
    order, blocks = _tarjan(first, offsets, diverted, component)
    for block in range(len(blocks) - 1):
        for at in range(index(blocks[block]), index(blocks[block + 1])):
            component[index(order[at])] = block
    return component


@kernel
def _tarjan(
    first: Indices, offsets: Indices, target: Indices, roots: Indices
) -> tuple[Indices, Indices]:
    """List the strongly connected components that the states `roots` can reach.

    It is Tarjan's algorithm (1972), with one number for each state as in Pearce's (2016): `low` is
    0 until the state is visited, then its low-link, and `_FINISHED` once its component is listed.

    Returns:
        The states, with each component after all that it leads to; and where each component begins
        among them, then their count.
    """
    n = len(first) - 1
    low = np.zeros(n + SINKS, np.int32)
    for sink in range(n, n + SINKS):
        low[sink] = _FINISHED
    order = np.empty(n, np.int32)
    blocks = np.empty(n + 1, np.int32)
    blocks[0] = 0
    waiting = np.empty(n, np.int32)  # States that were left before their component was complete.
    path = np.empty((n, 5), np.int32)  # In place of recursion: state, edge, preorder, link, end.
    visited = listed = n_blocks = n_waiting = depth = 0
    for root in roots:
        if low[index(root)]:
            continue
        state = index(root)
        edge = index(offsets[index(first[state])])
        end = index(offsets[index(first[state + index(1)])])
        visited += 1
        low[state] = preorder = link = visited
        while True:
            while edge < end and low[index(target[edge])]:
                link = min(link, low[index(target[edge])])
                edge = index(edge + 1)
            if edge < end:  # It leads to a new state, and is looked at again on the way back.
                path[index(depth), 0] = state
                path[index(depth), 1] = edge
                path[index(depth), 2] = preorder
                path[index(depth), 3] = link
                path[index(depth), 4] = end
                depth += 1
                state = index(target[edge])
                edge = index(offsets[index(first[state])])
                end = index(offsets[index(first[state + index(1)])])
                visited += 1
                low[state] = preorder = link = visited
                continue
            if link < preorder:
                low[state] = link
                waiting[index(n_waiting)] = state
                n_waiting += 1
            else:
                top = n_waiting
                while n_waiting and low[index(waiting[n_waiting - 1])] >= preorder:
                    n_waiting -= 1
                for at in range(n_waiting, top):
                    order[index(listed)] = waiting[at]
                    low[index(waiting[at])] = _FINISHED
                    listed += 1
                order[index(listed)] = state
                low[state] = _FINISHED
                listed += 1
                n_blocks += 1
                blocks[index(n_blocks)] = listed
            if not depth:
                break
            depth -= 1
            state = index(path[index(depth), 0])
            edge = index(path[index(depth), 1])
            preorder = path[index(depth), 2]
            link = path[index(depth), 3]
            end = index(path[index(depth), 4])
    return order[:listed], blocks[: n_blocks + 1]
