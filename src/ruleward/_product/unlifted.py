"""Best figures under a shield with states and a clock, without their product.

That product repeats every outcome for each state k of the shield. Yet its values follow from the
product without the shield's state, and the table after[c, k] of the state that follows a choice:

    V[s, k] = max over the choices c of s that k allows of  r(c) + gamma * E[V[s', after[c, k]]].

With a clock each s' is numbered after s, so one pass from the last state to the first solves this.
"""

import math

import numpy as np

from ruleward._arrays import Floats, Levels
from ruleward._free_memory import require_memory
from ruleward._jit import kernel
from ruleward._product.counter_ranges import Products
from ruleward._product.queries import Query
from ruleward._product.targets import Total, pays_noise, target_of
from ruleward._solvers.bounds import NOISE, Bounds
from ruleward._solvers.decision_process import DecisionProcess
from ruleward._solvers.expectation import NO_STATE, expectation

# A value is kept this far from 0, and the probabilities are too, so no product of them underflows.
_FLOOR = 1e-140
_CLEAR_OF_FLOOR = 1e-100  # Beside a figure of this size, what the floor adds is below rounding.


def best_without_lifting(products: Products, query: Query) -> Bounds | None:
    """Return the best figure of any allowed policy, or None if the whole product is needed."""
    if not _applies(products, query):
        return None
    plain = products.plain.first()
    process = query.target.process(plain, np.ones(plain.mdp.n_choices, np.bool_))
    if process.mdp.probability.min(initial=1.0) < _FLOOR:
        return None
    next_state, first = products.shield_moves(plain)
    after = next_state[plain.mdp.choice_states(), plain.action]
    require_memory(8 * plain.n_states * after.shape[1], "Solving under the shield's budget")
    values = np.zeros((after.shape[1], plain.n_states))
    gamma = query.target.gamma if isinstance(query.target, Total) else 1.0
    if not _backwards(process, after, gamma, values):
        return None

    n_starts = len(plain.start)
    at_start = values[np.repeat(first, n_starts // len(first)), np.arange(n_starts)]
    figure = process.figure(at_start)
    if not math.isfinite(figure) or 0 < abs(figure) < _CLEAR_OF_FLOOR:
        return None
    if query.target.is_probability:
        figure = min(figure, 1.0)
    elif abs(figure) < NOISE and plain.table.reward.min() < 0 < plain.table.reward.max():
        return Bounds(-abs(figure), abs(figure))  # Rewards may cancel, and the sign be rounding's.
    return Bounds(figure, figure)


def _applies(products: Products, query: Query) -> bool:
    clock = products.spec.clock
    if clock is None or (query.horizon or clock.limit) < clock.limit:
        return False
    if query.with_policy or query.direction == "least" or not products.is_large:
        return False
    if products.world.model.uncertainty is not None:
        return False
    plain = products.plain.first()
    return target_of(plain.spec).judged_by_return and not (plain.truncated or pays_noise(plain))


@kernel
def _backwards(process: DecisionProcess, after: Levels, gamma: float, values: Floats) -> bool:
    """Fill `values`; return whether every edge led to a later state, as it must.

    Args:
        process: With every choice of the product that lacks the shield's state.
        after: (choices, shield states). The shield's next state; negative if it forbids.
        gamma: The discount.
        values: (shield states, states).
    """
    first_choice, first_outcome, successor, _ = process.mdp
    for state in range(values.shape[1] - 1, -1, -1):
        begin = first_choice[state]
        end = first_choice[state + 1]
        for edge in range(first_outcome[begin], first_outcome[end]):
            if successor[edge] <= state:
                return False
        for shield_state in range(len(values)):
            best = -np.inf
            for choice in range(np.uint32(begin), np.uint32(end)):
                following = after[choice, shield_state]
                if following >= 0:
                    worth = expectation(process, choice, values[following], gamma, NO_STATE)
                    best = max(best, worth.total)
            if 0 < abs(best) < _FLOOR:
                best = math.copysign(_FLOOR, best)
            values[shield_state, state] = best
    return True
