"""Random formulas against the definitions of LTL, on finite traces and on lasso words."""

import itertools
import random
from functools import cache

import pytest

import ruleward as rw
from ruleward._spec.logic.parser import parse_formula
from ruleward._spec.logic.recurrence import never_ends
from ruleward._spec.memories.rule import RuleMemory
from ruleward._spec.memories.specification import Specification
from ruleward._spec.memories.task import TaskMemory

LETTERS = [frozenset(names) for names in ("", "a", "b", "ab")]
BOOLEAN = {
    "!": lambda p: not p,
    "&": lambda p, q: p and q,
    "|": lambda p, q: p or q,
    "->": lambda p, q: q or not p,
    "<->": lambda p, q: p == q,
}


def draw(rng, depth, safe=False):
    """Return a tree of (operator, window, operands...). A safe one promises nothing open-ended."""
    if depth == 0 or rng.random() < 0.1:
        leaf = (rng.choice([*"aaaabbbb", "true", "false"]), None)
        return ("!", None, leaf) if rng.random() < 0.3 else leaf
    unsafe = [] if safe else ["!", "->", "<->", "F", "U", "U"]
    op = rng.choice(["&", "&", "|", "X", "WX", "G", "W", "R", "F[]", "G[]", *unsafe])
    first = rng.randrange(2)
    window = (first, first + rng.randrange(2)) if op.endswith("[]") else None
    arity = 2 if op in ("&", "|", "->", "<->", "U", "W", "R") else 1
    return (op.removesuffix("[]"), window, *(draw(rng, depth - 1, safe) for _ in range(arity)))


def text(tree):
    op, window, *parts = tree
    parts = [f"({text(part)})" for part in parts]
    if len(parts) == 2:
        return f" {op} ".join(parts)
    return op + ("[{}..{}]".format(*window) if window else "") + "".join(parts)


def holds(tree, word, loop=None):
    """Whether `tree` holds on a finite word, or on the infinite one that goes back to `loop`."""
    ahead = futures(len(word), loop)

    def at(tree, i):
        op, window, *parts = tree
        if not parts:
            return op == "true" or op in word[i]
        if op in BOOLEAN:
            return BOOLEAN[op](*(at(part, i) for part in parts))
        if op in ("X", "WX"):
            op, window = ("F" if op == "X" else "G"), (1, 1)
        steps = ahead[i][window[0] : window[1] + 1] if window else ahead[i][: len(word)]
        if op in ("F", "G"):
            return (any if op == "F" else all)(at(parts[0], j) for j in steps)
        for j in steps:
            right = at(parts[1], j)
            if right != (op == "R"):
                return right
            if at(parts[0], j) == (op == "R"):
                return op == "R"
        return op != "U"

    return at(tree, 0)


@cache
def futures(length, loop):
    places = [*range(length), *([] if loop is None else [*range(loop, length)] * (length + 3))]
    return [places[i:] for i in range(length)]


def words(*lengths):
    return [word for n in lengths for word in itertools.product(LETTERS, repeat=n)]


def table(spec):
    """Return the successors of each state reached, by the stepping rule that wrappers use."""
    found, waiting = {}, [spec.start(None)]
    while waiting:
        config = waiting.pop()
        if config[0] not in found:
            moves = [spec.advance(config, letter) for letter in LETTERS]
            found[config[0]] = [move.config[0] for move in moves]
            waiting += [move.config for move in moves if not move.ended]
    return found


def dfa_table(dfa):
    return table(Specification((RuleMemory(dfa.automaton),)))


def assert_minimal(successors, colour):
    """Refine by Moore's method: every state must end in a class of its own."""
    states = {*successors, *itertools.chain(*successors.values())}
    classes = {state: colour(state) for state in states}
    for _ in states:
        marks = {s: (classes[s], *(classes[t] for t in successors.get(s, ()))) for s in states}
        numbers = {mark: number for number, mark in enumerate(set(marks.values()))}
        if len(numbers) == len(set(classes.values())):
            break
        classes = {state: numbers[mark] for state, mark in marks.items()}
    assert len(set(classes.values())) == len(states)


def shortest_words(successors, start, goals):
    """Return a shortest word from `start` to each of the goals that it can reach."""
    found, queue = {start: ()}, [start]
    for state in queue:
        for letter, target in zip(LETTERS, successors[state], strict=True):
            if target not in found:
                found[target] = (*found[state], letter)
                queue.append(target)
    return {state: word for state, word in found.items() if state in goals}


def some_words(rng, count):
    return [tuple(rng.choices(LETTERS, k=rng.randint(1, 7))) for _ in range(count)]


