"""Our learners take real steps through the look-ahead shield, even where there is a table."""

import pytest

import ruleward as rw


def ledge(**shield):
    world = rw.GridWorld(["S.a.g", "LLLLL"])
    return rw.make_env(world, task="F(a & F g)", rules="G !L", max_steps=8, **shield)


@pytest.mark.parametrize(
    ("learner", "settings"),
    [
        (rw.q_learning, {"initial_q": 1}),
        (rw.q_learning, {"initial_q": 1, "counterfactual": True}),
        (rw.sarsa, {"initial_q": 1}),
        (rw.expected_sarsa, {"initial_q": 1}),
        (rw.hierarchical, {"initial_q": 1}),
        (rw.lagrangian, {"initial_q": 1, "max_risk": 0.1}),
        (rw.model_based, {}),
        (rw.learn, {}),
    ],
)
def test_a_learner_finishes_the_task_with_no_violation(learner, settings):
    env = ledge(max_risk=0, shield="lookahead")
    agent = learner(env, steps=600, gamma=0.5, seed=0, **settings)
    assert not agent.compiled
    assert agent.violations == 0
    assert agent.rewards.max() == 1


def test_without_the_shield_the_same_learner_falls():
    assert rw.q_learning(ledge(), steps=600, gamma=0.5, initial_q=1, seed=0).violations > 0
