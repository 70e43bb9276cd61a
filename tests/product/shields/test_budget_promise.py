"""No policy beats a budget shield's promise."""

import re
from fractions import Fraction

import numpy as np
import pytest
from product.shields.worst_case import (
    Scripted,
    exactly,
    explore,
    monitored,
    random_world,
    worst_risk,
)
from solvers.cases import process_from

import ruleward as rw
from ruleward._envs.bind import bind
from ruleward._product.shields.budget import next_levels, proven_permissions, start_risks
from ruleward._product.targets import Violation

pytestmark = [
    pytest.mark.filterwarnings("ignore:At max_risk"),
    pytest.mark.usefixtures("short_replays"),
]

TIMES = [{}, {"max_steps": 6}, {"max_steps": 4, "clock": True}]


def least_bound(env):
    try:
        return rw.Shield(env, 0, kind="budget").risk.high
    except rw.RulewardError as error:
        return float(re.search(r"can promise is (\S+?)\.(?:\s|$)", str(error))[1])


@pytest.mark.parametrize("time", TIMES, ids=str)
def test_no_policy_beats_the_promise_on_random_products(time):
    spent = 0
    for seed in range(12):
        env = bind(monitored(random_world(seed), seed, **time))  # Checked only once.
        least = least_bound(env)
        bounds = least, least + (1 - least) * [1e-8, 0.03, 0.2][seed % 3]
        for bound, shield in [(each, rw.Shield(env, each, kind="budget")) for each in bounds]:
            starts, graph = explore(shield)
            worst = worst_risk(starts, graph, time.get("max_steps"))
            # `risk` is narrowed by a solver that is exact up to rounding. The levels are exact.
            assert shield.risk.low * (1 - 1e-12) <= worst <= shield.risk.high * (1 + 1e-12), seed
            assert shield.risk.high <= bound
            if shield.shield_table.permissions.budgets is not None:
                assert worst <= bound, seed
            spent += len({state[-1] for state in graph}) > 2 and worst > 0.9 * bound
    assert spent >= 3  # Or the cases would say little about levels.


def test_the_solver_finds_a_rare_risk_that_can_be_run_for_ever():
    table = {0: {0: [(1.0, 0, 0, False)], 1: [(1.0, 0, 0, False), (1e-18, 1, 0, True)]}}
    world = Scripted(table | {1: table[0]}, [1, 0])
    env = rw.make_env(world, label_fn=lambda s: ["a"] * s, propositions=["a"], rules="G !a")
    free, bounded = (rw.Shield(env, bound, kind="budget") for bound in (1, 0.5))
    assert worst_risk(*explore(free), None) == 1
    assert 0 < worst_risk(*explore(bounded), None) < 32e-18


@pytest.mark.parametrize("time", TIMES, ids=str)
def test_storm_finds_no_worse_policy_in_the_exported_product(time, tmp_path):
    stormpy = pytest.importorskip("stormpy")
    for seed in range(20, 24):
        world = random_world(seed, rare=[1e-9])
        env = bind(monitored(world, seed, **time))
        bound = 0.05 + 0.95 * least_bound(env)
        shield, path = rw.Shield(env, bound, kind="budget"), tmp_path / "shielded.drn"
        rw.export_drn(shield, path)
        question = re.search(r"// violation: Pmin(.*)", path.read_text())[1]
        model = stormpy.build_model_from_drn[stormpy.Rational](path)
        result = stormpy.model_checking(model, stormpy.parse_property("Pmax" + question))
        worst = Fraction(str(result.get_value(model.initial_states[0])))
        assert shield.risk.low - 1e-12 <= worst <= shield.risk.high + 1e-12 <= bound + 1e-12
        ours = worst_risk(*explore(shield), time.get("max_steps"))
        assert float(worst) == pytest.approx(float(ours), rel=1e-6)


def one_choice(violates, ends, onward, start=(1.0,), base=0.0):
    """Return a process whose state 0 leads to each other state with the chances `onward`."""
    first = [(violates, 0, 1, True), (ends, 0, 0, True)]
    first += [(chance, state, 0, False) for state, chance in enumerate(onward, 1)]
    return process_from([[first]] + [[[(1, 0, 0, True)]]] * len(onward), start, base)


