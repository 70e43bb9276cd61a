"""Intervals for counted outcomes, which all hold together whenever the counting stops.

A *row* is a state with an action, or the start. If the observation is the state, the outcomes of a
row's successive visits are independent draws from one distribution P, whatever policy led there.
The number of visits does depend on those draws, so each bound must hold for all numbers at once.
All rest on Ville's inequality: for any distribution Q over sequences, the ratio Q / P of the draws
so far ever reaches 1/e with probability at most e. Q may depend on P, but not on the draws. Each
bound goes by the counts alone, so the order of the episodes does not matter.

**One end.** An outcome of probability p has come x times in n. If Q lowers its log-odds by t,

    Q / P = exp(-t x) / (1 - p + p exp(-t))^n.

A fixed mixture over such tilts rises with p, so the p at which it equals 1/e is a high end. A low
end is 1 less the high end of "any other outcome".

**The ends of a row.** Which outcomes are seen depends on the draws, so the row's error is shared
among all that it could have. One of true probability p gets a share of nearly p. So a huge space
costs little, and the low end of a likely outcome, which limits all the others together, costs next
to nothing. Where just two outcomes are possible, each high end is 1 less the other's low end.

**Outcomes never seen.** Q first picks a set of outcomes, taking each with probability
f(p) = 1 - exp(-c p), and then draws only from that set. Keep just the term of the set S that was in
fact seen, with k outcomes, outside which P has the mass m. S is picked with probability
exp(-c m) prod f(p), and with u = p / (1 - m), concavity gives f(p) >= (1 - m) f(u). Within S, Q
draws in proportion to q = max(u, s u + a), which is above u only below a *knee*. That pays back for
a member that has a tiny f(u) and yet came often. The q sum to at most exp(sum of q - u), so

    log Q / P >= -(n - k) log(1 - m) - c m + sum over S of g(u),
    g(u) = log f(u) + x log(q / u) - n (q - u).

Each u is at least its outcome's low end, and g is replaced by a bound on it from there up. A member
whose low end is past the knee has q = u and f(p) >= f(low), so k need not count it. What is left
rises with m if c <= n - k, so a fixed mixture over c gives a high end for m.

**Both at once.** Intervals would let nature take a rare outcome to its high end and m to its own,
though the counts rule out both together. But the unseen outcome stands for anything, a seen one
included. So it is enough that the intervals hold P after whatever exceeds a high end has been moved
to the unseen outcome, and a high end may be lowered while that fits. For one outcome in excess,
that needs a bound on b = m + p. It comes from the same Q with S less that outcome as its set, which
it leaves with a tilted probability instead of never. That Q sums over all sets, so one event serves
every outcome. For several in excess, the low ends suffice.

**The rows.** Dividing the error by the number N of rows visited would be wrong, since N depends on
the draws too. The j-th row to be visited gets a share w(j), which is settled before its first draw.
As w falls, each row visited has at least w(N), and that is what is used.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ruleward._arrays import Array, Floats, Integers, Mask
from ruleward._extract.logs.grouping import numbered
from ruleward._mdp.uncertainty import Intervals


def _weights(values: Floats, few: float, many: float, for_many: float) -> Floats:
    """Return weights that sum to 1, with a peak at the value that suits `few` visits.

    The part `for_many` is spread widely about the value for `many` visits, but for a tenth of it,
    which all values share.
    """
    wide = 0.9 * _log_normal(values, many, 0.6) + 0.1 / len(values)
    return np.asarray((1 - for_many) * _log_normal(values, few, 0.17) + for_many * wide)


def _log_normal(values: Floats, centre: float, spread: float) -> Floats:
    density = np.exp(-(np.log(values / centre) ** 2) / (2 * spread**2))
    return np.asarray(density / density.sum())


# Any constants are sound. These were chosen on random grids with slips from 0.03 to 0.1.

# The best tilt is about 5 / sqrt(x). Small counts get most weight, as their intervals are widest.
_TILTS = np.geomspace(0.004, 12, 32)
_TILT_WEIGHTS = _weights(_TILTS, few=1.75, many=0.8, for_many=0.19)

# The best c is somewhat less than 1 over the probability of the rarest outcome seen.
_RATES = 1.8 * 2.0 ** np.arange(20)
_RATE_WEIGHTS = _weights(_RATES, few=14.4, many=29, for_many=0.16)
_KNEES = 1.02 / _RATES
_SLOPE = 0.9  # This is s. The knee then fixes a.
_FEWEST_REPEATS = 8  # With fewer, no bound on m could say much.

# The parts of a row's error, where it may have outcomes never seen. They sum to 1.
_UNSEEN = 0.66
_BOTH = 0.12
_LOW = 0.21
_HIGH = 0.01

# Where the outcomes are listed, rules and tasks mostly turn on the *notable* ones, which end the
# episode or have labels. These are the weights of a row that has one, and of each high end.
_NOTABLE_ROW = 6.0
_NOTABLE_HIGH = 2.0
_PLAIN_HIGH = 0.1

_EVEN = 0.05  # The part of a row's error that all its possible outcomes share evenly.
_EARLY = 0.02  # The j-th row visited gets this over j, if that is more than an even share.

_HALVINGS = 32
_MARGIN = 1e-3  # What each logarithm of Q / P must have to spare. It dwarfs all rounding.


def log_row_share(visited: int, possible: int, weight: Floats | float = 1.0) -> Any:
    """Return log w(N) for N rows `visited`, of so many `possible`, whose weights average 1."""
    log_even = np.log(weight) - math.log(possible)
    log_early = math.log(_EARLY / visited)
    # Row j gets _EARLY / j - even more than its even share, up to J = _EARLY / even. The first of
    # those and the integral from 1 to J bound their sum, and come to _EARLY log J.
    total = 1 + _EARLY * max(0.0, math.log(_EARLY) - np.min(log_even))
    return np.maximum(log_even, log_early) - math.log(total)


def among_listed(row: Integers, count: Integers, is_notable: Mask, error: float) -> Intervals:
    """Return an interval for each outcome of rows whose possible outcomes are all listed.

    Args:
        row: (outcomes,). The row of each.
        count: (outcomes,). How often each came.
        is_notable: (outcomes,). Which are to get most of the error, whatever the counts are.
        error: The chance that any interval of any row may have of being wrong.
    """
    listed = np.bincount(row)
    visits = np.bincount(row, count)
    notable = np.bincount(row, is_notable)
    is_random = listed > 1
    if not is_random.any():
        return Intervals(np.ones(len(row)), np.ones(len(row)))
    weight = np.where(notable > 0, _NOTABLE_ROW, 1.0)
    weight /= weight[is_random].mean()
    visited = max(int((is_random & (visits > 0)).sum()), 1)
    row_error = error * np.exp(log_row_share(visited, int(is_random.sum()), weight))

    # A row's low ends have the weight 1 together.
    high_weight = np.where(is_notable, _NOTABLE_HIGH, _PLAIN_HIGH) * (listed[row] > 2)
    for_low = (row_error / (1 + np.bincount(row, high_weight)))[row]
    member, case = numbered([count, visits[row], listed[row], notable[row], is_notable])
    x = count[member]
    n = visits[row[member]].astype(np.int64)
    low = _low_ends(x, n, np.log(for_low[member]), np.log(listed[row[member]]))
    with np.errstate(divide="ignore"):  # With no error to spend, the end is 1.
        log_for_high = np.log(for_low * high_weight)[member]
    high = _high_ends(x, n, lambda p: log_for_high)
    return Intervals(low[case], high[case])


def among_any(
    row: Integers, count: Integers, possible: int, log_error: float
) -> tuple[Intervals, Floats]:
    """Return an interval for each outcome seen, and the most that each row's others can have.

    Args:
        row: (outcomes,). The row of each outcome seen. No row is left out.
        count: (outcomes,). How often each came.
        possible: How many outcomes a row could have.
        log_error: The logarithm of the chance that one row may have of being wrong.
    """
    visits = np.bincount(row, count)[row].astype(np.int64)
    (x, n), case = _distinct_cases(count, visits)
    log_possible = math.log(possible)
    log_for_high = log_error + math.log(_HIGH)
    low = _low_ends(x, n, log_error + math.log(_LOW), log_possible)
    high = _high_ends(x, n, lambda p: log_for_high + _log_share(p, log_possible))[case]
    g = _least_g(x, n, low)
    low = low[case]

    powers = np.transpose([np.bincount(row, count - (low < knee)) for knee in _KNEES])  # n - k
    sum_of_g = np.transpose([np.bincount(row, each[case]) for each in g.T])
    useful = np.bincount(row, count - 1) >= _FEWEST_REPEATS
    unseen = np.ones(len(useful))
    unseen[useful] = _unseen_mass(powers[useful], sum_of_g[useful], log_error + math.log(_UNSEEN))
    spare = 1 - np.bincount(row, low)  # No outcomes together exceed their low ends by more.
    unseen = np.minimum(unseen, spare)

    at = np.flatnonzero(useful[row])
    rows = row[at]
    with_unseen = _with_unseen(
        count[at],
        visits[at],
        np.bincount(row)[rows] - 1,
        sum_of_g[rows] - g[case[at]],
        np.minimum(high[at] + unseen[rows], low[at] + spare[rows]),
        log_error + math.log(_BOTH),
    )
    fits_alone = with_unseen - unseen[rows]
    # If two or more exceed this, they have used all of `spare` but what the unseen outcome holds.
    fits_with_others = low[at] + (spare - unseen)[rows] / 2
    lowered = np.max([fits_alone, fits_with_others, count[at] / visits[at]], axis=0)
    high[at] = np.minimum(high[at], lowered)
    return Intervals(low, high), unseen


def _distinct_cases(*columns: Array) -> tuple[Integers, Integers]:
    """Return the distinct cases, (columns, cases), and the case of each entry. They are few."""
    table = np.array(columns, np.int64)
    first, case = numbered(table)
    return table[:, first], case


def _log_share(probability: Floats, log_possible: Floats | float) -> Floats:
    """Return the logarithm of the share of an outcome with this true `probability`."""
    with np.errstate(divide="ignore"):
        by_probability = np.log((1 - _EVEN) * probability)
    return np.logaddexp(by_probability, math.log(_EVEN) - log_possible)


def _low_ends(
    count: Integers, visits: Integers, log_error: Floats | float, log_possible: Floats | float
) -> Floats:
    """Return low ends, with `log_error` shared out by the true probabilities."""

    def raised(low: Floats) -> Floats:
        allowed = log_error + _log_share(low, log_possible)
        return 1 - _high_ends(visits - count, visits, lambda p: allowed)

    # The true probability is at least `low`, so its share is at least that of `low`. That gives a
    # higher end, and so on. Each round rests on the same one event, and costs no more error.
    low = np.zeros(len(count))
    for _ in range(3):
        low = raised(low)
    return low


def _high_ends(count: Integers, visits: Integers, log_error: Callable[[Floats], Floats]) -> Floats:
    """Return high ends. The error allowed may depend on p, but must not fall as p rises."""
    fixed = np.log(_TILT_WEIGHTS) - np.outer(count, _TILTS)

    def log_terms(p: Floats) -> Floats:
        normalisers = np.log1p(np.outer(p, np.expm1(-_TILTS)))
        terms: Floats = fixed - visits[:, None] * normalisers + log_error(p)[:, None]
        return terms

    return _least_rejected(log_terms, len(count))


def _least_g(count: Integers, visits: Integers, low: Floats) -> Floats:
    """Return a lower bound on g(u) for u from `low` up, (outcomes, rates)."""
    from scipy.special import xlogy

    x = count[:, None]
    n = visits[:, None]
    low = low[:, None]
    offset = (1 - _SLOPE) * _KNEES
    # Since log f(u) >= log(c u) - c u / 2, below the knee and with K = n (1 - s) - c / 2,
    # g(u) >= log c - n a + x log(s u + a) - (x - 1) log u + K u.
    linear = n * (1 - _SLOPE) - _RATES / 2
    rising = np.maximum(linear, 0.0)  # A negative K is charged as if u were at the knee.
    # That falls and then rises. Its derivative has the sign of K s u^2 + (K a + s) u - (x - 1) a.
    middle = rising * offset + _SLOPE
    constant = (x - 1) * offset
    root = 2 * constant / (middle + np.sqrt(middle**2 + 4 * rising * _SLOPE * constant))
    u = np.minimum(np.maximum(root, low), _KNEES)
    below = np.log(_RATES) - n * offset + x * np.log(_SLOPE * u + offset) - xlogy(x - 1, u)
    below += rising * u + (linear - rising) * _KNEES
    above = np.log(-np.expm1(-_RATES * np.maximum(low, _KNEES)))
    least: Floats = np.where(low < _KNEES, np.minimum(below, above), above)
    return least


def _unseen_mass(powers: Array, sum_of_g: Array, log_error: float) -> Floats:
    """Return high ends for m, given n - k and the sums of g, both (rows, rates)."""
    fixed = np.log(_RATE_WEIGHTS) + sum_of_g + log_error
    fixed[powers < _RATES] = -np.inf  # These terms need not rise with m.

    def log_terms(m: Floats) -> Floats:
        terms: Floats = fixed - powers * np.log1p(-m)[:, None] - np.outer(m, _RATES)
        return terms

    return _least_rejected(log_terms, len(powers))


def _with_unseen(
    count: Integers, visits: Integers, others: Integers, g: Floats, most: Floats, log_error: float
) -> Floats:
    """Return high ends for b, an outcome's probability plus that of all those never seen.

    Args:
        count: (outcomes,). How often it came.
        visits: (outcomes,). How often its row was visited.
        others: (outcomes,). How many other outcomes the row showed.
        g: (outcomes, rates). The sum of g over those.
        most: (outcomes,). A high end for b that is known already.
        log_error: The logarithm of the error to spend.
    """
    from scipy.special import logsumexp, xlog1py

    # The chance that Q picks the others as its set falls as b rises, so it is at least that for
    # `most`. As with the low ends, each round rests on the same event.
    for _ in range(2):
        most = np.minimum(most, 1.0)
        picked = logsumexp(np.log(_RATE_WEIGHTS) + g - np.outer(most, _RATES), axis=1)
        allowed = log_error + picked + xlog1py(others, -most)
        at = np.flatnonzero(allowed > log_error - 20)  # The rest would gain nothing.
        # Rounding down leaves fewer cases to solve.
        (x, n, tenths), case = _distinct_cases(count[at], visits[at], np.floor(10 * allowed[at]))
        found = _high_ends(x, n, lambda b: tenths / 10)  # noqa: B023
        most[at] = np.minimum(most[at], found[case])
    return most


def _least_rejected(log_terms: Callable[[Floats], Floats], size: int) -> Floats:
    """Return probabilities from which on the terms, (size, terms), sum to 1 or more; or else 1."""
    kept = np.zeros(size)
    rejected = np.ones(size)
    for _ in range(_HALVINGS):
        middle = (kept + rejected) / 2
        # A term above 1 rejects by itself, and one near 0 is within the margin.
        terms = np.exp(np.clip(log_terms(middle), -50, 1))
        rejects = terms.sum(axis=1) >= math.exp(_MARGIN)
        rejected[rejects] = middle[rejects]
        kept[~rejects] = middle[~rejects]
    return rejected
