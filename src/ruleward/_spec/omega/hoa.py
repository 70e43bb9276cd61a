"""Reading and writing tasks in the Hanoi Omega-Automata format (HOA)."""

import hashlib
import json
import operator
from collections.abc import Hashable
from functools import reduce
from typing import Any

from ruleward._limits import limits
from ruleward._spec.logic.comparisons import Comparison, parse_comparison
from ruleward._spec.logic.decisions import Decision, Decisions
from ruleward._spec.logic.formula import Formula
from ruleward._spec.omega.acceptance_conditions import (
    Clause,
    Marked,
    of_generalised_buchi,
    of_rabin,
)
from ruleward._spec.omega.buchi_automaton import BuchiAutomaton
from ruleward._spec.omega.hoa_syntax import Header, State, parse_hoa, quoted, refusal, unquoted
from ruleward._spec.omega.operations import finished, one_arc_each

_SEAL = "ruleward-good-for-mdps"
"""Our own header: a digest of an automaton that is known to be good for MDPs. While it matches,
the automaton is taken as it is, so that agents trained on it still fit."""

_COMPARISONS = "ruleward-comparisons"
"""Our own header: those propositions that are worked out from numbers, and not reported."""

_KNOWN = ("HOA", "States", "Start", "AP", "Alias", "Acceptance")
_READ = "Büchi and generalised Büchi automata, and deterministic parity, Rabin and co-Büchi ones"
_MOST_CLAUSES = 1_000


def hoa_text(buchi: BuchiAutomaton, name: str) -> str:
    """Return an automaton as the text of a file."""
    names = buchi.diagram.names
    numbers = {each: str(at) for at, each in enumerate(names)}
    compared = [quoted(each) for each in names if isinstance(each, Comparison)]
    lines = [
        "HOA: v1",
        *[f"name: {quoted(name)}"] * bool(name),
        f"States: {buchi.n_states}",
        "Start: 0",
        " ".join([f"AP: {len(names)}", *map(quoted, names)]),
        "acc-name: Buchi",
        "Acceptance: 1 Inf(0)",
        "properties: trans-labels explicit-labels trans-acc",
        f"{_SEAL}: {quoted(_digest(buchi))}",
    ]
    if compared:
        lines.append(" ".join([f"{_COMPARISONS}:", *compared]))
    lines.append("--BODY--")
    for state in range(buchi.n_states):
        lines.append(f"State: {state}")
        for leaf, guard in buchi.diagram.guards(state):
            label = _label(guard, numbers)
            for to, marked in buchi.leaves[leaf]:
                mark = " {0}" if marked else ""
                lines.append(f"[{label}] {to}{mark}")
    return "\n".join([*lines, "--END--", ""])


def _label(guard: Formula, numbers: dict[str, str]) -> str:
    if not guard.args:
        if guard.op == "atom":
            return numbers[guard.name]
        return guard.op[0]
    parts = (f"({_label(a, numbers)})" if a.args[1:] else _label(a, numbers) for a in guard.args)
    text = f" {guard.op} ".join(parts)
    if guard.op == "!":
        return f"!{text}"
    return text


def _digest(buchi: BuchiAutomaton) -> str:
    content = buchi.diagram.names, buchi.diagram.nodes, buchi.diagram.roots, buchi.leaves
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:32]


