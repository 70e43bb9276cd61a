"""Translation by a search of the symbolic tableau, which never builds two equivalent states.

It suits deep nesting and wide windows. It fails where the tableau has many obligations that depend
on one another, even if the automaton is small.
"""

from ruleward._spec.logic.boolean import Function, Space, with_space
from ruleward._spec.logic.formula import Formula
from ruleward._spec.logic.partial_dfa import Dfa, States
from ruleward._spec.logic.safety import eventualities
from ruleward._spec.logic.tableau import Tableau
from ruleward._spec.logic.transition_diagram import Diagram, UniqueTable
from ruleward._spec.logic.work_limit import WorkLimit

_STEPS_PER_DECISION = 3  # It takes several calls of OxiDD's.


def searched(
    formula: Formula, names: list[str], work_limit: WorkLimit, *, finite: bool
) -> Dfa | None:
    """Return a formula's minimal DFA, or None if, on infinite traces, it is no safety property.

    Args:
        formula: What to translate.
        names: The propositions, in the order in which they are tested.
        work_limit: Counts the work.
        finite: Whether traces are finite.
    """

    def work(space: Space) -> Dfa | None:
        tableau = Tableau(space, formula, names, work_limit, finite=finite)
        diagram, languages = _Explorer(tableau, work_limit).run()
        if finite:
            return Dfa(diagram, [(each & tableau.ended).satisfiable() for each in languages])
        found = Dfa(diagram, [each.satisfiable() for each in languages])
        missed = eventualities(formula) and tableau.fails_unseen(diagram, found.sink(False))
        if missed:
            return None
        return found

    return with_space(work, work_limit)


class _Explorer:
    """Finds the states breadth first. Each is known by its residual language."""

    def __init__(self, tableau: Tableau, work_limit: WorkLimit) -> None:
        self._tableau = tableau
        self._work_limit = work_limit
        self._nodes = UniqueTable()
        self._states = States()
        self._decisions: dict[Function, int] = {}
        self._remaining: list[Function] = []

    def run(self) -> tuple[Diagram, list[Function]]:
        """Return the transitions, and each state's language."""
        tableau = self._tableau
        self._state(tableau.start)
        # The list grows as the loop finds new states.
        roots = tuple([self._decision(tableau.unfold(remaining)) for remaining in self._remaining])
        return Diagram(tuple(tableau.names), tuple(self._nodes.numbers), roots), self._states.found

    def _state(self, remaining: Function) -> int:
        state = self._states.number(self._tableau.paid_for(remaining & self._tableau.possible))
        if state == len(self._remaining):
            self._remaining.append(remaining)
        return state

    def _decision(self, function: Function) -> int:
        decision = self._decisions.get(function)
        if decision is None:
            top = function.node_var()
            # Labels come first in the order, so below them lies what remains: the next state.
            if top is None or top >= len(self._tableau.names):
                decision = ~self._state(function)
            else:
                self._work_limit.spend(_STEPS_PER_DECISION)
                high, low = function.cofactors() or (function, function)
                decision = self._nodes.decide(top, self._decision(low), self._decision(high))
            self._decisions[function] = decision
        return decision
