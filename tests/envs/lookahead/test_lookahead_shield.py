"""The look-ahead shield in worlds whose safe actions are known."""

import copy
import random
import threading
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

import ruleward as rw


class Line(gym.Env):
    """Stay, go left or go right. Its counter keeps it from ever repeating a state."""

    observation_space = Discrete(60)
    action_space = Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = (options or {}).get("x", 2)
        self.t = 0
        return self.x, {"labels": self.labels()}

    def labels(self):
        return {"pit"} if self.x == 0 else set()

    def move(self, action):
        return (0, -1, 1)[action]

    def step(self, action):
        self.t += 1
        self.x = min(max(self.x + self.move(action), 0), 59)
        return self.x, 0.0, False, False, {"labels": self.labels()}


def shielded(world, rules="G !pit", max_risk=0, **more):
    return rw.make_env(world, rules=rules, max_risk=max_risk, shield="lookahead", **more)


def stay(obs, rng):
    return 0


def masks_at(env, x):
    env.reset(seed=0, options={"x": x})
    return env.action_masks().tolist()


@pytest.mark.parametrize("more", [{}, {"max_steps": 9, "clock": True}, {"task": "F pit"}])
def test_only_the_step_into_the_pit_is_replaced(more):
    env = shielded(Line(), **more)
    assert env.risk.high == 0
    env.reset(seed=0)
    assert env.step(1)[4]["shield"] == {"replaced": False, "action": 1}
    assert env.action_masks().tolist() == [True, False, True]
    info = env.step(1)[4]
    assert info["shield"]["replaced"]
    assert not info["violated_rules"]


@pytest.mark.parametrize("name", ["LavaCrossingS9N2", "LavaGapS5", "DistShift1"])
def test_minigrid_loses_only_the_step_into_lava(name):
    pytest.importorskip("minigrid")
    world = gym.make(f"MiniGrid-{name}-v0")
    grid = world.unwrapped

    def labels(obs):
        cell = grid.grid.get(*grid.agent_pos)
        return {cell.type} if cell else set()

    env = shielded(world, "G !lava", label_fn=labels, obs_type="dict")
    rng = np.random.default_rng(0)
    faced = 0
    for seed in range(3):
        env.reset(seed=seed)
        for _ in range(25):
            ahead = grid.grid.get(*grid.front_pos)
            lava = ahead is not None and ahead.type == "lava"
            faced += lava
            assert env.action_masks().tolist() == [True, True, not lava, True, True, True, True]
            if env.step(rng.choice([0, 1, 2, 2, 2]))[2]:
                break
    assert faced


@pytest.mark.parametrize(
    "floods",
    [
        lambda t: t == 700,
        lambda t: t - 1 > 698.5,
        lambda t: t % 1000 == 700,
        lambda t: isinstance(t, int) and t >= 700,
        lambda t: np.array([t])[0] == 700,
        lambda t: t in {700, 701},
    ],
)
def test_a_counter_that_matters_late_is_not_taken_for_a_repeat(floods):
    class Tide(Line):
        def labels(self):
            return {"pit"} if self.x < 3 and floods(self.t) else set()

    for limit, allowed in (699, [True] * 3), (700, [True, False, True]):
        env = shielded(Tide(), max_steps=limit, backup=stay, propositions=["pit"])
        assert masks_at(env, 3) == allowed


def test_a_search_keeps_a_deadline_that_no_constant_action_does():
    class Rounds(Line):
        def labels(self):
            return {2: {"home"}, 4: {"well"}}.get(self.x, set())

    rules = ["G(home | X home | X X home | X X X home)", "G(well | X well | X X well | X X X well)"]
    env = shielded(Rounds(), rules)
    env.reset(seed=0)
    places = []
    for _ in range(12):
        assert not env.step(0)[4]["violated_rules"]
        places.append(env.unwrapped.x)
    assert places[-8:].count(2) == places[-8:].count(4) == 2


def test_the_backup_that_passed_is_followed():
    class Ridge(Line):
        def labels(self):
            return {"pit"} if self.t >= 4 and 0 < self.x < 5 else set()

    env = shielded(Ridge(), max_steps=6, backup=[lambda o, r: 1, lambda o, r: 2])
    for first, last in (1, 0), (2, 5):
        env.reset(seed=0)
        for action in first, first, 0, 0, 0:
            assert not env.step(action)[4]["violated_rules"]
        assert env.unwrapped.x == last


