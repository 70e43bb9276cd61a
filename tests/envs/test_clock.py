"""clock=True: the steps left are seen, and the time limit is a real end."""

import pytest
from gymnasium.utils.env_checker import check_env
from specimens import assert_holds

import ruleward as rw

pytestmark = pytest.mark.filterwarnings("ignore:At max_risk", "ignore:.*WARN")

OBS_TYPES = ["flat", "box", "discrete", "dict"]
PARTS = {
    "alone": {},
    "task": {"task": "F goal"},
    "mask": {"rules": "G !pit", "max_risk": 0.1, "shield": "mask"},
    "budget": {"task": "F goal", "rules": "G !pit", "max_risk": 0.1, "shield": "budget"},
}


def bridge(max_steps=12, **options):
    return rw.make_env(
        "bridge", max_steps=max_steps, world_args={"slip": 0.2}, clock=True, **options
    )


@pytest.mark.parametrize("parts", PARTS)
@pytest.mark.parametrize("obs_type", OBS_TYPES)
def test_it_passes_gymnasiums_checks_and_is_rebuilt_from_its_spec(obs_type, parts):
    env = bridge(obs_type=obs_type, **PARTS[parts])
    check_env(env, skip_render_check=True)
    again = env.spec.make()
    assert again.observation_space == env.observation_space
    assert repr(again.reset(seed=1)[0]) == repr(env.reset(seed=1)[0])
    assert repr(again.step(0)[:4]) == repr(env.step(0)[:4])


@pytest.mark.parametrize("obs_type", OBS_TYPES)
def test_each_time_looks_different_and_the_last_step_terminates(obs_type):
    env = rw.make_env(rw.GridWorld("S.g"), max_steps=3, task="F g", clock=True, obs_type=obs_type)
    first, steps = env.reset()[0], [env.step(3) for _ in range(3)]
    seen = [first, *(step[0] for step in steps)]
    assert len(set(map(repr, seen))) == 4
    assert all(obs in env.observation_space for obs in seen)
    assert [step[2:4] for step in steps] == [(False, False), (False, False), (True, False)]
    assert not steps[-1][4]["is_success"]
    assert float(rw.verify(env, rw.solve(env, 0.5), 0.5).value) == 0.5


def test_the_clock_follows_the_rules_and_the_budget_comes_last():
    options = PARTS["budget"]
    named = bridge(obs_type="dict", **options).reset(seed=0)[0]
    parts = ["orig", "machine", "automaton", "steps_left", "budget"]
    assert set(named) == set(parts)
    assert named["steps_left"] == 12 != named["budget"]
    assert bridge(**options).reset(seed=0)[0].tolist() == [named[part] for part in parts]


def test_value_and_optimum_are_returns_of_one_episode():
    env = rw.make_env(rw.GridWorld("Sa", rewards={"a": 1}), max_steps=3, clock=True)
    proof = rw.verify(env, rw.solve(env, 0.5), 0.5)
    assert float(proof.value) == float(proof.optimum) == 1.75
    assert_holds(rw.solve(bridge(100, task="F goal"), 0.9).value, 0.299636280)


def test_a_plan_and_a_learner_take_the_nearer_prize_when_time_is_short():
    world = rw.GridWorld("aS..b", rewards={"a": 1, "b": 5}, terminal="ab")
    for steps, best in (2, 1), (3, 5):
        env = rw.make_env(world, max_steps=steps, clock=True)
        for policy in rw.solve(env, 1), rw.q_learning(env, 500, gamma=1, initial_q=5, seed=0):
            assert float(rw.verify(env, policy, 1).value) == best


@pytest.mark.parametrize(
    ("options", "message"),
    [({"clock": True}, "clock=True needs a time limit"), ({"clock": "yes"}, "clock must be")],
)
def test_a_clock_with_nothing_to_count_is_refused(options, message):
    with pytest.raises(rw.RulewardError, match=message):
        rw.make_env(rw.GridWorld("Sg"), **options)
