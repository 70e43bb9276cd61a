"""The risk that a shield must bound: that of the worst world, if the model is a set of them."""

from typing import NamedTuple

import numpy as np

from ruleward._arrays import Floats, Mask
from ruleward._product.extremes import Extreme, Opening, n_draw_states, process_in
from ruleward._product.product import Product
from ruleward._solvers.decision_process import DecisionProcess
from ruleward._solvers.payoff import Payoff
from ruleward._solvers.quotient import numbered, quotient

_WORST = Extreme(lowest=False, unknown=1.0)


class Violations(NamedTuple):
    """Which of a product's events, (events,), and of its starts, (starts,), are to count."""

    hits: Mask
    at_start: Mask


def _of_any_rule(product: Product) -> Violations:
    return Violations(product.table.violated.ravel(), product.table.violated_at_start())


def worst_episodes(
    product: Product, allowed: Mask | None = None, violations: Violations | None = None
) -> DecisionProcess:
    """Return the process that pays 1, and stops, at the first of `violations`, by default all.

    Nature makes that as likely as it can, and an outcome or a start never seen counts as one. The
    process has the `allowed` choices, by default all, and the draw states of `extremes.py`.
    """
    if allowed is None:
        allowed = np.ones(product.mdp.n_choices, np.bool_)
    hits, at_start = violations or _of_any_rule(product)
    payoff = Payoff(hits.astype(np.float64), hits, 0.0)
    return process_in(product, payoff, allowed, _WORST, Opening(at_start, at_start))


def episode_steps(product: Product, steps: int | None) -> int | None:
    """Return the time limit of `worst_episodes`, in which a drawn start is one more step."""
    if steps and n_draw_states(product):
        return steps + 1
    return steps


def worst_risks(
    product: Product, allowed: Mask | None = None, violations: Violations | None = None
) -> DecisionProcess:
    """Return `worst_episodes` with just the product's states.

    An uncertain start then has the greatest probability that it can have. Those may sum to more
    than 1. No risk is negative, so the figure is still an upper bound in every world.
    """
    process = worst_episodes(product, allowed, violations)
    sets = product.table.model.start_sets
    if sets is None:
        return process
    n_draws = n_draw_states(product)
    kept = numbered(np.arange(process.n_states) >= n_draws)
    process = quotient(process, kept, np.ones(process.mdp.n_choices, np.bool_)).process
    greatest: Floats = np.tile(sets.high[:-1] / n_draws, n_draws)
    violated = (violations or _of_any_rule(product)).at_start
    start = np.zeros(product.n_states)
    start[: len(greatest)] = np.where(violated, 0.0, greatest)
    return process._replace(start=start, base=float(greatest[violated].sum() + sets.high[-1]))
