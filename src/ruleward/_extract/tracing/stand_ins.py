"""What the user's code finds in place of NumPy, `math` and some built-ins while it is traced."""

import builtins
import math
import operator
import random
import sys
from collections.abc import Callable
from functools import partial, reduce
from types import ModuleType
from typing import Any

import numpy as np

from ruleward._extract.objects.chance import CLOCKS, DEFAULT_RNG, GENERATORS, URANDOM
from ruleward._extract.tracing import symbolic_arrays as arrays
from ruleward._extract.tracing.array_functions import call_function
from ruleward._extract.tracing.paths import RUN, refuse
from ruleward._extract.tracing.symbolic_draws import Draws, PythonDraws, Source
from ruleward._extract.tracing.symbols import MATH, NUMBERS, Symbol, apply, cast, choose

BUILT_INS = ("float", "int", "min", "max", "sum", "type", "print")
OUTSIDE = ("time", "datetime", "os", "secrets", "uuid")  # Their answers are in no state.


class StandIns:
    """Gives the stand-in for each value that needs one.

    Args:
        source: Where all draws come from.
        symbolic: If not, only generators are replaced, so that real code runs on chosen draws.
    """

    def __init__(self, source: Source, symbolic: bool) -> None:
        self.draws = Draws(source)
        self._python_draws = PythonDraws(source)
        self._symbolic = symbolic

    def of(self, value: Any) -> Any:
        """Return the stand-in for `value`, which may be `value` itself."""
        if value is random or isinstance(value, random.Random):
            return self._python_draws
        if value is np.random or isinstance(value, GENERATORS):
            return self.draws
        if value is DEFAULT_RNG:
            return self.draws.default_rng
        if value is np:
            return _Module(value, self.of)
        owner = getattr(value, "__self__", None) if callable(value) else None
        if isinstance(owner, GENERATORS):
            return lambda *args, **named: getattr(self.of(owner), value.__name__)(*args, **named)
        if not self._symbolic:
            return value
        if value is math or value is np.linalg:
            return _Module(value, self.of)
        if isinstance(value, ModuleType) and value.__name__ in OUTSIDE:
            return _Module(value, lambda _: refuse(f"it uses the module {value.__name__}"))
        if id(value) in _REPLACED:
            return _REPLACED[id(value)]
        if type(value) is type(np.clip):  # It would not look for symbols within lists.
            return _while_tracing(value, partial(_call_numpy, value))
        if type(value) is np.ufunc:
            return _Ufunc(value)
        return arrays.lifted(value)


def for_built_in(name: str) -> Any:
    """Return the stand-in for one of `BUILT_INS`."""
    return _REPLACED[id(getattr(builtins, name))]


class _Module:
    """A module, each of whose attributes is replaced."""

    def __init__(self, module: ModuleType, replace: Callable[[Any], Any]) -> None:
        self.__module = module
        self.__replace = replace

    def __getattr__(self, name: str) -> Any:
        value = self.__replace(getattr(self.__module, name))
        setattr(self, name, value)
        return value


class _Ufunc:
    """A ufunc that also finds symbols within lists, and gives arrays that can take them."""

    def __init__(self, ufunc: Any) -> None:
        self._ufunc = ufunc

    def __call__(self, *args: Any, **options: Any) -> Any:
        if RUN.get(None) is None:
            return self._ufunc(*args, **options)
        given = [arrays.array(arg) if type(arg) in (list, tuple) else arg for arg in args]
        return arrays.lifted(self._ufunc(*given, **options))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._ufunc, name)


class _Conversion(type):
    """The class of the stand-in for a type of number. NumPy takes one for its `dtype`."""

    real: type

    def __call__(cls, *args: Any) -> Any:
        if len(args) != 1 or RUN.get(None) is None:
            return cls.real(*args)
        value = args[0]
        if type(value) is not Symbol and isinstance(value, np.ndarray | list | tuple):
            if cls.real in (int, float) and np.ndim(value):
                refuse(f"{cls.real.__name__}() is given an array")
            return cast_all(value, cls.real)
        return cast(value, cls.real)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, cls.real)

    def __eq__(cls, other: object) -> bool:
        return cls is other or cls.real == other

    def __hash__(cls) -> int:
        return hash(cls.real)


