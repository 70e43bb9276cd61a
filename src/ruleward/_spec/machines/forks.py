"""A Büchi automaton as a deterministic machine, which the agent steers.

Where a label set leaves the automaton several arcs, the machine stops in a *fork*. The agent sees
that state, and its next action says which arc is taken (Hahn et al. 2020).

That option, and the world's end, reach the machine as signals among the labels.
"""

from collections.abc import Sequence
from functools import cached_property

from ruleward._spec.logic.formula import TRUE, Formula
from ruleward._spec.logic.labels import Labels
from ruleward._spec.machines.automaton import Automaton
from ruleward._spec.machines.edges import Counters, Edge, Effect
from ruleward._spec.machines.signals import REPEATS, option_in
from ruleward._spec.omega.buchi_automaton import Arc, Arcs, BuchiAutomaton


class SteeredEdges:
    """The machine's states are the automaton's, then its forks and the state of rejected runs.

    An accepting arc pays 1. When the world ends, the machine goes to DONE if some run accepts the
    last labels for ever, and otherwise to FAIL.

    Attributes:
        buchi: The automaton.
        forks: The arcs that each state after the automaton's own offers. A rejected run has none.
        rejected: The state of rejected runs, if there can be any.
    """

    def __init__(self, buchi: BuchiAutomaton) -> None:
        self.buchi = buchi
        self.forks = [arcs for arcs in buchi.leaves if len(arcs) != 1]
        self._numbers = {arcs: buchi.n_states + at for at, arcs in enumerate(self.forks)}
        self.rejected = self._numbers.get(())
        self._done = buchi.n_states + len(self.forks)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SteeredEdges) and self.buchi == other.buchi

    def __hash__(self) -> int:
        return hash(self.buchi)

    @cached_property
    def names(self) -> tuple[int | str, ...]:
        """A name for each state."""
        forks = (" or ".join(map(_name, arcs)) or "rejected" for arcs in self.forks)
        return *range(self.buchi.n_states), *forks

    def ways(self, state: int) -> int:
        """Return how many arcs the agent can choose among in `state`. It is at least 1."""
        if state >= self._done:
            return 1
        return max(len(self._waiting(state)), 1)

    def match(self, state: int, counters: Counters, labels: Labels) -> Effect | None:
        """Take the arc that is signalled, or else the first; then read the labels."""
        waiting = self._waiting(state)
        if not waiting:
            if REPEATS in labels:
                return Effect(self._done + 1)
            return None
        option = option_in(labels)
        if option >= len(waiting):
            option = 0
        source, paid = waiting[option]
        if REPEATS in labels:
            if self.buchi.accepts((), [labels], source):
                return Effect(self._done, 1.0)
            return Effect(self._done + 1)
        effect = self._effect(self.buchi.arcs(source, labels))
        if paid:
            return effect._replace(reward=1.0)
        return effect

    def leaving(self, state: int) -> Sequence[Edge]:
        """Return the edges as a diagram shows them. A fork's are its arcs, which take no step."""
        if state >= self.buchi.n_states:
            return [Edge(TRUE, (), effect) for effect in self.effects(state)]
        guards: list[tuple[int, Formula]] = self.buchi.diagram.guards(state)
        return [Edge(guard, (), self._effect(self.buchi.leaves[leaf])) for leaf, guard in guards]

    def effects(self, state: int) -> Sequence[Effect]:
        """Return the effects of those edges."""
        if state >= self.buchi.n_states:
            return [self._effect((arc,)) for arc in self._waiting(state)]
        leaves = (~at for at in self.buchi.diagram.below(state) if at < 0)
        return [self._effect(self.buchi.leaves[leaf]) for leaf in leaves]

    def _waiting(self, state: int) -> Arcs:
        """Return the arcs to the states that may read the next labels."""
        first_fork = self.buchi.n_states
        if state >= first_fork:
            return self.forks[state - first_fork]
        return (Arc(state, False),)

    def _effect(self, arcs: Arcs) -> Effect:
        if len(arcs) == 1:
            return Effect(arcs[0].target, float(arcs[0].accepting))
        return Effect(self._numbers[arcs])


def steered_machine(buchi: BuchiAutomaton, name: str) -> Automaton:
    """Return the machine by which a task with this automaton runs."""
    edges = SteeredEdges(buchi)
    return Automaton(edges.names, 0, edges, frozenset(buchi.diagram.names), name, kind="task")


def _name(arc: Arc) -> str:
    if arc.accepting:
        return f"{arc.target}*"
    return str(arc.target)
