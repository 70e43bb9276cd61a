"""A query about a product, and its answer: sound bounds and, if it is asked for, a policy.

`weights` has an entry for each choice: a Boolean mask of those that may be made, or a policy's
probabilities. Where a counter leaves the range tracked, `beyond` is paid for all that would follow,
and a query is answered twice: with the worst and with the best that it could be.
In a set of worlds, a query is about one `end` of the figure's range: see `extremes.py`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from ruleward._arrays import Array, indices
from ruleward._product.extremes import Extreme
from ruleward._product.product import Product
from ruleward._solvers.bounds import Bounds, Precision
from ruleward._solvers.decision_process import DecisionProcess, Solution

TOLERANCE = 1e-6

NO_POLICY = indices([])
"""The `choice` of a solution that has none."""


class Target(ABC):
    """What a query is about. `targets.py` has the kinds.

    Attributes:
        is_probability: Whether its figure is one, and so needs digits however small it is.
    """

    is_probability: ClassVar[bool]

    @abstractmethod
    def process(
        self, product: Product, weights: Array, beyond: float = 0.0, extreme: Extreme | None = None
    ) -> DecisionProcess:
        """Return the process whose expected sum of rewards is the figure.

        Of a set of worlds, it is at an `extreme`. Without one it is the world that is stepped, and
        only its graph proves anything.
        """

    @abstractmethod
    def extreme(self, product: Product, horizon: int | None, *, lowest: bool) -> Extreme:
        """Return the extreme at which the figure is `lowest`, or else highest."""

    @abstractmethod
    def range_beyond(self, product: Product, horizon: int | None) -> Bounds:
        """Bound all that could follow a step out of the range tracked."""

    @abstractmethod
    def solve(
        self, query: "Query", product: Product, weights: Array, beyond: float, precision: Precision
    ) -> Solution:
        """Solve that process for a `query` about this target. The choices are the process's."""


@dataclass(frozen=True)
class Query:
    """A question about the policies that some weights leave.

    Attributes:
        target: What it is about.
        horizon: How many steps count, or None if all do.
        direction: Whether the largest figure of any of those policies is wanted, or the least.
        with_policy: Whether one that attains it is wanted too. That needs a target by which
            policies are judged, and no horizon but that of the product's own clock.
        end: In a set of worlds, whether nature makes the figure as low as it can, or as high.
    """

    target: Target
    horizon: int | None = None
    direction: Literal["largest", "least"] = "largest"
    with_policy: bool = False
    end: Literal["low", "high"] | None = None

    def extreme(self, product: Product) -> Extreme | None:
        """Return the extreme of a set of worlds that this is about. One world has none."""
        if self.end is None:
            product.table.model.require_exact("A figure that is no range")
            return None
        return self.target.extreme(product, self.horizon, lowest=self.end == "low")

    def precision(self, tolerance: float) -> Precision:
        """Return what a `tolerance` means for this figure."""
        if self.target.is_probability:
            return Precision.of_probability(tolerance)
        return Precision(tolerance)

    def solve(self, product: Product, weights: Array, precision: Precision) -> Solution:
        """Return bounds on the figure, and the policy as one of the product's choices a state."""
        target = self.target
        if product.truncated:
            beyond = target.range_beyond(product, self.horizon)
            worst = target.solve(self, product, weights, beyond.low, precision.finer())
            best = target.solve(self, product, weights, beyond.high, precision.finer())
            found = Solution(Bounds(worst.bounds.low, best.bounds.high), worst.choice)
        else:
            found = target.solve(self, product, weights, 0.0, precision)
        if not self.with_policy:
            return Solution(found.bounds, NO_POLICY)
        return Solution(found.bounds, indices(np.flatnonzero(weights)[found.choice]))
