"""What is said of one step on a grid."""

import numpy as np
import pytest

import ruleward as rw
from ruleward._envs.bind import bind
from ruleward._report.episode import played
from ruleward._report.grid_scene import scene_of
from ruleward._report.moves import move_of

UP, RIGHT, DOWN = 0, 1, 2


@pytest.mark.parametrize(
    ("action", "reached", "happened", "missed"),
    [
        (RIGHT, 1, "moved right", None),
        (UP, 0, "was blocked", None),
        (RIGHT, 3, "slipped, went down", (0, 1)),
        (UP, 1, "slipped, went right", (-1, 0)),
        (DOWN, 0, "slipped, stayed put", (1, 0)),
        (RIGHT, 5, "jumped to row 1, column 2", None),
    ],
)
def test_a_step_is_told_from_the_cells_before_and_after(action, reached, happened, missed):
    scene = scene_of(bind(rw.GridWorld("S..\n...")))
    move = move_of(scene, action, action, scene.board(0), scene.board(reached))
    assert (move.happened, move.missed, move.replaced) == (happened, missed, False)


def test_a_replaced_move_is_no_slip():
    env = rw.make_env(rw.GridWorld("SL\n.#"), rules="G !L", max_risk=0, max_steps=1)
    problem = bind(env)
    move = played(problem, scene_of(problem), lambda *_: np.int64(RIGHT), 1, 0)[1].move
    assert (move.chosen, move.replaced, move.missed) == ("right", True, None)
    assert move.taken != "right"


def test_each_thing_in_craft_has_its_own_colour():
    colours = rw.worlds.Craft().board_at(0).colours()
    assert len({colours[mark] for mark in "abcdefgh"}) == 8
