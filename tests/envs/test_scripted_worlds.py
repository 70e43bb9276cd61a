"""Wrappers remember steps and keep observations. Neither may change what a step comes to."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Discrete, MultiDiscrete

import ruleward as rw


class Scripted(gymnasium.Env):
    """Each action is the observation, the reward, the end and the labels that the step gives."""

    action_space = Discrete(1)

    def __init__(self, space, show):
        self.observation_space, self.show = space, show

    def reset(self, *, seed=None, options=None):
        return self.show(0), {"labels": set()}

    def step(self, action):
        cell, reward, ended, labels = action
        return self.show(cell), reward, np.bool_(ended), False, {"labels": labels}


WORLDS = {
    "int": (Discrete(3), int),
    "numpy": (Discrete(3), np.int64),
    "array": (MultiDiscrete([3]), lambda cell: np.array([cell])),
    "list": (MultiDiscrete([3]), lambda cell: [cell]),
}


@pytest.mark.parametrize("world", WORLDS)
@pytest.mark.parametrize("rules", [(), "G !b"])
def test_steps_that_differ_in_one_thing_get_their_own_results(world, rules):
    task = rw.RewardMachine({0: {"a": rw.To(1, reward=1)}, 1: {"a": rw.To(0, reward=10)}})
    penalty = {"penalty": 100} if rules else {}
    env = rw.make_env(Scripted(*WORLDS[world]), task=task, rules=rules, world_reward=2, **penalty)
    rng, over = np.random.default_rng(0), True
    for _ in range(2000):
        if over:
            env.reset()
            state, broken = 0, False
        cell, paid, over = int(rng.integers(3)), float(rng.integers(2)), bool(rng.random() < 0.2)
        labels = [set(), {"a"}, {"b"}][rng.integers(3)]
        obs, reward, ended, _, info = env.step((cell, paid, over, labels))
        broken |= bool(rules) and "b" in labels
        assert reward == 2 * paid + ("a" in labels) * (1, 10)[state] - 100 * broken
        state ^= "a" in labels
        assert obs.tolist() == [cell, state, *[broken] * bool(rules)]
        assert ended is over
        assert info["is_success"] is False
        obs[:], info["is_success"] = -1, None  # What a caller does to these must not last.


class Corridor(gymnasium.Env):
    """Four cells, shown in a new array each time or, if it `reuses`, always in the same one."""

    observation_space, action_space = MultiDiscrete([4]), Discrete(2)

    def __init__(self, reuses):
        self.reuses, self.cell = reuses, np.zeros(1, np.int64)

    def shown(self):
        return self.cell if self.reuses else self.cell.copy()

    def reset(self, *, seed=None, options=None):
        self.cell[0] = 0
        return self.shown(), {}

    def step(self, action):
        self.cell[0] = np.clip(self.cell[0] + 2 * action - 1, 0, 3)
        return self.shown(), -np.inf, False, False, {}


def moved(obs, action, next_obs):
    return {"moved"} if obs[0] != next_obs[0] else set()


def test_a_world_that_reuses_its_array_hides_no_violation_and_no_reward():
    task = rw.RewardMachine({0: {"": rw.To(0, lambda obs, _, after: int(after[0] - obs[0]))}})
    env = rw.make_env(Corridor(True), label_fn=moved, task=task, rules="G !moved")
    env.reset()
    steps = [env.step(action) for action in (0, 1, 1, 0)]
    assert [step[1] for step in steps] == [0, 1, 1, -1]
    assert [bool(step[4]["violated_rules"]) for step in steps] == [False, True, True, True]


def test_a_world_that_reuses_its_array_is_replayed_as_any_other():
    def learnt(reuses):
        label_fn = lambda obs: {0: {"near"}, 3: {"far"}}.get(obs[0], ())  # noqa: E731
        env = rw.make_env(Corridor(reuses), None, 20, label_fn=label_fn, task="F(far & F near)")
        return rw.q_learning(env, steps=500, counterfactual=True, seed=0).q_table

    assert learnt(False).any()
    assert np.array_equal(learnt(True), learnt(False))


def test_numbers_too_large_for_a_flat_observation_are_refused():
    world = Scripted(gymnasium.spaces.Box(0, 2**64 - 1, (1,), np.uint64), int)
    with pytest.raises(rw.RulewardError, match="obs_type='dict'"):
        rw.make_env(world, task="F a")
