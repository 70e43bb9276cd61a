"""Label sets: the names of the propositions that hold at one step."""

from collections.abc import Iterable, Mapping
from enum import Enum

from ruleward._errors import InputError, suggestion

Labels = frozenset[str]
NO_LABELS: Labels = frozenset()


def proposition(name: object) -> str:
    """Return the name of a proposition given as a string or an Enum member."""
    if isinstance(name, Enum):
        return name.name
    if not isinstance(name, str) or not name:
        raise InputError(f"A proposition is a non-empty string or an Enum member, not {name!r}.")
    return str(name)


def as_labels(names: object, source: str = "Labels") -> Labels:
    """Return a collection of strings or Enum members as a label set."""
    # A string would be read letter by letter, and a dict by its keys whatever their values.
    if isinstance(names, str | bytes | Mapping) or not isinstance(names, Iterable):
        raise InputError(f"{source} must be a set of names, like {{'goal'}} or set(): {names!r}.")
    return frozenset(map(proposition, names))


def check_known(named: Labels, known: Labels, subject: str) -> None:
    """Refuse a proposition that the world never reports, since it would be false for ever."""
    for name in sorted(named - known):
        listed = f"its labels are {', '.join(sorted(known))}" if known else "it has no labels"
        raise InputError(
            f"{subject} names {name!r}, which this world never reports ({listed})."
            f"{suggestion(name, known)} If that is intended, list it in `propositions` "
            "(of make_env, Labelled or [world])."
        )
