"""Imagining with the world's trace, wherever that means what Python would.

A trace may differ from Python in a last bit, which at the very edge of a rule decides. So where
steps draw nothing, and a test's first step is a close call, that step is taken in Python. The real
step therefore has the labels that were shown safe, and the next one is tested from the real state.

A run may be given up: the trace may not cover a step, or Python may see a repeat that it cannot. A
test without chance then asks Python. Any other such run has failed, since with chance a second try
would be a test that the bound does not count.
"""

import random
import struct
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
from gymnasium import spaces

from ruleward._arrays import Floats
from ruleward._envs.letter_table import MISSING, LetterTable
from ruleward._envs.lookahead import compiled_runs as runs
from ruleward._envs.lookahead.backups import Backup
from ruleward._envs.lookahead.exact_step import ExactStep
from ruleward._envs.lookahead.imagination import (
    LONGEST_RUN,
    Imagination,
    Rehearsal,
    Sample,
    Verdict,
)
from ruleward._envs.lookahead.linear import Outputs, features_of, outputs_of
from ruleward._envs.lookahead.phases import Phases, phases_of
from ruleward._envs.lookahead.python_imagination import PythonImagination
from ruleward._envs.lookahead.runner import Runner
from ruleward._envs.lookahead.scene import Scene, Situation
from ruleward._envs.lookahead.trail import Trail
from ruleward._extract.gym.actions import Actions
from ruleward._extract.tracing.close_calls import wary_step
from ruleward._extract.tracing.kernel_source import LABELS, TERMINATED, TRUNCATED, UNTRACED
from ruleward._extract.tracing.real_steps import TOLERANCE
from ruleward._extract.tracing.trace import StaleTraceError, UntraceableError, trace_of
from ruleward._spec.logic.labels import Labels
from ruleward._spec.memories.specification import Config

_MOST_TRACES = 10  # Each takes seconds to compile.
_KEPT_PHASES = 64
_KEPT_LABELS = 1024
_KEPT_MOVES = 1024
_STEPS_PER_CALL = 2_000_000  # So that Ctrl-C is heard.


@dataclass(slots=True)
class _Roughly:
    """The `numbers` of an observation as the trace gives them, which is to within `TOLERANCE`."""

    numbers: list[float]


class CompiledImagination(Imagination):
    """Asks the trace while the world has one, and otherwise its Python code."""

    def __init__(self, scene: Scene) -> None:
        super().__init__(scene)
        self._space = scene.world.observation_space
        self._python = PythonImagination(scene)
        self._source = random.Random(0)
        self._rngs = np.zeros((2, 4), np.uint64)
        self._resetter = Runner(scene, self._source)
        self._n_traces = 0
        self._sampled_trace = 0
        self._checked_for: Situation | None = None
        self._player: _Player | None = None
        self.seed(0)
        self._trace()

    def __getstate__(self) -> dict[str, Any]:
        """Let a copy trace its own world. Our trace would go on reading the original."""
        return vars(self) | {
            "_player": None,
            "_checked_for": None,
            "_n_traces": 0,
            "_sampled_trace": 0,
        }

    def seed(self, seed: int) -> None:
        """Restart the streams from which imagined runs draw."""
        self._source.seed(seed)
        self._python.seed(self._source.getrandbits(128))
        # The low bit keeps the state from being all zeros.
        words = self._source.getrandbits(256) | 1
        self._rngs[0] = np.frombuffer(words.to_bytes(32, "little"), "<u8")

    def test(self, now: Situation, action: Any, backup: Backup, n_runs: int) -> Verdict:
        """Imagine `action` and then `backup`. See `Imagination.test`."""
        if now is not self._checked_for:  # Once a step is enough, and it takes microseconds.
            self._current_player()
            self._checked_for = now
        player = self._player
        verdict = None
        if player is not None:
            verdict = player.test(now, action, backup, n_runs)
        return verdict or self._python.test(now, action, backup, n_runs)

    def search(self, now: Situation, firsts: list[Any], most_steps: int) -> Backup | None:
        """Search for a safe script, in Python. See `Imagination.search`."""
        return self._python.search(now, firsts, most_steps)

    def sample(self, backup: Backup, n_runs: int, task: int = 0) -> Sample:
        """Imagine independent episodes of `backup`, each from a reset that has drawn `task`."""
        player = self._current_player()
        self._sampled_trace = self._n_traces
        sample = None
        if player is not None:
            sample = player.sample(backup, n_runs, task, self._resetter)
        return sample or self._python.sample(backup, n_runs, task)

    def rehearse(self, wanted: Labels) -> Rehearsal:
        """Imagine a random policy in Python, and keep the trace only if it draws likewise."""
        rehearsal = self._python.rehearse(wanted)
        player = self._current_player()
        if player is not None and player.trace.draws != rehearsal.drew:
            # A trace draws on every step or on none, so it cannot tell which runs have no chance.
            self._give_up("its steps draw numbers that seldom or never matter")
        return rehearsal

    def difference(self, expected: Any, obs: Any, labels: Labels, terminated: bool) -> str | None:
        """Say how the world's real step differs from the imagined one, if it does."""
        imagined, imagined_labels, imagined_end = expected
        if type(imagined) is _Roughly:
            same = type(obs) is np.ndarray and obs.tolist() == imagined.numbers
            if same and labels == imagined_labels and terminated == imagined_end:
                return None  # As it nearly always is.
            imagined = np.array(imagined.numbers)
            obs = features_of(obs, self._space)
            if _agree(imagined, obs):
                imagined = obs
        expected = imagined, imagined_labels, imagined_end
        return self._python.difference(expected, obs, labels, terminated)

    def has_changed(self) -> bool:
        """Return whether the world's settings differ from those of the latest `sample`."""
        player = self._current_player()
        if self._sampled_trace != self._n_traces:
            return True
        if player is None:
            return self._python.has_changed()
        return player.trace.reset is None and self._resetter.box.has_changed()

    def _current_player(self) -> "_Player | None":
        """Return the player of the world as it is now, if it has one."""
        if self._player is not None:
            try:
                self._player.trace.check_unchanged()
            except StaleTraceError as change:
                if self._n_traces < _MOST_TRACES:
                    self._trace()
                else:
                    self._give_up(f"it keeps being changed. {change}")
        elif self.compiled:
            self._trace()
        return self._player

    def _trace(self) -> None:
        try:
            self._player = _Player(self.scene, self._rngs)
        except UntraceableError as refusal:
            self._give_up(str(refusal))
            return
        self._n_traces += 1
        self.compiled = True

    def _give_up(self, reason: str) -> None:
        self._player = None
        self._n_traces += 1
        self.compiled = False
        self.why_not_compiled = reason


