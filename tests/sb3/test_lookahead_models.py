"""Stock models train under the look-ahead shield."""

import re
import runpy
from pathlib import Path

import pytest
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO, SAC

import ruleward as rw

ON_POLICY = {"n_steps": 150, "batch_size": 150, "n_epochs": 1}


def ledge(**shield):
    world = rw.GridWorld(["S..g", "LLLL"])
    return rw.make_env(world, task="F g", rules="G !L", max_steps=6, obs_type="box", **shield)


@pytest.mark.parametrize(("learner", "replaces"), [(PPO, True), (MaskablePPO, False)])
def test_ppo_never_falls_and_with_masks_never_asks_to(learner, replaces):
    env = ledge(max_risk=0, shield="lookahead")
    safety = rw.sb3.SafetyCallback()
    model = learner("MlpPolicy", env, seed=0, **ON_POLICY).learn(150, callback=safety)
    assert safety.violations == 0
    assert (safety.replaced > 0) == replaces
    assert rw.sampled_check(env, model, 0.9, n_episodes=5, seed=0).violation.low == 0


@pytest.mark.parametrize("counterfactual", [False, True])
def test_sac_keeps_a_speed_limit_that_it_would_break(counterfactual):
    env = rw.make_env(
        "point_robot",
        world_args={"noise": 0},
        task="F(green & F blue)",
        rules="G(abs(obs[2]) < 0.08)",
        max_steps=6,
        obs_type="box",
        counterfactual=counterfactual,
        max_risk=0,
        shield="lookahead",
    )
    buffer = rw.sb3.CounterfactualReplayBuffer if counterfactual else None
    model = SAC("MlpPolicy", env, replay_buffer_class=buffer, buffer_size=500, batch_size=8, seed=0)
    safety = rw.sb3.SafetyCallback()
    model.learn(105, callback=safety)
    assert safety.violations == 0
    assert 0 < safety.replaced < 105
    # A step that was not replaced is stored for both states of the task.
    assert model.replay_buffer.size() == 105 + counterfactual * (105 - safety.replaced)


def test_the_example_keeps_the_noisy_robot_out_of_the_hazards(capsys):
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "sac_point_robot.py"))
    example["main"](steps=300, n_episodes=2)
    said = r"(?s)In training, 0 episodes entered.*replaced [1-9]\d+ of 300.*Sampled, not proven"
    assert re.search(said, capsys.readouterr().out)
