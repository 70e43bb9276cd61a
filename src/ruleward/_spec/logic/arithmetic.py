"""The arithmetic on each side of a comparison: its syntax tree, its text and its value."""

import operator
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

Subscript = int | str
Evaluator = Callable[[Any, Any], Any]
"""Gives a number from an observation and an `info`."""

WORD = re.compile(r"[^\W\d]\w*")
OPERATOR_WORD = re.compile(
    r"(?:WX|[FGX])+|[UWR]|(?i:next|eventually|always|until|not|and|or|true|false)"
)
_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, "negative": 3}


@dataclass(frozen=True)
class Number:
    """A constant."""

    value: float

    def __str__(self) -> str:
        return repr(self.value).removesuffix(".0")


@dataclass(frozen=True)
class Quantity:
    """A name, with any subscripts: ``speed`` or ``obs["at"][0]``."""

    name: str
    subscripts: tuple[Subscript, ...] = ()

    def __str__(self) -> str:
        text = self.name
        if not WORD.fullmatch(text) or OPERATOR_WORD.fullmatch(text):
            text = f'"{text}"'
        return text + "".join(f"[{subscript!r}]" for subscript in self.subscripts)


@dataclass(frozen=True)
class Operation:
    """One of `OPERATIONS`, applied to its operands."""

    op: str
    operands: tuple["Expression", ...]

    def __str__(self) -> str:
        if self.op not in _PRECEDENCE:
            return f"{self.op}({', '.join(map(str, self.operands))})"
        precedence = _PRECEDENCE[self.op]
        # Rounding makes even a + (b + c) differ from a + b + c, so those parentheses stay.
        last = _as_operand(self.operands[-1], precedence + 1)
        if self.op == "negative":
            return f"-{last}"
        return f"{_as_operand(self.operands[0], precedence)} {self.op} {last}"


Expression = Number | Quantity | Operation


def _as_operand(expression: Expression, least: int) -> str:
    """Write an operand, in parentheses if its precedence is below `least`."""
    if isinstance(expression, Operation) and _PRECEDENCE.get(expression.op, least) < least:
        return f"({expression})"
    return str(expression)


def _divide(dividend: Any, divisor: Any) -> Any:
    """Divide as IEEE 754 says, whatever the types: by 0, the result is infinite or NaN."""
    with np.errstate(all="ignore"):
        try:
            return dividend / divisor
        except ZeroDivisionError:
            return float(np.float64(dividend) / divisor)


def _of_many(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    """Extend one of NumPy's functions of two numbers, which pass a NaN on as Python's do not."""

    def extended(result: Any, *others: Any) -> Any:
        for other in others:
            plain = type(result) is float and type(other) is float
            result = function(result, other)
            if plain:  # NumPy's float64 would widen a float32 that it meets, unlike Python's.
                result = float(result)
        return result

    return extended


OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divide,
    "negative": operator.neg,
    "abs": abs,
    "min": _of_many(np.minimum),
    "max": _of_many(np.maximum),
    "hypot": _of_many(np.hypot),
}


def quantities_in(expression: Expression) -> Iterator[Quantity]:
    """Yield the quantities that an expression reads, from left to right."""
    if isinstance(expression, Quantity):
        yield expression
    elif isinstance(expression, Operation):
        for operand in expression.operands:
            yield from quantities_in(operand)


def constant_value(expression: Expression) -> float | None:
    """Return the value of an expression, or None if it reads a quantity."""
    if isinstance(expression, Quantity):
        return None
    if isinstance(expression, Number):
        return expression.value
    values = [constant_value(operand) for operand in expression.operands]
    if None in values:
        return None
    return float(OPERATIONS[expression.op](*values))


def evaluator(expression: Expression, reader: Callable[[Quantity], Evaluator]) -> Evaluator:
    """Return the function that works out an expression. It never branches on a value.

    Constants are Python's floats, so NumPy rounds them to float32 where they meet one.

    Args:
        expression: What to work out.
        reader: Gives the function that reads a quantity.
    """
    if isinstance(expression, Quantity):
        return reader(expression)
    constant = constant_value(expression)
    if constant is not None:
        return lambda obs, info: constant
    assert isinstance(expression, Operation)
    operation = OPERATIONS[expression.op]
    operands = [evaluator(operand, reader) for operand in expression.operands]
    first = operands[0]
    last = operands[-1]
    if len(operands) == 1:
        return lambda obs, info: operation(first(obs, info))
    if len(operands) == 2:
        return lambda obs, info: operation(first(obs, info), last(obs, info))
    return lambda obs, info: operation(*[operand(obs, info) for operand in operands])
