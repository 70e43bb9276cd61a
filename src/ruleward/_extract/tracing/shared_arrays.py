"""Refusing a state that numbers alone do not describe, because two variables hold one array."""

from collections import defaultdict
from typing import Any

import numpy as np

from ruleward._extract.objects.variables import Variable
from ruleward._extract.tracing.forms import mutables_in
from ruleward._extract.tracing.paths import refuse
from ruleward._extract.tracing.reach import contents
from ruleward._extract.tracing.symbolic_arrays import entries

Held = list[tuple[Any, Variable]]


class Sharing:
    """Finds the variables that share an array or a list, and those that change one in place.

    Each step is traced from variables that share nothing. That is right unless one does both.
    """

    def __init__(self, variables: list[Variable]) -> None:
        self._variables = variables
        self._shared: dict[Variable, Variable] = {}
        self._written: set[Variable] = set()
        self._before: list[tuple[Any, Variable, Any]] = []

    def _held(self) -> Held:
        return [(part, each) for each in self._variables for part in mutables_in(each.read())]

    def note_start(self) -> None:
        """Note what the variables hold before a step."""
        self._before = [(part, variable, contents(part)) for part, variable in self._held()]

    def note_writes(self) -> None:
        """Note what has been changed in place since then."""
        for part, variable, before in self._before:
            if contents(part) != before:
                self._written.add(variable)

    def note_shared(self, constants: Held) -> None:
        """Note what the variables now share, with one another or with `constants`."""
        by_owner: dict[int, Held] = defaultdict(list)
        held = self._held()
        for pair in held + constants:
            by_owner[id(_owner(pair[0]))].append(pair)
        for pair in held:
            for other in by_owner[id(_owner(pair[0]))]:
                if other is not pair and _overlap(pair[0], other[0]):
                    self._shared[pair[1]] = other[1]

    def check(self) -> None:
        """Refuse a variable that does both."""
        for variable, other in self._shared.items():
            if variable in self._written:
                refuse(
                    f"its variable {variable.name!r} is changed in place, and can share an array "
                    f"or a list with {other.name!r}"
                )


def _owner(part: Any) -> Any:
    while isinstance(part, np.ndarray) and part.base is not None:
        part = part.base
    return part


def _overlap(one: Any, other: Any) -> bool:
    return one is other or bool(np.shares_memory(entries(one), entries(other)))
