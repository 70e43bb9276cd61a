"""The states of a PRISM or JANI model, in terms of the file's variables."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ruleward._arrays import Array
from ruleward._errors import InputError


class FileStates(Sequence[Any]):
    """Each state as a dict from the variables' names to their values, by the state's number.

    Args:
        n_states: The number of states.
        read: Gives the `columns`. It is slow, so it is called only once they are needed.
    """

    def __init__(self, n_states: int, read: Callable[[], Mapping[str, Array]]) -> None:
        self._n_states = n_states
        self._read = read

    @cached_property
    def columns(self) -> Mapping[str, Array]:
        """For each variable, (states,): its values."""
        return self._read()

    def __len__(self) -> int:
        return self._n_states

    def __getitem__(self, at: Any) -> Any:
        numbers = range(self._n_states)[at]
        if isinstance(numbers, range):
            return [self[number] for number in numbers]
        return {name: column[numbers].item() for name, column in self.columns.items()}

    def number(self, state: Mapping[str, Any]) -> int:
        """Return the number of the state in which the variables have these values."""
        if state.keys() != self.columns.keys():
            raise InputError(
                f"A state gives a value to each of {', '.join(self.columns):.500}, "
                f"and {state!r:.200} does not."
            )
        fits = np.ones(self._n_states, np.bool_)
        for name, column in self.columns.items():
            fits &= np.isscalar(state[name]) and column == state[name]
        if not fits.any():
            raise InputError(
                f"{state!r:.200} is no state of this model, which has those that its start can "
                "reach."
            )
        return int(fits.argmax())

    def __repr__(self) -> str:
        return f"<{self._n_states:,} states of the variables {', '.join(self.columns)}>"
