"""The risk that a shield must bound: that of the worst world, if the model is a set of them."""

import numpy as np

from ruleward._arrays import Floats, Mask
from ruleward._product.extremes import Extreme, n_draw_states
from ruleward._product.product import Product
from ruleward._product.targets import Violation
from ruleward._solvers.decision_process import DecisionProcess
from ruleward._solvers.quotient import numbered, quotient
from ruleward._spec.memories.memory import Memory

_WORST = Extreme(lowest=False, unknown=1.0)


def worst_episodes(
    product: Product, allowed: Mask | None = None, rule: Memory | None = None
) -> DecisionProcess:
    """Return the process that pays 1, and stops, at the first violation of `rule`, or of any.

    Nature makes that as likely as it can, and an outcome or a start never seen counts as one. The
    process has the `allowed` choices, by default all, and the draw states of `extremes.py`.
    """
    if allowed is None:
        allowed = np.ones(product.mdp.n_choices, np.bool_)
    return Violation(rule).process(product, allowed, extreme=_WORST)


def worst_risks(
    product: Product, allowed: Mask | None = None, rule: Memory | None = None
) -> DecisionProcess:
    """Return `worst_episodes` with just the product's states.

    An uncertain start then has the greatest probability that it can have. Those may sum to more
    than 1. No risk is negative, so the figure is still an upper bound in every world.
    """
    process = worst_episodes(product, allowed, rule)
    sets = product.table.model.start_sets
    if sets is None:
        return process
    n_draws = n_draw_states(product)
    kept = numbered(np.arange(process.n_states) >= n_draws)
    process = quotient(process, kept, np.ones(process.mdp.n_choices, np.bool_)).process
    greatest: Floats = np.tile(sets.high[:-1] / n_draws, n_draws)
    violated = product.table.violated_at_start(rule)
    start = np.zeros(product.n_states)
    start[: len(greatest)] = np.where(violated, 0.0, greatest)
    return process._replace(start=start, base=float(greatest[violated].sum() + sets.high[-1]))