class _Player:
    """Plays runs on one trace. Its answer is None where only Python can give one."""

    def __init__(self, scene: Scene, rngs: Any) -> None:
        self.trace = trace = trace_of(scene.world)
        self._scene = scene
        self._rngs = rngs
        self._exact = ExactStep(scene.world, trace)
        self._wary_step = trace.step
        if not (trace.exact or trace.draws):
            self._wary_step = wary_step(trace.step_program)
        self._read_for: Situation | None = None
        self._real_state = trace.numbers()
        self._table = LetterTable(scene.spec, trace.names)
        self._labels_of = lru_cache(_KEPT_LABELS)(lambda bits: self._table.labels(int(bits)))
        self._move_of = lru_cache(_KEPT_MOVES)(self._move)
        self._reads_action = scene.spec.reads_action
        self._letters = tuple(self._table.letters)
        self._kernel = runs.runs_kernel(trace.step, trace.reset, trace.draws)
        self._actions = Actions.of(scene.world.action_space)
        outputs = outputs_of(scene.world.action_space) or _unbounded(scene.world.action_space)
        self._outputs = tuple(outputs)
        self._phases_of = lru_cache(_KEPT_PHASES)(
            lambda backup: phases_of(backup, outputs, trace.n_obs)
        )

        # The kernel's arrays. What is seen, and the three after it, are parts of `_start`.
        n_seen = trace.n_state + trace.n_obs
        self._sizes = trace.n_state, trace.n_obs
        self._start = np.zeros(n_seen + len(outputs.low))
        self._room = np.zeros(len(self._start) + 5 + n_seen)
        self._tally = np.zeros(runs.TALLY_SIZE, np.int64)
        self._out = np.zeros(5)
        self._unused_rng = np.ones(4, np.uint64)
        self._trail = Trail(n_seen)
        self._seen = self._start[:n_seen]
        self._state, self._obs, self._action = np.split(self._start, [trace.n_state, n_seen])
        # These copy a few numbers far sooner than NumPy does.
        self._write_state = partial(
            struct.Struct(f"{trace.n_state}d").pack_into, self._state.data, 0
        )
        self._write_action = partial(struct.Struct("d").pack_into, self._action.data, 0)
        self._step_arrays = self._state, self._action, self._unused_rng, self._obs, self._out

    def test(self, now: Situation, action: Any, backup: Backup, n_runs: int) -> Verdict | None:
        """Do as `Imagination.test`."""
        trace = self.trace
        phases = self._phases_of(backup)
        if phases is None:
            return None
        if now is not self._read_for:  # The tests of one step all start from the same state.
            self._real_state = trace.numbers()
            self._read_for = now
        self._write_state(*self._real_state)
        if type(action) is int:
            self._write_action(action)
        else:
            self._action[:] = np.ravel(action)
        if trace.draws:
            if n_runs == 0:
                return Verdict(False, True)
            row = self._table.number(now.config)
            result = self._run(phases, runs.WITH_ACTION, row, now.steps_left, n_runs)
            return Verdict(result == runs.SAFE, True)

        first = self._first_step(action)
        if first is None:
            return None
        obs, labels, terminated, truncated = first
        index = self._actions.index(action) if self._reads_action else 0
        letter, violated, ended, row = self._move_of(now.config, labels, index, terminated)
        expected = obs, letter, terminated
        left = now.steps_left
        if left is not None:
            left -= 1
        if violated or ended or terminated or truncated or left == 0:
            return Verdict(not violated, False, violated, expected)
        if self._trail.passes_through(phases, self._seen, row, left):
            return Verdict(True, False, False, expected)
        result = self._run(phases, runs.WITH_BACKUP, row, left, 1)
        if result == runs.SAFE:
            self._trail.keep(phases, left, self._tally.item(runs.STEPS))
        if result == runs.GIVEN_UP:
            return None
        return Verdict(result == runs.SAFE, False, False, expected)

    def _move(
        self, config: Config, labels: Labels, index: int, terminated: bool
    ) -> tuple[Labels, bool, bool, int]:
        """Return a step's letter, whether it violates, whether a memory ends it, and the row."""
        spec = self._scene.spec
        letter = spec.letter(labels, index, ended=terminated)
        move = spec.advance(config, letter)
        return letter, move.violated, move.ended, self._table.number(move.config)

    def _first_step(self, action: Any) -> tuple[Any, Labels, bool, bool] | None:
        """Move the start of runs on by a step that draws nothing, and that is surely the real one.

        Returns:
            Its observation, its labels, and whether it terminates and truncates.
        """
        self._wary_step(*self._step_arrays)
        out = self._out.tolist()
        if out[LABELS] != UNTRACED:
            labels = self._labels_of(out[LABELS])
            return _Roughly(self._obs.tolist()), labels, out[TERMINATED] != 0, out[TRUNCATED] != 0
        self.trace.step(*self._step_arrays)
        if self._out[LABELS] == UNTRACED:  # Python might change what `ExactStep` does not save.
            return None
        step = self._exact.take(np.array(self._real_state, np.float64), action)
        self._start_from(step.state, step.obs)
        return step.obs, step.labels, step.terminated, step.truncated

    def sample(self, backup: Backup, n_runs: int, task: int, resetter: Runner) -> Sample | None:
        """Do as `Imagination.sample`. The `resetter` serves a trace that has no reset."""
        phases = self._phases_of(backup)
        if phases is None:
            return None
        if self.trace.reset is None:
            return resetter.box.lend(lambda: self._after(resetter, phases, n_runs, task))
        self._state[:] = self.trace.read()
        self._run(phases, runs.FROM_RESET, task, self._scene.time_limit, n_runs)
        _, failures, steps = self._tally[: runs.ROW].tolist()
        return Sample(failures, steps, self.trace.draws)

    def _after(self, resetter: Runner, phases: Phases, n_runs: int, task: int) -> Sample:
        """Return a sample of compiled runs from resets in Python."""
        failures = 0
        steps = 0
        for _ in range(n_runs):
            resetter.box.rewind()
            start = resetter.reset(task)
            resetter.box.check()
            result = runs.FAILED
            if not start.violated and self._is_current():
                obs, config, left = start.after
                self._start_from(self.trace.read(), obs)
                result = self._run(phases, runs.WITH_BACKUP, self._table.number(config), left, 1)
                steps += int(self._tally[runs.STEPS])
            failures += result != runs.SAFE
        return Sample(failures, steps, self.trace.draws)

    def _is_current(self) -> bool:
        """Return False if a reset has changed what the trace takes as constant."""
        try:
            self.trace.check_unchanged()
        except StaleTraceError:
            return False
        return True

    def _start_from(self, state: Floats, obs: Any) -> None:
        self._state[:] = state
        self._obs[:] = features_of(obs, self._scene.world.observation_space)

    def _run(self, phases: Phases, begin: int, row: int, left: int | None, n_runs: int) -> int:
        """Call the kernel until it is done, and return how its last run ended."""
        tally = self._tally
        tally.fill(0)
        per_call = 1 + _STEPS_PER_CALL // (left or LONGEST_RUN)
        until = min(per_call, n_runs)
        while True:
            result = self._kernel(
                self._letters,
                phases,
                self._outputs,
                self._start,
                self._room,
                self._rngs,
                tally,
                self._trail.latest,
                self._sizes,
                begin,
                row,
                left or runs.NO_LIMIT,
                until,
            )
            if result == runs.NEEDS_ENTRY:
                self._fill(row)
            elif until == n_runs or (result != runs.SAFE and begin != runs.FROM_RESET):
                return result
            else:
                until = min(until + per_call, n_runs)

    def _fill(self, task: int) -> None:
        """Fill the entry that the kernel has asked for. If that is a reset's, it drew `task`."""
        row, bits, action, ended = self._tally[runs.ROW :].tolist()
        if row == MISSING:
            self._table.fill_start(task, bits, reads=self._scene.labels_start)
        else:
            self._table.fill(row, bits, action, ended=bool(ended))
        self._letters = tuple(self._table.letters)


def _agree(ours: Floats, theirs: Floats) -> bool:
    if ours.tobytes() == theirs.tobytes():
        return True
    if ours.shape != theirs.shape:
        return False
    return np.allclose(ours, theirs, TOLERANCE, TOLERANCE, equal_nan=True)


def _unbounded(space: spaces.Space[Any]) -> Outputs:
    """Return the outputs for whole numbers, such as a MultiDiscrete's. Only constants give them."""
    high = np.full(int(np.prod(space.shape or ())), np.inf)
    return Outputs(False, False, -high, high)
