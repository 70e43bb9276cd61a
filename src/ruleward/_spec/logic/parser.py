"""The grammars of formulas and of guards.

Every spelling is reduced here to the few operators of `Formula`, so no translator knows of them.
"""

# ruff: noqa: RUF001 (the signs of logic are meant, though some look like letters)

import re
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any, NamedTuple

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedInput, UnexpectedToken

from ruleward._errors import InputError
from ruleward._limits import limits
from ruleward._spec.logic.comparisons import RELATION, SYNTAX, Chain, chains_in
from ruleward._spec.logic.formula import FALSE, TRUE, Atom, Formula, join

_KEPT = 256  # How many parsed formulas are kept.
_SHORT = 1_000  # The characters of the longest.

# XOR and LETTER_INFIX are operators only after an operand, where no name can stand. Elsewhere they
# are names, as they were before they became operators. xor binds as in Spot, C and Python.
_BOOLEAN = r"""
?iff: implies | iff _IFF implies
?implies: any | any _IMPLIES implies
?any: xor (_OR xor)*
?xor: all | xor (XOR | XOR_SIGN) all
?all: binary (_AND binary)*
?primary: (NAME | XOR) -> name | QUOTED -> quoted | BARRED -> barred
    | TRUE -> true | FALSE -> false | _OPEN iff _CLOSE | CHAIN -> chain
negation: _NOT unary

_IFF.2: /<--?>|<=>|[↔⟷⇔⟺]/
_IMPLIES.2: /--?>|=>|[→⟶⇒⟹]/
_OR.2: /\|\|?|\\\/|∨|(?i:or)\b/
XOR.2: /(?i:xor)\b/
XOR_SIGN: /[⊕⊻^]/
_AND.2: /&&?|\/\\|∧|(?i:and)\b/
_NOT.2: /[!~¬]|(?i:not)\b/
TRUE.2: /(?:1|(?i:true))\b|⊤/
FALSE.2: /(?:0|(?i:false))\b|⊥/
BARRED.3: /[^\W\d]\u0305/
_OPEN: "("
_CLOSE: ")"
NAME: /[^\W\d]\w*/
QUOTED: /"(?:[^"\\]|\\[\s\S])+"/
CHAIN: /\ue000\ue001*/
%ignore /[\s\ufeff]+/
"""

# Glued operators are looked for only so far ahead, or a long run would take quadratic time.
_FORMULA = r"""
?start: iff
?binary: unary | unary (INFIX | LETTER_INFIX) binary
?unary: primary | LETTER_INFIX -> name | negation | (PREFIX | SIGN) [WINDOW] unary -> prefixed

PREFIX.2: /X\[!\]|(?:WX|[FGX])(?=(?:WX|[FGX]){0,999}\b)|(?i:next|eventually|always)\b/
SIGN: /\[\]|<>|[□◻☐◇◊⋄♢○◯Ⓧ]/
INFIX.2: /(?:[UWR]|(?i:until))\b/
LETTER_INFIX.2: /[MV]\b/
WINDOW: /\[\s*[0-9]{1,18}\s*(?:(?:\.\.|:)\s*[0-9]{1,18}\s*|!\s*)?\]|(?:<=?|≤)\s*[0-9]{1,18}\b/
"""

_GUARD = r"""
start: [iff] [tests]
tests: "/" _OPEN (test ("," test)* ","?)? _CLOSE
test: NAME | DASH
?binary: unary
?unary: primary | negation

DASH: "-"
"""

_SPELLINGS = {
    "X": ("X[!]", "next", "○", "◯", "Ⓧ"),
    "F": ("eventually", "<>", "◇", "◊", "⋄", "♢"),
    "G": ("always", "[]", "□", "◻", "☐"),
    "U": ("until",),
    "R": ("V",),
}
_WORDS = {word.lower(): op for op, words in _SPELLINGS.items() for word in words}
_TESTS = ("Z", "NZ", "-")
_SHOWN = 60  # The characters quoted on each side of a syntax error.

