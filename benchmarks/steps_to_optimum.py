"""Steps until the greedy policy is proven within 0.001 of Letter World's optimum, over 20 seeds."""

import math
import statistics

import ruleward as rw
from ruleward.worlds.letter import LetterWorld, LetterWorldCountingRewardMachine

GAMMA, EVERY, MOST = 0.99, 20_000, 20_000_000
# The settings of the bundled letter_world experiment.
SETTINGS = {"alpha": rw.Exponential(0.2, 0.005, 5_000_000), "epsilon": 0.3, "initial_q": -10}


def steps_needed(env, optimum, counterfactual, seed):
    agent = rw.q_learning(
        env, steps=0, gamma=GAMMA, counterfactual=counterfactual, seed=seed, **SETTINGS
    )
    while agent.steps < MOST:
        agent.learn(env, steps=EVERY)
        if optimum.high - rw.exact_return(env, agent, GAMMA).low <= 0.001:
            return agent.steps
    return math.inf


if __name__ == "__main__":
    env = rw.CrossProduct(LetterWorld(), LetterWorldCountingRewardMachine(), max_steps=100)
    optimum = rw.solve(env, GAMMA).value
    for name, counterfactual in (("Q-learning", False), ("Counterfactual Q-learning", True)):
        steps = sorted(steps_needed(env, optimum, counterfactual, seed) for seed in range(20))
        print(f"{name}: median {statistics.median(steps):,.0f}, {steps[0]:,} to {steps[-1]:,}")
