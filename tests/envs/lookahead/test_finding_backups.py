import gymnasium
import numpy as np

import ruleward as rw
from ruleward._envs.lookahead import candidates
from ruleward._envs.lookahead.linear import Linear
from ruleward._envs.lookahead.python_imagination import PythonImagination
from ruleward._envs.lookahead.scene import scene_of


class Hilltop(gymnasium.Env):
    """A ball rolls away from 0 ever faster. Only feedback holds it, and only within 1."""

    observation_space = gymnasium.spaces.Dict({"x": gymnasium.spaces.Box(-9, 9, (1,), np.float64)})
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(-0.1, 0.1)
        return {"x": np.array([self.x])}, {"labels": set()}

    def step(self, action):
        self.x += 0.5 * (self.x + float(action[0]))
        labels = {"off"} if abs(self.x) > 2 else set()
        return {"x": np.array([self.x])}, 0.0, bool(labels), False, {"labels": labels}


class Lock(gymnasium.Env):
    """The alarm goes off at any wrong digit of the code, after which only 0 is right."""

    observation_space = gymnasium.spaces.Discrete(10)
    action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        self.typed = 0
        return 0, {"labels": set()}

    def step(self, action):
        right = action == (2, 1, 2, 1, 0)[self.typed]
        self.typed = min(self.typed + 1, 4)
        return self.typed, 0.0, False, False, {"labels": set() if right else {"alarm"}}


def best_in_python(world, rule):
    env = rw.make_env(world, rules=rule, max_steps=15)
    imagination = PythonImagination(scene_of(env))
    return imagination, candidates.found_backups(imagination)[0].backup


def test_the_search_finds_a_script_where_no_constant_is_safe():
    imagination, backup = best_in_python(Lock(), "G !alarm")
    assert (backup.actions, backup.then.action) == ((2, 1, 2, 1), 0)
    assert imagination.sample(backup, 1).failures == 0


def test_the_fitted_controller_recovers_from_near_the_edge():
    imagination, backup = best_in_python(Hilltop(), "G !off")
    assert isinstance(backup, Linear)
    assert imagination.sample(backup, 50).failures == 0
    bias, gain = backup.weights[0]
    for x in -0.9, 0.9:
        assert abs(x + 0.5 * (x + np.clip(bias + gain * x, -1, 1))) < 0.9
