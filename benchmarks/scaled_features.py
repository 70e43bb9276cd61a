"""Each feature as a piece of work of any size, for `scaling.py`.

A function here prepares its input for a size, and returns the work that is timed.
"""

import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import grids
import gymnasium as gym
import numpy as np
from learning_speed import letter_world

import ruleward as rw

GAMMA = grids.GAMMA
GOAL = {"task": "F goal", "rules": "G !pit"}
POLE = {"rules": "G(abs(x) < 2.4 & abs(angle) < 0.2)", "variables": {"x": 0, "angle": 2}}
EXPERIMENT = """
[world]
map = {rows}
labels = {{ G = "goal", P = "pit" }}
terminal = "GP"
slip = 0.05
max_steps = {max_steps}
[task]
formula = "F goal"
[safety]
rules = ["G !pit"]
{bound}
[learner]
steps = {steps}
seed = 0
"""
STUDY = """
world = {{ id = "bridge", slip = 0.2, max_steps = 100 }}
learner = {{ steps = 200_000 }}
sweep = {{ seeds = {} }}
"""

Work = Callable[[], object]


class Feature(NamedTuple):
    """A row of the table. At ten times the `usual` size, the job is `growth` times as large."""

    title: str
    prepare: Callable[[int], Work]
    usual: int
    unit: str
    growth: int = 10


def rows_of(cells: int) -> list[str]:
    """Return a square map with pits, and with a puddle on every 23rd free cell."""
    drawn = grids.random_cells(round(cells**0.5))
    free = np.flatnonzero(drawn == ".")
    drawn.flat[free[11::23]] = "w"
    return grids.text_of(drawn).split()


def field(cells: int, slip: float = 0.05, *, start_anywhere: bool = False) -> rw.GridWorld:
    rows = rows_of(cells)
    if start_anywhere:
        rows = [row.replace(".", "S") for row in rows]
    labels = {"G": "goal", "P": "pit", "w": "puddle"}
    return rw.GridWorld(rows, labels=labels, terminal="GP", slip=slip)


def limit_for(cells: int) -> int:
    """Return a time limit in which the far corner can be reached."""
    return 3 * round(cells**0.5)


def timed_env(cells: int, **options):
    return rw.make_env(field(cells), max_steps=limit_for(cells), **GOAL, **options)


def trained(env, steps: int) -> rw.Agent:
    return rw.q_learning(env, steps=steps, gamma=GAMMA, seed=0)


def train_and_verify(env, steps: int) -> None:
    rw.verify(env, trained(env, steps), GAMMA)


# Tasks and learners.


def grid(cells: int) -> Work:
    return lambda: train_and_verify(rw.make_env(field(cells), max_steps=100, **GOAL), 10 * cells)


def on_office(machine: rw.RewardMachine, steps: int) -> Work:
    env = rw.CrossProduct(rw.worlds.Office(slip=0.2), machine, max_steps=1_000)
    return lambda: train_and_verify(env, steps)


def machine_states(states: int) -> Work:
    after = [*range(1, states), rw.DONE]
    edges = {u: {"abcd"[u % 4]: rw.To(after[u], reward=1)} for u in range(states)}
    return on_office(rw.RewardMachine(edges), 1_000 * states)


def counter_range(count: int) -> Work:
    edges = {0: {"a / (NZ)": rw.To(0, reward=1, add=(-1,)), "b / (Z)": rw.To(rw.DONE, reward=1)}}
    return on_office(rw.RewardMachine(edges, counters=(count,)), 1_000 * count)


def several_tasks(count: int) -> Work:
    rng = np.random.default_rng(0)
    errands = ["F({} & F({} & F {}))".format(*rng.choice([*"abcd"], 3)) for _ in range(count)]
    tasks = {f"errand_{at}": errand for at, errand in enumerate(errands)}
    return lambda: train_and_verify(rw.make_env("office", task=tasks, max_steps=200), 1000 * count)


def never_ending(cells: int) -> Work:
    return lambda: rw.max_success(rw.make_env(field(cells), task="G F puddle"))


