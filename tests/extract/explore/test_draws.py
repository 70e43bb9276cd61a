"""Each kind of draw gives its textbook distribution, wherever the generator is kept."""

import functools
import math
import random
from random import random as imported_random
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
from explorable import Corridor, Toss, digits, risk_of_advancing, shown_after
from gymnasium import spaces
from gymnasium.envs.toy_text.utils import categorical_sample
from numpy.random import default_rng, rand


def even(*values):
    return dict.fromkeys(values, 1 / len(values))


def coin(p):
    return {0: 1 - p, 1: p}


def shuffled(rng, items):
    rng.shuffle(items)
    return digits(items)


def compared_twice(rng):
    u = rng.random()
    return 0 if u < 0.2 else 1 if u <= 0.5 else 2 if u > 0.1 else 3


ORDERS = even(123, 132, 213, 231, 312, 321)
EVERYWHERE = {
    "random": (lambda g: g.random() < 0.3, coin(0.3)),
    "reflected": (lambda g: np.float64(0.3) < g.random(), coin(0.7)),
    "rare": (lambda g: g.random() < 1e-12, coin(1e-12)),
    "certain": (lambda g: g.random() < 1, {1: 1}),
    "NaN": (lambda g: (g.random() < math.nan) + np.sum(g.random() < np.array([math.nan])), {0: 1}),
    "equal": (lambda g: g.random() == 0.5, {0: 1}),
    "compared twice": (compared_twice, {0: 0.2, 1: 0.3, 2: 0.5}),
    "two draws": (lambda g: (g.random() < 0.5) + (g.random() < 0.2), {0: 0.4, 1: 0.5, 2: 0.1}),
    "scaled": (lambda g: 100 * g.random() >= 85, coin(0.15)),
    "turned round": (lambda g: 1 - g.random() / 2 > 0.9, coin(0.2)),
    "absolute": (lambda g: abs(g.uniform(-1, 3)) < 0.5, coin(0.25)),
    "uniform": (lambda g: g.uniform(2, 6) < 3, coin(0.25)),
    "truncated": (lambda g: int(g.uniform(-1.5, 2.5)) + 1, {0: 0.125, 1: 0.5, 2: 0.25, 3: 0.125}),
    "floored": (lambda g: math.floor(g.random() * 2.5), {0: 0.4, 1: 0.4, 2: 0.2}),
    "rounded": (lambda g: round(g.random() * 2), {0: 0.25, 1: 0.5, 2: 0.25}),
    "an array": (
        lambda g: np.argmax(np.cumsum([0.1, 0.6, 0.3]) > g.random()),
        {0: 0.1, 1: 0.6, 2: 0.3},
    ),
    "searchsorted": (lambda g: np.searchsorted([0.1, 0.7], g.random()), {0: 0.1, 1: 0.6, 2: 0.3}),
    "toy text": (lambda g: categorical_sample([0.25, 0, 0.75], g), {0: 0.25, 2: 0.75}),
    "choice": (lambda g: g.choice([4, 7, 7]), {4: 1 / 3, 7: 2 / 3}),
    "shuffle": (lambda g: shuffled(g, [1, 2, 3]), ORDERS),
}
NUMPY = {
    "several": (lambda g: digits(g.random(2) < [0.5, 0.2]), {0: 0.4, 1: 0.1, 10: 0.4, 11: 0.1}),
    "bounds": (
        lambda g: digits(g.uniform(0, [2, 4]) < 1),
        {0: 0.375, 1: 0.125, 10: 0.375, 11: 0.125},
    ),
    "weights": (lambda g: g.choice(3, p=[0.2, 0, 0.8]), {0: 0.2, 2: 0.8}),
    "replaced": (lambda g: digits(g.choice([1, 2], 2)), even(11, 12, 21, 22)),
    "not replaced": (
        lambda g: digits(g.choice([1, 2, 3], 2, replace=False, p=[0.5, 0.25, 0.25])),
        {12: 1 / 4, 13: 1 / 4, 21: 1 / 6, 23: 1 / 12, 31: 1 / 6, 32: 1 / 12},
    ),
    "binomial": (lambda g: g.binomial(3, 0.2), {0: 0.512, 1: 0.384, 2: 0.096, 3: 0.008}),
    "shuffled array": (lambda g: shuffled(g, np.array([1, 2, 3])), ORDERS),
    "permutation": (lambda g: digits(g.permutation(3) + 1), ORDERS),
    "permuted list": (lambda g: digits(g.permutation([1, 2, 3])), ORDERS),
}
GENERATOR = {
    "integers": (lambda g: g.integers(3), even(0, 1, 2)),
    "endpoint": (lambda g: g.integers(2, 4, endpoint=True), even(2, 3, 4)),
    "many integers": (lambda g: digits(g.integers(1, [2, 4])), even(11, 12, 13)),
    "rows": (lambda g: digits(g.choice([[1, 2], [3, 4]])), even(12, 34)),
}
LEGACY = {
    "randint": (lambda g: g.randint(2, 4), even(2, 3)),
    "rand": (lambda g: g.rand() < 0.3, coin(0.3)),
    "random_sample": (lambda g: g.random_sample() < 0.3, coin(0.3)),
}
PYTHON = {
    "randint": (lambda g: g.randint(2, 4), even(2, 3, 4)),
    "randrange": (lambda g: g.randrange(1, 8, 3), even(1, 4, 7)),
    "choices": (lambda g: g.choices([5, 6], [1, 3])[0], {5: 0.25, 6: 0.75}),
    "plain choices": (lambda g: digits(g.choices([1, 2], k=2)), even(11, 12, 21, 22)),
    "sample": (lambda g: digits(g.sample([1, 2, 3], 2)), even(12, 13, 21, 23, 31, 32)),
    "sample of many": (lambda g: 0 in g.sample(range(25), 2), coin(0.08)),
    "counted sample": (lambda g: digits(g.sample([1, 2], 2, counts=[2, 1])), even(11, 12, 21)),
    "getrandbits": (lambda g: g.getrandbits(2), even(0, 1, 2, 3)),
}
SOURCES = {
    "np_random": (lambda env: env.np_random, NUMPY | GENERATOR),
    "Generator": (lambda env: env.generator, NUMPY | GENERATOR),
    "RandomState": (lambda env: env.legacy, NUMPY | LEGACY),
    "numpy.random": (lambda env: np.random, NUMPY | LEGACY),
    "Random": (lambda env: env.python, PYTHON),
    "random": (lambda env: random, PYTHON),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_each_draw_has_its_distribution(kind):
    source, own = SOURCES[kind]
    cases = EVERYWHERE | own
    world = Toss(
        *(lambda env, draw=draw: draw(source(env)) for draw, _ in cases.values()),
        generator=default_rng(1),
        legacy=np.random.RandomState(1),
        python=random.Random(1),
    )
    for (name, (_, expected)), found in zip(cases.items(), shown_after(world), strict=True):
        assert found == pytest.approx(expected, rel=1e-9, abs=0), name


@pytest.mark.parametrize(
    ("space", "options", "expected"),
    [
        (spaces.Discrete(3, start=2), {}, even(2, 3, 4)),
        (spaces.Discrete(3), {"mask": np.int8([1, 0, 1])}, even(0, 2)),
        (spaces.Discrete(2), {"probability": np.array([0.25, 0.75])}, coin(0.75)),
        (spaces.MultiBinary(2), {}, even(0, 1, 10, 11)),
        (spaces.MultiDiscrete([2, 3]), {}, even(0, 1, 2, 10, 11, 12)),
        (spaces.Tuple([spaces.Discrete(2), spaces.Discrete(2)]), {}, even(0, 1, 10, 11)),
    ],
    ids=str,
)
def test_a_space_s_sample_has_its_distribution(space, options, expected):
    world = Toss(lambda env: digits(env.space.sample(**options)), space=space)
    assert shown_after(world) == [pytest.approx(expected)]


GLOBAL = default_rng(3)
SETTINGS = ModuleType("settings")
SETTINGS.rng = random.Random(3)


class Dice:
    shared = np.random.RandomState(3)


class Slotted:
    __slots__ = ("rng",)

    def __init__(self):
        self.rng = default_rng(3)


def enclosing(rng):
    return lambda env: rng.random() < 0.01


PLACES = {
    "closure": Corridor(enclosing(default_rng(3))),
    "global": Corridor(lambda env: GLOBAL.random() < 0.01),
    "module": Corridor(lambda env: SETTINGS.rng.random() < 0.01),
    "class attribute": Corridor(lambda env: Dice.shared.rand() < 0.01),
    "default argument": Corridor(lambda env, rng=GLOBAL: rng.random() < 0.01),
    "nested": Corridor(
        lambda env: env.parts["a"][0].rng.random() < 0.01,
        parts={"a": [SimpleNamespace(rng=default_rng(3))]},
    ),
    "slot": Corridor(lambda env: env.part.rng.random() < 0.01, part=Slotted()),
    "bound method": Corridor(lambda env: env.roll() < 0.01, roll=default_rng(3).random),
    "partial": Corridor(lambda env: env.roll() < 1, roll=functools.partial(random.uniform, 0, 100)),
    "from random import": Corridor(lambda env: imported_random() < 0.01),
    "from numpy.random import": Corridor(lambda env: rand() < 0.01),
    "new Generator": Corridor(lambda env: np.random.default_rng().random() < 0.01),
    "imported default_rng": Corridor(lambda env: default_rng().random() < 0.01),
    "new RandomState": Corridor(lambda env: np.random.RandomState().rand() < 0.01),
    "new Random": Corridor(lambda env: random.Random().random() < 0.01),
    "new space": Corridor(lambda env: spaces.Discrete(100).sample() == 7),
}


@pytest.mark.parametrize("place", PLACES)
def test_a_rare_draw_in_a_far_state_is_found_wherever_its_generator_is(place):
    assert risk_of_advancing(PLACES[place]) == pytest.approx(0.01)
