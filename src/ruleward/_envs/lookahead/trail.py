"""Remembering how the latest safe run began, so that the rest of it need not be imagined again.

Without chance, a compiled run depends only on the backup and on its start: the state, the
observation, the memories' row and the steps left. So one that starts at a point of a safe run, to
the last bit, is the rest of that run. That is usual when the action tested is the backup's own.
"""

import struct

import numpy as np

from ruleward._arrays import Floats
from ruleward._envs.lookahead.phases import Phases

_KEPT_POINTS = 16
_FLOAT = struct.Struct("d")


class Trail:
    """The first points of a safe run. A point is a state and an observation, and then a row.

    Args:
        n_seen: How many numbers a state and an observation have together.

    Attributes:
        latest: Where the kernel writes the point after each step from which its run goes on.
    """

    def __init__(self, n_seen: int) -> None:
        self.latest = np.zeros((_KEPT_POINTS, n_seen + 1))
        self._points = b""
        self._n_points = 0
        self._phases: Phases | None = None
        self._steps_left = 0

    def keep(self, phases: Phases, steps_left: int | None, n_steps: int) -> None:
        """Remember the latest run, which began with `steps_left` and was safe after `n_steps`."""
        _, lengths, _ = phases
        # A point says neither which phase it is in, nor, with no time limit, when it is due.
        if len(lengths) > 1 or steps_left is None:
            return
        self._points = self.latest.tobytes()
        self._n_points = min(n_steps - 1, _KEPT_POINTS)
        self._phases = phases
        self._steps_left = steps_left

    def passes_through(self, phases: Phases, seen: Floats, row: int, left: int | None) -> bool:
        """Return whether the run of `phases` from this point is the rest of the one remembered."""
        if phases is not self._phases or left is None:
            return False
        at = self._steps_left - left - 1
        if not 0 <= at < self._n_points:
            return False
        point = seen.tobytes() + _FLOAT.pack(row)
        return self._points.startswith(point, at * len(point))
