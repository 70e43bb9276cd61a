"""Each draw has the distribution that SciPy gives it, and that real draws show."""

import math
import random
from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from explorable import Corridor, Toss, digits, risk_of_advancing, shown_after
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from scipy import special, stats

import ruleward as rw

LAWS = {
    "rng.poisson(3.5)": stats.poisson(3.5),
    "np.random.poisson([1, 2])[1]": stats.poisson(2),
    "rng.geometric(0.3)": stats.geom(0.3),
    "rng.negative_binomial(2.5, 0.6)": stats.nbinom(2.5, 0.6),
    "rng.binomial(1100, 0.001)": stats.binom(1100, 0.001),
    "rng.binomial(np.uint8(255), 0.01)": stats.binom(255, 0.01),
    "rng.binomial(9.0, 0.3)": stats.binom(9, 0.3),
    "rng.hypergeometric(7, 5, 8)": stats.hypergeom(12, 7, 8),
    "rng.multinomial(6, [0.2, 0.5, 0.3])[1]": stats.binom(6, 0.5),
    "rng.multivariate_hypergeometric([2, 4, 3], 5)[1]": stats.hypergeom(9, 4, 5),
    "rng.normal(4, 1.5)": stats.norm(4, 1.5),
    "5 - 2 * rng.standard_normal()": stats.norm(5, 2),
    "np.random.randn() + 3": stats.norm(3),
    "random.gauss(20, 2)": stats.norm(20, 2),
    "rng.exponential(0.7)": stats.expon(scale=0.7),
    "random.expovariate(0.5)": stats.expon(scale=2),
    "rng.laplace(3, 2)": stats.laplace(3, 2),
    "rng.logistic(3, 2)": stats.logistic(3, 2),
    "rng.gumbel(3, 2)": stats.gumbel_r(3, 2),
    "rng.gamma(2.5, 2)": stats.gamma(2.5, scale=2),
    "random.gammavariate(2.5, 2)": stats.gamma(2.5, scale=2),
    "rng.triangular(1, 3, 9)": stats.triang(0.25, 1, 8),
    "random.triangular(1, 9, 3)": stats.triang(0.25, 1, 8),
}
ROUNDINGS = [
    *("int({})", "round({})", "math.ceil({})", "math.trunc({})", "np.ceil({})", "np.trunc({})"),
    *("np.round({})", "np.rint({})", "np.fix({})", "({}) // 2", "2 * round({}, 1)"),
    *("np.round({}, decimals=-1)", "np.clip({}, -1, 2.5).astype(int)", "round(abs({}))"),
]
ARGUMENTS = [
    "rng.integers(3, dtype=Discrete(2).dtype, endpoint=True)",
    "digits(rng.choice(4, 3, replace=False, shuffle=False))",
    "digits(rng.choice(3, 2, replace=False, p=[0.6, 0.3, 0.1], shuffle=False))",
    "len(rng.choice([], size=0))",
    "digits(rng.permuted([[1, 2], [3, 4]], axis=0)[0])",
    "digits(rng.permuted([1, 2, 3]))",
    "digits(rng.multinomial([1, 2], [0.2, 0.8])[:, 0])",
    "int(rng.random(dtype=np.float32) * 5)",
    "digits(rng.random(2, np.float32) < 0.3)",
    "random.choices([1, 2, 3], cum_weights=[1, 3, 9])[0]",
    "digits(np.minimum(rng.poisson([1, 2]), np.array([2, 3], np.int32)))",
    "digits(np.clip(3 - rng.poisson(2, size=2), 0, 2))",
    "digits(np.clip(rng.normal(1, 1, 2), 0, 2.2).astype(int))",
    "min(max(4 - min(rng.poisson(2), 4), 0) + rng.poisson(1), 5)",
    "digits(Box(np.array([0, 2]), np.array([2, 3]), dtype=np.int8).sample())",
    "digits(np.clip(np.round(rng.normal(1, 1, 2)), 0, 3))",
    "digits(np.sign(rng.normal(size=2)) + 1) + (np.floor(rng.random(1)).dtype == float)",
    "digits(rng.random((2, 2))[:, 0] < 0.3)",
    "min(rng.geometric(1e-6) - 1, 3) + (np.random.ranf() < 0.5)",
    "digits(Box(0, 1, (2,), dtype=bool).sample())",
    "np.clip(Box(-np.inf, 3, (1,), dtype=int).sample(), 0, 5)[0]",
    "np.clip(Box(-np.inf, np.inf, (1,), dtype=np.int32).sample() + 2, 0, 5)[0]",
    "digits(MultiDiscrete([2, 3], start=[1, 1]).sample())",
]
NAMES = {"np": np, "math": math, "random": random, "digits": digits, "Box": Box}
NAMES |= {"Discrete": Discrete, "MultiDiscrete": MultiDiscrete}


def explored_and_real(text, draws=1500):
    """Return the exact distribution of an expression, after testing real draws against it."""
    draw = eval(f"lambda env: (lambda rng: {text})(env.np_random)", dict(NAMES))
    world = Toss(draw)
    assert rw.Explored(world).known_world(rewards=True).model.uncertainty is None
    (shown,) = shown_after(world)
    world.reset(seed=0)
    real = Counter(int(draw(world)) for _ in range(draws))
    assert real.keys() <= shown.keys()
    for value, chance in shown.items():
        assert special.bdtr(real[value], draws, min(chance, 1)) > 1e-9, value
        assert special.bdtrc(real[value] - 1, draws, min(chance, 1)) > 1e-9, value
    return shown


