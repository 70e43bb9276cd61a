"""The automata of LTL formulas: their languages, their sizes, and when they are deterministic."""

import copy
import pickle
import random

import pytest
from lassos import holds, random_formula, random_lasso, text

import ruleward as rw


def test_the_evaluator_knows_the_textbook_cases():
    a, b, both, none = {"a"}, {"b"}, {"a", "b"}, set()
    assert holds(("U", "a", "b"), [a, a], [b])
    assert not holds(("U", "a", "b"), [], [a])
    assert holds(("W", "a", "b"), [], [a])
    assert holds(("R", "a", "b"), [b, both], [none])
    assert not holds(("R", "a", "b"), [b, a], [both])
    assert holds(("G", ("F", "a")), [], [none, a])
    assert not holds(("F", ("G", "a")), [a], [none, a])


@pytest.mark.parametrize("seed", range(6))
def test_random_formulas_agree_with_the_evaluator_on_random_lassos(seed):
    rng, verdicts = random.Random(seed), set()
    for _ in range(100):
        formula = random_formula(rng, rng.randrange(2, 11))
        task = rw.Buchi.from_formula(text(formula))
        for prefix, loop in (random_lasso(rng) for _ in range(10)):
            verdicts.add(verdict := holds(formula, prefix, loop))
            assert task.accepts(prefix, loop) == verdict, (text(formula), prefix, loop)
    assert verdicts == {True, False}


def test_an_until_beneath_an_until_is_still_owed():
    assert not rw.Buchi.from_formula("a U ((a U b) | G c)").accepts([], [{"a"}])


@pytest.mark.parametrize("seed", range(2))
def test_an_until_is_weakened_only_where_that_keeps_its_meaning(seed):
    rng = random.Random(seed)
    for _ in range(60):
        x, y, z = (random_formula(rng, rng.randrange(1, 3)) for _ in range(3))
        near = (rng.choice("&|UW"), *rng.sample([rng.choice([x, ("G", x)]), y], 2))
        until = "U", rng.choice([x, ("&", x, y), ("|", x, y)]), (rng.choice("&|"), near, ("G", z))
        formula = rng.choice([until, (rng.choice("&|"), ("G", rng.choice([x, y])), ("U", x, z))])
        task = rw.Buchi.from_formula(text(formula))
        for prefix, loop in (random_lasso(rng) for _ in range(25)):
            assert task.accepts(prefix, loop) == holds(formula, prefix, loop), text(formula)


@pytest.mark.parametrize(
    ("formula", "states"),
    [
        ("G F a", 1),
        ("G F a & G F b & G !lava", 2),
        ("G(a -> F c) & G F a", 2),
        ("F a & G F b", 2),
        ("F(a & G F b)", 2),
        ("G F(a & F(b & F c))", 3),
        ("G(a -> F[0..10] b) & G F a", 11),
        ("G(a -> b U c) & G(c -> X F d) & F(a & F b) & G(d -> X !d)", None),
        ("G F(a & X a) & G F(!a & X !a)", 4),
        ("F(a & X a) | G !a", 4),
        ("(a W b) U c", None),
        ("!F G a", 1),
        ("F q -> (!q U (q & (!p W r)))", 3),
        ("G(q -> (a U (r | G a)))", 2),
        ("(a & b) U (r | (a W c))", 3),
        (" & ".join(f"G F p{i}" for i in range(20)), 20),
        (" & ".join(f"F p{i} & (!p{i + 1} U p{i})" for i in range(14)), 15),
    ],
)
def test_recurrences_are_deterministic_and_small(formula, states):
    task = rw.Buchi.from_formula(formula)
    assert task.deterministic
    assert states is None or len(task.states) <= states


@pytest.mark.parametrize(
    ("formula", "states"),
    [
        ("F G b", 2),
        ("F G !c & G F a", 2),
        ("F G a | F G b | F G c", 4),
        ("F G a & F G b", 2),
        # One state waits. Each guess then has one for each a that it patrols, or else just one.
        (" & ".join(f"(G F a{i} | F G b{i})" for i in range(4)), 1 + 4 * 2**3 + 1),
    ],
)
def test_persistence_is_steered_and_small(formula, states):
    task = rw.Buchi.from_formula(formula)
    assert (task.deterministic, len(task.states)) == (False, states)


def test_too_much_work_is_refused_by_the_limit(monkeypatch):
    monkeypatch.setattr(rw.limits, "translation_work", 20_000)
    with pytest.raises(rw.LimitError, match="translation_work"):
        rw.Buchi.from_formula(" & ".join(f"(G F a{i} | F G b{i})" for i in range(40)))


def test_a_task_is_a_value():
    task = rw.Buchi.from_formula("F G a & G F b")
    assert task == pickle.loads(pickle.dumps(task)) == copy.deepcopy(task)
    assert task != rw.Buchi.from_formula("F G a")
    assert repr(task) == "<Buchi 'F G a & G F b': 2 states>"
    with pytest.raises(rw.RulewardError, match="at least one label set"):
        task.accepts([{"a"}], [])
