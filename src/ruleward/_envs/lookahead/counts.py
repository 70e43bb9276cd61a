"""Step counters, which keep a state from ever repeating, and how far they can be wound on.

If a lap of steps changes nothing but some counters, and only adds constants to them and compares
them with constants, then each later lap goes the same way until a comparison comes out otherwise.
"""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np

_NUMBERS = (int, float, np.int64, np.int32, np.float64)


class Uses:
    """What one lap did with one counter.

    Attributes:
        gaps: For each comparison, the other number less the counter.
        escaped: Whether it was used in any other way.
    """

    def __init__(self) -> None:
        self.gaps: list[Fraction] = []
        self.escaped = False

    def like_laps(self, stride: int) -> float:
        """Return how many laps, this one included, go alike if each adds `stride`."""
        if self.escaped:
            return 0
        if stride == 0:
            return math.inf
        ahead = [gap / stride for gap in self.gaps if gap / stride >= 0]
        return min((max(math.ceil(laps), 1) for laps in ahead), default=math.inf)


class Count:
    """Stands for a whole number `value`, and notes its `uses`. It is no `int`, which C can read."""

    def __init__(self, value: int, uses: Uses) -> None:
        self.value = value
        self.uses = uses

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return int

    def __add__(self, other: Any) -> Any:
        if type(other) is int:
            return Count(self.value + other, self.uses)
        return self.escape() + other

    __radd__ = __add__

    def __sub__(self, other: Any) -> Any:
        if type(other) is int:
            return Count(self.value - other, self.uses)
        return self.escape() - other

    def __getattr__(self, name: str) -> Any:
        return getattr(self.escape(), name)

    def escape(self) -> int:
        """Return the plain number, after which nothing is known of its uses."""
        self.uses.escaped = True
        return self.value


def _comparing(compare: Callable[[Any, Any], Any]) -> Callable[[Count, Any], Any]:
    def method(count: Count, other: Any) -> Any:
        if type(other) not in _NUMBERS:
            return compare(count.escape(), other)
        if math.isfinite(other):
            count.uses.gaps.append(Fraction(np.asarray(other).item()) - count.value)
        return compare(count.value, other)

    return method


def _escaping(name: str) -> Callable[..., Any]:
    def method(count: Count, *arguments: Any) -> Any:
        return getattr(count.escape(), name)(*arguments)

    return method


for _name in ("lt", "le", "eq", "ne", "gt", "ge"):
    setattr(Count, f"__{_name}__", _comparing(getattr(operator, _name)))
# Any operation that is missing here raises a TypeError, which also ends the attempt.
for _name in ("bool", "hash", "index", "int", "float", "repr", "str", "format"):
    setattr(Count, f"__{_name}__", _escaping(f"__{_name}__"))
