"""A run's folder keeps its shield, and opening the run uses that one."""

import json

import pytest
from typer.testing import CliRunner

import ruleward as rw
from ruleward._experiments import experiment, folder
from ruleward._experiments.cli.commands import app
from ruleward._experiments.cli.playing import Game

EXPERIMENT = '''
[world]
map = """
S..g
.L..
"""
max_steps = 20
[task]
formula = "F g"
[safety]
rules = ["G !L"]
max_risk = 0.3
shield = "%s"
[learner]
steps = 300
'''


def run(place, kind, *more):
    (place / "mine.toml").write_text(EXPERIMENT % kind)
    arguments = ["run", str(place / "mine.toml"), "--out", str(place / "out"), *more]
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    return place / "out"


def test_the_saved_shield_gives_the_runs_figures_however_shields_are_made(tmp_path, monkeypatch):
    run(tmp_path, "budget")
    out = run(tmp_path, "budget", "--force")
    result = json.loads((out / "result.json").read_text())
    planned = experiment.load(out / "experiment.toml")
    with monkeypatch.context() as changed:
        changed.delattr(rw.Shield, "__init__")
        env = folder.env_of_run(out, planned)
    found = rw.verify(env, rw.load_agent(out / "agent.npz"), result["gamma"])
    assert found.violation.high == pytest.approx(result["violation"]["high"])
    assert found.value.low == pytest.approx(result["value"]["low"], abs=1e-5)
    game = Game(env, 0)
    game.press("right")
    assert "risk at most" in game.screen(100, 40)

    (out / "shield.npz").unlink()  # As in the folders of earlier releases.
    assert isinstance(folder.env_of_run(out, planned), rw.Shield)


def test_a_run_whose_shield_cannot_stand_alone_still_finishes(tmp_path):
    out = run(tmp_path, "lookahead")
    assert (out / "agent.npz").exists()
    with pytest.raises(rw.RulewardError, match="cannot stand alone"):
        rw.load_shield(out)
