"""The one way in which kernels are compiled, and the rule for when.

Small work does not wait for the compiler: a kernel that is not in the cache runs as Python until
that has cost about as much as compiling it would. A program that is run again and again ends up
compiled, by one short instalment in each run. The bits are the same either way: see `_python_form`.
"""

import hashlib
import math
import os
import re
import threading
import time
import timeit
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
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
from ruleward._python_form import (
    UNLIKE_NUMBA,
    OverrunError,
    attempt,
    is_exact,
    leaves_of,
    reached_from,
)
from ruleward._threads import work_is_shared

Kernel = TypeVar("Kernel", bound=Callable[..., Any])

signed = cast("Callable[[Any], int]", np.int64)
"""Widens an integer in a kernel. There, `int` would leave an element of an int32 array as it is."""

ALLOWANCE = 1.0  # The time that a kernel may run as Python, as a share of the time to compile it.
_LEAST_TO_COMPILE = 0.1  # Seconds.
_COMPILING_PER_BYTE = 4e-4  # Seconds, for the bytecode of a kernel and of all that it calls.
_TRIAL_LOOP = 1.35e-4  # Seconds for the loop in `_slowness`, where these seconds were measured.
_INSTALMENT = 0.7  # Seconds. A process that has compiled for so long compiles only what it must.
_NOTICEABLE = 0.25  # The seconds as Python, in one process, that earn a kernel an instalment.
_NOTICEABLE_IN_ALL = 1.0  # Likewise, in all processes together.
_LOADING = 0.005  # About the seconds that loading a kernel takes. Less is not worth recording.
_SAMPLE = 0.4  # The seconds as Python from which the pace of a job is judged.
_SMALL = 100_000  # Array elements in one call, which a model of about 10,000 states has.
_COMPILING = "Compiling for this machine. This takes some seconds, and is kept for later runs."

_IMPORT = re.compile(rb"^from ruleward([\w.]*) import ([\w, ]*)", re.MULTILINE)


def kernel(function: Kernel) -> Kernel:
    """Compile `function` once that pays. It has no bounds checks: validate its input in Python."""
    return _compile(function)


def stage(function: Kernel) -> Kernel:
    """Like `kernel`, for one that does much of another's work, in long calls.

    It has an account of its own, so it can be compiled while its caller still runs as Python.
    """
    return _compile(function, _Stage)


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


def inner(function: Kernel) -> Kernel:
    """Like `part`, but it is not inlined, and it may do all that a `kernel` may."""
    return _compile(function, _Part, no_cpython_wrapper=True)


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
        self._spent = [account.spent for account in _ACCOUNTS]

    def reach(self, done: int) -> None:
        """Note how much is done. A kernel for which the rest is too long as Python will compile."""
        sample = sum(account.spent for account in _ACCOUNTS) - sum(self._spent)
        if sample < _SAMPLE * _slowness() or done == self._done:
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
        types: Numba's types of the arguments.
        earlier: The processor's seconds that it took in earlier processes.
        spent: Those in this process.
        unrecorded: Those of them that the cache does not know of.
        views: Whether it can work on memoryviews, for all that is known.
        ended: Whether it is to run only compiled.
    """

    name: str
    allowed: float
    types: tuple[Any, ...]
    earlier: float = 0.0
    spent: float = 0.0
    unrecorded: float = 0.0
    views: bool = True
    ended: bool = False

    def is_noticeable(self) -> bool:
        """Return whether the kernel has earned an instalment of compiling."""
        if self.spent > _NOTICEABLE * _slowness():
            return True
        return self.earlier > _NOTICEABLE_IN_ALL * _slowness()


class _Thread(threading.local):
    """How a thread has fared with all kernels.

    Attributes:
        large: Whether a kernel has had large arguments.
        booked: The seconds of running as Python, of loading and of compiling.
        compiling: Those of compiling.
        stop_at: When the instalment that is under way ends, by the thread's clock.
    """

    large: bool = False
    booked: float = 0.0
    compiling: float = 0.0
    stop_at: float = math.inf

    @contextmanager
    def booking(self, book: Callable[[float], None]) -> Iterator[None]:
        """Call `book` with the seconds that the block takes, less those booked inside it."""
        began = time.thread_time() - self.booked
        try:
            yield
        finally:
            seconds = time.thread_time() - self.booked - began
            self.booked += seconds
            book(seconds)

    def add_compiling(self, seconds: float) -> None:
        self.compiling += seconds


class _InstalmentOver(BaseException):
    """Stops Numba's compiler between two kernels. It would take an `Exception` for a fault."""


