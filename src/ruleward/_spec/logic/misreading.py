"""Formulas that other tools read differently: warnings, and operators glued to a world's labels."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise

from lark import Token

from ruleward._errors import InputError, warn_caller
from ruleward._spec.logic.formula import Formula, write_name
from ruleward._spec.logic.labels import Labels, unglued
from ruleward._spec.logic.parser import parse_formula, tokens_of

_LETTER = re.compile(r"[^\W\d_]|[a-z][0-9]+")  # Such as a, or p0 as Spot numbers them.
_SPOTS_WEAK_NEXT = ("X", "○", "◯")
_SPOTS_STRONG_NEXT = ("X[!]", "Ⓧ")
_SHOWN = 3  # The glued names that one warning spells out.


def read_formula(text: str, *, finite: bool) -> Formula:
    """Parse a formula that a user has just given, and refuse or warn of what may be misread.

    Args:
        text: The formula.
        finite: Whether it is to be read on finite traces.
    """
    formula = parse_formula(text)
    tokens = tokens_of(text)
    if finite and mixes_next(text):
        raise InputError(
            "This formula has both X and X[!]. Here both mean strong next, which needs a next "
            "step. Spot and Lisa mean weak next by X: for that, write WX. Otherwise use one "
            "spelling throughout."
        )
    for doubt in (*_glued_names(formula, tokens), *_last(tokens)):
        warn_caller(doubt)
    return formula


def respelt(text: str, world_labels: Callable[[Labels], Labels | None]) -> str:
    """Return a formula with ``X hot`` for ``Xhot``, if the world has "hot" and no "Xhot".

    A name in quotes is left alone, and so is one that could be split in two ways.

    Args:
        text: The formula.
        world_labels: Gives the world's labels, or None if there is no telling. It may stop once it
            has found those that it is passed. It can be slow, so it is asked only if needed.

    >>> respelt("GFhot & Food", lambda wanted: frozenset({"hot", "Food"}))
    'GF hot & Food'
    """
    parse_formula(text)  # It words the refusals.
    suspects = [token for token in tokens_of(text) if token.type == "NAME" and unglued(token)]
    known = None
    if suspects:
        known = world_labels(frozenset(token.value for token in suspects))
    if known is None:
        return text
    for token in reversed(suspects):  # From the right, so that the positions stay true.
        readings = [reading for reading in unglued(token.value) if reading[1] in known]
        if token.value not in known and len(readings) == 1:
            text = text[: token.start_pos] + _spaced(*readings[0]) + text[token.end_pos :]
    return text


def _spaced(operators: str, name: str) -> str:
    return f"{operators} {write_name(name, temporal=True)}"


def _glued_names(formula: Formula, tokens: tuple[Token, ...]) -> Iterator[str]:
    names = formula.propositions
    meant = {}
    for name in (token.value for token in tokens if token.type == "NAME"):
        for operators, rest in unglued(name):
            is_no_word = operators not in ("F", "G") and rest[0].islower()  # Food and Gold are.
            if is_no_word or rest in names or _LETTER.fullmatch(rest):
                meant[name] = _spaced(operators, rest)
    if meant:
        shown = list(meant)[:_SHOWN]
        listed = ", ".join(map(repr, shown))
        if len(meant) > _SHOWN:
            listed += " and others"
        yield (
            f"{listed} {'is' if len(meant) == 1 else 'are each'} read as one proposition. For "
            f"operators, leave a space: {', '.join(repr(meant[name]) for name in shown)}. "
            f'For a proposition, use quotes: "{shown[0]}".'
        )


def _last(tokens: tuple[Token, ...]) -> Iterator[str]:
    if any(token.type == "NAME" and token == "last" for token in tokens):
        yield (
            "'last' is read as a proposition, not as ltlf2dfa's final step. For that, write "
            "'WX false', which holds on finite traces only. "
            'For a proposition, use quotes: "last".'
        )


def mixes_next(text: str) -> bool:
    """Return whether a formula has both X and X[!], which other tools tell apart."""
    strong = {
        token in _SPOTS_STRONG_NEXT or (after.type == "WINDOW" and "!" in after)
        for token, after in pairwise(tokens_of(text))
        if token in _SPOTS_WEAK_NEXT + _SPOTS_STRONG_NEXT
    }
    return len(strong) == 2
