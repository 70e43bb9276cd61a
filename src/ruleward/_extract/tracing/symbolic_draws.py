"""A stand-in for a generator, which makes every draw from uniform and standard normal numbers."""

from collections.abc import Callable
from itertools import accumulate
from typing import Any

import numpy as np

from ruleward._extract.tracing.expression_graph import Range
from ruleward._extract.tracing.paths import RUN, refuse
from ruleward._extract.tracing.symbolic_arrays import asarray, varies
from ruleward._extract.tracing.symbols import Symbol, cast, choose, symbol

Source = Callable[[str], Any]
"""Returns the next "uniform" or "normal" number, as a Python float or its symbol."""

_MOST_TRIALS = 16
_WIDEST = 2**32  # Scaling a uniform number makes some integers likelier, by this over 2**53.


def next_symbol(distribution: str) -> Any:
    """Return the symbol of this path's next draw. Other paths use it for draws of their own."""
    run = RUN.get()
    node = run.graph.leaf(distribution, run.drawn[distribution])
    run.drawn[distribution] += 1
    return symbol(node, float)


class Draws:
    """The methods of `np.random.Generator` and `np.random.RandomState` that can be traced."""

    def __init__(self, source: Source) -> None:
        self._source = source

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        refuse(f"a generator's {name} is not among the draws that can be traced")

    def _many(self, draw: Callable[..., Any], size: Any, kind: type, *parameters: Any) -> Any:
        """Return one draw, or an array with one for each entry of `size` or of the parameters."""
        if size is None:
            size = np.broadcast_shapes(*[_array(each).shape for each in parameters])
            if not size:
                return draw(*[_array(each)[()] for each in parameters])
        shape = np.empty(size).shape
        spread = [np.broadcast_to(_array(each), shape) for each in parameters]
        drawn = [draw(*[each[index] for each in spread]) for index in np.ndindex(shape)]
        return _array(drawn, kind).reshape(shape)

    def random(self, size: Any = None, dtype: Any = np.float64) -> Any:
        """As in NumPy."""
        if np.dtype(dtype) == np.float32:
            return self._many(lambda: self._below(2**24) / 2**24, size, np.float32)
        return self.uniform(0.0, 1.0, size)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
        """As in NumPy."""

        def draw(low: Any, high: Any) -> Any:
            low = cast(low, float)
            return low + (cast(high, float) - low) * self._source("uniform")

        return self._many(draw, size, np.float64, low, high)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        """As in NumPy."""

        def draw(loc: Any, scale: Any) -> Any:
            _require(scale >= 0)
            return cast(loc, float) + cast(scale, float) * self._source("normal")

        return self._many(draw, size, np.float64, loc, scale)

    def standard_normal(self, size: Any = None) -> Any:
        """As in NumPy."""
        return self.normal(size=size)

    def exponential(self, scale: Any = 1.0, size: Any = None) -> Any:
        """As in NumPy."""

        def draw(scale: Any) -> Any:
            _require(scale >= 0)
            return cast(-np.log1p(-self._source("uniform")) * scale, float)

        return self._many(draw, size, np.float64, scale)

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        """As in NumPy, for a few trials."""

        def draw(n: Any, p: Any) -> Any:
            _require((p >= 0) & (p <= 1) & (n >= 0) & (n <= _MOST_TRIALS))
            return sum(cast(self._source("uniform") < p, int) for _ in range(n))

        return self._many(draw, size, np.int64, n, p)

    def integers(
        self,
        low: Any,
        high: Any = None,
        size: Any = None,
        dtype: Any = np.int64,
        endpoint: bool = False,
    ) -> Any:
        """As in NumPy."""
        if high is None:
            low, high = 0, low
        kind = np.dtype(dtype).type

        def draw(low: Any, high: Any) -> Any:
            low = cast(low, int)
            return cast(low + self._below(cast(high, int) - low + endpoint), kind)

        return self._many(draw, size, kind, low, high)

    def choice(self, a: Any, size: Any = None, replace: bool = True, p: Any = None) -> Any:
        """As in NumPy."""
        if not replace:
            refuse("choice is called with replace=False")
        options = _array(a)
        if not options.ndim:
            return self._many(lambda: self._place(int(a), p), size, np.int64)
        if size is not None and options.ndim > 1:
            refuse("choice is asked for several rows")
        return self._many(
            lambda: _entry(options, self._place(len(options), p)), size, options.dtype.type
        )

    def _below(self, count: Any) -> Any:
        """Return an integer from 0 to `count` - 1."""
        _require((count > 0) & (count <= _WIDEST))
        drawn = cast(self._source("uniform") * count, int)
        if type(drawn) is Symbol and type(count) is not Symbol:
            RUN.get().graph.ranges[drawn.node] = Range(0, count - 1)
        return drawn

    def _place(self, count: int, weights: Any) -> Any:
        """Return an integer from 0 to `count` - 1, with a probability in proportion to a weight."""
        if weights is None:
            return self._below(count)
        sums = list(accumulate(cast(weight, float) for weight in weights))
        _require(len(sums) == count)
        drawn = self._source("uniform")
        place = count - 1
        for at in reversed(range(count - 1)):
            place = choose(drawn < sums[at] / sums[-1], at, place)
        return place

    def rand(self, *shape: int) -> Any:
        """As in `RandomState`."""
        return self.random(shape or None)

    def randn(self, *shape: int) -> Any:
        """As in `RandomState`."""
        return self.normal(size=shape or None)

    def randint(self, low: Any, high: Any = None, size: Any = None) -> Any:
        """As in `RandomState`."""
        drawn = self.integers(low, high, size)
        return drawn if drawn.ndim else cast(drawn, int)

    def default_rng(self, seed: Any = None) -> "Draws":
        """As in `np.random`."""
        if seed is not None:
            refuse("a generator is seeded")
        return self


class PythonDraws:
    """The methods of `random.Random` that can be traced."""

    def __init__(self, source: Source) -> None:
        self._draws = Draws(source)
        self.random = self._draws.random
        self.uniform = self._draws.uniform

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        refuse(f"random.{name} is not among the draws that can be traced")

    def gauss(self, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
        """As in Python."""
        return mu + self._draws.normal() * sigma

    normalvariate = gauss

    def randrange(self, start: Any, stop: Any = None) -> Any:
        """As in Python."""
        return self._draws.randint(start, stop)

    def randint(self, a: Any, b: Any) -> Any:
        """As in Python."""
        return self._draws.randint(a, b + 1)

    def choice(self, seq: Any) -> Any:
        """As in Python."""
        return seq[self._draws.randint(len(seq))]


def _array(values: Any, dtype: Any = None) -> Any:
    """Return a symbolic array while code is traced, and a real one while the trace is tested."""
    if RUN.get(None) is None:
        return np.asarray(values, dtype)
    if not varies(values) and np.asarray(values).dtype.kind in "US":
        return np.asarray(values)
    return asarray(values, dtype)


def _entry(options: Any, place: Any) -> Any:
    """Return ``options[place]``, without a branch if that is a number."""
    if type(place) is not Symbol or options.ndim > 1 or options.dtype.kind in "US":
        return options[place].copy()
    entry = options[0]
    for at in range(1, len(options)):
        entry = choose(np.equal(cast(place, int), at), options[at], entry)
    return entry


def _require(truth: Any) -> None:
    """Leave a draw with parameters that are out of range to Python."""
    if type(truth) is Symbol:
        run = RUN.get()
        run.faults[run.graph.make("logical_not", truth.node)] = None
    elif not truth:
        refuse("a draw's parameters are out of range")
