"""The wrappers as Gymnasium environments."""

import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from specimens import assert_holds, letter_env, reach

import ruleward as rw
from ruleward.worlds.letter import LetterWorldCountingRewardMachine

OBS_TYPES = ["flat", "box", "discrete", "dict"]
pytestmark = pytest.mark.filterwarnings("ignore:.*WARN")


def trajectory(env, seed):
    steps = [env.reset(seed=seed)]
    return steps + [env.step(1) for _ in range(6)]


def leaning(obs):
    return {"goal"} if obs[0] > 2 else set()


@pytest.mark.parametrize("name", [each for each in gymnasium.registry if "ruleward/" in each])
def test_every_registered_world_conforms(name):
    env = gymnasium.make(name, **({"map": "S.\nSG", "slip": 0.2} if "/GridW" in name else {}))
    check_env(env.unwrapped)
    assert env.spec.max_episode_steps is None


@pytest.mark.parametrize("counterfactual", [False, True])
@pytest.mark.parametrize("obs_type", OBS_TYPES)
def test_the_product_conforms_remakes_and_pickles(obs_type, counterfactual):
    world, machine = gymnasium.make("ruleward/LetterWorld-v0"), LetterWorldCountingRewardMachine()
    env = rw.CrossProduct(world, machine, None, 6, obs_type=obs_type, counterfactual=counterfactual)
    twins = env.spec.make(), pickle.loads(pickle.dumps(env))
    expected = trajectory(env, 0)
    assert expected[-1][3] is True
    assert all(step[0] in env.observation_space for step in expected)
    assert {tuple(sorted(step[-1])) for step in expected} == {tuple(sorted(expected[0][1]))}
    for twin in twins:
        assert data_equivalence(trajectory(twin, np.int64(0)), expected, exact=True)
    check_env(env)


@pytest.mark.parametrize("obs_type", ["flat", "box", "dict"])
def test_cartpole_under_a_task_conforms_and_ends_when_the_pole_falls(obs_type):
    env = rw.CrossProduct(gymnasium.make("CartPole-v1"), reach(), leaning, obs_type=obs_type)
    check_env(env, skip_render_check=True)
    for each in (env, env.spec.make(), pickle.loads(pickle.dumps(env))):
        total, rewards = rw.run_episode(each, lambda obs, rng: 1, 1, None, 0)
        assert (total, 7 < len(rewards) < 12) == (0, True)


def test_what_each_observation_type_shows():
    machine = rw.RewardMachine({"z": {"a": rw.To("y", add=(2,))}, "y": {}}, "z", (0,))
    shown = {}
    for obs_type in OBS_TYPES:
        env = rw.CrossProduct(rw.GridWorld("Sa."), machine, obs_type=obs_type)
        env.reset()
        shown[obs_type] = env.step(1)[0]
    expected = {
        "flat": np.array([1, 1, 2], np.int64),
        "box": np.array([0, 1, 0, 0, 1, 0, 0, 2], np.float32),
        "discrete": (1 * 4 + 1) * 3 + 2,
        "dict": {"orig": 1, "machine": 1, "counters": np.array([2])},
    }
    assert data_equivalence(shown, expected)


def test_the_observation_type_changes_nothing_that_is_learnt():
    envs = [letter_env(30, obs_type=obs_type) for obs_type in OBS_TYPES]
    agents = [rw.q_learning(env, steps=20_000, counterfactual=True, seed=0) for env in envs]
    assert len({tuple(agent.rewards) for agent in agents}) == 1
    for env, agent in zip(envs, agents, strict=True):
        assert_holds(
            rw.exact_return(env, agent, 0.9), float(rw.exact_return(envs[0], agents[0], 0.9))
        )


def test_discrete_refuses_a_counter_with_no_bound():
    with pytest.raises(rw.RulewardError, match="counter 0 has none"):
        letter_env(None, obs_type="discrete")


