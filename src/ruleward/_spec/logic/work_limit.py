"""The work that one translation may do, counted in steps, which do not depend on the machine."""

from collections.abc import Callable
from typing import Any, TypeVar

from ruleward._errors import LimitError
from ruleward._limits import limits

Result = TypeVar("Result")

_FIRST_TURN = 4_000  # Steps. Most formulas that are written by hand need fewer.
_GROWTH = 3  # From one of the rival's turns to the next.
_HEAD_START = 4  # The favourite's steps before each turn of the rival, for each step of that turn.


class UnsuitedError(Exception):
    """A method cannot translate this formula, however long it runs."""


class _TurnOverError(Exception):
    """The rival has used up its turn."""


class _OvertakenError(Exception):
    """The rival has finished. Its result is the only argument."""


class WorkLimit:
    """Counts steps against `limits.translation_work`. A step is about one node of a diagram.

    Args:
        way_out: What the refusal advises.
    """

    def __init__(self, way_out: str) -> None:
        self._way_out = way_out
        self._spent = 0
        self._turn = _FIRST_TURN
        self._rival: Callable[[], Any] | None = None
        self._in_turn = False
        self._next_check = limits.translation_work

    @property
    def left(self) -> int:
        """The steps that the method which is running may yet take."""
        if self._in_turn:
            return self._next_check - self._spent
        return limits.translation_work - self._spent

    def spend(self, steps: int) -> None:
        """Count steps, and stop once there have been too many."""
        self._spent += steps
        if self._spent > self._next_check:
            if self._in_turn:  # Steps that are asked for in advance are not taken.
                self._spent = self._next_check + 1
            if self._spent > limits.translation_work:
                cause = "The formula's automaton takes too many steps to build"
                raise limits.error("translation_work", cause, self._way_out)
            if self._in_turn:
                raise _TurnOverError
            self._give_turn()

    def race(self, favourite: Callable[[], Result], rival: Callable[[], Result]) -> Result:
        """Return the result of whichever of two methods finishes first.

        The favourite runs on, and now and then the rival starts afresh, with an ever longer turn.
        That costs a bounded multiple of what the better one needs. If one of them passes a limit,
        the other goes on alone.
        """
        self._rival = rival
        self._turn = _FIRST_TURN
        self._check_after(_HEAD_START * self._turn)
        try:
            return favourite()
        except _OvertakenError as overtaken:
            found: Result = overtaken.args[0]
            return found
        except (LimitError, UnsuitedError) as error:
            refusal = error.with_traceback(None)  # Which frees what the favourite has built.
        finally:
            self._rival = None
            self._next_check = limits.translation_work
        try:
            self.spend(0)
            return rival()
        except UnsuitedError:
            raise refusal from None

    def _check_after(self, steps: int) -> None:
        self._next_check = min(self._spent + steps, limits.translation_work)

    def _give_turn(self) -> None:
        self._in_turn = True
        self._check_after(self._turn)
        try:
            if self._rival:
                raise _OvertakenError(self._rival())
        except _TurnOverError:
            self._check_after(_HEAD_START * self._turn * (_GROWTH - 1))
            self._turn *= _GROWTH
        except (LimitError, UnsuitedError):
            self._next_check = limits.translation_work
        finally:
            self._in_turn = False
