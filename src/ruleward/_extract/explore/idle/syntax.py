"""The syntax tree of running code."""

import ast
import linecache
import warnings
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from types import CodeType, FrameType


class Source:
    """The text of a module, parsed.

    Attributes:
        parents: The node that holds each node.
    """

    def __init__(self, text: str) -> None:
        with warnings.catch_warnings(action="ignore"):  # Importing it has already shown them.
            tree = ast.parse(text)
            self._codes = list(_nested(compile(tree, "", "exec", dont_inherit=True)))
        self.parents = {
            child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)
        }
        self._ending: dict[tuple[int | None, int | None], list[ast.expr]] = {}
        for node in self.parents:
            if isinstance(node, ast.Attribute | ast.Call):
                self._ending.setdefault((node.end_lineno, node.end_col_offset), []).append(node)

    def compiles_to(self, code: CodeType) -> bool:
        """Return whether `code` comes from this text. A file may be edited after it is imported."""
        return any(_essence(each) == _essence(code) for each in self._codes)

    def running(self, frame: FrameType) -> ast.expr | None:
        """Return the attribute that a frame is reading or the call that it is making, if any."""
        position = next(islice(frame.f_code.co_positions(), frame.f_lasti // 2, None))
        line, end_line, column, end_column = position
        for node in self._ending.get((end_line, end_column), []):
            # Where a chain of attributes spans lines, Python starts the position at the last name.
            if node.col_offset == column or node.lineno < (line or 0):
                return node
        return None

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        """Yield the nodes around a node, up to and with its function, lambda or class."""
        while node in self.parents:
            node = self.parents[node]
            yield node
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | ast.ClassDef):
                return

    def definition(self, code: CodeType) -> ast.FunctionDef | ast.Lambda | None:
        """Return the function that `code` is, unless another begins on the same line."""
        found = [
            node
            for node in self.parents
            if isinstance(node, ast.FunctionDef | ast.Lambda) and node.lineno == code.co_firstlineno
        ]
        if len(found) != 1 or getattr(found[0], "name", "<lambda>") != code.co_name:
            return None
        return found[0]


def source_of(code: CodeType) -> Source | None:
    """Return the module that `code` was compiled from, or None if its text cannot be had."""
    source = _parsed("".join(linecache.getlines(code.co_filename)))
    if source is None or not source.compiles_to(code):
        return None
    return source


@lru_cache(32)
def _parsed(text: str) -> Source | None:
    try:
        return Source(text)
    except (SyntaxError, ValueError):
        return None


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _essence(code: CodeType) -> tuple[object, ...]:
    texts = [each for each in code.co_consts if type(each) is str]
    return code.co_firstlineno, code.co_name, code.co_code, code.co_names, code.co_varnames, texts
