"""A network is judged on the masks and the observations that it would really get."""

import gymnasium
import numpy as np
import pytest
import torch
from sb3_contrib import MaskablePPO
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor, VecNormalize

import ruleward as rw
from ruleward._verify.normalising import mark_as_raw

UP, RIGHT, DOWN, LEFT = range(4)
SMALL = {"policy_kwargs": {"net_arch": []}, "seed": 0}
SETTINGS = {PPO: SMALL | {"n_steps": 32, "batch_size": 32, "n_epochs": 1}, DQN: SMALL}


def corridor(world=None, **options):
    world = world or rw.GridWorld("S.L")
    return rw.make_env(world, rules="G !L", max_steps=8, obs_type="box", **options)


def last_layer(model):
    return model.q_net.q_net[-1] if isinstance(model, DQN) else model.policy.action_net


def never_left(env):
    return np.arange(4) != LEFT


@pytest.mark.parametrize(
    ("make", "risk"),
    [
        (corridor, 0),
        (lambda: corridor(ActionMasker(rw.GridWorld("S.L"), never_left)), 1),
        (lambda: ActionMasker(corridor(), never_left), 1),
        (lambda: corridor(ActionMasker(rw.GridWorld("S.L"), never_left), max_risk=0), 0),
    ],
    ids=["no masks", "inside", "outside", "shielded"],
)
def test_maskable_ppo_falls_back_on_its_second_choice(make, risk):
    model = MaskablePPO("MlpPolicy", env := make(), **SMALL)
    with torch.no_grad():
        last_layer(model).weight.zero_()
        last_layer(model).bias[[LEFT, RIGHT]] = torch.tensor([2.0, 1.0])
    assert float(rw.verify(env, model, 0.9).violation) == risk
    assert rw.sampled_check(env, model, 0.9, 3, seed=0).violation.mean == risk


def trained(algorithm, **options):
    """Return a model that goes right if any input is negative, as only a normalised one is."""
    statistics = VecNormalize(DummyVecEnv([corridor]), **options)
    model = algorithm("MlpPolicy", statistics, **SETTINGS[algorithm]).learn(96)
    with torch.no_grad():
        layer = last_layer(model)
        layer.weight.zero_()
        layer.bias[:] = torch.tensor([-1e3, 0, -1e3, 1e-3])
        layer.weight[RIGHT, 2] = -1  # The input that stands for the lava's cell.
    return model, statistics


@pytest.mark.parametrize("algorithm", SETTINGS)
def test_a_normalised_model_is_certified_only_with_its_statistics(algorithm, tmp_path):
    model, statistics = trained(algorithm)
    model.save(tmp_path / "model")
    statistics.save(tmp_path / "statistics")
    loaded = algorithm.load(tmp_path / "model")
    restored = VecNormalize.load(tmp_path / "statistics", DummyVecEnv([corridor]))
    assert model.predict(corridor().reset()[0], deterministic=True)[0] == LEFT
    for each, frozen in (model, statistics), (loaded, restored):
        for check in rw.verify, rw.sampled_check:
            with pytest.raises(rw.RulewardError, match=r"rw\.sb3\.Normalized\(model"):
                check(corridor(), each, 0.9)
        certificate = rw.verify(corridor(), rw.sb3.Normalized(each, frozen), 0.9)
        assert certificate.violation.low == 1
        assert "normalised by frozen statistics" in certificate.assumes[0]


def disguises(model, make, path):
    """Yield the same network in each form that keeps less of its training than the model does."""
    algorithm = type(model)
    model.save(path)
    yield model.policy
    yield algorithm.load(path)
    yield algorithm.load(path, make())
    yield algorithm.load(path, make(), force_reset=False)
    yield algorithm.load(path, VecNormalize(DummyVecEnv([make]), norm_obs=False))
    blank = algorithm("MlpPolicy", make(), **SETTINGS[algorithm])
    blank.set_parameters(str(path))
    yield blank
    model.get_vec_normalize_env().norm_obs = False
    yield model
    model.set_env(make())
    yield model


def pole():
    """Its observations are unbounded, so normalised ones cannot be told by their size."""
    space = gymnasium.spaces.Box(-np.inf, np.inf, (4,))
    return gymnasium.wrappers.TransformObservation(gymnasium.make("CartPole-v1"), np.array, space)


