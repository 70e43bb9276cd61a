"""The variables that have not been seen to change, and the quick test that they still have not."""

import operator
from collections.abc import Hashable
from typing import Any

import numpy as np

from ruleward._extract.objects.freezing import Freezer
from ruleward._extract.objects.survey import Survey
from ruleward._extract.objects.variables import Variable


class Constants:
    """Some variables as they are now, with all that they hold.

    Freezing a large map on every step would be slow. So constants are only compared with shallow
    copies of their containers and arrays, which is done in C. None may be `Freezer.opaque`.

    Attributes:
        variables: The variables.
        frozen: The frozen value of each.
        objects: The survey's owners, and the mutable objects that the variables hold. A state only
            refers to these.
        numbers: The place of each of those, by its id.
        spaces: The spaces that the variables hold.
        watched: The containers and arrays that they hold, and the objects' attributes as dicts.
    """

    def __init__(self, variables: list[Variable], survey: Survey) -> None:
        self.variables = variables
        self._readers = [each.read for each in variables]
        self._values = [each.read() for each in variables]
        self.frozen: list[Hashable] = []
        self._holders: list[Variable] = []  # The first variable that holds each of `watched`.
        freezer = Freezer(numbered(survey.owners))
        for variable, value in zip(variables, self._values, strict=True):
            if survey.is_layer(value):
                self.frozen.append(None)
            else:
                self.frozen.append(freezer.freeze_variable(variable, value))
            while freezer.views:  # Another variable may come to look at the same memory.
                freezer.freeze(freezer.views.pop().base)
            self._holders += [variable] * (len(freezer.objects) - len(self._holders))
        self.objects = [*survey.owners, *freezer.objects]
        self.numbers = numbered(self.objects)
        self.spaces = freezer.random
        self.watched = [getattr(each, "__dict__", each) for each in freezer.objects]
        self._arrays = [each for each in self.watched if isinstance(each, np.ndarray)]
        self._containers = [each for each in self.watched if not isinstance(each, np.ndarray)]
        self._bytes = [each.tobytes() for each in self._arrays]
        self._copies = [each.copy() for each in self._containers]

    def hold(self) -> bool:
        """Return whether none has been touched."""
        try:
            return (
                all(map(operator.is_, map(operator.call, self._readers), self._values))
                and self._containers == self._copies
                and (not self._arrays or list(map(np.ndarray.tobytes, self._arrays)) == self._bytes)
            )
        except ValueError:  # An array has been replaced, and has no truth value.
            return False

    def changed(self) -> list[Variable]:
        """Return those that have been touched."""
        pairs = zip(self.variables, self._values, strict=True)
        changed = [variable for variable, value in pairs if variable.read() is not value]
        copies = iter(self._copies)
        data = iter(self._bytes)
        for holder, each in zip(self._holders, self.watched, strict=True):
            if isinstance(each, np.ndarray):
                same = each.tobytes() == next(data)
            else:
                same = _equal(each, next(copies))
            if not same:
                changed.append(holder)
        return changed


def numbered(objects: list[Any]) -> dict[int, int]:
    """Return the place of each of `objects`, by its id."""
    return {id(each): number for number, each in enumerate(objects)}


def _equal(container: Any, copy: Any) -> bool:
    try:
        return bool(container == copy)
    except ValueError:  # An array has been replaced, and has no truth value.
        return False
