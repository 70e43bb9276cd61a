"""Reward machines with any number of counters."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

from ruleward._files import PathLike
from ruleward._logic.formula import Formula
from ruleward._logic.labels import Labels
from ruleward._logic.parser import parse_formula
from ruleward._logic.translation import task_of
from ruleward._machines import building, importing
from ruleward._machines.building import DONE, FAIL, State, To
from ruleward._machines.edges import Counters, DiagramEdges, Edge, Edges


class RewardMachine:
    """A task: a finite machine that reads one label set a step and pays rewards.

    Args:
        edges: ``{state: {guard: target}}``. A target is a state, `DONE`, `FAIL` or a `To`. Edges
            are tried in order; with no match the machine stays and pays 0.
        initial: The state in which every episode starts.
        counters: The starting value of each counter.

    >>> machine = RewardMachine({0: {"key": 1}, 1: {"door": To(DONE, reward=1)}})
    >>> machine.states, sorted(machine.propositions)
    ((0, 1), ['door', 'key'])
    """

    _states: tuple[State, ...]
    _start: int
    _counters: Counters
    _edges: Edges
    _propositions: Labels
    _formula: str | None = None

    def __init__(
        self,
        edges: Mapping[Any, Mapping[str | Formula, State | To]],
        initial: State = 0,
        counters: Sequence[int] = (),
    ) -> None:
        self._assemble(*building.from_mapping(edges), initial, counters)

    def _assemble(
        self,
        states: Sequence[State],
        written: Sequence[building.Written],
        initial: State,
        counters: Sequence[int],
    ) -> None:
        self._counters = building.counter_values("counters", counters)
        self._states = building.checked_states(states)
        self._start = building.index_of(initial, self._states, "The initial state")
        self._edges = building.checked_edges(self._states, written, len(self._counters))
        named = (edge.formula.propositions for _, edge in self._all_edges())
        self._propositions = frozenset().union(*named)

    @classmethod
    def _of(cls, draft: building.Draft) -> "RewardMachine":
        machine = cls.__new__(cls)
        machine._assemble(*draft)
        return machine

    @classmethod
    def from_formula(cls, text: str) -> "RewardMachine":
        """Return the smallest machine for a formula of LTL on finite traces.

        It pays 1 at the first step at which the trace so far satisfies the formula, and fails once
        no continuation could.

        >>> len(RewardMachine.from_formula("F(key & F door)").states)
        2
        """
        diagram = task_of(formula := parse_formula(text))
        machine = cls.__new__(cls)
        machine._states, machine._start, machine._counters = tuple(range(len(diagram.roots))), 0, ()
        machine._edges, machine._propositions = (
            DiagramEdges(diagram, task=True),
            formula.propositions,
        )
        machine._formula = text.strip()
        return machine

    @classmethod
    def from_tables(
        cls,
        states: Mapping[Any, Mapping[str, State]],
        rewards: Mapping[Any, Mapping[str, Any]],
        updates: Mapping[Any, Mapping[str, Sequence[int]]] | None = None,
        *,
        initial: State = 0,
        counters: Sequence[int] = (),
        success: bool | Collection[Any] | None = None,
    ) -> "RewardMachine":
        """Build a machine from PyCRM's three tables, each ``{state: {guard: entry}}``.

        There, -1 only says "ended". Such an edge leads to DONE if it pays more than 0 and to FAIL
        otherwise, unless `success` lists the endings that succeed, as guards or as
        ``(state, guard)`` pairs, or is True or False for all of them.
        """
        written = importing.from_tables(states, rewards, updates, success)
        return cls._of(building.Draft(list(states), written, initial, counters))

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        rename: Mapping[str, str] | None = None,
        success: bool | Collection[Any] | None = None,
    ) -> "RewardMachine":
        """Read a machine file: our TOML form, or the form of Toro Icarte et al.

        `rename` maps the file's propositions to the world's. In the second form, `success` may list
        the final states that mean success; otherwise those are the edges that pay more than 0.
        """
        from ruleward._machines import files

        return files.load(path, cls._of, rename, success)

    def save(self, path: PathLike) -> None:
        """Write the machine as TOML. A machine with reward functions is refused."""
        from ruleward._machines import files

        written = [(self._states[source], edge) for source, edge in self._all_edges()]
        files.save(path, self._names, written, self.initial, self._counters)

    def to_dot(self) -> str:
        """Return the diagram in Graphviz's DOT language."""
        from ruleward._report.dot import dot_text

        return dot_text(self)

    @property
    def states(self) -> tuple[State, ...]:
        """The states in the order declared, without DONE and FAIL."""
        return self._states

    @property
    def initial(self) -> State:
        """The state in which every episode starts."""
        return self._states[self._start]

    @property
    def counters(self) -> Counters:
        """The starting value of each counter."""
        return self._counters

    @property
    def propositions(self) -> Labels:
        """The names that the machine reads."""
        return self._propositions

    @cached_property
    def _names(self) -> tuple[State, ...]:
        """The state that each index in an observation stands for."""
        return (*self._states, DONE, FAIL)

    def _all_edges(self) -> list[tuple[int, Edge]]:
        sources = range(len(self._states))
        return [(source, edge) for source in sources for edge in self._edges.leaving(source)]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, RewardMachine) or self._outline() != other._outline():
            return False
        return self._edges == other._edges or self._all_edges() == other._all_edges()

    def __hash__(self) -> int:
        return hash(self._outline())

    def _outline(self) -> tuple[object, ...]:
        return self._states, self._start, self._counters

    def __deepcopy__(self, memo: object) -> "RewardMachine":
        return self

    def _repr_svg_(self) -> str | None:
        from ruleward._report.notebook import svg_of

        return svg_of(self)

    def __repr__(self) -> str:
        source = f" for {self._formula}" if self._formula else ""
        return f"<RewardMachine{source}: {len(self._states)} states, counters={self._counters}>"
