"""Fixing what ``reset`` draws, while the steps that follow stay random."""

from collections.abc import Callable, Iterable
from typing import Any

import gymnasium
import numpy as np

from ruleward._extract.checks.snapshot import data_restorer
from ruleward._extract.explore.generators import DEFAULT_RNG, GLOBALS
from ruleward._extract.gym.adapting import Env
from ruleward._extract.gym.conventions import reset_env


def seeded_reset(
    env: Env, seed: int, held: Callable[[], Iterable[Any]], later: int | None, options: Any = None
) -> tuple[Any, dict[str, Any]]:
    """Reset with every generator at `seed`, and then let each go on as if it had not been used.

    Args:
        env: The environment.
        seed: The seed of the reset.
        held: Gives the generators and the spaces that the environment holds now.
        later: Seeds any generator that the reset makes, such as `np_random`. With None, they go
            on from the earlier `np_random`.
        options: For the reset.
    """
    stream = DEFAULT_RNG(env.np_random.integers(2**63) if later is None else later)
    before = _generators([*held(), *GLOBALS.values()])
    restorers = [restore for each in before.values() if (restore := data_restorer(each))]
    try:
        for generator in before.values():
            _seed(generator, seed)
        result = reset_env(env, seed=seed, options=options)
    finally:
        for restore in restorers:
            restore()
    for key, generator in _generators(held()).items():
        if key not in before:
            _seed(generator, int(stream.integers(2**32)))
    return result


def _generators(held: Iterable[Any]) -> dict[int, Any]:
    found = (each.np_random if isinstance(each, gymnasium.Space) else each for each in held)
    return {id(each): each for each in found}


def _seed(generator: Any, seed: int) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
    else:
        generator.seed(seed % 2**32)
