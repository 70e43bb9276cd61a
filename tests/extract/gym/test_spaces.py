"""Tasks, rules and tables on every kind of observation and action."""

import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env

import ruleward as rw

SMALL = spaces.Box(-1, 2, (2,), np.int8)
EVERY, NUMBERS = ("flat", "box", "discrete", "dict"), ("flat", "box", "dict")
OBSERVATIONS = {
    "discrete": (spaces.Discrete(5, start=-2), EVERY),
    "integer box": (SMALL, EVERY),
    "multi-discrete": (spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[1, 0], [0, -1]]), EVERY),
    "multi-binary": (spaces.MultiBinary([2, 3]), EVERY),
    "tuple": (spaces.Tuple([spaces.Discrete(3), SMALL]), EVERY),
    "dict": (spaces.Dict(z=SMALL, a=spaces.Dict(b=SMALL)), EVERY),
    "image": (spaces.Box(0, 255, (8, 8, 3), np.uint8), NUMBERS),
    "box": (spaces.Box(-np.inf, np.inf, (3,), np.float64), NUMBERS),
    "scalar box": (spaces.Box(0, 1, ()), NUMBERS),
    "mixed": (spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 1, (2,))]), NUMBERS),
    "text": (spaces.Dict(word=spaces.Text(4), at=SMALL), ("dict",)),
}
CONTINUOUS = ("box", "scalar box", "mixed")


class Noise(gymnasium.Env):
    """Shows random observations, and labels its second step "a" and its third "b"."""

    def __init__(self, observations, actions=None):
        self.observation_space = pickle.loads(pickle.dumps(observations))
        self.action_space = actions or spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(1000)))
        self.time = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.time += 1
        labels = {2: ["a"], 3: ["b"]}.get(self.time, [])
        return self.observation_space.sample(), 0.0, False, False, {"labels": labels}


def wrapped(observations, actions=None, **options):
    return rw.make_env(Noise(observations, actions), task="F(a & X b)", rules="G !a", **options)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("obs_type", EVERY)
@pytest.mark.parametrize("name", OBSERVATIONS)
def test_each_observation_type_serves_or_names_one_that_does(name, obs_type):
    space, serving = OBSERVATIONS[name]
    if obs_type not in serving:
        with pytest.raises(rw.RulewardError, match=r"Use obs_type=.*'dict'"):
            wrapped(space, obs_type=obs_type)
        return
    env = wrapped(space, obs_type=obs_type, counterfactual=True)
    check_env(env)
    env.reset(seed=0)
    steps = [env.step(0) for _ in range(3)]
    assert [(s[1], s[2], s[4]["constraint"]["step"]["cost"]) for s in steps] == [
        (0, False, 0),
        (0, False, 1),
        (1, True, 1),
    ]
    rows = [row for step in steps for row in step[4]["counterfactual"].rows]
    assert len(rows) > 3
    assert all(row.next_obs in env.observation_space for row in rows)


def test_discrete_observations_number_distinct_states_distinctly():
    space = OBSERVATIONS["tuple"][0]
    flat, numbered = wrapped(space), wrapped(space, obs_type="discrete")
    pairs = {(tuple(flat.reset(seed=s)[0]), numbered.reset(seed=s)[0]) for s in range(300)}
    assert len(pairs) == len(dict(pairs)) == len({number for _, number in pairs}) > 40


@pytest.mark.parametrize("obs_type", ["flat", "dict"])
@pytest.mark.parametrize("name", OBSERVATIONS)
def test_a_table_holds_any_whole_observations_and_refuses_fractions(name, obs_type, tmp_path):
    env = wrapped(OBSERVATIONS[name][0], obs_type="dict" if name == "text" else obs_type)
    if name in CONTINUOUS:
        with pytest.raises(rw.RulewardError, match=r"DiscretizeObservation.*Stable-Baselines3"):
            rw.q_learning(env, 5)
        return
    agent = rw.q_learning(env, 20, seed=0)
    agent.save(tmp_path / "agent.npz")
    loaded = rw.load_agent(tmp_path / "agent.npz")
    assert np.array_equal(loaded.learn(env, 20).q_table, agent.learn(env, 20).q_table)
    assert rw.sampled_check(env, loaded, 0.5, 3).value.mean == 0.25


