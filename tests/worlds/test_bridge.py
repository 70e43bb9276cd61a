"""The Bridge's figures."""

import pytest
from specimens import assert_holds, reach

import ruleward as rw
from ruleward.worlds.bridge import Bridge, bridge_policy, random_policy, safe_policy


@pytest.mark.parametrize(
    ("arguments", "gamma", "known"),
    [
        ((0,), 0.9, (0.59049, 0.387420489, -0.441602538)),
        ((0.2,), 0.9, (-0.027401431, 0.263723052, -0.441602538)),
        ((0.2, -0.04), 0.9, (-0.182914598, -0.002057145)),
        ((0.2,), 1, (0.094654382, 0.901095324)),
    ],
)
def test_exact_and_sampled_returns(arguments, gamma, known):
    env = Bridge(*arguments)
    for policy, value in zip((bridge_policy, safe_policy, random_policy), known, strict=False):
        assert_holds(rw.exact_return(env, policy, gamma), value)
        mean, error = rw.estimate_return(env, policy, gamma, 5000, 500, 0)
        assert abs(mean - value) <= 4 * error + 1e-9


@pytest.mark.parametrize(("slip", "optimum"), [(0, 0.59049), (0.2, 0.278687549)])
def test_the_optimum_and_the_policy_that_attains_it(slip, optimum):
    best = rw.solve(Bridge(slip), 0.9)
    certificate = rw.verify(Bridge(slip), best, 0.9)
    for bounds in (best.value, certificate.value, certificate.optimum):
        assert_holds(bounds, optimum)
    assert (certificate.success, certificate.violation) == (None, None)


def lead(slip, gamma):
    bridge, safe = (
        float(rw.exact_return(Bridge(slip), policy, gamma, tolerance=1e-9))
        for policy in (bridge_policy, safe_policy)
    )
    return bridge - safe


@pytest.mark.parametrize(("gamma", "slip"), [(0.9, 0.067464), (0.99, 0.007917)])
def test_where_the_routes_tie(gamma, slip):
    assert lead(slip - 1e-6, gamma) > 0 > lead(slip + 1e-6, gamma)


def test_at_gamma_1_the_bridge_is_never_ahead():
    assert max(lead(slip, 1) for slip in (0, 0.001, 0.1, 0.4)) <= 1e-9


@pytest.mark.parametrize(
    ("policy", "chance"), [(bridge_policy, 0.452672809), (safe_policy, 0.049452338)]
)
def test_the_chance_of_a_pit_within_100_steps(policy, chance):
    env = rw.CrossProduct(Bridge(0.2), reach("pit"), max_steps=100)
    assert_holds(rw.verify(env, lambda obs, rng: policy(obs[0], rng), 0.9).success, chance)


def test_the_policies_are_defined_in_every_state():
    def arrows(policy):
        return "".join("^>v<"[policy(state, None)] for state in range(28))

    assert arrows(bridge_policy) == "v>>>>>v" * 2 + ">>>>>>>" + "^>>>>>^"
    assert arrows(safe_policy) == ">>>>>>v" + "^>>>>>v" + "^>>>>>>" + "^>>>>>^"