@pytest.mark.parametrize("scale", [1.0, 1e-18, 1e-321])
def test_a_step_is_allowed_only_if_it_fits_in_exact_arithmetic(scale):
    """Each budget is within a few last digits of what the step needs, and in no order."""
    rng, allowed = np.random.default_rng(0), 0
    for _ in range(400):
        chances = rng.dirichlet(np.ones(5)) * [scale * rng.integers(2), rng.integers(2), 1, 1, 1]
        chances, later = chances / chances.sum(), scale * rng.random(3)
        need = sum(p * Fraction(b) for p, b in zip(exactly(chances), [1, 0, *later], strict=True))
        budget = float(need) + np.spacing(float(need)) * rng.choice([-9, -2, -1, 0, 1, 99], 4)
        budgets = np.vstack([budget, later[:, None].repeat(4, axis=1)]).clip(0)
        fits = next_levels(one_choice(*chances[:2], chances[2:]), budgets)[0] >= 0
        assert all(need <= each for each in budgets[0, fits].tolist())
        allowed += fits.sum()
    assert allowed > 100


def test_the_next_level_is_the_highest_that_fits():
    budgets = np.array([[0.05, 0.11, 0.2, 0.31, 1.0], [0.0, 0.1, 0.3, 0.5, 1.0]])
    assert next_levels(one_choice(0.1, 0.5, [0.4]), budgets)[0].tolist() == [-1, 0, 1, 3, 4]


def test_a_safe_step_keeps_its_level_and_the_least_risk_costs_one():
    budgets = np.array([[0.1, 0.3]] * 4)
    assert next_levels(one_choice(0, 0, [0.1, 0.2, 0.7]), budgets)[0].tolist() == [0, 1]
    assert next_levels(one_choice(1e-300, 0, [0.1, 0.2, 0.7]), budgets)[0].tolist() == [-1, 0]


@pytest.mark.parametrize("scale", [1.0, 1e-322])
def test_the_risk_from_the_start_is_rounded_up(scale):
    rng = np.random.default_rng(0)
    for _ in range(200):
        n = int(rng.integers(1, 4))
        chances = rng.dirichlet(np.ones(n + 1)) * [scale * rng.integers(2), *[1] * n]
        chances, budgets = chances / chances.sum(), scale * rng.random((n, 1))
        amounts = map(Fraction, [1, *budgets[:, 0]])
        need = sum(p * b for p, b in zip(exactly(chances), amounts, strict=True))
        found = start_risks(one_choice(0, 1, [0] * (n - 1), chances[1:], chances[0]), budgets)
        assert need <= float(found[0]) <= need * (1 + 1e-14) + 1e-322


def proof(first, second, budgets, max_risk):
    """Prove `budgets` for states 0 and 1, whose actions have these risks and lead on."""

    def gambles(risks, to):
        return [[(risk, 2, 0, True), (1 - risk, to, 0, to == 3)] for risk in risks]

    model = rw.Model.from_outcomes([gambles(first, 1), *[gambles(second, 3)] * 3])
    env = rw.make_env(model, label_fn=lambda s: ["a"] * (s == 2), propositions=["a"], rules="G !a")
    product = bind(env).products.first()
    risks = Violation().process(product, np.ones(product.mdp.n_choices, bool))
    return proven_permissions(product, risks, np.array(budgets), max_risk)


def test_budgets_that_prove_nothing_are_rejected():
    permissions, promise = proof([0.1], [0.1], [[0.2, 0.3, 0.4], [0.11] * 3], 0.35)
    assert (permissions.first_levels, promise) == ((1,), 0.3)
    assert proof([0.1], [0.1], [[0.2], [0.11]], 0.19) is None  # No level is within the bound.
    assert proof([0.1], [0.1], [[0.2], [0.09]], 0.2) is None  # State 1 has no action.
    assert proof([0.1], [0.1], [[0.2, 0.2], [0.09, 0.11]], 0.2) is None  # Nor here, at one level.
    assert proof([0.3], [0.0], [[0.2], [-0.5]], 0.2) is None  # Negative risk would pay for it.
    assert proof([0.0], [0.0], [[0.2], [np.nan]], 0.2) is None


def test_a_replacement_is_the_least_risky_action_that_every_level_allows():
    permissions, _ = proof([0.3, 0.1, 0.05], [0, 0, 0], [[0.2, 0.4], [0.0, 0.0]], 0.4)
    assert permissions.fallback[0] == 2
    # Here the two tie in floats, but only the second fits.
    permissions, _ = proof([1e-300, 0], [0, 0], [[0.25], [0.25]], 0.25)
    assert permissions.fallback[0] == 1


def test_rounding_in_the_chance_of_an_ending_is_allowed_for():
    """Where every outcome ends the episode, there is no other term to scale the margin by."""
    rng = np.random.default_rng(0)
    for violates in rng.random(300).tolist():
        ends = (1 - violates) * (1 + 2e-16 * rng.integers(-2, 3))
        budgets = violates + np.spacing(violates) * np.arange(-4.0, 5)[None]
        fits = next_levels(one_choice(violates, ends, []), budgets)[0] >= 0
        assert all(exactly([violates, ends])[0] <= each for each in budgets[0, fits].tolist())
