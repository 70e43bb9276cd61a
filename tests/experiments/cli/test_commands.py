"""``ruleward run`` and ``ruleward examples``, as a user meets them."""

import json
import os
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

import ruleward as rw
from ruleward._experiments import judging, running
from ruleward._experiments.cli.commands import app

EXPERIMENT = """
[world]
map = "S..g"
max_steps = 20

[task.machine]
edges = [{ from = 0, when = "g", to = "DONE", reward = 1 }]

[learner]
steps = 5_000
"""


@pytest.fixture(autouse=True)
def _in_a_folder_with_an_experiment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("mine.toml").write_text(EXPERIMENT)


def ruleward(*arguments, status=0):
    done = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert done.exit_code == status, done.output
    return done


def edit(old, new):
    assert old in EXPERIMENT
    Path("mine.toml").write_text(EXPERIMENT.replace(old, new))


def saved(folder):
    return json.loads(Path(folder, "result.json").read_text())


def check_raises(monkeypatch, failure):
    def verify(*_):
        raise failure

    monkeypatch.setattr(judging, "verify", verify)


def test_run_prints_a_verdict_and_takes_a_new_folder_each_time():
    first, second = ruleward("run", "mine.toml"), ruleward("run", "mine.toml")
    assert "Chance of finishing the task within 20 steps" in first.stdout
    assert "It is optimal" in first.stdout
    assert f"Saved in {Path('runs/mine-1')}\n" in first.stdout
    assert f"Saved in {Path('runs/mine-2')}\n" in second.stdout
    assert first.stderr == ""


def test_json_is_alone_on_standard_output_and_equals_the_saved_result():
    result = json.loads(ruleward("run", "mine.toml", "--json", "--seed", "0", "--out", "a").stdout)
    assert result == saved("a")
    assert result["value"] == pytest.approx({"low": 0.81, "high": 0.81}, abs=1e-6)
    known = {"steps": 5_000, "compiled": True, "method": "exact", "violation": None, "seed": 0}
    assert known.items() <= result.items()


def test_the_saved_experiment_repeats_a_run_that_had_no_seed():
    ruleward("run", "mine.toml", "--out", "a")
    ruleward("run", "a/experiment.toml", "--out", "b")
    assert saved("a") == saved("b")
    first, second = (rw.load_agent(f"{folder}/agent.npz") for folder in "ab")
    assert first.q_table.tolist() == second.q_table.tolist()


def test_an_earlier_run_is_refused_before_training_and_replaced_only_by_force(monkeypatch):
    ruleward("run", "mine.toml", "--out", "a", "--seed", "1")
    with monkeypatch.context() as patch:
        patch.setattr(running, "run", lambda _: pytest.fail("It trained."))
        assert "--force" in ruleward("run", "mine.toml", "--out", "a", status=2).stderr
    assert saved("a")["seed"] == 1
    ruleward("run", "mine.toml", "--out", "a", "--seed", "2", "--force")
    assert saved("a")["seed"] == 2
    assert sorted(path.name for path in Path().iterdir()) == ["a", "mine.toml"]


@pytest.mark.parametrize(
    ("old", "new", "parts"),
    [
        ('"S..g"', '["S..g", ".."]', ["world: ", "2"]),
        ('"S..g"', '"...g"', ["world: ", "start"]),
        ("max_steps = 20", "slip = nan", ["world: ", "slip", "nan"]),
        ("max_steps = 20", "max_steps = 0", ["world: ", "max_steps"]),
        ('when = "g"', 'when = "g &"', ["task.machine: ", "g &"]),
        ('when = "g"', 'when = "gg"', ["task: ", "gg", "Did you mean 'g'?"]),
        ("steps = 5_000", "steps = 5_000\ngamma = 1.5", ["learner: ", "gamma", "1.5"]),
        ("steps = 5_000", "", ["learner: ", "steps"]),
        ("steps = 5_000", '"[/bold]" = 1', ["learner: unknown key '[/bold]'"]),
    ],
)
def test_a_mistake_exits_with_2_says_where_and_writes_nothing(old, new, parts):
    edit(old, new)
    done = ruleward("run", "mine.toml", "--json", status=2)
    assert done.stderr.startswith(f"Error: mine.toml: {parts[0]}")
    assert all(part in done.stderr for part in parts)
    assert done.stdout == ""
    assert not Path("runs").exists()


