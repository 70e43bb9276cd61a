"""The model checker: figures about a Problem, each an interval that contains the true value."""

from collections.abc import Callable
from functools import partial

from ruleward import _arguments
from ruleward._arrays import Array, Indices
from ruleward._errors import InputError
from ruleward._product.problem import Problem, Weights
from ruleward._product.product import Product
from ruleward._product.queries import (
    TOLERANCE,
    Quantity,
    Target,
    best_acceptance,
    best_return,
    probability_of,
)
from ruleward._product.reached import Reached
from ruleward._solvers.bounds import Bounds, Precision


def checked_tolerance(tolerance: object) -> float:
    """Return a `tolerance` argument as a number."""
    if not (checked := _arguments.number("tolerance", tolerance, 0.0)):
        raise InputError("tolerance must be above 0.")
    return checked


class Checker:
    """Puts each query to a product that is large enough for the `tolerance`.

    Where a method takes `weights`, they are a policy's. The default is every allowed choice.

    Attributes:
        product: The product that answered the latest query.
    """

    product: Product

    def __init__(self, problem: Problem, tolerance: float = TOLERANCE) -> None:
        self.tolerance = checked_tolerance(tolerance)
        self.problem, self._folded = problem, problem.folded
        self._products = self._folded.products
        self._reached: Reached | None = None

    def value(self, weights: Weights, gamma: float, steps: int | None = None) -> Bounds:
        """Return the discounted return over `steps`, or for ever."""
        return self._best(weights, gamma, steps)[0]

    def cost(self, weights: Weights) -> Bounds:
        """Return the expected total cost of one episode."""
        return self._best(weights, 1.0, self.problem.time_limit, "cost")[0]

    def optimum(self, gamma: float) -> tuple[Bounds, Indices]:
        """Return the best discounted return, and the action that attains it in each state.

        For a never-ending task it is the best chance of acceptance, whatever `gamma`.
        """
        if self.problem.spec.forever:
            self.product, precision = (
                self._products.first(),
                Precision.of_probability(self.tolerance),
            )
            allowed = self._folded.allowed(self.product)
            bounds, choices = best_acceptance(self.product, allowed, precision)
        else:
            bounds, choices = self._best(None, gamma, None)
        return bounds, self.product.actions_of(choices)

    def _best(
        self,
        weights: Weights | None,
        gamma: float,
        steps: int | None,
        quantity: Quantity = "reward",
    ) -> tuple[Bounds, Indices]:
        if steps is None:
            self._products.check_endless("A discounted value")
        precision, choices = Precision(self.tolerance), list[Indices]()

        def ask(product: Product, chosen: Array) -> Bounds:
            bounds, choice = best_return(product, chosen, gamma, steps, precision, quantity)
            choices[:] = [choice]
            return bounds

        return self._refine(ask, weights, precision), choices[0]

    def probability(
        self, target: Target, weights: Weights | None = None, *, least: bool = False
    ) -> Bounds:
        """Return the largest (or `least`) probability of reaching `target` within one episode."""
        precision, steps = Precision.of_probability(self.tolerance), self.problem.judged_steps
        ask = partial(probability_of, target, steps=steps, precision=precision, least=least)
        return self._refine(ask, weights, precision)

    def _refine(
        self, ask: Callable[[Product, Array], Bounds], weights: Weights | None, precision: Precision
    ) -> Bounds:
        """Ask products that are just large enough, with the weights of their choices."""
        weigh, refine = weights or self._folded.allowed, self._products.refine
        if weights and self.problem.spec.many_rules:
            if self._reached is None or self._reached.weights is not weights:
                self._reached = Reached(self.problem, weights)
            refine = self._reached.refine
        bounds, self.product = refine(lambda product: ask(product, weigh(product)), precision)
        return bounds
