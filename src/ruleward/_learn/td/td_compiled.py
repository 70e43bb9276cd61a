"""The compiled path of the TD learners: keeping the arrays that `td_kernel.train` works on."""

from collections.abc import Iterator

import numpy as np

from ruleward._arrays import Floats, Indices, indices, with_room
from ruleward._envs.binding import Binding
from ruleward._errors import LimitError
from ruleward._free_memory import require_memory
from ruleward._interrupts import uninterrupted
from ruleward._learn.agent_state import AgentState
from ruleward._learn.episodes import NEEDS_ROW
from ruleward._learn.loop import Loop, forbid
from ruleward._learn.sheets import Sheets
from ruleward._learn.simulated import SimulatedEpisodes
from ruleward._learn.td import td_kernel
from ruleward._learn.td.discounting import discounting_for
from ruleward._learn.td.updates import Moves
from ruleward._limits import limits
from ruleward._spec.memories.counterfactual import Alternatives
from ruleward._spec.memories.specification import Config

ROWS_PER_STATE = 4
"""Q has a row for every state with every configuration met, reachable or not: allow for that."""

_ROWS_AHEAD = 50_000
_GROWTH = 1.125  # Of Q, when it is full.
_UPDATES_PER_CALL = 2_000_000  # Ctrl-C waits for the kernel, so each call is kept short.


class OutgrownError(Exception):
    """The arrays would pass a limit. Learning can go on by stepping, which keeps fewer rows."""


