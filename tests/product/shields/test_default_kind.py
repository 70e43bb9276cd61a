"""Which shield a bound gets, and what is said to a program that counted on the mask."""

import gymnasium
import pytest
from gymnasium.envs.registration import EnvSpec
from released import stored

import ruleward as rw

pytestmark = pytest.mark.filterwarnings("ignore:At max_risk", "ignore:The learner saw no reward")

BRIDGE = {"task": "F goal", "rules": "G !pit", "max_steps": 20, "world_args": {"slip": 0.1}}


def bridge(**options):
    return rw.make_env("bridge", **BRIDGE, **options)


@pytest.mark.parametrize(("max_risk", "kind"), [(0, "mask"), (1e-9, "budget"), (0.3, "budget")])
def test_every_way_to_a_shield_has_the_same_default(max_risk, kind):
    spaces = [
        bridge(max_risk=max_risk).observation_space,
        rw.Shield(bridge(), max_risk).observation_space,
        rw.make_vec("bridge", 2, **BRIDGE, max_risk=max_risk).single_observation_space,
    ]
    assert spaces == [bridge(max_risk=max_risk, shield=kind).observation_space] * 3
    assert spaces[0].shape == {"mask": (3,), "budget": (4,)}[kind]


@pytest.mark.parametrize(("shield", "kind"), [(None, "budget"), ("mask", "mask")])
def test_a_spec_names_the_kind_and_so_keeps_its_meaning(shield, kind):
    env = bridge(max_risk=0.3, shield=shield)
    assert env.spec.additional_wrappers[-1].kwargs == {"max_risk": 0.3, "kind": kind}
    again = gymnasium.make(EnvSpec.from_json(env.spec.to_json()))
    assert again.observation_space == env.observation_space


@pytest.mark.parametrize("obs_type", ["flat", "box", "discrete", "dict"])
def test_an_agent_from_under_a_mask_is_told_to_name_it(obs_type):
    agent = rw.q_learning(bridge(max_risk=0.3, shield="mask", obs_type=obs_type), 1, seed=0)
    env = bridge(max_risk=0.3, obs_type=obs_type)
    for use in (
        lambda: rw.verify(env, agent, 0.9),
        lambda: rw.sampled_check(env, agent, 0.9),
        lambda: agent.learn(env, 1),
    ):
        with pytest.raises(rw.RulewardError, match='shield="mask"'):
            use()


def test_an_agent_of_the_first_release_is_told_too():
    agent, env = rw.load_agent(stored.AGENT), stored.agent_env(shield=None)
    with pytest.raises(rw.RulewardError, match='shield="mask"'):
        rw.verify(env, agent, 0.9)
    with pytest.raises(rw.RulewardError, match='shield="mask"'):
        agent.predict(env.reset(seed=0)[0])


def test_an_agent_that_no_mask_would_help_is_not_told_so():
    agent = rw.q_learning(bridge(clock=True, obs_type="dict"), 1, seed=0)
    with pytest.raises(rw.RulewardError, match="made for") as refusal:
        rw.verify(bridge(max_risk=0.3, obs_type="dict"), agent, 0.9)
    assert "mask" not in str(refusal.value)


def test_the_hierarchical_learner_asks_for_the_mask():
    with pytest.raises(rw.RulewardError, match='shield="mask"'):
        rw.hierarchical(bridge(max_risk=0.3), 1)
    assert rw.hierarchical(bridge(max_risk=0.3, shield="mask"), 1, seed=0).steps > 0


def test_an_array_with_a_row_for_each_observation_under_a_mask_is_told_too():
    masked = bridge(max_risk=0.3, shield="mask", obs_type="discrete")
    uniform = [[0.25] * 4] * masked.observation_space.n
    assert rw.verify(masked, uniform, 0.9).violation <= 0.3
    with pytest.raises(rw.RulewardError, match='shield="mask"'):
        rw.verify(bridge(max_risk=0.3, obs_type="discrete"), uniform, 0.9)
