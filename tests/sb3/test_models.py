"""Stock models train on every wrapper, and are checked exactly or by sampling."""

import re
import runpy
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import ruleward as rw
from ruleward.worlds.letter import LetterWorldCountingRewardMachine

ROOT = Path(__file__).parents[2]
SMALL = {"policy_kwargs": {"net_arch": [8]}, "seed": 0}
ROLLOUT = SMALL | {"n_steps": 16, "batch_size": 16, "n_epochs": 1}
UP, RIGHT, DOWN, LEFT = range(4)
TASK, RULE = {"task": "F goal"}, {"rules": "G !pit"}
LAYERS = {
    "task": TASK,
    "rules": RULE,
    "two rules and a task": TASK | {"rules": ["G !pit", "G(pit -> X !goal)"], "penalty": 1.0},
    "shield": TASK | RULE | {"max_risk": 0.0, "counterfactual": True},
    "counters": {"world": "letter_world", "task": LetterWorldCountingRewardMachine()},
}


def bridge(world="bridge", max_steps=10, **options):
    return rw.make_env(world, max_steps=max_steps, **options)


def policy_for(env):
    is_dict = isinstance(env.observation_space, gymnasium.spaces.Dict)
    return "MultiInputPolicy" if is_dict else "MlpPolicy"


def preferring(model, *actions):
    """Make a model rank the actions in this order, whatever it sees."""
    last = model.q_net.q_net[-1] if isinstance(model, DQN) else model.policy.action_net
    with torch.no_grad():
        last.weight.zero_()
        last.bias.zero_()
        last.bias[list(actions)] = torch.arange(len(actions), 0.0, -1)
    return model


def assert_trains(model):
    before = [each.clone() for each in model.policy.parameters()]
    after = list(model.learn(16).policy.parameters())
    assert all(each.isfinite().all() for each in after)
    assert not all(map(torch.equal, before, after))


@pytest.mark.parametrize("obs_type", ["flat", "box", "discrete", "dict"])
@pytest.mark.parametrize("layers", LAYERS)
def test_ppo_trains_on_every_wrapper_and_observation_type(layers, obs_type):
    env = bridge(obs_type=obs_type, **LAYERS[layers])
    assert_trains(PPO(policy_for(env), env, **ROLLOUT))


def test_ppo_trains_on_labels_alone():
    env = rw.Labelled(gymnasium.make("CartPole-v1"), lambda obs: {"left"} if obs[0] < 0 else set())
    assert_trains(PPO("MlpPolicy", env, **ROLLOUT))


@pytest.mark.parametrize("algorithm", [MaskablePPO, PPO])
def test_maskable_ppo_alone_never_needs_its_action_replaced(algorithm):
    infos = []

    def watch(local, _):
        infos.extend(local["infos"])
        return True

    envs = make_vec_env(lambda: bridge(**LAYERS["shield"]), n_envs=2)
    preferring(algorithm("MlpPolicy", envs, **ROLLOUT), DOWN, RIGHT).learn(128, watch)
    assert len(infos) == 128
    assert any(info["shield"]["replaced"] for info in infos) == (algorithm is PPO)
    assert not any(info["violated_rules"] for info in infos)


@pytest.mark.parametrize("obs_type", ["flat", "box", "discrete", "dict"])
@pytest.mark.parametrize("algorithm", [DQN, PPO, MaskablePPO])
def test_a_network_that_always_goes_right_gets_the_known_certificate(algorithm, obs_type):
    env = bridge(obs_type=obs_type, **TASK, **RULE)
    model = preferring(algorithm(policy_for(env), env, **SMALL), RIGHT)
    proof = rw.verify(env, model, 0.9)
    assert float(proof.value) == pytest.approx(0.9**5, abs=1e-6)
    assert (float(proof.success), proof.violation.high) == (pytest.approx(1), 0)


