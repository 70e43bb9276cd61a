"""The exact figures of given policies are those that release 4a80dfb proved."""

from functools import partial

import pytest
from released import settings as s
from released.pins import check

import ruleward as rw


def violating_at_reset():
    return rw.make_env("colour_bomb_grid_world", max_steps=10, rules="G !start")


shielded = partial(s.key_door, max_risk=0.3, shield="mask", obs_type="discrete")
penalised = partial(s.key_door, rules=["G !lava", "G(key -> X !key)"], penalty=0.05)

# For each case: the environment, how to get its policy, and gamma.
CASES = {
    "array": (s.bridge, s.an_array, 0.9),
    "array, shield": (shielded, s.an_array, 0.9),
    "array, uneven starts": (s.uneven_model, s.an_array, 0.9),
    "function": (s.bridge, lambda env: rw.worlds.bridge.bridge_policy, 0.9),
    "function, penalty": (penalised, s.a_function, 0.9),
    "function, FrozenLake": (s.lake, s.a_function, 0.99),
    "function, violation at reset": (violating_at_reset, s.a_function, 0.9),
    "random_policy": (s.ruled_bridge, lambda env: rw.worlds.bridge.random_policy, 0.9),
    "solved, Office": (s.office, lambda env: rw.solve(env, 0.9), 0.9),
}


@pytest.mark.parametrize("name", CASES)
def test_a_policy_gets_the_released_certificate(name):
    make, make_policy, gamma = CASES[name]
    env = make()
    policy = make_policy(env)
    found = s.certified(env, policy, gamma)
    found["exact_return"] = rw.exact_return(env, policy, gamma, 20)
    if found["success"] is not None:
        found["max_success"] = rw.max_success(env)
    if found["violation"] is not None:
        found["min_violation"] = rw.min_violation(env)
    check("certificates", name, found)
