"""A complete automaton's transitions as one multi-terminal binary decision diagram.

It stays small where a list of edges does not: twelve goals in any order have half a million edges.
"""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from ruleward._spec.logic.boolean import Function, Space, with_space
from ruleward._spec.logic.cover import short_formula
from ruleward._spec.logic.formula import Formula
from ruleward._spec.logic.labels import Labels
from ruleward._spec.logic.work_limit import WorkLimit

Node = tuple[int, int, int]
"""A proposition's index, and what follows if it is false and if it is true.

What follows is an earlier node's index, or ``~state``, which is negative, for the next state.
"""


class UniqueTable:
    """Builds nodes so that equal decisions get equal indices."""

    def __init__(self) -> None:
        self.numbers: dict[Node, int] = {}

    def decide(self, proposition: int, low: int, high: int) -> int:
        """Return the decision between `low` and `high`."""
        if low == high:
            return low
        return self.numbers.setdefault((proposition, low, high), len(self.numbers))


@dataclass(frozen=True)
class Diagram:
    """The transition function of a deterministic automaton.

    Attributes:
        names: The propositions, in the order in which they are tested.
        nodes: The decisions, each after its children.
        roots: Where each state starts deciding. A next state past the last root is terminal: it has
            no edges.
    """

    names: tuple[str, ...]
    nodes: tuple[Node, ...]
    roots: tuple[int, ...]

    def successor(self, state: int, labels: Labels) -> int:
        """Return the state after reading `labels`."""
        at = self.roots[state]
        while at >= 0:
            proposition, low, high = self.nodes[at]
            at = high if self.names[proposition] in labels else low
        return ~at

    def guards(self, state: int, *, only_possible: bool = False) -> list[tuple[int, Formula]]:
        """Return each state that can follow, with a short guard. The guards do not overlap.

        With `only_possible`, they may say anything where comparisons contradict one another.
        """
        return with_space(lambda space: self._guards(space, state, only_possible))

    def below(self, state: int) -> set[int]:
        """Return the nodes and the next states that can be reached from a state's root."""
        below = {self.roots[state]}
        stack = [self.roots[state]]
        while stack:
            at = stack.pop()
            fresh = set()
            if at >= 0:
                fresh = set(self.nodes[at][1:]) - below
            below |= fresh
            stack += fresh
        return below

    def _guards(self, space: Space, state: int, only_possible: bool) -> list[tuple[int, Formula]]:
        variables = [space.variable(name) for name in self.names]
        root = self.roots[state]
        below = self.below(state)
        # reaching[n] holds for the label sets whose path passes n. Parents have higher indices, so
        # each is complete before it is passed on.
        reaching: dict[int, Function] = dict.fromkeys(below, space.false) | {root: space.true}
        for at in sorted((at for at in below if at >= 0), reverse=True):
            proposition, low, high = self.nodes[at]
            reaching[low] |= reaching[at] & ~variables[proposition]
            reaching[high] |= reaching[at] & variables[proposition]
        targets = sorted(~at for at in below if at < 0)
        cared = space.true
        if only_possible:
            cared = space.possible(cared)
        return [(target, short_formula(space, reaching[~target], cared)) for target in targets]

    def renumbered(self, numbers: Sequence[int]) -> "Diagram":
        """Return the diagram in which each next state s is called ``numbers[s]``."""
        table: dict[Node, int] = {}
        new = [0] * len(self.nodes) + [~number for number in reversed(numbers)]  # ~s is an index.
        for at, (proposition, low, high) in enumerate(self.nodes):
            a = new[low]
            b = new[high]
            if a == b:  # This is `decide`, in the busiest loop.
                new[at] = a
            else:
                new[at] = table.setdefault((proposition, a, b), len(table))
        return Diagram(self.names, tuple(table), tuple([new[root] for root in self.roots]))

    def quotient(
        self, colours: Sequence[int], endings: int, work_limit: WorkLimit
    ) -> tuple["Diagram", list[int]]:
        """Merge equivalent states by partition refinement (Moore 1956).

        Equal decisions share a node, so two states agree on every label set exactly if their
        renumbered roots are equal.

        Args:
            colours: A number for each state. States of different colours stay apart.
            endings: How many terminal states there are. They stay apart too.
            work_limit: Counts the work.

        Returns:
            The smaller diagram, and for each of its states the first here that it stands for.
        """
        classes, count = _classes(colours)
        while count < len(self.roots):
            work_limit.spend(1 + (len(self.nodes) + len(self.roots)) // 4)
            merged = self.renumbered([*classes, *range(count, count + endings)])
            before = count
            (classes, count) = _classes(zip(classes, merged.roots, strict=True))
            if count == before:
                kept = sorted({c: state for state, c in reversed([*enumerate(classes)])}.values())
                return Diagram(self.names, merged.nodes, tuple(merged.roots[s] for s in kept)), kept
        return self, list(range(count))


def _classes(marks: Iterable[Hashable]) -> tuple[list[int], int]:
    """Number the distinct marks as they come. Return the number of each mark, and their count."""
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(mark, len(numbers)) for mark in marks], len(numbers)
