"""What the source of a function tells about its ``while`` loops."""

import ast
import inspect
import linecache
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from types import CodeType
from typing import Any

_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_READS_FRAMES = frozenset(("locals", "vars", "eval", "exec", "_getframe", "currentframe"))
_GUARDS = (ast.Try, ast.TryStar, ast.With)
_JUMPS = (ast.Break, ast.Continue)
_MIRRORED: dict[type[ast.cmpop], type[ast.cmpop]] = {
    ast.Lt: ast.Gt,
    ast.Gt: ast.Lt,
    ast.LtE: ast.GtE,
    ast.GtE: ast.LtE,
    ast.Eq: ast.Eq,
    ast.NotEq: ast.NotEq,
}


@dataclass(frozen=True)
class Limit:
    """A comparison of a loop's counter.

    Attributes:
        other: Its other side: a number, or the name of a local variable that the loop leaves alone.
        is_inclusive: Whether an equal count gives the same result as a lower one.
        sees_rise: Whether it comes after the counter has risen in that round.
    """

    other: float | str
    is_inclusive: bool
    sees_rise: bool

    def first_count(self, variables: Mapping[str, Any]) -> float:
        """Return the least count at a round's head that may change the result."""
        value = variables.get(self.other) if isinstance(self.other, str) else self.other
        if not isinstance(value, int | float) or math.isnan(value):
            return -math.inf
        if math.isinf(value):
            return value
        changes_at = math.floor(value) + 1 if self.is_inclusive else math.ceil(value)
        return changes_at - int(self.sees_rise)


@dataclass(frozen=True)
class Loop:
    """A ``while`` loop. A round begins at its *head*, the first statement of its body.

    Attributes:
        lines: The lines of the whole loop.
        head: The lines of that first statement.
        is_guarded: Whether it is inside a ``try`` or a ``with``. The interpreter may then hold a
            result or an exception, which no variable shows, as the loop is left.
        dead: The local variables that each round assigns before anything can read them.
        counter: The local variable, if any, that rises by 1 in each round, is only compared with
            the `limits`, and is of no use outside the loop.
        limits: Those comparisons.
    """

    lines: range
    head: range
    is_guarded: bool
    dead: frozenset[str]
    counter: str | None
    limits: tuple[Limit, ...]


@cache
def loops_in(code: CodeType) -> tuple[Loop, ...]:
    """Return the loops of a function; none if its source is lacking, or it can be suspended."""
    function = _definition(code)
    if function is None or code.co_flags & _SUSPENDS:
        return ()
    # Only for such variables does the function's own text show every use.
    private = set(code.co_varnames) - set(code.co_cellvars)
    if not _READS_FRAMES.isdisjoint(code.co_names):
        private = set()
    guarded = {each for guard in _all([function], _GUARDS) for each in ast.walk(guard)}
    found = []
    for block in _blocks(function):
        for at, loop in enumerate(block):
            if not isinstance(loop, ast.While) or loop.body[0].lineno <= _lines(loop.test)[-1]:
                continue
            dead = set() if loop in guarded else _dead(loop) & private
            counter, limits = _counter(function, block[:at], loop, private)
            head = _lines(loop.body[0])
            found.append(
                Loop(_lines(loop), head, loop in guarded, frozenset(dead), counter, limits)
            )
    return tuple(found)


