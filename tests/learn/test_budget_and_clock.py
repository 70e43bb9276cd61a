"""Every learner under a budget shield, a clock and a cost."""

from functools import cache

import numpy as np
import pytest
from specimens import stepped

import ruleward as rw
from ruleward._learn import training
from ruleward._learn.stepping_loop import SteppingLoop
from ruleward._learn.td import td_compiled

pytestmark = pytest.mark.filterwarnings("ignore:.*(can never be taken|shield)")

BUDGET, CLOCK = {"shield": "budget", "max_risk": 0.15}, {"clock": True}
OPTIONS = {"budget": BUDGET, "clock": CLOCK, "both": BUDGET | CLOCK}
COUNTING = rw.RewardMachine(
    {0: {"a": rw.To(0, add=(1,)), "b / (NZ)": rw.To(rw.DONE, 1), "b / (Z)": rw.To(0, -0.5)}},
    counters=(0,),
)
LEARNERS = {
    "q_learning": (rw.q_learning, {}),
    "counterfactual": (rw.q_learning, {"counterfactual": True, "shaping": True}),
    "sarsa": (rw.sarsa, {"shaping": True}),
    "expected_sarsa": (rw.expected_sarsa, {"initial_q": 0.5}),
    "risk": (rw.lagrangian, {"max_risk": 0.01, "counterfactual": True}),
    "cost": (rw.lagrangian, {"max_cost": 0.1}),
}
every_option = pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
both_paths = pytest.mark.parametrize(
    "path", [lambda env: env, stepped], ids=["compiled", "stepped"]
)


@cache
def ledge(counting=False, max_steps=7, **options):
    """The short way runs beside the lava, and the budget does not pay for many steps there."""
    world = rw.GridWorld(["....", "Sa.b", ".LL."], slip=0.1, terminal="L")
    settings = {"rules": "G !L", "cost": {"a": 0.5, "L": 2}, "max_steps": max_steps}
    return rw.make_env(world, task=COUNTING if counting else "F(a & F b)", **settings, **options)


def assert_same(one, other):
    assert (one.violations, one.multiplier) == (other.violations, other.multiplier)
    assert np.array_equal(one.rewards, other.rewards)
    assert np.array_equal(one.lengths, other.lengths)
    stored = [set(each._state.table.all_keys()) for each in (one, other)]
    for key in stored[0] & stored[1]:
        assert np.array_equal(one.q_values(key), other.q_values(key)), key
    for key in stored[0] ^ stored[1]:  # One path alone may store a row that has learnt nothing.
        values = (one if key in stored[0] else other).q_values(key)
        assert len({*values} - {-np.inf}) == 1, key


@every_option
@pytest.mark.parametrize("task", ["formula", "counters"])
@pytest.mark.parametrize(("learner", "settings"), LEARNERS.values(), ids=LEARNERS)
def test_both_paths_learn_and_go_on_learning_alike(learner, settings, task, options):
    env = ledge(task == "counters", 5, **options)
    fast, slow = (
        learner(each, steps=150, epsilon=0.5, seed=1, **settings).learn(each, 5)
        for each in (env, stepped(env))
    )
    assert (fast.compiled, slow.compiled) == (True, False)
    assert_same(fast, slow)


def test_chunking_changes_nothing(monkeypatch):
    env, settings = ledge(**BUDGET), {"steps": 500, "max_cost": 0.1, "seed": 0}
    whole = rw.lagrangian(env, **settings)
    monkeypatch.setattr(td_compiled, "_UPDATES_PER_CALL", 7)
    monkeypatch.setattr(training, "_CHUNK_SECONDS", 0)
    assert_same(whole, rw.lagrangian(env, **settings))


@every_option
@pytest.mark.parametrize(
    ("learner", "settings"),
    [
        (rw.q_learning, {"steps": 200_000, "counterfactual": True}),
        (rw.model_based, {"steps": 1500}),
    ],
    ids=["counterfactual", "model_based"],
)
def test_learners_come_near_the_optimum_and_survive_saving(learner, settings, options, tmp_path):
    env = ledge(**options)
    if learner is rw.q_learning:
        settings = settings | {"epsilon": 0.5, "alpha": rw.Exponential(0.5, 0.005, 200_000)}
    agent = learner(env, seed=0, **settings)
    agent.save(tmp_path / "agent.npz")
    loaded = rw.load_agent(tmp_path / "agent.npz")
    found = rw.verify(env, loaded, 0.9)
    assert found.value.low > 0.95 * found.optimum.high > 0
    assert found.violation.high <= options.get("max_risk", 1)
    assert_same(loaded.learn(env, 5), agent.learn(env, 5))


