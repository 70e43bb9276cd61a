"""Joining paths that come to the head of a `for` loop in the same state.

A loop that tests k obstacles has 2**k paths. But once "crash" is among the labels, it no longer
matters which obstacle put it there. So a run stops at the head of a loop if an earlier one has been
there in the same state, and takes its results.

Python's own stack cannot be read. Two runs have the same one if they gave the same answers until
they entered the loop, and have gone round it equally often. What is compared is all the rest: local
variables, the world's changing variables, and the draws. What a run has learnt within the loop is
forgotten at its head, so that no later answer rests on the way by which it came.
"""

import dis
import inspect
import sys
from collections import deque
from collections.abc import Container, Hashable, Iterator
from contextlib import contextmanager
from enum import Enum
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any

import numpy as np

from ruleward._extract.objects.variables import ABSENT, Variable, is_users, slot_names
from ruleward._extract.tracing.paths import Answers, Run
from ruleward._extract.tracing.symbolic_arrays import SymbolicArray, entries
from ruleward._extract.tracing.symbols import NUMBERS, Symbol

_COLLECTING = ("LIST_APPEND", "SET_ADD", "MAP_ADD")  # A comprehension's result is on the stack.


class Joined(BaseException):
    """The run goes on as an earlier one did, which is noted in `Run.joins`."""


class _OpaqueError(Exception):
    """A value's state cannot be compared."""


class _Loop:
    """A loop that a run is in."""

    def __init__(self, run: Run, number: int) -> None:
        self.entry = tuple(run.answers), number
        self.knowledge = run.knowledge()
        self.turns = 0
        self.opaque = False


class LoopHeads:
    """The states in which runs from one form have come to the heads of loops.

    Args:
        variables: The world's changing variables.
        constants: The ids of the objects that are watched for changes.
    """

    def __init__(self, variables: list[Variable], constants: Container[int]) -> None:
        self._variables = variables
        self._constants = constants
        self._first: dict[Hashable, Answers] = {}
        self._frames: dict[FrameType, dict[int, _Loop]] = {}
        self._n_entered = 0
        self._run: Run

    @contextmanager
    def watching(self, run: Run) -> Iterator[None]:
        """Follow the user's code within the block, and raise `Joined` in it."""
        self._run = run
        self._n_entered = 0
        debugger = sys.gettrace()
        sys.settrace(self._on_call)
        try:
            yield
        finally:
            sys.settrace(debugger)
            self._frames.clear()

    def _on_call(self, frame: FrameType, event: str, arg: Any) -> Any:
        caller = frame.f_back
        if caller in self._frames and frame.f_code is not SymbolicArray.__getitem__.__code__:
            for head, loop in self._frames[caller].items():
                # Code that is called from the head is an iterator's, whose state cannot be seen.
                loop.opaque = loop.opaque or caller.f_lasti in (head, head + 2)
        if frame.f_globals.get("__name__", "").startswith(("ruleward._", "numpy", "contextlib")):
            return None
        self._frames[frame] = {}
        return self._on_line

    def _on_line(self, frame: FrameType, event: str, arg: Any) -> Any:
        if event == "return":
            del self._frames[frame]
        elif event == "line":
            loops = self._frames[frame]
            for head, end in _loops_in(frame.f_code):
                if not head <= frame.f_lasti < end:
                    loops.pop(head, None)
                elif head not in loops:
                    self._n_entered += 1
                    loops[head] = _Loop(self._run, self._n_entered)
                elif frame.f_lasti == head:  # Each jump back is reported as a line.
                    self._at_head(loops[head])
        return self._on_line

    def _at_head(self, loop: _Loop) -> None:
        run = self._run
        loop.turns += 1
        if loop.opaque or len(run.answers) == len(loop.entry[0]):
            return
        values = [dict(frame.f_locals) for frame in self._frames]
        try:
            state = self._frozen([values, [each.read() for each in self._variables]], {})
        except _OpaqueError:
            return
        run.forget_all_but(loop.knowledge)
        drawn = frozenset(run.drawn.items())
        key = loop.entry, loop.turns, state, drawn, frozenset(run.faults), not run.made_text
        first = self._first.setdefault(key, tuple(run.answers))
        if first != tuple(run.answers):
            run.joins = first
            raise Joined

    def _frozen(self, value: Any, met: dict[int, Any]) -> Hashable:
        """Return what equal states share. `met` numbers the objects, so that sharing counts too."""
        kind: type = type(value)
        if kind is Symbol:
            return kind, id(value)  # Symbols are made once, and kept.
        if kind in NUMBERS or kind in (str, range) or value is None:
            return kind, repr(value)
        if kind is tuple:
            return kind, *[self._frozen(part, met) for part in value]
        if id(value) in self._constants or value is ABSENT or isinstance(value, Enum):
            return id(value)
        if id(value) in met:
            return "met", met[id(value)][0]
        met[id(value)] = len(met), value
        if kind in (np.ndarray, SymbolicArray):
            return value.dtype, value.shape, self._memory_of(value, met)
        if kind in (list, set, frozenset, deque):
            parts = [getattr(value, "maxlen", None), *value]
        elif kind is dict:
            parts = list(value.items())
        elif isinstance(value, tuple) and hasattr(kind, "_make"):
            parts = list(value)
        elif kind.__base__ is object and is_users(kind, set()) and not slot_names(kind):
            parts = [vars(value)]
        else:
            raise _OpaqueError
        return kind, *[self._frozen(part, met) for part in parts]

    def _memory_of(self, array: Any, met: dict[int, Any]) -> Hashable:
        """Return an array's numbers, or for a view, where it looks and at what."""
        if array.base is None:
            return array.strides, *[self._frozen(entry, met) for entry in entries(array).flat]
        if not isinstance(array.base, np.ndarray):
            raise _OpaqueError
        offset = _address(array) - _address(array.base)
        return offset, array.strides, self._frozen(array.base, met)


def _address(array: Any) -> int:
    return int(array.__array_interface__["data"][0])


@lru_cache(1024)
def _loops_in(code: CodeType) -> list[tuple[int, int]]:
    """Return the offsets of the head and the end of each `for` statement, outermost first."""
    if code.co_flags & inspect.CO_GENERATOR:  # Its caller runs between its turns.
        return []
    instructions = list(dis.get_instructions(code))
    heads = {each.argval for each in instructions if "JUMP_BACKWARD" in each.opname}
    loops = []
    for loop in instructions:
        if loop.opname == "FOR_ITER":
            # A long loop starts with the high byte of its length.
            head = loop.offset if loop.offset in heads else loop.offset - 2
            body = [each for each in instructions if head < each.offset < loop.argval]
            if head in heads and not any(each.opname in _COLLECTING for each in body):
                loops.append((head, loop.argval))
    return loops
