"""The best policy when each unit of cost has a price: the Lagrangian of a constrained MDP.

Both functions take two processes with the same MDP, of which one pays rewards and the other costs.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import uint32 as index  # An unsigned index spares Numba the test for a negative one.

from ruleward._arrays import Floats, Indices
from ruleward._errors import InputError
from ruleward._jit import kernel
from ruleward._solvers.bounds import NEGLIGIBLE, Precision
from ruleward._solvers.decision_process import DecisionProcess
from ruleward._solvers.expectation import NO_STATE, expected_pair
from ruleward._solvers.graph import Graph
from ruleward._solvers.horizon import prefixes
from ruleward._solvers.quotient import numbered, quotient
from ruleward._solvers.undiscounted import best_undiscounted

_EDGES_PER_CALL = 20_000_000  # Ctrl-C waits for a kernel to return.
_TIED = 1e-13  # Figures that differ by a smaller share differ by rounding alone.
_COST = Precision(1e-10, 1e-9)


class Corner(NamedTuple):
    """A deterministic policy that is the best at some price.

    Attributes:
        cost: Its expected cost is at most this.
        value: Its return is at least this.
        price: The price. At infinity, the policy has the least cost.
        excess: No policy's return, less the price of its cost, is higher than this one's by more.
        choice: (states,). Its choices. Within a time limit, only where states show the time.
    """

    cost: float
    value: float
    price: float
    excess: float
    choice: Indices


def best_within_time(
    rewards: DecisionProcess,
    costs: DecisionProcess,
    price: float,
    gamma: float,
    steps: int,
    *,
    clocked: bool,
) -> Corner:
    """Maximise discounted return less `price` times undiscounted cost, by backward induction.

    If the processes are `clocked`, each state can be met at one time only, and is visited once.
    """
    rewards.check_exact()
    ends = prefixes(rewards)
    if clocked:
        begins = np.append(np.int32(0), ends[:-1])
        chunk = steps
    else:
        begins = np.zeros_like(ends)
        chunk = max(1, _EDGES_PER_CALL // (len(rewards.mdp.successor) + 1))
    weights = (1.0, price)
    if math.isinf(price):
        weights = (0.0, 1.0)
    tables = np.zeros((2, rewards.n_states, 2))
    choice = rewards.mdp.first_choice[:-1].copy()
    for end in range(steps, 0, -chunk):
        times = max(end - chunk, 0), end
        _induce(rewards, costs.reward, weights, gamma, begins, ends, times, tables, choice)
    return Corner(
        costs.figure(tables[0, :, 1]), rewards.figure(tables[0, :, 0]), price, 0.0, choice
    )


@kernel
def _induce(
    rewards: DecisionProcess,
    cost: Floats,
    weights: tuple[float, float],
    gamma: float,
    begins: Indices,
    ends: Indices,
    times: tuple[int, int],
    tables: Floats,
    chosen: Indices,
) -> None:
    """Do the backward induction for a range of `times`, from its end.

        R_t(s) = gamma^t r(s, a) + sum P(s') R_t+1(s')
        C_t(s) =         c(s, a) + sum P(s') C_t+1(s')

    for the action a with the largest weights[0] * R - weights[1] * C. Ties go to the larger R - C,
    so that a corner at either end of the frontier is not dominated.

    Args:
        rewards: The MDP and r.
        cost: (choices,). c.
        weights: Those of return and cost.
        gamma: The discount.
        begins: (times or fewer,). The first state that matters at each time. The last entry
            serves all later times.
        ends: Likewise, where those states end.
        times: The range.
        tables: (2, states, 2). R and C, at even and at odd times.
        chosen: (states,). Gets the choices.
    """
    mdp = rewards.mdp
    first_choice = mdp.first_choice
    for time in range(times[1] - 1, times[0] - 1, -1):
        now = tables[time % 2]
        later = tables[1 - time % 2]
        discount = gamma**time
        layer = min(time, len(ends) - 1)
        for state in range(begins[layer], ends[layer]):
            best = best_return = best_cost = -np.inf
            for choice in range(index(first_choice[state]), index(first_choice[state + 1])):
                reward = discount * rewards.reward[choice]
                found = expected_pair(mdp, choice, later, reward, cost[choice], NO_STATE)
                paid = found.first
                spent = found.second
                if found.second_any_positive:  # It must not underflow.
                    spent = max(spent, NEGLIGIBLE)
                worth = weights[0] * paid - weights[1] * spent
                noise = _TIED * (weights[0] * abs(paid) + weights[1] * spent)
                if worth > best + noise or (
                    worth >= best - noise and paid - spent > best_return - best_cost
                ):
                    best = worth
                    best_return = paid
                    best_cost = spent
                    chosen[state] = choice
            now[state, 0] = best_return
            now[state, 1] = best_cost


def best_ever(
    rewards: DecisionProcess, costs: DecisionProcess, price: float, precision: Precision
) -> Corner:
    """Maximise return less `price` times cost, both undiscounted and with no time limit."""
    if math.isinf(price):
        return _cheapest_ever(rewards, costs, precision)
    bounds, choice = best_undiscounted(rewards._replace(base=0.0).charged(costs, price), precision)
    cost, value = _cost_and_value(rewards, costs, choice, precision)
    excess = _finite(bounds.high) - (value - price * cost)
    return Corner(cost, value, price, excess, choice)


def _cheapest_ever(
    rewards: DecisionProcess, costs: DecisionProcess, precision: Precision
) -> Corner:
    """Return a policy of least cost. If some cost nothing, it is the best of those."""
    graph = Graph(rewards)
    free = graph.closed(costs.reward == 0)
    inside = graph.any_of(free) >= 0
    if not inside[rewards.start > 0].all():
        choice = best_undiscounted(costs.negated(), _COST).choice
        cost, value = _cost_and_value(rewards, costs, choice, precision)
        return Corner(cost, value, math.inf, math.inf, choice)
    smaller, origin = quotient(rewards, numbered(inside), free)
    bounds, found = best_undiscounted(smaller, precision)
    choice = graph.any_of(graph.every)
    choice[inside] = origin[found]
    return Corner(costs.base, _finite(bounds.low), math.inf, bounds.high - bounds.low, choice)


def _cost_and_value(
    rewards: DecisionProcess, costs: DecisionProcess, choice: Indices, precision: Precision
) -> tuple[float, float]:
    """Return an upper bound on a policy's cost, and a lower bound on its return."""
    states = np.arange(rewards.n_states)
    chosen = Graph(rewards).marking(choice)
    cost = best_undiscounted(quotient(costs, states, chosen).process, _COST).bounds.high
    value = best_undiscounted(quotient(rewards, states, chosen).process, precision).bounds.low
    return cost, _finite(value)


def _finite(value: float) -> float:
    if value == math.inf:
        raise InputError("With no time limit, the best return here is infinite. Set max_steps.")
    return value
