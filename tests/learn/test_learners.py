"""The update rules, and the two paths that apply them."""

import math
import signal

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import TimeLimit
from specimens import doubled, letter_env, random_case, stepped, treadmill

import ruleward as rw
from ruleward._learn import training
from ruleward._learn.td import td_compiled

pytestmark = pytest.mark.filterwarnings("ignore:.*can never be taken")
LEARNERS = [
    (rw.q_learning, {}),
    (rw.q_learning, {"counterfactual": True}),
    (rw.sarsa, {"alpha": rw.Exponential(0.9, 0.1, 300)}),
    (rw.expected_sarsa, {"epsilon": rw.Linear(1, 0.1, 300), "initial_q": 0.5}),
]
both_paths = pytest.mark.parametrize(
    "path", [lambda env: env, stepped], ids=["compiled", "stepped"]
)


def assert_same(one, other):
    assert one.steps == other.steps
    assert np.array_equal(one.rewards, other.rewards)
    assert np.array_equal(one.lengths, other.lengths)
    for key in {*one._state.table.all_keys(), *other._state.table.all_keys()}:
        assert np.array_equal(one.q_values(key), other.q_values(key)), key


@pytest.mark.parametrize(("learner", "options"), LEARNERS)
@pytest.mark.parametrize("seed", range(6))
def test_both_paths_learn_and_go_on_learning_alike(learner, options, seed):
    env = random_case(seed)[0] if seed else letter_env(30)
    fast, slow = (
        learner(each, steps=400, seed=seed, **options).learn(each, 5)
        for each in (env, stepped(env))
    )
    assert (fast.compiled, slow.compiled) == (True, False)
    assert_same(fast, slow)


@pytest.mark.parametrize(("learner", "options"), LEARNERS)
def test_chunking_changes_nothing(learner, options, monkeypatch):
    whole = learner(letter_env(3 if options else 30), steps=4000, seed=0, **options)
    monkeypatch.setattr(td_compiled, "_UPDATES_PER_CALL", 7)
    monkeypatch.setattr(training, "_CHUNK_SECONDS", 0)
    assert_same(whole, learner(letter_env(3 if options else 30), steps=4000, seed=0, **options))


@both_paths
@pytest.mark.parametrize(
    ("options", "value"),
    [
        ({"alpha": 0.5}, 1.15625),  # 0.5, 0.875
        ({"alpha": 0.5, "initial_q": 4}, 2.84375),  # 3.5, 3.125
        ({"alpha": rw.Linear(1, 0.5, 2)}, 1.53125),  # alpha 1, 0.75, 0.5
        ({"alpha": rw.Exponential(1, 0.25, 2)}, 1.34375),  # alpha 1, 0.5, 0.25
    ],
)
def test_three_updates_worked_by_hand(path, options, value):
    agent = rw.q_learning(path(treadmill()), steps=3, gamma=0.5, **options)
    assert agent.q_table.tolist() == [[value]]


@both_paths
@pytest.mark.parametrize(
    ("learner", "values"), [(rw.q_learning, {4}), (rw.sarsa, {0, 4}), (rw.expected_sarsa, {3})]
)
def test_what_each_learner_bootstraps_from(path, learner, values):
    # The second state's actions pay 8 and 0. At epsilon 0.5 it is worth 0.5 * 8 + 0.5 * 4 = 6.
    model = rw.Model.from_outcomes(
        [[[(1, 1, 0, False)]] * 2, [[(1, 1, 8, True)], [(1, 1, 0, True)]]]
    )
    agents = [learner(path(model), 60, alpha=1, gamma=0.5, epsilon=0.5, seed=s) for s in range(8)]
    assert {value for agent in agents for value in agent.q_table[0]} == values


@both_paths
@pytest.mark.parametrize(
    ("setting", "values"),
    [(False, [1, 0, 0, 0]), (True, [1, 0, 0, 0]), ([(0,), (3,)], [1, 0, 1, 5])],
)
def test_a_counterfactual_step_covers_the_listed_counters_and_drops_negatives(
    path, setting, values
):
    edges = {0: {"": rw.To(0, 1)}, 1: {"": rw.To(rw.DONE, 5, add=(-1,))}}
    env = path(rw.CrossProduct(treadmill(), rw.RewardMachine(edges, counters=(0,))))
    agent = rw.q_learning(env, steps=1, alpha=1, counterfactual=setting)
    assert [agent.q_values([0, u, c])[0] for c in (0, 3) for u in (0, 1)] == values


