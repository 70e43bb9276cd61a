"""The one way in which kernels are compiled."""

import hashlib
import re
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.registry import CPUDispatcher

from ruleward._kernel_cache import KernelCache
from ruleward._progress import say_once

Kernel = TypeVar("Kernel", bound=Callable[..., Any])

signed = cast("Callable[[Any], int]", np.int64)
"""Widens an integer in a kernel. There, `int` would leave an element of an int32 array as it is."""

ALLOWANCE = 1.0  # Processor seconds that a `single_pass` kernel may run as Python, in one process.
_SMALL = 50_000  # The most array elements that Python gets through well within that time.
_COMPILING = "Compiling for this machine. This takes some seconds, and is kept for later runs."

_IMPORT = re.compile(rb"^from ruleward([\w.]*) import ([\w, ]*)", re.MULTILINE)


def kernel(function: Kernel) -> Kernel:
    """Compile `function` on first use. It has no bounds checks: validate its input in Python."""
    return _compile(function)


def single_pass(function: Kernel) -> Kernel:
    """Make a kernel that runs as Python while that is quicker than compiling it.

    Its work must be in proportion to the size of its arrays, and its results the same either way.
    In Python, arithmetic on an element of an int32 array stays in 32 bits.
    """
    return _compile(function, _SinglePass)


def inlined(function: Kernel) -> Kernel:
    """Compile a small `function` into the kernels that call it. Python can call it too."""
    return _compile(function, inline="always")


def leaf(function: Kernel) -> Kernel:
    """Like `inlined`, but LLVM does the inlining, which compiles sooner where there are many calls.

    It counts no references, so `function` must allocate nothing, return only numbers, and take no
    random generator.
    """
    return _compile(function, forceinline=True, _nrt=False)


def part(function: Kernel) -> Kernel:
    """Like `leaf`, for a part of a kernel that Python need not call quickly: it runs as Python.

    Unpacking Python's arguments is most of what there is to compile, where they are large tuples.
    """
    return _compile(function, _Part, forceinline=True, _nrt=False, no_cpython_wrapper=True)


def interpreted(function: Kernel) -> Kernel:
    """Return a kernel, with those that it calls, as Python. That also runs on arrays of Decimal."""
    return cast(Kernel, getattr(function, "as_python", function))


class _Compiled(CPUDispatcher):  # type: ignore[misc]
    """A kernel. Numba calls `compile` for each new set of argument types, under its own lock."""

    def enable_caching(self) -> None:
        with suppress(RuntimeError):  # No cache folder is writable, as in a read-only installation.
            self._cache = KernelCache(self.py_func)

    def is_cached(self, types: tuple[Any, ...]) -> bool:
        return isinstance(self._cache, KernelCache) and self._cache.holds(types, self.targetctx)

    def compile(self, types: tuple[Any, ...]) -> Any:
        if not self.is_cached(types):
            say_once(_COMPILING)
        return super().compile(types)

    @cached_property
    def as_python(self) -> Callable[..., Any]:
        """The function, calling other kernels as Python too."""
        code, names = self.py_func.__code__, dict(self.py_func.__globals__)
        for name in code.co_names:
            if isinstance(names.get(name), _Compiled):
                names[name] = names[name].as_python
        return FunctionType(code, names, argdefs=self.py_func.__defaults__)


class _Part(_Compiled):
    """A kernel that is compiled only for other kernels, and has no entry point for Python."""

    def add_overload(self, result: Any) -> None:
        self.overloads[tuple(result.signature.args)] = result

    def _compile_for_args(self, *arguments: Any) -> Any:
        return self.as_python


class _SinglePass(_Compiled):
    """A kernel that puts off compiling. Threads that race here only put it off a little longer."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._spent: defaultdict[object, float] = defaultdict(float)

    def _compile_for_args(self, *arguments: Any) -> Any:
        """Return what Numba is to call, given arguments for which nothing is compiled yet."""
        spent = self._spent[kinds := _kinds(arguments)]
        if (
            spent >= ALLOWANCE
            or _elements(arguments) > _SMALL
            or (not spent and self.is_cached(tuple(map(self.typeof_pyval, arguments))))
        ):
            return super()._compile_for_args(*arguments)
        return partial(self._interpret, kinds)

    def _interpret(self, kinds: object, *arguments: Any) -> Any:
        began = time.thread_time()
        with np.errstate(all="ignore"):  # Compiled code wraps round and divides by 0 in silence.
            result = self.as_python(*arguments)
        self._spent[kinds] += time.thread_time() - began
        return _boxed(result)


def _kinds(value: object) -> object:
    """Return roughly the Numba type of `value`, in far less time than Numba takes."""
    if isinstance(value, tuple):
        return tuple(map(_kinds, value))
    return getattr(value, "dtype", type(value))


def _elements(value: object) -> int:
    return sum(map(_elements, value)) if isinstance(value, tuple) else getattr(value, "size", 1)


def _boxed(value: object) -> object:
    """Return a result with Python's numbers for NumPy's, as compiled code gives it."""
    if type(value) is tuple:
        return tuple(map(_boxed, value))
    return value.item() if isinstance(value, np.generic) else value


def _compile(original: Kernel, kind: type[_Compiled] = _Compiled, **options: Any) -> Kernel:
    if numba.config.DISABLE_JIT:
        return original
    options |= {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    # Numba's cache watches a function's own file only, but names its entries after the function.
    # With the hash in that name, a change to any code that the kernel could call compiles it anew.
    function = FunctionType(original.__code__, original.__globals__, argdefs=original.__defaults__)
    function.__qualname__ += "_" + source_hash(original.__module__.removeprefix("ruleward"))
    compiled = kind(function, targetoptions=options)
    compiled.enable_caching()
    return cast(Kernel, compiled)


@cache
def source_hash(module: str) -> str:
    """Hash one of our modules, such as "._learn.td", with all of ours that it imports."""
    path = Path(__file__).parent.joinpath(*module.split(".")).with_suffix(".py")
    if not module or not path.is_file():  # A package, or a name inside a module.
        return ""
    digest = hashlib.sha256(source := path.read_bytes())
    for found in _IMPORT.finditer(source):
        package, names = (part.decode() for part in found.groups())
        for imported in (package, *(f"{package}.{name.strip()}" for name in names.split(","))):
            digest.update(source_hash(imported).encode())
    return digest.hexdigest()[:12]
