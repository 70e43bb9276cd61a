"""How things show themselves in Jupyter."""

from html import escape
from typing import Any

from ruleward._errors import LimitError
from ruleward._evaluate.certificate import figures_of
from ruleward._report.canvas import inline_svg
from ruleward._report.drawing import draw


def svg_of(thing: Any) -> str | None:
    """Return a picture; or None, which makes Jupyter show text, if it is too large to draw."""
    try:
        return inline_svg(draw(thing))
    except LimitError:
        return None


def table_of(check: Any) -> str:
    """Return the figures of a certificate or a sample, under the heading that its text has."""
    cell = '<td style="text-align: left">{}</td>'
    rows = ("".join(cell.format(escape(text)) for text in row) for row in figures_of(check))
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f"<p><b>{escape(str(check).splitlines()[0])}</b></p><table>{body}</table>"
