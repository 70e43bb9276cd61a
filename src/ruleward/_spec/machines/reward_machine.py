"""Reward machines with any number of counters."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from ruleward._display import Drawable
from ruleward._errors import InputError
from ruleward._files import PathLike, write_atomically
from ruleward._spec.logic.formula import Formula
from ruleward._spec.logic.labels import Labels, as_labels
from ruleward._spec.logic.ltl_to_dfa import task_of
from ruleward._spec.logic.misreading import read_formula
from ruleward._spec.logic.recurrence import never_ends
from ruleward._spec.machines import building, importing
from ruleward._spec.machines.automaton import Automaton
from ruleward._spec.machines.building import DONE, FAIL, State, To
from ruleward._spec.machines.dot import dot_text
from ruleward._spec.machines.edges import Counters, DiagramEdges, Reward


class RewardMachine(Drawable):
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

    def __init__(
        self,
        edges: Mapping[Any, Mapping[str | Formula, State | To]],
        initial: State = 0,
        counters: Sequence[int] = (),
    ) -> None:
        self.automaton = _checked(building.Draft(*building.from_mapping(edges), initial, counters))

    @classmethod
    def from_formula(cls, text: str) -> "RewardMachine":
        """Return the smallest machine for a formula of LTL on finite traces.

        It pays 1 at the first step at which the trace so far satisfies the formula, and fails once
        no continuation could.

        Args:
            text: The formula. One that no trace satisfies is refused, and so is a prohibition
                that one step with no labels would satisfy, and a never-ending task.

        >>> len(RewardMachine.from_formula("F(key & F door)").states)
        2
        """
        formula = read_formula(text, finite=True)
        if never_ends(formula):
            raise InputError(
                f"{str(formula)!r} has G F or F G in it, so it never ends, and a reward machine "
                "does. Pass the text itself as the task, or use rw.Buchi.from_formula. To say "
                "that 'a' holds at the last step of a task that ends, write 'F(a & WX false)'."
            )
        machine = cls.__new__(cls)
        machine.automaton = task_automaton(formula, text)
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
        """Return the machine of PyCRM's three tables, each ``{state: {guard: entry}}``.

        Args:
            states: Each edge's next state, where -1 only says "ended".
            rewards: Each edge's reward: a number, or ``f(obs, action, next_obs)``.
            updates: What each edge adds to each counter. By default, nothing.
            initial: The state in which every episode starts.
            counters: The starting value of each counter.
            success: The endings that lead to DONE, as guards or ``(state, guard)`` pairs, or True
                or False for all of them. The others lead to FAIL. By default, an ending succeeds if
                it pays more than 0.

        >>> RewardMachine.from_tables({0: {"key": -1}}, {0: {"key": 1}})
        <RewardMachine: 1 states, counters=()>
        """
        written = importing.from_tables(states, rewards, updates, success)
        return machine_of(building.Draft(list(states), written, initial, counters), cls)

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        rename: Mapping[str, str] | None = None,
        success: bool | Collection[Any] | None = None,
    ) -> "RewardMachine":
        """Return the machine in a file.

        Args:
            path: A file in our TOML form, or in the form of Toro Icarte et al. (2022).
            rename: The world's name for each of the file's propositions, where they differ.
            success: For the second form only, the final states that mean success, or True or False
                for all of them. By default, an ending succeeds if it pays more than 0.
        """
        from ruleward._spec.machines import toml_file

        return toml_file.load(path, lambda draft: machine_of(draft, cls), rename, success)

    def save(self, path: PathLike) -> None:
        """Write the machine as TOML, which `load` reads.

        Args:
            path: The file. One that exists is replaced.

        Raises:
            ValueError: A reward is a function, or a state is an Enum member.
        """
        write_atomically(path, machine_text(self))

    def to_dot(self) -> str:
        """Return the diagram in Graphviz's DOT language."""
        return dot_text(self.automaton)

    @property
    def states(self) -> tuple[State, ...]:
        """The states in the order declared, without DONE and FAIL."""
        return self.automaton.states

    @property
    def initial(self) -> State:
        """The state in which every episode starts."""
        return self.automaton.states[self.automaton.start]

    @property
    def counters(self) -> Counters:
        """The starting value of each counter."""
        return self.automaton.counters

    @property
    def propositions(self) -> Labels:
        """The names that the machine reads."""
        return self.automaton.propositions

    @property
    def edges(self) -> dict[State, dict[str, To]]:
        """``{state: {guard: To}}``, in the order tried, as the constructor takes them. A copy.

        >>> RewardMachine.from_formula("F key").edges
        {0: {'key': To(state=-1, reward=1.0, add=(), reset=())}}
        """
        names = *self.states, DONE, FAIL
        edges: dict[State, dict[str, To]] = {state: {} for state in self.states}
        for source, edge in self.automaton.all_edges():
            to = To(names[edge.effect.target], *edge.effect[1:])
            # Of two edges with one guard, only the first is ever taken.
            edges[names[source]].setdefault(edge.guard, to)
        return edges

    def step(
        self, state: State, counters: Sequence[int], labels: Iterable[Any]
    ) -> tuple[State, Counters, Reward]:
        """Read one label set, and return the next state, the next counters and the reward.

        The next state may be `DONE` or `FAIL`. A reward that is a function is returned uncalled.

        Args:
            state: One of `states`.
            counters: The value of each counter; ``()`` if there are none.
            labels: The names that hold on this step.

        >>> RewardMachine.from_formula("F key").step(0, (), {"key"}) == (DONE, (), 1.0)
        True
        """
        if building.state_name(state) in (DONE, FAIL):
            raise InputError("DONE (-1) and FAIL (-2) end the episode, so no step leaves them.")
        source = building.index_of(state, self._indices, "The state")
        values = building.counter_values("counters", counters)
        if len(values) != len(self.counters):
            raise InputError(f"The machine has {len(self.counters)} counters, not {len(values)}.")
        target, values, reward = self.automaton.step(source, values, as_labels(labels, "labels"))
        ending = target - len(self.states)
        if ending < 0:
            return self.states[target], values, reward
        return (DONE, FAIL)[ending], values, reward

    @cached_property
    def _indices(self) -> dict[State, int]:
        return {state: index for index, state in enumerate(self.states)}

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, RewardMachine) or _identity(self) != _identity(other):
            return False
        ours = self.automaton
        theirs = other.automaton
        return ours.edges == theirs.edges or ours.all_edges() == theirs.all_edges()

    def __hash__(self) -> int:
        return hash(_identity(self))

    def __deepcopy__(self, memo: object) -> "RewardMachine":
        return self

    def __repr__(self) -> str:
        source = f" for {self.automaton.name}" if self.automaton.name else ""
        return f"<RewardMachine{source}: {len(self.states)} states, counters={self.counters}>"


