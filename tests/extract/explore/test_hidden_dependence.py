"""Hazards that random play does not meet, and that a careless copy of the state would lose."""

import gymnasium as gym
import numpy as np
import pytest
from explorable import Corridor, risk_of_advancing

import ruleward as rw


class Fuelled(Corridor):
    """Burns a unit of fuel on each step. `fill` says how much a reset gives."""

    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        self.fuel = self.fill(self)
        return result

    def step(self, action):
        self.fuel -= self.burn(self)
        return super().step(action)


def fuelled(far, fill=lambda env: 0, burn=lambda env: 1):
    return Fuelled(far, fill=fill, burn=burn)


def can_fall(world, limit, **options):
    env = rw.Explored(gym.wrappers.TimeLimit(world, limit), **options)
    return {"fall"} in env.known_world(rewards=False).model.events.label_sets


@pytest.mark.parametrize("step", [33, 38])
def test_a_counter_that_is_looked_up_is_tried_at_every_step(step):
    world = fuelled(lambda env: env.fuel in {-step})
    assert can_fall(world, 40)
    with pytest.raises(rw.NotExactError, match="depends on 'fuel'"):
        can_fall(world, 40, ignore="fuel")


@pytest.mark.parametrize(
    "world",
    [
        fuelled(lambda env: env.fuel == 869, lambda env: 900 * (env.np_random.random() < 1e-6)),
        fuelled(lambda env: env.fuel == 469, lambda env: 500 * int(env.np_random.integers(8))),
        fuelled(lambda env: env.fuel < -999, burn=lambda env: 1 + 999 * (-env.fuel // 30)),
    ],
    ids=["a rare start", "a random start", "speeding up"],
)
def test_a_number_that_only_seems_to_count_the_steps_is_not_left_out(world, monkeypatch):
    monkeypatch.setattr(rw.limits, "explored_states", 1000)
    with pytest.raises(rw.LimitError, match="'fuel' has the most values"):
        risk_of_advancing(world)


def test_a_counter_that_is_read_with_no_time_limit_is_not_left_out_unasked(monkeypatch):
    monkeypatch.setattr(rw.limits, "explored_states", 1000)
    with pytest.raises(rw.LimitError, match="'fuel' has the most values"):
        rw.Explored(fuelled(lambda env: env.fuel == -5000))
    assert rw.Explored(fuelled(lambda env: False)).known_world(rewards=True).model.n_states == 32


def test_a_variable_is_not_left_out_for_having_a_counter_s_name():
    class Refuelling(gym.Wrapper):
        def reset(self, **options):
            self.fuel = "low"
            return self.env.reset(**options)

        def step(self, action):
            result = self.env.step(action)
            self.fuel = "full" if result[0] == 30 else self.fuel
            return result

    env = rw.Explored(Refuelling(fuelled(lambda env: False)))
    assert env.known_world(rewards=True).model.n_states == 31 + 32 - 1


class Layered(Corridor):
    """Lights a fire in cell 29 through one array, and meets it in cell 30 through another."""

    def reset(self, *, seed=None, options=None):
        self.lit[...] = 0
        return super().reset(seed=seed)

    def step(self, action):
        self.lit[...] = self.cell in (0, 29) or (self.cell == 30 and self.lit.any())
        return super().step(action)


@pytest.mark.parametrize(
    "views",
    [
        lambda layers: (layers[1], layers),
        lambda layers: (layers, layers[:, ::-1]),
        lambda layers: (layers[1, 1:], layers.T[2]),
    ],
)
def test_arrays_that_share_their_memory_still_do(views):
    lit, seen = views(np.zeros((2, 3)))
    world = Layered(lambda env: env.seen.any(), lit=lit, seen=seen)
    assert can_fall(world, 40)
    assert world.lit is lit
    assert world.seen is seen


def test_a_row_of_a_constant_table_still_writes_to_it():
    class Marking(Corridor):
        def reset(self, *, seed=None, options=None):
            self.table[:], self.row = 0, self.table[0]
            return super().reset(seed=seed)

        def step(self, action):
            self.row[0] = self.cell == 29 or self.row[0]
            self.row = self.table[int(self.cell == 28)]
            return super().step(action)

    world = Marking(lambda env: env.table[1, 0], table=np.zeros(4).reshape(2, 2))
    assert risk_of_advancing(world) == 1


@pytest.mark.parametrize(
    "far",
    [
        lambda env: isinstance(env.np_random.random(), float),
        lambda env: np.isscalar(env.np_random.uniform(1, 2)),
        lambda env: isinstance(env.fuel, int) and not isinstance(env.fuel / 2, int),
        lambda env: env.fuel * 0 + 0.5 > env.np_random.random(),
    ],
)
def test_a_draw_or_a_counter_passes_for_an_ordinary_number(far):
    assert can_fall(fuelled(far), 40)
