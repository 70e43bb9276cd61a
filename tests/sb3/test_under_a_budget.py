"""Networks and the counterfactual buffer under a budget shield and a clock."""

import numpy as np
import pytest
from sb3_contrib import MaskablePPO
from stable_baselines3 import DQN

import ruleward as rw

SMALL = {"policy_kwargs": {"net_arch": []}, "seed": 0}


def ledge(**options):
    """Lava lies beside b, which ends the task in one of its states and not in the other."""
    world = rw.GridWorld(["aS.b", "..LL"], slip=0.1, terminal="L")
    settings = {"rules": "G !L", "max_risk": 0.06, "shield": "budget", "max_steps": 6}
    return rw.make_env(world, task="F(a & F b)", **settings, **options)


def rows_stored(env, steps):
    buffer = rw.sb3.CounterfactualReplayBuffer
    options = {"learning_starts": steps, "buffer_size": 2000, "train_freq": 1}
    rows = (
        DQN("MlpPolicy", env, replay_buffer_class=buffer, **options, **SMALL)
        .learn(steps)
        .replay_buffer
    )
    columns = rows.observations, rows.actions, rows.next_observations, rows.dones
    return list(
        zip(*(each[: rows.size(), 0].astype(int).tolist() for each in columns), strict=True)
    )


@pytest.mark.parametrize("clock", [False, True])
def test_maskable_ppo_trains_unreplaced_and_is_verified(clock, tmp_path):
    env, replaced = ledge(obs_type="box", clock=clock), []

    def note(names, _):
        replaced.append(names["infos"][0]["shield"]["replaced"])
        return True

    model = MaskablePPO("MlpPolicy", env, n_steps=64, n_epochs=1, **SMALL).learn(128, note)
    assert replaced == [False] * 128
    assert not model.rollout_buffer.action_masks.all()
    model.save(tmp_path / "model")
    found = rw.verify(env, MaskablePPO.load(tmp_path / "model"), 0.9)
    sampled = rw.sampled_check(env, model, 0.9, 100, seed=0).violation
    assert found.violation.high <= 0.06
    assert sampled.low <= float(found.violation) <= sampled.high


def test_rows_keep_the_real_clock_and_end_with_it():
    task = rw.RewardMachine({0: {"a": rw.To(1)}, 1: {"b": rw.To(0)}})
    world = rw.GridWorld("Sab", actions=["right"])
    env = rw.make_env(world, task=task, max_steps=2, clock=True, counterfactual=True)
    assert rows_stored(env, 2) == [  # An observation is the cell, the state and the steps left.
        ([0, 0, 2], [0], [1, 1, 1], 0),
        ([0, 1, 2], [0], [1, 1, 1], 0),
        ([1, 1, 1], [0], [2, 0, 0], 1),
        ([1, 0, 1], [0], [2, 0, 0], 1),
    ]


@pytest.mark.parametrize("clock", [False, True])
def test_each_replay_has_its_own_next_level_and_forbidden_ones_are_skipped(clock):
    env = ledge(counterfactual=True, clock=clock)
    table, rng, cases = env.shield_table, np.random.default_rng(0), set()
    obs, _ = env.reset(seed=0)
    for _ in range(400):
        action = int(rng.choice(np.flatnonzero(env.action_masks())))
        cell, _, *rest = obs.tolist()
        obs, _, terminated, truncated, info = env.step(action)
        expected = {
            (cell, *config): table.spend(cell, config, action)[-1]
            for config in [(0, *rest), (1, *rest)]
            if table.allowed(cell, [config])[0, action]
        }
        rows = info["counterfactual"].rows
        assert {tuple(row.obs): row.next_obs[-1] for row in rows} == expected
        cases.add((len(expected), len(set(expected.values()))))
        if terminated or truncated:
            obs, _ = env.reset()
    assert cases == {(1, 1), (2, 1), (2, 2)}
    stored = rows_stored(env, 50)
    assert len(stored) > 50
    for (cell, *config), (action,), after, _ in stored:
        assert after[-1] == table.spend(cell, tuple(config), action)[-1]


@pytest.mark.filterwarnings("ignore:At max_risk")
@pytest.mark.parametrize("obs_type", ["flat", "box", "discrete", "dict"])
def test_a_model_from_under_a_mask_is_told_to_name_it(obs_type):
    world = rw.GridWorld(["aS.b", "..LL"], slip=0.1, terminal="L")
    options = {"task": "F b", "rules": "G !L", "max_risk": 0.06, "obs_type": obs_type}
    masked = rw.make_env(world, max_steps=6, **options, shield="mask")
    model = MaskablePPO("MultiInputPolicy" if obs_type == "dict" else "MlpPolicy", masked, **SMALL)
    for check in (rw.verify, rw.sampled_check):
        with pytest.raises(rw.RulewardError, match='shield="mask"'):
            check(rw.make_env(world, max_steps=6, **options), model, 0.9)
