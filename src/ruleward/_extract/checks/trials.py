"""Whether a world may be stepped on trial. One that has a shield may be a real plant."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_SHIELDED = ContextVar("shielded", default=False)


@contextmanager
def under_shield(shielded: bool = True) -> Iterator[None]:
    """Read worlds as having a shield, or as about to get one, so that no step goes round it."""
    token = _SHIELDED.set(shielded or _SHIELDED.get())
    try:
        yield
    finally:
        _SHIELDED.reset(token)


def may_step_freely() -> bool:
    """Return whether a check may take any action in the world that is being read."""
    return not _SHIELDED.get()
