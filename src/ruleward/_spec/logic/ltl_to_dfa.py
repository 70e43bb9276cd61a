"""From a formula to a minimal, complete automaton: of its traces, its task or its violations.

Two methods race, since each has cliffs where the other has none: composition, from the leaves up,
and a search of the symbolic tableau. They give the very same automaton.
"""

from functools import lru_cache
from typing import NamedTuple

from ruleward._errors import InputError
from ruleward._limits import limits
from ruleward._spec.logic.composition import Composer, suits_composition
from ruleward._spec.logic.dependence import on_possible_labels
from ruleward._spec.logic.formula import Formula
from ruleward._spec.logic.labels import NO_LABELS
from ruleward._spec.logic.ordering import state_order, testing_order, written_order
from ruleward._spec.logic.partial_dfa import WAY_OUT, Dfa
from ruleward._spec.logic.safety import polarities, why_no_rule
from ruleward._spec.logic.tableau import check_bounds
from ruleward._spec.logic.tableau_search import searched
from ruleward._spec.logic.transition_diagram import Diagram
from ruleward._spec.logic.work_limit import WorkLimit

# Translating even "F goal" costs as much as solving a small model, so the latest results are kept.
# They never change. The limits are part of the key, since lower ones may refuse the formula.
_KEPT = 16


class Translation(NamedTuple):
    """A minimal DFA that starts in state 0.

    Attributes:
        diagram: Its transitions.
        satisfied: The states in which the trace so far satisfies the formula. For a rule, those in
            which it is not yet violated.
        dead: The state, if any, from which no continuation satisfies it.
    """

    diagram: Diagram
    satisfied: frozenset[int]
    dead: frozenset[int]


def traces_of(formula: Formula) -> Translation:
    """Translate a formula on finite traces."""
    return _traces_of(formula, WorkLimit(WAY_OUT))


def _traces_of(formula: Formula, work_limit: WorkLimit) -> Translation:
    found = _translated(formula, work_limit, finite=True)
    assert found is not None  # Only a rule can be refused for its meaning.
    return found


def violations_of(formula: Formula) -> Translation:
    """Translate a safety rule, on infinite traces. It is violated in the dead state."""
    return _violations_of(formula, repr(limits))


@lru_cache(_KEPT)
def _violations_of(formula: Formula, limits_in_force: str) -> Translation:
    work_limit = WorkLimit(WAY_OUT)
    found = _translated(formula, work_limit, finite=False)
    if found is None:
        reason = why_no_rule(
            formula, lambda f: _translated(f, work_limit, finite=False) is not None
        )
        raise InputError(f"{str(formula)!r} is no safety rule: {reason}")
    return found


def _translated(formula: Formula, work_limit: WorkLimit, *, finite: bool) -> Translation | None:
    """Translate a formula, or return None if, on infinite traces, it is no safety property."""
    check_bounds(formula)
    names = testing_order(formula)
    written = written_order(formula)
    formula = on_possible_labels(formula)

    def search(part: Formula = formula) -> Dfa | None:
        return searched(part, names, work_limit, finite=finite)

    composer = Composer(names, work_limit, None if finite else search)

    def compose() -> Dfa | None:
        return composer.translate(formula)

    if suits_composition(formula):
        found = work_limit.race(compose, search)
    else:
        found = work_limit.race(search, compose)
    if found is None:
        return None
    if names != written:  # Otherwise both methods find the states in this order.
        order = state_order(found.diagram, written)
        moved = found.diagram.renumbered(sorted(range(len(order)), key=order.__getitem__))
        diagram = Diagram(moved.names, moved.nodes, tuple(moved.roots[state] for state in order))
        found = Dfa(diagram, [found.accepting[state] for state in order])
    satisfied = frozenset(state for state, accepts in enumerate(found.accepting) if accepts)
    dead = found.sink(False)
    return Translation(found.diagram, satisfied, frozenset([] if dead is None else [dead]))


def task_of(formula: Formula) -> Diagram:
    """Translate a task. Its two next states past the last are success and failure."""
    return _task_of(formula, repr(limits))


@lru_cache(_KEPT)
def _task_of(formula: Formula, limits_in_force: str) -> Diagram:
    work_limit = WorkLimit(WAY_OUT)
    diagram, satisfied, dead = _traces_of(formula, work_limit)
    if 0 in dead:
        raise InputError(f"No trace satisfies the task {str(formula)!r}.")
    forbids = any(part.op in ("G", "W", "R") for part in formula.walk())
    if diagram.successor(0, NO_LABELS) in satisfied and (
        forbids or any(part.op in ("F", "U") and not sign for part, sign in polarities(formula))
    ):
        raise InputError(
            f"The task {str(formula)!r} would be won by doing nothing for one step. If it says "
            "what must never happen, pass it in rules=, where whatever must come needs a deadline."
        )
    kept = _reachable_before(diagram, satisfied | dead)
    numbers = [len(kept) + (state not in satisfied) for state in range(len(diagram.roots))]
    for number, state in enumerate(kept):
        numbers[state] = number
    cut = Diagram(diagram.names, diagram.nodes, tuple(diagram.roots[state] for state in kept))
    return cut.renumbered(numbers).quotient([0] * len(kept), 2, work_limit)[0]


def _reachable_before(diagram: Diagram, endings: frozenset[int]) -> list[int]:
    """Return the states that can be reached without entering one of `endings`."""
    seen = {~0}
    stack = [~0]
    while stack:
        at = stack.pop()
        if at >= 0:
            following = list(diagram.nodes[at][1:])
        elif ~at in endings:
            following = []
        else:
            following = [diagram.roots[~at]]
        stack += set(following) - seen
        seen.update(following)
    return sorted({~at for at in seen if at < 0} - endings)
