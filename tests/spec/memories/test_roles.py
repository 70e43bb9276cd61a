"""What follows from a memory's roles, and what is refused without them."""

import ast
from pathlib import Path

import numpy as np
import pytest
from specimens import stepped

import ruleward as rw
from ruleward._envs.attached import Attached
from ruleward._errors import InputError
from ruleward._spec.memories.memory import Field, Memory, Role, Update
from ruleward._spec.memories.specification import Specification

NOTHING = frozenset()


class Toy(Memory):
    name = "toy"
    roles = Role.SHOWN
    fields = (Field("toy", 3),)

    def __init__(self, reading=lambda state, step: Update(state), **attributes):
        self.reading = reading
        vars(self).update(attributes)

    def start(self, labels):
        return (0,)

    def read(self, state, step):
        return self.reading(state, step)


class NoRepeats(Toy):
    """Remembers the latest action, and does not offer it again."""

    roles = Role.SHOWN | Role.NARROWS
    reads_action = True

    def read(self, state, step):
        return Update((step.action + 1,))

    def offers(self, state, action, option):
        return action + 1 != state[0]


def bandit():
    """Action 1 pays 1, and action 0 nothing."""
    model = rw.Model.from_outcomes([[[(1, 0, 0, False)], [(1, 0, 1, False)]]], labels={"on": [0]})
    return rw.make_env(model, max_steps=10)


def move_of(*memories):
    spec = Specification(memories)
    return spec.advance(spec.start(None), NOTHING)


@pytest.mark.parametrize("count", [2, 9])
def test_pay_adds_up(count):
    payers = [Toy(lambda s, _: Update(s, 0.5), roles=Role.PAYS) for _ in range(count)]
    assert move_of(*payers).pay == count / 2


@pytest.mark.parametrize(
    ("memory", "message"),
    [
        (Toy(lambda s, _: Update(s, pay=1.0)), "Role.PAYS"),
        (Toy(lambda s, _: Update(s, ends=True)), "Role.ENDS"),
        (Toy(lambda s, _: Update(s, accepts=True)), "Role.ACCEPTS"),
        (Toy(violated=lambda state: True), "Role.VIOLATES"),
        (Toy(lambda s, _: Update(s, violates=True), roles=Role.SHOWN | Role.VIOLATES), "its state"),
        (Toy(lambda s, step: Update((step.action,))), "reads_action"),
        (Toy(lambda s, step: Update((step.ended,))), "reads_end"),
    ],
)
def test_what_was_not_declared_is_refused(memory, message):
    with pytest.raises(InputError, match=message):
        move_of(memory)


def test_narrowing_must_be_declared():
    with pytest.raises(InputError, match=r"Role\.NARROWS"):
        Attached(bandit(), NoRepeats(roles=Role.SHOWN))


def test_a_memory_that_narrows_the_choices():
    env = Attached(bandit(), NoRepeats())
    env.reset(seed=0)
    assert env.action_masks().tolist() == [True, True]
    env.step(1)
    assert env.action_masks().tolist() == [True, False]
    every_other_step = 1 / (1 - 0.5**2)
    assert rw.solve(env, 0.5).value.low == pytest.approx(every_other_step, abs=1e-5)
    for learner in (rw.q_learning, rw.model_based):
        for each in (env, Attached(stepped(bandit()), NoRepeats())):
            agent = learner(each, steps=2000, gamma=0.5, seed=0)
            assert rw.verify(env, agent, 0.5).value.low == pytest.approx(every_other_step, abs=1e-5)
    envs = rw.make_vec(env, 2)
    envs.reset(seed=0)
    envs.step(np.array([0, 1]))
    assert envs.action_masks().tolist() == [[False, True], [True, False]]


def test_a_shield_refuses_a_memory_that_withholds_an_action_of_the_world():
    env = rw.SafetyMonitor(Attached(bandit(), NoRepeats()), "G on")
    with pytest.raises(InputError, match="'toy' withholds"):
        rw.Shield(env, 0)


def test_a_memory_that_adds_options():
    tip = Toy(lambda s, step: Update(s, step.option), roles=Role.SHOWN | Role.PAYS, n_options=3)
    env = Attached(bandit(), tip)
    env.reset(seed=0)
    assert [env.step(action)[1] for action in range(6)] == [0, 1, 1, 2, 2, 3]
    assert rw.solve(env, 0.5).value.low == pytest.approx(6, abs=1e-5)


