"""Probabilities and total rewards, one component after another (Haddad and Monmege 2018).

Each strongly connected component is solved after those that it leads to, by the cheapest method:

- A state by itself takes one backup, so an acyclic model takes one pass. Self-loops are solved
  for, as in `bellman`.
- In any other component, graph search finds the probabilities that are exactly 0 or 1. For
  the largest probability it also collapses end components, in which no upper bound could fall.
- The rest are swept, and extrapolated if that is slow: see `component_sweeps`.
- Total rewards have no upper bound to start from, so they are always guessed: see `optimistic`.

Every backup is rounded outwards, so the bounds are sound after any number of sweeps.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint32 as index  # An unsigned index spares Numba the test for a negative one.

from ruleward._arrays import Floats, Indices, Integers, Mask, indices
from ruleward._jit import kernel, leaf
from ruleward._mdp.sparse import MDP
from ruleward._solvers.bounds import NEGLIGIBLE, Bounds, Precision
from ruleward._solvers.collapsing import collapse
from ruleward._solvers.component_sweeps import TINY, Component, narrow, sweep
from ruleward._solvers.decision_process import DecisionProcess, Solution
from ruleward._solvers.depth_first import lessen_lag
from ruleward._solvers.expectation import expected_pair
from ruleward._solvers.graph import SINKS, almost_sure, pruned, reversed_edges, sweeping_order
from ruleward._solvers.optimistic import Guess, bound_totals

_UNIT = 2.0**-52  # Twice the relative error of one operation on doubles.
_WORK_PER_CALL = 10**8  # In edges visited, so that Ctrl-C is felt within a second.
_SMALL = 2000  # A component with no more edges and choices is first swept without leaving Numba,
_SMALL_WORK = 50_000  # until so many have been visited.
_QUICK_TO_ELIMINATE = 100_000  # A grid of so many states takes two or three seconds.
_SHARES = 4  # Into so many the width allowed is first divided. Few runs meet more slow components.
_PAUSED, _UNFINISHED, _GIVEN_UP = range(3)


class Reachability(NamedTuple):
    """An MDP in which an event may happen.

    Attributes:
        mdp: With n states, a successor of n ends the run, and one of n + 1 ends it with the event.
        hit: (choices,). The further probability of ending with the event; or (1,), for 0 in all.
            Where a total is wanted, it is the choice's reward, which is at least 0.
        ends: Likewise, the further probability of ending.
    """

    mdp: MDP
    hit: Floats
    ends: Floats

    @classmethod
    def of_process(cls, process: DecisionProcess) -> "Reachability":
        """Return that of a process whose rewards are the probabilities of the event."""
        return cls(process.mdp, process.reward, process.termination)


class _Room(NamedTuple):
    """Room for any one component. The first three are as in `Component`.

    Attributes:
        owner: (choices,). Each choice's state.
        possible: (choices,). Whether it may leave for a probability above 0.
        sure: (choices,). Whether it may leave the state, and the component only for probability 1.
        stays: (choices,). Whether it may leave the state, but not the component.
        place: (states + sinks,). For the whole model, 1 more than a state's place in the order, if
            its component has been copied. Otherwise 0.
    """

    mdp: MDP
    constant: Floats
    bounds: Floats
    owner: Indices
    possible: Mask
    sure: Mask
    stays: Mask
    place: Indices


class _Totals(NamedTuple):
    """What a total reward needs beyond a probability, for which kernels take None instead.

    Attributes:
        choice: (states,). Gets a policy that attains the worse bound.
        guess: Room for a component's guess.
        tolerance: The largest width allowed in all.
        terms: The most endings of any choice, whose sums have been rounded too.
        sweeps: (1,). How many the component that is being solved has had.
    """

    choice: Indices
    guess: Guess
    tolerance: float
    terms: int
    sweeps: Integers


class _WaysOut(NamedTuple):
    """What `_copy_component` learns of a component.

    Attributes:
        lowest: The least lower bound, among the choices that may leave it, of where they lead.
        highest: Likewise, the largest upper bound.
        width: Likewise, the largest width, which for a probability is relative.
        longest: The most edges of any choice, or -1 if the component cannot be swept.
    """

    lowest: float
    highest: float
    width: float
    longest: int


def interval_iteration(
    model: Reachability,
    starts: Indices,
    chances: Floats,
    base: float,
    precision: Precision,
    *,
    least: bool,
) -> Bounds | None:
    """Return the largest or `least` probability, or None if the bounds meet too slowly.

    Runs begin in `starts` with these `chances`, and the event has already happened with `base`.
    """
    order, blocks = sweeping_order(model.mdp, starts)
    allowed = min(precision.tolerance, precision.relative or 1.0)
    shares = _SHARES
    for _ in range(2):
        bounds = _state_bounds(model, order, blocks, least, allowed / shares)
        if bounds is None:
            return None
        at_start = bounds[starts]
        room = 0.0  # For the rounding of the mean over the starts.
        if (len(starts) > 1 or base > 0) and (at_start[:, 0] < at_start[:, 1]).any():
            room = _UNIT * (len(starts) + 1)
        low, high = (base + chances @ at_start).tolist()
        if at_start[:, 1].any():  # The product may have underflowed.
            high = max(high, TINY)
        found = Bounds(low * (1 - room), high * (1 + room))
        if precision.met_by(found):
            return found
        shares = _SHARES * max(int(np.count_nonzero(np.diff(blocks) > 1)), _SHARES)
    return None


def best_total(process: DecisionProcess, precision: Precision, *, least: bool) -> Solution | None:
    """Return the best total reward, or None if it is infinite or the bounds meet too slowly.

    No reward may be below 0, or with `least` above 0. Then the best is minus the least cost.
    """
    mdp = process.mdp
    starts = indices(np.flatnonzero(process.start))
    order, blocks = sweeping_order(mdp, starts)
    lessen_lag(mdp, order, blocks)
    sizes = np.diff(blocks)
    totals = _Totals(
        choice=mdp.first_choice[:-1].copy(),
        guess=Guess.of_size(sizes.max(initial=0)),
        tolerance=precision.tolerance,
        terms=int(np.diff(process.endings.first).max()),
        sweeps=np.zeros(1, np.int64),
    )
    model = Reachability(mdp, np.abs(process.reward), process.termination)
    slack = precision.tolerance / (2 * int(np.count_nonzero(sizes > 1)) + 2)
    bounds = _state_bounds(model, order, blocks, least, slack, totals)
    if bounds is None:
        return None
    low, high = (process.start[starts] @ bounds[starts]).tolist()
    if not high < np.inf:
        return None
    room = _UNIT * (len(starts) + 1)  # For the rounding of the mean over the starts.
    found = Bounds(low * (1 - room), high * (1 + room))
    if least:
        found = -found
    found += process.base
    if not precision.met_by(found):
        return None
    return Solution(found, totals.choice)


def _state_bounds(
    model: Reachability,
    order: Indices,
    blocks: Indices,
    least: bool,
    slack: float,
    totals: _Totals | None = None,
) -> Floats | None:
    """Return (states + sinks, 2), with bounds for the states in `order`. See `_solve`."""
    mdp = model.mdp
    bounds = np.empty((mdp.n_states + SINKS, 2))
    bounds[-2] = 0.0
    bounds[-1] = 1.0
    room = _room_for(mdp)
    block = 0
    while block < len(blocks) - 1:
        status, block, ways_out = _solve(
            model, order, blocks, block, least, slack, room, bounds, totals
        )
        if status == _GIVEN_UP:
            return None
        if status == _UNFINISHED:
            states = order[blocks[block] : blocks[block + 1]]
            component = _component(room, len(states), least, ways_out)
            # Giving up hands over the whole model.
            if not narrow(component, slack, can_eliminate=len(order) <= _QUICK_TO_ELIMINATE):
                return None
            bounds[states] = component.bounds
            block += 1
    return bounds


def _room_for(mdp: MDP) -> _Room:
    """Return room for the whole model, since memory that is never written costs nothing."""
    edges = MDP(
        np.empty(mdp.n_states + 1, np.int32),
        np.empty(mdp.n_choices + 1, np.int32),
        np.empty(len(mdp.successor), np.int32),
        np.empty(len(mdp.successor)),
    )
    return _Room(
        edges,
        constant=np.empty((mdp.n_choices, 2)),
        bounds=np.empty((mdp.n_states, 2)),
        owner=np.empty(mdp.n_choices, np.int32),
        possible=np.empty(mdp.n_choices, np.bool_),
        sure=np.empty(mdp.n_choices, np.bool_),
        stays=np.empty(mdp.n_choices, np.bool_),
        place=np.zeros(mdp.n_states + SINKS, np.int32),
    )


@kernel
def _solve(
    model: Reachability,
    order: Indices,
    blocks: Indices,
    block: int,
    least: bool,
    slack: float,
    room: _Room,
    bounds: Floats,
    totals: _Totals | None,
) -> tuple[int, int, _WaysOut]:
    """Go on solving components for a while, or until one is large or slow.

    Args:
        model: The MDP.
        order: The states, with each component after those that it leads to.
        blocks: (components + 1,). Where each component begins in `order`.
        block: The first component to solve.
        least: Whether the least probability is wanted, and not the largest.
        slack: The width that one component may add to that of its ways out.
        room: It holds the next component, if that is left `_UNFINISHED`.
        bounds: (states + sinks, 2). Gets each state's lower and upper bound.
        totals: Given if a total reward is wanted.

    Returns:
        Why it stopped, the next component, and the ways out of the one in `room`.
    """
    ways_out = _WaysOut(0.0, 1.0, 0.0, 0)
    work = 0
    while work < _WORK_PER_CALL:
        block = _solve_single_states(model, order, blocks, block, least, bounds, totals)
        if block == len(blocks) - 1:
            break
        begin = blocks[block]
        size = blocks[block + 1] - begin
        ways_out = _copy_component(model, order, begin, begin + size, bounds, room, totals)
        if ways_out.longest < 0:
            return _GIVEN_UP, block, ways_out
        choices = room.mdp.first_choice[size]
        per_sweep = choices + room.mdp.first_outcome[choices]
        work += per_sweep
        if totals is not None:
            component = _component(room, size, least, ways_out)
            most = _WORK_PER_CALL // per_sweep + 1
            done, proved = bound_totals(
                component, totals.guess, slack, totals.tolerance, most, totals.sweeps[0]
            )
            if not done:
                return _GIVEN_UP, block, ways_out
            work += done * per_sweep
            totals.sweeps[0] += done
            if not proved:
                return _PAUSED, block, ways_out
            totals.sweeps[0] = 0
            for at in range(size):
                state = order[begin + at]
                totals.choice[state] = model.mdp.first_choice[state] + totals.guess.chosen[at]
        elif not _settled_by_graph(room, size, least, ways_out):
            if per_sweep > _SMALL:
                return _UNFINISHED, block, ways_out
            component = _component(room, size, least, ways_out)
            goal = ways_out.width + slack
            sweeps = _SMALL_WORK // per_sweep
            if not sweep(component, component.bounds, component.error, goal, sweeps):
                return _UNFINISHED, block, ways_out
            work += _SMALL_WORK
        for at in range(size):
            bounds[order[begin + at], 0] = room.bounds[at, 0]
            bounds[order[begin + at], 1] = room.bounds[at, 1]
        block += 1
    return _PAUSED, block, ways_out


@kernel
def _component(room: _Room, size: int, least: bool, ways_out: _WaysOut) -> Component:
    """Return the component of `size` states that is in `room`."""
    error = _UNIT * (2 * ways_out.longest + 8)
    return Component(room.mdp, room.constant, room.bounds[:size], least, error, ways_out.width)


@kernel
def _settled_by_graph(room: _Room, size: int, least: bool, ways_out: _WaysOut) -> bool:
    """Give a component its first bounds, exact where 0 or 1; return whether they all are.

    If not, it is left ready to be swept.
    """
    bounds = room.bounds
    # Every state can reach every way out, and a run that leaves gets what one of them gives.
    highest = ways_out.highest
    lowest = min(ways_out.lowest, highest)
    for state in range(size):
        bounds[state, 0] = lowest
        bounds[state, 1] = highest
    if highest == 0 or (not least and lowest == 1):
        return True
    first, offsets, target, _ = room.mdp
    choices = first[size]
    if choices == size:  # With no choice to make, a run leaves, and by each way out at times.
        return lowest == highest
    owner = room.owner[:choices]
    starts, entering = reversed_edges(
        first[: size + 1], offsets[: choices + 1], target[: offsets[choices]]
    )
    if least:
        avoiding = pruned(starts, entering, owner, ~room.possible[:choices])
        for choice in range(choices):
            if avoiding[choice]:
                bounds[owner[choice], 1] = 0.0
                lowest = 0.0  # Every state can reach this one, and need never leave.
    elif highest == 1:
        _, certain = almost_sure(starts, entering, owner, room.sure[:choices], room.possible)
        for state in range(size):
            if certain[state]:
                bounds[state, 0] = 1.0
    settled = True
    for state in range(size):
        if least:
            bounds[state, 0] = lowest
        settled &= bounds[state, 0] == bounds[state, 1]
    if not (settled or least):
        collapse(room.mdp, room.constant, starts, entering, owner, room.stays[:choices])
    return settled


@leaf
def _rounded_outwards(low: float, high: float, possible: bool, terms: int) -> tuple[float, float]:
    """Widen two sums of so many `terms`, to cover their rounding and that of one division."""
    error = _UNIT * (terms + 4)
    low = low * (1 - error) if low > TINY else 0.0
    high = (high + TINY) * (1 + error) if possible else 0.0
    return low, high


@leaf
def _given_leaving(
    low: float, high: float, leaving: float, sure: bool, totals: _Totals | None
) -> tuple[float, float]:
    """Return bounds on what a choice gets, if it is made until it leaves."""
    if not leaving > 0:
        if high > 0:  # It pays for ever.
            return np.inf, np.inf
        return 0.0, 0.0
    if totals is not None:
        return low / leaving, high / leaving
    if sure:
        return 1.0, 1.0
    return low / leaving, min(high / leaving, 1.0)


@leaf
def _solve_single_states(
    model: Reachability,
    order: Indices,
    blocks: Indices,
    block: int,
    least: bool,
    bounds: Floats,
    totals: _Totals | None,
) -> int:
    """Solve components from `block` on while they are single states; return the next one."""
    while block < len(blocks) - 1 and blocks[index(block + 1)] - blocks[index(block)] == 1:
        _solve_state(model, index(order[index(blocks[index(block)])]), least, bounds, totals)
        block += 1
    return block


@leaf
def _solve_state(
    model: Reachability, state: Any, least: bool, bounds: Floats, totals: _Totals | None
) -> None:
    """Back up a state that is a component by itself, which settles its `bounds`."""
    first, offsets, target, _ = model.mdp
    last: Any = index(len(model.hit) - 1)
    best_low = best_high = np.inf if least else 0.0
    for choice in range(index(first[state]), index(first[state + index(1)])):
        hit = model.hit[min(choice, last)]
        ends = model.ends[min(choice, last)]
        edge = index(offsets[choice])
        terms = offsets[choice + index(1)] - offsets[choice]
        # A plain step to another state rounds nothing.
        if terms == 1 and ends == 0 and hit == 0 and index(target[edge]) != state:
            low = bounds[index(target[edge]), 0]
            high = bounds[index(target[edge]), 1]
        else:
            found = expected_pair(model.mdp, choice, bounds, hit, hit, state)
            sure = (hit == ends) & found.first_all_one
            possible = (hit > 0) | found.second_any_positive
            if totals is not None:
                terms += totals.terms
            low, high = _rounded_outwards(found.first, found.second, possible, terms)
            low, high = _given_leaving(low, high, ends + found.mass, sure, totals)
        if totals is not None and (high < best_high if least else low > best_low):
            totals.choice[state] = choice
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
    model: Reachability,
    order: Indices,
    begin: int,
    end: int,
    bounds: Floats,
    room: _Room,
    totals: _Totals | None,
) -> _WaysOut:
    """Write the states from `begin` to `end` of `order` into `room`. See `_solve` for the rest."""
    first, offsets, target, probability = model.mdp
    own_first, own_offsets, own_target, own_probability = room.mdp
    place = room.place
    last: Any = index(len(model.hit) - 1)
    for at in range(begin, end):
        place[index(order[at])] = at + 1
    own_first[0] = own_offsets[0] = 0
    choices = edges = longest = 0
    lowest = 1.0
    highest = width = 0.0
    for at in range(begin, end):
        state = index(order[at])
        for choice in range(index(first[state]), index(first[state + 1])):
            low = high = model.hit[min(choice, last)]
            leaving = outside = model.ends[min(choice, last)]  # The state, and the component.
            sure = low == leaving
            possible = low > 0
            first_edge = edges
            for edge in range(index(offsets[choice]), index(offsets[choice + 1])):
                to = index(target[edge])
                chance = probability[edge]
                if to == state:
                    continue
                leaving += chance
                if place[to] > begin:
                    own_target[index(edges)] = place[to] - 1 - begin
                    own_probability[index(edges)] = chance
                    edges += 1
                else:
                    low += chance * bounds[to, 0]
                    high += chance * bounds[to, 1]
                    sure &= bounds[to, 0] == 1
                    possible |= bounds[to, 1] > 0
                    outside += chance
            terms = offsets[choice + 1] - offsets[choice]
            if totals is not None:
                terms += totals.terms
            low, high = _rounded_outwards(low, high, possible, terms)
            if totals is not None:
                if leaving == 0:
                    low, high = _given_leaving(low, high, leaving, sure, totals)
                elif outside > 0 and high < np.inf:
                    width = max(width, (high - low) / outside)
            elif outside > 0:
                out_low, out_high = _given_leaving(low, high, outside, sure, totals)
                lowest = min(lowest, out_low)
                highest = max(highest, out_high)
                width = max(width, (out_high - out_low) / (out_high + NEGLIGIBLE))
            if 0 < leaving < TINY:  # Its reciprocal may overflow, and 0 times that is NaN.
                return _WaysOut(lowest, highest, width, -1)
            if leaving > 0 and leaving != 1:
                scale = 1 / leaving
                low *= scale
                high *= scale
                for edge in range(first_edge, edges):
                    own_probability[edge] *= scale
            own = index(choices)
            room.constant[own, 0] = low
            room.constant[own, 1] = high
            room.owner[own] = at - begin
            room.possible[own] = possible
            room.sure[own] = sure & (leaving > 0)
            room.stays[own] = (outside == 0) & (leaving > 0)
            longest = max(longest, terms)
            choices += 1
            own_offsets[index(choices)] = edges
        own_first[at - begin + 1] = choices
    return _WaysOut(lowest, highest, width, longest)
