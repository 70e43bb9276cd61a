"""Where a value goes within one function, whatever that value is.

The value is followed outwards from the expression that gives it. Only the uses that are listed
here are known to be harmless, and any other makes it *matter*.
"""

import ast
import builtins
import logging
import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ruleward._extract.explore.idle.syntax import Source

# Given plain data, these change nothing, and their results depend on nothing else.
_PURE = {
    builtins: {
        *("abs", "all", "any", "bool", "dict", "divmod", "float", "format", "frozenset", "int"),
        *("len", "list", "max", "min", "repr", "round", "set", "sorted", "str", "sum", "tuple"),
    },
    np: {"array", "copy", "count_nonzero", "max", "mean", "median", "min", "std", "sum"},
    math: {"ceil", "exp", "floor", "log", "sqrt"},
}
_READERS = {"copy", "count", "get", "item", "items", "keys", "max", "mean", "min", "sum"}
_READERS |= {"tolist", "values"}
_CHANGERS = {"add", "append", "appendleft", "clear", "discard", "extend", "fill", "insert"}
_CHANGERS |= {"pop", "popleft", "setdefault", "update"}
_CHOOSERS = {"get", "max", "min"}  # Which of their arguments they return depends on the value.
_LOGGING = {"debug", "info", "warning", "error"}
_COMPUTING = (ast.BinOp, ast.UnaryOp, ast.FormattedValue, ast.JoinedStr, ast.Slice)
_DISPLAYS = (ast.Tuple, ast.List, ast.Set, ast.Dict)
_SCOPES = (ast.GeneratorExp, ast.ListComp, ast.SetComp, ast.DictComp)

Path = tuple[str, ...]
"""A local variable and then names of attributes, such as ``("self", "cart", "log")``."""


class MattersError(Exception):
    """The value is used in a way that may affect the step."""


class Part(NamedTuple):
    """The part of an object that depends on the value.

    Attributes:
        keys: With None, all of it. Otherwise it is a dict, and only these entries do.
        last_of: If not 0, that dict is the last item of a tuple so long, as ``info`` is.
    """

    keys: frozenset[str] | None = None
    last_of: int = 0


WHOLE = Part()


class Target(NamedTuple):
    """An attribute that is written to. Its own value is at level 1, and entries of that at 2.

    Attributes:
        path: The attribute.
        changed: The level of the object that is changed in place, or 0.
        stored: The level at which something is stored.
    """

    path: Path
    changed: int
    stored: int


@dataclass
class Use:
    """What a function does with the value. It is harmless if the conditions here hold.

    Attributes:
        targets: Where it is recorded. Each must be idle.
        in_place: Whether it is only the receiver of a change, as in ``self.log.append(x)``.
        unseen: The targets that, with another value, might get an object that this run withholds.
        plain: Attributes that only some values lead to reading. None may be a property.
        dicts: Local variables that it is stored in. Each must be a dict that nothing else holds.
        returned: The parts of the function's result that depend on it.
        lines: The lines that compute with it, and so may raise an error.
    """

    targets: list[Target] = field(default_factory=list)
    in_place: bool = False
    unseen: list[Target] = field(default_factory=list)
    plain: list[Path] = field(default_factory=list)
    dicts: list[str] = field(default_factory=list)
    returned: set[Part] = field(default_factory=set)
    lines: set[int] = field(default_factory=set)


