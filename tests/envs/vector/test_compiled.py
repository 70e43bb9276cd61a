"""The compiled vector environment, transition by transition against single environments."""

import copy
import functools
import warnings

import gymnasium
import numpy as np
import pytest
from envs.vector.comparing import same
from gymnasium.error import ResetNeeded
from gymnasium.vector import SyncVectorEnv
from gymnasium.wrappers import vector as wrappers
from specimens import doubled

import ruleward as rw
from ruleward._envs.vector import batch_step
from ruleward._mdp import model_env
from ruleward.worlds.letter import LetterWorldCountingRewardMachine

COPIES = 4
TASK = {"task": "F(k & F g)", "rules": "G !n"}
CASES = {
    "bare": {},
    **{kind: {**TASK, "obs_type": kind} for kind in ("flat", "box", "discrete", "dict")},
    "two rules": {"rules": ["G !n", "G(k -> X !k)"], "penalty": 2, "obs_type": "dict"},
    "terminate": {**TASK, "terminate": True, "world_reward": 0.5},
    "mask": {**TASK, "max_risk": 0.3, "shield": "mask"},
    "budget": {**TASK, "max_risk": 0.3, "shield": "budget", "clock": True, "obs_type": "box"},
    "cost": {"task": "F g", "cost": {"n": 2}, "clock": True},
    "tasks": {**TASK, "task": {"x": "F k", "y": "F g"}, "max_risk": 0.3, "shield": "budget"},
    "steered": {"task": rw.Buchi.from_formula("F G !k & G F g"), "rules": "G !n"},
    "patrol": {
        "task": rw.Buchi.from_formula("G F k & G F g"),
        "rules": "G !n",
        "max_risk": 1.0,
        "shield": "mask",
    },
    "shielded steering": {
        "task": rw.Buchi.from_formula("F G !k & G F g"),
        "rules": "G !e",
        "max_risk": 0.5,
        "shield": "mask",
    },
    "many rules": {
        "rules": ["G !n", "G !g", "G(k -> X !k)", "G(n -> X !g)", "G !e", rw.DFA.at_most(1, "k")],
        "max_risk": 0.6,
        "shield": "mask",
    },
    "counters": {"world": "letter_world", "task": LetterWorldCountingRewardMachine()},
}


def world():
    return rw.GridWorld(["S.k", "n.S", "ge."], slip=0.2, terminal="e", rewards={"k": 3})


@functools.cache
def built(name):
    """Return one environment, and copies of it, for all the modes: shields are slow to make."""
    with warnings.catch_warnings(action="ignore"):
        single = rw.make_env(**{"world": world(), "max_steps": 9} | CASES[name])
    return single, [copy.deepcopy(single) for _ in range(COPIES)]


def pair(name, mode):
    single, copies = built(name)
    theirs = SyncVectorEnv([lambda env=env: env for env in copies], autoreset_mode=mode)
    return rw.make_vec(single, COPIES, autoreset_mode=mode), theirs


@pytest.fixture
def follow(monkeypatch):
    """Make single environments draw the starts, tasks and outcomes that the compiled one did."""
    drawn = {}

    def start(sampler, rng):
        starts = sampler._model.starts
        state = int(drawn["envs"]._copies[batch_step.STATE, drawn["samplers"].index(sampler)])
        return state, starts.labels[starts.states.tolist().index(state)]

    def step(sampler, state, action, uniform):
        return real_step(
            sampler, state, action, drawn["uniforms"][drawn["samplers"].index(sampler)]
        )

    def watch(ours, theirs):
        drawn.update(envs=ours, samplers=[env.unwrapped._sampler for env in theirs.envs])
        for at, env in enumerate(theirs.envs):
            while isinstance(env, gymnasium.Wrapper) and not isinstance(env, rw.CrossProduct):
                env = env.env
            if getattr(env, "_draw", None):
                env._draw.next = lambda *_, at=at: (int(ours._copies[batch_step.TASK, at]), None)
        return drawn

    real_step = model_env.Sampler.step
    monkeypatch.setattr(model_env.Sampler, "start", start)
    monkeypatch.setattr(model_env.Sampler, "step", step)
    return watch


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
@pytest.mark.parametrize("name", CASES)
def test_every_transition_is_that_of_single_environments(name, mode, follow):
    ours, theirs = pair(name, mode)
    drawn, rng, ends = follow(ours, theirs), np.random.default_rng(0), 0
    assert ours.compiled
    assert (ours.observation_space, ours.action_space) == (
        theirs.observation_space,
        theirs.action_space,
    )
    same(ours.reset(seed=0), theirs.reset(seed=0))
    for _ in range(40):
        if theirs.envs[0].has_wrapper_attr("action_masks"):
            assert np.array_equal(ours.action_masks(), theirs.call("action_masks"))
        actions = rng.integers(ours.single_action_space.n, size=COPIES)
        drawn["uniforms"] = copy.deepcopy(ours.np_random).random(COPIES)
        same(found := ours.step(actions), theirs.step(actions))
        ends += (over := found[2] | found[3]).sum()
        if mode == "Disabled" and over.any():
            with pytest.raises(ResetNeeded):
                ours.step(actions)
            same(*(envs.reset(options={"reset_mask": over}) for envs in (ours, theirs)))
    assert ends >= 13


