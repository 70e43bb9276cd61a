"""Tracing Gymnasium's worlds, and worlds as people write them."""

import copy
import math
import random
import sys
import time
from dataclasses import dataclass

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from scipy import stats

import ruleward as rw
from ruleward._extract.gym.compared import Compared
from ruleward._extract.gym.costs import Costs
from ruleward._extract.gym.labelled import Labelled
from ruleward._extract.tracing import kernel_source, tracer
from ruleward._extract.tracing.trace import (
    COST,
    LABELS,
    UNTRACED,
    StaleTraceError,
    UntraceableError,
    new_rng,
    trace_of,
)

CLASSIC = ["CartPole-v1", "MountainCar-v0", "MountainCarContinuous-v0", "Pendulum-v1", "Acrobot-v1"]
RNG = new_rng(np.random.default_rng(0))


def stepped(trace, state, action):
    obs = np.zeros(trace.n_obs)
    out = np.zeros(5)
    trace.step(state, np.array(action, float).ravel(), RNG, obs, out)
    return obs, out


def labels_in(trace, out):
    return {name for at, name in enumerate(trace.names) if int(out[LABELS]) >> at & 1}


def follow(env, n_steps=300, policy=None):
    """Trace a world without chance, and compare each of some steps."""
    trace = trace_of(env)
    tolerance = 0 if trace.exact else 1e-6
    env.action_space.seed(1)
    seen, _ = env.reset(seed=1)
    for _ in range(n_steps):
        action = policy(seen) if policy else env.action_space.sample()
        action = trace.real_action(np.ravel(action))
        state = trace.read()
        obs, out = stepped(trace, state, action)
        seen, reward, terminated, truncated, info = env.step(action)
        expected = [*trace.read(), *seen, reward, terminated]
        np.testing.assert_allclose([*state, *obs, *out[:2]], expected, tolerance, tolerance)
        assert labels_in(trace, out) == set(info.get("labels", ()))
        assert out[COST] == pytest.approx(info.get("cost", 0))
        if terminated or truncated:
            seen, _ = env.reset()
        trace.check_unchanged()
    return trace


