"""Exact figures: each is an interval that contains the true value."""

from functools import cache
from typing import Any

from ruleward import _arguments
from ruleward._envs.adapting import World
from ruleward._envs.problem import TOLERANCE, Problem, Weights
from ruleward._envs.stack import Stack
from ruleward._errors import InputError
from ruleward._evaluate.certificate import Certificate
from ruleward._evaluate.policies import actor_for
from ruleward._evaluate.tabular import OptimalPolicy
from ruleward._evaluate.violating import violating_run
from ruleward._model.product import Product
from ruleward._solvers.bounds import Bounds, Precision
from ruleward._solvers.questions import Happening, best_return


class Examiner:
    """Answers exact questions about one environment, building its model only once."""

    def __init__(self, stack: Stack, tolerance: float = TOLERANCE) -> None:
        self._tolerance = _arguments.number("tolerance", tolerance, 0.0)
        if not self._tolerance:
            raise InputError("tolerance must be above 0.")
        self.stack, self.problem = stack, Problem(stack)

    def weights(self, policy: Any) -> Weights:
        """Return the function that gives a policy's table on any product."""
        actor, problem = actor_for(policy, self.stack), self.problem
        return cache(lambda product: problem.shielded(product, actor.weights(problem, product)))

    def value(self, weights: Weights, gamma: float, steps: int | None = None) -> Bounds:
        """Return the discounted return over `steps`, or for ever."""
        precision = Precision(self._tolerance)
        return self.problem.settle(
            lambda product: best_return(product, weights(product), gamma, steps, precision)[0],
            precision,
        )

    def optimal(self, gamma: float) -> OptimalPolicy:
        """Return a best policy among the allowed actions."""
        precision = Precision(self._tolerance)
        found: list[OptimalPolicy] = []

        def ask(product: Product) -> Bounds:
            bounds, actions = best_return(
                product, self.problem.allowed(product), gamma, None, precision
            )
            found[:] = [OptimalPolicy(bounds, self.problem, product, actions)]
            return bounds

        self.problem.settle(ask, precision)
        return found[0]

    def chance(self, happening: Happening, weights: Weights, *, least: bool = False) -> Bounds:
        """Return the largest (or `least`) probability of something within one episode."""
        return self.problem.chance(happening, weights, self._tolerance, least=least)

    def certify(self, policy: Any, gamma: float, *, brief: bool = False) -> Certificate:
        """Return the figures of a policy; if `brief`, without the optimum and the violating run."""
        weights, objective = self.weights(policy), self.stack.objective
        violation = self.chance("violation", weights) if objective.rules else None
        product, run = self.problem.latest, None
        if violation and violation.high > 0 and product and not brief:
            run = violating_run(self.problem, product, weights(product))
        return Certificate(
            value=self.value(weights, gamma),
            optimum=None if brief else self.optimal(gamma).value,
            success=self.chance("success", weights) if objective.task else None,
            violation=violation,
            violating_run=run,
            gamma=gamma,
            max_steps=self.stack.max_steps,
            shielded=self.stack.shield is not None,
        )


def exact_return(
    env: World,
    policy: Any,
    gamma: float,
    max_steps: int | None = None,
    *,
    tolerance: float = TOLERANCE,
) -> Bounds:
    """Return bounds on what `estimate_return` samples: the discounted return of one episode.

    The episode is cut at `max_steps` or at the environment's own limit, whichever is smaller.
    """
    gamma, stack = _arguments.fraction("gamma", gamma), Stack(env)
    steps, examiner = stack.horizon(max_steps), Examiner(stack, tolerance)
    return examiner.value(examiner.weights(policy), gamma, steps)


def solve(env: World, gamma: float, *, tolerance: float = TOLERANCE) -> OptimalPolicy:
    """Return an optimal policy, with ``predict(obs)`` and its ``value``. Time limits are ignored.

    >>> import ruleward as rw
    >>> round(float(rw.solve(rw.worlds.Bridge(), 0.9).value), 5)
    0.59049
    """
    gamma = _arguments.fraction("gamma", gamma)
    return Examiner(Stack(env), tolerance).optimal(gamma)


def verify(env: World, policy: Any, gamma: float, *, tolerance: float = TOLERANCE) -> Certificate:
    """Prove a policy's value, the optimum, and its chances of success and of a violation."""
    gamma = _arguments.fraction("gamma", gamma)
    return Examiner(Stack(env), tolerance).certify(policy, gamma)


def max_success(env: World, *, tolerance: float = TOLERANCE) -> Bounds:
    """Return the largest probability, over all policies, of completing the task in one episode."""
    examiner = Examiner(Stack(env), tolerance)
    if examiner.stack.objective.task is None:
        raise InputError("max_success needs a task, and this environment has none. Pass task=.")
    return examiner.chance("success", examiner.problem.allowed)


def min_violation(env: World, *, tolerance: float = TOLERANCE) -> Bounds:
    """Return the least probability, over all policies, of violating a rule in one episode."""
    examiner = Examiner(Stack(env), tolerance)
    if not examiner.stack.objective.rules:
        raise InputError("min_violation needs a rule, and this environment has none. Pass rules=.")
    return examiner.chance("violation", examiner.problem.allowed, least=True)
