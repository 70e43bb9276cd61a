"""What a shield allows after a violation: it guards every rule, and the broken one afresh.

A violated rule stays violated, so in the ordinary product nothing more is at stake. This is a
second shield, on the product in which each rule starts again when it is violated. An *entry* is a
state that a violation leads to. From each entry, no allowed policy violates a rule again with a
probability above the bound. Where that cannot be promised, the least risky actions are allowed.

The first shield decides every step up to the first violation, so its promise owes nothing to this.
"""

from dataclasses import replace

import numpy as np

from ruleward._arrays import Mask
from ruleward._product.product import Product
from ruleward._product.shield_table import FORBIDDEN, Permissions, ShieldTable
from ruleward._product.shields.budget import proven_permissions
from ruleward._product.shields.mask import mask_from_each
from ruleward._product.shields.policy_values import LONG_EPISODE
from ruleward._product.shields.references import Region
from ruleward._product.shields.worst_world import worst_risks
from ruleward._solvers.horizon import finite_values
from ruleward._spec.memories.first_violation import FirstViolation
from ruleward._spec.memories.memory import Memory
from ruleward._spec.memories.restart import Restarting
from ruleward._spec.memories.specification import Specification

_NEAR_LEAST = 1e-6  # A budget this near the least risk allows only the least risky actions.


def outlasts_violation(product: Product) -> bool:
    """Return whether an episode can go on after a violation."""
    return bool(_entries(product, product.table.violated_at_start()).any())


def restarting(spec: Specification, *, of_states: bool) -> Specification:
    """Return `spec` with rules that start again when they are violated."""
    memories = list(spec.memories)
    for place, memory in enumerate(memories):
        if memory in spec.rules:
            memories[place] = Restarting(memory, of_states=of_states, judges=True)
    return replace(spec, memories=tuple(memories))


def hidden_memories(spec: Specification, *, of_states: bool) -> list[Memory]:
    """Return what the second shield must remember, and the observation does not tell."""
    copies = [Restarting(rule, of_states=of_states, judges=False) for rule in spec.rules]
    flags = [FirstViolation(rule) for rule in spec.rules if rule.can_recover]
    return [*(copy for copy in copies if copy.varies), *flags]


def permissions_afterwards(
    first: ShieldTable, product: Product, violated_starts: Mask, max_risk: float
) -> Permissions:
    """Return the second shield.

    Args:
        first: The first shield, whose time limit and levels it shares.
        product: The product of the `restarting` specification.
        violated_starts: (starts,). Which of its starts violate a rule at reset.
        max_risk: The bound.
    """
    steps = first.time_limit
    n_levels = first.n_levels
    entries = _entries(product, violated_starts)
    if n_levels > 1:
        budget = _refilled_budget(product, entries, steps, max_risk)
        if budget is not None:
            return budget
    mask = mask_from_each(product, entries, steps, max_risk)
    next_level = np.where(mask.next_level == FORBIDDEN, FORBIDDEN, n_levels - 1).astype(np.int8)
    return mask._replace(next_level=next_level.repeat(n_levels, axis=2))


def _entries(product: Product, violated_starts: Mask) -> Mask:
    """Return the states that a violation leads to."""
    successor = product.mdp.successor[product.table.violated.ravel()[product.event]]
    found = np.zeros(product.n_states, np.bool_)
    found[successor[successor >= 0]] = True
    found[: len(violated_starts)] |= violated_starts
    return found


def _refilled_budget(
    product: Product, entries: Mask, steps: int | None, max_risk: float
) -> Permissions | None:
    """Return a budget shield that starts anew at each entry; None if only a mask can serve."""
    risks = worst_risks(product)
    least = -finite_values(risks.from_everywhere().negated(), steps or LONG_EPISODE)
    hopeful = entries & (least <= max_risk)
    if not hopeful.any():
        return None
    risks = risks._replace(start=hopeful / hopeful.sum())
    region = Region(product, risks, steps)
    if region.least_risk > max_risk:
        return None
    budgets = region.budgets(max_risk)
    proven = proven_permissions(product, risks, budgets, max_risk)
    # Budgets are about an endless run. They will not do where the time limit makes less possible.
    needed = np.where(hopeful, max_risk, least + _NEAR_LEAST)
    if proven is None or (budgets[:, 0] > needed)[entries].any():
        return None
    # An entry acts at the level at which an episode would start there, whatever level it is at.
    first = np.maximum((budgets <= max_risk).sum(axis=1, keepdims=True) - 1, 0)
    levels = np.tile(np.arange(budgets.shape[1]), (product.n_states, 1))
    levels[entries] = np.minimum(levels, first)[entries]
    # But if a harmless step can also lead there, a higher level would refill the budget for free.
    only_entries = entries.copy()
    only_entries[risks.mdp.successor] = False
    levels[only_entries] = first[only_entries]
    permissions = proven[0]
    return permissions._replace(
        next_level=np.take_along_axis(permissions.next_level, levels[:, None, :], axis=2),
        budgets=np.take_along_axis(budgets, levels, axis=1),
    )
