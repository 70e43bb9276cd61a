"""A wrapper remembers what a step comes to. Nothing that can change the result may be left out."""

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
