"""Taking a world's observation apart, and refusing one that could be mistaken for another.

A number beyond the bounds of a Box is let through wherever it can be shown as it is, since many
worlds declare their bounds loosely.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from ruleward._arrays import Array
from ruleward._errors import InputError

Space = spaces.Space[Any]

NUMERIC = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary, spaces.Box)


def leaves(space: Space, name: str = "obs") -> Iterator[tuple[str, Space]]:
    """Yield each part of `space` that is no Dict or Tuple, with a name like ``obs['at'][0]``."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        for key, part in parts:
            yield from leaves(part, f"{name}[{key!r}]")
    else:
        yield name, space


def ends(leaf: Space) -> tuple[Array, Array]:
    """Return the least and the largest of each number in a numeric part, as vectors."""
    if isinstance(leaf, spaces.Box):
        return leaf.low.ravel(), leaf.high.ravel()
    if isinstance(leaf, spaces.Discrete | spaces.MultiDiscrete):
        size = leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec
        return np.ravel(leaf.start), np.ravel(leaf.start + size - 1)
    size = math.prod(leaf.shape or ())
    return np.zeros(size, int), np.ones(size, int)


def misfit(obs: Any, space: Space, fault: str = "") -> InputError:
    """Return the error for an observation, or a part of one, that is not in its `space`."""
    return InputError(
        f"The world's observation {obs!r:.80} does not fit its declared space {space!s:.120}"
        f"{fault}. It could be mistaken for another: correct the world's observation_space."
    )


def numbers(space: Space, obs: Any, dtype: Any = None) -> list[Array]:
    """Return a vector for each numeric part of `obs`, which must have the form of `space`.

    Args:
        space: The declared space.
        obs: The observation.
        dtype: The type that has to hold the numbers. By default it is each part's declared one.
    """
    if isinstance(space, NUMERIC):
        return [_vector(space, obs, dtype)]
    if isinstance(space, spaces.Dict):
        if not isinstance(obs, Mapping) or obs.keys() != space.spaces.keys():
            raise misfit(obs, space, ", whose keys differ")
        return [v for key, part in space.spaces.items() for v in numbers(part, obs[key], dtype)]
    if isinstance(space, spaces.Tuple):
        if not hasattr(obs, "__len__") or len(obs) != len(space.spaces):
            raise misfit(obs, space, ", whose length differs")
        return [v for at, part in enumerate(space.spaces) for v in numbers(part, obs[at], dtype)]
    return []


def _vector(leaf: Any, obs: Any, dtype: Any) -> Array:
    try:
        given: Array = np.asarray(obs)
        if given.dtype == object:  # A row of a data frame with several types, for example.
            given = np.array(given.tolist())
    except ValueError:  # It is ragged.
        raise misfit(obs, leaf, ", whose shape differs") from None
    if given.shape != leaf.shape and not _in_same_order(given.shape, leaf.shape):
        raise misfit(obs, leaf, ", whose shape differs")
    given = given.ravel()
    if given.dtype != leaf.dtype:
        kind = given.dtype.kind
        if kind not in "biuf":
            raise misfit(obs, leaf, f", which holds {leaf.dtype}")
        if kind == "f" and leaf.dtype.kind != "f" and (given != np.floor(given)).any():
            raise misfit(obs, leaf, ", which holds whole numbers")
    if dtype is not None:
        return held_by(dtype, given)
    if not _holds(leaf.dtype, given):
        raise misfit(obs, leaf, f", which holds {leaf.dtype}")
    return given


def held_by(dtype: Any, given: Array) -> Array:
    """Return some of an observation's numbers, unless `dtype` would turn one into another."""
    if not _holds(dtype, given):
        raise too_large(f"The world's observation, with {given!s:.80},", dtype)
    return given


def _in_same_order(shape: tuple[int, ...], declared: tuple[int, ...]) -> bool:
    """Return whether two shapes differ only by axes of length 1, or in that one is flat."""
    one, other = ([length for length in each if length != 1] for each in (shape, declared))
    return one == other or [math.prod(one)] == other or one == [math.prod(other)]


def _holds(dtype: Any, given: Array) -> bool:
    """Return whether `dtype` holds the numbers exactly. Continuous ones may be rounded."""
    # NumPy also calls it safe to cast int64 to float64, hence the size.
    if given.dtype == dtype or (given.itemsize < 8 and np.can_cast(given.dtype, dtype)):
        return True
    if np.dtype(dtype).kind == "f":
        exact = 2 ** (np.finfo(dtype).nmant + 1)
        # Python is quicker on a few numbers. A NaN fails the test, and is let through below.
        few = given.tolist() if len(given) <= 32 else [given.min().item(), given.max().item()]
        if all(-exact <= number <= exact for number in few):
            return True
    with np.errstate(all="ignore"):
        cast = given.astype(dtype)
        # Comparing two types can itself round, and casting back can wrap round, so do both.
        lost = (cast != given) | (cast.astype(given.dtype) != given)
        if given.dtype.kind == "f" and cast.dtype.kind == "f":
            # Every large float is whole, so one fraction marks them all as continuous.
            lost &= (given == np.floor(given)).all() | np.isinf(cast)
    return not lost.any()


def too_large(subject: str, dtype: Any, kind: type[InputError] = InputError) -> InputError:
    """Return the error for a whole number that `dtype` would turn into another."""
    return kind(
        f"{subject} has a number that {np.dtype(dtype)} cannot hold exactly, so it could be "
        "mistaken for another. Use obs_type='dict', which keeps each part's own type."
    )
