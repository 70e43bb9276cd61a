"""The process's real sources of chance, and its clocks, as they are before any is replaced."""

import datetime
import os
import random
import time
from typing import Any

import numpy as np

PYTHON_GENERATOR = random.Random
DEFAULT_RNG = np.random.default_rng
NUMPY_SEED = np.random.seed
URANDOM = os.urandom

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
"""The classes of generators whose draws can be enumerated. A subclass that changes nothing says so
with an attribute `draws_as_its_base`."""
GLOBALS: dict[type, Any] = {
    np.random.RandomState: np.random.rand.__self__,  # type: ignore[attr-defined]
    random.Random: random.random.__self__,  # type: ignore[attr-defined]
}
"""The generators behind the functions of `numpy.random` and `random`."""

CLOCKS = [
    getattr(time, name + unit)
    for name in ("time", "monotonic", "perf_counter", "process_time")
    for unit in ("", "_ns")
]
DATES = datetime.date, datetime.datetime
TODAYS: dict[Any, int] = {time.localtime: 0, time.gmtime: 0, time.strftime: 1}
"""Functions that read the clock, unless they get more than so many arguments."""
SOURCES = {id(each): each for each in (DEFAULT_RNG, NUMPY_SEED, URANDOM, *CLOCKS, *DATES, *TODAYS)}
"""Functions, by id, that get a substitute also where code has imported them by name."""


def real_sources() -> dict[Any, Any]:
    """Return one of each of `GENERATORS`, seeded with 0; and each of `SOURCES` as itself."""
    made = DEFAULT_RNG(0), np.random.RandomState(0), random.Random(0)
    return dict(zip(GENERATORS, made, strict=True)) | {each: each for each in SOURCES.values()}


class Placeholder:
    """The base of what is put in the place of a user's value, and is frozen as that value."""

    def stands_for(self) -> Any:
        """Return the real value."""
        raise NotImplementedError


class Enumerating:
    """The base of what is put in the place of one of `GENERATORS`, and has no state."""
