"""Comparisons of numbers, which are propositions, and how they are found in a formula's text."""

import math
import operator
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple, Self

from ruleward._errors import InputError
from ruleward._spec.logic.arithmetic import (
    OPERATOR_WORD,
    WORD,
    Expression,
    Number,
    Operation,
    Quantity,
    Subscript,
    constant_value,
    quantities_in,
)

RELATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
SYNTAX = (
    "A comparison is like 'abs(x - 1) < 2.5'. It has <, <=, >, >=, == or != between numbers, "
    "names, + - * /, abs, min, max and hypot. For anything else, name a function in `variables`."
)

# The arrows and the other signs of logic are no relations, and hold no minus or division.
RELATION = re.compile(r"<=(?!>)|>=|==|!=|[≤≥≠]|<(?!--?>|=?>)|(?<![-=<])>|(?<!<)=(?!>)")
_RESPELT = {"≤": "<=", "≥": ">=", "≠": "!=", "=": "=="}
_PLUS_OR_MINUS = re.compile(r"\+|-(?!-?>)")
_TIMES_OR_OVER = re.compile(r"\*|/(?!\\)")
_NUMBER = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?![\w.])")
_INDEX = re.compile(r"-?[0-9]{1,18}\b")
_KEY = re.compile(r"""'[\w ./:-]+'|"[\w ./:-]+\"""")
_FUNCTION = re.compile(r"(?:abs|min|max|hypot)(?=\s*\()")
_OPEN = re.compile(r"\(")
_CLOSE = re.compile(r"\)")
_OPEN_SUBSCRIPT = re.compile(r"\[(?!\])")
_CLOSE_SUBSCRIPT = re.compile(r"\]")
_COMMA = re.compile(",")
_SPACE = re.compile(r"\s*")
# One token of a formula, as far as that matters here. The bounds of an operator are part of it.
_SKIPPED = re.compile(
    r'"(?:[^"\\]|\\[\s\S])+"'
    r"|(?:(?:WX|[FGX]){1,999}\b|(?i:next|eventually|always)\b|\[\]|<>|[□◻☐◇◊⋄♢○◯Ⓧ])"
    r"\s*(?:\[[\s0-9.:!]+\]|(?:<=?|≤)\s*[0-9]+\b)"
    r"|[\w.]+|<?--?>|[\s\S]"
)
_INFIX_WORD = re.compile(r"[MV]|(?i:xor)")
_MOST_TERMS = 100  # On one side. It keeps every recursion over an expression shallow.
_EXACT_INTEGERS = 2**53


class Comparison(str):
    """The name of a proposition that compares two numbers: its text, in one standard spelling.

    Only its class tells it from a label in quotes that is spelt the same, which the world reports.
    """

    left: Expression
    relation: str
    right: Expression

    def __new__(cls, left: Expression, relation: str, right: Expression) -> Self:
        """Write the text, and keep the parts."""
        name = super().__new__(cls, f"{left} {relation} {right}")
        name.left = left
        name.relation = relation
        name.right = right
        return name

    def __reduce__(self) -> tuple[Any, ...]:
        return parse_comparison, (self.text,)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @property
    def text(self) -> str:
        """The name as a plain string, which is how label sets hold it."""
        return str(self)

    @property
    def quantities(self) -> list[Quantity]:
        """What the two sides read."""
        return [*quantities_in(self.left), *quantities_in(self.right)]


def comparisons_among(names: Iterable[object]) -> list[Comparison]:
    """Return those propositions that are comparisons, in order and once each."""
    return sorted({name for name in names if isinstance(name, Comparison)})


def parse_comparison(text: str) -> Comparison:
    """Return the one comparison that `text` spells.

    >>> parse_comparison("abs( x )<=2.50")
    'abs(x) <= 2.5'
    """
    found = _chain_at(text, 0)
    if found is None or len(found.comparisons) > 1 or text[found.end :].strip():
        raise InputError(f"Cannot read the comparison {text!r:.80}. {SYNTAX}")
    return found.comparisons[0]


class Chain(NamedTuple):
    """A stretch of text such as ``0 < x < 3``, and the comparisons that must all hold."""

    start: int
    end: int
    comparisons: list[Comparison]


def chains_in(text: str) -> Iterator[Chain]:
    """Yield the comparisons in a formula or a guard, from left to right."""
    if not RELATION.search(text):
        return
    at = 0
    after_operand = False
    while at < len(text):
        token = _SKIPPED.match(text, at)
        assert token is not None
        if token[0].isspace():
            at = token.end()
            continue
        if text.startswith("**", at):
            raise InputError(f"Cannot read {text!r:.80}: there are no powers. {SYNTAX}")
        # These words are operators after an operand, and names elsewhere.
        is_infix = after_operand and _INFIX_WORD.fullmatch(token[0])
        found = None
        if not is_infix:
            found = _chain_at(text, at)
        if found is not None:
            yield found
            at = found.end
            after_operand = True
        else:
            at = token.end()
            is_name = WORD.fullmatch(token[0]) and not OPERATOR_WORD.fullmatch(token[0])
            after_operand = not is_infix and bool(is_name or token[0][-1] in ')"')


