"""Boolean functions as binary decision diagrams, so that no work grows with all 2^n label sets."""

import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from operator import and_, or_
from typing import TypeVar

from oxidd.bcdd import BCDDFunction, BCDDManager
from oxidd.util import DDMemoryError

from ruleward._errors import LimitError
from ruleward._limits import limits
from ruleward._spec.logic.dependence import families_of
from ruleward._spec.logic.formula import Formula
from ruleward._spec.logic.labels import Labels
from ruleward._spec.logic.work_limit import WorkLimit

Function = BCDDFunction
Result = TypeVar("Result")

# A manager cannot grow. Most formulas fit the first, and fast growth keeps restarts few.
_FIRST_CAPACITY = 1 << 16
_GROWTH = 32
NODES_PER_STEP = 4  # OxiDD makes about so many nodes in the time of one step of a `WorkLimit`.

# OxiDD otherwise reserves 1 GiB of stack for each manager, which fails under a cap on memory.
os.environ.setdefault("OXIDD_STACK_SIZE", str(64 << 20))


class Space:
    """A manager of binary decision diagrams, whose variables are ordered by first use.

    Attributes:
        capacity: The most nodes that it holds, and the most results that it remembers.
        numbers: The number of each variable, by its key.
        keys: The key of each variable, by its number.
    """

    def __init__(self, capacity: int) -> None:
        self._manager = BCDDManager(capacity, capacity, 1)
        self.capacity = capacity
        self.true = self._manager.true()
        self.false = self._manager.false()
        self.numbers: dict[Hashable, int] = {}
        self.keys: list[Hashable] = []

    def variable(self, key: Hashable) -> Function:
        """Return the variable known by `key`. A proposition is known by its name."""
        if key not in self.numbers:
            self.numbers[key] = self._manager.add_vars(1).start
            self.keys.append(key)
        return self._manager.var(self.numbers[key])

    def all(self, functions: Iterable[Function]) -> Function:
        """Return the conjunction of `functions`."""
        return _in_pairs(and_, [self.true, *functions])

    def any(self, functions: Iterable[Function]) -> Function:
        """Return the disjunction of `functions`."""
        return _in_pairs(or_, [self.false, *functions])

    def connect(self, op: str, parts: Sequence[Function]) -> Function:
        """Apply a Boolean operator or constant of the formula language."""
        match op:
            case "&" | "true":
                return self.all(parts)
            case "|" | "false":
                return self.any(parts)
            case "!":
                return ~parts[0]
            case "->":
                return parts[0].imp(parts[1])
            case _:
                return parts[0].equiv(parts[1])

    def of(self, formula: Formula) -> Function:
        """Return the function of a formula without temporal operators."""
        if formula.op == "atom":
            return self.variable(formula.name)
        return self.connect(formula.op, [self.of(arg) for arg in formula.args])

    def possible(self, function: Function) -> Function:
        """Return `function` without the label sets whose comparisons cannot hold together."""
        for comparisons, possible in families_of(self.keys):
            variables = [self.variable(comparison) for comparison in comparisons]
            function &= self.any(self._exactly(variables, truths) for truths in possible)
        return function

    def can_hold(self, formula: Formula) -> bool:
        """Return whether a possible label set satisfies a formula without temporal operators."""
        return self.possible(self.of(formula)).satisfiable()

    def _exactly(self, variables: Sequence[Function], truths: Sequence[bool]) -> Function:
        pairs = zip(variables, truths, strict=True)
        return self.all(variable if holds else ~variable for variable, holds in pairs)

    def example(self, function: Function) -> Labels:
        """Return a label set for which a satisfiable `function` holds."""
        values = function.pick_cube() or []
        return frozenset(str(key) for key, value in zip(self.keys, values, strict=True) if value)


def _in_pairs(combine: Callable[[Function, Function], Function], parts: list[Function]) -> Function:
    """Combine neighbours, round by round. One at a time, each would rebuild all before it."""
    while len(parts) > 1:
        parts = [*map(combine, parts[::2], parts[1::2]), *parts[len(parts) // 2 * 2 :]]
    return parts[0]


def with_space(work: Callable[[Space], Result], work_limit: WorkLimit | None = None) -> Result:
    """Run `work` in a space of its own, starting again in a larger one if it runs out of nodes.

    An operation of OxiDD's ends early only when its space is full. So under a limit, the space
    is no larger than the steps that are left would fill, and filling it counts as those steps.
    """
    capacity = 0
    while capacity < limits.diagram_nodes:
        paid = limits.diagram_nodes
        if work_limit:
            paid = NODES_PER_STEP * (work_limit.left + 1)
        capacity = min(max(_FIRST_CAPACITY, _GROWTH * capacity), paid, limits.diagram_nodes)
        try:
            return work(Space(max(capacity, 64)))
        except DDMemoryError:
            if work_limit:
                work_limit.spend(1 + capacity // NODES_PER_STEP)
        except RecursionError:
            raise LimitError(
                "The formula has too many propositions: keep to a few hundred."
            ) from None
    raise limits.error(
        "diagram_nodes",
        "The formula's automaton or its guards are too large",
        "Split the formula into several rules, or shorten its bounds",
    )
