"""A result in plain words. Every figure is rounded against the policy, so each claim is proven."""

import math
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal

from ruleward._experiments.result import Interval, Result

_DIGITS = 4
_NEAR = 0.01  # As a share of the optimum, since rewards come on any scale.
_SMALLEST_GAP = 1e-6  # Anything finer would only show rounding noise.


def verdict(result: Result) -> str:
    """Return the lines that ``ruleward run`` prints."""
    trained = f"Trained for {result.steps:,} steps ({result.episodes:,} episodes)"
    lines = [f"{trained} with seed {result.seed}."]
    if result.method is None:
        lines.append("The policy has not been checked.")
    else:
        rows = _rows(result)
        width = max(len(title) for title, _ in rows)
        lines += ["The learnt policy, checked exactly:", ""]
        lines += [f"  {title:<{width}}   {figure}" for title, figure in rows]
        if result.value and result.optimum:
            lines += ["", _comparison(result.value, result.optimum)]
    return "\n".join(lines) + "\n"


def _rows(result: Result) -> list[tuple[str, str]]:
    when = "" if result.max_steps is None else f" within {result.max_steps:,} steps"
    rows = []
    if result.success:
        rows.append((f"Chance of finishing the task{when}", _at_least(result.success, "%")))
    if result.violation:
        rows.append((f"Chance of breaking a rule{when}", _at_most(result.violation, "%")))
    if result.value:
        title = f"Expected total reward, discounted by {result.gamma}"
        rows.append((title, _at_least(result.value)))
    if result.optimum:
        rows.append(("The best that any policy can earn", _at_most(result.optimum)))
    return rows


def _comparison(value: Interval, optimum: Interval) -> str:
    if value.low >= optimum.high:
        return "It is optimal: no policy earns more."
    gap = max(optimum.high - value.low, _SMALLEST_GAP)
    shown = _text(_rounded(gap, ROUND_CEILING, 2))
    if value.high >= optimum.low:
        return f"It is optimal, to within {shown}."
    if gap < _NEAR * abs(optimum.high):
        return f"It is nearly optimal: within {shown} of the best."
    by = "without limit" if math.isinf(gap) else f"by up to {shown}"
    return f"It falls short of the best {by}. More training may close the gap."


def _at_least(bounds: Interval, unit: str = "") -> str:
    return _claim("at least", _rounded(bounds.low, ROUND_FLOOR), bounds, unit)


def _at_most(bounds: Interval, unit: str = "") -> str:
    return _claim("at most", _rounded(bounds.high, ROUND_CEILING), bounds, unit)


def _claim(side: str, shown: Decimal, bounds: Interval, unit: str) -> str:
    figure = _text(shown.scaleb(2) if unit == "%" else shown) + unit
    return figure if bounds.low == float(shown) == bounds.high else f"{side} {figure}"


def _rounded(number: float, towards: str, digits: int = _DIGITS) -> Decimal:
    """Keep `digits` significant digits, and every digit before the point."""
    exact = Decimal(repr(number + 0.0))  # Adding 0 turns -0 into 0.
    return Context(prec=max(digits, exact.adjusted() + 1), rounding=towards).normalize(exact)


def _text(number: Decimal) -> str:
    if number.is_infinite():
        return "minus infinity" if number < 0 else "infinity"
    return f"{number:f}" if -8 < number.adjusted() < 16 else f"{number:e}"
