"""The other public calls work with a never-ending task, or refuse it by name."""

import numpy as np
import pytest
from specimens import patrol_world, stepped

import ruleward as rw
from ruleward._envs.bind import bind
from ruleward._product.shield_table import FORBIDDEN
from ruleward._product.shields.assembling import without_idle_steering
from ruleward._product.targets import Acceptance

RIGHT, JUMP_RIGHT = 1, 5


def forever(formula, world=None, **options):
    world = patrol_world() if world is None else world
    return rw.make_env(world, task=rw.Buchi.from_formula(formula), **{"max_steps": 4} | options)


def settling(**options):
    """One step right reaches b. Each later step pays 1, once arc 1 has been taken."""
    return forever("F G b", rw.GridWorld("Sb"), **options)


def test_a_sample_gives_no_success():
    found = rw.sampled_check(settling(rules="G !b"), lambda obs, rng: JUMP_RIGHT, 1.0, 5, seed=0)
    assert (found.success, found.safe_success) == (None, None)
    assert (found.value.mean, found.violation.mean, found.max_steps) == (3, 1, 4)


@pytest.mark.parametrize(("action", "value"), [(JUMP_RIGHT, 0.875), (RIGHT, 0)])
def test_returns_are_those_of_one_episode(action, value):
    env = settling()

    def policy(obs, rng):
        return action

    assert rw.run_episode(env, policy, 0.5)[0] == value
    assert float(rw.exact_return(env, policy, 0.5)) == pytest.approx(value)
    for each in env, stepped(env):
        assert rw.estimate_return(each, policy, 0.5, 3) == (value, 0)


def test_its_model_pays_alike_and_claims_no_success():
    model = rw.Model.from_env(settling(rules="G !b"))
    assert float(rw.solve(model, 0.5).value) == pytest.approx(1)
    assert rw.max_success(rw.make_env(model, task="F violation")).low == 1
    with pytest.raises(rw.RulewardError, match="success"):
        rw.make_env(model, task="F success")


def test_it_is_refused_as_a_rule():
    rule = rw.Buchi.from_formula("G !b")
    with pytest.raises(rw.RulewardError, match=r"Buchi.*task="):
        settling(rules=rule)
    with pytest.raises(rw.RulewardError, match=r"Buchi.*task="):
        rw.verify(settling(), lambda obs, rng: 0, 0.9, rules=[rule])


def test_shaping_learns_it():
    env = settling()
    agent = rw.q_learning(env, steps=5000, gamma=0.9, epsilon=0.3, shaping=True, seed=0)
    assert rw.verify(env, agent, 0.9).success.low == 1


def test_lagrangian_takes_the_longer_round_that_is_safe():
    def step(to):
        return [(1.0, to, 0, False)]

    table = [[step(1), step(2)], [step(0)] * 2, [step(3)] * 2, [step(0)] * 2]
    world = rw.Model.from_outcomes(table, 0, labels={"a": [0], "bad": [1]})
    env = forever("G F a", world, rules="G !bad", max_steps=12)
    given = {"steps": 200_000, "gamma": 0.9, "seed": 0}
    assert rw.verify(env, rw.q_learning(env, **given), 0.9).safe_success.high == 0
    assert rw.verify(env, rw.lagrangian(env, max_risk=0, **given), 0.9).safe_success.low == 1


def test_an_explored_world_has_the_figure_of_its_table():
    def labels(obs):
        return {"goal"} if obs == 15 else set()

    for explore in False, True:
        env = forever("F G goal", "FrozenLake-v1", label_fn=labels, explore=explore)
        assert float(rw.verify(env, rw.solve(env, 0.9), 0.9).success) == pytest.approx(14 / 17)


def test_a_label_function_of_steps_gets_the_worlds_own_action():
    def labels(obs, action, next_obs):
        assert action < 4
        return {"right"} if action == RIGHT else set()

    env = forever("F G right", rw.GridWorld("S."), label_fn=labels)
    assert rw.verify(env, lambda obs, rng: JUMP_RIGHT, 0.9).success.low == 1
    assert rw.verify(env, lambda obs, rng: 4, 0.9).success.high == 0


def test_counterfactual_rows_follow_the_arc_and_show_no_signal():
    env = settling(counterfactual=True, rules="G !b")
    for action, paid in (RIGHT, 0), (JUMP_RIGHT, 1):
        env.reset(seed=0)
        fork = env.step(RIGHT)[0]
        env.reset(seed=0)
        info = env.step(action)[4]
        rows = info["counterfactual"].rows
        assert [row.reward for row in rows if row.obs[1] == fork[1]] == [paid]
        assert info["labels"] == {"b"}
        assert "\\x00" not in repr(info)


def test_safe_success_counts_no_patrol_that_breaks_a_rule():
    env = forever("G F b", rw.GridWorld("Sb"), rules="G !b")
    assert (rw.max_success(env).low, rw.max_success(env, safe=True).high) == (1, 0)
    assert rw.max_success(env, max_risk=0.5).high <= 1e-6


@pytest.mark.filterwarnings("ignore:At max_risk")
@pytest.mark.parametrize("shield", ["mask", "budget"])
def test_a_shield_forbids_and_replaces_an_arc_that_is_not_on_offer(shield):
    env = forever("F G !c", rules="G !lava", max_risk=0.3, shield=shield, max_steps=50)
    plain, rng = forever("F G !c"), np.random.default_rng(0)
    obs, idle = env.reset(seed=0)[0], 0
    fork = plain.reset(seed=0)[0][1]
    for _ in range(300):
        allowed, at_fork = env.action_masks(), obs[1] == fork
        assert allowed[:4].any()
        assert at_fork or not allowed[4:].any()
        obs, _, ended, cut, info = env.step(rng.integers(8))
        assert allowed[info["shield"]["action"]]
        idle += not at_fork
        obs = env.reset()[0] if ended or cut else obs
    assert idle


def test_a_rule_that_recovers_spoils_safe_success_all_the_same():
    rule = rw.DFA([0, 1], 0, [1])
    rule.add_edge(0, 1, rw.Atom("b"))
    rule.add_edge(1, 0, ~rw.Atom("b"))
    env = forever("G F b", rw.GridWorld("Sb"), rules=rule)
    assert (rw.max_success(env).low, rw.max_success(env, safe=True).high) == (1, 0)


def test_a_shields_search_is_paid_only_where_a_safe_patrol_is_possible():
    table = [[[(1.0, 1, 0, False)], [(1.0, 2, 0, False)], [(1.0, 3, 0, False)]]]
    table += [[[(1.0, state, 0, False)]] * 3 for state in (1, 2, 3)]
    world = rw.Model.from_outcomes(table, 0, labels={"a": [1, 3], "bad": [3]})
    product = bind(forever("G F a", world, rules="G !bad")).products.first()
    paid = product.mdp.choice_states()[Acceptance().progress(product, 10) > 0]
    assert set(product.world_state[paid].tolist()) == {1}


def test_the_first_arc_inherits_from_one_that_is_not_on_offer():
    problem = bind(settling(rules="G !b", max_risk=1, shield="mask"))
    product, permissions = problem.products.first(), problem.shield.permissions
    only_jumping = np.full_like(permissions.next_level, FORBIDDEN)
    only_jumping[:, JUMP_RIGHT] = 0
    fallback = np.full_like(permissions.fallback, JUMP_RIGHT)
    given = permissions._replace(next_level=only_jumping, fallback=fallback)
    found = without_idle_steering(product, given)
    assert np.flatnonzero(found.next_level[0] != FORBIDDEN).tolist() == [RIGHT]
    assert found.fallback[0] == RIGHT
