"""The compiled path: keeping the arrays that `td_kernel.train` works on."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from ruleward._arrays import Floats, Indices, indices, with_room
from ruleward._envs.binding import Binding
from ruleward._errors import LimitError
from ruleward._interrupts import uninterrupted
from ruleward._learn.knowledge import Knowledge
from ruleward._learn.loop import Loop, endless_training, forbid
from ruleward._learn.td import td_kernel
from ruleward._limits import limits
from ruleward._mdp.draws import task_generator
from ruleward._product.transitions import TransitionTable
from ruleward._spec.memories.specification import Config
from ruleward._verify.rollouts import COMPILED_FACTOR

ROWS_PER_STATE = 4
"""Q has a row for every state with every configuration met, reachable or not: allow for that."""

# Ctrl-C waits for the kernel, so each call is kept to a fraction of a second.
_ROWS_AHEAD = 50_000
_UPDATES_PER_CALL = 2_000_000


class OutgrownError(Exception):
    """The arrays would pass a limit. Learning can go on by stepping, which keeps fewer rows."""


def episodes_of(
    table: TransitionTable, time_limit: int | None, *, endless: bool
) -> td_kernel.Episodes:
    """Return how a kernel starts and cuts episodes. If `endless`, a very long one is an error."""
    starts, longest = table.model.starts, COMPILED_FACTOR * limits.episode_steps
    return td_kernel.Episodes(
        starts.states,
        table.starts,
        table.violated_at_start(),
        starts.thresholds(),
        longest if endless else time_limit or -1,
        endless,
    )


class CompiledLoop(Loop):
    """Holds Q as one block of rows for each configuration, and adds blocks as counters rise.

    Under a budget shield, each state of a block has a row for each level. States that look
    alike all use the rows of the first, and so do blocks.
    """

    compiled = True

    def __init__(self, knowledge: Knowledge, binding: Binding, by_episodes: bool) -> None:
        super().__init__(knowledge, binding, by_episodes)
        self._world = binding.world
        self._table = TransitionTable(binding.spec.without_budget, binding.world)
        self._budget, self._n_levels = None, 1
        if binding.shield and binding.spec.budget:
            next_level, first = (
                binding.shield.permissions.next_level,
                binding.spec.first_levels,
            )
            self._n_levels = binding.shield.n_levels
            rows = np.zeros((0, self._n_levels), np.int32)
            self._budget = td_kernel.Budget(next_level[:0].copy(), rows, indices(first))
        if self._dual and not self._dual.on_risk:
            self._dual = self._dual._replace(costs=self._table.cost[0].copy())
        self._n_states = self._world.model.n_states
        self._alias = self._aliasing.first
        self._owners = np.arange(self._n_states) if self._alias is None else np.unique(self._alias)
        self._replaced: Indices | None = None
        self._pair_alias: Indices | None = None
        if self._alias is not None or binding.spec.hidden:
            self._pair_alias = np.zeros(0, np.int32)
        self._first_alike: dict[Config, int] = {}  # The block whose rows each observation has.
        if binding.shield and (binding.partially_observed or binding.spec.hidden):
            self._replaced = np.zeros((0, self._n_levels, self._world.model.n_actions), np.int32)
        self._inherits = bool(knowledge.table.rows)
        self._blocks = 0
        self._q: Floats = np.zeros((0, self._world.model.n_actions))
        self._moves = None if knowledge.table.moves is None else self._q.astype(np.uint8)
        self._stored = np.zeros(0, np.int32)  # Each row's place in the knowledge's table, or -1.
        self._group = np.zeros(0, np.int32)
        self._groups: dict[Config, int] = {}
        self._replayed = np.zeros((1, 0), np.int32)
        self._cursor = np.full(7, -1, np.int64)
        self._world_rng = np.random.default_rng(self._world_seed)
        self._task_rng = task_generator(self._world_seed)
        self._episodes = episodes_of(self._table, binding.time_limit, endless=self._endless)
        self._td = knowledge.settings.td_rule()
        self._meet_violations()
        self._add_blocks()
        self._train(0, 0)  # Compile now, while Ctrl-C still works.

    def run(self, last_step: int, last_episode: int) -> None:
        """Learn until the history holds that many steps or that many episodes."""
        history = self._knowledge.history
        while history.steps < last_step and history.episodes < last_episode:
            replays = self._replayed.shape[1] * self._table.spec.branching
            updates = self._n_levels * (1 + replays)
            pause = history.steps + max(1, _UPDATES_PER_CALL // updates)
            with uninterrupted():
                status = self._train(min(last_step, pause), min(last_episode, history.make_room()))
            if status == td_kernel.NEEDS_CONFIG:
                try:
                    self._prepare(int(self._cursor[td_kernel.CONFIG]))
                except LimitError:
                    raise OutgrownError from None
            elif status == td_kernel.NEGATIVE_COUNTER:
                self._table.raise_negative(
                    self._cursor[td_kernel.CONFIG], self._cursor[td_kernel.EVENT]
                )
            elif status == td_kernel.ENDLESS:
                raise endless_training()

    def _train(self, last_step: int, last_episode: int) -> int:
        table, history, model = self._table, self._knowledge.history, self._world.model
        task = table.spec.forever
        return td_kernel.train(
            (model.mdp, model.action, model.event),
            td_kernel.Tables(
                table.successor, table.reward, table.violated, self._group, self._replayed
            ),
            self._budget,
            self._dual,
            td_kernel.Forever(table.accepting, table.success, task.branching) if task else None,
            self._pair_alias,
            self._replaced,
            self._episodes,
            self._td,
            self._q,
            self._moves,
            td_kernel.Progress(self._cursor, history.counts, history.rewards, history.lengths),
            self._world_rng,
            self._task_rng if len(self._episodes.configs) > 1 else None,
            self._knowledge.rng,
            last_step,
            last_episode,
        )

    def _prepare(self, row: int) -> None:
        """Make ready all that a step from one configuration reads and writes."""
        table, spec = self._table, self._table.spec
        config, group = table.configs[row], 0
        table.fill(row)
        if (alternatives := self._alternatives) is not None:
            if alternatives.meet(spec.counters(config)):
                # New counter values join every group, so all are prepared again.
                self._groups.clear()
                self._group[:] = -1
            rule_states = spec.project(config, spec.without(spec.task))
            if rule_states not in self._groups:
                others = indices(
                    [[table.number(each) for each in alternatives.beside(spec, config)]]
                )
                for other in others[0, ~table.filled[others[0]]]:
                    table.fill(other)
                self._replayed = np.vstack([self._replayed, others]) if self._groups else others
                self._groups[rule_states] = len(self._groups)
            group = self._groups[rule_states]
        self._add_blocks()
        self._group[row] = group

    def _add_blocks(self) -> None:
        blocks, size = len(self._table.configs), self._n_states * self._n_levels
        if blocks * size > ROWS_PER_STATE * limits.product_states:
            raise limits.error("product_states", "The Q-table is too large to compile")
        self._q = with_room(self._q, blocks * size)
        if self._moves is not None:
            self._moves = with_room(self._moves, blocks * size)
        self._stored = with_room(self._stored, blocks * size, -1)
        self._group = with_room(self._group, blocks, -1)
        for block in range(self._blocks, blocks):
            first = self._first_alike.setdefault(self._as_shown(block), block)
            if first == block:
                for config, rows in self._rows_of(block):
                    self._start_rows(self._binding.spec.as_shown(config), rows)
            self._add_aliases(block, first)
            self._add_levels(block)
            self._add_replacements(block)
            self._blocks = block + 1

    def _meet_violations(self) -> None:
        """Add the blocks after a violation, if they are few. Learning meets them too seldom.

        Then `predict` keeps to the allowed actions there.
        """
        shield, spec = self._binding.shield, self._table.spec
        if shield is None or shield.afterwards is None or shield.tracked.task is not spec.task:
            return
        configs = [each for each in shield.index.pairs()[1] if shield.tracked.violated_rules(each)]
        if len(configs) * self._n_states * self._n_levels <= _ROWS_AHEAD:
            for config in configs:
                self._table.number(spec.completed(config))

    def _as_shown(self, block: int) -> Config:
        return self._table.spec.as_shown(self._table.configs[block])

    def _add_aliases(self, block: int, first: int) -> None:
        if self._pair_alias is None:
            return
        states = np.arange(self._n_states) if self._alias is None else self._alias
        end = (block + 1) * self._n_states
        self._pair_alias = with_room(self._pair_alias, end)
        self._pair_alias[end - self._n_states : end] = first * self._n_states + states

    def _rows_of(self, block: int) -> Iterator[tuple[Config, slice]]:
        """Yield a block's configuration at each level, with the rows of its states."""
        size, config = self._n_states * self._n_levels, self._table.configs[block]
        for level in range(self._n_levels):
            rows = slice(block * size + level, (block + 1) * size, self._n_levels)
            yield self._binding.spec.at_level(config, level), rows

    def _start_rows(self, config: Config, rows: slice) -> None:
        """Fill the rows of a new configuration: with what was learnt before, or initial values."""
        q, stored, known = self._q[rows], self._stored[rows], self._knowledge.table
        q[:] = self._initial(config)
        owners, observe = self._owners, self._binding.source.observe
        if self._inherits:
            keys = (self._binding.key(observe(state), config) for state in owners.tolist())
            stored[owners] = [known.rows.get(key, -1) for key in keys]
            q[stored >= 0] = known.values[stored[stored >= 0]]
        allowed = np.ones(q.shape, np.bool_)
        allowed[owners] = self._aliasing.allowed(owners, [config])
        forbid(q, allowed, self._initial(config))

    def _add_replacements(self, block: int) -> None:
        if self._replaced is None or (shield := self._binding.shield) is None:
            return
        states, end = np.arange(self._n_states), (block + 1) * self._n_states
        self._replaced = with_room(self._replaced, end)
        for level, (config, _) in enumerate(self._rows_of(block)):
            self._replaced[end - len(states) : end, level] = shield.taken(states, [config])

    def _add_levels(self, block: int) -> None:
        if (budget := self._budget) is None or (shield := self._binding.shield) is None:
            return
        states, end = np.arange(self._n_states), (block + 1) * self._n_states
        next_level, rows = with_room(budget.next_level, end), with_room(budget.rows, end)
        config = shield.spec.at_level(self._table.configs[block], 0)
        next_level[end - len(states) : end] = shield.next_levels(states, [config])
        pairs = indices(end - len(states) + states)
        if self._pair_alias is not None:
            pairs = self._pair_alias[pairs]
        rows[end - len(states) : end] = pairs[:, None] * self._n_levels + np.arange(self._n_levels)
        self._budget = budget._replace(next_level=next_level, rows=rows)

    def sync(self) -> None:
        """Copy every row that differs from its initial values into the knowledge's table."""
        super().sync()
        known = self._knowledge.table
        blocks = [block for block in self._first_alike.values() if block < self._blocks]
        for config, rows in chain.from_iterable(map(self._rows_of, blocks)):
            q, stored = self._q[rows], self._stored[rows]
            touched = (q != self._initial(config)).any(axis=1)
            if self._moves is not None:
                touched |= self._moves[rows].any(axis=1)
            for state in np.flatnonzero(touched & (stored < 0)).tolist():
                if (
                    key := self._binding.key(self._binding.source.observe(state), config)
                ) is not None:
                    stored[state] = known.row(key, 0.0)
            known.values[stored[stored >= 0]] = q[stored >= 0]
            if self._moves is not None:
                known.add_moves(stored, self._moves[rows])
