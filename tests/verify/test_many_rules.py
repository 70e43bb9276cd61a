"""Many rules are folded, or followed as far as a policy goes. The oracle is the whole product."""

import warnings

import numpy as np
import pytest

import ruleward as rw
from ruleward._envs.bind import bind
from ruleward._product import folding, reached
from ruleward._product.folding import Folding
from ruleward._spec.memories import specification

MAP = ["S.a.", "b..c", ".d..", "k.eG"]
RULES = ["G !a", "G !b", "G(c -> X !c)", "G !d", "G !e"]


def scattered(count, slip):
    names = [*"abcdefghijklmnopqrstuvwxyz0123"[:count]]
    cells = ["."] * 100
    for at, name in enumerate(names):
        cells[12 + (at * 37) % 85] = name
    cells[0], cells[99] = "S", "G"
    legend = {name: f"x{name}" for name in names} | {"G": "goal"}
    rows = ["".join(cells[row : row + 10]) for row in range(0, 100, 10)]
    return rw.GridWorld(rows, slip=slip, labels=legend), [legend[name] for name in names]


def both_ways(monkeypatch, figures):
    """Return the figures from whole products, and from those for many rules."""
    whole = figures()
    monkeypatch.setattr(specification, "_FEW", 1)
    monkeypatch.setattr(folding, "_FEW", 1)
    return whole, figures()


def assert_agree(whole, folded):
    assert len(whole) == len(folded)
    for one, other in zip(whole, folded, strict=True):
        assert max(one.low, other.low) <= min(one.high, other.high) + 1e-12
        assert other.high - other.low <= 2e-6


def figures_of(found):
    named = found.value, found.optimum, found.success, found.violation, found.safe_success
    return [*named, *found.by_rule.values()]


def small(**settings):
    world = rw.GridWorld(MAP, slip=0.2, labels={"G": "goal"} | {name: name for name in "abcdek"})
    return rw.make_env(world, **{"task": "F goal", "rules": RULES, "max_steps": 12} | settings)


def watchful(obs, rng):
    """A policy that does depend on which rules are violated."""
    return int(np.dot(obs, np.arange(1, len(obs) + 1))) % 4


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"penalty": 0.3},
        {"max_steps": None},
        {"clock": True},
        {"max_risk": 0.7, "shield": "mask"},
        {"max_risk": 0.5, "shield": "budget", "max_steps": 6},
        {"task": ["F goal", "F k"]},
        {"task": rw.Buchi.from_formula("G F k")},
        {"rules": [*RULES, rw.DFA.at_most(1, "k")]},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:.*the shield")
def test_figures_are_those_of_the_whole_product(monkeypatch, settings):
    def figures():
        env = small(**settings)
        best = rw.max_success(env, safe=True), rw.min_violation(env)
        return [*best, *figures_of(rw.verify(env, watchful, 0.9))]

    assert_agree(*both_ways(monkeypatch, figures))


def test_counters_are_followed_beside_the_rules(monkeypatch):
    edges = {"k": rw.To(0, add=(1,)), "goal / (NZ)": rw.To(rw.DONE, 1)}
    task = rw.RewardMachine({0: edges}, counters=(0,))

    def figures():
        env = small(task=task, rules=RULES[:3], max_steps=30)
        return figures_of(rw.verify(env, lambda obs, rng: 1 + 2 * (obs[0] >= 12), 0.7))

    assert_agree(*both_ways(monkeypatch, figures))


@pytest.mark.parametrize("obs_type", ["flat", "box", "discrete", "dict"])
def test_a_folded_plan_acts_well_after_any_violations(monkeypatch, obs_type):
    env = small(penalty=0.01, obs_type=obs_type)
    monkeypatch.setattr(specification, "_FEW", 1)
    monkeypatch.setattr(folding, "_FEW", 1)
    plan = rw.solve(small(penalty=0.01, obs_type=obs_type), 0.9)
    monkeypatch.undo()
    found = rw.verify(env, plan, 0.9)
    assert_agree([found.optimum, found.optimum], [found.value, plan.value])


