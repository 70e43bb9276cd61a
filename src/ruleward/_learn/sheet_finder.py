"""Finding a model's states in a table's sheets, without making the key of every pair."""

from collections.abc import Hashable

import numpy as np

from ruleward._arrays import Array, Integers
from ruleward._envs.binding import Binding
from ruleward._learn.sheets import Sheets
from ruleward._spec.memories.specification import Config

_UNASKED = -2


class SheetFinder:
    """Makes one key for each state of the world, and one for each configuration.

    Args:
        sheets: Where to look.
        binding: The environment, which has a model or a shield.
        adds: Whether a new observation of the world gets a column. If not, it has -1.
    """

    def __init__(self, sheets: Sheets, binding: Binding, *, adds: bool) -> None:
        self._sheets = sheets
        self._binding = binding
        self._adds = adds
        self._columns = np.full(binding.source.world.model.n_states, _UNASKED, np.int64)

    def of_states(self, states: Array, config: Config) -> tuple[Hashable, Integers] | None:
        """Return the memories' part and each state's column; None if `config` cannot be shown."""
        key = self._key(int(states[0]), config)
        if key is None:
            return None
        sheets = self._sheets
        for state in states[self._columns[states] == _UNASKED].tolist():
            world, _ = sheets.split.parts(self._key(state, config))
            if self._adds:
                sheets.column(world)
            self._columns[state] = sheets.columns.get(world, -1)
        return sheets.split.parts(key)[1], self._columns[states]

    def _key(self, state: int, config: Config) -> Hashable:
        return self._binding.key(self._binding.source.observe(state), config)
