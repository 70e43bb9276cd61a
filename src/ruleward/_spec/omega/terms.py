"""LTL in negation normal form, simplified as it is built, with each part's class in the hierarchy.

The only operators with a fixed point are U (the least) and W (the greatest). ``F a`` is
``true U a``, and ``G a`` is ``a W false``.
"""

from collections.abc import Iterable
from typing import Any

from ruleward._spec.logic.formula import Formula


class Term:
    """A formula. `Terms` makes each only once, so two are equal if they are the same object.

    Attributes:
        op: "&", "|", "X", "U", "W", "F" or "G" with a window, or "literal". With no `args`, "&" is
            true and "|" is false.
        args: The operands.
        data: A literal's name and truth value, or a window's first and last step.
        number: Its place in the order of making, by which results do not depend on addresses.
        has_until: Whether it holds a U.
        has_weak: Whether it holds a W.
        recurrence: Whether no W lies beneath a U. Then it has a deterministic Büchi automaton.
        obligation: Whether no U lies beneath a W either. Then that automaton is weak.
        eventual: Whether it is known to equal its own F (Etessami and Holzmann 2000).
        universal: Whether it is known to equal its own G.
    """

    def __init__(self, op: str, args: tuple["Term", ...], data: Any, number: int) -> None:
        self.op = op
        self.args = args
        self.data = data
        self.number = number
        until = any(a.has_until for a in args)
        weak = any(a.has_weak for a in args)
        self.has_until: bool = until or op == "U"
        self.has_weak: bool = weak or op == "W"
        self.recurrence: bool = all(a.recurrence for a in args) and not (op == "U" and weak)
        self.obligation: bool = (
            all(a.obligation for a in args) and self.recurrence and not (op == "W" and until)
        )
        finally_ = op == "U" and args[0].is_true
        globally = op == "W" and args[1].is_false
        inherits = op in ("&", "|", "X") or finally_ or globally
        self.eventual: bool = finally_ or (inherits and all(a.eventual for a in args))
        self.universal: bool = globally or (inherits and all(a.universal for a in args))

    def __hash__(self) -> int:
        return self.number

    @property
    def is_true(self) -> bool:
        """Whether it is the constant true."""
        return self.op == "&" and not self.args

    @property
    def is_false(self) -> bool:
        """Whether it is the constant false."""
        return self.op == "|" and not self.args

    @property
    def suspendable(self) -> bool:
        """Whether no finite prefix of a word matters to it, as with ``G F a`` and ``F G a``."""
        return self.eventual and self.universal