_BOUNDS_HINT = "Bounds are written F[1..10], G[0..3], F<=10 or X[2], on F, G and X only."
_PAST_HINT = (
    "There are no past operators. Say it forwards: 'a only once b has held' is '!a W b', and "
    "'a only just after b' is 'G[0..0] !a & G(X a -> b)'. Or keep the memory in a DFA or a "
    "RewardMachine."
)
_POWER = "there are no powers, so write x * x. For 'exclusive or' beside a comparison, write xor"
_PAST_PREFIX = re.compile(r"\b(?:[FGX]*[YZHOP]|(?i:once|historically|yesterday|previous(ly)?))\s*$")
_PAST_INFIX = re.compile(r"(?:[ST]|(?i:since))\b")
_MISPLACED_BOUND = re.compile(r"\b[FGXUWRM]+\s*(?:[<>=!]=|[<>=≤≥≠])\s*-?[\w.]+")
_COUNTER_TESTS = re.compile(r"/\s*\((?:\s*(?:(?i:N?Z)\b|[-,]))*\s*\)\s*$")
# Parentheses group both formulas and arithmetic, which one token of look-ahead cannot tell apart.
# So comparisons are read first, and the grammar sees each as a run of these private characters.
_CHAIN_START = "\ue000"
_CHAIN_REST = "\ue001"
_ARITHMETIC = frozenset("+*%.")


class Guard(NamedTuple):
    """What an edge asks of the labels and, if `tests` is not None, of each counter."""

    formula: Formula
    tests: tuple[str, ...] | None


class _MisplacedError(Exception):
    """A token that the grammar admits and the language does not; holds it and the reason."""


class _Builder(Transformer[Token, Any]):
    """Builds the syntax tree. Lark calls the method that is named after each rule."""

    def name(self, parts: list[Token]) -> Formula:
        return Atom(parts[0].value)

    def quoted(self, parts: list[Token]) -> Formula:
        return Atom(re.sub(r"\\([\s\S])", r"\1", parts[0][1:-1]))

    def barred(self, parts: list[Token]) -> Formula:
        return ~Atom(parts[0][0])  # Spot's UTF-8 style negates a letter with an overline.

    def chain(self, parts: list[Token]) -> Formula:
        return Formula("chain", name=str(parts[0].start_pos))  # `_with_chains` replaces it.

    def true(self, _: list[Token]) -> Formula:
        return TRUE

    def false(self, _: list[Token]) -> Formula:
        return FALSE

    def negation(self, parts: list[Formula]) -> Formula:
        return ~parts[0]

    def all(self, parts: list[Formula]) -> Formula:
        return join("&", parts)

    def any(self, parts: list[Formula]) -> Formula:
        return join("|", parts)

    def xor(self, parts: list[Any]) -> Formula:
        return ~Formula("<->", (parts[0], parts[2]))

    def implies(self, parts: list[Formula]) -> Formula:
        return Formula("->", tuple(parts))

    def iff(self, parts: list[Formula]) -> Formula:
        return Formula("<->", tuple(parts))

    def binary(self, parts: list[Any]) -> Formula:
        left, op, right = parts
        if op == "M":  # Not "b U (a & b)", which would double in size with each nesting.
            return ~Formula("W", (~left, ~right))
        return Formula(_WORDS.get(op.lower(), op.value), (left, right))

    def prefixed(self, parts: list[Any]) -> Formula:
        token, window, operand = parts
        op = _WORDS.get(token.lower(), token.value)
        if window is None:
            return Formula(op, (operand,))
        bounds = [int(bound) for bound in re.findall("[0-9]+", window)]
        if op in ("X", "WX"):
            if len(bounds) > 1 or window[0] != "[":
                raise _MisplacedError(window, "only F and G take bounds; X takes a count, X[2]")
            repeated: Formula = operand
            for _ in range(bounds[0]):  # The limit on depth ends a long run.
                repeated = Formula("X" if "!" in window else op, (repeated,))
            return repeated
        if "!" in window:
            raise _MisplacedError(window, "only X takes a '!'")
        first = bounds[0] if window[0] == "[" else 0
        last = bounds[-1]
        if window[0] == "<" and "=" not in window:
            last -= 1
        if first > last:
            raise _MisplacedError(window, "the first bound is above the second")
        return Formula(op, (operand,), window=(first, last))

    def test(self, parts: list[Token]) -> str:
        if parts[0].upper() not in _TESTS:
            raise _MisplacedError(parts[0], "a counter's test is Z, NZ or -")
        return parts[0].upper()

    def tests(self, parts: list[str]) -> tuple[str, ...]:
        return tuple(parts)

    def start(self, parts: list[Any]) -> Guard:
        return Guard(TRUE if parts[0] is None else parts[0], parts[1])


