"""Which comparisons can hold together: ``x < 3`` and ``x > 5`` cannot.

Comparisons depend on one another if they compare one expression with constants, or the same two
expressions. Any others are taken as independent, which only makes an automaton allow for label sets
that never come.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ruleward._spec.logic.arithmetic import constant_value
from ruleward._spec.logic.comparisons import RELATIONS, Comparison, comparisons_among
from ruleward._spec.logic.formula import FALSE, TRUE, Atom, Formula, join

Truths = tuple[bool, ...]

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}


class Family(NamedTuple):
    """Comparisons that depend on one another, and each way in which they can come out together."""

    comparisons: list[Comparison]
    possible: list[Truths]


class _Bound(NamedTuple):
    """A comparison, written as ``subject relation constant``."""

    comparison: Comparison
    relation: str
    constant: float


def families_of(names: Iterable[object]) -> list[Family]:
    """Return the families of the comparisons among some propositions."""
    by_subject: dict[tuple[str, ...], list[_Bound]] = defaultdict(list)
    for comparison in comparisons_among(names):
        left = comparison.left
        right = comparison.right
        relation = comparison.relation
        on_left = constant_value(left)
        on_right = constant_value(right)
        if on_right is not None:
            by_subject[str(left),].append(_Bound(comparison, relation, on_right))
        elif on_left is not None:
            by_subject[str(right),].append(_Bound(comparison, _MIRRORED[relation], on_left))
        elif str(left) <= str(right):  # The subject is then the sign of the difference.
            by_subject[str(left), str(right)].append(_Bound(comparison, relation, 0.0))
        else:
            by_subject[str(right), str(left)].append(_Bound(comparison, _MIRRORED[relation], 0.0))
    return [
        Family([bound.comparison for bound in bounds], _possible(bounds))
        for bounds in by_subject.values()
        if len(bounds) > 1
    ]


def _possible(bounds: list[_Bound]) -> list[Truths]:
    """Try the subject at each constant, and in each gap. It is never NaN, since that is refused."""
    possible = set()
    # Beside a float32 the constants are rounded, and two of them may become one.
    for precision in (np.float64, np.float32):
        with np.errstate(over="ignore"):
            constants = np.array([bound.constant for bound in bounds]).astype(precision)
        distinct, ranks = np.unique(constants, return_inverse=True)
        places = (2 * ranks + 1).tolist()  # The even places are the gaps.
        for subject in range(2 * len(distinct) + 1):
            pairs = zip(bounds, places, strict=True)
            possible.add(tuple(RELATIONS[each.relation](subject, place) for each, place in pairs))
    return sorted(possible)


def on_possible_labels(formula: Formula) -> Formula:
    """Return a formula that reads each impossible label set as a possible one.

    On possible ones it says the same. So a translator that knows nothing of numbers finds just the
    futures that can come, and sees a violation as soon as none of those can mend it. This is the
    generalised cofactor of Coudert and Madre (1990).
    """
    meanings = {}
    for family in families_of(formula.propositions):
        for place, comparison in enumerate(family.comparisons):
            meanings[comparison] = _meaning(family.comparisons, family.possible, place)
    if not meanings:
        return formula
    return _substituted(formula, meanings)


def _meaning(comparisons: Sequence[Comparison], possible: list[Truths], place: int) -> Formula:
    """Return one comparison's value, if each is believed only where those before leave it open."""
    values = {truths[place] for truths in possible}
    if len(values) == 1:
        return TRUE if values == {True} else FALSE
    # The earlier comparisons sort the possibilities into cases, each with the guard that picks it.
    holding = []
    cases: list[tuple[list[Formula], list[Truths]]] = [([], possible)]
    for at in range(place + 1):
        atom = Atom(comparisons[at])
        split = []
        for guard, rows in cases:
            true = [truths for truths in rows if truths[at]]
            false = [truths for truths in rows if not truths[at]]
            if true and false:
                split += [([*guard, atom], true), ([*guard, ~atom], false)]
            else:
                split.append((guard, rows))
        cases = []
        for guard, rows in split:
            if all(truths[place] for truths in rows):
                holding.append(join("&", guard))
            elif any(truths[place] for truths in rows):
                cases.append((guard, rows))
    return join("|", holding)


def _substituted(formula: Formula, meanings: dict[Comparison, Formula]) -> Formula:
    if isinstance(formula.name, Comparison):
        return meanings.get(formula.name, formula)
    args = tuple([_substituted(arg, meanings) for arg in formula.args])
    return Formula(formula.op, args, formula.name, formula.window)
