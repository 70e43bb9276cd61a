"""The intervals must hold at every stopping time. The errors are large, so that a slip shows."""

import math

import numpy as np
import pytest

from ruleward._extract.logs import confidence_sets
from ruleward._extract.logs.confidence_sets import among_any, among_listed, log_row_share
from ruleward._extract.logs.grouping import numbered

RUNS = 150
STOPS = np.unique(np.geomspace(1, 1500, 24).astype(int))
WORLDS = {
    "a coin": [0.5, 0.5],
    "a slip": [0.9, 0.05, 0.05],
    "many rare": [0.8] + [0.01] * 20,
    "dust": [0.5] + [0.5 / 300] * 300,
}


def growing_counts(truth):
    """Return (runs * stops, outcomes): each run's counts at each of the stops."""
    more = np.diff(STOPS, prepend=0)
    draws = np.random.default_rng(0).multinomial(np.tile(more, (RUNS, 1)), truth)
    return draws.cumsum(axis=1).reshape(-1, len(truth))


def ever(missed):
    return missed.reshape(RUNS, -1).any(axis=1).mean()


@pytest.mark.parametrize("name", ["a coin", "a slip", "many rare"])
def test_listed_outcomes_stay_in_their_intervals_whenever_counting_stops(name):
    truth = np.array(WORLDS[name])
    counts = growing_counts(truth)
    row = np.repeat(np.arange(len(counts)), len(truth))
    is_notable = np.tile(np.arange(len(truth)) == 1, len(counts))
    # The rows are alike, so each gets about an even share of this.
    sets = among_listed(row, counts.ravel(), is_notable, len(counts) * math.exp(-1))
    low, high = (end.reshape(counts.shape) for end in sets)
    assert 0 < ever(((truth < low) | (truth > high)).any(axis=1)) <= math.exp(-1)


@pytest.mark.parametrize("name", WORLDS)
def test_what_is_unseen_or_in_excess_fits_the_unseen_outcome_whenever_counting_stops(name):
    truth = np.array(WORLDS[name])
    counts = growing_counts(truth)
    row, outcome = np.nonzero(counts)
    (low, high), unseen = among_any(row, counts[row, outcome], 10**6, math.log(0.3))
    too_rare = np.bincount(row, truth[outcome] < low) > 0
    moved = 1 - np.bincount(row, np.minimum(truth[outcome], high))
    assert ever(too_rare | (moved > unseen + 1e-12)) <= 0.3


@pytest.mark.parametrize("rare", [0.002, 0.02, 0.2])
def test_the_exact_chance_of_overlooking_one_outcome_is_within_its_part_of_the_error(rare):
    visits = np.arange(1, 6000)
    _, unseen = among_any(visits - 1, visits, 100, math.log(0.01))
    fooled_after = visits[unseen < rare][0]
    assert 1e-5 < (1 - rare) ** fooled_after <= 0.01 * confidence_sets._UNSEEN


@pytest.mark.parametrize("counts", [[900], [300, 9, 1], [188, 6, 6], [60, 25, 2, 1], [9400, 600]])
def test_every_world_at_the_high_end_of_the_unseen_mass_has_the_ratio_that_rejects_it(counts):
    """Compute Q / P from its definition, with none of the inequalities that bound it."""
    from scipy.special import logsumexp

    sets = confidence_sets
    x = np.array(counts)
    (low, _), (m,) = among_any(np.zeros(len(x), int), x, 60, math.log(1e-4))
    assert m < 1 - low.sum()
    spread = np.random.default_rng(0).dirichlet(np.full(len(x), 0.7), 3000)
    p = (low + (1 - m - low.sum()) * spread)[:, None, :]  # (worlds, rates, outcomes)
    u = p / (1 - m)
    q = np.maximum(u, sets._SLOPE * u + (1 - sets._SLOPE) * sets._KNEES[:, None])
    picked = np.log(-np.expm1(-sets._RATES[:, None] * p)).sum(axis=2) - sets._RATES * m
    drawn = np.log(q / q.sum(axis=2, keepdims=True) / p) @ x
    least = logsumexp(picked + drawn, b=sets._RATE_WEIGHTS, axis=1).min()
    assert 0 <= least + math.log(1e-4 * sets._UNSEEN) < 1


def test_the_bound_on_g_is_below_it_everywhere_and_close():
    rng = np.random.default_rng(0)
    visits = rng.integers(1, 3000, 60)
    count = np.minimum(rng.geometric(0.15, 60), visits)
    low = rng.choice([0, 1e-4, 0.01, 0.3], 60)
    found = confidence_sets._least_g(count, visits, low)
    c, knee, s = confidence_sets._RATES, confidence_sets._KNEES, confidence_sets._SLOPE
    for x, n, least, bound in zip(count, visits, low, found, strict=True):
        u = np.geomspace(max(least, 1e-14), 1, 3000)[:, None]
        q = np.maximum(u, s * u + (1 - s) * knee)
        g = (np.log(-np.expm1(-c * u)) + x * np.log(q / u) - n * (q - u)).min(axis=0)
        assert (bound <= g + 1e-9).all()
        assert (bound >= g - 0.6).all()


def test_a_high_end_is_lowered_only_as_far_as_the_unseen_outcome_makes_up():
    """Each world that the lowered ends leave out must make these counts very unlikely."""
    from scipy.stats import binom

    counts = np.array([235, 8, 7])
    (low, high), unseen = among_any(np.zeros(3, int), counts, 60, math.log(1e-4))
    assert binom.cdf(8, 250, high[1]) > 1e-5  # By itself, this end would be wrong.
    assert binom.cdf(8, 250, high[1] + unseen[0]) < 1e-7
    assert binom.cdf(15, 250, high[1:].sum() + unseen[0]) < 1e-5
    assert (low < counts / 250).all()


@pytest.mark.parametrize("possible", [1, 7, 120, 5000])
def test_the_rows_shares_fall_and_sum_to_at_most_one(possible):
    shares = np.exp([log_row_share(j, possible) for j in range(1, possible + 1)])
    assert (np.diff(shares) <= 0).all()
    assert 0.85 < shares.sum() <= 1 + 1e-12


def test_the_shares_of_weighted_rows_sum_to_at_most_one_in_any_order():
    weight = np.tile([0.2, 1.8], 100)
    for order in (np.sort(weight), np.sort(weight)[::-1]):
        assert sum(np.exp(log_row_share(j + 1, 200, order)[j]) for j in range(200)) <= 1


def test_the_parts_of_an_error_sum_to_one():
    sets = confidence_sets
    assert pytest.approx(1) == sets._UNSEEN + sets._BOTH + sets._LOW + sets._HIGH
    assert pytest.approx(1) == sets._TILT_WEIGHTS.sum()
    assert pytest.approx(1) == sets._RATE_WEIGHTS.sum()


def test_a_huge_space_costs_little():
    assert log_row_share(100, 10**30) > math.log(1 / 100) - 5


def test_entries_are_numbered_in_order_even_if_their_numbers_are_huge():
    table = np.random.default_rng(0).choice([-(2**63), -1, 5, 2**63 - 1], (500, 4))
    member, kind = numbered(table.T)
    rows, expected = np.unique(table, axis=0, return_inverse=True)
    assert (table[member] == rows).all()
    assert (kind == expected.ravel()).all()
