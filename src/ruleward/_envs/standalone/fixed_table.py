"""A saved shield's table, which may meet other worlds than the one that it was made for."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ruleward._arrays import Indices, Integers, ranges
from ruleward._product.shield_table import ShieldTable
from ruleward._spec.memories.specification import Config


@dataclass(frozen=True, eq=False, kw_only=True)
class FixedTable(ShieldTable):
    """Gives the same permissions at the same observation, in whichever world.

    Attributes:
        has_unseen: Whether its model allows for steps that were never seen. One may lead to a pair
            that the product lacks, which then acts as the most like pair with the same state.
        own_states: (states,). For each state of `world`, the one that has its observation in the
            model which the table was made for, or -1. None if `world` is that model.
    """

    has_unseen: bool
    own_states: Indices | None = None

    def find(self, states: Any, configs: list[Config], which: Any = 0) -> Integers:
        """Return the permissions' row for each of `states` with ``configs[which]``, or -1."""
        if self.own_states is not None:
            states = self.own_states[states]
        found = super().find(states, configs, which)
        if not self.has_unseen or found.min(initial=0) >= 0:
            return found
        states, which, _ = np.broadcast_arrays(states, which, found)
        for at in np.flatnonzero(found < 0):
            found[at] = self._most_like(int(states[at]), configs[which[at]])
        return found

    def first_level(self, task: int, state: int) -> int:
        """Return the level at which an episode of a task starts in a state of the world."""
        if self.own_states is not None:
            state = int(self.own_states[state])
        return super().first_level(task, state)

    def pairs(self) -> tuple[Integers, list[Config], Integers]:
        """Return the product's states at every level, as the arguments of `allowed`."""
        states, configs, which = super().pairs()
        if self.own_states is None:
            return states, configs, which
        order = np.argsort(self.own_states)
        first = np.searchsorted(self.own_states[order], states, "left")
        end = np.searchsorted(self.own_states[order], states, "right")
        return order[ranges(first, end)], configs, which.repeat(end - first)

    def lacks(self, state: int) -> bool:
        """Return whether an episode may come to this state of its own model, and find no row."""
        return self.has_unseen and state not in self._configs_at

    def _most_like(self, state: int, config: Config) -> int:
        """Return the row with `state` that is nearest in the rules' states, and then in others."""
        candidates = self._configs_at.get(state)
        if candidates is None:
            return -1
        own = self.spec.project(config, self.tracked)
        of_rule = [
            each in self.tracked.rules for each in self.tracked.memories for _ in each.fields
        ]
        gaps = np.abs(np.subtract(candidates, own))
        nearest = np.lexsort((gaps.sum(axis=1), (gaps[:, of_rule] > 0).sum(axis=1)))[0]
        return int(self.index.find(state, [candidates[nearest]])[0])

    @cached_property
    def _configs_at(self) -> dict[int, list[Config]]:
        states, configs, which = self.index.pairs()
        found: dict[int, list[Config]] = {}
        for state, row in zip(states.tolist(), which.tolist(), strict=True):
            found.setdefault(state, []).append(configs[row])
        return found
