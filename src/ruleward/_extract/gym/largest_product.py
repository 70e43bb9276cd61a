"""A product of sets, one for each dimension, that lies inside a set of joint actions.

Whoever picks each dimension by itself, as MaskablePPO or the members of a team do, can only be
told a product. Inside the allowed set, every combination of such picks is allowed.

Finding the largest is NP-hard, since in two dimensions it is the maximum edge biclique. So this is
branch and bound with a fixed effort. A product that holds a forbidden action must lose one of that
action's values, which gives the branches. The allowed actions that it holds give the bound.
"""

import math

import numpy as np

from ruleward._arrays import Mask

_MOST_BRANCHINGS = 200
"""How often the search branches once it has an answer. Small sets are searched to the end."""
_MOST_ENTRIES = 2**17
"""A bound on those branchings times the number of joint actions, since each reads them all."""

Sides = list[Mask]
"""For each dimension, the values that a product holds."""


def largest_product(allowed: Mask) -> Sides:
    """Return a product inside `allowed`, which has an axis for each dimension.

    It depends on `allowed` alone, is empty only if that is, and no value can be added to it.
    A set that is a product is returned whole.

    >>> [side.tolist() for side in largest_product(np.array([[1, 1, 1], [1, 1, 0]], bool))]
    [[True, True], [True, True, False]]
    """
    best = [np.zeros(size, np.bool_) for size in allowed.shape]
    best_size = 0
    branchings = 0
    most_branchings = min(_MOST_BRANCHINGS, _MOST_ENTRIES // allowed.size + 1)
    waiting = [allowed]  # Each is the part of `allowed` that lies inside some product.
    while waiting and branchings < most_branchings:
        kept = waiting.pop()
        size = int(np.count_nonzero(kept))
        if size <= best_size:
            continue
        sides = sides_of(kept)
        forbidden = product_of(sides) & ~kept
        if not forbidden.any():
            best = sides
            best_size = size
            continue
        if best_size:
            branchings += 1
        action = np.unravel_index(forbidden.argmax(), allowed.shape)
        branches = [_without(kept, axis, int(value)) for axis, value in enumerate(action)]
        waiting.extend(sorted(branches, key=np.count_nonzero))  # The fullest is tried first.
    if best_size:
        _widen(best, allowed)
    return best


def product_of(sides: Sides) -> Mask:
    """Return the joint actions of a product, with an axis for each dimension."""
    joint = np.ones(1, np.bool_)
    for side in reversed(sides):
        joint = np.logical_and.outer(side, joint).ravel()
    return joint.reshape([len(side) for side in sides])


def sides_of(joint: Mask) -> Sides:
    """Return the least product that holds all of `joint`."""
    return [_values_in(joint, axis) for axis in range(joint.ndim)]


def _values_in(joint: Mask, axis: int) -> Mask:
    """Return which values of one dimension occur in `joint`."""
    return np.asarray(_by_value(joint, axis).any(axis=(0, 2)))


def _by_value(joint: Mask, axis: int) -> Mask:
    """Return `joint` as (the earlier dimensions, this one, the later ones)."""
    return joint.reshape(math.prod(joint.shape[:axis]), joint.shape[axis], -1)


def _without(joint: Mask, axis: int, value: int) -> Mask:
    rest = joint.copy()
    _by_value(rest, axis)[:, value] = False
    return rest


def _widen(sides: Sides, allowed: Mask) -> None:
    """Add each value that is allowed with all combinations of the other dimensions' values."""
    for axis, size in enumerate(allowed.shape):
        sides[axis] = np.ones(size, np.bool_)
        forbidden = product_of(sides) & ~allowed
        sides[axis] = ~_values_in(forbidden, axis)
