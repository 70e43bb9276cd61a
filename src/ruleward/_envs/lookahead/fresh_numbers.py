"""Giving a world's generators fresh numbers, and seeing whether any is drawn from."""

import ctypes
import operator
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
from ruleward._extract.objects.snapshot import Snapshot
from ruleward._extract.objects.walking import generators_among, reseed

_TWISTER_BYTES = 4 * 625  # 624 words, and the place of the next.
_global_bits = np.random.get_bit_generator  # type: ignore[attr-defined]


def spaces_in(objects: Iterable[Any]) -> list[Any]:
    """Return the spaces among `objects`, and their parts."""
    found = [each for each in objects if isinstance(each, gymnasium.Space)]
    return [*found, *(leaf for each in found for _, leaf in leaves(each) if leaf is not each)]


def generators_in(objects: list[Any]) -> list[Any]:
    """Return the generators among `objects`, those of its spaces, and the global ones."""
    found = [*objects, *spaces_in(objects)]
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
        generator.state = {
            "bit_generator": "PCG64",
            "state": {"state": source.getrandbits(128), "inc": source.getrandbits(128) | 1},
            "has_uint32": 0,
            "uinteger": 0,
        }
    elif isinstance(generator, np.random.BitGenerator):
        generator.state = type(generator)(source.getrandbits(128)).state
    elif generator is GLOBALS[np.random.RandomState]:
        generator.seed([source.getrandbits(32), source.getrandbits(32)])
    else:
        reseed(generator, source.getrandbits(63))


class SavedGenerators:
    """The states of some `generators`, to be restored after they have had fresh numbers.

    NumPy takes as long to report and set its global generator as a small world takes to step. So
    that one's memory is copied, and `take_spare_normal` finds the only other thing that it holds.
    """

    def __init__(self, generators: list[Any]) -> None:
        self._global = GLOBALS[np.random.RandomState]
        self._bits = _global_bits()
        self._words = None
        self._drawn: list[float] = []
        self._spare: list[float] | None = None
        if type(self._bits) is np.random.MT19937:
            self._words = generator_state(self._global)
            generators = [each for each in generators if each is not self._global]
        self._others = Snapshot(generators)

    def take_spare_normal(self) -> None:
        """Note the normal number that the global generator keeps from its latest pair, if any."""
        if self._words is not None:
            # Drawing and noting are one call into C, so that Ctrl-C cannot come between them.
            self._drawn.extend(map(operator.call, [self._global.standard_normal]))
            self._note_spare()

    def _note_spare(self) -> None:
        if self._spare is None:
            moved = generator_state(self._global) != self._words
            self._spare = [] if moved else self._drawn

    def restore(self) -> None:
        """Put them all back."""
        self._others.restore()
        if self._words is None:
            return
        self._note_spare()
        self._global.seed(0)  # This drops any spare normal number.
        ctypes.memmove(self._bits.ctypes.state_address, self._words, _TWISTER_BYTES)
        if self._spare:
            self._global.set_state((*self._global.get_state()[:3], 1, self._spare[0]))


class DrawWatch:
    """Tells whether any of some `generators` has moved since this was made."""

    def __init__(self, generators: list[Any]) -> None:
        self.generators = generators
        self._states = list(map(generator_state, generators))
        self._children = _children(generators)

    def drew(self) -> bool:
        """Return whether one has."""
        if _children(self.generators) != self._children:
            raise NotExactError(
                "its steps spawn generators, which cannot be undone. Draw from np_random itself"
            )
        return list(map(generator_state, self.generators)) != self._states


def _children(generators: list[Any]) -> int:
    """Return how many generators have been spawned from these."""
    owners = [each.bit_generator for each in generators if isinstance(each, np.random.Generator)]
    return sum(getattr(each.seed_seq, "n_children_spawned", 0) for each in owners)


def generator_state(generator: Any) -> Any:
    """Return a value that generators share if they are in the same state."""
    if generator is GLOBALS[np.random.RandomState]:
        bits = _global_bits()
        if type(bits) is np.random.MT19937:  # Asking for its state takes as long as many a step.
            return ctypes.string_at(bits.ctypes.state_address, _TWISTER_BYTES)
    if type(generator) is np.random.Generator and type(generator.bit_generator) is np.random.PCG64:
        return generator.bit_generator.state
    made: type = type(generator)
    return _comparable(kind_of(made).save(generator))


def _comparable(state: Any) -> Any:
    if type(state) is dict:
        return [_comparable(each) for each in state.values()]
    if type(state) is np.ndarray:
        return state.tobytes()
    return state
