"""The edges of a machine, as the user wrote them or as a formula was translated."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from ruleward._errors import InputError
from ruleward._spec.logic.formula import TRUE, Formula
from ruleward._spec.logic.labels import Labels
from ruleward._spec.logic.transition_diagram import Diagram

RewardFunction = Callable[[Any, Any, Any], float]
Reward = float | RewardFunction
Counters = tuple[int, ...]


class NegativeCounterError(InputError):
    """A step would take a counter below zero."""


class Effect(NamedTuple):
    """What taking an edge does. `target` is the index of a state."""

    target: int
    reward: Reward = 0.0
    add: Counters = ()
    reset: tuple[int, ...] = ()


class Edge(NamedTuple):
    """A guard and its effect. Each counter has a test: "Z" (zero), "NZ" (not zero) or "-"."""

    formula: Formula
    tests: tuple[str, ...]
    effect: Effect

    def admits(self, counters: Counters) -> bool:
        """Return whether the counters pass this edge's tests."""
        pairs = zip(self.tests, counters, strict=True)
        return all(test == "-" or (test == "Z") == (value == 0) for test, value in pairs)

    @property
    def guard(self) -> str:
        """The guard as text, without tests that ask nothing."""
        if set(self.tests) <= {"-"}:
            return str(self.formula)
        tests = f"/ ({', '.join(self.tests)})"
        if self.formula == TRUE:
            return tests
        return f"{self.formula} {tests}"


class Edges(Protocol):
    """The edges of a machine, by the index of their source."""

    def leaving(self, state: int) -> Sequence[Edge]:
        """Return the edges that leave `state`, in the order in which they are tried."""

    def effects(self, state: int) -> Sequence[Effect]:
        """Return what can happen in `state`, which is quicker than writing out the guards."""

    def match(self, state: int, counters: Counters, labels: Labels) -> Effect | None:
        """Return the effect of the first edge that matches, if one does."""


@dataclass(frozen=True)
class EdgeList:
    """Edges as the user wrote them."""

    rows: tuple[tuple[Edge, ...], ...]

    def leaving(self, state: int) -> Sequence[Edge]:
        """Return the edges that leave `state`, in the order in which they are tried."""
        return self.rows[state]

    def effects(self, state: int) -> Sequence[Effect]:
        """Return what can happen in `state`."""
        return [edge.effect for edge in self.rows[state]]

    def match(self, state: int, counters: Counters, labels: Labels) -> Effect | None:
        """Return the effect of the first edge that matches, if one does."""
        for edge in self.rows[state]:
            if edge.formula.holds(labels) and edge.admits(counters):
                return edge.effect
        return None


@dataclass(frozen=True)
class DiagramEdges:
    """The edges of a translated formula. Their guards are written out only when asked for.

    In a `task`, the first state past the diagram's own is success and pays 1, and edges by which
    the machine stays are left out.
    """

    diagram: Diagram
    task: bool = False
    _written: dict[int, tuple[Edge, ...]] = field(default_factory=dict, compare=False, repr=False)

    def leaving(self, state: int) -> Sequence[Edge]:
        """Return the edges that leave `state`. No two of them overlap."""
        if state not in self._written:
            self._written[state] = tuple(
                Edge(formula, (), self._effect(target))
                for target, formula in self.diagram.guards(state, only_possible=True)
                if not (self.task and target == state)
            )
        return self._written[state]

    def effects(self, state: int) -> Sequence[Effect]:
        """Return what can happen in `state`."""
        return [self._effect(~at) for at in self.diagram.below(state) if at < 0]

    def match(self, state: int, counters: Counters, labels: Labels) -> Effect | None:
        """Return the effect of the one edge that matches."""
        return self._effect(self.diagram.successor(state, labels))

    def _effect(self, target: int) -> Effect:
        return Effect(target, float(target == len(self.diagram.roots)))
