"""Finding ``G F`` and ``F G``, which on a finite trace speak only of its last step."""

from ruleward._spec.logic.formula import FALSE, TRUE, Formula
from ruleward._spec.logic.safety import Signed

LAST_STEP = Formula("WX", (FALSE,))
"""It holds at the last step of a finite trace, and nowhere in an infinite one."""


def never_ends(task: Formula) -> bool:
    """Return whether a task has ``G F`` or ``F G`` in it, and does not speak of a last step.

    >>> from ruleward._spec.logic.parser import parse_formula
    >>> [never_ends(parse_formula(text)) for text in ("G(F a & !b)", "!F !F a", "G(a -> F b)")]
    [True, True, False]
    """
    parts = list(task.walk())
    if LAST_STEP in parts:
        return False
    # Each of G F and F G is the negation of the other, so both signs of a part are tried.
    for part in parts:
        for positive in (True, False):
            awaited = _awaited(part, positive)
            if awaited:
                operand, sign = awaited
                if _promises(operand, not sign):
                    return True
    return False


def _awaited(part: Formula, positive: bool) -> Signed | None:
    """Return x, with its sign, if `part` or else its negation is a spelling of ``F x``."""
    if part.window:
        return None
    if part.op == ("F" if positive else "G"):
        return part.args[0], positive
    if positive and part.op == "U" and part.args[0] == TRUE:
        return part.args[1], True
    if not positive and part.op == "R" and part.args[0] == FALSE:
        return part.args[1], False
    if not positive and part.op == "W" and part.args[1] == FALSE:
        return part.args[0], False
    return None


def _promises(part: Formula, positive: bool) -> bool:
    """Return whether `part`, or else its negation, asks for an ``F`` whatever the labels are."""
    if part.op == "!":
        return _promises(part.args[0], not positive)
    if part.op in ("X", "WX"):
        return _promises(part.args[0], positive)
    if part.op not in ("&", "|", "->"):
        return _awaited(part, positive) is not None
    signs = [positive] * len(part.args)
    if part.op == "->":
        signs[0] = not positive
    promised = map(_promises, part.args, signs)
    is_conjunction = (part.op == "&") == positive
    if is_conjunction:
        return any(promised)
    return all(promised)
