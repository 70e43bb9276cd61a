"""A table as `max_risk`, in runs, verdicts, pages and sweeps."""

import json

import pytest
from typer.testing import CliRunner

from ruleward._experiments.cli.commands import app
from ruleward._experiments.result import Result

FILE = """
[world]
map = ["......", "S.w..G", "..w...", "C....."]
labels = { C = "cliff", w = "puddle", G = "goal" }
slip = 0.1
max_steps = 30

[task]
formula = "F goal"

[safety]
rules = ["G !cliff", "G !puddle"]
max_risk = { "G !cliff" = 0, "rule 2" = 0.1 }

[learner]
algorithm = "q_learning"
gamma = 0.9
steps = 30_000
initial_q = 1.0
seed = 0
"""
UNSHIELDED = FILE.replace("[learner]", 'shield = "none"\n[learner]')


def command(tmp_path, name, text):
    (tmp_path / "file.toml").write_text(text)
    arguments = [name, str(tmp_path / "file.toml"), "--out", str(tmp_path / "out")]
    done = CliRunner().invoke(app, arguments)
    return done.exit_code, " ".join(done.output.split())


def test_a_shielded_run_reports_each_bound(tmp_path):
    code, said = command(tmp_path, "run", FILE)
    assert code == 0, said
    result = Result.load(tmp_path / "out" / "result.json")
    assert result.max_risk_by_rule == {"G !cliff": 0, "G !puddle": 0.1}
    assert result.shield.risk_by_rule["G !cliff"].high == 0
    assert 0 < result.by_rule["G !puddle"].high <= result.shield.risk_by_rule["G !puddle"].high
    assert "within the bound of 0%" in said
    assert "within the bound of 10%" in said
    assert "Nothing bounds that risk" not in said
    assert "a risk of at most 10% for" in (tmp_path / "out" / "report.html").read_text()


def test_without_a_shield_each_rule_is_judged_by_its_own_bound(tmp_path):
    text = UNSHIELDED.replace('"G !cliff" = 0,', '"G !cliff" = 0.5,')
    _, said = command(tmp_path, "run", text)
    assert Result.load(tmp_path / "out" / "result.json").over_bound
    assert "within the bound of 50%" in said
    assert 'does not keep within the risk bound of 10% for "G !puddle"' in said


def test_a_sweep_varies_one_rules_bound(tmp_path):
    sweep = '[sweep]\nsafety.max_risk."rule 2" = [0.1, 0.2]\nsafety.shield = ["budget", "none"]\n'
    code, said = command(tmp_path, "sweep", FILE + sweep)
    assert code == 0, said
    results = [json.loads(each.read_text()) for each in (tmp_path / "out").rglob("result.json")]
    assert sorted(each["max_risk_by_rule"]["G !puddle"] for each in results) == [0.1, 0.1, 0.2, 0.2]
    assert "Ruled out" in (tmp_path / "out" / "report.html").read_text()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (UNSHIELDED.replace("rule 2", "rule 3"), "not one of the rules"),
        (FILE.replace("= 0.1 }", '= "low" }'), "must be a finite number"),
        (FILE.replace("q_learning", "lagrangian"), "not a bound for each rule"),
        (UNSHIELDED.replace("none", "lookahead"), "not a bound for each rule"),
    ],
)
def test_what_cannot_be_kept_is_refused_before_training(tmp_path, text, message):
    code, said = command(tmp_path, "run", text)
    assert code
    assert message in said
    assert not (tmp_path / "out" / "result.json").exists()
