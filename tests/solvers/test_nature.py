"""Where nature picks the probabilities, a backup agrees with trying every corner in fractions."""

from fractions import Fraction

import numpy as np
import pytest
from solvers import games

from ruleward import _threads
from ruleward._solvers.bounds import Precision
from ruleward._solvers.expectation import ULP, choice_values, excess
from ruleward._solvers.horizon import finite_values
from ruleward._solvers.quotient import numbered, quotient
from ruleward._solvers.reachability import probability

NATURES = pytest.mark.parametrize(("against", "nature"), [(True, min), (False, max)])
PRECISION = Precision.of_probability(1e-6)
PAYS = (0, 0, 1, -2, 0.5)


@NATURES
def test_totals_within_a_time_limit(against, nature):
    for seed in range(60):
        game = games.random_game(seed, PAYS, PAYS, widest=5)
        process = games.process_from(game, against=against)
        truth = games.within(game, 4, max, nature, 0.5)
        assert finite_values(process, 4, 0.5)[0] == pytest.approx(truth, abs=1e-13)
        assert finite_values(process.discounted(0.5), 4)[0] == pytest.approx(truth, abs=1e-13)
        least = games.within(game, 4, min, nature)
        assert -finite_values(process.negated(), 4)[0] == pytest.approx(least, abs=1e-13)


@NATURES
def test_a_probability_is_0_just_where_it_is_in_fractions(against, nature):
    for seed in range(100):
        game = games.random_game(seed, widest=4)
        process = games.process_from(game, against=against)
        for agent in min, max:
            found = probability(process, 3, PRECISION, least=agent is min)
            truth = games.within(game, 3, agent, nature)
            assert found.high == pytest.approx(truth, rel=1e-8, abs=0)


def test_threads_change_no_value(monkeypatch):
    game = games.random_game(0, PAYS, PAYS, states=40)
    alone = finite_values(games.process_from(game, against=True), 9)
    monkeypatch.setattr(_threads, "_SPAN", 10)
    assert np.array_equal(finite_values(games.process_from(game, against=True), 9), alone)


@NATURES
def test_nature_picks_after_the_action_is_drawn(against, nature):
    for seed in range(30):
        game = games.random_game(seed, PAYS, PAYS)
        process = games.process_from(game, against=against, weights=np.tile([0.25, 0.75], 3))
        truth = games.within(game, 4, lambda worth: (worth[0] + 3 * worth[1]) / 4, nature)
        assert finite_values(process, 4)[0] == pytest.approx(truth, abs=1e-13)


@pytest.mark.parametrize(("against", "risk"), [(True, 1e-20), (False, 2e-20)])
def test_rounding_does_not_swamp_a_rare_outcome(against, risk):
    rare = [Fraction(1, 10**20), Fraction(2, 10**20)]
    action = games.between([(0, 1, True), (0, 0, True)], [rare, (1 - rare[1], 1 - rare[0])])
    assert finite_values(games.process_from([[action]], against=against), 1)[0] == risk


@NATURES
def test_the_excess_is_within_its_stated_error(against, nature):
    rng = np.random.default_rng(0)
    for seed in range(60):
        game = games.random_game(seed, widest=5)
        process = games.process_from(game, against=against)
        values = rng.random(3) ** 8
        for choice, action in enumerate(each for state in game for each in state):
            exact = games.backup(action, values, nature)
            centre = float(exact)
            found = excess(process, choice, values, centre)
            error = (len(action[0]) + 4) * ULP * found.size
            assert abs(Fraction(found.total) - (exact - Fraction(centre))) <= error
            assert against or found.rises or exact <= centre


@NATURES
def test_the_sets_follow_their_outcomes_into_other_processes(against, nature):
    rng = np.random.default_rng(1)
    for seed in range(40):
        process = games.process_from(games.random_game(seed, PAYS, PAYS), against=against)
        values = rng.normal(size=3)
        worth = choice_values(process, values)
        marked = rng.random(6) < 0.4
        ended = choice_values(process.ending_at(marked, 7.0), values)
        assert ended == pytest.approx(np.where(marked, 7, worth))
        longer = choice_values(process.starting_among(np.array([2])), np.append(values, 0))
        assert longer == pytest.approx([*worth, values[2]])
        kept = np.array([True, False, True])
        smaller, origin = quotient(process, numbered(kept), ~marked, values, np.ones(2, bool))
        expected = np.where(origin >= 0, worth[origin], 0)
        assert choice_values(smaller, values[kept]) == pytest.approx(expected)