class Terms:
    """Makes terms."""

    def __init__(self) -> None:
        self._made: dict[tuple[Any, ...], Term] = {}
        self._read: dict[tuple[int, bool], Term] = {}
        self._ensured: dict[tuple[Term, Term], bool] = {}
        self.true = self._term("&", ())
        self.false = self._term("|", ())

    def _term(self, op: str, args: tuple[Term, ...], data: Any = None) -> Term:
        key = op, args, data
        if key not in self._made:
            self._made[key] = Term(op, args, data, len(self._made))
        return self._made[key]

    def of(self, formula: Formula, positive: bool = True) -> Term:
        """Return a formula, or its negation, as a term. The formula must outlive this object."""
        key = id(formula), positive
        if key not in self._read:
            self._read[key] = self._normal(formula, positive)
        return self._read[key]

    def _normal(self, formula: Formula, positive: bool) -> Term:
        op = formula.op
        args = formula.args
        both, either = ("&", "|") if positive else ("|", "&")
        if op == "atom":
            return self._term("literal", (), (formula.name, positive))
        if op == "!":
            return self.of(args[0], not positive)
        if op == "->":
            parts = [self.of(args[0], not positive), self.of(args[1], positive)]
            return self._folded(self.join(either, parts))
        if op == "<->":
            cases = [(self.of(args[0], x), self.of(args[1], x == positive)) for x in (True, False)]
            return self.join("|", [self.join("&", case) for case in cases])
        parts = [self.of(arg, positive) for arg in args]
        if op in ("&", "true", "|", "false"):
            return self._folded(self.join(both if op in ("&", "true") else either, parts))
        if op in ("X", "WX"):
            return self.next(parts[0])
        if op in ("F", "G"):
            some = (op == "F") == positive
            if formula.window:
                return self.bounded("F" if some else "G", parts[0], *formula.window)
            if some:
                return self.until(self.true, parts[0])
            return self.always(parts[0])
        # a R b is b W (a & b). Negation swaps U with R, and W with the strong form of R.
        plain = positive == (op != "R")
        left, right = parts if plain else (parts[1], self.join("&", parts))
        if (op == "U") == positive:
            return self.until(left, right)
        return self.weak_until(left, right)

    def _folded(self, term: Term) -> Term:
        """Return a term with ``a W b`` for ``G a | a U b``, which leaves no U above b."""
        if term.op != "|":
            return term
        kept = {arg.args[0] for arg in term.args if arg.op == "W" and arg.args[1].is_false}
        untils = [arg for arg in term.args if arg.op == "U" and arg.args[0] in kept]
        spent = {*untils, *(self.always(until.args[0]) for until in untils)}
        rest = [arg for arg in term.args if arg not in spent]
        return self.join("|", rest + [self.weak_until(*until.args) for until in untils])

    def like(self, term: Term, args: list[Term]) -> Term:
        """Return the operator of `term` on other operands."""
        if term.op in ("&", "|"):
            return self.join(term.op, args)
        if term.op in ("F", "G"):
            return self.bounded(term.op, args[0], *term.data)
        if term.op == "X":
            return self.next(args[0])
        if not args:
            return term
        if term.op == "U":
            return self.until(*args)
        return self.weak_until(*args)

    def join(self, op: str, parts: Iterable[Term]) -> Term:
        """Return the conjunction ("&") or the disjunction ("|")."""
        flat: set[Term] = set()
        for part in parts:
            if part.op == op:
                flat.update(part.args)
            else:
                flat.add(part)
        absorbing = self.false if op == "&" else self.true
        literals = [part.data for part in flat if part.op == "literal"]
        if absorbing in flat or len(dict(literals)) < len(literals):
            return absorbing
        args = tuple(sorted(flat, key=hash))
        if len(args) == 1:
            return args[0]
        return self._term(op, args)

    def next(self, operand: Term) -> Term:
        """Return ``X operand``."""
        if operand.suspendable:
            return operand
        return self._term("X", (operand,))

    def bounded(self, op: str, operand: Term, first: int, last: int) -> Term:
        """Return ``F[first..last] operand``, or the same with G."""
        plain = operand.suspendable or last == 0
        if plain:
            return operand
        return self._term(op, (operand,), (first, last))

    def always(self, operand: Term) -> Term:
        """Return ``G operand``."""
        return self.weak_until(operand, self.false)

    def until(self, left: Term, right: Term) -> Term:
        """Return ``left U right``, with as few W beneath it as the rules here can leave."""
        if right.eventual or left.is_false:
            return right
        if left.is_true and right.op == "U":
            return self.until(left, right.args[1])
        split = self._split(right)
        if split:
            return self.join(right.op, [self.until(left, split[0]), split[1]])
        if right.has_weak and self._ensures(left, right):  # Waiting for ever cannot happen.
            return self.weak_until(left, right)
        if left.has_weak and not right.has_weak:
            return self.join("&", [self.weak_until(left, right), self.until(self.true, right)])
        return self._term("U", (left, right))

    def weak_until(self, left: Term, right: Term) -> Term:
        """Return ``left W right``."""
        if left.is_true or right.is_true or left.is_false:
            if left.is_true:
                return self.true
            return right
        if right.is_false:
            if left.universal:
                return left
            if left.op == "&":
                return self.join("&", map(self.always, left.args))
            if left.op == "W":
                return self.always(self.join("|", left.args))
            split = self._split(left)
            if split:
                return self.join("|", [self.always(split[0]), split[1]])
        return self._term("W", (left, right))

    def _ensures(self, lasting: Term, term: Term) -> bool:
        """Return whether ``G lasting`` plainly implies ``G term``."""
        key = lasting, term
        if key not in self._ensured:
            given = term is lasting or (lasting.op == "&" and term in lasting.args)
            needed = term.args[1:] if term.op == "U" else term.args
            enough = all if term.op == "&" else any
            self._ensured[key] = given or enough(self._ensures(lasting, arg) for arg in needed)
        return self._ensured[key]

    def _split(self, term: Term) -> tuple[Term, Term] | None:
        """Return the other and the suspendable operands of "&" or "|", if there are both.

        The latter have one truth value at all steps, so they can move out of an operator.
        """
        if term.op not in ("&", "|"):
            return None
        moved = [arg for arg in term.args if arg.suspendable]
        rest = [arg for arg in term.args if not arg.suspendable]
        if not moved or not rest:
            return None
        return self.join(term.op, rest), self.join(term.op, moved)
