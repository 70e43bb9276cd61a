"""Running code again and again, until it has taken every branch of its random draws."""

import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from types import CodeType, FrameType
from typing import NoReturn, TypeVar

from ruleward._errors import NotExactError
from ruleward._limits import limits

Result = TypeVar("Result")
Site = tuple[CodeType, int]
"""A line of code."""

# Only a loop that draws until it succeeds gets so deep before its branches pass their own limit.
_MOST_DRAWS = 200
_LIBRARIES = (
    *("ruleward.", "numpy."),
    *("gymnasium.core.", "gymnasium.spaces.", "gymnasium.envs.toy_text.utils."),
)


def is_library(frame: FrameType) -> bool:
    """Return whether a frame only draws on behalf of its caller."""
    return _is_library(frame.f_globals.get("__name__", ""))


@cache
def _is_library(name: str) -> bool:
    return f"{name}.".startswith(_LIBRARIES) or name.partition(".")[0] in sys.stdlib_module_names


def calling_site(frame: FrameType | None = None) -> Site:
    """Return the innermost running line of the user's code, from `frame` outwards."""
    frame = frame or sys._getframe(1)  # noqa: SLF001
    while _is_library(frame.f_globals.get("__name__", "")) and frame.f_back:
        frame = frame.f_back
    return frame.f_code, frame.f_lineno


def described(site: Site) -> str:
    """Name a line as a traceback does."""
    return f"{site[0].co_filename}, line {site[1]}, in {site[0].co_name}"


class Branches:
    """A depth-first search of the tree of one call's draws. Each run follows one path.

    Attributes:
        call: The method of the environment that is running, "reset" or "step".
        cut_site: Where the latest run made a draw whose far tail it stands for, if it does.
        met_conversion: Whether `int` or `float` has been applied to a draw without end of values.
    """

    def __init__(self) -> None:
        self.call = "step"
        self._path: list[int] = []
        self._widths: list[int] = []
        self._depth = 0
        self._probability = 1.0
        self._runs = 0
        self._fault: NotExactError | None = None
        self.cut_site: Site | None = None
        self.met_conversion = False

    def each(self, run: Callable[[], Result]) -> Iterator[tuple[float, Result]]:
        """Call `run` once for each path; yield the path's probability and the result."""
        path: list[int] = []
        widths: list[int] = []
        self._path = path
        self._widths = widths
        self._runs = 0
        self._fault = None
        while True:
            self._depth = 0
            self._probability = 1.0
            self._runs = self._runs + 1
            self.cut_site = None
            try:
                result = run()
            finally:  # The user's code may have caught the refusal, or raised another for it.
                if self._fault:
                    raise self._fault from None
            if self._depth < len(path):
                raise NotExactError(_UNREPEATABLE)
            yield self._probability, result
            while path and path[-1] + 1 == widths[-1]:
                del path[-1], widths[-1]
            if not path:
                return
            path[-1] += 1

    def _rewind(self, depth: int) -> bool:
        """Turn to the next path without a new run, if it begins with the same `depth` branches."""
        for at in reversed(range(depth, len(self._path))):
            if self._path[at] + 1 < self._widths[at]:
                del self._path[at + 1 :], self._widths[at + 1 :]
                self._path[at] += 1
                self._depth = depth
                self._runs += 1
                return True
        return False

    def uniformly(self, width: int) -> int:
        """Return one of `width` equally likely branches."""
        self._probability /= width
        return self._branch(width)

    def weighted(self, weights: Sequence[float]) -> int:
        """Return an index, with a probability in proportion to its weight."""
        possible = [at for at, weight in enumerate(weights) if weight > 0]
        at = possible[self._branch(len(possible))]
        self._probability *= weights[at] / sum(weights)
        return at

    def splits(self, first: float, second: float) -> bool:
        """Return whether the second of two branches with positive weights is taken."""
        taken = self._branch(2)
        self._probability *= (second if taken else first) / (first + second)
        return taken == 1

    def refuse(self, fault: str, site: Site | None = None) -> NoReturn:
        """End the search, since the code at `site`, by default the running line, has a `fault`."""
        self._fault = NotExactError(f"at {described(site or calling_site())}, {fault}")
        raise self._fault

    def _branch(self, width: int) -> int:
        if width == 1:
            return 0
        depth = self._depth
        if depth == len(self._path):
            self._check_size(width)
            self._path.append(0)
            self._widths.append(width)
        elif self._widths[depth] != width:
            self.refuse(_UNREPEATABLE)
        self._depth = depth + 1
        return self._path[depth]

    def _check_size(self, width: int) -> None:
        advice = "Draw once among the values that are allowed"
        if self.call == "reset":
            advice += ", or fix one layout with seed=0, or a set with seed=range(100)"
        if self._depth >= _MOST_DRAWS:
            self.refuse(
                f"its {self.call} makes over {_MOST_DRAWS} draws. A loop that draws until it "
                "succeeds is only followed if it is a while loop, its source file is at hand, and "
                f"its rounds come back to the same values. {advice}"
            )
        if self._runs + width > limits.explored_branches:
            cause = f"At {described(calling_site())}, one {self.call}'s draws have too many results"
            raise limits.error("explored_branches", cause, advice)


_UNREPEATABLE = (
    "it does different things from one state with the same draws, so it reads something else, such "
    "as the time, a file or a variable of another library"
)
