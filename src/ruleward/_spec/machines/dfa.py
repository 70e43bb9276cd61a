"""Deterministic finite automata over label sets."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal

from ruleward import _arguments
from ruleward._display import Drawable
from ruleward._errors import InputError, warn_caller
from ruleward._files import located
from ruleward._limits import limits
from ruleward._spec.logic import ltl_to_dfa
from ruleward._spec.logic.boolean import Space, with_space
from ruleward._spec.logic.formula import Formula
from ruleward._spec.logic.labels import NO_LABELS, as_labels
from ruleward._spec.logic.misreading import read_formula
from ruleward._spec.logic.recurrence import never_ends
from ruleward._spec.machines import building
from ruleward._spec.machines.automaton import Automaton
from ruleward._spec.machines.building import State
from ruleward._spec.machines.dot import dot_text
from ruleward._spec.machines.edges import DiagramEdges, Edge, EdgeList, Effect


class DFA(Drawable):
    """An automaton that reads one label set a step. With no matching edge, it stays.

    As a rule, its accepting states mean "violated". As a task, they mean "done".

    Args:
        states: The states: whole numbers, strings or Enum members. At first they have no edges.
        initial: The state before any step.
        accepting: The accepting states.

    >>> dfa = DFA([0, 1], 0, [1])
    >>> dfa.add_edge(0, 1, "bomb")
    >>> dfa.accepts([set(), {"bomb"}])
    True
    """

    def __init__(self, states: Iterable[State], initial: State, accepting: Iterable[State]) -> None:
        names = building.checked_states(_listed("states", states))
        accepts = (
            building.index_of(s, names, "The accepting state")
            for s in _listed("accepting", accepting)
        )
        start = building.index_of(initial, names, "The initial state")
        self.automaton = Automaton(
            names, start, EdgeList(((),) * len(names)), NO_LABELS, accepting=frozenset(accepts)
        )

    @classmethod
    def from_formula(cls, text: str) -> "DFA":
        """Return the minimal complete DFA of the non-empty finite traces that satisfy a formula.

        Args:
            text: A formula of LTL on finite traces.

        >>> dfa = DFA.from_formula("a U b")
        >>> dfa.accepts([{"a"}, {"b"}]), dfa.accepts([{"a"}])
        (True, False)
        """
        formula = read_formula(text, finite=True)
        if never_ends(formula):
            warn_caller(
                "A DFA reads finite traces, where 'G F a' and 'F G a' say only that 'a' holds at "
                "the last step. For a task that never ends, pass the text itself as the task, or "
                "use rw.Buchi. If the last step is meant, write 'F(a & WX false)'."
            )
        found = ltl_to_dfa.traces_of(formula)
        return cls._translated(text, formula, found, found.satisfied, "satisfying")

    @classmethod
    def violations_of(cls, text: str) -> "DFA":
        """Return the minimal complete DFA of the traces that have violated a safety rule.

        It accepts the *bad prefixes*: the finite traces that no infinite continuation can mend.

        Args:
            text: A safety formula of LTL. Whatever must happen needs a deadline, as in
                ``F[0..5] a``.

        >>> DFA.violations_of("G !lava").accepts([set(), {"lava"}])
        True
        """
        formula = read_formula(text, finite=False)
        found = ltl_to_dfa.violations_of(formula)
        return cls._translated(text, formula, found, found.dead, "violating")

    @classmethod
    def at_most(cls, count: int, guard: str | Formula) -> "DFA":
        """Return the rule that a guard holds on at most `count` steps of an episode.

        Its state is the number of such steps so far. Like any rule, it reads the start's labels
        too, where labels belong to states.

        Args:
            count: How many steps are allowed. The next one violates the rule.
            guard: Text such as ``"puddle & !boots"``, or a combination of `Atom`.

        >>> rule = DFA.at_most(1, "puddle")
        >>> rule.accepts([{"puddle"}, set()]), rule.accepts([{"puddle"}, set(), {"puddle"}])
        (False, True)
        """
        count = _arguments.integer("count", count, 0)
        formula = _plain_guard(guard)
        if count + 2 > limits.automaton_states:
            cause = f"Counting up to {count:,} takes {count + 2:,} states"
            raise limits.error("automaton_states", cause, "Bound the expected count with cost=")
        if not with_space(lambda space: space.can_hold(formula)):
            raise InputError(f"The guard {str(formula)!r} can never hold, so it counts nothing.")
        rows = [(Edge(formula, (), Effect(seen + 1)),) for seen in range(count + 1)]
        dfa = cls(range(count + 2), 0, [count + 1])
        noun = "step" if count == 1 else "steps"
        dfa.automaton = replace(
            dfa.automaton,
            edges=EdgeList((*rows, ())),
            propositions=formula.propositions,
            name=f"at most {count} {noun} with {formula}",
            kind="violating",
        )
        return dfa

    @classmethod
    def _translated(
        cls,
        text: str,
        formula: Formula,
        found: ltl_to_dfa.Translation,
        accepting: frozenset[int],
        accepts: Literal["satisfying", "violating"],
    ) -> "DFA":
        dfa = cls.__new__(cls)
        states = tuple(range(len(found.diagram.roots)))
        edges = DiagramEdges(found.diagram)
        dfa.automaton = Automaton(
            states, 0, edges, formula.propositions, text.strip(), accepting=accepting, kind=accepts
        )
        return dfa

    def add_edge(self, source: State, target: State, guard: str | Formula) -> None:
        """Add an edge to this DFA, in place.

        Args:
            source: The state that the edge leaves.
            target: The state that it enters.
            guard: When it is taken: text such as ``"a & !b"``, or a combination of `Atom`.

        Raises:
            ValueError: The guard overlaps that of an edge from `source` to another state.
        """
        old = self.automaton
        with located(f"The edge from {source!r} to {target!r}"):
            at = building.index_of(source, old.states, "The source")
            effect = Effect(building.index_of(target, old.states, "The target"))
            formula = _plain_guard(guard)
            edge = Edge(formula, (), effect)
            with_space(
                lambda space: _check_deterministic(space, edge, old.edges.leaving(at), old.states)
            )
        rows = [tuple(old.edges.leaving(state)) for state in range(len(old.states))]
        rows[at] += (edge,)
        named = old.propositions | formula.propositions
        self.automaton = replace(old, edges=EdgeList(tuple(rows)), propositions=named)

    def accepts(self, trace: Iterable[Iterable[Any]]) -> bool:
        """Return whether the DFA is in an accepting state at the end of a trace.

        Args:
            trace: For each step, the set of the propositions that hold, as names or Enum members.
        """
        automaton = self.automaton
        state = automaton.start
        for labels in _listed("trace", trace):
            read = as_labels(labels, "Each step of a trace")
            state = automaton.step(state, (), read)[0]
        return state in automaton.accepting

    def to_dot(self) -> str:
        """Return the diagram in Graphviz's DOT language."""
        return dot_text(self.automaton)

    @property
    def states(self) -> tuple[State, ...]:
        """The states, in the order declared."""
        return self.automaton.states

    @property
    def initial(self) -> State:
        """The state before any step."""
        return self.states[self.automaton.start]

    @property
    def accepting(self) -> frozenset[State]:
        """The accepting states."""
        return frozenset(self.states[index] for index in self.automaton.accepting)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, DFA) or _identity(self) != _identity(other):
            return False
        ours = self.automaton.edges
        theirs = other.automaton.edges
        indices = range(len(self.states))
        return ours == theirs or all(
            set(ours.leaving(i)) == set(theirs.leaving(i)) for i in indices
        )

    def __hash__(self) -> int:
        return hash(_identity(self))

    def __deepcopy__(self, memo: object) -> "DFA":
        copy = DFA.__new__(DFA)
        copy.automaton = self.automaton
        return copy

    def __repr__(self) -> str:
        automaton = self.automaton
        source = f" of the traces {automaton.kind} {automaton.name}" if automaton.kind else ""
        return f"<DFA{source}: {len(self.states)} states, {len(automaton.accepting)} accepting>"


def _identity(dfa: DFA) -> tuple[object, ...]:
    return dfa.states, dfa.initial, dfa.accepting


def _plain_guard(guard: str | Formula) -> Formula:
    formula, tests = building.as_guard(guard)
    if tests:
        raise InputError("a DFA has no counters to test.")
    return formula


def _listed(name: str, items: object) -> list[Any]:
    if isinstance(items, str) or not isinstance(items, Iterable):
        raise InputError(f"{name} must be a list, not {items!r}.")
    return list(items)


def _check_deterministic(
    space: Space, edge: Edge, others: Iterable[Edge], states: tuple[State, ...]
) -> None:
    for other in others:
        both = space.possible(space.of(edge.formula) & space.of(other.formula))
        if other.effect != edge.effect and both.satisfiable():
            labels = ", ".join(map(repr, sorted(space.example(both))))
            raise InputError(
                f"its guard {edge.guard!r} overlaps {other.guard!r}, which leads to "
                f"{states[other.effect.target]!r}. Both hold for the labels {{{labels}}}."
            )
