"""Ctrl-C, pressed more than once, stops the work and loses nothing."""

import signal
from contextlib import suppress

import pytest
from typer.testing import CliRunner

import ruleward as rw
from ruleward import _interrupts
from ruleward._experiments import running
from ruleward._experiments.cli.commands import app
from ruleward._learn import storage, training

pytestmark = pytest.mark.filterwarnings("ignore:The learner saw no reward")


@pytest.fixture(autouse=True)
def _pythons_own_handler():
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    assert signal.signal(signal.SIGINT, earlier) is signal.default_int_handler


def press():
    signal.raise_signal(signal.SIGINT)


def press_before(monkeypatch, owner, name, when=lambda *_: True):
    function = getattr(owner, name)

    def pressed(*arguments, **options):
        if when(*arguments):
            press()
        return function(*arguments, **options)

    monkeypatch.setattr(owner, name, pressed)


@pytest.fixture
def _pressed_in_training(monkeypatch):
    press_before(monkeypatch, training.CompiledLoop, "run", lambda loop, last, _: last > 300)


@pytest.mark.usefixtures("_pressed_in_training")
def test_a_second_press_does_not_keep_the_table_from_the_agent(monkeypatch):
    env = rw.make_env("bridge", max_steps=20)
    press_before(monkeypatch, training, "uninterrupted")
    with pytest.raises(KeyboardInterrupt) as stop:
        rw.q_learning(env, steps=10**9, seed=0, initial_q=1)
    monkeypatch.undo()
    kept = stop.value.agent
    whole = rw.q_learning(env, steps=kept.steps, seed=0, initial_q=1)
    assert whole.q_table.min() < 1
    assert kept.q_table.tolist() == whole.q_table.tolist()


@pytest.mark.usefixtures("_pressed_in_training")
def test_the_command_saves_whatever_is_pressed_on_the_way(monkeypatch, tmp_path):
    (file := tmp_path / "e.toml").write_text(
        'world = { id = "bridge", max_steps = 20 }\nlearner = { steps = 1_000_000_000 }'
    )
    for owner, name in (training, "uninterrupted"), (running, "_result"), (storage, "save"):
        press_before(monkeypatch, owner, name)
    done = CliRunner().invoke(app, ["run", str(file), "--out", str(tmp_path / "out")])
    assert done.exit_code == 130
    assert 0 < rw.load_agent(tmp_path / "out/agent.npz").steps <= 300


def test_saving_an_agent_ends_before_ctrl_c_is_raised(monkeypatch, tmp_path):
    agent = rw.q_learning(rw.make_env("bridge", max_steps=20), steps=10, seed=0)
    press_before(monkeypatch, storage, "save")
    with pytest.raises(KeyboardInterrupt):
        agent.save(tmp_path / "agent.npz")
    assert rw.load_agent(tmp_path / "agent.npz").steps == 10


def test_code_that_swallows_ctrl_c_can_still_be_stopped(monkeypatch):
    raised = []
    with _interrupts.interrupted_once():
        for now in 100, 100.1, 104, 106, 107:
            monkeypatch.setattr(_interrupts, "monotonic", lambda now=now: now)
            raised.append(now)
            with suppress(KeyboardInterrupt):
                press()
                raised.pop()
    assert raised == [100, 106]


def test_a_handler_that_raises_nothing_gets_every_press():
    presses = []
    earlier = signal.signal(signal.SIGINT, lambda number, _: presses.append(number))
    with _interrupts.interrupted_once():
        press()
        press()
    signal.signal(signal.SIGINT, earlier)
    assert presses == [signal.SIGINT] * 2
