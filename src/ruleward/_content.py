"""A digest of what a value holds, whatever its identity and whatever it has cached."""

import dataclasses
import hashlib
import pickle
from collections.abc import Callable, Mapping, Set
from enum import Enum
from functools import cached_property
from inspect import isroutine
from typing import Any

import numpy as np

_ATOMS = (type(None), bool, int, float, str, bytes, Enum, type)


def content_digest(value: Any, stand_in: Callable[[Any], Any]) -> bytes:
    """Return bytes that are the same for two values just if their contents are.

    Args:
        value: Arrays, containers and objects, with no cycle among them.
        stand_in: Gives what is digested in place of a part, or else None.
    """
    done: dict[int, tuple[Any, bytes]] = {}  # Each part is kept, so that its id is not reused.

    def digest(part: Any) -> bytes:
        if id(part) not in done:
            pieces = _pieces(stand_in(part) or part, digest)
            done[id(part)] = part, hashlib.sha256(b"".join(pieces)).digest()
        return done[id(part)][1]

    return digest(value)


def _pieces(value: Any, digest: Callable[[Any], bytes]) -> list[bytes]:
    """Return a value's kind, and then its parts."""
    if isinstance(value, np.generic):
        value = value.item()
    kind = f"{type(value).__qualname__}:".encode()
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return [kind, f"{value.dtype}{value.shape}".encode(), value.tobytes()]
    if isinstance(value, _ATOMS):
        return [kind, repr(value).encode()]
    if isinstance(value, tuple | list):
        return [kind, *map(digest, value)]
    if isinstance(value, Set):
        return [kind, *sorted(map(digest, value))]
    if isinstance(value, Mapping):
        return [kind, *sorted(map(digest, value.items()))]
    if isroutine(value):  # Code has no content that could be compared.
        return [kind, str(id(value)).encode()]
    if dataclasses.is_dataclass(value):
        names = [field.name for field in dataclasses.fields(value) if field.compare]
        return [kind, *(digest((name, getattr(value, name))) for name in names)]
    # Any other object is what pickle would rebuild it from, so that no slot is overlooked.
    maker, arguments, *rest = value.__reduce_ex__(pickle.DEFAULT_PROTOCOL)
    if rest and isinstance(rest[0], dict):
        rest[0] = {name: part for name, part in rest[0].items() if not _is_cached(value, name)}
    return [digest(maker.__qualname__), digest(arguments), digest(rest)]


def _is_cached(value: object, name: str) -> bool:
    return isinstance(getattr(type(value), name, None), cached_property)