def training(steps: int) -> Work:
    return lambda: trained(letter_world(), steps)


def learner(name: str, cells: int, **options) -> Work:
    env = rw.make_env(field(cells), max_steps=100, **GOAL)
    return lambda: getattr(rw, name)(env, steps=50 * cells, gamma=GAMMA, seed=0, **options)


def sampled(episodes: int) -> Work:
    env = timed_env(1000)
    policy = rw.solve(rw.make_env(field(1000), **GOAL), GAMMA)
    return lambda: rw.sampled_check(env, policy, GAMMA, episodes, seed=0)


# Exact figures and shields.


def no_limit(cells: int) -> Work:
    return partial(both_optima, field(cells))


def both_optima(world, max_steps: int | None = None) -> None:
    env = rw.make_env(world, max_steps=max_steps, **GOAL)
    rw.max_success(env)
    rw.min_violation(env)


def frontier(cells: int) -> Work:
    return lambda: rw.frontier(timed_env(cells), GAMMA).points


def shield(kind: str, cells: int) -> Work:
    return lambda: timed_env(cells, max_risk=0.5, shield=kind)


def under_budget(cells: int) -> Work:
    env = timed_env(cells, max_risk=0.5)
    agent = trained(env, 100 * cells)
    return lambda: rw.verify(env, agent, GAMMA)


def each_rule(kind: str, cells: int) -> Work:
    bounds = {"G !pit": 0.5, "G !puddle": 0.6}
    options = {"task": "F goal", "rules": list(bounds), "max_risk": bounds, "shield": kind}
    return lambda: rw.make_env(field(cells), max_steps=limit_for(cells), **options)


def standalone(cells: int) -> Work:
    env = timed_env(cells, max_risk=0.5)

    def work() -> None:
        env.standalone().save("shield.npz")
        loaded = rw.load_shield("shield.npz")
        plant = field(cells)
        plant.reset(seed=0)
        for _ in range(10):
            loaded.reset(plant.reset()[0])
            while not loaded.over:
                loaded.observe(plant.step(loaded.filter(1))[0])

    return work


def lookahead(steps: int) -> Work:
    env = rw.make_env("CartPole-v1", max_risk=0, shield="lookahead", **POLE)
    return partial(play, env, steps)


