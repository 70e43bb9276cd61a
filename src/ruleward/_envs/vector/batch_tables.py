"""The tables of a compiled vector: a simulation's, and what the copies report."""

import numpy as np

from ruleward._arrays import with_room
from ruleward._envs.binding import Binding
from ruleward._envs.vector.batch_step import Reports
from ruleward._product.simulator import Simulator
from ruleward._product.transitions import ENDED
from ruleward._spec.memories.specification import Config


class Tables:
    """Rows are filled as copies reach them.

    Attributes:
        simulator: What the world, the memories and the shield do.
        configs: Each configuration, by ``row * shield states + shield state``.
        arguments: The first arguments of `batch_step.step`.
    """

    def __init__(self, binding: Binding) -> None:
        self.simulator = Simulator(binding.spec, binding.world, binding.shield, replaces=True)
        self.configs: list[Config] = []
        self._shown_row = np.zeros(self.simulator.table.reward.shape, np.int32)
        self._max_steps = binding.time_limit or -1
        self._truncates = binding.spec.clock is None
        self._take_in_rows()

    def fill(self, row: int) -> None:
        """Make a row ready to be stepped from."""
        simulator = self.simulator
        table = simulator.table
        events = table.model.events
        simulator.fill(row)
        shown = table.successor[row].copy()
        ends = shown == ENDED
        # An episode's last observation shows a configuration that no step begins in.
        for label in np.unique(events.label[ends]).tolist():
            last = table.spec.advance(table.configs[row], events.label_sets[label]).config
            shown[ends & (events.label == label)] = simulator.number(last)
        self._take_in_rows()
        self._shown_row[row] = shown

    def _take_in_rows(self) -> None:
        simulator = self.simulator
        table = simulator.table
        n_shield_states = simulator.n_shield_states
        for row in range(len(self.configs) // n_shield_states, len(table.configs)):
            self.configs += [simulator.config(row, state) for state in range(n_shield_states)]
        self._shown_row = with_room(self._shown_row, len(table.configs))
        reports = Reports(
            table.filled, self._shown_row, table.accepting, self._max_steps, self._truncates
        )
        self.arguments = (
            tuple(simulator.dynamics),
            tuple(simulator.starts),
            tuple(reports),
            simulator.shield,
        )
