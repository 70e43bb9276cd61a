"""The exceptions that Ruleward raises, and its warnings."""

import inspect
import warnings
from collections.abc import Iterable
from difflib import get_close_matches


class RulewardError(ValueError):
    """Something that the user supplied cannot be used. The message says what, and where."""


class InputError(RulewardError):
    """An argument, formula, machine, map or file is malformed."""


class OutsideSpaceError(InputError):
    """A counter is larger than an observation can show. The configuration may never be reached."""


class LimitError(RulewardError):
    """The work would pass one of ``ruleward.limits``, or cannot reach the tolerance within them."""


class NotExactError(RulewardError):
    """An exact answer was asked of an environment or a policy that cannot give one."""


def warn_caller(message: str) -> None:
    """Warn at the line that called into Ruleward, however deep inside it this is."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "ruleward":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def suggestion(name: object, known: Iterable[object]) -> str:
    """Return " Did you mean ...?" for the nearest known name, or "" if none is near."""
    spellings = {str(each).casefold(): str(each) for each in known}
    nearest = get_close_matches(str(name).casefold(), spellings, n=1, cutoff=0.5)
    return f" Did you mean {spellings[nearest[0]]!r}?" if nearest else ""