def play(env, steps: int) -> None:
    env.reset(seed=0)
    for step in range(steps):
        _, _, terminated, truncated, _ = env.step(step // 3 % 2)
        if terminated or truncated:
            env.reset()


# Sets of worlds.


def hull_of(cells: int) -> rw.Model:
    return rw.Model.hull([field(cells, 0.02), field(cells, 0.1)])


def hull_with_limit(cells: int) -> Work:
    return lambda: both_optima(hull_of(cells), limit_for(cells))


def hull(cells: int) -> Work:
    return lambda: both_optima(hull_of(cells))


def hull_shield(cells: int) -> Work:
    return lambda: rw.make_env(hull_of(cells), max_steps=limit_for(cells), max_risk=0.7, **GOAL)


def intervals(cells: int) -> Work:
    drawn = grids.random_cells(round(cells**0.5))
    last = len(drawn) - 1
    moves = [(-1, 0), (0, 1), (1, 0), (0, -1)]

    def step(cell, action):
        for turn, chance in (0, (0.9, 0.98)), (1, (0.01, 0.05)), (3, (0.01, 0.05)):
            down, right = moves[(action + turn) % 4]
            to = min(max(cell[0] + down, 0), last), min(max(cell[1] + right, 0), last)
            yield chance, to, 0.0, drawn[to] in "GP"

    def labels(cell):
        return {"G": ["goal"], "P": ["pit"]}.get(drawn[cell], [])

    return lambda: both_optima(rw.Model.from_function((0, 0), 4, step, labels=labels))


def logs(steps: int) -> Work:
    cells = steps // 100
    plant = field(cells, start_anywhere=True)
    plant.reset(seed=0)
    episodes = []
    terminated = True
    for action in np.random.default_rng(0).integers(4, size=steps).tolist():
        if terminated:
            obs, _ = plant.reset()
            episodes.append([])
        next_obs, reward, terminated, _, _ = plant.step(action)
        episodes[-1].append((obs, action, reward, next_obs, terminated))
        obs = next_obs

    def work() -> None:
        spaces = plant.observation_space, plant.action_space
        model = rw.Model.from_episodes(episodes, *spaces, start=0, support=field(cells, 0.5))
        both_optima(model, 100)

    return work


# Worlds written in Python.


class Valves(gym.Env):
    """A tank of 10 levels, which two valves fill and drain. Each has `settings` settings."""

    observation_space = gym.spaces.Discrete(10)

    def __init__(self, settings: int) -> None:
        self.action_space = gym.spaces.MultiDiscrete([settings, settings])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level = 5
        return self.level, {}

    def step(self, action):
        flow = int(action[0]) % 3 - int(action[1]) % 3 + int(self.np_random.random() < 0.1)
        self.level = min(max(self.level + flow, 0), 9)
        return self.level, float(self.level == 7), False, False, {}


def joint_actions(count: int) -> Work:
    options = {"explore": True, "rules": "G(obs < 9)", "max_steps": 20, "max_risk": 0.1}
    return lambda: train_and_verify(rw.make_env(Valves(round(count**0.5)), **options), 10_000)


class Corridor(gym.Env):
    """A slippery corridor, in which `reset` puts a door at one of `doors` places."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, length: int, doors: int) -> None:
        self.length = length
        self.doors = doors
        self.observation_space = gym.spaces.MultiDiscrete([length, doors])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.door = int(self.np_random.integers(self.doors))
        self.at = 0
        return np.array([self.at, self.door]), {}

    def step(self, action):
        if self.np_random.random() < 0.9:
            self.at = min(max(self.at + 2 * int(action) - 1, 0), self.length - 1)
        left = self.at == self.length - 1 - self.door % 5
        return np.array([self.at, self.door]), float(left), left, False, {}


def exploring(states: int) -> Work:
    return lambda: rw.solve(rw.make_env(Corridor(states, 1), explore=True), GAMMA)


def layouts(count: int) -> Work:
    options = {"explore": {"seed": range(count)}, "rules": "G(obs[0] < 18)", "max_steps": 50}
    return lambda: train_and_verify(
        rw.make_env(Corridor(20, 10_000), max_risk=0.1, **options), 1000 * count
    )


def comparisons(count: int) -> Work:
    holes = [f"hypot(obs[0] - {at + 1}, obs[2]) > 0.1" for at in range(count)]
    return lambda: play(rw.make_env("CartPole-v1", rules=f"G({' & '.join(holes)})"), 2000)


def vector(world: str, copies: int, *, steps: int = 200, **options) -> Work:
    def work() -> None:
        envs = rw.make_vec(world, copies, **options)
        envs.reset(seed=0)
        for actions in np.random.default_rng(0).integers(2, size=(steps, copies), dtype=np.int8):
            envs.step(actions)

    return work


# Files and the command line.


def agent_file(cells: int) -> Work:
    agent = trained(timed_env(cells, max_risk=0.5), 100 * cells)

    def work() -> None:
        agent.save("agent.npz")
        rw.load_agent("agent.npz")

    return work


def model_file(cells: int) -> Work:
    def work() -> None:
        rw.export_drn(rw.make_env(field(cells), **GOAL), "product.drn")
        rw.Model.load("product.drn")

    return work


def command(*words: str) -> Work:
    line = [sys.executable, "-m", "ruleward", *words]
    return lambda: subprocess.run(line, check=True, stdout=subprocess.DEVNULL)


def run_command(bound: str, cells: int) -> Work:
    sizes = {"max_steps": limit_for(cells), "steps": 100 * cells}
    Path("map.toml").write_text(EXPERIMENT.format(rows=rows_of(cells), bound=bound, **sizes))
    return command("run", "map.toml")


def sweep_command(runs: int) -> Work:
    Path("study.toml").write_text(STUDY.format(runs))
    return command("sweep", "study.toml", "--out", f"study-{runs}", "--jobs", "1")


def explain_command(length: int) -> Work:
    formula = "goal"
    for at in range(length - 1):
        formula = f"{'abcd'[at % 4]} & X F({formula})"
    return command("explain", f"F({formula})")


TIMED = 32  # Ten times the cells also take about three times the steps.
BRIDGE = GOAL | {"max_risk": 0.1, "max_steps": 30}
FEATURES = {
    "grid": Feature("Build, train and verify", grid, 10_000, "cells"),
    "machine": Feature("The same, with a long task", machine_states, 50, "states"),
    "counter": Feature("The same, with a counter", counter_range, 50, "counts"),
    "tasks": Feature("The same, with several tasks", several_tasks, 10, "tasks"),
    "training": Feature("`q_learning`", training, 2_000_000, "steps"),
    "model_based": Feature("`model_based`", partial(learner, "model_based"), 300, "cells"),
    "hierarchical": Feature("`hierarchical`", partial(learner, "hierarchical"), 1000, "cells"),
    "lagrangian": Feature(
        "`lagrangian`", partial(learner, "lagrangian", max_risk=0.5), 1000, "cells"
    ),
    "sampled": Feature("`sampled_check`", sampled, 10_000, "episodes"),
    "no_limit": Feature("Best success and least risk", no_limit, 1000, "cells"),
    "never_ending": Feature("A never-ending task", never_ending, 1000, "cells"),
    "frontier": Feature("`frontier.points`", frontier, 1000, "cells", TIMED),
    "mask": Feature("A mask", partial(shield, "mask"), 1000, "cells", TIMED),
    "budget": Feature("A budget shield", partial(shield, "budget"), 1000, "cells", TIMED),
    "under_budget": Feature("`verify` under it", under_budget, 1000, "cells", TIMED),
    "agent_file": Feature("Save and load its agent", agent_file, 1000, "cells"),
    "standalone": Feature("Save, load and run it stand-alone", standalone, 1000, "cells"),
    "each_mask": Feature("A mask for two bounds", partial(each_rule, "mask"), 1000, "cells", TIMED),
    "each_budget": Feature(
        "A budget for two bounds", partial(each_rule, "budget"), 1000, "cells", TIMED
    ),
    "lookahead": Feature("The look-ahead shield", lookahead, 1000, "steps"),
    "hull_limit": Feature("A hull, with a time limit", hull_with_limit, 1000, "cells", TIMED),
    "hull": Feature("A hull, with none", hull, 1000, "cells"),
    "hull_shield": Feature("A hull's shield", hull_shield, 1000, "cells", TIMED),
    "intervals": Feature("Intervals, with no time limit", intervals, 300, "cells"),
    "logs": Feature("A set from logs", logs, 20_000, "steps"),
    "exploring": Feature("Explore and solve", exploring, 1000, "states"),
    "layouts": Feature("A set of layouts, shielded", layouts, 10, "seeds"),
    "joint": Feature("Joint actions, shielded", joint_actions, 100, "actions"),
    "comparisons": Feature("A rule of comparisons", comparisons, 4, "comparisons"),
    "vector": Feature("A model's vector", partial(vector, "bridge", **BRIDGE), 1000, "copies"),
    "traced": Feature("A traced vector", partial(vector, "CartPole-v1", **POLE), 1000, "copies"),
    "untraced": Feature("An untraceable vector", partial(vector, "Blackjack-v1"), 8, "copies"),
    "model_file": Feature("Export and load DRN", model_file, 3000, "cells"),
    "run": Feature("`ruleward run`", partial(run_command, ""), 1000, "cells", TIMED),
    "run_budget": Feature(
        "`ruleward run`, with a budget", partial(run_command, "max_risk = 0.5"), 300, "cells", TIMED
    ),
    "sweep": Feature("`ruleward sweep`", sweep_command, 3, "runs"),
    "explain": Feature("`ruleward explain`", explain_command, 3, "stages"),
}
