"""The expectation over a choice's outcomes, of which every Bellman backup is made.

    Q(s, a) = sum over outcomes of P * (pay + discount * V(next)),    with V = 0 after an ending

This is the one place where probabilities are multiplied by values. While they are fixed, the mean
of the pay does not depend on V, and is read from the process's `reward`. Where nature picks them,
it goes by each outcome's *worth*, the term in brackets, and Q is the least or the greatest sum.

With fixed probabilities, all but `expected_pair` also run uncompiled on Decimal, and so have no
float literals. A kernel pays only for the fields of a result that it reads, as the compiler drops
the other sums, and for nature only if the process has one.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint32 as index  # An unsigned index spares Numba the test for a negative one.

from ruleward._arrays import Array, Floats, Indices, indices
from ruleward._jit import kernel, leaf, part, signed
from ruleward._mdp.sparse import MDP
from ruleward._solvers.decision_process import DecisionProcess
from ruleward._solvers.nature import Nature

NO_STATE = -1
"""In place of a state to skip."""

ULP = 2.0**-52
"""Twice the relative error of one operation on doubles."""

_SMALLEST = 5e-324  # The least double above 0.


class Expectation(NamedTuple):
    """A sum over outcomes.

    Attributes:
        total: The sum.
        size: That of its terms' absolute values. To first order, a sum of n products errs by at
            most n units in the last place of its size, in whatever order they are added.
        mass: The probability of the outcomes that were counted.
        rises: Whether some term is above 0, even if it underflowed.
    """

    total: Any
    size: Any
    mass: Any
    rises: bool


@leaf
def over_edges(mdp: MDP, choice: Any, values: Array, centre: Any, skipped: int) -> Expectation:
    """Sum ``P * (V(next) - centre)`` over a choice's edges, except those into `skipped`."""
    _, first_outcome, successor, probability = mdp
    total = size = mass = values.dtype.type(0)
    rises = False
    for edge in range(index(first_outcome[choice]), index(first_outcome[choice + index(1)])):
        state = index(successor[edge])
        if state != skipped:
            chance = probability[edge]
            change = values[state] - centre
            term = chance * change
            total += term
            size += abs(term)
            mass += chance
            rises |= change > 0
    return Expectation(total, size, mass, rises)


@leaf
def expectation(
    process: DecisionProcess, choice: Any, values: Array, discount: Any, skipped: int
) -> Expectation:
    """Return Q, leaving out what follows an edge into a `skipped` state, and its probability.

    Where nature picks, no state may be skipped.
    """
    return _expectation(process, process.nature, choice, values, discount, skipped)


@part
def _expectation(
    process: DecisionProcess,
    nature: Nature | None,
    choice: Any,
    values: Array,
    discount: Any,
    skipped: int,
) -> Expectation:
    """As an argument of its own, a `nature` of None removes its branch before that is compiled."""
    if nature is not None:  # noqa: SIM102
        if nature.first_part[choice] < nature.first_part[choice + index(1)]:
            total, size, mass, rises = _over_parts(process, nature, choice, values, discount, 0.0)
            pay = process.choice_pay[min(signed(choice), len(process.choice_pay) - 1)]
            return Expectation(total + pay, size + abs(pay), mass, rises or pay > 0)
    later = over_edges(process.mdp, choice, values, 0, skipped)
    reward = process.reward[choice]
    return Expectation(
        reward + discount * later.total,
        abs(reward) + discount * later.size,
        process.termination[choice] + later.mass,
        later.rises | (reward > 0),
    )


@leaf
def excess(process: DecisionProcess, choice: Any, values: Array, centre: Any) -> Expectation:
    """Return ``Q - centre`` in a process that pays only as a run ends.

    `centre` is taken from each outcome before they are averaged. So the sign is right even though
    the probabilities may not sum to exactly 1, and outcomes worth `centre` add exactly nothing.

    With n outcomes, the result errs by less than ``(n + 4) * (ULP * size + 5e-324)``. That holds
    for nature's exact optimum too, though rounding may have changed its pick. If nature makes Q
    greatest and `rises` is false, no pick has a term above 0.
    """
    return _excess(process, process.nature, choice, values, centre)


