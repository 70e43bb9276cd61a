"""The widest shield that keeps a promise.

An action is allowed if its least risk is within a margin of the best action's. A wider margin only
adds actions, so the worst case only grows, and bisection finds the widest that meets the bound.
The least risks only steer that search: the promise rests on the worst case alone.
"""

from contextlib import suppress

import numpy as np

from ruleward._arrays import Floats, Indices, Mask, indices
from ruleward._errors import InputError, LimitError
from ruleward._model.product import Product
from ruleward._solvers.bounds import NEGLIGIBLE, Bounds, Precision, rounded
from ruleward._solvers.elimination import policy_values
from ruleward._solvers.graph import Graph
from ruleward._solvers.horizon import choice_values, finite_values
from ruleward._solvers.questions import reaching
from ruleward._solvers.reachability import _certain, probability
from ruleward._solvers.system import System, numbered, quotient
from ruleward._solvers.transient import best_transient

_PRECISION = Precision.of_probability(1e-6)
_LONG_EPISODE = 1000
_WORK = 10**10
_LARGE = 1_000_000
_MARGINS_IF_LARGE = 128


def widest_shield(product: Product, steps: int | None, max_risk: float) -> tuple[Indices, Bounds]:
    """Return the action taken for each state and action, and the worst case's risk."""
    everything = np.ones((product.n_states, product.outcomes.n_actions), np.bool_)
    least = _least_risks(reaching("violation", product, everything), steps).reshape(
        everything.shape
    )
    gap = least - least.min(axis=1, keepdims=True)
    gap[gap <= 1e-12 * least] = 0.0  # Rounding must not split actions that are equally safe.
    margins = np.unique(gap)
    if len(product.outcomes.event) > _LARGE:
        margins = np.unique(
            margins[np.linspace(0, len(margins) - 1, _MARGINS_IF_LARGE).astype(int)]
        )

    def worst_case(margin: float, give_up: float) -> Bounds:
        system = reaching("violation", product, gap <= margin)
        return probability(system, steps, _PRECISION, give_up=give_up)

    risk, kept, failed = worst_case(0.0, 1.0), 0, len(margins)
    if risk.high > max_risk:
        raise InputError(
            f"No shield can promise max_risk={max_risk:g} here. The least that one can promise is "
            f"{rounded(risk.high, 4, up=True)}."
            + ("" if steps else " With a time limit (max_steps), it may be less.")
        )
    while failed - kept > 1:
        middle = (kept + failed) // 2
        try:
            found = worst_case(margins[middle], max_risk)
        except LimitError:  # What cannot be proved is not promised.
            found = Bounds(0.0, np.inf)
        if found.high <= max_risk:
            kept, risk = middle, found
        else:
            failed = middle
    safest = np.argmax(gap == 0, axis=1)[:, None]
    return indices(np.where(gap <= margins[kept], np.arange(gap.shape[1]), safest)), risk


def _least_risks(system: System, steps: int | None) -> Floats:
    """Return each choice's risk over a whole episode, if the safest choices follow it."""
    everywhere = system._replace(start=np.full(system.n_states, 1 / system.n_states), base=0.0)
    if steps is None:
        with suppress(LimitError):
            return choice_values(system, _least_ever(everywhere))
        steps = _LONG_EPISODE
    negated = everywhere._replace(reward=-system.reward)
    return choice_values(system, -finite_values(negated, steps - 1, floor=NEGLIGIBLE))


def _least_ever(system: System) -> Floats:
    """Return each state's least risk with no time limit."""
    graph = Graph(system)
    never, surely = _certain(system, graph, least=True)
    risks, rest = surely.astype(np.float64), ~(never | surely)
    if rest.any():
        open_ = quotient(system, numbered(rest), graph.every, risks).system
        negated = open_._replace(reward=-open_.reward, base=-open_.base)
        safest = best_transient(negated, _PRECISION, Bounds(-1.0, 0.0)).choice
        if (values := policy_values(open_, Graph(open_), safest, _WORK)) is None:
            raise LimitError
        risks[rest] = np.maximum(values[:, 0], NEGLIGIBLE)
    return risks


def can_succeed(product: Product, allowed: Mask, steps: int | None) -> bool:
    """Return whether some allowed run completes the task in time, or may beyond the range tracked."""
    system = reaching("success", product, allowed, beyond=1.0)
    graph = Graph(system)
    if not graph.attract(graph.every, system.reward > 0).reached[system.start > 0].any():
        return False
    return steps is None or probability(system, steps, _PRECISION, give_up=0.0).high > 0
