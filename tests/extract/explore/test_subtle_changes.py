"""Changes that `==` or a pickle would hide are part of the state."""

import itertools
from heapq import heappop as take
from heapq import heappush as put

import numpy as np
import pytest
from explorable import Corridor, risk_of_advancing

import ruleward as rw


class Delayed(Corridor):
    """Calls `start` in a reset, and `change` in cell 29, which random play never reaches."""

    def reset(self, *, seed=None, options=None):
        self.start(self)
        return super().reset(seed=seed)

    def step(self, action):
        if self.cell == 29 and action and self.np_random.random() < 0.25:
            self.change(self)
        return super().step(action)


class Turning(Corridor):
    def reset(self, *, seed=None, options=None):
        self.turns = itertools.cycle([0, 1, 2])
        return super().reset(seed=seed)

    def step(self, action):
        self.turn = next(self.turns)
        return super().step(action)


def test_a_cycle_is_followed_past_its_first_round():
    assert risk_of_advancing(Turning(lambda env: env.turn == 0)) == 1


@pytest.mark.parametrize("is_hard", [False, True])
def test_a_masked_array_keeps_its_mask(is_hard):
    def start(env):
        env.stock = np.ma.array([1, 2], mask=[True, False], hard_mask=is_hard)

    def change(env):
        env.stock[0] = 5

    world = Delayed(lambda env: env.stock.count() == 2, start=start, change=change)
    assert risk_of_advancing(world) == pytest.approx(0 if is_hard else 0.25)


def test_a_masked_array_that_shares_its_entries_is_refused():
    def start(env):
        env.plain = np.zeros(2)
        env.stock = np.ma.array(env.plain, mask=[False, False])

    world = Delayed(lambda env: env.stock[0], start=start, change=lambda env: env.plain.fill(1))
    with pytest.raises(rw.NotExactError, match="'stock' holds a MaskedArray"):
        risk_of_advancing(world)


def queue(padding):
    return {
        "table": dict.fromkeys([*range(2, padding), 0, 1]),
        "start": lambda env: env.table.update({1: env.table.pop(1)}),
        "change": lambda env: env.table.update({0: env.table.pop(0)}),
        "far": lambda env: next(reversed(env.table)) == 0,
    }


def twins(padding):
    first, second = [0], [0]
    return {
        "table": [first, *range(padding), second],
        "start": lambda env: env.table[0] is first or env.table.reverse(),
        "change": lambda env: env.table.reverse(),
        "far": lambda env: env.table[0] is second,
    }


def renamed_heap(padding):
    return {
        "table": [[], *range(padding)],
        "start": lambda env: env.table[0] and take(env.table[0]),
        "change": lambda env: env.table[0] or put(env.table[0], 1),
        "far": lambda env: env.table[0],
    }


def base_method(padding):
    return {
        "table": dict.fromkeys(range(-1, padding), 0),
        "start": lambda env: dict.update(env.table, {-1: 0}),
        "change": lambda env: dict.update(env.table, {-1: 1}),
        "far": lambda env: env.table[-1],
    }


@pytest.mark.parametrize("attributes", [queue, twins])
def test_a_table_that_changes_rarely_is_no_constant(attributes):
    assert risk_of_advancing(Delayed(**attributes(0))) == pytest.approx(0.25)


@pytest.mark.parametrize("attributes", [queue, twins, renamed_heap, base_method])
def test_a_large_table_has_the_states_of_a_small_one(attributes):
    def n_states(padding):
        explored = rw.Explored(Delayed(**attributes(padding)))
        return explored.known_world(rewards=False).model.n_states

    assert n_states(1200) == n_states(0) > 32
