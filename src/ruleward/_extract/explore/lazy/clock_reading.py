"""The time, which code may log, but which must decide nothing."""

from typing import Any, NoReturn

from ruleward._extract.explore.branching import Branches, Site
from ruleward._extract.explore.lazy.number import COMPARING, Lazy, Operation


class ClockReading(Lazy):
    """The time as it was read at `site`, or any number computed from it."""

    def __init__(self, branches: Branches, site: Site) -> None:
        self._branches = branches
        self._site = site

    def settled(self) -> NoReturn:
        """Refuse: the time is no part of any state."""
        self._branches.refuse(
            "it reads the clock, and uses the time. It may only keep it in a variable that is "
            "named in ignore=, or report it in info",
            self._site,
        )

    def apply(self, operation: Operation, left: Any, right: Any) -> Any:
        """Refuse a comparison. Arithmetic gives another unknown time."""
        if operation in COMPARING:
            self.settled()
        return self
