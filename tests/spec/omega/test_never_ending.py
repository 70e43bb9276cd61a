"""Never-ending tasks in environments: steering, endings, known figures, shields and refusals."""

import copy
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from specimens import PATROLS, patrol_world

import ruleward as rw

COIN = [[[(0.5, 0, 0, False), (0.5, 1, 0, False)]]] * 2
CHAIN = [[[(1.0, 1, 0, False)]], [[(1.0, 2, 0, True)]], [[(1.0, 2, 0, True)]]]


def forever(formula, world=None, **options):
    world = patrol_world() if world is None else world
    return rw.make_env(world, task=rw.Buchi.from_formula(formula), **{"max_steps": 20} | options)


def masks(env):
    return env.get_wrapper_attr("action_masks")().tolist()


@pytest.mark.parametrize(("formula", "best"), PATROLS.items())
@pytest.mark.parametrize("gamma", [0.1, 1.0])
def test_the_best_probabilities_are_storms(formula, best, gamma):
    env = forever(formula)
    found = rw.verify(env, plan := rw.solve(env, gamma), gamma)
    for figure in rw.max_success(env), plan.value, found.value, found.success, found.optimum:
        assert figure.low - 1e-9 <= best <= figure.high + 1e-9
        assert figure.high - figure.low <= 1e-6
    assert found.max_steps is None
    assert ("steers badly" in str(found)) == (env.action_space.n > 4)


@pytest.mark.parametrize(
    "formula",
    ["G F(a & X a) & G F(!a & X !a)", "F(a & X a) | G !a", "X a | X !a", "F G(X a | X !a)"],
)
def test_no_guess_is_made_in_advance_of_a_coin(formula):
    world = rw.Model.from_outcomes(COIN, 0, labels={"a": [1]})
    assert rw.max_success(forever(formula, world)).low == 1


@pytest.mark.parametrize(
    ("formula", "accepted"),
    [("a", 1), ("!a", 0), ("X b", 1), ("F G c", 1), ("G F b", 0), ("X X X X c", 1), ("G F !c", 0)],
)
def test_the_start_is_read_and_the_last_labels_repeat(formula, accepted):
    world = rw.Model.from_outcomes(CHAIN, 0, labels={"a": [0], "b": [1], "c": [2]})
    env = forever(formula, world)
    assert float(rw.max_success(env)) == accepted
    env.reset(seed=0)
    assert not env.step(0)[2]
    _, reward, ended, _, info = env.step(0)
    assert (reward, ended, info["labels"]) == (accepted, True, {"c"})
    assert info["accepting"] == info["is_success"] == accepted


def test_a_rule_reads_the_repeated_labels_too():
    world = rw.Model.from_outcomes(CHAIN, 0, labels={"c": [2]})
    env = forever("F c", world, rules="G(c -> X X !c)")
    found = rw.verify(env, rw.solve(env, 0.9), 0.9)
    assert (float(found.success), float(found.safe_success), float(found.violation)) == (1, 0, 1)
    assert found.violating_run[-1].labels == {"c"}
    env.reset(seed=0)
    assert [env.step(0)[4]["violated_rules"] for _ in range(2)] == [(), ("G(c -> X X !c)",)]


def test_the_agent_steers_after_seeing_the_labels():
    env = forever("F G b", rw.GridWorld("Sb", labels={"b": "b"}), rules="G !b")
    right, jump_right = 1, 5
    env.reset(seed=0)
    assert masks(env) == [True] * 4 + [False] * 4
    assert env.step(jump_right)[1] == 0  # An arc that is not on offer counts as the first.
    assert masks(env) == [True] * 8
    assert [env.step(each)[1] for each in (right, jump_right, right)] == [0, 1, 1]
    assert env.step(3)[1:4] == (0, False, False)  # A rejected run goes on,
    assert [env.step(right)[1] for _ in range(2)] == [0, 0]  # and is never paid again.
    waiting = rw.verify(env, lambda obs, rng: right, 0.9)
    jumping = rw.verify(env, lambda obs, rng: jump_right, 0.9)
    assert (float(waiting.success), float(jumping.success)) == (0, 1)


