"""The sign of the optimal gain, or long-run average reward, of each end component."""

import numpy as np

from ruleward._arrays import Floats, Indices, Mask, indices
from ruleward._errors import InputError, LimitError
from ruleward._jit import kernel
from ruleward._solvers.decision_process import DecisionProcess
from ruleward._solvers.elimination import policy_values
from ruleward._solvers.expectation import choice_values, over_edges
from ruleward._solvers.graph import Graph
from ruleward._solvers.quotient import numbered, quotient

# Budgets: sweeps of value iteration, rounds of policy iteration, and work in each elimination.
_SWEEPS = 500
_ROUNDS = 1000
_WORK = 2_000_000_000
_ROUNDING = 1e-13  # Some 500 units in the last place of a double.


class UndefinedReturnError(InputError):
    """At gamma 1, the sum of rewards has no expected value."""

    def __init__(self, message: str = "") -> None:
        super().__init__(
            message
            or "At gamma 1 this return is undefined: a run can go on for ever with gains and "
            "losses that have no sum. Use a gamma below 1."
        )


def gaining_choices(process: DecisionProcess, component: Indices) -> Indices:
    """Return choices of positive gain, in each end component that has a policy with one.

    Args:
        process: End components only, with no end component of zero rewards inside them.
        component: (states,). Their numbers, from 0.

    Raises:
        UndefinedReturnError: An optimal gain is 0, so that the sum of rewards oscillates.
    """
    graph = Graph(process)
    gaining, unsure = _by_relative_value_iteration(process, graph, component)
    if unsure.any():
        stop = np.ones(unsure.sum(), np.bool_)
        stoppable, origin = quotient(process, numbered(unsure), graph.every, stop=stop)
        gaining[origin[_by_optimal_stopping(stoppable, component[unsure])]] = True
    return indices(np.flatnonzero(gaining))


def _by_relative_value_iteration(
    process: DecisionProcess, graph: Graph, component: Indices
) -> tuple[Mask, Mask]:
    """Return gaining choices, and the states for which the question is still open.

    The optimal gain lies between the least and the largest change in one backup (Odoni 1969).
    """
    values = np.zeros(process.n_states)
    order = np.argsort(component, kind="stable")
    begins = np.flatnonzero(np.diff(component[order], prepend=-1))
    for _ in range(_SWEEPS):
        q = choice_values(process, values)
        best = np.maximum.reduceat(q, process.mdp.first_choice[:-1])
        gain = (best - values)[order]
        low = np.minimum.reduceat(gain, begins)
        high = np.maximum.reduceat(gain, begins)
        rounding = _ROUNDING * (abs(process.reward).max() + abs(values).max())
        unsure = (low <= rounding) & (high >= -rounding)
        if (high - low <= rounding)[unsure].all():
            break
        values = (values + best) / 2  # Half steps keep a periodic chain from oscillating.
        # Subtracting one state's value in each component keeps the values bounded.
        values -= values[order[begins]][component]
    return (q == best[graph.owner]) & (low > rounding)[component[graph.owner]], unsure[component]


def _by_optimal_stopping(process: DecisionProcess, component: Indices) -> Mask:
    """Return gaining choices by policy iteration, from the policy that stops everywhere.

    Each state's last choice stops. An improvement that closes a recurrent class has found one of
    positive gain. If nothing can be improved, an end component of choices with advantage 0 has gain
    0. Policies are evaluated by elimination, so slow mixing does no harm.
    """
    graph = Graph(process)
    stop = process.mdp.first_choice[1:] - 1
    choice = stop.copy()
    gaining = ~graph.every
    undecided = process.termination == 0
    for _ in range(_ROUNDS):
        found = policy_values(process, graph, choice, _WORK)
        if found is None:
            break
        advantage, rounding = _advantages(process, *found.T.copy())
        better = undecided & (advantage > rounding)
        if not better.any():
            if graph.closed(undecided & (advantage >= -rounding)).any():
                raise UndefinedReturnError
            return gaining
        best = np.maximum.reduceat(np.where(better, advantage, 0.0), process.mdp.first_choice[:-1])
        switch = graph.any_of(better & (advantage == best[graph.owner]))
        choice = indices(np.where(switch >= 0, switch, choice))
        looping = graph.closed(graph.marking(choice) & undecided)
        decided = np.isin(component, component[graph.owner[looping]])
        gaining = gaining | looping
        undecided = undecided & ~decided[graph.owner]
        choice[decided] = stop[decided]
    raise LimitError("It could not be decided whether this return diverges. Use a gamma below 1.")


@kernel
def _advantages(process: DecisionProcess, values: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """Return each choice's advantage Q(s, a) - V(s), and how much of it may be rounding.

    `sizes`, (states,), scale the error of `values`. Only choices that cannot end are meaningful.
    """
    mdp = process.mdp
    advantage = np.empty(len(process.reward))
    rounding = np.empty(len(process.reward))
    for state in range(len(values)):
        for choice in range(mdp.first_choice[state], mdp.first_choice[state + 1]):
            change = over_edges(mdp, choice, values, values[state], state).total
            size = over_edges(mdp, choice, sizes, -sizes[state], state).total
            advantage[choice] = process.reward[choice] + change
            rounding[choice] = _ROUNDING * (abs(process.reward[choice]) + size)
    return advantage, rounding
