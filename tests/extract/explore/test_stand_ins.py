"""Stand-ins give what real numbers give, type included, on random expressions; or they refuse."""

import copy
import math
import random
from contextlib import suppress

import numpy as np
import pytest
from explorable import Corridor, Toss, risk_of_advancing, shown_after

import ruleward as rw
from ruleward._extract.explore.branching import Branches
from ruleward._extract.explore.generators import make_stand_ins
from ruleward._extract.explore.lazy import laws
from ruleward._extract.explore.lazy.count import Count
from ruleward._extract.explore.lazy.draw import Draw
from ruleward._extract.explore.lazy.real import Real
from ruleward._extract.explore.lazy.varied import Cases, Varied
from ruleward._extract.explore.seed_dependence import Seeds

CONSTANTS = [
    *("2", "3", "-1", "0", "100", "0.3", "-2.5", "True", "np.True_", "np.array(0.4)"),
    *(f"np.{kind}(3)" for kind in ("int8", "uint8", "int16", "int32", "int64", "uint64")),
    *(f"np.{kind}(0.7)" for kind in ("float16", "float32", "float64")),
    "np.array([0.2, 1.5])",
]
COMPARISONS = [f"({{}} {sign} {{}})" for sign in ("<", "<=", ">", ">=", "==", "!=")]
BINARY = [
    *(f"({{}} {sign} {{}})" for sign in ("+", "-", "*", "/") * 3),
    *(f"({{}} {sign} {{}})" for sign in ("//", "%", "&", "|", "^", ">>")),
    *(f"np.{name}({{}}, {{}})" for name in ("add", "multiply", "less", "maximum")),
    *("min({}, {})", "divmod({}, {})[1]", *COMPARISONS),
]
UNARY = [
    *("(-{})", "(+{})", "(~{})", "(not {})", "({} is True)", "({} ** 2)", "round({}, 1)"),
    *(f"{name}({{}})" for name in ("abs", "int", "float", "bool", "round", "copy.deepcopy")),
    *(f"{name}({{}})" for name in ("math.floor", "math.ceil", "np.floor", "np.isscalar")),
    *(f"isinstance({{}}, {kind})" for kind in ("int", "float", "bool", "np.generic")),
]


def expression(rng, depth):
    if not depth:
        return "x"
    inner = expression(rng, depth - 1)
    if rng.random() < 0.35:
        return rng.choice(UNARY).format(inner)
    other = expression(rng, depth - 1) if rng.random() < 0.15 else rng.choice(CONSTANTS)
    return rng.choice(BINARY).format(*rng.sample([inner, other], 2))


def result(code, x):
    """Return the type and the text of an expression's value, or the type of its error."""
    try:
        with np.errstate(all="ignore"):
            value = eval(code, {"np": np, "math": math, "copy": copy, "x": x})
            if type(value) in (Real, Count, Varied):
                value = value.settled()
    except (ArithmeticError, TypeError, ValueError) as error:
        if isinstance(error, rw.NotExactError):
            raise
        return "error"
    return type(value), repr(value + 0 if type(value) in (float, np.float64) else value)


@pytest.mark.parametrize("kind", [int, float, np.int64, np.int8, np.uint8, np.float32])
def test_a_counter_acts_as_each_value_that_agrees_with_it(kind):
    rng, steps = random.Random(1), np.array([0, 1, 2, 3, 7, 50, 127])
    values = [kind(each) for each in steps.tolist()]
    for _ in range(500):
        text = expression(rng, rng.randint(1, 4))
        code, cases = compile(text, "<test>", "eval"), Cases(steps)
        counter = Varied(cases, values, frozenset(), linear=True)
        real = [result(code, each) for each in values]
        for pivot in range(len(steps)):
            cases.pivot, cases.agreeing[:] = pivot, True
            found = result(code, counter)
            assert found == real[pivot], text
            assert all(real[at] == found for at in np.flatnonzero(cases.agreeing)), text


def branches_of(code, kind):
    """Return the result of each branch of a draw, with the interval in which the draw lies."""
    branches = Branches()

    def run():
        draw = Draw(branches, (code, 1), laws.UNIFORM)
        return result(code, Real(draw, 0.0, 1.0, kind)), draw.interval

    return list(branches.each(run))


@pytest.mark.parametrize("kind", [float, np.float64])
def test_a_draw_acts_as_each_value_in_its_branch(kind):
    rng, followed = random.Random(2), 0
    for _ in range(1500):
        compared = rng.sample([expression(rng, rng.randint(0, 2)), rng.choice(CONSTANTS)], 2)
        inner = rng.choice([*COMPARISONS, *BINARY]).format(*compared)
        text = expression(rng, rng.randint(0, 2)).replace("x", "X").replace("maXi", "maxi")
        text = text.replace("X", inner)
        code = compile(text, "<test>", "eval")
        with suppress(rw.NotExactError):
            for probability, (found, (low, high)) in branches_of(code, kind):
                assert probability == pytest.approx(high - low), text
                for share in (0.0137, 0.5171, 0.9871) if high - low > 1e-12 else ():
                    assert result(code, kind(low + share * (high - low))) == found, text
            followed += 1
    assert followed > 500