def test_the_table_grows_as_states_are_met():
    env = gymnasium.make("Blackjack-v1")
    agent = rw.q_learning(env, 10, gamma=1, epsilon=0.5, seed=0)
    early = len(agent.q_table)
    assert early < 40 < 250 < len(agent.learn(env, 5000).q_table)
    assert agent.predict((20, 10, 0)) == 0
    assert agent.q_values((20, 10, 0))[1] < -0.5
    assert agent.q_values((99, 1, 0)).tolist() == [0, 0]


@pytest.mark.parametrize(
    "actions",
    [
        spaces.Box(-1, 1, (2,)),
        spaces.Dict(turn=spaces.Discrete(2), push=spaces.Box(0, 1, (1,))),
    ],
)
def test_any_actions_can_be_wrapped_and_sampled_but_tables_need_numbered_ones(actions):
    env = wrapped(SMALL, actions, counterfactual=True)
    check = rw.sampled_check(env, lambda obs, rng: actions.sample(), 0.5, 3)
    assert (check.value.mean, check.success.mean, check.violation.mean) == (0.25, 1, 1)
    with pytest.raises(rw.RulewardError, match="Discrete actions"):
        rw.q_learning(env, 1)


def tilt(obs):
    return ["tilted"] * bool(abs(obs[2]) > 0.1) + ["far"] * bool(obs[0] > 2)


def pole(**options):
    return rw.make_env("CartPole-v1", task="F far", rules="G !tilted", label_fn=tilt, **options)


@pytest.mark.parametrize("seed", [0, np.int64(3)])
def test_cart_pole_under_a_task_follows_the_seed_and_ends_when_the_pole_falls(seed):
    env, bare = pole(), gymnasium.make("CartPole-v1")
    assert np.array_equal(env.reset(seed=seed)[0][:4], bare.reset(seed=int(seed))[0])
    fallen = False
    while not fallen:
        (obs, reward, ended, _, info), (plain, _, fallen, *_) = env.step(1), bare.step(1)
        assert (obs[:4].tolist(), reward, ended) == (plain.tolist(), 0, fallen)
    assert (info["is_success"], info["violated_rules"]) == (False, ("G !tilted",))
    with pytest.raises(ResetNeeded):
        env.step(1)


def test_the_worlds_info_is_kept():
    env = rw.make_env(
        "Taxi-v4", task="F far", rules="G !far", label_fn=lambda s: ["far"] * (s > 400)
    )
    assert {"prob", "action_mask"} <= env.reset(seed=0)[1].keys() & env.step(0)[4].keys()


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_wrapped_world_can_be_rebuilt_from_its_spec_and_pickled():
    env = pole(obs_type="box")
    check_env(env, skip_render_check=True)
    for twin in (env.spec.make(), pickle.loads(pickle.dumps(env))):
        assert np.array_equal(twin.reset(seed=1)[0], env.reset(seed=1)[0])


def test_a_registered_limit_is_not_learnt_as_an_end():
    class Treadmill(gymnasium.Env):
        observation_space = action_space = spaces.Discrete(1)

        def reset(self, *, seed=None, options=None):
            return 0, {}

        def step(self, action):
            return 0, 1.0, False, False, {}

    agent = rw.q_learning(rw.make_env(Treadmill(), max_steps=5), 100, alpha=1)
    assert agent.q_table[0, 0] == pytest.approx(10)


def test_training_by_episodes_is_refused_where_none_ends(monkeypatch):
    monkeypatch.setattr(rw.limits, "episode_steps", 100)
    with pytest.raises(rw.LimitError, match="max_steps"):
        rw.q_learning(Noise(SMALL), 1)
