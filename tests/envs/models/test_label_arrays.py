"""Models that carry their labels as arrays, and states with their own actions."""

import sys

import gymnasium
import numpy as np
import pytest
from scipy.sparse import eye_array
from specimens import assert_holds

import ruleward as rw

TABLE = [
    {0: [(0.5, 1, 0, False), (0.5, 2, 0, False)], 2: [(0.2, 1, 0, False), (0.8, 3, 0, False)]},
    [[(1, 1, 0, True)]],
    {1: [(1, 1, 0, False)]},
    [[(1, 3, 0, True)]],
]


@pytest.mark.parametrize("seed", range(8))
def test_label_arrays_give_what_a_label_function_gives(seed):
    rng = np.random.default_rng(seed)
    moves, rewards = rng.dirichlet(np.full(9, 0.3), (2, 9)), rng.random((9, 2))
    masks = {name: rng.permutation(9) < 3 for name in "abc"}
    given = {"a": masks["a"], "b": np.flatnonzero(masks["b"]), "c": {*np.flatnonzero(masks["c"])}}
    start = rng.dirichlet(np.ones(9))
    asked = {"task": "F(a & X(b | c))", "rules": "G !(b & !a)", "max_steps": 4, "world_reward": 1}
    carried = rw.make_env(rw.Model.from_arrays(moves, rewards, start, labels=given), **asked)
    called = rw.make_env(
        rw.Model.from_arrays(moves, rewards, start),
        label_fn=lambda state: {name for name in masks if masks[name][state]},
        **asked,
    )
    ours, theirs = (rw.verify(env, lambda obs, rng: obs[0] % 2, 0.9) for env in (carried, called))
    for figure in "value", "optimum", "success", "violation":
        assert float(getattr(ours, figure)) == pytest.approx(float(getattr(theirs, figure)))
    assert carried.reset(seed=seed)[1]["labels"] == called.reset(seed=seed)[1]["labels"]
    assert carried.step(0)[4]["labels"] == called.step(0)[4]["labels"]


def test_no_python_runs_for_each_state():
    def calls(size):
        rewards, made = np.zeros((size, 2)), []
        rewards[::2, 1] = -np.inf
        moves = [eye_array(size, k=1) + eye_array(size, k=1 - size), eye_array(size)]
        labels = {"odd": np.arange(size) % 2 == 1, "last": [size - 1]}
        sys.setprofile(lambda *event: made.append(None))
        try:
            model = rw.Model.from_arrays(moves, rewards, np.full(size, 1 / size), labels=labels)
            assert_holds(rw.max_success(rw.make_env(model, task="F last", max_steps=3)), 4 / size)
        finally:
            sys.setprofile(None)
        return len(made)

    for size in (10, 20_000):  # Imports and compiles, and large models have kernels of their own.
        calls(size)
    assert calls(20_000) < calls(10) + 2000


def test_a_label_that_holds_nowhere_is_known_and_a_misspelt_one_is_not():
    model = rw.Model.from_outcomes(TABLE, labels={"lava": []})
    assert_holds(rw.min_violation(rw.make_env(model, rules="G !lava")), 0)
    with pytest.raises(rw.RulewardError, match="lavva"):
        rw.make_env(model, rules="G !lavva")


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"a": [4]}, "state 4"),
        ({"a": [-1]}, "state -1"),
        ({"a": [True, False]}, "shape"),
        ({"a": [0, 0, 1, 0]}, "dtype=bool"),
        ({"a": [0.5]}, "state numbers"),
        ({"a": [[0], [1, 2]]}, "state numbers"),
        ({0: {"a"}}, "proposition"),
        (len, "labels must be"),
    ],
)
def test_bad_labels_are_refused(labels, message):
    with pytest.raises(rw.RulewardError, match=message):
        rw.Model.from_outcomes(TABLE, labels=labels)


def test_a_state_has_the_actions_of_its_row():
    model = rw.Model.from_outcomes(TABLE, labels={"goal": [1], "mud": [2]})
    env = model.as_env()
    env.reset()
    assert env.action_masks().tolist() == [True, False, True]
    assert_holds(rw.max_success(rw.make_env(model, task="!mud U goal")), 0.5)
    with pytest.raises(rw.RulewardError, match="State 1 must list at least one action"):
        rw.Model.from_outcomes([TABLE[1], {}])
    with pytest.raises(rw.RulewardError, match="State 0 has no action"):
        rw.Model.from_arrays([[[1]]], [[-np.inf]])


def test_masks_put_around_a_model_still_count():
    class Narrowed(gymnasium.Wrapper):
        def action_masks(self):
            return self.env.action_masks() & [self.env.s != 0, True, True]

    env = rw.make_env(
        Narrowed(rw.Model.from_outcomes(TABLE, labels={"goal": [1]}).as_env()), task="F goal"
    )
    assert_holds(rw.max_success(env), 0.2)
    assert "action_masks()" in rw.verify(env, rw.solve(env, 0.9), 0.9).assumes[0]


def test_a_gymnasium_table_that_lacks_an_action_needs_masks():
    env = gymnasium.make("FrozenLake-v1")
    del env.unwrapped.P[4][3]
    with pytest.raises(rw.NotExactError, match="lacks an action in state 4"):
        rw.solve(env, 0.9)
