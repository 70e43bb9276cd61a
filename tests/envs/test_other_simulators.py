"""The look-ahead shield on other libraries' simulators, each tried only if it is installed."""

from contextvars import ContextVar
from typing import Mapping  # noqa: UP035

import gymnasium
import numpy as np
import pytest

import ruleward as rw

SHIELD = {"max_risk": 0, "shield": "lookahead"}
PLACE = ContextVar("place", default=0)
UNSET = ContextVar("unset")


def check_episode(env, bare, action):
    """Ask for one unsafe action throughout. A bare world that takes the same steps must agree."""
    env.reset(seed=0)
    bare.reset(seed=0)
    replaced, over = 0, False
    while not over:
        obs, _, terminated, truncated, info = env.step(action)
        expected = np.ravel(bare.step(info["shield"]["action"])[0]).astype(np.float32)
        assert np.array_equal(obs[: len(expected)], expected)
        replaced += info["shield"]["replaced"]
        over = terminated or truncated
    assert info["constraint"]["episode"]["satisfied"]
    assert replaced > 0


def test_mujocos_pendulum_stays_up():
    pytest.importorskip("mujoco")

    def balance(obs, rng):
        return np.clip([np.dot([0.3, 6, 0.5, 1], obs[:4])], -3, 3).astype(np.float32)

    name = "InvertedPendulum-v5"
    env = rw.make_env(name, rules="G(abs(obs[1]) < 0.2)", max_steps=30, backup=balance, **SHIELD)
    check_episode(env, gymnasium.make(name), np.array([3], np.float32))


def test_a_car_on_the_highway_does_not_crash():
    pytest.importorskip("highway_env")
    config = {"vehicles_count": 6, "vehicles_density": 2}
    world = gymnasium.make("highway-fast-v0", config=config)
    env = rw.make_env(
        world,
        label_fn=lambda obs: {"crash"} if world.unwrapped.vehicle.crashed else set(),
        propositions=["crash"],
        rules="G !crash",
        max_steps=8,
        backup=lambda obs, rng: 4,  # Slow down.
        **SHIELD,
    )
    check_episode(env, gymnasium.make("highway-fast-v0", config=config), 3)


class InContext(gymnasium.Env):
    """Its code names what highway-env's does: a type hint and a context variable."""

    observation_space = gymnasium.spaces.Discrete(9)
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, place):
        self.place = place

    def reset(self, *, seed=None, options=None):
        assert not isinstance(seed, Mapping)
        self.place.set(0)
        return 0, {}

    def step(self, action):
        self.place.set(self.place.get() + int(action))
        return self.place.get(), 0.0, False, False, {}


def test_state_in_a_context_variable_is_put_back():
    env = rw.make_env(InContext(PLACE), rules="G(obs < 3)", max_steps=5, **SHIELD)
    env.reset(seed=0)
    assert [env.step(1)[0][0] for _ in range(5)] == [1, 2, 2, 2, 2]


def test_a_context_variable_with_no_value_is_refused_by_name():
    with pytest.raises(rw.NotExactError, match="'place' holds a ContextVar"):
        rw.make_env(InContext(UNSET), rules="G(obs < 3)", max_steps=5, **SHIELD)
