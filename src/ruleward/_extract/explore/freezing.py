"""Turning mutable values into hashable ones that equal values share, and back.

A plain value stays itself. Any other becomes a tuple whose first item says how to thaw the rest.
An object met twice becomes a reference, so what was shared is shared again. Pickling would keep
that too, but gives equal values different bytes.
"""

import datetime
import enum
import io
import logging
import numbers
import re
import threading
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from functools import cache
from pathlib import PurePath
from random import SystemRandom
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import gymnasium
import numpy as np

from ruleward._extract.explore.generators import KINDS, ORDINARY, STAND_INS
from ruleward._extract.explore.lazy import Lazy
from ruleward._extract.explore.substitution import SOURCES, Calendar, Substitute

PLAIN = frozenset({int, float, str, bool, type(None), bytes, np.int64, np.float64, object})
CODE = (FunctionType, type, ModuleType, property, staticmethod, classmethod)

# What never changes, or holds nothing that a step could depend on.
_ATOMS = (
    *CODE,
    *(numbers.Number, np.generic, np.dtype, np.ufunc, enum.Enum, str, range, PurePath, re.Pattern),
    *(datetime.date, datetime.timedelta, logging.Logger, io.TextIOBase),
    *(type(threading.Lock()), type(threading.RLock()), type(cache(len))),
    *(type(np.argmax), type(np.random.default_rng)),  # NumPy's functions.
)
_REFERENCE, _EQUAL, _ARRAY, _TUPLE, _LIST, _DICT, _SET, _OBJECT = range(8)
_GENERATOR, _METHOD, _REDUCED, _VIEW = range(8, 12)
FROZEN_STAND_INS = {ours: (_GENERATOR, kind) for ours, kind in STAND_INS.items()}


class UnfreezableError(Exception):
    """A value holds an object whose state cannot be read. The argument is that object's type."""


class _Bare:
    """An object with a `__dict__` and nothing else. Slots or a base in C make one larger."""


