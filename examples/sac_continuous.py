"""SAC learns to visit three discs in order, from the task's reward alone. Needs ruleward[sb3]."""

import argparse

import gymnasium
import numpy as np
import torch
from stable_baselines3 import SAC

import ruleward as rw

DISCS = {"red": (-0.6, 0.6), "green": (0.6, 0.6), "blue": (0.0, -0.6)}
RADIUS, SPEED, GAMMA, STEPS = 0.35, 0.3, 0.9, 3000


class Plane(gymnasium.Env):
    """A point in a square. It starts anywhere, and the action is its velocity."""

    observation_space = gymnasium.spaces.Box(-1, 1, (2,))
    action_space = gymnasium.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return self.position, {}

    def step(self, action):
        self.position = np.clip(self.position + SPEED * action, -1, 1, dtype=np.float32)
        return self.position, 0.0, False, False, {}


def labels(position):
    return {name for name, centre in DISCS.items() if np.hypot(*(position - centre)) < RADIUS}


def tour(counterfactual=False):
    return rw.make_env(
        Plane(),
        task="F(red & F(green & F blue))",
        label_fn=labels,
        propositions=list(DISCS),
        max_steps=30,
        obs_type="box",
        counterfactual=counterfactual,
    )


def train(steps=STEPS, seed=0, counterfactual=True):
    model = SAC(
        "MlpPolicy",
        tour(counterfactual),
        replay_buffer_class=rw.sb3.CounterfactualReplayBuffer if counterfactual else None,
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
    return model.learn(steps)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=STEPS)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    torch.set_num_threads(1)  # More only slow a network this small.
    model = train(options.steps, options.seed)
    print(rw.sampled_check(tour(), model, GAMMA, n_episodes=100, seed=options.seed))