@pytest.mark.parametrize("seed", range(4))
def test_a_dfa_is_minimal_and_accepts_the_traces_that_satisfy_its_formula(seed):
    rng = random.Random(seed)
    for _ in range(500):
        tree = draw(rng, rng.randint(2, 4))
        dfa = rw.DFA.from_formula(text(tree))
        successors = dfa_table(dfa)
        assert set(successors) == set(dfa.states), text(tree)
        assert_minimal(successors, dfa.accepting.__contains__)
        assert not dfa.accepts([])
        reaching = shortest_words(successors, dfa.initial, dfa.states).values()
        for word in filter(None, [*list(reaching)[:12], *some_words(rng, 10)]):
            assert dfa.accepts(word) == holds(tree, word), (text(tree), word)


def test_a_task_is_minimal_pays_at_first_satisfaction_and_fails_once_hopeless():
    rng, tasks = random.Random(0), 0
    while tasks < 1000:
        tree = draw(rng, rng.randint(2, 3))
        task = text(tree)
        if never_ends(parse_formula(task)):
            task = f"({task}) & F WX false"  # This asks for the finite reading.
        try:
            machine = rw.RewardMachine.from_formula(task)
        except rw.RulewardError as error:
            if "No trace" in str(error):
                assert not any(holds(tree, word) for word in words(1, 2, 3)), text(tree)
            else:
                assert holds(tree, LETTERS[:1]), text(tree)
            continue
        tasks += 1
        spec, done = Specification((TaskMemory(machine.automaton),)), len(machine.states)
        successors = table(spec)
        assert set(successors) == set(range(done)), text(tree)
        assert_minimal(successors, lambda state, done=done: max(state - done, -1))
        for word in some_words(rng, 3):
            follow_task(tree, spec, successors | {done: [0] * 4, done + 1: [done + 1] * 4}, word)


def follow_task(tree, spec, successors, word):
    config, done = spec.start(None), len(spec.task.machine.states)
    for length, letter in enumerate(word, 1):
        move, so_far = spec.advance(config, letter), word[:length]
        config = move.config
        assert move.success == move.pay == holds(tree, so_far), (text(tree), so_far)
        if move.ended:
            hopes = (holds(tree, so_far + rest) for rest in words(1, 2))
            assert move.success or not any(hopes), (text(tree), so_far)
            return
        rest = shortest_words(successors, config[0], [done])[done]
        assert holds(tree, so_far + rest), (text(tree), so_far)


def safe_lasso(successors, violated, state, word, rng):
    """Extend `word` by a walk that the monitor never objects to, until it closes a loop."""
    seen = {}
    while state not in seen:
        seen[state] = len(word)
        moves = [m for m in zip(LETTERS, successors[state], strict=True) if m[1] not in violated]
        assert moves, "Every continuation violates the rule, so it is violated already."
        letter, state = rng.choice(moves)
        word = (*word, letter)
    return word, seen[state]


@pytest.mark.parametrize("seed", range(4))
def test_a_rule_is_minimal_and_violated_exactly_when_no_continuation_satisfies_it(seed):
    rng, rules = random.Random(seed), 0
    while rules < 500:
        safe = rng.random() < 0.5
        tree = draw(rng, rng.randint(2, 3), safe)
        try:
            dfa = rw.DFA.violations_of(text(tree))
        except rw.RulewardError:
            assert not safe, text(tree)
            continue
        rules += 1
        successors = dfa_table(dfa)
        assert set(successors) == set(dfa.states), text(tree)
        assert_minimal(successors, dfa.accepting.__contains__)
        for state, word in shortest_words(successors, dfa.initial, dfa.states).items():
            if state not in dfa.accepting:
                lasso = safe_lasso(successors, dfa.accepting, state, word, rng)
                assert holds(tree, *lasso), (text(tree), lasso)
        for word in some_words(rng, 10):
            loop = rng.randrange(len(word))
            unrolled = word + word[loop:] * len(dfa.states)
            assert dfa.accepts(unrolled) != holds(tree, word, loop), (text(tree), word, loop)


def test_formulas_and_guards_as_text_read_back_as_the_same_automaton():
    rng = random.Random(0)
    for _ in range(200):
        written = text(draw(rng, 3))
        dfa = rw.DFA.from_formula(written)
        assert parse_formula(str(parse_formula(written))) == parse_formula(written)
        copy = rw.DFA(dfa.states, dfa.initial, dfa.accepting)
        for state in dfa.states:
            edges = dfa.automaton.edges.leaving(state)
            assert all(sum(e.formula.holds(letter) for e in edges) == 1 for letter in LETTERS)
            for edge in edges:
                copy.add_edge(state, edge.effect.target, edge.guard)
        assert dfa_table(copy) == dfa_table(dfa), written
