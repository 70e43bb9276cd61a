"""The compiled vector environment of a world whose code is traced."""

import math
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from ruleward._arrays import Floats, Mask, with_room
from ruleward._envs.binding import Binding
from ruleward._envs.letter_table import LetterTable
from ruleward._envs.vector import traced_step
from ruleward._envs.vector.batch_step import CONFIG, OVER, REPORT, TASK
from ruleward._envs.vector.compiled_vector import CompiledVectorEnv
from ruleward._envs.vector.infos import Info, MemoryInfos
from ruleward._envs.vector.traced_observations import TracedObservations
from ruleward._errors import InputError
from ruleward._extract.gym.labelled import labeller_of
from ruleward._extract.gym.reported import reported_in
from ruleward._extract.tracing import trace as traces
from ruleward._extract.tracing.batch_source import Batch
from ruleward._extract.tracing.python_step import PythonStep
from ruleward._extract.tracing.trace import Trace
from ruleward._extract.tracing.tracer import MOST_LABELS


class TracedVectorEnv(CompiledVectorEnv):
    """Runs the world's own `step` and `reset`, compiled, on a column of numbers for each copy.

    Args:
        binding: One copy.
        num_envs: The number of copies.
        mode: When a copy whose episode is over is reset.
        trace: That of the copy's labelled world. It has a `reset`.
        labelled: Whether the world reports ``info["labels"]``.

    Attributes:
        trace: The one given.
    """

    def __init__(
        self, binding: Binding, num_envs: int, mode: AutoresetMode, trace: Trace, *, labelled: bool
    ) -> None:
        super().__init__(binding, num_envs, mode)
        spec = binding.spec
        self.trace = trace
        self._labelled = labelled
        labeller = labeller_of(binding.env)
        self._reads_start = labelled and (labeller is None or labeller.of_states)
        self._settings = float(spec.world_reward), binding.time_limit or -1, bool(spec.clock)

        self._table = LetterTable(spec, trace.names)
        self._letters = tuple(self._table.letters)
        self._labels = np.empty(1, object)  # Those of each entry in the table.
        self._reported = reported_in(binding.env)
        self._infos = MemoryInfos(spec)
        world_space = binding.env.observation_space
        if binding.tracker:
            world_space = binding.tracker.layout.world_space
        self._observations = TracedObservations(binding, world_space, spec.start(None))

        n_action = math.prod(self.single_action_space.shape or ())
        self._world = Batch(trace.step_program, n_action, num_envs)
        self._world.states[:] = trace.read()[:, None]
        self._reset_worlds = traced_step.reset_loop(trace.reset)
        self._actions = self._world.actions[:, :num_envs]
        self._indices = np.zeros(num_envs, np.int64)
        self._rng = traces.new_rng(self.np_random)

    def _restart(self, which: Mask, task: int) -> None:
        # Drawn anew from the vector's own generator, it follows any seed that has been given.
        self._rng = traces.new_rng(self.np_random)
        self._draw_tasks(which, task)
        self._run(which, np.zeros(0), np.zeros((0, 0), np.bool_), stepping=False)

    def _move(self, actions: Any, rewards: Floats, flags: Mask) -> None:
        self._take_in_actions(actions)
        over = self._copies[OVER].astype(np.bool_)
        self._draw_tasks(over, -1)
        self._run(over, rewards, flags, stepping=True)

    def _take_in_actions(self, actions: Any) -> None:
        """Kernels check no index, so no action of a wrong form may reach them."""
        space = self.single_action_space
        if self.binding.actions.n:
            self._indices = self.binding.actions.checked_indices(actions, self.num_envs)
            self._actions[:] = np.asarray(actions).reshape(self.num_envs, -1).T
            return
        shape = (self.num_envs, *(space.shape or ()))
        try:
            given = np.asarray(actions)
        except ValueError:  # It is ragged.
            given = np.asarray(actions, object)
        if given.shape != shape or given.dtype.kind not in "biuf" or not np.isfinite(given).all():
            raise InputError(
                f"The actions must be finite numbers of the shape {shape}, not {given!r:.80}."
            )
        # What an action beyond the bounds of real numbers does is the world's affair. Most clip it.
        cast = given.astype(space.dtype)
        whole = cast.dtype.kind != "f"
        if whole and not (np.array_equal(cast, given) and self.action_space.contains(cast)):
            raise InputError(f"Each action must be in {space}, and these are {given!r:.80}.")
        self._actions[:] = cast.reshape(self.num_envs, -1).T

    def _draw_tasks(self, which: Mask, task: int) -> None:
        n_tasks = len(self.binding.spec.task_names)
        if task >= 0:
            self._copies[TASK, which] = task
        elif n_tasks:
            self._copies[TASK, which] = self.np_random.integers(n_tasks, size=which.sum())

    def _run(self, starting: Mask, rewards: Floats, flags: Mask, *, stepping: bool) -> None:
        """Move the world and then the memories. The arguments are those of `move_memories`."""
        self.trace.check_unchanged()
        world = self._world
        try:
            if stepping:
                world.idle[: self.num_envs] = starting
                world.step(self._rng)
            self._reset_worlds(
                starting, world.states, self._rng, world.earlier, world.obs, world.out
            )
            self._move_memories(starting, rewards, flags, stepping=stepping)
        except BaseException:
            self._abandon()
            raise

    def _move_memories(
        self, starting: Mask, rewards: Floats, flags: Mask, *, stepping: bool
    ) -> None:
        steps = starting, stepping, self._indices, self._world.out
        results = self._copies, self._seen, rewards, flags
        copy = 0
        while True:
            copy = traced_step.move_memories(self._letters, self._settings, copy, *steps, *results)
            if copy == self.num_envs:
                break
            if self._world.out[traces.LABELS, copy] == traces.UNTRACED:
                self._move_in_python(copy, starting=bool(starting[copy]))
            else:
                self._fill(copy, starting=bool(starting[copy]))
        self._observations.extend(self._table.configs)
        self._infos.extend(self._table.configs)

    def _move_in_python(self, copy: int, *, starting: bool) -> None:
        """Do by the world's own code what its trace has left out. That may raise, as it should."""
        way: PythonStep | None = self.trace.step_in_python
        action: Floats | None = self._actions[:, copy]
        if starting:
            way = self.trace.reset_in_python
            action = None
        assert way is not None
        world = self._world
        out = world.out[:, copy]
        given = world.states[:, copy], action, world.earlier[copy]
        labels = way.take(*given, world.obs[:, copy], out, self.np_random)
        table = self._table
        table.names += tuple(sorted(labels.difference(table.names)))
        if len(table.names) > MOST_LABELS:
            raise InputError(f"A compiled vector environment takes at most {MOST_LABELS} labels.")
        out[traces.LABELS] = sum(1 << table.names.index(name) for name in labels)

    def _fill(self, copy: int, *, starting: bool) -> None:
        """Fill the table's entry for what one copy's world has just reported."""
        table = self._table
        bits = int(self._world.out[traces.LABELS, copy])
        if starting:
            entry = table.fill_start(self._copies[TASK, copy], bits, reads=self._reads_start)
        else:
            ended = bool(self._world.out[traces.TERMINATED, copy])
            entry = table.fill(self._seen[CONFIG, copy], bits, self._indices[copy], ended=ended)
        self._labels = with_room(self._labels, entry + 1)
        self._labels[entry] = table.labels(bits)
        if self._reads_start or not starting:  # A name that has been met is not misspelt.
            self._reported.names.update(self._labels[entry])
        self._letters = tuple(table.letters)

    def _observe(self) -> Any:
        return self._observations.of(self._world.obs, self._seen[CONFIG], self._table.configs)

    def _entries(self, flags: Mask) -> Info:
        found: Info = {}
        if self._labelled:
            found["labels"] = self._labels.take(self._seen[REPORT])
        if self.binding.spec.cost:
            found["cost"] = self._world.out[traces.COST, : self.num_envs].copy()
        self._infos.add_memories(found, self._copies, self._seen, flags)
        return found

    def _allowed(self) -> Mask:
        return np.tile(self.binding.actions.full_mask, (self.num_envs, 1))
