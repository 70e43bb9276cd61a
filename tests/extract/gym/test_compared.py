"""Comparisons in real steps and in models."""

import copy
import math
import operator
import pickle
import random
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import ruleward as rw

UPRIGHT = "G(abs(x) < 2.4 & abs(angle) < 0.2)"
POLE = {"x": 0, "angle": 2}


class Scripted(gym.Env):
    """Shows the given observations and infos in turn, the first at reset."""

    action_space = spaces.Discrete(1)

    def __init__(self, space, observations, infos=None):
        self.observation_space = space
        self.script = list(zip(observations, infos or [{}] * len(observations), strict=True))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at = 0
        return self.script[0]

    def step(self, action):
        self.at += 1
        obs, info = self.script[self.at]
        return obs, 0.0, self.at == len(self.script) - 1, False, info


def vectors(rows, dtype=np.float64, infos=None):
    space = spaces.Box(0, 100, (len(rows[0]),), dtype)
    return Scripted(space, [np.array(row, dtype) for row in rows], infos)


def violations(env):
    """Return whether a rule is violated at reset and after each step."""
    found = [bool(env.reset()[1]["violated_rules"])]
    ended = False
    while not ended:
        _, _, ended, _, info = env.step(0)
        found.append(bool(info["violated_rules"]))
    return found


def random_expression(rng, depth):
    """Return a text, its precedence, and a function of three numbers that is written apart."""
    kind = rng.randrange(2 if depth == 0 else 10)
    if kind == 0:
        constant = rng.choice([0.5, 1, 2, 3, 1e-2])
        return str(constant), 4, lambda row: constant
    if kind == 1:
        at = rng.randrange(3)
        return rng.choice([f"obs[{at}]", "xyz"[at]]), 4, lambda row: row[at]
    a, a_binds, f = random_expression(rng, depth - 1)
    b, b_binds, g = random_expression(rng, depth - 1)
    if kind == 2:
        return f"abs({a})", 4, lambda row: math.fabs(f(row))
    if kind == 3:
        return f"-({a})", 3, lambda row: 0 - f(row)
    if kind == 4:
        function = rng.choice([min, max])
        return f"{function.__name__}({a}, {b}, 2)", 4, lambda row: function(f(row), g(row), 2)
    if kind == 5:
        return f"hypot({a},{b})", 4, lambda row: math.hypot(f(row), g(row))
    sign, binds, function = [
        ("+", 1, operator.add),
        ("-", 1, operator.sub),
        ("*", 2, operator.mul),
        ("/", 2, operator.truediv),
    ][kind - 6]
    a = a if a_binds >= binds else f"({a})"
    b = b if b_binds > binds else f"({b})"
    return f"{a} {sign} {b}", binds, lambda row: function(f(row), g(row))


def test_random_comparisons_agree_with_an_independent_evaluator():
    rng = random.Random(0)
    holds_at = {"<": [-1], "<=": [-1, 0], ">": [1], ">=": [0, 1], "==": [0], "!=": [-1, 1]}
    seen = []
    while len(seen) < 1500:
        rows = [[rng.randint(-6, 6) / 2 for _ in range(3)] for _ in range(6)]
        left, _, f = random_expression(rng, 3)
        right, _, g = random_expression(rng, 2)
        relation = rng.choice(list(holds_at))
        try:
            gaps = [f(row) - g(row) for row in rows]
        except ZeroDivisionError:
            continue
        text = f"{left} {relation} {right}"
        constant = not any(name in text.replace("hypot", "").replace("max", "") for name in "xyz[")
        if constant or ("hypot" in text and min(map(abs, gaps)) < 1e-9):  # Libraries round it.
            continue
        env = rw.make_env(vectors(rows), cost={text: 1}, variables={"x": 0, "y": 1, "z": -1})
        env.reset()
        for gap in gaps[1:]:
            seen.append(np.sign(gap) in holds_at[relation])
            assert env.step(0)[4]["cost"] == seen[-1], text
    assert 0.3 < np.mean(seen) < 0.7


@pytest.mark.parametrize("again", [lambda env: env, copy.deepcopy, lambda env: gym.make(env.spec)])
def test_the_pole_violates_just_when_it_leans_too_far(again):
    env = rw.make_env("CartPole-v1", rules=UPRIGHT, variables=POLE)
    env = again(pickle.loads(pickle.dumps(env)))
    obs, info = env.reset(seed=0)
    while abs(obs[2]) < 0.2:
        assert not info["violated_rules"]
        obs, _, _, _, info = env.step(1)
    assert info["violated_rules"]
    assert info["labels"] == {"abs(x) < 2.4"}


def test_numbers_are_compared_as_they_are_written():
    assert violations(
        rw.make_env(vectors([[0.1], [0.2]], np.float32), rules="G obs[0] <= 0.1")
    ) == [False, True]
    small = vectors([[5], [1]], np.uint8)  # 1 - 4 must not wrap round.
    assert violations(rw.make_env(small, rules="G(obs[0] - 4 > 0)")) == [False, True]
    assert violations(rw.make_env(vectors([[1], [0]]), rules="G(1 / obs[0] < 9)")) == [False, True]


