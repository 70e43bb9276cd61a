"""With no time limit, bounds over a set of worlds hold the value found by trying every corner."""

import math
from fractions import Fraction
from functools import partial

import numpy as np
import pytest
from solvers import games, oracle

import ruleward as rw
from ruleward import LimitError
from ruleward._solvers import one_player, strategy_iteration, unfolding
from ruleward._solvers.bounds import Precision
from ruleward._solvers.discounted import best_discounted
from ruleward._solvers.proving import Solver
from ruleward._solvers.reachability import probability
from ruleward._solvers.undiscounted import best_undiscounted

NATURES = pytest.mark.parametrize(("against", "nature"), [(True, min), (False, max)])
PRECISION = Precision.of_probability(1e-6)
GOAL = (0, 1, True)
PIT = (0, 0, True)


@pytest.fixture
def unlisted(monkeypatch):
    """Treat every set of intervals as too wide for its corners to be listed."""
    monkeypatch.setattr(unfolding, "_WIDEST", 0)


def assert_holds(bounds, truth):
    """The room is for the model's own numbers: an end of 1 - 1e-7 has nine digits of the 1e-7."""
    if abs(truth) == math.inf:
        assert bounds == truth
        return
    room = 1e-8 * abs(truth) + 1e-14
    assert bounds.low - room <= truth <= bounds.high + room
    assert bounds.high - bounds.low <= 1e-6


def check_probabilities(seeds, against, nature):
    for seed in seeds:
        game = games.random_game(seed)
        process = games.process_from(game, against=against)
        each = [nature(games.policy_values(game, one)) for one in oracle.deterministic(game)]
        for agent in min, max:
            found = probability(process, None, PRECISION, least=agent is min)
            assert_holds(found, agent(each))
            assert (found.high == 0) == (agent(each) == 0)


def check_total(game, gamma, against, nature):
    """Check the bounds, and that the policy attains the lower."""
    process = games.process_from(game, against=against)
    if gamma == 1:
        bounds, choice = best_undiscounted(process, Precision(1e-6))
    else:
        bounds, choice = best_discounted(process, gamma, Precision(1e-6))
    assert_holds(bounds, games.ever(game, max, nature, gamma))
    policy = np.eye(2, dtype=int)[choice % 2].tolist()
    assert_holds(bounds, nature(games.policy_values(game, policy, gamma)))


@NATURES
def test_probabilities(against, nature):
    check_probabilities(range(24), against, nature)


@NATURES
def test_probabilities_without_a_list_of_corners(against, nature, unlisted):
    check_probabilities(range(0, 24, 2), against, nature)


@NATURES
@pytest.mark.parametrize(
    ("going_on", "ending", "gamma"),
    [
        ((0, 0, -1), (0, -2), 1),
        ((0, 0, 0, 1), (0, 2), 1),
        ((0,), (1, -1, 0), 1),
        ((-1,), (10, -5), 1),
        ((0, 1, -2), (1, -1), 0.875),
        ((0, 1, -2), (1, -1), 1 - 2**-10),
    ],
)
def test_totals_and_their_policies(going_on, ending, gamma, against, nature):
    for seed in range(6):
        check_total(games.random_game(seed, going_on, ending), gamma, against, nature)


@NATURES
@pytest.mark.parametrize("gamma", [1, 1 - 2**-10])
def test_a_policy_that_mixes_actions(gamma, against, nature):
    for seed in range(8):
        game = games.random_game(seed, states=2)
        process = games.process_from(game, against=against, weights=np.tile([0.25, 0.75], 2))
        bounds = best_undiscounted(process.discounted(gamma), Precision(1e-6)).bounds
        assert_holds(bounds, nature(games.policy_values(game, [[1, 3], [1, 3]], gamma)))


@NATURES
def test_choices_that_have_lost_their_sets(against, nature):
    for seed in range(6):
        game = games.random_game(seed)
        process = games.process_from(game, against=against).ending_at(np.arange(6) == 3, 0.5)
        game[1][1] = games.between([(0, 0.5, True)], [(1, 1)])
        bounds = best_undiscounted(process.starting_among(np.array([0])), Precision(1e-6)).bounds
        assert_holds(bounds, games.ever(game, max, nature))


@pytest.mark.parametrize(("against", "truth"), [(True, 1 / 3), (False, 2 / 3)])
@pytest.mark.parametrize("digits", [7, 12, 30])
def test_a_slow_chain(digits, against, truth):
    rare = Fraction(1, 10**digits)
    ends = [(rare, 2 * rare), (rare, 2 * rare), (1 - 4 * rare, 1 - 2 * rare)]
    slow = games.between([GOAL, PIT, (0, 0, False)], ends)
    for state in [slow], [slow, games.between([PIT], [(1, 1)])]:
        found = probability(games.process_from([state], against=against), None, PRECISION)
        assert found.low == pytest.approx(truth, abs=1e-9)
        assert found.high == pytest.approx(truth, abs=1e-9)


