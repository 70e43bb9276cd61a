"""The table of the kinds of object: how each is opened, saved, put back, frozen and thawed.

A kind is a class that is never instantiated. To support another, say a simulator's buffer in C,
write a subclass of `Kind` and list it in `_TABLE`.
"""

import array
import copy
import datetime
import enum
import io
import logging
import numbers
import operator
import re
import struct
import sys
import threading
from collections import deque
from collections.abc import Hashable, Iterable
from contextlib import suppress
from contextvars import ContextVar
from functools import lru_cache, partial
from itertools import chain
from pathlib import PurePath
from random import SystemRandom
from types import (
    BuiltinFunctionType,
    FunctionType,
    GenericAlias,
    MethodType,
    ModuleType,
    SimpleNamespace,
    UnionType,
)
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np

from ruleward._extract.objects.chance import (
    GENERATORS,
    PYTHON_GENERATOR,
    SOURCES,
    Enumerating,
    Placeholder,
)
from ruleward._extract.objects.variables import (
    Variable,
    enclosed_by,
    globals_of,
    is_users,
    slot_names,
)

if TYPE_CHECKING:
    from ruleward._extract.objects.freezing import Freezer, Thawer

PLAIN = frozenset({int, float, str, bool, type(None), bytes, np.int64, np.float64, object})
"""The commonest classes that hold nothing and never change. They skip the table, for speed."""

Classes = tuple[type, ...]

_CODE = (FunctionType, type, ModuleType, property, staticmethod, classmethod)


class UnfreezableError(Exception):
    """A value holds an object whose state cannot be read. The argument is that object's type."""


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


class _WithSubclasses(Kind):
    """A kind that freezes the instances of subclasses too."""

    @classmethod
    def can_freeze(cls, candidate: type) -> bool:
        return True


# What never changes.


class Atom(_WithSubclasses):
    """What never changes, or holds nothing that a step could depend on."""

    classes: Classes = (
        *(numbers.Number, np.generic, np.dtype, enum.Enum, str, range, PurePath, re.Pattern),
        *(datetime.date, datetime.timedelta, logging.Logger, io.TextIOBase),
        *(type(threading.Lock()), type(threading.RLock()), type(lru_cache(len))),
        *(np.ufunc, type(np.argmax), type(np.random.default_rng)),  # NumPy's functions.
    )

    @staticmethod
    def freeze(freezer: "Freezer", value: Any) -> Hashable:
        if id(value) in SOURCES:
            freezer.opaque = True
            return Source, value
        return freezer.atom(value)


class Tuple(Kind):
    """A tuple or a frozenset."""

    classes: Classes = (tuple, frozenset)

    @staticmethod
    def contents(value: Any, own: set[str]) -> Iterable[Any]:
        entries: Iterable[Any] = value
        return entries

    @classmethod
    def can_freeze(cls, candidate: type) -> bool:
        return not candidate.__dictoffset__

    @staticmethod
    def freeze(freezer: "Freezer", value: Any) -> Hashable:
        made: type = type(value)
        items = freezer.freeze_all(value)
        if isinstance(value, frozenset):
            return Tuple, made, frozenset(items)
        return Tuple, made, items

    @staticmethod
    def thaw(thawer: "Thawer", frozen: Any) -> Any:
        _, made, items = frozen
        return type(items).__new__(made, thawer.thaw_all(items))


class _ByEquality:
    """Makes a space hashable."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _ByEquality):
            return False
        return self.value is other.value or self.value == other.value

    def __hash__(self) -> int:
        return hash(type(self.value))


class Space(_WithSubclasses):
    """One of Gymnasium's spaces, of which only the generator changes."""

    classes: Classes = (gymnasium.Space,)

    @staticmethod
    def freeze(freezer: "Freezer", value: Any) -> Hashable:
        freezer.random.append(value)
        return Space, _ByEquality(value)

    @staticmethod
    def thaw(thawer: "Thawer", frozen: Any) -> Any:
        return frozen[1].value


# Code, and the variables that it names.


class Module(Atom):
    """A module. Its variables are reached through the functions that name them."""

    classes: Classes = (ModuleType,)
    has_attributes = False


