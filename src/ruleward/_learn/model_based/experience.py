"""What a model-based learner has seen of the world: outcomes, counted once for all tasks."""

from collections.abc import Hashable, Iterator
from math import lgamma, log

import numpy as np

from ruleward._arrays import Floats, Indices, Mask, with_room
from ruleward._spec.logic.labels import Labels

Outcome = tuple[int, int, int, int, bool]
"""A state, an action, the next state, a label set and whether the world ended, all by number."""

_LOG_LONG_ODDS = log(1e9)


class Experience:
    """Each state and action heads a linked list of its outcomes, so that adding one is cheap.

    `planning.EmpiricalModel` describes the arrays. They have spare room at their ends.
    """

    def __init__(self, n_actions: int) -> None:
        self.states: dict[Hashable, int] = {}
        self.label_sets: dict[Labels, int] = {}
        self.outcomes: dict[Outcome, int] = {}
        self.n_tried = 0
        self.head: Indices = np.full((16, n_actions), -1, np.int32)
        self.link: Indices = np.zeros(16, np.int32)
        self.successor: Indices = np.zeros(16, np.int32)
        self.label: Indices = np.zeros(16, np.int32)
        self.ended: Mask = np.zeros(16, np.bool_)
        self.count: Floats = np.zeros(16)
        self.reward_sum: Floats = np.zeros(16)

    @property
    def stochasticity(self) -> float:
        """From 0, if no action has had two outcomes, to 1 if they have had two on average."""
        return min(1.0, (len(self.outcomes) - self.n_tried) / max(self.n_tried, 1))

    def state(self, key: Hashable) -> int:
        """Return the number of a world's observation."""
        if key not in self.states:
            self.head = with_room(self.head, len(self.states) + 1, -1)
        return self.states.setdefault(key, len(self.states))

    def add(
        self,
        state: int,
        action: int,
        successor: int,
        labels: Labels,
        ended: bool,
        reward: float,
        count: int = 1,
    ) -> int:
        """Count an outcome, and return its number. `reward` is the total of those `count` steps."""
        label = self.label_sets.setdefault(labels, len(self.label_sets))
        outcome = state, action, successor, label, ended
        at = self.outcomes.get(outcome)
        if at is None:
            at = len(self.outcomes)
            for name in ("link", "successor", "label", "ended", "count", "reward_sum"):
                setattr(self, name, with_room(getattr(self, name), at + 1))
            self.successor[at] = successor
            self.label[at] = label
            self.ended[at] = ended
            self.n_tried += int(self.head[state, action] < 0)
            self.link[at] = self.head[state, action]
            self.head[state, action] = at
            self.outcomes[outcome] = at
        self.count[at] += count
        self.reward_sum[at] += reward
        return at

    def counts(self) -> Floats:
        """Return a copy of how often each outcome has happened."""
        return self.count[: len(self.outcomes)].copy()

    def relabelled_since(self, earlier: Floats) -> bool:
        """Return whether some move's labels have changed since `counts` gave `earlier`.

        Labels may be random. But then m old and n new steps of one move share no label set only
        against odds of about (m + n choose m), as in Fisher's exact test.
        """
        if len(earlier) in (0, len(self.outcomes)):
            return False
        old = np.pad(earlier, (0, len(self.outcomes) - len(earlier)))
        new = self.counts() - old
        _, move = np.unique([outcome[:3] for outcome in self.outcomes], axis=0, return_inverse=True)
        before, after, shared = (np.bincount(move.ravel(), each) for each in (old, new, old * new))
        return any(
            lgamma(m + n + 1) - lgamma(m + 1) - lgamma(n + 1) > _LOG_LONG_ODDS
            for m, n in zip(before[shared == 0], after[shared == 0], strict=True)
        )

    def records(self) -> Iterator[tuple[int, int, int, list[str], bool, float, int]]:
        """Yield the arguments of `add` that rebuild all this."""
        label_sets = [sorted(labels) for labels in self.label_sets]
        for at, (state, action, successor, label, ended) in enumerate(self.outcomes):
            paid = float(self.reward_sum[at])
            count = int(self.count[at])
            yield state, action, successor, label_sets[label], ended, paid, count
