"""A shield that keeps its bound for each task and each layout, and not only on average.

Parts that share no state get a shield each, and the tables are joined. Layouts that do share states
need one table. A budget bounds the risk from its own state, wherever the episode began, so each of
those layouts starts at the highest level whose budget there is within the bound.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ruleward._product.problem import Problem
from ruleward._product.product import Product
from ruleward._product.shield_table import Permissions, StartLevels
from ruleward._product.shields.assembling import finite_product, joined
from ruleward._product.shields.mask import mask_for_each_start, widest_mask
from ruleward._product.shields.references import N_LEVELS
from ruleward._product.shields.refusal import BoundError, for_every_part
from ruleward._product.shields.synthesis import budget_shield
from ruleward._solvers.bounds import Bounds


class PartShield(NamedTuple):
    """The shield of one part. `levels` has the first level at each start of its product."""

    product: Product
    permissions: Permissions
    levels: list[int]


def separate_parts(problem: Problem, product: Product) -> dict[str, Problem]:
    """Return `Problem.separate_parts`, without the task if the whole `product` has left it out."""
    if problem.spec.task is not None and product.spec.task is None:
        problem = replace(problem, spec=problem.spec.without(problem.spec.task))
    return problem.separate_parts


def shield_for_each_part(
    problem: Problem, product: Product, max_risk: float, kind: str
) -> tuple[Permissions, StartLevels, Bounds]:
    """Return the permissions in the states of `product`, their first levels, and the promise."""
    steps = problem.judged_steps
    parts = separate_parts(problem, product)
    if not parts:
        permissions, risk = _synthesised(product, steps, max_risk, kind)
        return permissions, {}, risk

    def shield_of(part: Problem) -> tuple[PartShield, Bounds]:
        own = finite_product(part)
        if part.has_several_layouts:
            return _for_each_start(own, steps, max_risk, kind)
        permissions, risk = _synthesised(own, steps, max_risk, kind)
        return at_one_level(own, permissions), risk

    found = for_every_part(parts, shield_of)
    shields = [shield for shield, _ in found]
    spends = kind == "budget" and 0 < max_risk < 1
    permissions, levels = joined_parts(problem, product, shields, spends=spends)
    return permissions, levels, largest([risk for _, risk in found])


def at_one_level(product: Product, permissions: Permissions) -> PartShield:
    """Return the shield of a part whose starts all have the same first level."""
    return PartShield(product, permissions, [permissions.first_levels[0]] * len(product.start))


def joined_parts(
    problem: Problem, whole: Product, shields: list[PartShield], *, spends: bool
) -> tuple[Permissions, StartLevels]:
    """Return the permissions of all parts in the states of the `whole`, and their first levels.

    A shield that `spends` a budget on a set of layouts has all the levels, needed or not. Then
    every set has the same observation space, and an agent can go from one to another.
    """
    products = [shield.product for shield in shields]
    parts = [shield.permissions for shield in shields]
    if not problem.world.layouts:
        return joined(whole, products, parts), {}
    permissions = joined(whole, products, parts, N_LEVELS if spends else 1)
    levels = {}
    for product, _, first in shields:
        only_task = product.spec.only_task
        tasks = problem.spec.drawn_tasks if only_task is None else [only_task]
        for state, level in zip(product.table.start_states.tolist(), first, strict=True):
            levels.update({(task, state): level for task in tasks})
    return permissions._replace(first_levels=(0,)), levels


def largest(risks: list[Bounds]) -> Bounds:
    """Return bounds on the largest of several risks."""
    return Bounds(max(risk.low for risk in risks), max(risk.high for risk in risks))


def _synthesised(
    product: Product, steps: int | None, max_risk: float, kind: str
) -> tuple[Permissions, Bounds]:
    if kind == "mask":
        return widest_mask(product, steps, max_risk)
    return budget_shield(product, steps, max_risk)


def _for_each_start(
    product: Product, steps: int | None, max_risk: float, kind: str
) -> tuple[PartShield, Bounds]:
    """Return one shield that keeps the bound from each start of `product`, and its promise."""
    if kind == "budget":
        found = _budget_for_each_start(product, steps, max_risk)
        if found is not None:
            return found
    permissions, risk = mask_for_each_start(product, steps, max_risk)
    return at_one_level(product, permissions), risk


def _budget_for_each_start(
    product: Product, steps: int | None, max_risk: float
) -> tuple[PartShield, Bounds] | None:
    """Return the budget shield for the mean start, if it has a level that suits each start."""
    try:
        permissions = budget_shield(product, steps, max_risk)[0]
    except BoundError:
        return None
    if permissions.budgets is None:
        return None
    violated = product.table.violated_at_start()
    risks = np.where(violated[:, None], 1.0, permissions.budgets[: len(violated)])
    within = risks <= max_risk  # (starts, levels)
    if not within.any(axis=1).all():
        return None
    levels = [int(np.flatnonzero(row)[-1]) for row in within]
    promise = float(risks[np.arange(len(levels)), levels].max())
    return PartShield(product, permissions, levels), Bounds(0.0, promise)
