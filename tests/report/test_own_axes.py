"""Drawing on a user's axes, and the papers' curve of reward per step."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import ruleward as rw
from ruleward._errors import InputError
from ruleward._report.curves import moving_mean


@pytest.fixture(scope="module")
def env():
    return rw.make_env("bridge", task="F goal", rules="G !pit", max_steps=30)


def test_every_kind_of_picture_stays_on_the_axes_given(env, tmp_path):
    agent = rw.q_learning(env, steps=2000, initial_q=1, seed=0)
    figure = Figure((12, 8))
    axes = list(figure.subplots(2, 3).flat)
    drawn = [
        rw.draw(env, ax=axes[0]),
        rw.draw(env, policy=agent, ax=axes[1]),
        rw.draw(rw.RewardMachine.from_formula("F goal"), ax=axes[2]),
        rw.draw(rw.frontier(env, 0.9), ax=axes[3]),
        rw.draw_curve({"$a": agent}, tmp_path / "all.svg", title="$b_$", ax=axes[4]),
    ]
    assert all(each is figure for each in drawn)
    assert (figure.axes, figure.texts, figure.legends) == (axes, [], [])
    assert [bool(ax.child_axes or ax.lines) for ax in axes] == [True] * 5 + [False]
    assert "$b_$" in (tmp_path / "all.svg").read_text()
    with pytest.raises(InputError, match="one Matplotlib Axes"):
        rw.draw(env, ax=axes)


def test_text_is_scaled_with_the_picture(env):
    small, large = (rw.draw(env, title="T", ax=Figure((n, n)).add_subplot()) for n in (3, 6))
    sizes = [figure.axes[0].texts[0].get_fontsize() for figure in (small, large)]
    assert sizes[1] == pytest.approx(2 * sizes[0])


def test_a_moving_mean():
    steps, heights, _ = moving_mean(np.array([1.0, 3.0, 8.0]), np.array([10, 20, 10]), 2)
    assert (steps.tolist(), heights.tolist()) == ([10, 30, 40], [1, 2, 5.5])


def test_reward_per_step_ends_on_the_quartiles_of_the_latest_hundred_episodes(env):
    agents = [rw.q_learning(env, 300, initial_q=1, seed=seed) for seed in range(5)]
    last = sorted((agent.rewards / agent.lengths)[-100:].mean() for agent in agents)
    (axes,) = rw.draw_curve(agents, show="reward_per_step").axes
    band = axes.collections[0].get_paths()[0].vertices
    at_end = band[band[:, 0] == band[:, 0].max(), 1]
    assert last[1] < last[3]
    assert [at_end.min(), axes.lines[0].get_ydata()[-1], at_end.max()] == pytest.approx(last[1:4])
