"""Primal-dual Q-learning, against multipliers that can be worked out by hand."""

import gymnasium
import numpy as np
import pytest
from specimens import stepped

import ruleward as rw

both_paths = pytest.mark.parametrize(
    "path", [lambda env: env, stepped], ids=["compiled", "stepped"]
)


def corridor(cells="SwwG", **options):
    """One action, so that every episode is the same."""
    world = rw.GridWorld([cells], labels={"G": "goal"}, actions=["right"])
    return rw.make_env(world, task="F goal", max_steps=10, **options)


def ford(**options):
    """The wet way pays 0.9 and the dry way 0.9 ** 3, so a price of 0.171 makes them equal."""
    world = rw.GridWorld(["SwG", "..."], labels={"G": "goal"})
    return rw.make_env(world, task="F goal", max_steps=20, **options)


class Reporting(gymnasium.Wrapper):
    def step(self, action):
        *rest, info = self.env.step(action)
        return *rest, {**info, "cost": 3 * ("w" in info["labels"])}


@both_paths
@pytest.mark.parametrize(
    ("options", "bound", "excess"),
    [
        ({"rules": "G !w"}, {"max_risk": 0.25}, 0.75),  # Two unsafe steps are one violation.
        ({"cost": {"w": 3}}, {"max_cost": 1}, 5),
        ({"cost": lambda obs, action, next_obs: next_obs}, {"max_cost": 2}, 4),
        ({"cost": {"w": 3}}, {"max_cost": 7}, 0),
    ],
)
def test_the_multiplier_rises_by_the_excess_of_every_second_episode(path, options, bound, excess):
    agent = rw.lagrangian(path(corridor(**options)), 6, dual_step=0.5, **bound)
    assert agent.multiplier == 3 * 0.5 * excess
    assert agent.rewards.tolist() == [1] * 6


@both_paths
def test_only_the_first_violation_is_priced(path):
    env = path(corridor(rules="G !w"))
    agent = rw.lagrangian(env, 3, max_risk=0.5, dual_step=1, alpha=1, gamma=0)
    start, _ = env.reset()
    assert (agent.q_values(start)[0], agent.q_values(env.step(0)[0])[0]) == (-0.5, 0)


@both_paths
def test_a_violation_at_reset_counts(path):
    world = rw.GridWorld(["SG"], labels={"S": "w", "G": "goal"}, actions=["right"])
    env = rw.make_env(world, task="F goal", rules="G !w", max_steps=5)
    assert rw.lagrangian(path(env), 2, max_risk=0.25, dual_step=1).multiplier == 0.75


def test_the_cost_may_come_from_the_worlds_info():
    world = Reporting(rw.GridWorld(["SwwG"], labels={"G": "goal"}, actions=["right"]))
    env = rw.make_env(world, task="F goal", max_steps=10, cost="info")
    assert rw.lagrangian(env, 6, max_cost=1, dual_step=0.5).multiplier == 7.5


@pytest.mark.parametrize(
    ("options", "name"), [({"rules": "G !w"}, "max_risk"), ({"cost": {"w": 1}}, "max_cost")]
)
def test_it_finds_the_price_at_which_both_ways_are_equal(options, name):
    env, settings = ford(**options), {"epsilon": 0.5, "alpha": 1, "seed": 0}
    agent = rw.lagrangian(env, 20_000, dual_step=0.0002, **{name: 0.5}, **settings)
    assert agent.multiplier == pytest.approx(0.171, abs=0.01)
    strict = rw.verify(env, rw.lagrangian(env, 6000, **{name: 0}, **settings), gamma=0.9)
    assert float(strict.value) == pytest.approx(0.729)
    assert float(strict.cost if name == "max_cost" else strict.violation) == pytest.approx(0)


def test_checkpoints_change_nothing_and_a_loaded_agent_goes_on_alike(tmp_path):
    env = ford(cost={"w": 1})
    plain, watched = (
        rw.lagrangian(env, steps=3000, max_cost=0.2, seed=1, checkpoints=every)
        for every in (None, 1001)
    )
    assert [each.steps for each in watched.curve] == [1001, 2002]
    watched.save(tmp_path / "agent.npz")
    loaded = rw.load_agent(tmp_path / "agent.npz")
    assert loaded.multiplier == plain.multiplier > 0
    assert loaded.learn(env, 200).multiplier == plain.learn(env, 200).multiplier
    assert np.array_equal(loaded.q_table, plain.q_table)


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({"rules": "G !w"}, {}, "needs a bound: max_risk or max_cost"),
        ({"rules": "G !w", "cost": {"w": 1}}, {"max_risk": 0.1, "max_cost": 1}, "not both"),
        ({"cost": {"w": 1}}, {"max_risk": 0.1}, "needs a rule"),
        ({"rules": "G !w"}, {"max_cost": 1}, "needs a cost"),
        ({"rules": "G !w"}, {"max_risk": 2}, "max_risk"),
        ({"cost": {"w": 1}}, {"max_cost": -1}, "max_cost"),
        ({"rules": "G !w"}, {"max_risk": 0.1, "dual_step": 0}, "dual_step must be above 0"),
        ({"rules": "G !w"}, {"max_risk": 0.1, "dual_step": np.nan}, "dual_step"),
    ],
)
def test_refusals(options, arguments, message):
    with pytest.raises(ValueError, match=message):
        rw.lagrangian(corridor(**options), 1, **arguments)
