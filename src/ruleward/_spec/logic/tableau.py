"""The symbolic tableau of an LTL formula (Clarke, Grumberg and Hamaguchi 1994).

An *obligation* is a variable for ``X p``: there is a next step, and p holds there. Its *expansion*
is p as a function of that step's labels and obligations, by laws such as
``a U b = b | (a & X(a U b))``. A tableau state gives a value to every obligation.

What remains to be satisfied after some steps is a function of the obligations. Two such functions
accept the same futures exactly if they agree on every tableau state that some future makes true.
Those states are found here, once, so that translation never builds two equivalent states (the idea
of Brzozowski's minimisation, carried out on decision diagrams).

Variables are keyed ("obligation", i), ("earlier", i) for the same one step before, and
("label", name) for a copy of a proposition. ("state", i) and ("earlier state", i) are the bits of
an automaton's state.
"""

from collections.abc import Callable, Hashable, Iterable

from oxidd.bcdd import BCDDSubstitution
from oxidd.util import BooleanOperator, DDMemoryError

from ruleward._limits import limits
from ruleward._spec.logic.boolean import NODES_PER_STEP, Function, Space
from ruleward._spec.logic.formula import Formula
from ruleward._spec.logic.ordering import deepest_first
from ruleward._spec.logic.transition_diagram import Diagram
from ruleward._spec.logic.work_limit import WorkLimit

_STATES_PER_OBLIGATION = 10  # What one counts for against `limits.automaton_states`.
_STEPS_PER_OBLIGATION = 20  # Making its variables, in the steps of a `WorkLimit`.
_STEPS_PER_CALL = 5  # Any call of OxiDD's, however small its result.
_PAIRS_PER_NODE = 64  # An operation meets few of the pairs of its operands' nodes.
_LONG_CHAIN = 14  # A chain of n untils has 2^n sets of obligations; below this, few enough.


