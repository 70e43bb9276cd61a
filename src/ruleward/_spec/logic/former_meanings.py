"""Rewriting formulas that were stored with releases 4a80dfb and 378d71f, to keep their meaning."""

from ruleward._errors import RulewardError
from ruleward._spec.logic.formula import Formula
from ruleward._spec.logic.labels import Labels, unglued
from ruleward._spec.logic.misreading import mixes_next, respelt
from ruleward._spec.logic.parser import parse_formula
from ruleward._spec.logic.recurrence import LAST_STEP, never_ends
from ruleward._spec.logic.start_only import start_only_parts, with_explicit_start


def rule_as_meant(rule: object) -> object:
    """A part of a rule with no temporal operator spoke of the start."""
    formula = _parsed(rule)
    if formula is None or not start_only_parts(formula):
        return rule
    return with_explicit_start(formula)


def task_as_meant(task: object) -> object:
    """Every task given as text was read on finite traces, and X[!] could stand beside X."""
    formula = _parsed(task)
    if not isinstance(task, str) or formula is None:
        return task
    # With no world to ask, any name like GFa may stand for operators.
    if never_ends(parse_formula(respelt(task, _without_operators))):
        formula &= Formula("F", (LAST_STEP,))  # Every finite trace has one, so nothing changes.
    elif not mixes_next(task):
        return task
    return str(formula)


def _without_operators(names: Labels) -> Labels:
    return frozenset(unglued(name)[-1][1] for name in names)


def _parsed(text: object) -> Formula | None:
    """Return None for what is no formula. Building it will refuse it, and name its key."""
    if not isinstance(text, str):
        return None
    try:
        return parse_formula(text)
    except RulewardError:
        return None
