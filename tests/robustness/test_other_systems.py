"""What differs between systems: home folders, consoles, open files and missing libraries."""

import io
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
from typer.testing import CliRunner

import ruleward as rw
from ruleward._experiments import cli, experiment
from ruleward._experiments.cli.commands import app
from ruleward._experiments.sweeps import sweep as running

MACHINE = 'edges = [{ from = 0, when = "g", to = "DONE", reward = 1 }]'
EXPERIMENT = f"""
world = {{ map = "S.g", max_steps = 9 }}
task.machine = {{ {MACHINE} }}
learner.steps = 500
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    """Return the home folder. Nothing may appear in the current one, such as a folder "~"."""
    for name in "home", "current":
        (tmp_path / name).mkdir()
    for variable in "HOME", "USERPROFILE":
        monkeypatch.setenv(variable, str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path / "current")
    (tmp_path / "home/e.toml").write_text(EXPERIMENT)
    yield tmp_path / "home"
    assert not list(Path().iterdir())


def ruleward(*arguments, status=0):
    done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done


def test_a_tilde_is_the_home_folder_in_arguments(home, monkeypatch):
    monkeypatch.setattr("ruleward._experiments.cli.run_page.add_report", lambda *_: False)
    assert "keeps what it held" not in ruleward("run", "~/e.toml", "--out=~/run").output
    rw.load_agent("~/run/agent.npz").save(Path("~/copy.npz"))
    assert rw.load_agent(home / "copy.npz").steps == 500
    (home / "s.toml").write_text(EXPERIMENT + "sweep.seeds = 1")
    monkeypatch.setattr(running, "run_in_processes", lambda *_: None)
    monkeypatch.setattr(running, "_add_report", lambda *_: None)
    rw.sweep("~/s.toml", "~/study")
    assert (home / "study/sweep.json").exists()


def test_a_tilde_is_the_home_folder_in_an_experiments_keys(home, tmp_path):
    for name, text in {"map.txt": "S.g", "m.toml": MACHINE, "f.py": "", "w.drn": "x"}.items():
        (home / name).write_text(text)
    world = {"map_file": "~/map.txt", "labels": "~/f.py:label"}
    rest = {"task": {"machine": "~/m.toml"}, "learner": {"steps": 1}}
    read = experiment.from_tables({"world": world, **rest}, tmp_path)
    assert (read.world.map, read.task.machine["edges"][0]["to"]) == ("S.g", "DONE")
    assert read.world.labels == f"{(home / 'f.py').resolve()}:label"
    read = experiment.from_tables({"world": {"file": "~/w.drn"}, **rest}, tmp_path)
    assert read.world.model_file.content == b"x"


@pytest.mark.parametrize("encoding", ["cp1252", "cp437"])
def test_a_console_spells_out_what_it_cannot_encode(monkeypatch, encoding):
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), encoding))
    monkeypatch.setattr(sys, "argv", ["ruleward", "explain", 'F "目標"'])
    monkeypatch.setattr(cli, "gc", Mock())
    with pytest.raises(SystemExit, match="0"):
        cli.main()
    assert rb"\u76ee\u6a19" in console.buffer.getvalue()


def test_a_file_that_is_open_elsewhere_is_kept_and_named(tmp_path, monkeypatch):
    (file := tmp_path / "m.toml").write_text("earlier")
    monkeypatch.setattr(Path, "replace", Mock(side_effect=PermissionError(13, "Access is denied")))
    with pytest.raises(rw.RulewardError, match=r"m\.toml: .* close it there"):
        rw.RewardMachine.from_formula("F g").save(file)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]


def test_without_graphviz_only_the_diagram_is_lost(home, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    assert ruleward("run", "~/e.toml", "--out=~/run").stderr.count("libglib2.0-0") == 1
    page = (home / "run/report.html").read_text(encoding="utf-8")
    assert "libxrender1" in page
    assert "<svg" in page
    refused = ruleward("explain", "F g", "--out=~/g.svg", status=2)
    assert "apt-get install" in refused.stderr
    env = rw.make_env("bridge", task="F goal", max_steps=2)
    with pytest.warns(UserWarning, match="libx11-6"):
        rw.save_episode(env, lambda obs, rng: 0, "~/walk.gif")
    assert (home / "walk.gif").read_bytes().startswith(b"GIF")
    with pytest.warns(UserWarning, match="libxext6"):
        assert rw.RewardMachine.from_formula("F g")._repr_svg_() is None
