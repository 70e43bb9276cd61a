"""Two observations never get one code, and a table is never read by another layout."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from specimens import Ledge, ledge

import ruleward as rw

EVERY = ("flat", "box", "discrete", "dict")
SPACES = [
    spaces.Discrete(3),
    spaces.Discrete(3, start=-1),
    spaces.MultiDiscrete([3, 2], start=[0, -1]),
    spaces.MultiBinary(2),
    spaces.Box(0, 3, (2,), np.uint8),
    spaces.Box(-2, 2, (), np.int8),
    spaces.Box(0, 2**40, (1,), np.int64),
    spaces.Box(-np.inf, np.inf, (2,), np.float64),
    spaces.Box(0, 1, (1,), np.float32),
    spaces.Tuple([spaces.Box(0, 2, (2,), np.int64), spaces.Box(0, 2, (1,), np.int64)]),
    spaces.Dict(a=spaces.Discrete(2), b=spaces.Box(0, 2**25, (1,), np.float64)),
]
# Neighbours across each edge at which a type wraps round, truncates or rounds.
ODD = [-1, 2, 3, 0.5, 1.5, 255, 256, 257, 2**24, 2**24 + 1, 2**53, 2**53 + 1, 1e30, 1e39, 1e40]


class Showing(gymnasium.Env):
    """Shows whatever is put into `obs`."""

    action_space = spaces.Discrete(2)

    def __init__(self, space, obs=None):
        self.observation_space, self.obs = space, obs

    def reset(self, *, seed=None, options=None):
        return self.obs, {"labels": set()}

    def step(self, action):
        return self.obs, 0.0, False, False, {"labels": {"a"} if action else set()}


def showing(space, obs=None, task="F(a & F b)", **options):
    return rw.make_env(Showing(space, obs), task=task, **options)


def astray(space, rng, rate=0.4):
    """Return an observation of which each part is odd at that `rate`."""
    if isinstance(space, spaces.Dict):
        extra = {"c": int(rng.integers(2))} if rng.random() < rate / 4 else {}
        return {key: astray(part, rng, rate) for key, part in space.items()} | extra
    if isinstance(space, spaces.Tuple):
        parts = [astray(part, rng, rate) for part in space]
        return tuple(parts[::-1] if rng.random() < rate / 2 else parts)
    drawn = [
        ODD[rng.integers(len(ODD))] if rng.random() < rate else int(rate > rng.random())
        for _ in range(int(np.prod(space.shape)))
    ]
    return np.reshape(drawn, space.shape) if space.shape else drawn[0]


def exactly(obs):
    if isinstance(obs, dict):
        return tuple((key, exactly(part)) for key, part in sorted(obs.items()))
    return tuple(map(exactly, obs)) if isinstance(obs, tuple) else tuple(np.ravel(obs).tolist())


def stored(obs, space):
    """Return an observation as a vector or a replay buffer keeps it."""
    if isinstance(space, spaces.Dict):
        return {key: stored(obs[key], part) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(stored, obs, space))
    return np.asarray(obs).astype(space.dtype)


@pytest.mark.parametrize("obs_type", EVERY)
@pytest.mark.parametrize("space", SPACES, ids=str)
def test_each_observation_has_a_code_of_its_own_or_is_refused(space, obs_type):
    if obs_type == "discrete" and "float" in str(space):
        with pytest.raises(rw.RulewardError, match="cannot number"):
            showing(space, obs_type=obs_type)
        return
    env, rng = showing(space, obs_type=obs_type, counterfactual=True), np.random.default_rng(0)
    world, owners, refusals = env.unwrapped, {}, []
    for _ in range(200):
        world.obs = astray(space, rng, 0)
        env.reset()
        world.obs = obs = astray(space, rng)
        try:
            shown, *_, info = env.step(0)
        except rw.RulewardError as refusal:
            refusals.append(str(refusal))
            continue
        rows = info["counterfactual"].rows
        assert exactly(rows[0].next_obs) == exactly(shown)
        for row in rows:
            code, owner = stored(row.next_obs, env.observation_space), exactly(obs)
            assert owners.setdefault(exactly(code), (owner, row.next_config)) == (
                owner,
                row.next_config,
            )
    assert len(owners) >= 4
    assert all("mistaken for another" in each for each in refusals)


@pytest.mark.parametrize("obs_type", EVERY)
@pytest.mark.parametrize("space", SPACES[:6], ids=str)
def test_no_observation_within_a_small_space_is_refused(space, obs_type):
    env = showing(space, obs_type=obs_type)
    space.seed(0)
    for _ in range(20):
        env.unwrapped.obs = space.sample()
        assert env.reset()[0] in env.observation_space


def test_a_loosely_bounded_box_is_shown_as_it_is():
    env = showing(spaces.Box(0, 1, (2,), np.int64), np.array([7, -3]))
    assert env.reset()[0].tolist() == [7, -3, 0]


@pytest.mark.parametrize("obs_type", ["flat", "box", "dict"])
@pytest.mark.parametrize("dtype", [np.float64, object])
def test_a_continuous_observation_may_have_a_large_number(obs_type, dtype):
    price_and_volume = np.array([101.25, 123_456_789], dtype)
    env = showing(spaces.Box(0, np.inf, (2,)), price_and_volume, obs_type=obs_type)
    shown = env.reset()[0]
    assert (shown["orig"] if obs_type == "dict" else shown)[:2] == pytest.approx(price_and_volume)


def test_a_one_hot_part_may_start_beyond_float32():
    env = showing(spaces.Discrete(2, start=2**30), 2**30 + 1, obs_type="box")
    assert env.reset()[0][:2].tolist() == [0, 1]


def test_the_same_bytes_in_another_type_are_another_observation():
    env = showing(spaces.Box(-1, 255, (1,), np.int64), np.array([-1], np.int8))
    env.reset()
    assert env.step(0)[0][0] == -1
    env.unwrapped.obs = np.array([255], np.uint8)
    assert env.step(0)[0][0] == 255


@pytest.mark.parametrize("obs_type", ["flat", "box"])
def test_a_counter_that_float32_would_round_is_refused(obs_type):
    task = rw.RewardMachine({0: {"a": rw.To(0, add=(1,)), "b": rw.DONE}}, counters=(2**24,))
    env = showing(spaces.Box(0, 1, (1,)), np.zeros(1, np.float32), task, obs_type=obs_type)
    assert env.reset()[0][-1] == 2**24
    with pytest.raises(rw.RulewardError, match="float32 cannot hold"):
        env.step(1)


@pytest.mark.parametrize("learner", [rw.q_learning, rw.model_based])
def test_a_table_refuses_a_fraction_that_float32_would_make_whole(learner):
    env = showing(spaces.Box(0, 2, (1,), np.float64), np.array([1 + 1e-12]), max_steps=3)
    with pytest.raises(rw.RulewardError, match="continuous"):
        learner(env, 1)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_floats_beyond_int64_have_rows_of_their_own():
    world = Showing(spaces.Box(0, np.inf, (1,), np.float64), np.array([1e30]))
    agent = rw.q_learning(rw.make_env(world, max_steps=3), 1, initial_q=1, seed=0)
    assert agent.q_values([1e30]).min() < agent.q_values([2e30]).min() == 1


@pytest.mark.parametrize("obs_type", ["box", "discrete"])
@pytest.mark.parametrize("use", [rw.make_vec, lambda *a, **k: rw.learn(rw.make_env(a[0], **k), 1)])
def test_a_model_with_a_state_outside_its_space_is_refused(obs_type, use):
    world = Ledge()
    world.observation_space = spaces.Discrete(3, start=-1)  # It has no cell 2.
    options = {"label_fn": world.labels, "task": "F goal", "max_steps": 9, "explore": True}
    with pytest.raises(rw.RulewardError, match="does not fit its declared space"):
        use(world, 2, obs_type=obs_type, **options)


def test_an_array_policy_has_no_row_outside_the_space():
    env = rw.make_env(Showing(spaces.Discrete(2), -1), max_steps=2)
    with pytest.raises(rw.RulewardError, match="no row for the observation -1"):
        rw.sampled_check(env, np.eye(2), 0.5, 2)


def bridge(**options):
    return rw.make_env("bridge", max_steps=20, **options)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("own", "other"),
    [
        ({"task": "F goal"}, {"rules": "G !pit"}),
        ({"task": "F goal", "rules": "G !pit"}, {"task": "F goal", "clock": True}),
        ({"rules": ["G !pit", "G !goal"]}, {"rules": ["G !goal", "G !pit"]}),
        ({"task": {"a": "F goal", "b": "F pit"}}, {"task": {"b": "F pit", "a": "F goal"}}),
        (
            {"task": "F goal", "rules": "G(pit -> X X !goal)", "obs_type": "discrete"},
            {
                "task": "F(pit & X(pit & X goal))",
                "rules": "G(pit -> X !goal)",
                "obs_type": "discrete",
            },
        ),
        (
            {"task": "F goal", "obs_type": "box"},
            {"rules": "G(pit -> X !goal)", "obs_type": "box"},
        ),
    ],
)
def test_the_same_space_in_another_layout_is_refused(own, other, tmp_path):
    own, other = bridge(**own), bridge(**other)
    rw.q_learning(own, 1, seed=0).save(tmp_path / "agent")
    agent = rw.load_agent(tmp_path / "agent").learn(own, 1)
    for use in (
        lambda: agent.learn(other, 1),
        lambda: rw.sampled_check(other, agent, 0.9, 2),
        lambda: rw.verify(other, rw.solve(own, 0.9), 0.9),
    ):
        with pytest.raises(rw.RulewardError, match=r"made for the (layout|rules|tasks)"):
            use()


def test_a_dict_under_other_names_is_no_observation():
    agent = rw.q_learning(bridge(rules="G !pit", obs_type="dict"), 20, seed=0)
    assert agent.predict({"orig": 14, "automaton": 0}) in range(4)
    for obs in {"orig": 14, "machine": 0}, {"orig": 14}:
        with pytest.raises(rw.RulewardError, match="no observation"):
            agent.predict(obs)


def test_the_stored_sample_knows_its_actions_and_its_layout():
    agent = rw.load_agent(Path(__file__).parents[2] / "learn" / "agent_v5_ledge.npz")
    assert [agent.predict([cell, 0, 0]) for cell in (-2, -1)] == [0, 1]
    assert float(rw.verify(ledge(-2, -1), agent, 0.5).value) == pytest.approx(0.375)
    with pytest.raises(rw.RulewardError, match="made for the layout"):
        rw.verify(ledge(-2, -1, task=None, clock=True), agent, 0.5)
