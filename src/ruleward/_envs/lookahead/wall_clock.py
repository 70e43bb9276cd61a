"""Refusing a world whose code reads the time of day, which no snapshot can put back.

The code is read and not run, since the reading may lie in a branch that is seldom taken.
"""

import datetime
import dis
import sys
import time
from collections.abc import Iterable, Iterator
from types import BuiltinFunctionType, CodeType, FunctionType

from ruleward._errors import NotExactError

_CLOCKS = ("time", "monotonic", "perf_counter", "process_time", "thread_time")
_READERS = {*_CLOCKS, *(f"{name}_ns" for name in _CLOCKS), "localtime", "gmtime"}
_TODAYS = {"now", "today", "utcnow"}
_CALENDARS = (datetime, datetime.date, datetime.datetime)
_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM")
_NEVER_IMAGINED = ("__init__", "render", "close")


def refuse_wall_clocks(functions: Iterable[FunctionType]) -> None:
    """Refuse if one of a world's `functions` that an imagined run may call names a clock."""
    for function in functions:
        if function.__name__ not in _NEVER_IMAGINED and _reads_clock(function):
            raise NotExactError(
                f"{function.__qualname__} reads the clock, so a real step may differ from the one "
                "imagined. Count steps instead, and time them in a wrapper outside make_env"
            )


def _reads_clock(function: FunctionType) -> bool:
    instructions = list(_instructions(function.__code__))
    attributes = {each.argval for each in instructions if each.opname in _ATTRIBUTES}
    imported = {each.argval for each in instructions if each.opname == "IMPORT_NAME"}
    named = [sys.modules.get(name) for name in imported]
    for each in instructions:
        if each.opname == "LOAD_GLOBAL":
            named.append(function.__globals__.get(each.argval))
    for value in named:
        if value is time and attributes & _READERS:
            return True
        if isinstance(value, BuiltinFunctionType) and value.__self__ is time:
            if value.__name__ in _READERS:
                return True
        elif any(value is each for each in _CALENDARS) and attributes & _TODAYS:
            return True
    return False


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Yield those of `code`, and of its lambdas and comprehensions."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
