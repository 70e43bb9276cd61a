"""Beginning a search again when something that was left out of its states turns out to matter."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from ruleward._errors import RulewardError
from ruleward._extract.explore.outcomes import RestartError
from ruleward._extract.objects.omissions import Omissions
from ruleward._extract.objects.variables import Variable


@contextmanager
def omitting(variables: list[Variable]) -> Iterator[None]:
    """Let the block search with the `Omissions` of some `variables`, or raise `RestartError`."""
    for variable in variables:
        variable.omissions = variable.omissions or Omissions()
    watched = [each.omissions for each in variables if each.omissions]
    was_interrupted = False

    def interrupt() -> NoReturn:
        nonlocal was_interrupted
        was_interrupted = True  # The user's code may catch the error.
        raise RestartError

    for each in watched:
        each.interrupt = interrupt
    try:
        yield
    except RulewardError as error:
        if not was_interrupted and not _keep_pictures(watched, error):
            raise
        raise RestartError from None
    finally:
        for each in watched:
            each.interrupt = None
    if was_interrupted:
        raise RestartError


def _keep_pictures(watched: list[Omissions], error: RulewardError) -> bool:
    """Stop leaving pictures out, if the None in the place of one may have caused an `error`."""
    if not isinstance(error.__cause__, TypeError | AttributeError):
        return False
    suspects = [each for each in watched if each.pictures and each.has_pictures]
    for each in suspects:
        each.pictures = False
    return bool(suspects)
