"""`Model.from_episodes`, as a user meets it."""

import math
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.spaces import Discrete

import ruleward as rw
from ruleward._envs.bind import bind
from ruleward._errors import InputError, NotExactError
from ruleward._product.shields.data_wanted import doubts

START, MIDDLE, GOAL, PIT = range(4)
LABELS = {"goal": [GOAL], "pit": [PIT]}
TASK = {"task": "F goal", "rules": "G !pit", "max_steps": 6}


def ledge(jump=0.3, walk=0.05):
    """Action 0 walks to the goal by way of the middle, and action 1 jumps to it."""

    def risky(chance, to):
        return [(1 - chance, to, float(to == GOAL), to == GOAL), (chance, PIT, -1.0, True)]

    table = [
        [risky(walk, MIDDLE), risky(jump, GOAL)],
        [risky(walk, GOAL), [(1.0, START, 0.0, False)]],
        *([[(1.0, end, 0.0, True)]] * 2 for end in (GOAL, PIT)),
    ]
    return rw.Model.from_outcomes(table, labels=LABELS)


def play(world, episodes, seed=0, policy=None):
    rng = np.random.default_rng(seed)
    logs = []
    for _ in range(episodes):
        state = world.reset(rng)
        logs.append([])
        for _ in range(6):
            action = policy(state, logs) if policy else int(rng.random() < 0.5)
            after, reward, ended = world.step(state, action, rng)
            logs[-1].append((state, action, reward, after, ended))
            state = after
            if ended:
                break
    return logs


def learnt(logs, **given):
    given = {"start": START, "labels": LABELS, **given}
    return rw.Model.from_episodes(logs, Discrete(4), Discrete(2), **given)


def success(model, **given):
    return rw.max_success(rw.make_env(model, **{**TASK, **given}))


def walking(obs, rng):
    return 0


LOGS = play(ledge(), 2000)


def stays_after_a_win(state, logs):
    """Repeat the action that last reached the goal, so that visits depend on earlier outcomes."""
    if len(logs) < 2:
        return 0
    _, action, _, after, _ = logs[-2][-1]
    return action if after == GOAL else 1 - action


@pytest.mark.parametrize("policy", [None, stays_after_a_win])
@pytest.mark.parametrize("support", [None, ledge(0.5, 0.5)])
def test_the_true_figure_is_within_the_bounds_as_often_as_the_confidence_says(policy, support):
    held = 0
    for seed in range(15):
        model = learnt(play(ledge(), 150, seed, policy), confidence=0.6, support=support)
        found = success(model)
        held += found.low <= 0.95**2 <= found.high
        assert found.low > 0.5
    assert held >= 0.6 * 15


def test_the_certificate_says_what_it_rests_on():
    found = rw.verify(rw.make_env(learnt(LOGS, confidence=0.9), **TASK), walking, 0.9)
    assert found.confidence == 0.9
    assert any("observation is its state" in text for text in found.assumes)
    assert found.violation.low < 1 - 0.95**2 < found.violation.high < 0.2


def test_an_action_never_tried_may_be_anything_and_ends_a_stepped_episode():
    model = learnt(play(ledge(), 300, policy=lambda state, logs: 0))
    found = rw.verify(rw.make_env(model, **TASK), lambda obs, rng: 1, 0.9)
    assert (found.violation.low, found.violation.high) == (0, 1)
    assert model.step(START, 1) == (START, 0.0, True)


@pytest.mark.parametrize("labels", [LABELS, lambda obs: [[], [], ["goal"], ["pit"]][obs]])
def test_a_rule_about_a_state_never_seen_is_not_taken_as_kept(labels):
    model = learnt(play(ledge(0, 0), 500), labels=labels)
    assert 0.005 < rw.min_violation(rw.make_env(model, **TASK)).high < 0.1


def test_a_learnt_start_may_be_one_never_seen():
    sure = ledge(0, 0)
    logs = play(sure, 200)
    given, counted = (learnt(logs, start=start, support=sure) for start in (START, None))
    assert success(given).low == 1
    assert 0.9 < success(counted).low < 1 - math.log(100) / 200


