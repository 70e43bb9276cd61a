"""The compiled path: keeping the arrays that `rule.train` works on."""

import numpy as np

from ruleward._arrays import Floats, indices, with_room
from ruleward._envs.problem import Problem
from ruleward._envs.stack import Stack
from ruleward._errors import LimitError
from ruleward._interrupts import uninterrupted
from ruleward._learn import rule
from ruleward._learn.loop import Loop, endless_training, forbid
from ruleward._learn.memory import Memory
from ruleward._limits import limits
from ruleward._machines.objective import Config

ROWS_PER_STATE = 4
"""Q has a row for every state with every configuration met, reachable or not: allow for that."""

_UPDATES_PER_CALL = 2_000_000
_PATIENCE = 100


class OutgrownError(Exception):
    """The arrays would pass a limit. Learning can go on by stepping, which keeps fewer rows."""


class CompiledLoop(Loop):
    """Holds Q as one block of rows for each configuration, and adds blocks as counters rise."""

    compiled = True

    def __init__(self, memory: Memory, stack: Stack, by_episodes: bool, problem: Problem) -> None:
        super().__init__(memory, stack, by_episodes)
        self._world, self._table = problem.world, problem.table
        self._n_states = self._world.model.n_states
        self._inherits = bool(memory.table.rows)
        self._blocks = 0
        self._q: Floats = np.zeros((0, self._world.model.n_actions))
        self._stored = np.zeros(0, np.int32)  # Each row's place in the memory's table, or -1.
        self._group = np.zeros(0, np.int32)
        self._groups: dict[Config, int] = {}
        self._siblings = np.zeros((1, 0), np.int32)
        self._cursor = np.full(6, -1, np.int64)
        self._world_rng = np.random.default_rng(self._world_seed)
        starts = self._world.model._starts
        self._beginnings = rule.Beginnings(
            starts.states,
            self._table.starts,
            self._table.violated_at_start(),
            np.cumsum(starts.probability[:-1]),
            starts.uniform,
            stack.max_steps or (_PATIENCE * limits.episode_steps if self._endless else -1),
            self._endless,
        )
        self._rule = memory.settings.rule()
        self._add_blocks()
        self._train(0, 0)  # Compile now, while Ctrl-C still works.

    def run(self, last_step: int, last_episode: int) -> None:
        """Learn until the history holds that many steps or that many episodes."""
        history = self._memory.history
        while history.steps < last_step and history.episodes < last_episode:
            pause = history.steps + max(1, _UPDATES_PER_CALL // (1 + self._siblings.shape[1]))
            with uninterrupted():
                status = self._train(min(last_step, pause), min(last_episode, history.make_room()))
            if status == rule.NEEDS_CONFIG:
                try:
                    self._prepare(int(self._cursor[rule.CONFIG]))
                except LimitError:
                    raise OutgrownError from None
            elif status == rule.NEGATIVE_COUNTER:
                self._table.raise_negative(self._cursor[rule.CONFIG], self._cursor[rule.EVENT])
            elif status == rule.ENDLESS:
                raise endless_training()

    def _train(self, last_step: int, last_episode: int) -> int:
        table, history = self._table, self._memory.history
        return rule.train(
            self._world.model._outcomes,
            rule.Tables(table.successor, table.reward, table.violated, self._group, self._siblings),
            self._beginnings,
            self._rule,
            self._q,
            rule.Progress(self._cursor, history.counts, history.rewards, history.lengths),
            self._world_rng,
            self._memory.rng,
            last_step,
            last_episode,
        )

    def _prepare(self, row: int) -> None:
        """Make ready all that a step from one configuration reads and writes."""
        table, objective = self._table, self._stack.objective
        config, group = table.configs[row], 0
        table.fill(row)
        if (alternatives := self._alternatives) is not None:
            if alternatives.meet(objective.counters(config)):
                self._groups.clear()
                self._group[:] = -1
            rule_states = config[objective.split :]
            if rule_states not in self._groups:
                siblings = indices(
                    [[table.number(each) for each in alternatives.beside(rule_states)]]
                )
                for sibling in siblings[0, ~table.filled[siblings[0]]]:
                    table.fill(sibling)
                self._siblings = np.vstack([self._siblings, siblings]) if self._groups else siblings
                self._groups[rule_states] = len(self._groups)
            group = self._groups[rule_states]
        self._add_blocks()
        self._group[row] = group

    def _add_blocks(self) -> None:
        blocks, size = len(self._table.configs), self._n_states
        if blocks * size > ROWS_PER_STATE * limits.product_states:
            raise limits.error("product_states", "The Q-table is too large to compile")
        self._q = with_room(self._q, blocks * size)
        self._stored = with_room(self._stored, blocks * size, -1)
        self._group = with_room(self._group, blocks, -1)
        for block in range(self._blocks, blocks):
            self._start_block(self._table.configs[block], slice(block * size, (block + 1) * size))
            self._blocks = block + 1

    def _start_block(self, config: Config, rows: slice) -> None:
        q, stored, known = self._q[rows], self._stored[rows], self._memory.table
        q[:] = self._initial(config)
        if self._inherits:
            keys = (self._stack.key(self._world.observe(state), config) for state in range(len(q)))
            stored[:] = [known.rows.get(key, -1) for key in keys]
            q[stored >= 0] = known.values[stored[stored >= 0]]
        allowed = None
        if self._stack.shield is not None:
            replacements = self._stack.shield._replacements
            allowed = (
                replacements.look_up(np.arange(len(q)), [config], 0)[0] == replacements.unchanged
            )
        forbid(q, allowed, self._initial(config))

    def sync(self) -> None:
        """Copy every row that says something into the memory's table."""
        super().sync()
        known, size = self._memory.table, self._n_states
        for block, config in enumerate(self._table.configs[: self._blocks]):
            rows = slice(block * size, (block + 1) * size)
            q, stored = self._q[rows], self._stored[rows]
            touched = (q != self._initial(config)).any(axis=1)
            for state in np.flatnonzero(touched & (stored < 0)).tolist():
                if (key := self._stack.key(self._world.observe(state), config)) is not None:
                    stored[state] = known.row(key, 0.0)
            known.values[stored[stored >= 0]] = q[stored >= 0]
