"""Arrays that can hold symbols."""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from ruleward._extract.tracing.paths import RUN, as_text, refuse
from ruleward._extract.tracing.symbols import (
    NUMBERS,
    Symbol,
    apply,
    cast,
    choose,
    kinds_of,
    settled,
)

MOST_ENTRIES = 4096
_PAIRWISE = 8  # NumPy adds fewer numbers than this in their order.


class SymbolicArray(np.ndarray[Any, Any]):
    """An array of objects that passes for one of numbers. Views and slices are NumPy's own.

    Attributes:
        kind: The type of its entries, each of which is a symbol or a number of that type.
    """

    kind: type

    def __array_finalize__(self, source: Any) -> None:
        self.kind = getattr(source, "kind", np.float64)

    @property
    def dtype(self) -> Any:
        """The type that it passes for."""
        return np.dtype(self.kind)

    def __getitem__(self, index: Any) -> Any:
        return super().__getitem__(_known_index(index))

    def __setitem__(self, index: Any, value: Any) -> None:
        values = entries(array(value, self.kind))
        is_mask = type(index) is SymbolicArray and index.kind is np.bool_
        if is_mask and index.shape == self.shape and not values.ndim:
            entries(self)[...] = entries(each(choose, self.kind, index, values[()], self))
        else:
            entries(self)[_known_index(index)] = unboxed(values)

    def __bool__(self) -> bool:
        return bool(entries(self).item())

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        from ruleward._extract.tracing.array_functions import call_function

        return call_function(function, args, options)

    def __repr__(self) -> str:
        return as_text()

    __str__ = __repr__

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy()

    def __pow__(self, exponent: Any) -> Any:  # type: ignore[override]
        if type(exponent) is int and exponent == 2:  # As NumPy does for an array of numbers.
            return np.square(self)
        return np.power(self, exponent)

    def astype(self, dtype: Any, copy: bool = True) -> Any:  # type: ignore[override]
        """As for any array."""
        if copy:
            return array(self, dtype)
        return asarray(self, dtype)

    def fill(self, value: Any) -> None:
        """As for any array."""
        self[...] = value

    def item(self, *index: Any) -> Any:
        """As for any array."""
        return entries(self).item(*index).item()

    def tolist(self) -> Any:
        """As for any array."""
        if not self.ndim:
            return self.item()
        return [part.tolist() if self.ndim > 1 else part.item() for part in self]

    def tobytes(self, order: Any = "C") -> bytes:
        """As for any array."""
        return bytes(known(self).tobytes(order))


def _as_method(name: str) -> Callable[..., Any]:
    return lambda *args, **options: getattr(np, name)(*args, **options)


for _name in (
    *("sum", "prod", "mean", "min", "max", "any", "all", "clip", "dot", "round", "std", "var"),
    *("argmin", "argmax", "argsort", "nonzero", "cumsum"),
):
    setattr(SymbolicArray, _name, _as_method(_name))


def entries(values: Any) -> Any:
    """Return a plain array of objects that shares the memory of a symbolic one."""
    return np.ndarray.view(values, np.ndarray)


def from_entries(objects: Any, kind: type) -> Any:
    """Return the symbolic view of an array of objects, each of which is of this `kind`."""
    result = objects.view(SymbolicArray)
    result.kind = kind
    return result


def from_list(values: list[Any], shape: tuple[int, ...], kind: type) -> Any:
    """Return a symbolic array of these entries, each of which is of this `kind`."""
    if kind not in NUMBERS:
        refuse(f"an array holds {kind.__name__}")
    return from_entries(np.fromiter(values, object, len(values)).reshape(shape), kind)


def array(values: Any, dtype: Any = None) -> Any:
    """Return a new symbolic array, as `np.array` would."""
    flat: list[Any] = []
    shape = _flatten(values, flat)
    if dtype is not None:
        kind = np.dtype(dtype).type
    elif isinstance(values, np.ndarray) and values.dtype != object:
        kind = values.dtype.type
    else:
        kind = _common_kind(flat)
    return from_list([cast(value, kind) for value in flat], shape, kind)


