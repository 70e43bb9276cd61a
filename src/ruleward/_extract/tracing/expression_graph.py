"""A graph of expressions, in which equal ones are one node.

A node is a number or a truth. Every number is a float64: an integer is a whole one, and a float32
is rounded by "single" after each operation. For + - * / and sqrt that gives float32's very result,
since a float64 has more than twice as many digits (Figueroa, 1995).
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

_DEEPEST_JOIN = 250  # Well within Python's limit on recursion.
_MOST_JOINS = 500_000


class Node:
    """An operation on earlier nodes, or a leaf with a `value`: a constant, or an input's index."""

    __slots__ = ("args", "number", "op", "value")

    def __init__(self, op: str, args: tuple["Node", ...], value: Any, number: int) -> None:
        self.op = op
        self.args = args
        self.value = value
        self.number = number


class Range(NamedTuple):
    """Closed bounds on a number, unless it is NaN."""

    low: float = -math.inf
    high: float = math.inf


class Graph:
    """Makes nodes.

    Attributes:
        exact: False once an operation has been made whose last digit may differ from Python's.
        ranges: Bounds that hold on every path.
    """

    def __init__(self) -> None:
        self._nodes: dict[Any, Node] = {}
        self._joins: dict[tuple[Node, Node, Node], Node] = {}
        self.exact = True
        self.ranges: dict[Node, Range] = {}
        self.true = self.leaf("truth", True)
        self.false = self.leaf("truth", False)
        self.zero = self.constant(0.0)
        self.one = self.constant(1.0)

    def leaf(self, op: str, value: Any) -> Node:
        """Return a constant or an input."""
        key = op, repr(value)  # 0.0 and -0.0 are equal, but not the same.
        if key not in self._nodes:
            self._nodes[key] = Node(op, (), value, len(self._nodes))
        return self._nodes[key]

    def constant(self, value: Any) -> Node:
        """Return a number."""
        return self.leaf("constant", float(value))

    def make(self, op: str, *args: Node) -> Node:
        """Return an operation."""
        key = op, args
        node = self._nodes.get(key)
        if node is None:
            node = self._nodes[key] = Node(op, args, None, len(self._nodes))
        return node

    def select(self, condition: Node, yes: Node, no: Node) -> Node:
        """Return `yes` where `condition` holds, and `no` elsewhere."""
        if yes is no or condition is self.true:
            return yes
        if condition is self.false:
            return no
        if yes is self.true and no is self.false:
            return condition
        return self.make("select", condition, yes, no)

    def either(self, truths: Iterable[Node]) -> Node:
        """Return the disjunction."""
        result = self.false
        for truth in truths:
            result = self.select(truth, self.true, result)
        return result

    def join(self, condition: Node, yes: Node, no: Node, depth: int = 0) -> Node:
        """Return what `select` does, for the results of two paths.

        The code after an `if` runs on both paths. It is computed once, since choosing between f(a)
        and f(b) is f of the choice between a and b.
        """
        if yes is no:
            return yes
        key = condition, yes, no
        if key not in self._joins:
            affordable = depth < _DEEPEST_JOIN and len(self._joins) < _MOST_JOINS
            if yes.args and yes.op == no.op and affordable:
                args = []
                for one, other in zip(yes.args, no.args, strict=True):
                    args.append(self.join(condition, one, other, depth + 1))
                self._joins[key] = self.make(yes.op, *args)
            else:
                self._joins[key] = self.select(condition, yes, no)
        return self._joins[key]


def needed_for(results: Iterable[Node]) -> list[Node]:
    """Return the nodes on which `results` depend, each after its arguments."""
    found = set(results)
    waiting = list(found)
    while waiting:
        for arg in waiting.pop().args:
            if arg not in found:
                found.add(arg)
                waiting.append(arg)
    return sorted(found, key=lambda node: node.number)