class _ByEquality:
    """Makes a space hashable."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ByEquality) and (
            self.value is other.value or self.value == other.value
        )

    def __hash__(self) -> int:
        return hash(type(self.value))


@cache
def _form(kind: type) -> int | None:
    """Return how instances of `kind` are frozen, or None if they stay as they are."""
    if issubclass(kind, _ATOMS):
        return None
    if issubclass(kind, KINDS):
        return _GENERATOR
    if issubclass(kind, tuple | frozenset) and not kind.__dictoffset__:
        return _TUPLE
    if issubclass(kind, gymnasium.Space):
        return _EQUAL
    exact = {list: _LIST, dict: _DICT, set: _SET, np.ndarray: _ARRAY, SimpleNamespace: _OBJECT}
    if form := (exact | {MethodType: _METHOD, BuiltinFunctionType: _METHOD}).get(kind):
        return form
    slots = any(vars(base).get("__slots__") for base in kind.__mro__)
    bare = kind.__dictoffset__ and kind.__basicsize__ <= _Bare.__basicsize__ and not slots
    return _OBJECT if bare else _REDUCED


def same_types(one: Any, other: Any) -> bool:
    """Return whether two equal frozen values hold the same types, as 1 and True do not."""
    if one is other:
        return True
    if type(one) is tuple and type(other) is tuple:
        return all(map(same_types, one, other))
    return type(one) is type(other)


def layout_of(view: Any) -> tuple[Any, ...]:
    """Return where an array lies in the memory of its `base`, as `view_of` takes it."""
    if not view.base.flags.c_contiguous or view.dtype.hasobject:
        raise UnfreezableError(type(view))
    return view.shape, view.dtype, view.ctypes.data - view.base.ctypes.data, view.strides


def view_of(base: Any, shape: Any, dtype: Any, offset: int, strides: Any) -> Any:
    """Return an array that shares the memory of `base`."""
    return np.ndarray(shape, dtype, base, offset, strides)


class Freezer:
    """Freezes several values together.

    Args:
        known: The number of each object, by id, that is only to be referred to.
        bases: The ids of the arrays whose views are to stay views, as `shared_bases` finds them.

    Attributes:
        views: The arrays met that look at the memory of another.
        objects: The mutable objects met, in the order in which they are numbered.
        random: The spaces met, and the generators that are no stand-ins.
        shared: Whether one of `objects` was met twice.
        opaque: Whether one of them can change without any list, dict, set or array changing.
        size: About how many entries have been frozen.
        types: The types of the entries of each container.
    """

    def __init__(self, known: dict[int, int], bases: Collection[int] = ()) -> None:
        self._known, self.bases = known, bases
        self.views: list[Any] = []
        self._numbers: dict[int, int] = {}
        self.objects: list[Any] = []
        self.random: list[Any] = []
        self.shared = self.opaque = False
        self.size = 0
        self.types: list[tuple[type, ...]] = []

    def freeze(self, value: Any) -> Hashable:
        """Return the frozen form of `value`."""
        kind: Any = type(value)
        if kind in PLAIN:
            return value  # type: ignore[no-any-return]
        if kind in FROZEN_STAND_INS:
            return FROZEN_STAND_INS[kind]
        form = _form(kind)
        if form == _TUPLE:
            items = self._all(value)
            return form, kind, frozenset(items) if isinstance(value, frozenset) else items
        if (number := self._known.get(id(value))) is not None:
            return _REFERENCE, number
        if (number := self._numbers.get(id(value))) is not None:
            self.shared = True
            return _REFERENCE, ~number
        if id(value) in SOURCES:
            self.opaque = True
            return _GENERATOR, value
        if kind in (Substitute, Calendar):
            return self.freeze(value.real)
        if form is None:
            return self._atom(value)
        if form in (_EQUAL, _GENERATOR, _METHOD):
            return self._stateless(form, value)
        if isinstance(value, Lazy):
            return self.freeze(value.settled())
        if kind.__module__.startswith("pygame"):  # A window, which only rendering opens.
            return None
        if form == _ARRAY and isinstance(value.base, np.ndarray):
            self.views.append(value)
            if id(value.base) in self.bases:
                self.shared = True
                return _VIEW, self.freeze(value.base), layout_of(value)
        self._numbers[id(value)] = len(self.objects)
        self.objects.append(value)
        if form == _LIST:
            return form, self._all(value)
        if form == _OBJECT:
            return form, kind, tuple(value.__dict__), self._all(value.__dict__.values())
        if form == _DICT:
            return form, self._all(value), self._all(value.values())
        if form == _SET:
            return form, frozenset(self._all(value))
        if form == _ARRAY:
            self.size += value.nbytes // 8
            self.opaque |= (boxed := value.dtype.hasobject)
            return (
                form,
                value.dtype,
                value.shape,
                self._all(value.flat) if boxed else value.tobytes(),
            )
        return self._reduced(value)

    def shared_bases(self) -> set[int]:
        """Return the ids of the arrays whose memory has been met in more than one way."""
        counts = Counter(id(each.base) for each in self.views)
        return {
            base
            for base, count in counts.items()
            if count > 1 or base in self._numbers or base in self._known
        }

    def _all(self, values: Iterable[Any]) -> tuple[Hashable, ...]:
        items = tuple(values)
        self.size += len(items)
        types = tuple(map(type, items))
        self.types.append(types)
        if PLAIN.issuperset(types):
            return items
        freeze = self.freeze
        return tuple([each if type(each) in PLAIN else freeze(each) for each in items])

    def _atom(self, value: Any) -> Hashable:
        return value  # type: ignore[no-any-return]

    def _stateless(self, form: int, value: Any) -> Hashable:
        if form == _METHOD:
            owner = value.__self__
            if owner is None or isinstance(owner, CODE):
                return self._atom(value)
            named = isinstance(value, BuiltinFunctionType) or isinstance(owner, KINDS)
            function = value.__name__ if named else self._atom(value.__func__)
            return form, self.freeze(owner), function
        if isinstance(value, SystemRandom):  # It has no state, and its draws are watched for.
            return value
        if form == _GENERATOR and type(value) not in ORDINARY:
            raise UnfreezableError(type(value))
        self.random.append(value)
        if form == _EQUAL:
            return form, _ByEquality(value)
        self.opaque = True
        return form, next(kind for kind in KINDS if isinstance(value, kind))

    def _reduced(self, value: Any) -> Hashable:
        """Freeze by the protocol that `pickle` and `copy` use, as for a deque or a Counter."""
        self.opaque = True
        try:
            reduced = value.__reduce_ex__(4)
        except (TypeError, NotImplementedError):
            raise UnfreezableError(type(value)) from None
        if isinstance(reduced, str):
            raise UnfreezableError(type(value))
        make, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
        parts = arguments, state, tuple(items or ()), tuple(pairs or ())
        return _REDUCED, make, *map(self.freeze, parts)


class Surveyor(Freezer):
    """A freezer that also lists, in `code`, the functions, classes and modules that it meets."""

    def __init__(self, known: dict[int, int]) -> None:
        super().__init__(known)
        self.code: list[Any] = []

    def freeze(self, value: Any) -> Hashable:
        """Return the frozen form of `value`."""
        if type(value) not in PLAIN and type(value).__module__ != "builtins":
            self.code.append(type(value))
        return super().freeze(value)

    def _atom(self, value: Any) -> Hashable:
        self.code.append(getattr(value, "__wrapped__", value))
        return super()._atom(value)


class Thawer:
    """Makes new values from those that one `Freezer` froze, in the same order.

    Args:
        known: The objects that were only referred to.
        generators: What to put in place of each kind of generator, and of each of `SOURCES`.
    """

    def __init__(self, known: Sequence[Any], generators: dict[Any, Any]) -> None:
        self._known, self._generators = known, generators
        self._objects: list[Any] = []

    def thaw(self, frozen: Any) -> Any:
        """Return a value that equals the one frozen."""
        if type(frozen) is not tuple:
            return frozen
        form, first = frozen[0], frozen[1]
        if form == _TUPLE:
            base = tuple if type(frozen[2]) is tuple else frozenset
            return base.__new__(first, self._all(frozen[2]))
        if form == _REFERENCE:
            return self._known[first] if first >= 0 else self._objects[~first]
        if form == _GENERATOR:
            return self._generators[first]
        if form == _EQUAL:
            return first.value
        if form == _VIEW:
            return view_of(self.thaw(first), *frozen[2])
        if form == _METHOD:
            owner, function = self.thaw(first), frozen[2]
            return (
                getattr(owner, function) if type(function) is str else MethodType(function, owner)
            )
        return self._reduced(*frozen[1:]) if form == _REDUCED else self._mutable(form, frozen)

    def _all(self, frozen: Iterable[Any]) -> list[Any]:
        return [self.thaw(each) if type(each) is tuple else each for each in frozen]

    def _mutable(self, form: int, frozen: Any) -> Any:
        value: Any
        first, note = frozen[1], self._objects.append
        if form == _LIST:
            note(value := [])
            value += self._all(first)
        elif form == _OBJECT:
            note(value := first() if first is SimpleNamespace else object.__new__(first))
            value.__dict__.update(zip(frozen[2], self._all(frozen[3]), strict=True))
        elif form == _DICT:
            note(value := {})
            value.update(zip(self._all(first), self._all(frozen[2]), strict=True))
        elif form == _SET:
            note(value := set())
            value.update(self._all(first))
        elif type(frozen[3]) is bytes:
            note(value := np.frombuffer(frozen[3], first).reshape(frozen[2]).copy())
        else:
            note(value := np.empty(frozen[2], first))
            for at, item in zip(np.ndindex(frozen[2]), self._all(frozen[3]), strict=True):
                value[at] = item
        return value

    def _reduced(self, make: Any, arguments: Any, *parts: Any) -> Any:
        self._objects.append(None)
        place = len(self._objects) - 1
        self._objects[place] = value = make(*self.thaw(arguments))
        state, items, pairs = map(self.thaw, parts)
        if state is not None and hasattr(value, "__setstate__"):
            value.__setstate__(state)
        elif state is not None:
            for attributes in state if isinstance(state, tuple) else [state]:
                for pair in (attributes or {}).items():
                    object.__setattr__(value, *pair)
        for item in items:
            value.append(item)
        for key, item in pairs:
            value[key] = item
        return value
