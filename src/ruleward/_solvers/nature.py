"""Nature: who picks a choice's probabilities from a set, anew at each step, knowing the choice.

A choice of a process is made of *parts*, each an action with its own set. Under a mask there is one
part. Under a policy that mixes actions there is one for each, since nature picks after the draw.
The sets stay as the product has them, and `place` says what has become of each of their outcomes.
"""

from typing import NamedTuple

import numpy as np

from ruleward._arrays import Array, Floats, Indices, Integers, Mask, indices, offsets_of, ranges
from ruleward._mdp.sparse import MDP
from ruleward._mdp.uncertainty import Corners, Intervals, Uncertainty

_NO_INTERVALS = Intervals(np.empty(0), np.empty(0))
_NO_CORNERS = Corners(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0))


class Nature(NamedTuple):
    """The sets of a process's choices, and what nature wants.

    Attributes:
        against: Whether it makes what the process pays least. If not, it makes that greatest.
        first_part: (choices + 1,). Choice c has the parts from entry c up to entry c + 1. A choice
            with none keeps the probabilities that the process gives it.
        source: (parts,). Which set each part has. No two have the same.
        share: (parts,). The probability that the part is drawn.
        first_outcome: (sets + 1,). Where the outcomes of each set begin.
        place: (outcomes,). The edge that each is, or ``~e`` if it is the ending e.
        intervals: The sets, or empty arrays. With both forms here, kernels are compiled once.
        corners: Likewise.
        pivot: (sets,). What the latest backup found in each set: the best corner, or for intervals
            the pivot, counted from the set's first outcome. The next search begins at that pivot.
    """

    against: bool
    first_part: Indices
    source: Indices
    share: Floats
    first_outcome: Indices
    place: Indices
    intervals: Intervals
    corners: Corners
    pivot: Indices

    @classmethod
    def of(
        cls, mdp: MDP, sets: Uncertainty, weights: Array, ends: Mask, *, against: bool
    ) -> "Nature":
        """Return the nature of a product, in which the outcomes marked in `ends` end the run.

        The other arguments are those of `process_of`.
        """
        kept = weights != 0
        source = indices(np.flatnonzero(kept))
        first_part = indices(np.arange(len(source) + 1))
        if weights.dtype != np.bool_:
            first_part = offsets_of(kept)[mdp.first_choice]
        used = np.repeat(kept, np.diff(mdp.first_outcome))
        edge = offsets_of(used & ~ends)[:-1]
        ending = offsets_of(used & ends)[:-1]
        return cls(
            against=bool(against),
            first_part=first_part,
            source=source,
            share=weights[source].astype(np.float64),
            first_outcome=mdp.first_outcome,
            place=np.where(ends, ~ending, edge),
            intervals=sets if isinstance(sets, Intervals) else _NO_INTERVALS,
            corners=sets if isinstance(sets, Corners) else _NO_CORNERS,
            pivot=np.zeros(mdp.n_choices, np.int32),
        )

    def outcomes_of(self, parts: Integers | Indices) -> Integers:
        """Return the outcomes of each of `parts`, one part after another."""
        source = self.source[parts]
        return ranges(self.first_outcome[source], self.first_outcome[source + 1])

    def rearranged(self, origin: Array, edge_place: Array, ending_place: Array) -> "Nature":
        """Return the nature of a process that was made from this one's.

        Args:
            origin: (new choices,). The old choice that each is, or -1 for one without a set.
            edge_place: (old edges,). The new place of each, if its choice is kept.
            ending_place: (old endings,). Likewise.
        """
        first = self.first_part[origin]
        end = np.where(origin >= 0, self.first_part[origin + 1], first)
        parts = ranges(first, end)
        outcomes = self.outcomes_of(parts)
        place = np.zeros_like(self.place)
        # Counted from the back, as a negative index is, ~e is the ending e.
        place[outcomes] = np.concatenate([edge_place, ending_place[::-1]])[self.place[outcomes]]
        return self._replace(
            first_part=offsets_of(end - first),
            source=self.source[parts],
            share=self.share[parts],
            place=place,
        )

    def at_least(self, floor: float) -> "Nature":
        """Return nature with each probability that is below `floor`, but not 0, raised to it."""

        def raised(chances: Floats) -> Floats:
            tiny = (chances > 0) & (chances < floor)
            if not tiny.any():
                return chances
            return np.where(tiny, floor, chances)

        return self._replace(
            intervals=Intervals(raised(self.intervals.low), raised(self.intervals.high)),
            corners=self.corners._replace(weight=raised(self.corners.weight)),
        )