def _definition(code: CodeType) -> ast.FunctionDef | None:
    """Return the function's source, if that still compiles to the code that runs."""
    source = "".join(linecache.getlines(code.co_filename))
    try:
        tree = ast.parse(source)
        module = compile(source, code.co_filename, "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return None
    if _outline(code) not in map(_outline, _nested(module)):
        return None
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            first = min([node.lineno, *(each.lineno for each in node.decorator_list)])
            if first == code.co_firstlineno:
                return node
    return None


def _outline(code: CodeType) -> tuple[object, ...]:
    """Return what a function has in common with itself, however it was compiled."""
    numbers = {each for each in code.co_consts if type(each) in (int, float)}
    lines = {line for _, _, line in code.co_lines()}
    return code.co_name, code.co_varnames, code.co_names, numbers, lines


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for each in code.co_consts:
        if isinstance(each, CodeType):
            yield from _nested(each)


def _blocks(node: ast.AST) -> Iterator[list[ast.stmt]]:
    """Yield each list of statements that runs in the frame of `node`."""
    for name in ("body", "orelse", "finalbody"):
        block = getattr(node, name, None)
        if isinstance(block, list):
            yield block
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.expr):
            yield from _blocks(child)


def _lines(node: ast.stmt | ast.expr) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)


def _all(nodes: Iterable[ast.AST], kinds: tuple[type, ...]) -> list[ast.AST]:
    return [each for node in nodes for each in ast.walk(node) if isinstance(each, kinds)]


def _names(node: ast.AST) -> list[ast.Name]:
    return [each for each in ast.walk(node) if isinstance(each, ast.Name)]


def _dead(loop: ast.While) -> set[str]:
    """Return the names that a round assigns before it reads them, or jumps past the assignment."""
    dead: set[str] = set()
    mentioned: set[str] = set()
    for statement in loop.body:
        if isinstance(statement, ast.Assign):
            names = _names(statement)
            mentioned.update(each.id for each in names if isinstance(each.ctx, ast.Load))
            targets = [name for target in statement.targets for name in _names(target)]
            dead.update(each.id for each in targets if each.id not in mentioned)
        mentioned.update(each.id for each in _names(statement))
        if _all([statement], _JUMPS):
            break
    return dead


def _counter(
    function: ast.FunctionDef, before: list[ast.stmt], loop: ast.While, private: set[str]
) -> tuple[str | None, tuple[Limit, ...]]:
    """Return the loop's counter of tries, if it has one, and what that is compared with."""
    for at, statement in enumerate(loop.body):
        match statement:
            case ast.AugAssign(ast.Name(name), ast.Add(), ast.Constant(1)) if name in private:
                limits = _limits(name, loop, loop.body[:at], private)
                # Its only other uses must be this increment, and one assignment before the loop.
                uses = [each for each in _names(function) if each.id == name]
                if len(uses) == len(limits) + 2 and any(_sets(name, each) for each in before):
                    return name, tuple(limits)
        if _all([statement], (ast.Continue,)):  # A later increment could be skipped.
            break
    return None, ()


def _sets(name: str, statement: ast.stmt) -> bool:
    match statement:
        case ast.Assign([ast.Name(target)], ast.Constant()):
            return target == name
    return False


def _limits(
    counter: str, loop: ast.While, before: list[ast.stmt], private: set[str]
) -> list[Limit]:
    """Return each comparison of the `counter` with something that is fixed.

    The statements `before` are those of a round that come before the counter rises.
    """
    fixed = private - {each.id for each in _names(loop) if not isinstance(each.ctx, ast.Load)}
    early = _all(before, (ast.Compare,))
    found = []
    for node in ast.walk(loop):
        if not isinstance(node, ast.Compare) or len(node.ops) > 1:
            continue
        operator = type(node.ops[0])
        own = node.left
        other = node.comparators[0]
        if isinstance(other, ast.Name) and other.id == counter:
            own, other = other, own
            operator = _MIRRORED.get(operator, operator)
        if not isinstance(own, ast.Name) or own.id != counter or operator not in _MIRRORED:
            continue
        is_inclusive = operator in (ast.Gt, ast.LtE)
        if isinstance(other, ast.Constant) and isinstance(other.value, int | float):
            found.append(Limit(other.value, is_inclusive, node not in early))
        elif isinstance(other, ast.Name) and other.id in fixed:
            found.append(Limit(other.id, is_inclusive, node not in early))
    return found
