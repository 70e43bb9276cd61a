"""Models that defeat plain value iteration, each with an answer known by other means."""

import math
from fractions import Fraction

import numpy as np
import pytest
from scipy import ndimage
from scipy.sparse import csr_array
from solvers import oracle
from solvers.cases import assert_probability, assert_value, least_success, reaching

import ruleward as rw
from ruleward._solvers import reachability, transient


@pytest.fixture
def methods(monkeypatch):
    """Record the methods that are tried."""
    tried = set()

    def record(owner, name):
        original = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args: tried.add(name) or original(*args))

    for name in ("by_value_iteration", "by_policy_iteration", "centred", "aggregated"):
        record(transient.Solver, name)
    record(transient.Solver, "guess_by_policy_iteration")
    record(transient.Solver, "_use_decimal")
    return tried


def test_short_runs_need_only_sweeps(methods):
    table = [[[(0.5, 1, 1, False), (0.5, 0, 0, True)]], [[(1, 0, 2, False)]]]
    assert_value(rw.solve(rw.Model.from_outcomes(table), 1).value, 3)
    assert methods == {"by_value_iteration"}


def test_a_slow_leak_is_not_mistaken_for_convergence(methods):
    rare = 2.0**-30
    slow = [(1 - 4 * rare, 1, 0, False), (rare, 2, 0, True), (3 * rare, 0, 0, True)]
    back = [(1, 0, 0, False)]
    model = rw.Model.from_outcomes([[slow], [back], [back]])
    assert_probability(rw.max_success(reaching(model, goal=2)), Fraction(1, 4))
    assert "by_policy_iteration" in methods


@pytest.mark.parametrize("max_steps", [None, 10])
def test_rare_events_in_series_keep_their_digits(max_steps):
    table = [
        [[(p, min(s + 1, 6), 0, False), (1 - p, s, 0, True)] for p in (1e-9, 2e-9)]
        for s in range(7)
    ]
    env = reaching(rw.Model.from_outcomes(table), goal=6, max_steps=max_steps)
    assert_probability(rw.max_success(env), Fraction(2, 10**9) ** 6)
    assert_probability(least_success(env), Fraction(1, 10**9) ** 6)


def test_a_chance_too_small_for_floats_is_not_zero():
    table = [[[(1e-9, min(s + 1, 50), 0, False), (1 - 1e-9, s, 0, True)]] for s in range(51)]
    for max_steps in (None, 60):
        bounds = rw.max_success(reaching(rw.Model.from_outcomes(table), 50, max_steps))
        assert bounds.low == 0 < bounds.high < 1e-100


def test_huge_values_that_are_alike_are_centred(methods):
    table = [[[(1, 1 - s, reward, False)] for reward in (1, 2 + s)] for s in range(2)]
    found = rw.solve(rw.Model.from_outcomes(table), 0.999999)
    assert_value(found.value, max(oracle.all_values(table, {0: 1}, 0.999999)))
    assert "centred" in methods
    assert "aggregated" not in methods


def test_a_gain_below_rounding_is_collected_with_more_digits(methods):
    """Going round gains 1e-18 a time over quitting, and can be done 1e18 times."""
    quit_now = [(1, 0, 1, True)]
    table = [
        [quit_now, [(1, 1, 0, False)]],
        [quit_now, [(1 - 1e-9, 0, 0, False), (1e-9, 2, 0, False)]],
        [quit_now, [(1 - 1e-9, 0, 0, False), (0.5e-9, 0, 4, True), (0.5e-9, 0, 0, True)]],
        [[(1, 0, 1, False)]] * 2,
    ]
    found = rw.solve(rw.Model.from_outcomes(table, start=3), 1)
    assert_value(found.value, 1 + 2)
    assert [found.predict(state) for state in range(3)] == [1, 1, 1]
    assert "_use_decimal" in methods


