"""Comparisons in formulas: how they are read, and what automata know of them."""

import itertools
import pickle
import random
import warnings

import numpy as np
import pytest

import ruleward as rw
from ruleward._spec.logic.comparisons import RELATIONS, comparisons_among, parse_comparison
from ruleward._spec.logic.dependence import families_of
from ruleward._spec.logic.parser import parse_formula


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("G(abs( x )<2.40&y>=-1e-1)", "G(abs(x) < 2.4 & y >= -0.1)"),
        ("G x < 3 & a", "G(x < 3) & a"),
        ("G !x<3", "G !(x < 3)"),
        ("G (x+1)*2 < 3", "G((x + 1) * 2 < 3)"),
        ("G((x) < (3) -> (a))", "G(x < 3 -> a)"),
        ("x<-1->a<->y>1=>b", "(x < -1 -> a) <-> (y > 1 -> b)"),
        ("F<=10 -x > 3", "F[0..10](-x > 3)"),
        ("F<3 x<3", "F[0..2](x < 3)"),
        ("[]x≥1/\\<>y≠2", "G(x >= 1) & F(y != 2)"),
        ("a V -x > 3", "a R (-x > 3)"),
        ('V > 3 U "X" = 1', '(V > 3) U ("X" == 1)'),
        ("a & 0 < x <= 3", "a & 0 < x & x <= 3"),
        ('F obs["at"][0, -1] > 1', "F(obs['at'][0][-1] > 1)"),
    ],
)
def test_spellings(text, meant):
    formula = parse_formula(text)
    assert formula == parse_formula(meant) == parse_formula(str(formula))
    assert comparisons_among(formula.propositions)
    assert pickle.loads(pickle.dumps(formula)) == formula


@pytest.mark.parametrize(
    "text",
    ["F(1 < 2)", "F(x < 0/0)", "F(abs(x, y) < 1)", "F - x < 3", "F(x.real < 1)", "F(x < 1e999)"],
)
def test_what_is_no_comparison_is_refused(text):
    with pytest.raises(rw.RulewardError):
        parse_formula(text)


def test_a_name_in_quotes_stays_a_label_of_the_world():
    assert not comparisons_among(parse_formula('G !"x > 3"').propositions)
    assert rw.DFA.violations_of('G !("x < 3" & "x > 5")').accepts([{"x < 3", "x > 5"}])
    env = rw.make_env("bridge", label_fn=lambda obs: {"x > 3"}, rules='G !"x > 3"')
    assert env.reset()[1]["violated_rules"]


def test_contradictions_are_known():
    with pytest.raises(rw.RulewardError, match="No trace satisfies"):
        rw.RewardMachine.from_formula("F(x < 3 & 5 < x)")
    with pytest.raises(rw.RulewardError, match="can never hold"):
        rw.DFA.at_most(1, "x < y & x >= y")
    with pytest.warns(UserWarning, match="can never be taken"):
        rw.RewardMachine({0: {"x < 5": 0, "x < 3": rw.DONE}})
    by_hand = rw.DFA([0, 1], 0, [1])
    by_hand.add_edge(0, 0, "obs > 5")
    by_hand.add_edge(0, 1, "obs < 3 & obs == 4")
    for rule in ("G(obs < 3 -> obs <= 2 + 3)", by_hand):
        with pytest.warns(UserWarning, match="Nothing can violate"):
            rw.make_env("bridge", rules=rule)
    by_hand.add_edge(0, 1, "obs < 2")
    with pytest.raises(rw.RulewardError, match="overlaps"):
        by_hand.add_edge(0, 1, "obs < 6")
    assert not rw.Buchi.from_formula("G F(x < 3) & F G(x > 5)").accepts([], [{"x < 3", "x > 5"}])


def test_a_rule_is_violated_once_no_number_could_mend_it():
    rule = rw.DFA.violations_of("G(a -> X(x < 3)) & G(b -> X(x > 5))")
    assert rule.accepts([{"a", "b"}])
    assert not rule.accepts([{"a"}])


def test_constants_that_float32_rounds_to_one_may_both_be_met():
    names = [parse_comparison("x <= 0.1"), parse_comparison("x >= 0.100000001")]
    x = np.float32(0.1)
    assert x <= 0.1
    assert x >= 0.100000001
    assert (True, True) in families_of(names)[0].possible


def random_formula(rng, atoms, depth):
    if depth == 0:
        return rng.choice(atoms)
    one, other = (random_formula(rng, atoms, rng.randrange(depth)) for _ in range(2))
    shapes = ["!({0})", "X({0})", "F({0})", "G({0})", "({0}) & ({1})", "({0}) | ({1})"]
    return rng.choice([*shapes, "({0}) U ({1})"]).format(one, other)


def test_on_real_numbers_automata_agree_with_those_of_independent_labels():
    rng = random.Random(0)
    values = [0.5, 1, 1.5, 2, 2.5, 3, 3.5]
    for _ in range(60):
        bounds = [(rng.choice(list(RELATIONS)), rng.randint(1, 3)) for _ in range(4)]
        tests = {f"x {relation} {constant}": (relation, constant) for relation, constant in bounds}
        letters = [
            {
                name
                for name, (relation, constant) in tests.items()
                if RELATIONS[relation](x, constant)
            }
            for x in values
        ]
        text = random_formula(rng, [f"<{name}>".join('""') for name in tests], 3)
        with warnings.catch_warnings(action="ignore"):
            quoted = rw.DFA.from_formula(text.replace('"<', '"').replace('>"', '"'))
            compared = rw.DFA.from_formula(text.replace('"<', "").replace('>"', ""))
        for trace in itertools.product(letters, repeat=3):
            assert compared.accepts(trace) == quoted.accepts(trace), text


def test_the_guards_of_a_translated_formula_are_short_comparisons(tmp_path):
    assert '0 -> 0 [label="x < 3"]' in rw.DFA.violations_of("G(x < 5 & x < 3)").to_dot()
    rw.RewardMachine.from_formula("x < 5 U (x > 1 & x < 2)").save(tmp_path / "task.toml")
    loaded = rw.RewardMachine.load(tmp_path / "task.toml")
    assert comparisons_among(loaded.automaton.propositions) == ["x < 2", "x < 5", "x > 1"]


def test_saved_machines_keep_their_comparisons_and_their_labels(tmp_path):
    machine = rw.RewardMachine(
        {0: {"x / 2 > 1 / (Z)": rw.To(0, add=(1,)), '!(x < 0) & "y < 1" / (NZ)': rw.DONE}},
        counters=(0,),
    )
    machine.save(tmp_path / "task.toml")
    loaded = rw.RewardMachine.load(tmp_path / "task.toml")
    assert loaded == machine
    assert comparisons_among(loaded.automaton.propositions) == ["x / 2 > 1", "x < 0"]

    rw.Buchi.from_formula('G F(x < 1) & G F(x > 2) & G F "y < 1"').save(tmp_path / "task.hoa")
    names = rw.Buchi.load(tmp_path / "task.hoa").automaton.propositions
    assert comparisons_among(names) == ["x < 1", "x > 2"]
    assert "y < 1" in names


def test_a_power_is_refused_as_such():
    with pytest.raises(rw.RulewardError, match="no powers"):
        rw.make_env("CartPole-v1", rules="G(obs[0]**2 < 441)")
