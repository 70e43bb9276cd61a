"""Building reward machines, and the meaning of their edges."""

import math
import pickle
from enum import Enum

import pytest
from specimens import reach

import ruleward as rw
from ruleward import DONE, FAIL, RewardMachine, To

RIGHT, LEFT = 1, 3


def started(drawn, machine):
    env = rw.CrossProduct(rw.GridWorld(drawn), machine)
    env.reset(seed=0)
    return env


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(("action", "paid"), [(RIGHT, 1), (LEFT, 0)])
def test_two_edges_into_the_same_ending_keep_their_own_rewards(order, action, paid):
    rewards = dict([("g", 1), ("l", 0)][::order])
    machine = RewardMachine.from_tables({0: dict.fromkeys(rewards, -1)}, {0: rewards})
    _, reward, ended, _, info = started("lSg", machine).step(action)
    assert (reward, ended, info["is_success"]) == (paid, True, bool(paid))


@pytest.mark.parametrize(
    ("success", "endings"),
    [(None, (DONE, FAIL)), (True, (DONE, DONE)), (["l"], (FAIL, DONE)), ([(0, "l")], (FAIL, DONE))],
)
def test_success_says_which_imported_endings_succeed(success, endings):
    made = RewardMachine.from_tables(
        {0: {"g": -1, "l": -1}}, {0: {"g": 1, "l": 0}}, success=success
    )
    assert made == RewardMachine({0: {"g": To(endings[0], 1), "l": endings[1]}})


@pytest.mark.parametrize(
    ("rewards", "options", "message"),
    [
        ({}, {}, "'g' is missing from rewards"),
        ({"g": 1, "h": 0}, {}, "'h' is missing from states"),
        ({"g": 1}, {"success": ["h"]}, "no ending"),
        ({"g": lambda *step: 1}, {}, "success="),
    ],
)
def test_tables_that_disagree_are_refused(rewards, options, message):
    with pytest.raises(rw.RulewardError, match=message):
        RewardMachine.from_tables({0: {"g": -1}}, {0: rewards}, **options)


def test_no_match_stays_and_pays_nothing_and_reset_comes_before_add():
    env = started("S.a", RewardMachine({0: {"a / (NZ)": To(0, 3, (2,), (0,))}}, counters=(5,)))
    steps = [env.step(RIGHT) for _ in range(2)]
    assert [(obs.tolist(), reward) for obs, reward, *_ in steps] == [([1, 0, 5], 0), ([2, 0, 2], 3)]


def test_a_task_reads_nothing_at_reset():
    env = rw.CrossProduct(rw.GridWorld("S.", labels={"S": "goal"}), reach())
    assert env.reset()[0].tolist() == [0, 0]
    assert not env.step(RIGHT)[2]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"a / (Z, Z)": 0}, "tests 2 counters"),
        ({"a": To(0, add=(1, 1))}, "adds to 2 counters"),
        ({"a": To(0, add=1)}, "tuple"),
        ({"a": To(0, add=(0.5,))}, "whole number"),
        ({"a": To(0, reset=(1,))}, "resets"),
        ({"a / (Z)": To(0, add=(-1,))}, "negative"),
        ({"a": To(0, math.nan)}, "finite"),
        ({"a": 7}, "7 is not among"),
        ({"a &": 0}, "column 4"),
    ],
)
def test_a_bad_edge_is_refused_by_name_when_built(row, message):
    with pytest.raises(rw.RulewardError, match=f"State 0, edge 'a.*{message}"):
        RewardMachine({0: row}, counters=(0,))


@pytest.mark.parametrize(
    "arguments", [({},), ({0: {}}, 1), ({0: {}}, 0, (-1,)), ({0: {}, DONE: {}},), ({0: [1]},)]
)
def test_a_bad_outline_is_refused(arguments):
    with pytest.raises(rw.RulewardError):
        RewardMachine(*arguments)


@pytest.mark.parametrize(
    "use",
    [
        lambda env: env.step(RIGHT),
        lambda env: rw.solve(env, 0.9),
        lambda env: rw.q_learning(env, steps=100, seed=0),
        lambda env: rw.estimate_return(env, lambda obs, rng: RIGHT, 0.9, 2, 5),
    ],
)
def test_a_real_step_below_zero_names_the_edge(use):
    env = started("Sa", RewardMachine({0: {"a": To(0, add=(-1,))}}, counters=(0,)))
    with pytest.raises(rw.RulewardError, match=r"State 0, edge 'a'.*negative"):
        use(env)


def test_an_edge_that_earlier_ones_cover_is_warned_of_at_the_users_line():
    with pytest.warns(UserWarning, match="'a & b' can never be taken") as caught:
        RewardMachine({0: {"a / (Z)": 0, "b / (NZ)": 0, "a & b": DONE}}, counters=(0,))
    assert caught[0].filename == __file__


def test_machines_are_values():
    assert len({reach(), reach(), pickle.loads(pickle.dumps(reach()))}) == 1
    assert reach() not in (reach(reward=2), reach("pit"))
    with pytest.raises(AttributeError):
        reach().initial = 1


def test_states_and_labels_may_be_enum_members():
    stage, symbol = Enum("Stage", "FIRST"), Enum("Symbol", "KEY")
    machine = RewardMachine({stage.FIRST: {"KEY": To(DONE, 1)}}, initial=stage.FIRST)
    env = rw.CrossProduct(rw.GridWorld("S."), machine, lambda obs: [symbol.KEY] * obs)
    assert rw.run_episode(env, lambda obs, rng: RIGHT, 0.9, 5) == (1, [1])
