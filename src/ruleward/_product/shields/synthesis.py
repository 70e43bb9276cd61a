"""Making a budget shield: which levels to try, and when a mask serves better."""

from ruleward._product.product import Product
from ruleward._product.shield_table import Permissions
from ruleward._product.shields.budget import proven_in_time, proven_permissions, values_at_levels
from ruleward._product.shields.mask import narrowest_mask, widest_mask
from ruleward._product.shields.references import N_LEVELS, Region, aim_of
from ruleward._product.shields.timed import timed_tables
from ruleward._product.shields.worst_world import worst_risks
from ruleward._solvers.bounds import Bounds
from ruleward._solvers.decision_process import DecisionProcess
from ruleward._solvers.horizon import finite_values

_TIMED_WORK = 10**9  # Outcomes times levels times steps. One induction then takes seconds.
_TIMED_WORK_TO_IMPROVE = 10**8  # The same, where there are levels already.
_TIMED_STEPS = 10_000
_ROOMY = 0.3  # The share of the bound that an unlimited run may need, and still leave enough.
_CLEARLY_BETTER = 1e-3  # The share by which a table must beat an earlier one, which is simpler.


def budget_shield(
    product: Product, steps: int | None, max_risk: float
) -> tuple[Permissions, Bounds]:
    """Return a budget shield and its promise.

    Its levels bound the risk of an unlimited run, or else the mask is its one level. Where either
    may be timid, levels that count on the time limit are tried too.
    """
    risks = worst_risks(product)
    region = Region(product, risks, steps)
    proven = None
    if region.least_risk <= max_risk:
        proven = proven_permissions(product, risks, region.budgets(max_risk), max_risk)
    if proven is None:
        found = widest_mask(product, steps, max_risk, region.least_risk)
        affordable = _TIMED_WORK
    else:
        affordable = _TIMED_WORK_TO_IMPROVE
        found = proven[0], Bounds(0.0, proven[1])
        # These serve well if they have risk to spend. In a set of worlds that is hard to foresee.
        if risks.nature is None and region.least_risk <= _ROOMY * max_risk:
            return found
    if not steps or max_risk in (0, 1):
        return found
    if steps > _TIMED_STEPS or len(product.event) * N_LEVELS * steps > affordable:
        return found
    return _best_in_time(product, risks, steps, max_risk, found)


def _best_in_time(
    product: Product,
    risks: DecisionProcess,
    steps: int,
    max_risk: float,
    best: tuple[Permissions, Bounds],
) -> tuple[Permissions, Bounds]:
    """Return the shield that leaves the agent most: `best`, or one that counts on the time."""
    aim = risks.paying(aim_of(product, steps)).with_nature(against=True)
    most = _worth(product, aim, best[0], steps)
    if not _beats(aim.mean_at_start(finite_values(aim, steps)), most):
        return best  # Even with no shield, the agent could get no more.
    for after in timed_tables(product, risks, narrowest_mask(product, steps), steps, max_risk):
        proven = proven_in_time(product, risks, after, steps, max_risk)
        if proven is None:
            continue
        worth = _worth(product, aim, proven[0], steps)
        if _beats(worth, most):
            most = worth
            best = proven[0], Bounds(0.0, proven[1])
    return best


def _beats(worth: float, other: float) -> bool:
    return worth > other + _CLEARLY_BETTER * abs(other)


def _worth(product: Product, aim: DecisionProcess, shield: Permissions, steps: int) -> float:
    """Return the most that a policy can collect in `steps` under a shield."""
    after = shield.next_level[product.mdp.choice_states(), product.action]
    return aim.mean_at_start(values_at_levels(aim, after, steps)[:, shield.first_levels[0]])
