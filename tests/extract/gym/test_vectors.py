"""A vector of wrapped worlds does what each would do alone, in every autoreset mode."""

import copy
from contextlib import closing
from functools import cache

import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

import ruleward as rw


def labels(obs):
    return {1: ["near"], 4: ["side"], 8: ["goal"]}.get(obs, [])


def make():
    return copy.deepcopy(shielded())


@cache
def shielded():
    return rw.make_env(
        "FrozenLake-v1",
        max_steps=6,
        world_args={"desc": ["SFF", "FFF", "FFG"], "success_rate": 0.8},
        label_fn=labels,
        task="F(near & F goal)",
        rules=["G !side", "G(near -> X !near)"],
        max_risk=0.7,
        obs_type="dict",
        counterfactual=True,
    )


def reached(obs, info, at=()):
    """Return what one environment shows, as plain values."""
    cost = info["constraint"]["episode"]["cum_unsafe"]
    shown = {key: np.asarray(value)[at].tolist() for key, value in obs.items()}
    return (
        shown,
        np.asarray(cost)[at],
        info["counterfactual"][at] if at != () else info["counterfactual"],
    )


def alone(seed, actions, mode):
    """Yield what the vector must show for one environment."""
    env, over = make(), False
    env.reset(seed=seed)
    for action in actions:
        if over and mode is AutoresetMode.NEXT_STEP:
            over = False
            yield reached(*env.reset()), 0, False, False
            continue
        obs, reward, terminated, truncated, info = env.step(action)
        shown, over = reached(obs, info), terminated or truncated
        if over and mode is not AutoresetMode.NEXT_STEP:
            fresh = reached(*env.reset())
            shown = fresh if mode is AutoresetMode.SAME_STEP else shown
        yield shown, reward, terminated, truncated


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("kind", [SyncVectorEnv, AsyncVectorEnv])
def test_machines_rules_shields_and_rows_restart_with_each_episode(kind, mode):
    actions = np.random.default_rng(0).choice(4, (150, 2), p=[0.05, 0.45, 0.45, 0.05])
    expected = [list(alone(seed, actions[:, seed].tolist(), mode)) for seed in range(2)]
    assert any(step[1] for step in expected[0] + expected[1])
    assert any(step[0][1] for step in expected[1])
    with closing(kind([make, make], autoreset_mode=mode)) as envs:
        keys = envs.reset(seed=0)[1].keys()
        for time, action in enumerate(actions):
            obs, rewards, terminated, truncated, info = envs.step(action)
            for at in range(2):
                found = reached(obs, info, at), rewards[at], terminated[at], truncated[at]
                assert found == expected[at][time]
            assert info.keys() - {"final_obs", "_final_obs", "final_info", "_final_info"} == keys
            assert info["constraint"]["step"]["cost"].dtype == np.float64
            if mode is AutoresetMode.DISABLED and (over := terminated | truncated).any():
                envs.reset(options={"reset_mask": over})
        assert np.array(envs.call("action_masks")).shape == (2, 4)


def test_a_vector_is_refused_with_the_way_to_build_one():
    with pytest.raises(rw.RulewardError, match="Wrap each one, then vectorise"):
        rw.make_env(SyncVectorEnv([rw.worlds.Bridge]), task="F goal")