def cast_all(values: Any, kind: type) -> Any:
    """Return what a type of number makes of an array."""
    result = arrays.array(values, kind)
    return result if result.ndim else cast(result[()], kind)


def _while_tracing(real: Any, ours: Callable[..., Any]) -> Callable[..., Any]:
    """Return a function that is `ours` in the thread that traces, and `real` in any other."""

    def call(*args: Any, **options: Any) -> Any:
        if RUN.get(None) is None:
            return real(*args, **options)
        return ours(*args, **options)

    return call


def _call_numpy(function: Any, *args: Any, **options: Any) -> Any:
    return call_function(function, args, options)


def _extreme(real: Any, beats: Any, *args: Any, **options: Any) -> Any:
    """Return `min` or `max`. As in Python, the first of equals wins."""
    values = list(args[0]) if len(args) == 1 else list(args)
    numbers = all(type(value) is Symbol or type(value) in NUMBERS for value in values)
    if "key" in options or not values or not numbers:
        return real(values, **options)
    return reduce(lambda best, value: choose(beats(value, best), value, best), values)


def _sum(values: Any, start: Any = 0) -> Any:
    if sys.version_info >= (3, 12):  # From then on, Python makes up for the rounding of floats.
        RUN.get().graph.exact = False
    return sum(values, start)


def _type(*args: Any) -> Any:
    """Return `type`, as the code finds it by name."""
    kind: Any = type(*args)
    if kind is Symbol:
        kind = args[0].__class__
    elif kind is arrays.SymbolicArray:
        kind = np.ndarray
    return _REPLACED[id(kind)] if kind in NUMBERS - {bool} else kind


def _math(function: Any, *args: Any) -> Any:
    args = tuple(arrays.unboxed(arg) if type(arg) is arrays.SymbolicArray else arg for arg in args)
    if not arrays.varies(args):
        return function(*args)
    if function is math.hypot and len(args) != 2:
        return reduce(partial(_math, function), args, 0.0)
    if function is math.log and len(args) == 2:
        return _math(function, args[0]) / _math(function, args[1])
    return apply(function, *[cast(arg, float) for arg in args])


def _distance(one: Any, other: Any) -> Any:
    gaps = [cast(a, float) - cast(b, float) for a, b in zip(one, other, strict=True)]
    return _math(math.hypot, *gaps)


def _made_from(real: Any, ours: Any, values: Any, dtype: Any = None, copy: Any = True) -> Any:
    """Return `np.array` or `np.asarray`."""
    if copy is not True:
        ours = arrays.asarray
    if arrays.varies(values) or type(values) is arrays.SymbolicArray:
        return ours(values, dtype)
    result = real(arrays.known(values), dtype)
    if result is values:  # Not a copy, so that a write to it is still a write to the original.
        return result
    return arrays.lifted(result)


def _made(real: Any, *args: Any, **options: Any) -> Any:
    return arrays.lifted(real(*arrays.known(args), **options))


def _full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    return np.broadcast_to(arrays.array(fill_value, dtype), shape).copy()


def _conversion(kind: type) -> type:
    return _Conversion(kind.__name__, (), {"real": kind, "dtype": np.dtype(kind)})


_OURS: dict[Any, Callable[..., Any]] = {
    builtins.min: partial(_extreme, min, operator.lt),
    builtins.max: partial(_extreme, max, operator.gt),
    builtins.sum: _sum,
    builtins.type: _type,
    builtins.print: lambda *args, **options: None,
    **{getattr(math, name): partial(_math, getattr(math, name)) for name in MATH},
    math.dist: _distance,
    math.radians: lambda x: cast(x, float) * (math.pi / 180),
    math.degrees: lambda x: cast(x, float) * (180 / math.pi),
    np.array: partial(_made_from, np.array, arrays.array),
    np.asarray: partial(_made_from, np.asarray, arrays.asarray),
    np.full: _full,
    np.empty: partial(_made, np.zeros),
    **{each: partial(_made, each) for each in (np.zeros, np.ones, np.eye)},
    **dict.fromkeys([*CLOCKS, URANDOM], lambda *args: refuse("it reads a clock or entropy")),
}
_REPLACED: dict[int, Any] = {
    **{id(real): _while_tracing(real, ours) for real, ours in _OURS.items()},
    **{id(kind): _conversion(kind) for kind in NUMBERS - {bool}},
}
