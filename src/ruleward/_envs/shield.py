"""The wrapper that keeps every policy within a bound on risk."""

import warnings
from dataclasses import replace
from functools import cached_property
from itertools import islice

from gymnasium.utils import RecordConstructorArgs

from ruleward import _arguments
from ruleward._envs.adapting import Env, as_env, check_order
from ruleward._envs.masking import Masking, Replacements
from ruleward._envs.problem import TOLERANCE, Problem
from ruleward._envs.stack import Stack
from ruleward._errors import InputError, LimitError
from ruleward._machines.counters import counter_bounds
from ruleward._model.product import Product, build_product
from ruleward._model.table import Table
from ruleward._solvers.bounds import Bounds
from ruleward._solvers.shielding import (
    can_succeed,
    quick_success,
    too_large_to_widen,
    widest_shield,
)

_RANGES_TRIED = 3
_RUINED = 0.01


class Shield(Masking, RecordConstructorArgs):
    """Forbids actions so that, under every policy, an episode violates a rule with probability at
    most `max_risk`. A bound that cannot be promised is refused, naming the least that can.

    ``info["shield"]`` says whether the action was "replaced", and which "action" was taken.

    Attributes:
        risk: Bounds on the probability of a violation under the worst policy.
    """

    def __init__(self, env: Env, max_risk: float = 0.0) -> None:
        RecordConstructorArgs.__init__(self, max_risk=max_risk)
        max_risk, env = _arguments.fraction("max_risk", max_risk), as_env(env)
        check_order(env, self._layer)
        stack = Stack(env)
        if stack.tracker is None or not stack.objective.rules:
            raise InputError("A Shield needs rules. Put a SafetyMonitor inside it, or pass rules=.")
        problem = Problem(stack)
        product, skipped = _finite_product(problem)
        taken, self.risk = widest_shield(product, stack.max_steps, max_risk)
        super().__init__(env, stack.tracker, problem.world, Replacements(product, taken, skipped))
        if stack.objective.task and (harm := self._harm_to_task(problem)):
            advice = "Allow more risk."
            if too_large_to_widen(product, stack.max_steps):
                advice = "A product this large gets the narrowest mask unless max_steps is set."
            warnings.warn(f"At max_risk={max_risk:g} the shield {harm}. {advice}", stacklevel=2)

    def _harm_to_task(self, problem: Problem) -> str | None:
        product, steps = next(problem.products()), problem.stack.max_steps
        shielded = self._replacements.on(product) == self._replacements.unchanged
        free = problem.allowed(product)
        if not can_succeed(product, shielded, steps):
            possible = can_succeed(product, free, steps)
            return "makes the task impossible, which it is not without the shield" * possible
        after = quick_success(product, shielded, steps)
        if after is not None and after < _RUINED:
            before = quick_success(product, free, steps) or 0.0
            if after < _RUINED * before:
                return f"cuts the best chance of success from {before:.2g} to {after:.2g}"
        return None

    @cached_property
    def success_before(self) -> Bounds | None:
        """The best chance of completing the task without the shield; None if there is no task."""
        return _best_success(self.env)

    @cached_property
    def success_after(self) -> Bounds | None:
        """The best chance of completing the task under the shield; None if there is no task."""
        return _best_success(self)


def _best_success(env: Env) -> Bounds | None:
    problem = Problem(Stack(env))
    task = problem.stack.objective.task
    return problem.chance("success", problem.allowed, TOLERANCE) if task else None


def _finite_product(problem: Problem) -> tuple[Product, int]:
    """Return a product with no states left out, and how much of a configuration it ignores.

    Where counters have no bound, the task is left out. All that it does to risk is to end episodes
    early, so a promise made without it holds with it.
    """
    objective = problem.stack.objective
    bounded = objective.task is None or None not in counter_bounds(objective.task, None)
    try:
        for product in islice(problem.products(), None if bounded else _RANGES_TRIED):
            if not product.truncated:
                return product, 0
    except LimitError:
        if bounded:
            raise
    rules_alone = Table(replace(objective, task=None), problem.world.model, {})
    return build_product(rules_alone, 0), objective.split
