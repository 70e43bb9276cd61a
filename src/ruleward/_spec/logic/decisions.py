"""Functions from label sets to any values, as multi-terminal decision diagrams in one store."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from ruleward._errors import LimitError
from ruleward._spec.logic.transition_diagram import Diagram, Node
from ruleward._spec.logic.work_limit import WorkLimit

_MOST_NAMES = 400  # Operations recurse once for each, and Python's stack holds 1,000 calls.

Decision = int
"""A function: the index of a node, or ``~k`` for the constant function with value number k."""


class Decisions:
    """A store in which equal functions are equal numbers. It also counts the work that is done.

    Args:
        names: The propositions, in the order in which they are tested.
        work_limit: Counts the work. By default the store has one of its own.

    Attributes:
        nodes: The decisions, each after its children.
    """

    def __init__(self, names: Sequence[str], work_limit: WorkLimit | None = None) -> None:
        if len(names) > _MOST_NAMES:
            raise LimitError(f"The formula has too many propositions: keep to {_MOST_NAMES}.")
        self.names = tuple(names)
        self.nodes = list[Node]()
        self._places = {name: place for place, name in enumerate(names)}
        self._values: list[Any] = []
        self._constants: dict[Hashable, Decision] = {}
        self._numbers: dict[Node, Decision] = {}
        self.spend = (work_limit or WorkLimit("Move the safety parts into rules=")).spend

    def constant(self, value: Hashable) -> Decision:
        """Return the function that has one value."""
        if value not in self._constants:
            self._constants[value] = ~len(self._values)
            self._values.append(value)
        return self._constants[value]

    def value(self, constant: Decision) -> Any:
        """Return the value of a constant function."""
        return self._values[~constant]

    def test(self, name: str, absent: Hashable, present: Hashable) -> Decision:
        """Return the function that depends on one proposition."""
        return self._node(self._places[name], self.constant(absent), self.constant(present))

    def copy_of(self, diagram: Diagram, values: Sequence[Hashable]) -> list[Decision]:
        """Return the function of each state of a diagram, in which state s is ``values[s]``."""
        self.spend(len(diagram.nodes) + len(values))
        new = [0] * len(diagram.nodes) + [*map(self.constant, reversed(values))]
        for at, (place, low, high) in enumerate(diagram.nodes):
            new[at] = self._node(place, new[low], new[high])
        return [new[root] for root in diagram.roots]

    def mapper(self, change: Callable[[Any], Hashable]) -> Callable[[Decision], Decision]:
        """Return what applies `change` to each value of a function. It remembers its results."""
        combine = self.combiner(lambda value, _: change(value))
        nothing = self.constant(None)
        return lambda decision: combine(decision, nothing)

    def combiner(
        self, merge: Callable[[Any, Any], Hashable]
    ) -> Callable[[Decision, Decision], Decision]:
        """Return what merges two functions value by value: Bryant's (1986) apply."""
        known: dict[tuple[Decision, Decision], Decision] = {}
        nodes = self.nodes
        last = len(self.names)

        def combine(left: Decision, right: Decision) -> Decision:
            found = known.get((left, right))
            if found is None:
                self.spend(1)
                if left < 0 and right < 0:
                    found = self.constant(merge(self.value(left), self.value(right)))
                else:
                    a = nodes[left] if left >= 0 else (last, left, left)
                    b = nodes[right] if right >= 0 else (last, right, right)
                    top = min(a[0], b[0])
                    _, left_low, left_high = a if a[0] == top else (top, left, left)
                    _, right_low, right_high = b if b[0] == top else (top, right, right)
                    low = combine(left_low, right_low)
                    high = combine(left_high, right_high)
                    found = self._node(top, low, high)
                known[left, right] = found
            return found

        return combine

    def values(self, decision: Decision) -> list[Any]:
        """Return the distinct values that a function takes."""
        met = [decision]
        seen = {decision}
        for at in met:
            if at < 0:  # A leaf has no children.
                continue
            for child in self.nodes[at][1:]:
                if child not in seen:
                    seen.add(child)
                    met.append(child)
        self.spend(len(met) // 4)  # A visit costs far less than a step of `combiner`.
        return [self.value(at) for at in met if at < 0]

    def _node(self, place: int, low: Decision, high: Decision) -> Decision:
        if low == high:
            return low
        node = place, low, high
        number = self._numbers.setdefault(node, len(self.nodes))
        if number == len(self.nodes):
            self.nodes.append(node)
        return number
