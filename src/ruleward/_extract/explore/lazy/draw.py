"""What one run has learnt of a random draw, and what the numbers computed from it share."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, NoReturn

import numpy as np

from ruleward._extract.explore.branching import Branches, Site
from ruleward._extract.explore.lazy.laws import Law
from ruleward._extract.explore.lazy.number import NUMBERS, Lazy


class Draw:
    """A real number from `law`, drawn at `site`, of which it is only known that it is in a range.

    Attributes:
        interval: The two ends of that range. Each branch narrows it.
    """

    def __init__(self, branches: Branches, site: Site, law: Law) -> None:
        self.branches = branches
        self.site = site
        self.law = law
        self.interval = [law.low, law.high]

    def is_above(self, cut: float) -> bool:
        """Return whether the draw lies above `cut`, and branch if that is open."""
        low, high = self.interval
        if low < cut < high:
            mass = self.law.mass
            above = self.branches.splits(mass(low, cut), mass(cut, high))
            self.interval[not above] = cut
        return cut <= self.interval[0]

    def narrow(self, cuts: Sequence[float]) -> None:
        """Branch once, into the gaps between `cuts`."""
        ends, masses = _gaps(self.law, tuple(cuts), *self.interval)
        if len(masses) > 1:
            at = self.branches.weighted(masses)
            self.interval[:] = ends[at : at + 2]

    def refuse(self) -> NoReturn:
        """Refuse code that needs the draw itself, which has no end of values."""
        self.branches.refuse(
            "it draws a real number, and uses it as one. Such a draw may be scaled, shifted, "
            "clipped, compared with fixed numbers and rounded, but no more",
            self.site,
        )


@lru_cache(256)  # Each branch of a draw cuts it at the same points again.
def _gaps(
    law: Law, cuts: tuple[float, ...], low: float, high: float
) -> tuple[list[float], list[float]]:
    """Return the ends of the gaps that `cuts` leave from `low` to `high`, and the mass of each."""
    inner = {cut for cut in cuts if low < cut < high}
    ends = [low, *sorted(inner), high]
    return ends, [law.mass(left, right) for left, right in pairwise(ends)]


class Drawn(Lazy):
    """A number that is computed from one draw. NumPy may clip it and round it."""

    def example(self) -> Any:
        """Return an ordinary number of the same type."""
        raise NotImplementedError

    def converted(self, kind: type) -> Any:
        """Return what ``kind(self)`` would, but leave it open if possible."""
        raise NotImplementedError

    def rounded(self, rounding: Callable[..., Any], *digits: Any) -> Any:
        """Return what a function such as `math.floor` or `np.round` makes of this number."""
        raise NotImplementedError

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.example())

    def __array_ufunc__(self, function: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "__call__" and not options:
            if function in (np.floor, np.ceil, np.trunc, np.rint):
                return self.rounded(function)
            if function in (np.minimum, np.maximum):
                return self._extreme(function, *inputs)
            if function is np.sign:
                kind = type(function(self.example()))
                return kind(bool(self > 0) - bool(self < 0))  # type: ignore[operator]
            if function in (np.absolute, np.negative):
                own = self.converted(type(function(self.example())))
                return abs(own) if function is np.absolute else -own
        return super().__array_ufunc__(function, method, *inputs, **options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, named: Any) -> Any:
        if arguments and arguments[0] is self:
            others = arguments[1:]
            if function in (np.round, np.around) and named.keys() <= {"decimals"}:
                return self.rounded(np.round, *others, *named.values())
            if function is np.fix and not others and not named:
                return self.rounded(np.trunc)
            if function is np.clip and len(others) + len(named) <= 2 and "out" not in named:
                return clipped(self, *others, **named)
        return function.__wrapped__(*arguments, **named)

    def __getattr__(self, name: str) -> Any:
        if name in ("round", "clip", "astype", "item") and isinstance(self.example(), np.generic):
            return getattr(self, f"_numpy_{name}")
        return super().__getattr__(name)

    def __floor__(self) -> Any:
        return self.rounded(math.floor)

    def __ceil__(self) -> Any:
        return self.rounded(math.ceil)

    def __trunc__(self) -> Any:
        return self.rounded(math.trunc)

    def __round__(self, digits: int | None = None) -> Any:
        return self.rounded(round, digits)

    def _numpy_round(self, decimals: int = 0) -> Any:
        return self.rounded(np.round, decimals)

    def _numpy_clip(self, *limits: Any, **named: Any) -> Any:
        return clipped(self, *limits, **named)

    def _numpy_astype(self, dtype: Any) -> Any:
        return self.converted(np.dtype(dtype).type)

    def _numpy_item(self) -> Any:
        return self.converted(type(self.example().item()))

    def _extreme(self, function: np.ufunc, left: Any, right: Any) -> Any:
        """Return `np.minimum` or `np.maximum`, by one comparison."""
        other = right if left is self else left
        if not isinstance(other, NUMBERS) or isinstance(example_of(other), Lazy):
            return function(self.settled(), other)
        kind = type(function(self.example(), example_of(other)))
        beats = operator.lt if function is np.minimum else operator.gt
        if beats(self, other):
            return self.converted(kind)
        return converted(other, kind)


def example_of(value: Any) -> Any:
    """Return `value`, or an ordinary number of its type if it is `Drawn`."""
    if isinstance(value, Drawn):
        return value.example()
    return value


def converted(value: Any, kind: type) -> Any:
    """Return ``kind(value)``, and leave it open if it is `Drawn`."""
    if isinstance(value, Drawn):
        return value.converted(kind)
    return kind(value)


def clipped(value: Any, a_min: Any = None, a_max: Any = None, **named: Any) -> Any:
    """Return what `np.clip` does, which first makes a NumPy number of a Python one."""
    low = named.get("min", a_min)
    high = named.get("max", a_max)
    if isinstance(value, Drawn):
        value = value.converted(np.asarray(value.example()).dtype.type)
    if low is not None:
        value = np.maximum(value, low)
    if high is not None:
        value = np.minimum(value, high)
    return value
