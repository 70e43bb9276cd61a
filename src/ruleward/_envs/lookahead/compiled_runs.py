"""The kernel that plays imagined runs on a trace. `imagination.py` says what a run means."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numba
import numpy as np

from ruleward._arrays import Array, Floats, Integers
from ruleward._envs.letter_table import MISSING, Letters, entry_of, start_entry_of
from ruleward._envs.lookahead.imagination import LONGEST_RUN
from ruleward._envs.lookahead.linear import feedback
from ruleward._envs.lookahead.phases import Phases
from ruleward._extract.tracing.kernel_source import LABELS, TERMINATED, TRUNCATED, UNTRACED
from ruleward._jit import leaf, signed

NO_LIMIT = -1
"""In place of the steps left."""

FROM_RESET, WITH_ACTION, WITH_BACKUP = range(3)
"""How a run begins: with a reset; or from a state, with a given action or with the backup's."""

SAFE, FAILED, GIVEN_UP, NEEDS_ENTRY = range(4)
"""How a run ends. It is given up if it is too long, or at a step that the trace does not cover."""

TALLY_SIZE = 7
RUNS, FAILURES, STEPS, ROW, BITS, ACTION, ENDED = range(TALLY_SIZE)
"""The places in a `tally`. The last four are the key of the entry that is needed."""


@leaf
def _copy(source: Array, target: Array) -> None:
    for at in range(len(source)):
        target[at] = source[at]


@leaf
def _equal(one: Floats, other: Floats) -> bool:
    """Return whether they have the same numbers. A step can tell 0.0 from -0.0."""
    for at in range(len(one)):
        if one[at] != other[at] or np.signbit(one[at]) != np.signbit(other[at]):
            return False
    return True


@lru_cache(64)
def runs_kernel(step: Any, reset: Any, draws: bool) -> Callable[..., int]:
    """Return the kernel, with a trace's `step` and `reset` inside it. The reset may be None."""
    if reset is None:
        reset = _no_reset

    def play(
        letter_table: tuple[Any, ...],
        phases: Phases,
        outputs: tuple[bool, bool, Floats, Floats],
        start: Floats,
        room: Floats,
        rngs: Array,
        tally: Integers,
        points: Floats,
        sizes: tuple[int, int],
        begin: int,
        first_row: int,
        steps_left: int,
        n_runs: int,
    ) -> int:
        """Play until `tally` has `n_runs`, and return how the last run ended.

        Unless runs begin with a reset, the first that is not safe is the last. A run that needs
        an entry is not counted, and its draws are taken back: dropping it would hide rare events.

        Args:
            letter_table: The `Letters` as a plain tuple, whose type Numba finds far sooner.
            phases: The backup.
            outputs: The `Outputs` of the action space.
            start: The state, the observation and the given action, one after another.
            room: Space for a run's own three, the trace's `out`, and a state and observation.
            rngs: (2, 4). The generator, and space for a copy.
            tally: What is counted. It is added to.
            points: Space for the first points of a run that draws nothing, as a `Trail` has them.
            sizes: How many numbers a state and an observation have.
            begin: How each run begins.
            first_row: The memories' row; or with a reset, the task that it draws.
            steps_left: What the time limit leaves, or `NO_LIMIT`.
            n_runs: Where to stop.
        """
        letters = Letters(*letter_table)
        weights, lengths, loop = phases
        discrete, single, low, high = outputs
        n_state, n_obs = sizes
        n_seen = n_state + n_obs
        state = room[:n_state]
        obs = room[n_state:n_seen]
        action = room[n_seen : len(start)]
        out = room[len(start) : len(start) + 5]
        seen = room[:n_seen]
        marked = room[len(start) + 5 :]
        rng = rngs[0]
        result = SAFE
        while tally[RUNS] < n_runs:
            _copy(rng, rngs[1])
            _copy(start, room)
            row = first_row
            resetting = begin == FROM_RESET
            given = begin == WITH_ACTION
            taken = 0
            followed = 0
            phase = 0
            in_phase = 0
            marked_at = MISSING, phase, in_phase
            next_mark = 1
            while True:
                # 1. The world moves.
                if resetting:
                    reset(state, rng, obs, out)
                else:
                    if not given:
                        feedback(weights[phase], obs, discrete, single, low, high, action)
                        followed += 1
                        in_phase += 1
                        if in_phase == lengths[phase]:
                            in_phase = 0
                            phase += 1
                            if phase == len(lengths):
                                phase = loop
                    step(state, action, rng, obs, out)
                    taken += 1
                if out[LABELS] == UNTRACED:
                    result = GIVEN_UP
                    break

                # 2. The memories move.
                bits = signed(out[LABELS])
                terminated = out[TERMINATED] != 0
                index = 0
                if resetting:
                    entry = start_entry_of(letters, row, bits)
                else:
                    if discrete:
                        index = signed(action[0] - low[0])
                    entry = entry_of(letters, row, bits, index, terminated)
                if entry == MISSING:
                    _copy(rngs[1], rng)
                    tally[ROW] = MISSING if resetting else row
                    tally[BITS] = bits
                    tally[ACTION] = index
                    tally[ENDED] = terminated
                    return NEEDS_ENTRY
                row = letters.successor[entry]

                # 3. The run may be over.
                if letters.violated[entry]:
                    result = FAILED
                    break
                over = terminated or out[TRUNCATED] != 0 or letters.ended[entry]
                if taken == steps_left or (over and not resetting):
                    result = SAFE
                    break
                resetting = False
                given = False
                if not draws and 0 < taken <= len(points):
                    _copy(seen, points[taken - 1])
                    points[taken - 1, n_seen] = row
                if steps_left == NO_LIMIT:
                    if followed >= LONGEST_RUN:
                        result = GIVEN_UP
                        break
                    if not draws:  # Brent's search for a cycle.
                        if (row, phase, in_phase) == marked_at and _equal(seen, marked):
                            result = SAFE
                            break
                        if taken >= next_mark:
                            _copy(seen, marked)
                            marked_at = row, phase, in_phase
                            next_mark = 2 * taken
            tally[RUNS] += 1
            tally[STEPS] += taken
            if result != SAFE:
                tally[FAILURES] += 1
                if begin != FROM_RESET:
                    break
        return result

    # Generated code has no file to be cached by. Nothing is allocated, so nothing is counted.
    compiled: Callable[..., int] = numba.njit(error_model="numpy", _nrt=False, nogil=True)(play)
    return compiled


@leaf
def _no_reset(state: Floats, rng: Array, obs: Floats, out: Floats) -> None:
    out[LABELS] = UNTRACED
