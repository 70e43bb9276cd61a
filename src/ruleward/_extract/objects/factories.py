"""Recognising a default factory that only makes a value, so that calling it changes nothing."""

import builtins
import dis
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Hashable
from functools import lru_cache, partial
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from ruleward._extract.objects.chance import Placeholder
from ruleward._extract.objects.kinds.kind import PLAIN
from ruleward._extract.objects.variables import ABSENT, Variable

_MAKERS = (
    *(int, float, bool, str, tuple, frozenset, list, set, dict),
    *(Counter, OrderedDict, defaultdict, deque),
    *(np.array, np.zeros, np.ones, np.full, np.int32, np.int64, np.float32, np.float64),
)
_NAMES = ("LOAD_GLOBAL", "LOAD_DEREF")
_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD")
# The beginnings of the instructions that only compute with what has been loaded.
_HARMLESS = (
    *("RESUME", "COPY_FREE_VARS", "PUSH_NULL", "LOAD_CONST", "LOAD_SMALL_INT", "KW_NAMES"),
    *("PRECALL", "CALL", "BUILD_", "LIST_EXTEND", "SET_UPDATE", "BINARY_OP", "UNARY_", "RETURN_"),
)


def identity_of(factory: Any) -> Hashable | None:
    """Return a key that only factories of equal values share, or None if this one may do more.

    A function qualifies if all that it names are plain values and makers of containers.
    """
    factory = real_class(factory)
    if _is_maker(factory):
        return factory  # type: ignore[no-any-return]
    if type(factory) is partial:
        parts = tuple(map(real_class, (factory.func, *factory.args)))
        if factory.keywords or not all(map(_is_harmless, parts)):
            return None
        return *parts, *map(type, parts)
    if type(factory) is not FunctionType:
        return None
    paths = _paths(factory.__code__)
    if paths is None:
        return None
    named = [real_class(_value_at(factory, path)) for path in paths]
    others = [value for value in named if value is not factory]
    if not all(map(_is_harmless, others)):
        return None
    return factory.__code__, *others, *map(type, others)


def real_class(value: Any) -> Any:
    """Return `value`; or if it stands in for a class such as `int`, that class."""
    made: Any = type(value)
    if issubclass(made, Placeholder) and issubclass(made, type):
        return made.stands_for(value)
    return value


def _is_maker(value: Any) -> bool:
    return any(value is each for each in _MAKERS)


def _is_harmless(value: Any) -> bool:
    return value is not ABSENT and (type(value) in PLAIN or _is_maker(value))


@lru_cache(256)
def _paths(code: CodeType) -> list[list[str]] | None:
    """Return the dotted names that a function loads, or None if it does more than compute."""
    paths: list[list[str]] = []
    is_in_path = False
    for each in dis.get_instructions(code):
        if each.opname in _NAMES:
            paths.append([each.argval])
            is_in_path = True
        elif each.opname in _ATTRIBUTES and is_in_path:
            paths[-1].append(each.argval)
        elif each.opname.startswith(_HARMLESS):
            is_in_path = False
        else:
            return None
    return paths


def _value_at(function: FunctionType, path: list[str]) -> Any:
    """Return what a dotted name means in a function, or `ABSENT`. No property is run."""
    name = path[0]
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    if name in cells:
        value = Variable(cells[name], "cell_contents").read()
    else:
        value = function.__globals__.get(name, vars(builtins).get(name, ABSENT))
    for attribute in path[1:]:
        of_class = vars(type(value)).get(attribute, ABSENT)
        value = getattr(value, "__dict__", {}).get(attribute, of_class)
    return value