def test_a_box_action_is_moved_as_little_as_passes():
    class Slider(Line):
        observation_space = Box(-9, 9, (1,))
        action_space = Box(-1, 1, (1,))

        def reset(self, *, seed=None, options=None):
            self.x = 0.0
            return np.zeros(1, np.float32), {"labels": set()}

        def step(self, action):
            self.x += float(action[0])
            labels = {"pit"} if self.x > 0.3 else set()
            return np.array([self.x], np.float32), 0.0, False, False, {"labels": labels}

    env = shielded(Slider(), max_steps=5, backup=lambda obs, rng: np.zeros(1, np.float32))
    env.reset()
    assert 0.298 < env.step([1.0])[4]["shield"]["action"][0] <= 0.3
    assert not env.step([-0.5])[4]["shield"]["replaced"]
    assert not hasattr(env, "action_masks")


def test_hopeless_starts_and_misspelt_names_are_refused():
    class Slope(Line):
        def move(self, action):
            return -1 if self.x < 2 else super().move(action)

    env = shielded(Slope())
    assert masks_at(env, 2) == [True, False, True]
    for x, message in (1, "no safe way on"), (0, "already breaks"):
        with pytest.raises(rw.RulewardError, match=message):
            env.reset(options={"x": x})
        with pytest.raises(gym.error.ResetNeeded):
            env.step(0)
    with pytest.raises(rw.RulewardError, match="Did you mean 'pit'"):
        shielded(Line(), "G !pitt")


def test_a_real_step_that_differs_from_the_imagined_one_raises(tmp_path):
    log = str(tmp_path / "log")

    class Logged(Line):
        def step(self, action):
            with Path(log).open("a") as file:
                file.write(".")
                size = file.tell()
            return size % 60, *super().step(action)[1:]

    def play():
        env.reset()
        for _ in range(5):
            env.step(0)

    env = shielded(Logged(), max_steps=5, backup=stay)
    with pytest.raises(rw.NotExactError, match="differed from the one imagined"):
        play()


DRAWS = {
    "own": lambda world: world.np_random.random(),
    "numpy": lambda world: np.random.normal(0.5),
    "python": lambda world: random.random(),
    "unseeded": lambda world: np.random.default_rng().random(),
    "space": lambda world: world.action_space.sample() / 2,
}


def icy(draw):
    class Icy(Line):
        def labels(self):
            slips = self.x == 50 and draw(self) < 0.5
            return {"pit"} if slips or self.x == 0 else set()

    return Icy()


@pytest.mark.parametrize("source", DRAWS)
@pytest.mark.parametrize("max_risk", [0, 0.05])
def test_a_world_that_draws_only_far_away_is_not_taken_for_one_that_does_not(source, max_risk):
    env = shielded(icy(DRAWS[source]), max_risk=max_risk, max_steps=3, backup=lambda o, r: 2)
    assert env.risk.high == 0
    with pytest.warns(UserWarning, match="draw random numbers"):
        assert masks_at(env, 51) == [True, False, True]
    assert env.risk.high == pytest.approx(max_risk, rel=0.05)
    assert env.risk.high <= max_risk
    assert all(masks_at(env, 51) == [True, False, True] for _ in range(10))


def test_a_tabular_world_with_single_outcomes_has_no_chance():
    def holes(obs):
        return {"pit"} if obs in (5, 7, 11, 12) else set()

    env = shielded("FrozenLake-v1", world_args={"is_slippery": False}, label_fn=holes)
    env.reset(seed=0)
    env.step(2)
    assert env.action_masks().tolist() == [True, False, True, True]
    with pytest.raises(rw.RulewardError, match="least bound"):
        shielded("FrozenLake-v1", max_steps=5, label_fn=holes)


class Windy(Line):
    def move(self, action):
        self.gust = self.np_random.random(), random.random(), np.random.normal()
        return super().move(action)


