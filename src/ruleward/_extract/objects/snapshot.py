"""Saving objects, and later making the very same objects as they were."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from ruleward._extract.objects.chance import GLOBALS
from ruleward._extract.objects.object_kinds import Kind, kind_of
from ruleward._interrupts import uninterrupted


class Snapshot:
    """The state of some objects and variables, which can be restored any number of times.

    A copy would not do: a label function may read the very object that the user holds, or a list
    inside it.

    Args:
        objects: Each is saved without what it holds. To save that too, `add` a walk.
    """

    def __init__(self, objects: Iterable[Any] = ()) -> None:
        self._saved: list[tuple[Callable[[Any, Any], None], Any, Any]] = []
        for value in objects:
            made: type = type(value)
            self.save(value, kind_of(made))

    def save(self, value: Any, kind: type[Kind]) -> None:
        """Save one more object or variable."""
        saved = kind.save(value)
        if saved is not None:
            self._saved.append((kind.put_back, value, saved))

    def add(self, walked: Iterable[tuple[Any, type[Kind]]]) -> None:
        """Save all that a walk yields."""
        for value, kind in walked:
            self.save(value, kind)

    def restore(self) -> None:
        """Put everything back, in place."""
        for put_back, value, saved in self._saved:
            put_back(value, saved)

    @contextmanager
    def restored_afterwards(self) -> Iterator[None]:
        """Restore it and the global generators when the block ends, even if that is interrupted."""
        generators = Snapshot(GLOBALS.values())
        try:
            yield
        finally:
            with uninterrupted():
                generators.restore()
                self.restore()
