"""What counts as a state, and that exploring leaves no trace."""

import random
import sys
import time

import gymnasium as gym
import numpy as np
import pytest
from explorable import Corridor, risk_of_advancing

import ruleward as rw


def n_states(world, **options):
    return rw.Explored(world, **options).known_world(rewards=False).model.n_states


class Counting(Corridor):
    """Counts its steps, and truncates when `cut` says so."""

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return super().reset(seed=seed)

    def step(self, action):
        self.steps += 1
        obs, reward, ended, _, info = super().step(action)
        return obs, reward, ended, self.cut(self), info


class Logging(Corridor):
    def reset(self, *, seed=None, options=None):
        self.log = []
        return super().reset(seed=seed)

    def step(self, action):
        self.log.append(action)
        return super().step(action)


class Trapped(Corridor):
    """Its reset lays a trap in one episode of four."""

    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        self.trap = self.np_random.integers(4) == 0
        return result


def test_truncation_at_a_fixed_step_becomes_the_time_limit():
    world = Counting(cut=lambda env: env.steps >= 45)
    assert (rw.Explored(world).time_limit, n_states(world)) == (45, 32)


@pytest.mark.parametrize(("limit", "value"), [(30, 0), (31, 0.9**30)])
def test_the_goal_counts_only_within_that_limit(limit, value):
    env = rw.Explored(Counting(cut=lambda env: env.steps >= limit))
    assert float(rw.exact_return(env, lambda obs, rng: 1, 0.9)) == pytest.approx(value, abs=1e-6)


def test_any_other_truncation_is_refused():
    for world in (
        Counting(cut=lambda env: env.cell == 20),
        Counting(cut=lambda env: env.steps >= 40 + env.cell),
    ):
        with pytest.raises(rw.NotExactError, match="not always at the same step"):
            rw.Explored(gym.wrappers.TimeLimit(world, 60))


def test_a_step_counter_that_matters_late_stays_in_the_state():
    world = Counting(lambda env: env.steps == 38, cut=lambda env: env.steps >= 40)
    labels = rw.Explored(world).known_world(rewards=False).model.events.label_sets
    assert {"fall"} in labels
    with pytest.raises(rw.NotExactError, match="depends on 'steps', which is ignored"):
        rw.Explored(world, ignore="steps")


def test_a_state_that_grows_is_refused_by_name_unless_it_is_idle(monkeypatch):
    monkeypatch.setattr(rw.limits, "explored_states", 300)
    with pytest.raises(rw.LimitError, match="'log' has the most values"):
        rw.Explored(Logging(lambda env: len(env.log) > 1000))
    assert n_states(Logging()) == 32
    assert n_states(Logging(), ignore=["log"]) == 32
    with pytest.raises(ValueError, match=r"no attribute 'logs'.*log"):
        rw.Explored(Logging(), ignore=["log", "logs"])


@pytest.mark.parametrize("length", [31, 1000])
def test_an_ignored_log_on_which_a_label_depends_is_refused(length):
    with pytest.raises(rw.NotExactError, match="depends on 'log'"):
        rw.Explored(Logging(lambda env: len(env.log) > length), ignore="log")


def test_a_constant_that_changes_late_joins_the_state():
    class Wearing(Corridor):
        def reset(self, *, seed=None, options=None):
            self.floor[0] = 0
            return super().reset(seed=seed)

    def wear(env):
        worn, env.floor[0] = env.floor[0], 1
        return worn

    assert n_states(Wearing(wear, floor=np.zeros(1))) == 31 + 32


def test_what_one_episode_leaves_to_the_next_is_refused():
    with pytest.raises(rw.NotExactError, match="reset leaves 'worn'"):
        rw.Explored(Corridor(lambda env: env.worn or setattr(env, "worn", True), worn=False))


def test_a_seed_fixes_the_layout_and_leaves_the_steps_random():
    def far(env):
        return env.trap and env.np_random.random() < 0.5

    trapped = [np.random.default_rng(seed).integers(4) == 0 for seed in range(30)]
    seed = trapped.index(True)
    assert risk_of_advancing(Trapped(far)) == pytest.approx(1 / 8)
    assert risk_of_advancing(Trapped(far), seed=seed) == pytest.approx(1 / 2)
    clear = rw.Explored(Trapped(far), seed=trapped.index(False)).known_world(rewards=False)
    assert {"fall"} not in clear.model.events.label_sets
    env, falls = rw.Explored(Trapped(far), seed=seed), 0
    for episode in range(60):
        env.reset(seed=None if episode else 0)
        assert env.unwrapped.trap
        falls += [bool(env.step(1)[4]["labels"]) for _ in range(31)][-1]
    assert 15 < falls < 45


def functions():
    modules = random, np.random, time, gym.utils.seeding, gym.Space
    return [dict(vars(each)) for each in modules], sys.gettrace()


@pytest.mark.parametrize("error", [None, KeyboardInterrupt, ZeroDivisionError])
@pytest.mark.parametrize("seed", [None, 3])
def test_exploring_leaves_no_trace(error, seed):
    def far(env):
        env.log.append(random.random() < 0.5 and np.random.rand() < 0.5)
        if error:
            raise error

    world = Logging(far)
    world.reset(seed=7)
    world.step(1)
    log, rng, attributes = world.log, world.np_random, dict(vars(world))

    def generators():
        return rng.bit_generator.state, random.getstate(), str(np.random.get_state())

    before = functions(), generators()
    if error:
        with pytest.raises(error if error is KeyboardInterrupt else rw.NotExactError):
            rw.Explored(world, seed=seed, ignore="log")
    else:
        rw.Explored(world, seed=seed, ignore="log")
    assert (functions(), generators()) == before
    assert vars(world) == attributes
    assert (world.log is log, world.np_random is rng, log) == (True, True, [1])


def test_an_interrupt_puts_back_what_lies_outside_the_environment():
    floor, calls = [0], 0

    def far(env):
        nonlocal calls
        floor[0] = calls = 1
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        rw.Explored(Corridor(far))
    assert (floor, calls) == ([0], 0)
