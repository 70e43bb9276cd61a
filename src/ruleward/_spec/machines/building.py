"""Checking a machine as the user wrote it, and turning it into edges."""

import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from numbers import Integral
from typing import Any, NamedTuple

from ruleward import _arguments
from ruleward._errors import InputError, suggestion
from ruleward._files import located
from ruleward._limits import limits
from ruleward._spec.logic.boolean import Space, with_space
from ruleward._spec.logic.formula import Formula
from ruleward._spec.logic.parser import Guard, parse_guard
from ruleward._spec.machines.edges import Counters, Edge, EdgeList, Effect, Reward

State = int | str | Enum
DONE = -1
FAIL = -2

_LARGEST_COUNT = 2**31  # Leaves a 64-bit counter room for billions of additions.


@dataclass(frozen=True)
class To:
    """The target of an edge, with what taking the edge does.

    Args:
        state: The next state, `DONE` or `FAIL`.
        reward: A number, or ``f(obs, action, next_obs)`` on the world's own observations.
        add: What to add to each counter; empty for nothing.
        reset: The indices of the counters to set to zero, before adding.

    >>> To(DONE, reward=1, add=(-1,))
    To(state=-1, reward=1, add=(-1,), reset=())
    """

    state: State
    reward: Reward = 0.0
    add: Sequence[int] = ()
    reset: Sequence[int] = ()


class DraftEdge(NamedTuple):
    """An edge before it is checked."""

    source: State
    guard: str | Formula | Guard
    to: To


class Draft(NamedTuple):
    """A machine before it is checked."""

    states: Sequence[State]
    edges: Sequence[DraftEdge]
    initial: State
    counters: Sequence[int]


def from_mapping(edges: object) -> tuple[list[State], list[DraftEdge]]:
    """Return the states and edges of ``{state: {guard: target}}``."""
    if not isinstance(edges, Mapping):
        raise InputError(f"A machine is {{state: {{guard: target}}}}, not {edges!r}.")
    written = []
    for source, row in edges.items():
        if not isinstance(row, Mapping):
            raise InputError(f"State {source!r}: expected {{guard: target}}, not {row!r}.")
        for guard, to in row.items():
            written.append(DraftEdge(source, guard, to if isinstance(to, To) else To(to)))
    return list(edges), written


def state_name(state: object) -> State:
    """Return a state as a plain int, a string or an Enum member."""
    if isinstance(state, str | Enum):
        return state
    if isinstance(state, bool) or not isinstance(state, Integral):
        raise InputError(f"A state is a whole number or a string, not {state!r}.")
    return int(state)


def checked_states(states: Iterable[object]) -> tuple[State, ...]:
    """Return the declared states, if there are some and they are distinct."""
    names = tuple(map(state_name, states))
    if not names:
        raise InputError("A machine needs at least one state.")
    if len(names) > limits.automaton_states:
        raise limits.error("automaton_states", f"The machine has {len(names):,} states")
    if len(set(names)) < len(names):
        twice = Counter(names).most_common(1)[0][0]
        raise InputError(f"The state {twice!r} is declared twice.")
    return names


def index_of(state: object, states: Sequence[State] | dict[State, int], role: str) -> int:
    """Return the position of a declared state."""
    name = state_name(state)
    if name not in states:
        hint = suggestion(name, states) if isinstance(name, str) else ""
        raise InputError(f"{role} {name!r} is not among the declared states.{hint}")
    if isinstance(states, dict):
        return states[name]
    return states.index(name)


def counter_values(name: str, values: object, low: int = 0) -> Counters:
    """Return one whole number for each counter."""
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise InputError(f"{name} must be a tuple of whole numbers, like (1,), not {values!r}.")
    return tuple(_arguments.integer(f"Each of {name}", v, low, _LARGEST_COUNT) for v in values)


def as_guard(guard: str | Formula | Guard) -> Guard:
    """Return a guard given as text or built from `Atom`."""
    if isinstance(guard, Guard):
        return guard
    if isinstance(guard, Formula):
        return Guard(guard, None)
    return parse_guard(guard)


def checked_edges(states: Sequence[State], written: Iterable[DraftEdge], counters: int) -> EdgeList:
    """Return the edges by source, and warn of any that can never be taken."""
    if DONE in states or FAIL in states:
        raise InputError("DONE (-1) and FAIL (-2) end the episode, so no edges leave them.")
    sources = {state: index for index, state in enumerate(states)}
    targets = {**sources, DONE: len(states), FAIL: len(states) + 1}
    rows: list[list[Edge]] = [[] for _ in states]
    for source, guard, to in written:
        shown = guard.formula if isinstance(guard, Guard) else guard
        with located(f"State {source!r}, edge {str(shown)[:80]!r}"):
            row = rows[index_of(source, sources, "The source")]
            row.append(_edge(as_guard(guard), to, targets, counters))
    for source, edge in with_space(lambda space: _shadowed(space, rows)):
        warnings.warn(
            f"State {states[source]!r}, edge {edge.guard!r} can never be taken: "
            "it cannot hold, or the edges before it match whenever it does.",
            stacklevel=4,
        )
    return EdgeList(tuple(map(tuple, rows)))


def _edge(guard: Guard, to: To, targets: dict[State, int], counters: int) -> Edge:
    tests = ("-",) * counters if guard.tests is None else guard.tests
    add = counter_values("add", to.add, -_LARGEST_COUNT) or (0,) * counters
    reset = tuple(sorted(set(counter_values("reset", to.reset))))
    has = f"but the machine has {counters} (counters= gives their starting values)"
    if len(tests) != counters:
        raise InputError(f"it tests {len(tests)} counters, {has}.")
    if len(add) != counters:
        raise InputError(f"it adds to {len(add)} counters, {has}.")
    if reset and reset[-1] >= counters:
        raise InputError(f"it resets the counter of index {reset[-1]}, {has}.")
    for index, change in enumerate(add):
        if change < 0 and (tests[index] == "Z" or index in reset):
            raise InputError(f"it would always make counter {index} negative.")
    reward: Any = to.reward
    if not callable(reward):
        reward = _arguments.number("reward", reward)
    target = index_of(to.state, targets, "The target")
    return Edge(guard.formula, tests, Effect(target, reward, add, reset))


def _shadowed(space: Space, rows: Sequence[Sequence[Edge]]) -> list[tuple[int, Edge]]:
    """Return the edges, with their sources, whose guards imply those of earlier edges."""
    shadowed = []
    for source, row in enumerate(rows):
        earlier = space.false
        for edge in row:
            matches = space.of(edge.formula)
            # The variable whose key is a counter's index means "that counter is zero".
            for index, test in enumerate(edge.tests):
                if test != "-":
                    if test == "Z":
                        matches &= space.variable(index)
                    else:
                        matches &= ~space.variable(index)
            if not space.possible(matches & ~earlier).satisfiable():
                shadowed.append((source, edge))
            earlier |= matches
    return shadowed
