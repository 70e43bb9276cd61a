"""The occupancy of a policy: how often a run is expected to be in each state."""

import numpy as np
from numpy import uint32 as index  # An unsigned index spares Numba the test for a negative one.

from ruleward._arrays import Floats, Indices, Mask
from ruleward._jit import kernel
from ruleward._mdp.sparse import MDP
from ruleward._solvers.decision_process import DecisionProcess


def occupancy(
    process: DecisionProcess,
    steps: int | None,
    choice: Indices | None = None,
    *,
    stops: Mask | None = None,
    negligible: float = 0.0,
) -> Floats:
    """Return the expected number of visits to each state.

    Args:
        process: Where runs start and go.
        steps: How many steps are counted. None counts all, in one pass, and needs every edge to
            lead to a later state, as it does where states show the time.
        choice: (states,). The policy. A process with one choice in each state needs none.
        stops: (states,). Those in which a run is counted and then goes no further.
        negligible: Counting ends once a run is no likelier than this to have lasted.
    """
    process.check_exact()
    if choice is None:
        choice = process.mdp.first_choice[:-1]
    if stops is None:
        stops = np.zeros(process.n_states, np.bool_)
    here = process.start.copy()
    visits = np.zeros(process.n_states)
    if steps is None:  # All that flows into a state has arrived before its turn comes.
        _move_on(process.mdp, choice, stops, here, here, visits)
        return visits
    there = np.zeros(process.n_states)
    for _ in range(steps):
        if _move_on(process.mdp, choice, stops, here, there, visits) <= negligible:
            break
        here, there = there, here
    return visits


@kernel
def _move_on(
    mdp: MDP, choice: Indices, stops: Mask, here: Floats, there: Floats, visits: Floats
) -> float:
    """Count the probability `here` as `visits`, and move it one step on, to `there`.

    All arrays have shape (states,). Returns how much arrived.
    """
    _, first_outcome, successor, probability = mdp
    arrived = 0.0
    for state in range(len(here)):
        mass = here[state]
        if mass == 0:
            continue
        here[state] = 0.0
        visits[state] += mass
        if stops[state]:
            continue
        chosen = index(choice[state])
        for edge in range(index(first_outcome[chosen]), index(first_outcome[chosen + index(1)])):
            flow = mass * probability[edge]
            there[index(successor[edge])] += flow
            arrived += flow
    return arrived
