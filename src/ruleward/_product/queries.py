"""The queries that can be put to a product, each answered with sound bounds.

`weights` has an entry for each choice: a Boolean mask of those that may be made, or a policy's
probabilities. Where a counter leaves the range tracked, a query is answered twice, with the
worst and with the best that could follow.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Literal

import numpy as np

from ruleward._arrays import Array, Indices, Mask, indices
from ruleward._product.acceptance import accepting_components
from ruleward._product.product import Product
from ruleward._solvers.bounds import NOISE, Bounds, Precision, as_probability
from ruleward._solvers.discounted import best_discounted
from ruleward._solvers.gain import UndefinedReturnError
from ruleward._solvers.horizon import finite_values, greedy_choices
from ruleward._solvers.reachability import probability
from ruleward._solvers.system import Payoff, Solution, System, system_of
from ruleward._solvers.undiscounted import best_undiscounted
from ruleward._spec.memories.rule import RuleMemory

Target = Literal["success", "safe_success", "violation"] | RuleMemory
"""What may happen in an episode. A rule stands for the violation of that rule."""
Quantity = Literal["reward", "cost"]

TOLERANCE = 1e-6


def best_return(
    product: Product,
    weights: Array,
    gamma: float,
    steps: int | None,
    precision: Precision,
    quantity: Quantity = "reward",
) -> tuple[Bounds, Indices]:
    """Return the best discounted sum and, without `steps`, each state's choice to attain it."""
    clock = product.spec.clock
    steps = steps or (clock.limit if clock else None)

    def solve(beyond: float, precision: Precision) -> Solution:
        system = reward_system(product, weights, beyond, quantity)
        if steps is not None:
            figure = system.figure(values := finite_values(system, steps, gamma))
            choice = (
                greedy_choices(system, gamma * values) if clock else system.mdp.first_choice[:-1]
            )
            if quantity == "reward" and 0 < abs(figure) < NOISE and _may_cancel(product):
                return Solution(
                    Bounds(-abs(figure), abs(figure)), choice
                )  # Its sign is rounding's.
            return Solution(Bounds(figure, figure), choice)
        if gamma < 1:
            return best_discounted(system, gamma, precision)
        if math.isinf(beyond):  # What looks undefined may only be unknown so far.
            with suppress(UndefinedReturnError):
                return best_undiscounted(system, precision)
            return Solution(Bounds(-math.inf, math.inf), system.mdp.first_choice[:-1])
        return best_undiscounted(system, precision)

    future = _future(product, gamma, steps, quantity) if product.truncated else Bounds(0.0, 0.0)
    bounds, choice = _bracket(product, solve, future, precision)
    return bounds, indices(np.flatnonzero(weights)[choice])


def _may_cancel(product: Product) -> bool:
    return bool(product.table.reward.min() < 0 < product.table.reward.max())


def probability_of(
    target: Target,
    product: Product,
    weights: Array,
    steps: int | None,
    precision: Precision,
    *,
    least: bool = False,
) -> Bounds:
    """Return the largest (or `least`) probability of reaching `target` within `steps`."""

    def solve(beyond: float, precision: Precision) -> Solution:
        system = reachability_system(target, product, weights, beyond)
        return Solution(
            probability(system, steps, precision, least=least), system.mdp.first_choice[:-1]
        )

    return _bracket(product, solve, Bounds(0.0, 1.0), precision).bounds


def reward_system(
    product: Product, weights: Array, beyond: float = 0.0, quantity: Quantity = "reward"
) -> System:
    """Return the system that pays what the agent is paid, or what its steps cost."""
    reward = (product.table.cost if quantity == "cost" else product.table.reward).flatten()
    payoff = Payoff(reward, np.zeros(len(reward), np.bool_), beyond)
    return system_of(product.mdp, product.event, payoff, weights, product.start, 0.0)


def reachability_system(
    target: Target, product: Product, weights: Array, beyond: float = 0.0
) -> System:
    """Return the system that pays 1, and stops, when something first happens."""
    table, start, already = product.table, product.start, 0.0
    if target == "success":
        stops = hits = table.success
    else:
        rule = target if isinstance(target, RuleMemory) else None
        stops = hits = table.violated_by(rule) if rule else table.violated
        violated = table.violated_at_start(rule)
        start, already = np.where(violated, 0.0, start), float(start[violated].sum())
        if target == "safe_success":  # A violation stops the run too, and pays nothing.
            stops, hits, already = stops | table.success, table.success & ~stops, 0.0
    payoff = Payoff(hits.ravel().astype(np.float64), stops.ravel(), beyond)
    system = system_of(product.mdp, product.event, payoff, weights, start, already)
    if product.spec.forever and target in ("success", "safe_success"):
        safe = target == "safe_success"
        return accepting_components(product, weights, safe=safe).settled(system, 1.0)
    return system


def best_acceptance(
    product: Product, weights: Mask, precision: Precision
) -> tuple[Bounds, Indices]:
    """Return the best chance that a never-ending task accepts, and each state's choice for it."""
    system = reachability_system("success", product, weights)
    exact = probability(system, None, precision)  # It knows where the answer is 0 or 1.
    attained, heading = best_undiscounted(system, precision)
    patrolling = accepting_components(product, weights, safe=False).choice
    choice = np.where(patrolling >= 0, patrolling, heading)
    bounds = exact if exact.low == exact.high else as_probability(attained, positive=True)
    return bounds, indices(np.flatnonzero(weights)[choice])


def _bracket(
    product: Product,
    solve: Callable[[float, Precision], Solution],
    beyond: Bounds,
    precision: Precision,
) -> Solution:
    if not product.truncated:
        return solve(0.0, precision)
    worst, best = solve(beyond.low, precision.finer()), solve(beyond.high, precision.finer())
    return Solution(Bounds(worst.bounds.low, best.bounds.high), worst.choice)


def _future(product: Product, gamma: float, steps: int | None, quantity: Quantity) -> Bounds:
    """Bound all that could be paid after a step, discounted to that step."""
    table = product.table
    if quantity == "cost":
        going_on = ending = 0.0, float(table.cost[0].max())
    else:
        going_on, ending = table.reward_range(ending=False), table.reward_range(ending=True)
    repeats = min(1 / (1 - gamma) if gamma < 1 else math.inf, steps or math.inf)
    low = min(ending[0], 0.0) + (going_on[0] * repeats if going_on[0] < 0 else 0.0)
    high = max(ending[1], 0.0) + (going_on[1] * repeats if going_on[1] > 0 else 0.0)
    return Bounds(gamma * low, gamma * high)
