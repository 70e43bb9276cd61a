"""Putting users' text and counters into lines of our own."""

import csv
import io
import json
from collections.abc import Mapping, Sequence

_FORMULA_STARTS = ("=", "+", "-", "@")


def printable(text: object, longest: int | None = 200) -> str:
    """Return one line, with the control characters that would break a table or XML spelt out."""
    start = str(text)
    if longest is not None:
        start = start[: longest + 1]
    line = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in start)
    if longest is None or len(line) <= longest:
        return line
    return line[: longest - 1] + "…"


def counters_text(counters: Sequence[int]) -> str:
    """Name the values of one or more counters."""
    listed = ", ".join(map(str, counters))
    if len(counters) > 1:
        return f"counters {listed}"
    return f"counter {listed}"


def setting_text(value: object) -> str:
    """Write the value of a setting: text as it is, and anything else as JSON."""
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False, default=str)


def csv_text(lines: Sequence[Mapping[str, object]]) -> str:
    """Return a CSV file whose headings are the keys that all the `lines` have."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, lines[0]))
    writer.writerows(map(_cell, line.values()) for line in lines)
    return text.getvalue()


def _cell(value: object) -> str:
    """Write one cell. An apostrophe keeps a spreadsheet from running text as a formula."""
    if value is None:
        return ""
    if isinstance(value, float) or value == "-inf":
        return str(value)
    text = setting_text(value)
    if isinstance(value, str) and text.lstrip()[:1] in _FORMULA_STARTS:
        return f"'{text}"
    return text
