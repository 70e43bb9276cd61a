"""A random count, or a rounded draw, which may have no largest value.

A comparison splits its values in two, so ``min(demand, stock)`` takes the whole tail in one branch,
and the model stays exact. Only where code needs the plain number are the values listed. A list
without end is then cut off, and the run that stands for the rest is marked: see `cut_tails`.
"""

import math
import operator
from bisect import bisect_left
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NoReturn

import numpy as np

from ruleward._extract.explore.lazy.draw import Draw, Drawn
from ruleward._extract.explore.lazy.laws import LEAST, Law
from ruleward._extract.explore.lazy.number import COMPARING, OPERATIONS, Lazy, Operation, settled

TAIL = 1e-12
"""The most probability that is cut off at each end of a draw."""
_FAR = 2**25  # Where the values have no end, functions of them are tried this far from 0.
_MOST_VALUES = 10**5  # With more than these, a draw is as good as a real number.
_MONOTONE = (operator.add, operator.sub, operator.mul, operator.truediv, operator.floordiv)
_PLAIN = (int, float, bool)


class Count(Drawn):
    """The number ``value(k)``, where k is the whole part of ``shift + scale * draw``.

    `scale` is positive. `value` is monotone, and has no bound where k has none. It applies the
    code's own operations to k, so its result has the real type and the real rounding.
    """

    def __init__(
        self, draw: Draw, value: Callable[[int], Any] = int, shift: float = 0.0, scale: float = 1.0
    ) -> None:
        self._draw = draw
        self._value = value
        self._shift = shift
        self._scale = scale

    def example(self) -> Any:
        """Return one of the values that are left."""
        return self._value(self._span()[0])

    def _cut(self, k: int) -> float:
        """Return the draw from which on the whole part is at least `k`."""
        return (k - self._shift) / self._scale

    def _span(self) -> tuple[int, int]:
        """Return the least and the greatest k that is left, with a far one for an open end."""
        low, high = self._draw.interval
        first = -_FAR
        last = _FAR
        # The cuts decide, since the way back from a cut to its k is subject to rounding.
        if low > -math.inf:
            first = round(self._shift + self._scale * low)
            first -= self._cut(first) > low
            last = max(last, first + _FAR)
        if high < math.inf:
            last = round(self._shift + self._scale * high)
            last -= self._cut(last) >= high
            if low == -math.inf:
                first = min(first, last - _FAR)
        return first, last

    def _is_endless(self) -> bool:
        low, high = self._draw.interval
        return high - low == math.inf

    def _width(self) -> float:
        low, high = self._draw.interval
        return (high - low) * self._scale

    def settled(self) -> Any:
        """Return an ordinary number, with a branch for each. An open end is cut off."""
        draw = self._draw
        first, last = self._span()
        if first == last:
            return self._value(first)
        if self._is_endless():
            first, last = self._likely_span()
        draw.narrow([self._cut(k) for k in self._steps(first, last)])
        if self._is_endless():
            # The run goes on with the nearest value of the tail, but its outcome does not count.
            draw.branches.cut_site = draw.site
            first, last = self._span()
            k = last if draw.interval[0] == -math.inf else first
            draw.interval[0] = max(draw.interval[0], self._cut(k))
            draw.interval[1] = min(draw.interval[1], self._cut(k + 1))
        return self.example()

    def _likely_span(self) -> tuple[int, int]:
        """Return the span, with each open end at the first k of the tail that is cut off."""
        first, last = self._span()
        low, high = self._draw.interval
        lower, upper = _tails(self._draw.law, self._shift, self._scale)
        if max(-lower, upper) >= _FAR:
            self._refuse()
        if low == -math.inf:
            first = min(lower, last - 1)
        if high == math.inf:
            last = max(upper, first + 1)
        return first, last

    def _steps(self, first: int, last: int) -> list[int]:
        """Return each k above `first`, up to `last`, whose value may differ from the one before."""
        if last - first > _MOST_VALUES and self._is_endless():
            self._refuse()
        if last - first <= 1000 or self._is_endless():
            return list(range(first + 1, last + 1))
        steps = []
        k = first
        while self._value(k) != self._value(last):
            before = self._value(k)
            k += 1
            if self._value(k) == before:
                k = _first_where(lambda at, old=before: self._value(at) != old, k, last)  # type: ignore[misc]
            steps.append(k)
            if len(steps) > _MOST_VALUES:
                self._refuse()
        return steps

    def _refuse(self) -> NoReturn:
        self._draw.branches.refuse(
            f"it needs the plain value of a draw that has over {_MOST_VALUES:,} values. Compare "
            "it, round it more coarsely or bound it, as in min(count, 20)",
            self._draw.site,
        )

    def apply(self, operation: Operation, left: Any, right: Any) -> Any:
        """Compare, scale or shift; or else settle."""
        first = left is self
        other = right if first else left
        if type(other) is Count:
            wider = max(self, other, key=Count._width)
            if wider is other and other is not self:
                return other.apply(operation, left, right)
            other = other.settled()
        elif isinstance(other, Drawn):  # A real draw, which must stay open.
            return other.apply(operation, left, right)
        elif isinstance(other, Lazy):
            if first:
                return operation(self.settled(), other)
            return operation(other, self.settled())

        def applied(number: Any) -> Any:
            return operation(number, other) if first else operation(other, number)

        meaning = OPERATIONS.get(operation, operation)
        is_number = type(other) in _PLAIN or isinstance(other, np.integer | np.floating)
        low, high = self._span()
        if low == high or not is_number:
            return applied(self.settled())
        if meaning in COMPARING:
            return self._compared(applied, other, meaning)
        divides = meaning in (operator.truediv, operator.floordiv)
        if meaning not in _MONOTONE or (divides and not (first and other)):
            return applied(self.settled())
        if meaning is operator.mul and not other:
            return applied(self.example())
        if first:
            return self._mapped(applied, lambda number: meaning(number, float(other)))
        return self._mapped(applied, lambda number: meaning(float(other), number))

    def _compared(self, applied: Callable[[Any], Any], other: Any, meaning: Operation) -> Any:
        """Narrow the draw until the comparison that is `applied` has one result, and return it."""
        if self._is_endless() and math.isfinite(other) and self._lies_past_open_end(other):
            return applied(self.settled())
        tests = [applied]
        if meaning in (operator.eq, operator.ne):  # Neither is monotone, but these two are.
            tests = [lambda number: number < other, lambda number: number > other]
        for test in tests:
            self._decide(test)
        return applied(self.example())

    def _lies_past_open_end(self, number: Any) -> bool:
        """Return whether only a k beyond the far one may take the value past `number`."""
        start, end = map(self._value, self._span())
        low, high = self._draw.interval
        if start == end:
            return True
        rises = start < end
        past_end = number >= end if rises else number <= end
        past_start = number <= start if rises else number >= start
        return bool((past_end and high == math.inf) or (past_start and low == -math.inf))

    def _decide(self, test: Callable[[Any], Any]) -> None:
        """Branch on a `test` of the value, whose result changes at most once as k grows."""
        first, last = self._span()
        value = self._value
        result = test(value(last))
        if test(value(first)) != result:
            turn = _first_where(lambda k: test(value(k)) == result, first, last)
            self._draw.is_above(self._cut(turn))

    def _mapped(self, function: Callable[[Any], Any], ideal: Callable[[float], Any]) -> Any:
        """Return a `function` of this number, which is monotone if it is like its `ideal`.

        It is not where a narrow type overflows. If that does not happen at either end of the span,
        it does not between them. A k beyond them must then be too rare for a float to tell.
        """
        inner = self._value
        first, last = self._span()
        low, high = self._draw.interval
        mass = self._draw.law.mass
        is_within_span = low > -math.inf or mass(low, self._cut(first)) == LEAST
        is_within_span &= high < math.inf or mass(self._cut(last), high) == LEAST
        may_overflow = False
        for number in (inner(first), inner(last)):
            try:
                with np.errstate(all="ignore"):
                    result = function(number)
                due = ideal(float(number))
                is_alike = math.isclose(result, due, rel_tol=1e-5, abs_tol=1.5)
            except (ArithmeticError, TypeError, ValueError):
                return function(self.settled())
            if not is_alike or not math.isfinite(due):
                return function(self.settled())
            may_overflow |= isinstance(result, np.generic)
        if first == last or (may_overflow and not is_within_span):
            return function(self.settled())
        return Count(self._draw, lambda k: function(inner(k)), self._shift, self._scale)

    def converted(self, kind: type) -> Any:
        """Return this number as another type, which keeps the order unless it is a Boolean."""
        if kind is type(self.example()):
            return self
        if kind in (bool, np.bool_):
            return kind(bool(self))
        return self._mapped(kind, float)

    def rounded(self, rounding: Callable[..., Any], *digits: Any) -> Any:
        """Return this number rounded, which keeps the order."""
        return self._mapped(lambda number: rounding(number, *digits), float)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(self.settled(), dtype)

    def __int__(self) -> int:
        self._draw.branches.met_conversion |= self._is_endless()
        return int(settled(self.converted(int)))

    def __float__(self) -> float:
        self._draw.branches.met_conversion |= self._is_endless()
        return float(self.settled())


def _first_where(holds: Callable[[int], Any], first: int, last: int) -> int:
    """Return the least k from `first` to `last` from which on a test `holds`."""
    return first + bisect_left(range(first, last + 1), True, key=lambda k: bool(holds(k)))


@lru_cache(1024)
def _tails(law: Law, shift: float, scale: float) -> tuple[int, int]:
    """Return the last k of the lower tail that may be cut off, and the first of the upper."""

    def below(k: int) -> float:
        return law.mass(-math.inf, (k - shift) / scale)

    def above(k: int) -> float:
        return law.mass((k - shift) / scale, math.inf)

    lower = _first_where(lambda k: below(k + 1) > TAIL, -_FAR, _FAR) - 1
    return lower, _first_where(lambda k: above(k) <= TAIL, -_FAR, _FAR)
