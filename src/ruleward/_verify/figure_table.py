"""A policy's figures as a table, in text for the terminal and in HTML for Jupyter."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, NamedTuple

from ruleward._product.target_words import Words
from ruleward._text import printable
from ruleward._verify.figures import Figures, without_repeats

ASSUMED = "Tested and not proved:"
ALL_SEEING = " if it sees the whole state"
"""Qualifies the best policy, where states share observations."""

_LEAST_NAME_WIDTH = len("violation")


class Row(NamedTuple):
    """One figure: the attribute that holds it, its text, and what it means."""

    name: str
    figure: str
    meaning: str


@dataclass(frozen=True)
class FigureTable:
    """The rows, with a heading and the conditions above them, and the assumptions below."""

    heading: str
    conditions: Sequence[str]
    rows: Sequence[Row]
    assumes: Sequence[str] = ()

    def text(self) -> str:
        """Return the table in columns."""
        name_width = max(_LEAST_NAME_WIDTH, *(len(row.name) for row in self.rows))
        figure_width = max(len(row.figure) for row in self.rows)
        lines = [self.heading, *self.conditions]
        for row in self.rows:
            lines.append(f"  {row.name:<{name_width}}  {row.figure:<{figure_width}}  {row.meaning}")
        if self.assumes:
            lines.append(ASSUMED)
            lines += [f"  {sentence}" for sentence in self.assumes]
        return "\n".join(lines)

    def html(self) -> str:
        """Return the table in HTML."""
        parts = [f"<p><b>{escape(self.heading)}</b></p>"]
        parts += [f"<p>{escape(condition)}</p>" for condition in self.conditions]
        parts.append("<table>")
        for row in self.rows:
            cells = "".join(f'<td style="text-align: left">{escape(text)}</td>' for text in row)
            parts.append(f"<tr>{cells}</tr>")
        parts.append("</table>")
        if self.assumes:
            items = "".join(f"<li>{escape(sentence)}</li>" for sentence in self.assumes)
            parts.append(f"<p>{ASSUMED}</p><ul>{items}</ul>")
        return "".join(parts)


def span_of(max_steps: int | None) -> str:
    """Return the words for the steps that a figure covers."""
    if max_steps:
        return f"within {max_steps:,} steps"
    return "with no time limit"


def meanings_of(words: Words, gamma: float, span: str) -> dict[str, str]:
    """Return what each figure means, under its name, in the order of the rows."""
    event = words.event.format(within=span)
    return {
        "safe_success": f"probability of {event} and violating no rule",
        "value": words.value.format(gamma=gamma),
        "optimum": "the best that any policy can do",
        "success": f"probability of {event}",
        "violation": f"probability of violating a rule {span}",
        "cost": f"expected total cost {span}",
    }


def rows_of(figures: Figures[Any], meanings: dict[str, str]) -> list[Row]:
    """Return a row for each figure that applies. Each rule's own risk follows `violation`."""
    shown = without_repeats(figures)
    rows = []
    for name, meaning in meanings.items():
        figure = getattr(shown, name)
        if figure is not None:
            rows.append(Row(name, str(figure), meaning))
        if name == "violation":
            for rule, risk in shown.by_rule.items():
                rows.append(Row("", str(risk), f"  {printable(rule)}"))
    return rows
