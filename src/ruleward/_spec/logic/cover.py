"""Writing a Boolean function as a short formula."""

from collections import Counter
from contextlib import suppress

from ruleward._limits import limits
from ruleward._spec.logic.boolean import Function, Space
from ruleward._spec.logic.formula import Atom, Formula, join

Cube = frozenset[tuple[str, bool]]
"""A conjunction of literals, each a proposition and the value that it must have."""

_CHARACTERS_PER_CUBE = 50  # A rough length, to give up before any text is written.


class _TooLongError(Exception):
    """A cover has more cubes than anyone could read."""


def short_formula(space: Space, function: Function, cared: Function | None = None) -> Formula:
    """Return the shorter of a factored sum of products and a factored product of sums.

    It need agree with `function` only where `cared` holds, if that is given.
    """
    if cared is None:
        cared = space.true
    found = []
    for negated in (False, True):
        with suppress(_TooLongError):
            wanted = ~function if negated else function
            cubes = _Cover(space).between(wanted & cared, wanted | ~cared)[0]
            found.append(_factored(cubes, negated))
            if len(cubes) <= 1:
                break
    if not found:
        raise limits.error("formula_length", "A guard of this automaton is too long to write out")
    return min(found, key=lambda formula: sum(part.op == "atom" for part in formula.walk()))


class _Cover:
    """Irredundant sums of products, by the method of Minato (1993) and Morreale."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._known: dict[tuple[Function, Function], tuple[list[Cube], Function]] = {}

    def between(self, lower: Function, upper: Function) -> tuple[list[Cube], Function]:
        """Return cubes whose union, also returned, contains `lower` and lies within `upper`."""
        if not lower.satisfiable():
            return [], lower
        if upper.valid():
            return [frozenset()], upper
        if (lower, upper) not in self._known:
            self._known[lower, upper] = self._split(lower, upper)
        return self._known[lower, upper]

    def _split(self, lower: Function, upper: Function) -> tuple[list[Cube], Function]:
        tested = lower.node_var(), upper.node_var()
        top = min(number for number in tested if number is not None)
        name = self._space.keys[top]
        assert isinstance(name, str)
        (lower1, lower0), (upper1, upper0) = (
            (each.node_var() == top and each.cofactors()) or (each, each) for each in (lower, upper)
        )
        # Cover what needs the top variable false, then what needs it true, then the rest without
        # it.
        off, off_union = self.between(lower0 & ~upper1, upper0)
        on, on_union = self.between(lower1 & ~upper0, upper1)
        free, free_union = self.between(
            (lower0 & ~off_union) | (lower1 & ~on_union), upper0 & upper1
        )
        cubes = [c | {(name, True)} for c in on] + [c | {(name, False)} for c in off] + free
        if len(cubes) * _CHARACTERS_PER_CUBE > limits.formula_length:
            raise _TooLongError
        return cubes, self._space.variable(name).ite(on_union, off_union) | free_union


def _factored(cubes: list[Cube], negated: bool) -> Formula:
    """Write the union of `cubes`, or its negation, taking out the commonest literals first."""
    either, both = ("&", "|") if negated else ("|", "&")

    def product(cube: Cube) -> Formula:
        literals = sorted(cube, key=lambda literal: (literal[1] == negated, literal[0]))
        return join(
            both, (~Atom(name) if sign == negated else Atom(name) for name, sign in literals)
        )

    terms = []
    while cubes:
        counts = Counter(literal for cube in cubes for literal in sorted(cube)).most_common(1)
        if not counts or counts[0][1] == 1:
            terms += sorted(map(product, cubes), key=str)
            break
        sharing = [cube for cube in cubes if counts[0][0] in cube]
        common = frozenset.intersection(*sharing)
        rest = _factored([cube - common for cube in sharing], negated)
        terms.append(join(both, (product(common), rest)))
        cubes = [cube for cube in cubes if counts[0][0] not in cube]
    return join(either, terms)
