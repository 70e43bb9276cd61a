"""The attributes that are left out of every instance of a class."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from ruleward._extract.objects.variables import Variable


class Field(NamedTuple):
    """The attribute `name` of the instances of exactly the class `owner`."""

    owner: type
    name: str


class LeftOut(NamedTuple):
    """What surveys and freezers pass over.

    Attributes:
        names: The names of the attributes, by their class.
        substitutes: The variables that a survey lists in place of some of them.
    """

    names: Mapping[type, frozenset[str]]
    substitutes: tuple[Variable, ...]


class FieldWatcher:
    """A descriptor that is put on a user's class for a while. It is no variable of that class."""


_NOTHING = LeftOut({}, ())
LEFT_OUT = ContextVar("LEFT_OUT", default=_NOTHING)


@contextmanager
def leaving_out(left_out: LeftOut) -> Iterator[None]:
    """Let surveys and freezers pass over some fields during the block."""
    token = LEFT_OUT.set(left_out)
    try:
        yield
    finally:
        LEFT_OUT.reset(token)


def kept_attributes(value: Any) -> dict[str, Any]:
    """Return the attributes of an object, less those that are left out."""
    attributes: dict[str, Any] = value.__dict__
    names = LEFT_OUT.get().names.get(type(value))
    if names is None:
        return attributes
    return {name: each for name, each in attributes.items() if name not in names}
