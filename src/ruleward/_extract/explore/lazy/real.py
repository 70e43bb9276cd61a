"""A random real number, which branches where it is compared."""

import math
import operator
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NoReturn

import numpy as np

from ruleward._arrays import Array
from ruleward._extract.explore.branching import Branches
from ruleward._extract.explore.lazy.count import Count
from ruleward._extract.explore.lazy.draw import Draw, Drawn
from ruleward._extract.explore.lazy.number import (
    COMPARING,
    NUMBERS,
    OPERATIONS,
    Lazy,
    Operation,
    settled,
)
from ruleward._extract.explore.lazy.unknown import Unknown

_FEW_VALUES = 1000  # A rounded draw with no more than these is settled at once.


class Real(Drawn):
    """The number ``shift + scale * draw``.

    Numbers computed from one draw share it, and each comparison narrows it. Single points have
    probability 0, so ``<`` and ``<=`` are alike. The real number is of type `kind`, which is
    `float` or `np.float64`.
    """

    def __init__(self, draw: Draw, shift: float, scale: float, kind: type) -> None:
        self._draw = draw
        self._shift = shift
        self._scale = scale
        self._kind = kind
        self.boxed = False  # Whether an array may hold it, whose real entry is a `np.float64`.
        # Rounding would leave such a draw few values, each with a probability that counts.
        if not abs(shift) < 1e6 * abs(scale) < math.inf:
            self.settled()

    def example(self) -> Any:
        """Return an ordinary number of the same type."""
        return self._kind(0.5)

    def __getattr__(self, name: str) -> Any:
        if name == "__array_interface__":  # NumPy asks before it puts an object into an array.
            self.boxed = True
        if name == "rint":  # NumPy calls this on each entry to round an array of objects.
            return lambda: settled(self.rounded(np.rint))
        return super().__getattr__(name)

    def settled(self) -> NoReturn:
        """Refuse: a real number has no end of values."""
        self._draw.refuse()

    def converted(self, kind: type) -> Any:
        """Return this number as another type of the same precision, or as a whole number."""
        if kind in (float, np.float64):
            return Real(self._draw, self._shift, self._scale, kind)
        if not issubclass(kind, int | np.integer) or kind is bool:
            self.settled()
        whole = self.rounded(math.trunc)
        if type(whole) is Count:
            return whole.converted(kind)
        return kind(whole)

    def apply(self, operation: Operation, left: Any, right: Any) -> Any:
        """Compare with a number or an array, or else scale or shift."""
        first = left is self
        other = right if first else left
        plain = type(other) is self._kind is float and not self.boxed
        if plain and first and operation in COMPARING:  # As in ``random() < 0.2``, the commonest.
            return operation(self._sign(other), 0)
        meaning = OPERATIONS.get(operation, operation)
        example = self._kind(0.5)
        if other is self and meaning in COMPARING:  # As `np.searchsorted` does.
            return operation(example, example)
        other = float(other) if type(other) is Unknown else settled(other)
        if not isinstance(other, NUMBERS) and type(other) not in (np.ndarray, list, tuple):
            self.settled()
        real = operation(example, other) if first else operation(other, example)
        if meaning not in COMPARING:
            # It may be an array, a coarser number, or the result of a division by 0.
            if type(real) not in (float, np.float64) or not math.isfinite(real):
                self.settled()
            return self._transformed(meaning, float(other), type(real), first=first)
        if type(real) is not bool:
            sign = self._numpy_sign(other, meaning, first=first)
        elif isinstance(other, NUMBERS):
            sign = self._sign(float(other))
        else:
            return real  # A float equals no list.
        truth = meaning(sign, 0) if first else meaning(0, sign)
        if self.boxed and type(real) is bool:
            return _Truth(truth, self._draw.branches)
        if isinstance(real, np.ndarray):
            return truth
        return type(real)(truth)

    def _numpy_sign(self, other: Any, comparison: Operation, *, first: bool) -> Any:
        """Return the sign of this number minus `other`, as far as NumPy's `comparison` needs it."""
        numbers = np.asarray(other)
        if self._kind is np.float64 or numbers.dtype.kind != "f" or numbers.itemsize >= 8:
            return self._signs(numbers.astype(np.float64))
        # NumPy first rounds a Python float to the narrower type. It then equals `other` from
        # halfway to the number below until halfway to the number above.
        if comparison in (operator.eq, operator.ne):
            self.settled()
        ties_are_above = (comparison in (operator.lt, operator.ge)) == first
        neighbours = np.nextafter(numbers, -np.inf if ties_are_above else np.inf)
        halfway = (numbers.astype(np.float64) + neighbours) / 2
        return self._signs(np.where(numbers == 0, 0.0, halfway))

    def _transformed(self, operation: Operation, other: float, kind: type, *, first: bool) -> Any:
        shift = self._shift
        scale = self._scale
        if operation is operator.add:
            shift += other
        elif operation is operator.sub:
            if first:
                shift -= other
            else:
                shift = other - shift
                scale = -scale
        elif operation is operator.mul or (operation is operator.truediv and first):
            shift = operation(shift, other)
            scale = operation(scale, other)
        elif operation is operator.floordiv and first:
            return self.apply(operator.truediv, self, other).rounded(lambda x: kind(math.floor(x)))
        else:
            self.settled()
        if not scale:
            return kind(shift)
        result = Real(self._draw, shift, scale, kind)
        result.boxed = self.boxed
        return result

    def _sign(self, number: float) -> Any:
        """Return a value with the sign of this number minus `number`, branching if that is open."""
        cut = (number - self._shift) / self._scale
        if math.isnan(cut):  # It is neither above nor below.
            return cut
        if self._draw.is_above(cut):
            return self._scale
        return -self._scale

    def _signs(self, numbers: Array) -> Any:
        """Do as `_sign` for a whole array, with one branch for each gap between its entries."""
        if not numbers.ndim:
            return self._sign(float(numbers))
        cuts, listed, signs_below = _cuts(numbers.tobytes(), self._shift, self._scale)
        self._draw.narrow(listed)
        signs = np.where(cuts <= self._draw.interval[0], self._scale, signs_below)
        return signs.reshape(numbers.shape)

    def rounded(self, rounding: Callable[..., Any], *digits: Any) -> Any:
        """Return the rounded number, by rounding the middle of the piece in which it lies.

        The pieces lie between the whole numbers, or between the halves for the nearest one.
        """
        pieces = 10.0 ** (digits[0] or 0) if digits else 1.0  # So many in each unit.
        offset = 0.5 if rounding in (round, np.round, np.rint) else 0.0
        # The pieces are numbered in the direction in which the draw grows.
        pieces = math.copysign(pieces, self._scale)
        kind = self._kind

        def value(k: int) -> Any:
            return rounding(kind((k + 0.5 - offset) / pieces), *digits)

        scale = self._scale * pieces
        count = Count(self._draw, value, self._shift * pieces + offset, scale)
        low, high = self._draw.interval
        if (high - low) * scale <= _FEW_VALUES:
            return count.settled()
        if scale > 10**6:  # It is as good as a real number.
            self.settled()
        return count

    def __float__(self) -> float:
        self._draw.branches.met_conversion = True
        self.settled()

    def __int__(self) -> int:
        return int(self.rounded(math.trunc))


