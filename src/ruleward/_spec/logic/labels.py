"""Label sets: the names of the propositions that hold at one step."""

import re
from collections.abc import Iterable, Mapping
from enum import Enum

from ruleward._errors import InputError, suggestion
from ruleward._limits import limits
from ruleward._spec.logic.comparisons import Comparison

Labels = frozenset[str]
NO_LABELS: Labels = frozenset()
NO_STEP_YET = "(no step yet)"
"""Among the labels of a start, it says that the world's own labels belong to steps."""

_GLUED_OPERATOR = re.compile("WX|[FGX]")


def proposition(name: object) -> str:
    """Return the name of a proposition given as a string or an Enum member."""
    if isinstance(name, Enum):
        return name.name
    if isinstance(name, Comparison):
        return name
    if not isinstance(name, str) or not name:
        raise InputError(f"A proposition is a non-empty string or an Enum member, not {name!r}.")
    return str(name)


def unknown(comparison: str) -> str:
    """Return the label of a start at which `comparison` cannot be worked out."""
    return f"({comparison} is unknown)"


def as_labels(names: object, source: str = "Labels") -> Labels:
    """Return a collection of strings or Enum members as a label set."""
    # A string would be read letter by letter, and a dict by its keys whatever their values.
    if isinstance(names, str | bytes | Mapping) or not isinstance(names, Iterable):
        raise InputError(f"{source} must be a set of names, like {{'goal'}} or set(): {names!r}.")
    return frozenset(map(proposition, names))


def unglued(name: str) -> list[tuple[str, str]]:
    """Return each way to read a name as operators and then a shorter name, as Spot would.

    >>> unglued("GFa")
    [('G', 'Fa'), ('GF', 'a')]
    """
    readings = []
    at = 0
    # No deeper formula is allowed, and a longer run would take quadratic time.
    while at < limits.formula_depth:
        found = _GLUED_OPERATOR.match(name, at)
        if not found:
            break
        at = found.end()
        if at < len(name):
            readings.append((name[:at], name[at:]))
    return readings


def check_known(named: Labels, known: Labels, subject: str) -> None:
    """Refuse a proposition that the world never reports, since it would be false for ever."""
    for name in sorted(named - known):
        if isinstance(name, Comparison):  # It is worked out, even if it never holds.
            continue
        listed = "it has no labels"
        if known:
            listed = f"its labels are {', '.join(sorted(known))}"
        spaced = [f"'{operators} {rest}'" for operators, rest in unglued(name) if rest in known]
        hint = f" Did you mean {' or '.join(spaced)}?" if spaced else suggestion(name, known)
        raise InputError(
            f"{subject} names {name!r}, which this world never reports ({listed})."
            f"{hint} If that is intended, list it in `propositions` "
            "(of make_env, Labelled or [world])."
        )
