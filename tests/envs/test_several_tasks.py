"""Several tasks in one environment. The oracle is each task in an environment of its own."""

import copy
import pickle
import warnings
from collections import Counter

import numpy as np
import pytest
from specimens import stepped

import ruleward as rw

TWICE = rw.RewardMachine(
    {0: {"b / (NZ)": rw.To(0, add=(-1,)), "a / (Z)": rw.To(rw.DONE, 1)}}, counters=(2,)
)
TASKS = {"near": "F a", "far": "F(b & F a)", "twice": TWICE}
RISKY = {"rules": "G !lava", "max_steps": 25}


def make(task=TASKS, **options):
    labels = {"a": "a", "b": "b", "L": "lava"}
    world = rw.GridWorld(["aS.L.", "....b", "S..L."], labels=labels, terminal="L", slip=0.1)
    with warnings.catch_warnings(action="ignore"):
        return rw.make_env(world, task=task, **{"max_steps": 25} | options)


def test_each_episode_draws_a_task_and_the_user_may_pick_one():
    env = make()
    env.reset(seed=0)
    drawn = Counter(env.reset()[1]["task"] for _ in range(600))
    assert set(drawn) == set(TASKS)
    assert min(drawn.values()) > 160
    starts = [env.reset(options={"task": name})[0][1:].tolist() for name in (*TASKS, 1)]
    assert starts == [[0, 0], [1, 0], [3, 2], [1, 0]]
    assert env.step(0)[4]["task"] == "far"
    for twin in copy.deepcopy(env), pickle.loads(pickle.dumps(env)):
        assert [twin.reset(seed=s)[1]["task"] for s in range(9)] == [
            env.reset(seed=s)[1]["task"] for s in range(9)
        ]


def test_a_list_is_named_by_formulas_and_places():
    env = make(["F a", TWICE, "F a"])
    assert list(rw.verify(env, rw.solve(env, 0.9), 0.9).by_task) == [
        "F a",
        "task 2",
        "F a (task 3)",
    ]


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ([], "no task"),
        ({}, "no task"),
        ({1: "F a"}, "non-empty string"),
        ({"x": "F("}, "Task 'x': Cannot read"),
        (["F a", "F typo"], "typo"),
        ([rw.Buchi.from_formula("G F a"), "F a"], "never-ending"),
    ],
)
def test_refusals(task, message):
    with pytest.raises(rw.RulewardError, match=message):
        make(task)


def test_an_unknown_name_is_refused_at_reset():
    with pytest.raises(rw.RulewardError, match=r"no task 'nera'.*'near'"):
        make().reset(options={"task": "nera"})


@pytest.mark.parametrize("options", [RISKY, {**RISKY, "clock": True, "obs_type": "discrete"}])
def test_figures_are_each_tasks_own_and_their_mean(options):
    env = make(**options)
    whole = rw.verify(env, rw.solve(env, 0.9), 0.9, rules="G !b")
    for name, task in TASKS.items():
        alone = make(task, **options)
        expected = rw.verify(alone, rw.solve(alone, 0.9), 0.9, rules="G !b")
        for figure in "value", "optimum", "success", "violation":
            found = float(getattr(whole.by_task[name], figure))
            assert found == pytest.approx(float(getattr(expected, figure)), abs=1e-5)
    for figure in "value", "safe_success", "violation":
        mean = np.mean([float(getattr(each, figure)) for each in whole.by_task.values()])
        assert float(getattr(whole, figure)) == pytest.approx(mean, abs=1e-5)
    assert "on twice" in str(whole)


@pytest.mark.parametrize("shield", ["mask", "budget"])
def test_a_shield_meets_its_bound_for_each_task(shield):
    env = make(**RISKY, max_risk=0.1, shield=shield)
    whole = rw.verify(env, rw.solve(env, 0.95), 0.95)
    risks = []
    for name, task in TASKS.items():
        alone = make(task, **RISKY, max_risk=0.1, shield=shield)
        risks.append(alone.risk.high)
        assert whole.by_task[name].violation <= 0.1
        expected = float(rw.solve(alone, 0.95).value)
        assert float(whole.by_task[name].optimum) == pytest.approx(expected, abs=1e-5)
        assert env.reset(options={"task": name})[0][-1] == alone.reset()[0][-1]
    assert env.risk.high == pytest.approx(max(risks))


def test_constrained_optima_meet_their_bound_for_each_task():
    options = {**RISKY, "clock": True}
    env, alone = make(**options), [make(task, **options) for task in TASKS.values()]
    mean = np.mean([float(rw.frontier(each, 0.9).value_at(0.05)) for each in alone])
    frontier, plan = rw.frontier(env, 0.9), rw.solve(env, 0.9, max_risk=0.05)
    found = rw.verify(env, plan, 0.9)
    for value in (
        frontier.value_at(0.05),
        np.interp(0.05, *np.transpose(frontier.points)),
        found.value,
    ):
        assert float(value) == pytest.approx(mean, abs=1e-5)
    assert all(each.violation <= 0.05 for each in found.by_task.values())
    best = np.mean([float(rw.max_success(each, max_risk=0.05)) for each in alone])
    assert float(rw.max_success(env, max_risk=0.05)) == pytest.approx(best, abs=1e-5)


@pytest.mark.parametrize("options", [{}, {**RISKY, "max_risk": 0.2, "shield": "budget"}])
def test_the_compiled_and_the_stepping_paths_agree(options):
    env, given = make(**options), {"steps": 1500, "counterfactual": True, "seed": 0}
    compiled, slow = rw.q_learning(env, **given), rw.q_learning(stepped(env), **given)
    assert (compiled.compiled, slow.compiled) == (True, False)
    assert np.array_equal(compiled.lengths, slow.lengths)
    samples = [
        rw.sampled_check(e, compiled, 0.9, n_episodes=50, seed=1) for e in (env, stepped(env))
    ]
    assert samples[0].value == samples[1].value


def test_one_tasks_steps_teach_the_others():
    env = make({"near": "F a", "far": "F(b & F a)"}, counterfactual=True)
    env.reset(seed=0, options={"task": "far"})
    assert len(env.step(0)[4]["counterfactual"].rows) == 3
    for agent in (
        rw.q_learning(env, steps=200_000, counterfactual=True, epsilon=0.3, initial_q=1, seed=0),
        rw.model_based(env, steps=5000, seed=0),
    ):
        for each in rw.verify(env, agent, 0.9).by_task.values():
            assert each.value.low > 0.9 * each.optimum.high