@cache
def _parser(grammar: str) -> Lark:
    # The basic lexer keeps a keyword a keyword wherever it stands.
    return Lark(grammar + _BOOLEAN, parser="lalr", lexer="basic", transformer=_Builder())


def parse_formula(text: str) -> Formula:
    """Return the temporal formula that `text` spells.

    >>> print(parse_formula("always (not a or XF[1:3] b)"))
    G(!a | X F[1..3] b)
    """
    if type(text) is str and len(text) <= _SHORT:
        return _kept_formula(text, limits.formula_length, limits.formula_depth)
    return _formula(text)


@lru_cache(_KEPT)
def _kept_formula(text: str, *limits_in_force: int) -> Formula:
    """Parse a text once, though each check of a task or a rule asks for it."""
    return _formula(text)


def _formula(text: str) -> Formula:
    hint = 'A proposition spelt like an operator goes in quotes: F "G".'
    formula: Formula = _parse(_FORMULA, text, "formula", hint)
    return formula


@lru_cache(1)  # Several checks in a row ask about one text.
def tokens_of(text: str) -> tuple[Token, ...]:
    """Return the tokens of a formula that `parse_formula` accepts. Bare names have type NAME."""
    masked = _masked(text, chains_in(text))
    return tuple(_parser(_FORMULA).parse_interactive(masked).exhaust_lexer())


def parse_guard(text: str) -> Guard:
    """Return the guard that `text` spells: ``FORMULA / (TESTS)``, where both are optional."""
    hint = "A guard is like 'a & !b' or 'a / (Z, NZ, -)', and has no temporal operators."
    guard: Guard = _parse(_GUARD, text, "guard", hint)
    return guard


def _parse(grammar: str, text: object, kind: str, hint: str) -> Any:
    if not isinstance(text, str):
        raise InputError(f"A {kind} must be text, not {text!r}.")
    if len(text) > limits.formula_length:
        raise limits.error("formula_length", f"The {kind} has {len(text):,} characters", "Split it")
    tests = None
    if kind == "guard":
        tests = _COUNTER_TESTS.search(text)  # They are no divisor.
    chains = list(chains_in(text[: tests.start()] if tests else text))
    masked = _masked(text, chains)
    try:
        _refuse_powers(masked, chains)
        parsed: Any = _parser(grammar).parse(masked)
        if _CHAIN_START not in masked:
            return parsed
        by_start = {str(chain.start): chain for chain in chains}
        if isinstance(parsed, Guard):
            return Guard(_with_chains(parsed.formula, by_start), parsed.tests)
        return _with_chains(parsed, by_start)
    except _MisplacedError as error:
        place = error.args[0].start_pos
        problem = error.args[1]
        hint = ""
    except UnexpectedInput as error:
        place, problem = _diagnose(error, text)
        unsupported = _unsupported(masked, place, temporal=kind == "formula")
        if unsupported:
            hint = unsupported
        elif kind == "formula" and not re.search(r"\b[FGXUWR]\s*($|[)&|])|^\s*[UWR]\b", text):
            hint = ""
    raise InputError(f"Cannot read the {kind} {_point_at(text, place, problem)}\n{hint}".rstrip())


