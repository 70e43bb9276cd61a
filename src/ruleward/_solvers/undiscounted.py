"""The optimal return at gamma 1, which may be finite, infinite or undefined."""

import math
from functools import partial

import numpy as np

from ruleward._arrays import Mask, indices
from ruleward._solvers.bounds import Bounds, Precision
from ruleward._solvers.decision_process import DecisionProcess, Solution
from ruleward._solvers.gain import UndefinedReturnError, gaining_choices
from ruleward._solvers.graph import Graph
from ruleward._solvers.quotient import numbered, quotient, without_idling
from ruleward._solvers.strategy_iteration import best_with_nature
from ruleward._solvers.topological import best_total
from ruleward._solvers.transient import best_transient

_MANY = 2000  # With fewer states, state elimination is as quick, and gives all the digits.


def best_undiscounted(process: DecisionProcess, precision: Precision) -> Solution:
    """Return the best expected sum of all rewards.

    A large process is first tried one component after another, which needs no search for end
    components. It is tried again if that search has taken anything out.
    """
    if process.nature is not None:
        solve = partial(best_undiscounted, precision=precision.finer())
        return best_with_nature(process, solve, precision)
    found = _by_components(process, precision)
    if found is not None:
        return found
    graph = Graph(process)
    (collapsed, origin), _, zero_reward = without_idling(process, graph)
    merged = collapsed.n_states < process.n_states
    bounds, choice = _solve_collapsed(collapsed, precision, merged=merged)
    # Inside a collapsed component, walk to the state from which the chosen way out is taken.
    leaving = graph.attract(zero_reward, graph.marking(origin[choice]))
    return Solution(
        bounds, indices(np.where(leaving.reached, leaving.choice, graph.any_of(zero_reward)))
    )


def _by_components(process: DecisionProcess, precision: Precision) -> Solution | None:
    """Solve a large process whose pay has one sign, unless that is slow or a total infinite."""
    # Where only endings pay, runs can mostly linger for free, which sweeps are slow to see through.
    if process.n_states <= _MANY or process.silent.all():
        return None
    pays = process.reward, process.edge_pay, process.endings.pay, process.choice_pay
    if all(pay.min(initial=0) >= 0 for pay in pays):
        return best_total(process, precision, least=False)
    if all(pay.max(initial=0) <= 0 for pay in pays):
        return best_total(process, precision, least=True)
    return None


def _solve_collapsed(process: DecisionProcess, precision: Precision, *, merged: bool) -> Solution:
    """Solve a process with no end component of zero rewards, for which states may have `merged`."""
    graph = Graph(process)
    starts = process.start > 0
    reachable = graph.reachable(graph.every, starts)[graph.owner]
    diverging = _diverging_choices(process, graph, reachable) | (process.reward == math.inf)
    # After any other choice, the run may be trapped where it loses without bound.
    bounded_below = graph.surely(
        reachable & (process.reward > -math.inf), diverging | (process.termination > 0)
    )
    plus_infinity = graph.attract(bounded_below, diverging & bounded_below)
    minus_infinity = graph.any_of(bounded_below) < 0
    if minus_infinity[starts].any():
        if graph.attract(graph.every, diverging).reached[starts].any():
            raise UndefinedReturnError
        return Solution(Bounds(-math.inf, -math.inf), process.mdp.first_choice[:-1])
    if plus_infinity.reached[starts].any():
        ending = graph.attract(bounded_below, bounded_below & (process.termination > 0))
        choice = np.select(
            [plus_infinity.reached, ending.reached],
            [plus_infinity.choice, ending.choice],
            process.mdp.first_choice[:-1],
        )
        return Solution(Bounds(math.inf, math.inf), indices(choice))
    # What is left is a stochastic shortest path problem: never ending costs without bound.
    finite = graph.reachable(bounded_below, starts)
    smaller, origin = quotient(process, numbered(finite), bounded_below)
    found = None
    if merged or smaller.mdp.n_choices < process.mdp.n_choices:
        found = _by_components(smaller, precision)
    if found is None:
        found = best_transient(smaller, precision)
    choice = process.mdp.first_choice[:-1].copy()
    choice[finite] = origin[found.choice]
    return Solution(found.bounds, indices(choice))


def _diverging_choices(process: DecisionProcess, graph: Graph, usable: Mask) -> Mask:
    """Return choices such that heading for them, and taking them, gains without bound."""
    component, inside = graph.end_components(usable & (process.termination == 0))
    where = component[graph.owner]

    def having(choices: Mask) -> Mask:
        return np.isin(where, where[inside & choices])

    gains = having(process.reward > 0)
    losses = having(process.reward < 0)
    balanced = having((process.reward == 0) & ~process.silent)
    diverging = inside & ~losses & (process.reward > 0)
    # With gains and no losses the sum diverges. Where signs are mixed, the gain decides.
    unclear = inside & ((gains & losses) | (balanced & ~gains))
    if unclear.any():
        states = graph.any_of(unclear) >= 0
        smaller, origin = quotient(process, numbered(states), unclear)
        labels = indices(np.unique(component[states], return_inverse=True)[1])
        diverging[origin[gaining_choices(smaller, labels)]] = True
    # The way back to a gain must stay inside too: a short cut might end the run.
    return graph.marking(graph.attract(inside, diverging).choice)