class Flow:
    """Follows a value through a function. Each method raises `MattersError` if it may matter.

    Args:
        source: The function's module.
        function: The function.
        namespace: Its globals.
        local_names: The names of its local variables, and of those of the functions around it.

    Attributes:
        use: What has been found.
    """

    def __init__(
        self, source: Source, function: ast.AST, namespace: dict[str, Any], local_names: set[str]
    ) -> None:
        self.use = Use()
        self._source = source
        self._function = function
        self._globals = namespace
        self._locals = local_names
        self._followed: set[tuple[str, Part]] = set()
        self._chooses = False
        for node in ast.walk(function):
            if isinstance(node, ast.Global | ast.Nonlocal | ast.Yield | ast.YieldFrom):
                raise MattersError
            if isinstance(node, ast.Name) and node.id in ("locals", "eval", "exec"):
                raise MattersError

    def read(self, node: ast.expr) -> None:
        """Follow the value of an attribute from the place where it is read."""
        top = node
        while True:
            parent = self._source.parents[top]
            call = self._method_call(top, {"setdefault"})
            if isinstance(parent, ast.Subscript) and parent.value is top:
                top = parent
            elif call and not isinstance(self._source.parents[call], ast.Expr):
                top = call
            else:
                break
        call = self._method_call(top, _CHANGERS)
        if call and isinstance(self._source.parents[call], ast.Expr):
            self._record(top, changes=True)
        elif isinstance(getattr(top, "ctx", None), ast.Store | ast.Del):
            self._record(top, changes=isinstance(parent, ast.AugAssign))
        else:
            self.follow(node, WHOLE)
            return
        self.use.in_place = True

    def follow(self, node: ast.AST, part: Part) -> None:
        """Follow the value from an expression, of which `part` depends on it."""
        parent = self._source.parents[node]
        if isinstance(parent, ast.Expr):
            return
        if isinstance(parent, ast.Return | ast.Lambda):
            self.use.returned.add(part)
        elif isinstance(parent, ast.Assign):
            for target in parent.targets:
                self._assign(target, part)
            if len(parent.targets) > 1:
                raise MattersError
        elif isinstance(parent, ast.AnnAssign):
            self._assign(parent.target, part)
        elif not self._is_passed_on(node, parent, part):
            self._compute(node, parent)
        if self._chooses:
            self.use.unseen = list({*self.use.unseen, *self.use.targets})

    def follow_local(self, name: str, part: Part) -> None:
        """Follow every read of a local variable, before or after the place that sets it."""
        if (name, part) in self._followed:
            return
        self._followed.add((name, part))
        for node in ast.walk(self._function):
            if not isinstance(node, ast.Name) or node.id != name:
                continue
            if isinstance(self._source.parents[node], ast.AugAssign) and not _is_read(node):
                raise MattersError
            if _is_read(node):
                if function_around(self._source, node) is not self._function:
                    raise MattersError
                self.follow(node, part)

    def _is_passed_on(self, node: ast.AST, parent: ast.AST, part: Part) -> bool:
        """Follow the uses of a dict or a step's result that keep its parts apart."""
        if isinstance(parent, ast.Dict) and node in parent.values:
            key = parent.keys[parent.values.index(node)]
            name = _text(key)
            if name is not None:
                self.follow(parent, Part(frozenset([name])))
                return True
            if key is None and part.keys and not part.last_of:
                self.follow(parent, part)
                return True
        if part.keys is None or part.last_of:
            return False
        if isinstance(parent, ast.Tuple) and parent.elts[-1] is node:
            if any(isinstance(each, ast.Starred) for each in parent.elts):
                raise MattersError
            self.follow(parent, Part(part.keys, len(parent.elts)))
            return True
        name = None
        call = self._method_call(node, {"get"})
        if isinstance(parent, ast.Subscript) and parent.value is node:
            if isinstance(self._source.parents[parent], ast.Assign) and not _is_read(parent):
                return True
            name = _text(parent.slice)
        elif call and call.args:
            name = _text(call.args[0])
        return name is not None and name not in part.keys

    def _compute(self, node: ast.AST, parent: ast.AST) -> None:
        """Follow a use of the whole value."""
        self._note_lines(node)
        if isinstance(parent, _COMPUTING + _DISPLAYS):
            self.follow(parent, WHOLE)
        elif isinstance(parent, ast.Compare):
            # A search uses up an iterator, and a chain of comparisons may stop early.
            searches = isinstance(parent.ops[0], ast.In | ast.NotIn) and parent.left is node
            if len(parent.ops) > 1 or (searches and not _is_literal(parent.comparators[0])):
                raise MattersError
            self.follow(parent, WHOLE)
        elif isinstance(parent, ast.BoolOp | ast.IfExp):
            self._require_pure(parent)
            self._chooses = True
            self.follow(parent, WHOLE)
        elif isinstance(parent, ast.Subscript):
            if parent.value is not node:  # A look-up may add the key, as a `defaultdict` does.
                self._record(parent, changes=not _is_read(parent))
            elif not _is_read(parent):
                raise MattersError
            if _is_read(parent):
                self.follow(parent, WHOLE)
        elif isinstance(parent, ast.Attribute):
            self._read_by_method(node)
        elif isinstance(parent, ast.Call) and node in parent.args:
            self._pass_to(parent)
        elif isinstance(parent, ast.keyword) and parent.arg:
            call = self._source.parents[parent]
            if not isinstance(call, ast.Call) or self._pure_name(call) != "dict":
                raise MattersError
            self.follow(call, Part(frozenset([parent.arg])))
        elif isinstance(parent, ast.AugAssign):
            self._record(parent.target, changes=True)
        elif isinstance(parent, ast.If | ast.While):
            for statement in (*parent.body, *parent.orelse):
                self._require_recording(statement)
        else:
            raise MattersError

    def _read_by_method(self, node: ast.AST) -> None:
        call = self._method_call(node, _READERS)
        if call is None or not _is_reader(call):
            raise MattersError
        self._chooses |= _method(call) in _CHOOSERS
        self.follow(call, WHOLE)

    def _pass_to(self, call: ast.Call) -> None:
        name = self._pure_name(call)
        if name:
            self._chooses |= name in _CHOOSERS
            self.follow(call, WHOLE)
        elif not isinstance(self._source.parents[call], ast.Expr):
            raise MattersError
        elif isinstance(call.func, ast.Attribute) and call.func.attr in _CHANGERS:
            self._record(call.func.value, changes=True)
        elif not self._is_printing(call):
            raise MattersError

    def _assign(self, target: ast.expr, part: Part) -> None:
        if isinstance(target, ast.Name):
            self.follow_local(target.id, part)
        elif isinstance(target, ast.Tuple):
            starred = any(isinstance(each, ast.Starred) for each in target.elts)
            if starred or len(target.elts) != part.last_of:
                raise MattersError
            self._assign(target.elts[-1], Part(part.keys))
        elif isinstance(target, ast.Subscript) and isinstance(target.value, ast.Name):
            key = _text(target.slice)
            if key is None:
                raise MattersError
            self._require_one_value(target.value.id)
            self.use.dicts.append(target.value.id)
            self.follow_local(target.value.id, Part(frozenset([key])))
        else:
            self._record(target, changes=False)

    def _record(self, node: ast.expr, *, changes: bool) -> Target:
        """Note an attribute or an entry of one that is assigned to, or that `changes` in place."""
        self._note_lines(node)
        level = 1
        while not isinstance(node, ast.Attribute):
            if isinstance(node, ast.Subscript):
                node = node.value
            elif isinstance(node, ast.Call) and _method(node) == "setdefault":
                node = node.func.value  # type: ignore[attr-defined]
            else:
                raise MattersError
            level += 1
        if changes:
            level += 1
        target = Target(self._path(node), level - 1, level)
        self.use.targets.append(target)
        return target

    def _require_recording(self, statement: ast.stmt) -> None:
        """Require that a statement, which only some values lead to, does nothing but record."""
        if isinstance(statement, ast.Pass):
            return
        if isinstance(statement, ast.If):
            self._require_pure(statement.test)
            for each in (*statement.body, *statement.orelse):
                self._require_recording(each)
            return
        call = getattr(statement, "value", None)
        if isinstance(statement, ast.Assign) and len(statement.targets) == 1:
            place = statement.targets[0]
            values = [statement.value]
        elif isinstance(statement, ast.AugAssign):
            place = statement.target
            values = [statement.value]
        elif isinstance(statement, ast.Expr) and isinstance(call, ast.Call) and not call.keywords:
            values = call.args
            if self._is_printing(call):
                for value in values:
                    self._require_pure(value)
                return
            if not isinstance(call.func, ast.Attribute) or call.func.attr not in _CHANGERS:
                raise MattersError
            if call.func.attr in ("extend", "update"):  # They would use up an iterator.
                raise MattersError
            place = call.func.value
        else:
            raise MattersError
        for value in (place, *values):
            self._require_pure(value)
        target = self._record(place, changes=not isinstance(statement, ast.Assign))
        if not all(map(_is_literal, values)):
            self.use.unseen.append(target)

    def _require_pure(self, node: ast.AST) -> None:
        """Require that it makes no difference whether an expression is evaluated."""
        children: list[ast.AST] = [
            each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr)
        ]
        if isinstance(node, ast.Attribute):
            self.use.plain.append(self._path(node))
            return
        if isinstance(node, ast.Call):
            if not self._pure_name(node) or node.keywords:
                raise MattersError
            children = list(node.args)
        elif isinstance(node, ast.Subscript):
            self._record(node, changes=False)
        elif not isinstance(node, _COMPUTING + _DISPLAYS):
            simple = ast.Name, ast.Constant, ast.Compare, ast.BoolOp, ast.IfExp
            if not isinstance(node, simple):
                raise MattersError
        for child in children:
            self._require_pure(child)

    def _path(self, node: ast.expr) -> Path:
        if isinstance(node, ast.Attribute):
            return (*self._path(node.value), node.attr)
        if not isinstance(node, ast.Name):
            raise MattersError
        self._require_one_value(node.id)
        return (node.id,)

    def _require_one_value(self, name: str) -> None:
        """Require that a local variable keeps the value that it has when the frame is looked at."""
        settings = 0
        for node in ast.walk(self._function):
            if isinstance(node, ast.arg) and node.arg == name:
                settings += 1
            elif isinstance(node, ast.Name) and node.id == name and not _is_read(node):
                settings += 1
                if any(isinstance(e, ast.For | ast.While) for e in self._source.ancestors(node)):
                    raise MattersError
        if settings > 1:
            raise MattersError

    def _method_call(self, node: ast.AST, names: set[str]) -> ast.Call | None:
        """Return the call of a method of `node`, if it has one of these `names`."""
        parent = self._source.parents[node]
        if isinstance(parent, ast.Attribute) and parent.attr in names:
            call = self._source.parents[parent]
            if isinstance(call, ast.Call) and call.func is parent:
                return call
        return None

    def _pure_name(self, call: ast.Call) -> str | None:
        """Return the name of the function that is called, if it is one of the `_PURE`."""
        function = call.func
        if isinstance(function, ast.Name) and self._is_built_in(function.id):
            if function.id in _PURE[builtins] and (function.id == "dict" or not call.keywords):
                return function.id
        # NumPy's further arguments include an array to write to.
        elif isinstance(function, ast.Attribute) and len(call.args) == 1 and not call.keywords:
            module = self._global(function.value)
            if (module is np or module is math) and function.attr in _PURE[module]:
                return function.attr
        return None

    def _is_printing(self, call: ast.Call) -> bool:
        function = call.func
        if any(each.arg not in ("sep", "end", "flush") for each in call.keywords):
            return False
        if isinstance(function, ast.Attribute) and function.attr in _LOGGING:
            logger = self._global(function.value)
            return logger is logging or isinstance(logger, logging.Logger)
        return (
            isinstance(function, ast.Name) and function.id == "print" and self._is_built_in("print")
        )

    def _is_built_in(self, name: str) -> bool:
        if name in self._locals:
            return False
        if name not in self._globals:
            return True
        # Exploring puts its own versions of a few there.
        return str(getattr(self._globals[name], "__module__", "")).startswith("ruleward.")

    def _global(self, node: ast.expr) -> object:
        if isinstance(node, ast.Name) and node.id not in self._locals:
            return self._globals.get(node.id)
        return None

    def _note_lines(self, node: ast.AST) -> None:
        for each in self._source.ancestors(node):
            if isinstance(each, ast.stmt):
                last = getattr(each, "test", each).end_lineno or each.lineno
                self.use.lines.update(range(each.lineno, last + 1))
                return


def function_around(source: Source, node: ast.AST) -> ast.AST | None:
    """Return the function or lambda whose own code a node is. A comprehension has none."""
    for each in source.ancestors(node):
        if isinstance(each, _SCOPES):
            return None
        if isinstance(each, ast.FunctionDef | ast.Lambda):
            return each
    return None


def _is_read(node: ast.Name | ast.Subscript) -> bool:
    return isinstance(node.ctx, ast.Load)


def _is_reader(call: ast.Call) -> bool:
    """Return whether a call of one of the `_READERS` is given no array to write to."""
    return not call.keywords and (len(call.args) <= 1 or _method(call) == "get")


def _method(call: ast.Call) -> str | None:
    return getattr(call.func, "attr", None)


def _text(node: ast.AST | None) -> str | None:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value
    return None


def _is_literal(node: ast.expr) -> bool:
    try:
        ast.literal_eval(node)
    except (ValueError, TypeError):
        return False
    return True
