"""A memory that has no automaton is shown by its numbers."""

import pytest

import ruleward as rw
from ruleward._envs.attached import Attached
from ruleward._envs.bind import bind
from ruleward._experiments.cli.playing import Game
from ruleward._report.episode import played
from ruleward._report.grid_scene import scene_of
from ruleward._report.player import player_of
from ruleward._report.policy import panels_of
from ruleward._report.shading import value_shading
from ruleward._spec.memories.memory import Field, Memory, Role, Update
from ruleward._verify.policies import PolicyTable

RIGHT = 1


class Fuel(Memory):
    """Each step uses 1. If it `matters`, an empty tank is a violation."""

    name = "fuel"
    fields = (Field("fuel", 3),)

    def __init__(self, matters):
        self.roles = Role.SHOWN | Role.VIOLATES if matters else Role.SHOWN

    def start(self, labels):
        return (2,)

    def read(self, state, step):
        return Update((max(state[0] - 1, 0),))

    def violated(self, state):
        return Role.VIOLATES in self.roles and state == (0,)


def road(matters):
    env = rw.make_env(rw.GridWorld("S..g"), task="F g", max_steps=5)
    return Attached(env, Fuel(matters), "flat")


def onwards(obs, rng):
    return RIGHT


@pytest.mark.parametrize(
    ("matters", "rows"),
    [(True, ["holds, state 1   fuel", "VIOLATED   fuel"]), (False, ["1   fuel", "state 0   fuel"])],
)
def test_play_has_a_row_for_it(matters, rows):
    game = Game(road(matters), 0)
    for row in rows:
        game.press("right")
        assert row in game.screen(80, 24)


@pytest.mark.parametrize("matters", [True, False])
def test_an_episode_shows_it_beside_the_gauges(matters, tmp_path):
    binding = bind(road(matters))
    scene = scene_of(binding)
    player = player_of(binding, scene, {"": played(binding, scene, onwards, 5, 0)})
    assert player["gauges"] == ["fuel"]
    assert [frame["gauges"][0] for frame in player["runs"][0]["frames"]] == ["2", "1", "0", "0"]
    rw.save_episode(road(matters), onwards, tmp_path / "road.gif")
    assert (tmp_path / "road.gif").read_bytes().startswith(b"GIF")


def test_each_of_its_states_has_a_panel():
    binding = bind(road(matters=True))
    table = PolicyTable(onwards, binding)
    panels = panels_of(binding, scene_of(binding), table, value_shading(binding, table, 0.9))
    assert [panel.title.split(", ")[-1] for panel in panels.shown] == ["fuel 1", "fuel 2"]
