"""A guess at the optimal value of every state of an ordinary process. It proves nothing."""

import numpy as np

from ruleward._arrays import Floats
from ruleward._solvers.bounds import Precision
from ruleward._solvers.decision_process import DecisionProcess
from ruleward._solvers.graph import Graph
from ruleward._solvers.quotient import numbered, quotient, without_idling
from ruleward._solvers.transient import good_values

_ENDLESS = 1e100  # Stands for infinity, and can be subtracted from itself.
_PRECISION = Precision(1e-12, 1e-12)


def guessed_optimum(process: DecisionProcess, margin: Floats | None = None) -> Floats:
    """Return about the best expected sum of rewards from each state.

    A `margin`, (choices,), is paid on top, except for idling in an end component of zero rewards.
    The states of such a component get exactly the same value.
    """
    everywhere = process.from_everywhere()
    (collapsed, origin), component, _ = without_idling(everywhere, Graph(process))
    reward = collapsed.reward.clip(-_ENDLESS, _ENDLESS)
    if margin is not None:
        reward += np.where(origin >= 0, margin[origin], 0.0)
    graph = Graph(collapsed)
    ending = graph.surely(graph.every, collapsed.termination > 0)
    finite = graph.any_of(ending) >= 0
    values = np.full(collapsed.n_states, -_ENDLESS)
    if finite.any():
        smaller = quotient(collapsed.paying(reward), numbered(finite), ending).process
        values[finite] = good_values(smaller, _PRECISION)
    return values[component]
