"""A return against a bound on cost, where nature picks the probabilities.

The world that is worst for the return need not be the one that is worst for the cost, so no price
makes this one robust MDP, and the best guarantee is out of reach. Instead, each end of the bounds
has a method that is sound by itself.

The lower end is a policy's own. Backward induction keeps the worst return and the worst cost apart,
and takes the action that is best at a price. `Tradeoff` then looks among the prices. A mixture of
two such policies is, in each world, no worse than the mixture of their worst cases.

The upper end is by weak duality. At any price, no policy that meets the bound in some world earns
more there than ``max (return - price * cost) + price * bound``, where nature helps to maximise.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy import uint32 as index  # An unsigned index spares Numba the test for a negative one.

from ruleward._arrays import Floats, Indices
from ruleward._jit import kernel
from ruleward._solvers.bounds import NEGLIGIBLE, Bounds
from ruleward._solvers.decision_process import DecisionProcess
from ruleward._solvers.expectation import NO_STATE, expectation
from ruleward._solvers.horizon import finite_values, prefixes
from ruleward._solvers.priced import Corner
from ruleward._solvers.tradeoff import Mixture, Tradeoff

_TIED = 1e-13  # Figures that differ by a smaller share differ by rounding alone.
_LOG_PRICES = (-20.0, 14.0)  # Around the return's size. Higher ones would magnify rounding.


class Case(NamedTuple):
    """Two processes with the same outcomes, whose natures are both for the agent or against it."""

    rewards: DecisionProcess
    costs: DecisionProcess


class GuaranteedTradeoff(Tradeoff):
    """Finds policies that meet a bound in every world. Their value runs from worst to best case.

    Args:
        worst: The processes in which nature lowers the return, and raises the cost.
        best: Those in which it does the opposite.
        steps: The time limit. Nothing is discounted, unless the pay has been.
        tolerance: The gain in return for which it is worth trying another price.
        name: What the user calls a bound.
        clocked: Whether each state can be met at one time only.
    """

    def __init__(
        self, worst: Case, best: Case, steps: int, tolerance: float, name: str, *, clocked: bool
    ) -> None:
        super().__init__(partial(_corner, worst, steps, clocked=clocked), tolerance, name)
        self._best = best
        self._steps = steps

    def best_within(self, bound: float) -> Mixture:
        """Return the best mixture found whose cost is within `bound` in every world."""
        mixture = super().best_within(bound)
        low = mixture.value.low
        return mixture._replace(value=Bounds(low, max(self._ceiling(bound), low)))

    def _ceiling(self, bound: float) -> float:
        """Return the least dual bound. Any price is sound, and the bound is convex in it."""
        from scipy.optimize import minimize_scalar

        def at(price: float) -> float:
            process = self._best.rewards.charged(self._best.costs, price)
            return process.figure(finite_values(process, self._steps)) + price * bound

        free = at(0.0)
        size = max(abs(free), 1.0)
        found = minimize_scalar(
            lambda log: at(size * math.exp(log)), bounds=_LOG_PRICES, options={"xatol": 1e-8}
        )
        return min(free, float(found.fun))


def _corner(worst: Case, steps: int, price: float, *, clocked: bool) -> Corner:
    """Return the policy that is greedy at a price, with its worst return and its worst cost."""
    rewards, costs = worst
    weights = (1.0, price)
    if math.isinf(price):
        weights = (0.0, 1.0)
    ends = prefixes(rewards)
    now = np.zeros((2, rewards.n_states))
    later = np.zeros((2, rewards.n_states))
    choice = rewards.mdp.first_choice[:-1].copy()
    for time in reversed(range(steps)):
        layer = min(time, len(ends) - 1)
        begin = 0
        if clocked and layer:
            begin = int(ends[layer - 1])
        now, later = later, now
        _back_up(rewards, costs, weights, (begin, int(ends[layer])), later, now, choice)
    return Corner(costs.figure(now[1]), rewards.figure(now[0]), price, 0.0, choice)


@kernel
def _back_up(
    rewards: DecisionProcess,
    costs: DecisionProcess,
    weights: tuple[float, float],
    states: tuple[int, int],
    later: Floats,
    now: Floats,
    chosen: Indices,
) -> None:
    """Take the action with the largest weights[0] * R - weights[1] * C. Ties go to R - C.

    Args:
        rewards: Gives R, with its own nature.
        costs: Gives C, likewise.
        weights: Those of return and cost.
        states: The range of states to back up.
        later: (2, states). R and C after this step.
        now: (2, states). Gets them before it.
        chosen: (states,). Gets the choices.
    """
    first_choice = rewards.mdp.first_choice
    later_return = later[0]
    later_cost = later[1]
    for state in range(states[0], states[1]):
        best = best_return = best_cost = -np.inf
        for choice in range(index(first_choice[state]), index(first_choice[state + 1])):
            paid = expectation(rewards, choice, later_return, 1.0, NO_STATE).total
            spent = expectation(costs, choice, later_cost, 1.0, NO_STATE).total
            if spent > 0:  # It must not underflow.
                spent = max(spent, NEGLIGIBLE)
            worth = weights[0] * paid - weights[1] * spent
            noise = _TIED * (weights[0] * abs(paid) + weights[1] * spent)
            wins_tie = worth >= best - noise and paid - spent > best_return - best_cost
            if worth > best + noise or wins_tie:
                best = worth
                best_return = paid
                best_cost = spent
                chosen[state] = choice
        now[0, state] = best_return
        now[1, state] = best_cost


def discounted_by_time(process: DecisionProcess, gamma: float, first: int) -> DecisionProcess:
    """Return a clocked process with each step's pay discounted to the step numbered `first`."""
    time = np.searchsorted(prefixes(process), np.arange(process.n_states), side="right")
    discount = (gamma ** np.maximum(time - first, 0))[process.mdp.choice_states()]
    endings = process.endings
    return process._replace(
        edge_pay=process.edge_pay * np.repeat(discount, np.diff(process.mdp.first_outcome)),
        endings=endings._replace(pay=endings.pay * np.repeat(discount, np.diff(endings.first))),
        choice_pay=process.choice_pay * discount,
        reward=process.reward * discount,
    )