class Tableau:
    """One formula, on finite traces or on infinite ones.

    Attributes:
        names: The propositions, which are the space's first variables, in this order.
        start: What must be satisfied before any step.
        possible: The tableau states that some future makes true.
        ended: The tableau state at the end of a finite trace, where every obligation is false.
    """

    def __init__(
        self,
        space: Space,
        formula: Formula,
        names: list[str],
        work_limit: WorkLimit,
        *,
        finite: bool,
    ) -> None:
        self._space = space
        self._work_limit = work_limit
        self._finite = finite
        self.names = names
        outer = [space.variable(name) for name in self.names]
        n_bits = 0 if finite else limits.automaton_states.bit_length()
        for bit in range(n_bits):
            space.variable(("earlier state", bit))  # Made now, to come before the obligations.
            space.variable(("state", bit))
        self._expansions: list[Function] = []
        self._obligations: dict[Function, Function] = {}
        self._untils: dict[tuple[Function, Function], Function] = {}
        self._fairness: list[Function] = []
        self._implications: list[Function] = []
        self.start = self._next(self._holds(formula))
        count = range(len(self._expansions))
        self._inner = [("label", name) for name in self.names]
        self.ended = space.all(~space.variable(("obligation", i)) for i in reversed(count))
        self.possible = self._satisfiable_states(space.true, 0)
        self._plain: dict[Function, Function] = {}
        expansions = self._restricted() if _is_worth_restricting(formula) else self._expansions
        lift = self._substitution(zip(self._inner, outer, strict=True))
        lifted = [self.paid_for(expansion.substitute(lift)) for expansion in expansions]
        self._unfold = self._substitution((("obligation", i), lifted[i]) for i in count)

    def unfold(self, remaining: Function) -> Function:
        """Return `remaining` one step on, as a function of labels and then of obligations."""
        return self._plain.get(remaining, remaining).substitute(self._unfold)

    def paid_for(self, function: Function) -> Function:
        """Return a function that has just been made, and count its nodes as work."""
        self._work_limit.spend(_STEPS_PER_CALL + function.node_count() // NODES_PER_STEP)
        return function

    def fails_unseen(self, diagram: Diagram, dead: int | None) -> bool:
        """Return whether some infinite trace breaks the formula, yet never reaches the dead state.

        If the dead state is that of the bad prefixes, that is to say that the formula is no
        safety property (Alpern and Schneider 1987). Such a trace is a fair path through the product
        of tableau and automaton, which starts where the formula is false.
        """
        space = self._space
        bits = len(diagram.roots).bit_length()

        def code(kind: str, state: int) -> Function:
            variables = [space.variable((kind, bit)) for bit in range(bits)]
            return space.all(v if state >> bit & 1 else ~v for bit, v in enumerate(variables))

        states = range(len(diagram.roots))
        moves = {~state: space.false if state == dead else code("state", state) for state in states}
        for at, (proposition, low, high) in enumerate(diagram.nodes):
            label = space.variable(("label", diagram.names[proposition]))
            moves[at] = self.paid_for(label.ite(moves[high], moves[low]))
        automaton = space.any(code("earlier state", s) & moves[diagram.roots[s]] for s in states)
        endless = self._satisfiable_states(automaton, bits)
        return (endless & code("state", 0) & ~self.start).satisfiable()

    def _restricted(self) -> list[Function]:
        """Return the expansions, restricted to the possible tableau states.

        With all labels ordered before all obligations, ``a U b U c ...`` would otherwise tell apart
        every set of its obligations, though each implies the next.
        """
        obligations = [self._obligations[expansion] for expansion in self._untils.values()]
        # Restricting leaves large functions, which often say no more than one obligation.
        self._plain = {
            each & self.possible: each
            for obligation in obligations
            for each in (obligation, ~obligation)
        }
        return [self.paid_for(expansion & self.possible) for expansion in self._expansions]

    def _substitution(self, pairs: Iterable[tuple[Hashable, Function]]) -> BCDDSubstitution:
        return Function.make_substitution([(self._space.numbers[key], to) for key, to in pairs])

    def _holds(self, formula: Formula) -> Function:
        """Return the expansion of `formula`, making the obligations that it needs."""
        space = self._space
        if formula.op == "atom":
            # A copy, ordered beside the obligations that use it, keeps the relation small.
            return space.variable(("label", formula.name))
        found = {arg: self._holds(arg) for arg in deepest_first(formula)}
        parts = [found[arg] for arg in formula.args]
        match formula.op:
            case "X":
                return self._next(parts[0])
            case "WX":
                return ~self._next(~parts[0])
            case "F":
                return self._eventually(parts[0], formula.window)
            case "G":
                return ~self._eventually(~parts[0], formula.window)
            case "U":
                return self._until(*parts)
            case "R":
                return ~self._until(~parts[0], ~parts[1])
            case "W":
                return ~self._until(~parts[1], ~parts[0] & ~parts[1])
            case _:
                return space.connect(formula.op, parts)

    def _new_obligation(self) -> Function:
        number = len(self._expansions)
        _check_obligations(number)
        self._work_limit.spend(_STEPS_PER_OBLIGATION)
        self._expansions.append(self._space.false)
        self._space.variable(("earlier", number))
        return self._space.variable(("obligation", number))

    def _next(self, expansion: Function) -> Function:
        if expansion not in self._obligations:
            self._obligations[expansion] = self._new_obligation()
            self._expansions[-1] = expansion
        return self._obligations[expansion]

    def _eventually(self, goal: Function, window: tuple[int, int] | None) -> Function:
        if window is None:
            return self._until(self._space.true, goal)
        expansion = goal
        sooner = self._space.false
        for _ in range(window[1] - window[0]):
            obligation = self._next(expansion)
            self._implications.append(sooner.imp(obligation))
            expansion = goal | obligation
            sooner = obligation
        for _ in range(window[0]):
            expansion = self._next(expansion)
        return expansion

    def _until(self, left: Function, goal: Function) -> Function:
        if (left, goal) not in self._untils:
            obligation = self._new_obligation()
            expansion = goal | (left & obligation)
            self._expansions[-1] = self._untils[left, goal] = expansion
            self._obligations[expansion] = obligation
            self._fairness.append(goal | ~expansion)
        return self._untils[left, goal]

    def _satisfiable_states(self, automaton: Function, bits: int) -> Function:
        """Return the tableau states that some future makes true, by backward reachability.

        Args:
            automaton: The transitions of an automaton that must be able to read that future too.
            bits: How many variables hold its state, on which the result then also depends.
        """
        space = self._space
        count = range(len(self._expansions))
        earlier = [space.variable(("earlier", i)) for i in count]
        relation = automaton & space.all(map(Function.equiv, earlier, self._expansions))
        labels = space.all(map(space.variable, self._inner))
        now = {("earlier state", i): space.variable(("state", i)) for i in range(bits)}
        now |= {("earlier", i): space.variable(("obligation", i)) for i in count}
        obligations = space.all(reversed(now.values()))
        rename = self._substitution(now.items())
        self.paid_for(relation)

        def preimage(condition: Function) -> Callable[[Function], Function]:
            steps = self.paid_for(relation.apply_exists(BooleanOperator.AND, condition, labels))
            size = steps.node_count()

            def before(after: Function) -> Function:
                # With far more pairs of nodes than the space remembers, this one call could run
                # for hours and never fill it.
                if size * after.node_count() > _PAIRS_PER_NODE * space.capacity:
                    raise DDMemoryError
                found = steps.apply_exists(BooleanOperator.AND, after, obligations)
                return self.paid_for(found.substitute(rename))

            return before

        before = preimage(space.true)
        if self._finite:
            return _fixed_point(lambda found: found | before(found), self.ended)
        # An infinite future must also be fair: no "until" waits for ever (Emerson and Lei 1986).
        fulfilling = [preimage(each) for each in self._fairness]

        def fair(alive: Function) -> Function:
            alive = _fixed_point(lambda kept: kept & before(kept), alive)
            for fulfils in fulfilling:
                alive &= _fixed_point(lambda found: found | before(found), fulfils(alive))
            return alive

        # What comes within k steps comes within k + 1. Starting from that saves a round a step.
        return _fixed_point(fair, space.all(self._implications))


def check_bounds(formula: Formula) -> None:
    """Refuse at once a window that would take long to run into a limit."""
    for first, last in (part.window for part in formula.walk() if part.window):
        _check_obligations(last)
        if (last - first) ** 2 > limits.diagram_nodes:  # The work grows with the width's square.
            raise limits.error("diagram_nodes", "The formula's bounds are too wide", "Shorten them")


def _check_obligations(count: int) -> None:
    if count * _STATES_PER_OBLIGATION > limits.automaton_states:
        cause = "The formula looks too many steps ahead"
        raise limits.error("automaton_states", cause, "Shorten its bounds")


def _fixed_point(step: Callable[[Function], Function], function: Function) -> Function:
    following = step(function)
    while following != function:
        function = following
        following = step(function)
    return function


def _is_worth_restricting(formula: Formula) -> bool:
    """Restricting slows other formulas down, and takes nodes cubic in a chain's length."""
    longest = max(map(_chain_length, formula.walk()))
    return longest >= _LONG_CHAIN and (2 * longest) ** 3 <= limits.diagram_nodes


def _chain_length(formula: Formula) -> int:
    if formula.op not in ("U", "W", "R"):
        return 0
    return 1 + _chain_length(formula.args[1])
