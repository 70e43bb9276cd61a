"""The budget shield as a user meets it."""

import copy
import pickle

import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env

import ruleward as rw
from ruleward._envs.bind import bind
from ruleward._product.shields import policy_values, references, synthesis
from ruleward._product.shields.worst_world import worst_risks

LAVA = ["S..L..", ".L....", "...L.L", "L.....", "..L..g"]
OBS_TYPES = ["flat", "box", "discrete", "dict"]


def lava(slip_to="sideways", max_steps=100, **options):
    world = rw.GridWorld(LAVA, terminal="L", slip=0.06, slip_to=slip_to)
    return rw.make_env(world, max_steps=max_steps, task="F g", rules="G !L", **options)


def budgeted(**options):
    return lava(max_risk=0.1, shield="budget", **options)


def trace(env, steps=150, seed=0):
    """Return the masks, actions taken and rewards of random play."""
    rng, found = np.random.default_rng(seed), []
    env.reset(seed=seed)
    for action in rng.integers(4, size=steps).tolist():
        mask = env.action_masks().tolist()
        obs, reward, ended, truncated, info = env.step(action)
        assert obs in env.observation_space
        assert info["shield"]["replaced"] != mask[action]
        found.append((mask, info["shield"]["action"], reward))
        if ended or truncated:
            env.reset()
    return found


@pytest.mark.parametrize(
    ("options", "optimum"),
    [
        ({"max_risk": 0.1}, 0.932706289),
        ({"max_risk": 0.15, "slip_to": "any"}, 0.877094657),
        ({"max_risk": 0.05, "clock": True}, 0.745550746),
    ],
)
def test_it_leaves_nearly_the_constrained_optimum(options, optimum):
    kept = rw.max_success(lava(shield="budget", **options), safe=True)
    assert 0.9 * optimum <= kept.low <= optimum + 1e-6


def test_a_crossing_is_allowed_once_but_not_for_ever():
    def cross(to):
        return [(0.1, 2, 0, True), (0.9, to, 0, False)]

    model = rw.Model.from_outcomes([[[(1, s, 0, False)], cross(1 - s % 2)] for s in range(3)])
    env = rw.make_env(
        model, label_fn=lambda s: ["a"] * (s == 2), rules="G !a", max_risk=0.15, shield="budget"
    )
    before = env.reset(seed=0)[0]
    assert env.action_masks().tolist() == [True, True]
    after = env.step(1)[0]
    assert (after[0], env.action_masks().tolist()) == (1, [True, False])
    assert after[-1] < before[-1]
    assert env.reset()[0].tolist() == before.tolist()


def test_the_mask_warns_with_both_figures_and_names_the_budget():
    with pytest.warns(
        UserWarning, match=r'success of 0\S*, where .* 0\.877\. Pass shield="budget"'
    ):
        lava("any", max_risk=0.15, shield="mask")


@pytest.mark.parametrize(("max_steps", "bound"), [(100, 0.1), (40, 0.05), (40, 0.08)])
def test_levels_count_on_the_time_limit_without_a_clock(max_steps, bound):
    free = lava("any", max_steps)
    endless = rw.min_violation(lava("any", None))
    assert endless.low > bound
    env = rw.Shield(free, bound)
    assert env.observation_space.shape == (free.observation_space.shape[0] + 1,)
    assert 0.9 * bound < env.risk.high <= bound
    assert rw.max_success(env, safe=True).low > 0.8 * rw.max_success(free, max_risk=bound).high


def test_a_task_that_goes_on_until_time_is_up_keeps_its_reward():
    rows = ["S......", "...L...", ".......", "..L..B."]
    options = {"labels": {"L": "lava"}, "terminal": "L", "rewards": {"B": 1}}
    world = rw.GridWorld(rows, slip=0.02, slip_to="any", **options)
    free = rw.make_env(world, max_steps=100, rules="G !lava")
    best = rw.solve(free, 0.99).value.high
    assert rw.solve(rw.Shield(free, 0.03), 0.99).value.low > 0.99 * best
    assert rw.solve(rw.Shield(free, 0.03, kind="mask"), 0.99).value.high < 0.5 * best


