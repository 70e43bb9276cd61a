"""Small models on which a bound is wrong if one particular precaution is dropped."""

import math
from fractions import Fraction
from types import SimpleNamespace

import pytest
from solvers.cases import assert_probability, assert_value, least_success, reaching

import ruleward as rw
from ruleward._solvers.bounds import Precision, as_probability
from ruleward._solvers.proving import Solver


def first(obs, rng):
    return 0


def test_a_comparison_holds_only_if_it_is_proven():
    bounds = rw.Bounds(0.25, 0.75)
    assert not any([bounds <= 0.7, bounds < 0.75, bounds >= 0.3, bounds > 0.25])
    assert all([bounds <= 0.75, bounds < 0.8, bounds >= 0.25, bounds > 0.2])


def test_bounds_are_written_rounded_outwards():
    assert str(rw.Bounds(0.12345678, 0.22222221)) == "[0.1234567, 0.2222223]"


def test_a_probability_stays_within_0_and_1_and_underflow_does_not_make_it_0():
    assert as_probability(rw.Bounds(0.0, 0.0), positive=True).high > 0
    assert as_probability(rw.Bounds(-1e-9, 1 + 1e-9), positive=True) == rw.Bounds(0, 1)


def test_bounds_on_both_sides_of_a_threshold_do_not_decide_it():
    precision = Precision(1e-6, threshold=0.5)
    assert precision.met_by(rw.Bounds(0.4, 0.5))
    assert not precision.met_by(rw.Bounds(0.5, 0.6))


def test_a_discounted_bound_allows_for_rounding_where_sweeps_change_nothing():
    value = rw.solve(rw.Model.from_outcomes([[[(1, 0, 1, False)]]]), 0.9).value
    assert value.low <= 1 / (1 - Fraction(0.9)) <= value.high


def test_a_discounted_bound_waits_until_the_sweeps_have_reached_the_start():
    """Sweeps begin at the far end, where every value is right from the outset."""
    size = 3000
    table = [[[(1, min(s + 1, size - 1), int(s == 0), False)]] for s in range(size)]
    assert_value(rw.solve(rw.Model.from_outcomes(table), 0.5).value, 1)


def test_a_tiny_chance_is_neither_impossible_nor_certain():
    def env(hit, miss):
        return reaching(rw.Model.from_outcomes([[[(hit, 1, 0, True), (miss, 0, 0, True)]]] * 2), 1)

    for chance in (rw.max_success, least_success):
        assert_probability(chance(env(1e-20, 1)), 1e-20)
        assert chance(env(1 - 1e-13, 1e-13)).low < 1


def leaving(chance):
    """Return an action that ends the run, in state 3 with this chance."""
    return [(chance, 3, 0, True), (1 - chance, 0, 0, True)]


def test_states_are_no_end_component_if_the_way_between_them_may_lead_out():
    table = [
        [[(0.5, 1, 0, False), (0.5, 2, 0, False)], [(1, 0, 0, False)]],
        [[(1, 0, 0, False)], leaving(0.75)],
        [[(1, 2, 0, False)], leaving(0.25)],
        [leaving(0)] * 2,
    ]
    assert_probability(rw.max_success(reaching(rw.Model.from_outcomes(table), 3)), 0.5)


def test_an_end_component_is_collapsed_so_that_sweeps_can_prove_a_bound(monkeypatch):
    monkeypatch.delattr(Solver, "by_policy_iteration")
    table = [[[(1, (s + 1) % 3, 0, False)], leaving(s / 4)] for s in range(4)]
    assert_probability(rw.max_success(reaching(rw.Model.from_outcomes(table), 3)), 0.5)


@pytest.mark.parametrize("edge", [1e-13, -1e-13])
def test_a_bet_that_is_only_nearly_fair_diverges(edge):
    model = rw.Model.from_outcomes([[[(0.5, 0, 1 + edge, False), (0.5, 0, -1, False)]]])
    assert_value(rw.exact_return(model, first, 1), math.copysign(math.inf, edge))


