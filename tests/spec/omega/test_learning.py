"""Our learners on never-ending tasks."""

import warnings

import numpy as np
import pytest
from specimens import patrol_world, stepped

import ruleward as rw

SETTINGS = {"gamma": 0.9, "epsilon": 0.3, "initial_q": 10, "alpha": 0.2, "seed": 0}


def forever(formula, world=None, **options):
    task = rw.Buchi.from_formula(formula)
    with warnings.catch_warnings(action="ignore"):
        return rw.make_env(world or patrol_world(), task=task, **{"max_steps": 50} | options)


def test_accepting_steps_are_discounted_by_gamma_and_others_by_far_less():
    cycle = [[[(1.0, 1, 0, False)]], [[(1.0, 0, 0, False)]]]
    env = forever("G F a", rw.Model.from_outcomes(cycle, 0, labels={"a": [1]}))
    first = env.reset()[0]
    agent = rw.q_learning(env, steps=1000, alpha=1, gamma=0.5, seed=0)
    assert agent.q_values(first) == pytest.approx([1 / (1 - 0.5 * 0.75)])


@pytest.mark.parametrize("learner", [rw.q_learning, rw.sarsa, rw.expected_sarsa])
def test_an_accepted_ending_is_worth_accepting_for_ever(learner):
    table = [[[(1.0, 1, 0, True)], [(1.0, 0, 0, True)]], [[(1.0, 1, 0, True)]]]
    env = forever("G F a", rw.Model.from_outcomes(table, 0, labels={"a": [1]}))
    agent = learner(env, steps=200, alpha=1, gamma=0.8, epsilon=0.5, seed=0)
    assert agent.q_values(env.reset()[0]) == pytest.approx([5, 0])
    assert set(agent.rewards) == {0, 1}


@pytest.mark.parametrize("formula", ["G F a & G F c & G !lava", "F G !b & G F a", "F G lava"])
def test_each_learner_learns_to_patrol_and_to_steer(formula, tmp_path):
    env = forever(formula)
    planned = rw.model_based(env, steps=15_000, seed=0)
    planned.save(tmp_path / "agent.npz")
    learnt = rw.q_learning(env, steps=400_000, counterfactual=True, **SETTINGS)
    for agent in learnt, rw.load_agent(tmp_path / "agent.npz").learn(env, steps=10):
        assert rw.verify(env, agent, 0.9).success.low == 1


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"rules": "G !lava", "max_risk": 0.3, "shield": "mask"},
        {"rules": "G !lava", "max_risk": 0.3, "shield": "budget"},
    ],
)
def test_the_compiled_and_the_stepping_loop_agree(options):
    env = forever("F G !c & G F a | F G b", **options)
    given = {"steps": 1500, "counterfactual": True, **SETTINGS}
    compiled, slow = rw.q_learning(env, **given), rw.q_learning(stepped(env), **given)
    assert (compiled.compiled, slow.compiled) == (True, False)
    assert np.array_equal(compiled.rewards, slow.rewards)
    obs, rng = env.reset(seed=0)[0], np.random.default_rng(0)
    for _ in range(40):
        assert np.array_equal(compiled.q_values(obs), slow.q_values(obs))
        obs, _, ended, cut, _ = env.step(rng.integers(env.action_space.n))
        obs = env.reset()[0] if ended or cut else obs


def test_checkpoints_give_the_chance_of_acceptance():
    agent = rw.q_learning(forever("G F a"), steps=400_000, checkpoints=200_000, **SETTINGS)
    assert agent.curve[-1].value == agent.curve[-1].success
    assert agent.curve[-1].success.low == 1


def test_gamma_1_is_refused():
    with pytest.raises(rw.RulewardError, match="gamma below 1"):
        rw.q_learning(forever("G F a"), steps=10, gamma=1)


def test_the_model_based_plan_takes_no_rare_risk_that_a_discount_would():
    rows = ["b...L.a", ".L..L..", "......S", "..L.L..", "....L.c"]
    world = rw.GridWorld(rows, labels={"L": "lava"}, terminal="L", slip=0.2)
    env = forever("G F b & G !lava", world, max_steps=200)
    found = rw.verify(env, rw.learn(env, steps=300_000, seed=0), 0.9)
    assert found.success.low > found.optimum.high - 0.01 > 0.7
