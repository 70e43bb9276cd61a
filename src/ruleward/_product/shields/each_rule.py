"""The table of a shield that keeps a bound for each rule. `joint.py` has its proof."""

import math
from collections.abc import Iterable
from fractions import Fraction

import numpy as np

from ruleward._errors import InputError
from ruleward._product.problem import Problem
from ruleward._product.shield_table import ShieldTable, StartLevels
from ruleward._product.shields.afterwards import outlasts_violation
from ruleward._product.shields.assembling import (
    finite_product,
    joined_to_follow,
    restarted,
    table_of,
    with_afterwards,
)
from ruleward._product.shields.each_part import at_one_level, joined_parts, separate_parts
from ruleward._product.shields.joint import (
    bounds_in_reach,
    carried_over,
    guarded_rules,
    joint_shield,
)
from ruleward._spec.rule_bounds import RuleBounds


def table_for_each_rule(
    problem: Problem, max_risk: RuleBounds, kind: str
) -> tuple[ShieldTable, dict[str, float]]:
    """Return the table, and the risk that it promises for each rule. `max_risk` is `matched`."""
    bounds = {rule: max_risk[name] for name, rule in problem.spec.rules_by_text.items()}
    steps = problem.judged_steps
    product = finite_product(problem)
    again = restarted(problem, product)
    later = finite_product(again)
    several = separate_parts(again, later)  # Each task and each layout must meet the bounds.
    spends = any(0 < bound < 1 for bound in bounds.values())
    _check_separate(several, spends=spends)
    parts = [finite_product(part) for part in several.values()] or [later]
    asked = [(part, guarded_rules(problem.world, part, bounds)) for part in parts]
    shields = []
    for part, rules in asked:
        shield = joint_shield(part, rules, steps, kind)
        if shield is None:
            in_reach = dict(zip(max_risk, bounds_in_reach(asked, steps, kind), strict=True))
            raise _unmet(problem, max_risk, RuleBounds(in_reach))
        shields.append(shield)
    permissions = shields[0].permissions
    afterwards = shields[0].afterwards
    levels: StartLevels = {}
    if several:
        own = list(map(at_one_level, parts, [shield.permissions for shield in shields]))
        permissions, levels = joined_parts(problem, later, own, spends=spends and kind == "budget")
        seconds = [shield.afterwards for shield in shields]
        afterwards = joined_to_follow(permissions, later, parts, seconds)
    table = table_of(problem, product, carried_over(permissions, later, product), kind, levels)
    # Here the promise rests on the steps after a violation too, and `later` decides those.
    if outlasts_violation(product):
        table = with_afterwards(table, problem, later, afterwards)
    promised = np.max([shield.promised for shield in shields], axis=0)
    if any(part.has_several_layouts for part in several.values()):
        promised = np.ceil(promised)  # Of a mean over layouts, only 0 says anything about each.
    return table, dict(zip(max_risk, promised.tolist(), strict=True))


def _check_separate(parts: dict[str, Problem], *, spends: bool) -> None:
    """Refuse layouts that share states, where the joint shield would only bound their mean."""
    for name, part in parts.items():
        if spends and part.has_several_layouts:
            raise InputError(
                f"{name} lead to the same states, and a bound for each rule cannot be kept for "
                "each of such seeds. Give max_risk one number, which bounds all the rules together."
            )


def union_bound(risks: Iterable[float]) -> float:
    """Return an upper bound on the probability of any of several events, given one for each."""
    exact = sum(map(Fraction, risks))
    total = float(exact)
    if total < exact:
        total = math.nextafter(total, math.inf)
    return min(total, 1.0)


def _unmet(problem: Problem, max_risk: RuleBounds, in_reach: RuleBounds) -> InputError:
    message = (
        f"No shield was found that can promise max_risk={max_risk:g} here. One can promise "
        f"max_risk={in_reach}."
    )
    if problem.judged_steps and not problem.spec.clock:
        message += " With clock=True, it may be less."
    return InputError(message)
