"""Reading a trace as it is typed on the command line."""

import re
import warnings

from ruleward._errors import InputError, suggestion
from ruleward._spec.logic.labels import Labels
from ruleward._spec.logic.parser import parse_guard

_NAME = r'\w+|"(?:[^"\\]|\\.)+"'
# Possessive, so that a missing brace is refused without trying every way to split the names.
_STEP = re.compile(rf"[\s,]*+(\{{(?:[\s,]|{_NAME})*+\}}|{_NAME})[\s,]*+")


def read_trace(text: str, known: Labels, option: str = "--trace") -> list[Labels]:
    """Return the label sets of a trace, and warn of names that are not among `known`.

    >>> [sorted(step) for step in read_trace("a {} {a, b}", frozenset("ab"))]
    [['a'], [], ['a', 'b']]
    """
    trace: list[Labels] = []
    at = 0
    while at < len(text) or not trace:
        step = _STEP.match(text, at)
        if step is None:
            raise InputError(
                f"{option}: cannot read step {len(trace) + 1}, at {text[at : at + 20]!r}. "
                "Write each step as one name or as a set, like 'key {} {door, lava}'."
            )
        trace.append(frozenset(map(_unquoted, re.findall(_NAME, step[1]))))
        at = step.end()
    for name in sorted(frozenset().union(*trace) - known):
        hint = suggestion(name, known)
        warnings.warn(f"The formula does not mention {name!r}.{hint}", stacklevel=2)
    return trace


def _unquoted(name: str) -> str:
    if name.startswith('"'):
        return parse_guard(name).formula.name
    return name
