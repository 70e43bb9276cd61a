"""Running kernels side by side. They release the GIL, so plain threads will do.

No thread outlives the call that needs it, which keeps forking safe. Callers divide their work so
that no result depends on the number of threads.
"""

import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

from ruleward._errors import InputError

Result = TypeVar("Result")
Runner = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]
"""Calls a function on each item, and returns the results in order."""

_MOST = 8  # Memory is the bottleneck well before that.
_NAME = "ruleward-kernels"
_SPAN = 50_000  # Fewer states are not worth a thread.
_CGROUP = Path("/sys/fs/cgroup")


def thread_count() -> int:
    """Return how many threads may run. The workers of a sweep have these variables set to 1."""
    for name in "NUMBA_NUM_THREADS", "OMP_NUM_THREADS":
        given = os.environ.get(name, "").partition(",")[0].strip()
        if given:
            if not given.isdecimal():
                raise InputError(f"{name} must be a number of threads, not {given!r}.")
            return min(max(int(given), 1), _MOST)
    cores = os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    return min(cores, _quota(_CGROUP), _MOST)


@cache
def _quota(cgroup: Path) -> int:
    """Return how many cores a container may keep busy. Importing joblib to ask takes 0.1 s."""
    for files in ["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]:
        with suppress(OSError, ValueError):  # With no quota, the first has "max" and the second -1.
            text = " ".join((cgroup / name).read_text("ascii") for name in files)
            quota, period = map(int, text.split())
            if quota > 0 and period > 0:
                return math.ceil(quota / period)
    return _MOST


@contextmanager
def threads() -> Iterator[Runner]:
    """Yield a `Runner`. It starts threads when it first gets several items, and keeps them."""
    pools: list[ThreadPoolExecutor] = []
    count = cache(thread_count)

    def run(work: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        if len(items) <= 1:
            return list(map(work, items))
        if count() == 1:
            return list(map(work, items))
        if not pools:
            pools.append(ThreadPoolExecutor(count(), _NAME))
        if len(items) > count():
            return list(pools[0].map(work, items))
        others = pools[0].map(work, items[1:])  # They start now. This thread need not sleep.
        return [work(items[0]), *others]

    try:
        yield run
    finally:
        for pool in pools:
            pool.shutdown(cancel_futures=True)


def work_is_shared() -> bool:
    """Return whether a `Runner` has threads now."""
    return any(thread.name.startswith(_NAME) for thread in threading.enumerate())


def spans_of(size: int) -> list[tuple[int, int]]:
    """Divide ``range(size)`` into spans that are each worth a thread, as (begin, end)."""
    count = min(size // _SPAN + 1, _MOST)
    return list(pairwise(size * part // count for part in range(count + 1)))


def side_by_side(work: Callable[[Any], Result], items: Sequence[Any]) -> list[Result]:
    """Return `work` for each item."""
    with threads() as run:
        return run(work, items)