@part
def _excess(
    process: DecisionProcess, nature: Nature | None, choice: Any, values: Array, centre: Any
) -> Expectation:
    if nature is not None:  # noqa: SIM102
        if nature.first_part[choice] < nature.first_part[choice + 1]:
            return _over_parts(process, nature, index(choice), values, 1.0, centre)
    total, size, mass, rises = over_edges(process.mdp, choice, values, centre, NO_STATE)
    first, probability, pay = process.endings
    for ending in range(index(first[choice]), index(first[choice + 1])):
        change = pay[ending] - centre
        term = probability[ending] * change
        total += term
        size += abs(term)
        mass += probability[ending]
        rises |= change > 0
    return Expectation(total, size, mass, rises)


@part
def worth_of(process: DecisionProcess, place: Any, values: Floats, discount: Any) -> float:
    """Return ``pay + discount * V(next)`` for the outcome at one of nature's places."""
    if place < 0:
        return process.endings.pay[index(~place)]  # type: ignore[no-any-return]
    pay = process.edge_pay[index(min(place, len(process.edge_pay) - 1))]
    later = values[index(process.mdp.successor[index(place)])]
    return pay + discount * process.survival * later  # type: ignore[no-any-return]


@part
def _over_parts(
    process: DecisionProcess,
    nature: Nature,
    choice: Any,
    values: Floats,
    discount: Any,
    centre: Any,
) -> Expectation:
    """Sum ``P * (worth - centre)`` over a choice's outcomes, with the P that nature picks."""
    total = size = 0.0
    rises = False
    for at in range(index(nature.first_part[choice]), index(nature.first_part[choice + index(1)])):
        found = over_set(process, nature, index(nature.source[at]), values, discount, centre)
        term = nature.share[at] * found.total
        if term == 0 and found.total != 0:  # A rare action's risk must not seem to be none.
            term = np.copysign(_SMALLEST, found.total)
        total += term
        size += nature.share[at] * found.size
        rises |= found.rises
    return Expectation(total, size, 1.0, rises)


@part
def over_set(
    process: DecisionProcess,
    nature: Nature,
    source: Any,
    values: Floats,
    discount: Any,
    centre: Any,
) -> Expectation:
    """Sum ``P * (worth - centre)`` for nature's best P in one set, and note that in its `pivot`."""
    if len(nature.intervals.low):
        return _within_intervals(process, nature, source, values, discount, centre)
    return _among_corners(process, nature, source, values, discount, centre)


@part
def _among_corners(
    process: DecisionProcess,
    nature: Nature,
    source: Any,
    values: Floats,
    discount: Any,
    centre: Any,
) -> Expectation:
    """Try each corner of a set: the sum is linear, so no mixture does better."""
    first_corner, first_weight, weight = nature.corners
    begin = index(nature.first_outcome[source])
    end = index(nature.first_outcome[source + index(1)])
    sign = -1.0 if nature.against else 1.0
    best = -np.inf
    largest = 0.0  # The best of several sums errs by no more than the worst of them does.
    rises = False
    for corner in range(index(first_corner[source]), index(first_corner[source + index(1)])):
        total = size = 0.0
        for outcome in range(begin, end):
            chance = weight[index(first_weight[corner] + (outcome - begin))]
            if chance > 0:
                change = worth_of(process, nature.place[outcome], values, discount) - centre
                total += chance * change
                size += chance * abs(change)
                rises |= change > 0
        if sign * total >= best:
            best = sign * total
            nature.pivot[source] = corner
        largest = max(largest, size)
    return Expectation(sign * best, largest, 1.0, rises)


