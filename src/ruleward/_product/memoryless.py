"""Probabilities that need no product, because the memories keep one state until all is decided.

So it is with "F goal", "a U b" and "G !bad": each step's event alone says whether the run goes on.
"""

from ruleward._arrays import Mask
from ruleward._product.problem import Problem
from ruleward._product.queries import Query, Target
from ruleward._product.targets import Completion, Violation
from ruleward._product.transitions import ENDED, NEGATIVE, TransitionTable
from ruleward._solvers.bounds import Bounds, Precision
from ruleward._solvers.reachability import is_large, probability_of_events


def without_product(problem: Problem, query: Query, precision: Precision) -> Bounds | None:
    """Answer a query about all policies on the world's own arrays, or return None."""
    model = problem.world.model
    spec = problem.spec
    if query.horizon is not None or query.with_policy or not is_large(model.mdp):
        return None
    if not isinstance(query.target, Completion) and query.target != Violation():
        return None
    if model.uncertainty is not None or model.start_sets is not None or model.has_unknowns:
        return None
    if problem.shield is not None or problem.origins is not None or spec.narrows:
        return None
    table = TransitionTable(spec, problem.world)
    if len(table.configs) > 1 or table.violated_at_start().any():
        return None
    table.fill(0)
    hits, stops = _deciding_events(table, query.target)
    following = table.successor[0]
    stops = stops | (following == ENDED)
    if (following == NEGATIVE).any() or (following[~stops] != 0).any():
        return None
    return probability_of_events(model, hits, stops, precision, least=query.direction == "least")


def _deciding_events(table: TransitionTable, target: Target) -> tuple[Mask, Mask]:
    """Return the events of the first row that are the target's, and all that decide about it."""
    violated = table.violated[0]
    success = table.success[0]
    if not isinstance(target, Completion):
        return violated, violated
    if target.safe:
        return success & ~violated, success | violated
    return success, success