def test_the_worlds_info_is_kept():
    env = rw.CrossProduct(
        gymnasium.make("FrozenLake-v1"), reach(), lambda s: {"goal"} if s == 15 else ()
    )
    assert all("prob" in info for info in (env.reset(seed=0)[1], env.step(0)[4]))


@pytest.mark.parametrize(
    "env",
    [
        rw.GridWorld("SG", terminal="G"),
        rw.CrossProduct(rw.GridWorld("SG"), reach("G")),
        rw.CrossProduct(rw.GridWorld("S.G"), reach("G"), max_steps=1),
    ],
)
def test_a_step_before_reset_or_after_the_end_needs_a_reset(env):
    for _ in range(2):
        with pytest.raises(ResetNeeded):
            env.step(1)
        env.reset()
        env.step(1)


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_machines_restart_with_the_episode_in_a_vector(mode):
    machine = rw.RewardMachine({0: {"a": rw.To(1, 0.5, (1,))}, 1: {"b": rw.DONE}}, counters=(0,))
    makers = [
        lambda drawn=drawn: rw.CrossProduct(rw.GridWorld(drawn), machine, counterfactual=True)
        for drawn in ("Sab.", "S.ab")
    ]
    envs = SyncVectorEnv(makers, autoreset_mode=mode)
    envs.reset(seed=0)
    envs.step([1, 1])
    obs, rewards, ended, _, info = envs.step([1, 1])
    assert (ended.tolist(), rewards.tolist()) == ([True, False], [0, 0.5])
    assert info["counterfactual"].shape == (2,)
    if mode is AutoresetMode.NEXT_STEP:
        obs = envs.step([0, 0])[0]
    elif mode is AutoresetMode.DISABLED:
        obs = envs.reset(options={"reset_mask": ended})[0]
    assert obs.tolist() == [[0, 0, 0], [2, 1, 1]]


@pytest.mark.parametrize(
    ("label_fn", "at_reset", "label"),
    [
        (lambda obs: {f"{obs}"}, {"0"}, "1"),
        (lambda obs, action, after: {f"{obs} {action} {after}"}, set(), "0 1 1"),
        (lambda obs, action, after, reward: {f"{reward}"}, set(), "-2.0"),
    ],
)
def test_the_three_forms_of_label_function(label_fn, at_reset, label):
    env = rw.Labelled(rw.GridWorld("S.", step_reward=-2), label_fn)
    assert (env.reset()[1]["labels"], env.step(1)[4]["labels"]) == (at_reset, {label})


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda world: rw.CrossProduct(world, reach("gaol")), "Did you mean 'goal'"),
        (lambda world: rw.CrossProduct(world, reach("kye"), lambda s: {"key"}), "mean 'key'"),
        (lambda world: rw.CrossProduct(world, reach(), lambda s: "goal"), "set of names"),
        (lambda world: rw.Labelled(world, lambda obs, action: ()), "label_fn must take"),
        (lambda world: rw.Labelled(letter_env(), lambda obs: ()), "one order"),
        (lambda world: rw.CrossProduct(letter_env(), reach("A")), "one order"),
        (lambda world: rw.CrossProduct(world, reach(), max_steps=0), "max_steps"),
        (lambda world: rw.make_env("brigde"), "Did you mean 'bridge'"),
        (lambda world: rw.make_env("bridge", world_args={"slpi": 0.1}), "slpi"),
        (lambda world: rw.make_env("bridge", 100), "constraint"),
        (lambda world: rw.make_env("bridge", obs_type="dcit"), "obs_type"),
        (lambda world: rw.make_env("bridge", counterfactual=True), "task"),
    ],
)
def test_a_mistake_is_refused_when_the_environment_is_built(build, message):
    with pytest.raises(rw.RulewardError, match=message):
        build(rw.worlds.Bridge())


def test_a_declared_proposition_may_never_come():
    assert rw.max_success(rw.make_env("bridge", task=reach("key"), propositions=["key"])).high == 0
