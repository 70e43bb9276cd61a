"""The model checker: figures about a Problem, each an interval that contains the true value."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from ruleward import _arguments
from ruleward._arrays import Array, Indices
from ruleward._errors import InputError
from ruleward._free_memory import within_memory
from ruleward._product.folding import Folding
from ruleward._product.followed import Followable
from ruleward._product.memoryless import Optimum, optimum_without_product, without_product
from ruleward._product.problem import Problem, Weights
from ruleward._product.product import Product
from ruleward._product.queries import NO_POLICY, TOLERANCE, Query, Target
from ruleward._product.reached import Reached
from ruleward._product.targets import Total, Violation, target_of
from ruleward._product.unlifted import best_without_lifting
from ruleward._solvers.bounds import Bounds, Precision
from ruleward._solvers.decision_process import Solution
from ruleward._spec.memories.memory import Memory

Event = Literal["success", "safe_success", "violation"] | Memory
"""What may happen in an episode. A rule stands for the violation of that rule."""


def checked_tolerance(tolerance: object) -> float:
    """Return a `tolerance` argument as a number."""
    checked = _arguments.number("tolerance", tolerance, 0.0)
    if not checked:
        raise InputError("tolerance must be above 0.")
    return checked


class Checker:
    """Puts each query to a product that is large enough for the `tolerance`.

    Where a method takes `weights`, they are a policy's. The default is every allowed choice.

    Attributes:
        product: The product that answered the latest query that needed one.
    """

    product: Product

    def __init__(self, problem: Problem, tolerance: float = TOLERANCE) -> None:
        self.tolerance = checked_tolerance(tolerance)
        self.problem = problem
        self._folded = problem.folded
        self._products = self._folded.products
        self._reached: Reached | None = None

    def solve(self, query: Query, weights: Weights | None = None) -> Solution:
        """Answer a query. The policy's choices are those of `product`.

        In a set of worlds the bounds hold in each of them, and the policy guarantees the lower.
        """
        with within_memory("Solving the model"):
            if self.problem.world.model.uncertainty is None:
                return self._solve(query, weights)
            return self._solve_both_ends(query, weights)

    def _solve_both_ends(self, query: Query, weights: Weights | None) -> Solution:
        # Each end is refined by itself, since the tolerance is not about the gap between them.
        high = self._solve(replace(query, end="high", with_policy=False), weights)
        low = self._solve(replace(query, end="low"), weights)
        return Solution(Bounds(low.bounds.low, max(high.bounds.high, low.bounds.low)), low.choice)

    def _solve(self, query: Query, weights: Weights | None) -> Solution:
        if query.horizon is None and not query.target.is_probability:
            self._products.check_endless("A discounted value")
        precision = query.precision(self.tolerance)
        choice = NO_POLICY
        if weights is None:
            best = best_without_lifting(self._products, query)
            if best is not None:
                return Solution(best, NO_POLICY)

        def ask(product: Product, chosen: Array) -> Bounds:
            nonlocal choice
            bounds, choice = query.solve(product, chosen, precision)
            return bounds

        bounds = self._refine(ask, weights, precision)
        return Solution(bounds, choice)

    def value(self, weights: Weights, gamma: float, steps: int | None = None) -> Bounds:
        """Return the discounted return over `steps`, or with no limit."""
        return self.solve(Query(Total("reward", gamma), steps), weights).bounds

    def cost(self, weights: Weights) -> Bounds:
        """Return the expected total cost of one episode."""
        return self.solve(Query(Total("cost"), self.problem.time_limit), weights).bounds

    def optimum(self, gamma: float, *, with_policy: bool = False) -> tuple[Bounds, Indices]:
        """Return the best figure that policies are judged by and, if asked, each state's action."""
        objective = target_of(self.problem.spec).objective(gamma)
        bounds, choices = self.solve(Query(objective, with_policy=with_policy))
        if not with_policy:
            return bounds, NO_POLICY
        return bounds, self.product.actions_of(choices)

    def optimum_on_world(self, gamma: float) -> Optimum | None:
        """Return the `optimum` with its policy, if that needs no product."""
        query = Query(target_of(self.problem.spec).objective(gamma))
        precision = query.precision(self.tolerance)
        with within_memory("Solving the model"):
            return optimum_without_product(self._folded, query.target, precision)

    def probability(
        self, event: Event, weights: Weights | None = None, *, least: bool = False
    ) -> Bounds:
        """Return the largest (or `least`) probability of an `event` within one episode."""
        target = self._target(event)
        query = Query(target, self.problem.judged_steps, "least" if least else "largest")
        if weights is None:
            with within_memory("Solving the model"):
                found = without_product(self._folded, query, query.precision(self.tolerance))
            if found is not None:
                return found
        return self.solve(query, weights).bounds

    def _target(self, event: Event) -> Target:
        if event == "success":
            return target_of(self.problem.spec)
        if event == "safe_success":
            return target_of(self.problem.spec).safely()
        if event == "violation":
            return Violation()
        return Violation(event)

    def _refine(
        self, ask: Callable[[Product, Array], Bounds], weights: Weights | None, precision: Precision
    ) -> Bounds:
        """Ask products that are just large enough, with the weights of their choices."""
        weigh = weights or self._folded.allowed
        refine = self._products.refine
        if weights and Folding(self.problem.spec).sinks:
            if self._reached is None or self._reached.weights is not weights:
                self._reached = Reached(self.problem, weights)
            refine = self._reached.refine
        elif isinstance(weights, Followable):
            followed = weights.followed(self._products)
            if followed is not None:
                self.product = followed
                return ask(followed, weigh(followed))
        bounds, self.product = refine(lambda product: ask(product, weigh(product)), precision)
        return bounds
