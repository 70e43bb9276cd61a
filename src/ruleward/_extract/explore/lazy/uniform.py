"""A random real number, which branches where it is compared."""

import math
import operator
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ruleward._arrays import Array
from ruleward._extract.explore.branching import Branches, Site
from ruleward._extract.explore.lazy.number import (
    COMPARING,
    NUMBERS,
    OPERATIONS,
    Lazy,
    Operation,
    settled,
)
from ruleward._extract.explore.lazy.unknown import Unknown


class Uniform(Lazy):
    """The number ``shift + scale * u``, where u is uniform in what is left of `interval`.

    Numbers computed from one draw share its `interval`, a list of two ends, which each comparison
    narrows. Single points have probability 0, so ``<`` and ``<=`` are alike. The real number is of
    type `kind`, which is `float` or `np.float64`.
    """

    def __init__(
        self,
        branches: Branches,
        site: Site,
        interval: list[float],
        shift: float,
        scale: float,
        kind: type,
    ) -> None:
        self._branches = branches
        self._site = site
        self._interval = interval
        self._shift = shift
        self._scale = scale
        self._kind = kind
        self.boxed = False  # Whether an array may hold it, whose real entry is a `np.float64`.
        # Rounding would leave such a draw few values, each with a probability that counts.
        if not abs(shift) < 1e6 * abs(scale) < math.inf:
            self.settled()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._kind

    def __getattr__(self, name: str) -> Any:
        if name == "__array_interface__":  # NumPy asks before it puts an object into an array.
            self.boxed = True
        return super().__getattr__(name)

    def __array_ufunc__(self, function: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if function is np.floor and not options:
            return np.float64(math.floor(self))
        return super().__array_ufunc__(function, method, *inputs, **options)

    def settled(self) -> NoReturn:
        """Refuse: a real number has no end of values."""
        self._branches.refuse(
            "it draws a real number, and uses it as one. Such a draw may be scaled, shifted, "
            "compared with fixed numbers and rounded to a whole number, but no more",
            self._site,
        )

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
            return _Truth(truth, self._branches)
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
            return kind(math.floor(self.apply(operator.truediv, self, other)))
        else:
            self.settled()
        if not scale:
            return kind(shift)
        result = Uniform(self._branches, self._site, self._interval, shift, scale, kind)
        result.boxed = self.boxed
        return result

    def _sign(self, number: float) -> Any:
        """Return a value with the sign of this number minus `number`, branching if that is open."""
        interval = self._interval
        cut = (number - self._shift) / self._scale
        low, high = interval
        if low < cut < high:
            interval[not self._branches.splits(cut - low, high - cut)] = cut
        if math.isnan(cut):  # It is neither above nor below.
            return cut
        if cut <= interval[0]:
            return self._scale
        return -self._scale

    def _signs(self, numbers: Array) -> Any:
        """Do as `_sign` for a whole array, with one branch for each gap between its entries."""
        if not numbers.ndim:
            return self._sign(float(numbers))
        interval = self._interval
        gaps = _gaps(numbers.tobytes(), self._shift, self._scale, *interval)
        if len(gaps.widths) > 1:
            at = self._branches.weighted(gaps.widths)
            interval[:] = gaps.ends[at : at + 2]
        signs = np.where(gaps.cuts <= interval[0], self._scale, gaps.signs_below)
        return signs.reshape(numbers.shape)

    def __floor__(self) -> int:
        first, last = sorted(math.floor(self._shift + self._scale * u) for u in self._interval)
        if last - first > 10**6:  # It is as good as a real number.
            self.settled()
        wholes = np.arange(first + 1.0, last + 1.0)
        return first + int(np.count_nonzero(self.apply(operator.ge, self, wholes)))

    def __int__(self) -> int:
        whole = math.floor(self)
        return whole + (whole < 0)

    def __round__(self, digits: int | None = None) -> Any:
        scale = 10 ** (digits or 0)
        whole = math.floor(self.apply(operator.mul, self, scale) + 0.5)
        if digits is None:
            return whole
        return round(self._kind(whole / scale), digits)


class _Gaps(NamedTuple):
    """How some numbers divide the interval of a draw.

    Attributes:
        cuts: (numbers,). The draw at which the `Uniform` equals each.
        signs_below: (numbers,). Its sign minus each at a draw below the cut, or NaN for NaN.
        ends: The ends of the interval, and the distinct cuts inside it, in order.
        widths: The distance from each of those to the next.
    """

    cuts: Array
    signs_below: Array
    ends: list[float]
    widths: list[float]


@lru_cache(8)  # Each branch of a draw compares it with the same numbers again.
def _gaps(numbers: bytes, shift: float, scale: float, low: float, high: float) -> _Gaps:
    cuts = (np.frombuffer(numbers, np.float64) - shift) / scale
    inner = {cut for cut in cuts.tolist() if low < cut < high}
    ends = [low, *sorted(inner), high]
    widths = [right - left for left, right in pairwise(ends)]
    return _Gaps(cuts, np.where(np.isnan(cuts), cuts, -scale), ends, widths)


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