def test_the_policy_does_not_wait_though_waiting_ties():
    wait = games.between([(0, 0, False)], [(1, 1)])
    go = games.between([GOAL, PIT], [(0.25, 0.5), (0.5, 0.75)])
    process = games.process_from([[wait, go]], against=True)
    bounds, choice = best_undiscounted(process, Precision(1e-6))
    assert_holds(bounds, 0.25)
    assert choice[0] == 1


@NATURES
def test_a_set_with_too_many_corners_to_list(against, nature):
    """Nature may wait for ever, or share the run among ten goals and ten pits."""
    ends = [(0, 1)] + [(0, Fraction(1, 16))] * 20
    wide = [(0, 0, False)] + [GOAL, PIT] * 10, [[1] + [0] * 20], ends
    found = probability(games.process_from([[wide]], against=against), None, PRECISION)
    assert_holds(found, nature(0, 1))


def test_a_guess_is_no_bound_if_nature_can_do_better_by_waiting():
    costly = games.between([(0, 0, False), (0, -1, True)], [(0, 1), (0, 1)])
    process = games.process_from([[costly]], against=False)
    assert one_player.doubtful_choices(process, np.array([-1.0])).all()
    assert not one_player.doubtful_choices(process, np.array([0.0])).any()


def test_a_search_that_fails_is_refused(monkeypatch):
    monkeypatch.setattr(strategy_iteration, "_sweep", lambda *_: (True, False))
    game = [[games.between([PIT], [(1, 1)]), games.between([GOAL], [(1, 1)])]]
    with pytest.raises(LimitError, match=r"set of worlds.*\[0, 1\]"):
        probability(games.process_from(game, against=True), None, PRECISION)


@pytest.mark.parametrize("widest", [0, 8])
def test_each_bound_from_a_policy_in_a_hurry_holds(monkeypatch, widest):
    monkeypatch.setattr(unfolding, "_WIDEST", widest)
    solve = partial(best_undiscounted, precision=Precision(1e-7))
    narrow = 0
    for seed in range(25):
        game = games.random_game(seed)
        least_risk = games.process_from(game, against=False).negated()
        each = [max(games.policy_values(game, one)) for one in oracle.deterministic(game)]
        truth = -min(each)
        for bounds, choice in strategy_iteration._in_a_hurry(least_risk, least_risk.nature, solve):
            policy = np.eye(2, dtype=int)[choice % 2].tolist()
            guaranteed = -max(games.policy_values(game, policy))
            assert bounds.low <= guaranteed + 1e-8 * abs(guaranteed)
            assert truth <= bounds.high + 1e-8 * abs(truth)
            narrow += bounds.high - bounds.low <= 1e-6
    assert narrow >= 40


def slippery(side, slip):
    cells = np.where(np.random.default_rng(0).random((side, side)) < 0.1, "P", ".")
    cells[:2, :2] = cells[-2:, -2:] = "."
    cells[0, 0] = "S"
    cells[-1, -1] = "G"
    rows = list(map("".join, cells))
    return rw.GridWorld(rows, labels={"P": "pit"}, terminal="GP", slip=slip)


@pytest.mark.parametrize("side", [32, 60])
def test_the_least_risk_of_a_slippery_hull_needs_no_long_arithmetic(monkeypatch, side):
    worlds = [slippery(side, 0.02), slippery(side, 0.1)]
    each = [rw.min_violation(rw.make_env(world, rules="G !pit")) for world in worlds]
    monkeypatch.setattr(Solver, "_use_decimal", lambda *_: pytest.fail("Decimal was used"))
    found = rw.min_violation(rw.make_env(rw.Model.hull(worlds), rules="G !pit"))
    assert 0 < found.low <= each[0].high < each[1].low <= found.high < 100 * each[1].high


def test_a_threshold_is_settled_on_the_right_side():
    for seed in range(20):
        game = games.random_game(seed)
        process = games.process_from(game, against=False)
        truth = max(max(games.policy_values(game, one)) for one in oracle.deterministic(game))
        for threshold in 0.0, 0.31, 0.83:
            found = probability(process, None, PRECISION, give_up=threshold)
            assert found.low - 1e-8 <= truth <= found.high + 1e-8
            assert (found.high <= threshold) == (truth <= threshold)