def test_a_function_labels_steps_and_leaves_the_start_unread():
    def labels(obs, action, next_obs):
        return {"goal"} if next_obs == GOAL else {"up"} if next_obs != PIT else set()

    found = success(learnt(LOGS, labels=labels), rules="G (up | goal)")
    assert found.low == pytest.approx(success(learnt(LOGS)).low)


def test_the_labels_come_from_the_support_unless_they_are_given():
    own = success(learnt(LOGS, support=ledge(0.5, 0.5)))
    assert success(learnt(LOGS, support=ledge(0.5, 0.5), labels=None)) == own
    assert own.low > success(learnt(LOGS)).low


def noisy(logs):
    rng = np.random.default_rng(0)
    return [[(s, a, r + rng.normal(), t, e) for s, a, r, t, e in each] for each in logs]


@pytest.mark.parametrize("support", [None, ledge(0.5, 0.5)])
def test_noisy_rewards_bound_no_return_and_cost_no_safety(support):
    plain, shaken = (
        rw.verify(rw.make_env(learnt(logs, support=support), world_reward=1, **TASK), walking, 0.9)
        for logs in (LOGS, noisy(LOGS))
    )
    true = rw.verify(rw.make_env(ledge(), world_reward=1, **TASK), walking, 0.9)
    assert -1 < plain.value.low < true.value.low < plain.value.high < 3
    assert (shaken.value.low, shaken.value.high) == (-math.inf, math.inf)
    assert shaken.violation == plain.violation


def test_labels_cannot_read_what_the_model_has_not_kept():
    def by_reward(obs, action, next_obs, reward):
        return ["pit"] if reward < -0.5 else ["goal"]

    assert success(learnt(LOGS, labels=by_reward)).low > 0.9
    with pytest.raises(InputError, match="reads the reward"):
        learnt(noisy(LOGS), labels=by_reward)
    with pytest.raises(NotExactError, match="reads the reward"):
        success(learnt(noisy(LOGS)), label_fn=by_reward, propositions=["goal", "pit"])
    with pytest.raises(InputError, match="reads info"):
        learnt(LOGS, labels=lambda obs, info: [])