def read_hoa(text: str) -> tuple[BuchiAutomaton, str]:
    """Return the automaton in a file's text, made good for MDPs, and its name."""
    headers, states = parse_hoa(text)
    reader = _Reader(headers)
    automaton = reader.marked(states)
    store = reader.store
    clauses = reader.clauses()
    name = "".join(reader.strings("name"))
    sealed = None
    if reader.strings(_SEAL):
        sealed = _as_written(store, automaton)
    if sealed:
        buchi_only = clauses == [Clause(frozenset(), frozenset({(0, True)}))]
        if buchi_only and [_digest(sealed)] == reader.strings(_SEAL):
            return sealed, name
    if len(clauses) == 1 and not clauses[0].finitely:
        roots = of_generalised_buchi(store, automaton, sorted(clauses[0].infinitely))
        return finished(store, roots), name
    kind, line = reader.kind
    if any(len(clause.infinitely) > 1 for clause in clauses):
        raise refusal(line, f"{kind} acceptance is not read. Ruleward reads {_READ}")
    if clauses:  # With none, nothing is accepted, however the automaton forks.
        for state in states:
            forks = max(map(len, store.values(automaton.transitions[int(state.number)]))) > 1
            if forks or len(automaton.starts) > 1:
                if forks:
                    cause = f"state {state.number} has two edges for one letter"
                    at_fault = state.number.line
                else:
                    cause = "it has several starts"
                    at_fault = reader.header("Start").line
                raise refusal(
                    at_fault,
                    f"a nondeterministic automaton with {kind} acceptance is not read, and "
                    f"{cause}. Ruleward reads {_READ}",
                )
    return finished(store, of_rabin(store, automaton, clauses)), name


def _as_written(store: Decisions, automaton: Marked) -> BuchiAutomaton | None:
    """Return the automaton with its own numbering, if that is the form in which we save one."""
    states = range(len(automaton.transitions))
    if automaton.starts != {0} or set(automaton.transitions) != set(states):
        return None
    plain = store.mapper(lambda arcs: one_arc_each((to, 0 in sets) for to, sets in arcs))
    return finished(store, tuple(plain(automaton.transitions[state]) for state in states))


