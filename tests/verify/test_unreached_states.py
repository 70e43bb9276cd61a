"""What a plan does in states that its start cannot reach."""

import copy

import numpy as np
import pytest

import ruleward as rw
from ruleward._product.checker import Checker

RIGHT = 1


def corridor(start, labels=None):
    """States 0 to 4 lie in a row, and 5 is an island."""
    moves = [[[(1, max(s - 1, 0), 0, False)], [(1, min(s + 1, 4), 0, False)]] for s in range(5)]
    island = [[(1, 0, 0, False)], [(1, 4, 0, False)]]
    return rw.Model.from_outcomes([*moves, island], start, labels=labels)


@pytest.mark.parametrize("gamma", [0.9, 1])
def test_the_action_is_optimal_and_a_state_that_does_not_exist_is_refused(gamma):
    table = [[[(1, 0, 0, True)], [(1, 0, 1, True)]], [[(1, 1, 0, True)], [(1, 1, 5, True)]]]
    plan = rw.solve(rw.Model.from_outcomes(table), gamma)
    assert copy.deepcopy(plan).action_probabilities(1).tolist() == [0, 1]
    assert plan.predict(1) == 1
    assert rw.verify(rw.Model.from_outcomes(table, 1), plan, gamma).value >= 5 - 1e-6
    for obs in 2, -1:
        with pytest.raises(rw.RulewardError, match=f"observation {obs}.*no state"):
            plan.predict(obs)


@pytest.mark.parametrize("gamma", [0.9, 1])
@pytest.mark.parametrize("seed", range(4))
def test_from_any_state_it_earns_what_solving_from_there_does(seed, gamma):
    rng = np.random.default_rng(seed)

    def outcomes(state):  # Nothing leads upwards, so the start 0 reaches no other state.
        after, pay = rng.integers(state + 1, size=2).tolist(), rng.normal(size=2).tolist()
        return [(0.7, after[0], pay[0], False), (0.3, after[1], pay[1], True)]

    table = [[outcomes(state) for _ in range(3)] for state in range(6)]
    plan, unasked = (rw.solve(rw.Model.from_outcomes(table), gamma) for _ in range(2))
    actions = {state: plan.predict(state) for state in rng.permutation(6).tolist()}
    everywhere = rw.Model.from_outcomes(table, [1 / 6] * 6)
    for policy in np.eye(3)[[actions[state] for state in range(6)]], unasked:
        found = rw.verify(everywhere, policy, gamma)
        assert float(found.value) == pytest.approx(float(found.optimum), abs=1e-5)


@pytest.mark.parametrize("obs_type", ["flat", "box", "discrete", "dict"])
def test_with_a_task_a_rule_and_a_clock(obs_type):
    def env(start):
        world = corridor(start, {"goal": [4], "pit": [0]})
        given = {"max_steps": 6, "clock": True, "obs_type": obs_type}
        return rw.make_env(world, task="F goal", rules="G !pit", **given)

    plan, elsewhere = rw.solve(env(2), 0.9), env(5)
    assert plan.predict(elsewhere.reset()[0]) == RIGHT
    assert plan.predict(elsewhere.step(RIGHT)[0]) == 0  # The episode is over.
    assert rw.estimate_return(elsewhere, plan, 0.9, 5) == (1, 0)


def test_a_label_function_is_asked_about_the_states_that_it_has_not_seen():
    def label(obs, action, next_obs):
        return {"goal"} if (obs, next_obs) in {(1, 0), (5, 4)} else set()

    env = rw.make_env(corridor(2), label_fn=label, task="F goal")
    assert rw.solve(env, 0.9).predict(np.array([5, env.reset()[0][1]])) == RIGHT


