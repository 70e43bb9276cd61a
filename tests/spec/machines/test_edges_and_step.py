"""Reading a machine's edges, and stepping it by hand."""

from itertools import product

import pytest

import ruleward as rw

MAIL = rw.RewardMachine(
    {
        "out": {"plant": rw.FAIL, "mail": rw.To("out", add=(1,)), "door": "in"},
        "in": {
            "desk / (NZ)": rw.To("in", 0.5, (-1,)),
            "/ (Z)": rw.To(rw.DONE, 1),
            "plant": rw.To("out", max, reset=(0,)),
        },
    },
    "out",
    (0,),
)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (("out", (0,), {"mail", "door"}), ("out", (1,), 0)),
        (("out", [4], ["other"]), ("out", (4,), 0)),
        (("out", (0,), {"plant", "mail"}), (rw.FAIL, (0,), 0)),
        (("in", (2,), {"desk"}), ("in", (1,), 0.5)),
        (("in", (2,), {"plant"}), ("out", (0,), max)),
        (("in", (0,), set()), (rw.DONE, (0,), 1)),
    ],
)
def test_a_step_takes_the_first_edge_that_matches(before, after):
    assert MAIL.step(*before) == after


def test_the_edges_build_the_same_machine_and_are_a_copy():
    MAIL.edges["in"].clear()
    assert MAIL.edges["in"]["desk / (NZ)"] == rw.To("in", 0.5, (-1,))
    assert rw.RewardMachine(MAIL.edges, MAIL.initial, MAIL.counters) == MAIL


@pytest.mark.parametrize("formula", ["F(a & F b)", "!a U (b & X a)", "F a & F b"])
def test_a_formulas_edges_step_as_it_does(formula):
    machine = rw.RewardMachine.from_formula(formula)
    written = rw.RewardMachine(machine.edges)
    for state, labels in product(machine.states, [(), ["a"], ["b"], ["a", "b"]]):
        assert written.step(state, (), labels) == machine.step(state, (), labels)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((rw.DONE, (0,), ()), "no step leaves"),
        (("inn", (0,), ()), "'inn' is not among"),
        (("in", (), ()), "1 counters, not 0"),
        (("in", (-1,), ()), "counters"),
        (("in", (0,), "desk"), "set of names"),
    ],
)
def test_a_bad_step_is_refused(arguments, message):
    with pytest.raises(rw.RulewardError, match=message):
        MAIL.step(*arguments)
