"""SAC learns a tour among hazards, under a shield that looks ahead. Needs ruleward[sb3].

The robot is continuous and noisy, so it has no model. Before each step the shield runs the robot's
own code in its imagination, and lets through only an action from which it can still stop in time.
"""

import argparse

import numpy as np
import torch
from stable_baselines3 import SAC
from stable_baselines3.common.noise import OrnsteinUhlenbeckActionNoise

import ruleward as rw
from ruleward.worlds.point_robot import RULE, TASK

MAX_RISK = 0.1
GAMMA = 0.9
STEPS = 4500


def robot(shielded=True, counterfactual=False):
    shield = {"max_risk": MAX_RISK, "shield": "lookahead"} if shielded else {}
    return rw.make_env(
        "point_robot",
        task=TASK,
        rules=RULE,
        max_steps=30,
        obs_type="box",
        counterfactual=counterfactual,
        **shield,
    )


def learner(env, seed):
    # Noise that keeps its direction for a while gets round a hazard, where dithering does not.
    noise = OrnsteinUhlenbeckActionNoise(np.zeros(2), np.full(2, 0.4), theta=0.2, dt=1)
    return SAC(
        "MlpPolicy",
        env,
        replay_buffer_class=rw.sb3.CounterfactualReplayBuffer,
        action_noise=noise,
        policy_kwargs={"net_arch": [64, 64]},
        learning_rate=3e-3,
        learning_starts=1000,
        train_freq=2,
        batch_size=128,
        tau=0.05,
        ent_coef=0.005,  # The only reward is 1, at the end: more entropy would outweigh it.
        gamma=GAMMA,
        seed=seed,
    )


def main(steps=STEPS, seed=0, n_episodes=30):
    torch.set_num_threads(1)  # More only slow a network this small.
    model = learner(robot(counterfactual=True), seed)
    safety = rw.sb3.SafetyCallback()
    model.learn(steps, callback=safety)
    print(f"In training, {safety.violations} episodes entered a hazard.")
    print(f"The shield replaced {safety.replaced} of {model.num_timesteps} actions.")
    print(rw.sampled_check(robot(), model, GAMMA, n_episodes=n_episodes, seed=seed))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=STEPS)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    main(options.steps, options.seed)
