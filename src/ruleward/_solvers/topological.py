"""Reachability by interval iteration (Haddad and Monmege 2018), one component after another.

A lower bound rises from 0 and an upper bound falls from 1. Every backup is rounded outwards, so
both are sound after any number of sweeps, whatever end components there are; those only keep the
two from meeting. A state on no cycle needs one backup, so an acyclic model takes one pass.
Self-loops are solved for, as in `bellman`.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint32 as index  # An unsigned index spares Numba the test for a negative one.

from ruleward._arrays import Floats, Indices, Integers, offsets_of
from ruleward._jit import kernel, leaf, single_pass
from ruleward._mdp.sparse import MDP
from ruleward._solvers.bounds import NEGLIGIBLE, Bounds, Precision
from ruleward._solvers.decision_process import DecisionProcess
from ruleward._solvers.expectation import NO_STATE, expected_pair
from ruleward._solvers.graph import Graph

_UNIT = 2.0**-52  # Twice the relative error of one operation on doubles.
_TINY = NEGLIGIBLE**2  # It covers any underflow in a sum of products.
_WORK_PER_CALL = 10**8  # In edges visited, so that Ctrl-C is felt within a second.
_CHECK_EVERY = 64
# A component that is on course for more sweeps is given up, as state elimination is then better.
_MOST_SWEEPS = 30_000
_QUICK_TO_ELIMINATE = 100_000  # A grid of so many states takes two or three seconds.
_SHARES = 4  # Into so many the width allowed is first divided. Few runs meet more slow components.
_PAUSED, _GIVEN_UP = range(2)


class _Part(NamedTuple):
    """Room for one component by itself, with its ways out folded into constants.

    Attributes:
        mdp: Its edges, given that a step leaves its state.
        constant: (choices, 2). Bounds on what a choice gets from outside the component.
        bounds: (states, 2). The bounds so far.
    """

    mdp: MDP
    constant: Floats
    bounds: Floats


class _WaysOut(NamedTuple):
    """What `_copy_component` learns of a component.

    Attributes:
        lowest: The least lower bound, among the choices that may leave it, of where they lead.
        highest: Likewise, the largest upper bound.
        width: Likewise, the largest relative width.
        longest: The most edges of any choice.
        size: Its edges and choices, which is the work of one sweep; or 0 if it cannot be swept.
    """

    lowest: float
    highest: float
    width: float
    longest: int
    size: int


def interval_iteration(
    process: DecisionProcess, graph: Graph, precision: Precision, *, least: bool
) -> Bounds | None:
    """Return the largest or `least` probability, or None if the bounds meet too slowly."""
    mdp = process.mdp
    sizes = np.bincount(graph.component)
    blocks = offsets_of(sizes)
    order, place = _sorted_by(graph.component, blocks)
    # Memory that is never written costs nothing, so there is room for the whole model.
    edges = MDP(
        np.empty(sizes.max() + 1, np.int32),
        np.empty(mdp.n_choices + 1, np.int32),
        np.empty(len(mdp.successor), np.int32),
        np.empty(len(mdp.successor)),
    )
    part = _Part(edges, np.empty((mdp.n_choices, 2)), np.empty((sizes.max(), 2)))
    bounds = np.tile([0.0, 1.0], (process.n_states, 1))
    starts = np.flatnonzero(process.start)
    room = 0.0  # For the rounding of the mean over the starts.
    if len(starts) > 1 or process.base > 0:
        room = _UNIT * (len(starts) + 1)
    allowed = min(precision.tolerance, precision.relative or 1.0)
    for shares in _SHARES, max(int(np.count_nonzero(sizes > 1)), _SHARES) * 4:
        cursor = np.zeros(2, np.int64)
        while cursor[0] < len(sizes):
            given = order, blocks, place, least, allowed / shares
            if _solve(process, *given, part, bounds, cursor) == _GIVEN_UP:
                return None
        low, high = (process.base + process.start[starts] @ bounds[starts]).tolist()
        found = Bounds(low * (1 - room), high * (1 + room))
        if precision.met_by(found):
            return found
    return None


@single_pass
def _sorted_by(component: Indices, blocks: Indices) -> tuple[Indices, Indices]:
    """Return the states by component, the furthest from the start first; and each one's place."""
    order = np.empty_like(component)
    place = np.empty_like(component)
    filled = blocks[:-1].copy()
    for state in range(len(component) - 1, -1, -1):
        place[state] = filled[index(component[state])]
        order[index(place[state])] = state
        filled[index(component[state])] += 1
    return order, place


