"""The immutable form that reward machines and DFAs share, with their states by index."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from ruleward._spec.logic.labels import Labels
from ruleward._spec.machines.building import State
from ruleward._spec.machines.edges import Counters, Edge, Edges, NegativeCounterError, Reward


class Entry(NamedTuple):
    """Where one of several tasks starts, in the machine that joins them."""

    name: str
    state: int
    counters: Counters


@dataclass(frozen=True)
class Automaton:
    """A machine or a DFA at one moment.

    Attributes:
        states: The user's name for each state.
        start: The index of the initial state.
        edges: The edges that leave each state.
        propositions: The names that the guards read.
        name: The formula that it was translated from, or another name, or "".
        counters: The starting value of each counter.
        accepting: The indices of a DFA's accepting states.
        kind: "task" for a reward machine, whose endings DONE and FAIL follow its states. For a
            DFA of ours, whether it accepts the "satisfying" or the "violating" traces.
        entries: The tasks, if it joins several. Then `start` is the first one's, and `counters`
            has the largest starting value of each.
    """

    states: tuple[State, ...]
    start: int
    edges: Edges
    propositions: Labels
    name: str = ""
    counters: Counters = ()
    accepting: frozenset[int] = frozenset()
    kind: Literal["task", "satisfying", "violating"] | None = None
    entries: tuple[Entry, ...] = ()

    @property
    def starts(self) -> tuple[Entry, ...]:
        """Each task's start. A plain machine has one, with no name."""
        return self.entries or (Entry("", self.start, self.counters),)

    def step(self, state: int, counters: Counters, labels: Labels) -> tuple[int, Counters, Reward]:
        """Read one label set; return the next state's index, the next counters and the reward.

        With no matching edge, the machine stays and pays 0. Everything that steps a machine does it
        through this method.
        """
        effect = self.edges.match(state, counters, labels)
        if effect is None:
            return state, counters, 0.0
        kept = [0 if index in effect.reset else value for index, value in enumerate(counters)]
        changed = tuple([value + add for value, add in zip(kept, effect.add, strict=True)])
        if changed and min(changed) < 0:
            edge = next(edge for edge in self.edges.leaving(state) if edge.effect == effect)
            raise NegativeCounterError(
                f"State {self.states[state]!r}, edge {edge.guard!r}: adding {effect.add} to the "
                f"counters {tuple(kept)} would make one negative. Guard the edge with NZ."
            )
        return effect.target, changed, effect.reward

    def all_edges(self) -> list[tuple[int, Edge]]:
        """Return each edge with the index of its source."""
        return [(at, edge) for at in range(len(self.states)) for edge in self.edges.leaving(at)]
