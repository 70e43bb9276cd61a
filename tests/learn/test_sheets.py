"""Under a clock or a budget, an agent holds what it learnt and still knows what is forbidden."""

from functools import cache

import numpy as np
import pytest
from specimens import stepped

import ruleward as rw
from ruleward._envs.bind import bind
from ruleward._learn.loop import Loop
from ruleward._product import counter_ranges
from ruleward._product.checker import Checker
from ruleward._report.shading import risk_shading
from ruleward._verify import policies

pytestmark = pytest.mark.filterwarnings("ignore:.*(shield|no reward)")


@cache
def ledge(obs_type="flat", *, clock=True, terminal="L"):
    world = rw.GridWorld(["....", "Sa.b", ".LL."], slip=0.1, terminal=terminal)
    settings = {"rules": "G !L", "max_risk": 0.15, "max_steps": 6, "clock": clock}
    return rw.make_env(world, task="F(a & F b)", obs_type=obs_type, **settings)


def n_rows(agent):
    table = agent._state.table
    return len(table.rows) + sum(len(each.columns) for each in table.sheets.by_memories.values())


@pytest.mark.parametrize(
    ("obs_type", "learner", "path"),
    [
        ("flat", rw.q_learning, stepped),
        ("box", rw.q_learning, lambda env: env),
        ("dict", rw.model_based, lambda env: env),
        ("discrete", rw.sarsa, lambda env: env),
    ],
)
def test_sheets_hold_what_a_row_for_each_key_does(obs_type, learner, path, monkeypatch, tmp_path):
    env = ledge(obs_type)

    def trained():
        learner(path(env), steps=60, gamma=1, seed=0).save(tmp_path / "agent")
        return rw.load_agent(tmp_path / "agent").learn(path(env), steps=60)

    agent = trained()
    monkeypatch.setattr(Loop, "_open_sheets", lambda self: None)
    plain = trained()
    assert plain._state.table.sheets is None
    assert not agent._state.table.rows

    binding = bind(env)
    product = binding.products.first()
    keys = list(binding.keys(product))
    assert np.array_equal(agent._values(keys), plain._values(keys))
    assert np.array_equal(agent.actions_in(binding, product), plain.actions_at(keys))


@pytest.mark.parametrize("path", [lambda env: env, stepped], ids=["compiled", "stepped"])
def test_one_step_stores_the_rows_of_that_step_alone(path):
    agent = rw.q_learning(path(ledge()), steps=1, initial_q=1, seed=0)
    assert 0 < n_rows(agent) <= 2 * bind(ledge()).spec.n_shield_states
    assert np.isneginf(agent.q_table).any(axis=1).sum() > n_rows(agent)


@pytest.mark.parametrize("name", ["sheet_columns", "sheet_q", "sheet_moves", "sheet_marks"])
def test_sheets_that_are_cut_short_are_refused(name, tmp_path):
    path = tmp_path / "agent.npz"
    rw.q_learning(ledge(), steps=20, initial_q=1, seed=0).save(path)
    arrays = dict(np.load(path))
    np.savez(path, **arrays | {name: arrays[name][:-1]})
    with pytest.raises(rw.RulewardError, match="damaged"):
        rw.load_agent(path)


def figures(env, agent):
    found = rw.verify(env, agent, 0.9)
    every = [found.value, found.optimum, found.success, found.violation, found.safe_success]
    return [float(each) for each in (*every, rw.max_success(env, safe=True))]


@pytest.mark.parametrize("options", [{}, {"clock": False}, {"terminal": ""}], ids=str)
def test_figures_are_the_same_without_the_whole_product(options, monkeypatch):
    env = ledge(**options)
    agent = rw.q_learning(env, steps=3000, epsilon=0.5, seed=0)
    expected = figures(env, agent)
    assert min(expected) > 0
    monkeypatch.setattr(counter_ranges, "_LARGE", 0)
    if options.get("clock", True):
        monkeypatch.setattr(counter_ranges.Products, "lifted", only_plain)
    assert figures(env, agent) == pytest.approx(expected, abs=2e-6)


def only_plain(products, plain):
    assert products.plain is products
    return plain


def test_a_product_that_follows_another_policy_is_not_used(monkeypatch):
    agent = rw.q_learning(ledge(), steps=3000, epsilon=0.5, seed=0)
    expected = figures(ledge(), agent)
    monkeypatch.setattr(counter_ranges, "_LARGE", 0)
    monkeypatch.setattr(policies.PolicyTable, "_taken_in", lambda _, product: 0 * product.config)
    assert figures(ledge(), agent) == pytest.approx(expected)


def test_a_picture_of_the_followed_part_has_every_cell_and_the_true_risk(monkeypatch):
    agent = rw.q_learning(ledge(), steps=3000, epsilon=0.5, seed=0)
    binding = bind(ledge())
    whole = binding.products.first()
    table = policies.PolicyTable(agent, binding)
    risk = float(Checker(binding.problem).probability("violation", table))
    monkeypatch.setattr(counter_ranges, "_LARGE", 0)
    shading = risk_shading(binding, table)
    assert shading.product.n_states < whole.n_states
    assert set(shading.product.world_state) == set(whole.world_state)
    assert shading.figures[0] == pytest.approx(risk)
