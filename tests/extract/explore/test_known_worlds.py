"""Exploring other people's environments gives the answers that are known for them."""

import random

import gymnasium as gym
import minigrid.wrappers
import numpy as np
import pytest

import ruleward as rw


class Untabled(gym.Env):
    """Steps a toy-text world, and has no table of its own."""

    def __init__(self, name, **options):
        self.inner = gym.make(name, **options).unwrapped
        self.observation_space, self.action_space = (
            self.inner.observation_space,
            self.inner.action_space,
        )

    def reset(self, *, seed=None, options=None):
        return self.inner.reset(seed=seed)[0], {}

    def step(self, action):
        return *self.inner.step(action)[:4], {}


def table_s_value(world, gamma):
    """Run value iteration on the world's own table."""
    rows = [(s, a, *each) for s in world.P for a in world.P[s] for each in world.P[s][a]]
    state, action, chance, after, reward, ended = map(np.array, zip(*rows, strict=True))
    values = np.zeros(len(world.P))
    for _ in range(400):
        q = np.zeros((len(values), world.action_space.n))
        np.add.at(q, (state, action), chance * (reward + gamma * values[after] * ~ended))
        values = q.max(axis=1)
    return world.initial_state_distrib @ values


TAXI = next(name for name in gym.registry if name.startswith("Taxi"))


@pytest.mark.parametrize(
    "name", ["FrozenLake-v1", "CliffWalking-v1", "CliffWalkingSlippery-v1", TAXI]
)
def test_a_toy_text_world_has_its_table_s_value(name):
    world = Untabled(name)
    found = rw.solve(rw.Explored(world), 0.9).value
    assert float(found) == pytest.approx(table_s_value(world.inner, 0.9), abs=1e-5)


def test_taxi_s_fickle_passenger_changes_destination_three_times_in_ten():
    source = rw.Explored(Untabled(TAXI, fickle_passenger=True)).source(rewards=True)
    known = source.world
    first_choice, first, successor, probability = known.model.mdp

    def after(belief, action):
        found = {}
        for state, weight in belief.items():
            for at in range(*first[first_choice[state] + action :][:2]):
                found[successor[at]] = found.get(successor[at], 0) + weight * probability[at]
        return found

    # Observation 1 has the taxi and the passenger at the top left, bound for stop 1.
    starts = zip(*known.model.starts[:2], strict=True)
    belief = {state: 300 * chance for state, chance in starts if source.observe(state) == 1}
    destinations = np.zeros(4)
    for state, chance in after(after(belief, 4), 0).items():  # Pick up, and drive south.
        destinations[source.observe(state) % 4] += chance
    assert destinations == pytest.approx([0.1, 0.7, 0.1, 0.1])


def grid(name, wrapper, **options):
    world = wrapper(gym.make(name))

    def label_fn(obs):
        cell = world.unwrapped.grid.get(*world.unwrapped.agent_pos)
        return {cell.type} if cell else set()

    return rw.make_env(world, label_fn=label_fn, task="F goal", explore={"seed": 1}, **options)


def fewest_steps(name, actions):
    """Search the real environment for the goal, replaying each path from its reset."""
    world, paths, seen = gym.make(name).unwrapped, [()], set()
    world.gen_obs = dict
    for path in paths:
        world.reset(seed=1)
        reward, ended = ([(0, False)] + [world.step(each)[1:3] for each in path])[-1]
        if reward:
            return len(path)
        key = tuple(world.agent_pos), world.agent_dir, world.grid.encode().tobytes()
        if not ended and key not in seen:
            seen.add(key)
            paths += [(*path, each) for each in actions]
    raise AssertionError("There is no way to the goal.")


@pytest.mark.parametrize(
    ("name", "wrapper", "actions"),
    [
        ("MiniGrid-LavaCrossingS9N1-v0", minigrid.wrappers.ImgObsWrapper, (0, 1, 2)),
        ("MiniGrid-DoorKey-5x5-v0", minigrid.wrappers.FullyObsWrapper, (0, 1, 2, 3, 5)),
    ],
)
def test_minigrid_s_best_return_is_that_of_its_shortest_path(name, wrapper, actions):
    env = grid(name, wrapper, max_steps=50, obs_type="dict")
    certificate = rw.verify(env, lambda obs, rng: 0, gamma=0.9)
    assert float(certificate.success) == 0
    assert float(certificate.optimum) == pytest.approx(0.9 ** (fewest_steps(name, actions) - 1))


class Gambler(rw.KeyedEnv):
    """Stakes one of two coins, with a chance of 0.4, until it has none or four."""

    def get_state(self):
        return str(self.coins)

    def action_size(self):
        return 1

    def reset(self):
        self.coins = 2
        return self.get_state()

    def step(self, action):
        self.coins += 1 if random.random() < 0.4 else -1
        return rw.StepResult(self.get_state(), float(self.coins == 4), self.coins in (0, 4))


class AsynchronousGambler(Gambler):
    async def step(self, action):
        return super().step(action)


@pytest.mark.parametrize("kind", [Gambler, AsynchronousGambler])
def test_a_keyed_env_has_the_gambler_s_ruin_value(kind):
    assert float(rw.solve(rw.Explored(kind()), 1.0).value) == pytest.approx(4 / 13, abs=1e-5)
