"""Pictures, play, exports and samples of several tasks."""

import pytest
from matplotlib.text import Text
from PIL import Image

import ruleward as rw
from ruleward._envs.bind import bind
from ruleward._experiments.cli.playing import Game
from ruleward._report.diagram import Diagram
from ruleward._spec.machines.description import outline

TASKS = {"near": "F a", "far": "F(b & F a)"}
MEAN = (1 + 0.5**4) / 2  # One step to a; or two to b and three back. Gamma is a half.


@pytest.fixture
def env():
    return rw.make_env(rw.GridWorld("aS.b"), task=TASKS, max_steps=10)


def texts(figure):
    return {each.get_text() for each in figure.findobj(Text)}


def test_a_policy_map_has_panels_for_each_task(env):
    figure = rw.draw(env, policy=rw.solve(env, 0.5), gamma=0.5)
    assert {"Task near: 0", "Task far: 0", "Task far: 1"} <= texts(figure)


def test_a_diagram_has_an_arrow_into_each_start(env):
    shape = outline(bind(env).spec.task.machine)
    assert [shape.nodes[at].name for at in (shape.start, *shape.other_starts)] == [
        "near: 0",
        "far: 0",
    ]
    layout = Diagram(shape)._layout
    assert sum("lp" not in edge for edge in layout["edges"]) == 2


def test_an_animation_plays_the_task_that_was_drawn(env, tmp_path):
    lengths = set()
    for seed in range(3):
        rw.save_episode(env, rw.solve(env, 0.5), tmp_path / "episode.gif", seed=seed)
        with Image.open(tmp_path / "episode.gif") as image:
            lengths.add(image.n_frames)
    assert lengths == {2, 6}


def test_play_names_the_task(env):
    for seed in range(4):
        name = env.reset(seed=seed)[1]["task"]
        assert f"Task     {name}\nMachine  state 0" in Game(env, seed).screen(80, 30)


def test_a_model_an_export_and_a_sample_give_the_mean(env, tmp_path):
    plan = rw.solve(env, 0.5)
    assert float(rw.solve(rw.Model.from_env(env), 0.5).value) == pytest.approx(MEAN, abs=1e-5)
    rw.export_drn(env, tmp_path / "tasks.drn", plan)
    loaded = rw.Model.load(tmp_path / "tasks.drn", reward="reward")
    # The file's first step draws the start.
    assert float(rw.solve(loaded, 0.5).value) == pytest.approx(0.5 * MEAN, abs=1e-5)
    sample = rw.sampled_check(env, plan, 0.5, seed=0).value
    assert sample.low < MEAN < sample.high < MEAN + 0.1
