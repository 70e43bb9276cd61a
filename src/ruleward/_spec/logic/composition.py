"""Translation from the leaves up: each subformula gets a minimal DFA before it is used.

This is how MONA and Lydia work (De Giacomo and Favorito 2021). It suits a long conjunction with a
small automaton. It fails where a part has a larger automaton than the whole.
"""

from collections.abc import Callable, Sequence

from ruleward._errors import LimitError
from ruleward._limits import limits
from ruleward._spec.logic.formula import TEMPORAL, Formula
from ruleward._spec.logic.ordering import overlapping
from ruleward._spec.logic.partial_dfa import WAY_OUT, Dfa, product
from ruleward._spec.logic.safety import Signed, eventualities
from ruleward._spec.logic.subsets import Subsets
from ruleward._spec.logic.transition_diagram import Diagram
from ruleward._spec.logic.work_limit import UnsuitedError, WorkLimit

_STEPS_PER_OPERAND = 20  # What even the smallest product costs.

Junction = tuple[bool, list[Signed]]
"""Whether all of some operands must hold, or only one, and those operands."""


class Composer:
    """Translates formulas, and remembers their parts' automata.

    Args:
        names: The propositions, in the order in which they are tested.
        work_limit: Counts the work.
        rule: None on finite traces. On infinite ones, only safety properties can be composed, and
            this translates a part with an eventuality, or gives None if it is no such property.
    """

    def __init__(
        self,
        names: Sequence[str],
        work_limit: WorkLimit,
        rule: Callable[[Formula], Dfa | None] | None,
    ) -> None:
        self._names = tuple(names)
        self._work_limit = work_limit
        self._rule = rule
        self._known: dict[Signed, Dfa] = {}

    def translate(self, formula: Formula) -> Dfa:
        """Return the minimal DFA of a formula."""
        try:
            found = self._dfa((formula, True))
            if self._rule is None and found.accepting[0]:  # A finite trace has at least one step.
                not_empty = Dfa(Diagram(self._names, (), (~1, ~1)), [False, True])
                found = self._reduced(product(found, not_empty, self._work_limit, both=True))
        except RecursionError:
            raise LimitError("The formula has too many propositions or levels.") from None
        return found

    def _dfa(self, signed: Signed) -> Dfa:
        if signed not in self._known:
            self._known[signed] = self._built(*signed)
        return self._known[signed]

    def _built(self, formula: Formula, positive: bool) -> Dfa:
        if formula.op == "!":
            return self._dfa((formula.args[0], not positive))
        if formula.op == "atom":
            node = (self._names.index(formula.name), ~1, ~2)
            accepting = [self._rule is not None, not positive, positive]
            return Dfa(Diagram(self._names, (node,), (0, ~1, ~2)), accepting)
        split = _junction(formula, positive)
        if self._rule and not (split and split[0]):
            whole = formula if positive else ~formula
            if eventualities(whole):
                found = self._rule(whole)
                if found is None:
                    raise UnsuitedError  # The other conjuncts may yet make a safety property of it.
                return found
        if split:
            return self._product(*split)
        return self._temporal(formula, positive)

    def _product(self, both: bool, operands: list[Signed]) -> Dfa:
        found = Dfa(Diagram(self._names, (), (~0,)), [both])
        for at, operand in enumerate(overlapping(operands, lambda each: each[0].propositions)):
            self._work_limit.spend(_STEPS_PER_OPERAND + len(operands) // 4)
            part = self._dfa(operand)
            if at == 0:
                found = part
            else:
                found = self._reduced(product(found, part, self._work_limit, both=both))
            if found.sink(not both) == 0:
                break
        return found

    def _temporal(self, formula: Formula, positive: bool) -> Dfa:
        op = formula.op
        operands = []
        for arg in formula.args:
            operands.append(self._dfa((arg, positive)))
        window = (1, 1) if op in ("X", "WX") else formula.window
        some = (op in ("F", "U", "W")) == positive
        # On infinite traces, all that is left here has a deadline or may wait for ever.
        weak = self._rule is not None or (op in ("G", "W", "R", "WX")) == positive
        return self._reduced(
            Subsets(operands, self._work_limit, window, some=some, weak=weak).dfa()
        )

    def _reduced(self, dfa: Dfa) -> Dfa:
        if len(dfa.diagram.nodes) > limits.diagram_nodes:
            raise limits.error("diagram_nodes", "The formula's automaton is too large", WAY_OUT)
        if self._rule:
            dfa = dfa.pruned(self._work_limit)
        return dfa.minimised(self._work_limit)


def _junction(formula: Formula, positive: bool) -> Junction | None:
    """Write a formula or its negation as a conjunction or a disjunction, if it is one.

    G is spread over a conjunction, and F over a disjunction, so that the parts are small.
    """
    op = formula.op
    args = formula.args
    if op == "!":
        return _junction(args[0], not positive)
    if op == "<->":
        return positive, [(Formula("->", each), positive) for each in (args, args[::-1])]
    if op in ("F", "G"):
        inner = _junction(args[0], True)
        if inner is None or inner[0] != (op == "G"):
            return None
        parts = [Formula(op, (p if sign else ~p,), window=formula.window) for p, sign in inner[1]]
        both = inner[0] == positive
        operands = [(part, positive) for part in parts]
    elif op == "->":
        both = not positive
        operands = [(args[0], not positive), (args[1], positive)]
    elif op in ("&", "true", "|", "false"):
        both = (op in ("&", "true")) == positive
        operands = [(arg, positive) for arg in args]
    else:
        return None
    flat = []
    for operand in operands:
        inner = None
        if operand[0].op != "<->":
            inner = _junction(*operand)
        if inner and inner[0] == both:
            flat += inner[1]
        else:
            flat.append(operand)
    return both, flat


def suits_composition(formula: Formula) -> bool:
    """Guess whether composition is the quicker method: whether a formula is wider than deep."""

    def nesting(part: Formula) -> int:
        return (part.op in TEMPORAL) + max(map(nesting, part.args), default=0)

    junctions = (part for part in formula.walk() if part.op in ("&", "|"))
    width = max((sum(map(_is_temporal, part.args)) for part in junctions), default=0)
    return width > nesting(formula)


def _is_temporal(formula: Formula) -> bool:
    return any(part.op in TEMPORAL for part in formula.walk())
