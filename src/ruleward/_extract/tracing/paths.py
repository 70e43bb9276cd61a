"""Running code once for each path through its branches.

A run follows a script of answers, and says no to each further question. The next run changes the
last no to a yes. A question that earlier answers settle is not asked, which prunes most of the
impossible paths. One that is left does no harm: its condition never holds.
"""

import dis
import math
import sys
import traceback
from collections import Counter
from contextvars import ContextVar
from functools import lru_cache
from types import CodeType, FrameType, TracebackType
from typing import Any, NoReturn

from ruleward._extract.tracing.expression_graph import Graph, Node, Range

MOST_TURNS = 2
"""How often one test within a `while` loop is followed. A loop's first test is apart from these."""
_MOST_QUESTIONS = 200
_DEEPEST_RANGE = 8


Answers = tuple[tuple[Node, bool], ...]
"""The questions of a path, or of its beginning, with their answers."""


class Refusal(BaseException):
    """The code cannot be traced. It is no `Exception`, which the user's code might catch."""


class Abandoned(BaseException):
    """This path is followed no further. The kernel will report a step that takes it."""


class Run:
    """One run of the code.

    Args:
        graph: Where expressions are made.
        results: The results of operations on symbols, which all runs share.
        script: The first questions, with their answers.
        eager: Whether Python's truth values are decided at once, for code that says `is True`.

    Attributes:
        answers: The questions asked, with their answers.
        faults: Truths under which Python would raise, or leave the numbers that a float64 holds.
        drawn: How many numbers of each distribution have been drawn.
        refusal: Why the code cannot be traced, even if it has caught that.
        abandoned: Likewise for `Abandoned`.
        joins: The beginning of the path that this one goes on as, if it has met one.
        asked_in_loop: The questions that have been asked within a `for` loop of the user's.
        made_text: The refusal of a symbol's text, which only an error's message may hold.
    """

    def __init__(
        self, graph: Graph, results: dict[Any, Any], script: list[tuple[Node, bool]], eager: bool
    ) -> None:
        self.graph = graph
        self.results = results
        self.eager = eager
        self.answers: list[tuple[Node, bool]] = []
        self.faults: dict[Node, None] = {}
        self.drawn: Counter[str] = Counter()
        self.refusal: Refusal | None = None
        self.abandoned = False
        self.joins: Answers | None = None
        self.asked_in_loop: set[Node] = set()
        self.made_text: Refusal | None = None
        self._script = script
        self._known = {graph.true: True, graph.false: False}
        self._ranges: dict[Node, Range] = {}
        self._turns: Counter[tuple[int, ...]] = Counter()
        self._base = sys._getframe(1)  # noqa: SLF001

    def decide(self, truth: Node) -> bool:
        """Return whether `truth` holds on this path."""
        if truth in self._known:
            return self._known[truth]
        if self._is_impossible(truth):
            return False
        self._note_place(truth)
        asked = len(self.answers)
        if asked >= _MOST_QUESTIONS:
            refuse(f"one path has more than {_MOST_QUESTIONS} branches")
        answer = False
        if asked < len(self._script):
            expected, answer = self._script[asked]
            if expected is not truth:
                refuse("it does not do the same when it is run again from the same state")
        self.answers.append((truth, answer))
        self._known[truth] = answer
        if answer:
            self._narrow(truth)
        return answer

    def knowledge(self) -> Any:
        """Return what the answers so far settle."""
        return dict(self._known), dict(self._ranges)

    def forget_all_but(self, knowledge: Any) -> None:
        """Go back to an earlier `knowledge`. That can only add impossible paths."""
        self._known, self._ranges = map(dict, knowledge)

    def abandon(self, reason: str) -> NoReturn:
        """Give this path up."""
        self.abandoned = True
        raise Abandoned(reason)

    def range_of(self, node: Node, depth: int = 0) -> Range:
        """Return bounds on a number. Rounding is monotone, so they need no margin."""
        if node.op == "constant" and not math.isnan(node.value):
            return Range(node.value, node.value)
        known = self._ranges.get(node) or self.graph.ranges.get(node) or Range()
        if depth == _DEEPEST_RANGE or node.op not in ("add", "subtract"):
            return known
        left = self.range_of(node.args[0], depth + 1)
        right = self.range_of(node.args[1], depth + 1)
        if node.op == "subtract":
            right = Range(-right.high, -right.low)
        # A sum of opposite infinities is NaN, which `max` and `min` pass over in second place.
        return Range(max(known.low, left.low + right.low), min(known.high, left.high + right.high))

    def _is_impossible(self, truth: Node) -> bool:
        """Only a no is inferred, since a comparison with NaN is false whatever the bounds."""
        if truth.op not in ("less", "less_equal", "equal"):
            return False
        left, right = map(self.range_of, truth.args)
        if truth.op == "less":
            return left.low >= right.high
        return left.low > right.high or (truth.op == "equal" and right.low > left.high)

    def _narrow(self, truth: Node) -> None:
        if truth.op in ("less", "less_equal", "equal"):
            self._order(*truth.args)
        if truth.op == "equal":
            self._order(*reversed(truth.args))

    def _order(self, smaller: Node, larger: Node) -> None:
        below = self.range_of(smaller)
        above = self.range_of(larger)
        self._ranges[smaller] = Range(below.low, min(below.high, above.high))
        self._ranges[larger] = Range(max(below.low, above.low), above.high)

    def _note_place(self, truth: Node) -> None:
        """Note where a question is asked. Abandon a path that keeps coming there in a `while`."""
        place = []
        looping = False
        frame: FrameType | None = sys._getframe(2)  # noqa: SLF001
        while frame and frame is not self._base:
            place.append(frame.f_lasti)
            in_while, in_for = _within_loops(frame.f_code)
            looping = looping or frame.f_lasti in in_while
            ours = frame.f_globals.get("__name__", "").startswith("ruleward._")
            if frame.f_lasti in in_for and not ours:
                self.asked_in_loop.add(truth)
            frame = frame.f_back
        if looping:
            self._turns[tuple(place)] += 1
            if self._turns[tuple(place)] > MOST_TURNS:
                self.abandon("a loop goes round more often than it was traced")