@pytest.mark.parametrize("side", ["x", "min(1, x)", "max(1, x)", "(y - y) / (y - y)"])
def test_nan_is_refused(side):
    world = vectors([[math.nan, 1]])
    env = rw.make_env(world, rules=f"G !({side} > 3)", variables={"x": 0, "y": 1})
    with pytest.raises(rw.RulewardError, match="NaN"):
        env.reset()


def test_names_are_looked_up_in_order():
    space = spaces.Dict(a=spaces.Discrete(9), b=spaces.Discrete(9), at=spaces.Box(0, 9, (2,)))
    obs = {"a": 1, "b": 2, "at": np.array([3, 4], np.float32)}
    world = Scripted(space, [obs] * 2, [{"a": 7, "b": 7, "c": 5}] * 2)
    variables = {"a": ["at", 1], "d": lambda obs: obs["a"] + 5, "e": "b"}
    rule = "G(a == 4 & b == 2 & c == 5 & d == 6 & e == 2 & at[0] == 3 & obs['a'] == 1)"
    assert violations(rw.make_env(world, rules=rule, variables=variables)) == [False, False]


@pytest.mark.parametrize(
    ("world", "rule", "variables", "message"),
    [
        ("CartPole-v1", "G(angel < 1)", POLE, "Did you mean 'angle'"),
        ("bridge", "G(row < 1)", None, "names 'row'"),
        ("CartPole-v1", "G(x < 1)", {"x": 4}, "no part of an observation"),
        ("CartPole-v1", "G(obs < 1)", None, "must be one number"),
        ("CartPole-v1", "G(x < 1)", {"x": 0.5}, "must be an index"),
        ("CartPole-v1", "G(x < 1 & !lava)", POLE, 'no "labels"'),
        ("bridge", "G(obs < 999 & !lava)", None, "never reports"),
    ],
)
def test_refusals(world, rule, variables, message):
    with pytest.raises(rw.RulewardError, match=message):
        violations(rw.make_env(world, rules=rule, variables=variables))


def test_a_comparison_does_not_hide_that_a_world_has_no_labels():
    env = rw.make_env("CartPole-v1", task="F(obs[0] > 1)")
    with pytest.raises(rw.RulewardError, match='no "labels"'):
        violations(rw.SafetyMonitor(env, "G !lava"))


def test_the_start_counts_though_only_steps_have_info_or_labels():
    infos = [{}, {"charge": 3}, {"charge": 1}]
    rule = "G(obs[0] < 5 & charge >= 2)"
    assert violations(rw.make_env(vectors([[0]] * 3, infos=infos), rules=rule)) == [0, 0, 1]
    assert violations(rw.make_env(vectors([[9], [0], [0]], infos=infos), rules=rule))[0]
    env = rw.make_env(vectors([[0]] * 3, infos=infos), rules="G(charge < 2 -> X(obs[0] > 1))")
    with pytest.raises(rw.RulewardError, match="info of reset"):
        env.reset()

    rules = ["G moved", "G(moved & obs[0] < 5)"]
    for first, broken in [(0, ()), (9, (rules[1],))]:
        env = rw.make_env(vectors([[first], [0]]), label_fn=lambda o, a, n: {"moved"}, rules=rules)
        assert env.reset()[1]["violated_rules"] == broken


@pytest.mark.parametrize(
    "label_fn",
    [
        lambda info: info["seen"],
        lambda obs, info: info["seen"],
        lambda info, obs: info["seen"],
        lambda obs, *, info: info["seen"],
        lambda obs, action, next_obs, info: info["seen"],
        lambda obs, action, next_obs, reward, info=None: info["seen"],
    ],
)
def test_a_label_function_gets_info(label_fn):
    world = vectors([[0]] * 3, infos=[{"seen": []}, {"seen": []}, {"seen": ["crash"]}])
    assert violations(rw.make_env(world, label_fn=label_fn, rules="G !crash")) == [0, 0, 1]


def test_a_label_function_with_info_is_exact_on_a_model():
    def renamed(obs, info):
        return {"fell" for name in info["labels"] if name == "pit"}

    toss = rw.Model.from_outcomes(
        [[[(0.5, 0, 0, False), (0.5, 1, 0, False)]]] * 2, labels={"pit": [1]}
    )
    assert risk(rw.make_env(toss, label_fn=renamed, rules="G !fell", max_steps=2)) == pytest.approx(
        0.75
    )
    table = rw.make_env("FrozenLake-v1", label_fn=lambda obs, info: {"a"}, rules="G a")
    with pytest.raises(rw.RulewardError, match="reads the info"):
        risk(table, second)


class Walker(NamedTuple):
    height: int
    tired: bool


class Climb(gym.Env):
    """Goes up with probability 1/2, and reports twice its height."""

    observation_space = spaces.Discrete(5)
    action_space = spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at = 0
        return 0, {}

    def step(self, action):
        self.at = min(self.at + int(self.np_random.integers(2)), 4)
        return self.at, 0.0, False, False, {"twice": 2 * self.at}


