"""An observation space as plain data, for a shield's file."""

from typing import Any

import numpy as np
from gymnasium import spaces

from ruleward._errors import InputError
from ruleward._extract.gym.parts import Space


def space_as_data(space: Space) -> dict[str, Any]:
    """Return a space that is made of numbers as JSON can hold it."""
    if isinstance(space, spaces.Dict) and all(isinstance(key, str) for key in space.spaces):
        parts = [[key, space_as_data(part)] for key, part in space.spaces.items()]
        return {"kind": "Dict", "parts": parts}
    if isinstance(space, spaces.Tuple):
        return {"kind": "Tuple", "parts": [space_as_data(part) for part in space.spaces]}
    if isinstance(space, spaces.MultiBinary):
        return {"kind": "MultiBinary", "n": np.asarray(space.n).tolist()}
    dtype = str(space.dtype)
    if isinstance(space, spaces.Discrete):
        return {"kind": "Discrete", "n": int(space.n), "start": int(space.start), "dtype": dtype}
    if isinstance(space, spaces.MultiDiscrete):
        sizes = space.nvec.tolist()
        return {"kind": "MultiDiscrete", "n": sizes, "start": space.start.tolist(), "dtype": dtype}
    if isinstance(space, spaces.Box):
        low = space.low.tolist()
        return {"kind": "Box", "low": low, "high": space.high.tolist(), "dtype": dtype}
    raise InputError(f"its observations are not all numbers: they include {space!s:.80}")


def space_from(data: dict[str, Any]) -> Space:
    """Return the space that `space_as_data` has written."""
    kind = data["kind"]
    if kind == "Dict":
        return spaces.Dict([(key, space_from(part)) for key, part in data["parts"]])
    if kind == "Tuple":
        return spaces.Tuple([space_from(part) for part in data["parts"]])
    if kind == "MultiBinary":
        return spaces.MultiBinary(data["n"])
    dtype = np.dtype(data["dtype"]).type
    if kind == "Discrete":
        if dtype is np.int64:  # Older Gymnasium has no other, and takes no such argument.
            return spaces.Discrete(data["n"], start=data["start"])
        return spaces.Discrete(data["n"], start=data["start"], dtype=dtype)
    if kind == "MultiDiscrete":
        return spaces.MultiDiscrete(data["n"], dtype, start=data["start"])
    return spaces.Box(np.array(data["low"], dtype), np.array(data["high"], dtype), dtype=dtype)