@both_paths
def test_counterfactual_steps_cover_every_state_with_the_counters_met(path):
    edges = {0: {"": rw.To(0, add=(1,))}, 1: {"": rw.To(rw.DONE, 8)}}
    env = path(rw.CrossProduct(treadmill(), rw.RewardMachine(edges, counters=(0,))))
    agent = rw.q_learning(env, steps=2, alpha=0.5, counterfactual=True)
    assert [agent.q_values([0, 1, count])[0] for count in range(3)] == [6, 4, 0]


@both_paths
@pytest.mark.parametrize("learner", [rw.q_learning, rw.sarsa, rw.expected_sarsa])
def test_truncation_is_not_learnt_as_termination(path, learner):
    agent = learner(path(TimeLimit(treadmill().as_env(), 5)), 60, alpha=1, gamma=0.9)
    assert agent.q_table[0, 0] == pytest.approx(10)
    assert agent.lengths.tolist() == agent.rewards.tolist() == [5] * 60


def test_ties_are_broken_uniformly_while_learning():
    bandit = rw.Model.from_outcomes([[[(1, 0, action, True)] for action in range(4)]])
    never_learns = rw.Linear(0, 0, 1)
    agent = rw.q_learning(bandit, 4000, alpha=never_learns, epsilon=0, seed=0)
    assert np.bincount(agent.rewards.astype(int)) == pytest.approx([1000] * 4, abs=110)
    assert len({agent.predict(0) for _ in range(20)}) == 1


def test_counterfactual_learning_reaches_letter_worlds_optimum():
    env = letter_env()
    settings = {"alpha": rw.Exponential(0.2, 0.005, 5_000_000), "epsilon": 0.3, "initial_q": -10}
    agent = rw.q_learning(env, steps=5_000_000, gamma=0.99, counterfactual=True, seed=0, **settings)
    assert rw.verify(env, agent, 0.99).value.low > -0.043013625 - 0.001


def test_only_the_seed_decides():
    def rewards(seed, noise):
        np.random.seed(noise)
        return rw.q_learning(rw.worlds.Bridge(0.2), 50, seed=seed).lengths.tolist()

    assert rewards(0, 1) == rewards(np.int64(0), 2) != rewards(1, 1)


@pytest.mark.parametrize("path", [lambda env: env, stepped, doubled])
def test_counting_episodes_that_cannot_end_is_refused(path, monkeypatch):
    monkeypatch.setattr(rw.limits, "episode_steps", 100)
    with pytest.raises(rw.RulewardError, match=r"max_steps.*steps="):
        rw.q_learning(path(rw.worlds.LetterWorld()), 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gamma": 1.5}, "gamma"),
        ({"alpha": math.nan}, "alpha"),
        ({"epsilon": lambda step: 0.1}, "rw.Linear"),
        ({"initial_q": math.inf}, "initial_q"),
        ({"episodes": 5}, "not both"),
        ({"steps": None}, "either"),
        ({"steps": -1}, "steps"),
        ({"seed": -1}, "seed"),
        ({"counterfactual": [(0, 0)]}, "1 counters"),
        ({"counterfactual": [0, 1]}, "tuple"),
        ({"env": rw.worlds.Bridge(), "counterfactual": True}, "needs a task"),
        ({"env": gymnasium.make("CartPole-v1")}, "continuous observations"),
        ({"env": gymnasium.make("Pendulum-v1")}, "Discrete actions"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(rw.RulewardError, match=message):
        rw.q_learning(**{"env": letter_env(), "steps": 10} | options)


@pytest.mark.parametrize("mistake", [lambda env: env.reset(), lambda env: env.reset()[0][:3]])
def test_predict_refuses_what_is_no_observation(mistake):
    env = letter_env()
    with pytest.raises(rw.RulewardError, match="observation"):
        rw.q_learning(env, steps=10, seed=0).predict(mistake(env))


@both_paths
def test_ctrl_c_keeps_what_was_learnt(path, monkeypatch):
    def interrupting(self, last_step, last_episode):
        run(self, last_step, last_episode)
        if last_step > 300:
            signal.raise_signal(signal.SIGINT)

    env = path(letter_env())
    loop = training.TemporalDifferenceLoop if path is stepped else training.CompiledLoop
    run, handler = loop.run, signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with monkeypatch.context() as patch:
            patch.setattr(loop, "run", interrupting)
            with pytest.raises(KeyboardInterrupt) as stop:
                rw.q_learning(env, steps=10**9, seed=0)
    finally:
        signal.signal(signal.SIGINT, handler)
    kept = stop.value.agent
    assert 300 < kept.steps < 1000
    assert_same(kept, rw.q_learning(env, steps=kept.steps, seed=0))
