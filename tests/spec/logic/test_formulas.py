"""Formulas with known automata, known mistakes, and the manual's examples."""

import pytest

import ruleward as rw
from ruleward._spec.logic.parser import parse_formula
from ruleward._spec.machines.description import Arrow, Node, outline

TRACES, RULE, TASK = rw.DFA.from_formula, rw.DFA.violations_of, rw.RewardMachine.from_formula


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("!a U b & c | d -> e <-> f", "(((((!a) U b) & c) | d) -> e) <-> f"),
        ("F a U G b", "(F a) U (G b)"),
        ("a -> b -> c", "a -> (b -> c)"),
        ("a U b W c", "a U (b W c)"),
        ("GF a && ~XF(b) || X[!] c", "(G(F a) & !(X(F b))) | X c"),
        ("ALWAYS (Not a or Next eventually[1:3] b)", "G(!a | X F[1..3] b)"),
        ("\ufeff a Until\r\n b ", "a U b"),
        ("F Goal & G Fire", 'F("Goal") & G("Fire")'),
    ],
)
def test_spellings_and_precedence(typed, meant):
    assert parse_formula(typed) == parse_formula(meant)


@pytest.mark.parametrize(
    ("build", "text", "states"),
    [
        (TRACES, " & ".join(f"F p{i}" for i in range(8)), 256),
        (TRACES, " & ".join(f"F(p{i}" for i in range(40)) + ")" * 40, 41),
        (RULE, "G(a -> F[0..50] b)", 52),
        (RULE, "G(" + " & ".join(f"!(a{i} & b{i})" for i in range(20)) + ")", 2),
        (TASK, "F(key & F door)", 2),
    ],
    ids=["any order", "sequence", "deadline", "40 propositions", "key and door"],
)
def test_known_sizes(build, text, states):
    assert len(build(text).states) == states


def test_a_rule_is_not_judged_as_if_the_trace_had_to_end():
    assert not RULE("G(a -> X a)").accepts([{"a"}, {"a"}])
    assert RULE("G(a -> X a)").accepts([{"a"}, set()])


def test_a_rule_is_violated_as_soon_as_it_is_doomed():
    assert RULE("G(a -> X X b) & G !b").accepts([{"a"}])


def test_weak_and_strong_next_differ_at_the_end():
    assert TRACES("G(a -> WX b)").accepts([set(), {"a"}])
    assert not TRACES("G(a -> X b)").accepts([set(), {"a"}])


@pytest.mark.parametrize(
    ("build", "text", "message"),
    [
        (RULE, "G(a -> F b)", r"no safety rule: 'F b'.*'F\[0..10\] b'"),
        (RULE, "!G a", "no safety rule"),
        (TASK, "G(F x & F !x) & F WX false", "No trace satisfies"),
        (TASK, "G !lava", "rules="),
        (TASK, "!F[0..5] lava", "rules="),
        (TASK, "F(key & & door)", r"column 9: unexpected '&'.\n.*\n {12}\^"),
        (TASK, "F G", 'F "G"'),
        (TASK, "F[3..1] a", "first bound is above"),
        (TASK, "", "ends too early"),
        (RULE, "G(a -> F[0..999999999] b)", "automaton_states"),
        (TASK, "X " * 5000 + "a", "formula_depth"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_refusals(build, text, message):
    with pytest.raises(rw.RulewardError, match=message):
        build(text)


def test_an_automaton_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(rw.limits, "automaton_states", 100)
    with pytest.raises(rw.LimitError, match="automaton_states is 100"):
        TRACES(" & ".join(f"F p{i}" for i in range(7)))


@pytest.mark.parametrize("guards", [("goal", "lava"), ("lava", "goal")])
def test_two_edges_between_the_same_states_both_count(guards):
    dfa = rw.DFA([0, 1], 0, [1])
    for guard in guards:
        dfa.add_edge(0, 1, rw.Atom(guard))
    assert [dfa.accepts([labels]) for labels in ({"goal"}, {"lava"}, set())] == [True, True, False]


def test_overlapping_edges_are_refused_with_labels_that_show_it():
    dfa = rw.DFA([0, 1, 2], 0, [1])
    dfa.add_edge(0, 1, rw.Atom("a") & ~rw.Atom("c"))
    with pytest.raises(rw.RulewardError, match=r"\{'a', 'b'\}"):
        dfa.add_edge(0, 2, "b")
    assert not dfa.accepts([{"b"}])


def test_a_translated_task_survives_saving(tmp_path):
    machine = TASK('F("G" & F "two words") & G !"not"')
    machine.save(tmp_path / "task.toml")
    assert rw.RewardMachine.load(tmp_path / "task.toml") == machine


def test_the_outline_of_a_machine_gives_roles_guards_and_effects():
    edges = {"a / (Z)": rw.To("in", -0.5, add=(2,), reset=(0,)), "b": rw.FAIL}
    shape = outline(rw.RewardMachine({"out": {}, "in": edges}, "in", (0,)).automaton)
    assert shape.nodes == (Node("out"), Node("in"), ("DONE", "success"), ("FAIL", "failure"))
    assert shape.arrows(shape.start) == [
        Arrow(1, "a / (Z)", "pays -0.5, counter to 0, counter +2"),
        Arrow(3, "b", ""),
    ]
    assert shape.arrows(0) == shape.arrows(2) == []


def test_the_outline_of_a_dfa_says_what_accepting_means():
    by_hand = rw.DFA([0, 1], 0, [1])
    shapes = (
        outline(by_hand.automaton),
        outline(by_hand.automaton, rule=True),
        outline(RULE("G !a").automaton),
    )
    assert [shape.nodes[1].role for shape in shapes] == ["accepting", "violated", "violated"]
