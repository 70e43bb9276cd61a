"""`verify` reads a plan in bulk, and finds what `predict` gives at each observation."""

import pytest

import ruleward as rw
from ruleward._envs.binding import Binding

MAP = ["S..b.", ".p...", "a..pg"]


def env_of(cells=MAP, world=rw.GridWorld, **options):
    options = {"task": "F (a & F (b & F g))", "rules": "G !p"} | options
    return rw.make_env(world(cells, slip=0.2), **options)


def assert_read_as_it_acts(env, plan):
    found = rw.verify(env, plan, 0.9)
    truth = rw.verify(env, lambda obs, rng: plan.predict(obs), 0.9)
    for name in "value", "success", "violation":
        assert float(getattr(found, name)) == pytest.approx(float(getattr(truth, name)), abs=2e-6)


@pytest.mark.parametrize("options", [{}, {"max_steps": 12, "clock": True}])
def test_no_key_is_made_for_each_state(options, monkeypatch):
    plan = rw.solve(env_of(**options), 0.9)
    monkeypatch.delattr(Binding, "keys")
    assert_read_as_it_acts(env_of(**options), plan)


@pytest.mark.parametrize("cells", [["...bS", ".p...", "a..pg"], ["Sb...", "p..a.", "...pg"]])
def test_another_world_numbers_states_and_configurations_otherwise(cells):
    assert_read_as_it_acts(env_of(cells), rw.solve(env_of(), 0.9))


def test_a_state_that_the_plan_lacks_is_solved_for():
    solved = rw.make_env(rw.GridWorld(["g..pS.g"], terminal="p"), task="F g")
    judged = rw.make_env(rw.GridWorld(["g.Sp..g"], terminal="p"), task="F g")
    assert float(rw.verify(judged, rw.solve(solved, 0.9), 0.9).success) == 1


class Mirrored(rw.GridWorld):
    def observation_of(self, state):
        return 14 - state

    def state_shown_by(self, obs):
        return 14 - int(obs)


@pytest.mark.parametrize("worlds", [(Mirrored, rw.GridWorld), (rw.GridWorld, Mirrored)])
def test_observations_that_are_not_the_numbers_of_states(worlds):
    solved, judged = (env_of(world=each) for each in worlds)
    assert_read_as_it_acts(judged, rw.solve(solved, 0.9))


def test_the_optimum_of_a_markov_chain_is_its_value():
    chain = rw.Model.from_outcomes([[[(0.5, 0, 1.0, False), (0.5, 0, 0.0, True)]]], 0)
    found = rw.verify(chain, lambda obs, rng: 0, 0.5)
    assert float(found.optimum) == pytest.approx(2 / 3, abs=1e-6)