def test_a_counter_far_beyond_the_range_that_was_tracked():
    # Going right pays 1 and counts, so it is best at any count, and the plan passes every range.
    edges = {"goal": rw.To(0, reward=1, add=(1,)), "pit": rw.DONE}
    machine = rw.RewardMachine({0: edges}, counters=(0,))
    env = rw.make_env(corridor(3, {"goal": [4], "pit": [0]}), task=machine, max_steps=100)
    plan, (obs, _) = rw.solve(env, 0.3), env.reset(seed=0)
    assert plan.predict(np.array([*obs[:-1], 300])) == RIGHT
    assert rw.exact_return(env, plan, 1) == rw.run_episode(env, plan, 1)[0] == 100
    with pytest.raises(rw.RulewardError, match="no state"):
        plan.predict(np.array([*obs[:-1], -1]))


@pytest.mark.parametrize("shield", ["mask", "budget"])
def test_under_a_shield_it_answers_only_where_the_shield_does(shield):
    # The shield keeps state 0 from the pit in state 1, beyond which action 1 pays.
    table = [
        [[(1, 0, 0, True)], [(0.5, 1, 0, False), (0.5, 2, 0, False)]],
        [[(1, 1, 0, True)], [(1, 1, 0, True)]],
        [[(1, 2, 0, True)], [(1, 2, 5, True)]],
        [[(1, 1, 9, True)], [(1, 3, 0, True)]],
    ]
    world = rw.Model.from_outcomes(table, labels={"pit": [1]})
    env = rw.make_env(world, rules="G !pit", max_risk=0, shield=shield)
    plan, (_, *rest) = rw.solve(env, 1), env.reset()[0]
    assert plan.predict(np.array([2, *rest])) == 1
    assert rw.verify(env, plan, 1).violation == 0
    with pytest.raises(rw.RulewardError, match="shield does not say"):
        plan.predict(np.array([3, *rest]))


def test_a_plan_within_a_bound_refuses_and_is_still_evaluated():
    def env(start):
        world = corridor(start, {"goal": [4], "pit": [0]})
        return rw.make_env(world, task="F goal", rules="G !pit", max_steps=6, clock=True)

    plan = rw.solve(env(2), 0.9, max_risk=0.1)
    assert float(rw.verify(env(2), plan, 0.9).value) == pytest.approx(0.9)
    assert rw.estimate_return(env(2), plan, 0.9, 5) == (0.9, 0)
    with pytest.raises(rw.RulewardError, match="bound is on whole episodes"):
        plan.action_probabilities(env(5).reset()[0])
    with pytest.raises(rw.RulewardError, match="bound is on whole episodes"):
        rw.verify(env(5), plan, 0.9)


def test_asking_about_every_cell_takes_only_a_few_solves(monkeypatch):
    # Nothing can be done in a pit, so the start reaches none of them as a state.
    world = rw.GridWorld(["S" + "." * 99 + "G", "P" * 101], terminal="PG", rewards={"G": 1})
    plan, solves, optimum = rw.solve(world, 0.99), [], Checker.optimum
    monkeypatch.setattr(Checker, "optimum", lambda *x, **k: solves.append(1) or optimum(*x, **k))
    assert [plan.predict(cell) for cell in range(101, 202)] == [0] * 101  # Up, out of the pit.
    assert plan.predict(100) in (0, RIGHT)  # Bumping a wall on the goal pays again.
    assert len(solves) <= 3


def test_a_state_with_no_answer_does_not_spoil_the_others():
    def label(obs):
        if obs == 3:
            raise rw.RulewardError("no label here")
        return {"goal"} if obs == 0 else set()

    stay_or_leave = [[[(1, s, 0, False)], [(1, 0, 0, False)]] for s in range(5)]
    env = rw.make_env(rw.Model.from_outcomes(stay_or_leave), label_fn=label, task="F goal")
    plan = rw.solve(env, 0.9)
    assert [plan.predict(np.array([state, 0])) for state in (1, 2, 4)] == [RIGHT] * 3
    with pytest.raises(rw.RulewardError, match="no label here"):
        plan.predict(np.array([3, 0]))
