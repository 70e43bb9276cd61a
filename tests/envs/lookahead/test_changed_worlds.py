"""The look-ahead shield's bound holds, or is refused, when a world with chance is changed."""

import datetime
import time
from time import monotonic

import gymnasium as gym
import numpy as np
import pytest

import ruleward as rw
from ruleward._errors import InputError, NotExactError


class Room(gym.Env):
    observation_space = gym.spaces.Box(-100, 100, (1,), np.float64)
    action_space = gym.spaces.Discrete(3)

    def __init__(self, noise=0.01):
        self.noise = noise
        self.drift = 0.0
        self.frames = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.heat = 20 + self.np_random.uniform(-1, 1)
        return np.array([self.heat]), {}

    def step(self, action):
        self.heat += action - 1 + self.drift
        if self.noise:
            self.heat += self.np_random.normal(0, self.noise)
        return np.array([self.heat]), 0.0, False, False, {}

    def render(self):
        self.frames += 1


class NoisierEachEpisode(Room):
    episodes = 0

    def reset(self, *, seed=None, options=None):
        self.episodes += 1
        self.noise = 0.01 * 20**self.episodes
        return super().reset(seed=seed)


def shielded(world, max_risk=0.3):
    return rw.make_env(
        world,
        rules="G(obs[0] < 25)",
        max_steps=4,
        max_risk=max_risk,
        shield="lookahead",
        backup=lambda obs, rng: 1,
    )


def test_a_curriculum_in_the_worlds_own_reset_is_sampled_again():
    env = shielded(NoisierEachEpisode())
    env.reset(seed=0)
    with pytest.raises(InputError, match="cannot promise"):
        env.reset()


@pytest.mark.parametrize(("name", "value"), [("drift", 3.0), ("heat", 26.0)])
def test_a_dangerous_change_in_mid_episode_is_refused_before_the_step(name, value):
    world = Room()
    env = shielded(world)
    env.reset(seed=0)
    env.step(1)
    setattr(world, name, value)
    heat = world.heat
    with pytest.raises(NotExactError, match="mid-episode"):
        env.step(1)
    assert world.heat == heat


def test_harmless_changes_are_tested_within_the_bounds_count(monkeypatch):
    world = Room()
    env = shielded(world)
    tests = []
    test = env.imagination.test
    monkeypatch.setattr(env.imagination, "test", lambda *args: tests.append(1) or test(*args))
    env.reset(seed=0)
    for _ in range(4):
        world.drift -= 0.01
        assert env.action_masks()[1]
        env.step(1)
    assert len(tests) == env.promise.n_tests


def test_an_unchanged_world_is_neither_tested_nor_sampled_again(monkeypatch):
    env = shielded(Room())
    env.reset(seed=0)
    env.step(1)
    env.reset()
    monkeypatch.setattr(env.imagination, "test", None)
    monkeypatch.setattr(env.imagination, "sample", None)
    env.step(1)
    env.reset()
    for _ in range(4):
        env.render()
        assert not env.step(1)[4]["shield"]["replaced"]


def test_a_variable_may_turn_from_an_array_into_a_scalar():
    env = shielded(gym.wrappers.NormalizeReward(Room(noise=0)), max_risk=0)
    env.reset(seed=0)
    assert not env.step(2)[4]["shield"]["replaced"]


def test_without_chance_a_mask_from_before_a_change_allows_nothing():
    world = Room(noise=0)
    env = shielded(world, max_risk=0)
    env.reset(seed=0)
    assert env.action_masks()[2]
    world.heat = 24.5
    with pytest.raises(NotExactError, match="no longer"):
        env.step(2)
    assert world.heat == 24.5


def test_a_world_with_chance_is_copied_into_a_vector():
    vector = rw.make_vec(
        Room(),
        2,
        rules="G(obs[0] < 23)",
        max_steps=4,
        max_risk=0.3,
        shield="lookahead",
        backup=lambda obs, rng: 1,
    )
    vector.reset(seed=0)
    assert all(vector.step(np.array([2, 2]))[0][:, 0].max() < 23 for _ in range(10))


def shielded_room(reading):
    class Timed(Room):
        def step(self, action):
            if self.heat > 23.5:  # No backup gets here while the shield is built.
                self.heat += 3 * (reading() % 7 < 1)
            return super().step(action)

    return rw.make_env(
        Timed(0), rules="G(obs[0] < 25)", max_steps=9, max_risk=0, shield="lookahead"
    )


@pytest.mark.parametrize(
    "reading",
    [lambda: time.time(), lambda: monotonic(), lambda: datetime.datetime.now().microsecond],
)
def test_a_world_that_reads_the_clock_in_a_rare_branch_is_refused(reading):
    with pytest.raises(NotExactError, match="reads the clock"):
        shielded_room(reading)


def test_a_world_that_only_sleeps_is_not():
    assert shielded_room(lambda: time.sleep(0) or 1).risk.high == 0
