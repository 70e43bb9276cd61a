"""Saying whose error it is, when an environment's code raises one."""

import traceback
from collections.abc import Callable

from ruleward._errors import NotExactError
from ruleward._extract.explore.branching import Site, described, is_library

_REAL_TRIES = 300


class CodeError(NotExactError):
    """The environment's code raised an error, which is the cause of this one."""


def code_error(error: Exception) -> CodeError:
    """Return the refusal of an error, in words that suit a run with real values."""
    if _site_of(error) is None:
        return CodeError(f"Ruleward's own code raised {error!r}")
    return CodeError(f"{_where(error)}its code raised {error!r}")


def blamed(refusal: CodeError, run_for_real: Callable[[], object]) -> NotExactError:
    """Return the refusal of an error that was raised with stand-ins in place.

    It is the user's only if the same call, with real values, raises it at the same line.
    """
    error = refusal.__cause__
    assert isinstance(error, Exception)
    site = _site_of(error)
    if site is None:
        return refusal
    for _ in range(_REAL_TRIES):
        try:
            run_for_real()
        except Exception as real:
            if type(real) is type(error) and _site_of(real) == site:
                return refusal
    ours = NotExactError(
        f"{_where(error)}Ruleward could not follow the code with its stand-ins for draws, clocks "
        f"and ignored variables ({error!r}). With real values the same call did not fail so in "
        f"{_REAL_TRIES} tries. Unless it fails only on a rare draw, this is a limit of Ruleward: "
        "use plain numbers there, as from int() or choice"
    )
    ours.__cause__ = error
    return ours


def _where(error: Exception) -> str:
    site = _site_of(error)
    if site is None:
        return ""
    return f"at {described(site)}, "


def _site_of(error: Exception) -> Site | None:
    """Return the innermost line of the user's own files, or else of an installed environment."""
    frames = traceback.walk_tb(error.__traceback__)
    sites = [(frame.f_code, line) for frame, line in frames if not is_library(frame)]
    own = [each for each in sites if "-packages" not in each[0].co_filename]
    return next(reversed(own or sites), None)
