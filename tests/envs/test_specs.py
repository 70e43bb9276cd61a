"""An environment that is made again from its spec is the same one."""

import gymnasium
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.wrappers import MaxAndSkipObservation, ReshapeObservation, TimeLimit

import ruleward as rw


def row(limit=None):
    return gymnasium.make("ruleward/GridWorld-v0", limit, map="S.a")


def car(limit):
    return gymnasium.make("MountainCar-v0", limit)


def episode(env):
    seen, over = [env.reset(seed=0)[0]], False
    while not over and len(seen) < 50:
        obs, _, terminated, truncated, _ = env.step(0)
        seen, over = [*seen, obs], terminated or truncated
    return repr(seen), len(seen) - 1


@pytest.mark.parametrize(
    ("make", "length"),
    [
        (lambda: rw.make_env(row(3), max_steps=9), 3),
        (lambda: rw.make_env(row(9), max_steps=3, task="F a"), 3),
        (lambda: rw.CrossProduct(row(3), "F a", max_steps=9), 3),
        (lambda: rw.make_env(TimeLimit(row(3), 9), rules="G !a"), 3),
        (lambda: rw.make_env(TimeLimit(row(3), 9), cost={"a": 1}), 3),
        (lambda: rw.make_env(TimeLimit(row(3), 9), explore=True), 3),
        (lambda: rw.make_env(rw.make_env(row(3), task="F a"), max_steps=9, rules="G !a"), 3),
        (lambda: rw.make_env(rw.make_env(row(9), clock=True), max_steps=3), 3),
        (lambda: rw.make_env(MaxAndSkipObservation(car(20), 2), max_steps=4), 4),
        (lambda: rw.make_env(row(4), task="F(a | b)", propositions={"b", "a"}), 4),
        (lambda: rw.make_env(row(4), rules="G !a", max_risk=0, propositions=iter("b")), 4),
    ],
)
def test_a_spec_keeps_nested_limits_and_propositions_also_as_json(make, length):
    env = make()
    assert episode(env)[1] == length
    for spec in env.spec, EnvSpec.from_json(env.spec.to_json()):
        assert episode(spec.make()) == episode(env)


def test_a_spec_shows_the_limit_that_ends_episodes():
    env = rw.make_env(ReshapeObservation(car(20), (1, 2)), max_steps=4)
    assert env.spec.max_episode_steps == 4