class TabledClimb(Climb):
    P = {s: {0: [(0.5, s, 0.0, False), (0.5, min(s + 1, 4), 0.0, False)]} for s in range(5)}  # noqa: RUF012


def climb_model():
    def step(state, action):
        return [(0.5, state, 0, False), (0.5, Walker(min(state.height + 1, 4), True), 0, False)]

    return rw.Model.from_function(Walker(0, False), 1, step)


def climb_file(folder):
    pytest.importorskip("stormpy")
    (folder / "climb.prism").write_text(
        "mdp module m z : [-1..3] init -1; up : bool init false;\n"
        "[] true -> 0.5 : true + 0.5 : (z'=min(z+1, 3)) & (up'=true); endmodule"
    )
    return rw.Model.load(folder / "climb.prism")


def second(obs, rng):
    return 1


def first(obs, rng):
    return 0


def risk(env, policy=first, **options):
    return float(rw.verify(env, policy, 0.9, **options).violation)


@pytest.mark.parametrize(
    ("world", "low", "options"),
    [
        (lambda folder: climb_model(), "height < 2 | tired == 0", {}),
        (lambda folder: climb_model(), "height < 2", {"explore": True}),
        (climb_file, "z < 1 | up == 0", {}),
        (lambda folder: TabledClimb(), "obs < 2", {}),
        (lambda folder: TabledClimb(), "h < 1", {"variables": {"h": lambda obs: obs / 2}}),
        (lambda folder: Climb(), "obs < 2", {"explore": True}),
    ],
)
def test_figures_are_exact_on_every_kind_of_model(world, low, options, tmp_path):
    def made(**more):
        return rw.make_env(world(tmp_path), max_steps=4, **options, **more)

    twice_up = 11 / 16  # At least two of four tosses.
    assert risk(made(rules=f"G({low})")) == pytest.approx(twice_up)
    assert risk(made(), rules=f"G({low})") == pytest.approx(twice_up)
    found = rw.verify(made(task=f"F !({low})", cost={low: 1}), first, 1.0, rules=f"G({low})")
    assert float(found.success) == pytest.approx(twice_up)
    assert float(found.violation) == pytest.approx(twice_up)
    assert float(found.cost) == pytest.approx(1 + 3 / 4 + 4 / 8 + 5 / 16)
    assert risk(made(rules=f"G !({low})")) == 1  # The start counts.
    assert risk(made(), rules=f"G[0..0] !({low})") == 1


def test_info_is_exact_only_when_it_is_explored():
    env = rw.make_env(Climb(), max_steps=4, rules="G(twice < 4)", explore=True)
    assert risk(env) == pytest.approx(11 / 16)
    with pytest.raises(rw.RulewardError, match=r"info of real steps.*explore=True"):
        risk(rw.make_env(TabledClimb(), max_steps=4, rules="G(twice < 4)"))


def test_a_variable_that_keeps_count_gives_no_certificate():
    calls = []
    variables = {"n": lambda obs: calls.append(obs) or len(calls)}
    with pytest.raises(rw.RulewardError, match="depends on more"):
        risk(rw.make_env(climb_model(), max_steps=4, variables=variables, rules="G(n < 3)"))
    with pytest.raises(rw.RulewardError, match="depends on more"):
        risk(rw.make_env(climb_model(), max_steps=4, variables=variables), rules="G(n < 3)")


def test_a_shield_and_a_vector_keep_a_comparison():
    cells = {"column": lambda obs: obs % 4}
    env = rw.make_env("FrozenLake-v1", rules="G(column < 2)", variables=cells, max_risk=0)
    assert risk(env, second) == 0
    assert risk(rw.make_env("FrozenLake-v1", variables=cells), second, rules="G(column < 2)") > 0
    assert risk(env, first, rules="G(obs < 4)") > 0
    copies = rw.make_vec(env, 8)
    copies.reset(seed=0)
    for _ in range(100):
        assert (copies.step(copies.action_space.sample())[0][:, 0] % 4 < 2).all()


def test_wrappers_that_are_stacked_by_hand_compare_the_world_s_observation():
    task = rw.CrossProduct(rw.make_env(climb_model(), cost={"obs > 0": 1}), "F(height > 3)")
    env = rw.make_env(task, max_steps=4, rules="G(height < 2)")
    assert risk(env) == pytest.approx(11 / 16)
    patrol = rw.CrossProduct(climb_model(), "G F(height > 3)")
    assert float(rw.verify(rw.SafetyMonitor(patrol, "G(obs < 9)"), first, 0.9).success) > 0.999


def test_a_comparison_that_never_holds_is_a_known_name():
    env = rw.make_env("CartPole-v1", rules="G !(x > 99)", variables=POLE)
    assert rw.sampled_check(env, first, 0.9, n_episodes=5).violation.low == 0
    assert risk(rw.make_env("bridge", rules="G !(obs < 0)", max_steps=5)) == 0
