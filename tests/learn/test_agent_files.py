"""Saving an agent, loading it, and going on."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Discrete
from gymnasium.wrappers import TransformObservation
from specimens import letter_env, stepped

import ruleward as rw

SAMPLE = Path(__file__).with_name("agent_v1.npz")


@pytest.mark.parametrize("obs_type", ["flat", "box", "discrete", "dict"])
def test_a_loaded_agent_goes_on_as_the_saved_one_does_on_either_path(tmp_path, obs_type):
    env = letter_env(20, obs_type=obs_type)
    agent = rw.q_learning(env, 50, epsilon=rw.Linear(1, 0, 2000), counterfactual=True, seed=0)
    agent.save(tmp_path / "agent")
    loaded = [rw.load_agent(tmp_path / "agent").learn(each, 10) for each in (env, stepped(env))]
    agent.learn(env, 10)
    obs = env.reset()[0]
    for twin in loaded:
        assert (twin.steps, len(twin.rewards)) == (agent.steps, 60)
        assert np.array_equal(twin.rewards, agent.rewards)
        assert np.array_equal(twin.q_values(obs), agent.q_values(obs))


def test_the_stored_sample_still_opens_acts_and_learns():
    agent, env = rw.load_agent(SAMPLE), letter_env(30)
    assert agent.steps == 20_000
    assert rw.run_episode(env, agent, 1, None, 0)[1][-1] == 1
    assert agent.learn(env, steps=100).steps == 20_100


@pytest.mark.parametrize("length", [0, 3, 500, -30])
def test_a_file_cut_short_is_named(tmp_path, length):
    (tmp_path / "cut.npz").write_bytes(SAMPLE.read_bytes()[:length])
    with pytest.raises(rw.RulewardError, match=r"cut\.npz.*damaged"):
        rw.load_agent(tmp_path / "cut.npz")


@pytest.mark.parametrize(
    ("version", "message"),
    [(99, "Upgrade"), *((each, f"version {each}, which no release") for each in (2, 3, 4))],
)
def test_a_format_that_is_newer_or_was_never_released_is_named(tmp_path, version, message):
    with np.load(SAMPLE) as archive:
        arrays = dict(archive)
    newer = arrays.pop("document").tobytes().replace(b'"version": 1', b'"version": %d' % version)
    np.savez(tmp_path / "new.npz", document=np.frombuffer(newer, np.uint8), **arrays)
    with pytest.raises(rw.RulewardError, match=message):
        rw.load_agent(tmp_path / "new.npz")


def test_a_missing_file_or_folder_is_named(tmp_path):
    for use in (rw.load_agent, rw.load_agent(SAMPLE).save):
        with pytest.raises(rw.RulewardError, match="absent"):
            use(tmp_path / "absent" / "agent.npz")


def test_going_on_in_another_kind_of_environment_is_refused():
    with pytest.raises(rw.RulewardError, match="made for"):
        rw.load_agent(SAMPLE).learn(rw.worlds.Bridge(), 1)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_count_of_violations_that_may_rest_on_a_misspelt_name_stays_unknown(tmp_path):
    def saved_and_loaded(rule):
        world = gymnasium.make("CartPole-v1")
        world = TransformObservation(world, lambda obs: int(obs[2] > 0), Discrete(2))
        env = rw.make_env(world, rules=rule, label_fn=lambda obs, action, next_obs: {"up"})
        agent = rw.q_learning(env, steps=50, seed=0)
        agent.save(tmp_path / "agent")
        rw.load_agent(tmp_path / "agent").save(tmp_path / "again")
        return agent.violations, rw.load_agent(tmp_path / "again").violations

    assert saved_and_loaded("G !upp") == (None, None)
    assert saved_and_loaded("G up") == (0, 0)
