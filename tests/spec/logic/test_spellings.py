"""The spellings of other tools, and the warnings about formulas that may be misread."""

# ruff: noqa: RUF001

import random
import warnings

import lassos
import pytest
from typer.testing import CliRunner

import ruleward as rw
from ruleward._experiments.cli.commands import app
from ruleward._spec.logic.formula import Atom, Formula
from ruleward._spec.logic.parser import parse_formula, parse_guard

TASK, TRACES = rw.RewardMachine.from_formula, rw.DFA.from_formula
RULE, FOREVER = rw.DFA.violations_of, rw.Buchi.from_formula


def warned(build, *args, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        build(*args, **options)
    assert all(each.filename == __file__ for each in caught)
    return [str(each.message) for each in caught]


def corridor(**labels):
    return rw.GridWorld(["S" + "".join(labels)], labels=labels)


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        ("a => b <=> c", "(a -> b) <-> c"),
        ("a --> b <--> c", "(a -> b) <-> c"),
        (r"a /\ (b) \/ c", "(a & b) | c"),
        ("¬a ∧ b ∨ c → d ↔ e", "(((!a & b) | c) -> d) <-> e"),
        ("a ⇒ ⊤ ⇔ ⊥", "(a -> true) <-> false"),
        ("1 & !0", "true & !false"),
        ("a | b xor c & d", "a | !(b <-> (c & d))"),
        ("a ^ b ⊕ c", "!(!(a <-> b) <-> c)"),
        ("xor XOR xor", '!("xor" <-> "xor")'),
        ("a\u0305∧b", "!a & b"),
    ],
)
def test_boolean_spellings_in_formulas_and_guards(written, plain):
    assert parse_formula(written) == parse_formula(plain)
    assert parse_guard(written + " / (Z, -)") == (parse_formula(plain), ("Z", "-"))


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        ("[]<>a -> <>[]b", "G F a -> F G b"),
        ("□◇○a", "G F X a"),
        ("X[2] a & WX[2] b & X[0] c & X[2!] d", "X X a & WX WX b & c & X X d"),
        ("F<=10 a & G ≤ 2 b & F<3 c & F[4] d", "F[0..10] a & G[0..2] b & F[0..2] c & F[4..4] d"),
        ("GF<=1 a", "G F[0..1] a"),
        ("a V b U c", "a R (b U c)"),
        ("M M M", '"M" M "M"'),
    ],
)
def test_temporal_spellings(written, plain):
    assert parse_formula(written) == parse_formula(plain)


def test_strong_release_means_what_the_textbook_says():
    rng, finite, forever = random.Random(0), TRACES("a M b"), FOREVER("a M b")
    for _ in range(200):
        prefix, loop = lassos.random_lasso(rng, "ab")
        word = prefix + loop
        expected = any(
            "a" in word[at] and all("b" in step for step in word[: at + 1])
            for at in range(len(word))
        )
        assert finite.accepts(word) == forever.accepts(prefix, loop) == expected


def test_nested_strong_release_stays_small():
    assert len(list(parse_formula("a M " * 40 + "b").walk())) < 400


NAMES = ["M", "V", "xor", "XOR", "last", "Y", "H", "O", "S", "Mx", "xor1", "X1", "Xhot", "GFa"]


@pytest.mark.parametrize("name", NAMES)
def test_a_name_stays_a_name(name):
    atom = Atom(name)
    expected = Formula("U", (atom, Formula("F", (~atom,)))) & atom
    assert parse_formula(f"{name} U F !{name} & ({name})") == expected
    assert parse_guard(f"{name} & !{name}").formula == atom & ~atom


def test_printed_formulas_parse_back():
    rng = random.Random(1)
    names = [*NAMES, "0", "1", '"0"', '"1"', '"G"', '"a ∧ b"', '"[]"', '"x > 3"']
    for _ in range(300):
        text = lassos.text(lassos.random_formula(rng, 9, names))
        text = text.replace(" W ", " M ").replace(" | ", " xor ")
        formula = parse_formula(f"X[2] {text}")
        assert parse_formula(str(formula)) == formula


@pytest.mark.parametrize(
    ("text", "message"),
    [
        *((text, "no past operators") for text in ["G(a -> Y b)", "H !a", "O(a)", "a S b"]),
        ("G(door -> once key)", "no past operators"),
        *((f"F({text})", "A comparison is like") for text in ["sqrt(x) > 3", "x ** 2 < 1", "x <"]),
        *((f"F({text})", "no powers") for text in ["x^2 < y", "y < x ^ 1"]),
        *((text, "Bounds are written") for text in ["a U<=3 b", "F>=3 a", "F[1,2] a"]),
        ("X<=2 a", "only F and G take bounds"),
        ("G[2!] a", "only X takes"),
        ("F<0 a", "first bound"),
        ("X[999999999999] a", "formula_depth"),
        ("X a & X[!] b", "write WX"),
        ("○a ∧ Ⓧb", "write WX"),
        ("G F a & G F b", "rw.Buchi"),
        ("F 10", "unexpected '1'"),
    ],
)
def test_refusals_say_what_to_do(text, message):
    with pytest.raises(rw.RulewardError, match=message):
        TASK(text)


