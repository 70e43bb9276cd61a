"""Fixing what ``reset`` draws, while the steps that follow stay random."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from typing import Any

import numpy as np

from ruleward import _arguments
from ruleward._errors import InputError
from ruleward._extract.gym.adapting import Env
from ruleward._extract.gym.conventions import reset_env
from ruleward._extract.objects.chance import DEFAULT_RNG, GLOBALS
from ruleward._extract.objects.snapshot import Snapshot
from ruleward._extract.objects.walking import generators_among
from ruleward._limits import limits
from ruleward._mdp.layouts import seeds_in_words

_LAYOUT_STREAM = 0x1A7  # It sets the draw of a layout apart from all else that a seed seeds.


def checked_seeds(seed: Any) -> tuple[int, ...]:
    """Return the seeds that a user has given: none, one, or a set of them in their order."""
    if seed is None:
        return ()
    if not is_a_set(seed):
        return (_arguments.integer("seed", seed, 0, 2**128),)
    given = list(islice(seed, limits.explored_states + 1))
    if len(given) > limits.explored_states:
        raise limits.error("explored_states", "There are too many seeds", "Give fewer")
    seeds = tuple(_arguments.integer("Each seed", each, 0, 2**128) for each in given)
    if not seeds:
        raise InputError("seed must hold at least one seed, as range(100) does.")
    repeated, count = Counter(seeds).most_common(1)[0]
    if count > 1:
        raise InputError(f"seed holds {repeated} more than once. Give each layout once.")
    return seeds


def is_a_set(seed: Any) -> bool:
    """Return whether a user's `seed` is a set of layouts, even if of only one."""
    if isinstance(seed, np.ndarray):
        return seed.ndim > 0
    return isinstance(seed, Iterable) and not isinstance(seed, str | bytes | Mapping)


def drawn_layout(seeds: tuple[int, ...], later: int, wanted: Any) -> int:
    """Return the seed that is `wanted`, or else one drawn for the episode that `later` seeds."""
    if wanted is None:
        return seeds[DEFAULT_RNG([later, _LAYOUT_STREAM]).integers(len(seeds))]
    layout = _arguments.integer('options["layout"]', wanted, 0, 2**128)
    if layout not in seeds:
        raise InputError(f"There is no layout {layout}. This world has {seeds_in_words(seeds)}.")
    return layout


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
