"""Sampling a Box of whole numbers. Its own `sample` holds real draws in an array of floats."""

import math
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from ruleward._extract.explore.lazy.draw import clipped, converted
from ruleward._extract.explore.lazy.drawn_array import array_of


def sample_whole_numbers(space: Box) -> Any:
    """Return a draw with the distribution of ``space.sample()``, from the space's stand-in."""
    generator = space.np_random
    entries = np.empty(space.shape, object)
    for at in np.ndindex(space.shape):
        low = int(space.low[at])
        high = int(space.high[at])
        if space.bounded_below[at] and space.bounded_above[at]:
            whole = int(generator.integers(high - low + 1)) + low
        elif space.bounded_below[at]:
            whole = math.floor(generator.exponential()) + low
        elif space.bounded_above[at]:
            whole = math.floor(-generator.exponential()) + high + 1
        else:
            whole = math.floor(generator.normal())
        if space.dtype.itemsize < 4:  # Without a bound, it may reach the end of so narrow a type.
            whole = clipped(whole, low, high)
        entries[at] = converted(whole, space.dtype.type)
    return array_of(entries, space.dtype)
