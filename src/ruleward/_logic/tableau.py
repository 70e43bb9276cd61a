"""A formula as Boolean functions of this step's labels and of claims about the next step.

A *claim* is a variable that says "there is a next step, and this holds there". What remains to be
satisfied after some steps is a function of the claims. Two such functions ask the same of the
future exactly if they agree on every combination of claims that some future makes true. Those
combinations are found here, once, so that translation never builds two equivalent states
(the idea of Brzozowski's minimisation, carried out on decision diagrams).
"""

from collections.abc import Callable, Hashable, Iterable

from oxidd.bcdd import BCDDSubstitution
from oxidd.util import BooleanOperator

from ruleward._limits import limits
from ruleward._logic.boolean import Function, Space
from ruleward._logic.formula import Formula

_STATES_PER_CLAIM = 10
_LONG_CHAIN = 14


class Tableau:
    """One formula, on finite traces or on infinite ones.

    Attributes:
        names: The propositions, which are the space's first variables, in this order.
        start: What must be satisfied before any step.
        possible: The combinations of claims that some future makes true.
        ended: The combination that holds when the trace is over.
    """

    def __init__(self, space: Space, formula: Formula, *, finite: bool) -> None:
        self._space, self._finite = space, finite
        self.names = list(dict.fromkeys(_in_order(formula)))
        outer = [space.variable(name) for name in self.names]
        self._meanings: list[Function] = []
        self._claims: dict[Function, Function] = {}
        self._untils: dict[tuple[Function, Function], Function] = {}
        self._fulfilments: list[Function] = []
        self._implications: list[Function] = []
        self.start = self._next(self._holds(formula))
        count = range(len(self._meanings))
        self.ended = space.all(~space.variable(("claim", i)) for i in reversed(count))
        self.possible = self._possible()
        self._plain: dict[Function, Function] = {}
        meanings = self._narrowed() if _is_worth_narrowing(formula) else self._meanings
        inner = [("label", name) for name in self.names]
        lift = self._substitution(zip(inner, outer, strict=True))
        lifted = [meaning.substitute(lift) for meaning in meanings]
        self._unfold = self._substitution((("claim", i), lifted[i]) for i in count)

    def unfold(self, remaining: Function) -> Function:
        """Return `remaining` as a function of the next step's labels, above the claims after it."""
        return self._plain.get(remaining, remaining).substitute(self._unfold)

    def _narrowed(self) -> list[Function]:
        """Return the meanings without the impossible futures.

        With all labels above all claims, ``a U b U c ...`` would otherwise tell apart every set of
        its claims, though each implies the next.
        """
        claims = [self._claims[meaning] for meaning in self._untils.values()]
        # This leaves large functions behind, which often say no more than one claim does.
        self._plain = {each & self.possible: each for claim in claims for each in (claim, ~claim)}
        return [meaning & self.possible for meaning in self._meanings]

    def _substitution(self, pairs: Iterable[tuple[Hashable, Function]]) -> BCDDSubstitution:
        return Function.make_substitution([(self._space.numbers[key], to) for key, to in pairs])

    def _holds(self, formula: Formula) -> Function:
        space = self._space
        if formula.op == "atom":
            # A copy of its own, made beside the claims that use it, keeps the relation small.
            return space.variable(("label", formula.name))
        found = {arg: self._holds(arg) for arg in _deepest_first(formula)}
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

    def _new_claim(self) -> Function:
        number = len(self._meanings)
        _check_claims(number)
        self._meanings.append(self._space.false)
        self._space.variable(("earlier", number))
        return self._space.variable(("claim", number))

    def _next(self, meaning: Function) -> Function:
        if meaning not in self._claims:
            self._claims[meaning] = self._new_claim()
            self._meanings[-1] = meaning
        return self._claims[meaning]

    def _eventually(self, goal: Function, window: tuple[int, int] | None) -> Function:
        if window is None:
            return self._until(self._space.true, goal)
        _check_claims(window[1])
        # The work grows with the square of the width, and running out of nodes takes long.
        if (window[1] - window[0]) ** 2 > limits.diagram_nodes:
            raise limits.error("diagram_nodes", "The formula's bounds are too wide", "Shorten them")
        meaning, sooner = goal, self._space.false
        for _ in range(window[1] - window[0]):
            claim = self._next(meaning)
            self._implications.append(sooner.imp(claim))
            meaning, sooner = goal | claim, claim
        for _ in range(window[0]):
            meaning = self._next(meaning)
        return meaning

    def _until(self, meanwhile: Function, goal: Function) -> Function:
        if (meanwhile, goal) not in self._untils:
            claim = self._new_claim()
            meaning = self._meanings[-1] = self._untils[meanwhile, goal] = goal | (
                meanwhile & claim
            )
            self._claims[meaning] = claim
            self._fulfilments.append(goal | ~meaning)
        return self._untils[meanwhile, goal]

    def _possible(self) -> Function:
        space, count = self._space, range(len(self._meanings))
        earlier = [space.variable(("earlier", i)) for i in count]
        relation = space.all(map(Function.equiv, earlier, self._meanings))
        labels = space.all(space.variable(("label", name)) for name in self.names)
        claims = space.all(space.variable(("claim", i)) for i in reversed(count))
        rename = self._substitution((("earlier", i), space.variable(("claim", i))) for i in count)

        def stepping_back(condition: Function) -> Callable[[Function], Function]:
            steps = relation.apply_exists(BooleanOperator.AND, condition, labels)
            return lambda after: steps.apply_exists(BooleanOperator.AND, after, claims).substitute(
                rename
            )

        before = stepping_back(space.true)
        if self._finite:
            return _fixed_point(lambda found: found | before(found), self.ended)
        # An infinite future must also keep each promise of an "until" (Emerson and Lei 1986).
        fulfilling = [stepping_back(each) for each in self._fulfilments]

        def fair(alive: Function) -> Function:
            alive = _fixed_point(lambda kept: kept & before(kept), alive)
            for fulfils in fulfilling:
                alive &= _fixed_point(lambda found: found | before(found), fulfils(alive))
            return alive

        # What comes within k steps comes within k + 1. Starting from that saves a round a step.
        return _fixed_point(fair, space.all(self._implications))


def _check_claims(count: int) -> None:
    if count * _STATES_PER_CLAIM > limits.automaton_states:
        cause = "The formula looks too many steps ahead"
        raise limits.error("automaton_states", cause, "Shorten its bounds")


def _fixed_point(step: Callable[[Function], Function], function: Function) -> Function:
    while (following := step(function)) != function:
        function = following
    return function


def _is_worth_narrowing(formula: Formula) -> bool:
    """Narrowing slows other formulas down, and takes nodes cubic in the length of a chain."""
    longest = max(map(_links, formula.walk()))
    return longest >= _LONG_CHAIN and (2 * longest) ** 3 <= limits.diagram_nodes


def _links(formula: Formula) -> int:
    return 1 + _links(formula.args[1]) if formula.op in ("U", "W", "R") else 0


def _deepest_first(formula: Formula) -> list[Formula]:
    """Order the operands so that variables which depend on one another are made close together."""
    return sorted(formula.args, key=lambda arg: -arg.depth)


def _in_order(formula: Formula) -> list[str]:
    if formula.op == "atom":
        return [formula.name]
    return [name for arg in _deepest_first(formula) for name in _in_order(arg)]
