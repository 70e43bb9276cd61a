"""A stand-alone shield notices what its model rules out, and drift, with few false alarms."""

import itertools

import numpy as np
import pytest
from envs.standalone.plants import DOWN, RIGHT, field, guarded, steps_by_hand

import ruleward as rw
from ruleward._envs.standalone import drift
from ruleward._envs.standalone.drift import Evidence, Odds


@pytest.fixture(scope="module")
def env():
    return guarded(field())


@pytest.mark.parametrize(
    ("obs", "told"),
    [(2, {}), (99, {}), (1, {"labels": ["lava"]}), (1, {"terminated": True})],
)
def test_a_step_that_the_model_rules_out_ends_the_episode(env, obs, told):
    shield = env.standalone()
    shield.reset(0)
    shield.filter(RIGHT)
    with pytest.raises(rw.NotExactError, match=f"no longer holds.* at 0 really gave {obs}"):
        shield.observe(obs, **told)
    for call in shield.action_masks, lambda: shield.filter(RIGHT), lambda: shield.observe(1):
        with pytest.raises(rw.RulewardError, match=r"Call reset\(\)"):
            call()
    with pytest.raises(rw.NotExactError, match="reset really gave 1"):
        shield.reset(1)
    shield.reset(0)


def test_calls_out_of_order_are_refused_and_change_nothing(env):
    shield = env.standalone()
    with pytest.raises(rw.RulewardError, match=r"reset\(\) before filter"):
        shield.filter(RIGHT)
    with pytest.raises(rw.RulewardError, match="no choice"):
        shield.reset(0, task=0)
    shield.reset(0)
    with pytest.raises(rw.RulewardError, match=r"filter\(\) before observe"):
        shield.observe(0)
    with pytest.raises(rw.RulewardError, match="action"):
        shield.filter(4)
    shield.filter(RIGHT)
    with pytest.raises(rw.RulewardError, match="called twice"):
        shield.filter(DOWN)
    with pytest.raises(rw.RulewardError, match="set of names"):
        shield.observe(1, "goal")
    assert shield.observe(np.int64(1), ["unread"])[0] == 1


def test_what_the_observation_does_not_tell_must_be_given():
    table = {0: {0: [(0.5, 0, 0, False), (0.3, 0, 1, False), (0.2, 0, 0, True)]}}
    labels = lambda obs, action, after, reward: {"bump"} if reward else set()  # noqa: E731
    world = rw.Model.from_outcomes(table)
    shield = rw.make_env(world, label_fn=labels, rules="G !bump", max_risk=1).standalone()
    shield.reset(0)
    shield.filter(0)
    with pytest.raises(rw.RulewardError, match="Pass labels="):
        shield.observe(0)
    with pytest.raises(rw.RulewardError, match="Pass terminated="):
        shield.observe(0, [])
    shield.observe(0, ["bump"])
    assert shield.violated_rules == ("G !bump",)


@pytest.mark.parametrize(("slip", "within"), [(0.2, 600), (0.005, 2500)])
def test_drift_after_a_long_good_run_is_noticed_soon_and_for_good(env, slip, within):
    shield = env.standalone()
    assert steps_by_hand(shield, field(), 40_000) == (40_000, None)
    _, error = steps_by_hand(shield, field(slip), within)
    assert "drifted" in str(error)
    with pytest.raises(rw.NotExactError, match="drifted"):
        shield.reset(0)


def test_a_repeated_seed_is_no_drift_to_the_wrapper(env):
    wrapped = env.standalone().wrap(field())
    first_steps = {}
    for seed in range(100):
        wrapped.reset(seed=seed)
        first_steps[int(wrapped.step(RIGHT)[0][0])] = seed
    for _ in range(100):
        wrapped.reset(seed=first_steps[6])  # This one slips.
        wrapped.step(RIGHT)


def first_alarm(draws, odds, pair_of):
    evidence = Evidence()
    for step, place in enumerate(draws.tolist()):
        alarm = evidence.add(pair_of(step), odds, place)
        if alarm:
            return alarm
    return None


def test_a_wind_that_leaves_the_slip_as_it_was_is_pooled_over_like_states():
    odds = Odds(((0.8, 0.8), (0.1, 0.1), (0.1, 0.1)))
    draws = np.random.default_rng(0).choice(3, 2000, p=[0.8, 0.19, 0.01])
    assert "like states" in first_alarm(draws, odds, lambda step: (step, 0))


def test_a_fault_in_one_state_of_many_is_noticed():
    odds = Odds(((0.94, 0.94), (0.06, 0.06)))
    chance = np.where(np.arange(20_000) % 200, 0.06, 0.6)
    draws = (np.random.default_rng(0).random(20_000) < chance).astype(int)
    assert "here than" in first_alarm(draws, odds, lambda step: (step % 200, 0))


@pytest.mark.parametrize(
    "intervals",
    [
        ((0.94, 0.94), (0.06, 0.06)),
        ((0.5, 0.98), (0.01, 0.3), (0.0, 0.2)),
        ((0.999, 1.0), (0.0, 0.001)),
        ((0.0, 1.0), (0.0, 1.0)),
    ],
)
def test_no_bet_gains_on_average_in_any_world_of_the_set(intervals):
    odds = Odds(intervals)
    events = [(odds.pooled, intervals[odds.likeliest]), *zip(odds.single, intervals, strict=True)]
    for bets, ends in events:
        for chance, (hit, miss) in itertools.product(ends, zip(*bets, strict=True)):
            assert min(hit, miss) >= 0
            assert chance * hit + (1 - chance) * miss <= 1 + 1e-12


def test_false_alarms_are_as_rare_as_stated_even_at_the_edge_of_a_set(monkeypatch):
    monkeypatch.setattr(drift, "_ALARM", 3 / 0.1)
    odds = Odds(((0.8, 0.98), (0.02, 0.2)))
    draws = (np.random.default_rng(0).random((200, 500)) < 0.2).astype(int)
    alarms = [first_alarm(each, odds, lambda step: (step % 3, 0)) for each in draws]
    assert sum(map(bool, alarms)) <= 20
