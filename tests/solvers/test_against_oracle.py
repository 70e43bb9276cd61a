"""Every exact figure of random small models, against the true value in fractions."""

import numpy as np
import pytest
from solvers import oracle
from solvers.cases import assert_probability, assert_value, least_success, random_model, reaching

import ruleward as rw

GAMMAS = [0, 0.9, 0.999999, 1, 1, 1]


def or_undefined(ask):
    try:
        return ask()
    except rw.RulewardError as error:
        if "undefined" not in str(error):
            raise
        return oracle.UNDEFINED


@pytest.mark.parametrize("seed", range(120))
def test_solve_finds_the_optimum_and_a_policy_that_attains_it(seed):
    table, start, _ = random_model(seed)
    gamma = GAMMAS[seed % len(GAMMAS)]
    values = oracle.all_values(table, start, gamma)
    found = or_undefined(lambda: rw.solve(rw.Model.from_outcomes(table, start), gamma))
    if found == oracle.UNDEFINED:
        assert oracle.UNDEFINED in values
        return
    assert_value(found.value, max(each for each in values if each != oracle.UNDEFINED))
    policy = np.eye(len(table[0]))[[found.predict(state) for state in range(len(table))]]
    assert_value(found.value, oracle.value(table, start, policy, gamma))


@pytest.mark.parametrize("seed", range(120))
def test_exact_return_is_the_value_of_the_policy(seed):
    table, start, policy = random_model(seed)
    model, gamma = rw.Model.from_outcomes(table, start), GAMMAS[seed % len(GAMMAS)]
    truth = oracle.value(table, start, policy, gamma)
    found = or_undefined(lambda: rw.exact_return(model, policy, gamma))
    if oracle.UNDEFINED in (truth, found):
        assert found == truth
    else:
        assert_value(found, truth)
    steps = 1 + seed % 7
    truth = oracle.within(table, start, steps, gamma, policy)
    assert_value(rw.exact_return(model, policy, gamma, steps), truth)


@pytest.mark.parametrize("seed", range(60))
def test_chances_of_ever_succeeding(seed):
    table, start, _ = random_model(seed)
    env = reaching(rw.Model.from_outcomes(table, start), goal=0)
    paying = oracle.entering(table, goal=0)
    chances = oracle.all_values(paying, start, 1)
    assert_probability(rw.max_success(env), max(chances))
    assert_probability(least_success(env), min(chances))
    certificate = rw.verify(env, lambda obs, rng: 0, 1)
    assert_probability(certificate.success, chances[0])
    assert_value(certificate.value, chances[0])
    assert_value(certificate.optimum, max(chances))


@pytest.mark.parametrize("seed", range(30))
def test_chances_of_succeeding_in_time(seed):
    table, start, _ = random_model(seed)
    steps, paying = 1 + seed % 7, oracle.entering(table, goal=0)
    env = reaching(rw.Model.from_outcomes(table, start), goal=0, max_steps=steps)
    assert_probability(rw.max_success(env), oracle.within(paying, start, steps))
    assert_probability(least_success(env), oracle.within(paying, start, steps, pick=min))
