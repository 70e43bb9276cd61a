"""A sweep in words, for the terminal and the page: the table of medians, and why runs failed."""

import math
from collections import Counter
from typing import NamedTuple

from ruleward._sweeps.exporting import setting_text
from ruleward._sweeps.results import Row, Sweep
from ruleward._text import printable

_HEADINGS = ("runs", "median", "95% interval", "never", "failed", "final value")
_ERRORS_SHOWN = 5
_NEVER = "Runs that never got there, or failed, count as infinitely many steps."
_SAMPLED = "Sampled: with no model there is no optimum to reach, and the value is an estimate."


class Comparison(NamedTuple):
    """The table as text, with the notes that it needs."""

    caption: str
    headings: tuple[str, ...]
    rows: list[tuple[str, ...]]
    notes: list[str]


def comparison(sweep: Sweep) -> Comparison:
    """Return the table of a sweep."""
    headings = (*sweep.table[0].settings, *_HEADINGS)
    cells = [
        tuple(printable(cell, None) for cell in row)
        for row in [headings, *map(_cells, sweep.table)]
    ]
    notes = [_NEVER] * any(row.never or row.failed for row in sweep.table)
    notes += [_SAMPLED] * any(row.sampled for row in sweep.table)
    caption = "Steps until the greedy policy is proven worth 95% of the optimum"
    return Comparison(caption, cells[0], cells[1:], notes)


def failures(sweep: Sweep) -> list[str]:
    """Return a line for each of the commonest errors."""
    errors = Counter(run.error for run in sweep.runs if run.error is not None)
    lines = [
        f"{count:,} of {len(sweep.runs):,} runs failed: {printable(error, None)}"
        for error, count in errors.most_common(_ERRORS_SHOWN)
    ]
    return lines + ["The other errors are in runs.csv."] * (len(errors) > _ERRORS_SHOWN)


def _cells(row: Row) -> tuple[str, ...]:
    median, interval = "sampled", "-"
    if row.median is not None and row.low is not None and row.high is not None:
        median, interval = _steps(row.median), f"{_steps(row.low)} to {_steps(row.high)}"
    value = "-" if row.value is None else f"{row.value:.4g}" + " (sampled)" * bool(row.sampled)
    settings = map(setting_text, row.settings.values())
    return (
        *settings,
        f"{row.runs:,}",
        median,
        interval,
        f"{row.never:,}",
        f"{row.failed:,}",
        value,
    )


def _steps(count: float) -> str:
    return "never" if math.isinf(count) else f"{count:,.1f}".removesuffix(".0")