class _NoComparisonError(Exception):
    """The text does not go on as a comparison would."""


def _chain_at(text: str, start: int) -> Chain | None:
    """Return the comparisons that begin at `start`, if any do."""
    if text.startswith("- ", start):  # In "F - x < 3", F is more likely a name than an operator.
        return None
    reader = _Reader(text, start)
    relations = []
    try:
        sides = [reader.side()]
        while reader.sees(RELATION):
            sign = reader.take(RELATION)
            relations.append(_RESPELT.get(sign, sign))
            sides.append(reader.side())
    except _NoComparisonError:
        return None
    comparisons = [
        Comparison(left, relation, right)
        for (left, right), relation in zip(pairwise(sides), relations, strict=True)
    ]
    if not comparisons or not all(each.quantities for each in comparisons):
        return None
    for side in sides:
        constant = constant_value(side)
        if constant is not None and math.isnan(constant):
            raise InputError(f"{side} is NaN, which cannot be compared.")
    return Chain(start, reader.at, comparisons)


class _Reader:
    """Reads arithmetic by recursive descent.

    Attributes:
        at: The end of the last token that was taken.
    """

    def __init__(self, text: str, start: int) -> None:
        self._text = text
        self._terms = 0
        self.at = start

    def sees(self, token: re.Pattern[str]) -> re.Match[str] | None:
        """Return the next token, if it is of this kind."""
        space = _SPACE.match(self._text, self.at)
        assert space is not None
        return token.match(self._text, space.end())

    def take(self, token: re.Pattern[str]) -> str:
        """Move past the next token, which must be of this kind, and return it."""
        found = self.sees(token)
        if found is None:
            raise _NoComparisonError
        self.at = found.end()
        return found[0]

    def side(self) -> Expression:
        """Read one side of a comparison."""
        self._terms = 0
        return self._sum()

    def _sum(self) -> Expression:
        result = self._product()
        while self.sees(_PLUS_OR_MINUS):
            op = self.take(_PLUS_OR_MINUS)
            result = Operation(op, (result, self._product()))
        return result

    def _product(self) -> Expression:
        result = self._term()
        while self.sees(_TIMES_OR_OVER):
            op = self.take(_TIMES_OR_OVER)
            result = Operation(op, (result, self._term()))
        return result

    def _term(self) -> Expression:
        self._terms += 1
        if self._terms > _MOST_TERMS:
            raise _NoComparisonError
        if self.sees(_PLUS_OR_MINUS):
            if self.take(_PLUS_OR_MINUS) == "+":
                return self._term()
            return Operation("negative", (self._term(),))
        if self.sees(_NUMBER):
            return _number(self.take(_NUMBER))
        if self.sees(_FUNCTION):
            return self._call()
        if self.sees(_OPEN):
            self.take(_OPEN)
            inner = self._sum()
            self.take(_CLOSE)
            return inner
        return Quantity(self._name(), self._subscripts())

    def _call(self) -> Expression:
        function = self.take(_FUNCTION)
        self.take(_OPEN)
        operands = [self._sum()]
        while self.sees(_COMMA):
            self.take(_COMMA)
            operands.append(self._sum())
        self.take(_CLOSE)
        if (function == "abs") != (len(operands) == 1):
            raise InputError("abs takes one number, and min, max and hypot take two or more.")
        return Operation(function, tuple(operands))

    def _name(self) -> str:
        if self.sees(_KEY):
            return self.take(_KEY)[1:-1]
        name = self.take(WORD)
        if OPERATOR_WORD.fullmatch(name):
            raise _NoComparisonError
        return name

    def _subscripts(self) -> tuple[Subscript, ...]:
        subscripts = []
        while self.sees(_OPEN_SUBSCRIPT):
            self.take(_OPEN_SUBSCRIPT)
            subscripts.append(self._subscript())
            while self.sees(_COMMA):
                self.take(_COMMA)
                subscripts.append(self._subscript())
            self.take(_CLOSE_SUBSCRIPT)
        return tuple(subscripts)

    def _subscript(self) -> Subscript:
        if self.sees(_KEY):
            return self.take(_KEY)[1:-1]
        return int(self.take(_INDEX))


def _number(text: str) -> Number:
    value = float(text)
    if math.isinf(value) or (text.isdigit() and value >= _EXACT_INTEGERS):
        raise InputError(f"The number {text:.40} is too large to compare exactly.")
    return Number(value)