class Line(gymnasium.Env):
    """A point whose next place is `move(self, action)`."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = spaces.Discrete(2)

    def __init__(self, move):
        self.move = move
        self.x = 0.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = 0.0
        return np.array([self.x]), {}

    def step(self, action):
        self.x = float(self.move(self, action))
        return np.array([self.x]), 0.0, False, False, {}


@pytest.mark.parametrize("name", CLASSIC)
def test_classic_control_compiles_unchanged(name):
    trace = follow(gymnasium.make(name))
    assert trace.reset is not None
    assert not trace.draws


def test_code_after_a_branch_is_computed_once(monkeypatch):
    sources = []
    source_of = kernel_source.source_of

    def noted(*args):
        sources.append(source_of(*args))
        return sources[-1]

    monkeypatch.setattr(kernel_source, "source_of", noted)
    trace_of(gymnasium.make("Acrobot-v1"))
    # One path takes over 20 sines and cosines, and there are hundreds of paths.
    assert sources[0].count("np.sin") + sources[0].count("np.cos") < 45


def test_a_car_that_meets_the_wall_and_the_goal():
    env = gymnasium.make("MountainCarContinuous-v0")
    follow(env, policy=lambda obs: [math.copysign(1.5, obs[1])])


def test_labels_comparisons_and_costs():
    def label(obs, action, next_obs):
        return {"rising"} if next_obs[2] > obs[2] else set()

    env = Labelled(gymnasium.make("CartPole-v1"), label)
    tests = [f"abs(angle) < 0.0{digit}" for digit in range(1, 10)]
    tests += [f"hypot(obs[0], obs[1]) > 0.{digit}" for digit in range(1, 10)]
    env = Costs(Compared(env, tests, {"angle": 2}), {"rising & abs(angle) < 0.05": 2})
    assert set(follow(env).names) >= {"rising", *tests}


@dataclass
class Body:
    position: np.ndarray
    speed: float = 0.0


OBSTACLES = [(np.array([0.3, 0.1]), 0.2), (np.array([-0.3, 0.2]), 0.25), (np.array([0, -0.4]), 0.2)]


def wrapped(angle):
    return (angle + np.pi) % (2 * np.pi) - np.pi


class Rover(gymnasium.Env):
    observation_space = spaces.Box(-9, 9, (5,))
    action_space = spaces.Box(-1, 1, (2,))

    def __init__(self):
        self.start = np.zeros(2, dtype=np.float32)
        self.waypoints = np.array([[0.1, 0.0], [0.0, 0.2], [-0.2, 0.0]])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.body = Body(self.start.copy())
        self.body.position += self.np_random.normal(0, 0.01, size=2)
        self.heading = 0.0
        self.battery = 5.0
        self.steps = 0
        self.reached = 0
        self.mode = "driving"
        return self._obs(), {}

    def _obs(self):
        extra = [math.cos(self.heading), self.body.speed, self.battery]
        return np.concatenate([self.body.position, extra]).astype(np.float32)

    def step(self, action):
        assert self.action_space.contains(action)
        turn, push = np.clip(action, self.action_space.low, self.action_space.high)
        self.heading = wrapped(self.heading + float(turn))
        self.body.speed = min(0.9 * self.body.speed + 0.1 * abs(float(push)), 0.15)
        self.body.position += self.body.speed * np.array(
            [np.cos(self.heading), np.sin(self.heading)]
        )
        self.body.position[self.body.position > 1] = 1
        self.battery = max(0, self.battery - 0.2)
        self.steps += 1
        labels = set()
        for centre, radius in OBSTACLES:
            if np.linalg.norm(self.body.position - centre) < radius:
                labels.add("crash")
                self.mode = "dented"
        gap = np.linalg.norm(self.waypoints[self.reached] - self.body.position)
        if gap < 0.2:
            self.reached = (self.reached + 1) % len(self.waypoints)
        info = {"labels": labels, "cost": float(self.mode == "dented"), "gap": gap}
        return self._obs(), -gap, self.steps >= 40, False, info


def test_a_world_as_people_write_them():
    env = Rover()
    trace = follow(Costs(env, "info"))
    assert trace.names == ("crash",)
    assert trace.info_keys == {"gap"}
    assert trace.reset is not None


def test_wrappers_that_change_actions_and_rewards():
    env = gymnasium.wrappers.RescaleAction(gymnasium.make("Pendulum-v1"), np.float32(0), 1)
    follow(gymnasium.wrappers.TransformReward(env, lambda reward: reward / 2), 50)


def test_writing_a_state_puts_the_world_there():
    env = gymnasium.make("MountainCar-v0")
    trace = trace_of(env)
    env.reset(seed=0)
    env.step(0)
    state = trace.read()
    first = [env.step(2)[0].tolist() for _ in range(5)]
    trace.write(state)
    assert [env.step(2)[0].tolist() for _ in range(5)] == first


class Dice(Line):
    observation_space = spaces.Box(-np.inf, np.inf, (10,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.rng = np.random.default_rng(seed)
        return np.zeros(10), {}

    def step(self, action):
        return np.array(self.move(self.rng, np.random, random)), 0.0, False, False, {}


def throw(generator, legacy, plain):
    return [
        *generator.normal([1, -1], 2),
        generator.uniform(-1, 3),
        generator.random(dtype=np.float32),
        generator.integers(2, 5, endpoint=True),
        generator.choice([1.0, 4.0, 9.0], p=[0.2, 0.5, 0.3]),
        generator.exponential(2) + generator.binomial(3, 0.3),
        legacy.randint(3),
        plain.choice([1, 5]),
        plain.gauss(1, 3),
    ]


def test_draws_have_numpys_distributions():
    trace = trace_of(Dice(throw))
    assert trace.draws
    state = np.zeros(trace.n_state)
    trace.reset(state, RNG, np.zeros(10), np.zeros(5))
    ours = np.array([stepped(trace, state, 0)[0] for _ in range(4000)])
    sources = np.random.default_rng(0), np.random.RandomState(0), random.Random(0)
    theirs = np.array([throw(*sources) for _ in range(4000)])
    assert stats.ks_2samp(ours, theirs, method="asymp").pvalue.min() > 1e-3
    assert np.abs(np.corrcoef(ours.T) - np.eye(10)).max() < 0.06


def test_the_point_robot_has_noise_and_labels():
    trace = trace_of(rw.make_env("point_robot"))
    assert trace.draws
    assert trace.names == ("blue", "green", "hazard")


def unwound(env, action):
    x = env.x + 0.7
    while x > 1:
        x -= 1
    return x


def guarded(env, action):
    if env.x >= 50:
        raise ValueError(f"{env.x} is too far.")
    return 1 / (env.x + 2)


@pytest.mark.parametrize(
    ("move", "x"),
    [
        (unwound, 50.0),
        (guarded, 50.0),
        (guarded, -2.0),
        (lambda env, action: int(env.x) * 3 % 2, 2.0**52 + 1),
        (lambda env, action: list(range(99))[int(env.x)], 50.0),
        (guarded, np.float32(1)),
    ],
)
def test_a_step_that_is_not_covered_says_so(move, x):
    env = Line(move)
    trace = trace_of(env)
    assert stepped(trace, trace.read(), 0)[1][LABELS] == 0
    assert stepped(trace, trace.read(), 2)[1][LABELS] == UNTRACED  # There is no such action.
    env.x = x
    state = trace.read()
    assert stepped(trace, state, 0)[1][LABELS] == UNTRACED
    assert state.tolist() == trace.read().tolist()


def rarely(then):
    return lambda env, action: then(env) if env.x > 9 else action


def swallowing(env):
    try:
        return math.gamma(env.x)
    except BaseException:
        return 1.0


@pytest.mark.parametrize(
    ("then", "reason"),
    [
        (lambda env: math.gamma(env.x), "needs its value"),
        (swallowing, "needs its value"),
        (lambda env: np.interp(env.x, [0, 1], [0, 1]), "np.interp"),
        (lambda env: env.np_random.poisson(3), "poisson"),
        (lambda env: time.time(), "module time"),
        (lambda env: len(str(env.x)), "text"),
    ],
)
def test_what_cannot_be_traced_is_refused_with_its_line(then, reason):
    before = dict(globals())
    line = then.__code__.co_firstlineno + 2 * (then is swallowing)
    with pytest.raises(UntraceableError, match=rf"test_trace.py, line {line}: .*{reason}"):
        trace_of(Line(rarely(then)))
    assert globals().keys() == before.keys()
    assert all(globals()[name] is value for name, value in before.items())


def test_hidden_state_and_hidden_chance_are_refused():
    numbers = iter(range(9))
    with pytest.raises(UntraceableError, match="'numbers' holds a range_iterator"):
        trace_of(Line(rarely(lambda env: next(numbers))))
    with pytest.raises(UntraceableError, match="global generator"):
        trace_of(Line(rarely(lambda env: sys.modules["random"].random())))
    history = []
    with pytest.raises(UntraceableError, match="new types or sizes, in history"):
        trace_of(Line(lambda env, action: history.append(action) or 0))
    assert history == []


def test_state_that_only_a_rare_path_changes_is_found():
    hits = [0]

    def hit(env):
        hits[0] += 1
        return hits[0] + 9

    env = Line(rarely(hit))
    trace = trace_of(env)
    env.x = 10.0
    state = trace.read()
    assert [stepped(trace, state, 0)[0][0] for _ in range(3)] == [10, 11, 12]
    assert hits == [0]


def test_a_test_of_identity_with_true_is_followed():
    env = Line(lambda env, action: 5 if (env.x > 9) is True else 0)
    trace = trace_of(env)
    env.x = 10.0
    assert stepped(trace, trace.read(), 0)[0] == [5]


def test_an_array_that_is_shared_and_written_to_is_refused():
    def move(env, action):
        env.now += 1
        if env.x > 9:
            env.before = env.now
        return env.before[0]

    env = Line(move)
    env.now = np.zeros(1)
    env.before = np.zeros(1)
    with pytest.raises(UntraceableError, match="'now' is changed in place, and can share"):
        trace_of(env)


def test_a_wrong_kernel_is_caught_by_real_steps(monkeypatch):
    monkeypatch.setitem(kernel_source._TEMPLATES, "add", "{} - {}")
    with pytest.raises(UntraceableError, match="differs from a real step"):
        trace_of(Line(lambda env, action: env.x + 1))


def test_a_reset_that_cannot_be_traced_leaves_the_step():
    class Picky(Line):
        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            while self.x < 0.5:
                self.x = self.np_random.random()
            return np.array([self.x]), {}

    trace = follow(Picky(lambda env, action: env.x + action), 5)
    assert trace.reset is None
    assert "loop" in trace.why_no_reset


def test_tracing_leaves_an_episode_as_it_was(monkeypatch):
    env = gymnasium.wrappers.RecordEpisodeStatistics(gymnasium.make("CartPole-v1"))
    env.reset(seed=3)
    env.step(0)
    twin = copy.deepcopy(env)
    monkeypatch.setattr(type(env.unwrapped), "render", lambda self: pytest.fail("It rendered."))
    env.unwrapped.render_mode = "human"
    module = dict(vars(sys.modules[type(env.unwrapped).__module__]))
    trace_of(env)
    assert vars(sys.modules[type(env.unwrapped).__module__]) == module
    assert env.unwrapped.render_mode == "human"
    env.unwrapped.render_mode = None
    assert env.step(1)[0].tolist() == twin.step(1)[0].tolist()
    assert env.episode_lengths == 2
    assert env.reset()[0].tolist() == twin.reset()[0].tolist()


def test_a_change_to_the_world_is_noticed(monkeypatch):
    gains = np.ones(2)
    env = Line(lambda env, action: env.x * env.drag + gains[action] + OBSTACLES[0][1])
    monkeypatch.setattr(Line, "drag", 0.5, raising=False)
    env.gust = 1
    env.rain = 1
    changes = {
        "gains": lambda: gains.fill(2),
        "drag": lambda: monkeypatch.setattr(Line, "drag", 0.4),
        "move": lambda: setattr(env, "move", lambda env, action: OBSTACLES[0][1]),
        "OBSTACLES": lambda: monkeypatch.setitem(globals(), "OBSTACLES", [(0, 1)]),
        "wind": lambda: setattr(env, "wind", 1),
        "gust": lambda: setattr(env, "gust", 2),
        "rain": lambda: delattr(env, "rain"),
    }
    for name, change in changes.items():
        trace = trace_of(env)
        env.reset(seed=0)
        env.step(1)
        trace.check_unchanged()
        change()
        with pytest.raises(StaleTraceError, match=name):
            trace.check_unchanged()


CENTRES = [(at, 0.3 + at % 3) for at in range(16)]


def counted(env, action):
    hits = 0
    for centre, radius in CENTRES:
        if abs(env.x - centre) < radius:
            hits += 1
    return hits


def flagged_twice(env, action):
    seen = set()
    for centre, radius in CENTRES:
        if abs(env.x - centre) < radius:
            seen.add("near")
    total = np.zeros(2)
    view = total[1:]
    for centre, radius in CENTRES[:8]:  # What the first loop found must not settle these.
        if abs(env.x - centre) < radius:
            view[0] = centre
    return total[1] + 100 * len(seen)


def skipping(env, action):
    skip = False
    total = 0
    for step in [1] * 12:  # Only the number of turns tells these apart.
        if skip:
            skip = False
        elif env.x > total * 3 or env.x < -total:
            total += step
            skip = env.x > 12 + total
    return total


def collected(env, action):
    near = [centre for centre, radius in CENTRES[:7] if abs(env.x - centre) < radius]
    return sum(near)


def running_totals(x):
    total = 0
    for centre, radius in CENTRES[:7]:
        if abs(x - centre) < radius:
            total += centre
        yield total * (centre == 6)


def generated(env, action):
    for total in running_totals(env.x):  # noqa: B007
        pass
    return total


def nested(env, action):
    env.last = 0
    for row in range(4):
        for column in range(5):
            if abs(env.x - 5 * row - column) < 1.2:
                env.last = row
    return env.last + action


@pytest.mark.parametrize("move", [counted, flagged_twice, skipping, collected, generated, nested])
def test_loops_over_many_obstacles(move):
    env = Line(move)
    env.last = 0
    trace = trace_of(env)
    for x in np.arange(-4, 22, 0.1).tolist():
        env.x = x
        assert stepped(trace, trace.read(), 1)[0] == env.step(1)[0]


def test_a_state_that_keeps_growing_is_refused_after_few_paths(monkeypatch):
    monkeypatch.setattr(tracer, "_MOST_PATHS", 100)
    with pytest.raises(UntraceableError, match="new types or sizes, in dealer, player"):
        trace_of(gymnasium.make("Blackjack-v1"))
