"""What counts as a policy, and what sampling and the exact functions make of it."""

import itertools
import math
import random
from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium.wrappers import TimeLimit
from specimens import assert_holds, letter_env, reach, stepped, treadmill

import ruleward as rw
from ruleward.worlds.bridge import Bridge, safe_policy

OWN = None


def first(obs, rng):
    return 0


@pytest.mark.parametrize(
    "policy",
    [
        lambda obs, rng: np.int64(safe_policy(obs)),
        SimpleNamespace(predict=safe_policy),
        SimpleNamespace(action_probabilities=lambda obs: np.eye(4)[safe_policy(obs)]),
        np.eye(4)[[safe_policy(state) for state in range(28)]],
    ],
)
def test_every_form_of_one_policy_has_its_value(policy):
    assert_holds(rw.exact_return(Bridge(0.2), policy, 0.9), 0.263723052)
    assert rw.run_episode(Bridge(), policy, 0.9, 100, 0) == (pytest.approx(0.9**9), [0] * 9 + [1])


@pytest.mark.parametrize(
    "policy",
    [
        lambda obs, rng: rng.integers(4),
        lambda obs, rng: 0 if rng.random() < 1e-9 else 1,
        lambda obs, rng: 0 if random.random() < 1e-9 else 1,
        lambda obs, rng: 0 if np.random.random() < 1e-9 else 1,
        lambda obs, rng: 0 if OWN.random() < 1e-9 else 1,
        lambda obs, rng: np.random.default_rng().integers(4),
        SimpleNamespace(predict=lambda obs: random.randrange(4)),
    ],
)
def test_a_policy_that_draws_is_refused_with_the_way_to_pass_it(policy, monkeypatch):
    monkeypatch.setitem(globals(), "OWN", np.random.default_rng(0))
    with pytest.raises(rw.NotExactError, match="action_probabilities"):
        rw.verify(Bridge(), policy, 0.9)


def test_rare_exploration_by_the_action_space_is_refused():
    env, helper = Bridge(), SimpleNamespace(rng=np.random.default_rng(0))

    def policy(obs, rng):
        return env.action_space.sample() if helper.rng.random() < 1e-5 else 1

    with pytest.raises(rw.NotExactError):
        rw.verify(env, policy, 0.9)


def test_a_policy_that_draws_is_sampled_repeatably():
    samples = [
        rw.estimate_return(Bridge(), lambda obs, rng: rng.integers(4), 0.9, 400, 100, seed)
        for seed in (0, 0, 1)
    ]
    assert samples[0] == samples[1] != samples[2]
    assert abs(samples[0][0] + 0.441602538) < 4 * samples[0][1]


def test_a_policy_with_memory_is_sampled_from_where_it_stood():
    script = itertools.cycle([0, 0, 1, 1, 1, 1, 1, 1, 2, 2])
    mean, _ = rw.estimate_return(Bridge(), lambda obs, rng: next(script), 0.9, 3, 10, 0)
    assert mean == pytest.approx(0.9**9)


@pytest.mark.parametrize("evaluate", [rw.exact_return, rw.estimate_return, rw.run_episode])
@pytest.mark.parametrize(
    ("policy", "gamma", "message"),
    [
        (lambda obs, rng: 4, 0.9, "action.*between 0 and 3"),
        (lambda obs, rng: -1, 0.9, "action.*between 0 and 3"),
        (lambda obs, rng: None, 0.9, "action.*whole number"),
        (lambda obs: 0, 0.9, "two arguments"),
        (np.full((28, 4), 0.2), 0.9, "row 0"),
        (np.full((28, 4), math.nan), 0.9, "row 0"),
        (np.zeros(28), 0.9, "shape"),
        (safe_policy, 1.01, "gamma"),
        (safe_policy, math.nan, "gamma"),
    ],
)
def test_bad_input_is_refused(evaluate, policy, gamma, message):
    with pytest.raises(rw.RulewardError, match=message):
        evaluate(Bridge(), policy, gamma)


def test_the_standard_error_is_that_of_the_mean():
    coin = rw.Model.from_outcomes([[[(0.5, 0, 1, True), (0.5, 0, 0, True)]]])
    mean, error = rw.estimate_return(coin, first, 0.9, 50, None, 0)
    assert error == pytest.approx(math.sqrt(mean * (1 - mean) / 49))
    assert 0 < mean < 1
    assert (rw.discounted_return([4, 2, 8], 0.5), rw.discounted_return([3, 9], 0)) == (7, 3)


@pytest.mark.parametrize(("max_steps", "total"), [(None, 1.75), (2, 1.5), (9, 1.75)])
def test_the_smaller_limit_cuts_a_return_but_not_a_value(max_steps, total):
    env = TimeLimit(treadmill().as_env(), 3)
    assert_holds(rw.exact_return(env, first, 0.5, max_steps), total)
    for each in (env, stepped(env)):
        assert rw.estimate_return(each, first, 0.5, 2, max_steps) == (total, 0)
    assert_holds(rw.verify(env, first, 0.5).value, 2)


def test_at_gamma_1_the_optimal_policy_does_not_walk_into_a_wall_for_ever():
    lake = rw.GridWorld("S...\n.H.H\n...H\nH..G", rewards={"G": 1}, terminal="GH")
    assert rw.run_episode(lake, rw.solve(lake, 1), 1, 100, 0)[0] == 1


def test_a_return_that_diverges_is_infinite():
    assert rw.exact_return(treadmill(), first, 1).low == math.inf
    assert rw.exact_return(letter_env(None), first, 1).high == -math.inf


def test_counters_are_never_clamped():
    machine = rw.RewardMachine(
        {0: {"/ (NZ)": rw.To(0, add=(-1,)), "": rw.To(rw.DONE, 1)}}, counters=(40,)
    )
    assert_holds(rw.solve(rw.CrossProduct(treadmill(), machine), 0.9).value, 0.9**40)


def test_at_the_limit_on_counters_the_error_gives_the_bounds_reached(monkeypatch):
    monkeypatch.setattr(rw.limits, "counter_range", 2)
    with pytest.raises(rw.LimitError, match=r"counter_range.*proven to lie in"):
        rw.solve(letter_env(None), 0.99)


def test_a_table_made_for_another_environment_is_refused():
    with pytest.raises(rw.RulewardError, match="made for"):
        rw.verify(rw.CrossProduct(Bridge(), reach()), rw.solve(Bridge(), 0.9), 0.9)


def test_a_policy_that_reads_the_shields_masks_gets_no_certificate():
    env = rw.make_env(rw.GridWorld("S.L"), max_steps=5, rules="G !L", max_risk=0)
    env.reset(seed=0)
    with pytest.raises(rw.NotExactError, match="reads the environment"):
        rw.verify(env, lambda obs, rng: 1 if env.action_masks()[1] else 3, 0.9)


def test_a_policy_that_only_holds_its_environment_is_certified_and_leaves_it_alone():
    env = rw.make_env(rw.GridWorld("S.g"), max_steps=5, task="F g")
    env.reset(seed=0)
    env.step(1)
    assert rw.verify(env, lambda obs, rng: env.action_space.n - 3, 0.9).success >= 1
    assert env.step(1)[1:3] == (1.0, True)


def test_an_agent_whose_predict_was_replaced_is_judged_by_the_replacement():
    env = rw.make_env(rw.GridWorld("S.g"), max_steps=5, task="F g")
    agent = rw.q_learning(env, steps=2000, seed=0)
    agent.predict = lambda obs: 3
    assert rw.verify(env, agent, 0.9).success <= 0