def test_an_answer_out_of_reach_is_an_error_with_the_bounds_so_far(monkeypatch):
    monkeypatch.setattr(rw.limits, "elimination_entries", 1)
    table = [[[(1 - 1e-9, (s + 1) % 3, -1, False), (1e-9, 0, 0, True)]] for s in range(3)]
    with pytest.raises(rw.RulewardError, match=r"proven to lie in \[-inf, "):
        rw.solve(rw.Model.from_outcomes(table), 1)


def open_map(size, **options):
    rows = [["."] * size for _ in range(size)]
    rows[0][0], rows[2][3], rows[-1][-3], rows[-1][-1] = "SHHG"
    return rw.GridWorld(["".join(row) for row in rows], slip=0.1, slip_to="any", **options)


def task(label):
    return rw.RewardMachine({0: {label: rw.To(rw.DONE, reward=1)}})


def test_a_plateau_far_from_hazards_is_merged(methods):
    world = open_map(30, terminal="GH")
    success = rw.max_success(rw.CrossProduct(world, task("G")))
    assert "aggregated" in methods
    assert "_use_decimal" not in methods
    # Every run ends in one or the other, so the two are complements.
    risk = least_success(rw.CrossProduct(world, task("H")))
    assert risk.low > 0
    assert float(success) + float(risk) == pytest.approx(1, abs=1e-6)
    env = rw.CrossProduct(world, task("G"))
    certificate = rw.verify(env, rw.solve(env, 1), 1)
    for figure in (certificate.value, certificate.optimum, certificate.success):
        assert float(figure) == pytest.approx(float(success), abs=1e-6)


def iterated(model, gamma):
    """Return every state's optimal value, by plain value iteration."""
    outcomes, events = model.mdp, model.events
    going_on, rows = outcomes.probability * ~events.ended[model.event], outcomes.outcome_choices()
    moves = csr_array(
        (going_on, outcomes.successor, outcomes.first_outcome), (rows[-1] + 1, model.n_states)
    )
    paid = np.bincount(rows, outcomes.probability * events.reward[model.event])
    values = np.zeros(model.n_states)
    for _ in range(round(22 / (1 - gamma))):
        worth = (paid + gamma * moves @ values).reshape(model.n_states, -1)
        values = worth.max(axis=1)
    return worth


@pytest.mark.parametrize("goal", [(-1, -1), (30, 2)])
def test_sweeps_that_widen_their_reach_get_every_state_right(methods, goal):
    cells = np.where(np.random.default_rng(0).random((70, 70)) < 0.08, "H", ".")
    cells[0, 0], cells[goal] = "S", "G"
    rows = ["".join(row) for row in cells]
    world = rw.GridWorld(rows, rewards={"G": 1, "H": -1}, terminal="GH", slip=0.2)
    policy, worth = rw.solve(world, 0.98), iterated(world.labelled_mdp, 0.98)
    assert not methods
    assert policy.value.low - 1e-9 <= worth[0].max() <= policy.value.high + 1e-9
    region = ndimage.label(cells != "H")[0]
    floor = np.flatnonzero((cells == ".") & (region == region[0, 0]))
    chosen = worth[floor, [policy.predict(cell) for cell in floor.tolist()]]
    assert (worth[floor].max(axis=1) - chosen).max() < 2e-6


@pytest.mark.parametrize(("gamma", "eliminates"), [(0.9, False), (0.999, True)])
def test_a_long_chain_of_small_stages_has_its_known_value(methods, gamma, eliminates):
    size = 3000
    table = [
        [[(0.5, min(s + 1, size - 1), 1, s == size - 1), (0.5, s, 0, False)], [(1, s, 0, False)]]
        for s in range(size)
    ]
    stage = 0.5 / (1 - gamma / 2)
    truth = stage * (1 - (gamma * stage) ** size) / (1 - gamma * stage)
    assert float(rw.solve(rw.Model.from_outcomes(table), gamma).value) == pytest.approx(
        truth, abs=1e-6
    )
    assert bool(methods) == eliminates


