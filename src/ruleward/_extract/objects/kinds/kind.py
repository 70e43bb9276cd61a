"""What each kind of object must say, and the bases that several kinds share."""

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from ruleward._extract.objects.freezing import Freezer, Thawer

PLAIN = frozenset({int, float, str, bool, type(None), bytes, np.int64, np.float64, object})
"""The commonest classes that hold nothing and never change. They skip the table, for speed."""

Classes = tuple[type, ...]


class UnfreezableError(Exception):
    """A value holds an object whose state cannot be read. The argument is that object's type."""


class Keyed:
    """A `value` that is kept as it is, and counts as equal to any other with the same `key`."""

    def __init__(self, key: Hashable, value: Any) -> None:
        self.key = key
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Keyed) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)


class Kind:
    """A row of the table. By default an object holds nothing, and has nothing to save.

    Attributes:
        classes: Their instances, and those of their subclasses, are of this kind.
        has_attributes: Whether it may also keep state in a `__dict__` and in slots.
        is_mutable: Whether it matters, once it is frozen, that two variables hold the same one.
    """

    classes: Classes = ()
    has_attributes = True
    is_mutable = False

    @classmethod
    def matches(cls, candidate: type) -> bool:
        """Return whether the instances of a class are of this kind."""
        return issubclass(candidate, cls.classes)

    @staticmethod
    def contents(value: Any, own: set[str]) -> Iterable[Any]:
        """Return the objects and variables in `value`. The `own` packages are no libraries."""
        return ()

    @staticmethod
    def size(value: Any) -> int:
        """Return the number of entries that `save` copies."""
        return 0

    @staticmethod
    def save(value: Any) -> Any:
        """Return what `put_back` needs, or None if there is nothing. Contents are not copied."""
        return None

    @staticmethod
    def put_back(value: Any, saved: Any) -> None:
        """Make `value` as it was, in place. `saved` can be used again."""
        raise NotImplementedError

    @staticmethod
    def can_restore(candidate: type) -> bool:
        """Return whether the attributes, the contents and `save` are all that an instance has."""
        return True

    @classmethod
    def can_freeze(cls, candidate: type) -> bool:
        """Return whether `freeze` is right for a class. If not, it is frozen as `Pickled`."""
        return candidate in cls.classes

    @staticmethod
    def freeze(freezer: "Freezer", value: Any) -> Hashable:
        """Return a tuple that starts with the kind that thaws it, or else a value to keep."""
        raise NotImplementedError

    @staticmethod
    def thaw(thawer: "Thawer", frozen: Any) -> Any:
        """Return a value that equals the one frozen."""
        raise NotImplementedError


class WithSubclasses(Kind):
    """A kind that freezes the instances of subclasses too."""

    @classmethod
    def can_freeze(cls, candidate: type) -> bool:
        return True


class OnlyPickled(Kind):
    """A kind that is always frozen as `Pickled`."""

    @classmethod
    def can_freeze(cls, candidate: type) -> bool:
        return False
