"""The distributions of draws, each by both of its tails, so that neither is lost to rounding.

A count is the whole part of a real draw. Its law is only asked about whole numbers, at which
``below(k)`` is the probability of a count under k.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple, SupportsFloat

from scipy import special

LEAST = 5e-324
"""The probability of whatever is possible, but too rare for a float."""


class Law(NamedTuple):
    """A distribution on the numbers from `low` to `high`, all parts of which are possible.

    Attributes:
        below: The probability of a draw below a number that lies strictly between the ends.
        above: The probability of any other draw.
        low: The lower end, which may be infinite.
        high: The upper end, likewise.
    """

    below: Callable[[float], SupportsFloat]
    above: Callable[[float], SupportsFloat]
    low: float = -math.inf
    high: float = math.inf

    def mass(self, start: float, end: float) -> float:
        """Return the probability of a draw from `start` to `end`, which is never 0."""
        if self is UNIFORM:
            return end - start
        below_start, above_start = _tails(self, start)
        below_end, above_end = _tails(self, end)
        # The difference of two numbers near 1 would lose a small probability.
        if above_start < below_end:
            return max(above_start - above_end, LEAST)
        return max(below_end - below_start, LEAST)


@lru_cache(2**14)
def _tails(law: Law, point: float) -> tuple[float, float]:
    if point <= law.low:
        return 0.0, 1.0
    if point >= law.high:
        return 1.0, 0.0
    return float(law.below(point)), float(law.above(point))


def _symmetric(below: Callable[[float], float]) -> Law:
    return Law(below, lambda x: below(-x))


def _laplace_below(x: float) -> float:
    if x < 0:
        return math.exp(x) / 2
    return 1 - math.exp(-x) / 2


def _gumbel_rate(x: float) -> float:
    return math.exp(min(-x, 700))  # Any more would overflow, and change neither tail.


UNIFORM = Law(lambda x: x, lambda x: 1 - x, 0.0, 1.0)
NORMAL = _symmetric(special.ndtr)
LOGISTIC = _symmetric(special.expit)
LAPLACE = _symmetric(_laplace_below)
EXPONENTIAL = Law(lambda x: -math.expm1(-x), lambda x: math.exp(-x), 0.0)
GUMBEL = Law(lambda x: math.exp(-_gumbel_rate(x)), lambda x: -math.expm1(-_gumbel_rate(x)))


@lru_cache(1024)
def gamma(shape: float) -> Law:
    """Return the gamma distribution of scale 1."""
    return Law(lambda x: special.gammainc(shape, x), lambda x: special.gammaincc(shape, x), 0.0)


@lru_cache(1024)
def triangular(mode: float) -> Law:
    """Return the triangular distribution from 0 to 1."""

    def below(x: float) -> float:
        if x <= mode:
            return x * x / mode
        return (x * (2 - x) - mode) / (1 - mode)

    def above(x: float) -> float:
        if x >= mode:
            return (1 - x) ** 2 / (1 - mode)
        return 1 - x * x / mode

    return Law(below, above, 0.0, 1.0)


@lru_cache(1024)
def poisson(mean: float) -> Law:
    """Return the Poisson distribution with a positive `mean`."""
    return Law(lambda k: special.gammaincc(k, mean), lambda k: special.gammainc(k, mean), 0.0)


@lru_cache(1024)
def geometric(p: float) -> Law:
    """Return the law of the number of trials up to the first success, for 0 < `p` < 1."""
    rate = math.log1p(-p)
    return Law(lambda k: -math.expm1((k - 1) * rate), lambda k: math.exp((k - 1) * rate), 1.0)


@lru_cache(1024)
def negative_binomial(n: float, p: float) -> Law:
    """Return the law of the number of failures before `n` successes, for 0 < `p` < 1."""
    return Law(lambda k: special.betainc(n, k, p), lambda k: special.betaincc(n, k, p), 0.0)


@lru_cache(1024)
def binomial(n: int, p: float) -> Law:
    """Return the law of the number of successes in `n` trials, for 0 < `p` < 1."""
    return Law(
        lambda k: special.betaincc(k, n - k + 1, p),
        lambda k: special.betainc(k, n - k + 1, p),
        0.0,
        n + 1.0,
    )


@lru_cache(1024)
def binomial_chances(n: int, p: float) -> list[float]:
    """Return the probability of each number of successes, for 0 < `p` < 1 and a small `n`."""
    return [max(math.comb(n, k) * p**k * (1 - p) ** (n - k), LEAST) for k in range(n + 1)]


@lru_cache(1024)
def hypergeometric_chances(good: int, bad: int, taken: int) -> list[float]:
    """Return the probability of each number of good items among those that are `taken`."""
    total = math.comb(good + bad, taken)
    chances = [0.0] * (min(good, taken) + 1)
    for k in range(max(taken - bad, 0), len(chances)):
        chances[k] = max(math.comb(good, k) * math.comb(bad, taken - k) / total, LEAST)
    return chances
