"""Worlds and shields that the tests of stand-alone shields share."""

import gymnasium
import numpy as np
from gymnasium import spaces

import ruleward as rw

UP, RIGHT, DOWN, LEFT = range(4)
FIELD = ["S..L..", ".L....", "...L.L", "L.....", "..L..G"]
YARD = ["S.a.", ".L.b", "P..g"]


def field(slip=0.06, **options):
    labels = {"L": "lava", "G": "goal"}
    return rw.GridWorld(FIELD, labels=labels, terminal="L", slip=slip, **options)


def yard(slip=0.1):
    return rw.GridWorld(YARD, slip=slip, rewards={"P": -1})


def corridor(slip):
    return rw.GridWorld(["LLL", "S.g", "..."], slip=slip)


def guarded(world, max_risk=0.2, **options):
    return rw.make_env(
        world, task="F goal", rules="G !lava", max_steps=40, max_risk=max_risk, **options
    )


class Ledge(gymnasium.Env):
    """A user's world. Its actions start at -1, and its observation has parts, one a fraction."""

    action_space = spaces.Discrete(3, start=-1)
    observation_space = spaces.Dict(
        at=spaces.Discrete(6, start=2), tilt=spaces.Box(0, 1, (1,), np.float32)
    )

    def __init__(self, slip=0.1):
        self.slip = slip

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at = 4 + int(self.np_random.integers(2))
        return self.shown(), {}

    def step(self, action):
        slipped = self.np_random.random() < self.slip
        self.at = min(max(self.at + int(action) - slipped, 2), 7)
        return self.shown(), 0.0, self.at == 7, False, {}

    def shown(self):
        return {"at": self.at, "tilt": np.array([self.at / 10], np.float32)}


def ledge_labels(obs):
    return {2: {"edge"}, 7: {"goal"}}.get(obs["at"], set())


def steps_by_hand(shield, plant, steps, seed=0):
    """Take random steps. Return how many were taken, and the error that stopped them, if any."""
    rng = np.random.default_rng(seed)
    plant.reset(seed=seed)
    shield.reset(plant.reset()[0])
    for step, action in enumerate(rng.integers(4, size=steps).tolist()):
        try:
            shield.observe(plant.step(shield.filter(action))[0])
            if shield.over:
                shield.reset(plant.reset()[0])
        except rw.NotExactError as error:
            return step, error
    return steps, None
