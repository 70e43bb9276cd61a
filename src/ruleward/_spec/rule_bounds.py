"""`max_risk` as a bound for each rule, and how its keys are matched to the rules."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from ruleward import _arguments
from ruleward._errors import InputError, suggestion
from ruleward._spec.logic.parser import parse_formula

if TYPE_CHECKING:
    from ruleward._spec.memories.memory import Memory
    from ruleward._spec.memories.specification import Specification

MaxRisk = float | Mapping[str, float]
"""One bound on violating any rule, or a bound for each rule."""


class RuleBounds(Mapping[str, float]):
    """A checked bound under each rule's name or text. It is hashable, and equal to its dict."""

    def __init__(self, given: Mapping[str, float]) -> None:
        if not given:
            raise InputError("max_risk is an empty dict. Give a bound for each rule, or a number.")
        self._bounds = {}
        for key, bound in given.items():
            if not isinstance(key, str):
                raise InputError(
                    "A key of max_risk is a rule's text or name, or its place as in 'rule 2', "
                    f"and not {key!r:.60}."
                )
            self._bounds[key] = _arguments.fraction(f"max_risk[{key!r}]", bound)

    def __getitem__(self, key: str) -> float:
        return self._bounds[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._bounds)

    def __len__(self) -> int:
        return len(self._bounds)

    def __hash__(self) -> int:
        return hash(frozenset(self._bounds.items()))

    def __repr__(self) -> str:
        return repr(self._bounds)

    def matched(self, spec: "Specification") -> "RuleBounds":
        """Return the bounds under the keys of `spec.rules_by_text`, and in their order."""
        keys: dict[str, str] = {}
        for key in self:
            name = _rule_named(key, spec)
            if name in keys:
                raise InputError(
                    f"max_risk bounds the rule {name!r} twice, as {keys[name]!r} and as {key!r}."
                )
            keys[name] = key
        missing = [repr(name) for name in spec.rules_by_text if name not in keys]
        if missing:
            raise InputError(
                f"max_risk has no bound for {', '.join(missing)}. Give every rule one; "
                "a bound of 1 leaves a rule unguarded."
            )
        return RuleBounds({name: self[keys[name]] for name in spec.rules_by_text})

    def __format__(self, spec: str) -> str:
        listed = ", ".join(f"{key!r}: {bound:{spec}}" for key, bound in self.items())
        return f"{{{listed}}}"


def checked_risk(max_risk: object) -> float | RuleBounds:
    """Return a `max_risk` argument in either of its forms."""
    if isinstance(max_risk, Mapping):
        return RuleBounds(max_risk)
    return _arguments.fraction("max_risk", max_risk)


def matched_risk(max_risk: float | RuleBounds, spec: "Specification") -> float | RuleBounds:
    """Return bounds `matched` to the rules, or the one number that means the same."""
    if not isinstance(max_risk, RuleBounds):
        return max_risk
    matched = max_risk.matched(spec)
    distinct = set(matched.values())
    if len(matched) == 1 or distinct in ({0}, {1}):
        return distinct.pop()
    return matched


def plain_risk(max_risk: MaxRisk) -> float | dict[str, float]:
    """Return either form as it is stored in specs and in files."""
    if isinstance(max_risk, Mapping):
        return dict(max_risk)
    return max_risk


def bounds_in(max_risk: MaxRisk) -> list[float]:
    """Return the numbers in either form."""
    if isinstance(max_risk, Mapping):
        return list(max_risk.values())
    return [max_risk]


def single_risk(max_risk: object, taker: str) -> float:
    """Return `max_risk` as a number, for a `taker` that cannot keep a bound for each rule."""
    if isinstance(max_risk, Mapping):
        raise InputError(
            f"{taker} takes one number as max_risk, not a bound for each rule. Those are kept by "
            "a mask or a budget shield: pass the dict to make_env, and use the environment that "
            "it returns. Or give the least of them, which keeps them all."
        )
    return _arguments.fraction("max_risk", max_risk)


def _rule_named(key: str, spec: "Specification") -> str:
    """Return the name of the rule that `key` stands for: by its name, place or formula."""
    rules = spec.rules_by_text
    if key in rules:
        return key
    for place, rule in enumerate(spec.rules, 1):
        if key.casefold().split() == ["rule", str(place)]:
            return _name_of(rule, rules)
    alike = [name for name in rules if _same_formula(key, name)]
    if len(alike) == 1:
        return alike[0]
    raise InputError(
        f"max_risk has a bound for {key!r}, which is not one of the rules: "
        f"{', '.join(map(repr, rules))}.{suggestion(key, rules)}"
    )


def _name_of(rule: "Memory", rules: Mapping[str, "Memory"]) -> str:
    for name, listed in rules.items():
        if listed is rule:
            return name
    return rule.name  # It repeats an earlier rule, which is listed in its place.


def _same_formula(one: str, other: str) -> bool:
    with suppress(InputError):  # A name need not be a formula.
        return parse_formula(one) == parse_formula(other)
    return False
