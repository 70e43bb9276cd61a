"""Keeping the tables of `simulation`. Rows are filled as episodes reach them."""

import numpy as np

from ruleward._arrays import Indices, Mask, indices, with_room
from ruleward._extract.known_world import KnownWorld
from ruleward._mdp.sparse import MDP, Starts
from ruleward._product.product import Product
from ruleward._product.shield_table import ShieldTable
from ruleward._product.simulation import Dynamics, ShieldMoves, StartTable, cumulative_probabilities
from ruleward._product.transitions import TransitionTable
from ruleward._spec.memories.specification import Config, Specification


class Simulator:
    """The tables by which kernels play the episodes of one environment.

    Args:
        spec: The memories.
        world: The world.
        shield: The shield, if any.
        replaces: Whether the player may ask for an action that the shield forbids. If not, a
            shield with only one state has nothing to do, and gets no table.

    Attributes:
        table: The memories but the shield's state. Its rows are the kernels' rows.
        n_shield_states: How many states the shield has; 1 if there is none.
        dynamics: As `simulation` takes it, and so are `shield` and `starts`. `fill` and `number`
            may put larger ones in their place.
    """

    def __init__(
        self, spec: Specification, world: KnownWorld, shield: ShieldTable | None, *, replaces: bool
    ) -> None:
        world.model.require_reward("A step", spec.world_reward)
        self._spec = spec
        self._shield_table = shield
        self.table = table = TransitionTable(spec.without_shield_state, world)
        self.n_shield_states = spec.n_shield_states

        model = table.model
        self.dynamics = Dynamics(
            _first_outcomes(model.mdp, model.action, model.n_actions),
            cumulative_probabilities(model.mdp.first_outcome, model.mdp.probability),
            model.mdp.successor,
            model.event,
            table.successor,
            table.reward,
            table.violated,
        )
        shield_states = [0] * len(table.starts)
        if shield is not None:
            shield_states = shield.first_levels(spec, world)
        positions = np.column_stack([table.start_states, table.starts, shield_states])
        self.starts = _start_table(model.starts, positions, table.violated_at_start())
        self.shield: ShieldMoves | None = None
        if shield is not None and (replaces or self.n_shield_states > 1):
            self.shield = _shield_moves(shield, model.n_states)
        self._n_placed = 0  # How many rows the shield's table covers.
        self._take_in_rows()

    def config(self, row: int, shield_state: int) -> Config:
        """Return the configuration of all the memories at a row and a state of the shield."""
        return self._spec.with_shield_state(self.table.configs[row], shield_state)

    def number(self, config: Config) -> int:
        """Return the row of one of the table's configurations, which is unfilled if it is new."""
        row = self.table.number(config)
        self._take_in_rows()
        return row

    def fill(self, row: int) -> None:
        """Make a row ready to be stepped from."""
        self.table.fill(row)
        self._take_in_rows()

    def _take_in_rows(self) -> None:
        table = self.table
        if self.dynamics.next_row is not table.successor:
            self.dynamics = self.dynamics._replace(
                next_row=table.successor, reward=table.reward, violated=table.violated
            )
        if self.shield is None or self._shield_table is None:
            return
        place = with_room(self.shield.place, len(table.configs))
        states = np.arange(table.model.n_states)
        for row in range(self._n_placed, len(table.configs)):
            place[row] = self._shield_table.find(states, [self.config(row, 0)])
        self.shield = self.shield._replace(place=place)
        self._n_placed = len(table.configs)


def as_a_world(product: Product) -> tuple[Dynamics, StartTable]:
    """Return the tables of a product, as a world whose memories have one row.

    Its events are the cells of the product's table, and its states hold the shield's state too. An
    outcome that leads out of the product has a negative successor, though its episode goes on.
    """
    table = product.table
    table.model.require_reward("A step", table.spec.world_reward)
    mdp = product.mdp
    dynamics = Dynamics(
        _first_outcomes(mdp, product.action, table.model.n_actions),
        cumulative_probabilities(mdp.first_outcome, mdp.probability),
        mdp.successor,
        product.event,
        np.minimum(table.successor, 0).reshape(1, -1),
        table.reward.reshape(1, -1),
        table.violated.reshape(1, -1),
    )
    positions = np.zeros((len(table.starts), 3), np.int32)
    positions[:, 0] = np.arange(len(table.starts))
    return dynamics, _start_table(table.model.starts, positions, table.violated_at_start())


def _first_outcomes(mdp: MDP, action: Indices, n_actions: int) -> Indices:
    if mdp.n_choices == mdp.n_states * n_actions:
        return mdp.first_outcome[:-1].reshape(-1, n_actions)
    found = np.full((mdp.n_states, n_actions), -1, np.int32)
    found[mdp.choice_states(), action] = mdp.first_outcome[:-1]
    return found


def _start_table(starts: Starts, positions: Indices, violated: Mask) -> StartTable:
    return StartTable(len(starts.states), starts.thresholds(), indices(positions), violated)


def _shield_moves(shield: ShieldTable, n_states: int) -> ShieldMoves:
    """Return a shield's table with no rows yet, and with its last entry for unreachable pairs."""
    next_state = shield.permissions.next_level
    unchanged = np.empty_like(next_state[:1])
    unchanged[:] = np.arange(next_state.shape[2])
    return ShieldMoves(
        np.zeros((0, n_states), np.int32),
        np.concatenate([next_state, unchanged]),
        indices(np.append(shield.permissions.fallback, 0)),
    )