RUN: ContextVar[Run] = ContextVar("run")
"""The run under way in this thread."""


def refuse(reason: str) -> NoReturn:
    """Say that the code cannot be traced."""
    refusal = Refusal(reason)
    run = RUN.get(None)
    if run:
        run.refusal = refusal
    raise refusal


def as_text() -> str:
    """Return the text of a symbol. That is refused, unless the path then ends in an error."""
    run = RUN.get(None)
    if run:
        stack = None
        for frame, line in traceback.walk_stack(sys._getframe()):  # noqa: SLF001
            stack = TracebackType(stack, frame, frame.f_lasti, line)
        run.made_text = Refusal("a number that varies is made into text").with_traceback(stack)
    return "<a number>"


def next_script(answers: list[tuple[Node, bool]]) -> list[tuple[Node, bool]] | None:
    """Return the script of the path after the one with these answers, or None after the last."""
    for at in reversed(range(len(answers))):
        truth, answer = answers[at]
        if not answer:
            return [*answers[:at], (truth, True)]
    return None


@lru_cache(1024)
def _within_loops(code: CodeType) -> tuple[set[int], set[int]]:
    """Return the offsets of the instructions in `while` loops, and of those in `for` loops."""
    instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    in_while: set[int] = set()
    in_for: set[int] = set()
    for jump in instructions:
        if "JUMP_BACKWARD" in jump.opname:
            target = next(each for each in instructions if each.offset >= jump.argval)
            offsets = in_for if target.opname == "FOR_ITER" else in_while
            offsets.update(range(jump.argval, jump.offset + 1))
    return in_while, in_for
