"""The Markov chain of one call whose loops draw until they succeed."""

from collections import defaultdict

import numpy as np

_LEAST = 1e-300  # In place of a probability that underflows, since what is possible must stay so.
_Row = dict[int, float]


class Chain:
    """Node 0 is the beginning of the call. The nodes that are no points of a loop are its results.

    Attributes:
        rows: For each point, the probability of each node that comes next.
    """

    def __init__(self) -> None:
        self.rows: dict[int, _Row] = {0: {}}
        self._size = 1

    def new_result(self) -> int:
        """Return a new node, at which the call ends."""
        self._size += 1
        return self._size - 1

    def new_point(self) -> int:
        """Return a new node, from which the call goes on."""
        point = self.new_result()
        self.rows[point] = {}
        return point

    def link(self, source: int, target: int, probability: float) -> None:
        """Add a way from one node to the next."""
        row = self.rows[source]
        row[target] = row.get(target, 0.0) + probability

    def limit_rounds(self, exits: dict[int, int], n_rounds: int) -> None:
        """Let a loop take one of its `exits` after exactly `n_rounds` failed rounds.

        With Q the probabilities from head to head, a head is visited ``sum(Q**t for t < n)`` times
        before then, and ``Q**n`` times at that moment. Taking its exit with the latter's share of
        both leaves the expected visits of every node as they are, and so the results too.

        Args:
            exits: For each head of the loop, the first one first, the node that follows it then.
            n_rounds: The n above.
        """
        heads = list(exits)
        count = len(heads)
        step = np.eye(2 * count)  # Its powers hold Q**n, and beside that the sum.
        step[:count, :count] = [[self.rows[a].get(b, 0.0) for b in heads] for a in heads]
        step[:count, count:] = np.eye(count)
        late, early = np.linalg.matrix_power(step, n_rounds)[0].reshape(2, count).tolist()
        for head, then, before in zip(heads, late, early, strict=True):
            total = max(then + before, _LEAST)
            self.rows[head] = {node: p * before / total for node, p in self.rows[head].items()}
            self.link(head, exits[head], max(then / total, _LEAST))

    def results(self) -> _Row | None:
        """Return the probability of each result, or None if the call may never end.

        The points are eliminated one by one. A point's chance of returning to itself is shared out
        by dividing by the sum of the others. Nothing is subtracted, so small figures stay accurate.
        """
        sources: dict[int, set[int]] = defaultdict(set)
        for source, row in self.rows.items():
            for target in row:
                sources[target].add(source)
        for point in sorted(self.rows, reverse=True)[:-1]:
            row = self.rows.pop(point)
            row.pop(point, None)
            leaving = sum(row.values())
            if not leaving:
                return None
            for source in sources[point] & self.rows.keys():
                arriving = self.rows[source].pop(point)
                for target, probability in row.items():
                    self.link(source, target, arriving * (probability / leaving))
                    sources[target].add(source)
        return self.rows[0]
