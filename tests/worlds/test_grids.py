"""Maps, the square grid, and drawing."""

import math

import numpy as np
import pytest

import ruleward as rw


@pytest.mark.parametrize("learner", [rw.q_learning, rw.sarsa])
def test_the_square_grid_program(learner):
    env = rw.gridworld_env(4)
    q = learner(env, 300, alpha=0.3, gamma=0.9, epsilon=0.1, seed=7)
    state, results = env.reset(), []
    assert state == 0
    for _ in range(6):
        result = env.step(state, q.predict(state))
        state = result.next_state
        results.append((result.reward, result.done))
    assert (state, results) == (15, [(-1, False)] * 5 + [(10, True)])
    assert (q.q_table.shape, q.rewards.shape) == ((16, 4), (300,))


# Q-learning's early figure is from a separate plain-Python learner; it starts faster than SARSA.
@pytest.mark.parametrize(("learner", "early"), [(rw.q_learning, -2.4), (rw.sarsa, -2.9)])
def test_the_square_grid_learning_curve(learner, early):
    env = rw.gridworld_env(4)
    curves = np.array([learner(env, 300, alpha=0.3, seed=seed).rewards for seed in range(100)])
    assert curves[:, :20].mean() == pytest.approx(early, abs=0.35)
    assert curves[:, -20:].mean() == pytest.approx(4.3, abs=0.1)
    assert 3 < curves[:, -20:].mean(axis=1).min() < curves[:, -20:].mean(axis=1).max() <= 5


def test_the_square_grid_takes_its_options():
    env = rw.gridworld_env(3, start=4, goal=1, step_reward=-2, goal_reward=7)
    steps = [env.step(env.reset(), action) for action in range(4)]
    assert steps == [(1, 7, True), (5, -2, False), (7, -2, False), (3, -2, False)]


@pytest.mark.parametrize(
    ("options", "cells", "chances"),
    [
        ({}, [1, 4, 7], [0.15, 0.7, 0.15]),
        ({"slip_to": "any"}, [1, 3, 4, 7], [0.1, 0.1, 0.7, 0.1]),
        ({"slip_to": "any", "actions": ["left", "right", "stay"]}, [3, 4], [0.15, 0.85]),
    ],
)
def test_a_slippery_step_at_a_wall_takes_one_draw_in_ascending_order(options, cells, chances):
    env = rw.GridWorld(["...", ".S#", "..."], slip=0.3, **options)
    for seed in range(60):
        env.reset(seed=seed)
        draw = np.random.default_rng(seed).random()
        assert env.step(1)[0] == cells[np.searchsorted(np.cumsum(chances), draw, "right")]


def test_a_start_is_one_integer_draw_in_ascending_order():
    env = rw.GridWorld("S.S\n.S.")
    for seed in range(10):
        assert env.reset(seed=seed)[0] == [0, 2, 4][np.random.default_rng(seed).integers(3)]


@pytest.mark.parametrize(
    "drawn", ["S.a\n.#G", ["S.a\n", ".#G\n"], "\ufeffS.a \r\n.#G\t\r\n\r\n", "\n  S.a\n  .#G\n  "]
)
def test_a_map_as_people_write_it_is_the_same_map(drawn):
    assert rw.GridWorld(drawn, render_mode="ansi").render() == "+-----+\n|x . a|\n|. # G|\n+-----+"


@pytest.mark.parametrize(
    ("drawn", "options", "message"),
    [
        ("S..\n..", {}, "row 2 has 2 cells"),
        ("s.G", {}, "no start.*capital"),
        ("\n", {}, "empty"),
        ("S. G", {}, "Row 1.*space"),
        (5, {}, "text"),
        ("SG", {"rewards": {"g": 1}}, "case"),
        ("SG", {"rewards": {"goal": 1}}, "single characters"),
        ("SG", {"rewards": {"G": math.nan}}, r"rewards\['G'\]"),
        ("SG", {"slip": 1.5}, "slip"),
        ("SG", {"slip_to": "sidways"}, "Did you mean 'sideways'"),
        ("SG", {"actions": ["up", "up"]}, "twice"),
        ("SG", {"render_mode": "png"}, "render_mode"),
    ],
)
def test_a_bad_world_is_refused_with_its_cause(drawn, options, message):
    with pytest.raises(rw.RulewardError, match=message):
        rw.GridWorld(drawn, **options)


def test_a_step_changes_only_two_cells_of_the_picture():
    env = rw.worlds.Bridge(render_mode="rgb_array")
    env.reset()
    before = env.render()
    env.step(1)
    size = len(before) // 4
    assert (before.shape, before.dtype) == ((4 * size, 7 * size, 3), np.uint8)
    changed = np.argwhere((before != env.render()).any(axis=2)) // size
    assert np.unique(changed, axis=0).tolist() == [[2, 0], [2, 1]]
    floor, wall, pit, goal = (
        tuple(before[r * size + 3, c * size + 3]) for r, c in [(0, 0), (1, 1), (3, 1), (2, 6)]
    )
    assert len({floor, wall, pit, goal}) == 4


def test_human_mode_shows_every_step_even_while_learning(capsys):
    agent = rw.q_learning(rw.GridWorld("S.", render_mode="human"), steps=3, seed=0)
    assert (capsys.readouterr().out.count("x"), agent.compiled) == (4, False)
