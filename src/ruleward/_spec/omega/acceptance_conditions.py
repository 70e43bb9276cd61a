"""From automata with other acceptance conditions to Büchi automata that are good for MDPs."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cache, reduce
from typing import Any, NamedTuple

from ruleward._spec.logic.decisions import Decision, Decisions
from ruleward._spec.omega.operations import Roots, explore, reduced

Mark = tuple[int, bool]
"""The transitions that are in an acceptance set, or with False those that are not."""


class Clause(NamedTuple):
    """One way to accept: meeting each of `finitely` finitely often, and the others infinitely."""

    finitely: frozenset[Mark]
    infinitely: frozenset[Mark]


class Marked(NamedTuple):
    """An automaton whose transitions belong to numbered acceptance sets.

    Attributes:
        starts: Its initial states.
        transitions: Each state's function from label sets to tuples of (target, sets).
    """

    starts: frozenset[int]
    transitions: Mapping[int, Decision]


def _meets(sets: frozenset[int], mark: Mark) -> bool:
    return (mark[0] in sets) == mark[1]


def of_generalised_buchi(store: Decisions, automaton: Marked, marks: Sequence[Mark]) -> Roots:
    """Return the slim automaton (Hahn et al. 2020) of one that must meet all `marks` for ever.

    A state is the set of runs so far, and those among them that have accepted since the latest
    breakpoint. The agent may wait for all to have accepted, or go on with just those that have.
    If the automaton is deterministic, so is the result.
    """

    @cache
    def turns(turn: int, owes_nothing: bool) -> Callable[[Decision], Decision]:
        def follow(arcs: Any) -> Hashable:
            reached = set()
            accepted = set()
            for target, sets in arcs:
                after = turn
                while after < len(marks) and _meets(sets, marks[after]):
                    after += 1
                run = target, after % max(len(marks), 1)
                reached.add(run)
                if owes_nothing or after == len(marks):
                    accepted.add(run)
            return frozenset(reached), frozenset(accepted)

        return store.mapper(follow)

    def arcs(pair: Any) -> Hashable:
        reached, accepted = pair
        promoted: tuple[Any, ...] = ()
        if accepted:
            promoted = (((accepted, frozenset()), True),)
        if reached == accepted:
            return promoted
        return (pair, False), *promoted

    unite = store.combiner(lambda a, b: (a[0] | b[0], a[1] | b[1]))
    finish = store.mapper(arcs)
    nothing = store.constant((frozenset(), frozenset()))

    def transitions(state: Any) -> Decision:
        runs, accepted = state
        own = (
            turns(run[1], run in accepted)(automaton.transitions.get(run[0], store.constant(())))
            for run in sorted(runs)
        )
        return finish(reduce(unite, own, nothing))

    start = frozenset((state, 0) for state in automaton.starts), frozenset[Any]()
    return reduced(store, explore(store, start, transitions))


def of_rabin(store: Decisions, automaton: Marked, pairs: Sequence[Clause]) -> Roots:
    """Return the Büchi automaton of a deterministic one whose `pairs` each have at most one Inf.

    It waits, and then guesses a pair whose Fin has been met for the last time. The guess can be put
    off until the run has settled in an end component, so it is good for MDPs.
    """

    def accepts(pair: Clause, sets: frozenset[int]) -> bool:
        return all(_meets(sets, mark) for mark in pair.infinitely)

    @cache
    def follower(guess: Clause | None) -> Callable[[Decision], Decision]:
        def follow(arcs: Any) -> Hashable:
            found: list[Any] = []
            for target, sets in arcs:
                if guess is None:  # A pair with no Fin needs no guess.
                    plain = any(accepts(pair, sets) for pair in pairs if not pair.finitely)
                    found.append(((target, guess), plain))
                guesses = [guess] if guess else [each for each in pairs if each.finitely]
                for pair in guesses:
                    barred = any(_meets(sets, mark) for mark in pair.finitely)
                    if not barred and (guess or accepts(pair, sets)):
                        found.append(((target, pair), accepts(pair, sets)))
            return tuple(found)

        return store.mapper(follow)

    def transitions(state: Any) -> Decision:
        return follower(state[1])(automaton.transitions.get(state[0], store.constant(())))

    return reduced(store, explore(store, (min(automaton.starts, default=-1), None), transitions))
