"""Perceptual aliasing: what a learner can know where several states give one observation."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from ruleward._arrays import Indices, Integers, Mask, indices
from ruleward._envs.binding import Binding
from ruleward._extract.gym.keys import key_of
from ruleward._spec.memories.specification import Config


class Aliasing:
    """A world's states, grouped by their observation.

    A table has one row for an observation, so it gives up an action only if that is forbidden in
    every state which the observation may stand for. Elsewhere the shield replaces the action, and
    the learner finds out what asking for it is worth. That is also how its policy is later run.

    Attributes:
        first: (states,). The first state with the same observation, whose row they share; None if
            the world was not explored, and so its states are its observations.
    """

    def __init__(self, binding: Binding) -> None:
        self._binding = binding
        self._source = binding.source
        self._world = self._source.world
        self.first: Indices | None = None
        self._by_key: dict[Hashable, int] = {}
        if not self._source.shows_state:
            keys = map(key_of, map(self._source.observe, range(self._world.model.n_states)))
            self.first = indices([self._by_key.setdefault(key, s) for s, key in enumerate(keys)])
            self._members = np.argsort(self.first, kind="stable")
            self._sizes = np.bincount(self.first, minlength=len(self.first))
            self._offsets = np.cumsum(self._sizes) - self._sizes

    def states_at(self, world_obs: Any) -> Indices:
        """Return the states that give an observation, which need not be the latest."""
        if self.first is None:
            return indices([self._source.locate(world_obs)])
        first = self._by_key.get(key_of(world_obs))
        if first is None:
            return indices([])  # The agent remembers it from another world.
        return indices(self._members[self._offsets[first] :][: self._sizes[first]])

    def allowed_at(self, world_obs: Any, configs: list[Config]) -> Mask:
        """Return what may be asked for at an observation, as (configs, actions)."""
        states = self.states_at(world_obs)
        if not len(states):
            return np.ones((len(configs), self._world.model.n_actions), np.bool_)
        return self.allowed(np.full(len(configs), states[0]), configs, np.arange(len(configs)))

    def allowed(self, states: Any, configs: list[Config], which: Any = 0) -> Mask:
        """Return what may be asked for at the observations of `states` with ``configs[which]``."""
        binding = self._binding
        if self.first is None:
            return binding.allowed_actions(states, configs, which)
        # Each distinct question is put once, to every state that it may be about.
        asked = self.first[states].astype(np.int64) * len(configs) + which
        distinct, back = np.unique(asked, return_inverse=True)
        first, config = np.divmod(distinct, len(configs))
        sizes = self._sizes[first]
        begins = np.cumsum(sizes) - sizes
        alike = self._members[
            np.arange(sizes.sum()) + (self._offsets[first] - begins).repeat(sizes)
        ]
        config = config.repeat(sizes)
        allowed = binding.allowed_actions(alike, configs, config)
        # A pair in which no step can begin allows everything, and must not count.
        if binding.shield:
            acts = binding.shield.find(alike, configs, config) >= 0
        else:
            acts = self._world.acting[alike]
        found: Mask = np.logical_or.reduceat(allowed & acts[:, None], begins)
        unmet = ~found.any(axis=1)
        found[unmet] = np.logical_or.reduceat(allowed, begins)[unmet]
        return found[back]

    def next_shield_states(self, world_obs: Any, configs: list[Config]) -> Integers:
        """Return the shield's state after each action at an observation, as (configs, actions).

        Where states that look alike disagree, it is the lowest, in which the shield allows least.
        Where none of them allows the action, the shield's state stays.
        """
        shield = self._binding.shield
        assert shield is not None
        now = np.array([shield.spec.shield_state(config) for config in configs])  # (configs,)
        which = np.arange(len(configs))
        unknown = shield.spec.n_shield_states  # It is above every state.
        lowest = np.full((len(configs), self._world.model.n_actions), unknown, np.int64)
        for state in self.states_at(world_obs):
            states = np.full(len(configs), state)
            table = shield.next_levels(states, configs, which)  # (configs, actions, shield states)
            after = table[which, :, now]  # (configs, actions). It is negative if forbidden.
            reachable = shield.find(states, configs, which) >= 0  # (configs,)
            np.minimum(lowest, after, out=lowest, where=(after >= 0) & reachable[:, None])
        return np.where(lowest == unknown, now[:, None], lowest)

    @property
    def hides_masks(self) -> bool:
        """Whether only ``action_masks()`` tells the actions, and no shield replaces the others."""
        if self._binding.shield or self._source.shown is None:
            return False
        acting = np.flatnonzero(self._world.acting)
        return not np.array_equal(self.allowed(acting, [()]), self._world.model.available[acting])
