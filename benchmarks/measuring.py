"""Timing several contenders in turn, so that each ratio comes from one run on one machine."""

import multiprocessing
import os
import resource
import signal
import statistics
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

# Otherwise a small warm-up would run as Python, and leave the compiling to the timed call.
os.environ["RULEWARD_COMPILE_AT_ONCE"] = "1"


class Row(NamedTuple):
    """One line of the table of results."""

    work: str
    ours: str
    other: str
    ratio: str
    target: str
    note: str = ""


class DisagreementError(Exception):
    """Two sides gave different answers, so their times cannot be compared."""


def require(agreed: bool, found: str) -> None:
    """Stop a comparison whose sides disagree."""
    if not agreed:
        raise DisagreementError(found)


def seconds(work: Callable[[], object]) -> float:
    """Return how long one call takes."""
    return timed(work)[0]


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    """Return how long one call takes, and its result."""
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


def capped(work: Callable[[], Any], cap: int) -> tuple[float, Any]:
    """Time a call inside `alone`, whose process ends if it takes `cap` seconds."""
    signal.alarm(cap)  # Unhandled, it stops compiled code too.
    try:
        return timed(work)
    finally:
        signal.alarm(0)


def peak_megabytes() -> float:
    """Return the most memory that this process has held."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def alone(work: Callable[..., Any], *arguments: object) -> Any:
    """Call a function in a process of its own. Raise `TimeoutError` if `capped` ends it."""
    # On Linux, a process that is spawned instead would inherit this one's peak of memory.
    context = multiprocessing.get_context("forkserver")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_answer, args=(sender, work, arguments))
    process.start()
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        process.join()
        kind = TimeoutError if process.exitcode == -signal.SIGALRM else ChildProcessError
        raise kind(f"{work.__name__}{arguments} ended with {process.exitcode}") from None
    finally:
        process.join()


def _answer(sender: Connection, work: Callable[..., Any], arguments: tuple[object, ...]) -> None:
    sender.send(work(*arguments))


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
    return spread(quotients(above, below))


def quotients(above: list[float], below: list[float]) -> list[float]:
    """Return the round-by-round ratios of two contenders."""
    return [a / b for a, b in zip(above, below, strict=True)]


def at_least(figures: list[float], target: float) -> str:
    """Write a target, and whether the median reaches it."""
    return verdict(f"{target:,} or more", statistics.median(figures) >= target)


def at_most(figures: list[float], target: float) -> str:
    """Write a ceiling, and whether the median stays under it."""
    return verdict(f"{target:,} or less", statistics.median(figures) <= target)


def verdict(target: str, met: bool) -> str:
    """Write a target, and whether it is met."""
    return f"{target}: {'met' if met else '**missed**'}"


def faster(work: str, speeds: dict[str, list[float]], target: float, note: str) -> Row:
    """Return the row for two contenders' steps a second, of which Ruleward's come first."""
    (_, ours), (peer, theirs) = speeds.items()
    ratios = quotients(ours, theirs)
    sides = f"{spread(ours)} steps/s", f"{peer} {spread(theirs)}"
    return Row(work, *sides, spread(ratios), at_least(ratios, target), note)