def test_starts_tasks_and_slips_have_their_probabilities():
    model = rw.Model.from_outcomes(
        [[[(0.3, 0, 0, False), (0.7, 1, 0, False)]]] * 2, [0.2, 0.8], labels={"a": [1]}
    )
    envs = rw.make_vec(model, 40_000, task=["F a", "F !a", "X a"])
    obs, info = envs.reset(seed=0)
    for name in "F a", "F !a", "X a":
        assert np.mean(info["task"] == name) == pytest.approx(1 / 3, abs=0.01)
        assert obs[info["task"] == name, 0].mean() == pytest.approx(0.8, abs=0.015)
    assert envs.step(np.zeros(40_000, int))[0][:, 0].mean() == pytest.approx(0.7, abs=0.01)
    assert set(envs.reset(options={"task": "X a"})[1]["task"]) == {"X a"}


@pytest.mark.parametrize("actions", [[0, 4], [-1, 0], [0], [0.0, 1.0], [[0, 1]], [0, 2**40], "ab"])
def test_an_action_outside_the_space_never_reaches_a_kernel(actions, monkeypatch):
    envs = rw.make_vec(world(), 2)
    envs.reset(seed=0)
    monkeypatch.setattr(batch_step, "step", None)
    with pytest.raises(rw.RulewardError, match="whole numbers from 0 to 3"):
        envs.step(actions)


@pytest.mark.parametrize("actions", [[1, 4], [1], [1, 0.5], [1, [0, 1]]])
def test_no_plain_copy_moves_before_an_action_is_refused(actions):
    envs = rw.make_vec(doubled(rw.GridWorld("S...")), 2)
    envs.reset(seed=0)
    with pytest.raises(rw.RulewardError, match="whole numbers from 0 to 3"):
        envs.step(actions)
    assert (envs.compiled, envs.step([1, 1])[0].tolist()) == (False, [1, 1])


def test_an_action_that_a_state_lacks_is_refused():
    envs = rw.make_vec(rw.Model.from_outcomes([{1: [(1.0, 0, 0, False)]}], 0), 2)
    envs.reset()
    assert envs.action_masks().tolist() == [[False, True]] * 2
    with pytest.raises(rw.RulewardError, match="Copy 1 is in a state that has no action 0"):
        envs.step([1, 0])


@pytest.mark.parametrize("name", ["FrozenLake-v1", "Taxi-v4"])
def test_gymnasiums_tables_keep_their_own_keys(name):
    options = {"label_fn": lambda obs: {"far"} if obs % 4 == 3 else set(), "task": "F far"}
    ours, theirs = (
        rw.make_vec(name, 2, **options),
        SyncVectorEnv([lambda: rw.make_env(name, **options)] * 2),
    )
    assert ours.compiled
    assert ours.reset(seed=0)[1].keys() == theirs.reset(seed=0)[1].keys()
    obs, *_, info = ours.step([1, 1])
    assert info.keys() == theirs.step([1, 1])[4].keys()
    if name == "Taxi-v4":
        assert np.array_equal(
            info["action_mask"][0], theirs.envs[0].unwrapped.action_mask(obs[0, 0])
        )


@pytest.mark.parametrize(
    "options",
    [
        {"world": "CartPole-v1", "world_args": {"render_mode": "rgb_array"}},
        {"world": doubled(world())},
        {"world": world(), "task": "F g", "counterfactual": True},
    ],
)
def test_it_falls_back_where_the_model_does_not_say_all(options):
    envs = rw.make_vec(num_envs=30, **options)
    assert (envs.compiled, isinstance(envs, SyncVectorEnv)) == (False, True)
    assert len(np.unique(envs.reset()[0], axis=0)) > 1
    assert envs.action_masks().all()


class Ladder(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(4), gymnasium.spaces.Discrete(2)

    def __init__(self, at_top):
        self.at_top = at_top

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.rung = 0
        return 0, {}

    def step(self, action):
        self.rung += int(action)
        return self.rung, 1.0, self.rung == 3, False, dict(self.at_top if self.rung == 3 else {})


@pytest.mark.parametrize("at_top", [{}, {"won": 1}])
def test_a_key_that_only_an_episodes_end_has_is_kept(at_top):
    envs = rw.make_vec(Ladder(at_top), 2, explore=True)
    envs.reset()
    obs, _, ended, _, info = [envs.step([0, 1]) for _ in range(3)][-1]
    assert (obs.tolist(), ended.tolist()) == ([0, 3], [False, True])
    assert (envs.compiled, "won" in info) == (not at_top, bool(at_top))


def test_every_copy_gets_the_rules_of_a_generator():
    rules = (f"G !{name}" for name in "ab")
    envs = rw.make_vec(
        "CartPole-v1", 2, label_fn=lambda _: {"b"}, propositions=["a", "b"], rules=rules
    )
    assert envs.reset()[1]["constraint"]["step"]["violation"].tolist() == [1, 1]


def test_the_probability_of_a_step_is_that_of_the_models_outcome():
    envs = rw.make_vec("FrozenLake-v1", 100)
    envs.reset(seed=0)
    obs, *_, info = envs.step(np.zeros(100, int))
    assert info["prob"] == pytest.approx(np.where(obs == 0, 2 / 3, 1 / 3))  # Two slips stay put.


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_it_works_under_gymnasiums_wrappers(mode):
    envs = rw.make_vec(
        "bridge", 3, task="F goal", rules="G !pit", obs_type="box", autoreset_mode=mode
    )
    envs = wrappers.DictInfoToList(
        wrappers.ClipReward(wrappers.RecordEpisodeStatistics(envs), 0, 0.5)
    )
    envs.reset(seed=0)
    for _ in range(6):
        _, rewards, ended, _, infos = envs.step(np.ones(3, int))
    assert (rewards.tolist(), ended.all()) == ([0.5] * 3, True)
    assert (infos[2]["episode"]["r"], infos[2]["episode"]["l"]) == (1, 6)