class TypeHint(Module):
    """What `typing` makes, such as the ``Mapping`` of a call of `isinstance`."""

    @classmethod
    def matches(cls, candidate: type) -> bool:
        is_typings = candidate.__module__ == "typing" and not issubclass(candidate, type)
        return is_typings or candidate in (GenericAlias, UnionType)


class Function(Module):
    """A function. Those of libraries are not opened."""

    classes: Classes = (FunctionType,)

    @staticmethod
    def contents(value: Any, own: set[str]) -> Iterable[Any]:
        if not is_users(value, own):
            return ()
        return [*globals_of(value, own), *enclosed_by(value), vars(value)]


class Class(Module):
    """A class. Those of libraries are not opened."""

    classes: Classes = (type,)

    @staticmethod
    def contents(value: Any, own: set[str]) -> Iterable[Any]:
        if not is_users(value, own):
            return ()
        return [Variable(value, name) for name in vars(value)]


class Descriptor(Module):
    """What a decorator makes of a function in a class."""

    classes: Classes = (property, staticmethod, classmethod)

    @staticmethod
    def contents(value: Any, own: set[str]) -> Iterable[Any]:
        if isinstance(value, property):
            return value.fget, value.fset
        return (value.__func__,)


class Method(Kind):
    """A function that is bound to its owner, or a built-in one."""

    classes: Classes = (MethodType, BuiltinFunctionType)
    has_attributes = False

    @staticmethod
    def contents(value: Any, own: set[str]) -> Iterable[Any]:
        return value.__self__, getattr(value, "__func__", None)

    @staticmethod
    def freeze(freezer: "Freezer", value: Any) -> Hashable:
        owner = value.__self__
        if id(value) in SOURCES or owner is None or isinstance(owner, _CODE):
            return Atom.freeze(freezer, value)
        # A generator's method goes by its name, so that a stand-in's can take its place.
        if isinstance(value, BuiltinFunctionType) or isinstance(owner, GENERATORS):
            return Method, freezer.freeze(owner), value.__name__
        function = freezer.atom(value.__func__)
        return Method, freezer.freeze(owner), function

    @staticmethod
    def thaw(thawer: "Thawer", frozen: Any) -> Any:
        _, owner, function = frozen
        if type(function) is str:
            return getattr(thawer.thaw(owner), function)
        return MethodType(function, thawer.thaw(owner))


class _OnlyPickled(Kind):
    """A kind that is always frozen as `Pickled`."""

    @classmethod
    def can_freeze(cls, candidate: type) -> bool:
        return False


class Partial(_OnlyPickled):
    """A function with some of its arguments."""

    classes: Classes = (partial,)

    @staticmethod
    def contents(value: Any, own: set[str]) -> Iterable[Any]:
        return value.func, value.args, value.keywords


class Place(_OnlyPickled):
    """A `Variable`, which is a container of one value."""

    classes: Classes = (Variable,)
    has_attributes = False

    @staticmethod
    def contents(value: Any, own: set[str]) -> Iterable[Any]:
        return (value.read(),)

    @staticmethod
    def save(value: Any) -> Any:
        return (value.read(),)

    @staticmethod
    def put_back(value: Any, saved: Any) -> None:
        value.write(saved[0])


class ContextVariable(Kind):
    """A `ContextVar` that has a value or a default. It cannot be copied, so it thaws in place."""

    classes: Classes = (ContextVar,)
    has_attributes = False

    @staticmethod
    def contents(value: Any, own: set[str]) -> Iterable[Any]:
        with suppress(LookupError):
            return (value.get(),)
        return ()

    @staticmethod
    def save(value: Any) -> Any:
        with suppress(LookupError):
            return (value.get(),)
        return None

    @staticmethod
    def put_back(value: Any, saved: Any) -> None:
        value.set(saved[0])

    @staticmethod
    def freeze(freezer: "Freezer", value: Any) -> Hashable:
        saved = ContextVariable.save(value)
        if saved is None:  # Once a step had set it, nothing could unset it.
            raise UnfreezableError(ContextVar)
        freezer.opaque = True
        return ContextVariable, value, freezer.freeze(saved[0])

    @staticmethod
    def thaw(thawer: "Thawer", frozen: Any) -> Any:
        _, variable, content = frozen
        variable.set(thawer.thaw(content))
        return variable


# Containers. One that has not changed is not written to, since it may forbid that.


