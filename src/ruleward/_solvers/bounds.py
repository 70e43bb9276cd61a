"""Intervals that hold a true value, and how narrow they must be."""

import math
import numbers
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from fractions import Fraction
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from ruleward._errors import InputError

_USUAL_TOLERANCE = 1e-6
_SMALL_PROBABILITY = 1e-3  # Below this, a tolerance of 1e-6 would leave under three digits.
NEGLIGIBLE = 1e-150
"""Positive probabilities below this are not told apart, which keeps them clear of underflow."""
NOISE = 1e-9
"""What rewards that cancel may leave of 0. It is a thousandth of the default tolerance."""

_Exact = Fraction | float  # The float is an infinity.
_Ends = tuple[_Exact, _Exact]
_ANYTHING = -math.inf, math.inf


@dataclass(frozen=True)
class Bounds:
    """An interval that contains a true value. ``float(bounds)`` is its middle.

    A comparison with a number is true only if it holds for the whole interval. So ``bounds <= x``
    and ``bounds > x`` are both false when x lies strictly inside, and ``bounds == x`` only if both
    ends are x.

    A format such as ``.3f`` writes the middle. Bounds that are wider than usual, and too wide for
    those digits, are written as an interval instead.

    ``+``, ``-``, ``*``, ``/`` and ``abs`` take numbers and other bounds, and give bounds on the
    result. An end is rounded outwards only if no float holds it exactly.

    Args:
        low: The true value is at least this. It may be infinite.
        high: The true value is at most this. It may be infinite.

    >>> risk = Bounds(0.25, 0.75)
    >>> float(risk), risk <= 0.8, risk <= 0.5, risk > 0.5
    (0.5, True, False, False)
    >>> 1 - 2 * risk
    Bounds(low=-0.5, high=0.5)
    """

    low: float
    high: float

    def __float__(self) -> float:
        return self.low if self.low == self.high else self.low / 2 + self.high / 2

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Bounds):
            return bool(self.low == other.low and self.high == other.high)
        if isinstance(other, numbers.Real):
            return _exact(self.low) == _exact(other) == _exact(self.high)
        return NotImplemented

    def __hash__(self) -> int:
        return hash(self.low if self.low == self.high else (self.low, self.high))

    def __add__(self, other: "Bounds | float") -> "Bounds":
        return _combined(_sum, self, other)

    def __sub__(self, other: "Bounds | float") -> "Bounds":
        return _combined(_difference, self, other)

    def __rsub__(self, other: float) -> "Bounds":
        return _combined(_difference, other, self)

    def __mul__(self, other: "Bounds | float") -> "Bounds":
        return _combined(_product, self, other)

    def __truediv__(self, other: "Bounds | float") -> "Bounds":
        return _combined(_quotient, self, other)

    def __rtruediv__(self, other: float) -> "Bounds":
        return _combined(_quotient, other, self)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Bounds":
        return 0 - self

    def __pos__(self) -> "Bounds":
        return self

    def __abs__(self) -> "Bounds":
        return Bounds(max(0.0, self.low, -self.high), max(abs(self.low), abs(self.high)))

    def __le__(self, number: float) -> bool:
        return self.high <= _widened(number)

    def __lt__(self, number: float) -> bool:
        return self.high < _widened(number)

    def __ge__(self, number: float) -> bool:
        return self.low >= _widened(number)

    def __gt__(self, number: float) -> bool:
        return self.low > _widened(number)

    def __format__(self, spec: str) -> str:
        if not spec:
            return str(self)
        low, high = without_noise(self.low), without_noise(self.high, self.low)
        is_loose = not Precision.of_probability(_USUAL_TOLERANCE).met_by(Bounds(low, high))
        if is_loose and format(low, spec) != format(high, spec):
            return str(self)  # The middle would show digits that were not proved.
        middle = without_noise(float(self), self.low)
        # A negative figure that rounds to zero loses its sign.
        return format(0.0 if format(-middle, spec) == format(0.0, spec) else middle, spec)

    def __str__(self) -> str:
        """Write the interval to seven digits, rounded outwards."""
        low = rounded(without_noise(self.low), 7, up=False)
        high = rounded(without_noise(self.high, self.low), 7, up=True)
        return low if low == high else f"[{low}, {high}]"


def _widened(number: float) -> float:
    """Return a short NumPy float as Python's, or NumPy would round our end to its type."""
    return float(number) if isinstance(number, np.float16 | np.float32) else number


def _exact(number: Any) -> _Exact:
    """Return a real number of any type without rounding it."""
    if isinstance(number, numbers.Rational):
        return Fraction(int(number.numerator), int(number.denominator))
    return Fraction(*number.as_integer_ratio()) if abs(number) < math.inf else float(number)


def _combined(operation: Callable[[_Ends, _Ends], _Ends], *operands: object) -> Bounds:
    """Work out an operation on bounds or numbers exactly, and round the result outwards."""
    ends = []
    for each in operands:
        if not isinstance(each, Bounds | numbers.Real):
            return NotImplemented  # type: ignore[no-any-return]
        low, high = map(_exact, (each.low, each.high) if isinstance(each, Bounds) else (each, each))
        if not low <= high:
            raise InputError(f"There is no arithmetic on {each!r}, which holds no number.")
        ends.append((low, high))
    low, high = operation(*ends)
    return Bounds(_rounded_down(low) + 0.0, 0.0 - _rounded_down(-high))


