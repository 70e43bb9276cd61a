"""Stand-ins for NumPy's and Python's random generators, which branch instead of drawing."""

import math
import operator
import random
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ruleward._extract.explore.branching import Branches, calling_site
from ruleward._extract.explore.lazy import laws
from ruleward._extract.explore.lazy.count import Count
from ruleward._extract.explore.lazy.draw import Draw, converted
from ruleward._extract.explore.lazy.drawn_array import array_of
from ruleward._extract.explore.lazy.number import settled
from ruleward._extract.explore.lazy.real import Real
from ruleward._extract.explore.seed_dependence import Seeds
from ruleward._extract.objects.chance import GENERATORS, Enumerating

_ENUMERATED = "Draw with choice, integers, random, normal, poisson or their like"
_FEW_TRIALS = 200  # A binomial draw of no more is settled at once.
_SINGLES = 2**24  # A uniform draw in single precision is one of so many, evenly spaced.


class StandIn(Enumerating):
    """What all three stand-ins share."""

    branches: Branches
    seeds: Seeds

    def _draw(self, law: laws.Law) -> Draw:
        return Draw(self.branches, calling_site(sys._getframe(2)), law)  # noqa: SLF001

    def _real(
        self, law: laws.Law, shift: float = 0.0, scale: float = 1.0, kind: type = float
    ) -> Any:
        if not scale:
            return kind(shift)
        return Real(self._draw(law), shift, scale, kind)

    def _gamma_law(self, shape: float) -> laws.Law:
        if not shape >= 1:  # So many of its draws are tiny that rounding would count.
            self.branches.refuse("it draws with a shape below 1, which cannot be enumerated")
        return laws.gamma(float(shape))

    def _binomial(self, n: int, p: float) -> Any:
        n = int(n)
        p = float(p)
        _require(n >= 0 and 0 <= p <= 1, "n < 0, p < 0, p > 1 or p is NaN")
        if p in (0, 1):
            return n * int(p)
        if n <= _FEW_TRIALS:
            return self.branches.weighted(laws.binomial_chances(n, p))
        return Count(self._draw(laws.binomial(n, p)))

    def seed(self, seed: Any = None, *others: Any, **named: Any) -> None:
        """Allow a fresh seed, or that of the reset, which change no probability."""
        fresh = seed is None or self.seeds.takes(seed, STAND_INS[type(self)])
        if not fresh or others or named:
            self.branches.refuse("it seeds a generator, after which its draws are not random")


