"""Timing several contenders in turn, so that each ratio comes from one run on one machine."""

import statistics
import time
from collections.abc import Callable


def seconds(work: Callable[[], object]) -> float:
    """Return how long one call takes."""
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def rounds(contenders: dict[str, Callable[[], float]], repeats: int = 5) -> dict[str, list[float]]:
    """Call each contender once a round, and collect the figures that they return."""
    found: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(repeats):
        for name, measure in contenders.items():
            found[name].append(measure())
    return found


def speed(work: Callable[[int], object], steps: int) -> Callable[[], float]:
    """Return a contender that measures steps a second."""
    return lambda: steps / seconds(lambda: work(steps))


def spread(figures: list[float]) -> str:
    """Write the median, with the least and the largest."""
    middle, low, high = statistics.median(figures), min(figures), max(figures)
    digits = ",.0f" if middle >= 100 else ".3g"
    return f"{middle:{digits}} ({low:{digits}} to {high:{digits}})"


def ratio(above: list[float], below: list[float]) -> str:
    """Write the round-by-round ratios of two contenders."""
    return spread([a / b for a, b in zip(above, below, strict=True)])
