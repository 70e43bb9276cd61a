"""Rules with a part that binds only the start of an episode, as in ``G !lava & !water``."""

from ruleward._errors import InputError
from ruleward._spec.logic.formula import TEMPORAL, Formula, join, write_formula
from ruleward._spec.logic.ordering import written_order
from ruleward._spec.logic.parser import parse_formula

_EVERY_STEP = "G"
_START = "G[0..0]"


def check_binds_beyond_start(rule: Formula) -> None:
    """Refuse a rule with a part that stands outside every temporal operator."""
    parts = start_only_parts(rule)
    if parts:
        raise InputError(
            f"In the rule {str(rule)!r}, {str(parts[0])!r} would be tested at the start of an "
            "episode only, and never again. "
            f"For every step, write {_rewritten(rule, _EVERY_STEP)!r}. "
            f"For the start only, write {with_explicit_start(rule)!r}."
        )


def with_explicit_start(rule: Formula) -> str:
    """Return a rule of the same meaning, which says where it speaks of the start only."""
    text = _rewritten(rule, _START)
    # Trained agents rely on the numbers of the automaton's states, which go by this order.
    if written_order(parse_formula(text)) != written_order(rule):
        return f"{_START}({_in_rule(rule)})"
    return text


def start_only_parts(rule: Formula) -> list[Formula]:
    """Return the conditions that stand outside every temporal operator of a rule."""
    conjuncts = _conjuncts(rule)
    return [
        part
        for conjunct in conjuncts
        if not _is_base_case(conjunct, conjuncts)
        for part in _bare_parts(conjunct)
    ]


def _conjuncts(formula: Formula) -> list[Formula]:
    """Split a formula at its top-level "&", also where that is written as a negated "|"."""
    if formula.op == "&":
        return [part for arg in formula.args for part in _conjuncts(arg)]
    if formula.op == "!" and formula.args[0].op == "|" and _is_temporal(formula):
        return [~arg for arg in formula.args[0].args]
    return [formula]


def _bare_parts(formula: Formula) -> list[Formula]:
    if formula.op in TEMPORAL or not formula.propositions:
        return []
    if not _is_temporal(formula):
        return [formula]
    return [part for arg in formula.args for part in _bare_parts(arg)]


def _is_temporal(formula: Formula) -> bool:
    return any(part.op in TEMPORAL for part in formula.walk())


def _is_base_case(conjunct: Formula, conjuncts: list[Formula]) -> bool:
    """Return whether an implication says of the first step what a G beside it says of the rest.

    ``G((!a & X a) -> X X a)`` is set off by the step before an ``a``. The start has no step
    before it, so ``a -> X a`` is rightly added with no G.
    """
    if conjunct.op != "->" or not _is_temporal(conjunct):
        return False
    trigger_a_step_ahead = Formula("X", conjunct.args[:1])
    demand_a_step_ahead = Formula("X", conjunct.args[1:])
    for other in conjuncts:
        if other.op == "G" and other.args[0].op == "->":
            trigger, demand = other.args[0].args
            if demand == demand_a_step_ahead and trigger_a_step_ahead in _conjuncts(trigger):
                return True
    return False


def _rewritten(rule: Formula, operator: str) -> str:
    """Write a rule with `operator` round each conjunct that has a bare part."""
    conjuncts = _conjuncts(rule)
    written = []
    for conjunct in conjuncts:
        if not _bare_parts(conjunct) or _is_base_case(conjunct, conjuncts):
            written.append(_as_operand(conjunct))
        elif operator == _EVERY_STEP:
            written.append(f"G({_in_rule(_invariant_meant(conjunct))})")
        else:
            written.append(f"{operator}({_in_rule(conjunct)})")
    return " & ".join(written)


def _invariant_meant(conjunct: Formula) -> Formula:
    """Return what is to hold at each step. ``G a | b`` has most likely lost its parentheses."""
    if conjunct.op != "|" or any(map(_is_temporal, conjunct.args[1:])):
        return conjunct
    first, *rest = conjunct.args
    if first.op == "G" and not first.window:
        return join("|", [first.args[0], *rest])
    if first.op == "!" and first.args[0].op == "F" and not first.args[0].window:
        return ~join("|", [first.args[0].args[0], *rest])
    return conjunct


def _in_rule(part: Formula) -> str:
    return write_formula(part, temporal=True)


def _as_operand(part: Formula) -> str:
    if len(part.args) > 1:
        return f"({_in_rule(part)})"
    return _in_rule(part)