def test_a_round_trip_that_cancels_but_for_rounding_is_undefined():
    table = [[[(1, 1 - s, paid, False)]] for s, paid in enumerate([1 + 1e-15, -1])]
    with pytest.raises(rw.RulewardError, match="undefined"):
        rw.solve(rw.Model.from_outcomes(table), 1)


def test_a_toss_between_endless_gain_and_endless_loss_is_undefined():
    toss = [(0.5, 1, 0, False), (0.5, 2, 0, False)]
    model = rw.Model.from_outcomes([[toss], [[(1, 1, 1, False)]], [[(1, 2, -1, False)]]])
    with pytest.raises(rw.RulewardError, match="undefined"):
        rw.solve(model, 1)


def counted_walk(each_step=0, at_goal=0, **options):
    """Return a walk of 30 counted steps to a goal, which is more than is tracked at first."""
    edges = {"g": rw.To(rw.DONE, at_goal), "!g": rw.To(0, each_step, add=(1,))}
    task = rw.RewardMachine({0: edges}, counters=(0,))
    return rw.make_env(rw.GridWorld("S" + "." * 29 + "g"), task=task, **options)


def right(obs, rng):
    return 1


@pytest.mark.parametrize("max_steps", [None, 40])
@pytest.mark.parametrize("tolerance", [1e-6, 100])
@pytest.mark.parametrize(("each_step", "at_goal"), [(1, 0), (-1, 0), (0, 1), (0, -1)])
def test_what_is_paid_beyond_a_counters_range_is_bracketed(
    each_step, at_goal, tolerance, max_steps
):
    bounds = rw.exact_return(
        counted_walk(each_step, at_goal), right, 0.9, max_steps, tolerance=tolerance
    )
    truth = each_step * (1 - 0.9**29) / 0.1 + at_goal * 0.9**29
    assert bounds.low - 1e-12 <= truth <= bounds.high + 1e-12
    assert bounds.high - bounds.low <= tolerance


@pytest.mark.parametrize("max_steps", [None, 40])
def test_a_violation_beyond_a_counters_range_is_not_missed(max_steps):
    env = counted_walk(rules="G !g", max_steps=max_steps)
    certificate = rw.verify(env, right, 0.5)
    assert (certificate.violation.low, certificate.success.low) == (1, 1)


def test_the_best_policy_does_not_count_on_what_lies_beyond_a_counters_range():
    edges = {"a": rw.To(rw.DONE, 0.1), "g": rw.To(rw.DONE, 1), "": rw.To(0, add=(1,))}
    world = rw.GridWorld("aS#g")  # The goal's reward bounds the future, but cannot be had.
    env = rw.make_env(world, task=rw.RewardMachine({0: edges}, counters=(0,)))
    policy = rw.solve(env, 0.9, tolerance=100)
    assert policy.value.low == pytest.approx(0.1, abs=0.05)
    assert policy.predict(env.reset(seed=0)[0]) == 3


RARE = 1e-200


@pytest.mark.parametrize("max_steps", [5, None])
@pytest.mark.parametrize(
    ("start", "policy"), [(0, None), ([1.0, RARE, 0.0], None), (1, [[RARE, 1.0]] * 3)]
)
def test_a_risk_that_underflows_is_not_called_zero(max_steps, start, policy):
    def row(s):
        return [(RARE, min(s + 1, 2), 0, False), (1.0, s, 0, True)]

    table = [[row(s), [(1.0, s, 0, True)] if policy else row(s)] for s in range(3)]
    if isinstance(start, list):
        table[0] = [[(1.0, 0, 0, True)]] * 2
    env = rw.make_env(
        rw.Model.from_outcomes(table, start),
        max_steps=max_steps,
        label_fn=lambda s: {"bad"} if s == 2 else set(),
        rules="G !bad",
    )
    if policy is None:
        assert rw.min_violation(env).high > 0
    else:
        coin = SimpleNamespace(action_probabilities=lambda obs: policy[0])
        assert rw.verify(env, coin, 0.9).violation.high > 0
