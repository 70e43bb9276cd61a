"""Gymnasium's tabular worlds draw a number on every step, even one with a single outcome."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.envs.toy_text import CliffWalkingEnv, FrozenLakeEnv, TaxiEnv

from ruleward._extract.gym.adapting import Env, behaves_as, innermost, wrappers_of
from ruleward._extract.gym.labelled import changes_nothing


def certainty_of(env: Env) -> Callable[[Any, Any], bool] | None:
    """Return what tells if an action in the world's state now has one outcome, where we know."""
    if not all(map(changes_nothing, wrappers_of(env))):
        return None
    world = innermost(env)
    if any(behaves_as(world, kind) for kind in (CliffWalkingEnv, FrozenLakeEnv, TaxiEnv)):
        return _certain_in_table
    return None


def undo_draw(world: Any) -> None:
    """Take the world's own draw back. Any other, such as a label function's, then still shows."""
    bits = world.np_random.bit_generator
    if type(bits) is np.random.PCG64:
        bits.advance(-1)


def _certain_in_table(world: Any, action: Any) -> bool:
    return len(world.P[world.s][action]) == 1
