"""NumPy's functions, for symbols and symbolic arrays. One that is not here is refused."""

import inspect
from collections.abc import Callable
from functools import cache, partial, reduce
from typing import Any

import numpy as np

from ruleward._extract.tracing.paths import refuse
from ruleward._extract.tracing.symbolic_arrays import (
    SymbolicArray,
    along,
    array,
    asarray,
    dot,
    each,
    entries,
    from_entries,
    known,
    lifted,
    on_numbers,
    total,
    unboxed,
    varies,
)
from ruleward._extract.tracing.symbols import NUMBERS, Symbol, cast, choose, kinds_of, settled

# These only move entries about, so they work on an array of objects, and give the same views.
_REARRANGING = {
    *(np.reshape, np.ravel, np.squeeze, np.transpose, np.expand_dims, np.flip, np.roll, np.tile),
    *(
        np.repeat,
        np.copy,
        np.atleast_1d,
        np.atleast_2d,
        np.broadcast_to,
        np.delete,
        np.swapaxes,
        np.moveaxis,
    ),
}
_JOINING = {np.concatenate, np.stack, np.hstack, np.vstack, np.column_stack}
_MEASURING = {np.shape, np.ndim, np.size}
_WRITING = {np.copyto, np.put, np.place, np.putmask, np.fill_diagonal, np.put_along_axis}


