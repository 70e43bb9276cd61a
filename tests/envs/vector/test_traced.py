"""The vector of a traced world, transition by transition against single environments."""

import functools

import gymnasium
import numpy as np
import pytest
from envs.vector.comparing import same
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import ruleward as rw
from ruleward._envs.lookahead import lookahead_wrapper
from ruleward._envs.vector import batch_step
from ruleward._envs.vector.copying import Twin
from ruleward._extract.tracing.python_step import PythonStep

COPIES = 5


class Walk(gymnasium.Env):
    """Starts at random. Its numbers are eighths, so both sides must agree to the last bit."""

    observation_space = spaces.Box(-9, 9, (1,), np.float32)
    action_space = spaces.Discrete(3, start=-1)

    def __init__(self):
        self.x = 0.0

    def seen(self):
        return np.array([self.x], np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.integers(-8, 9) / 8
        return self.seen(), {}

    def step(self, action):
        self.x += self.push(action)
        return self.seen(), self.x, self.x > 1.5, self.x < -1.5, {}

    def push(self, action):
        return action / 2


class Glide(Walk):
    observation_space = spaces.Dict(
        {"at": spaces.Box(-9, 9, (1,), np.float64), "side": spaces.Discrete(2)}
    )
    action_space = spaces.Box(-1, 1, (2,), np.float32)

    def seen(self):
        return {"at": np.array([self.x]), "side": 1 if self.x > 0 else 0}

    def push(self, action):
        return float(action[0]) - float(action[1]) / 2


def labels(obs):
    x = obs["at"][0] if isinstance(obs, dict) else obs[0]
    found = set()
    if x > 0.6:
        found.add("right")
    if x < -0.6:
        found.add("left")
    return found


TASK = {"label_fn": labels, "task": "F(right & F left)", "rules": "G(left -> X !left)"}
CASES = {
    "bare": (Walk, {}),
    "terminate": (Walk, {**TASK, "terminate": True, "world_reward": 0.5, "obs_type": "box"}),
    "clock": (Walk, {**TASK, "task": {"r": "F right", "l": "F left"}, "clock": True}),
    "box actions": (
        Glide,
        {
            "label_fn": labels,
            "rules": ["G !left", "G(right -> X !right)"],
            "penalty": 2,
            "cost": {"right": 3},
            "obs_type": "dict",
        },
    ),
}


class Following(gymnasium.Wrapper):
    """Starts with the task that the compiled copy has drawn."""

    def __init__(self, env, ours, copy):
        super().__init__(env)
        self.ours = ours
        self.copy = copy
        self.unwrapped.np_random = np.random.default_rng()
        self.unwrapped.reset = self.start

    def start(self, *, seed=None, options=None):
        self.unwrapped.x = self.ours._world.obs[0, self.copy]
        return self.unwrapped.seen(), {}

    def reset(self, *, seed=None, options=None):
        if self.ours.binding.spec.task_names:
            options = {"task": int(self.ours._copies[batch_step.TASK, self.copy])}
        return self.env.reset(options=options)


@functools.cache
def compiled(name):
    kind, options = CASES[name]
    envs = rw.make_vec(kind(), COPIES, max_steps=6, **options)
    assert (envs.compiled, envs.why_not_compiled) == (True, None)
    return envs


def pair(name, mode):
    ours = compiled(name)
    ours.autoreset_mode = AutoresetMode(mode)  # Tracing again for each mode would be slow.
    kind, options = CASES[name]

    def single(copy):
        return Following(rw.make_env(kind(), max_steps=6, **options), ours, copy)

    makers = [functools.partial(single, copy) for copy in range(COPIES)]
    return ours, SyncVectorEnv(makers, autoreset_mode=mode)


def some_actions(envs, rng):
    if isinstance(envs.single_action_space, spaces.Discrete):
        return rng.integers(-1, 2, COPIES)
    return (rng.integers(-4, 5, (COPIES, 2)) / 4).astype(np.float32)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
@pytest.mark.parametrize("name", CASES)
def test_every_transition_is_that_of_single_environments(name, mode):
    ours, theirs = pair(name, mode)
    assert ours.observation_space == theirs.observation_space
    assert ours.action_space == theirs.action_space
    rng = np.random.default_rng(0)
    same(ours.reset(seed=0), theirs.reset())
    ends = np.zeros(2, int)
    for _ in range(80):
        actions = some_actions(ours, rng)
        found = ours.step(actions)
        same(found, theirs.step(actions))
        ends += found[2].sum(), found[3].sum()
        over = found[2] | found[3]
        if mode == "Disabled" and over.any():
            with pytest.raises(ResetNeeded):
                ours.step(actions)
            over[0] = True  # A running episode may be started again, too.
            same(*(envs.reset(options={"reset_mask": over.copy()}) for envs in (ours, theirs)))
    assert ends.min() > 0


def test_a_seed_repeats_a_run_and_copies_differ():
    envs = compiled("clock")
    envs.autoreset_mode = AutoresetMode.NEXT_STEP

    def run(seed):
        first = envs.reset(seed=seed)[0]
        return np.array([first, *(envs.step(np.ones(COPIES, int))[0] for _ in range(30))])

    assert np.array_equal(run(1), run(1))
    assert not np.array_equal(run(1), run(2))
    assert len({run(1)[:, copy].tobytes() for copy in range(COPIES)}) == COPIES
    assert len(np.unique(run(1)[..., 1])) > 1
    assert set(envs.reset(options={"task": "l"})[1]["task"]) == {"l"}


@pytest.mark.parametrize(
    "actions", [np.zeros((COPIES, 1)), np.zeros(COPIES), np.full((COPIES, 2), np.nan), "ab"]
)
def test_a_malformed_action_is_refused_before_any_copy_moves(actions):
    envs = compiled("box actions")
    before = envs.reset(seed=0)[0]["orig_at"]
    with pytest.raises(rw.RulewardError, match=r"finite numbers of the shape \(5, 2\)"):
        envs.step(actions)
    assert np.array_equal(envs.step(np.zeros((COPIES, 2)))[0]["orig_at"], before)


def test_the_worlds_own_reset_option_is_refused():
    with pytest.raises(rw.RulewardError, match="no reset option 'low'"):
        compiled("bare").reset(options={"low": 0})


class Talkative(Walk):
    def step(self, action):
        *step, info = super().step(action)
        if self.x > 1.5:
            info["won"] = 1.0
        return *step, info


class Masked(Walk):
    def action_masks(self):
        return np.array([self.x > 0, True, True])


def doubling(env):
    return gymnasium.wrappers.TransformReward(env, lambda reward: 2 * reward)


@pytest.mark.parametrize(
    ("world", "options", "reason"),
    [
        (Talkative, {}, "'won'"),
        (Masked, {}, "action_masks"),
        (Glide, {**TASK, "obs_type": "box"}, "obs_type='box'"),
        (Walk, {**TASK, "counterfactual": True}, "counterfactual"),
        (Walk, {**TASK, "task": rw.Buchi.from_formula("G F left")}, "never-ending"),
        (lambda: doubling(rw.make_env(Walk(), **TASK)), {}, "TransformReward"),
        (lambda: "CartPole-v1", {"world_args": {"render_mode": "rgb_array"}}, "render_mode"),
    ],
)
def test_it_says_what_it_cannot_reproduce(world, options, reason):
    envs = rw.make_vec(world(), 2, **options)
    assert (envs.compiled, isinstance(envs, SyncVectorEnv)) == (False, True)
    assert reason in envs.why_not_compiled


class Stumble(Walk):
    """Goes on with chance 0.3, any number of times. A trace covers only the first few."""

    observation_space = spaces.Box(-1, np.inf, (1,), np.float32)

    def step(self, action):
        self.x = 0.0
        chance = self.np_random.random()
        while chance < 0.3:
            chance /= 0.3
            self.x += 1
        return self.seen(), self.x, False, False, {}


def test_a_step_that_the_trace_leaves_out_keeps_its_probability(monkeypatch):
    envs = rw.make_vec(Stumble(), 4000, rules="G(obs[0] < 2.5)")
    taken = []
    take = PythonStep.take
    monkeypatch.setattr(PythonStep, "take", lambda *given: taken.append(1) or take(*given))
    envs.reset(seed=0)
    obs, rewards, _, _, info = envs.step(np.zeros(4000, int))
    assert len(taken) > 50
    assert np.array_equal(obs[:, 0], rewards)
    assert np.array_equal(info["constraint"]["step"]["violation"], rewards >= 3)
    assert np.mean(rewards >= 3) == pytest.approx(0.3**3, abs=0.008)


class Brittle(Walk):
    action_space = spaces.Box(-1, 1, (1,), np.float32)

    def push(self, action):
        if self.x == 0.125 and action[0] == 1:
            raise ValueError("It broke.")
        return 0.0


def test_the_worlds_own_error_is_raised():
    envs = rw.make_vec(Brittle(), 200)
    assert envs.compiled, envs.why_not_compiled
    envs.reset(seed=0)
    with pytest.raises(ValueError, match="It broke"):
        envs.step(np.ones((200, 1)))
    with pytest.raises(ResetNeeded):
        envs.step(np.zeros((200, 1)))


SETTINGS = {"wind": 0.0}


class Windy(Walk):
    def push(self, action):
        return action / 2 + SETTINGS["wind"]


def test_a_change_that_plain_copies_would_see_is_noticed(monkeypatch):
    world = Windy()
    envs = rw.make_vec(world, 2)
    before = envs.reset(seed=0)[0]
    world.push = None  # The copies were made before this.
    assert np.array_equal(envs.step([0, 0])[0], before)
    monkeypatch.setitem(SETTINGS, "wind", 1.0)
    with pytest.raises(rw.RulewardError, match="SETTINGS"):
        envs.step([0, 0])


CARTPOLE = {"rules": "G(abs(x) < 2.4 & abs(angle) < 0.2)", "variables": {"x": 0, "angle": 2}}


def test_cartpole_moves_and_breaks_its_rule_as_a_single_one_does():
    envs = rw.make_vec("CartPole-v1", 3, autoreset_mode="Disabled", **CARTPOLE)
    assert envs.compiled, envs.why_not_compiled
    obs, _ = envs.reset(seed=0)
    single = rw.make_env("CartPole-v1", **CARTPOLE)
    single.reset()
    single.unwrapped.state = obs[1, :4].astype(float)
    ended = [False]
    violations = 0
    while not np.any(ended):
        obs, rewards, ended, _, info = envs.step([1, 1, 1])
        seen, reward, terminated, _, own = single.step(1)
        assert obs[1] == pytest.approx(seen, abs=1e-5)
        assert (rewards[1], ended[1], info["labels"][1]) == (reward, terminated, own["labels"])
        assert info["violated_rules"][1] == own["violated_rules"]
        violations += info["constraint"]["step"]["violation"].sum()
    assert violations > 0


def test_each_copy_keeps_a_look_ahead_shield_with_draws_of_its_own(monkeypatch):
    searches = []
    find = lookahead_wrapper.found_backups
    monkeypatch.setattr(
        lookahead_wrapper, "found_backups", lambda *given: searches.append(1) or find(*given)
    )
    options = {"rules": "G !pit", "max_steps": 8, "max_risk": 0, "shield": "lookahead"}
    envs = rw.make_vec("bridge", 3, world_args={"slip": 0}, **options)
    assert (envs.compiled, len(searches)) == (False, 1)
    assert "look-ahead" in envs.why_not_compiled
    twins = [Twin(envs.envs[0]).env for _ in range(2)]
    assert len({each.imagination._source.random() for each in twins}) == 2
    envs.reset(seed=0)
    rng = np.random.default_rng(0)
    replaced = np.zeros(3)
    for _ in range(60):
        info = envs.step(rng.integers(4, size=3))[4]
        assert not info["constraint"]["step"]["violation"].any()
        replaced += info["shield"]["replaced"]
    assert replaced.all()


class Wave(Walk):
    observation_space = spaces.Box(-1, 1, (2,), np.float64)
    action_space = spaces.Box(-np.inf, np.inf, (1,), np.float64)

    def seen(self):
        return np.array([np.sin(self.x), np.cos(self.x)])

    def step(self, action):
        self.x = float(action[0])
        return self.seen(), 0.0, False, False, {}


def test_sines_and_cosines_are_numpys_at_every_size():
    rng = np.random.default_rng(0)
    sizes = 10 ** rng.uniform(-12, 8, 20_000)
    near_zeros = np.pi / 2 * rng.integers(1000, size=1000)
    angles = np.concatenate([sizes, -sizes, near_zeros, [0, 3e9, -1e17, 1e300]])
    envs = rw.make_vec(Wave(), len(angles))
    assert envs.compiled, envs.why_not_compiled
    envs.reset(seed=0)
    obs = envs.step(angles[:, None])[0]
    expected = np.column_stack([np.sin(angles), np.cos(angles)])
    np.testing.assert_allclose(obs, expected, rtol=1e-15, atol=1e-24)
