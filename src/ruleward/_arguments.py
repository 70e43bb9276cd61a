"""Checks of the numbers and options that users pass, made before any kernel runs."""

import math
import numbers
from collections.abc import Collection
from typing import Any

import numpy as np

from ruleward._errors import InputError, suggestion

_LARGEST_INTEGER = 2**62


def number(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    """Return `value` as a float, if it is a finite number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not _is_finite(value):
        raise InputError(f"{name} must be a finite number, not {value!r}.")
    if not low <= float(value) <= high:
        wanted = f"at least {low:g}" if high == math.inf else f"between {low:g} and {high:g}"
        raise InputError(f"{name} must be {wanted}, not {value}.")
    return float(value)


def _is_finite(value: Any) -> bool:
    if isinstance(value, int):
        return abs(value) < 10**300
    return math.isfinite(value)


def unboxed(value: Any) -> Any:
    """Return the entry of an array or a list that has just one, and anything else as it is."""
    if isinstance(value, np.ndarray) and value.size == 1:
        return value.item()
    if isinstance(value, list | tuple) and len(value) == 1:
        return unboxed(value[0])
    return value


def scalar(name: str, value: object) -> Any:
    """Return a reward `unboxed`, unless it is a vector."""
    value = unboxed(value)
    if isinstance(value, np.ndarray | list | tuple):
        raise InputError(
            f"{name} must be one number, not the reward vector {value!r:.60}. Weigh its parts into "
            "one, as MO-Gymnasium's wrapper LinearReward does."
        )
    return value


def reward(name: str, value: object) -> float:
    """Return `value` as a float, if it is a finite number or an array of just one."""
    if type(value) is not float:
        value = scalar(name, value)
    return number(name, value)


def fraction(name: str, value: object) -> float:
    """Return `value` as a float, if it lies from 0 to 1."""
    return number(name, value, 0.0, 1.0)


def integer(name: str, value: object, low: int = 0, high: int = _LARGEST_INTEGER) -> int:
    """Return `value` as an int, if it is a whole number from `low` to `high`. 1e6 counts."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise InputError(f"{name} must be a whole number, not {value!r}.")
    whole = int(value)
    if not low <= whole <= high:
        open_ended = whole < low and high >= _LARGEST_INTEGER
        wanted = f"at least {low}" if open_ended else f"between {low} and {high}"
        raise InputError(f"{name} must be {wanted}, not {whole}.")
    return whole


def optional_count(name: str, value: object) -> int | None:
    """Return None, or `value` as an int of at least 1."""
    if value is None:
        return None
    return integer(name, value, 1)


def flag(name: str, value: object) -> bool:
    """Return `value`, if it is True or False."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def option(name: str, value: object, options: Collection[str]) -> str:
    """Return the option that `value` spells, in any letter case."""
    for each in options:
        if isinstance(value, str) and value.strip().casefold() == each.casefold():
            return each
    listed = ", ".join(map(repr, options))
    raise InputError(f"{name} must be one of {listed}, not {value!r}.{suggestion(value, options)}")


def generator(seed: object, name: str = "seed") -> np.random.Generator:
    """Return `seed` if it is a generator, else a new one seeded with it (None: by the system)."""
    if isinstance(seed, np.random.Generator):
        return seed
    if seed is None:
        return np.random.default_rng()
    return np.random.default_rng(integer(name, seed, 0, 2**128))


def draw_seed(rng: np.random.Generator) -> int:
    """Return a seed for a world, so that its draws are independent of the agent's."""
    return int(rng.integers(_LARGEST_INTEGER))
