"""A memory that narrows the actions and pays is learnt alike on both paths, and rightly."""

from functools import partial

import numpy as np
import pytest
from specimens import stepped

import ruleward as rw
from ruleward._envs.attached import Attached
from ruleward._spec.memories.memory import Field, Memory, Role, Update

WALK, LEAP = 0, 1


class Breath(Memory):
    """A leap pays, but cannot follow another."""

    name = "breath"
    roles = Role.SHOWN | Role.PAYS | Role.NARROWS
    fields = (Field("winded", 2),)
    reads_action = True

    def start(self, labels):
        return (0,)

    def read(self, state, step):
        return Update((step.action,), pay=0.25 * step.action)

    def offers(self, state, action, option):
        return not (state[0] and action == LEAP)


def track(path):
    """A leap goes two cells or one, so each cell is met both winded and not."""
    moves = {WALK: [1, 1], LEAP: [1, 2]}
    table = [
        [[(0.5, min(cell + far, 6), 0.0, False) for far in moves[action]] for action in moves]
        for cell in range(7)
    ]
    world = path(rw.make_env(rw.Model.from_outcomes(table, labels={"goal": [6]}), max_steps=20))
    return Attached(rw.CrossProduct(world, "F goal"), Breath())


@pytest.mark.parametrize(
    "learner", [rw.q_learning, rw.model_based, partial(rw.hierarchical, initial_q=2)]
)
def test_each_configuration_has_its_own_actions(learner):
    env = track(lambda world: world)
    compiled = learner(env, steps=3000, seed=0)
    real = learner(track(stepped), steps=3000, seed=0)
    assert (compiled.compiled, real.compiled) == (True, False)
    assert np.array_equal(compiled.rewards, real.rewards)
    for agent in (compiled, real):
        assert rw.verify(env, agent, 0.9).value.low > rw.solve(env, 0.9).value.low - 0.05
