"""Drawing one of a memory's starts at each reset, such as one of several tasks."""

from typing import Any

import numpy as np

from ruleward import _arguments
from ruleward._errors import InputError, suggestion
from ruleward._mdp.draws import draw_task, task_generator
from ruleward._restorable import Restorable

Options = dict[str, Any] | None


class StartDraw(Restorable):
    """Draws among `names` with a generator of its own, so the world's draws stay as they are."""

    def __init__(self, names: list[str]) -> None:
        self._names = names
        self._rng: np.random.Generator | None = None

    def next(self, seed: int | None, options: Options) -> tuple[int, Options]:
        """Return the start for a reset with these arguments, and the options for the world."""
        if seed is not None or self._rng is None:
            self._rng = task_generator(seed)
        others = dict(options or {})
        wanted = others.pop("task", None)
        if wanted is None:
            drawn = draw_task(len(self._names), self._rng)
        else:
            drawn = task_number(self._names, wanted)
        return drawn, others or None


def task_number(names: list[str], wanted: object) -> int:
    """Return the place of the task that a user has picked, by its name or by its place."""
    if not isinstance(wanted, str):
        return _arguments.integer("The task's place", wanted, 0, len(names) - 1)
    if wanted not in names:
        hint = suggestion(wanted, names)
        known = ", ".join(map(repr, names))
        raise InputError(f"There is no task {wanted!r}.{hint} The tasks are {known}.")
    return names.index(wanted)
