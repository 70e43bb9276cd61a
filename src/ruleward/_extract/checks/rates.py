"""Whether counted outcomes are implausible for every world in a set, which may be a single one.

Both tests hold even if nature picks another distribution of the set at each step.
"""

import math

import numpy as np

from ruleward._arrays import Floats

_SURPRISE = -math.log(1e-10)  # A false alarm has that probability, for each test.
_ROUNDS = 200


def is_implausible(hits: int, total: int, low: float, high: float) -> bool:
    """Return whether Chernoff's bound, exp(-total * KL divergence), all but rules out a range."""
    if not total:
        return False
    chance = min(max(hits / total, low), high)  # The rate in the range that explains it best.
    pairs = ((hits, chance), (total - hits, 1 - chance))
    divergence = sum(n * math.log(n / total / max(p, 1e-9)) for n, p in pairs if n)
    return divergence > _SURPRISE


def fits_no_mixture(counts: Floats, corners: Floats) -> bool:
    """Return whether `counts`, (outcomes,), all but rule out each mixture of `corners`.

    This sees what the range of each outcome cannot, such as slips that favour one side.

    Take the frequencies q, any distribution p, and the largest mean c of q / p under a corner. The
    product of q / (c p) over the steps has a mean of at most 1 whatever nature does, so by Markov's
    inequality it is seldom large. A union bound covers every q that so many steps could give. Any p
    is sound, and the likeliest mixture is sharpest.

    Args:
        counts: How often each outcome came.
        corners: (corners, outcomes). Each outcome that came is possible under one of them.
    """
    total = counts.sum()
    threshold = _SURPRISE + (len(counts) - 1) * math.log(total + 1)
    came = counts > 0
    frequency = counts[came] / total
    corners = corners[:, came]
    shares = np.full(len(corners), 1 / len(corners))
    for _ in range(_ROUNDS):  # Expectation maximisation.
        ratio = frequency / (shares @ corners)
        means = corners @ ratio
        surprise = total * (frequency @ np.log(ratio))
        if surprise <= threshold:  # This mixture explains the counts.
            return False
        if surprise - total * math.log(means.max()) > threshold:
            return True
        shares *= means
    return False
