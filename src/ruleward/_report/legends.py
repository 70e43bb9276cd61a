"""Names short enough for a legend, which still differ."""

import os
import textwrap
from collections.abc import Sequence

from ruleward._text import printable

_LINE, _LONGEST = 48, 96  # Two lines of a legend beneath a small plot.
_HEAD, _BEFORE, _AFTER = 24, 12, 20  # What is kept at the start, and round each difference.


def legend_texts(names: Sequence[str]) -> list[str]:
    """Return each name in a few lines. A long one keeps its start and where it parts from others.

    >>> legend_texts(["a" * 99 + "1", "a" * 99 + "2"])[1]
    'aaaaaaaaaaaaaaaaaaaaaaaa…aaaaaaaaaaaa2'
    """
    whole = [printable(name, None) for name in names]
    texts = ["\n".join(textwrap.wrap(_shortened(name, whole), _LINE)) for name in whole]
    # Names may differ only in how often something repeats, or in spaces.
    return [
        f"{text} ({number})" if text and texts.count(text) > 1 else text
        for number, text in enumerate(texts, 1)
    ]


def _shortened(name: str, names: Sequence[str]) -> str:
    if len(name) <= _LONGEST:
        return name
    others = (other for other in names if other != name)
    forks = {len(os.path.commonprefix([name, other])) for other in others}  # noqa: RUF071
    text = ""
    end = 0
    for begin, until in [(0, _HEAD), *((at - _BEFORE, at + _AFTER) for at in sorted(forks))]:
        if begin > end:
            text += "…"
        text += name[max(begin, end) : until]
        end = max(end, until)
    if end < len(name):
        text += "…"
    return text