def _same_objects(now: Any, before: Any) -> bool:
    return len(now) == len(before) and all(map(operator.is_, now, before))


class List(Kind):
    """A list."""

    classes: Classes = (list,)
    is_mutable = True

    @staticmethod
    def contents(value: Any, own: set[str]) -> Iterable[Any]:
        entries: Iterable[Any] = value
        return entries

    @staticmethod
    def size(value: Any) -> int:
        return len(value)

    @staticmethod
    def save(value: Any) -> Any:
        return list(value)

    @staticmethod
    def put_back(value: Any, saved: Any) -> None:
        if not _same_objects(value, saved):
            value.clear()
            value.extend(saved)

    @staticmethod
    def freeze(freezer: "Freezer", value: Any) -> Hashable:
        freezer.note(value)
        return List, freezer.freeze_all(value)

    @staticmethod
    def thaw(thawer: "Thawer", frozen: Any) -> Any:
        value = thawer.note([])
        value += thawer.thaw_all(frozen[1])
        return value


class Deque(_OnlyPickled, List):
    """A deque."""

    classes: Classes = (deque,)


class Set(List):
    """A set."""

    classes: Classes = (set,)

    @staticmethod
    def put_back(value: Any, saved: Any) -> None:
        if not _same_objects(value, saved):
            value.clear()
            value.update(saved)

    @staticmethod
    def freeze(freezer: "Freezer", value: Any) -> Hashable:
        freezer.note(value)
        return Set, frozenset(freezer.freeze_all(value))

    @staticmethod
    def thaw(thawer: "Thawer", frozen: Any) -> Any:
        value = thawer.note(set())
        value.update(thawer.thaw_all(frozen[1]))
        return value


class Dict(List):
    """A dict, which may be the attributes of an object."""

    classes: Classes = (dict,)

    @staticmethod
    def contents(value: Any, own: set[str]) -> Iterable[Any]:
        return chain(value.values(), value)

    @staticmethod
    def save(value: Any) -> Any:
        return dict(value)

    @staticmethod
    def put_back(value: Any, saved: Any) -> None:
        if not (_same_objects(value, saved) and _same_objects(value.values(), saved.values())):
            value.clear()
            value.update(saved)

    @staticmethod
    def freeze(freezer: "Freezer", value: Any) -> Hashable:
        freezer.note(value)
        return Dict, freezer.freeze_all(value), freezer.freeze_all(value.values())

    @staticmethod
    def thaw(thawer: "Thawer", frozen: Any) -> Any:
        _, keys, items = frozen
        value = thawer.note({})
        value.update(zip(thawer.thaw_all(keys), thawer.thaw_all(items), strict=True))
        return value


class Buffer(_OnlyPickled):
    """One of Python's own arrays of numbers."""

    classes: Classes = (bytearray, array.array)

    @staticmethod
    def size(value: Any) -> int:
        return len(value)

    @staticmethod
    def save(value: Any) -> Any:
        return value[:]

    @staticmethod
    def put_back(value: Any, saved: Any) -> None:
        value[:] = saved


class Array(Kind):
    """One of NumPy's arrays."""

    classes: Classes = (np.ndarray,)
    is_mutable = True

    @staticmethod
    def contents(value: Any, own: set[str]) -> Iterable[Any]:
        if value.dtype.hasobject:
            return list(value.flat)
        return ()

    @staticmethod
    def size(value: Any) -> int:
        return int(value.size)

    @staticmethod
    def save(value: Any) -> Any:
        if value.flags.writeable:
            return value.copy()
        return None

    @staticmethod
    def put_back(value: Any, saved: Any) -> None:
        np.copyto(value, saved)

    @staticmethod
    def freeze(freezer: "Freezer", value: Any) -> Hashable:
        if isinstance(value.base, np.ndarray):
            freezer.views.append(value)
            if id(value.base) in freezer.bases:
                return View.freeze(freezer, value)
        freezer.note(value)
        freezer.size += value.nbytes // 8
        if value.dtype.hasobject:
            freezer.opaque = True
            return Array, value.dtype, value.shape, freezer.freeze_all(value.flat)
        return Array, value.dtype, value.shape, value.tobytes()

    @staticmethod
    def thaw(thawer: "Thawer", frozen: Any) -> Any:
        _, dtype, shape, entries = frozen
        if type(entries) is bytes:
            return thawer.note(np.frombuffer(entries, dtype).reshape(shape).copy())
        value = thawer.note(np.empty(shape, dtype))
        for at, entry in zip(np.ndindex(shape), thawer.thaw_all(entries), strict=True):
            value[at] = entry
        return value


