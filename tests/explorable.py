"""Small environments with no table, and what exploring makes of them."""

from collections import Counter

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Discrete

import ruleward as rw


class Toss(gym.Env):
    """Its one step shows the result of the action's `draws`, which is given the environment."""

    observation_space = Discrete(1000)

    def __init__(self, *draws, **attributes):
        self.draws, self.action_space = draws, Discrete(len(draws))
        vars(self).update(attributes)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 999, {}

    def step(self, action):
        return int(self.draws[action](self)), 0.0, True, False, {}


class Corridor(gym.Env):
    """Action 1 advances and action 0 returns to cell 0, so random play never gets far.

    `far` is called in cell 30 alone. If it returns true, the step is a fall.
    """

    observation_space, action_space = Discrete(32), Discrete(2)

    def __init__(self, far=lambda env: False, **attributes):
        self.far = far
        vars(self).update(attributes)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 0
        return 0, {}

    def step(self, action):
        fell = self.cell == 30 and bool(self.far(self))
        self.cell = self.cell + 1 if action else 0
        labels = {"fall"} if fell else set()
        return self.cell, float(self.cell == 31), self.cell == 31, False, {"labels": labels}


def shown_after(env, **options):
    """Return, for each action of a `Toss`, the probability of each observation."""
    source = rw.Explored(env, **options).source(rewards=True)
    world = source.world
    _, first, successor, probability = world.model.mdp
    found = [Counter() for _ in world.model.action]
    for choice, shown in enumerate(found):
        for at in range(first[choice], first[choice + 1]):
            shown[source.observe(successor[at])] += probability[at]
    return list(map(dict, found))


def risk_of_advancing(world, **options):
    env = rw.make_env(
        world, max_steps=40, rules="G !fall", propositions=["fall"], explore=options or True
    )
    return float(rw.verify(env, lambda obs, rng: 1, gamma=0.9).violation)


def digits(values):
    """Write a short sequence of digits as one number."""
    return int("".join(str(int(each)) for each in np.ravel(values)))