class CompiledLoop(Loop):
    """Holds Q as one block of rows for each row of the memories' table, adding blocks as it grows.

    A block has a row for each state of the world in each state of the shield. States that look
    alike all use the rows of the first, and so do blocks.
    """

    compiled = True

    def __init__(self, agent: AgentState, binding: Binding, by_episodes: bool) -> None:
        super().__init__(agent, binding, by_episodes)
        spec = binding.spec
        # Q rules out all that the shield forbids, unless one of its rows serves several pairs.
        shares_rows = binding.partially_observed or bool(spec.hidden)
        self._episodes = SimulatedEpisodes(
            agent, binding, self._world_seed, endless=self._endless, replaces=shares_rows
        )
        self._simulator = self._episodes.simulator
        self._table = table = self._simulator.table
        self._n_states = table.model.n_states
        self._n_shield_states = self._simulator.n_shield_states
        self._block_size = self._n_states * self._n_shield_states
        n_actions = table.model.n_actions
        n_events = table.reward.shape[1]

        self._rule = agent.settings.td_rule()
        self._discounting = discounting_for(spec, agent.settings.gamma)
        self._terms = np.zeros((0, 2 * n_events))
        if self._dual:
            costs = np.zeros(n_events) if self._dual.on_risk else table.cost[0].copy()
            self._dual = self._dual._replace(costs=costs)

        self._n_blocks = 0
        self._begins: dict[int, int] = {}  # The first row of Q of each block that has its own.
        self._unentered: set[int] = set()
        self._entered_late: set[int] = set()
        self._q: Floats = np.zeros((0, n_actions))
        self._moves: Moves | None = None
        if agent.table.moves is not None:
            self._moves = np.zeros((0, n_actions), np.uint8)
        self._inherits = bool(agent.table.rows)
        self._marked: set[Config] = set()  # Those whose sheets say what is forbidden.
        self._stored = np.zeros(0, np.int32)  # Each row's place in the agent's table, or -1.

        self._first_alike_block: dict[Config, int] = {}  # By the configuration as it is shown.
        self._first_alike_state = indices(np.arange(self._n_states))
        if self._aliasing.first is not None:
            self._first_alike_state = self._aliasing.first
        self._owners = np.unique(self._first_alike_state)  # The states whose rows are used.
        self._q_rows: Indices | None = None
        if self._aliasing.first is not None or spec.hidden or self._simulator.shield:
            self._q_rows = np.zeros((0, self._n_shield_states), np.int32)

        self._group = np.zeros(0, np.int32)
        self._groups: dict[Config, int] = {}  # By the states of the memories other than the task.
        self._replays: td_kernel.Replays | None = None
        if self._alternatives is not None:
            by_option = np.arange(n_actions).reshape(spec.n_options, -1)
            same_in_world = np.tile(by_option.T, (spec.n_options, 1))
            self._replays = td_kernel.Replays(np.zeros((1, 0), np.int32), indices(same_in_world))

        self._meet_violations()
        self._add_blocks()
        self._train(0, 0)  # If it compiles at once, that is while Ctrl-C still works.

    def run(self, last_step: int, last_episode: int) -> None:
        """Learn until the history holds that many steps or that many episodes."""
        history = self._agent.history
        while history.steps < last_step and history.episodes < last_episode:
            pause = history.steps + max(1, _UPDATES_PER_CALL // self._updates_per_step())
            with uninterrupted():
                status = self._train(min(last_step, pause), last_episode)
            self._episodes.raise_for(status)
            if status == NEEDS_ROW:
                try:
                    self._prepare(self._episodes.position.row)
                except (LimitError, MemoryError):
                    raise OutgrownError from None

    def _updates_per_step(self) -> int:
        samples = 1
        if self._replays is not None:
            samples += self._replays.rows.shape[1] * self._replays.actions.shape[1]
        return samples * self._n_shield_states

    def _train(self, last_step: int, last_episode: int) -> int:
        learner = td_kernel.Learner(
            self._q,
            self._moves,
            self._q_rows,
            self._n_states,
            self._terms,
            self._group,
        )
        episodes = self._episodes
        progress = episodes.progress(last_step, last_episode)
        return td_kernel.train(
            episodes.tables,
            learner,
            self._rule,
            self._replays,
            self._dual,
            progress,
            *episodes.generators,
        )

    def _prepare(self, row: int) -> None:
        """Make ready all that a step from one row reads and writes."""
        self._fill(row)
        group = 0
        if self._alternatives is not None:
            group = self._group_of(self._table.configs[row], self._alternatives)
        self._add_blocks()
        self._group[row] = group

    def _fill(self, row: int) -> None:
        table = self._table
        if table.filled[row]:
            return
        n_before = len(table.configs)
        self._simulator.fill(row)
        if self._sheets is not None and self._q_rows is not None:
            self._note_entered(row, n_before)
        reward, discount = self._discounting.terms(
            table.reward[row], table.accepting[row], table.success[row]
        )
        self._terms = with_room(self._terms, row + 1)
        self._terms[row, 0::2] = reward
        self._terms[row, 1::2] = discount

    def _note_entered(self, row: int, n_before: int) -> None:
        """Keep track of the blocks that only a step which ends the episode has led to.

        A violation that ends it is one, and there may be such a block for each step of a clock.
        """
        entered = {row, *self._table.successor[row].tolist()}
        self._entered_late |= entered & self._unentered
        self._unentered -= entered
        self._unentered |= set(range(n_before, len(self._table.configs))) - entered

    def _group_of(self, config: Config, alternatives: Alternatives) -> int:
        """Return the line of `Replays.rows` for a configuration, making it if it is new."""
        spec = self._table.spec
        assert self._replays is not None
        if alternatives.meet(spec.counters(config)):
            # New counter values join every group, so all are prepared again.
            self._groups.clear()
            self._group[:] = -1
        others = spec.project(config, spec.without(spec.task))
        if others not in self._groups:
            rows = [self._simulator.number(each) for each in alternatives.beside(spec, config)]
            for row in rows:
                self._fill(row)
            lines = indices([rows])
            if self._groups:
                lines = np.vstack([self._replays.rows, lines])
            self._replays = self._replays._replace(rows=lines)
            self._groups[others] = len(self._groups)
        return self._groups[others]

    def _meet_violations(self) -> None:
        """Add the blocks after a violation, if they are few. Learning meets them too seldom.

        Then `predict` keeps to the allowed actions there.
        """
        shield = self._binding.shield
        spec = self._table.spec
        if shield is None or shield.afterwards is None or shield.tracked.task is not spec.task:
            return
        configs = [each for each in shield.index.pairs()[1] if shield.tracked.violated_rules(each)]
        if len(configs) * self._block_size <= _ROWS_AHEAD:
            for config in configs:
                self._simulator.number(spec.completed(config))

    def _add_blocks(self) -> None:
        """Give rows of Q to the blocks that have none, unless no step can enter them yet."""
        n_blocks = len(self._table.configs)
        new = [each for each in range(self._n_blocks, n_blocks) if each not in self._unentered]
        due = sorted({*new, *self._entered_late})
        self._make_room((len(self._begins) + len(due)) * self._block_size)
        self._group = with_room(self._group, n_blocks, -1)
        for block in due:
            shown = self._table.spec.as_shown(self._table.configs[block])
            first = self._first_alike_block.setdefault(shown, block)
            if first == block:
                begin = len(self._begins) * self._block_size
                for config, rows in self._rows_of(block, begin):
                    self._start_rows(self._binding.spec.as_shown(config), rows)
                self._begins[block] = begin  # Only now, as Ctrl-C may leave it unfinished.
            self._point_at_rows(block, self._begins[first])
        self._n_blocks = n_blocks
        self._entered_late.clear()

    def _make_room(self, n_rows: int) -> None:
        if n_rows > ROWS_PER_STATE * limits.product_states:
            raise limits.error("product_states", "The Q-table is too large to compile")
        if n_rows > len(self._q):
            self._grow_q(max(n_rows, int(_GROWTH * len(self._q))))
        if self._moves is not None:
            self._moves = with_room(self._moves, n_rows)
        if self._sheets is None:
            self._stored = with_room(self._stored, n_rows, -1)

    def _grow_q(self, n_rows: int) -> None:
        """Lengthen Q in place. With a copy beside it, it would need twice the memory."""
        before, n_actions = self._q.shape
        require_memory((n_rows - before) * n_actions * self._q.itemsize, "The Q-table")
        try:
            self._q.resize((n_rows, n_actions))
        except ValueError:  # Something else refers to it, as a debugger may.
            self._q = with_room(self._q, n_rows)

    def _point_at_rows(self, block: int, first_row: int) -> None:
        """Let the pairs of a block use the rows of Q from `first_row` on."""
        if self._q_rows is None:
            return
        begin = block * self._n_states
        end = begin + self._n_states
        self._q_rows = with_room(self._q_rows, end)
        lowest = first_row + self._first_alike_state * self._n_shield_states
        self._q_rows[begin:end] = lowest[:, None] + np.arange(self._n_shield_states)

    def _rows_of(self, block: int, begin: int) -> Iterator[tuple[Config, slice]]:
        """Yield a block's configuration in each state of the shield, with its rows of Q."""
        for shield_state in range(self._n_shield_states):
            rows = slice(begin + shield_state, begin + self._block_size, self._n_shield_states)
            yield self._simulator.config(block, shield_state), rows

    def _start_rows(self, config: Config, rows: slice) -> None:
        """Fill the rows of a new configuration: with what was learnt before, or initial values."""
        q = self._q[rows]
        initial = self._initial(config)
        q[:] = initial
        owners = self._owners
        if self._sheets is not None:
            self._inherit_sheet(self._sheets, config, q)
        elif self._inherits:
            known = self._agent.table
            stored = self._stored[rows]
            observe = self._binding.source.observe
            keys = (self._binding.key(observe(state), config) for state in owners.tolist())
            stored[owners] = [known.rows.get(key, -1) for key in keys]
            q[stored >= 0] = known.values[stored[stored >= 0]]
        allowed = np.ones(q.shape, np.bool_)
        allowed[owners] = self._aliasing.allowed(owners, [config])
        forbid(q, allowed, initial)

    def _inherit_sheet(self, sheets: Sheets, config: Config, q: Floats) -> None:
        found = self._finder.of_states(self._owners, config)
        if found is None:
            return
        memories, columns = found
        sheet = sheets.sheet(memories)
        if len(sheet.columns):
            known, learnt = sheet.find(columns)
            q[self._owners[known]] = sheet.values[learnt]

    def sync(self) -> None:
        """Copy every row that differs from its initial values into the agent's table."""
        super().sync()
        for block, begin in self._begins.items():
            for config, rows in self._rows_of(block, begin):
                if self._sheets is None:
                    self._store(config, rows)
                else:
                    self._store_sheet(self._sheets, config, rows)

    def _store_sheet(self, sheets: Sheets, config: Config, rows: slice) -> None:
        owners = self._owners
        found = self._finder.of_states(owners, config)
        if found is None:
            return
        memories, columns = found
        q = self._q[rows][owners]
        initial = self._initial(config)
        forbidden = q == -np.inf
        if config not in self._marked:
            sheets.mark(memories, columns, forbidden, initial)
            self._marked.add(config)
        learnt = ((q != initial) & ~forbidden).any(axis=1)
        learnt |= sheets.sheet(memories).find(columns)[0]  # It may be back at its initial values.
        moves = None
        if self._moves is not None:
            moves = self._moves[rows][owners] | sheets.read(memories, columns, initial)[1]
            learnt |= moves.any(axis=1)
            moves = moves[learnt]
        sheets.write(memories, columns[learnt], q[learnt], moves)

    def _store(self, config: Config, rows: slice) -> None:
        known = self._agent.table
        q = self._q[rows]
        stored = self._stored[rows]
        touched = (q != self._initial(config)).any(axis=1)
        if self._moves is not None:
            touched |= self._moves[rows].any(axis=1)
        for state in np.flatnonzero(touched & (stored < 0)).tolist():
            key = self._binding.key(self._binding.source.observe(state), config)
            if key is not None:
                stored[state] = known.row(key, 0.0)
        known.values[stored[stored >= 0]] = q[stored >= 0]
        if self._moves is not None:
            known.add_moves(stored, self._moves[rows])