@part
def _within_intervals(
    process: DecisionProcess,
    nature: Nature,
    source: Any,
    values: Floats,
    discount: Any,
    centre: Any,
) -> Expectation:
    """Pick within intervals, as Givan, Leach and Dean (2000) do, but without sorting.

    Outcomes that nature likes better than some *pivot* get their high ends, those that it likes
    less get their low ends, and those level with it get what is left. The pivot is right if that
    lies between their ends, and is found as quickselect finds a median.

    By duality, the sum for any pivot bounds nature's optimum, provided that the pivot gets exactly
    what is left. Rounding moves that by a few units of 1, so `size` counts the pivot's worth whole.
    """
    low, high = nature.intervals
    begin = index(nature.first_outcome[source])
    end = index(nature.first_outcome[source + index(1)])
    count = np.int64(end - begin)
    sign = -1.0 if nature.against else 1.0
    # Ends are widened by this share of themselves, only to test a pivot. So a likely outcome takes
    # up the rounding, where it would swamp a rare one, or keep one from being switched off.
    give = (count + 2) * ULP
    too_low = too_high = np.nan  # Nothing compares with these, not even an infinite worth.
    pivot = np.int64(nature.pivot[source])
    for _round in range(count):
        level = sign * (
            worth_of(process, nature.place[index(begin + pivot)], values, discount) - centre
        )
        total = size = liked = disliked = level_low = level_high = 0.0
        rises = False
        for outcome in range(begin, end):
            change = worth_of(process, nature.place[outcome], values, discount) - centre
            liking = sign * change
            least = low[outcome]
            most = high[outcome]
            raised = most if liking > level else 0.0
            lowered = least if liking < level else 0.0
            liked += raised
            disliked += lowered
            level_low += least if liking == level else 0.0
            level_high += most if liking == level else 0.0
            if raised + lowered > 0:  # An outcome that is switched off may be worth infinity.
                total += (raised + lowered) * change
                size += (raised + lowered) * abs(change)
                rises |= change > 0
        if liked * (1 + give) + (disliked + level_low) * (1 - give) >= 1:
            too_low = level
        elif (liked + level_high) * (1 + give) + disliked * (1 - give) < 1:
            too_high = level
        else:
            break
        # Go on from a scattered place, as outcomes are often listed in the order of their worth.
        candidate = (pivot + 1 + count * 5 // 13) % count
        untried = False
        for _ in range(count):
            place = nature.place[index(begin + candidate)]
            liking = sign * (worth_of(process, place, values, discount) - centre)
            if not (liking <= too_low or liking >= too_high):
                untried = True
                break
            candidate = (candidate + 1) % count
        if not untried:
            break
        pivot = candidate
        nature.pivot[source] = pivot
    left = min(max(1 - liked - disliked, level_low), level_high)
    if left > 0:
        total += left * sign * level
    if level_high > 0:
        size += 4 * abs(level)
        rises |= sign * level > 0
    return Expectation(total, size, 1.0, rises)


class Pair(NamedTuple):
    """The sums for two figures at once, and what no rounding can hide of the values met."""

    first: float
    second: float
    mass: float
    first_all_one: bool
    second_any_positive: bool


@leaf
def expected_pair(
    mdp: MDP, choice: Any, pairs: Floats, first: float, second: float, skipped: int
) -> Pair:
    """Add `over_edges` of each column of `pairs`, (states, 2), to `first` and to `second`.

    A lower and an upper bound, or a return and a cost, are backed up together in one pass.
    """
    _, first_outcome, successor, probability = mdp
    mass = 0.0
    all_one = True
    any_positive = False
    for edge in range(index(first_outcome[choice]), index(first_outcome[choice + index(1)])):
        # With this second way out, LLVM does not unroll the loop, which slows choices of few edges.
        assert successor[edge] >= 0
        state = index(successor[edge])
        if state != skipped:
            first += probability[edge] * pairs[state, 0]
            second += probability[edge] * pairs[state, 1]
            mass += probability[edge]
            all_one &= pairs[state, 0] == 1
            any_positive |= pairs[state, 1] > 0
    return Pair(first, second, mass, all_one, any_positive)


def choice_values(process: DecisionProcess, values: Floats) -> Floats:
    """Return Q for every choice: the worth of taking it once and then collecting `values`."""
    found = np.empty(process.mdp.n_choices)
    _choice_values(process, np.ascontiguousarray(values, np.float64), found)
    return found


@kernel
def _choice_values(process: DecisionProcess, values: Floats, found: Floats) -> None:
    for choice in range(len(found)):
        found[choice] = expectation(process, index(choice), values, 1, NO_STATE).total


def greedy_choices(mdp: MDP, worth: Floats) -> Indices:
    """Return the first choice of each state whose `worth`, (choices,), is the largest there."""
    first = mdp.first_choice
    most = np.maximum.reduceat(worth, first[:-1]).repeat(np.diff(first))
    best = np.flatnonzero(worth >= most)
    return indices(best[np.searchsorted(best, first[:-1])])