@pytest.mark.parametrize("kind", [int, np.int64])
def test_a_count_acts_as_each_value_in_its_branch(kind):
    rng, branches, exact = random.Random(3), Branches(), 0

    def run():
        draw = Draw(branches, (code, 1), laws.poisson(0.3))
        return result(code, Count(draw, kind)), draw.interval

    for _ in range(700):
        text = expression(rng, rng.randint(1, 4))
        code, total, cut = compile(text, "<test>", "eval"), 0, False
        for probability, (found, (low, high)) in branches.each(run):
            total += probability
            cut |= bool(branches.cut_site)
            for k in (low, low + 1, low + 7, low + 300, low + 10**5):
                if k < high:
                    assert result(code, kind(k)) == found, (text, k)
        assert total == pytest.approx(1)
        exact += not cut
    assert exact > 200


NUMPY_CALLS = [
    *("random()", "random(2)[0]", "uniform(1, 2)", "uniform(np.float32(1), 2)", "uniform(1, 1)"),
    *("uniform(np.array(1), 2)", "uniform([0, 1], 2)[0]", "uniform(1, 1, 2)[0]", "choice(3)"),
    *("binomial(2, 0.5)", "binomial(np.int8(2), np.array(0.5))", "binomial([1, 2], 0.5)"),
    *("choice(np.int8(3))", "choice(2, p=[0.5, 0.5])", "choice(3, 2)", "choice(3, replace=False)"),
    *("choice([1, 2])", "choice([True, False])", "choice(['a', 'b'])", "choice([None, 1], 1)"),
    *("choice(np.int8([1, 2]))", "choice(2, ())", "permutation(2)", "permutation(np.int8([1, 2]))"),
    *("permutation(np.int8(2))", "poisson(2)", "geometric(0.5)", "negative_binomial(2, 0.5)"),
    *("normal()", "exponential(2)", "standard_normal()", "poisson([1, 2])[0]", "poisson(0, 2)"),
    *("hypergeometric(2, 2, 1)", "multinomial(2, [0.5, 0.5], 3)", "binomial(900, 0.5)", "bytes(1)"),
]
BOUNDS = [
    *("3", "np.int8(3)", "np.array(3)", "1, 3, 2", "[2, 3]", "2, dtype=bool", "2, dtype=np.bool_"),
    *(
        "3, dtype=int",
        "3, dtype=np.uint8",
        "3, dtype='int16'",
        "3, dtype=np.dtype(int)",
        "3, size=()",
    ),
]
CALLS = {
    np.random.Generator: [*NUMPY_CALLS, *(f"integers({each})" for each in BOUNDS)],
    np.random.RandomState: [*NUMPY_CALLS, "rand()", *(f"randint({each})" for each in BOUNDS)],
    random.Random: [
        *("random()", "uniform(1, 2)", "uniform(np.int8(1), np.float64(2))", "randint(1, 2)"),
        *("randrange(np.int8(3))", "getrandbits(1)", "choices([1, 2])", "sample([1, 2], 1)"),
    ],
}


@pytest.mark.parametrize("kind", CALLS)
def test_each_method_of_a_generator_returns_the_real_type(kind):
    def form(generator, call):
        value = eval(f"generator.{call}", {"np": np, "generator": generator})
        if type(value) is np.ndarray:
            return value.shape, value.dtype
        return value.__class__

    branches = Branches()
    stand_in = make_stand_ins(branches, Seeds(branches))[kind]
    real = np.random.default_rng(0) if kind is np.random.Generator else kind(0)
    found = {call: next(branches.each(lambda c=call: form(stand_in, c)))[1] for call in CALLS[kind]}
    assert found == {call: form(real, call) for call in CALLS[kind]}


def test_a_draw_that_is_compared_with_a_numpy_number_can_be_inverted():
    world = Corridor(lambda env: not ~(env.np_random.random() < np.float64(2e-5)))
    assert risk_of_advancing(world) == pytest.approx(2e-5)


def test_a_draw_is_rounded_to_the_precision_of_what_it_is_compared_with():
    assert not np.float32(1) > 1 - 2**-26
    (shown,) = shown_after(Toss(lambda env: env.np_random.random() < np.float32(1)))
    assert shown[0] == pytest.approx(2**-25)


def test_type_gives_the_real_type():
    assert risk_of_advancing(Corridor(lambda env: type(env.np_random.random()) is float)) == 1
    assert "type" not in globals()


def test_equal_values_of_different_types_are_refused_if_steps_tell_them_apart():
    def far(env):
        fell = env.flags[0] is not False
        env.flags[0] = np.False_
        return fell

    class Flagged(Corridor):
        def reset(self, *, seed=None, options=None):
            self.flags = [False]
            return super().reset(seed=seed)

    with pytest.raises(rw.NotExactError, match="'flags' holds equal values of different types"):
        rw.Explored(Flagged(far))


def test_a_step_that_tells_the_types_of_actions_apart_is_refused():
    class Inverting(Corridor):
        def step(self, action):
            return super().step(bool(~(action == 0)))

    with pytest.raises(rw.NotExactError, match=r"action = int\(action\)"):
        rw.Explored(Inverting())


def test_a_draw_that_has_been_put_into_an_array_is_followed_or_refused():
    def slipped(env):
        return np.array([env.np_random.random()])[0] < 0.25

    assert risk_of_advancing(Corridor(slipped)) == pytest.approx(0.25)
    with pytest.raises(rw.NotExactError, match="put into an array"):
        rw.Explored(Corridor(lambda env: ~slipped(env)))
