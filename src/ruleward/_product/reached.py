"""The part of a product that one policy reaches, where many rules make the whole too large.

A policy sees every rule's state, so its product cannot be folded. All that comes before the first
violation is explored, which settles the risk and the safe success. After it, configurations are
admitted as the policy is likely to enter them. The rest lie beyond, where a query assumes the worst
and the best, so the bounds are sound whichever are admitted.
"""

import math
import warnings
from collections.abc import Callable

import numpy as np

from ruleward._arrays import Floats
from ruleward._errors import LimitError
from ruleward._limits import limits
from ruleward._product.counter_ranges import FIRST_RANGE
from ruleward._product.folding import Folding
from ruleward._product.problem import Problem, Weights
from ruleward._product.product import BEYOND, Product, build_product
from ruleward._product.targets import Total
from ruleward._product.transitions import TransitionTable
from ruleward._solvers.bounds import Bounds, Precision
from ruleward._solvers.occupancy import occupancy
from ruleward._spec.memories.specification import Config

_FIRST_ADMITTED = 64
_PATIENCE = 128  # With so many admitted, the trend of the bounds can be told.
_LOOK_AHEAD = 300  # The steps over which the chance of entering a configuration is estimated.


class Reached:
    """Ever larger parts of the product of `problem`, for the policy with these `weights`."""

    def __init__(self, problem: Problem, weights: Weights) -> None:
        self.weights = weights
        self._problem = problem
        self._spec = problem.spec.without_shield_state
        self._folding = Folding(self._spec)
        self._table = TransitionTable(self._spec, problem.world)
        self._admitted: set[Config] = set()
        self._range = min(FIRST_RANGE, limits.counter_range)
        self._product = self._built()
        self._grows = True

    def refine(
        self, ask: Callable[[Product], Bounds], precision: Precision
    ) -> tuple[Bounds, Product]:
        """Do as `Products.refine`, but warn and return wider bounds where that would refuse."""
        bounds = ask(self._product)
        while self._grows and self._product.truncated and not self._suffice(bounds, precision):
            try:
                if not self._grow():
                    break
            except LimitError:
                self._grows = False
            else:
                earlier = bounds
                bounds = ask(self._product)
                self._grows = not self._is_hopeless(earlier, bounds, precision)
        if not self._grows and not self._suffice(bounds, precision):
            warnings.warn(
                f"This policy can violate the {len(self._spec.rules)} rules in too many "
                "combinations to follow, so figures that go on after the first violation have "
                "bounds wider than the tolerance. Join rules with &, or pass terminate=True.",
                stacklevel=2,
            )
        return bounds, self._product

    def _built(self) -> Product:
        def left_out(config: Config) -> bool:
            return config not in self._admitted and self._folding.applies_to(config)

        return self._problem.products.lifted(build_product(self._table, self._range, left_out))

    def _grow(self) -> bool:
        """Admit the configurations that are likeliest to be entered; return whether any can be."""
        inflow = self._inflow()
        rows = np.argsort(-inflow, kind="stable")[: np.count_nonzero(inflow)]
        rows = rows[: max(_FIRST_ADMITTED, len(self._admitted))]
        entered = {self._table.configs[row] for row in rows}
        if any(each in self._admitted or not self._folding.applies_to(each) for each in entered):
            # Only its counters have kept that one out.
            if self._range >= limits.counter_range:
                raise limits.error("counter_range", "A counter can rise too far")
            self._range = min(2 * self._range, limits.counter_range)
        self._admitted |= entered
        if entered:
            self._product = self._built()
        return bool(entered)

    def _inflow(self) -> Floats:
        """Estimate the chance of entering each row that lies beyond. It is 0 only if impossible."""
        product, weights = self._product, self.weights(self._product)
        steps = min(self._problem.judged_steps or _LOOK_AHEAD, _LOOK_AHEAD)
        visits = occupancy(Total().process(product, weights), steps)
        visits += 1e-100 * product.reached(weights > 0)
        mdp = product.mdp
        outcome = np.flatnonzero(mdp.successor == BEYOND)
        choice = np.searchsorted(mdp.first_outcome, outcome, side="right") - 1
        flow = visits[mdp.choice_states()[choice]] * weights[choice]
        flow *= product.greatest_probability[outcome]
        return np.bincount(self._table.successor.flat[product.event[outcome]], flow).astype(float)

    @property
    def _is_spreading(self) -> bool:
        """Whether each configuration admitted still leads to many more, and not all can fit."""
        if self._folding.could_fit_unfolded:
            return False
        admitted = len(self._admitted)
        return admitted >= _PATIENCE and len(self._table.configs) >= 4 * admitted

    def _suffice(self, bounds: Bounds, precision: Precision) -> bool:
        """While it spreads, the digits of a tiny probability would cost minutes, and are let go."""
        if self._is_spreading:
            precision = Precision(precision.tolerance)
        return precision.met_by(bounds)

    def _is_hopeless(self, earlier: Bounds, bounds: Bounds, precision: Precision) -> bool:
        """Return whether a limit would be met long before the precision, going by the trend."""
        if not self._is_spreading:
            return False
        width = bounds.high - bounds.low
        doublings = math.log2(limits.configurations / len(self._table.configs))
        shrinking = width / (earlier.high - earlier.low)
        return not width * shrinking**doublings <= precision.tolerance
