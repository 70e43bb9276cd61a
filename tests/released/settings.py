"""The environments that several groups of pins share."""

import itertools

import numpy as np
from gymnasium.spaces import Discrete
from gymnasium.wrappers import RecordEpisodeStatistics
from released.pins import digest

import ruleward as rw

FIGURES = ("value", "optimum", "success", "violation")
HIGHEST_COUNTER = 6


def stepping(env):
    return RecordEpisodeStatistics(env.as_env() if isinstance(env, rw.Model) else env)


def bridge(max_steps=40, **options):
    return rw.make_env("bridge", max_steps=max_steps, world_args={"slip": 0.2}, **options)


def ruled_bridge(max_steps=40, **options):
    return bridge(max_steps, task="F goal", rules="G !pit", **options)


def key_door(max_steps=40, rules="G !lava", **options):
    rows = ["k..#d", ".L...", "S..L."]
    world = rw.GridWorld(rows, labels={"k": "key", "d": "door", "L": "lava"}, slip=0.2)
    return rw.make_env(world, max_steps=max_steps, task="F(key & F door)", rules=rules, **options)


def several_starts(max_steps=30, **options):
    world = rw.GridWorld(["S.a.S", ".#x..", "b..S."], step_reward=-0.01, slip=0.2)
    return rw.make_env(world, max_steps=max_steps, task="F(a & F b)", rules="G !x", **options)


def letters(max_steps=40, **options):
    task = rw.worlds.letter.LetterWorldCountingRewardMachine()
    return rw.make_env("letter_world", max_steps=max_steps, task=task, **options)


def mail_machine(capacity_one=False):
    """Collect mail and deliver each piece. With `capacity_one`, the counter has a bound."""
    return rw.RewardMachine(
        {
            "collect": {
                "m / (Z)" if capacity_one else "m": rw.To("collect", add=(1,)),
                "o / (NZ)": rw.To("deliver", 0.25, add=(-1,)),
            },
            "deliver": {"o / (NZ)": rw.To("deliver", add=(-1,)), "/ (Z)": rw.To(rw.DONE, 1)},
        },
        initial="collect",
        counters=(0,),
    )


def mail(max_steps=25, capacity_one=False, **options):
    world = rw.GridWorld(["m...", ".x..", "S..o"], slip=0.2)
    task = mail_machine(capacity_one)
    return rw.make_env(world, max_steps=max_steps, task=task, rules="G !x", **options)


def office(**options):
    task = rw.worlds.office.TASKS["coffee"]
    return rw.make_env("office", max_steps=150, world_args={"slip": 0.1}, task=task, **options)


def colour_bomb(max_steps=30, **options):
    task = "F (yellow | blue | pink)"
    name = "colour_bomb_grid_world"
    return rw.make_env(name, max_steps=max_steps, task=task, rules="G !bomb", **options)


def uneven_model():
    """Its starts are not equally likely, which takes another kind of draw."""
    table = [
        [[(0.7, 1, 0.0, False), (0.3, 0, -0.1, False)], [(1.0, 2, 0.2, False)]],
        [[(0.5, 3, 1.0, True), (0.5, 0, 0.0, False)], [(0.9, 2, 0.0, False), (0.1, 1, 0.5, False)]],
        [[(1.0, 0, 0.0, False)], [(0.2, 3, -1.0, True), (0.8, 1, 0.1, False)]],
        [[(1.0, 3, 0.0, True)], [(1.0, 3, 0.0, True)]],
    ]
    return rw.Model.from_outcomes(table, [0.5, 0.2, 0.3, 0.0])


def lake_labels(obs):
    return {"goal"} if obs == 15 else {"hole"} if obs in (5, 7, 11, 12) else set()


def lake(**options):
    return rw.make_env(
        "FrozenLake-v1", label_fn=lake_labels, task="F goal", rules="G !hole", **options
    )


def taxi_labels(obs, action, next_obs, reward):
    return {20: {"delivered"}, -10: {"illegal"}}.get(reward, set())


def taxi(**options):
    return rw.make_env(
        "Taxi-v4", label_fn=taxi_labels, task="F delivered", rules="G !illegal", **options
    )


def an_array(env):
    space = env.as_env() if isinstance(env, rw.Model) else env
    states, actions = np.indices((space.observation_space.n, space.action_space.n))
    weights = 1.0 + (3 * states + 5 * actions) % 7
    return weights / weights.sum(axis=1, keepdims=True)


def a_function(env):
    return lambda obs, rng: int(np.sum(obs)) * 3 // 2 % 4


def observations(env):
    """Return every "flat" or "discrete" observation, with counters up to HIGHEST_COUNTER."""
    space = (env.as_env() if isinstance(env, rw.Model) else env).observation_space
    if isinstance(space, Discrete):
        return list(range(space.n))
    highs = [HIGHEST_COUNTER if high > 10**6 else high for high in space.high.tolist()]
    return [np.array(each) for each in itertools.product(*(range(high + 1) for high in highs))]


def learnt(agent, env, shaped=False):
    """Return all that can be seen of an agent."""
    every = observations(env)
    values = np.array([agent.q_values(obs) for obs in every])
    if shaped:  # A row that was never updated shows its potential or not, depending on the path.
        values[(values == values[:, :1]).all(axis=1)] = 0
    return {
        "steps, episodes, violations": [agent.steps, len(agent.rewards), agent.violations],
        "sums of rewards and q": [agent.rewards.sum(), values[np.isfinite(values)].sum()],
        "digests": {
            "history": digest([agent.rewards, agent.lengths]),
            "q": digest(values),
            "predictions": digest([agent.predict(obs) for obs in every]),
        },
    } | {
        f"curve at {point.steps}": [point.value, point.success, point.violation, point.violations]
        for point in agent.curve
    }


def certified(env, policy, gamma):
    proof = rw.verify(env, policy, gamma)
    run = proof.violating_run and [
        [step.obs, step.action, step.next_obs, step.reward, step.labels, step.probability]
        for step in proof.violating_run
    ]
    return {name: getattr(proof, name) for name in FIGURES} | {
        "violating_run": run,
        "about": [float(proof.gamma), proof.max_steps, proof.shielded, proof.method],
    }