def call_function(function: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Do what NumPy would for a function that is given a symbol or a symbolic array."""
    name = f"np.{function.__name__}"
    if function in _MEASURING:
        return function(entries(asarray(args[0])), *args[1:], **options)
    if function in _REARRANGING:
        values = asarray(args[0])
        if values is not args[0] and isinstance(args[0], np.ndarray):
            values.flags.writeable = False  # It is a copy, so a write to it would be lost.
        return from_entries(function(entries(values), *known(args[1:]), **options), values.kind)
    if function in _JOINING:
        return _joined(function, *args, **options)
    if function in _WRITING or (options.get("out") is not None and function is not np.clip):
        refuse(f"{name} writes into an array")
    ours = _FUNCTIONS.get(function)
    if not varies([args, list(options.values())]) and "out" not in options:
        return lifted(function(*known(args), **{key: known(options[key]) for key in options}))
    if ours is None:
        refuse(f"{name} is not among the functions that can be traced")
    try:
        _signature(ours).bind(*args, **options)
    except TypeError:
        refuse(f"{name} is called in a way that cannot be traced")
    return ours(*args, **options)


_signature = cache(inspect.signature)


def _joined(function: Any, parts: Any, axis: int | None = 0, dtype: Any = None) -> Any:
    arrays = [asarray(part) for part in parts]
    kind = np.result_type(*[part.dtype for part in arrays]).type
    if dtype is not None:
        kind = np.dtype(dtype).type
    objects = [entries(asarray(part, kind)) for part in arrays]
    if axis == 0:
        return from_entries(function(objects), kind)
    return from_entries(function(objects, axis), kind)


def _append(arr: Any, values: Any, axis: int | None = None) -> Any:
    return _joined(np.concatenate, (arr, values), axis)


def _clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Any:
    result = asarray(a)  # This makes a Python float a float64, as `np.clip` does.
    bounds = (np.maximum, a_min), (np.maximum, min), (np.minimum, a_max), (np.minimum, max)
    for limit, bound in bounds:
        if bound is not None:
            result = limit(result, bound)
    if out is None:
        return result
    if type(out) is not SymbolicArray:
        refuse("np.clip writes into an array that was made elsewhere")
    out[...] = result
    return out


def _where(condition: Any, yes: Any, no: Any) -> Any:
    samples = []
    for value in yes, no:
        if type(value) is Symbol or type(value) in NUMBERS:
            samples.append(kinds_of(settled(value))[0](1))
        else:
            samples.append(asarray(value).kind(1))
    kind = np.result_type(*samples).type

    def pick(truth: Any, one: Any, other: Any) -> Any:
        return choose(truth, cast(one, kind), cast(other, kind))

    return each(pick, kind, condition, yes, no)


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = asarray(x)
    if x.dtype.kind != "f":
        x = x.astype(float)
    if ord is not None and axis is None and x.ndim != 1:
        refuse("np.linalg.norm is given a matrix and an order")
    if ord == 1:
        return np.sum(abs(x), axis=axis, keepdims=keepdims)
    if ord == np.inf:
        return np.max(abs(x), axis=axis, keepdims=keepdims)
    if ord not in (None, 2):
        refuse(f"np.linalg.norm is given the order {ord}")
    if axis is None and not keepdims:
        return np.sqrt(dot(x.ravel(), x.ravel()))
    return np.sqrt(np.sum(x * x, axis=axis, keepdims=keepdims))


def _reduction(fold: Callable[[list[Any]], Any]) -> Callable[..., Any]:
    def reduction(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
        return along(fold, a, axis, keepdims)

    return reduction


def _folding(ufunc: Any, *start: Any) -> Callable[..., Any]:
    return _reduction(lambda row: reduce(partial(on_numbers, ufunc), row, *start))


def _place_of_best(beats: Any, row: list[Any]) -> Any:
    """Return the first place of the least or greatest entry, or of the first NaN."""
    best = row[0]
    place = np.int64(0)
    for at, value in enumerate(row[1:], 1):
        better = (beats(value, best) | np.isnan(value)) & ~np.isnan(best)
        best = choose(better, value, best)
        place = choose(better, np.int64(at), place)
    return place


def _round(a: Any, decimals: int = 0) -> Any:
    values = asarray(a)
    if decimals < 0:
        refuse("np.round is given fewer than 0 decimals")
    if values.dtype.kind != "f":
        return unboxed(values.copy())
    return np.rint(values * 10.0**decimals) / 10.0**decimals


def _isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    if type(b) in (list, tuple):
        b = array(b)
    near = np.abs(np.subtract(a, b)) <= atol + rtol * abs(b)
    return (near & np.isfinite(b)) | np.equal(a, b)


def _array_equal(a1: Any, a2: Any) -> bool:
    return np.shape(asarray(a1)) == np.shape(asarray(a2)) and bool(np.all(np.equal(a1, a2)))


def _filled_like(a: Any, fill_value: Any, dtype: Any = None) -> Any:
    like = asarray(a)
    result = array(np.zeros(like.shape), like.dtype if dtype is None else dtype)
    result[...] = fill_value
    return result


_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.append: _append,
    np.clip: _clip,
    np.where: _where,
    np.dot: dot,
    np.diff: lambda a: np.subtract(asarray(a)[..., 1:], asarray(a)[..., :-1]),
    np.linalg.norm: _norm,
    np.sum: _reduction(total),
    np.mean: _reduction(lambda row: total(row) / len(row)),
    np.prod: _folding(np.multiply),
    np.min: _folding(np.minimum),
    np.amin: _folding(np.minimum),
    np.max: _folding(np.maximum),
    np.amax: _folding(np.maximum),
    np.any: _folding(np.logical_or, np.False_),
    np.all: _folding(np.logical_and, np.True_),
    np.count_nonzero: _reduction(lambda row: total([value != 0 for value in row])),
    np.argmin: _reduction(partial(_place_of_best, np.less)),
    np.argmax: _reduction(partial(_place_of_best, np.greater)),
    np.round: _round,
    np.around: _round,
    np.isclose: _isclose,
    np.allclose: lambda a, b, rtol=1e-5, atol=1e-8: bool(np.all(_isclose(a, b, rtol, atol))),
    np.array_equal: _array_equal,
    np.full_like: _filled_like,
    np.zeros_like: lambda a, dtype=None: _filled_like(a, 0, dtype),
    np.empty_like: lambda a, dtype=None: _filled_like(a, 0, dtype),
    np.ones_like: lambda a, dtype=None: _filled_like(a, 1, dtype),
}
