"""Several tasks as one machine, whose states are numbered one task after another."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate

from ruleward._spec.logic.labels import NO_LABELS, Labels
from ruleward._spec.machines.automaton import Automaton, Entry
from ruleward._spec.machines.edges import Counters, Edge, Effect


class JoinedEdges:
    """The edges of all the `parts`. They share DONE, FAIL and the places of their counters.

    Attributes:
        first_states: The index of each part's first state, and then that of DONE.
    """

    def __init__(self, parts: Sequence[Automaton]) -> None:
        self.parts = tuple(parts)
        self.first_states = tuple(accumulate((len(part.states) for part in parts), initial=0))
        self._width = max(len(part.counters) for part in parts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, JoinedEdges) and self.parts == other.parts

    def __hash__(self) -> int:
        return hash(self.first_states)

    def part_of(self, state: int) -> int:
        """Return the number of the task that has `state`."""
        return bisect_right(self.first_states, state) - 1

    def leaving(self, state: int) -> Sequence[Edge]:
        """Return the edges that leave `state`, in the order in which they are tried."""
        at = self.part_of(state)
        return [
            Edge(formula, tests + ("-",) * (self._width - len(tests)), self._moved(at, effect))
            for formula, tests, effect in self.parts[at].edges.leaving(
                state - self.first_states[at]
            )
        ]

    def effects(self, state: int) -> Sequence[Effect]:
        """Return what can happen in `state`."""
        at = self.part_of(state)
        own = self.parts[at].edges.effects(state - self.first_states[at])
        return [self._moved(at, effect) for effect in own]

    def match(self, state: int, counters: Counters, labels: Labels) -> Effect | None:
        """Return the effect of the first edge that matches, if one does."""
        at = self.part_of(state)
        part = self.parts[at]
        own = state - self.first_states[at], counters[: len(part.counters)]
        effect = part.edges.match(*own, labels)
        if effect is None:
            return None
        return self._moved(at, effect)

    def _moved(self, at: int, effect: Effect) -> Effect:
        ending = effect.target - len(self.parts[at].states)
        if ending < 0:
            target = self.first_states[at] + effect.target
        else:
            target = self.first_states[-1] + ending
        return effect._replace(target=target, add=self.padded(effect.add))

    def padded(self, counters: Counters) -> Counters:
        """Return one task's counters, with 0 for those that only others have."""
        return counters + (0,) * (self._width - len(counters))


def joined(tasks: Mapping[str, Automaton]) -> Automaton:
    """Return the machine of which each episode runs one of the named `tasks`."""
    edges = JoinedEdges(list(tasks.values()))
    entries = tuple(
        Entry(name, first + task.start, edges.padded(task.counters))
        for (name, task), first in zip(tasks.items(), edges.first_states, strict=False)
    )
    return Automaton(
        tuple(f"{name}: {state}" for name, task in tasks.items() for state in task.states),
        entries[0].state,
        edges,
        NO_LABELS.union(*(task.propositions for task in tasks.values())),
        counters=tuple(map(max, zip(*(entry.counters for entry in entries), strict=True))),
        kind="task",
        entries=entries,
    )
