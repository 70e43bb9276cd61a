"""Büchi automata, which read infinite words. Acceptance is on transitions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ruleward._spec.logic.labels import Labels
from ruleward._spec.logic.transition_diagram import Diagram


class Arc(NamedTuple):
    """One way in which a state can read a label set."""

    target: int
    accepting: bool


Arcs = tuple[Arc, ...]
"""All the ways in which a state can read a label set. With none, the run is rejected."""


@dataclass(frozen=True)
class BuchiAutomaton:
    """It accepts a word if some run from state 0 takes accepting arcs infinitely often.

    Attributes:
        diagram: Its roots are the states. Its leaf ``~k`` stands for ``leaves[k]``.
        leaves: The distinct sets of arcs.
    """

    diagram: Diagram
    leaves: tuple[Arcs, ...]

    @property
    def n_states(self) -> int:
        """The number of states."""
        return len(self.diagram.roots)

    @property
    def branching(self) -> int:
        """The most arcs that one label set can take. It is 1 if the automaton is deterministic."""
        return max([1, *map(len, self.leaves)])

    def arcs(self, state: int, labels: Labels) -> Arcs:
        """Return the ways in which `state` can read `labels`."""
        return self.leaves[self.diagram.successor(state, labels)]

    def accepts(self, prefix: Sequence[Labels], loop: Sequence[Labels], start: int = 0) -> bool:
        """Return whether some run from `start` accepts `prefix` and then `loop` for ever."""
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import connected_components

        states = {start}
        for labels in prefix:
            states = {arc.target for state in states for arc in self.arcs(state, labels)}
        # The runs on the loop form a graph over pairs of a state and a place in the loop.
        pairs = [(state, 0) for state in states]
        numbers = {pair: number for number, pair in enumerate(pairs)}
        edges = []
        for source, (state, place) in enumerate(pairs):
            for target, accepting in self.arcs(state, loop[place]):
                pair = target, (place + 1) % len(loop)
                if pair not in numbers:
                    numbers[pair] = len(pairs)
                    pairs.append(pair)
                edges.append((source, numbers[pair], accepting))
        if not edges:
            return False
        sources, targets, accepts = np.array(edges).T
        graph = csr_array((np.ones(len(edges)), (sources, targets)), (len(pairs), len(pairs)))
        component = connected_components(graph, connection="strong")[1]
        return bool((accepts & (component[sources] == component[targets])).any())
