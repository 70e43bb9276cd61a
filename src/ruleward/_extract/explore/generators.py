"""Stand-ins for NumPy's and Python's random generators, which branch instead of drawing."""

import math
import operator
import random
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ruleward._extract.explore.branching import Branches, calling_site
from ruleward._extract.explore.lazy.number import settled
from ruleward._extract.explore.lazy.uniform import Uniform
from ruleward._extract.explore.seed_dependence import Seeds
from ruleward._extract.objects.chance import GENERATORS, Enumerating

_ENUMERATED = (
    "Only random, uniform, integers, randint, choice, binomial, shuffle and permutation can be"
)


class StandIn(Enumerating):
    """What all three stand-ins share."""

    branches: Branches
    seeds: Seeds

    def _fraction(self, shift: float = 0.0, scale: float = 1.0, kind: type = float) -> Any:
        if not scale:
            return kind(shift)
        site = calling_site(sys._getframe(2))  # noqa: SLF001
        return Uniform(self.branches, site, [0.0, 1.0], shift, scale, kind)

    def seed(self, seed: Any = None, *others: Any, **named: Any) -> None:
        """Allow a fresh seed, or that of the reset, which change no probability."""
        fresh = seed is None or self.seeds.takes(seed, STAND_INS[type(self)])
        if not fresh or others or named:
            self.branches.refuse("it seeds a generator, after which its draws are not random")


class _NumPy(StandIn):
    """The methods that a Generator and a RandomState share, with NumPy's own arguments."""

    def random(self, size: Any = None, dtype: Any = np.float64) -> Any:
        if dtype is not np.float64 and np.dtype(dtype) != np.float64:
            self.branches.refuse("it draws in single precision. Leave out the dtype")
        if size is None:
            return self._fraction()
        return self.uniform(size=size)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        low = settled(low)
        high = settled(high)
        kind = float if size is None and np.ndim(low) == np.ndim(high) == 0 else np.float64

        def draw(low: float, high: float) -> Any:
            return self._fraction(float(low), float(high) - float(low), kind)

        return _each(draw, size, object, low, high)

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        def draw(n: int, p: float) -> int:
            n = int(n)
            p = float(p)
            if not 0 <= p <= 1:
                raise ValueError("p < 0, p > 1 or p is NaN")
            chances = [math.comb(n, k) * p**k * (1 - p) ** (n - k) for k in range(n + 1)]
            return self.branches.weighted(chances)

        return _each(draw, size, np.int64, n, p)

    def choice(
        self, a: Any, size: Any = None, replace: bool = True, p: Any = None, axis: int = 0
    ) -> Any:
        pool = np.asarray(a)
        count = pool.shape[axis] if pool.ndim else operator.index(a)
        if count < 1:
            raise ValueError("a cannot be empty")
        weights = None
        if p is not None or not replace:
            weights = _weights(p, count)

        def draw() -> int:
            if weights is None:
                return self.branches.uniformly(count)
            if not any(weights):
                raise ValueError("Cannot take a larger sample than population without replacement")
            at = self.branches.weighted(weights)
            if not replace:
                weights[at] = 0.0
            return at

        chosen = _each(draw, size, np.int64)
        if pool.ndim:
            return pool.take(chosen, axis)
        return chosen

    def shuffle(self, x: Any, axis: int = 0) -> None:
        rows = np.swapaxes(x, 0, axis) if isinstance(x, np.ndarray) else x
        left = list(range(len(rows)))
        order = [left.pop(self.branches.uniformly(len(left))) for _ in range(len(left))]
        shuffled = rows[order] if isinstance(rows, np.ndarray) else [rows[at] for at in order]
        for at, row in enumerate(shuffled):
            rows[at] = row

    def permutation(self, x: Any, axis: int = 0) -> Any:
        shuffled = np.array(x) if np.ndim(x) else np.arange(x)
        self.shuffle(shuffled, axis)
        return shuffled

    def _integers(self, low: Any, high: Any, size: Any, dtype: Any, extra: int) -> Any:
        if dtype is not int and dtype is not bool:
            dtype = np.dtype(dtype).type
        if high is None:
            high = low
            low = 0
        if size is None and type(low) is type(high) is int:
            return self._integer(dtype, extra, low, high)
        return _each(partial(self._integer, dtype, extra), size, dtype, low, high)

    def _integer(self, dtype: Any, extra: int, low: int, high: int) -> Any:
        width = int(high) + extra - int(low)
        if width < 1:
            raise ValueError("low >= high")
        return dtype(int(low) + self.branches.uniformly(width))