class View(Kind):
    """The frozen form of an array that shares its memory with another."""

    @staticmethod
    def layout(view: Any) -> tuple[Any, ...]:
        """Return where an array lies in the memory of its `base`."""
        if not view.base.flags.c_contiguous or view.dtype.hasobject:
            raise UnfreezableError(type(view))
        return view.shape, view.dtype, view.ctypes.data - view.base.ctypes.data, view.strides

    @staticmethod
    def onto(base: Any, layout: tuple[Any, ...]) -> Any:
        """Return the array that lies in the memory of `base` as `layout` says."""
        shape, dtype, offset, strides = layout
        return np.ndarray(shape, dtype, base, offset, strides)

    @staticmethod
    def freeze(freezer: "Freezer", value: Any) -> Hashable:
        freezer.shared = True
        return View, freezer.freeze(value.base), View.layout(value)

    @staticmethod
    def thaw(thawer: "Thawer", frozen: Any) -> Any:
        _, base, layout = frozen
        return View.onto(thawer.thaw(base), layout)


# Sources of chance.


class Source(_WithSubclasses):
    """A stand-in for a generator; and the frozen form of any generator, and of `SOURCES`.

    A generator's state is no part of a world's. So only its class is frozen, and whoever thaws it
    says what takes its place.
    """

    classes: Classes = (Enumerating,)
    has_attributes = False

    @staticmethod
    def freeze(freezer: "Freezer", value: Any) -> Hashable:
        made: type = type(value)
        return FROZEN_STAND_INS.setdefault(made, _frozen_generator(made))

    @staticmethod
    def thaw(thawer: "Thawer", frozen: Any) -> Any:
        return thawer.sources[frozen[1]]


FROZEN_STAND_INS: dict[type, Hashable] = {}
"""The frozen form for each class of stand-in that has been met, as a short cut."""


@lru_cache(64)
def _frozen_generator(candidate: type) -> Hashable:
    """Return the frozen form of every instance of a subclass of one of `GENERATORS`."""
    return Source, next(each for each in GENERATORS if issubclass(candidate, each))


class Generator(_WithSubclasses):
    """What all random generators share."""

    @staticmethod
    def reseed(value: Any, seed: int) -> None:
        """Give it a new stream in place, since any number of objects may hold it."""
        raise NotImplementedError

    @staticmethod
    def freeze(freezer: "Freezer", value: Any) -> Hashable:
        if isinstance(value, SystemRandom):  # It has no state, and its draws are watched for.
            return value
        made: type = type(value)
        if made not in GENERATORS and "draws_as_its_base" not in vars(made):
            raise UnfreezableError(made)  # A user's subclass may draw in its own way.
        freezer.random.append(value)
        freezer.opaque = True
        return _frozen_generator(made)


class PythonGenerator(Generator):
    """A `random.Random`."""

    classes: Classes = (PYTHON_GENERATOR,)

    @staticmethod
    def save(value: Any) -> Any:
        return PYTHON_GENERATOR.getstate(value)

    @staticmethod
    def put_back(value: Any, saved: Any) -> None:
        PYTHON_GENERATOR.setstate(value, saved)

    @staticmethod
    def reseed(value: Any, seed: int) -> None:
        value.seed(seed)


class NumpyGenerator(Generator):
    """A `np.random.Generator`."""

    classes: Classes = (np.random.Generator,)

    @staticmethod
    def save(value: Any) -> Any:
        return value.bit_generator.state

    @staticmethod
    def put_back(value: Any, saved: Any) -> None:
        value.bit_generator.state = saved

    @staticmethod
    def reseed(value: Any, seed: int) -> None:
        SeedSequence.reseed(value.bit_generator, seed)


class LegacyGenerator(Generator):
    """A `np.random.RandomState`."""

    classes: Classes = (np.random.RandomState,)

    @staticmethod
    def save(value: Any) -> Any:
        return value.get_state(legacy=False)

    @staticmethod
    def put_back(value: Any, saved: Any) -> None:
        value.set_state(saved)

    @staticmethod
    def reseed(value: Any, seed: int) -> None:
        bit_generator = getattr(np.random, value.get_state(legacy=False)["bit_generator"])
        value.set_state(bit_generator(seed).state)


