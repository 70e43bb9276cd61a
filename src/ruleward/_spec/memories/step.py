"""One step of the world: as it really happened, and as memories read it.

Tables, caches and learners know a step by its *letter*: the world's labels, with a signal for each
other thing that some memory reads (see `machines.signals`). Only a `Step` looks inside a letter.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from ruleward._errors import InputError
from ruleward._spec.logic.labels import Labels, as_labels
from ruleward._spec.machines import signals


class Transition(NamedTuple):
    """One step of the world, in its own observations. `labels` is the step's letter."""

    obs: Any
    action: Any
    next_obs: Any
    reward: float
    terminated: bool
    labels: Labels


@dataclass(frozen=True, slots=True)
class Step:
    """What a memory reads.

    Attributes:
        labels: The world's labels.
        option: The option that the agent has chosen, if a memory adds some; otherwise 0.
        repeats: Whether the world has ended under a never-ending task, so that these labels hold
            for ever.
    """

    labels: Labels
    option: int = 0
    repeats: bool = False
    _action: int | None = None
    _ended: bool | None = None

    @property
    def action(self) -> int:
        """The index of the world's action, from 0."""
        if self._action is None:
            raise _unsignalled("the action", "reads_action")
        return self._action

    @property
    def ended(self) -> bool:
        """Whether the world has ended the episode."""
        if self._ended is None:
            raise _unsignalled("whether the world has ended", "reads_end")
        return self._ended


@lru_cache(maxsize=4096)
def step_of(letter: Labels) -> Step:
    """Return the step that a letter stands for."""
    letter = as_labels(letter)
    return Step(
        signals.without_signals(letter),
        signals.option_in(letter),
        signals.REPEATS in letter,
        signals.action_in(letter),
        signals.end_in(letter),
    )


def _unsignalled(what: str, flag: str) -> InputError:
    return InputError(
        f"A memory asks for {what}, which this step does not record. The memory must declare "
        f"{flag} = True, and cannot replay steps that were recorded without it."
    )