_ACCOUNTS: list[_Account] = []
_THREAD = _Thread()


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
        if types in self.overloads or self.is_cached(types):
            with _THREAD.booking(lambda seconds: None):
                return super().compile(types)
        say_once(_COMPILING)
        with _THREAD.booking(_THREAD.add_compiling):
            compiled = super().compile(types)
        if time.thread_time() > _THREAD.stop_at:
            raise _InstalmentOver
        return compiled

    def _compile_for_args(self, *arguments: Any) -> Any:
        """Return what Numba is to call, given arguments for which nothing is compiled yet."""
        if _may_wait():
            leaves = list(leaves_of(arguments))
            # The kernels that get only a piece of a large problem are called often.
            _THREAD.large = sum(getattr(leaf, "size", 1) for leaf in leaves) > _SMALL
            if not _THREAD.large:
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
            name = hashlib.sha256(kinds.encode()).hexdigest()[:12]
            account = _Account(name, self._allowance(), tuple(map(self.typeof_pyval, arguments)))
            account.ended = self.is_cached(account.types) or not all(map(is_exact, leaves))
            if isinstance(self._cache, KernelCache):
                account.earlier = self._cache.seconds_as_python(name)
            self._accounts[kinds] = account
            _ACCOUNTS.append(account)
        return self._accounts[kinds]

    def _interpret(self, account: _Account, *arguments: Any) -> Any:
        """Run as Python. If that fails or overruns, make the call again in the next best way."""
        try:
            with _THREAD.booking(partial(self._charge, account)):
                left = account.allowed - account.spent
                result = attempt(self.py_func, arguments, left, account.views)
        except OverrunError:
            account.ended = True
        except UNLIKE_NUMBA:  # If the fault is the kernel's own, the compiled code will raise it.
            account.ended = not account.views
            account.views = False
        else:
            if account.is_noticeable():
                self._compile_an_instalment(account)
            return result
        return self(*arguments)

    def _compile_an_instalment(self, account: _Account) -> None:
        """Compile for as long as this process may.

        Numba finishes and stores the kernels that this one calls first, so a later process goes on
        where this one stops.
        """
        left = _INSTALMENT * _slowness() - _THREAD.compiling
        if left <= 0:
            return
        try:
            _THREAD.stop_at = time.thread_time() + left
            with suppress(_InstalmentOver):
                self.compile(account.types)
        finally:
            _THREAD.stop_at = math.inf

    def _charge(self, account: _Account, seconds: float) -> None:
        account.spent += seconds
        account.unrecorded += seconds
        if account.unrecorded > _LOADING and isinstance(self._cache, KernelCache):
            self._cache.record_seconds_as_python(account.name, account.earlier + account.spent)
            account.unrecorded = 0.0

    @cached_property
    def as_python(self) -> Callable[..., Any]:
        """The function, calling other kernels as Python too."""
        code, names = self.py_func.__code__, dict(self.py_func.__globals__)
        for name in code.co_names:
            if isinstance(names.get(name), _Compiled):
                names[name] = names[name].as_python
        return FunctionType(code, names, argdefs=self.py_func.__defaults__)


class _Stage(_Compiled):
    """A kernel that other kernels call as Python would, while they run as Python."""

    is_stage = True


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
    if _THREAD.large:
        return False
    # Our threads share arrays, so to undo a call would also undo what the others have written.
    return threading.current_thread() is threading.main_thread() and not work_is_shared()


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
