"""Keeping Ctrl-C out of the short critical sections that must not be cut in two."""

import math
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from ruleward._free_memory import OutOfMemoryError

# Long enough to put away what was learnt. It is finite since users' code may swallow the first
# Ctrl-C, or hang while closing, and must then still be stoppable.
_REPEAT_SECONDS = 5.0


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold Ctrl-C back until the block ends."""
    held: list[Callable[[], object]] = []
    with _intercepted(held.append):
        yield
    if held:
        held[0]()


@contextmanager
def interrupted_once() -> Iterator[None]:
    """Let Ctrl-C stop the block, and drop quick repeats, which would cut its clearing up short."""
    stopped = -math.inf

    def receive(deliver: Callable[[], object]) -> None:
        nonlocal stopped
        if monotonic() - stopped >= _REPEAT_SECONDS:
            stopped = monotonic()
            deliver()
            stopped = -math.inf  # The program's own handler raised nothing, so nothing is stopping.

    with _intercepted(receive):
        yield


@contextmanager
def carrying(agent: object) -> Iterator[None]:
    """Make the Ctrl-C or the lack of memory that ends the block carry `agent`, as ``agent``."""
    try:
        with interrupted_once():
            yield
    except (KeyboardInterrupt, OutOfMemoryError) as stop:
        stop.agent = agent  # type: ignore[union-attr]
        raise


@contextmanager
def _intercepted(receive: Callable[[Callable[[], object]], None]) -> Iterator[None]:
    """On Ctrl-C, call `receive` with a function that hands it on to the earlier handler."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    try:
        signal.signal(signal.SIGINT, lambda *received: receive(lambda: handler(*received)))
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
