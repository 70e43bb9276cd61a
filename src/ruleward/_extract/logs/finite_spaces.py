"""The values of a finite Gymnasium space as rows of whole numbers, many at a time."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
from gymnasium import spaces

from ruleward._arrays import Integers
from ruleward._errors import InputError
from ruleward._extract.gym.parts import NUMERIC, Space, ends, leaves


class FiniteSpace:
    """A space of whole numbers, in which each value is a row with one column for each number.

    Attributes:
        space: The space.
        size: How many values it has.
    """

    def __init__(self, space: Space, name: str) -> None:
        if not isinstance(space, spaces.Space):
            raise InputError(f"{name} must be a Gymnasium space, not {space!r:.80}.")
        self.space = space
        self._low: list[int] = []
        self._sizes: list[int] = []
        for where, leaf in leaves(space, name):
            if not isinstance(leaf, NUMERIC) or np.dtype(leaf.dtype).kind not in "biu":
                raise InputError(
                    f"{where} is {leaf!s:.80}, whose values cannot be counted. A model from logs "
                    "needs Discrete, MultiDiscrete, MultiBinary or an integer Box, or a Tuple or a "
                    "Dict of those."
                )
            for low, high in zip(*ends(leaf), strict=True):
                self._low.append(int(low))
                self._sizes.append(int(high) - int(low) + 1)
        if not self._sizes:
            raise InputError(f"{name} is {space!s:.80}, which holds no number.")
        self.size = math.prod(self._sizes)

    def rows(self, values: Sequence[Any], subject: Callable[[int], str]) -> Integers:
        """Return (values, columns), or refuse the first misfit, whose place `subject` names."""
        found = self.rows_if_inside(values)
        if found is not None:
            return found
        first = 0
        end = len(values)
        while end - first > 1:
            middle = (first + end) // 2
            if self.rows_if_inside(values[first:middle]) is None:
                end = middle
            else:
                first = middle
        raise InputError(f"{subject(first)} {values[first]!r:.80} is outside {self.space!s:.120}.")

    def rows_if_inside(self, values: Sequence[Any]) -> Integers | None:
        """Return (values, columns), or None if any value is outside the space."""
        if not len(values):
            return np.zeros((0, len(self._sizes)), np.int64)
        try:
            return _rows(self.space, values)
        except (ValueError, TypeError, LookupError):
            return None

    def first_rows(self, count: int) -> Integers:
        """Return the first `count` rows of the space, in ascending order."""
        rest = np.arange(count)
        rows = np.zeros((count, len(self._sizes)), np.int64)
        for column in reversed(range(len(self._sizes))):
            rest, digit = np.divmod(rest, min(self._sizes[column], count))
            rows[:, column] = digit + self._low[column]
        return rows

    def value(self, row: Integers) -> Any:
        """Return the value that has this row, in the space's own types."""
        return _value(self.space, iter(row.tolist()))


def _rows(space: Space, values: Sequence[Any]) -> Integers:
    """Return the rows of `values`. One that does not fit raises a built-in error."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts: Any = space.spaces
        if not isinstance(parts, Mapping):
            parts = dict(enumerate(parts))
        if set(map(len, values)) != {len(parts)}:
            raise ValueError
        return np.hstack([_rows(parts[key], [value[key] for value in values]) for key in parts])
    given = np.asarray(values)
    if given.dtype == object:  # The rows of a data frame with several types, for example.
        given = np.array(given.tolist())
    if given.shape[1:] != space.shape or given.dtype.kind not in "biuf":
        raise ValueError
    given = given.reshape(len(values), -1)
    with np.errstate(invalid="ignore"):
        rows = given.astype(np.int64)
    low, high = ends(space)
    if not ((rows == given) & (rows >= low) & (rows <= high)).all():
        raise ValueError
    return rows


def _value(space: Space, numbers: Iterator[int]) -> Any:
    if isinstance(space, spaces.Discrete):
        return next(numbers)
    if isinstance(space, spaces.Dict):
        return {key: _value(part, numbers) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_value(part, numbers) for part in space.spaces)
    shape = space.shape or ()
    return np.array(list(islice(numbers, math.prod(shape))), space.dtype).reshape(shape)
