"""MuJoCo's state lies in C, and is put back in place. These tests need gymnasium[mujoco]."""

import gymnasium
import numpy as np
import pytest

from ruleward._extract.objects.snapshot import Snapshot

pytest.importorskip("mujoco")


def observations(world):
    return [world.step(np.full(world.action_space.shape, 0.3))[0] for _ in range(20)]


@pytest.mark.parametrize("name", ["InvertedPendulum-v5", "Ant-v5"])
def test_a_restored_world_repeats_its_steps_exactly(name):
    world = gymnasium.make(name).unwrapped
    world.reset(seed=0)
    observations(world)
    positions = world.data.qpos  # A view, which must go on showing the real state.
    model = world.model.__getstate__()
    snapshot = Snapshot([world.model, world.data])
    expected = observations(world)
    world.model.body_mass[1] *= 2
    world.model.opt.timestep *= 2
    world.model.opt.gravity[2] = -1
    snapshot.restore()
    assert world.model.__getstate__() == model
    assert np.array_equal(observations(world), expected)
    assert np.array_equal(positions, world.data.qpos)