def _each(draw: Callable[..., Any], size: Any, dtype: Any, *parameters: Any) -> Any:
    """Return one draw, or an array of them for a `size` or for arrays of `parameters`."""
    parameters = tuple(map(settled, parameters))
    if size is None and all(type(each) in (int, float) or not np.ndim(each) for each in parameters):
        return draw(*parameters)
    if size is None:
        size = np.broadcast_shapes(*map(np.shape, parameters))
    drawn = np.empty(size, dtype)
    spread = [np.broadcast_to(each, drawn.shape) for each in parameters]
    for at in np.ndindex(drawn.shape):
        drawn[at] = draw(*(each[at].item() for each in spread))
    return drawn


def _weights(p: Any, count: int) -> list[float]:
    weights = [1 / count] * count if p is None else [float(each) for each in p]
    if len(weights) != count or min(weights) < 0 or not abs(sum(weights) - 1) < 1e-3:
        raise ValueError(f"p must be {count} probabilities that sum to 1")
    return weights


class _Generator(_NumPy, np.random.Generator):  # type: ignore[misc]
    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = np.int64,
        endpoint: bool = False,
    ) -> Any:
        return self._integers(low, high, size, dtype, endpoint)


class _RandomState(_NumPy, np.random.RandomState):
    random_sample = _NumPy.random

    def rand(self, *shape: int) -> Any:
        return self.random(shape or None)

    def randint(self, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
        return self._integers(low, high, size, dtype, 0)


class _Random(StandIn, random.Random):  # type: ignore[misc]
    """Python builds these methods on `random` and `_randbelow`, so they are kept as they are."""

    KEPT = ("choice", "choices", "randint", "randrange", "shuffle", "uniform")

    def random(self) -> Any:
        return self._fraction()

    def getrandbits(self, k: int, /) -> int:
        return self.branches.uniformly(2**k)

    def sample(self, population: Any, k: int, *, counts: Any = None) -> list[Any]:
        # Python's own draws again after a repeat, which would branch without end.
        if counts is None:
            counts = [1] * len(population)
        pairs = zip(population, counts, strict=True)
        pool = [item for item, count in pairs for _ in range(count)]
        if not 0 <= k <= len(pool):
            raise ValueError("Sample larger than population or is negative")
        return [pool.pop(self._randbelow(len(pool))) for _ in range(k)]

    def _randbelow(self, n: int) -> int:
        return self.branches.uniformly(n)


def _refuse_other_draws(kind: type) -> None:
    def refusal(name: str) -> Callable[..., None]:
        fault = f"it calls a generator's {name}, which cannot be enumerated. {_ENUMERATED}"
        return lambda self, *arguments, **named: self.branches.refuse(fault)

    ours = {name for each in kind.__mro__ if issubclass(each, StandIn) for name in vars(each)}
    for name in set(dir(kind)) - ours - set(getattr(kind, "KEPT", ())):
        if not name.startswith("_") and callable(getattr(kind, name)):
            setattr(kind, name, refusal(name))


for _kind in _Generator, _RandomState, _Random:
    _refuse_other_draws(_kind)

_RETIRED = tuple(type(kind.__name__, (kind,), {"draws_as_its_base": True}) for kind in GENERATORS)
STAND_INS = dict(zip((_Generator, _RandomState, _Random), GENERATORS, strict=True))
"""The class of each stand-in, with the one for which it stands."""


def make_stand_ins(branches: Branches, seeds: Seeds) -> dict[Any, Any]:
    """Return a stand-in for each of `GENERATORS`."""
    made = _Generator(np.random.PCG64(0)), _RandomState(np.random.MT19937(0)), _Random()
    for each in made:
        each.branches = branches
        each.seeds = seeds
    return dict(zip(GENERATORS, made, strict=True))


def retire(stand_ins: dict[Any, Any]) -> None:
    """Turn stand-ins into ordinary generators, since a cache may have kept one out of sight."""
    generator, legacy, python = made = [stand_ins[kind] for kind in GENERATORS]
    for each, retired in zip(made, _RETIRED, strict=True):
        each.__class__ = retired
    generator.bit_generator.state = np.random.PCG64().state
    legacy.seed()
    python.seed()