class _Reader:
    """Gives the header its meaning, and reads the body by it."""

    def __init__(self, headers: list[Header]) -> None:
        self._headers: dict[str, Header] = {}
        for header in headers:
            if header.name[0].isupper() and header.name not in _KNOWN:
                raise refusal(header.line, f"the header {header.name}: is unknown, and may matter")
            repeats = header.name in ("Start", "Alias") or header.name not in _KNOWN
            if self._headers.setdefault(header.name, header) is not header and not repeats:
                raise refusal(header.line, f"{header.name}: is given twice")
        version = self.header("HOA")
        if version.values not in (["v1"], ["v1.1"]):
            raise refusal(version.line, "only version v1 of HOA is read")
        self._n_states = self._count("States")
        self._n_sets = self._count("Acceptance") or 0
        if "Acceptance" not in self._headers:
            raise refusal(headers[-1].line, "the header has no Acceptance:")
        if (self._n_states or 0) > limits.automaton_states:
            raise limits.error("automaton_states", f"The automaton has {self._n_states:,} states")
        names = self.strings("AP")
        if not (self._count("AP") or 0) == len(names) == len(set(names) - {""}):
            raise refusal(self.header("AP").line, "AP: needs a count, and as many distinct names")
        compared = self.strings(_COMPARISONS)
        names = [parse_comparison(name) if name in compared else name for name in names]
        if len(set(names)) < len(names):
            raise refusal(self.header("AP").line, "AP: spells one comparison in two ways")
        self.store = store = Decisions(names)
        self._both = store.combiner(operator.and_)
        self._either = store.combiner(operator.or_)
        self._negated = store.mapper(operator.not_)
        self._atoms = {str(at): store.test(name, False, True) for at, name in enumerate(names)}
        for _, line, (alias, meaning) in (each for each in headers if each.name == "Alias"):
            if alias in self._atoms:
                raise refusal(line, f"the alias {alias} is defined twice")
            self._atoms[str(alias)] = self._holds(meaning, line)
        self._starts = [self._one(each.values[0]) for each in headers if each.name == "Start"]

    def header(self, name: str) -> Header:
        return self._headers.get(name, Header(name, 1, []))

    def strings(self, name: str) -> list[str]:
        return [unquoted(value) for value in self.header(name).values if value.type == "STRING"]

    def _count(self, name: str) -> int | None:
        header = self._headers.get(name)
        if header is None:
            return None
        if not header.values or header.values[0].type != "INT":
            raise refusal(header.line, f"{name}: must begin with a count")
        return int(header.values[0])

    @property
    def kind(self) -> tuple[str, int]:
        """The acceptance condition's name as the file gives it, and the condition's line."""
        named = self.header("acc-name").values
        return str(named[0]) if named else "this Emerson-Lei", self.header("Acceptance").line

    def clauses(self) -> list[Clause]:
        """Return the acceptance condition in disjunctive normal form."""
        kind, line = self.kind

        def normal(part: Formula) -> set[Clause]:
            nothing = frozenset[Any]()
            if part.op in ("|", "false"):
                return set().union(*map(normal, part.args))
            if part.op in ("&", "true"):
                found = {Clause(nothing, nothing)}
                for options in map(normal, part.args):
                    if len(found) * len(options) > _MOST_CLAUSES:
                        raise refusal(
                            line, f"{kind} acceptance is not read. Ruleward reads {_READ}"
                        )
                    found = {Clause(a | c, b | d) for a, b in found for c, d in options}
                return found
            inner = part.args[0] if part.op == "applied" and part.name in ("Fin", "Inf") else part
            atom = inner.args[0] if inner.op == "!" else inner
            if inner is part or not atom.name.isdigit() or int(atom.name) >= self._n_sets:
                raise refusal(line, f"the condition needs Fin or Inf of sets below {self._n_sets}")
            mark = frozenset({(int(atom.name), atom is inner)})
            if part.name == "Fin":
                return {Clause(mark, nothing)}
            return {Clause(nothing, mark)}

        return sorted(normal(self.header("Acceptance").values[1]), key=lambda c: [*map(sorted, c)])

    def marked(self, states: list[State]) -> Marked:
        """Return the automaton of the body."""
        store = self.store
        transitions = dict[int, Decision]()
        add = store.combiner(lambda arcs, more: tuple(dict.fromkeys(arcs + more)))
        guarded = store.combiner(lambda holds, arcs: arcs if holds else ())
        for state in states:
            number = self._one([state.number])
            if number in transitions:
                raise refusal(state.number.line, f"state {number} is given twice")
            found = store.constant(())
            for edge, label in zip(state.edges, self._labels(state), strict=True):
                sets = state.sets | edge.sets
                if max(sets, default=-1) >= self._n_sets:
                    raise refusal(edge.targets[0].line, f"there is no acceptance set {max(sets)}")
                arcs: Hashable = ((self._one(edge.targets), sets),)
                found = add(found, guarded(label, store.constant(arcs)))
            transitions[number] = found
        return Marked(frozenset(self._starts), transitions)

    def _labels(self, state: State) -> list[Decision]:
        """Return each edge's label: its own, its state's, or the one that its place implies."""
        line = state.number.line
        names = self.store.names
        own = [self._holds(e.label, e.targets[0].line) for e in state.edges if e.label is not None]
        if len(own) == len(state.edges) and (state.label is None or not own):
            return own
        if own:
            raise refusal(line, "a label goes on the state, on all its edges, or nowhere")
        if state.label is not None:
            return [self._holds(state.label, line)] * len(state.edges)
        if len(state.edges) != 2 ** len(names):
            raise refusal(line, f"with implicit labels a state needs 2^{len(names)} edges")
        letters = [self.store.constant(True)]
        for name in names:  # The first proposition is the lowest bit of an edge's place.
            signs = self.store.test(name, True, False), self.store.test(name, False, True)
            letters = [self._both(letter, sign) for sign in signs for letter in letters]
        return letters

    def _holds(self, label: Formula, line: int | None) -> Decision:
        """Return the function that says whether a label holds."""
        if label.op in ("atom", "applied"):
            if label.name not in self._atoms:
                raise refusal(line, f"{label.name:.60} is no proposition's number and no alias")
            return self._atoms[label.name]
        parts = [self._holds(arg, line) for arg in label.args]
        if label.op == "!":
            return self._negated(parts[0])
        both = label.op in ("&", "true")
        return reduce(self._both if both else self._either, parts, self.store.constant(both))

    def _one(self, states: list[Any]) -> int:
        """Return the number of the one state of a conjunction."""
        if len(states) > 1:
            raise refusal(
                states[0].line, f"an alternating automaton is not read. Ruleward reads {_READ}"
            )
        if self._n_states is not None and int(states[0]) >= self._n_states:
            raise refusal(states[0].line, f"there is no state {states[0]} among {self._n_states}")
        return int(states[0])