def task_automaton(formula: Formula, text: str) -> Automaton:
    """Return the automaton of a task, given as a `formula` and as the `text` that names it."""
    diagram = task_of(formula)
    states = tuple(range(len(diagram.roots)))
    edges = DiagramEdges(diagram, task=True)
    return Automaton(states, 0, edges, formula.propositions, text.strip(), kind="task")


def machine_text(machine: RewardMachine) -> str:
    """Return what `RewardMachine.save` writes."""
    from ruleward._spec.machines import toml_file

    states = machine.states
    automaton = machine.automaton
    written = [(states[source], edge) for source, edge in automaton.all_edges()]
    return toml_file.toml_of((*states, DONE, FAIL), written, machine.initial, automaton.counters)


def machine_of(draft: building.Draft, kind: type[RewardMachine] = RewardMachine) -> RewardMachine:
    """Check a draft, and return it as a machine of the class `kind`."""
    machine = kind.__new__(kind)
    machine.automaton = _checked(draft)
    return machine


def _checked(draft: building.Draft) -> Automaton:
    counters = building.counter_values("counters", draft.counters)
    states = building.checked_states(draft.states)
    start = building.index_of(draft.initial, states, "The initial state")
    edges = building.checked_edges(states, draft.edges, len(counters))
    named = frozenset().union(*(edge.formula.propositions for row in edges.rows for edge in row))
    return Automaton(states, start, edges, named, counters=counters, kind="task")


def _identity(machine: RewardMachine) -> tuple[object, ...]:
    return machine.states, machine.initial, machine.counters
