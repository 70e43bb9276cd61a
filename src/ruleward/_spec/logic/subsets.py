"""The DFA of a temporal operator from those of its operands, by a subset construction.

The operator starts a copy of an operand at each step. A state says which copies must accept, as a
disjunction of clauses. A clause is a set of *threads*: states of the operands, and ``~k`` for the
operator itself, k steps into its window. Threads and clauses that others imply are dropped, as in
the antichains of De Wulf, Doyen, Henzinger and Raskin (2006).
"""

from collections.abc import Iterable, Sequence
from functools import cache, reduce

from ruleward._spec.logic.decisions import Decision, Decisions
from ruleward._spec.logic.partial_dfa import Dfa, States
from ruleward._spec.logic.transition_diagram import Diagram, UniqueTable
from ruleward._spec.logic.work_limit import WorkLimit

Clause = frozenset[int]
State = frozenset[Clause]

_TRUE: State = frozenset([frozenset()])
_FALSE: State = frozenset()


def _only(thread: int) -> State:
    return frozenset([frozenset([thread])])


class Subsets:
    """Applies one operator.

    Args:
        operands: The minimal DFAs of its one or two operands.
        work_limit: Counts the work.
        window: The first and last step that it looks at, if it is bounded.
        some: Whether its last operand must hold at some step, as with F, U and W, or at every step,
            as with G and R.
        weak: Whether it holds if the trace ends while it waits.
    """

    def __init__(
        self,
        operands: Sequence[Dfa],
        work_limit: WorkLimit,
        window: tuple[int, int] | None,
        *,
        some: bool,
        weak: bool,
    ) -> None:
        self._window = window
        self._some = some
        self._weak = weak
        self._store = store = Decisions(operands[0].diagram.names, work_limit)
        self._both = store.combiner(self._and)
        self._either = store.combiner(self._or)
        self._moves: list[Decision] = []
        self._accepting: list[bool] = []
        self._starts = [self._add(operand) for operand in operands]
        self._included: dict[tuple[Decision, Decision], bool] = {}
        self._implications: dict[tuple[int, int], bool] = {}

    def dfa(self) -> Dfa:
        """Return the DFA, which is not yet minimal."""
        store = self._store
        states = States()
        table = UniqueTable()

        @cache
        def copied(at: Decision) -> int:
            if at < 0:
                return ~states.number(store.value(at))
            proposition, low, high = store.nodes[at]
            return table.decide(proposition, copied(low), copied(high))

        def after(state: State) -> Decision:
            true = store.constant(_TRUE)
            false = store.constant(_FALSE)
            store.spend(1 + sum(map(len, state)))
            clauses = (reduce(self._both, map(self._move, clause), true) for clause in state)
            return reduce(self._either, clauses, false)

        states.number(_only(~0))
        roots = tuple([copied(after(state)) for state in states.found])
        accepting = [self._accepts(state) for state in states.found]
        return Dfa(Diagram(store.names, tuple(table.numbers), roots), accepting)

    def _add(self, operand: Dfa) -> Decision:
        """Make threads of an operand's states, and return the move of its start."""
        sinks = {operand.sink(True): _TRUE, operand.sink(False): _FALSE}
        offset = len(self._moves)
        states = range(len(operand.accepting))
        values = [sinks.get(state, _only(offset + state)) for state in states]
        self._moves += self._store.copy_of(operand.diagram, values)
        self._accepting += operand.accepting
        return self._moves[offset]

    def _accepts(self, state: State) -> bool:
        return any(all(self._weak if t < 0 else self._accepting[t] for t in each) for each in state)

    def _move(self, thread: int) -> Decision:
        """Return what a thread becomes. The operator itself follows its expansion law."""
        if thread >= 0:
            return self._moves[thread]
        if self._some:
            outer = self._either
            inner = self._both
        else:
            outer = self._both
            inner = self._either
        *left, right = self._starts
        if self._window is None:
            return outer(right, reduce(inner, left, self._store.constant(_only(thread))))
        (first, last) = self._window
        later = self._store.constant(_only(thread - 1))
        if ~thread < first:
            return later
        if ~thread == last:
            return right
        return outer(right, later)

    def _and(self, left: State, right: State) -> State:
        if _TRUE in (left, right):
            if left == _TRUE:
                return right
            return left
        return self._weakest({self._strongest(a | b) for a in left for b in right})

    def _or(self, left: State, right: State) -> State:
        if left and right:
            return self._weakest(left | right)
        return left | right

    def _strongest(self, clause: Clause) -> Clause:
        self._store.spend(1 + len(clause) ** 2 // 4)
        return frozenset(
            b for b in clause if not any(a != b and self._implies(a, b) for a in clause)
        )

    def _weakest(self, clauses: Iterable[Clause]) -> State:
        listed = list(clauses)
        self._store.spend(1 + sum(map(len, listed)) ** 2 // 2)

        def covers(b: Clause, a: Clause) -> bool:
            return all(any(self._implies(x, y) for x in a) for y in b - a)

        return frozenset(a for a in listed if not any(b is not a and covers(b, a) for b in listed))

    def _implies(self, a: int, b: int) -> bool:
        """Return whether thread `b` accepts all that `a` does.

        Of two equivalent threads, only the lower is said to imply the other, so that one stays.
        """
        if a < 0 or b < 0:
            return False
        found = self._implications.get((a, b))
        if found is None:
            found = self._includes(a, b) and (a < b or not self._includes(b, a))
            self._implications[a, b] = found
        return found

    def _includes(self, a: int, b: int) -> bool:
        """Search the product of two threads for a trace that `a` accepts and `b` does not."""
        store = self._store
        last = len(self._store.names)
        start = (store.constant(_only(a)), store.constant(_only(b)))
        true = store.constant(_TRUE)
        false = store.constant(_FALSE)
        pairs = [start]
        parents = {start: start}
        for pair in pairs:
            left, right = pair
            known = self._included.get(pair)
            if known or left in (right, false) or right == true:
                continue
            store.spend(2)
            if known is None and max(pair) < 0:
                values = [store.value(left), store.value(right)]
                known = False if self._accepts(values[0]) > self._accepts(values[1]) else None
                following = [(self._after_one(left), self._after_one(right))]
            else:
                x, y = (store.nodes[at] if at >= 0 else (last, at, at) for at in pair)
                lefts = x[1:] if x[0] <= y[0] else (left, left)
                rights = y[1:] if y[0] <= x[0] else (right, right)
                following = [*zip(lefts, rights, strict=True)]
            if known is False:
                self._refute(pair, parents)
                return False
            for each in following:
                if each not in parents:
                    parents[each] = pair
                    pairs.append(each)
        self._included.update(dict.fromkeys(pairs, True))
        return True

    def _after_one(self, constant: Decision) -> Decision:
        """Return the move of a value that is true, false or one thread of an operand."""
        threads: list[int] = [thread for clause in self._store.value(constant) for thread in clause]
        if not threads:
            return constant
        return self._moves[threads[0]]

    def _refute(
        self, pair: tuple[int, int], parents: dict[tuple[int, int], tuple[int, int]]
    ) -> None:
        """Remember that inclusion fails at `pair`, and so at each pair on the way to it."""
        while parents[pair] != pair:
            self._included[pair] = False
            pair = parents[pair]
        self._included[pair] = False
