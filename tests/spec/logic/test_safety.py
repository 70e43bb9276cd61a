"""A rule is judged by its meaning. The patterns are those of Dwyer, Avrunin and Corbett (1999)."""

import re

import pytest

import ruleward as rw

RULE = rw.DFA.violations_of


def same_automaton(first, second):
    """Walk two minimal automata side by side, on every set of p, q, r and s."""
    letters = [{n for i, n in enumerate("pqrs") if bits >> i & 1} for bits in range(16)]
    pairs = [(0, 0)]
    for pair in pairs:
        for letter in letters:
            ends = zip((first, second), pair, strict=True)
            after = tuple(dfa.automaton.edges.match(at, (), letter).target for dfa, at in ends)
            pairs += [after] * (after not in pairs)
    return all((a in first.accepting) == (b in second.accepting) for a, b in pairs)


@pytest.mark.parametrize(
    ("pattern", "plainly"),
    [
        ("F r -> (!p U r)", "(p -> G !r) W r"),
        ("F r -> (p U r)", "(!p -> G !r) W r"),
        ("(!p U s) | G !p", "!p W s"),
        ("G((q & !r & F r) -> (!p U r))", "G(q -> ((p -> G !r) W r))"),
        ("F r -> (!p U (s | r))", "(p -> G !r) W (s | r)"),
        ("F r -> ((p -> (!r U (s & !r))) U r)", "(p -> (!r W (s & !r))) W r"),
        ("F p -> (!p U (s & !p & X(!p U q)))", "!p W (s & !p & X(!p W q))"),
        ("G(p -> F q) & G !q", "G !p & G !q"),
        ("G(p -> F q) & G(p -> X q)", "G(p -> X q)"),
        ("G F p & G p", "G p"),
    ],
)
def test_a_safety_property_is_a_rule_however_it_is_written(pattern, plainly):
    assert same_automaton(RULE(pattern), RULE(plainly))


@pytest.mark.parametrize(
    ("text", "blamed"),
    [
        ("!p U s", "!p U s"),
        ("G(p -> F s)", "F s"),
        ("G F p", "F p"),
        ("F G p", "F G p"),
        ("G((q & !r) -> (!r U (p & !r)))", "!r U (p & !r)"),
        ("G !q | F(q & F p)", "F p"),
        ("G !p | (G !q & G F r)", "F r"),
        ("F[30..30] F p", "F p"),
        ("G(p -> F s) & (F r -> (!p U r))", "F s"),
        ("(F r -> (!p U r)) & G(p -> F s)", "F s"),
    ],
)
def test_anything_else_is_refused_and_the_part_to_blame_is_named(text, blamed):
    with pytest.raises(rw.RulewardError, match=f"no safety rule: '{re.escape(blamed)}' can be put"):
        RULE(text)


def test_a_promise_that_cannot_be_broken_gets_a_warning():
    with pytest.warns(UserWarning, match="Nothing can violate"):
        rw.make_env(rw.GridWorld("S.g"), rules=["G F g | F G !g"])


def test_a_pattern_costs_at_the_step_that_breaks_it():
    rule, right = "F r -> (!p U r)", 1
    for row, violated in (("Spr", True), ("Srp", False)):
        env = rw.make_env(rw.GridWorld(row), rules=[rule], max_steps=4)
        env.reset(seed=0)
        costs = [env.step(right)[4]["constraint"]["step"]["cost"] for _ in range(2)]
        assert costs == [0, violated]
