"""The arrays that a model and a product are made of."""

from typing import NamedTuple

import numpy as np

from ruleward._arrays import Floats, Indices, Mask
from ruleward._logic.labels import Labels


class Outcomes(NamedTuple):
    """What can follow each state and action.

    The outcomes of ``row = state * n_actions + action`` lie from ``offsets[row]`` up to
    ``offsets[row + 1]``. Each has a probability above 0, and the index of an event.
    """

    n_actions: int
    offsets: Indices
    probability: Floats
    successor: Indices
    event: Indices

    def rows(self) -> Indices:
        """Return the row of each outcome."""
        return np.repeat(np.arange(len(self.offsets) - 1, dtype=np.int32), np.diff(self.offsets))


class Events(NamedTuple):
    """The distinct things that a world reports on a step. Most worlds have only a few."""

    reward: Floats
    ended: Mask
    label: Indices
    label_sets: tuple[Labels, ...]

    def labels(self, event: int) -> Labels:
        """Return the labels of one event."""
        labels: Labels = self.label_sets[self.label[event]]
        return labels


class Starts(NamedTuple):
    """The start states in ascending order, with their labels where labels belong to states."""

    states: Indices
    probability: Floats
    labels: tuple[Labels, ...] | None

    @property
    def uniform(self) -> bool:
        """Whether all starts are equally likely."""
        return bool((self.probability == self.probability[0]).all())
