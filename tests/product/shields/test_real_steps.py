"""No call takes a real step that a shield forbids. The plant logs outside all objects."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Discrete
from typer.testing import CliRunner

import ruleward as rw
from ruleward._errors import InputError
from ruleward._experiments.cli.commands import app

FALLEN = 5


class Plant(gymnasium.Env):
    """Action 0 walks, and action 1 runs and may fall. Each step is appended to a file."""

    observation_space, action_space = Discrete(6), Discrete(2)

    def __init__(self, log, stride=1):
        self.log, self.stride, self.home = log, stride, 0
        self.P = {
            x: {
                0: [(1.0, min(x + 1, 4), 0.0, x >= 3)],
                1: [(0.9, min(x + 2, 4), 0.0, x >= 2), (0.1, FALLEN, 0.0, True)],
            }
            for x in range(6)
        }

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.home
        with self.log.open("a") as file:
            file.write("\n")
        return self.x, {}

    def step(self, action):
        with self.log.open("a") as file:
            file.write(str(action))
        fell = action == 1 and self.np_random.random() < 0.1
        self.x = FALLEN if fell else min(4, self.x + self.stride + int(action))
        return self.x, 0.0, self.x >= 4, False, {}


class Masked(Plant):
    def action_masks(self):
        return np.array([True, self.x != 1])


def labels(x):
    return {4: {"goal"}, FALLEN: {"fall"}}.get(x, set())


OPTIONS = {"label_fn": labels, "task": "F goal", "rules": "G !fall", "max_steps": 10}


def walks(obs, rng):
    return 0


@pytest.mark.parametrize(("kind", "plant"), [("mask", Plant), ("budget", Masked)])
def test_no_call_takes_a_forbidden_step(tmp_path, kind, plant):
    log = tmp_path / "log"
    env = rw.make_env(plant(log), **OPTIONS, max_risk=0, shield=kind)
    assert "0000" in log.read_text(), "The allowed actions were not tested."
    rw.Shield(rw.make_env(plant(log), **OPTIONS), 0, kind=kind)
    assert env.success_before >= 1
    agent = rw.q_learning(env, steps=100, seed=0)
    certificate = rw.verify(env, agent, 0.9, rules="G !goal")
    assert "Forbidden actions were never tried" in " ".join(certificate.assumes)
    rw.sampled_check(env, lambda obs, rng: 1, 0.9, n_episodes=20)
    rw.draw(rw.frontier(env, 0.9), policy=rw.solve(env, 0.9))
    rw.export_drn(env, tmp_path / "product.drn")
    vector = rw.make_vec(plant(log), 2, **OPTIONS, max_risk=0, shield=kind)
    vector.reset(seed=0)
    vector.step([1, 1])
    with pytest.raises(InputError, match="flal"):
        rw.verify(env, agent, 0.9, rules="G !flal")
    with pytest.raises(InputError, match="flal"):
        rw.make_env(plant(log), **OPTIONS | {"rules": "G !flal"}, max_risk=0, shield=kind)
    assert "1" not in log.read_text()


def test_trial_episodes_keep_to_the_budget(tmp_path):
    rw.make_env(Plant(tmp_path / "log"), **OPTIONS, max_risk=0.15, shield="budget")
    runs = {episode.count("1") for episode in (tmp_path / "log").read_text().split()}
    assert runs == {0, 1}  # Two would have a risk of 0.19.


def test_a_table_that_is_wrong_about_an_allowed_action_is_refused_at_once(tmp_path):
    with pytest.raises(rw.NotExactError, match="table P disagrees"):
        rw.make_env(Plant(tmp_path / "log", stride=2), **OPTIONS, max_risk=0, shield="mask")
    assert (tmp_path / "log").read_text().split() == ["0"]


def test_a_run_and_its_page_take_no_forbidden_step(tmp_path):
    log, experiment = tmp_path / "log", tmp_path / "plant.toml"
    gymnasium.register("LoggingPlant-v0", lambda: Plant(log))
    experiment.write_text(
        '[world]\nid = "LoggingPlant-v0"\nmax_steps = 10\nlabels = { goal = [4], fall = [5] }\n'
        '[task]\nformula = "F goal"\n'
        '[safety]\nrules = ["G !fall"]\nmax_risk = 0\nshield = "mask"\n'
        "[learner]\nsteps = 200\n"
    )
    try:
        done = CliRunner().invoke(app, ["run", str(experiment), "--out", str(tmp_path / "run")])
    finally:
        del gymnasium.registry["LoggingPlant-v0"]
    assert done.exit_code == 0, done.output
    assert (tmp_path / "run" / "report.html").exists()
    assert set(log.read_text()) == {"0", "\n"}
