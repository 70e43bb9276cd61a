"""DRN files, and the arguments of `Model.load` that every format shares."""

import random
from contextlib import suppress

import pytest
from model_files import DRN, TABLE, table_of

import ruleward as rw


@pytest.mark.parametrize(
    "text",
    [
        DRN,
        "\ufeff" + DRN.replace("\n", " \r\n\r\n"),
        DRN.replace("\t", "").replace(" : ", ":").rstrip(),
        DRN.replace("0.75", "3/4").replace("0.25", "2.5E-1 // a quarter"),
        DRN.replace("0.5", "$0").replace("@reward", "@placeholders\n$0 : 1/2\n@reward"),
        DRN.replace("state ", "State ").replace("goal", '"goal"\n//[x=1]'),
        DRN.replace("pay\n", " \n").replace(" [0]", ""),
        DRN.replace("\taction stay [0]\n\t\t1 : 1\n", "").replace("@nr_choices\n4\n", ""),
    ],
)
def test_spellings(load, text):
    assert table_of(load(".DRN", text)) == TABLE


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("MDP", "CTMC", "continuous-time"),
        ("MDP", "Markov Automaton", "Markov automaton"),
        ("MDP", "POMDP", "partially observable"),
        ("MDP", "DTMC", "line 12: a DTMC's state has one action"),
        ("@parameters\n", "@parameters\np q", r"parametric \(in p q\)"),
        ("0.75", "[0.8, 0.9]", "State 0, action 0: the intervals hold no distribution"),
        ("0.75", "[0.8, 0.7]", "State 0, action 0: from 0.8 to 0.7 is no range"),
        ("0.75", "[0.7, 0.8", "line 14: expected a number"),
        ("[2]", "[[1, 2]]", "only probabilities may be intervals"),
        ("0.75", "0,75", "line 14: expected a number"),
        ("0.75", "0.7", "State 0, action 0: the probabilities sum to 0.95"),
        ("0.75", "nan", "no probability"),
        ("[2]", "[inf]", "not finite"),
        ("[2]", "[2, 3]", "@reward_models"),
        ("2 : 1", "4294967298 : 1", "line 24: the target"),
        ("state 1", "state 2", "line 19: states must be numbered"),
        ("state 1", "stat 1", "line 19: expected"),
        ("\taction jump [2]\n", "", "line 13: a transition must follow an action"),
        ("states\n3", "states\n4", "@nr_states is 4, but the file lists 3"),
        ("states\n3", "states\n4000000000", "product_states"),
        (" init", "", "one initial state"),
    ],
)
def test_refusals(load, old, new, message):
    with pytest.raises(rw.RulewardError, match=f"model.drn: .*{message}"):
        load(".drn", DRN.replace(old, new))


def test_damage_is_never_a_crash_and_a_file_cut_short_never_loads(load):
    rng = random.Random(0)
    for end in range(len(DRN) - 1):
        with pytest.raises(rw.RulewardError):
            load(".drn", DRN[:end])
        with suppress(rw.RulewardError):
            load(".drn", DRN[:end] + rng.choice('\n\0 9[]":/é-') + DRN[end + 1 :])


def test_added_labels_and_stop(load):
    labels = {"over": '"goal" | "pit"', "open": '!"over" & true'}
    table = table_of(load(".drn", DRN, labels=labels))
    assert [outcome[3] for outcome in table[0, 1]] == [{"open"}, {"goal", "over"}]
    stopped = table_of(load(".drn", DRN, stop="init"))
    assert stopped == {(0, 0): [(1, 0, 0, set())], (1, 0): TABLE[1, 0], (2, 0): TABLE[2, 0]}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"labels": {"a": '"gaol"'}}, "no label 'gaol'. Did you mean 'goal'"),
        ({"labels": {"a": "x=1"}}, "without variables"),
        ({"labels": {"goal": '"pit"'}}, "has a label of that name"),
        ({"labels": {"a": [1]}}, "expression as text"),
        ({"stop": "end"}, "stop: there is no label 'end'"),
        ({"reward": "time"}, "no reward model 'time'.*pay"),
        ({"constants": {"N": 1}}, "no constants"),
    ],
)
def test_wrong_arguments(load, arguments, message):
    with pytest.raises(rw.RulewardError, match=message):
        load(".drn", DRN, **arguments)


def test_a_shielded_product_loads_again_with_the_same_figures(tmp_path):
    world = {"map": "S.l\n...\nl.g", "slip": 0.2, "labels": {"l": "lava", "g": "goal"}}
    env = rw.make_env(
        "grid_world",
        world_args=world,
        task="F goal",
        rules=["G !lava"],
        max_steps=6,
        max_risk=0.2,
        shield="mask",
    )
    rw.export_drn(env, tmp_path / "product.drn")
    model = rw.Model.load(tmp_path / "product.drn")
    again = rw.make_env(model, task="F success", rules=["G !violation"], max_steps=6)
    assert 0 < float(rw.max_success(env)) < 1
    for figure in (rw.max_success, rw.min_violation):
        assert float(figure(again)) == pytest.approx(float(figure(env)), abs=1e-9)
    plain = rw.make_env(model, max_steps=6)
    value, expected = (rw.verify(e, rw.solve(e, gamma=0.9), 0.9).value for e in (plain, env))
    assert float(value) == pytest.approx(float(expected), abs=1e-6)


def test_actions_that_are_named_by_numbers_keep_them(load):
    text = DRN.replace("jump", "1").replace("walk", "3").replace("stay", "2")
    assert list(table_of(load(".drn", text))) == [(0, 1), (0, 3), (1, 2), (2, 2)]
