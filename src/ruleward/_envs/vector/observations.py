"""Batches of observations, put together from a table by state and a table by configuration."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array

from ruleward._arrays import Array, Indices, Integers
from ruleward._envs.binding import Binding
from ruleward._envs.vector.batch_step import join
from ruleward._errors import OutsideSpaceError
from ruleward._extract.gym.parts import numbers
from ruleward._spec.memories.specification import Config


class Observations:
    """Every layout keeps the world's part and the memories' apart. This encodes the memories'.

    Args:
        binding: The environment.
        some_obs: Any observation of the world.
        first: Any configuration that can be shown.
    """

    def __init__(self, binding: Binding, some_obs: Any, first: Config) -> None:
        self._binding = binding
        self._space = binding.env.observation_space
        self._kind = binding.tracker.layout.obs_type if binding.tracker else "world"
        self._some_obs = some_obs
        self._first = binding.encode(some_obs, first)
        self._encoded: list[Any] = []
        self._by_config: Any = None
        self._unshowable: list[int] = []
        sizes = [field.size for field in binding.spec.without_hidden.fields]
        self._tail = len(sizes)  # How many columns the memories have.
        if self._kind == "box":
            self._tail = sum(size or 1 for size in sizes)

    def _batch(self, encoded: Sequence[Any]) -> Any:
        room: Any = create_empty_array(self._space, len(encoded))
        return concatenate(self._space, encoded, room)

    def extend(self, configs: Sequence[Config]) -> None:
        """Take in those of `configs` that are new."""
        if len(configs) == len(self._encoded) or self._kind == "world":
            return
        for config in configs[len(self._encoded) :]:
            try:
                self._encoded.append(self._binding.encode(self._some_obs, config))
            except OutsideSpaceError:  # It may never be reached.
                self._unshowable.append(len(self._encoded))
                self._encoded.append(self._first)
        self._by_config = self._batch(self._encoded)
        if self._kind in ("flat", "box"):
            self._by_config = np.ascontiguousarray(self._by_config[:, -self._tail :])

    def _refuse_unshowable(self, configs: Integers, listed: Sequence[Config]) -> None:
        if self._unshowable:
            for number in np.intersect1d(configs, self._unshowable).tolist():
                self._binding.encode(self._some_obs, listed[number])  # This raises.


class ModelObservations(Observations):
    """Encodes each state of a model once, too."""

    def __init__(self, binding: Binding, first: Config) -> None:
        world = binding.world
        super().__init__(binding, binding.source.observe(int(world.model.starts.states[0])), first)
        layout = binding.tracker.layout if binding.tracker else None
        self._hot: Array | None = None
        observed = map(binding.source.observe, range(world.model.n_states))
        if layout and self._kind == "box" and isinstance(layout.world_space, spaces.Discrete):
            # A table of one-hot rows would grow with the square of the world.
            seen = list(observed)
            space = layout.world_space
            valid = range(space.start, space.start + space.n)
            for obs in (each for each in seen if type(each) is not int or each not in valid):
                binding.encode(obs, first)  # This refuses one that does not fit.
            self._hot = np.array(seen, np.int64).ravel() - space.start
            return
        encoded = [binding.encode(obs, first) for obs in observed]
        if layout is None and not binding.source.draws_from_model:
            for obs in encoded:
                numbers(self._space, obs)  # The batch is cast to the declared form.
        self._by_state = self._batch(encoded)
        if self._kind in ("flat", "box"):
            self._by_state = np.ascontiguousarray(self._by_state[:, : -self._tail])

    def of(self, states: Indices, configs: Integers, listed: Sequence[Config]) -> Any:
        """Return the batch for `states`, each with the configuration of that number in `listed`."""
        self._refuse_unshowable(configs, listed)
        if self._hot is not None:
            batch = np.zeros((len(states), len(self._first)), np.float32)
            batch[np.arange(len(states)), self._hot[states]] = 1.0
            batch[:, -self._tail :] = self._by_config[configs]
            return batch
        if self._kind in ("flat", "box"):
            return join(self._by_state, self._by_config, states, configs)
        if self._kind == "discrete":  # The memories are the number's lowest digits.
            return self._by_state.take(states) + (self._by_config.take(configs) - self._first)
        if self._kind == "world":
            return mapped(lambda part: part.take(states, axis=0), self._by_state)
        own = {field.key for field in self._binding.spec.fields}
        entries = {}
        for key, parts in self._by_state.items():
            if key in own:
                entries[key] = self._by_config[key].take(configs, axis=0)
            else:
                entries[key] = mapped(lambda part: part.take(states, axis=0), parts)
        return entries


def mapped(change: Callable[[Array], Any], batch: Any) -> Any:
    """Return a batch of any nesting with `change` applied to each of its arrays."""
    if isinstance(batch, dict):
        return {key: mapped(change, part) for key, part in batch.items()}
    if isinstance(batch, tuple):
        return tuple(mapped(change, part) for part in batch)
    return change(batch)


def of_copies(batch: Any, places: Integers) -> list[Any]:
    """Return the observation of each copy at `places`."""
    return [mapped(itemgetter(at), batch) for at in places.tolist()]
