"""Keeping the warnings of a run, so that they can be stored with its figures."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

# The other kinds are about code, such as a deprecated call, and not about what it computes.
_KEPT = (UserWarning, RuntimeWarning)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")  # Gymnasium colours its warnings.


@contextmanager
def noting_warnings() -> Iterator[list[str]]:
    """Yield a list that gets the text of each warning once, whatever the filters hide.

    The warnings are also shown as they come, under the caller's own filters.
    """
    noted: list[str] = []
    outer_filters = list(warnings.filters)
    outer_show = warnings.showwarning

    def note(
        message: Warning | str, category: type[Warning], file: str, line: int, *_rest: object
    ) -> None:
        text = " ".join(_COLOUR.sub("", str(message)).split())
        if text in noted:
            return
        if issubclass(category, _KEPT):
            noted.append(text)
        with warnings.catch_warnings():
            warnings.filters = list(outer_filters)
            warnings.showwarning = outer_show
            warnings.warn_explicit(message, category, file, line)

    with warnings.catch_warnings():
        for category in _KEPT:
            warnings.simplefilter("default", category)
        warnings.showwarning = note  # type: ignore[assignment]
        yield noted