def asarray(values: Any, dtype: Any = None) -> Any:
    """Return a symbolic array, which is `values` if that will do."""
    if type(values) is SymbolicArray and (dtype is None or np.dtype(dtype) == values.dtype):
        return values
    return array(values, dtype)


def _flatten(values: Any, flat: list[Any]) -> tuple[int, ...]:
    """Add the numbers in nested sequences to `flat`, and return their shape."""
    if type(values) is not Symbol:
        if isinstance(values, np.ndarray):
            if values.size > MOST_ENTRIES:
                refuse(f"an array has more than {MOST_ENTRIES} entries")
            flat += entries(values).flat
            return tuple(values.shape)
        if isinstance(values, list | tuple | range):
            shapes = {_flatten(part, flat) for part in values} or {()}
            if len(shapes) > 1:
                refuse("the rows of an array differ in length")
            return (len(values), *shapes.pop())
    flat.append(values)
    return ()


def _common_kind(flat: list[Any]) -> type:
    if not flat:
        return np.float64
    choices = {kinds_of(value) for value in flat}
    possible = {kind for kinds in choices for kind in kinds}
    certain = {kinds[0] for kinds in choices if len(kinds) == 1}
    widest = np.result_type(*possible)
    if certain and np.result_type(*certain) == widest:
        return widest.type
    if any({float, np.float64}.issuperset(kinds) for kinds in choices):
        return np.float64
    return np.result_type(*{kinds_of(settled(value))[0] for value in flat}).type


def varies(value: Any) -> bool:
    """Return whether a value is or holds a symbol."""
    if type(value) is Symbol:
        return True
    if isinstance(value, np.ndarray):
        plain = entries(value)
        return plain.dtype == object and Symbol in map(type, plain.flat)
    return isinstance(value, list | tuple) and any(map(varies, value))


def known(value: Any) -> Any:
    """Return a value with real arrays for its symbolic ones. Each symbol in those branches."""
    if type(value) is SymbolicArray:
        flat = [operator.index(each) if varies(each) else each for each in entries(value).flat]
        copy: Any = np.array(flat, value.kind).reshape(value.shape)
        copy.flags.writeable = False  # A write through a view of it would be lost.
        return copy
    if type(value) in (list, tuple):
        return type(value)(map(known, value))
    return value


def _known_index(index: Any) -> Any:
    if type(index) is Symbol:
        value = operator.index(index)
        return bool(value) if isinstance(index, bool | np.bool_) else value
    if type(index) in (list, tuple):
        return type(index)(map(_known_index, index))
    return known(index)


def lifted(value: Any) -> Any:
    """Return a small array of numbers as a symbolic one, and anything else as it is."""
    if type(value) is np.ndarray and value.dtype.type in NUMBERS and value.size <= MOST_ENTRIES:
        result = array(value)
        result.flags.writeable = value.flags.writeable
        return result
    return value


def each(function: Callable[..., Any], kind: type | None, *args: Any) -> Any:
    """Return the array of a function's results, entry by entry, with broadcasting."""
    arrays = []
    for arg in args:
        if type(arg) is Symbol or type(arg) in NUMBERS:
            arrays.append(np.fromiter([arg], object, 1).reshape(()))  # It keeps Python's type.
        else:
            arrays.append(entries(asarray(arg)))
    together = np.broadcast(*arrays)
    results = [function(*values) for values in together]
    kind = kind or _common_kind(results)
    return from_list([cast(value, kind) for value in results], together.shape, kind)


def unboxed(values: Any) -> Any:
    """Return the entry of an array with no axes, as NumPy's functions do."""
    return values if values.ndim else entries(values)[()]


