"""Batches of observations, made from the numbers that a trace reports."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from ruleward._arrays import Floats, Integers
from ruleward._envs.binding import Binding
from ruleward._envs.layout import is_numeric
from ruleward._envs.vector.observations import Observations
from ruleward._envs.vector.traced_step import join_numbers
from ruleward._extract.gym.parts import leaves, misfit
from ruleward._spec.memories.specification import Config

Space = spaces.Space[Any]


def why_not_shown(binding: Binding) -> str | None:
    """Return why `TracedObservations` cannot make this environment's observations, if so."""
    if not is_numeric(binding.env.observation_space):
        return "its observations are not made of numbers"
    if binding.tracker is None:
        return None
    layout = binding.tracker.layout
    if layout.obs_type == "discrete":
        return "obs_type='discrete' needs a model"
    one_hot = spaces.Discrete | spaces.MultiDiscrete
    has_one_hot = any(isinstance(leaf, one_hot) for _, leaf in leaves(layout.world_space))
    if layout.obs_type == "box" and has_one_hot:
        return "obs_type='box' needs a model where the world's observation has Discrete parts"
    return None


class TracedObservations(Observations):
    """Puts the world's numbers beside the memories' part.

    Args:
        binding: The environment.
        world_space: The space of the world's own observations.
        first: Any configuration that can be shown.
    """

    def __init__(self, binding: Binding, world_space: Space, first: Config) -> None:
        self._world_space = world_space
        whole: list[bool] = []
        for _, leaf in leaves(world_space):
            whole += [np.dtype(leaf.dtype).kind != "f"] * _size(leaf)
        self._whole_columns = np.flatnonzero(whole)
        super().__init__(binding, _unflattened(world_space, np.zeros(len(whole))), first)

    def of(self, numbers: Floats, configs: Integers, listed: Sequence[Config]) -> Any:
        """Return the batch for the first columns of `numbers`, with the `configs` in `listed`."""
        by_copy = numbers[:, : len(configs)].T
        self._refuse_unshowable(configs, listed)
        if len(self._whole_columns):
            self._refuse_fractions(by_copy)
        if self._kind in ("flat", "box"):
            batch = np.empty((len(configs), len(numbers) + self._tail), self._by_config.dtype)
            join_numbers(numbers, self._by_config, configs, batch)
            return batch
        world = _unflattened(self._world_space, by_copy)
        if self._kind == "world":
            return world
        own = {field.key for field in self._binding.spec.fields}
        entries = {}
        for key, part in self._by_config.items():
            if key in own:
                entries[key] = part.take(configs, axis=0)
            elif self._kind == "goal":
                entries[key] = world[key]
            elif key == "orig":
                entries[key] = world
            else:
                entries[key] = world[key.removeprefix("orig_")]
        return entries

    def _refuse_fractions(self, numbers: Floats) -> None:
        """Refuse what the cast to the declared type would round."""
        declared_whole = numbers[:, self._whole_columns]
        wrong = (declared_whole != np.floor(declared_whole)).any(axis=1)
        if wrong.any():
            raise misfit(numbers[wrong.argmax()], self._world_space, ", which holds whole numbers")


def _size(space: Space) -> int:
    return sum(math.prod(leaf.shape or ()) for _, leaf in leaves(space))


def _unflattened(space: Space, numbers: Floats) -> Any:
    """Return the observation, or the batch, whose numbers lie along the last axis."""
    if isinstance(space, spaces.Dict):
        return dict(zip(space.spaces, _parts(list(space.values()), numbers), strict=True))
    if isinstance(space, spaces.Tuple):
        return tuple(_parts(space.spaces, numbers))
    shape = numbers.shape[:-1] + (space.shape or ())
    return numbers.astype(space.dtype, order="C").reshape(shape)


def _parts(parts: Sequence[Space], numbers: Floats) -> list[Any]:
    found = []
    begin = 0
    for part in parts:
        end = begin + _size(part)
        found.append(_unflattened(part, numbers[..., begin:end]))
        begin = end
    return found
