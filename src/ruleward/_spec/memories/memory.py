"""The interface of everything that runs beside the world and joins its state."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from ruleward._spec.logic.labels import NO_LABELS, Labels
from ruleward._spec.machines.edges import Reward

MemoryState = tuple[int, ...]
"""One whole number for each of a memory's fields."""


class Field(NamedTuple):
    """One number of a memory's state, as observations show it.

    Attributes:
        key: Its entry in a "dict" observation. Fields with the same key share an array.
        size: It lies in ``range(size)``. None marks a counter, which has no fixed bound.
    """

    key: str
    size: int | None


class Update(NamedTuple):
    """What one step does to a memory: its next state, its pay, and whether it ends the episode.

    `violates` marks a violation that the next state does not show.
    """

    state: MemoryState
    pay: Reward = 0.0
    ends: bool = False
    violates: bool = False


class Memory(ABC):
    """A deterministic automaton over the world's labels. It holds no running state itself.

    Attributes:
        fields: The numbers that make up its state.
        propositions: The labels that it reads.
    """

    fields: tuple[Field, ...]
    propositions: Labels = NO_LABELS

    @abstractmethod
    def start(self, labels: Labels | None) -> MemoryState:
        """Return the state at reset. `labels` is None where labels belong to steps."""

    @abstractmethod
    def read(self, state: MemoryState, labels: Labels) -> Update:
        """Return what a step with these labels does."""

    def succeeded(self, state: MemoryState) -> bool:
        """Return whether the task is complete in `state`."""
        return False

    def violated(self, state: MemoryState) -> bool:
        """Return whether a rule is violated in `state`."""
        return False

    def sizes(self, time_limit: int | None) -> list[int | None]:
        """Return how many values each field can take in one episode; None if there is no bound."""
        return [field.size for field in self.fields]
