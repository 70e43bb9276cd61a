import copy
import math
from dataclasses import replace

import gymnasium
import numpy as np
import pytest

import ruleward as rw
from ruleward._envs.lookahead import compiled_imagination
from ruleward._envs.lookahead.backups import Constant, Looping, Scripted
from ruleward._envs.lookahead.compiled_imagination import CompiledImagination
from ruleward._envs.lookahead.linear import Handover, Linear, outputs_of
from ruleward._envs.lookahead.python_imagination import PythonImagination
from ruleward._envs.lookahead.scene import Situation, scene_of

UPRIGHT = {"rules": "G(abs(x) < 2.4 & abs(angle) < 0.2)", "variables": {"x": 0, "angle": 2}}


class Line(gymnasium.Env):
    """The actions -1, 0 and 1 move along a line. It changes its position in place."""

    observation_space = gymnasium.spaces.Box(-1e6, 1e6, (1,), np.float64)
    action_space = gymnasium.spaces.Discrete(3, start=-1)

    def __init__(self, stride=1.0, slip=0.0):
        self.stride = stride
        self.slip = slip
        self.x = np.zeros(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = np.zeros(1)
        return self.x.copy(), {}

    def step(self, action):
        self.x += self.stride * action
        if self.slip and self.np_random.random() < self.slip:
            self.x += 1.0
        return self.x.copy(), 0.0, False, False, {}


class FussyLine(Line):
    """Its reset draws until it likes the start, which cannot be traced."""

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        while self.x[0] < 0.99:
            self.x = self.np_random.random(1)
        return self.x.copy(), {}


def imagined(env):
    scene = scene_of(env)
    compiled = CompiledImagination(scene)
    assert compiled.compiled, compiled.why_not_compiled
    return scene, compiled


def situation(scene, steps_left):
    return Situation(scene.tracker.world_obs, scene.tracker.config, steps_left)


def random_backup(world, rng, depth=0):
    space = world.action_space
    kind = rng.integers(5 - 2 * (depth > 1))
    if kind == 0:
        return Constant(space.sample())
    if kind == 1:
        actions = tuple(space.sample() for _ in range(4))
        return Looping(actions, int(rng.integers(4)), int(rng.integers(4)))
    if kind == 2:
        shape = gymnasium.spaces.flatdim(space), 1 + world.observation_space.shape[0]
        return Linear(rng.normal(size=shape), outputs_of(space), world.observation_space, space)
    if kind == 3:
        return Scripted((space.sample(), space.sample()), random_backup(world, rng, depth + 1))
    first = random_backup(world, rng, depth + 1)
    return Handover(first, int(rng.integers(1, 8)), random_backup(world, rng, depth + 1))


@pytest.mark.parametrize(
    ("make", "settings"),
    [
        (Line, {"rules": "G(obs[0] < 3) & G(obs[0] < -1 -> X X obs[0] > -3)"}),
        (Line, {"rules": "G(abs(obs[0]) < 3)", "task": "F(obs[0] > 1)"}),
        (lambda: "Pendulum-v1", {"rules": "G(abs(obs[2]) < 4)"}),
    ],
)
def test_verdicts_are_those_of_python(make, settings):
    env = rw.make_env(make(), max_steps=12, **settings)
    scene, compiled = imagined(env)
    python = PythonImagination(scene)
    compiled._python.test = None  # It must give each answer itself.
    rng = np.random.default_rng(0)
    env.action_space.seed(0)
    verdicts = []
    for seed in range(150):
        env.reset(seed=seed)
        now = situation(scene, int(rng.integers(1, 13)))
        question = now, env.action_space.sample(), random_backup(scene.world, rng), 0
        ours = compiled.test(*question)
        theirs = python.test(*question)
        assert replace(ours, expected=None) == replace(theirs, expected=None)
        assert compiled.difference(ours.expected, *theirs.expected) is None
        obs, labels, terminated = theirs.expected
        assert compiled.difference(ours.expected, obs + 0.01, labels, terminated)
        verdicts.append(ours.safe)
    assert 10 < sum(verdicts) < 145


def test_the_rest_of_a_safe_run_is_not_imagined_again():
    env = rw.make_env(Line(), rules="G(obs[0] < 50)", max_steps=45)
    scene, compiled = imagined(env)
    env.reset(seed=0)
    right = Constant(1)
    assert compiled.test(situation(scene, 45), 1, right, 0).safe
    compiled._player._kernel = None
    for left in range(44, 34, -1):
        env.step(1)
        assert compiled.test(situation(scene, left), 1, right, 0).safe


def test_a_point_that_a_run_met_in_another_phase_is_not_safe_for_that():
    env = rw.make_env(Line(), rules="G(obs[0] < 2)", max_steps=9)
    scene, compiled = imagined(env)
    env.reset(seed=0)
    there_and_back = Looping((1, -1), 0)
    assert compiled.test(situation(scene, 9), 0, there_and_back, 0).safe
    assert not compiled.test(situation(scene, 8), 1, there_and_back, 0).safe


def test_a_remembered_run_changes_no_verdict():
    # Questions differ from the one before in the state, the memory, the time or the backup alone.
    rules = "G(abs(obs[0]) < 5) & G(obs[0] > 1 -> X X X obs[0] < 2)"
    env = rw.make_env(Line(), rules=rules, max_steps=99)
    scene, compiled = imagined(env)
    python = PythonImagination(scene)
    backups = [Constant(-1), Constant(0), Constant(1), Looping((1, -1, -1, 1), 0)]
    rng = np.random.default_rng(0)
    configs = set()
    for seed in range(30):
        env.reset(seed=seed)
        for action in rng.integers(-1, 2, size=5).tolist():
            if env.step(action)[4]["violated_rules"]:
                break
            configs.add(scene.tracker.config)
    configs = sorted(configs)
    env.reset(seed=0)
    choices = [range(-3, 4), configs, range(2, 8), range(-1, 2), backups]
    question = [each[0] for each in choices]
    for _ in range(1500):
        at = rng.integers(5)
        question[at] = choices[at][rng.integers(len(choices[at]))]
        x, config, left, action, backup = question
        for shorter in 0, 1:
            env.unwrapped.x = np.array([float(x)])
            now = Situation(env.unwrapped.x.copy(), config, left - shorter)
            theirs = python.test(now, action, backup, 0)
            assert compiled.test(now, action, backup, 0).safe == theirs.safe
            x += int(rng.integers(-1, 2))
            if rng.random() < 0.3:
                config = configs[rng.integers(len(configs))]
            if rng.random() < 0.3:
                backup = backups[rng.integers(4)]


def test_only_a_run_that_repeats_is_safe_with_no_time_limit():
    env = rw.make_env(Line(), rules="G(obs[0] < 3)")
    scene, compiled = imagined(env)
    env.reset(seed=0)
    now = situation(scene, None)
    assert compiled.test(now, 1, Looping((1, -1, -1, 1), 0), 0).safe
    assert not compiled.test(now, 0, Constant(-1), 0).safe
    assert not compiled.test(now, 0, Handover(Constant(0), 40, Constant(1)), 0).safe
    assert not compiled.test(now, 0, Looping((0,) * 40 + (1,), 0), 0).safe


@pytest.mark.parametrize("world", [Line, FussyLine])
def test_chances_are_the_true_ones(world):
    # Staying put, the second slip in five steps breaks the rule.
    risk = 1 - 0.9**5 - 5 * 0.1 * 0.9**4
    env = rw.make_env(world(slip=0.1), rules="G(obs[0] < 2)", max_steps=5)
    scene, compiled = imagined(env)
    env.reset(seed=0)
    start = scene.tracker.world_obs
    generator = copy.deepcopy(env.np_random.bit_generator.state)
    n_runs = 40_000 if world is Line else 1000
    failures = compiled.sample(Constant(0), n_runs).failures
    assert abs(failures / n_runs - risk) < 4 * math.sqrt(risk / n_runs)
    now = situation(scene, 5)
    passed = np.mean([compiled.test(now, 0, Constant(0), 10).safe for _ in range(2000)])
    assert abs(passed - (1 - risk) ** 10) < 0.04
    assert not compiled.test(now, -1, Constant(-1), 0).safe
    assert env.np_random.bit_generator.state == generator
    assert env.unwrapped.x == start


def test_a_run_that_needs_a_new_entry_is_played_again_with_the_same_draws():
    env = rw.make_env(Line(slip=0.1), rules="G(obs[0] < 2)", max_steps=5)
    _, compiled = imagined(env)
    samples = []
    for _ in range(2):  # The table is empty the first time.
        compiled.seed(3)
        samples.append([compiled.sample(Constant(0), 1) for _ in range(60)])
    assert samples[0] == samples[1]
    assert any(sample.failures for sample in samples[0])


class WavyLine(Line):
    """It uses a cosine, so its trace is not known to be exact."""

    def step(self, action):
        self.x += self.stride * action * np.cos(0.0 * self.x)
        return self.x.copy(), 0.0, False, False, {}


def test_a_close_call_is_decided_by_python(monkeypatch):
    # This trace is out by a last bit, so for it the first step ends just short of the edge.
    traced = compiled_imagination.trace_of

    def slightly_wrong(world):
        trace = traced(world)
        env = rw.make_env(WavyLine(1 - 2.0**-53), rules="G(obs[0] < 1)")
        short = traced(scene_of(env).world)
        trace.step = short.step
        trace.step_program = short.step_program
        return trace

    monkeypatch.setattr(compiled_imagination, "trace_of", slightly_wrong)
    env = rw.make_env(WavyLine(), rules="G(obs[0] < 1)", max_steps=5)
    scene, compiled = imagined(env)
    env.reset(seed=0)
    position = env.unwrapped.x
    assert compiled.test(situation(scene, 2), 0, Constant(1), 0).safe
    assert not compiled.test(situation(scene, 2), 1, Constant(0), 0).safe
    assert env.unwrapped.x is position
    assert position == 0


def test_a_changed_world_and_a_copy_are_traced_anew():
    env = rw.make_env(Line(), rules="G(obs[0] < 3)", max_steps=12)
    scene, compiled = imagined(env)
    env.reset(seed=0)
    compiled.sample(Constant(0), 1)
    assert not compiled.has_changed()
    twin = copy.deepcopy(compiled)
    twin.scene.env.step(1)
    assert not twin.test(situation(twin.scene, 2), 1, Constant(1), 0).safe
    assert twin.compiled
    assert compiled.test(situation(scene, 2), 1, Constant(1), 0).safe
    env.unwrapped.stride = 1.5
    assert not compiled.test(situation(scene, 2), 1, Constant(1), 0).safe
    assert compiled.has_changed()


def test_what_is_not_compiled_says_why():
    settings = {"rules": "G(obs[0] < 3)", "max_steps": 5, "max_risk": 0, "shield": "lookahead"}
    env = rw.make_env(Line(), backup=lambda obs, rng: 0, **settings)
    assert not env.compiled
    assert "backup" in env.why_not_compiled


def test_cartpole_needs_no_backup_and_is_seldom_corrected():
    env = rw.make_env("CartPole-v1", **UPRIGHT, max_risk=0, shield="lookahead")
    assert (env.compiled, env.why_not_compiled) == (True, None)
    env.action_space.seed(0)

    def parking(obs):
        return int(0.1 * np.clip(obs[0] - 2, -1, 1) + 0.3 * obs[1] + 4 * obs[2] + obs[3] > 0)

    cases = (lambda _: env.action_space.sample(), 0.25), (parking, 0.02), (lambda _: 1, 0.55)
    for policy, most in cases:
        replaced = 0
        for seed in range(4):
            obs, _ = env.reset(seed=seed)
            for _ in range(500):
                obs, _, fell, _, info = env.step(policy(obs))
                assert not fell
                assert not info["violated_rules"]
                replaced += info["shield"]["replaced"]
        assert replaced <= most * 2000
