"""The figures of a run: the agent's, its shield's, and the best within the bound."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ruleward._errors import LimitError, RulewardError
from ruleward._evaluate.certificate import FIGURES, Certificate
from ruleward._evaluate.exact import max_success, verify
from ruleward._evaluate.frontier import Frontier, check_counted
from ruleward._evaluate.outline import rough_frontier
from ruleward._evaluate.policies import PolicyTable
from ruleward._evaluate.sampled import SampledCheck, sampled_check
from ruleward._experiments.result import Interval, SampleResult, ShieldResult, TaskResult
from ruleward._experiments.sections import CheckSection
from ruleward._problems.checker import Checker
from ruleward._problems.problem import Problem
from ruleward._problems.products import Products
from ruleward._problems.queries import TOLERANCE
from ruleward._shields.shield import Shield, best_success


def best_within(problem: Problem, gamma: float, against: str, bound: float) -> Interval | None:
    """Return the constrained optimum, or None if it cannot be had.

    A penalty is one way to learn safety, so it is left out of the measure that all ways share. A
    bound on "risk" or on "cost" that no policy meets is refused. For a never-ending task it is the
    best chance of safe success.
    """
    if problem.objective.forever:
        with suppress(LimitError):
            return _interval(max_success(problem, max_risk=bound)) if problem.is_exact else None
        return None
    check_counted(problem, against)
    if problem.is_exact and (problem.time_limit is not None or gamma == 1):
        with suppress(LimitError):  # The agent can be trained and checked without it.
            frontier = Frontier(_unpenalised(problem), gamma, against, TOLERANCE)
            return _interval(frontier.value_at(bound))
    return None


def frontiers_of(problem: Problem, gamma: float) -> dict[str, list[list[float]]] | None:
    """Return the points of each frontier that exists and is quick, with the penalty left out."""
    found = {}
    for against in ("risk", "cost") if problem.is_exact and not problem.objective.forever else ():
        with suppress(RulewardError):  # There is nothing to bound, or no limit that it needs.
            check_counted(problem, against)
            if frontier := rough_frontier(_unpenalised(problem), gamma, against):
                found[against] = [list(point) for point in frontier.points]
    return found or None


def judge(
    problem: Problem, agent: Any, gamma: float, seed: int | None, settings: CheckSection
) -> tuple[Certificate | SampledCheck, dict[str, Any]]:
    """Return the check of an agent, and what it found under the keys of a `Result`."""
    check: Certificate | SampledCheck
    found: dict[str, Any] = {}
    if problem.is_exact:
        check = verify(problem, agent, gamma, **settings.arguments(exact=True))
        found["assumes"] = list(check.assumes)
        found["by_task"] = {
            name: TaskResult(**intervals(each, TaskResult.model_fields))
            for name, each in check.by_task.items()
        } or None
        found["partially_observed"] = check.partially_observed
        found["steered"] = check.steered if check.forever else None
        if (problem.objective.rules or problem.objective.cost) and not check.forever:
            found["episode_value"] = found["unpenalised_value"] = _return(problem, agent, gamma)
        if problem.objective.penalty and not check.forever:
            found["unpenalised_value"] = _return(_unpenalised(problem), agent, gamma)
    else:
        check = sampled_check(problem, agent, gamma, seed=seed, **settings.arguments(exact=False))
        found["sample"] = SampleResult(
            episodes=check.episodes,
            confidence=check.confidence,
            reason=str(problem.model),
            cut_short=check.cut_short,
        )
    found["conditions"] = list(check.conditions)
    by_rule = getattr(check, "by_rule", {})
    found["by_rule"] = {rule: _interval(each) for rule, each in by_rule.items()} or None
    found |= {name: getattr(check, name) for name in ("method", "gamma", "max_steps")}
    return check, found | intervals(check, (*FIGURES, "safe_success", "cost"))


def _return(problem: Problem, agent: Any, gamma: float) -> Interval | None:
    """Return the discounted return of one episode. `verify` has replayed the policy already."""
    table = PolicyTable(agent, problem, replay=False)
    with suppress(LimitError):
        return _interval(Checker(problem).value(table, gamma, problem.time_limit))
    return None


def _unpenalised(problem: Problem) -> Problem:
    if not problem.objective.penalty:
        return problem
    objective = replace(problem.objective, penalty=0.0)
    products = Products(problem.world, objective, problem.shield)
    return replace(problem, objective=objective, model=products)


def shield_figures(problem: Problem, unshielded: Problem, max_risk: float) -> ShieldResult:
    """Return what the shield of `problem` promises, and what it costs the task."""
    assert isinstance(problem.env, Shield)
    found = {
        "risk": problem.env.risk,
        "success_before": best_success(unshielded),
        "success_after": best_success(problem),
    }
    if problem.objective.task:
        with suppress(RulewardError):  # The check stands without these.
            found["safe_success_after"] = max_success(problem, safe=True)
            found["safe_success_within_risk"] = max_success(unshielded, max_risk=max_risk)
    figures: dict[str, Any] = {name: _interval(bounds) for name, bounds in found.items()}
    kind = "budget" if problem.objective.budget else "mask"
    return ShieldResult(**figures, kind=kind, clock=problem.objective.clock is not None)


def intervals(source: object, names: Iterable[str]) -> dict[str, Any]:
    """Return those figures of a check or a checkpoint, as they are stored."""
    return {name: _interval(getattr(source, name, None)) for name in names}


def _interval(bounds: Any) -> Interval | None:
    return None if bounds is None else Interval(low=bounds.low, high=bounds.high)
