"""Putting users' text and counters into lines of our own."""

from collections.abc import Sequence


def printable(text: object, longest: int | None = 200) -> str:
    """Return one line, with the control characters that would break a table or XML spelt out."""
    start = str(text)[: None if longest is None else longest + 1]
    line = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in start)
    return line if longest is None or len(line) <= longest else line[: longest - 1] + "…"


def counters_text(counters: Sequence[int]) -> str:
    """Name the values of one or more counters."""
    return f"counter{'s' * (len(counters) > 1)} {', '.join(map(str, counters))}"