@pytest.mark.parametrize("algorithm", SETTINGS)
@pytest.mark.parametrize("make", [corridor, pole])
def test_no_form_of_a_normalised_model_gets_raw_observations(algorithm, make, tmp_path):
    model = algorithm("MlpPolicy", make(), **SETTINGS[algorithm]).learn(8)
    mark_as_raw(model)  # As a run does. Training again must void that.
    model.set_env(VecNormalize(DummyVecEnv([make])))
    for policy in disguises(model.learn(128), make, tmp_path / "model"):
        with pytest.raises(rw.RulewardError, match="VecNormalize"):
            rw.sampled_check(make(), policy, 0.9, 2)


def test_every_call_refuses_a_bare_policy(tmp_path):
    policy = trained(DQN)[0].policy
    for call in (
        lambda: rw.verify(corridor(), policy, 0.9),
        lambda: rw.export_drn(corridor(), tmp_path / "policy.drn", policy),
        lambda: rw.draw(corridor(), policy=policy),
    ):
        with pytest.raises(rw.RulewardError, match=r"Normalized\(model, None\)"):
            call()


def test_raw_training_can_be_stated_but_not_against_the_evidence(tmp_path):
    model = DQN("MlpPolicy", corridor(), **SMALL).learn(8)
    model.save(tmp_path / "model")
    proof = rw.verify(corridor(), model, 0.9)
    assert "deterministic=True" in str(proof)
    assert rw.verify(corridor(), DQN.load(tmp_path / "model"), 0.9) == proof
    for doubtful in model.policy, DQN.load(tmp_path / "model", corridor()):
        assert rw.verify(corridor(), rw.sb3.Normalized(doubtful, None), 0.9) == proof
    with pytest.raises(rw.RulewardError, match="was trained through VecNormalize"):
        rw.verify(corridor(), rw.sb3.Normalized(trained(DQN)[0], None), 0.9)


def test_gymnasiums_normalising_wrapper_is_noticed_too():
    model = PPO("MlpPolicy", gymnasium.wrappers.NormalizeObservation(corridor()), **SETTINGS[PPO])
    with pytest.raises(rw.RulewardError, match="normalised"):
        rw.verify(corridor(), model.learn(32), 0.9)


def test_names_from_a_vector_count_in_a_new_environment():
    def labels(obs):
        return {"fallen"} if abs(obs[2]) > 0.2 else set()

    options = {"label_fn": labels, "rules": "G !fallen", "obs_type": "box"}
    model = PPO("MlpPolicy", rw.sb3.make_vec("CartPole-v1", 2, **options), **SETTINGS[PPO])
    short = rw.make_env("CartPole-v1", max_steps=2, **options)
    with pytest.raises(rw.RulewardError, match="No step has reported 'fallen'"):
        rw.sampled_check(short, model, 0.9, 2)
    assert rw.sampled_check(short, model.learn(128), 0.9, 2).violation.mean == 0


def test_the_statistics_are_frozen_and_the_originals_go_on_working():
    model, statistics = trained(PPO)
    policy = rw.sb3.Normalized(model, statistics)
    statistics.obs_rms.mean[:] = 0
    assert rw.verify(corridor(), policy, 0.9).violation.low == 1
    assert rw.verify(corridor(), rw.sb3.Normalized(model, statistics), 0.9).violation.high == 0
    assert model.learn(32).num_timesteps == 32


@pytest.mark.parametrize("algorithm", SETTINGS)
def test_normalised_rewards_alone_need_no_statistics(algorithm, tmp_path):
    model, _ = trained(algorithm, norm_obs=False)
    model.save(tmp_path / "model")
    for each in model, algorithm.load(tmp_path / "model"):
        certificate = rw.verify(corridor(), each, 0.9)
        assert certificate.violation.high == 0
        assert "given observations as they are" in certificate.assumes[0]


def test_normalized_takes_a_model_and_its_statistics():
    model, statistics = trained(PPO)
    with pytest.raises(rw.RulewardError, match="takes a Stable-Baselines3 model and"):
        rw.sb3.Normalized(statistics, model)


def test_statistics_are_found_inside_other_wrappers_and_must_have_seen_data():
    model, statistics = trained(PPO)
    policy = rw.sb3.Normalized(model, VecMonitor(statistics))
    assert rw.verify(corridor(), policy, 0.9).violation.low == 1
    with pytest.raises(rw.RulewardError, match="has seen no observation"):
        rw.sb3.Normalized(model, VecNormalize(DummyVecEnv([corridor])))
