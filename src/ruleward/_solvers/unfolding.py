"""Distributions that nature may pick, and the ordinary process that offers them as choices.

Every distribution in a set is a mixture of its corners, and an MDP gains nothing by mixing its
choices. So with every corner on offer, that process has the optimum of a nature that helps.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np

from ruleward._arrays import Array, Floats, Indices, Integers, indices, offsets_of, ranges
from ruleward._jit import kernel, part
from ruleward._mdp.sparse import MDP
from ruleward._mdp.uncertainty import Intervals, rounding_of
from ruleward._solvers.decision_process import DecisionProcess
from ruleward._solvers.expectation import Expectation, over_set, worth_of
from ruleward._solvers.nature import Nature
from ruleward._solvers.payoff import Payoff, process_of

# Intervals on n outcomes have up to n * 2 ** (n - 1) corners, each of n numbers.
_WIDEST = 8
_MOST_NUMBERS = 30_000_000


class Picks(NamedTuple):
    """Some distributions, each from the set of one of nature's parts.

    Attributes:
        part: (picks,). Whose each is.
        weight: The probabilities of each pick's outcomes, one pick after another.
    """

    part: Integers
    weight: Floats


class Unfolded(NamedTuple):
    """An ordinary process, with the original of each choice. Its first states are the old ones."""

    process: DecisionProcess
    origin: Indices


def joined(several: list[Picks]) -> Picks:
    """Return all of these picks."""
    parts = np.concatenate([each.part for each in several])
    return Picks(parts, np.concatenate([each.weight for each in several]))


def picks_of(nature: Nature, parts: Integers, weights: Floats) -> Picks:
    """Return one pick for each of `parts`, from `weights`, which has one for each outcome."""
    return Picks(parts, weights[nature.outcomes_of(parts)])


def best_picks(process: DecisionProcess, nature: Nature, values: Floats) -> Floats:
    """Return the probability that nature gives each of its outcomes, going by `values`."""
    weights = np.zeros(len(nature.place))
    _best_picks(process, nature, values, weights)
    return weights


@kernel
def _best_picks(process: DecisionProcess, nature: Nature, values: Floats, weights: Floats) -> None:
    for source in nature.source:
        over_set(process, nature, np.uint32(source), values, 1, 0.0)
        write_pick(process, nature, np.uint32(source), values, 0.0, weights)


@part
def write_pick(
    process: DecisionProcess,
    nature: Nature,
    source: Any,
    values: Floats,
    centre: float,
    weights: Floats,
) -> None:
    """Write into `weights` the pick that `over_set` has just found, given the same arguments."""
    begin = nature.first_outcome[source]
    end = nature.first_outcome[source + 1]
    low, high = nature.intervals
    if not len(low):
        first = nature.corners.first_weight[nature.pivot[source]]
        for outcome in range(begin, end):
            weights[outcome] = nature.corners.weight[first + outcome - begin]
        return
    sign = -1.0 if nature.against else 1.0
    pivot = nature.place[begin + nature.pivot[source]]
    level = sign * (worth_of(process, pivot, values, 1) - centre)
    left = 1.0
    room = 0.0
    for outcome in range(begin, end):
        liking = sign * (worth_of(process, nature.place[outcome], values, 1) - centre)
        weights[outcome] = high[outcome] if liking > level else low[outcome]
        left -= weights[outcome]
        if liking == level:
            room += high[outcome] - low[outcome]
    # The outcomes that are level with the pivot each go the same share of the way up.
    if left > 0 and room > 0:
        for outcome in range(begin, end):
            if sign * (worth_of(process, nature.place[outcome], values, 1) - centre) == level:
                weights[outcome] += min(left / room, 1.0) * (high[outcome] - low[outcome])


@part
def over_pick(
    process: DecisionProcess,
    nature: Nature,
    source: Any,
    values: Floats,
    centre: float,
    weights: Floats,
) -> Expectation:
    """Sum ``P * (worth - centre)`` with one set's P read from `weights`.

    The size is in proportion to what rounding of the values themselves can do to the sum.
    """
    total = size = 0.0
    for outcome in range(nature.first_outcome[source], nature.first_outcome[source + 1]):
        change = worth_of(process, nature.place[outcome], values, 1) - centre
        if weights[outcome] > 0 and change != 0:
            total += weights[outcome] * change
            size += weights[outcome] * (abs(change) + abs(centre))
    return Expectation(total, size, 1.0, total > 0)


def corners_of(nature: Nature) -> tuple[Picks, bool]:
    """Return the corners of every part, and whether those are all.

    A set with too many has just its middle, in which every possible outcome is possible.
    """
    parts = np.arange(len(nature.source))
    if not len(nature.intervals.low):
        corners = nature.corners.of_choices(nature.first_outcome, nature.source)
        return Picks(corners.corner_choices(), corners.weight), True
    sizes = np.diff(nature.first_outcome)[nature.source]
    found = [Picks(parts[:0], np.empty(0))]
    listed = np.zeros(len(parts), np.bool_)
    numbers = 0
    for size in range(1, _WIDEST + 1):
        alike = parts[sizes == size]
        numbers += len(alike) * size * size * 2 ** (size - 1)
        if len(alike) and numbers <= _MOST_NUMBERS:
            found += _corners_of_intervals(nature, alike, size)
            listed[alike] = True
    if not listed.all():
        middle = nature.intervals.middle(nature.first_outcome)
        found.append(picks_of(nature, parts[~listed], middle))
    return joined(found), bool(listed.all())


def _corners_of_intervals(nature: Nature, parts: Integers, size: int) -> list[Picks]:
    """List the corners of parts with `size` outcomes: all are at an end but one, the pivot."""
    outcomes = nature.outcomes_of(parts).reshape(-1, size)
    low, high = Intervals(nature.intervals.low[outcomes], nature.intervals.high[outcomes])
    fixed = low == high
    likeliest = high.argmax(axis=1)
    give = rounding_of(np.array([size]))  # As in the expectation.
    found = []
    for raised in map(np.array, itertools.product([False, True], repeat=size)):
        corner = np.where(raised, high, low)
        new = ~fixed[:, raised].any(axis=1)
        for pivot in np.flatnonzero(~raised):
            others = corner @ (np.arange(size) != pivot)
            fits = (others + low[:, pivot]) * (1 - give) <= 1
            fits &= (others + high[:, pivot]) * (1 + give) >= 1
            # A fixed pivot repeats a corner, unless it takes up the rounding for rare outcomes.
            fits &= new & (~fixed[:, pivot] | (likeliest == pivot))
            weight = corner[fits]
            weight[:, pivot] = np.clip(1 - others[fits], low[fits, pivot], high[fits, pivot])
            found.append(Picks(parts[fits], weight.ravel()))
    return found


class _Rows(NamedTuple):
    """Choices of the unfolded process. The first three fields go by choice, the rest by outcome.

    `place` is as in `Nature`. Past the last edge, it is a step to one of the added states.
    """

    state: Array
    origin: Array
    size: Array
    place: Array
    probability: Floats


def unfolded(process: DecisionProcess, nature: Nature, picks: Picks) -> Unfolded:
    """Return the ordinary process in which each choice is replaced by one for each of its picks.

    A choice of several parts first draws one of them, on a step that is not discounted. That leads
    to an added state, whose choices are that part's picks.
    """
    owner = process.mdp.choice_states()
    n_parts = np.diff(nature.first_part)
    choice_of = np.repeat(np.arange(len(n_parts)), n_parts)
    drawn = n_parts[choice_of] > 1
    added = np.arange(drawn.sum())
    state_of = owner[choice_of]
    state_of[drawn] = process.n_states + added
    picked = _Rows(
        state_of[picks.part],
        choice_of[picks.part],
        np.diff(nature.first_outcome)[nature.source[picks.part]],
        nature.place[nature.outcomes_of(picks.part)],
        picks.weight,
    )
    mixed = np.flatnonzero(n_parts > 1)
    n_edges = len(process.mdp.successor)
    draws = _Rows(owner[mixed], mixed, n_parts[mixed], n_edges + added, nature.share[drawn])
    fixed = _without_sets(process, owner, np.flatnonzero(n_parts == 0))
    rows = _Rows(*map(np.concatenate, zip(picked, draws, fixed, strict=True)))

    order = np.argsort(rows.state, kind="stable")
    first = offsets_of(rows.size)
    outcomes = ranges(first[order], first[order + 1])
    possible = rows.probability[outcomes] > 0
    outcomes = outcomes[possible]
    # Each place is an event of its own. Counted from the back, ~e is the ending e.
    ended = np.full(len(process.endings.pay), -1)
    successor = indices(np.concatenate([process.mdp.successor, process.n_states + added, ended]))
    edge_pay = np.broadcast_to(process.edge_pay, n_edges)
    pay = np.concatenate([edge_pay, np.zeros(len(added)), process.endings.pay[::-1]])
    event = indices(rows.place[outcomes] % len(pay))
    mdp = MDP(
        offsets_of(np.bincount(rows.state, minlength=process.n_states)),
        offsets_of(possible)[offsets_of(rows.size[order])],
        successor[event],
        rows.probability[outcomes],
    )
    payoff = Payoff(pay, successor < 0, 0.0)
    every = np.ones(mdp.n_choices, np.bool_)
    plain = process_of(mdp, event, payoff, every, process.start, process.base)

    origin = indices(rows.origin[order])
    is_old = rows.state[order] < process.n_states
    if process.choice_pay.any():
        choice_pay = np.broadcast_to(process.choice_pay, len(n_parts))[origin]
        plain = plain.paying_more(np.where(is_old, choice_pay, 0.0))
    if process.survival < 1:
        is_draw = is_old & (n_parts[origin] > 1)
        plain = _surviving(plain, np.where(is_draw, 1.0, process.survival))
    return Unfolded(plain, origin)


def _without_sets(process: DecisionProcess, owner: Indices, choices: Integers) -> _Rows:
    """Return `choices` as they are, but for the discount."""
    first_edge = process.mdp.first_outcome
    first_ending = process.endings.first
    edges = process.mdp.outcomes_of(choices)
    endings = ranges(first_ending[choices], first_ending[choices + 1])
    n_edges = np.diff(first_edge)[choices]
    n_endings = np.diff(first_ending)[choices]
    by_choice = np.argsort(np.append(choices.repeat(n_edges), choices.repeat(n_endings)))
    probability = np.append(process.mdp.probability[edges], process.endings.probability[endings])
    return _Rows(
        owner[choices],
        choices,
        n_edges + n_endings,
        np.append(edges, ~endings)[by_choice],
        probability[by_choice] / process.survival,
    )


def _surviving(process: DecisionProcess, survival: Floats) -> DecisionProcess:
    """Return `process` with a discount for each choice, (choices,)."""
    mdp = process.mdp
    endings = process.endings
    return process._replace(
        mdp=mdp._replace(probability=mdp.probability * survival.repeat(np.diff(mdp.first_outcome))),
        endings=endings._replace(
            probability=endings.probability * survival.repeat(np.diff(endings.first))
        ),
        termination=survival * process.termination + (1 - survival),
    )