def test_imagined_runs_neither_read_nor_move_the_real_generators():
    def gusts(env):
        random.seed(1)
        np.random.seed(1)
        env.reset(seed=1)
        return [(env.step(2), env.unwrapped.gust)[1] for _ in range(4)]

    imagined = threading.local()  # Nothing restores its attributes.
    imagined.gusts = []

    def backup(obs, rng):
        imagined.gusts.extend(getattr(world, "gust", ()))
        return 0

    world = Windy()
    env = shielded(world, max_risk=0.5, max_steps=4, backup=backup)
    real = gusts(env)
    assert real == gusts(Windy())
    # The backup is also asked once in each real state but the last.
    counts = [[imagined.gusts.count(number) for number in gust] for gust in real]
    assert counts == [[1, 1, 1]] * 3 + [[0, 0, 0]]


@pytest.mark.parametrize("error", [KeyboardInterrupt, RuntimeError])
def test_an_error_in_an_imagined_run_leaves_the_episode_as_it_was(error):
    class Fragile(Line):
        def __init__(self):
            self.seen = []

        def step(self, action):
            if self.x == 30:
                self.seen.append(self.x)
                self.broken = True
                raise error
            return super().step(action)

    env = shielded(Fragile(), max_steps=4, backup=stay)
    env.reset(seed=0, options={"x": 29})
    before = copy.deepcopy(vars(env.unwrapped))
    with pytest.raises(error):
        env.step(2)
    assert {**vars(env.unwrapped), "_np_random": 0} == {**before, "_np_random": 0}
    assert env.step(1)[0][0] == 28


def test_imagined_steps_are_not_drawn_or_recorded(capsys):
    class Shown(Line):
        def step(self, action):
            if self.render_mode == "human":
                print("frame")
            return super().step(action)

    world = Shown()
    world.render_mode = "human"
    recorder = gym.wrappers.RecordEpisodeStatistics(gym.wrappers.TimeLimit(world, 3))
    env = shielded(recorder)
    env.reset()
    assert [env.step(1)[3] for _ in range(3)] == [False, False, True]
    assert list(recorder.length_queue) == [3]
    assert capsys.readouterr().out == "frame\n" * 3


def test_a_world_that_cannot_be_saved_is_refused_by_its_variable():
    world = Line()
    world.script = (step for step in range(9))
    with pytest.raises(rw.NotExactError, match=r"'script' holds a generator.*saved\.$"):
        shielded(world)


def test_a_copy_imagines_its_own_world():
    env = shielded(Line(), max_steps=5)
    env.reset(options={"x": 9})
    twin = copy.deepcopy(env)
    assert masks_at(twin, 1) == [True, False, True]
    assert (twin.unwrapped.x, env.unwrapped.x) == (1, 9)


def test_no_table_goes_round_the_shield():
    grid = rw.GridWorld("S.L\n..G", labels={"L": "lava", "G": "goal"})
    arguments = {"task": "F goal", "rules": "G !lava", "max_steps": 8, "max_risk": 0}
    env = rw.make_env(grid, shield="lookahead", **arguments)
    with pytest.raises(rw.NotExactError, match=r"look-ahead.*sampled_check"):
        rw.verify(env, stay, 0.9)
    agent = rw.q_learning(env, steps=150, gamma=0.9, seed=0)
    assert agent.violations == 0
    envs = rw.make_vec(grid, 2, shield="lookahead", **arguments)
    envs.reset(seed=0)
    envs.step([1, 1])
    assert envs.step([1, 1])[4]["shield"]["replaced"].all()


def test_a_comparison_need_not_be_met_while_building():
    env = shielded(Line(), "G !(obs > 57)", max_steps=3, backup=stay)
    assert masks_at(env, 57) == [True, True, False]


def test_a_backup_with_a_memory_is_refused():
    calls = []

    def tiring(obs, rng):
        calls.append(obs)
        return 0 if len(calls) < 5 else 1

    with pytest.raises(rw.RulewardError, match="has a memory"):
        shielded(Line(), max_steps=4, backup=tiring)


def test_what_cannot_go_with_it_is_refused_by_name():
    forever = rw.Buchi.from_formula("G F pit")
    with pytest.raises(rw.RulewardError, match="never-ending"):
        shielded(Line(), task=forever)
    with pytest.raises(rw.RulewardError, match="explore"):
        shielded(Line(), explore=True)
    with pytest.raises(rw.RulewardError, match="backup would have no effect"):
        rw.make_env(Line(), rules="G !pit", backup=stay)
