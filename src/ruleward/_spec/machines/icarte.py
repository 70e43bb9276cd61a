"""The machine files of Toro Icarte et al. (2022). They are parsed, never evaluated."""

import ast
import re
from collections.abc import Callable
from typing import TypeVar

from ruleward import _arguments
from ruleward._errors import InputError
from ruleward._files import located
from ruleward._spec.logic.boolean import with_space
from ruleward._spec.logic.formula import TRUE, Formula, join
from ruleward._spec.logic.parser import Guard
from ruleward._spec.machines.building import (
    FAIL,
    Draft,
    DraftEdge,
    State,
    To,
    as_guard,
    checked_states,
)
from ruleward._spec.machines.importing import Success, resolve_endings

_EDGE = "(0,1,'f&!n',ConstantRewardFunction(0))"
_ENDED = -1  # The authors' own number for "ended", whether or not a file lists it as final.

Part = TypeVar("Part")


def _lines(text: str) -> list[tuple[int, str]]:
    stripped = (line.partition("#")[0].strip() for line in text.split("\n"))
    return [(number, line) for number, line in enumerate(stripped, 1) if line]


def is_icarte(text: str) -> bool:
    """Return whether `text` starts with a bare number, as no TOML document does."""
    return any(re.fullmatch(r"-?\d+", line) for _, line in _lines(text)[:1])


def draft_of(text: str, success: Success) -> Draft:
    """Return the machine. In these files, a step that matches no edge is failure."""
    lines = _lines(text)
    if len(lines) < 3:
        raise InputError(
            f"expected a start state, a list of final states, then edges like {_EDGE}."
        )
    initial = _read(_state, "a state", *lines[0])
    finals = [*_read(_finals, "a list of final states, like [1] or []", *lines[1]), _ENDED]
    edges = [_read(_edge, f"an edge like {_EDGE}", *line) for line in lines[2:]]
    edges = [edge for edge in edges if edge.source not in finals]
    named = [initial, *(state for edge in edges for state in (edge.source, edge.to.state))]
    if initial in finals:
        raise InputError(f"the start state {initial} is final, so there is nothing to do.")
    states: list[State] = [*sorted({s for s in named if isinstance(s, int)} - set(finals))]
    guards: dict[State, list[Formula]] = {state: [] for state in checked_states(states)}
    for edge in edges:
        guards[edge.source].append(as_guard(edge.guard).formula)
    partial = with_space(
        lambda space: [s for s in states if not space.of(join("|", guards[s])).valid()]
    )
    otherwise = [DraftEdge(state, Guard(TRUE, None), To(FAIL)) for state in partial]
    return Draft(states, resolve_endings(edges, finals, success) + otherwise, initial, ())


def _read(read: Callable[[ast.expr], Part], wanted: str, number: int, line: str) -> Part:
    with located(f"line {number}"):
        try:
            return read(ast.parse(line, mode="eval").body)
        except InputError:
            raise
        except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
            raise InputError(f"expected {wanted}, not {line[:80]!r}.") from None


def _state(node: ast.expr) -> int:
    return _arguments.integer("A state", ast.literal_eval(node), _ENDED)


def _finals(node: ast.expr) -> list[int]:
    if not isinstance(node, ast.List):
        raise ValueError
    return [_state(each) for each in node.elts]


def _edge(node: ast.expr) -> DraftEdge:
    match node:
        case ast.Tuple(
            [source, target, ast.Constant(str(guard)), ast.Call(ast.Name(kind), paid, [])]
        ):
            if kind.casefold() != "constantrewardfunction" or len(paid) != 1:
                raise InputError(f"only ConstantRewardFunction(number) can be read, not {kind}.")
            if as_guard(guard).tests is not None or not guard.strip():
                raise ValueError
            reward = _arguments.number("The reward", ast.literal_eval(paid[0]))
            return DraftEdge(_state(source), guard, To(_state(target), reward))
    raise ValueError
