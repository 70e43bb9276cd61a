"""A Binding as the arrays of `stepping`. Rows are filled as copies reach them."""

import numpy as np

from ruleward._arrays import indices, with_room
from ruleward._envs.binding import Binding
from ruleward._envs.vector.batch_step import (
    ACCEPTS,
    ENDS,
    VIOLATES,
    Guard,
    Moves,
    World,
    running_totals,
)
from ruleward._product.transitions import ENDED, NEGATIVE, TransitionTable
from ruleward._spec.memories.specification import Config


class Tables:
    """The world, the moves and the shield.

    Attributes:
        table: The memories without a budget. Its rows are the kernels' rows.
        configs: The configuration of each row at each level, by ``row * levels + level``.
    """

    def __init__(self, binding: Binding) -> None:
        self._binding, spec = binding, binding.spec
        self.table = table = TransitionTable(spec.without_budget, binding.world)
        model, n_tasks = table.model, len(spec.drawn_tasks)
        choice = np.full((model.n_states, model.n_actions), -1, np.int32)
        choice[model.mdp.choice_states(), model.action] = np.arange(model.mdp.n_choices)
        n_starts = len(model.starts.states)
        levels = np.repeat(spec.first_levels, n_starts)
        reports = len(model.events.reward) + np.tile(np.arange(n_starts), n_tasks)
        starts = table.start_states, table.starts, levels, table.violated_at_start(), reports
        self.world = World(
            choice,
            model.mdp.first_outcome,
            model.mdp.successor,
            running_totals(model.mdp.first_outcome, model.mdp.probability),
            model.event,
            np.cumsum(model.starts.probability[:-1]),
            indices(np.stack(starts, axis=1).reshape(n_tasks, n_starts, 5)),
            binding.time_limit or -1,
            spec.clock is not None,
        )
        shape = table.reward.shape
        self.moves = Moves(
            table.filled, np.zeros(shape, np.int32), table.reward, np.zeros(shape, np.int8)
        )
        self.guard = None
        if shield := binding.shield:
            next_level, fallback, _, _ = shield.permissions
            self.guard = Guard(np.zeros((0, model.n_states), np.int32), next_level, fallback)
        self.configs: list[Config] = []
        self._add_rows()

    def fill(self, row: int) -> None:
        """Make a row ready to be stepped from."""
        table, events = self.table, self.table.model.events
        table.fill(row)
        successor, config = table.successor[row].copy(), table.configs[row]
        after = np.where(successor == NEGATIVE, -1, successor)
        # An episode's last observation shows a configuration that no step begins in.
        for label in np.unique(events.label[successor == ENDED]).tolist():
            last = table.number(table.spec.advance(config, events.label_sets[label]).config)
            after[(events.label == label) & (successor == ENDED)] = last
        self._add_rows()
        self.moves.after[row] = after
        self.moves.marks[row] = (
            ENDS * (successor == ENDED)
            + VIOLATES * table.violated[row]
            + ACCEPTS * table.accepting[row]
        )

    def _add_rows(self) -> None:
        table, spec, shield = self.table, self._binding.spec, self._binding.shield
        rows, (_, after, _, marks) = len(table.configs), self.moves
        self.moves = Moves(
            table.filled, with_room(after, rows), table.reward, with_room(marks, rows)
        )
        for row in range(len(self.configs) // spec.n_levels, rows):
            self.configs += [spec.at_level(table.configs[row], k) for k in range(spec.n_levels)]
            if shield and self.guard:
                self.guard = self.guard._replace(place=with_room(self.guard.place, rows))
                self.guard.place[row] = shield.find(
                    np.arange(table.model.n_states), self.configs[-1:]
                )
