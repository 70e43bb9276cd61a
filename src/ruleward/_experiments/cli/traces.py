"""Reading a trace as it is typed on the command line."""

import math
import re
import warnings

from ruleward._errors import InputError, suggestion
from ruleward._files import located
from ruleward._spec.logic.arithmetic import Quantity, constant_value, evaluator
from ruleward._spec.logic.comparisons import RELATIONS, Comparison, chains_in, comparisons_among
from ruleward._spec.logic.dependence import families_of
from ruleward._spec.logic.formula import write_name
from ruleward._spec.logic.labels import Labels
from ruleward._spec.logic.parser import parse_guard

_NAME = r'\w+|"(?:[^"\\]|\\.)+"'
# Possessive, so that a missing brace is refused without trying every way to split the names.
_STEP = re.compile(rf"[\s,]*+(\{{(?:[\s,]|{_NAME})*+\}}|{_NAME})[\s,]*+")


def read_trace(text: str, known: Labels, option: str = "--trace") -> list[Labels]:
    """Return the label sets of a trace, and warn of names that are not among `known`.

    A step lists the comparisons that hold, or gives the values in them, as in ``{x=2, y=0}``.

    >>> [sorted(step) for step in read_trace("a {} {a, b}", frozenset("ab"))]
    [['a'], [], ['a', 'b']]
    """
    trace: list[Labels] = []
    text, values = _with_comparisons_quoted(text)
    at = 0
    while at < len(text) or not trace:
        step = _STEP.match(text, at)
        if step is None:
            raise InputError(
                f"{option}: cannot read step {len(trace) + 1}, at {text[at : at + 20]!r}. "
                "Write each step as one name or as a set, like 'key {} {door, lava}'."
            )
        names = frozenset(map(_unquoted, re.findall(_NAME, step[1])))
        with located(f"{option}, step {len(trace) + 1}"):
            trace.append(_worked_out(names, values, known))
        at = step.end()
    for name in sorted(frozenset().union(*trace) - known):
        hint = suggestion(name, known)
        warnings.warn(f"The formula does not mention {name!r}.{hint}", stacklevel=2)
    return trace


def _with_comparisons_quoted(text: str) -> tuple[str, dict[str, tuple[Quantity, float]]]:
    """Return the text with each comparison as a name, and the value that each like ``x=2`` sets."""
    values = {}
    for start, end, comparisons in reversed(list(chains_in(text))):
        quoted = [write_name(each.text, temporal=False) for each in comparisons]
        text = text[:start] + ", ".join(quoted) + text[end:]
        for each in comparisons:
            value = constant_value(each.right)
            if each.relation == "==" and isinstance(each.left, Quantity) and value is not None:
                values[each.text] = each.left, value
    return text, values


def _worked_out(names: Labels, values: dict[str, tuple[Quantity, float]], known: Labels) -> Labels:
    """Return a step's labels, with the comparisons that its values make true in their place."""
    given = dict(values[name] for name in names if name in values)
    labels = set(names.difference(values))
    for comparison in comparisons_among(known):
        if given.keys() >= set(comparison.quantities) and _holds(comparison, given):
            labels.add(comparison.text)
        elif given and comparison not in labels and not given.keys() >= set(comparison.quantities):
            missing = next(each for each in comparison.quantities if each not in given)
            raise InputError(f"give {missing} a value too, for {comparison!r}.")
    for comparisons, possible in families_of(known):
        if tuple(each in labels for each in comparisons) not in possible:
            raise InputError(
                f"no number makes just the listed ones of {', '.join(map(repr, comparisons))} "
                f"true. Give values, like {{{comparisons[0].quantities[0]}=1}}."
            )
    return frozenset(labels)


def _holds(comparison: Comparison, given: dict[Quantity, float]) -> bool:
    left, right = (
        evaluator(side, lambda quantity: lambda obs, info: given[quantity])(None, None)
        for side in (comparison.left, comparison.right)
    )
    if math.isnan(left) or math.isnan(right):
        raise InputError(f"a side of {comparison!r} is NaN.")
    return bool(RELATIONS[comparison.relation](left, right))


def _unquoted(name: str) -> str:
    if name.startswith('"'):
        return parse_guard(name).formula.name
    return name
