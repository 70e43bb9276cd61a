"""The kernels of a vector whose world is traced. The world moves first, and then the memories."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numba
from numpy import uint32 as index  # An unsigned index spares Numba the test for a negative one.

from ruleward._arrays import Array, Floats, Indices, Integers, Mask
from ruleward._envs.letter_table import MISSING, Letters, entry_of, start_entry_of
from ruleward._envs.vector.batch_step import (
    CONFIG,
    LENGTH,
    OVER,
    REPORT,
    TASK,
    TERMINATED,
    TRUNCATED,
    UNSAFE,
)
from ruleward._extract.tracing import trace as traces
from ruleward._jit import kernel, leaf, signed


@lru_cache(64)
def reset_loop(reset: Any) -> Callable[..., None]:
    """Return the loop that calls a trace's `reset` for each copy that is `starting`.

    Its other arrays are those of a `Batch`. Equal worlds share one loop.
    """

    def reset_worlds(
        starting: Mask, states: Floats, rng: Array, earlier: Array, obs: Floats, out: Floats
    ) -> None:
        for copy in range(len(starting)):
            if starting[copy]:
                for word in range(4):
                    earlier[copy, word] = rng[word]
                reset(states[:, copy], rng, obs[:, copy], out[:, copy])

    # Generated code has no file to be cached by. It makes no array, so it counts no references.
    compiled: Callable[..., None] = numba.njit(error_model="numpy", _nrt=False)(reset_worlds)
    return compiled


@leaf
def move_memories(
    letter_table: tuple[Any, ...],
    settings: tuple[float, int, bool],
    first: int,
    starting: Mask,
    stepping: bool,
    indices: Integers,
    out: Floats,
    copies: Indices,
    seen: Integers,
    rewards: Floats,
    flags: Mask,
) -> int:
    """Let the memories read what the world did, in the copies from `first` on.

    Returns:
        The first copy that needs a missing entry, from which to go on. If none does, the number
        of copies. No entry has the bits of `UNTRACED`, so such a copy is returned too.

    Args:
        letter_table: The `Letters` as a plain tuple, whose type Numba finds far sooner.
        settings: The weight of the world's reward; the time limit, or -1; and whether there is
            a clock.
        first: Where to begin.
        starting: (copies,). Which begin an episode.
        stepping: Whether the others have taken a step, or stay as they are.
        indices: (copies,). The index of each action, or 0 where actions have none.
        out: (5, at least copies). What the trace has reported.
        copies: As in `batch_step.step`, and so are the rest. `TASK` is drawn already.
        seen: `CONFIG` is the row of the table, and `REPORT` gets the entry.
        rewards: (copies,).
        flags: (4, copies).
    """
    letters = Letters(*letter_table)
    world_weight, max_steps, has_clock = settings
    # Most copies make the move that the one before made, which need not be looked up again.
    known_row = known_bits = known_action = known_entry = MISSING
    for at in range(first, len(starting)):
        copy = index(at)
        bits = signed(out[traces.LABELS, copy])
        if starting[copy]:
            entry = start_entry_of(letters, signed(copies[TASK, copy]), bits)
            if entry == MISSING:
                return at
            copies[LENGTH, copy] = 0
            copies[UNSAFE, copy] = 0
            copies[OVER, copy] = 0
        elif stepping:
            row = seen[CONFIG, copy]
            terminated = out[traces.TERMINATED, copy] != 0
            action = 0
            if letters.action_weight:
                action = indices[copy]
            entry = known_entry
            if terminated | (row != known_row) | (bits != known_bits) | (action != known_action):
                entry = entry_of(letters, row, bits, action, terminated)
                if entry == MISSING:
                    return at
                if not terminated:
                    known_row = row
                    known_bits = bits
                    known_action = action
                    known_entry = entry
            length = copies[LENGTH, copy] + 1
            copies[LENGTH, copy] = length
            reward = letters.reward[index(entry)]
            if world_weight != 0:  # The world's reward may be infinite.
                reward += world_weight * out[traces.REWARD, copy]
            rewards[copy] = reward
            terminated |= letters.ended[index(entry)]
            truncated = (length == max_steps) | (out[traces.TRUNCATED, copy] != 0)
            if terminated | truncated:
                copies[OVER, copy] = 1
                flags[TERMINATED, copy] = terminated
                # The clock makes the time limit a real end.
                flags[TRUNCATED, copy] = truncated and not (terminated and has_clock)
        else:
            continue
        copies[UNSAFE, copy] += letters.violated[index(entry)]
        seen[CONFIG, copy] = letters.successor[index(entry)]
        seen[REPORT, copy] = entry
    return len(starting)


@kernel
def join_numbers(numbers: Floats, by_config: Array, configs: Integers, batch: Array) -> None:
    """Fill each row of `batch` with its column of `numbers`, and then its row of `by_config`."""
    width = len(numbers)
    for column in range(width):
        for copy in range(len(configs)):
            batch[copy, column] = numbers[column, copy]
    for column in range(by_config.shape[1]):
        for copy in range(len(configs)):
            batch[copy, index(width + column)] = by_config[index(configs[copy]), column]
