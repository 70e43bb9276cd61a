"""Steps until the greedy policy is proven within 0.001 of Letter World's optimum, over 20 seeds."""

import math
import statistics

import numpy as np

import ruleward as rw
from ruleward.worlds.letter import LetterWorld, LetterWorldCountingRewardMachine

GAMMA, MOST = 0.99, 100_000_000
CHECKPOINTS = np.geomspace(10_000, MOST, 98).round(-3).astype(int)  # Each 10% after the last.
SETTINGS = {"alpha": rw.Exponential(0.5, 0.02, 20_000_000), "epsilon": 0.1, "initial_q": -1}


def steps_needed(env, optimum, counterfactual, seed):
    agent = rw.q_learning(
        env, steps=0, gamma=GAMMA, counterfactual=counterfactual, seed=seed, **SETTINGS
    )
    while agent.steps < MOST:
        for each in agent.learn(env, steps=5_000_000, checkpoints=CHECKPOINTS).curve:
            if optimum.high - each.value.low <= 0.001:
                return each.steps
    return math.inf


if __name__ == "__main__":
    env = rw.CrossProduct(LetterWorld(), LetterWorldCountingRewardMachine(), max_steps=100)
    optimum = rw.solve(env, GAMMA).value
    for name, counterfactual in (("Q-learning", False), ("Counterfactual Q-learning", True)):
        steps = sorted(steps_needed(env, optimum, counterfactual, seed) for seed in range(20))
        print(f"{name}: median {statistics.median(steps):,.0f}, {steps[0]:,} to {steps[-1]:,}")
