"""Taking an observation's key apart, with no environment at hand."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gymnasium import spaces

from ruleward._envs.layout import Layout
from ruleward._extract.gym.parts import ends, leaves
from ruleward._spec.memories.specification import Specification


@dataclass(frozen=True)
class KeySplit:
    """Where a key holds the world's part and where the memories'. Saved agents hold one.

    Attributes:
        width: The length of a key, if it is a tuple.
        places: Which of its entries are the memories', in rising order.
        radix: If a key is one number instead, the memories' part is its remainder by this.
    """

    width: int = 0
    places: tuple[int, ...] = ()
    radix: int = 0

    @cached_property
    def _world_places(self) -> list[int]:
        return sorted(set(range(self.width)) - set(self.places))

    def parts(self, key: Any) -> tuple[Hashable, Hashable]:
        """Return the two parts. A key of another form, as a wrapper gives, is all the world's."""
        if self.radix and isinstance(key, int):
            return divmod(key, self.radix)
        if self.places and isinstance(key, tuple) and len(key) == self.width:
            world = tuple([key[place] for place in self._world_places])
            return world, tuple([key[place] for place in self.places])
        return key, None

    def key(self, world: Any, memories: Any) -> Hashable:
        """Return the key that has these parts."""
        if memories is None:
            return world  # type: ignore[no-any-return]
        if self.radix:
            return int(world * self.radix + memories)
        entries = list(world)
        for place, entry in zip(self.places, memories, strict=True):
            entries.insert(place, entry)
        return tuple(entries)


def split_of(layout: Layout, spec: Specification) -> KeySplit:
    """Return the split of the keys of a `layout` that shows the memories `spec`."""
    space = layout.space
    if isinstance(space, spaces.Dict):
        own = {field.key for field in spec.fields}
        places = [place for place, name in enumerate(sorted(space.spaces)) if name in own]
        return KeySplit(len(space), tuple(places))
    if isinstance(space, spaces.Discrete):
        n_world = 1
        for _, leaf in leaves(layout.world_space):
            low, high = (each.tolist() for each in ends(leaf))
            n_world *= math.prod(int(b) - int(a) + 1 for a, b in zip(low, high, strict=True))
        return KeySplit(radix=int(space.n) // n_world)
    width = len(space) if isinstance(space, spaces.Tuple) else spaces.flatdim(space)
    first = width - len(spec.fields)
    if layout.obs_type == "box":
        first = spaces.flatdim(layout.world_space)
    return KeySplit(width, tuple(range(first, width)))
