"""Building, combining and shrinking Büchi automata whose transitions lie in one `Decisions`."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from ruleward._limits import limits
from ruleward._spec.logic.decisions import Decision, Decisions
from ruleward._spec.logic.transition_diagram import Diagram, UniqueTable
from ruleward._spec.omega.buchi_automaton import Arc, Arcs, BuchiAutomaton

Roots = tuple[Decision, ...]
"""An automaton that starts in state 0: for each state, the function from label sets to `Arcs`."""


def explore(store: Decisions, start: Hashable, transitions: Callable[[Any], Decision]) -> Roots:
    """Return the automaton of the states that `start` can reach, numbered breadth first.

    Args:
        store: Holds the functions.
        start: The initial state. A state is any hashable value.
        transitions: Gives a state's function, whose values are tuples of (state, accepting).
    """
    states = [start]
    numbers = {start: 0}

    def number(state: Hashable) -> int:
        if state not in numbers:
            if len(states) == limits.automaton_states:
                cause = "The Büchi automaton has too many states"
                raise limits.error("automaton_states", cause, "Move the safety parts into rules=")
            numbers[state] = len(states)
            states.append(state)
        return numbers[state]

    numbered = store.mapper(lambda arcs: one_arc_each(Arc(number(s), bool(a)) for s, a in arcs))
    return tuple([numbered(transitions(state)) for state in states])  # The list grows meanwhile.


def one_arc_each(arcs: Iterable[tuple[int, bool]]) -> Arcs:
    """Return one arc to each target, in the order of the targets. It accepts if any did."""
    return tuple(Arc(*pair) for pair in dict(sorted(arcs)).items())


def union(store: Decisions, parts: Sequence[Roots]) -> Roots:
    """Return the product that accepts what any of `parts` does. It is deterministic if they are."""
    rejected = store.constant(())

    def merge(done: Any, arcs: Arcs) -> Hashable:
        ways = arcs or ((None, False),)  # A part that has rejected leaves the others running.
        return tuple(((*states, to), seen or now) for states, seen in done for to, now in ways)

    add = store.combiner(merge)
    alive = store.mapper(lambda done: tuple(arc for arc in done if set(arc[0]) != {None}))

    def transitions(states: tuple[int | None, ...]) -> Decision:
        found = store.constant((((), False),))
        for part, state in zip(parts, states, strict=True):
            found = add(found, rejected if state is None else part[state])
        return alive(found)

    return reduced(store, explore(store, (0,) * len(parts), transitions))


def intersection(store: Decisions, waited: Sequence[Roots], weak: Sequence[Roots] = ()) -> Roots:
    """Return the product that accepts what all its parts do. It is deterministic if they are.

    Args:
        store: Holds the functions.
        waited: Parts that take turns. The product waits for each to accept, one after another,
            and accepts when the last has (Baier and Katoen 2008, theorem 4.56).
        weak: Parts whose runs end up accepting on every step or on none, and so need no turn.
    """

    def merge(done: Any, arcs: Arcs) -> Hashable:
        return tuple(
            ((*states, to), turn + (turn == len(states) < len(waited) and now), steady)
            for states, turn, all_weak in done
            for to, now in arcs
            for steady in [all_weak and (now or len(states) < len(waited))]
        )

    def finish(done: Any) -> Hashable:
        return tuple(
            ((states, turn % max(len(waited), 1)), all_weak and turn == len(waited))
            for states, turn, all_weak in done
        )

    add = store.combiner(merge)
    finished = store.mapper(finish)
    parts = [*waited, *weak]

    def transitions(state: tuple[tuple[int, ...], int]) -> Decision:
        found = store.constant((((), state[1], True),))
        for part, own in zip(parts, state[0], strict=True):
            found = add(found, part[own])
        return finished(found)

    return reduced(store, explore(store, ((0,) * len(parts), 0), transitions))


def reduced(store: Decisions, roots: Roots) -> Roots:
    """Return a smaller automaton with the same language, which is good for MDPs if this one is."""
    return _quotient(store, _trimmed(store, _quotient(store, roots)))


def _quotient(store: Decisions, roots: Roots) -> Roots:
    """Merge bisimilar states, by partition refinement (Moore 1956)."""
    classes = [0] * len(roots)
    count = 1
    while True:
        merged = _renamer(store, classes)
        numbers: dict[tuple[int, Decision], int] = {}
        pairs = zip(classes, map(merged, roots), strict=True)
        classes = [numbers.setdefault(pair, len(numbers)) for pair in pairs]
        if len(numbers) == count:
            return tuple(root for _, root in numbers)
        count = len(numbers)
        if count == len(roots):
            return roots


def _renamer(store: Decisions, names: Sequence[int]) -> Callable[[Decision], Decision]:
    return store.mapper(lambda arcs: one_arc_each(Arc(names[to], now) for to, now in arcs))


def _trimmed(store: Decisions, roots: Roots) -> Roots:
    """Drop the states that accept no word. Arcs that a run can take only once stop accepting."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components, dijkstra

    edges = [
        (state, *arc)
        for state, root in enumerate(roots)
        for arcs in store.values(root)
        for arc in arcs
    ]
    source, target, accepting = np.array(edges, np.int32).reshape(-1, 3).T
    graph = csr_array((np.ones(len(edges)), (source, target)), (len(roots), len(roots)))
    component = connected_components(graph, connection="strong")[1]
    recurring = np.unique(source[(accepting > 0) & (component[source] == component[target])])
    if not len(recurring):
        return (store.constant(()),)
    useful = np.isfinite(dijkstra(graph.T, indices=recurring, unweighted=True, min_only=True))

    def trimmer(own: int) -> Callable[[Decision], Decision]:
        return store.mapper(
            lambda arcs: tuple((to, now and component[to] == own) for to, now in arcs if useful[to])
        )

    trimmers = {own: trimmer(own) for own in set(component.tolist())}
    return explore(store, 0, lambda state: trimmers[component[state]](roots[state]))


def finished(store: Decisions, roots: Roots) -> BuchiAutomaton:
    """Return the automaton by itself, without the store."""
    nodes = UniqueTable()
    leaves = dict[Arcs, int]()
    moved = dict[Decision, int]()

    def move(at: Decision) -> int:
        if at not in moved:
            if at < 0:
                arcs = tuple(Arc(int(to), bool(now)) for to, now in store.value(at))
                moved[at] = ~leaves.setdefault(arcs, len(leaves))
            else:
                place, low, high = store.nodes[at]
                moved[at] = nodes.decide(place, move(low), move(high))
        return moved[at]

    own = tuple(map(move, roots))
    return BuchiAutomaton(Diagram(store.names, tuple(nodes.numbers), own), tuple(leaves))
