"""The seed that is passed to ``reset``, and what the environment does with it.

A model has one distribution of starts, and independent draws. So a seed may seed generators, each
with a stream of its own, and may decide nothing else.
"""

import sys
from typing import Any

from ruleward._errors import NotExactError
from ruleward._extract.explore.branching import Branches, Site, calling_site, described, is_library

TRIED = range(1_900_000_003, 1_900_000_015)
"""The seeds that are tried. No program has one of them as a constant."""

SEED_ADVICE = "Draw from np_random instead, or fix one layout with seed="
_SHIFTS = ("add", "radd", "sub", "mul", "rmul", "xor", "rxor")
_MASKS = ("mod", "and")
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_OTHERS = ("floordiv", "truediv", "rshift", "divmod", "rand")


class Seed(int):
    """A seed that refuses to be compared or cut down to a few values.

    Code in C sees an ordinary number, which is why several are tried.
    """

    branches: Branches

    def __hash__(self) -> int:
        if not is_library(sys._getframe(1)):  # noqa: SLF001
            self.branches.refuse(f"it looks up the seed of reset in a dict or a set. {SEED_ADVICE}")
        return int.__hash__(self)

    def __deepcopy__(self, memo: object) -> "Seed":
        return self


def _seed(value: int, branches: Branches) -> Seed:
    seed = Seed(value)
    seed.branches = branches
    return seed


def _define_operator(name: str) -> None:
    def method(self: Seed, other: Any) -> Any:
        result = getattr(int, f"__{name}__")(self, other)
        if other is None or is_library(sys._getframe(1)):  # noqa: SLF001
            return result
        if name in _SHIFTS or (name in _MASKS and other >= 2**31 - 1):  # It is still a seed.
            if type(result) is int:
                return _seed(result, self.branches)
            return result
        if name in ("lt", "ge") and other == 0:  # No seed is negative.
            return result
        return self.branches.refuse(f"it computes with the seed of reset. {SEED_ADVICE}")

    setattr(Seed, f"__{name}__", method)


for _name in (*_SHIFTS, *_MASKS, *_COMPARISONS, *_OTHERS):
    _define_operator(_name)


class Seeds:
    """Notes which generators a reset seeds.

    Attributes:
        asked: The ids of the environments and spaces whose `np_random` has been asked for.
    """

    def __init__(self, branches: Branches) -> None:
        self._branches = branches
        self._seeded: list[tuple[type, int, Any, Site]] = []
        self._resets: dict[tuple[Any, ...], list[tuple[type, int, Any, Site]]] = {}
        self.asked: set[int] = set()

    def begin(self, value: int) -> Seed:
        """Return the seed for one run of ``reset``."""
        self._seeded = []
        return _seed(value, self._branches)

    def takes(self, seed: Any, kind: type, owner: Any = None) -> bool:
        """Return whether `seed` is the reset's. If so, note that a generator of a `kind` has it.

        Its `owner` is the environment or the space whose `np_random` it becomes, if any.
        """
        if type(seed) is not Seed and not (type(seed) is int and seed in TRIED):
            return False
        self._seeded.append((kind, int(seed), owner, calling_site()))
        return True

    def end(self) -> None:
        """Keep what the run has seeded, except a `np_random` that it has replaced since."""
        kept = [each for each in self._seeded if getattr(each[2], "_np_random_seed", 0) != -1]
        self._resets[tuple(site for *_, site in kept)] = kept

    def check_streams(self) -> None:
        """Refuse if two generators that are in use get one seed, and so give the same numbers."""
        for seeded in self._resets.values():
            streams: dict[tuple[type, int], set[int]] = {}
            for at, (kind, value, owner, site) in enumerate(seeded):
                if owner is not None and id(owner) not in self.asked:
                    continue
                generators = streams.setdefault((kind, value), set())
                generators.add(at if owner is None else id(owner))
                if len(generators) > 1:
                    raise NotExactError(
                        f"at {described(site)}, it gives a second generator the seed of reset, so "
                        "both draw the same numbers. Draw from np_random alone"
                    )
