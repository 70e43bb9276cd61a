"""Formulas, rules and shields in experiment files."""

import re

import pytest

import ruleward as rw
from ruleward._experiments import bundled
from ruleward._experiments.cli.verdict import verdict
from ruleward._experiments.experiment import load
from ruleward._experiments.result import Result
from ruleward._experiments.running import run

# Straight through the lava takes two steps, and round it four.
TEXT = """
[world]
map = ["SLg", "..."]
max_steps = 20
[task]
formula = "F g"
[learner]
steps = 5_000
alpha = 1.0
epsilon = 0.8
seed = 0
[safety]
rules = ["G !L"]
"""


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "mine.toml").write_text(text)
        return load(tmp_path / "mine.toml")

    return read


@pytest.mark.parametrize(
    ("line", "value", "violation"),
    [
        ("", 0.9, 1),
        ("penalty = 0.05", 0.9 * 0.95 - 0.05, 1),
        ("penalty = 1", 0.9**3, 0),
        ("terminate = true", 0.9**3, 0),
        ("max_risk = 0", 0.9**3, 0),
    ],
)
def test_each_key_has_its_effect(read, line, value, violation):
    experiment = read(TEXT + line)
    result = run(experiment).result
    assert (result.value.low, result.violation.high) == pytest.approx((value, violation), abs=1e-6)
    assert (result.shield is not None) == ("max_risk" in line) == ("shield" in verdict(result))
    assert result.compiled
    assert read(experiment.to_toml()) == experiment


@pytest.mark.filterwarnings("ignore:.*impossible")
def test_the_result_and_the_verdict_say_what_the_shield_costs(read, tmp_path):
    result = run(read(TEXT.replace('"..."', '"###"') + "max_risk = 0")).result
    said = " ".join(verdict(result).split())
    assert "safely with the shield 0% Best without it, within the same bound 0%" in said
    assert said.endswith("The mask shield bars the task, so no training can help: raise max_risk.")
    (tmp_path / "result.json").write_text(result.to_json())
    shield = Result.load(tmp_path / "result.json").shield
    assert (shield.risk.high, shield.success_before.low, shield.success_after.high) == (0, 1, 0)


def test_a_shield_without_a_task_reports_its_risk_only(read):
    result = run(read(TEXT.replace('[task]\nformula = "F g"', "") + "max_risk = 0")).result
    assert (result.shield.risk.high, result.shield.success_after) == (0, None)
    assert "finishing" not in verdict(result)


def test_one_rule_needs_no_list(read):
    assert read(TEXT.replace('["G !L"]', '"G !L"')) == read(TEXT)


def test_a_declared_proposition_may_be_absent_from_the_map(read):
    text = TEXT.replace("G !L", "G !fire").replace("[task]", 'propositions = ["fire"]\n[task]')
    assert run(read(text)).result.violation.high == 0


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('formula = "F g"', "", "task: give a formula or a machine"),
        ('"F g"', '"F g"\nmachine = "x"', "task: give formula or machine, not both"),
        ('"F g"', '"F g &"', "task.formula: Cannot read the formula at column 6"),
        ('"F g"', '"G !L"', "task.formula: The task 'G !L' would be won by doing nothing"),
        ('"G !L"', '"G !L", "F g"', "safety.rules[2]: 'F g' is no safety rule"),
        ('"G !L"', '"G !l"', "safety: The rule 'G !l' names 'l'"),
        ('"G !L"', "", "safety.rules: give at least one rule"),
        ('"G !L"', "3", "safety.rules[1]: should be a valid string"),
        ("rules =", "rule =", "safety: unknown key 'rule'. Did you mean 'rules'?"),
        ('rules = ["G !L"]', "max_risk = 0.1", "safety: max_risk needs rules"),
        ("[safety]", "[safety]\nmax_risk = 5", "safety: max_risk must be between 0 and 1"),
        ("[safety]", "[safety]\npenalty = -1", "safety: penalty must be"),
    ],
)
def test_a_mistake_names_its_key(read, old, new, message):
    with pytest.raises(rw.RulewardError, match=re.escape(message)):
        run(read(TEXT.replace(old, new)))


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", ["key_door", "colour_bomb"])
def test_the_shielded_examples_learn_their_task_within_their_bound(name, seed):
    result = run(load(bundled.find(name)).seeded(seed)).result
    assert result.shield.kind == "budget"
    assert result.episode_value.low > 0.99 * result.best_within_risk.high
    assert result.safe_success.low > 0.99
    assert 0 < result.violation.high <= result.shield.risk.high <= 0.01


def test_a_cost_that_the_world_never_reports_is_refused_before_training(read):
    with pytest.raises(ValueError, match=r'safety\.cost: cost="info" needs a world that puts'):
        run(read(TEXT + 'cost = "info"'))


def test_glued_operators_are_read_by_the_worlds_labels(read, recwarn):
    text = TEXT.replace('"F g"', '"Fg"').replace('"G !L"', '"G[0..0]!L & XG!L & !XL"')
    result = run(read(text + "max_risk = 0")).result
    assert (result.value.low, result.violation.high) == pytest.approx((0.9**3, 0), abs=1e-6)
    assert not recwarn


def test_a_run_warns_once_of_a_formula_that_may_be_misread(read):
    text = TEXT.replace('"F g"', '"F(g | last)"').replace(
        "[world]", '[world]\npropositions = ["last"]'
    )
    with pytest.warns(UserWarning, match="ltlf2dfa") as caught:
        run(read(text))
    assert [each.filename for each in caught] == [__file__]
