"""`rw.sb3.make_vec`, against a `DummyVecEnv` of single environments and under the learners."""

import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from sb3_contrib import MaskablePPO
from sb3_contrib.common.maskable.utils import get_action_masks
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor, VecNormalize

import ruleward as rw

CORRIDOR = {"task": "F g", "rules": "G !n", "max_steps": 6, "obs_type": "box"}


def corridor():
    return rw.GridWorld("nS.g")


def comparable(value):
    """Leave out an episode's wall time, and whether a number is Python's or NumPy's."""
    if isinstance(value, dict):
        return {key: comparable(each) for key, each in value.items() if key != "t"}
    if isinstance(value, list):
        return [comparable(each) for each in value]
    return value.item() if isinstance(value, np.generic) else value


@pytest.mark.parametrize(
    "options",
    [
        {"max_steps": 3},
        CORRIDOR,
        CORRIDOR | {"obs_type": "discrete", "max_risk": 0.0, "clock": True},
        CORRIDOR | {"obs_type": "dict", "rules": ["G !n", "G !g"], "cost": {"n": 2}},
    ],
)
def test_every_step_is_that_of_a_dummy_vec_env(options):
    ours = rw.sb3.make_vec(corridor(), 3, **options)
    theirs = VecMonitor(DummyVecEnv([lambda: rw.make_env(corridor(), **options)] * 3))
    assert ours.compiled
    assert data_equivalence(comparable(ours.reset()), comparable(theirs.reset()), exact=True)
    for actions in np.random.default_rng(0).integers(4, size=(60, 3)):
        found, wanted = ([*e.step(actions), e.unwrapped.reset_infos] for e in (ours, theirs))
        for one, other in zip(comparable(found), comparable(wanted), strict=True):
            assert data_equivalence(one, other, exact=True), (one, other)
        if "max_risk" in options:
            assert np.array_equal(get_action_masks(ours), get_action_masks(theirs))
    assert ours.episode_count >= 30


def test_a_seed_repeats_and_options_pick_each_copys_task():
    world = rw.GridWorld("a.S.b", slip=0.5)
    envs, runs = rw.sb3.make_vec(world, 8, task={"a": "F a", "b": "F b"}), []
    for seed in 0, 0, 1:
        envs.seed(seed)
        runs.append(np.array([envs.reset(), *(envs.step(np.ones(8, int))[0] for _ in range(5))]))
    assert [np.array_equal(runs[0], run) for run in runs] == [True, True, False]
    envs.set_options([{"task": name} for name in "abbbaaab"])
    envs.reset()
    assert "".join(info["task"] for info in envs.unwrapped.reset_infos) == "abbbaaab"
    assert "".join(info["task"] for info in envs.step(np.zeros(8, int))[3]) == "abbbaaab"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("learner", "settings"),
    [
        (PPO, {"n_steps": 8, "batch_size": 128, "n_epochs": 4}),
        (DQN, {"train_freq": 1, "target_update_interval": 160, "gamma": 0.8}),
    ],
)
def test_it_learns_and_keeps_episode_statistics(learner, settings):
    envs, safety = rw.sb3.make_vec(corridor(), 16, **CORRIDOR), rw.sb3.SafetyCallback()
    model = learner("MlpPolicy", envs, learning_rate=5e-3, seed=0, **settings)
    model.learn(2000, callback=safety)
    assert 0 < safety.violations < envs.episode_count
    assert np.mean([episode["r"] for episode in model.ep_info_buffer]) > 0.8
    assert evaluate_policy(model, envs, 16) == (1, 0)
    assert rw.verify(rw.make_env(corridor(), **CORRIDOR), model, gamma=0.9).success.low > 0.999


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("max_risk", [0.0, None])
def test_maskable_ppo_gets_its_masks(compiled, max_risk):
    envs = rw.sb3.make_vec(
        corridor(), 4, max_risk=max_risk, counterfactual=not compiled, **CORRIDOR
    )
    assert envs.compiled is compiled
    safety = rw.sb3.SafetyCallback()
    model = MaskablePPO("MlpPolicy", VecNormalize(envs), n_steps=32, n_epochs=1, seed=0)
    model.learn(128, callback=safety)
    assert (safety.violations == safety.replaced == 0) == (max_risk is not None)


def test_the_counterfactual_buffer_gets_its_rows():
    envs = rw.sb3.make_vec(rw.GridWorld("a.S.b"), 2, task="F(a & F b)", counterfactual=True)
    model = DQN("MlpPolicy", envs, replay_buffer_class=rw.sb3.CounterfactualReplayBuffer)
    assert model.learn(16).replay_buffer.size() == 32


def test_what_it_cannot_do_is_refused():
    with pytest.raises(rw.RulewardError, match="omit autoreset_mode"):
        rw.sb3.make_vec(corridor(), 2, autoreset_mode="NextStep")
    for plain in True, False:
        envs = rw.sb3.make_vec(corridor(), 2, task="F g", counterfactual=plain)
        envs.reset()
        with pytest.raises(rw.RulewardError, match="whole numbers from 0 to 3"):
            envs.step(np.array([0, 4]))
    with pytest.raises(AttributeError, match="have no 'slip'"):
        envs.set_attr("slip", 0.5)


def test_a_traced_world_reports_as_a_dummy_vector_does():
    options = {"rules": "G(abs(obs[2]) < 6)", "max_steps": 3}
    ours = rw.sb3.make_vec("Pendulum-v1", 2, **options)
    plain = rw.sb3.make_vec("Pendulum-v1", 2, world_args={"render_mode": "rgb_array"}, **options)
    assert (ours.compiled, ours.why_not_compiled) == (True, None)
    assert (plain.compiled, plain.why_not_compiled) == (False, "it has a render_mode")
    steps = []
    for envs in ours, plain:
        envs.seed(0)
        envs.reset()
        obs, rewards, dones, infos = [envs.step(np.ones((2, 1))) for _ in range(3)][-1]
        last = infos[0]["terminal_observation"]
        assert not np.array_equal(last, obs[0])
        ends = dones.tolist(), infos[0]["TimeLimit.truncated"], infos[0]["episode"]["l"]
        steps.append((obs.dtype, last.shape, rewards.dtype, infos[0].keys(), ends))
    assert steps[0] == steps[1]