def test_where_levels_gain_nothing_the_mask_is_the_one_level():
    with pytest.warns(UserWarning, match='Pass shield="budget"'):
        mask = lava("any", max_risk=0.08, shield="mask")
    with pytest.warns(UserWarning, match="Pass clock=True"):
        budget = lava("any", max_risk=0.08)
    assert budget.reset()[0][-1] == budget.observation_space.high[-1] == 0
    assert budget.risk == mask.risk
    assert trace(budget) == trace(mask)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: lava(shield="budget"), "max_risk"),
        (lambda: rw.make_env("bridge", max_risk=0.1, shield="budget"), "rules"),
        (lambda: lava(max_risk=0.1, shield="budgets"), "mask.*budget"),
        (lambda: rw.Shield(lava(), 0.1, kind=1), "mask.*budget"),
        (lambda: rw.Shield(lava(), float("nan"), kind="budget"), "max_risk"),
        (lambda: rw.Shield(lava("any"), 0.05, kind="budget"), "least that one can promise is 0.0"),
        (lambda: rw.Shield(budgeted(), 0.1, kind="budget"), "Shield"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(rw.RulewardError, match=message):
        make()


def test_each_kind_of_observation_shows_the_same_shield():
    first, *others = (trace(budgeted(obs_type=each)) for each in OBS_TYPES)
    assert not all(all(mask) for mask, _, _ in first)
    assert others == [first] * 3


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
@pytest.mark.parametrize("obs_type", OBS_TYPES)
def test_it_passes_gymnasiums_checker(obs_type):
    check_env(budgeted(obs_type=obs_type), skip_render_check=True)


def test_its_spec_makes_it_again():
    options = {"task": "F goal", "rules": "G !pit", "max_risk": 0.01, "shield": "budget"}
    env = rw.make_env("bridge", max_steps=50, world_args={"slip": 0.2}, **options)
    again = env.spec.make()
    assert again.observation_space == env.observation_space
    assert trace(again) == trace(env)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_goes_on_from_the_same_level(clone):
    env = budgeted()
    first_level = env.reset(seed=1)[0][-1]
    level = env.step(1)[0][-1]
    assert level != first_level  # Otherwise a copy that started afresh would pass.
    twin = clone(env)
    assert twin.action_masks().tolist() == env.action_masks().tolist()
    assert twin.step(2)[0].tolist() == env.step(2)[0].tolist()
    assert trace(twin) == trace(env)


def test_a_world_that_changes_under_a_budget_stops_the_episode():
    hot, world = {3}, rw.GridWorld("S...")
    env = rw.make_env(
        world, rules="G !L", label_fn=lambda s: ["L"] * (s in hot), max_risk=0.1, shield="budget"
    )
    env.reset(seed=0)
    hot.add(1)
    with pytest.raises(rw.NotExactError, match="promise no longer holds"):
        env.step(1)
    with pytest.raises(ResetNeeded):
        env.step(1)


@pytest.mark.parametrize("slip_to", ["sideways", "any"])
def test_a_large_product_is_searched_only_as_far_as_the_time_limit_reaches(slip_to, monkeypatch):
    rows = [row + ("..L." if row == LAVA[1] else "....") * 10 for row in LAVA]
    world = rw.GridWorld(rows, terminal="L", slip=0.06, slip_to=slip_to)
    env = rw.make_env(world, max_steps=20, task="F g", rules="G !L")
    whole = rw.Shield(env, 0.15, kind="budget")
    monkeypatch.setattr(references, "_ALL_STATES", 10)
    near = rw.Shield(env, 0.15, kind="budget")
    assert near.risk.high <= 0.15
    assert rw.max_success(near, safe=True).low > 0.98 * rw.max_success(whole, safe=True).high > 0.8
    farthest = [each.shield_table.permissions.budgets[-20:] for each in (whole, near)]
    assert [np.isin(budgets, [0, 1]).all() for budgets in farthest] == [False, True]


def test_a_safest_policy_that_waits_for_ages_does_not_spoil_the_levels():
    rows = ["SL........", ".L........", ".......L..", "....L.....", "........L."]
    rows += ["..L......L", "....L.LL..", "..........", "....LL....", "..L....LLg"]
    world = rw.GridWorld(rows, terminal="L", slip=0.06)
    env = rw.make_env(world, max_steps=100, task="F g", rules="G !L")
    kept = rw.max_success(rw.Shield(env, 0.265, kind="budget"), safe=True)
    assert kept.low > 0.95 * rw.max_success(env, max_risk=0.265).high


@pytest.mark.parametrize("steps", [None, 300])
def test_it_leaves_a_task_that_is_further_than_its_search_usually_looks(steps, monkeypatch):
    monkeypatch.setattr(policy_values, "_SWEEP_WORK", 0)  # As in a huge map, it looks 50 steps.
    cells = np.where(np.random.default_rng(0).random((12, 120)) < 0.1, "P", ".")
    cells[:, :2] = cells[:, -2:] = "."
    cells[0, 0], cells[-1, -1] = "S", "g"
    world = rw.GridWorld(["".join(row) for row in cells], terminal="gP", slip=0.05)
    product = bind(rw.make_env(world, task="F g", rules="G !P")).products.first()
    shield, risk = synthesis.budget_shield(product, steps, 0.05)
    safe_success = worst_risks(product).paying(references.aim_of(product, 300))
    assert risk.high <= 0.05
    assert synthesis._worth(product, safe_success, shield, 300) > 0.9
