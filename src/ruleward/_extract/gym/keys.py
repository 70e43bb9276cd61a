"""Observations as keys of a table."""

import re
from collections.abc import Hashable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from gymnasium import spaces

from ruleward._errors import InputError

_BEYOND_INT64 = np.float64(2**63)


def key_of(obs: Any) -> Hashable:
    """Return a hashable value that equal observations share. Fractions are refused."""
    # The commonest cases come first, since this runs at every step.
    if type(obs) is int or type(obs) is str:
        return obs
    if isinstance(obs, np.ndarray | np.generic):
        if obs.dtype.kind == "f":
            if not np.array_equal(obs, np.floor(obs)) or not np.isfinite(obs).all():
                raise _continuous(obs)
            if (np.abs(obs) >= _BEYOND_INT64).any():  # These would all be cast to one number.
                return tuple(map(int, obs.ravel().tolist())) if obs.ndim else int(obs)
            obs = obs.astype(np.int64)
        return tuple(obs.ravel().tolist()) if obs.ndim else key_of(obs.item())
    if isinstance(obs, float):
        return key_of(np.float64(obs))
    if isinstance(obs, tuple | list):
        return tuple([key_of(part) for part in obs])
    if isinstance(obs, Mapping):
        return tuple([key_of(obs[name]) for name in sorted(obs)])
    if not isinstance(obs, Hashable):
        raise InputError(f"A table needs hashable or integer-array observations, not {obs!r:.80}.")
    return obs


def observation_of(key: Any, space: spaces.Space[Any]) -> Any:
    """Return the observation in `space` that has this key."""
    if isinstance(space, spaces.Dict):
        parts = zip(sorted(space.spaces), key, strict=True)
        return {name: observation_of(part, space[name]) for name, part in parts}
    if isinstance(space, spaces.Tuple):
        return tuple(map(observation_of, key, space.spaces))
    return np.array(key, space.dtype).reshape(space.shape) if space.shape else key


def _continuous(obs: Any) -> InputError:
    return InputError(
        f"A table cannot hold continuous observations like {obs!s:.80}. Put them into bins first "
        "(gymnasium.wrappers.DiscretizeObservation), or train with Stable-Baselines3."
    )


def outline(space: spaces.Space[Any]) -> str:
    """Describe a space well enough to tell that a table was made for another."""
    if isinstance(space, spaces.Discrete):
        if space.start == 0:
            return f"Discrete({space.n})"
        return f"Discrete({space.n}, start={space.start})"
    if isinstance(space, spaces.Dict):
        return f"Dict({', '.join(f'{k}: {outline(space[k])}' for k in sorted(space.spaces))})"
    if isinstance(space, spaces.Tuple):
        return f"Tuple({', '.join(map(outline, space.spaces))})"
    return "other" if space.shape is None else f"array{space.shape}"


@lru_cache(maxsize=64)
def _names(outlined: str) -> str:
    """Return the `outline` of a Dict with nothing left but its own keys."""
    text = outlined.removeprefix("Dict(").removesuffix(")")
    nested = 1
    while nested:
        text, nested = re.subn(r"\([^()]*\)", "", text)
    return re.sub(r": (Discrete|Dict|Tuple|array|other)(?=, |$)", "", text)


def fits(obs: Any, outlined: str) -> bool:
    """Return whether `obs` has the form of the space with that `outline`."""
    if outlined.startswith("Dict"):
        if not isinstance(obs, Mapping):
            return False
        # A key holds the values alone, so under other names they would pass for these.
        return _names(outlined) == _names(f"Dict({', '.join(f'{k}: other' for k in sorted(obs))})")
    if not outlined.startswith(("Discrete", "array")):
        return True
    if isinstance(obs, tuple | list) and any(isinstance(part, Mapping) for part in obs):
        return False  # The pair that reset() returns.
    array = np.asarray(obs)
    shape = "array()" if outlined.startswith("Discrete") else outlined
    return array.dtype.kind in "biuf" and f"array{array.shape}" == shape
