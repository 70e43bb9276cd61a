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
def ledge(obs_type="flat", *, clock=True, terminal="L", max_risk=0.15):
    world = rw.GridWorld(["....", "Sa.b", ".LL."], slip=0.1, terminal=terminal)
    settings = {"rules": "G !L", "max_risk": max_risk, "max_steps": 6, "clock": clock}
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


def contents(agent, env):
    """Return what it holds in every state that can be reached, and how its episodes went."""
    binding = bind(env)
    keys = list(binding.keys(binding.products.first()))
    values, moves = agent._state.table.read(keys, agent._state.settings.initial_q)
    return values, moves, agent.actions_at(keys), agent.rewards, agent.lengths


@pytest.mark.parametrize("path", [lambda env: env, stepped], ids=["compiled", "stepped"])
@pytest.mark.parametrize(
    ("clock", "settings"),
    [(True, {"gamma": 0.9, "initial_q": 2}), (False, {"gamma": 1, "initial_q": 0, "alpha": 1})],
    ids=["hopeful", "undiscounted"],
)
def test_sheets_resume_as_rows_do_under_other_shields(path, clock, settings, monkeypatch, tmp_path):
    def stages():
        agent = rw.q_learning(path(ledge(clock=clock)), steps=150, epsilon=0.5, seed=0, **settings)
        for max_risk in 0.15, 0.06, 0.3:
            env = ledge(clock=clock, max_risk=max_risk)
            agent.save(tmp_path / "agent")
            loaded = rw.load_agent(tmp_path / "agent")
            np.testing.assert_equal(contents(loaded, env), contents(agent, env))
            agent = loaded.learn(path(env), steps=150)
            yield contents(agent, env)

    found = list(stages())
    monkeypatch.setattr(Loop, "_open_sheets", lambda self: None)
    np.testing.assert_equal(found, list(stages()))


def test_a_row_that_is_back_at_its_initial_values_is_stored_so(monkeypatch):
    def trained():
        agent = rw.q_learning(
            ledge(), steps=300, alpha=1, epsilon=1, initial_q=0, gamma=0.9, seed=0
        )
        return contents(agent.learn(ledge(), steps=3000), ledge())

    found = trained()
    monkeypatch.setattr(Loop, "_open_sheets", lambda self: None)
    np.testing.assert_equal(found, trained())


def test_a_block_that_is_first_met_as_an_episode_ends_can_be_entered_later(monkeypatch):
    world = rw.GridWorld(["cSabd", ".LL.."], slip=0.1, terminal="cL")
    edges = {0: {"c": 2, "a & !c": 1}, 1: {"b": 2}, 2: {"d": rw.To(rw.DONE, reward=1)}}
    env = rw.make_env(world, task=rw.RewardMachine(edges), rules="G !L", max_risk=0.5, max_steps=9)

    def trained():
        return contents(rw.q_learning(env, steps=500, initial_q=1, seed=0), env)

    found = trained()
    monkeypatch.setattr(Loop, "_open_sheets", lambda self: None)
    np.testing.assert_equal(found, trained())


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


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("sheet_columns", lambda columns: columns + 1000),
        ("sheet_columns", np.zeros_like),
        ("sheet_q", lambda values: values - np.inf),
    ],
    ids=["unknown column", "repeated column", "no allowed action"],
)
def test_sheets_that_make_no_sense_are_refused(name, damage, tmp_path):
    path = tmp_path / "agent.npz"
    rw.q_learning(ledge(), steps=100, initial_q=1, seed=0).save(path)
    arrays = dict(np.load(path))
    np.savez(path, **arrays | {name: damage(arrays[name])})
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