def test_a_memory_that_reads_the_end():
    model = rw.Model.from_outcomes([[[(0.5, 0, 0, False), (0.5, 1, 0, True)]], [[(1, 1, 0, True)]]])
    bonus = Toy(lambda s, step: Update(s, step.ended), roles=Role.SHOWN | Role.PAYS, reads_end=True)
    env = Attached(model, bonus)
    for seed in range(8):
        env.reset(seed=seed)
        _, reward, ended, _, _ = env.step(0)
        assert reward == ended
    assert rw.solve(env, 0.5).value.low == pytest.approx(2 / 3, abs=1e-5)


def test_a_memory_that_draws_its_start():
    wage = Toy(
        lambda s, _: Update(s, s[0]),
        roles=Role.SHOWN | Role.PAYS,
        start_names=["none", "low", "high"],
        start_of=lambda drawn: (drawn,),
        drawn_in=lambda state: state[0],
    )
    env = Attached(bandit(), wage)
    assert {env.reset(seed=seed)[1]["task"] for seed in range(30)} == {"none", "low", "high"}
    env.reset(options={"task": "high"})
    assert env.step(0)[1] == 2
    assert rw.solve(env, 0.5).value.low == pytest.approx(4, abs=1e-5)


def test_a_reward_function_is_called_once_however_many_wrappers_follow():
    calls = []
    machine = rw.RewardMachine({0: {"on": rw.To(0, lambda *step: calls.append(step) or 2.0)}})
    env = rw.SafetyMonitor(rw.CrossProduct(bandit(), machine), "G on")
    env = Attached(env, Toy(lambda s, _: Update(s, 0.5), roles=Role.SHOWN | Role.PAYS))
    env.reset(seed=0)
    calls.clear()
    assert (env.step(0)[1], len(calls)) == (2.5, 1)
    assert rw.solve(env, 0.5).value.low == pytest.approx(5, abs=1e-5)


def test_pay_cannot_go_with_a_never_ending_task():
    env = rw.CrossProduct(bandit(), rw.Buchi.from_formula("G F on"))
    with pytest.raises(InputError, match="never ends"):
        Attached(env, Toy(roles=Role.SHOWN | Role.PAYS))


def test_nothing_asks_a_memory_for_its_class():
    trees = {
        path: ast.parse(path.read_text(encoding="utf-8"))
        for path in Path(rw.__file__).parent.rglob("*.py")
    }
    nodes = [(path, node) for path, tree in trees.items() for node in ast.walk(tree)]
    classes = [node for _, node in nodes if isinstance(node, ast.ClassDef)]
    kinds, count = {"Memory"}, 0
    while len(kinds) > count:
        count = len(kinds)
        kinds |= {each.name for each in classes if kinds & set(map(ast.unparse, each.bases))}
    assert {"RuleMemory", "ForeverMemory", "Restarting"} < kinds

    def asks(node):
        if isinstance(node, ast.Call):
            return ast.unparse(node.func) in ("isinstance", "issubclass")
        if isinstance(node, ast.Compare):
            return "type(" in ast.unparse(node) or "__class__" in ast.unparse(node)
        return isinstance(node, ast.MatchClass)

    found = [
        f"{path.name}:{node.lineno}"
        for path, node in nodes
        if asks(node) and any(getattr(each, "id", None) in kinds for each in ast.walk(node))
    ]
    assert found == []


@pytest.mark.parametrize(
    ("state", "message"),
    [((2,), r"range\(2\)"), ((-1,), r"range\(2\)"), ((0, 0), "one number for each")],
)
def test_a_state_must_fit_its_fields(state, message):
    class Gauge(Memory):
        name = "gauge"
        roles = Role.SHOWN
        fields = (Field("heat", 2),)

        def start(self, labels):
            return (0,)

        def read(self, before, step):
            return Update(state)

    env = Attached(rw.make_env(rw.GridWorld("S."), max_steps=3), Gauge())
    env.reset()
    with pytest.raises(InputError, match=message):
        env.step(0)
    with pytest.raises(InputError, match=message):
        rw.solve(env, 0.5)


@pytest.mark.parametrize(("pay", "message"), [(np.nan, "no finite number"), (max, "must list")])
def test_pay_that_no_table_could_hold_is_refused(pay, message):
    paying = Toy(lambda state, step: Update(state, pay), roles=Role.SHOWN | Role.PAYS)
    with pytest.raises(InputError, match=message):
        Specification((paying,)).advance((0,), NOTHING)


def test_a_start_outside_the_fields_is_refused():
    with pytest.raises(InputError, match=r"range\(3\)"):
        Specification((Toy(start=lambda labels: (3,)),)).start(None)


def test_a_memory_is_attached_only_once():
    toy = Toy()
    with pytest.raises(InputError, match="attached twice"):
        Attached(Attached(rw.make_env("bridge"), toy), toy)
