"""The kernels' generator, xoshiro256+ (Blackman and Vigna, 2021). Its state is uint64[4]."""

import math
from typing import Any

import numpy as np

from ruleward._jit import leaf


def new_rng(generator: np.random.Generator, *shape: int) -> Any:
    """Return a state, or an array of this `shape` of them, seeded from a NumPy generator."""
    return generator.integers(1, 2**64, size=(*shape, 4), dtype=np.uint64)


@leaf
def uniform(rng: Any) -> float:
    """Return a number in [0, 1), and advance `rng`."""
    word = rng[0] + rng[3]
    shifted = rng[1] << np.uint64(17)
    rng[2] ^= rng[0]
    rng[3] ^= rng[1]
    rng[1] ^= rng[2]
    rng[0] ^= rng[3]
    rng[2] ^= shifted
    rng[3] = (rng[3] << np.uint64(45)) | (rng[3] >> np.uint64(19))
    return float(np.int64(word >> np.uint64(11))) * 2.0**-53  # The low bits are the weak ones.


@leaf
def normals(rng: Any) -> tuple[float, float]:
    """Return two independent standard normal numbers, by Marsaglia's polar method."""
    while True:
        x = 2.0 * uniform(rng) - 1.0
        y = 2.0 * uniform(rng) - 1.0
        square = x * x + y * y
        if 0.0 < square < 1.0:
            scale = math.sqrt(-2.0 * math.log(square) / square)
            return x * scale, y * scale
