"""Fixing what ``reset`` draws, while the steps that follow stay random."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ruleward._extract.gym.adapting import Env
from ruleward._extract.gym.conventions import reset_env
from ruleward._extract.objects.chance import DEFAULT_RNG, GLOBALS
from ruleward._extract.objects.snapshot import Snapshot
from ruleward._extract.objects.walking import generators_among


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
    if later is None:
        later = int(env.np_random.integers(2**63))
    stream = DEFAULT_RNG(later)
    before = generators_among([*held(), *GLOBALS.values()])
    snapshot = Snapshot(before)
    try:
        for generator in before:
            _seed(generator, seed)
        result = reset_env(env, seed=seed, options=options)
    finally:
        snapshot.restore()
    for generator in generators_among(held()):
        if not any(generator is each for each in before):
            _seed(generator, int(stream.integers(2**32)))
    return result


def _seed(generator: Any, seed: int) -> None:
    """Seed a generator as its user would, changing only what a snapshot puts back."""
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = type(generator.bit_generator)(seed).state
    else:
        generator.seed(seed % 2**32)
