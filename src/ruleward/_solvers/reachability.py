"""The largest and the least probability that something happens.

Here a choice's reward is the probability that it happens on that step, which ends the run.
"""

import math
from functools import partial

import numpy as np

from ruleward._arrays import Mask
from ruleward._solvers.bounds import NEGLIGIBLE, Bounds, Precision, as_probability
from ruleward._solvers.decision_process import DecisionProcess, Solution
from ruleward._solvers.graph import Graph
from ruleward._solvers.horizon import finite_values
from ruleward._solvers.quotient import numbered, quotient
from ruleward._solvers.strategy_iteration import best_with_nature
from ruleward._solvers.topological import interval_iteration
from ruleward._solvers.transient import best_transient

_MANY = 2000  # With fewer states, state elimination is as quick, and gives all the digits.


def probability(
    process: DecisionProcess,
    steps: int | None,
    precision: Precision,
    *,
    least: bool = False,
    give_up: float = math.inf,
) -> Bounds:
    """Return the largest probability within `steps` (None: ever), or the `least`.

    A largest probability above `give_up` may be reported only as being so. With no time limit,
    the same goes for one that is at most `give_up`.
    """
    if steps is None:
        if process.nature is not None:
            return _ever_with_nature(process, precision, least)
        return _ever(process, precision, least, give_up)
    if least:
        values = -finite_values(process.negated(), steps, floor=NEGLIGIBLE, give_up=give_up)
    else:
        values = finite_values(process, steps, floor=NEGLIGIBLE, give_up=give_up)
    low = high = process.figure(values)
    if low > give_up:  # The induction may have stopped early.
        high = 1.0
    positive = process.figure(values != 0) > 0  # The figure itself may have underflowed.
    return as_probability(Bounds(low, high), positive=positive)


def _ever_with_nature(process: DecisionProcess, precision: Precision, least: bool) -> Bounds:
    solve = partial(_largest_signed, precision=precision.finer())
    if least:
        found = -best_with_nature(process.negated(), solve, precision, Bounds(-1.0, 0.0)).bounds
    else:
        found = best_with_nature(process, solve, precision, Bounds(0.0, 1.0)).bounds
    return as_probability(found, positive=found.high > 0)


def _largest_signed(process: DecisionProcess, precision: Precision) -> Solution:
    """Return the largest figure of a process that pays a probability, or minus one."""
    no_policy = process.mdp.first_choice[:-1]
    if process.base < 0 or (process.reward < 0).any():
        return Solution(-_ever(process.negated(), precision, True, math.inf), no_policy)
    return Solution(_ever(process, precision, False, math.inf), no_policy)


def _ever(process: DecisionProcess, precision: Precision, least: bool, give_up: float) -> Bounds:
    """Try interval iteration, then the graph alone, then the methods of `transient`."""
    graph = Graph(process)
    if process.n_states > _MANY and give_up == math.inf:
        found = interval_iteration(process, graph, precision, least=least)
        # Only the graph can tell a probability of exactly 0 or 1 from one that is nearly so.
        if found and (found.low == found.high or 0 < found.low <= found.high < 1):
            return as_probability(found, positive=found.high > 0)
    never, surely = certain_states(process, graph, least=least)
    positive = process.figure(~never) > 0
    rest = ~(never | surely)
    rest &= graph.reachable(rest[graph.owner], rest & (process.start > 0))
    if not rest.any():
        figure = process.figure(surely)
        return as_probability(Bounds(figure, figure), positive=positive)
    process = quotient(process, numbered(rest), graph.every, surely.astype(np.float64)).process
    if least:  # A run that could stay here for ever would have probability 0, so all of them end.
        found = best_transient(process.negated(), precision, Bounds(-1.0, 0.0)).bounds
        return as_probability(Bounds(-found.high, -found.low), positive=True)
    if give_up < math.inf:
        precision = precision._replace(threshold=give_up)
    component, inside = Graph(process).end_components(process.termination == 0)
    collapsed = quotient(process, component, ~inside).process
    return as_probability(
        best_transient(collapsed, precision, Bounds(0.0, 1.0)).bounds, positive=True
    )


def certain_states(process: DecisionProcess, graph: Graph, *, least: bool) -> tuple[Mask, Mask]:
    """Return the states whose probability is exactly 0, and those where it is exactly 1."""
    hits = process.reward > 0
    misses = process.termination > process.reward
    if least:
        avoiding = graph.closed(~hits)
        return graph.any_of(avoiding) >= 0, ~graph.attract(graph.every, avoiding | misses).reached
    return ~graph.attract(graph.every, hits).reached, graph.any_of(graph.surely(~misses, hits)) >= 0