def test_a_constrained_plan_keeps_its_bound(monkeypatch):
    whole = rw.frontier(small(clock=True), 0.9).value_at(0.4)
    monkeypatch.setattr(specification, "_FEW", 1)
    monkeypatch.setattr(folding, "_FEW", 1)
    env = small(clock=True)
    found = rw.verify(env, rw.solve(env, 0.9, max_risk=0.4), 0.9)
    assert found.violation.high <= 0.4
    assert float(found.value) == pytest.approx(float(whole), abs=1e-5)


def test_thirty_rules_give_the_figures_of_their_conjunction():
    world, names = scattered(30, 0.1)
    found = []
    for rules in [f"G !{name}" for name in names], f"G !({' | '.join(names)})":
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            env = rw.make_env(
                world, task="F goal", rules=rules, max_steps=30, max_risk=0.9, shield="mask"
            )
            certificate = rw.verify(env, lambda obs, rng: 1, 0.9)
        best = rw.min_violation(env), rw.max_success(env, safe=True), certificate.optimum
        found.append([*best, env.risk, certificate.violation, certificate.safe_success])
        wide = any("too many combinations" in str(each.message) for each in caught)
        assert wide == isinstance(rules, list)
    assert_agree(*found)


def test_the_digits_of_a_tiny_figure_are_not_chased_through_the_combinations(monkeypatch):
    world, names = scattered(30, 0.0001)
    monkeypatch.setattr(reached, "_PATIENCE", 1)
    monkeypatch.setattr(rw.limits, "configurations", 3000)
    found = []
    for rules in [f"G !{name}" for name in names], f"G !({' | '.join(names)})":
        env = rw.make_env(world, task="F goal", rules=rules, max_steps=20)
        with warnings.catch_warnings(action="error"):
            found.append(rw.verify(env, lambda obs, rng: 1, 0.9, tolerance=0.01).success)
    many, joined = found
    assert many.low <= joined.low <= joined.high <= many.high <= many.low + 0.01
    assert joined.high < 1e-6


@pytest.mark.parametrize("terminal", ["", "abcde"])
def test_optional_work_is_left_out_only_if_violations_can_add_up(monkeypatch, terminal):
    monkeypatch.setattr(specification, "_FEW", 1)
    monkeypatch.setattr(folding, "_FEW", 1)
    world = rw.GridWorld(MAP, labels={name: name for name in "abcde"}, terminal=terminal)
    problem = bind(rw.make_env(world, rules=[f"G !{name}" for name in "abcde"]))
    assert not problem.rules_multiply
    monkeypatch.setattr(rw.limits, "configurations", 31)
    assert problem.rules_multiply == (not terminal)


def test_a_budget_is_not_compiled_for_every_combination(monkeypatch):
    monkeypatch.setattr(specification, "_FEW", 1)
    monkeypatch.setattr(folding, "_FEW", 1)
    env = small(task=None, max_risk=0.5, shield="budget", max_steps=4)
    monkeypatch.setattr(rw.limits, "configurations", 31)
    with warnings.catch_warnings(action="ignore"):
        assert not rw.q_learning(env, steps=20, seed=0).compiled
    assert not rw.make_vec(env, 2).compiled


def test_a_refusal_names_the_rules(monkeypatch):
    world, names = scattered(30, 0.1)
    monkeypatch.setattr(rw.limits, "configurations", 2000)
    with pytest.raises(rw.LimitError, match=r"mostly because of the 30 rules.*Join rules"):
        rw.Model.from_env(rw.make_env(world, rules=[f"G !{name}" for name in names]))


def test_rules_that_can_recover_are_not_folded(monkeypatch):
    rules = [rw.DFA([0, 1], 0, [1]) for _ in "abd"]
    for rule, name in zip(rules, "abd", strict=True):
        rule.add_edge(0, 1, name)
        rule.add_edge(1, 0, "k")
    rules[0].add_edge(1, 0, "!k & !a")  # Folding would leave the others violated after this.

    def figures():
        return [rw.solve(small(rules=rules, penalty=0.05), 0.9).value]

    assert_agree(*both_ways(monkeypatch, figures))
    assert not Folding(bind(small(rules=rules)).spec).sinks
    assert len(Folding(bind(small()).spec).sinks) == len(RULES)