@kernel
def _solve(
    process: DecisionProcess,
    order: Indices,
    blocks: Indices,
    place: Indices,
    least: bool,
    slack: float,
    part: _Part,
    bounds: Floats,
    cursor: Integers,
) -> int:
    """Go on solving components for a while.

    Args:
        process: The MDP. A choice's reward is the probability of the event on that step.
        order: (states,). The states, with each component after those that it leads to.
        blocks: (components + 1,). Where each component begins in `order`.
        place: (states,). Each state's place in `order`.
        least: Whether the least probability is wanted, and not the largest.
        slack: The relative width that one component may add to that of its ways out.
        part: Room for a component.
        bounds: (states, 2). Each state's lower and upper bound, which are narrowed.
        cursor: (2,). The component being solved and its sweeps so far, which are updated.
    """
    own = part.bounds
    work = 0
    block = cursor[0]
    while block < len(blocks) - 1 and work < _WORK_PER_CALL:
        begin = blocks[block]
        end = blocks[block + 1]
        if end - begin == 1:
            _solve_state(process, index(order[begin]), least, bounds)
            block += 1
            work += 8
            continue
        ways_out = _copy_component(process, order, place, begin, end, bounds, part)
        if not ways_out.size:
            return _GIVEN_UP
        # Every state can reach every way out. But to keep the probability low, a run may stay.
        highest = ways_out.highest
        lowest = 0.0 if least else min(ways_out.lowest, highest)
        for at in range(begin, end):
            own[at - begin, 0] = max(bounds[order[at], 0], lowest)
            own[at - begin, 1] = min(bounds[order[at], 1], highest)
        sweeps = max(2 * _CHECK_EVERY, _WORK_PER_CALL // ways_out.size)
        error = _UNIT * (2 * ways_out.longest + 8)
        goal = ways_out.width + slack
        small = len(order) <= _QUICK_TO_ELIMINATE  # Giving up hands over the whole model.
        done, met = _sweep(part, end - begin, least, small, error, goal, sweeps, cursor[1])
        for at in range(begin, end):
            bounds[order[at], 0] = own[at - begin, 0]
            bounds[order[at], 1] = own[at - begin, 1]
        work += done * ways_out.size
        if met:
            block = block + 1
            cursor[1] = 0
        elif done < sweeps:
            return _GIVEN_UP
        else:
            cursor[1] += done
    cursor[0] = block
    return _PAUSED


@leaf
def _rounded_outwards(low: float, high: float, possible: bool, terms: int) -> tuple[float, float]:
    """Widen two sums of so many `terms`, to cover their rounding and that of one division."""
    error = _UNIT * (terms + 4)
    low = low * (1 - error) if low > _TINY else 0.0
    high = (high + _TINY) * (1 + error) if possible else 0.0
    return low, high


@leaf
def _given_leaving(low: float, high: float, leaving: float, sure: bool) -> tuple[float, float]:
    """Return bounds on where a choice leads, given that it leaves. Staying for ever gains 0."""
    if not leaving > 0:
        return 0.0, 0.0
    if sure:
        return 1.0, 1.0
    return low / leaving, min(high / leaving, 1.0)


@leaf
def _solve_state(process: DecisionProcess, state: Any, least: bool, bounds: Floats) -> None:
    """Back up a state that is a component by itself, which settles its `bounds`."""
    first, offsets, _, _ = process.mdp
    best_low = best_high = 1.0 if least else 0.0
    for choice in range(index(first[state]), index(first[state + 1])):
        hit = process.reward[choice]
        ends = process.termination[choice]
        found = expected_pair(process.mdp, choice, bounds, hit, hit, state)
        sure = (hit == ends) & found.first_all_one
        possible = (hit > 0) | found.second_any_positive
        terms = offsets[choice + 1] - offsets[choice]
        low, high = _rounded_outwards(found.first, found.second, possible, terms)
        low, high = _given_leaving(low, high, ends + found.mass, sure)
        if least:
            best_low = min(best_low, low)
            best_high = min(best_high, high)
        else:
            best_low = max(best_low, low)
            best_high = max(best_high, high)
    bounds[state, 0] = best_low
    bounds[state, 1] = best_high


@leaf
def _copy_component(
    process: DecisionProcess,
    order: Indices,
    place: Indices,
    begin: int,
    end: int,
    bounds: Floats,
    part: _Part,
) -> _WaysOut:
    """Write the states from `begin` to `end` of `order` into `part`. See `_solve` for the rest."""
    first, offsets, target, probability = process.mdp
    own_first, own_offsets, own_target, own_probability = part.mdp
    own_first[0] = own_offsets[0] = 0
    choices = edges = longest = 0
    lowest = 1.0
    highest = width = 0.0
    for at in range(begin, end):
        state = index(order[at])
        for choice in range(index(first[state]), index(first[state + 1])):
            low = high = process.reward[choice]
            leaving = outside = process.termination[choice]  # The state, and the component.
            sure = low == leaving
            possible = low > 0
            first_edge = edges
            for edge in range(index(offsets[choice]), index(offsets[choice + 1])):
                to = index(target[edge])
                chance = probability[edge]
                if to == state:
                    continue
                leaving += chance
                if place[to] >= begin:
                    own_target[edges] = place[to] - begin
                    own_probability[edges] = chance
                    edges += 1
                else:
                    low += chance * bounds[to, 0]
                    high += chance * bounds[to, 1]
                    sure &= bounds[to, 0] == 1
                    possible |= bounds[to, 1] > 0
                    outside += chance
            terms = offsets[choice + 1] - offsets[choice]
            low, high = _rounded_outwards(low, high, possible, terms)
            if outside > 0:
                out_low, out_high = _given_leaving(low, high, outside, sure)
                lowest = min(lowest, out_low)
                highest = max(highest, out_high)
                width = max(width, (out_high - out_low) / (out_high + NEGLIGIBLE))
            if 0 < leaving < _TINY:  # Its reciprocal may overflow, and 0 times that is NaN.
                return _WaysOut(lowest, highest, width, longest, 0)
            scale = 1 / leaving if leaving > 0 else 0.0
            part.constant[choices, 0] = low * scale
            part.constant[choices, 1] = high * scale
            for edge in range(first_edge, edges):
                own_probability[edge] *= scale
            longest = max(longest, terms)
            choices += 1
            own_offsets[choices] = edges
        own_first[at - begin + 1] = choices
    return _WaysOut(lowest, highest, width, longest, edges + choices)


@kernel
def _sweep(
    part: _Part,
    size: int,
    least: bool,
    small: bool,
    error: float,
    goal: float,
    sweeps: int,
    earlier: int,
) -> tuple[int, bool]:
    """Sweep a component by Gauss-Seidel; return how often, and whether the goal was met.

    Args:
        part: The component, whose bounds are narrowed.
        size: Its number of states.
        least: Whether the least probability is wanted.
        small: Whether state elimination would be quick on the whole model.
        error: A bound on the relative rounding error of a backup.
        goal: The relative width at which to stop.
        sweeps: The most to make now. It stops sooner if the goal is out of reach.
        earlier: The sweeps that earlier calls have made.
    """
    mdp, constant, bounds = part
    first = mdp.first_choice
    sign = -1.0 if least else 1.0  # Negated, the least is the largest, so the loop has no branch.
    start = min(sign, 0.0)
    down = sign * (1 - error)
    up = sign * (1 + error)
    before = np.inf
    for sweep in range(1, sweeps + 1):
        met = True
        total = 0.0
        choice = index(0)
        for state in range(size):
            best_low = best_high = start
            while choice < index(first[state + 1]):
                found = expected_pair(
                    mdp, choice, bounds, constant[choice, 0], constant[choice, 1], NO_STATE
                )
                low = found.first
                high = found.second
                choice += index(1)
                best_low = max(best_low, sign * low)
                best_high = max(best_high, sign * high)
            low = max(best_low * down - _TINY, bounds[state, 0])
            high = min(best_high * up + _TINY, bounds[state, 1])
            bounds[state, 0] = low
            bounds[state, 1] = high
            met = met & (high - low <= goal * high + NEGLIGIBLE)
            total = total + high - low
        if met:
            return sweep, True
        if sweep % _CHECK_EVERY == 0:
            left = _MOST_SWEEPS - earlier - sweep
            if left <= 0 or not left * np.log(total / before) <= _CHECK_EVERY * np.log(goal):
                return sweep - 1, False
            # Upper bounds that are still 1 mark places where a run can linger almost safely, as on
            # a slippery grid. They fall too slowly to compete with eliminating states.
            if small and not least and sweep > _CHECK_EVERY:
                for state in range(size):
                    if bounds[state, 1] == 1:
                        return sweep - 1, False
            before = total
    return sweeps, False
