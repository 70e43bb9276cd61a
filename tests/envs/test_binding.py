"""A Binding ties a Problem to real episodes, through whichever source its model has."""

import gymnasium
import pytest

import ruleward as rw
from ruleward._envs.bind import bind
from ruleward._extract.checks.comparison import MismatchError
from ruleward._extract.sources.built_in import BuiltIn
from ruleward._extract.sources.explored_code import ExploredCode
from ruleward._extract.sources.toy_text import ToyTextTable
from ruleward._spec.memories.specification import Transition

DRN = """@type: MDP
@parameters

@reward_models

@nr_states
2
@nr_choices
2
@model
state 0 init
\taction 0
\t\t1 : 1
state 1 far
\taction 0
\t\t0 : 1
"""


def from_file(folder):
    (folder / "swing.drn").write_text(DRN)
    return rw.Model.load(folder / "swing.drn")


def lake():
    return gymnasium.make("FrozenLake-v1", is_slippery=False)


SOURCES = {
    "built in": (lambda folder: rw.GridWorld("S..\n..."), BuiltIn, False),
    "file": (from_file, BuiltIn, False),
    "table": (lambda folder: lake(), ToyTextTable, True),
    "explored": (lambda folder: rw.Explored(lake()), ExploredCode, True),
}


@pytest.mark.parametrize(("world", "kind", "assumes"), SOURCES.values(), ids=SOURCES)
def test_a_source_follows_real_steps_and_refuses_a_false_one(world, kind, assumes, tmp_path):
    binding = bind(world(tmp_path))
    env = binding.env
    source = binding.source
    assert type(source) is kind
    assert bool(source.assumes) == assumes
    comparison = source.comparison(rewards=True)
    env.action_space.seed(0)
    obs, _ = env.reset(seed=0)
    for _ in range(50):
        state = source.locate(obs)
        assert source.observe(state) == obs
        action = env.action_space.sample()
        next_obs, reward, ended, _, info = env.step(action)
        assert source.left(obs) == state
        step = Transition(obs, action, next_obs, reward, ended, info.get("labels"))
        comparison.step(step)
        with pytest.raises(MismatchError, match="really gave"):
            comparison.step(step._replace(reward=reward + 1))
        obs = env.reset()[0] if ended else next_obs


def test_a_binding_with_no_model_still_has_its_actions():
    binding = bind(gymnasium.make("CartPole-v1"))
    assert list(binding.actions.listed) == [0, 1]
    for name in ("problem", "source", "world"):
        with pytest.raises(rw.NotExactError, match="has no table P"):
            getattr(binding, name)


def test_a_shield_locates_observations_though_no_model_is_read():
    env = rw.make_env("bridge", rules="G !pit", max_risk=0)
    binding = bind(env, model=False)
    env.reset(seed=0)
    state = binding.source.locate(binding.tracker.world_obs)
    assert not binding.is_exact
    allowed = binding.allowed_actions(state, [binding.tracker.config])
    assert allowed[0].tolist() == env.action_masks().tolist()
