"""What the look-ahead shield asks of a simulator.

An imagined run follows the world and the memories of `Scene.spec`. It *fails* if a rule is
violated, or if it is given up before its end. It is *safe* if the world, a memory or the time limit
ends it first, or if it provably repeats itself. No run reads or moves a real generator, and each
leaves the world as it was, even if it raises.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

from ruleward._envs.lookahead.backups import Backup
from ruleward._envs.lookahead.scene import Scene, Situation
from ruleward._spec.logic.labels import Labels

LONGEST_RUN = 10_000
"""With no time limit, a run is given up after so many steps."""


@dataclass(slots=True)
class Verdict:
    """The result of one test.

    Attributes:
        safe: Whether no run failed.
        drew: Whether the first run drew a random number. If not, it was the only one.
        at_once: Whether the action itself broke a rule, so that no other backup could help.
        expected: If nothing was drawn, the first step, in the form that `difference` takes.
    """

    safe: bool
    drew: bool
    at_once: bool = False
    expected: Any = None


class Sample(NamedTuple):
    """Runs of a backup from fresh starts.

    Attributes:
        failures: How many failed.
        steps: How many steps were imagined in all.
        drew: Whether a step or the backup drew a random number. Resets do not count.
    """

    failures: int
    steps: int
    drew: bool


class Rehearsal(NamedTuple):
    """What runs of a random policy met: the `labels`, and whether any step `drew`."""

    labels: Labels
    drew: bool


class Imagination(ABC):
    """A simulator of one `scene`.

    Attributes:
        compiled: Whether its runs are compiled.
        why_not_compiled: If not, the reason.
    """

    compiled = False
    why_not_compiled: str | None = None

    def __init__(self, scene: Scene) -> None:
        self.scene = scene

    @abstractmethod
    def seed(self, seed: int) -> None:
        """Restart the stream from which imagined runs draw."""

    @abstractmethod
    def test(self, now: Situation, action: Any, backup: Backup, n_runs: int) -> Verdict:
        """Imagine `action` and then `backup`, from the state that the real world is in.

        A first run that draws nothing decides. Otherwise `n_runs` independent runs must all be
        safe. With `n_runs` 0, a run that draws has failed.
        """

    def search(self, now: Situation, firsts: list[Any], most_steps: int) -> Backup | None:
        """Return a backup that seems safe from here and begins with one of `firsts`, if found.

        It is only a proposal, which must pass a test. By default there is none.
        """
        return None

    @abstractmethod
    def sample(self, backup: Backup, n_runs: int, task: int = 0) -> Sample:
        """Imagine independent episodes of `backup`, each from a reset that has drawn `task`."""

    @abstractmethod
    def rehearse(self, wanted: Labels) -> Rehearsal:
        """Imagine a random policy for a while, and for longer until it has met all `wanted`."""

    @abstractmethod
    def difference(self, expected: Any, obs: Any, labels: Labels, terminated: bool) -> str | None:
        """Say how the world's real step differs from `Verdict.expected`, if it does."""

    @abstractmethod
    def has_changed(self) -> bool:
        """Return whether the world's settings differ from those of the latest `sample`."""
