"""`ruleward play`, driven through a real pseudo-terminal."""

import os
import select
import subprocess
import sys
import time

import pytest

import ruleward as rw
from ruleward._experiments.cli.playing import Game

pty = pytest.importorskip("pty")
termios = pytest.importorskip("termios")

UP, DOWN, RIGHT = "\x1b[A", "\x1b[B", "\x1b[C"
EXPERIMENT = '''
[world]
map = """
S.kd
.L..
"""
labels = { k = "key", d = "door", L = "lava" }
max_steps = 20
[task]
formula = "F(key & F door)"
[safety]
rules = ["G !lava"]
%s
[learner]
steps = 1
'''


class Terminal:
    def __init__(self, path):
        self.ours, self.theirs = pty.openpty()
        termios.tcsetwinsize(self.theirs, (30, 100))
        self.mode = termios.tcgetattr(self.theirs)
        self.process = subprocess.Popen(
            [sys.executable, "-m", "ruleward", "play", str(path)],
            stdin=self.theirs,
            stdout=self.theirs,
            stderr=self.theirs,
            env={**os.environ, "TERM": "xterm"},
        )

    def press(self, keys, *expected):
        os.write(self.ours, keys.encode())
        shown, deadline = "", time.monotonic() + 120
        while not all(text in shown for text in expected):
            assert time.monotonic() < deadline, shown
            assert self.process.poll() is None, shown
            if select.select([self.ours], [], [], 0.2)[0]:
                shown += os.read(self.ours, 65536).decode()


@pytest.fixture
def terminal(tmp_path, request):
    path = tmp_path / "walk.toml"
    path.write_text(EXPERIMENT % request.param)
    opened = Terminal(path)
    yield opened
    opened.process.kill()
    os.close(opened.ours)
    os.close(opened.theirs)


@pytest.mark.parametrize("terminal", [""], indirect=True)
def test_walking_moves_the_machine_and_the_rule(terminal):
    terminal.press("", "|x . k d|", "holds", "q quits")
    terminal.press(RIGHT + RIGHT, "|S . x d|", "Labels   key", "state 1")
    terminal.press(RIGHT, "DONE", "Reward   1, total 1", "The task is done.")
    terminal.press(RIGHT + "R", "Step     0 of 20")
    terminal.press("?" + DOWN + RIGHT, "VIOLATED   G !lava", "Step     2 of 20")
    terminal.press("q")
    assert terminal.process.wait(60) == 0
    assert termios.tcgetattr(terminal.theirs) == terminal.mode


@pytest.mark.parametrize("terminal", ["max_risk = 0"], indirect=True)
def test_the_shield_says_what_it_forbids_and_replaces(terminal):
    terminal.press("", "forbids nothing")
    terminal.press(RIGHT, "forbids down")
    terminal.press(DOWN, "replaced down by up")


def test_without_a_terminal_it_says_so():
    done = subprocess.run(
        [sys.executable, "-m", "ruleward", "play", "bridge"],
        capture_output=True,
        text=True,
        input="",
    )
    assert done.returncode == 2
    assert "needs a terminal" in done.stderr


def test_counters_are_shown():
    machine = rw.RewardMachine({0: {"c": rw.To(0, add=(2,))}}, counters=(1,))
    game = Game(rw.make_env(rw.GridWorld("Sc"), task=machine), 0)
    game.press("right")
    assert "Counters 3" in game.screen(80, 24)


def test_a_large_map_is_shown_round_the_agent():
    rows = ["." * 200] * 150 + ["." * 120 + "S" + "." * 79] + ["." * 200] * 49
    lines = Game(rw.GridWorld(rows), 0).screen(80, 24).split("\n")
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 80
    assert sum(". x ." in line for line in lines) == 1


def test_the_map_is_explained_and_a_long_formula_fits():
    lines = Game(rw.make_env("office", task=rw.worlds.office.TASKS["patrol"]), 0).screen(50, 24)
    assert "n plant" in " ".join(lines.split())
    assert max(map(len, lines.split("\n"))) <= 50
    assert len(lines.split("\n")) <= 24


def test_arrows_follow_gymnasiums_own_numbering():
    game = Game(rw.make_env("FrozenLake-v1", world_args={"is_slippery": False}), 0)
    game.press("down")
    assert "Observation 4" in game.screen(80, 24)


def test_the_budget_the_steps_left_and_the_cost_are_shown():
    world = rw.GridWorld("S.g\nxxx", slip=0.2)
    options = {"max_steps": 2, "clock": True, "cost": lambda obs, action, after: 1.5}
    env = rw.make_env(world, task="F g", rules="G !x", max_risk=0.3, shield="budget", **options)
    game, table = Game(env, seed=0), env.shield_table

    def rows():
        return {line[:9].strip(): line[9:] for line in game.screen(100, 40).splitlines()}

    first = table.permissions.budgets[0, table.permissions.first_levels[0]]
    assert 0 < first <= 0.3
    assert float(rows()["Budget"].removesuffix("% left")) == pytest.approx(100 * first, abs=0.11)
    assert (rows()["Steps"], rows()["Cost"]) == ("2 left", "0 so far")
    game.press("up")
    game.press("up")
    assert (rows()["Steps"], rows()["Cost"]) == ("0 left", "3 so far")
    assert "Budget" not in rows()
    game.press("r")
    assert rows()["Cost"] == "0 so far"
