"""The one way in which kernels are compiled, and the rule for when.

A kernel that is not in the cache runs as Python until that has cost about as much as compiling it
would, in this process and in earlier ones together. So small work does not wait for the compiler,
and work that is repeated ends up compiled. The bits are the same either way: see `_python_form`.
"""

import hashlib
import os
import re
import threading
import time
import timeit
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import chain, repeat
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.registry import CPUDispatcher

from ruleward._kernel_cache import KernelCache
from ruleward._progress import say_once
from ruleward._python_form import attempt, is_exact, leaves_of, reached_from

Kernel = TypeVar("Kernel", bound=Callable[..., Any])

signed = cast("Callable[[Any], int]", np.int64)
"""Widens an integer in a kernel. There, `int` would leave an element of an int32 array as it is."""

ALLOWANCE = 1.0  # The time that a kernel may run as Python, as a share of the time to compile it.
_LEAST_TO_COMPILE = 0.1  # Seconds.
_COMPILING_PER_BYTE = 4e-4  # Seconds, for the bytecode of a kernel and of all that it calls.
_TRIAL_LOOP = 1.35e-4  # Seconds for the loop in `_slowness`, where those two were measured.
_LOADING = 0.005  # About the seconds that loading a kernel takes. Less is not worth recording.
_SAMPLE = 0.15  # The seconds of a job from which its pace is judged.
_SMALL = 250_000  # One pass of Python over more array elements takes about as long as compiling.
_COMPILING = "Compiling for this machine. This takes some seconds, and is kept for later runs."

_IMPORT = re.compile(rb"^from ruleward([\w.]*) import ([\w, ]*)", re.MULTILINE)


def kernel(function: Kernel) -> Kernel:
    """Compile `function` once that pays. It has no bounds checks: validate its input in Python."""
    return _compile(function)


single_pass = kernel
"""A `kernel` whose work is in proportion to the size of its arrays."""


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


class Foresight:
    """Spares a long job the wait until its kernels have used up their time as Python.

    Args:
        total: The job's size, in any unit.
    """

    def __init__(self, total: int) -> None:
        self._total = total
        self._begin(0)

    def _begin(self, done: int) -> None:
        self._done = done
        self._began = time.thread_time()
        self._spent = [account.spent for account in _ACCOUNTS]

    def reach(self, done: int) -> None:
        """Note how much is done. A kernel for which the rest is too long as Python will compile."""
        if time.thread_time() - self._began < _SAMPLE or done == self._done:
            return
        # Learners do the most work in their first steps, so the pace so far is taken to double.
        repeats = (self._total - done) / (done - self._done) / 2
        earlier = chain(self._spent, repeat(0.0))
        for account, before in zip(_ACCOUNTS, earlier, strict=False):
            if (account.spent - before) * repeats > account.allowed - account.spent:
                account.ended = True
        self._begin(done)


@dataclass
class _Account:
    """How a kernel has fared as Python, on one kind of arguments.

    Attributes:
        name: Its name in the cache.
        allowed: The seconds that it may take.
        spent: The processor's seconds, with those of earlier processes.
        unrecorded: Those of them that the cache does not know of.
        views: Whether it can work on memoryviews, for all that is known.
        ended: Whether it is to run only compiled.
    """

    name: str
    allowed: float
    spent: float = 0.0
    unrecorded: float = 0.0
    views: bool = True
    ended: bool = False


_ACCOUNTS: list[_Account] = []


class _Compiled(CPUDispatcher):  # type: ignore[misc]
    """A kernel. Numba calls `compile` for each new set of argument types, under its own lock."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._accounts: dict[str, _Account] = {}

    def enable_caching(self) -> None:
        with suppress(RuntimeError):  # No cache folder is writable, as in a read-only installation.
            self._cache = KernelCache(self.py_func)

    def is_cached(self, types: tuple[Any, ...]) -> bool:
        return isinstance(self._cache, KernelCache) and self._cache.holds(types, self.targetctx)

    def compile(self, types: tuple[Any, ...]) -> Any:
        if not self.is_cached(types):
            say_once(_COMPILING)
        return super().compile(types)

    def _compile_for_args(self, *arguments: Any) -> Any:
        """Return what Numba is to call, given arguments for which nothing is compiled yet."""
        if _may_wait():
            leaves = list(leaves_of(arguments))
            if sum(getattr(leaf, "size", 1) for leaf in leaves) <= _SMALL:
                account = self._account_for(arguments, leaves)
                if not account.ended and account.spent < account.allowed:
                    return partial(self._interpret, account)
        return super()._compile_for_args(*arguments)

    def _allowance(self) -> float:
        size = sum(len(each.__code__.co_code) for each in reached_from(self.py_func))
        return ALLOWANCE * _slowness() * (_LEAST_TO_COMPILE + _COMPILING_PER_BYTE * size)

    def _account_for(self, arguments: tuple[Any, ...], leaves: list[Any]) -> _Account:
        # These stand for Numba's types, which take far longer to find.
        kinds = " ".join(getattr(leaf, "dtype", None).__class__.__name__ for leaf in leaves)
        if kinds not in self._accounts:
            account = _Account(hashlib.sha256(kinds.encode()).hexdigest()[:12], self._allowance())
            types = tuple(map(self.typeof_pyval, arguments))
            account.ended = self.is_cached(types) or not all(map(is_exact, leaves))
            if isinstance(self._cache, KernelCache):
                # What has been run again is likely to be run often, so the past counts double.
                account.spent = 2 * self._cache.seconds_as_python(account.name)
            self._accounts[kinds] = account
            _ACCOUNTS.append(account)
        return self._accounts[kinds]

    def _interpret(self, account: _Account, *arguments: Any) -> Any:
        """Run as Python. If that fails or overruns, make the call again in the next best way."""
        began = time.thread_time()
        try:
            left = account.allowed - account.spent
            return attempt(self.py_func, arguments, left, account.views)
        except TimeoutError:
            account.ended = True
        except Exception:  # If the fault is the kernel's own, the compiled code will raise it.
            account.ended = not account.views
            account.views = False
        finally:
            self._charge(account, time.thread_time() - began)
        return self(*arguments)

    def _charge(self, account: _Account, seconds: float) -> None:
        account.spent += seconds
        account.unrecorded += seconds
        if account.unrecorded > _LOADING and isinstance(self._cache, KernelCache):
            self._cache.record_seconds_as_python(account.name, account.spent)
            account.unrecorded = 0.0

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


def _may_wait() -> bool:
    """Return whether compiling may be put off."""
    if not ALLOWANCE or os.environ.get("RULEWARD_COMPILE_AT_ONCE") == "1":
        return False
    # Our other threads share arrays, so one could not undo its own part of a call.
    return threading.current_thread() is threading.main_thread()


@cache
def _slowness() -> float:
    """Return how slowly this machine runs Python, in which Numba's compiler is written too."""
    times = timeit.repeat("total = 0.0\nfor n in range(5000): total += n * 0.5", number=1)
    return min(times) / _TRIAL_LOOP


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