class _NumPy(StandIn):
    """The methods that a Generator and a RandomState share, with NumPy's own arguments."""

    def random(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        if out is not None:
            self._draw(laws.UNIFORM).refuse()
        if dtype is not np.float64 and np.dtype(dtype) == np.float32:
            return _each_open(self._single, size, np.float32)
        if size is None:
            return self._real(laws.UNIFORM)
        return self.uniform(size=size)

    def _single(self) -> Count:
        draw = self._draw(laws.UNIFORM)
        return Count(draw, lambda k: np.float32(k / _SINGLES).item(), scale=_SINGLES)

    def _reals(self, form: Callable[..., Any], size: Any, *parameters: Any) -> Any:
        """Draw real numbers. `form` gives the law, the shift and the scale for the `parameters`."""
        parameters = tuple(map(settled, parameters))
        kind = float if size is None and not any(map(np.ndim, parameters)) else np.float64

        def draw(*numbers: float) -> Any:
            law, shift, scale = form(*map(float, numbers))
            return self._real(law, shift, scale, kind)

        return _each_open(draw, size, np.float64, *parameters)

    def _scaled(self, law: laws.Law, loc: Any, scale: Any, size: Any) -> Any:
        _require(np.all(np.greater_equal(settled(scale), 0)), "scale < 0")
        return self._reals(lambda shift, scale: (law, shift, scale), size, loc, scale)

    def _require_double(self, dtype: Any, out: Any) -> None:
        if out is not None:
            self._draw(laws.UNIFORM).refuse()
        if np.dtype(dtype) != np.float64:
            self.branches.refuse("it draws in single precision. Leave out the dtype")

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        return self._reals(lambda low, high: (laws.UNIFORM, low, high - low), size, low, high)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return self._scaled(laws.NORMAL, loc, scale, size)

    def laplace(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return self._scaled(laws.LAPLACE, loc, scale, size)

    def logistic(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return self._scaled(laws.LOGISTIC, loc, scale, size)

    def gumbel(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return self._scaled(laws.GUMBEL, loc, scale, size)

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        return self._scaled(laws.EXPONENTIAL, 0.0, scale, size)

    def gamma(self, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
        _require(np.all(np.greater_equal(settled(scale), 0)), "scale < 0")
        return self._reals(lambda k, scale: (self._gamma_law(k), 0.0, scale), size, shape, scale)

    def triangular(self, left: Any, mode: Any, right: Any, size: Any = None) -> Any:
        def form(left: float, mode: float, right: float) -> tuple[laws.Law, float, float]:
            _require(
                left <= mode <= right and left < right, "left, mode and right are not in order"
            )
            return laws.triangular((mode - left) / (right - left)), left, right - left

        return self._reals(form, size, left, mode, right)

    def standard_normal(self, size: Any = None, dtype: Any = np.float64, out: Any = None) -> Any:
        self._require_double(dtype, out)
        return self.normal(size=size)

    def standard_exponential(
        self, size: Any = None, dtype: Any = np.float64, method: str = "zig", out: Any = None
    ) -> Any:
        self._require_double(dtype, out)
        return self.exponential(size=size)

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        return _each_open(self._binomial, size, np.int64, n, p)

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        def draw(mean: float) -> Any:
            _require(0 <= mean < math.inf, "lam < 0 or lam is not finite")
            if mean == 0:
                return 0
            return Count(self._draw(laws.poisson(float(mean))))

        return _each_open(draw, size, np.int64, lam)

    def geometric(self, p: Any, size: Any = None) -> Any:
        def draw(p: float) -> Any:
            _require(0 < p <= 1, "p <= 0, p > 1 or p is NaN")
            if p == 1:
                return 1
            return Count(self._draw(laws.geometric(float(p))))

        return _each_open(draw, size, np.int64, p)

    def negative_binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        def draw(n: float, p: float) -> Any:
            _require(n > 0 and 0 < p <= 1, "n <= 0, p <= 0, p > 1 or p is NaN")
            if p == 1:
                return 0
            return Count(self._draw(laws.negative_binomial(float(n), float(p))))

        return _each_open(draw, size, np.int64, n, p)

    def hypergeometric(self, ngood: Any, nbad: Any, nsample: Any, size: Any = None) -> Any:
        return _each(self._hypergeometric, size, np.int64, ngood, nbad, nsample)

    def _hypergeometric(self, good: int, bad: int, taken: int) -> int:
        _require(min(good, bad, taken) >= 0 and taken <= int(good) + int(bad), "too few items")
        return self.branches.weighted(laws.hypergeometric_chances(int(good), int(bad), int(taken)))

    def multinomial(self, n: Any, pvals: Any, size: Any = None) -> Any:
        chances = np.asarray(pvals, np.float64)
        if size is None:
            size = np.broadcast_shapes(np.shape(n), chances.shape[:-1])
        trials = np.broadcast_to(n, size)
        drawn = np.empty((*trials.shape, chances.shape[-1]), np.int64)
        chances = np.broadcast_to(chances, drawn.shape)
        for at in np.ndindex(trials.shape):
            drawn[at] = self._multinomial(int(trials[at]), chances[at].tolist())
        return drawn

    def _multinomial(self, n: int, chances: list[float]) -> list[int]:
        """Draw each count in turn, from the trials that are left."""
        rest = 1 - math.fsum(chances[:-1])
        _require(min(chances) >= 0 and rest >= -1e-12, "pvals < 0 or sum(pvals[:-1]) > 1.0")
        if abs(rest - chances[-1]) > 1e-12:  # NumPy gives the last whatever the others leave.
            chances[-1] = max(rest, 0.0)
        counts = []
        for at, chance in enumerate(chances):
            count = 0
            if chance > 0:
                share = chance / math.fsum(chances[at:])
                if any(chances[at + 1 :]):  # Rounding must not rule out the later ones.
                    share = min(share, math.nextafter(1, 0))
                count = settled(self._binomial(n, share))
            counts.append(count)
            n -= count
        return counts

    def bytes(self, length: int) -> Any:
        return bytes(self.branches.uniformly(256) for _ in range(length))

    def choice(
        self,
        a: Any,
        size: Any = None,
        replace: bool = True,
        p: Any = None,
        axis: int = 0,
        shuffle: bool = True,
    ) -> Any:
        pool = np.asarray(a)
        count = pool.shape[axis] if pool.ndim else operator.index(a)
        if count < 1 and (size is None or np.prod(size) != 0):
            raise ValueError("a cannot be empty")
        taken: list[int] = []
        possible: Sequence[int] = ()
        weights = None
        if count > 0 and (p is not None or not replace):
            possible, weights = _weights(p, count)

        def draw() -> int:
            if weights is None:
                return self.branches.uniformly(count)
            if not any(weights):
                raise ValueError("Cannot take a larger sample than population without replacement")
            at = self.branches.weighted(weights)
            if not replace:
                weights[at] = 0.0
            return possible[at]

        def draw_unshuffled() -> int:
            # NumPy takes these by Floyd's algorithm, in which not all orders are equally likely.
            wanted = 1 if size is None else int(np.prod(size))
            _require(wanted <= count, "Cannot take a larger sample than population")
            largest = count - wanted + len(taken)
            at = self.branches.uniformly(largest + 1)
            taken.append(largest if at in taken else at)
            return taken[-1]

        is_ordered = p is None and not replace and not shuffle
        chosen = _each(draw_unshuffled if is_ordered else draw, size, np.int64)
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
        if type(dtype) is not type and getattr(dtype, "__bases__", ()) == (int,):
            dtype = int  # It is what the user's code gets in the place of `int`.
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


def _each_open(draw: Callable[..., Any], size: Any, dtype: Any, *parameters: Any) -> Any:
    """Do as `_each`, for draws that may stay open."""
    drawn = _each(draw, size, object, *parameters)
    if type(drawn) is not np.ndarray:
        return drawn
    for at in np.ndindex(drawn.shape):
        drawn[at] = converted(drawn[at], dtype)
    return array_of(drawn, dtype)


def _require(condition: Any, fault: str) -> None:
    """Reject parameters as the real generator does."""
    if not condition:
        raise ValueError(fault)


def _weights(p: Any, count: int) -> tuple[Sequence[int], list[float]]:
    """Return the indices that `choice` may draw, and their probabilities."""
    possible: Sequence[int] = range(count)
    if p is None:
        return possible, [1 / count] * count
    is_whole = len(p) == count
    if type(p) is np.ndarray and p.ndim == 1 and not p.dtype.hasobject:
        # A row of a transition matrix is nearly all zeros, which need not be seen from Python.
        possible = np.flatnonzero(p != 0).tolist()
        p = p[possible]
    weights = [float(each) for each in p]
    if not is_whole or min(weights, default=0) < 0 or not abs(sum(weights) - 1) < 1e-3:
        raise ValueError(f"p must be {count} probabilities that sum to 1")
    return possible, weights


class _Generator(_NumPy, np.random.Generator):
    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = np.int64,
        endpoint: bool = False,
    ) -> Any:
        return self._integers(low, high, size, dtype, bool(endpoint))

    def permuted(self, x: Any, *, axis: int | None = None, out: Any = None) -> Any:
        shuffled = np.array(x, order="C")
        rows = shuffled.reshape(-1) if axis is None else np.moveaxis(shuffled, axis, -1)
        for at in np.ndindex(rows.shape[:-1]):
            self.shuffle(rows[at])
        if out is None:
            return shuffled
        out[...] = shuffled
        return out

    def multivariate_hypergeometric(
        self, colors: Any, nsample: int, size: Any = None, method: str = "marginals"
    ) -> Any:
        items = [int(each) for each in colors]
        shape = () if size is None else np.broadcast_shapes(size)
        drawn = np.empty((*shape, len(items)), np.int64)
        for at in np.ndindex(shape):
            left = int(nsample)
            for color, good in enumerate(items):
                count = self._hypergeometric(good, sum(items[color + 1 :]), left)
                drawn[(*at, color)] = count
                left -= count
        return drawn


class _RandomState(_NumPy, np.random.RandomState):
    random_sample = _NumPy.random

    def random_integers(self, low: Any, high: Any = None, size: Any = None) -> Any:
        if high is None:
            return self._integers(1, low, size, np.int64, 1)
        return self._integers(low, high, size, np.int64, 1)

    def rand(self, *shape: int) -> Any:
        return self.random(shape or None)

    def randn(self, *shape: int) -> Any:
        return self.normal(size=shape or None)

    def randint(self, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
        return self._integers(low, high, size, dtype, 0)


class _Random(StandIn, random.Random):  # type: ignore[misc]
    """Python builds these methods on `random` and `_randbelow`, so they are kept as they are."""

    KEPT = ("choice", "choices", "randbytes", "randint", "randrange", "shuffle", "uniform")

    def random(self) -> Any:
        return self._real(laws.UNIFORM)

    def gauss(self, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
        return mu + self._real(laws.NORMAL) * sigma

    normalvariate = gauss

    def expovariate(self, lambd: Any = 1.0) -> Any:
        return self._real(laws.EXPONENTIAL) / lambd

    def gammavariate(self, alpha: Any, beta: Any) -> Any:
        _require(beta > 0, "gammavariate: alpha and beta must be > 0.0")
        return self._real(self._gamma_law(alpha)) * beta

    def triangular(self, low: Any = 0.0, high: Any = 1.0, mode: Any = None) -> Any:
        if mode is not None and low == high:
            return low
        peak = 0.5 if mode is None else float((mode - low) / (high - low))
        if not 0 <= peak <= 1:
            self.branches.refuse("it draws with a mode outside its range")
        return low + (high - low) * self._real(laws.triangular(peak))

    def binomialvariate(self, n: int = 1, p: float = 0.5) -> Any:
        return self._binomial(n, p)

    def getrandbits(self, k: int, /) -> int:
        return self.branches.uniformly(2 ** operator.index(k))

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
