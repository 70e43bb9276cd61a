"""Laying a world's changing variables out as numbers.

A variable may be None at first and a number later, or a float64 array after `reset` and a float32
one after `step`. All that is not a number's value (types, shapes, strings, None) is the state's
*form*. The code is traced for each form, and a state is its form's index and then its numbers.
"""

from collections import deque
from collections.abc import Callable, Iterator
from enum import Enum
from math import prod
from typing import Any

import numpy as np

from ruleward._extract.objects.variables import ABSENT, Variable, is_users, slot_names
from ruleward._extract.tracing.paths import RUN
from ruleward._extract.tracing.symbolic_arrays import (
    MOST_ENTRIES,
    SymbolicArray,
    entries,
    from_list,
)
from ruleward._extract.tracing.symbols import NUMBERS, Symbol, kinds_of, settled

Form = Any
"""A type of number, or a tuple that starts with a type and says what that holds."""
_DEEPEST = 8


class FormlessError(Exception):
    """A value cannot be laid out as numbers."""


def form_of(value: Any, numbers: list[Any], depth: int = 0) -> Form:
    """Return the form of a value, and add its numbers to `numbers`."""
    kind: type = type(value)
    if kind is np.ndarray:
        entry = value.dtype.type
        if entry in NUMBERS and value.size <= MOST_ENTRIES:
            numbers += value.ravel().tolist()
            return kind, entry, value.shape
    if kind in NUMBERS:
        numbers.append(value)
        return kind
    if value is None or value is ABSENT or kind is str:
        return None, value
    if kind is Symbol:
        numbers.append(settled(value))
        return kinds_of(numbers[-1])[0]
    if kind is SymbolicArray:
        numbers += entries(value).flat
        return np.ndarray, value.kind, value.shape
    if isinstance(value, Enum | str):
        return None, value
    if kind in (set, frozenset) and all(isinstance(each, str | Enum) for each in value):
        return kind, frozenset(value)
    if depth == _DEEPEST:
        raise FormlessError("values nested too deeply")
    if kind in (list, tuple, deque) or (isinstance(value, tuple) and hasattr(kind, "_make")):
        keys = getattr(value, "maxlen", None)
        parts = value
    elif kind is dict and all(type(key) in (str, int) for key in value):
        keys = tuple(value)
        parts = value.values()
    elif kind.__base__ is object and is_users(kind, set()) and not slot_names(kind):
        keys = tuple(vars(value))
        parts = vars(value).values()
    else:
        raise FormlessError(f"a {kind.__name__}")
    return kind, keys, tuple([form_of(part, numbers, depth + 1) for part in parts])


def value_of(form: Form, take: Callable[[type], Any]) -> Any:
    """Return a new value of a form. `take` gives its next number, of the type asked for."""
    if type(form) is not tuple:
        return take(form)
    kind = form[0]
    if kind is None:
        return form[1]
    if kind in (set, frozenset):
        return kind(form[1])
    if kind is np.ndarray:
        _, entry, shape = form
        flat = [take(entry) for _ in range(prod(shape))]
        if RUN.get(None):
            return from_list(flat, shape, entry)
        return np.array(flat, entry).reshape(shape)
    _, keys, forms = form
    parts = [value_of(part, take) for part in forms]
    if kind in (list, tuple):
        return kind(parts)
    if kind is deque:
        return deque(parts, keys)
    if issubclass(kind, tuple):
        return kind._make(parts)
    if kind is dict:
        return dict(zip(keys, parts, strict=True))
    made = object.__new__(kind)
    vars(made).update(zip(keys, parts, strict=True))
    return made


def mutables_in(value: Any, depth: int = 0) -> Iterator[Any]:
    """Yield the arrays, containers and objects' attributes in a value that has a form."""
    kind = type(value)
    if kind is Symbol or kind in NUMBERS or isinstance(value, Enum | str) or depth > _DEEPEST:
        return
    if isinstance(value, np.ndarray | set):
        yield value
        return
    parts = getattr(value, "__dict__", value)
    if isinstance(parts, list | deque | dict):
        yield parts
    if isinstance(parts, dict):
        parts = list(parts.values())
    if isinstance(parts, list | deque | tuple):
        for part in parts:
            yield from mutables_in(part, depth + 1)


class StateLayout:
    """Some variables, and the forms that they have been found to take together."""

    def __init__(self, variables: list[Variable]) -> None:
        self.variables = variables
        self.forms: list[tuple[Form, ...]] = []
        self.size = 1
        self._indices: dict[tuple[Form, ...], int] = {}
        self._readers = [variable.read for variable in variables]

    def add(self, numbers: list[Any]) -> int:
        """Return the index of the present form, which may be new, and fill the empty `numbers`."""
        forms = []
        for variable in self.variables:
            try:
                forms.append(form_of(variable.read(), numbers))
            except FormlessError as error:
                raise FormlessError(
                    f"its variable {variable.name!r} changes, and holds {error}"
                ) from None
        form = tuple(forms)
        if form not in self._indices:
            self._indices[form] = len(self.forms)
            self.forms.append(form)
            self.size = max(self.size, 1 + len(numbers))
        return self._indices[form]

    def varying_in_form(self) -> list[str]:
        """Return the names of the variables that have had several forms."""
        columns = zip(self.variables, zip(*self.forms, strict=True), strict=True)
        return [variable.name for variable, forms in columns if len(set(forms)) > 1]

    def read(self) -> Any:
        """Return the present state. Its form's index is -1 if that has not been added."""
        return np.array(self.numbers(), np.float64)

    def numbers(self) -> list[float]:
        """Return what `read` does, as a list."""
        numbers = [0.0]
        forms = []
        try:
            for read in self._readers:
                forms.append(form_of(read(), numbers))  # A comprehension would be slower.
            numbers[0] = self._indices[tuple(forms)]
        except (FormlessError, KeyError):
            numbers = [-1.0]
        if len(numbers) < self.size:
            numbers += [0.0] * (self.size - len(numbers))
        return numbers

    def fill(self, index: int, take: Callable[[type], Any]) -> None:
        """Give the variables new values of a form. `take` is as for `value_of`."""
        for variable, form in zip(self.variables, self.forms[index], strict=True):
            variable.write(value_of(form, take))

    def write(self, state: Any) -> None:
        """Put the variables into a state."""
        if state[0] < 0:
            raise ValueError("This state has a form that was not traced, so its numbers are lost.")
        numbers = iter(state[1:].tolist())
        self.fill(int(state[0]), lambda kind: kind(next(numbers)))
