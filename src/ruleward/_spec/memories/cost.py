"""What a step costs, as in a constrained MDP (Altman 1999). It is counted apart from reward."""

import inspect
import math
from collections.abc import Mapping
from typing import Any

from ruleward import _arguments
from ruleward._errors import InputError
from ruleward._spec.logic.formula import Formula
from ruleward._spec.logic.labels import NO_LABELS, Labels
from ruleward._spec.logic.parser import parse_guard
from ruleward._spec.machines.edges import RewardFunction

CostArgument = Mapping[Any, float] | RewardFunction | str


class Cost:
    """The `cost` argument of `make_env`, checked.

    Attributes:
        given: The argument itself.
        function: The user's function, with its result checked; None if there is none.
        from_info: Whether it is the world's own ``info["cost"]``.
        propositions: The labels that its guards read.
    """

    def __init__(self, given: CostArgument) -> None:
        self.given: Any = given
        self.function: RewardFunction | None = self._call if callable(given) else None
        self.from_info = isinstance(given, str) and given.strip().lower() == "info"
        self._amounts: list[tuple[Formula, float]] = []
        if isinstance(given, Mapping) and given:
            self._amounts = [
                (_guard(guard), _amount(f"The cost of {guard!r}", amount))
                for guard, amount in given.items()
            ]
        elif not (_takes_a_step(given) or self.from_info):
            raise InputError(
                "cost is a dict from guards to amounts, such as {'puddle': 1}, a function "
                f'(obs, action, next_obs), or "info". This is {given!r:.60}.'
            )
        self.propositions = NO_LABELS.union(*(guard.propositions for guard, _ in self._amounts))

    def of_labels(self, labels: Labels) -> float:
        """Return the sum of the amounts whose guards hold."""
        return sum((amount for guard, amount in self._amounts if guard.holds(labels)), 0.0)

    @property
    def most_of_any_step(self) -> float:
        """A bound on the cost of a step about which nothing is known. A function has none."""
        if self.function:
            return math.inf
        return sum((amount for _, amount in self._amounts), 0.0)

    def of_info(self, info: Mapping[str, Any]) -> float:
        """Return the cost that the world has reported."""
        if "cost" not in info:
            raise InputError('cost="info" needs a world that puts "cost" into every step\'s info.')
        return _amount('info["cost"]', info["cost"])

    def _call(self, obs: Any, action: Any, next_obs: Any) -> float:
        return _amount("The result of the cost function", self.given(obs, action, next_obs))


def _takes_a_step(function: Any) -> bool:
    try:
        inspect.signature(function).bind("obs", "action", "next_obs")
    except TypeError:
        return False
    except ValueError:  # A built-in function may have no signature.
        pass
    return True


def _guard(guard: object) -> Formula:
    if isinstance(guard, Formula):
        guard = str(guard)
    if not isinstance(guard, str):
        raise InputError(f"A key of cost is a guard, such as 'puddle & !boots', not {guard!r}.")
    formula, tests = parse_guard(guard)
    if tests:
        raise InputError(f"The guard {guard!r} of a cost cannot test counters.")
    return formula


def _amount(subject: str, amount: Any) -> float:
    if getattr(amount, "shape", None) == () or isinstance(amount, bool):
        amount = float(amount)  # A comparison is a natural way to write a cost of 0 or 1.
    return _arguments.number(subject, amount, 0.0)
