"""Signs of life on standard error, for work that turns out to be long, and only on a terminal."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from ruleward._interrupts import uninterrupted

_QUIET_SECONDS = 0.5


def _on_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


@cache
def say_once(message: str) -> None:
    """Explain a wait whose length is not known."""
    if _on_terminal():
        print(message, file=sys.stderr, flush=True)


@contextmanager
def progress_bar(title: str, total: int, unit: str) -> Iterator[Callable[..., None]]:
    """Yield a function to call with the amount done so far, and with the total if it has grown."""
    if not _on_terminal():
        yield lambda done, total=None: None
        return
    from rich import console, progress

    bar = progress.Progress(
        title,
        progress.BarColumn(),
        f"{{task.completed:,}} of {{task.total:,}} {unit}",
        progress.TimeRemainingColumn(),
        console=console.Console(stderr=True),
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
    )
    task = bar.add_task(title, total=total)
    began = time.monotonic()

    def show(done: int, total: int | None = None) -> None:
        bar.update(task, completed=done, total=total)
        if time.monotonic() - began > _QUIET_SECONDS:
            with uninterrupted():
                bar.start()
                bar.refresh()

    try:
        yield show
    finally:
        if bar.live.is_started:
            bar.stop()
