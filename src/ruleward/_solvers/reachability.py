"""The largest and the least probability that something happens.

Here a choice's reward is the probability that it happens on that step, which ends the run.
"""

import math
from functools import partial

import numpy as np

from ruleward._arrays import Indices, Mask, indices
from ruleward._jit import kernel
from ruleward._mdp.sparse import MDP, LabelledMDP
from ruleward._solvers.bounds import NEGLIGIBLE, Bounds, Precision, as_probability
from ruleward._solvers.decision_process import DecisionProcess, Solution
from ruleward._solvers.graph import Graph
from ruleward._solvers.horizon import finite_values
from ruleward._solvers.payoff import Payoff, process_of
from ruleward._solvers.quotient import numbered, quotient
from ruleward._solvers.strategy_iteration import best_with_nature
from ruleward._solvers.topological import Reachability, interval_iteration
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
            return _ever_with_nature(process, precision, least, give_up)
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


def is_large(mdp: MDP) -> bool:
    """Return whether `probability_of_events` is the quicker way."""
    return mdp.n_states > _MANY


def probability_of_events(
    world: LabelledMDP, hits: Mask, stops: Mask, precision: Precision, *, least: bool
) -> Bounds:
    """Return the largest or `least` probability of ever meeting an event among `hits`.

    A run ends at those among `stops`, which include them. Both are (events,). It is solved on the
    world's own arrays, of which only the successors are copied.
    """
    mdp = world.mdp
    starts, chances, _ = world.starts
    sink = indices(np.where(stops, mdp.n_states + hits, 0))
    successor = _with_sinks(mdp.successor, world.event, sink)
    model = Reachability(mdp._replace(successor=successor), np.zeros(1), np.zeros(1))
    found = interval_iteration(model, starts, chances, 0.0, precision, least=least)
    if found is not None:
        return as_probability(found, positive=found.high > 0)
    payoff = Payoff(hits.astype(np.float64), stops, 0.0)
    start = np.bincount(starts, chances).astype(np.float64)
    process = process_of(mdp, world.event, payoff, np.ones(mdp.n_choices, np.bool_), start, 0.0)
    return _by_elimination(process, precision, least, math.inf)


@kernel
def _with_sinks(successor: Indices, event: Indices, sink: Indices) -> Indices:
    """Return the successors, with the `sink` of its event for each outcome where that is not 0."""
    diverted = np.empty_like(successor)
    for outcome in range(len(successor)):
        # A sink's number is above every state's.
        diverted[outcome] = max(successor[outcome], sink[np.uint32(event[outcome])])
    return diverted


def _ever_with_nature(
    process: DecisionProcess, precision: Precision, least: bool, give_up: float
) -> Bounds:
    assert process.nature is not None
    if least or process.nature.against:  # One player's optimum does not settle a threshold.
        give_up = math.inf
    if give_up < math.inf:
        precision = precision._replace(threshold=give_up)
    # Only one end of each extreme is reported, so its other end is not worth any expense.
    finer = precision.finer()._replace(insists=False)
    solve = partial(_largest_signed, precision=finer, give_up=give_up)
    if least:
        found = -best_with_nature(process.negated(), solve, precision, Bounds(-1.0, 0.0)).bounds
    else:
        found = best_with_nature(process, solve, precision, Bounds(0.0, 1.0)).bounds
    return as_probability(found, positive=found.high > 0)


def _largest_signed(process: DecisionProcess, precision: Precision, give_up: float) -> Solution:
    """Return the largest figure of a process that pays a probability, or minus one."""
    no_policy = process.mdp.first_choice[:-1]
    if process.base < 0 or (process.reward < 0).any():
        return Solution(-_ever(process.negated(), precision, True, math.inf), no_policy)
    return Solution(_ever(process, precision, False, give_up), no_policy)


def _ever(process: DecisionProcess, precision: Precision, least: bool, give_up: float) -> Bounds:
    """Try interval iteration, and then the other methods."""
    if process.n_states > _MANY and give_up == math.inf:
        starts = indices(np.flatnonzero(process.start))
        model = Reachability.of_process(process)
        chances = process.start[starts]
        found = interval_iteration(model, starts, chances, process.base, precision, least=least)
        if found is not None:
            return as_probability(found, positive=found.high > 0)
    return _by_elimination(process, precision, least, give_up)


def _by_elimination(
    process: DecisionProcess, precision: Precision, least: bool, give_up: float
) -> Bounds:
    """Try the graph alone, and then the methods of `transient`."""
    graph = Graph(process)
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