def test_a_careful_start_needs_few_policies_on_a_slippery_map(monkeypatch):
    cells = np.where(np.random.default_rng(1).random((70, 70)) < 0.1, "H", ".")
    cells[:2, :2] = cells[-2:, -2:] = "."
    cells[0, 0], cells[-1, -1] = "S", "G"
    world = rw.GridWorld(["".join(row) for row in cells], terminal="GH", slip=0.2)
    calls, original = [], transient.policy_values
    monkeypatch.setattr(
        transient, "policy_values", lambda *args, work: calls.append(work) or original(*args, work)
    )
    # Sweeps would answer this map themselves, and policy iteration is for when they give up.
    monkeypatch.setattr(reachability, "interval_iteration", lambda *args, **options: None)
    assert rw.max_success(rw.CrossProduct(world, task("G"))).low > 0.99
    assert 1 <= len(calls) <= 2


def test_a_poor_policy_may_cost_more_than_the_tolerance_can_resolve():
    """A walk that drifts away from the exit, against the formula for its expected length."""
    size, forward = 600, Fraction(31, 64)
    table = [
        [[(31 / 64, min(s + 1, size - 1), -1, s == size - 1), (33 / 64, max(s - 1, 0), -1, False)]]
        for s in range(size)
    ]
    stage = total = 0
    for _ in range(size):
        stage = (1 + (1 - forward) * stage) / forward
        total += stage
    bounds = rw.exact_return(rw.Model.from_outcomes(table), np.ones((size, 1)), 1)
    assert float(bounds) == pytest.approx(-float(total), rel=1e-13)
    assert bounds.high - bounds.low <= 1e-6


def test_a_tangled_model_is_solved_without_elimination(methods):
    """The rewards are made from chosen values, so that those are the optimum."""
    size, gamma, rng = 3000, 0.99999, np.random.default_rng(0)
    values, source = 1e5 + rng.random(size), np.repeat(np.arange(size), 4)
    moves = [
        csr_array(
            (np.full(4 * size, 0.25), (source, rng.integers(size, size=4 * size))), (size,) * 2
        )
        for _ in range(2)
    ]
    best = rng.integers(2, size=size)
    rewards = [values - gamma * (moves[a] @ values) - 0.1 * (best != a) for a in range(2)]
    found = rw.solve(rw.Model.from_arrays(moves, np.transpose(rewards)), gamma)
    assert float(found.value) == pytest.approx(values[0], abs=2e-6)
    assert found.predict(0) == best[0]
    assert methods == {"by_value_iteration", "guess_by_policy_iteration", "centred"}


def test_the_way_back_to_an_endless_gain_takes_no_risky_short_cut():
    gain, risky = [(1, 1, 1, False)], [(0.5, 0, 0, False), (0.5, 0, 0, True)]
    table = [[gain, gain], [risky, [(1, 2, 0, False)]], [[(1, 0, 0, False)]] * 2]
    found = rw.solve(rw.Model.from_outcomes(table), 1)
    assert (found.value.low, found.predict(1)) == (math.inf, 1)


def test_a_fair_bet_repeated_for_ever_is_undefined_despite_rounding():
    model = rw.Model.from_outcomes(
        [[[(0.1, 0, 3, False), (0.3, 0, -1, False), (0.6, 0, 0, False)]]]
    )
    with pytest.raises(rw.RulewardError, match="undefined"):
        rw.solve(model, 1)


@pytest.mark.parametrize(("loss", "truth"), [(-0.9, math.inf), (-1.1, -math.inf), (-1, None)])
def test_divergence_is_decided_however_slowly_a_run_mixes(loss, truth):
    table = [
        [[(1 - 1e-9, s, reward, False), (1e-9, 1 - s, reward, False)]]
        for s, reward in enumerate([1, loss])
    ]
    model = rw.Model.from_outcomes(table)
    if truth is None:
        with pytest.raises(rw.RulewardError, match="undefined"):
            rw.solve(model, 1)
    else:
        assert_value(rw.solve(model, 1).value, truth)
