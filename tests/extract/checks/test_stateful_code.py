"""Making a table neither changes users' code nor hides its memory."""

import functools
import random

import gymnasium
import numpy as np
import pytest

import ruleward as rw
from ruleward._extract.objects.borrowing import restoring_code

UP, RIGHT, DOWN, LEFT = range(4)
CALLS = 0


def detour():
    world = rw.GridWorld(["w####", "S..xg", "##..."], terminal="g")
    return rw.make_env(world, task="F g", rules="G !x", max_steps=20)


def careful(cell):
    return {0: DOWN, 7: DOWN, 14: UP}.get(cell, RIGHT)


class Warned:
    """Crosses the lava unless it has seen the sign in cell 0, where it never goes."""

    warned = False

    def predict(self, obs):
        self.warned |= obs[0] == 0
        return RIGHT if obs[0] == 7 and not self.warned else careful(obs[0])


def test_a_latch_that_only_tabulating_sets_is_refused_and_left_unset():
    with pytest.raises(rw.NotExactError, match="has a memory"):
        rw.verify(detour(), policy := Warned(), 0.9)
    assert not policy.warned


def test_an_opening_that_cannot_be_restored_is_seen_in_real_play():
    opening = iter([RIGHT] * 3)
    with pytest.raises(rw.NotExactError, match="has a memory"):
        rw.verify(detour(), lambda obs, rng: next(opening, careful(obs[0])), 0.9)


def test_a_cache_and_a_counter_are_accepted_and_left_alone():
    cache, calls = {}, []

    def policy(obs, rng):
        calls.append(obs)
        return cache.setdefault(obs[0], careful(obs[0]))

    assert rw.verify(detour(), policy, 0.9).violation.high == 0
    assert not cache
    assert not calls


def test_a_label_function_with_a_latch_is_refused_and_left_unset():
    key = False

    def labels(obs):
        nonlocal key
        key |= obs == 0
        return {"x"} if (obs == 3 and not key) or obs == 7 else set()

    env = rw.make_env(rw.GridWorld([".S...", "##.##"]), label_fn=labels, rules="G !x", max_steps=9)
    assert rw.sampled_check(env, lambda obs, rng: RIGHT, 0.9, 5, seed=0).violation.mean == 1
    with pytest.raises(rw.NotExactError, match="more than its arguments"):
        rw.verify(env, lambda obs, rng: RIGHT, 0.9)
    assert not key


def in_a_global():
    global CALLS
    CALLS += 1
    return CALLS


def in_a_default(calls=[]):  # noqa: B006
    calls.append(None)
    return len(calls)


class InSlots:
    __slots__ = ("calls",)

    def __call__(self):
        self.calls = getattr(self, "calls", 0) + 1
        return self.calls


class InTheClass:
    calls = 0

    def count(self):
        InTheClass.calls += 1
        return self.calls


@pytest.mark.parametrize(
    "count",
    [lambda: in_a_global() + 0, functools.partial(in_a_default), InSlots(), InTheClass().count],
)
def test_state_is_restored_wherever_it_is_kept(count):
    for _ in range(2):
        with restoring_code(count):
            assert (count(), count()) == (1, 2)


def test_a_policy_that_reads_the_world_in_a_rare_state_is_refused():
    world = rw.GridWorld(["#x#", "#.#", "S.g"], terminal="g", slip=1e-7)
    env = rw.make_env(world, rules="G !x", max_steps=10)
    with pytest.raises(rw.NotExactError, match="reads the environment"):
        rw.verify(env, lambda obs, rng: UP if world.s == 4 else RIGHT, 0.9)


@pytest.mark.parametrize("captured", [False, True])
def test_a_policy_that_reads_the_masks_is_told_so(captured):
    env = rw.make_env(rw.GridWorld("S.x"), rules="G !x", max_steps=9, max_risk=0)
    masks = env.action_masks if captured else lambda: env.action_masks()[:]
    with pytest.raises(rw.NotExactError, match="reads the environment"):
        rw.verify(env, lambda obs, rng: int(masks().argmax()), 0.9)


def test_predict_must_keep_to_the_probabilities():
    class Both:
        def action_probabilities(self, obs):
            return np.eye(4)[careful(obs[0])]

        def predict(self, obs):
            return RIGHT

    with pytest.raises(rw.RulewardError, match="probability 0"):
        rw.verify(detour(), Both(), 0.9)


@pytest.mark.parametrize("generator", [random, np.random])
def test_reseeding_a_global_generator_is_not_taken_for_other_odds(generator):
    class Coin(gymnasium.Env):
        observation_space, action_space = gymnasium.spaces.Discrete(2), gymnasium.spaces.Discrete(1)

        def __init__(self):
            self.P = {s: {0: [(0.5, 0, 0, False), (0.5, 1, 0, False)]} for s in range(2)}

        def reset(self, seed=None, options=None):
            return 0, {}

        def step(self, action):
            return int(generator.random() < 0.5), 0, False, False, {}

    env = rw.make_env(
        Coin(), label_fn=lambda obs: (), propositions=["x"], rules="G !x", max_steps=3, max_risk=0
    )
    episodes = set()
    for _ in range(300):
        generator.seed(0)
        env.reset()
        episodes.add(tuple(env.step(0)[0][0] for _ in range(3)))
    assert len(episodes) == 1
