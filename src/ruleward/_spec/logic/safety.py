"""Where a formula promises something without a deadline, and what to write instead."""

from collections.abc import Callable, Iterator
from contextlib import suppress

from ruleward._errors import LimitError
from ruleward._spec.logic.formula import Formula

Signed = tuple[Formula, bool]
"""A part of a formula, and whether it stands un-negated."""

_SUGGESTED_STEPS = 10  # The deadline that an error message gives as an example.


def polarities(formula: Formula) -> Iterator[Signed]:
    """Yield each part with its sign. Under "<->" it has both."""
    seen = set()
    stack = [(formula, True)]
    while stack:
        part, positive = item = stack.pop()
        if item in seen:
            continue
        seen.add(item)
        yield item
        for at, arg in enumerate(part.args):
            flips = part.op == "!" or (part.op == "->" and at == 0)
            signs = (True, False) if part.op == "<->" else (positive != flips,)
            stack += [(arg, sign) for sign in signs]


def eventualities(formula: Formula) -> list[Signed]:
    """Return the parts that ask for something to happen some day, with no deadline.

    A formula with none is a safety property (Sistla 1994). One with some may still be.
    """
    return [
        (part, positive)
        for part, positive in polarities(formula)
        if part.window is None and part.op in (("F", "U") if positive else ("G", "W", "R"))
    ]


def why_no_rule(formula: Formula, is_safety: Callable[[Formula], bool]) -> str:
    """Say which part keeps `formula` from being a safety property, and suggest a bounded form."""
    suspects = eventualities(formula)
    part, positive = suspects[0]
    # Some are harmless, as in "F r -> (!p U r)". Blame one that still does harm when those before
    # it have deadlines, and no longer once it has one too.
    with suppress(LimitError):
        mended: set[Formula] = set()
        for part, positive in suspects:  # noqa: B007
            mended.add(part)
            if len(mended) == len(suspects) or is_safety(_with_deadlines(formula, mended)):
                break
    hint = " If it is a goal, make it the task." if part is formula and positive else ""
    if formula.op == "->" and part is formula.args[0] and part.op == "G":
        hint = f" Or is it G({Formula('->', (part.args[0], formula.args[1]))}) that is meant?"
    subject = repr(str(part))
    if not positive:
        subject = f"the negation of {subject}"
    return (
        f"{subject} can be put off for ever, so no step would count as violating it. "
        f"Give it a deadline, as in {str(_bounded(part, _SUGGESTED_STEPS))!r}.{hint}"
    )


def _with_deadlines(formula: Formula, parts: set[Formula]) -> Formula:
    """Give each of `parts` a deadline of one step, which keeps the automaton small."""
    args = tuple([_with_deadlines(arg, parts) for arg in formula.args])
    rebuilt = Formula(formula.op, args, formula.name, formula.window)
    if formula in parts:
        return _bounded(rebuilt, 1)
    return rebuilt


def _bounded(part: Formula, steps: int) -> Formula:
    """Return an eventuality with a deadline."""
    window = (0, steps)
    if part.op in ("F", "G"):
        return Formula(part.op, part.args, window=window)
    if part.op == "U":
        return Formula("W", part.args) & Formula("F", part.args[1:], window=window)
    broken = ~part.args[1] if part.op == "R" else ~part.args[0] & ~part.args[1]
    return part | ~Formula("F", (broken,), window=window)
