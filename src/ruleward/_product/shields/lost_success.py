"""What a shield costs the task, where that is quick to find, and what to do about it."""

from contextlib import suppress

from ruleward._errors import RulewardError
from ruleward._product.checker import Checker
from ruleward._product.constrained import safe_success_tradeoff
from ruleward._product.problem import Problem
from ruleward._product.targets import target_of
from ruleward._solvers.bounds import Precision
from ruleward._solvers.graph import Graph
from ruleward._solvers.reachability import probability
from ruleward._spec.rule_bounds import MaxRisk, bounds_in

_QUICK = 10**8  # Outcomes times steps: a backward induction of a tenth of a second.
_SMALL = 20_000  # With no time limit, the outcomes that are solved about as quickly.
_LEVELLED = 5 * 10**6  # Outcomes times levels, past which even building that product is slow.
_RUINED = 0.01
# The shares of safe success under which each kind of shield warns.
_TIMID_MASK = 0.9
_TIMID_BUDGET = 0.5
_DIGITS = 1e-3
BARRED = 0.01
"""A shield that leaves under this share of the best chance of success bars the task."""


def is_quick(problem: Problem) -> bool:
    """Return whether a probability under the shield takes a fraction of a second."""
    product = problem.folded.products.plain.first()
    size = _with_shield(problem, len(product.event))
    if product.truncated:
        return False
    if problem.spec.clock:
        return size <= _LEVELLED
    if problem.judged_steps:
        return size * problem.judged_steps <= _QUICK
    return size <= 4 * _SMALL


def _with_shield(problem: Problem, size: int) -> int:
    """Return what a `size` grows to, once the shield's state is part of the product."""
    if problem.shield is None:
        return size
    return size * problem.shield.n_levels


def bars_task(problem: Problem) -> bool:
    """Return whether a shield is known to be what keeps the task from being completed."""
    if problem.shield is None or problem.spec.task is None:
        return False
    with suppress(
        RulewardError, MemoryError
    ):  # It only serves advice, which is not worth an error.
        free = problem.unshielded
        if not _can_succeed(problem):
            return _can_succeed(free)
        if is_quick(problem):
            left, whole = (Checker(each).probability("success") for each in (problem, free))
            return left.high < BARRED * whole.low
    return False


def lost_success_warning(before: Problem, after: Problem, max_risk: MaxRisk) -> str | None:
    """Return a warning if the shield of `after` takes much from the task of `before`."""
    assert after.shield is not None
    losses = []
    advice = "Allow more risk."
    product = before.folded.products.first()
    steps = before.judged_steps
    if after.shield.n_levels > 1 and len(product.event) * after.shield.n_levels > _LEVELLED:
        return None
    if not _can_succeed(after):
        if not _can_succeed(before):
            return None
        losses.append("makes the task impossible, which it is not without the shield")
    elif steps and is_quick(after):
        left, whole = (Checker(each).probability("success").high for each in (after, before))
        if left < _RUINED * whole:
            losses.append(f"cuts the best chance of success from {whole:.2g} to {left:.2g}")
    # A policy within the least of several bounds keeps them all.
    shortfall = _shortfall(before, after, min(bounds_in(max_risk)))
    if shortfall:
        losses.append(
            "keeps a safe success of {:.3g}, where the bound permits {:.3g}".format(*shortfall)
        )
        advice = _way_out(before, after)
    if not losses:
        return None
    if steps is None and after.shield.is_mask and not is_quick(after):
        advice += " Or set max_steps: without it, a wider mask may have been too large to judge."
    return f"At max_risk={max_risk:g} the shield {'. It '.join(losses)}. {advice}"


def _can_succeed(problem: Problem) -> bool:
    """Return whether some allowed run may complete the task in time."""
    if problem.spec.clock and problem.folded.products.is_large:  # This needs no product.
        return Checker(problem).probability("success").high > 0
    product = problem.folded.products.first()
    steps = problem.judged_steps
    process = target_of(product.spec).process(product, problem.allowed(product), beyond=1.0)
    graph = Graph(process)
    if not graph.attract(graph.every, process.reward > 0).reached[process.start > 0].any():
        return False
    return steps is None or probability(process, steps, Precision(_DIGITS), give_up=0.0).high > 0


def _shortfall(before: Problem, after: Problem, max_risk: float) -> tuple[float, float] | None:
    """Return the best safe success under the shield and within the bound, if they are far apart."""
    assert after.shield is not None
    if not is_quick(after):
        return None
    share = _TIMID_BUDGET
    if after.shield.is_mask:
        share = _TIMID_MASK
    with suppress(RulewardError):  # A figure that cannot be had must not cost the shield.
        kept = Checker(after).probability("safe_success").high
        most = Checker(before).probability("safe_success").low
        if kept < share * most:
            permitted = safe_success_tradeoff(before, _DIGITS * most / 10).best_within(max_risk)
            if kept < share * permitted.value.low:
                return kept, permitted.value.low
    return None


def _way_out(before: Problem, after: Problem) -> str:
    could_watch = before.judged_steps is not None and before.spec.clock is None
    if after.spec.shield_memory:
        if could_watch:
            return "Pass clock=True, so that the agent can act on the time left."
        return "Allow more risk."
    return 'Pass shield="budget", which remembers how much risk is left.'
