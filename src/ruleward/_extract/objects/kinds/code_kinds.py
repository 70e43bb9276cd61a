"""The kinds of code, and of the variables that it names."""

from collections.abc import Hashable, Iterable
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from types import (
    BuiltinFunctionType,
    FunctionType,
    GenericAlias,
    MethodType,
    ModuleType,
    UnionType,
)
from typing import TYPE_CHECKING, Any

from ruleward._extract.objects.chance import (
    GENERATORS,
    SOURCES,
)
from ruleward._extract.objects.kinds.closures import Closure
from ruleward._extract.objects.kinds.immutables import Atom
from ruleward._extract.objects.kinds.kind import Classes, Kind, OnlyPickled, UnfreezableError
from ruleward._extract.objects.variables import (
    Variable,
    enclosed_by,
    globals_of,
    is_users,
)

if TYPE_CHECKING:
    from ruleward._extract.objects.freezing import Freezer, Thawer

_CODE = (FunctionType, type, ModuleType, property, staticmethod, classmethod)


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

    @staticmethod
    def freeze(freezer: "Freezer", value: Any) -> Hashable:
        if freezer.omissions and Closure.is_new(value, freezer.omissions.surveyed):
            return Closure.freeze(freezer, value)
        return Atom.freeze(freezer, value)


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


class Partial(OnlyPickled):
    """A function with some of its arguments."""

    classes: Classes = (partial,)

    @staticmethod
    def contents(value: Any, own: set[str]) -> Iterable[Any]:
        return value.func, value.args, value.keywords


class Place(OnlyPickled):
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
