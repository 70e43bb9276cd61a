"""The rule that counts the steps on which a guard holds."""

from itertools import product

import pytest

import ruleward as rw


@pytest.mark.parametrize("count", [0, 1, 3])
@pytest.mark.parametrize("guard", ["a & !b", rw.Atom("a") & ~rw.Atom("b")])
def test_it_accepts_just_the_traces_with_too_many_such_steps(count, guard):
    rule = rw.DFA.at_most(count, guard)
    for trace in product([set(), {"a"}, {"a", "b"}], repeat=5):
        assert rule.accepts(trace) == (trace.count({"a"}) > count)


@pytest.mark.filterwarnings("error")
def test_it_is_reported_under_its_text_from_the_fourth_step():
    env = rw.make_env(rw.GridWorld("Sww.ww."), rules=rw.DFA.at_most(3, "w"))
    env.reset()
    found = [env.step(1)[4]["violated_rules"] for _ in range(6)]
    assert found == [()] * 4 + [("at most 3 steps with w",)] * 2


@pytest.mark.parametrize(
    ("count", "guard", "message"),
    [
        (-1, "a", "count must be"),
        (1.5, "a", "count must be"),
        ("a", 3, "count must be"),
        (10**12, "a", "automaton_states"),
        (3, 3, "guard"),
        (3, "a / (Z)", "no counters"),
        (3, "a & !a", "can never hold"),
    ],
)
def test_mistakes_are_refused_by_name(count, guard, message):
    with pytest.raises(rw.RulewardError, match=message):
        rw.DFA.at_most(count, guard)


def test_it_is_refused_as_a_task():
    with pytest.raises(rw.RulewardError, match="Pass it in rules="):
        rw.make_env(rw.GridWorld("Sw"), task=rw.DFA.at_most(3, "w"))
