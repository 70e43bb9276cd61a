"""One figure in words, rounded so that the words stay true. A `unit` is "%" or empty."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal

from ruleward._experiments.result import Interval
from ruleward._solvers.bounds import without_noise

_DIGITS = 4


def at_least(bounds: Interval, unit: str = "") -> str:
    """Write a figure by its lower bound, rounded down."""
    return _claim("at least", _rounded(bounds.low, ROUND_FLOOR), bounds, unit)


def at_most(bounds: Interval, unit: str = "") -> str:
    """Write a figure by its upper bound, rounded up."""
    return _claim("at most", _rounded(bounds.high, ROUND_CEILING), bounds, unit)


def harm(bounds: Interval, unit: str) -> str:
    """Write a risk or a cost by its upper bound, unless that is a mere "at most 100%"."""
    if unit == "%" and 0 < bounds.low < 1 == _rounded(bounds.high, ROUND_CEILING):
        return f"{_figure(_rounded(bounds.low, ROUND_FLOOR), unit)} to 100%"
    return at_most(bounds, unit)


def estimate(interval: Interval, unit: str) -> str:
    """Write a confidence interval, rounded outwards."""
    low = _figure(_rounded(without_noise(interval.low), ROUND_FLOOR), unit)
    high = _figure(_rounded(without_noise(interval.high, interval.low), ROUND_CEILING), unit)
    return f"estimated {low}" if low == high else f"estimated {low} to {high}"


def exactly(bound: float, unit: str) -> str:
    """Write a user's bound with all its digits."""
    return _figure(Decimal(repr(bound + 0.0)).normalize(), unit)


def gap(size: float, unit: str) -> str:
    """Write a distance from the optimum to two digits, rounded up."""
    return _figure(_rounded(size, ROUND_CEILING, 2), unit)


def _claim(side: str, shown: Decimal, bounds: Interval, unit: str) -> str:
    if bounds.low < 0 and not without_noise(float(shown), bounds.low):
        ends = (without_noise(end, bounds.low) for end in (bounds.low, bounds.high))
        return f"{side} about 0" if any(ends) else "about 0"
    figure = _figure(shown, unit)
    return figure if bounds.low == float(shown) == bounds.high else f"{side} {figure}"


def _figure(number: Decimal, unit: str) -> str:
    return _text(number.scaleb(2) if unit == "%" else number) + unit


def _rounded(number: float, towards: str, digits: int = _DIGITS) -> Decimal:
    """Keep `digits` significant digits, and every digit before the point."""
    exact = Decimal(repr(number + 0.0))  # Adding 0 turns -0 into 0.
    return Context(prec=max(digits, exact.adjusted() + 1), rounding=towards).normalize(exact)


def _text(number: Decimal) -> str:
    if number.is_infinite():
        return "minus infinity" if number < 0 else "infinity"
    return f"{number:f}" if -8 < number.adjusted() < 16 else f"{number:e}"
