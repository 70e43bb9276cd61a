"""Rules that would bind only the start are refused, and tasks with G F or F G never end."""

import random
import re
from itertools import combinations

import lassos
import pytest
from typer.testing import CliRunner

import ruleward as rw
from ruleward._experiments.cli.commands import app

LABELS = {"w": "water", "L": "lava", "G": "goal"}


def pond():
    return rw.GridWorld(["S.w.G", "L...."], labels=LABELS)


def right(obs, rng):
    return 1


def spellings(rule, world):
    """Return what the refusal says to write: for every step, and for the start."""
    with pytest.raises(rw.RulewardError, match="start of an episode only") as refusal:
        rw.make_env(world, rules=rule)
    return re.findall(r"write '(.*?)'\.", str(refusal.value))


def table(rule):
    """Return a rule's accepting states and every transition, by the numbers that agents see."""
    dfa = rw.DFA.violations_of(rule).automaton
    names = sorted(dfa.propositions)
    sets = [frozenset(each) for size in range(4) for each in combinations(names, size)]
    return dfa.accepting, [
        dfa.step(state, (), labels)[0] for state in dfa.states for labels in sets
    ]


def is_violated_walking_right(rule):
    env = rw.make_env(pond(), rules=rule)
    env.reset(seed=0)
    return any(env.step(1)[4]["constraint"]["step"]["cost"] for _ in range(4))


@pytest.mark.parametrize(
    ("rule", "meant"),
    [
        ("G !lava & !water", "G !lava & G(!water)"),
        ("!water", "G(!water)"),
        ("always not lava and not water", "G !lava & G(!water)"),
        ("not eventually lava or water", "G(!(lava | water))"),
        ("!(F lava | water)", "!F lava & G(!water)"),
        ("G !water | lava", "G(!water | lava)"),
        ("water -> X water", "G(water -> X water)"),
        ("G !lava & (water -> G !goal)", "G !lava & G(water -> G !goal)"),
        ("(!lava W goal) & (water <-> X lava)", "(!lava W goal) & G(water <-> X lava)"),
    ],
)
def test_both_spellings_work_when_followed(rule, meant):
    every_step, start = spellings(rule, pond())
    assert every_step == meant
    assert is_violated_walking_right(every_step)
    assert "G[0..0]" in start
    assert table(start) == table(rule)
    rw.make_env(pond(), rules=start)


@pytest.mark.filterwarnings("ignore")
def test_the_spelling_for_the_start_keeps_the_automaton_of_random_rules():
    rng, refused = random.Random(0), 0
    world = rw.GridWorld("Sabc")
    for _ in range(150):
        rule = lassos.text(lassos.random_formula(rng, 7, "abc"))
        try:
            rw.make_env(world, rules=rule)
        except rw.RulewardError as error:
            if "start of an episode only" in str(error):
                refused += 1
                every_step, start = spellings(rule, world)
                rw.make_env(world, rules=[every_step, start])
                assert table(start) == table(rule)
    assert refused > 10


def test_a_name_like_an_operator_keeps_its_quotes():
    assert spellings('!"G"', rw.GridWorld("SG")) == ['G(!"G")', 'G[0..0](!"G")']


@pytest.mark.parametrize(
    "rule",
    [
        "G !lava & true",
        "!goal W water",
        "F goal -> (!lava U goal)",
        "G !lava & F[0..3] water",
        "(water -> X water) & G((!water & X water) -> X X water)",
    ],
)
def test_other_rules_stand(rule):
    rw.make_env(pond(), rules=rule)


def test_every_way_to_give_a_rule_refuses():
    rule, env = "G !lava & !water", rw.make_env(pond(), max_steps=9, task="F goal")
    for give in (
        lambda: rw.SafetyMonitor(pond(), [rule]),
        lambda: rw.make_env(pond(), dfa=rw.DFA.violations_of(rule)),
        lambda: rw.verify(env, right, 0.9, rules=rule),
    ):
        with pytest.raises(rw.RulewardError, match=r"G\[0\.\.0\]"):
            give()
    for options in [], ["--rule"]:
        result = CliRunner().invoke(app, ["explain", rule, *options])
        assert result.exit_code
        assert "G[0..0]" in result.output


@pytest.mark.parametrize(
    "task",
    [
        "G F a",
        "GFa",
        "[]<>a",
        "always eventually a",
        "eventually always a",
        "F a & G(F a & true)",
        "G(F a | F b)",
        "G X F a",
        "!F !F a",
        "G !G !a",
        "G(true U a)",
        "false R F a",
        "F(a W false)",
    ],
)
def test_passing_once_does_not_meet_a_never_ending_task(task):
    world = rw.GridWorld("bSaL", terminal="L")
    certificate = rw.verify(rw.make_env(world, task=task, max_steps=20), right, 0.9)
    assert certificate.forever
    assert certificate.success == 0


@pytest.mark.parametrize(
    "task",
    ["F a & G(b -> F a)", "F(a & G !b)", "F a & G F[0..2] a", "G F a & F WX false"],
)
def test_other_tasks_end(task):
    env = rw.make_env(rw.GridWorld("bSaL", terminal="L"), task=task, max_steps=20)
    env.reset(seed=0)
    assert env.step(1)[4]["is_success"]


def test_it_is_not_one_of_several_tasks():
    with pytest.raises(rw.RulewardError, match=r"Task 2.*never-ending"):
        rw.make_env(pond(), task=["F goal", "G F water"])


def test_explain_reads_it_as_never_ending():
    assert "As a never-ending task" in CliRunner().invoke(app, ["explain", "G F a"]).output


@pytest.mark.filterwarnings("ignore:labels names")
def test_a_legend_that_misses_its_character_switches_no_rule_off():
    with pytest.raises(rw.RulewardError, match="'water', which this world never reports"):
        rw.make_env(rw.GridWorld("S~G", labels=LABELS), rules="G !water")
    dry = rw.GridWorld("S.G", labels=LABELS)  # One legend may serve many maps.
    assert rw.min_violation(rw.make_env(dry, rules="G !water")) == 0
