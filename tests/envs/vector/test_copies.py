"""The copies of a built world have nothing in common."""

import random
from functools import partial
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete

import ruleward as rw


class Noise(gymnasium.Env):
    observation_space = Box(-9, 9, (7,), np.float64)
    action_space = Discrete(2)

    def __init__(self):
        self.numpy = np.random.Generator(np.random.Philox(0))
        self.legacy = np.random.RandomState(0)
        self.legacy.normal()  # It keeps a second draw in store.
        self.deep = [SimpleNamespace(held={"python": random.Random(0)})]
        self.seeded = Dict(a=Box(0, 1, ()), seed=0)
        self.unseeded = Box(0, 1, ())
        self.alias = self.np_random

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(7), {}

    def step(self, action):
        self.draws = [
            self.numpy.random(),
            self.numpy.spawn(1)[0].random(),
            self.legacy.normal(),
            self.deep[0].held["python"].random(),
            self.seeded.sample()["a"],
            self.unseeded.sample(),
            self.alias.random(),
        ]
        return np.array(self.draws), 0.0, False, False, {}


class Paying(gymnasium.RewardWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.rng = np.random.default_rng(0)

    def reward(self, reward):
        return self.rng.random()


@pytest.mark.parametrize("sb3", [False, True])
def test_every_generator_draws_by_itself_and_repeats_for_a_seed(sb3):
    def draws(seed):
        if sb3:
            envs = rw.sb3.make_vec(Paying(Noise()), 3, max_steps=9)
            if seed is not None:
                envs.seed(seed)
            envs.reset()
        else:
            envs = rw.make_vec(Paying(Noise()), 3, max_steps=9)
            envs.reset(seed=seed)
        return np.column_stack(envs.step(np.zeros(3, int))[:2])

    distinct = np.array([draws(None), draws(None), draws(0), draws(10)])
    assert len(np.unique(distinct)) == distinct.size
    assert (draws(0) == distinct[2]).all()


def test_a_world_that_is_copied_by_its_constructor():
    class Remade(Noise, gymnasium.utils.EzPickle):
        def __init__(self):
            Noise.__init__(self)
            gymnasium.utils.EzPickle.__init__(self)

    envs = rw.make_vec(Remade(), 3, max_steps=9)
    envs.reset(seed=0)
    assert len(set(envs.step([0, 0, 0])[0][:, 0])) == 3


def test_a_label_function_must_read_its_own_copy():
    def labels(world, obs):
        return {"a"} if getattr(world, "draws", None) else set()

    world = Noise()
    options = {"rules": "G !a", "propositions": ["a"], "max_steps": 9}
    with pytest.raises(rw.RulewardError, match="reads the world that you built"):
        rw.make_vec(world, 2, label_fn=lambda obs: labels(world, obs), **options)
    envs = rw.make_vec(world, 2, label_fn=partial(labels, world), **options)
    envs.reset()
    assert envs.step([0, 0])[-1]["constraint"]["step"]["violation"].all()
