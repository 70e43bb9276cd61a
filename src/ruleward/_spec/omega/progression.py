"""What is left of a formula after one label set: the "after function" of Esparza et al. (2018)."""

from collections.abc import Callable, Iterable
from functools import reduce

from ruleward._spec.logic.decisions import Decision, Decisions
from ruleward._spec.omega.terms import Term, Terms

Clause = frozenset[Term]
Residual = frozenset[Clause]
"""A disjunction of conjunctions of terms. No clause implies another, so its form is unique."""

TRUE: Residual = frozenset([frozenset()])
FALSE: Residual = frozenset()


class Progression:
    """Gives the function from a label set to what then remains to be shown."""

    def __init__(self, terms: Terms, store: Decisions) -> None:
        self._terms = terms
        self._store = store
        self._both = store.combiner(self._and)
        self._either = store.combiner(self._or)
        self._unfolded: dict[Term, Decision] = {}

    def residual(self, term: Term) -> Residual:
        """Return a term in disjunctive normal form."""
        if term.op == "&":
            return reduce(self._and, map(self.residual, term.args), TRUE)
        if term.op == "|":
            return reduce(self._or, map(self.residual, term.args), FALSE)
        return frozenset([frozenset([term])])

    def term(self, residual: Residual, change: Callable[[Term], Term] = lambda t: t) -> Term:
        """Return a residual as a term, with `change` applied to each of its own."""
        clauses = sorted((sorted(c, key=hash) for c in residual), key=lambda c: [*map(hash, c)])
        join = self._terms.join
        return join("|", [join("&", [change(term) for term in clause]) for clause in clauses])

    def after(self, residual: Residual) -> Decision:
        """Return the function from a label set to the residual that follows it."""
        return self._any(self._all(map(self._unfold, clause)) for clause in residual)

    def _all(self, parts: Iterable[Decision]) -> Decision:
        return reduce(self._both, parts, self._store.constant(TRUE))

    def _any(self, parts: Iterable[Decision]) -> Decision:
        return reduce(self._either, parts, self._store.constant(FALSE))

    def _unfold(self, term: Term) -> Decision:
        if term not in self._unfolded:
            self._unfolded[term] = self._expansion(term)
        return self._unfolded[term]

    def _expansion(self, term: Term) -> Decision:
        """Apply the expansion law of the term's operator."""
        op = term.op
        args = term.args
        if op == "literal":
            name, positive = term.data
            if positive:
                return self._store.test(name, FALSE, TRUE)
            return self._store.test(name, TRUE, FALSE)
        if op in ("&", "|"):
            if op == "&":
                return self._all(map(self._unfold, args))
            return self._any(map(self._unfold, args))
        if op == "X":
            return self._later(args[0])
        if op in ("F", "G"):
            first, last = term.data
            rest = self._later(self._terms.bounded(op, args[0], max(first - 1, 0), last - 1))
            combine = self._either if op == "F" else self._both
            if first:
                return rest
            return combine(self._unfold(args[0]), rest)
        if is_suspended(term):
            return self._later(term)
        left, right = map(self._unfold, args)
        return self._either(right, self._both(left, self._later(term)))

    def _later(self, term: Term) -> Decision:
        return self._store.constant(self.residual(term))

    def _and(self, left: Residual, right: Residual) -> Residual:
        if left == TRUE or right == TRUE:
            if left == TRUE:
                return right
            return left
        self._store.spend(len(left) * len(right))
        return self._weakest({_strongest(a | b) for a in left for b in right})

    def _or(self, left: Residual, right: Residual) -> Residual:
        if left and right:
            return self._weakest(left | right)
        return left | right

    def _weakest(self, clauses: Iterable[Clause]) -> Residual:
        """Drop each clause that implies another."""
        listed = list(clauses)
        self._store.spend(len(listed) ** 2 // 4)
        if not any(term.op in ("F", "G") for term in frozenset[Term]().union(*listed)):
            # Without windows, implication is inclusion, which is far quicker to test.
            return frozenset(a for a in listed if not any(map(a.__gt__, listed)))
        return frozenset(
            a for a in listed if not any(b is not a and _implies_all(a, b) for b in listed)
        )


def is_suspended(term: Term) -> bool:
    """Return whether a term is left as it is by every label set, which spares many states."""
    return term.suspendable and not (term.recurrence and term.args[0].has_weak)


def _tighter(a: Term, b: Term) -> bool:
    """Return whether `a` implies `b`, being the same F or G with another window."""
    if a.op != b.op or a.op not in ("F", "G") or a.args != b.args or a is b:
        return False
    inner, outer = (a.data, b.data) if a.op == "F" else (b.data, a.data)
    return bool(outer[0] <= inner[0] and inner[1] <= outer[1])


def _strongest(clause: Clause) -> Clause:
    windows = [term for term in clause if term.op in ("F", "G")]
    return clause.difference(b for b in windows if any(_tighter(a, b) for a in windows))


def _implies_all(clause: Clause, other: Clause) -> bool:
    return all(b.op in ("F", "G") and any(_tighter(a, b) for a in clause) for b in other - clause)
