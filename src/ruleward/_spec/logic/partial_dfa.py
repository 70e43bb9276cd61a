"""Deterministic automata under construction, and their products."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from ruleward._limits import limits
from ruleward._spec.logic.transition_diagram import Diagram, UniqueTable
from ruleward._spec.logic.work_limit import WorkLimit

WAY_OUT = "Split it into several rules, or shorten its bounds"
_BATCH = 64  # Counting each step on its own would take a fifth of the time.


class Dfa(NamedTuple):
    """A complete DFA that starts in state 0.

    Attributes:
        diagram: Its transitions.
        accepting: For each state, whether a finite trace that ends there satisfies the formula. On
            infinite traces, whether some continuation still can.
    """

    diagram: Diagram
    accepting: Sequence[bool]

    def sink(self, accepting: bool) -> int | None:
        """Return the state of a minimal DFA that accepts everything, or else nothing, if any."""
        roots = enumerate(self.diagram.roots)
        return next((s for s, root in roots if root == ~s and self.accepting[s] == accepting), None)

    def minimised(self, work_limit: WorkLimit) -> "Dfa":
        """Return the minimal DFA. Its states come in the order of their first equivalents here."""
        diagram, kept = self.diagram.quotient(self.accepting, 0, work_limit)
        return Dfa(diagram, [self.accepting[state] for state in kept])

    def pruned(self, work_limit: WorkLimit) -> "Dfa":
        """Return the DFA that rejects as soon as every infinite continuation comes to reject."""
        nodes = self.diagram.nodes
        roots = self.diagram.roots
        alive = list(self.accepting)
        while True:
            work_limit.spend(1 + len(nodes) // 8)
            hopeful = [False] * len(nodes) + alive[::-1]  # So that ~state is an index too.
            for at, (_, low, high) in enumerate(nodes):
                hopeful[at] = hopeful[low] or hopeful[high]
            still = [was and hopeful[root] for was, root in zip(alive, roots, strict=True)]
            if still == alive:
                return Dfa(self.diagram, alive)
            alive = still


class States:
    """Numbers states in the order in which they are found.

    Attributes:
        found: What stands for each state. It grows while a search goes through it.
    """

    def __init__(self) -> None:
        self.found: list[Any] = []
        self._numbers: dict[Hashable, int] = {}

    def number(self, state: Hashable) -> int:
        """Return the number of a state, which may be new."""
        number = self._numbers.setdefault(state, len(self.found))
        if number == len(self.found):
            if number == limits.automaton_states:
                cause = "The formula's automaton has too many states"
                raise limits.error("automaton_states", cause, WAY_OUT)
            self.found.append(state)
        return number


def product(first: Dfa, second: Dfa, work_limit: WorkLimit, *, both: bool) -> Dfa:
    """Return the DFA that accepts where `both` do, or else where either does.

    This is Bryant's (1986) apply, with a pair of states at each leaf.
    """
    lefts = first.diagram.nodes
    rights = second.diagram.nodes
    # Once one part is in such a state, the other no longer matters.
    left_end, right_end = (
        None if sink is None else ~sink for sink in (first.sink(not both), second.sink(not both))
    )
    states = States()
    table = UniqueTable()
    last = len(first.diagram.names)
    known: dict[tuple[int, int], int] = {}

    def apply(left: int, right: int) -> int:
        if left == left_end or right == right_end:
            return ~states.number(None)
        found = known.get((left, right))
        if found is not None:
            return found
        if left < 0 and right < 0:
            return ~states.number((~left, ~right))
        top, left_low, left_high = lefts[left] if left >= 0 else (last, left, left)
        other, right_low, right_high = rights[right] if right >= 0 else (last, right, right)
        if top < other:
            right_low = right_high = right
        elif other < top:
            top = other
            left_low = left
            left_high = left
        low = apply(left_low, right_low)
        high = apply(left_high, right_high)
        found = known[left, right] = table.decide(top, low, high)
        if not len(known) % _BATCH:
            work_limit.spend(_BATCH)
            if len(known) > limits.diagram_nodes:
                raise limits.error("diagram_nodes", "The formula's automaton is too large", WAY_OUT)
        return found

    apply(~0, ~0)
    roots = []
    for state, pair in enumerate(states.found):
        if pair:
            roots.append(apply(first.diagram.roots[pair[0]], second.diagram.roots[pair[1]]))
        else:  # The sink leads to itself.
            roots.append(~state)
    work_limit.spend(len(known) % _BATCH + len(roots))
    known.clear()
    join = all if both else any
    accepting = [
        join((first.accepting[pair[0]], second.accepting[pair[1]])) if pair else not both
        for pair in states.found
    ]
    return Dfa(Diagram(first.diagram.names, tuple(table.numbers), tuple(roots)), accepting)
