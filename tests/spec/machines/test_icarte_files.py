"""Machine files in the form of Toro Icarte et al."""

from pathlib import Path

import pytest

import ruleward as rw

SAMPLE = Path(__file__).with_name("errand_icarte.txt")
TEXT = SAMPLE.read_text()


@pytest.fixture
def load(tmp_path):
    def read(text, **options):
        (tmp_path / "task.txt").write_bytes(text.encode())
        return rw.RewardMachine.load(tmp_path / "task.txt", **options)

    return read


def first_step(machine, letter):
    env = rw.make_env(rw.GridWorld("S" + letter), task=machine, propositions=list("abc"))
    env.reset(seed=0)
    _, reward, ended, _, info = env.step(1)
    return reward, ended, info["is_success"]


@pytest.mark.parametrize(
    ("slip", "gamma", "optimum"), [(0, 0.9, 0.228767925), (0.2, 0.99, 0.5675684)]
)
def test_the_coffee_task_has_its_known_value(slip, gamma, optimum):
    machine = rw.RewardMachine.load(SAMPLE, rename={"f": "coffee", "g": "office", "n": "plant"})
    env = rw.CrossProduct(rw.worlds.Office(slip), machine)
    assert float(rw.solve(env, gamma).value) == pytest.approx(optimum, abs=1e-6)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        "# An errand\n\n" + TEXT.replace("\n", " \t\n\n  "),
        TEXT.replace(",", " , ").replace("&", " & ").replace("'", '"').rstrip(),
        TEXT.replace("(1)", "(1.0)").lower(),
    ],
)
def test_other_spellings_give_the_same_machine(load, text):
    assert load(text) == rw.RewardMachine.load(SAMPLE)


def test_it_can_be_saved_in_our_form(tmp_path):
    rw.RewardMachine.load(SAMPLE).save(tmp_path / "task.toml")
    assert rw.RewardMachine.load(tmp_path / "task.toml") == rw.RewardMachine.load(SAMPLE)


@pytest.mark.parametrize(("finals", "bad"), [("[1, 2]", 2), ("[1, -1]", -1), ("[1]", -1)])
def test_endings_succeed_if_they_pay_and_an_unmatched_step_fails(load, finals, bad):
    text = f"0\n{finals}\n(0,1,'a',ConstantRewardFunction(2))\n"
    text += f"(0,{bad},'b|False',ConstantRewardFunction(-1))"
    found = [first_step(load(text), letter) for letter in "abc"]
    assert found == [(2, True, True), (-1, True, False), (0, True, False)]
    assert [first_step(load(text, success=[bad]), x)[2] for x in "abc"] == [False, True, False]


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ("[7]", "[CODE]", 2),
        ("(0,3,", "(0,CODE,", 4),
        ("'f&!n'", "CODE", 4),
        ("'f&!n'", "f'{CODE}'", 4),
        ("Function(1)", "Function(CODE)", 6),
        ("ConstantRewardFunction(1)", "CODE", 6),
    ],
)
def test_code_is_refused_and_never_run(load, tmp_path, monkeypatch, old, new, line):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(rw.RulewardError, match=rf"task\.txt.*line {line}"):
        load(TEXT.replace(old, new.replace("CODE", 'open("ran","w")')))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("[7] # terminal state\n", "", "line 2.*list of final states"),
        ("[7]", "[0]", "start state 0 is final"),
        ("ConstantRewardFunction(1)", "RewardControl()", "line 6.*RewardControl"),
        ("'f&!n'", "'f&'", "line 4"),
        ("(1))", "(1e999))", "line 6"),
    ],
)
def test_a_mistake_is_named(load, old, new, cause):
    with pytest.raises(rw.RulewardError, match=cause):
        load(TEXT.replace(old, new))
