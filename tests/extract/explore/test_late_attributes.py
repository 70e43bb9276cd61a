"""What a world makes after its `__init__` is explored, or refused with advice that works."""

import weakref
from functools import cached_property

import gymnasium as gym
import pytest
from explorable import Corridor, risk_of_advancing

import ruleward as rw


class Helped(Corridor):
    def reset(self, *, seed=None, options=None):
        self.helpers = [weakref.ref(self)]
        return super().reset(seed=seed)


def test_a_weak_reference_to_the_world_is_followed():
    assert risk_of_advancing(Helped(lambda env: env.helpers[0]().cell == 30)) == 1


def test_a_weak_reference_to_anything_else_is_refused():
    held = {1}
    with pytest.raises(rw.NotExactError, match="'link' holds a ReferenceType"):
        rw.Explored(Corridor(lambda env: env.link(), link=weakref.ref(held)))


class Caching(Corridor):
    @cached_property
    def holes(self):
        return [30]


def test_a_cached_property_must_be_read_first():
    world = Caching(lambda env: env.cell in env.holes)
    with pytest.raises(rw.NotExactError, match="cached property 'holes'"):
        rw.Explored(world)
    assert world.holes == [30]
    assert risk_of_advancing(world) == 1


def lake():
    return gym.make("FrozenLake-v1", is_slippery=False).unwrapped


class Holding(Corridor):
    def reset(self, *, seed=None, options=None):
        self.lake = self.lake or lake()
        self.lake.reset()
        return super().reset(seed=seed)


class HoldingLater(Holding):
    lake = None


def far(env):
    return env.lake.step(0)[0] == 0


def test_an_inner_environment_may_fill_an_attribute():
    assert risk_of_advancing(Holding(far, lake=None)) == 1


def test_an_inner_environment_in_a_new_attribute_must_be_made_first():
    with pytest.raises(rw.NotExactError, match="'lake' holds an environment that a reset"):
        rw.Explored(HoldingLater(far))
    assert risk_of_advancing(HoldingLater(far, lake=lake())) == 1


def test_the_seed_of_an_inner_environment_is_not_guessed():
    with pytest.raises(rw.NotExactError, match="inner environment's seed"):
        rw.Explored(Holding(lambda env: env.lake.np_random_seed == 3, lake=None))