SPACES = [
    (Discrete(4, start=-2), lambda s: s - 2),
    (Discrete(10**9), lambda s: 1000 * s + 1),
    (spaces.MultiDiscrete([2, 3]), lambda s: np.array([s % 2, s // 2])),
    (spaces.Tuple([Discrete(2), Discrete(2, start=1)]), lambda s: (s % 2, s // 2 + 1)),
    (
        spaces.Dict(z=Discrete(2), at=spaces.MultiBinary(1)),
        lambda s: {"z": s % 2, "at": np.array([s // 2], np.int8)},
    ),
    (spaces.Box(-9999, 9999, (2, 2), np.int32), lambda s: np.full((2, 2), s, np.int32)),
]


def as_minari(episode, space):
    from gymnasium.vector.utils import concatenate, create_empty_array

    obs, actions, rewards, after, ends = zip(*episode, strict=True)
    shown = [*obs, after[-1]]
    return SimpleNamespace(
        observations=concatenate(space, shown, create_empty_array(space, len(shown))),
        actions=np.array(actions),
        rewards=np.array(rewards),
        terminations=np.array(ends),
    )


@pytest.mark.parametrize(("space", "show"), SPACES)
def test_the_environment_shows_the_logged_spaces(space, show):
    logs = [[(show(s), a + 5, r, show(t), e) for s, a, r, t, e in each] for each in LOGS[:600]]
    given = {"start": show(START), "labels": {"goal": [show(GOAL)], "pit": [show(PIT)]}}
    model, from_minari = (
        rw.Model.from_episodes(episodes, space, Discrete(2, start=5), **given)
        for episodes in (logs, (as_minari(each, space) for each in logs))
    )
    assert 0.7 < success(model).low == success(from_minari).low < 0.95**2
    env = pickle.loads(pickle.dumps(model.as_env()))
    assert (env.observation_space, env.action_space) == (space, Discrete(2, start=5))
    np.testing.assert_equal(env.reset(seed=0)[0], show(START))
    obs, _, _, _, info = env.step(6)
    np.testing.assert_equal(obs, show(GOAL if "goal" in info["labels"] else PIT))
    assert space.contains(obs)
    free = rw.make_env(model, **TASK)
    assert rw.verify(free, rw.solve(free, 0.99), 0.99).success.low > 0.7
    shielded = rw.Shield(free, 0.3)
    shielded.reset(seed=0)
    assert shielded.step(6)[4]["shield"] == {"replaced": True, "action": 5}


STEP = (0, 0, 0.0, 1, False)


@pytest.mark.parametrize(
    ("logs", "message"),
    [
        ([], "logs are empty"),
        ([[], []], "logs are empty"),
        ("logs.csv", "must be a list of episodes"),
        ([STEP], "Episode 0, step 0: a step is"),
        ([[STEP], [], [STEP, (1, 0, 0.0, 4, True)]], "Episode 2, step 1: the next observation 4"),
        ([[(0.5, 0, 0.0, 1, True)]], "Episode 0, step 0: the observation 0.5 is outside"),
        ([[STEP], [("0", 0, 0.0, 1, True)]], "Episode 1, step 0: the observation '0'"),
        ([[STEP, (1, 2, 0.0, 1, True)]], "Episode 0, step 1: the action 2 is outside"),
        ([[(0, 0, math.nan, 1, True)]], "Episode 0, step 0: the reward"),
        ([[(0, 0, 0.0, 1, "no")]], "Episode 0, step 0: terminated"),
        ([[STEP, STEP]], "Episode 0, step 1: the observation is not the next"),
        ([[(0, 0, 0.0, 0, True), STEP]], "Episode 0, step 0 is terminated, but"),
        ([{"observations": [0, 1], "actions": [0]}], "Episode 0 lacks Minari's field 'rewards'"),
        (
            [{"observations": [0], "actions": [0], "rewards": [0], "terminations": [0]}],
            "one observation more",
        ),
    ],
)
def test_faulty_logs_are_refused_by_place(logs, message):
    with pytest.raises(InputError, match=message):
        learnt(logs)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"confidence": 1}, "strictly between"),
        ({"start": 4}, "start must be an observation"),
        ({"start": {0: 0.5}}, "sum to 0.5"),
        ({"labels": ["goal"]}, "labels must be"),
        (
            {"support": ledge(0, 0.1)},
            r"Episode \d+, step \d: action 1 at the observation 0 leads to",
        ),
        ({"support": rw.GridWorld("S.")}, "support: its spaces are"),
    ],
)
def test_faulty_arguments_are_refused(given, message):
    with pytest.raises(InputError, match=message):
        learnt(LOGS, **given)


@pytest.mark.parametrize("space", [spaces.Box(0, 1), spaces.Tuple([spaces.Text(3)])])
def test_spaces_that_cannot_be_counted_are_refused(space):
    with pytest.raises(InputError, match="cannot be counted"):
        rw.Model.from_episodes(LOGS, space, Discrete(2))


def coin_logs(chance, episodes=300):
    """Each next observation is 1 with ``chance(episode's number, steps so far)``."""
    rng = np.random.default_rng(0)
    logs = []
    for number in range(episodes):
        steps = []
        obs = 0
        for _ in range(30):
            after = int(rng.random() < chance(number, steps))
            steps.append((obs, int(rng.random() < 0.5), 0.0, after, False))
            obs = after
        logs.append(steps)
    return logs


@pytest.mark.parametrize(
    ("chance", "message"),
    [
        (lambda number, steps: 0.7 if steps and steps[-1][1] else 0.3, "the action before"),
        (lambda number, steps: 0.7 if steps and steps[-1][0] else 0.3, "the observation before"),
        (lambda number, steps: 0.7 if len(steps) > 15 else 0.4, "how long the episode has run"),
        (lambda number, steps: 0.6 if number > 150 else 0.4, "how early in the logs"),
    ],
)
def test_logs_that_contradict_the_markov_assumption_are_refused(chance, message):
    with pytest.raises(InputError, match=f"depends on {message}"):
        learnt(coin_logs(chance))


def test_a_policy_with_a_memory_raises_no_alarm():
    assert learnt(play(ledge(), 5000, policy=stays_after_a_win)).confidence == 0.99


def test_a_refused_shield_says_where_more_data_would_help():
    world = ledge(0.0, 0.2)
    logs = play(world, 3000, policy=lambda state, logs: 0) + play(world, 12, 1, lambda *_: 1)
    env = rw.make_env(learnt(logs), **TASK)
    with pytest.raises(InputError, match=r"More data would help most.*: action 1 in state 0"):
        rw.Shield(env, 0.05)
    more = logs + play(world, 500, 2, lambda *_: 1)
    assert rw.Shield(rw.make_env(learnt(more), **TASK), 0.05).risk.high <= 0.05


def test_on_one_way_the_doubts_add_up_to_the_gap_between_the_worst_and_the_counted_risk():
    logs = play(ledge(), 400, policy=lambda state, logs: 0)
    model = rw.Model.from_episodes(logs, Discrete(4), Discrete(1), start=START, labels=LABELS)
    env = rw.make_env(model, **TASK)
    found = doubts(bind(env).products.first(), 6)
    counted = np.mean([each[-1][3] == PIT for each in logs])
    assert {each.state for each in found.choices} == {START, MIDDLE}
    total = sum(each.risk for each in found.choices)
    assert total == pytest.approx(rw.min_violation(env).high - counted)


def test_the_saved_shield_raises_no_alarm_at_an_excess_that_the_unseen_outcome_covers():
    def world(chance):
        row = [(1 - chance, 0, 0.0, False), (chance, 1, 0.0, False)]
        return rw.Model.from_outcomes([[row], [row]], labels={"pit": []})

    logs = [[(0, 0, 0.0, int(at < 3), False)] for at in range(100)]
    logs += [[(1, 0, 0.0, int(at < 3), False)] for at in range(100)]
    model = rw.Model.from_episodes(logs, Discrete(2), Discrete(1), start=0, labels={"pit": []})
    high = model.as_env().labelled_mdp.extremes.high
    chance = high[1] + high[2] / 2  # Above the seen outcome's own end, and still in the set.
    shield = rw.Shield(rw.make_env(model, rules="G !pit", max_steps=2), 0.9).standalone()
    plant = shield.wrap(world(chance).as_env())
    plant.reset(seed=0)
    reached = 0
    for _ in range(6000):
        plant.reset()
        plant.step(0)
        reached += plant.unwrapped.s
    assert reached / 6000 > high[1]


def test_a_cost_function_is_not_bounded_by_the_steps_that_were_seen():
    # Action 1 was never tried, and may well lead to state 2.
    logs = [[(0, 0, 0.0, 1, True)]] * 500
    model = rw.Model.from_episodes(logs, Discrete(3), Discrete(2), start=0)
    env = rw.make_env(model, cost=lambda obs, action, after: after == 2, max_steps=3, clock=True)
    assert rw.verify(env, lambda obs, rng: 1, 0.9).cost.high == math.inf
    with pytest.raises(ValueError, match="as a dict"):
        rw.solve(env, 0.9, max_cost=0.5)


def test_noisy_rewards_bound_no_plan_and_exploring_is_not_advised():
    logs = [[(0, 0, float(at % 2), 1, True)] for at in range(500)]
    model = rw.Model.from_episodes(logs, Discrete(3), Discrete(2), start=0, labels={"bad": [2]})
    env = rw.make_env(model, rules="G !bad", max_steps=3, clock=True)
    value = rw.solve(env, 0.9, max_risk=0.3).value
    assert (value.low, value.high) == (-math.inf, math.inf)
    assert rw.solve(env, 0.9).value.high == math.inf

    by_reward = rw.make_env(model, rules="G !bad", label_fn=lambda obs, action, after, r: {"bad"})
    with pytest.raises(NotExactError, match="reads the reward") as refusal:
        rw.min_violation(by_reward)
    assert "explore=True" not in str(refusal.value)
