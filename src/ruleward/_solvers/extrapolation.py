"""Anderson's acceleration of an iteration x <- g(x) (Walker and Ni 2011). It proves nothing.

The residual is g(x) - x. From one round to the next, g(x) makes a *step*, which has an *effect* on
the residual. If g is linear, so are the effects, and the mixture of past steps that would best
cancel the latest residual is a problem of least squares. The effects are kept orthonormal, by
Gram and Schmidt's method, so that each one's share is a dot product.
"""

import numpy as np
from numpy import uint32 as index  # An unsigned index spares Numba the test for a negative one.

from ruleward._arrays import Floats
from ruleward._jit import kernel, leaf

_MEMORY = 8  # When so many steps are remembered, they are all forgotten.
_STEPS = 4  # The rows at which the steps begin, and their effects.
_EFFECTS = _STEPS + _MEMORY
VECTORS = _EFFECTS + _MEMORY


@kernel
def extrapolate(vectors: Floats, size: int, remembered: int) -> int:
    """Move a vector with no negative entry towards the fixed point, and return `remembered` anew.

    Args:
        vectors: (VECTORS, at least `size`). Row 0 has g(x), and gets the next x. Row 1 has x, and
            is overwritten. The others are kept from one call to the next.
        size: The entries of a vector.
        remembered: How many steps the other rows hold, or -1 to begin.
    """
    values = vectors[0]
    residual = vectors[1]
    last_values = vectors[2]
    last_residual = vectors[3]
    new = max(remembered, 0) % _MEMORY
    step = vectors[_STEPS + new]
    effect = vectors[_EFFECTS + new]
    for at in range(size):
        residual[at] = values[at] - residual[at]
    if remembered >= 0:
        for at in range(size):
            step[at] = values[at] - last_values[at]
            effect[at] = residual[at] - last_residual[at]
    for at in range(size):
        last_values[at] = values[at]
        last_residual[at] = residual[at]
    if remembered < 0:
        return 0
    negligible = 1e-16 * (_dot(effect, effect, size) + _dot(residual, residual, size))
    for old in range(new):
        share = _dot(effect, vectors[_EFFECTS + old], size)
        _add(effect, -share, vectors[_EFFECTS + old], size)
        _add(step, -share, vectors[_STEPS + old], size)
    square = _dot(effect, effect, size)
    if not square > negligible:  # What is left of the effect is rounding.
        return 0
    scale = 1 / np.sqrt(square)
    for at in range(size):
        effect[at] *= scale
        step[at] *= scale
    for old in range(new + 1):
        share = _dot(residual, vectors[_EFFECTS + old], size)
        _add(values, -share, vectors[_STEPS + old], size)
    advance = 0.0  # How far the next x lies from this one, in the direction of the residual.
    for at in range(size):
        values[at] = max(values[at], 0.0)
        advance += (values[at] - last_values[at] + residual[at]) * residual[at]
    # While a cheap loop looks best, values rise without slowing, and the fit would undo that.
    if not advance > 0:
        for at in range(size):
            values[at] = last_values[at]
    return new + 1


@leaf
def _dot(one: Floats, other: Floats, size: int) -> float:
    """Return a dot product. Two sums are twice as quick, as neither waits for the other."""
    even = odd = 0.0
    for at in range(0, size - 1, 2):
        even += one[index(at)] * other[index(at)]
        odd += one[index(at + 1)] * other[index(at + 1)]
    if size % 2:
        even += one[size - 1] * other[size - 1]
    return even + odd


@leaf
def _add(to: Floats, factor: float, other: Floats, size: int) -> None:
    for at in range(size):
        to[at] += factor * other[at]