def test_a_network_is_judged_as_the_table_of_its_own_predictions():
    env = bridge(max_steps=30, world_args={"slip": 0.2})
    model = PPO("MlpPolicy", env, **SMALL)
    actions = model.predict(np.arange(env.observation_space.n), deterministic=True)[0]
    assert len(set(actions)) > 1
    exact = float(rw.exact_return(env, np.eye(4)[actions], 0.9, 30))
    assert float(rw.exact_return(env, model, 0.9, 30)) == pytest.approx(exact, abs=1e-6)
    assert float(rw.exact_return(env, model.policy, 0.9, 30)) == pytest.approx(exact, abs=1e-6)


@pytest.mark.parametrize(("algorithm", "value"), [(MaskablePPO, 0.9), (PPO, 0.0)])
def test_maskable_ppo_is_checked_with_its_masks(algorithm, value):
    # Down is forbidden. With masks the second choice is taken; without, the shield's, which is up.
    env = bridge(rw.GridWorld("S.g\nxxx"), task="F g", rules="G !x", max_risk=0.0)
    model = preferring(algorithm("MlpPolicy", env, **ROLLOUT), DOWN, RIGHT)
    assert float(rw.verify(env, model, 0.9).value) == pytest.approx(value, abs=1e-6)
    assert rw.estimate_return(env, model, 0.9, 3, 10, 0) == pytest.approx((value, 0))
    assert rw.sampled_check(env, model, 0.9, n_episodes=3, seed=0).value.mean == pytest.approx(
        value
    )


def test_sampling_a_network_agrees_with_its_certificate():
    env = bridge(world_args={"slip": 0.2}, **TASK, **RULE)
    model = preferring(DQN("MlpPolicy", env, **SMALL), RIGHT)
    proof = rw.verify(env, model, 0.9)
    check = rw.sampled_check(env, model, 0.9, n_episodes=200, seed=0, confidence=0.999)
    assert 0.2 < float(proof.violation) < 0.8
    assert check.violation.low < float(proof.violation) < check.violation.high
    assert check.success.low < float(proof.success) < check.success.high


def test_models_that_cannot_be_checked_as_they_stand_are_refused():
    env = bridge(obs_type="box", **TASK)
    models = {
        "VecNormalize": PPO("MlpPolicy", VecNormalize(DummyVecEnv([lambda: env])), **ROLLOUT),
        "recurrent": RecurrentPPO("MlpLstmPolicy", env, **ROLLOUT),
        "does not fit": PPO("MlpPolicy", bridge(**TASK), **ROLLOUT),
    }
    for blamed, model in models.items():
        with pytest.raises(rw.RulewardError, match=blamed):
            rw.verify(env, model, 0.9)


@pytest.mark.parametrize("check", [rw.verify, rw.sampled_check])
@pytest.mark.parametrize(
    "other",
    [
        {"world": rw.GridWorld("S.g", actions=("up", "right", "down", "left", "stay"))},
        {"world": rw.GridWorld("S.g", actions=("up", "right"))},
        {"obs_type": "dict"},
        {"obs_type": "discrete"},
    ],
)
def test_a_model_made_for_other_spaces_is_refused(other, check):
    options = {"world": rw.GridWorld("S.g"), "task": "F g"}
    theirs = bridge(**options | other)
    with pytest.raises(rw.RulewardError, match="does not fit"):
        check(bridge(**options), PPO(policy_for(theirs), theirs, **ROLLOUT), 0.9)


def test_the_manual_runs_and_its_dqn_is_proven_optimal(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manual = (ROOT / "docs" / "deep-rl.md").read_text(encoding="utf-8")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), names)
    assert float(names["proof"].value) == pytest.approx(0.9**5, abs=1e-6)


def test_sac_learns_the_continuous_example_which_has_no_certificate():
    example = runpy.run_path(str(ROOT / "examples" / "sac_continuous.py"))
    env, model = example["tour"](), example["train"](2000)
    assert rw.sampled_check(env, model, 0.9, n_episodes=30, seed=0).success.low > 0.5
    with pytest.raises(rw.NotExactError):
        rw.verify(env, model, 0.9)
