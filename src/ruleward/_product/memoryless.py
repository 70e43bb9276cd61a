"""Figures that need no product, because the memories keep one state until all is decided.

So it is with "F goal", "a U b" and "G !bad": each step's event alone says whether the run goes on.
"""

from typing import NamedTuple

import numpy as np

from ruleward._arrays import Indices, Mask, indices
from ruleward._limits import limits
from ruleward._product.problem import Problem
from ruleward._product.queries import Query, Target
from ruleward._product.targets import Completion, Total, Violation
from ruleward._product.transitions import ENDED, NEGATIVE, TransitionTable
from ruleward._solvers.bounds import Bounds, Precision
from ruleward._solvers.payoff import Payoff, breadth_first, process_of
from ruleward._solvers.reachability import is_large, probability_of_events
from ruleward._spec.memories.specification import Config, Specification


class States(NamedTuple):
    """The states of a product that was not built. The fields are those of `Product`."""

    spec: Specification
    configs: list[Config]
    world_state: Indices
    config: Indices


class Optimum(NamedTuple):
    """Bounds on the best return, and the action that attains it in each of the `states`."""

    bounds: Bounds
    actions: Indices
    states: States


def without_product(problem: Problem, query: Query, precision: Precision) -> Bounds | None:
    """Answer a query about all policies on the world's own arrays, or return None."""
    if query.horizon is not None or query.with_policy:
        return None
    if not isinstance(query.target, Completion) and query.target != Violation():
        return None
    table = _first_row(problem)
    if table is None or table.violated_at_start().any():
        return None
    hits, stops = _deciding_events(table, query.target)
    stops = stops | (table.successor[0] == ENDED)
    if not _stays_until(table, stops):
        return None
    least = query.direction == "least"
    return probability_of_events(table.model, hits, stops, precision, least=least)


def optimum_without_product(
    problem: Problem, target: Target, precision: Precision
) -> Optimum | None:
    """Return the best return with no time limit, and its policy; or else None.

    The process is the very one that the product would give. Its states are numbered breadth first
    too, since sweeps take twice as long on a map that is numbered row by row.
    """
    model = problem.world.model
    spec = problem.spec
    if not isinstance(target, Total) or target.quantity != "reward" or spec.clock:
        return None
    if problem.world.unfollowed or model.noisy_rewards or model.n_states > limits.product_states:
        return None
    table = _first_row(problem)
    if table is None:
        return None
    stops = table.successor[0] == ENDED
    if not _stays_until(table, stops):
        return None
    model.require_reward("A return", spec.world_reward)
    mdp = model.mdp
    numbering = breadth_first(mdp, model.event, stops, table.start_states)
    payoff = Payoff(table.reward[0], stops, 0.0)
    every = np.ones(mdp.n_choices, np.bool_)
    start = table.start_probability
    process = process_of(mdp, model.event, payoff, every, start, 0.0, numbering=numbering)
    bounds, choice = target.without_limit(process, precision)
    order = numbering.order
    place = choice - process.mdp.first_choice[:-1]
    actions = indices(model.action[mdp.first_choice[order] + place])
    return Optimum(bounds, actions, States(spec, table.configs, order, np.zeros_like(order)))


def _first_row(problem: Problem) -> TransitionTable | None:
    """Return the table with the row of all starts filled, if a large world's arrays can serve."""
    model = problem.world.model
    if not is_large(model.mdp):
        return None
    if model.uncertainty is not None or model.start_sets is not None or model.has_unknowns:
        return None
    if problem.shield is not None or problem.origins is not None or problem.spec.narrows:
        return None
    table = TransitionTable(problem.spec, problem.world)
    if len(table.configs) > 1:
        return None
    table.fill(0)
    return table


def _stays_until(table: TransitionTable, stops: Mask) -> bool:
    """Return whether the memories keep their first state until one of the events `stops`."""
    following = table.successor[0]
    return not ((following == NEGATIVE).any() or (following[~stops] != 0).any())


def _deciding_events(table: TransitionTable, target: Target) -> tuple[Mask, Mask]:
    """Return the events of the first row that are the target's, and all that decide about it."""
    violated = table.violated[0]
    success = table.success[0]
    if not isinstance(target, Completion):
        return violated, violated
    if target.safe:
        return success & ~violated, success | violated
    return success, success
