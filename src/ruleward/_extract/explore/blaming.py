"""Naming the part of a variable that a refusal is about, as `ignore` takes it."""

from collections.abc import Hashable, Sequence
from typing import Any

from ruleward._extract.objects.kinds.instances import Instance
from ruleward._extract.objects.variables import is_users


def varying_parts(name: str, values: Sequence[Hashable]) -> dict[str, int]:
    """Return the parts of a variable that differ among frozen `values`, with how many each has.

    The parts of a helper object are its attributes, which get dotted names.
    """
    distinct: list[Any] = list(set(values))
    if len(distinct) < 2:
        return {}
    helpers = [each for each in distinct if _is_helper(each)]
    if len({each[1:3] for each in helpers}) != 1:
        return {name: len(distinct)}
    parts = {}
    for at, attribute in enumerate(helpers[0][2]):
        parts.update(varying_parts(f"{name}.{attribute}", [each[3][at] for each in helpers]))
    return parts or {name: len(distinct)}


def _is_helper(frozen: Any) -> bool:
    """Return whether a frozen value is an object: `Instance`, its class, names and values."""
    return type(frozen) is tuple and frozen[0] is Instance and is_users(frozen[1], set())
