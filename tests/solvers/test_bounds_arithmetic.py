"""Bounds as numbers: equality, arithmetic against fractions, and printing."""

import math
import operator
from fractions import Fraction
from itertools import combinations_with_replacement, product

import numpy as np
import pytest

import ruleward as rw
from ruleward import Bounds

INF = math.inf


def test_bounds_equal_a_number_only_if_both_ends_do():
    for half in 0.5, np.float32(0.5), np.float64(0.5), Fraction(1, 2):
        assert Bounds(0.5, 0.5) == half == Bounds(0.5, 0.5)
        assert hash(Bounds(0.5, 0.5)) == hash(half)
        assert Bounds(0.5, 0.75) != half
    assert (Bounds(0, 0), Bounds(INF, INF)) == (0, INF)
    assert all(Bounds(0.1, 0.1) != other for other in (np.float32(0.1), "0.1", None, math.nan))


@pytest.mark.parametrize("operation", [operator.add, operator.sub, operator.mul, operator.truediv])
def test_each_result_is_the_narrowest_that_holds_the_exact_one(operation):
    ends = list(combinations_with_replacement([-1e308, -0.1, 0, 5e-324, 0.5, 3, 1e308], 2))
    for one, other in product(ends, ends):
        if operation is not operator.truediv or not other[0] <= 0 <= other[1]:
            exact = [operation(Fraction(a), Fraction(b)) for a in one for b in other]
            found = operation(Bounds(*one), Bounds(*other))
            assert found.low <= min(exact) < math.nextafter(found.low, INF)
            assert math.nextafter(found.high, -INF) < max(exact) <= found.high


def test_numbers_of_any_type_on_either_side():
    for one in 1, 1.0, np.int8(1), np.float32(1), np.float64(1), Fraction(1):
        assert one - Bounds(0.25, 0.5) == -(Bounds(0.25, 0.5) - one) == Bounds(0.5, 0.75)
        assert one / Bounds(0.25, 0.5) == one * Bounds(1, 3) + one == Bounds(2, 4)
    assert Bounds(0, 0) + (2**53 + 1) == Bounds(2**53, 2**53 + 2)
    assert abs(Bounds(-3, 2)) == Bounds(0, 3)
    assert repr(-Bounds(0, 0)) == "Bounds(low=0.0, high=0.0)"
    with pytest.raises(TypeError):
        Bounds(0, 1) + "1"
    with pytest.raises(rw.RulewardError, match="nan"):
        Bounds(0, 1) + math.nan


def test_infinities_and_zero_divisors():
    endless, anything = Bounds(INF, INF), Bounds(-INF, INF)
    assert (1 - endless, endless * -2, 1 / endless, Bounds(1, INF) * 0) == (-INF, -INF, 0, 0)
    assert endless - endless == endless * 0 == endless / endless == 1 / Bounds(-1, 1) == anything
    with pytest.raises(ZeroDivisionError):
        Bounds(1, 2) / 0


def test_noise_prints_as_zero_and_a_tiny_risk_does_not():
    for noise in Bounds(-0.0, -0.0), Bounds(-1.777e-14, -1.777e-14), Bounds(-1e-14, 3e-14):
        assert (str(noise), f"{noise:.4g}", f"{noise:.3f}") == ("0", "0", "0.000")
    assert (f"{Bounds(-1e-4, -1e-4):.3f}", f"{Bounds(-1e-4, -1e-4):g}") == ("0.000", "-0.0001")
    assert (str(Bounds(0, 1e-150)), f"{Bounds(1e-14, 1e-14):g}") == ("[0, 1e-150]", "1e-14")


@pytest.mark.parametrize("sign", [1, -1])
def test_rewards_that_cancel_are_worth_0(sign):
    pays = [sign * 0.1, sign * 0.2, sign * -0.3]
    table = [[[(1, min(at + 1, 2), pay, at == 2)]] for at, pay in enumerate(pays)]
    world, policy = rw.Model.from_outcomes(table), np.ones((3, 1))
    assert str(rw.exact_return(world, policy, 1, 10)) == "0"
    assert "e-" not in str(rw.verify(world, policy, 1))
    assert "e-" not in str(rw.sampled_check(world, policy, 1, 2))


def test_a_float32_bound_does_not_round_the_figure_down_to_itself():
    limit = np.float32(0.5)
    above, below = Bounds(0.5 + 1e-9, 0.5 + 1e-9), Bounds(0.5 - 1e-9, 0.5 - 1e-9)
    assert (above <= limit, above > limit) == (False, True)
    assert (below >= limit, below < limit) == (False, True)


def test_a_format_shows_no_digit_that_loose_bounds_leave_open():
    assert f"{Bounds(0.2, 0.7):.3f}" == "[0.2, 0.7]"
    assert f"{Bounds(1e-9, 9e-9):.4g}" == "[1e-09, 9e-09]"
    assert f"{Bounds(1e-9, 9e-9):.3f}" == "0.000"
    assert f"{Bounds(0.2001, 0.2004):.1%}" == "20.0%"
    assert f"{Bounds(0.2499999, 0.2500003):.1f}" == "0.3"