def test_steering_keeps_to_the_worlds_own_actions():
    table = [{1: [(1.0, 1, 0, False)]}, {0: [(1.0, 1, 0, False)], 1: [(1.0, 0, 0, False)]}]
    env = forever("F G b", rw.Model.from_outcomes(table, 0, labels={"b": [1]}))
    env.reset(seed=0)
    assert masks(env) == [False, True, False, False]
    assert float(rw.verify(env, rw.solve(env, 0.9), 0.9).success) == 1


@pytest.mark.parametrize("obs_type", ["flat", "box", "discrete", "dict"])
def test_it_is_a_gymnasium_environment(obs_type):
    env = rw.make_env(
        "bridge", task=rw.Buchi.from_formula("F G !pit"), rules="G !pit", obs_type=obs_type
    )
    with warnings.catch_warnings(action="ignore"):
        check_env(env, skip_render_check=True)
    for twin in env.spec.make(), copy.deepcopy(env):
        assert twin.action_space == env.action_space == gymnasium.spaces.Discrete(8)
        assert rw.max_success(twin).low == 1


def test_a_users_world_is_replayed_and_shielded():
    def labels(obs):
        return {0: {"home"}, 3: {"corner"}}.get(obs, {"hole"} if obs in (5, 7, 11, 12) else set())

    task = rw.Buchi.from_formula("G F home & G F corner & F G !hole")
    env = rw.make_env("FrozenLake-v1", label_fn=labels, task=task, rules="G !hole", max_risk=0)
    found = rw.verify(env, plan := rw.solve(env, 0.9), 0.9)
    assert (found.safe_success.low, found.violation.high) == (1, 0)
    obs, accepting = env.reset(seed=0)[0], 0
    for _ in range(100):
        action = plan.predict(obs)
        assert masks(env)[action]
        obs, _, _, _, info = env.step(action)
        accepting += info["accepting"]
    assert accepting


@pytest.mark.parametrize("shield", ["mask", "budget"])
def test_a_shield_ignores_the_time_limit(shield):
    """In two steps no lava can be met for long, but a patrol across the gap is sure to meet it."""
    env = forever("G F a & G F b", rules="G !lava", max_risk=0.3, shield=shield, max_steps=2)
    rng = np.random.default_rng(0)
    assert env.risk.high <= 0.3
    assert rw.verify(env, rw.solve(env, 0.9), 0.9).violation <= 0.3
    env.reset(seed=0)
    assert [env.step(rng.integers(4))[3] for _ in range(2)] == [False, True]


@pytest.mark.parametrize("formula", ["G F b", "G F b & F G !c"])
def test_a_budget_allows_one_crossing(formula):
    given = {"rules": "G !lava", "max_risk": 0.25}
    best = rw.max_success(forever(formula, **given, shield="budget"), safe=True)
    assert float(best) == pytest.approx(0.8, abs=1e-6)
    within = rw.max_success(forever(formula, rules="G !lava"), max_risk=0.1)
    assert float(within) == pytest.approx(0.4, abs=1e-6)


def test_what_is_about_one_episode_is_refused_by_name():
    for name, options in {"clock": {"clock": True}, "cost": {"cost": {"lava": 1}}}.items():
        with pytest.raises(rw.RulewardError, match=f"{name}.*never-ending"):
            forever("G F a", **options)
    env = forever("G F a", rules="G !lava")
    with pytest.raises(rw.RulewardError, match=r"frontier.*never-ending"):
        rw.frontier(env, 0.9)
    with pytest.raises(rw.RulewardError, match=r"max_risk.*never-ending"):
        rw.solve(env, 0.9, max_risk=0.1)
    with pytest.raises(rw.RulewardError, match="Discrete actions"):
        forever("F G up", "Pendulum-v1", label_fn=lambda obs: {"up"})


def test_a_shields_refusal_does_not_offer_a_time_limit():
    world, task = rw.GridWorld("aSL", slip=0.2, slip_to="any"), rw.Buchi.from_formula("G F a")
    with pytest.raises(ValueError, match=r"promise is 1\. .* infinite run, whatever max_steps"):
        rw.make_env(world, task=task, rules="G !L", max_risk=0.5, shield="mask", max_steps=2)
