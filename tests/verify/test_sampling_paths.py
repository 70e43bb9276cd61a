"""Which samples come from real steps, and which from the compiled sampler."""

import numpy as np
import pytest
from specimens import stepped

import ruleward as rw
from ruleward._mdp.model_env import ModelEnv

RIGHT = 1


@pytest.fixture
def steps(monkeypatch):
    """The actions of all real steps in built-in worlds."""
    taken, step = [], ModelEnv.step

    def noted(self, action):
        taken.append(action)
        return step(self, action)

    monkeypatch.setattr(ModelEnv, "step", noted)
    return taken


def corridor(**options):
    return rw.make_env(rw.GridWorld("S..g"), task="F g", max_steps=9, **options)


def test_our_own_policies_are_sampled_without_a_real_step(steps):
    env = corridor(obs_type="discrete")
    array = np.eye(4)[[RIGHT] * env.observation_space.n]
    for policy in rw.q_learning(env, 300, initial_q=1, seed=0), rw.solve(env, 0.5), array:
        assert rw.sampled_check(env, policy, 0.5, 10, seed=0).value.mean == 0.25
        assert rw.estimate_return(env, policy, 0.5, 10, seed=0) == (0.25, 0)
    assert not steps


def test_a_users_policy_is_sampled_by_real_steps_alone(steps):
    calls = []
    rw.sampled_check(corridor(), lambda obs, rng: calls.append(obs) or RIGHT, 0.5, 10, seed=0)
    assert len(steps) == len(calls) == 30


def test_our_own_plan_is_sampled_by_real_steps_under_a_users_labels(steps):
    env = corridor(label_fn=lambda obs: {"g"} if obs == 3 else set())
    plan = rw.solve(env, 0.5)
    steps.clear()
    assert rw.sampled_check(env, plan, 0.5, 10, seed=0).success.mean == 1
    assert len(steps) == 30


@pytest.mark.parametrize("learner", [rw.q_learning, rw.sarsa, rw.expected_sarsa, rw.model_based])
def test_a_recorder_keeps_a_seeds_agent_on_a_built_in_world(learner):
    def make():
        return rw.make_env("bridge", max_steps=20, task="F goal", rules="G !pit", penalty=0.5)

    plain, watched = (learner(env, steps=1500, seed=3) for env in (make(), stepped(make())))
    assert not watched.compiled
    # The two paths list their rows in different orders, and only one lists those never met.
    rows = [sorted(row for row in each.q_table.tolist() if any(row)) for each in (plain, watched)]
    assert rows[0] == rows[1]
    assert np.array_equal(plain.rewards, watched.rewards)
    assert np.ptp(plain.q_table) > 0