def _rounded_down(exact: _Exact) -> float:
    if isinstance(exact, float):
        return exact
    largest = Fraction(sys.float_info.max)
    nearest = float(max(min(exact, largest), -largest))
    return math.nextafter(nearest, -math.inf) if nearest > exact else nearest


def _sum(one: _Ends, other: _Ends) -> _Ends:
    def end(a: _Exact, b: _Exact, outwards: float) -> _Exact:
        infinite = [each for each in (a, b) if isinstance(each, float)]
        return outwards if outwards in infinite else infinite[0] if infinite else a + b

    return end(one[0], other[0], -math.inf), end(one[1], other[1], math.inf)


def _difference(one: _Ends, other: _Ends) -> _Ends:
    return _sum(one, (-other[1], -other[0]))


def _product(one: _Ends, other: _Ends) -> _Ends:
    def times(a: _Exact, b: _Exact) -> _Exact:
        if not (a and b):  # An infinite end only says that a finite value has no bound.
            return Fraction(0)
        if isinstance(a, float) or isinstance(b, float):
            return math.inf if (a > 0) == (b > 0) else -math.inf
        return a * b

    for a, b in (one, other), (other, one):
        if a[0] == a[1] in _ANYTHING and b[0] <= 0 <= b[1]:  # Infinity times 0 is undefined.
            return _ANYTHING
    corners = [times(a, b) for a in one for b in other]
    return min(corners), max(corners)


def _quotient(one: _Ends, other: _Ends) -> _Ends:
    if not any(other):
        raise ZeroDivisionError("division by zero")
    if other[0] <= 0 <= other[1]:
        return _ANYTHING
    high, low = (Fraction(0) if isinstance(end, float) else 1 / end for end in other)
    return _product(one, (low, high))


def without_noise(figure: float, lowest: float = 0.0) -> float:
    """Return a figure as it is to be shown: 0 in place of -0, or of what rounding has left of 0.

    Only terms of both signs cancel. So a positive figure stays, however small, unless it comes with
    something negative: `lowest` is its lower bound, or the least of its terms. No risk ever does.
    """
    return 0.0 if abs(figure) < NOISE and min(figure, lowest) < 0 else figure + 0.0


def rounded(value: float, digits: int, *, up: bool) -> str:
    """Write `value` to so many significant digits, rounded in one direction."""
    if not math.isfinite(value):
        return str(value)
    context = Context(digits, ROUND_CEILING if up else ROUND_FLOOR)
    return f"{float(context.create_decimal(Decimal(repr(float(value))))) + 0.0:.{digits}g}"


class Precision(NamedTuple):
    """How narrow a solver's bounds must be.

    Attributes:
        tolerance: The largest width allowed.
        relative: For a small probability, the largest width as a fraction of its size.
        threshold: If given, bounds that lie on one side of it are narrow enough, and the most
            expensive methods are not tried.
        insists: Whether `relative` is worth the most expensive methods, once `tolerance` is met.
    """

    tolerance: float
    relative: float | None = None
    threshold: float | None = None
    insists: bool = True

    @classmethod
    def of_probability(cls, tolerance: float) -> "Precision":
        """Return the precision that gives small probabilities four significant digits."""
        return cls(tolerance, 1e-5)

    def finer(self) -> "Precision":
        """Return the precision for a part of a figure, leaving room for the other parts."""
        return Precision(self.tolerance / 4, self.relative and self.relative / 4)

    def settles_for(self, bounds: Bounds) -> bool:
        """Return whether `bounds` will do, if only expensive methods could narrow them."""
        return not self.insists and Precision(self.tolerance).met_by(bounds)

    def met_by(self, bounds: Bounds) -> bool:
        """Return whether `bounds` are narrow enough."""
        if bounds.low == bounds.high:
            return True
        if self.threshold is not None and not bounds.low <= self.threshold < bounds.high:
            return True
        width, size = bounds.high - bounds.low, max(abs(bounds.low), abs(bounds.high))
        if self.relative is not None and 2 * NEGLIGIBLE < size < _SMALL_PROBABILITY:
            return width <= min(self.tolerance, self.relative * size)
        return width <= self.tolerance


def as_probability(bounds: Bounds, *, positive: bool) -> Bounds:
    """Clip bounds to [0, 1]. The upper one stays above 0 if the true value is `positive`."""
    low = bounds.low if bounds.low > 2 * NEGLIGIBLE else 0.0
    return Bounds(min(low, 1.0), min(max(bounds.high, NEGLIGIBLE), 1.0) if positive else 0.0)


def mean_of(parts: Sequence[Bounds]) -> Bounds:
    """Return bounds on the mean of several values."""
    return Bounds(fmean(part.low for part in parts), fmean(part.high for part in parts))
