"""How many steps a run needed, and the median of many such counts."""

import math
from collections.abc import Sequence

import numpy as np

from ruleward._experiments.result import Result

_SHORTFALL = 0.05  # The 95% of `steps_to_95`.
_RESAMPLES = 10_000
_TAIL = 0.025  # Each side of a 95% interval.
_DRAWS_AT_ONCE = 2_000_000  # 16 MB of resamples, however many runs there are.


def steps_to_95(result: Result) -> float | None:
    """Return the steps until the greedy policy was first proven worth 95% of the optimum.

    That is, within 5% of the optimum's size, which also suits a negative one. The count is infinite
    if that never happened, and None if there is no exact check to tell.
    """
    if result.value is None or result.optimum is None:
        return None
    best = result.optimum.high
    if result.uncertain:  # The upper end needs nature's help, so the guarantees are compared.
        best = result.optimum.low
        if best == -math.inf:  # Every policy would reach it at once.
            return math.inf
    target = best if math.isinf(best) else best - _SHORTFALL * abs(best)
    checks = [(point.steps, point.value) for point in result.curve or ()]
    checks.append((result.steps, result.value))
    return next((steps for steps, value in checks if value.low >= target), math.inf)


def spacing(result: Result, steps: float) -> int:
    """Return the distance between a run's checkpoint at `steps` and the one before it."""
    checks = [0, *(point.steps for point in result.curve or ()), result.steps]
    after = min((each for each in checks if each >= steps), default=result.steps)
    return after - max((each for each in checks if each < after), default=0)


def median_interval(counts: Sequence[float]) -> tuple[float, float, float]:
    """Return the median, and the ends of its 95% percentile bootstrap interval (Efron 1979).

    Counts may be infinite. The same counts, in any order, give the same interval.

    >>> median_interval([3, 1, math.inf])
    (3.0, 1.0, inf)
    """
    sample = np.sort(np.array(counts, np.float64))
    rng = np.random.default_rng(0)
    if sample[0] == sample[-1]:
        return (float(sample[0]),) * 3
    rows = max(_DRAWS_AT_ONCE // sample.size, 1)
    batches = [min(rows, _RESAMPLES - done) for done in range(0, _RESAMPLES, rows)]
    medians = np.concatenate(
        [np.median(rng.choice(sample, (size, sample.size)), axis=1) for size in batches]
    )
    # Interpolating between a finite and an infinite median would give no number.
    low = np.quantile(medians, _TAIL, method="lower")
    high = np.quantile(medians, 1 - _TAIL, method="higher")
    return float(np.median(sample)), float(low), float(high)
