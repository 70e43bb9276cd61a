"""Wherever figures are shown, so are their conditions and the warnings of their run."""

import json
import warnings

import gymnasium
import pytest
from gymnasium.spaces import Discrete
from typer.testing import CliRunner

import ruleward as rw
from ruleward._experiments.cli.commands import app
from ruleward._experiments.noting import noting_warnings

ROAD = """
import warnings
import gymnasium
from gymnasium.spaces import Discrete

class Road(gymnasium.Env):
    observation_space, action_space = Discrete(4), Discrete(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 0
        return 0, {"labels": set()}

    def step(self, action):
        warnings.warn("The <sensor> is saturated.")
        self.cell += 1
        return self.cell, 1.0, False, self.cell == 3, {"labels": set()}

gymnasium.register("CutRoad-v0", Road)
"""
FILE = """
world = { id = "cut_road:CutRoad-v0", propositions = ["crash"] }
safety = { rules = ["G !crash"] }
learner = { algorithm = "q_learning", steps = 30, seed = 0 }
"""
CUT = "For episodes that the world cut short after 3 steps"


class Road(gymnasium.Env):
    """The wall is at step 4. The world truncates at step 3, and if it `ends` terminates too."""

    observation_space, action_space = Discrete(5), Discrete(1)

    def __init__(self, ends=False):
        self.ends = ends

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 0
        return 0, {"labels": set()}

    def step(self, action):
        self.cell += 1
        labels = {"crash"} if self.cell == 4 else set()
        return self.cell, 1.0, self.ends and self.cell == 3, self.cell == 3, {"labels": labels}


def road(world, **options):
    return rw.make_env(world, rules="G !crash", propositions=["crash"], **options)


def drive(obs, rng):
    return 0


@pytest.mark.parametrize(
    ("ends", "limit", "cut"), [(False, None, 4), (False, 9, 4), (False, 3, 0), (True, None, 0)]
)
def test_a_sample_says_when_the_world_cut_it_short(ends, limit, cut):
    check = rw.sampled_check(road(Road(ends), max_steps=limit), drive, 0.9, 4)
    assert check.cut_short == cut
    for text in str(check), check._repr_html_():
        assert (CUT in text) == bool(cut)
        assert ("no time limit" in text or "within" in text) == (not cut)


def test_a_certificate_says_when_its_value_stops_at_a_cut():
    certificate = rw.verify(road(Road(), explore=True), drive, 0.5)
    assert float(certificate.value) == pytest.approx(1.75)
    assert CUT in str(certificate)


@pytest.mark.parametrize("check", [rw.verify, rw.sampled_check])
@pytest.mark.parametrize("explore", [True, {"seed": 0}])
def test_a_fixed_layout_is_named(check, explore):
    found = check(road(Road(ends=True), explore=explore), drive, 0.9)
    assert len(found.conditions) == (explore is not True)
    assert ("one layout only" in str(found) and "seed 0" in str(found)) == (explore is not True)


def test_warnings_are_noted_whatever_the_filters_and_shown_under_them():
    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("always")
        warnings.filterwarnings("ignore", "hidden")
        with noting_warnings() as noted:
            for text in "hidden", "plain", "plain":
                warnings.warn(text, stacklevel=1)
            warnings.warn("old", DeprecationWarning, stacklevel=1)
    assert noted == ["hidden", "plain"]
    assert [str(each.message) for each in shown] == ["plain", "old"]


@pytest.mark.filterwarnings("ignore:The <sensor>")
@pytest.mark.parametrize("command", ["run", "sweep"])
def test_a_folder_keeps_them_and_shows_them_at_the_top(command, tmp_path):
    (tmp_path / "cut_road.py").write_text(ROAD)
    file, out = tmp_path / "road.toml", tmp_path / "out"
    file.write_text(FILE + "sweep = { seeds = 1 }" * (command == "sweep"))
    arguments = [command, str(file), "--out", str(out)]
    done = CliRunner().invoke(app, arguments)
    if command == "sweep":  # Resuming trains nothing, and makes the page from the folder alone.
        (out / "report.html").unlink()
        done = CliRunner().invoke(app, arguments)
    result = json.loads(next(out.rglob("result.json")).read_text())
    assert result["warnings"] == ["The <sensor> is saturated."]
    assert result["conditions"][0].startswith(CUT)
    assert CUT in done.stdout
    assert "Warning: The <sensor> is saturated." in done.stdout
    top = (out / "report.html").read_text().partition("<section")[0]
    assert CUT in top
    assert "Warning: The &lt;sensor&gt; is saturated." in top