@pytest.mark.filterwarnings("always")
def test_a_warning_is_one_plain_line():
    edit("max_steps = 20", "max_steps = 20\nterminal = 'Q'")
    (line,) = ruleward("run", "mine.toml").stderr.splitlines()
    assert line.startswith("Warning: ")
    assert "Q" in line


def test_a_return_that_diverges_is_reported():
    Path("mine.toml").write_text(
        '[world]\nmap = "S."\nstep_reward = -1\n[learner]\nsteps = 100\ngamma = 1\n'
    )
    assert "minus infinity" in ruleward("run", "mine.toml", "--out", "a").stdout
    assert saved("a")["value"] == {"low": "-inf", "high": "-inf"}


@pytest.mark.parametrize(
    ("failure", "status", "message"),
    [
        (rw.LimitError("too big"), 2, "not be checked: too big"),
        (KeyboardInterrupt(), 130, "Ctrl-C"),
    ],
)
def test_the_agent_is_saved_when_the_check_does_not_finish(monkeypatch, failure, status, message):
    check_raises(monkeypatch, failure)
    done = ruleward("run", "mine.toml", "--out", "a", status=status)
    assert message in done.stderr
    assert "has not been checked" in done.stdout
    assert rw.load_agent("a/agent.npz").steps == 5_000
    assert (saved("a")["method"], saved("a")["value"]) == (None, None)


def test_the_agent_is_saved_even_when_the_check_crashes(monkeypatch):
    check_raises(monkeypatch, RuntimeError())
    with pytest.raises(RuntimeError):
        ruleward("run", "mine.toml", "--out", "a")
    assert saved("a")["error"] == "RuntimeError"


def test_ctrl_c_on_a_terminal_keeps_what_was_learnt():
    pty = pytest.importorskip("pty")
    edit("steps = 5_000", "steps = 100_000_000_000")
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "ruleward", "run", "mine.toml", "--out", "a"]
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=terminal, text=True, env=environment
    ) as process:
        try:
            drawn = b""
            while drawn.count(b"Learning") < 2:
                assert select.select([screen], [], [], 120)[0], f"No progress bar: {drawn}"
                drawn += os.read(screen, 4096)
            process.send_signal(signal.SIGINT)
            output, _ = process.communicate(timeout=240)
        finally:
            process.kill()
            os.close(screen)
            os.close(terminal)
    assert process.returncode == 130
    assert "What was learnt is saved in a" in output
    assert saved("a")["error"] == "Interrupted during training."
    assert 0 < rw.load_agent("a/agent.npz").steps == saved("a")["steps"]


def test_examples_lists_and_prints_files_that_run():
    listed = [line.split()[0] for line in ruleward("examples").stdout.splitlines()]
    assert {"bridge", "letter_world"} <= set(listed)
    Path("copy.toml").write_text(ruleward("examples", "bridge").stdout)
    copy, original = (ruleward("run", name, "--json").stdout for name in ("copy.toml", "bridge"))
    assert copy == original


def test_a_users_file_wins_over_an_example_of_the_same_name():
    Path("mine.toml").rename("bridge")
    assert "5,000 steps" in ruleward("run", "bridge").stdout


@pytest.mark.parametrize("command", ["run", "examples"])
def test_a_misspelt_example_gets_a_suggestion(command):
    assert "Did you mean 'letter_world'?" in ruleward(command, "leter_world", status=2).stderr


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "ruleward", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "examples" in done.stdout
    assert "typer" in loaded
    assert not loaded & {"numba", "scipy", "matplotlib", "lark", "rich", "pydantic"}
