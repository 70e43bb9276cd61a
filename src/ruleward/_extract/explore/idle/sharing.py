"""Whether a value is plain data that nothing else holds.

Python counts the references to each object. So this needs no search of the state, and it also sees
what a closure or a library holds.
"""

import math
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Mapping
from enum import Enum
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from ruleward._extract.objects.chance import Placeholder

_ATOMS = (type(None), bool, int, float, complex, str, bytes, range)
_DICTS = (dict, Counter, OrderedDict, defaultdict)
_FACTORIES = (None, int, float, bool, str, list, set, dict, Counter)
_DEEPEST = 8


class Sharing(NamedTuple):
    """What a value holds. The value itself is at level 1, and its entries are at level 2.

    Attributes:
        level: The first level with an object that is not its own, and that can be changed.
        active: Whether it holds an object that may run code or change when it is only read.
        lazy: Whether it holds a stand-in, which must not outlive its run.
    """

    level: float = math.inf
    active: bool = False
    lazy: bool = False


def sharing_of(holder: Mapping[Any, Any], key: Any) -> Sharing:
    """Return what ``holder[key]`` holds. The caller must keep no other reference to it."""
    found = Sharing()
    layer = [holder[key]]
    for level in range(1, _DEEPEST):
        inner: list[Any] = []
        for at in range(len(layer)):
            made = type(layer[at])
            if made in _ATOMS or issubclass(made, np.number | np.bool_ | Enum):
                continue
            if issubclass(made, Placeholder):
                found = found._replace(lazy=True)
                continue
            shared = _references(layer, at) > _ALONE
            entries = _entries(layer[at])
            if entries is None or (shared and made is defaultdict):
                return Sharing(min(found.level, level), active=True)
            if made is np.ndarray:
                shared |= layer[at].base is not None
            # A tuple cannot change, but whoever shares it shares its entries.
            if shared and not (issubclass(made, tuple | frozenset) and _are_atoms(entries)):
                found = found._replace(level=min(found.level, level))
            inner += entries
            del entries
        if not inner:
            return found
        layer = inner
    return Sharing(min(found.level, _DEEPEST), active=True)


def is_own_dict(frame: FrameType, name: str) -> bool:
    """Return whether a local variable of a frame is a dict that nothing else holds."""
    if type(frame.f_locals.get(name)) is not dict:
        return False
    return _references_to_local(frame, name) == _ALONE_IN_FRAME


def _are_atoms(entries: list[Any]) -> bool:
    return all(type(each) in _ATOMS or issubclass(type(each), np.number) for each in entries)


def _entries(value: Any) -> list[Any] | None:
    """Return what a plain container holds, or None for any other object."""
    made = type(value)
    if made in _DICTS:
        if getattr(value, "default_factory", None) not in _FACTORIES:
            return None
        return [*value, *value.values()]
    if made in (list, set, frozenset, deque) or issubclass(made, tuple):
        return list(value)
    if made is np.ndarray and not value.dtype.hasobject:
        return []
    return None


def _references(layer: list[Any], at: int) -> int:
    return sys.getrefcount(layer[at])


def _references_to_own_entry() -> int:
    holder: list[object] = [[]]
    return _references([holder[0]], 0)


def _references_to_local(frame: FrameType, name: str) -> int:
    return sys.getrefcount(frame.f_locals[name])


def _references_to_own_local() -> int:
    own: dict[str, object] = {}  # noqa: F841 (It is read through the frame.)
    return _references_to_local(sys._getframe(), "own")  # noqa: SLF001


# What Python counts for an object with one holder differs between its versions.
_ALONE = _references_to_own_entry()
_ALONE_IN_FRAME = _references_to_own_local()
