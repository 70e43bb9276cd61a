"""Discrete spaces counted from 0, as Stable-Baselines3 takes them to be whatever their start."""

from typing import Any

import numpy as np
from gymnasium import spaces

Space = spaces.Space[Any]


def from_zero(space: Space) -> Space:
    """Return `space` with each of its discrete parts starting at 0."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, from_zero(part)) for key, part in space.items()])
    if isinstance(space, spaces.Discrete) and space.start:
        return spaces.Discrete(space.n)
    if isinstance(space, spaces.MultiDiscrete) and space.start.any():
        return spaces.MultiDiscrete(space.nvec)
    return space


def counted_from_zero(value: Any, space: Space) -> Any:
    """Return a value in `space`, or a batch of them, as it is in ``from_zero(space)``."""
    if isinstance(space, spaces.Dict):
        return {key: counted_from_zero(value[key], part) for key, part in space.items()}
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return np.subtract(value, space.start, dtype=np.int64)
    return value


def counted_from_start(action: Any, space: Space) -> Any:
    """Return an action in ``from_zero(space)``, or a batch of them, as it is in `space`."""
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return np.add(action, space.start)
    return action
