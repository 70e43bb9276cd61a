"""The interface of a wrapper that is itself the source of a model."""

from abc import abstractmethod
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from ruleward._extract.gym.specs import Layer
from ruleward._extract.known_world import KnownWorld

if TYPE_CHECKING:
    from ruleward._extract.sources.explored_code import ExploredCode


class Modelled(Layer):
    """A wrapper that has the model of everything inside it. `Explored` is the one."""

    _seeds: tuple[int, ...] = ()

    @property
    def layout_seeds(self) -> tuple[int, ...]:
        """The seeds, if any, of which one fixes what ``reset`` draws in each episode."""
        return self._seeds

    @abstractmethod
    def source(self, *, rewards: bool) -> "ExploredCode":
        """Return that model, with a state for each inner one; with its own `rewards`, if asked."""

    def known_world(self, *, rewards: bool) -> KnownWorld:
        """Return the arrays of that `source`; with its own `rewards`, if asked."""
        return self.source(rewards=rewards).world

    @abstractmethod
    def inner_state(self, digest: bytes, *, before: bool) -> int:
        """Return the state now, or `before` the latest step, in the model with this `digest`."""

    @abstractmethod
    def place(self, state: int) -> None:
        """Put the environment, which must be `borrowed`, into an inner `state`."""

    @abstractmethod
    def borrowed(self) -> AbstractContextManager[None]:
        """Return a context in which what is inside can be run without leaving a trace."""
