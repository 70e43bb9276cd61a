"""An environment as a product model, with its counters tracked as far as a question needs."""

import math
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np

from ruleward._arrays import Array, Floats, Mask
from ruleward._envs.stack import Stack
from ruleward._errors import LimitError, NotExactError
from ruleward._limits import limits
from ruleward._model.product import Product, build_product
from ruleward._solvers.bounds import Bounds, Precision
from ruleward._solvers.questions import Happening, chance_of

TOLERANCE = 1e-6

Weights = Callable[[Product], Array]

_FIRST_RANGE = 8
_WAY_OUT = "Use a smaller gamma for a value, or max_steps for a probability"


def _check_growth(met: list[int]) -> None:
    """Refuse a doubling that is on course for twice the limit, since getting there is slow."""
    if len(met) > 1 and (expected := met[-1] ** 2 // met[-2]) > 2 * limits.configurations:
        cause = f"Tracking the counters further would take about {expected:,} configurations"
        raise limits.error("configurations", cause, "Bound or reset the counters")


class Problem:
    """The exact view of an environment. It is refused, with the reason, if there is none."""

    def __init__(self, stack: Stack) -> None:
        self.stack = stack
        try:
            self.world = stack.world()
        except NotExactError as error:
            raise NotExactError(
                f"This environment has no exact model: {error}. Learners still work on it, and "
                "rw.sampled_check gives sampled figures."
            ) from error.__cause__
        self.table = stack.table(self.world)
        self._products: dict[int, Product] = {}
        self.latest: Product | None = None  # The product that settled the latest question.
        self._keys: dict[Product, list[Hashable]] = {}

    def products(self) -> Iterator[Product]:
        """Yield products that track ever more of the counters, until one tracks all they reach."""
        counter_range, met = min(_FIRST_RANGE, limits.counter_range), list[int]()
        while True:
            if counter_range not in self._products:
                if counter_range < limits.counter_range:
                    _check_growth(met)
                self._products[counter_range] = build_product(self.table, counter_range)
            yield self._products[counter_range]
            if counter_range >= limits.counter_range:
                raise limits.error("counter_range", "A counter can rise too far", _WAY_OUT)
            met.append(len(np.unique(self._products[counter_range].config)))
            counter_range = min(2 * counter_range, limits.counter_range)

    def settle(self, ask: Callable[[Product], Bounds], precision: Precision) -> Bounds:
        """Ask a question of ever larger products, until the answer is narrow enough."""
        products = self.products()
        bounds = ask(product := next(products))
        while product.truncated and not precision.met_by(bounds):
            if math.isinf(bounds.high - bounds.low) and self._pumps(product):
                raise LimitError(
                    "A counter can rise without end, and at gamma 1 nothing bounds what is paid "
                    f"then: the figure is only proven to lie in {bounds}. Use a gamma below 1."
                )
            try:
                product = next(products)
            except LimitError as error:
                raise LimitError(
                    f"{error} So far the figure is proven to lie in {bounds}."
                ) from None
            bounds = ask(product)
        self.latest = product
        return bounds

    def _pumps(self, product: Product) -> bool:
        """Return whether there are far more configurations than a walk without cycles meets."""
        met = len(np.unique(product.config))
        return met > _FIRST_RANGE * max(self.world.model.n_states, _FIRST_RANGE)

    def allowed(self, product: Product) -> Mask:
        """Return the actions that a policy may take in each state."""
        n_actions = product.outcomes.n_actions
        if self.stack.shield is None:
            return np.ones((product.n_states, n_actions), np.bool_)
        return np.equal(self.stack.shield._replacements.on(product), np.arange(n_actions))

    def shielded(self, product: Product, weights: Floats) -> Floats:
        """Return the probabilities of the actions really taken, given those of the ones chosen."""
        if self.stack.shield is None:
            return weights
        taken = np.zeros_like(weights)
        rows = np.arange(len(weights))[:, None]
        np.add.at(taken, (rows, self.stack.shield._replacements.on(product)), weights)
        return taken

    def chance(
        self, happening: Happening, weights: Weights, tolerance: float, *, least: bool = False
    ) -> Bounds:
        """Return the largest (or `least`) probability of something within one episode."""
        precision, steps = Precision.of_probability(tolerance), self.stack.max_steps
        return self.settle(
            lambda each: chance_of(happening, each, weights(each), steps, precision, least=least),
            precision,
        )

    def observations(self, product: Product) -> Iterator[Any]:
        """Yield what the agent is shown in each state."""
        for state, row in zip(product.world_state.tolist(), product.config.tolist(), strict=True):
            yield self.stack.encode(self.world.observe(state), self.table.configs[row])

    def keys(self, product: Product) -> list[Hashable]:
        """Return each state's key in a table; None where its observation has no number."""
        if product not in self._keys:
            pairs = zip(product.world_state.tolist(), product.config.tolist(), strict=True)
            configs = self.table.configs
            self._keys[product] = [
                self.stack.key(self.world.observe(s), configs[c]) for s, c in pairs
            ]
        return self._keys[product]
