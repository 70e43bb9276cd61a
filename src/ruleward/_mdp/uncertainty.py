"""Sets of distributions: for each choice of an MDP, those among which nature picks.

Nature picks anew at each step, and knows the state and the action. The sets lie beside the MDP,
and go by its `first_outcome`. An outcome is *possible* if it is listed, whatever its probability in
the one world that is stepped. Both forms have the same methods, and kernels can take either.
"""

from typing import NamedTuple

import numpy as np

from ruleward._arrays import Floats, Indices, Integers, offsets_of, ranges

_ULP = 2.0**-52


class Intervals(NamedTuple):
    """All distributions that give each outcome a probability between its two ends.

    Attributes:
        low: (outcomes,). The least probability. At 0, nature can switch the outcome off.
        high: (outcomes,). The greatest. `tightened` makes each end one that nature can attain.
    """

    low: Floats
    high: Floats

    def of_choices(self, first_outcome: Indices, choices: Integers | Indices) -> "Intervals":
        """Return the sets of `choices`, in that order. A choice may be named several times."""
        outcomes = ranges(first_outcome[choices], first_outcome[choices + 1])
        return Intervals(self.low[outcomes], self.high[outcomes])

    def extremes(self, first_outcome: Indices) -> "Intervals":
        """Return the least and the greatest probability of each outcome."""
        return self

    def middle(self, first_outcome: Indices) -> Floats:
        """Return the distributions that go the same share of the way up each of their intervals."""
        width = self.high - self.low
        missing = 1 - _totals(first_outcome, self.low)
        room = _totals(first_outcome, width)
        share = np.divide(missing, room, out=np.zeros(len(room)), where=room > 0)
        middle: Floats = np.clip(self.low + share * width, self.low, self.high)
        return middle

    def tightened(self, first_outcome: Indices) -> "Intervals":
        """Return the same sets, without the ends that no distribution in them attains.

        Each set must hold a distribution. An end that moves is rounded outwards, so none is lost.
        """
        all_low = _totals(first_outcome, self.low)
        all_high = _totals(first_outcome, self.high)
        sizes = np.diff(first_outcome)
        slack = np.repeat(rounding_of(sizes), sizes)
        # An outcome gets at least what the others cannot take, and at most what they leave.
        low = np.maximum(self.low, 1 - (all_high - self.high) - slack * np.maximum(all_high, 1))
        high = np.minimum(self.high, 1 - (all_low - self.low) + slack)
        # Ends that sum to 1 are the only distribution. Rounding must not leave a crack beside it,
        # since over an endless run the least chance of an outcome makes it certain.
        only_low = all_low >= 1 - slack
        only_high = all_high <= 1 + slack
        for only, ends, total in ((only_high, self.high, all_high), (only_low, self.low, all_low)):
            low[only] = ends[only] / total[only]
            high[only] = low[only]
        return Intervals(low, high)


class Corners(NamedTuple):
    """All mixtures of a few listed distributions.

    Attributes:
        first_corner: (choices + 1,). Choice c has the corners from entry c up to entry c + 1.
        first_weight: (corners + 1,). Likewise the weights of each corner.
        weight: (weights,). A corner has one for each outcome of its choice, and some may be 0.
    """

    first_corner: Indices
    first_weight: Indices
    weight: Floats

    def of_choices(self, first_outcome: Indices, choices: Integers | Indices) -> "Corners":
        """Return the sets of `choices`, in that order. A choice may be named several times."""
        corners = ranges(self.first_corner[choices], self.first_corner[choices + 1])
        weights = ranges(self.first_weight[corners], self.first_weight[corners + 1])
        return Corners(
            offsets_of(np.diff(self.first_corner)[choices]),
            offsets_of(np.diff(self.first_weight)[corners]),
            self.weight[weights],
        )

    def extremes(self, first_outcome: Indices) -> Intervals:
        """Return the least and the greatest probability of each outcome."""
        outcome = self.weight_outcomes(first_outcome)
        low = np.ones(first_outcome[-1])
        high = np.zeros(first_outcome[-1])
        np.minimum.at(low, outcome, self.weight)
        np.maximum.at(high, outcome, self.weight)
        return Intervals(low, high)

    def middle(self, first_outcome: Indices) -> Floats:
        """Return the mean of each choice's corners."""
        total = np.bincount(self.weight_outcomes(first_outcome), self.weight, first_outcome[-1])
        middle: Floats = total / np.repeat(np.diff(self.first_corner), np.diff(first_outcome))
        return middle

    def of_choice(self, choice: int) -> Floats:
        """Return the corners of one choice, (corners, outcomes)."""
        first, end = self.first_corner[choice : choice + 2]
        return self.weight[self.first_weight[first] : self.first_weight[end]].reshape(
            end - first, -1
        )

    def corner_choices(self) -> Integers:
        """Return the choice of each corner."""
        return np.repeat(np.arange(len(self.first_corner) - 1), np.diff(self.first_corner))

    def weight_outcomes(self, first_outcome: Indices) -> Integers:
        """Return the outcome of each weight."""
        choice = self.corner_choices()
        return ranges(first_outcome[choice], first_outcome[choice + 1])


Uncertainty = Intervals | Corners


def rounding_of(sizes: Integers | Indices) -> Floats:
    """Return how far rounding can move a sum near 1 of so many probabilities, and then some."""
    return np.asarray((sizes + 2) * _ULP, np.float64)


def _totals(first_outcome: Indices, values: Floats) -> Floats:
    """Return, for each outcome, the sum of `values` over all the outcomes of its choice."""
    sizes = np.diff(first_outcome)
    choice = np.repeat(np.arange(len(sizes)), sizes)
    return np.asarray(np.bincount(choice, values, len(sizes))[choice], np.float64)
