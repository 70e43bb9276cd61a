"""The Lagrangian learner's constraint: a bound on risk or cost, and its Lagrange multiplier."""

from dataclasses import dataclass

import numpy as np

from ruleward import _arguments
from ruleward._arrays import Floats
from ruleward._errors import InputError
from ruleward._learn.td import updates
from ruleward._verify.frontier import checked_bound


@dataclass
class Constraint:
    """The constraint, checked.

    Attributes:
        against: "risk" or "cost".
        bound: The most that an episode may have of it, on average.
        dual_step: The step size of the multiplier.
        multiplier: The price of one unit of it, as learnt so far.
    """

    against: str
    bound: float
    dual_step: float
    multiplier: float = 0.0

    def __post_init__(self) -> None:
        self.against = _arguments.option("against", self.against, ["risk", "cost"])
        self.bound = checked_bound(self.against, self.bound)
        self.dual_step = _arguments.number("dual_step", self.dual_step, 0.0)
        self.multiplier = _arguments.number("multiplier", self.multiplier, 0.0)
        if self.dual_step == 0:
            raise InputError("dual_step must be above 0, or the bound has no effect.")

    def dual(self) -> updates.Dual:
        """Return it as kernels take it, at the start of an episode and with no table of costs."""
        state: Floats = np.array([self.multiplier, 0.0])
        return updates.Dual(self.against == "risk", self.bound, self.dual_step, state, np.zeros(0))