class SeedSequence(_OnlyPickled, Generator):
    """What NumPy spawns generators from."""

    classes: Classes = (np.random.SeedSequence,)

    @staticmethod
    def can_restore(candidate: type) -> bool:
        return False  # Its count of children cannot be set.

    @staticmethod
    def reseed(value: Any, seed: int) -> None:
        type(value).__init__(value, seed)  # Setting a state would not change what `spawn` gives.


class BitGenerator(_OnlyPickled, Generator):
    """What each of NumPy's generators draws from."""

    classes: Classes = (np.random.BitGenerator,)

    @staticmethod
    def save(value: Any) -> Any:
        return value.state

    @staticmethod
    def put_back(value: Any, saved: Any) -> None:
        value.state = saved

    @staticmethod
    def reseed(value: Any, seed: int) -> None:
        SeedSequence.reseed(value, seed)


class TorchGenerator(_OnlyPickled, Generator):
    """A `torch.Generator`, which is known without importing PyTorch."""

    @classmethod
    def matches(cls, candidate: type) -> bool:
        names = [(base.__module__, base.__name__) for base in candidate.__mro__]
        return ("torch._C", "Generator") in names

    @staticmethod
    def save(value: Any) -> Any:
        return value.get_state().numpy()

    @staticmethod
    def put_back(value: Any, saved: Any) -> None:
        value.set_state(value.get_state().new_tensor(saved))

    @staticmethod
    def reseed(value: Any, seed: int) -> None:
        value.manual_seed(seed)


# MuJoCo's two structures in C, which are known without importing it.


def _is_mujocos(candidate: type, name: str) -> bool:
    return candidate.__name__ == name and str(candidate.__module__).startswith("mujoco.")


class MujocoData(_OnlyPickled):
    """A `mujoco.MjData`. All of it is saved, since a step may read what the last one computed."""

    has_attributes = False

    @classmethod
    def matches(cls, candidate: type) -> bool:
        return _is_mujocos(candidate, "MjData")

    @staticmethod
    def save(value: Any) -> Any:
        return copy.copy(value)

    @staticmethod
    def put_back(value: Any, saved: Any) -> None:
        sys.modules["mujoco"].mj_copyData(value, value.model, saved)


class MujocoModel(_OnlyPickled):
    """A `mujoco.MjModel`. Few worlds change theirs, as when a reset draws new masses."""

    has_attributes = False

    @classmethod
    def matches(cls, candidate: type) -> bool:
        return _is_mujocos(candidate, "MjModel")

    @staticmethod
    def save(value: Any) -> Any:
        return value.__getstate__()

    @staticmethod
    def put_back(value: Any, saved: Any) -> None:
        if value.__getstate__() == saved:
            return
        earlier = value.__new__(type(value))
        earlier.__setstate__(saved)
        _copy_fields(value, earlier)


def _copy_fields(target: Any, source: Any) -> None:
    """Make one of MuJoCo's structures equal another, in place. Its Python API has no such call."""
    for name, member in vars(type(target)).items():
        if name.startswith("_") or not isinstance(member, property):
            continue
        field = getattr(source, name)
        if isinstance(field, np.ndarray):
            if field.flags.writeable:
                np.copyto(getattr(target, name), field)
        elif type(field) not in PLAIN:
            _copy_fields(getattr(target, name), field)
        elif member.fset is not None:
            setattr(target, name, field)


# All other objects.


class StoodFor(_WithSubclasses):
    """A `Placeholder`."""

    classes: Classes = (Placeholder,)
    has_attributes = False

    @staticmethod
    def freeze(freezer: "Freezer", value: Any) -> Hashable:
        return freezer.freeze(type(value).stands_for(value))


class Window(_WithSubclasses):
    """What pygame makes as a world is rendered. It is frozen as if it had not been opened."""

    @classmethod
    def matches(cls, candidate: type) -> bool:
        # Games keep their state in the others, such as a Rect, a Vector2 or a group of sprites.
        is_pygames = str(candidate.__module__).partition(".")[0] == "pygame"
        return is_pygames and candidate.__name__ in ("Surface", "Clock", "Font", "Sound", "Window")

    @staticmethod
    def can_restore(candidate: type) -> bool:
        return False

    @staticmethod
    def freeze(freezer: "Freezer", value: Any) -> Hashable:
        return None


