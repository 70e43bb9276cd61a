"""MultiDiscrete and MultiBinary actions, against the same world with its actions numbered."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Discrete, MultiBinary, MultiDiscrete
from typer.testing import CliRunner

import ruleward as rw
from ruleward._experiments.cli.commands import app

SPACES = {
    "plain": MultiDiscrete([2, 3]),
    "start": MultiDiscrete([3, 2], start=[-1, 2]),
    "matrix": MultiDiscrete([[2, 1], [2, 2]], np.int32, start=[[0, 5], [-1, 0]]),
    "bits": MultiBinary(3),
    "bit matrix": MultiBinary([2, 2]),
}
every_space = pytest.mark.parametrize("space", SPACES.values(), ids=SPACES)
PIT, GOAL = 4, 3
SETTING = {"task": "F goal", "rules": "G !pit", "max_steps": 8}


def ranges(space):
    if isinstance(space, MultiBinary):
        return [range(2)] * int(np.prod(space.shape))
    return [range(a, a + n) for a, n in zip(space.start.flat, space.nvec.flat, strict=True)]


def listed(space):
    return list(itertools.product(*ranges(space)))


def offered_by(mask, space):
    """The joint actions that MaskablePPO could draw under `mask`."""
    entries = iter(mask)
    sides = [[value for value in side if next(entries)] for side in ranges(space)]
    assert next(entries, None) is None
    return set(itertools.product(*sides))


class Bridge(gym.Env):
    """Each joint action has its own chance to advance, and in each cell two lead to the pit."""

    observation_space = Discrete(5)

    def __init__(self, space, numbered=False):
        self.joint = listed(space)
        self.numbered = numbered
        self.action_space = Discrete(len(self.joint)) if numbered else space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = 0
        return self.cell, {}

    def step(self, action):
        n = len(self.joint)
        index = int(action) if self.numbered else self.joint.index(tuple(np.ravel(action)))
        if index == n - 1 - self.cell:
            self.cell = PIT
        elif index == self.cell:
            self.cell = PIT if self.np_random.random() < 0.1 else self.cell + 1
        elif self.np_random.random() < index / n:
            self.cell += 1
        return self.cell, -index / 10, self.cell >= GOAL, False, {}


def labels(obs):
    return {GOAL: {"goal"}, PIT: {"pit"}}.get(int(obs), set())


def made(world, **options):
    return rw.make_env(world, label_fn=labels, explore=True, **(SETTING | options))


def twins(space, **options):
    return made(Bridge(space), **options), made(Bridge(space, numbered=True), **options)


def figures(found):
    return pytest.approx([float(found.value), float(found.success), float(found.violation)])


@pytest.mark.parametrize(("name", "max_risk"), [*((name, 0) for name in SPACES), ("start", 0.15)])
def test_plans_are_those_of_the_numbered_world(name, max_risk):
    space = SPACES[name]
    env, twin = twins(space, max_risk=max_risk)
    plan, known = rw.solve(env, 0.9), rw.solve(twin, 0.9)
    found = rw.verify(env, plan, 0.9)
    assert [float(found.value), float(found.success), float(found.violation)] == figures(
        rw.verify(twin, known, 0.9)
    )
    obs, _ = env.reset(seed=0)
    action = plan.predict(obs)
    assert action in space
    assert tuple(action.flat) == listed(space)[known.predict(obs)]


@every_space
def test_masks_offer_only_what_the_shield_allows(space, tmp_path):
    env, twin = twins(space, max_risk=0)
    env.standalone().save(tmp_path / "shield")
    alone = rw.load_shield(tmp_path / "shield")
    assert alone.action_space == space
    joint = listed(space)
    for seed, asked in enumerate(joint):
        _, info = env.reset(seed=seed)
        assert info["shield"]["action"] not in space
        twin.reset(seed=seed)
        alone.reset(0)
        allowed = {joint[index] for index in np.flatnonzero(twin.action_masks())}
        assert set() < offered_by(env.action_masks(), space) < allowed
        assert np.array_equal(alone.action_masks(), env.action_masks())
        action = np.reshape(asked, space.shape)
        report = env.step(action)[4]["shield"]
        assert report["replaced"] == (asked not in allowed)
        assert tuple(report["action"].flat) == joint[twin.step(seed)[4]["shield"]["action"]]
        assert np.array_equal(alone.filter(action), report["action"])


@pytest.mark.parametrize("bad", [1, [0], [0, 3], [-1, 0], [0.5, 0], [[0], 1], None, [np.nan, 0]])
def test_an_action_outside_the_space_is_refused(bad):
    env = made(Bridge(SPACES["plain"]), max_risk=0)
    env.reset(seed=0)
    with pytest.raises(rw.RulewardError, match="must be in MultiDiscrete"):
        env.step(bad)


@pytest.mark.parametrize("learner", ["q_learning", "hierarchical", "model_based"])
@pytest.mark.parametrize("explore", [True, False])
def test_learners_use_the_joint_set(learner, explore, tmp_path):
    space = SPACES["start"]
    options = SETTING | {"label_fn": labels, "explore": explore}
    if explore:
        options["max_risk"] = 0
    env = rw.make_env(Bridge(space), **options)
    twin = rw.make_env(Bridge(space, numbered=True), **options)
    agent, known = (getattr(rw, learner)(e, steps=400, gamma=0.9, seed=0) for e in (env, twin))
    agent.save(tmp_path / "agent")
    loaded = rw.load_agent(tmp_path / "agent")
    obs, _ = env.reset(seed=0)
    assert np.array_equal(loaded.q_values(obs), known.q_values(obs))
    assert tuple(loaded.predict(obs)) == listed(space)[known.predict(obs)]
    sample = rw.sampled_check(env, loaded, 0.9, n_episodes=20, seed=0)
    assert str(sample) == str(rw.sampled_check(twin, known, 0.9, n_episodes=20, seed=0))


def test_an_agent_refuses_another_space_of_its_size():
    agent = rw.q_learning(made(Bridge(MultiDiscrete([2, 3]))), steps=10, gamma=0.9, seed=0)
    for other in Bridge(MultiDiscrete([3, 2])), Bridge(MultiDiscrete([2, 3]), numbered=True):
        with pytest.raises(rw.RulewardError, match="was made for"):
            rw.verify(made(other), agent, 0.9)


def test_functions_arrays_and_costs():
    space = SPACES["start"]
    env = made(Bridge(space), cost=lambda obs, action, after: float(action[0] + 1))
    twin = made(Bridge(space, True), cost=lambda obs, action, after: float(action // 2))
    found = rw.verify(env, lambda obs, rng: [0, 3], 0.9)
    known = rw.verify(twin, lambda obs, rng: 3, 0.9)
    assert float(found.cost) == pytest.approx(float(known.cost))
    assert float(found.violation) == pytest.approx(float(known.violation))
    assert float(found.violation) > 0.5
    assert found.violating_run[0].action.tolist() == [0, 3]
    chances = np.tile(np.arange(6) / 15, (5, 1))
    values = [
        float(rw.verify(rw.Explored(Bridge(space, numbered)), chances, 0.9).value)
        for numbered in (False, True)
    ]
    assert values[0] == pytest.approx(values[1])


class Masked(Bridge):
    """The last dimension must have its least value."""

    def __init__(self, space, mask):
        super().__init__(space)
        self.mask = mask

    def action_masks(self):
        return self.mask


def bits(*values):
    return np.array(values, np.int8)


@pytest.mark.parametrize(
    ("space", "mask"),
    [
        (SPACES["start"], [True, True, True, True, False]),
        (SPACES["start"], (bits(1, 1, 1), bits(1, 0))),
        (SPACES["matrix"], ((bits(1, 1), bits(1)), (bits(1, 1), bits(1, 0)))),
        (SPACES["bits"], bits(1, 1, 1, 1, 1, 0)),
        (SPACES["bits"], bits(2, 2, 0)),
    ],
)
def test_a_worlds_own_masks(space, mask):
    model = rw.Model.from_env(rw.Explored(Masked(space, mask))).as_env()
    model.reset(seed=0)
    even = np.arange(len(listed(space))) % 2 == 0
    assert np.array_equal(model.action_masks(), even)
    plain = rw.make_vec(Masked(space, mask), 2, max_steps=5)
    plain.reset(seed=0)
    assert offered_by(plain.action_masks()[1], space) == set(listed(space)[::2])
    env = made(Masked(space, mask), max_risk=0)
    env.reset(seed=0)
    assert set() < offered_by(env.action_masks(), space) <= set(listed(space)[2::2])


def test_a_mask_of_no_known_form_is_refused():
    with pytest.raises(rw.RulewardError, match="must give 6 truth values"):
        rw.Explored(Masked(SPACES["bits"], np.ones(3, bool)))


def test_a_world_may_change_its_action_in_place():
    class Shifting(Bridge):
        def step(self, action):
            result = super().step(action)
            action -= 1
            return result

    space = SPACES["plain"]
    bare = [float(rw.solve(rw.Explored(kind(space)), 0.9).value) for kind in (Shifting, Bridge)]
    assert bare[0] == bare[1]
    env = made(Shifting(space), max_risk=0)
    assert float(rw.max_success(env)) == float(rw.max_success(made(Bridge(space), max_risk=0)))
    env.reset(seed=0)
    assert env.step([0, 1])[4]["shield"]["action"].tolist() == [0, 1]


@every_space
def test_a_compiled_vector(space):
    options = SETTING | {"label_fn": labels, "explore": True, "max_risk": 0}
    envs = rw.make_vec(Bridge(space), 4, **options)
    twin = rw.make_vec(Bridge(space, numbered=True), 4, **options)
    assert envs.compiled
    _, info = envs.reset(seed=0)
    assert info["shield"]["action"][0] not in space
    twin.reset(seed=0)
    joint = listed(space)
    for indices in np.random.default_rng(0).integers(len(joint), size=(20, 4)):
        for mask, known in zip(envs.action_masks(), twin.action_masks(), strict=True):
            assert set() < offered_by(mask, space) <= set(itertools.compress(joint, known))
        actions = np.array(joint)[indices].reshape(4, *space.shape)
        assert np.array_equal(envs.step(actions)[0], twin.step(indices)[0])
    with pytest.raises(rw.RulewardError, match="Each action must be in"):
        envs.step(actions + 9)


@pytest.mark.parametrize("name", ["start", "bit matrix"])
def test_the_look_ahead_shield(name):
    class Certain(Bridge):
        def step(self, action):
            index = self.joint.index(tuple(np.ravel(action)))
            self.cell = PIT if index in (0, 3) else self.cell + index % 2
            return self.cell, 0.0, self.cell >= GOAL, False, {}

    space = SPACES[name]
    env = rw.make_env(Certain(space), label_fn=labels, shield="lookahead", max_risk=0, **SETTING)
    joint = listed(space)
    for index, action in enumerate(joint):
        env.reset(seed=0)
        assert set() < offered_by(env.action_masks(), space) <= set(joint) - {joint[0], joint[3]}
        info = env.step(np.reshape(action, space.shape))[4]
        assert info["shield"]["replaced"] == (index in (0, 3))
        assert "pit" not in info["labels"]


def test_a_huge_space_is_refused_only_where_it_must_be_listed():
    world = Bridge(MultiBinary(1))
    world.action_space = MultiBinary(100)
    for listing in rw.Explored, lambda env: rw.q_learning(env, steps=1, gamma=0.9):
        with pytest.raises(rw.LimitError, match="65,536"):
            listing(world)
    rw.make_env(world, label_fn=labels, **SETTING).reset(seed=0)


@pytest.mark.parametrize("name", ["start", "bits"])
def test_maskable_ppo_is_never_overruled_and_is_verified_with_its_masks(name):
    contrib = pytest.importorskip("sb3_contrib")
    space = SPACES[name]
    options = SETTING | {"label_fn": labels, "explore": True, "max_risk": 0}
    envs = rw.sb3.make_vec(Bridge(space), 2, **options)
    replaced = []

    def note(local, _):
        replaced.extend(info["shield"]["replaced"] for info in local["infos"])
        return True

    model = contrib.MaskablePPO("MlpPolicy", envs, n_steps=32, batch_size=64, n_epochs=1, seed=0)
    model.learn(64, callback=note)
    assert len(replaced) == 64
    assert not any(replaced)

    env, twin = twins(space, max_risk=0)
    start = [side[0] for side in ranges(space)]
    chosen = {}
    for seed in range(30):
        obs, _ = env.reset(seed=seed)
        over = False
        while not over:
            action = model.predict(obs, action_masks=env.action_masks(), deterministic=True)[0]
            chosen[int(obs[0])] = listed(space).index(tuple(action + start))
            obs, _, ended, cut, _ = env.step(action + start)
            over = ended or cut
    known = rw.verify(twin, lambda obs, rng: chosen.get(int(obs[0]), 1), 0.9)
    assert float(rw.verify(env, model, 0.9).value) == pytest.approx(float(known.value))


def logs_of(world, n_episodes):
    rng = np.random.default_rng(0)
    episodes = []
    for seed in range(n_episodes):
        obs, _ = world.reset(seed=seed)
        steps = []
        while obs < GOAL:
            index = int(rng.integers(len(world.joint)))
            action = index if world.numbered else list(world.joint[index])
            after, reward, ended, _, _ = world.step(action)
            steps.append((obs, action, reward, after, ended))
            obs = after
        episodes.append(steps)
    return episodes


@pytest.mark.parametrize("kind", ["logs", "hull", "masked hull"])
def test_sets_of_worlds_keep_their_actions(kind):
    space = SPACES["start"]
    found = []
    for numbered, action in (False, [0, 2]), (True, 2):
        world = Bridge(space, numbered)
        if kind == "masked hull":
            mask = [1, 0, 1, 0, 1, 0] if numbered else [1, 1, 1, 1, 0]
            world.action_masks = lambda mask=mask: mask
        if kind == "logs":
            model = rw.Model.from_episodes(logs_of(world, 200), Discrete(5), world.action_space)
        else:
            model = rw.Model.hull([rw.Explored(world), rw.Explored(world)])
        env = rw.make_env(model, label_fn=labels, **SETTING)
        assert env.action_space == world.action_space
        risk = rw.verify(env, lambda obs, rng, action=action: action, 0.9).violation
        found.append((risk.low, risk.high))
    assert found[0] == pytest.approx(found[1])
    assert found[0][1] > 0


@pytest.mark.parametrize(
    "learner",
    [
        "steps = 500",
        'algorithm = "maskable_ppo"\nsteps = 16\nn_steps = 16\nbatch_size = 16\nn_epochs = 1',
    ],
    ids=["tabular", "deep"],
)
@pytest.mark.parametrize("shield", ["max_risk = 0", ""], ids=["shield", "none"])
def test_an_experiment_and_its_page(learner, shield, tmp_path, monkeypatch):
    if "ppo" in learner:
        pytest.importorskip("sb3_contrib")
    mask = bits(1, 1, 1), bits(1, 0)
    spec = gym.envs.registration.EnvSpec("Joint-v0", lambda: Masked(SPACES["start"], mask))
    monkeypatch.setitem(gym.registry, spec.id, spec)
    (tmp_path / "joint.toml").write_text(
        '[world]\nid = "Joint-v0"\nmax_steps = 8\nexplore = true\n'
        'labels = { goal = [3], pit = [4] }\n[task]\nformula = "F goal"\n'
        f'[safety]\nrules = "G !pit"\n{shield}\n[learner]\nseed = 0\n{learner}\n'
    )
    out = tmp_path / "out"
    done = CliRunner().invoke(
        app, ["run", str(tmp_path / "joint.toml"), "--out", str(out)], catch_exceptions=False
    )
    assert done.exit_code == 0, done.output
    assert "checked exactly" in done.output
    assert "MultiDiscrete" in (out / "report.html").read_text()