def _extreme(ufunc: Any, one: Any, other: Any) -> Any:
    """Return `np.minimum` or `np.maximum` of two numbers, which is NaN if either is."""
    kinds = {type(ufunc(a(1), b(1))) for a in kinds_of(one) for b in kinds_of(other)}
    if len(kinds) > 1:
        return _extreme(ufunc, settled(one), settled(other))
    kind = kinds.pop()
    one = cast(one, kind)
    other = cast(other, kind)
    if type(one) is not Symbol:
        one, other = other, one
    beats = other < one if ufunc is np.minimum else one < other
    if type(other) is Symbol or math.isnan(other):
        beats = beats | np.isnan(other)
    return choose(beats, other, one)


def on_numbers(ufunc: Any, *args: Any) -> Any:
    """Return the result of a ufunc on numbers and symbols."""
    if Symbol not in map(type, args):
        return ufunc(*args)
    if ufunc in (np.minimum, np.maximum):
        return _extreme(ufunc, *args)
    if ufunc in (np.deg2rad, np.radians):
        return apply(np.multiply, args[0], math.pi / 180)
    if ufunc in (np.rad2deg, np.degrees):
        RUN.get().graph.exact = False  # The factor is rounded twice for a float32.
        return apply(np.multiply, args[0], 180 / math.pi)
    if ufunc is np.fabs:
        return apply(np.copysign, args[0], 1.0)
    return apply(ufunc, *args)


def call_ufunc(ufunc: Any, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """Do what NumPy would for a ufunc that is given a symbol or a symbolic array."""
    (out,) = options.pop("out", (None,))
    if method != "__call__" or options or ufunc.nout != 1:
        refuse(f"np.{ufunc.__name__} is called in a way that cannot be traced")
    if ufunc is np.matmul:
        result = dot(*inputs)
    elif all(type(value) is Symbol or type(value) in NUMBERS for value in inputs):
        result = on_numbers(ufunc, *inputs)
    else:
        result = unboxed(each(lambda *args: on_numbers(ufunc, *args), None, *inputs))
    if out is None:
        return result
    if type(out) is not SymbolicArray:
        refuse("a number that varies is stored in an array that was made elsewhere")
    if not np.can_cast(result.dtype, out.dtype, "same_kind"):
        refuse(f"a {result.dtype} is stored in an array of {out.dtype}")
    out[...] = result
    return out


def along(fold: Callable[[list[Any]], Any], values: Any, axis: Any, keepdims: bool = False) -> Any:
    """Return the result of `fold` for each row along an axis, or with None for all the entries."""
    objects = entries(asarray(values))
    if axis is None:
        rows = objects.reshape(-1)
        kept = (1,) * objects.ndim
    else:
        rows = np.moveaxis(objects, operator.index(axis), -1)
        kept = np.expand_dims(np.empty(rows.shape[:-1]), axis).shape
    shape = rows.shape[:-1]
    results = array([fold(list(rows[index])) for index in np.ndindex(shape)])
    return unboxed(results.reshape(kept if keepdims else shape))


def total(row: list[Any]) -> Any:
    """Return `np.sum` of some numbers of one type."""
    if not row:
        refuse("an empty array is summed")
    if len(row) >= _PAIRWISE:
        RUN.get().graph.exact = False
    kind = type(np.sum(kinds_of(row[0])[0](1)))
    return reduce(operator.add, [cast(value, kind) for value in row])


def dot(left: Any, right: Any) -> Any:
    """Return the product of two vectors or matrices."""
    left = asarray(left)
    right = asarray(right)
    if not (0 < left.ndim < 3 and 0 < right.ndim < 3 and left.shape[-1] == right.shape[0]):
        refuse(f"arrays of shapes {left.shape} and {right.shape} are multiplied")
    RUN.get().graph.exact = False  # BLAS may fuse a product with a sum, or reorder them.
    kind = np.result_type(left.dtype, right.dtype).type
    if right.ndim == 2:
        sums = along(total, left[..., None] * right, -2)
    else:
        sums = along(total, left * right, -1)
    return unboxed(array(sums, kind))
