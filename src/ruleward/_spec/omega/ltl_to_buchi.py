"""From LTL to a Büchi automaton that is good for MDPs, and deterministic for every recurrence.

A *recurrence* has no W or G beneath a U or an F. Its automaton comes from a breakpoint construction
(Sickert and Esparza 2020), and Boolean combinations from products.

Any other formula follows the master theorem of Esparza, Křetínský and Sickert (2018). On each word
there is a step from which each W either holds for ever, or is as good as the U of its operands.
The automaton waits, guesses which are which, and is left with a recurrence.

That is good for MDPs, since the guess can be put off. Under a policy with finite memory, a run
settles in a bottom strongly connected component, where the right guess is known and stays right.
The same holds of each part of a product.
"""

from collections.abc import Callable, Hashable, Iterator
from functools import cache, reduce
from itertools import combinations
from typing import Any

from ruleward._spec.logic.decisions import Decision, Decisions
from ruleward._spec.logic.dependence import on_possible_labels
from ruleward._spec.logic.formula import Formula
from ruleward._spec.logic.ordering import overlapping
from ruleward._spec.omega.buchi_automaton import BuchiAutomaton
from ruleward._spec.omega.operations import Roots, explore, finished, intersection, reduced, union
from ruleward._spec.omega.progression import FALSE, TRUE, Progression, Residual, is_suspended
from ruleward._spec.omega.terms import Term, Terms


def buchi_of(formula: Formula) -> BuchiAutomaton:
    """Translate a formula on infinite words."""
    names = dict.fromkeys(part.name for part in formula.walk() if part.op == "atom")
    terms = Terms()
    store = Decisions(list(names))
    term = terms.of(on_possible_labels(formula))
    return finished(store, _Translator(terms, store).automaton(term))