@pytest.mark.parametrize("options", [BUDGET, BUDGET | CLOCK], ids=["budget", "both"])
@pytest.mark.parametrize(
    ("learner", "settings"),
    [*LEARNERS.values(), (rw.model_based, {})],
    ids=[*LEARNERS, "model_based"],
)
def test_no_forbidden_action_is_asked_for_and_violations_are_counted(
    learner, settings, options, monkeypatch
):
    env, seen = ledge(**options), []
    count = SteppingLoop._count_violation_and_cost

    def watched(loop, info):  # A wrapper of our own would be unknown, and so refused.
        if "shield" in info:
            narrowed = not env.action_masks().all()
            seen.append((narrowed, info["shield"]["replaced"], "L" in info["labels"]))
        count(loop, info)

    monkeypatch.setattr(SteppingLoop, "_count_violation_and_cost", watched)
    agent = learner(stepped(env), steps=400, seed=0, **settings)
    narrowed, replaced, falls = np.sum(seen, axis=0)
    assert narrowed > 0
    assert (replaced, falls) == (0, agent.violations)


@both_paths
def test_replay_keeps_the_real_clock(path):
    world = rw.GridWorld("Sb", actions=["right"])
    task = rw.RewardMachine({0: {"a": rw.To(1)}, 1: {"b": rw.To(1, 1)}})
    env = rw.make_env(world, task=task, propositions=["a"], max_steps=3, clock=True)
    agent = rw.q_learning(path(env), 5, alpha=1, gamma=0.5, counterfactual=True)
    # An observation is the cell, the machine's state and the steps left. State 1 is only replayed.
    values = {
        (cell, left): agent.q_values((cell, 1, left))[0] for cell in (0, 1) for left in (1, 2, 3)
    }
    assert {at: value for at, value in values.items() if value} == {
        (0, 3): 1.75,
        (1, 2): 1.5,
        (1, 1): 1,
    }


def test_replay_updates_each_task_state_and_level_as_its_own_shield_says():
    """With alpha 1, a step sets each value that it replays to the target from the right row."""
    env = ledge(**BUDGET)
    table, start = env.shield_table, env.unwrapped.reset()[0]
    agent = rw.q_learning(env, steps=20_000, epsilon=1, alpha=0.3, counterfactual=True, seed=0)
    agent._state.settings.alpha, cases = 1.0, set()
    for _ in range(8):
        before = {key: agent.q_values(key) for key in agent._state.table.all_keys()}
        agent.learn(stepped(env), steps=1)
        step = env.own_tracker.transition
        # Standing still would read rows that this very step updates.
        for config in [key[1:] for key in before if key[0] == start != step.next_obs]:
            spent = table.spend(start, config, step.action)
            reached = step.next_obs, *table.spec.advance(spent, step.labels).config
            allowed = table.row(start, config)[step.action] == step.action
            target = 0.9 * before.get(reached, np.zeros(1)).max() if allowed else -np.inf
            assert agent.q_values((start, *config))[step.action] == pytest.approx(target)
            cases.add((config[0], spent != config))
    assert {(0, True), (1, True)} <= cases


def test_the_model_based_plan_backs_up_from_the_level_that_each_action_leaves():
    env = ledge(**BUDGET)
    table, agent = env.shield_table, rw.model_based(env, steps=400, seed=0)
    seen = agent._state.experience
    cells, records = list(seen.states), list(seen.records())
    keys = [key for key in agent._state.table.all_keys() if key[1:3] == (1, 0)]
    spending = 0
    for cell, *config in keys:
        for action in np.flatnonzero(table.allowed(cell, [tuple(config)])[0]).tolist():
            spent, targets, counts = table.spend(cell, tuple(config), action), [], []
            for state, tried, reached, labels, ended, _, count in records:
                if (cells[state], tried) == (cell, action):
                    move = table.spec.advance(spent, frozenset(labels))
                    later = agent.q_values((cells[reached], *move.config)).max()
                    targets.append(move.pay + 0.9 * later * (not (ended or move.ended)))
                    counts.append(count)
            if counts:
                spending += spent != tuple(config)
                expected = np.average(targets, weights=counts)
                assert agent.q_values((cell, *config))[action] == pytest.approx(expected, abs=1e-9)
    assert spending > 0
