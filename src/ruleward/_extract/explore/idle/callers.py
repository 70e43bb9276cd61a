"""Following a value that has been read out through the calls that are running."""

import ast
from collections.abc import Iterator
from types import CodeType, FrameType, FunctionType

from ruleward._extract.explore.idle.recording import Flow, MattersError, Part, Use, function_around
from ruleward._extract.explore.idle.syntax import Source, source_of
from ruleward._extract.gym.conventions import reset_env, step_env
from ruleward._extract.gym.labelled import Labelled
from ruleward._extract.gym.skipped_steps import NoSkipping, _Counter

_PASSING = {each.__code__ for each in (step_env, reset_env, NoSkipping.step, NoSkipping.reset)}
_PASSING.add(_Counter.__call__.__code__)
_LABELLING = {Labelled.step.__code__, Labelled.reset.__code__}


class Callers:
    """Works out what running code will do with a value, once for each place in that code."""

    def __init__(self) -> None:
        self._uses: dict[tuple[object, ...], Use] = {}
        self._nodes: dict[tuple[CodeType, int], tuple[Source, ast.expr]] = {}
        self._guarded: dict[tuple[CodeType, int], bool] = {}

    def uses(self, frame: FrameType, name: str, top: CodeType) -> Iterator[tuple[FrameType, Use]]:
        """Yield each frame that gets the attribute which `frame` is reading, with its use of it.

        Args:
            frame: The one that reads.
            name: The attribute's name.
            top: The code that has called the environment, and looks at no ``info`` but the labels.

        Raises:
            MattersError: It may affect the step.
        """
        node = self._running(frame)[1]
        if not isinstance(node, ast.Attribute) or not _is_named(node, name):
            raise MattersError
        use = self._use(frame, None)
        yield frame, use
        parts = use.returned
        may_fail = bool(use.lines)
        while True:
            # Another value might raise an error, and catching that would be a way to read it.
            if may_fail and self._is_guarded(frame):
                raise MattersError
            callee = frame.f_code
            if frame.f_back is None:
                raise MattersError
            frame = frame.f_back
            if frame.f_code is top:
                break
            if frame.f_code in _PASSING:
                continue
            if frame.f_code in _LABELLING:
                for part in parts:
                    self._check_label_function(frame.f_locals["self"], part)
                continue
            returned = set[Part]()
            for part in parts:
                self._require_direct_call(frame, callee)
                use = self._use(frame, part)
                yield frame, use
                returned |= use.returned
                may_fail |= bool(use.lines)
            parts = returned
        if not all(map(_is_unlabelled_info, parts)):
            raise MattersError

    def _running(self, frame: FrameType) -> tuple[Source, ast.expr]:
        """Return the attribute that a frame is reading, or the call that it is making."""
        key = frame.f_code, frame.f_lasti
        if key not in self._nodes:
            source = source_of(frame.f_code)
            if source is None:
                raise MattersError
            node = source.running(frame)
            if node is None:
                raise MattersError
            self._nodes[key] = source, node
        return self._nodes[key]

    def _require_direct_call(self, frame: FrameType, callee: CodeType) -> None:
        """Require that no function in C, such as `map`, stands between a frame and its callee."""
        node = self._running(frame)[1]
        if not isinstance(node, ast.Call):
            raise MattersError
        name = callee.co_name
        if callee is _Counter.__call__.__code__:
            name = "step"
        if _is_named(node.func, name):
            return
        if isinstance(node.func, ast.Attribute) and isinstance(node.func.value, ast.Name):
            holder = frame.f_locals.get(node.func.value.id)
            function = getattr(holder, "__dict__", {}).get(node.func.attr)
            if isinstance(function, FunctionType) and function.__code__ is callee:
                return
        raise MattersError

    def _use(self, frame: FrameType, part: Part | None) -> Use:
        """Follow the attribute that is being read; or a `part` of the running call's result."""
        key = frame.f_code, frame.f_lasti, part
        if key in self._uses:
            return self._uses[key]
        source, node = self._running(frame)
        function = function_around(source, node)
        if function is None:
            raise MattersError
        flow = Flow(source, function, frame.f_globals, _local_names(frame.f_code))
        if part is None:
            flow.read(node)
        else:
            flow.follow(node, part)
        self._uses[key] = flow.use
        return flow.use

    def _is_guarded(self, frame: FrameType) -> bool:
        """Return whether a frame of the user's is inside a ``try`` or a ``with``."""
        code = frame.f_code
        if not code.co_exceptiontable or frame.f_globals["__name__"].startswith("ruleward."):
            return False
        key = code, frame.f_lasti
        if key not in self._guarded:
            source, node = self._running(frame)
            guards = ast.Try, ast.TryStar, ast.With
            self._guarded[key] = any(isinstance(each, guards) for each in source.ancestors(node))
        return self._guarded[key]

    def _check_label_function(self, layer: Labelled, part: Part) -> None:
        """Require that a label function does not read that part of a step's result."""
        if not _is_unlabelled_info(part):
            raise MattersError
        labeller = layer.labeller
        if labeller is None or not labeller.takes_info or (id(labeller), part) in self._uses:
            return
        function = getattr(labeller.function, "__func__", labeller.function)
        if not isinstance(function, FunctionType) or hasattr(function, "__wrapped__"):
            raise MattersError
        source = source_of(function.__code__)
        if source is None:
            raise MattersError
        definition = source.definition(function.__code__)
        if definition is None:
            raise MattersError
        flow = Flow(source, definition, function.__globals__, _local_names(function.__code__))
        flow.follow_local("info", Part(part.keys))
        if flow.use != Use():
            raise MattersError
        self._uses[id(labeller), part] = flow.use


def _is_unlabelled_info(part: Part) -> bool:
    return bool(part.last_of) and part.keys is not None and "labels" not in part.keys


def _local_names(code: CodeType) -> set[str]:
    return {*code.co_varnames, *code.co_cellvars, *code.co_freevars}


def _is_named(node: ast.expr, name: str) -> bool:
    """Return whether a node ends in `name`. Python puts the class's name before a private one."""
    written = getattr(node, "attr", None) or getattr(node, "id", "")
    return written == name or (written.startswith("__") and name.endswith(written))
