"""Refusing a bound that no shield can promise, and saying what would work."""

from collections.abc import Callable

from ruleward._errors import InputError
from ruleward._files import located
from ruleward._product.problem import Problem, Result
from ruleward._product.product import Product
from ruleward._product.shields.data_wanted import advice_on_data
from ruleward._product.targets import target_of
from ruleward._solvers.bounds import rounded


class BoundError(InputError):
    """A bound on risk is below the `least` that a shield can promise."""

    least = 1.0


def too_low(product: Product, steps: int | None, max_risk: float, least: float) -> BoundError:
    """Return the refusal of `max_risk`. The bound that it names is rounded up, and so works."""
    where = "here"
    if product.uncertainty is not None:
        where = "in every world of this set"
    message = (
        f"No shield can promise max_risk={max_risk:g} {where}. Of the shields that are tried, the "
        f"least that one can promise is {rounded(least, 4, up=True)}."
    )
    if not steps:
        message += " " + target_of(product.spec).words.less_risk
    elif not product.spec.clock:
        message += " With clock=True, it may be less."
    error = BoundError(message + advice_on_data(product, steps))
    error.least = least
    return error


def for_every_part(
    parts: dict[str, Problem], synthesise: Callable[[Problem], Result]
) -> list[Result]:
    """Return each part's shield, or refuse the bound for the part that needs the highest."""
    found = []
    refused: dict[str, BoundError] = {}
    for name, part in parts.items():
        with located(name):
            try:
                found.append(synthesise(part))
            except BoundError as error:
                refused[name] = error
    if refused:
        hardest = max(refused, key=lambda name: refused[name].least)
        raise BoundError(f"{hardest}: {refused[hardest]}")
    return found
