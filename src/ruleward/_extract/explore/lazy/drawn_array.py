"""An array of random draws, whose entries stay open for as long as the code allows."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ruleward._extract.explore.lazy.draw import clipped, converted, example_of
from ruleward._extract.explore.lazy.number import OPERATIONS, Lazy, Operation, settled
from ruleward._extract.explore.lazy.real import Real

_ENTRYWISE = (np.minimum, np.maximum, *OPERATIONS, *OPERATIONS.values())
_UNARY = (np.floor, np.ceil, np.trunc, np.rint, np.absolute, np.negative, np.sign)


class DrawnArray(Lazy):
    """Passes for an array of `dtype`, with the `entries` of an array of objects.

    Arithmetic, comparing, clipping, rounding and reading one entry leave the entries open. Any
    other use settles them all, and from then on every use goes to that one ordinary array. Real
    draws cannot be settled, so for them it is the array of objects.
    """

    def __init__(self, entries: Any, dtype: Any) -> None:
        self._entries = entries
        self._plain: Any = None
        self.dtype = np.dtype(dtype)
        self.shape = entries.shape
        self.ndim = entries.ndim

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.ndarray

    def settled(self) -> Any:
        """Return the ordinary array."""
        if self._plain is None and Real in map(type, self._entries.flat):
            self._plain = self._entries
        if self._plain is None:
            self._plain = np.empty(self.shape, self.dtype)
            for at in np.ndindex(self.shape):
                self._plain[at] = settled(self._entries[at])
        return self._plain

    def apply(self, operation: Operation, left: Any, right: Any) -> Any:
        """Apply an operator to each entry."""
        operands = [_opened(each) for each in (left, right)]
        if operation not in _ENTRYWISE or not self.ndim or not all(map(_is_numeric, operands)):
            return operation(settled(left), settled(right))
        with np.errstate(all="ignore"):
            like = operation(*map(_example, operands))
        entries = np.empty(like.shape, object)
        for at in np.ndindex(like.shape):
            entries[at] = operation(*(_entry(each, like.shape, at) for each in operands))
        return array_of(entries, like.dtype)

    def _mapped(self, function: Callable[[Any], Any], dtype: Any) -> Any:
        entries = np.empty(self.shape, object)
        for at in np.ndindex(self.shape):
            entries[at] = function(self._entries[at])
        return array_of(entries, dtype)

    def _unary(self, function: Callable[[Any], Any]) -> Any:
        if self._plain is not None or not self.ndim:
            return function(self.settled())
        return self._mapped(function, function(np.ones(1, self.dtype)).dtype)

    def round(self, decimals: int = 0, out: Any = None) -> Any:
        """Round each entry. `np.round` calls this too."""
        if out is not None:
            return self.settled().round(decimals, settled(out))
        return self._unary(lambda each: np.round(each, decimals))

    def __array_ufunc__(self, function: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if function in _ENTRYWISE and method == "__call__" and not options:
            return self.apply(function, *inputs)
        if function in _UNARY and method == "__call__" and not options:
            return self._unary(function)
        if "out" in options:
            options["out"] = tuple(map(settled, options["out"]))
        return getattr(function, method)(*map(settled, inputs), **options)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(self.settled(), dtype, copy=copy)

    def clip(self, min: Any = None, max: Any = None, out: Any = None) -> Any:
        """Clip each entry. `np.clip` calls this too."""
        if out is not None or (min is None and max is None):
            return self.settled().clip(min, max, out=settled(out))
        return clipped(self, min, max)

    def astype(self, dtype: Any, *others: Any, **named: Any) -> Any:
        """Convert each entry."""
        if self._plain is not None or others or named or np.dtype(dtype).kind not in "if":
            return self.settled().astype(dtype, *others, **named)
        return self._mapped(lambda each: converted(each, np.dtype(dtype).type), dtype)

    def __getitem__(self, key: Any) -> Any:
        keys = key if type(key) is tuple else (key,)
        is_one = len(keys) == self.ndim and all(type(each) in (int, np.int64) for each in keys)
        if self._plain is None and is_one:
            return self._entries[key]
        return self.settled()[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        self.settled()[key] = value

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[Any]:
        return (self[at] for at in range(len(self)))

    def __contains__(self, item: Any) -> bool:
        return item in self.settled()

    def __abs__(self) -> Any:
        return self._unary(np.absolute)

    def __pos__(self) -> Any:
        return +self.settled()

    def __copy__(self) -> Any:
        return self.settled().copy()

    def __deepcopy__(self, memo: object) -> Any:
        return self.settled().copy()


def array_of(entries: Any, dtype: Any) -> Any:
    """Return an array of `dtype` for an array of objects: an ordinary one, unless any is open."""
    array = DrawnArray(entries, dtype)
    if any(isinstance(each, Lazy) for each in entries.flat):
        return array
    return array.settled()


def _define_in_place(name: str) -> None:
    operation = getattr(operator, name)
    setattr(DrawnArray, name, lambda self, other: operation(self.settled(), other))


for _operation in OPERATIONS.values():
    _name = f"__i{_operation.__name__.strip('_')}__"
    if hasattr(operator, _name):
        _define_in_place(_name)


def _opened(operand: Any) -> Any:
    """Return an operand as an ordinary array, unless it is a number or its entries are open."""
    if type(operand) is DrawnArray and operand._plain is not None:  # noqa: SLF001
        return operand.settled()
    if type(operand) in (list, tuple):
        return np.array(operand)
    return operand


def _is_numeric(operand: Any) -> bool:
    if type(operand) in (DrawnArray, np.ndarray):
        return operand.dtype.kind in "biuf"
    number = example_of(operand)
    return not isinstance(number, Lazy) and isinstance(number, int | float | np.number)


def _example(operand: Any) -> Any:
    if type(operand) is DrawnArray:
        return np.ones(operand.shape, operand.dtype)
    return example_of(operand)


def _entry(operand: Any, shape: tuple[int, ...], at: tuple[int, ...]) -> Any:
    if type(operand) is DrawnArray:
        return np.broadcast_to(operand._entries, shape)[at]  # noqa: SLF001
    if type(operand) is np.ndarray:
        return np.broadcast_to(operand, shape)[at]
    return operand