class _Bare:
    """An object with a `__dict__` and nothing else. Slots or a base in C make one larger."""


class Instance(Kind):
    """Any other object. What can be seen of it is its attributes."""

    classes: Classes = (object,)
    is_mutable = True

    @staticmethod
    def can_restore(candidate: type) -> bool:
        if candidate is SimpleNamespace:
            return True
        n_slots = len(slot_names(candidate))
        if not n_slots and not candidate.__dictoffset__:
            return candidate.__basicsize__ == object.__basicsize__
        return candidate.__basicsize__ <= _Bare.__basicsize__ + n_slots * struct.calcsize("P")

    @classmethod
    def can_freeze(cls, candidate: type) -> bool:
        has_slots = any(vars(base).get("__slots__") for base in candidate.__mro__)
        return bool(candidate.__dictoffset__) and not has_slots and cls.can_restore(candidate)

    @staticmethod
    def freeze(freezer: "Freezer", value: Any) -> Hashable:
        freezer.note(value)
        made: type = type(value)
        attributes = value.__dict__
        return Instance, made, tuple(attributes), freezer.freeze_all(attributes.values())

    @staticmethod
    def thaw(thawer: "Thawer", frozen: Any) -> Any:
        _, made, names, attributes = frozen
        if made is SimpleNamespace:
            value = thawer.note(SimpleNamespace())
        else:
            value = thawer.note(object.__new__(made))
        value.__dict__.update(zip(names, thawer.thaw_all(attributes), strict=True))
        return value


class Pickled(Kind):
    """The frozen form of all else, as of a deque or a Counter: what `pickle` and `copy` use."""

    is_mutable = True

    @staticmethod
    def freeze(freezer: "Freezer", value: Any) -> Hashable:
        freezer.note(value)
        freezer.opaque = True
        try:
            reduced = value.__reduce_ex__(4)
        except (TypeError, NotImplementedError):
            raise UnfreezableError(type(value)) from None
        if isinstance(reduced, str):
            raise UnfreezableError(type(value))
        make, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
        parts = arguments, state, tuple(items or ()), tuple(pairs or ())
        return Pickled, make, *map(freezer.freeze, parts)

    @staticmethod
    def thaw(thawer: "Thawer", frozen: Any) -> Any:
        _, make, arguments, *parts = frozen
        # It was numbered before its arguments, but can only be made after them.
        number = len(thawer.objects)
        thawer.note(None)
        value = make(*thawer.thaw(arguments))
        thawer.objects[number] = value
        state, items, pairs = map(thawer.thaw, parts)
        if state is not None:
            _set_state(value, state)
        for item in items:
            value.append(item)
        for key, item in pairs:
            value[key] = item
        return value


def _set_state(value: Any, state: Any) -> None:
    if hasattr(value, "__setstate__"):
        value.__setstate__(state)
        return
    if not isinstance(state, tuple):  # With slots it is a pair of dicts.
        state = (state,)
    for attributes in filter(None, state):
        for name, attribute in attributes.items():
            object.__setattr__(value, name, attribute)


_TABLE: tuple[type[Kind], ...] = (
    *(Source, StoodFor, Place, ContextVariable),
    *(Module, Function, Class, Descriptor, Method, Partial, Atom, TypeHint),
    *(PythonGenerator, NumpyGenerator, LegacyGenerator, SeedSequence, BitGenerator, TorchGenerator),
    *(Tuple, Space, List, Deque, Set, Dict, Buffer, Array),
    *(MujocoData, MujocoModel, Window, Instance),
)


@lru_cache(4096)
def kind_of(candidate: type) -> type[Kind]:
    """Return the first kind in the table that a class matches."""
    return next(kind for kind in _TABLE if kind.matches(candidate))


@lru_cache(4096)
def frozen_as(candidate: type) -> type[Kind]:
    """Return the kind that freezes the instances of a class."""
    kind = kind_of(candidate)
    if kind.can_freeze(candidate):
        return kind
    return Pickled