def _masked(text: str, chains: Iterable[Chain]) -> str:
    """Return `text` with each chain of comparisons as one token of the same length."""
    pieces = []
    at = 0
    for chain in chains:
        pieces.append(text[at : chain.start])
        pieces.append(_CHAIN_START.ljust(chain.end - chain.start, _CHAIN_REST))
        at = chain.end
    return "".join(pieces) + text[at:]


def _refuse_powers(masked: str, chains: Iterable[Chain]) -> None:
    """Refuse ``x^2 < y``, which would be read as ``x xor (2 < y)``."""
    for chain in chains:
        before = masked[: chain.start].rstrip()
        after = masked[chain.end :].lstrip()
        if before.endswith("^"):
            raise _MisplacedError(Token("XOR_SIGN", "^", len(before) - 1), _POWER)
        if after.startswith("^"):
            raise _MisplacedError(Token("XOR_SIGN", "^", len(masked) - len(after)), _POWER)


def _with_chains(formula: Formula, chains: dict[str, Chain]) -> Formula:
    """Return `formula` with the comparisons that were masked, which `chains` has by position."""
    if formula.op == "chain":
        if formula.name not in chains:
            raise InputError(f"The character {_CHAIN_START!r} must be in quotes.")
        return join("&", map(Atom, chains[formula.name].comparisons))
    if not formula.args:
        return formula
    args = [_with_chains(arg, chains) for arg in formula.args]
    if formula.op == "&":
        return join("&", args)
    return Formula(formula.op, tuple(args), window=formula.window)


def _unsupported(text: str, place: int, *, temporal: bool) -> str:
    """Say what to do if the error at `place` is a comparison, a bound or a past operator."""
    first = max(0, place - _SHOWN)
    for found in _MISPLACED_BOUND.finditer(text, first, place + _SHOWN):
        if temporal and found.start() <= place < found.end():
            return f'{_BOUNDS_HINT} A variable spelt like an operator goes in quotes: "X" > 3.'
    if RELATION.match(text, place) or text[place : place + 1] in _ARITHMETIC:
        return SYNTAX
    if not temporal:
        return ""
    operand_follows = re.match(r'[\w("!~¬\[]', text[place : place + 1])
    if _PAST_INFIX.match(text, place) or (
        operand_follows and _PAST_PREFIX.search(text, first, place)
    ):
        return _PAST_HINT
    if text.startswith("[", place):
        return _BOUNDS_HINT
    if _CHAIN_START in text or RELATION.search(text, place):
        return SYNTAX
    return ""


def _diagnose(error: UnexpectedInput, text: str) -> tuple[int, str]:
    place = error.pos_in_stream or 0
    if isinstance(error, UnexpectedCharacters):
        return place, f"unexpected {text[place]!r}"
    assert isinstance(error, UnexpectedToken)
    if error.token.type != "$END":
        return place, f"unexpected {text[place : place + len(error.token)]!r}"
    unclosed = text.count("(") > text.count(")") and "NAME" not in error.expected
    end = len(text.rstrip())
    if unclosed:
        return end, "a ')' is missing"
    return end, "it ends too early"


def _point_at(text: str, place: int, problem: str) -> str:
    line = text.count("\n", 0, place) + 1
    column = place - text.rfind("\n", 0, place)
    where = f"column {column}"
    if line > 1:
        where = f"line {line}, {where}"
    first = max(0, place - _SHOWN)
    shown = "".join(c if c.isprintable() else " " for c in text[first : place + _SHOWN])
    return f"at {where}: {problem}.\n    {shown}\n    {' ' * (place - first)}^"
