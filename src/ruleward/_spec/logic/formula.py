"""The syntax tree of formulas and guards, and how it is written as text."""

import re
from collections.abc import Iterable, Iterator
from enum import Enum
from typing import Any

from ruleward._limits import limits
from ruleward._spec.logic.comparisons import Comparison
from ruleward._spec.logic.labels import Labels, proposition

TEMPORAL = frozenset({"X", "WX", "F", "G", "U", "W", "R"})
_PRECEDENCE = {"<->": 1, "->": 2, "|": 3, "&": 4, "U": 5, "W": 5, "R": 5}
_UNARY_PRECEDENCE = 6
_DEPTH_ADVICE = "Split it into several rules, write F[n..n] for a run of X"
_NAME = re.compile(r"[^\W\d]\w*")
_BOOLEAN_WORD = re.compile(r"(?i:not|and|or|true|false)")
_TEMPORAL_WORD = re.compile(r"(?:WX|[FGX])+|[UWR]|(?i:next|eventually|always|until)")


class Formula:
    """An immutable formula. Combine formulas with ``~``, ``&`` and ``|``.

    `op` is "atom", "true", "false", or an operator as it is written. "&" and "|" take any number
    of `args`. `window` holds the first and last step of a bounded F or G.
    """

    __slots__ = ("_hash", "args", "depth", "name", "op", "window")

    def __init__(
        self,
        op: str,
        args: tuple["Formula", ...] = (),
        name: str = "",
        window: tuple[int, int] | None = None,
    ) -> None:
        self.op = op
        self.args = args
        self.name = name
        self.window = window
        self.depth: int = 1 + max((arg.depth for arg in args), default=0)
        if self.depth > limits.formula_depth:
            raise limits.error("formula_depth", "The formula is nested too deeply", _DEPTH_ADVICE)
        self._hash = hash(self._parts())

    def _parts(self) -> tuple[Any, ...]:
        return self.op, self.args, self.name, self.window

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Formula)
            and self._parts() == other._parts()
            and type(self.name) is type(other.name)  # A comparison is no label in quotes.
        )

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return Formula, self._parts()  # Hashes of strings differ between processes.

    def __deepcopy__(self, memo: object) -> "Formula":
        return self

    def __invert__(self) -> "Formula":
        return Formula("!", (self,))

    def __and__(self, other: "Formula") -> "Formula":
        if not isinstance(other, Formula):
            return NotImplemented
        return join("&", (self, other))

    def __or__(self, other: "Formula") -> "Formula":
        if not isinstance(other, Formula):
            return NotImplemented
        return join("|", (self, other))

    def __bool__(self) -> bool:
        raise TypeError("Combine guards with ~, & and |, not with 'not', 'and' and 'or'.")

    def __str__(self) -> str:
        return write_formula(self, temporal=any(part.op in TEMPORAL for part in self.walk()))

    def __repr__(self) -> str:
        return f"<formula {self}>"

    def walk(self) -> Iterator["Formula"]:
        """Yield this formula and all its parts, from left to right."""
        stack = [self]
        while stack:
            part = stack.pop()
            yield part
            stack.extend(reversed(part.args))

    @property
    def propositions(self) -> Labels:
        """The names that the formula mentions."""
        return frozenset(part.name for part in self.walk() if part.op == "atom")

    def holds(self, labels: Labels) -> bool:
        """Return whether a formula without temporal operators is true at one step.

        Args:
            labels: The names of the propositions that hold. All others are false.
        """
        if self.op == "atom":
            return self.name in labels
        values = [arg.holds(labels) for arg in self.args]
        match self.op:
            case "&" | "true":
                return all(values)
            case "|" | "false":
                return any(values)
            case "!":
                return not values[0]
            case "->":
                return values[1] or not values[0]
            case _:
                return values[0] == values[1]

    def renamed(self, names: dict[str, str]) -> "Formula":
        """Return a copy of the formula with its propositions renamed.

        Args:
            names: The new name for each old one. A proposition that is not listed keeps its name.
        """
        args = tuple([arg.renamed(names) for arg in self.args])
        return Formula(self.op, args, names.get(self.name, self.name), self.window)


class Atom(Formula):
    """The guard that holds when one proposition does. Combine guards with ``~``, ``&`` and ``|``.

    Args:
        name: The proposition: any non-empty string, or an Enum member, which stands for its name.

    >>> print(Atom("bomb") & ~Atom("medic"))
    bomb & !medic
    """

    __slots__ = ()

    def __init__(self, name: str | Enum) -> None:
        super().__init__("atom", name=proposition(name))


TRUE = Formula("true")
FALSE = Formula("false")


def join(op: str, parts: Iterable[Formula]) -> Formula:
    """Return the conjunction ("&") or disjunction ("|") of any number of formulas, flattened."""
    flat: list[Formula] = []
    for part in parts:
        if part.op == op:
            flat += part.args
        else:
            flat.append(part)
    if not flat:
        return TRUE if op == "&" else FALSE
    if len(flat) == 1:
        return flat[0]
    return Formula(op, tuple(flat))


def write_formula(formula: Formula, *, temporal: bool, within: int = 0) -> str:
    """Write a formula that is the operand of an operator of precedence `within`."""
    if isinstance(formula.name, Comparison) and within == _UNARY_PRECEDENCE:
        return f"({formula.name})"
    if formula.op == "atom":
        return write_name(formula.name, temporal=temporal)
    if not formula.args:
        return formula.op
    precedence = _PRECEDENCE.get(formula.op, _UNARY_PRECEDENCE)
    parts = [write_formula(arg, temporal=temporal, within=precedence) for arg in formula.args]
    if precedence == _UNARY_PRECEDENCE:
        window = "[{}..{}]".format(*formula.window) if formula.window else ""
        gap = "" if formula.op == "!" or parts[0].startswith("(") else " "
        return f"{formula.op}{window}{gap}{parts[0]}"
    text = f" {formula.op} ".join(parts)
    # Parentheses go round U, W and R inside any binary operator, where few recall the precedence.
    if within >= precedence or (within and formula.op in TEMPORAL):
        return f"({text})"
    return text


def write_name(name: str, *, temporal: bool) -> str:
    """Write a proposition, in quotes if a guard or a `temporal` formula would misread it."""
    if isinstance(name, Comparison):
        return name.text
    reserved = _BOOLEAN_WORD.fullmatch(name) or (temporal and _TEMPORAL_WORD.fullmatch(name))
    if _NAME.fullmatch(name) and not reserved:
        return name
    return '"' + name.replace("\\", "\\\\").replace('"', '\\"') + '"'
