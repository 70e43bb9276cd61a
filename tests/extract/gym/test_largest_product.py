"""Products inside sets of joint actions, against trying them all."""

import itertools

import numpy as np
import pytest
from gymnasium.spaces import MultiBinary, MultiDiscrete

from ruleward._extract.gym.actions import Actions
from ruleward._extract.gym.largest_product import largest_product


def inside(sides, allowed):
    return allowed[np.ix_(*sides)].all()


def size(sides):
    return np.prod([side.sum() for side in sides])


@pytest.mark.parametrize("shape", [(4,), (3, 3), (2, 1, 4), (2, 2, 2)])
def test_it_is_the_largest_in_a_small_set(shape):
    subsets = [list(map(np.array, itertools.product([False, True], repeat=n))) for n in shape]
    rng = np.random.default_rng(0)
    for share in np.linspace(0, 1, 30):
        allowed = rng.random(shape) < share
        found = largest_product(allowed)
        assert inside(found, allowed)
        best = max(size(each) for each in itertools.product(*subsets) if inside(each, allowed))
        assert size(found) == best


@pytest.mark.parametrize("shape", [(5, 5, 5, 5), (30, 30), (2,) * 10])
@pytest.mark.parametrize("share", [0.3, 0.95])
def test_nothing_can_be_added_in_a_large_set(shape, share):
    allowed = np.random.default_rng(0).random(shape) < share
    found = largest_product(allowed)
    assert size(found) > 0
    assert inside(found, allowed)
    for side in found:
        for value in np.flatnonzero(~side):
            side[value] = True
            assert not inside(found, allowed)
            side[value] = False


def test_advice_keeps_its_form():
    allowed = np.array([1, 1, 1, 0, 1, 1], bool)
    actions = Actions.of(MultiDiscrete([2, 3]))
    advice = np.array([1, 1], np.int8), np.array([1, 1, 0], np.int8)
    first, second = actions.narrowed(advice, allowed)
    assert first.dtype == second.dtype == np.int8
    assert size([first, second]) == 2
    assert inside([first > 0, second > 0], allowed.reshape(2, 3))
    assert actions.narrowed([1] * 5, allowed) == [1, 1, 0, 1, 1]
    bits = Actions.of(MultiBinary(2))
    assert bits.narrowed(np.array([2, 2], np.int8), np.arange(4) > 1).tolist() == [1, 2]
