"""The places in which users' code can keep state: attributes, globals and closures' cells."""

import dis
import sys
from collections.abc import Callable, Iterator
from functools import partial
from types import CellType, CodeType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any

ABSENT = object()
"""The value of a variable that is not set."""


class Variable:
    """An entry of a namespace, a closure's cell, or an attribute of a class or in a slot.

    Attributes:
        name: What the user calls it.
        read: Returns its value, or `ABSENT`.
        identity: Equal for two that are the same variable.
    """

    def __init__(self, owner: Any, attribute: str, name: str | None = None) -> None:
        self._owner, self._attribute, self.name = owner, attribute, name or attribute
        self.identity = id(owner), attribute
        self.read: Callable[[], Any] = self._read_attribute
        if isinstance(owner, dict | type):  # Exploring reads it often, and this is all in C.
            namespace = vars(owner) if isinstance(owner, type) else owner
            self.read = partial(namespace.get, attribute, ABSENT)
        elif isinstance(owner, FunctionType):
            self.read = partial(getattr, owner, attribute, ABSENT)

    def _read_attribute(self) -> object:
        try:
            return object.__getattribute__(self._owner, self._attribute)
        except (AttributeError, ValueError):  # An empty cell raises the latter.
            return ABSENT

    def write(self, value: object) -> None:
        """Give it a value, or unset it with `ABSENT`."""
        owner, name = self._owner, self._attribute
        if self.read() is value:
            return
        if not isinstance(owner, dict):
            delattr(owner, name) if value is ABSENT else setattr(owner, name, value)
        elif value is ABSENT:
            del owner[name]
        else:
            owner[name] = value


def variables_of(value: Any, own: set[str]) -> Iterator[Variable]:
    """Yield the variables of a cell, a function, a class or an object that no `__dict__` shows."""
    if isinstance(value, CellType):
        yield Variable(value, "cell_contents")
    elif isinstance(value, FunctionType) and is_users(value, own):
        used = sorted(set(_names(value.__code__)))
        named = [Variable(value.__globals__, name) for name, is_global in used if is_global]
        yield from named
        for module in (each.read() for each in named):
            if isinstance(module, ModuleType) and is_users(module, own):
                yield from (
                    Variable(vars(module), name) for name, is_global in used if not is_global
                )
    elif isinstance(value, type):
        yield from (Variable(value, name) for name in vars(value) if is_users(value, own))
    elif not isinstance(value, dict) and is_users(type(value), own):
        for kind in type(value).__mro__:
            slots = (k for k, v in vars(kind).items() if isinstance(v, MemberDescriptorType))
            yield from (Variable(value, name) for name in slots if "__slots__" in vars(kind))


def _names(code: CodeType) -> Iterator[tuple[str, bool]]:
    """Yield each name that a function or one nested in it uses, and whether as a global."""
    for each in dis.get_instructions(code):
        if each.opcode in dis.hasname:
            yield each.argval, each.opname.endswith(("_GLOBAL", "_NAME"))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def is_users(code: Any, own: set[str]) -> bool:
    """Return whether a function, class or module is in an `own` package, or is not installed."""
    package = package_of(code)
    if package == "ruleward" or package in sys.stdlib_module_names:
        return False
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    return package in own or not ("site-packages" in file or "dist-packages" in file)


def package_of(code: Any) -> str:
    """Return the name of the top-level package of a function, class or module."""
    name = code.__name__ if isinstance(code, ModuleType) else getattr(code, "__module__", None)
    return str(name).partition(".")[0]