@pytest.mark.parametrize("text", LAWS)
def test_a_draw_has_its_law_far_into_both_tails(text):
    law = LAWS[text]
    shown = explored_and_real(f"min(max(math.floor({text}), 0), 40)")
    edges = np.array([-np.inf, *range(1, 41), np.inf]) - hasattr(law, "pmf")
    is_high = edges[:-1] > law.median()
    due = np.where(is_high, -np.diff(law.sf(edges)), np.diff(law.cdf(edges)))
    found = [shown.get(value, 0) for value in range(41)]
    assert found == pytest.approx(due, rel=1e-9, abs=1e-300)


@pytest.mark.parametrize("draw", ["rng.uniform(-6.3, 7)", "0.3 - rng.normal(0, 3)"])
@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_every_way_of_rounding_is_exact(rounding, draw):
    explored_and_real(f"min(max({rounding.format(draw)} + 4, 0), 9)")


@pytest.mark.parametrize("text", ARGUMENTS)
def test_arguments_arrays_and_spaces_are_followed(text):
    explored_and_real(text, 700)


def test_a_product_that_may_overflow_is_not_taken_to_keep_the_order():
    (shown,) = shown_after(Toss(lambda env: np.int32(100) * env.np_random.poisson(1) > 250))
    assert shown[1] == pytest.approx(stats.poisson(1).sf(2))


def test_a_draw_in_single_precision_has_its_few_values():
    world = Corridor(lambda env: env.np_random.random(dtype=np.float32) < 1e-9)
    assert risk_of_advancing(world) == pytest.approx(2**-24)


@pytest.mark.parametrize(
    "falls",
    [
        lambda env: env.np_random.normal() > 60,
        lambda env: float(env.np_random.normal()) < -60,
        lambda env: env.np_random.poisson(1) > 900,
        lambda env: env.np_random.poisson(1) > 10**12,
        lambda env: env.np_random.binomial(150, 1e-9) == 150,
        lambda env: len(range(env.np_random.poisson(1))) > 900,
    ],
)
def test_what_is_too_rare_for_a_float_is_still_possible(falls):
    class Falling(Toss):
        def step(self, action):
            return 0, 0.0, True, False, {"labels": {"fall"} if falls(self) else set()}

    options = {"rules": "G !fall", "propositions": ["fall"], "max_steps": 1}
    env = rw.make_env(Falling(None), explore=True, **options)
    assert rw.verify(env, lambda obs, rng: 0, gamma=0.9).violation.high > 0
    rw.Shield(env, 1e-9)
    with pytest.raises(rw.RulewardError, match="max_risk"):
        rw.Shield(env, 0)


class Shop(gym.Env):
    """Action 1 orders two items. Each sale pays 1, and each lost sale costs `fine`."""

    observation_space, action_space = Discrete(5), Discrete(2)

    def __init__(self, fine=0):
        self.fine = fine

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock = 2
        return self.stock, {}

    def step(self, action):
        self.stock = min(self.stock + 2 * int(action), 4)
        demand = int(self.np_random.poisson(1.5))
        sold = min(demand, self.stock)
        self.stock -= sold
        reward = sold - self.fine * (demand - sold)
        return self.stock, reward, False, False, {"demand": demand, "labels": set()}


def value_of_ordering(fine):
    demand = np.arange(100)
    chances = stats.poisson(1.5).pmf(demand)
    moves, pay = np.zeros((5, 5)), np.zeros(5)
    for stock in range(5):
        held = min(stock + 2, 4)
        sold = np.minimum(demand, held)
        np.add.at(moves[stock], held - sold, chances)
        pay[stock] = chances @ (sold - fine * (demand - sold))
    return np.linalg.solve(np.eye(5) - 0.9 * moves, pay)[2]


@pytest.mark.parametrize("fine", [0, 3])
def test_only_a_step_that_needs_the_plain_count_has_its_tail_cut(fine):
    env = rw.make_env(Shop(fine), max_steps=10, rules="G !x", propositions=["x"], explore=True)
    certificate = rw.verify(env, lambda obs, rng: 1, gamma=0.9)
    assert any("far tail" in each for each in certificate.assumes) == bool(fine)
    assert certificate.violation.low == 0
    assert (certificate.violation.high > 1e-13) == bool(fine)
    assert certificate.violation.high < 1e-9
    rw.Shield(env, 1e-6 * fine)

    value = rw.verify(rw.make_env(Shop(fine), explore=True), lambda obs, rng: 1, gamma=0.9).value
    assert value.low - 1e-12 <= value_of_ordering(fine) <= value.high + 1e-12
    assert value.high - value.low < 1e-4


def test_rewards_that_grow_as_the_tail_shrinks_get_no_bound():
    class Petersburg(Toss):
        def step(self, action):
            return 0, 2.0 ** self.np_random.geometric(0.5), True, False, {}

    env = rw.make_env(Petersburg(None), explore=True)
    assert rw.verify(env, lambda obs, rng: 0, gamma=0.9).value.high == math.inf


def test_a_reset_may_not_cut_a_tail():
    class Crowded(Shop):
        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            self.stock = self.np_random.poisson(1) % 5
            return self.stock, {}

    with pytest.raises(rw.NotExactError, match="in reset, reset needs the plain value"):
        rw.Explored(Crowded())
