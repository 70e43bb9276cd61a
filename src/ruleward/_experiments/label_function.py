"""The label function of an experiment file: lists of observations, or ``module:function``."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from ruleward._errors import InputError
from ruleward._experiments.functions import imported
from ruleward._extract.checks.reading import known_propositions
from ruleward._extract.gym.adapting import Env
from ruleward._extract.gym.keys import key_of
from ruleward._extract.gym.labelled import LabelFunction, Labelled
from ruleward._files import located
from ruleward._ours import ours
from ruleward._spec.logic.labels import NO_LABELS, Labels


def labelled(env: Env, labels: str | Mapping[str, Any], declared: Iterable[str] | None) -> Env:
    """Return `env` under the labels of an experiment file."""
    if isinstance(labels, str):
        with located("world.labels"):
            return Labelled(env, imported(labels, "world.labels"), declared)
    function = _listed(labels, env.observation_space)
    # With a model, a listed name that no step can report must still be refused in a rule.
    reported = known_propositions(Labelled(env, function), frozenset(labels))
    names = [name for name in labels if reported is None or name in reported]
    return Labelled(env, function, [*names, *(declared or ())])


def _listed(lists: Mapping[str, Any], space: spaces.Space[Any]) -> LabelFunction:
    table: dict[Hashable, Labels] = {}
    for name, listed in lists.items():
        with located(f"world.labels.{name}"):
            if not isinstance(listed, list):
                raise InputError(f"expected a list of observations, not {listed!r}.")
            for value in listed:
                key = key_of(_observation(value, space))
                table[key] = table.get(key, NO_LABELS) | {name}
    return ours(lambda obs: table.get(key_of(obs), NO_LABELS))


def _observation(value: Any, space: spaces.Space[Any]) -> Any:
    """Return a TOML value as an observation in `space`, or refuse it."""
    if isinstance(space, spaces.Tuple):
        if isinstance(value, list) and len(value) == len(space):
            return tuple(map(_observation, value, space.spaces))
    elif isinstance(space, spaces.Dict):
        if isinstance(value, dict) and value.keys() == space.spaces.keys():
            return {key: _observation(part, space[key]) for key, part in value.items()}
    elif space.shape is None:
        if isinstance(value, str) and value in space:
            return value
    elif np.dtype(space.dtype).kind == "f":
        raise InputError('continuous observations cannot be listed. Use "module:function".')
    else:
        array = _whole_numbers(value, space.dtype)
        if array is not None and array in space:
            return array
    raise InputError(f"{value!r:.60} is no observation of this world, whose space is {space}.")


def _whole_numbers(value: Any, dtype: Any) -> Any:
    """Return an array of `dtype` that equals `value`, or None if there is none."""
    try:
        given = np.array(value)
    except ValueError:  # Its rows differ in length.
        return None
    whole = given.dtype.kind in ("i", np.dtype(dtype).kind)
    if whole and np.array_equal(given.astype(dtype), given):
        return given.astype(dtype)
    return None
