"""Traces of seeded random programs, compared with Python from states that no episode visits."""

import random

import gymnasium
import numpy as np
import pytest

from ruleward._extract.tracing.trace import LABELS, UNTRACED, new_rng, trace_of

TEMPLATE = """
import math
import numpy as np

def step(self, action):
    a, b = self.doubles
    c, d = self.singles
    e, n, u = self.plain, self.count, action[0]
{body}
    self.doubles = np.clip(np.array([a, b], dtype=np.float64), -9, 9)
    self.singles = np.array([c, d], dtype=np.float32).clip(-9.0, 9.0)
    self.plain = float(min(max(e, -9), 9))
    self.count = (n + int(self.plain)) % 7
    labels = {{"p"}} if {test} else set()
    return np.append(self.doubles, self.singles), {reward}, bool({end}), False, {{"labels": labels}}
"""
LEAVES = [*"abcdenu", *"abcdenu", "0.1", "2", "-1.5", "np.float32(0.3)", "np.int64(3)"]
EXACT = [
    *("({} + {})", "({} - {})", "({} * {})", "({} / (abs({}) + 0.7))", "({} % 1.3)", "(-{})"),
    *("min({}, {})", "max({}, {})", "np.minimum({}, {})", "np.maximum({}, {})", "abs({})"),
    *("np.clip({}, -0.7, 1)", "np.where({} < {}, {}, {})[()]", "np.sqrt(abs({}))", "np.sign({})"),
    *("math.floor({})", "round({})", "int({})", "float({})", "np.float32({})", "np.square({})"),
    *("(float({}) // 0.7)", "(({} > {}) * 0.3)", "np.sum([{}, {}, {}])", "np.mean([{}, {}])"),
    *("(self.singles * {})[1]", "(self.doubles - np.array([{}, {}])).max()", "np.ceil({})"),
    *("np.argmin([{}, {}, {}])", "(0.5, 2, -1.0)[n % 3]", "np.round({}, 1)", "math.fmod({}, 2)"),
]
ROUNDED = ["np.sin({})", "math.cos({})", "np.tanh({})", "math.hypot({}, {})", "({} ** 2)"]
ROUNDED += ["np.linalg.norm([{}, {}])", "np.arctan2({}, 2.0)", "(self.singles @ self.doubles)"]
SMOOTH = EXACT[:4] + EXACT[5:12]  # These do not make a last bit into a whole unit.


def expression(rng, forms, depth=2):
    if depth == 0 or rng.random() < 0.15:
        return rng.choice(LEAVES)
    form = rng.choice(forms)
    return form.format(*[expression(rng, forms, depth - 1) for _ in range(form.count("{}"))])


def condition(rng, forms):
    relation = rng.choice(["<", "<=", ">", ">="])
    return f"{expression(rng, forms, 1)} {relation} {expression(rng, forms, 1)} + 0.0123"


def program(seed):
    rng = random.Random(seed)
    forms = EXACT if seed % 4 else SMOOTH + ROUNDED
    lines = []
    for name in rng.sample("abcde", 4):
        if rng.random() < 0.4:
            lines += [f"if {condition(rng, forms)}:", f"    {name} = {expression(rng, forms)}"]
        else:
            lines.append(f"{name} = {expression(rng, forms)}")
    return TEMPLATE.format(
        body="\n".join("    " + line for line in lines),
        test=condition(rng, forms),
        reward=expression(rng, forms),
        end=condition(rng, forms) + " and u > 0",
    )


class Base(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-9, 9, (4,), np.float64)
    action_space = gymnasium.spaces.Box(-2, 2, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.doubles = self.np_random.uniform(-3, 3, 2)
        self.singles = self.np_random.uniform(-3, 3, 2).astype(np.float32)
        self.plain = self.np_random.uniform(-3, 3)
        self.count = int(self.np_random.integers(7))
        return np.append(self.doubles, self.singles), {}


def compare(seed):
    names = {"__name__": "random_program"}
    exec(program(seed), names)
    env = type("World", (Base,), {"step": names["step"]})()
    trace = trace_of(env)
    assert trace.exact or seed % 4 == 0
    tolerance = 0 if trace.exact else 1e-4
    generator = np.random.default_rng(seed)
    rng = new_rng(generator)
    obs = np.zeros(4)
    out = np.zeros(5)
    for start in range(100):
        env.reset(seed=start)
        if start % 2:  # Whole numbers make ties.
            env.doubles = env.doubles.round()
            env.singles = env.singles.round()
        state = trace.read()
        action = generator.uniform(-2, 2, 1)
        trace.step(state, action, rng, obs, out)
        assert out[LABELS] != UNTRACED
        seen, reward, terminated, _, info = env.step(trace.real_action(action))
        expected = [*trace.read(), *seen, reward, terminated, 0, 0, "p" in info["labels"]]
        np.testing.assert_allclose([*state, *obs, *out], expected, tolerance, tolerance)


@pytest.mark.parametrize("seed", range(16))
def test_a_trace_does_what_python_does(seed):
    compare(seed)