@lru_cache(8)  # Each branch of a draw compares it with the same numbers again.
def _cuts(numbers: bytes, shift: float, scale: float) -> tuple[Array, tuple[float, ...], Array]:
    """Return the draw at which a `Real` equals each number, twice, and its sign below that draw."""
    cuts = (np.frombuffer(numbers, np.float64) - shift) / scale
    return cuts, tuple(cuts.tolist()), np.where(np.isnan(cuts), cuts, -scale)


class _Truth(Lazy):
    """A Boolean that may be Python's or NumPy's. It refuses the operators on which they differ."""

    def __init__(self, value: bool, branches: Branches) -> None:
        self._value = bool(value)
        self._branches = branches

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return bool

    def settled(self) -> bool:
        return self._value

    def apply(self, operation: Operation, left: Any, right: Any) -> Any:
        numbers = settled(left), settled(right)
        result = operation(*numbers)
        if type(result) is bool:
            return _Truth(result, self._branches)
        if all(type(each) is bool for each in numbers):
            self._refuse()
        return result

    def __bool__(self) -> bool:
        return self._value

    def __invert__(self) -> NoReturn:
        self._refuse()

    def _refuse(self) -> NoReturn:
        self._branches.refuse(
            "it computes with a comparison of a draw that it has put into an array. Draw the "
            "array in one call, as in random(3)"
        )