def test_counter_tests_after_a_comparison_are_no_divisor():
    assert parse_guard("a & x > 3 / (Z, -)") == (parse_formula("a & x > 3"), ("Z", "-"))
    assert parse_guard("x > 3 / (Z)") == (parse_formula("x > 3"), ("Z",))
    assert parse_guard("x > 3 / (y)") == (parse_formula("x > 3 / y"), None)


@pytest.mark.parametrize(
    ("build", "text", "message"),
    [
        (TRACES, "G(F a & F b)", "'F(a & WX false)'"),
        (TRACES, "<>[]a", "rw.Buchi"),
        (TASK, "F(hot & Xhot)", "'X hot'"),
        (RULE, "G(hot -> !Xhot)", "'X hot'"),
        (FOREVER, "GFhot & Xcold", "'GF hot', 'X cold'"),
        (FOREVER, "GFa & GFp1", "'GF a', 'GF p1'"),
        (TASK, "F(a & last)", "'WX false'"),
        (RULE, "G(last -> a)", "ltlf2dfa"),
    ],
)
def test_one_warning_at_the_callers_line(build, text, message):
    (found,) = warned(build, text)
    assert message in found


@pytest.mark.parametrize(
    ("build", "text"),
    [
        (TASK, "F Food & F Gold & F G1"),
        (TASK, 'F("Xhot" & hot & "GFa" & "last")'),
        (TASK, "F a & G(a -> F b) & G F[0..2] b"),
        (TASK, "X[!] a & WX b"),
        (FOREVER, "G F a & F G b & X a & X[!] b"),
    ],
)
def test_no_warning(build, text):
    assert warned(build, text) == []


def test_an_environment_warns_once():
    world = corridor(a="a", z="last")
    assert len(warned(rw.make_env, world, task="G F a", rules="G !last")) == 1
    assert len(warned(lambda: rw.make_env(world, task=TRACES("G F a")))) == 1


def test_the_worlds_labels_part_operators_from_names():
    world = corridor(a="a", h="hot")
    assert warned(rw.make_env, world, task="F(a & Xhot)", rules="G(hot -> Xa)") == []
    for task, best in [("Xhot", 1), ("hot", 0), ("a & Xhot", 1), ("Xhot & Xa", 0)]:
        assert rw.max_success(rw.make_env(world, max_steps=5, task=task)).low == pytest.approx(best)
    env = rw.make_env(world, max_steps=5, task="Fhot")
    assert rw.verify(env, rw.solve(env, 0.9), 0.9, rules="G(a -> !Xhot)").violation.low > 0.999


def test_they_do_so_in_a_never_ending_task_unless_it_is_loaded(tmp_path):
    world = corridor(a="a", h="hot")
    for formula, best in [("GFhot & GF a", 1), ("FGhot & GF a", 0)]:
        env = rw.make_env(world, max_steps=5, task=FOREVER(formula))
        assert float(rw.max_success(env)) == pytest.approx(best)
    FOREVER("GFhot").save(path := tmp_path / "task.hoa")  # Its name need not be its formula.
    with pytest.raises(rw.RulewardError, match="never reports"):
        rw.make_env(world, task=rw.Buchi.load(path))


def test_a_label_of_the_world_is_never_split():
    env = rw.make_env(corridor(h="hot", x="Xhot"), max_steps=5, task="F Xhot")
    env.reset(seed=0)
    assert [env.step(1)[1] for _ in range(2)] == [0, 1]
    env = rw.make_env(corridor(x="Xhot", h="hot"), max_steps=5, task="F Xhot")
    env.reset(seed=0)
    assert env.step(1)[1] == 1


@pytest.mark.parametrize(
    ("task", "message"),
    [("GFood", "'G Food' or 'GF ood'"), ('"Xood"', "'X ood'"), (FOREVER("GFood"), "'GF ood'")],
)
def test_a_doubtful_split_is_refused(task, message):
    with pytest.raises(rw.RulewardError, match=message):
        rw.make_env(corridor(f="Food", o="ood", h="hot"), task=task)


def test_explain_warns_once():
    result = CliRunner().invoke(app, ["explain", "[](last => ¬a)"])
    assert "As a rule (it cannot be a task): G(last -> !a)" in result.output
    assert result.output.count("Warning:") == 1
