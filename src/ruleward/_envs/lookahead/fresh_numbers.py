"""Giving a world's generators fresh numbers, and seeing whether any is drawn from."""

import random
import sys
from collections.abc import Iterable
from typing import Any

import gymnasium
import numpy as np

from ruleward._errors import NotExactError
from ruleward._extract.gym.parts import leaves
from ruleward._extract.objects.chance import GLOBALS
from ruleward._extract.objects.object_kinds import kind_of
from ruleward._extract.objects.walking import generators_among, reseed


def generators_in(objects: Iterable[Any]) -> list[Any]:
    """Return the generators among `objects`, those of its spaces, and the global ones."""
    found = list(objects)
    for each in found.copy():
        if isinstance(each, gymnasium.spaces.Dict | gymnasium.spaces.Tuple):
            found += [leaf for _, leaf in leaves(each)]
    found += GLOBALS.values()
    torch = sys.modules.get("torch")
    if torch is not None and hasattr(torch, "default_generator"):
        found.append(torch.default_generator)
    return [each for each in generators_among(found) if not isinstance(each, random.SystemRandom)]


def refresh(generator: Any, source: random.Random) -> None:
    """Give a generator a state that comes from `source`, in place, since many may hold it."""
    if isinstance(generator, np.random.Generator):
        generator = generator.bit_generator
    if type(generator) is np.random.PCG64:  # The usual one, for which this is ten times quicker.
        numbers = {"state": source.getrandbits(128), "inc": source.getrandbits(128) | 1}
        generator.state = {
            "bit_generator": "PCG64",
            "state": numbers,
            "has_uint32": 0,
            "uinteger": 0,
        }
    elif isinstance(generator, np.random.BitGenerator):
        generator.state = type(generator)(source.getrandbits(128)).state
    elif generator is GLOBALS[np.random.RandomState]:
        generator.seed([source.getrandbits(32), source.getrandbits(32)])
    else:
        reseed(generator, source.getrandbits(63))


class DrawWatch:
    """Tells whether any of some `generators` has moved since this was made."""

    def __init__(self, generators: list[Any]) -> None:
        self.generators = generators
        self._states = list(map(_state, generators))
        self._children = _children(generators)

    def drew(self) -> bool:
        """Return whether one has."""
        if _children(self.generators) != self._children:
            raise NotExactError(
                "its steps spawn generators, which cannot be undone. Draw from np_random itself"
            )
        return list(map(_state, self.generators)) != self._states


def _children(generators: list[Any]) -> int:
    """Return how many generators have been spawned from these."""
    owners = [each.bit_generator for each in generators if isinstance(each, np.random.Generator)]
    return sum(getattr(each.seed_seq, "n_children_spawned", 0) for each in owners)


def _state(generator: Any) -> Any:
    made: type = type(generator)
    return _comparable(kind_of(made).save(generator))


def _comparable(state: Any) -> Any:
    if type(state) is dict:
        return [_comparable(each) for each in state.values()]
    if type(state) is np.ndarray:
        return state.tobytes()
    return state