class _Translator:
    def __init__(self, terms: Terms, store: Decisions) -> None:
        self._terms = terms
        self._store = store
        self._progression = Progression(terms, store)
        self._automata: dict[Term, Roots] = {}
        self._guessers: dict[frozenset[Term], Callable[[Term, bool], Term]] = {}

    def automaton(self, term: Term) -> Roots:
        if term not in self._automata:
            easy = [arg for arg in term.args if arg.recurrence]
            if term.op == "&" and not term.recurrence:  # These can wait until after the guess.
                easy = [arg for arg in easy if not arg.suspendable]
            if term.op in ("&", "|") and easy:
                # The other operands guess together, or their guesses would multiply.
                hard = [arg for arg in term.args if arg not in easy]
                found = self._product(
                    term.op, easy + [self._terms.join(term.op, hard)] * bool(hard)
                )
            else:
                found = self._breakpoints(term) if term.recurrence else self._guessing(term)
            self._automata[term] = found
        return self._automata[term]

    def _product(self, op: str, parts: list[Term]) -> Roots:
        store = self._store
        if op == "|":
            return reduce(lambda a, b: union(store, [a, b]), map(self.automaton, parts))
        obligations = overlapping([part for part in parts if part.obligation], _names)
        weak = [self.automaton(part) for part in obligations]
        if weak:
            weak = [reduce(lambda a, b: intersection(store, [], [a, b]), weak)]
        waited = [self.automaton(part) for part in parts if not part.obligation]
        if not waited:
            return weak[0]
        return intersection(store, waited, weak)

    def _breakpoints(self, term: Term) -> Roots:
        """Return the deterministic automaton of a recurrence.

        A state is the residual, and what the residual *owed* at the latest breakpoint: its parts
        that must come true in finite time. When that debt is paid, the arc accepts.
        """
        progression = self._progression
        terms = self._terms

        def debt(part: Term) -> Term:
            if not part.has_weak:
                return part
            if is_suspended(part):
                return part.args[0]
            return terms.true

        def owed(residual: Residual) -> Residual:
            # A safety formula is never refuted by waiting, so it needs no breakpoints.
            if not term.has_until:
                return TRUE
            return progression.residual(progression.term(residual, debt))

        def arcs(residual: Residual, debt: Residual) -> Hashable:
            if FALSE in (residual, debt):
                return ()
            if debt == TRUE:  # A breakpoint: the arc accepts, and a new debt begins.
                return (((residual, owed(residual)), True),)
            return (((residual, debt), False),)

        step = self._store.combiner(arcs)
        start = progression.residual(term)
        found = explore(
            self._store, (start, owed(start)), lambda state: step(*map(progression.after, state))
        )
        return reduced(self._store, found)

    def _guessing(self, term: Term) -> Roots:
        """Return the automaton that waits in residuals, from which it may jump to a recurrence."""
        store = self._store
        progression = self._progression

        @cache
        def inside(recurrence: Term) -> Callable[[Decision], Decision]:
            return store.mapper(lambda arcs: tuple(((recurrence, to), now) for to, now in arcs))

        def entered(residual: Residual) -> Any:
            left = progression.term(residual)
            if left.recurrence:
                return left, 0
            return residual

        def transitions(state: Any) -> Decision:
            if isinstance(state, tuple):
                return inside(state[0])(self.automaton(state[0])[state[1]])
            jumps = (transitions((each, 0)) for each in self._guesses(progression.term(state)))
            return reduce(add, jumps, wait(progression.after(state)))

        wait = store.mapper(lambda residual: ((entered(residual), False),) if residual else ())
        add = store.combiner(lambda arcs, more: arcs + more)
        return reduced(store, explore(store, entered(progression.residual(term)), transitions))

    def _guesses(self, term: Term) -> Iterator[Term]:
        """Yield recurrences that each imply `term`. Late enough in a word, one equals it."""
        terms = self._terms
        open_ = sorted(_guessed_parts(term), key=hash)
        self._store.spend(2 ** len(open_) * len(open_))
        claims: dict[frozenset[Term], set[Term]] = {}
        for size in range(len(open_) + 1):
            for lasting in map(frozenset, combinations(open_, size)):
                rewritten = self._guesser(lasting)
                checks = (
                    terms.always(rewritten(part, False)) for part in sorted(lasting, key=hash)
                )
                # A guess makes some clauses imply others, and the normal form drops those.
                left = self._progression.residual(rewritten(term, False))
                claim = terms.join("&", [self._progression.term(left), *checks])
                claims[lasting] = parts = set(claim.args if claim.op == "&" else [claim])
                # A guess that claims all that a smaller one does adds nothing.
                if not claim.is_false and not any(claims[lasting - {p}] <= parts for p in lasting):
                    yield claim

    def _guesser(self, lasting: frozenset[Term]) -> Callable[[Term, bool], Term]:
        """Return what makes each W beneath a U true if it is `lasting`, and otherwise a U."""
        terms = self._terms

        @cache
        def rewritten(term: Term, beneath: bool) -> Term:
            if not term.has_weak or (term.recurrence and not beneath):
                return term
            if beneath and term in lasting:
                return terms.true
            self._store.spend(len(term.args))
            args = [rewritten(arg, beneath or term.op == "U") for arg in term.args]
            if beneath and term.op == "W":
                return terms.until(*args)
            return terms.like(term, args)

        return self._guessers.setdefault(lasting, rewritten)


def _guessed_parts(term: Term) -> set[Term]:
    """Return the W that lie beneath a U."""
    seen = set()
    stack = [(term, False)]
    while stack:
        part, beneath = item = stack.pop()
        if item not in seen:
            seen.add(item)
            stack += [(arg, beneath or part.op == "U") for arg in part.args if arg.has_weak]
    return {part for part, beneath in seen if beneath and part.op == "W"}


def _names(term: Term) -> frozenset[str]:
    """Return the propositions of a term."""
    seen = {term}
    stack = [term]
    while stack:
        fresh = set(stack.pop().args) - seen
        seen |= fresh
        stack += fresh
    return frozenset(part.data[0] for part in seen if part.op == "literal")
