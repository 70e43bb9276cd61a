"""The proof that a comparison decides nothing but whether a step reports `truncated`.

Such a comparison with a step counter would otherwise have every step run twice, once for each
answer. The proof reads the source of the running functions. Where it fails, both answers are run.
"""

import ast
import linecache
import warnings
from functools import lru_cache
from itertools import islice
from types import CodeType, FrameType

from ruleward._extract.gym.conventions import step_env
from ruleward._extract.gym.labelled import Labelled
from ruleward._extract.gym.skipped_steps import NoSkipping

_ORDERINGS = (ast.GtE, ast.Gt, ast.LtE, ast.Lt)
_PEEKING = {"locals", "vars", "eval", "exec", "_getframe", "currentframe"}
# These of our own pass `truncated` on, and do nothing else with it.
_PASSING_ON = (step_env.__code__, Labelled.step.__code__, NoSkipping.step.__code__)


class Truncations:
    """Remembers the proofs, by the instructions that they are about.

    Args:
        caller: The code that calls the outermost `step`.
    """

    def __init__(self, caller: CodeType) -> None:
        self._caller = caller
        self._proofs: dict[tuple[int, int, bool], bool] = {}
        self._codes: list[CodeType] = []  # While they live, no other code gets their ids.

    def only_truncates(self, frame: FrameType | None) -> bool:
        """Return whether a true answer to the comparison running in `frame` would only truncate."""
        compares = True
        while frame is not None:
            code = frame.f_code
            if code is self._caller:
                return not compares
            key = id(code), frame.f_lasti, compares
            if key not in self._proofs:
                self._codes.append(code)
                self._proofs[key] = _is_proven(code, frame.f_lasti, compares=compares)
            if not self._proofs[key]:
                return False
            compares = False
            frame = frame.f_back
        return False


def _is_proven(code: CodeType, offset: int, *, compares: bool) -> bool:
    """Return whether a function returns the truncation that an instruction gives, and no more.

    The instruction either `compares`, or calls an inner `step`.
    """
    if code in _PASSING_ON:
        return not compares
    function = _definition(code, "".join(linecache.getlines(code.co_filename)))
    if function is None or not _PEEKING.isdisjoint(code.co_names):
        return False
    line, last_line, column, last_column = next(islice(code.co_positions(), offset // 2, None))
    for statement in _run_at_most_once(function.body):
        if compares:
            node, flag = _comparison_in(statement)
        else:
            node, flag = _inner_step_in(statement)
        if node is None or (node.end_lineno, node.end_col_offset) != (last_line, last_column):
            continue
        if (node.lineno, node.col_offset) != (line, column):
            continue
        if flag is None:
            return True
        is_local = flag in code.co_varnames and flag not in code.co_cellvars
        return is_local and _is_only_returned(flag, function, statement)
    return False


def _run_at_most_once(statements: list[ast.stmt]) -> list[ast.stmt]:
    """Return those that lie in no loop, `try` or `with`. What precedes one never runs after it."""
    found = list(statements)
    for each in statements:
        if isinstance(each, ast.If):
            found += _run_at_most_once(each.body + each.orelse)
    return found


def _comparison_in(statement: ast.stmt) -> tuple[ast.expr | None, str | None]:
    """Return a statement's comparison, and the variable that it sets unless it is returned."""
    flag: str | None
    match statement:
        case ast.If(
            test=node,
            body=[ast.Assign(targets=[ast.Name(id=name)], value=ast.Constant(value=True))],
            orelse=[],
        ):
            flag = name
        case ast.Assign(targets=[ast.Name(id=name)], value=node):
            flag = name
        case ast.Return(value=ast.Tuple(elts=[_, _, _, node, _])):
            flag = None
        case _:
            return None, None
    match node:
        case ast.Compare(ops=[operator]) if isinstance(operator, _ORDERINGS):
            return node, flag
    return None, None


def _inner_step_in(statement: ast.stmt) -> tuple[ast.expr | None, str | None]:
    """Return a statement's call of `step`, and the variable for `truncated` unless it returns."""
    match statement:
        case ast.Return(value=ast.Call(func=ast.Attribute(attr="step")) as call):
            return call, None
        case ast.Assign(
            targets=[ast.Tuple(elts=[_, _, _, ast.Name(id=flag), ast.Name(id=info)])],
            value=ast.Call(func=ast.Attribute(attr="step")) as call,
        ) if info != flag:
            return call, flag
    return None, None


def _is_only_returned(flag: str, function: ast.FunctionDef, statement: ast.stmt) -> bool:
    """Return whether after `statement` every return gives `flag`, and nothing else uses it."""
    end = statement.end_lineno or 0, statement.end_col_offset or 0
    returned = set()
    for node in ast.walk(function):  # A node comes before those inside it.
        if not isinstance(node, ast.Return | ast.Name) or (node.lineno, node.col_offset) < end:
            continue
        match node:
            case ast.Return(value=ast.Tuple(elts=[_, _, _, ast.Name() as name, _])):
                if name.id != flag:
                    return False
                returned.add(name)
            case ast.Return():
                return False
            case ast.Name() if node.id == flag and node not in returned:
                return False
    return True


def _definition(code: CodeType, source: str) -> ast.FunctionDef | None:
    """Return the definition of a function, if `source` still compiles to that very code."""
    tree, codes = _compiled(source)
    if code not in codes:
        return None
    for node in tree:
        first = min([node.lineno, *(each.lineno for each in node.decorator_list)])
        if node.name == code.co_name and first == code.co_firstlineno:
            return node
    return None


@lru_cache(32)
def _compiled(source: str) -> tuple[list[ast.FunctionDef], list[CodeType]]:
    """Return the definitions of a module's functions, and all the code that it compiles to."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
            codes = [compile(tree, "", "exec", dont_inherit=True)]
    except (SyntaxError, ValueError):
        return [], []
    for code in codes:
        codes += [each for each in code.co_consts if isinstance(each, CodeType)]
    return [each for each in ast.walk(tree) if isinstance(each, ast.FunctionDef)], codes
