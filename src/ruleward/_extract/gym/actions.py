"""The way between an environment's actions and their indices."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from ruleward import _arguments
from ruleward._arrays import Array, Integers
from ruleward._errors import InputError


@dataclass(frozen=True, slots=True)
class Actions:
    """The actions of a Discrete space, numbered from 0.

    Models, tables and masks go by the index. Real steps, users' functions and messages take the
    action.

    Attributes:
        n: How many there are. It is 0 for a space whose actions cannot be listed.
        first: The action that has index 0.
    """

    n: int
    first: int = 0

    @classmethod
    def of(cls, space: spaces.Space[Any]) -> "Actions":
        """Return the actions of an action space."""
        if isinstance(space, spaces.Discrete):
            return cls(int(space.n), int(space.start))
        return cls(0)

    def __str__(self) -> str:
        if self.first:
            return f"{self.n} actions from {self.first}"
        return f"{self.n} actions"

    @property
    def listed(self) -> Sequence[int]:
        """The actions, in the order of their indices."""
        return range(self.first, self.first + self.n)

    @property
    def space(self) -> spaces.Space[Any]:
        """The action space."""
        return spaces.Discrete(self.n, start=self.first)

    @property
    def no_action(self) -> int:
        """What is reported where none was taken. It is outside the space."""
        return self.first - 1

    def repeated(self, copies: int) -> "Actions":
        """Return the actions in which index ``a + n * j`` is copy j of our index a."""
        return Actions(self.n * copies, self.first)

    def action(self, index: int | np.integer[Any]) -> int:
        """Return the action that has an index."""
        return self.first + int(index)

    def index(self, action: Any) -> int:
        """Return the index of an action that is known to be one of these."""
        return int(action) - self.first

    def checked_index(self, action: Any, subject: str = "action") -> int:
        """Return the index of a user's action, or refuse it under the name `subject`."""
        first = self.first
        if type(action) is np.int64:  # As spaces and learners give it. The full check is slow.
            action = int(action)
        if type(action) is not int or not 0 <= action - first < self.n:
            action = _arguments.integer(subject, action, first, first + self.n - 1)
        index: int = action - first
        return index

    def batch(self, indices: Array) -> Integers:
        """Return the action for each of many indices."""
        return np.add(indices, self.first, dtype=np.int64)

    def checked_indices(self, batch: Any, size: int) -> Integers:
        """Return the indices of a user's batch of actions, (size,), or refuse it."""
        try:
            given = np.asarray(batch)
        except ValueError:  # It is ragged.
            given = np.asarray(batch, object)
        if given.shape == (size,) and given.dtype.kind in "iu":
            indices = np.ascontiguousarray(given, np.int64)
            if self.first:
                indices = indices - self.first
            unsigned = indices.view(np.uint64)  # A negative one is then huge.
            if unsigned[unsigned.argmax()] < self.n:  # `max` takes longer to call.
                return indices
        raise InputError(
            f"The actions must be {size} whole numbers from {self.first} to "
            f"{self.first + self.n - 1}, not {given!r:.80}."
        )
