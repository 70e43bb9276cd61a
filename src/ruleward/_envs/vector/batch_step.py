"""The kernels that reset and step all the copies of an environment."""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint32 as index  # An unsigned index spares Numba the test for a negative one.

from ruleward._arrays import Array, Floats, Indices, Integers, Mask
from ruleward._jit import kernel, signed
from ruleward._product import simulation
from ruleward._product.simulation import Dynamics, Position, ShieldMoves, StartTable

STEPPED, NEEDS_ROW, NO_SUCH_ACTION, NEGATIVE_COUNTER = range(4)  # What `step` returns.
STATE, ROW, SHIELD_STATE, LENGTH, UNSAFE, TASK, OVER = range(7)  # The lines of `copies`.
CONFIG, REPORT, ACTION, OUTCOME = range(4)  # The lines of `seen`.
TERMINATED, TRUNCATED, ACCEPTING, REPLACED = range(4)  # The lines of `flags`.


class Reports(NamedTuple):
    """What a copy reports of a step, beyond what `simulation` needs.

    Attributes:
        filled: (rows,). Which rows are ready.
        shown_row: (rows, events). The next row, even where the episode ends.
        accepting: (rows, events). Whether the step accepts.
        max_steps: The time limit, or -1.
        truncates: Whether reaching it is a truncation, and not a real end.
    """

    filled: Mask
    shown_row: Indices
    accepting: Mask
    max_steps: int
    truncates: bool


@kernel
def reset(
    start_table: tuple[Any, ...],
    n_shield_states: int,
    copies: Indices,
    seen: Integers,
    which: Integers,
    uniforms: Floats,
    wanted: int,
) -> None:
    """Start an episode in each copy listed in `which`, of the `wanted` task or with -1 a drawn one.

    `uniforms` has a number for each of `which`. The rest are as in `step`.
    """
    starts = StartTable(*start_table)
    n_world = starts.n_world_starts
    n_tasks = len(starts.positions) // n_world
    for place in range(len(which)):
        uniform = uniforms[place]
        task = wanted
        if task < 0:  # Within its share of [0, 1), the number is uniform again.
            task = min(int(uniform * n_tasks), n_tasks - 1)
            uniform = uniform * n_tasks - task
        world_start = min(int(uniform * n_world), n_world - 1)
        if len(starts.thresholds):
            world_start = int(np.searchsorted(starts.thresholds, uniform, side="right"))
        number = task * n_world + world_start
        at = simulation.start(starts, number)

        copy = which[place]
        copies[STATE, copy] = at.state
        copies[ROW, copy] = at.row
        copies[SHIELD_STATE, copy] = at.shield_state
        copies[LENGTH, copy] = 0
        copies[UNSAFE, copy] = starts.violated[number]
        copies[TASK, copy] = task
        copies[OVER, copy] = 0
        seen[CONFIG, copy] = at.row * n_shield_states + at.shield_state
        seen[REPORT, copy] = world_start - n_world
        seen[ACTION, copy] = -1
        seen[OUTCOME, copy] = -1


@kernel
def step(
    dynamics_table: tuple[Any, ...],
    start_table: tuple[Any, ...],
    report_table: tuple[Any, ...],
    shield: ShieldMoves | None,
    copies: Indices,
    seen: Integers,
    actions: Integers,
    uniforms: Floats,
    rewards: Floats,
    flags: Mask,
) -> tuple[int, int]:
    """Step each copy, or reset it if its episode is over. Return a status, and the copy concerned.

    Nothing has changed if a row is needed or an action does not exist.

    Args:
        dynamics_table: The `Dynamics` as a plain tuple, whose type Numba finds far sooner.
        start_table: Likewise the `StartTable`.
        report_table: Likewise the `Reports`.
        shield: The shield, if any. None compiles a loop without it.
        copies: (7, copies). Where each stands, which is updated.
        seen: (4, copies). Gets what each shows: its configuration, by row and shield state; the
            event whose labels it reports, or the world's start, counted from the end; the action
            taken, and the outcome, which are -1 after a reset.
        actions: (copies,). Each is inside the action space.
        uniforms: (copies,). One random number for each.
        rewards: (copies,). Zeros, which get the rewards.
        flags: (4, copies). All false, and gets what happened.
    """
    dynamics = Dynamics(*dynamics_table)
    first_outcome = dynamics.first_outcome
    filled, shown_row, accepting, max_steps, truncates = report_table
    n_shield_states = 1
    if shield is not None:
        n_shield_states = shield.next_state.shape[2]

    for copy in range(len(actions)):
        if copies[OVER, copy]:
            continue
        if not filled[index(copies[ROW, copy])]:
            return NEEDS_ROW, copy
        if shield is None and first_outcome[index(copies[STATE, copy]), index(actions[copy])] < 0:
            return NO_SUCH_ACTION, copy

    # Resetting inside this loop would make Numba count references to the arrays at every turn.
    over = np.empty(len(actions), np.int64)
    n_over = 0
    for copy in range(len(actions)):
        if copies[OVER, copy]:
            over[n_over] = copy
            n_over += 1
            continue
        at = Position(
            signed(copies[STATE, copy]),
            signed(copies[ROW, copy]),
            signed(copies[SHIELD_STATE, copy]),
        )
        taken = simulation.step(dynamics, shield, at, actions[copy], uniforms[copy])
        after = taken.after
        seen[REPORT, copy] = taken.event
        if after.row < -1:
            return NEGATIVE_COUNTER, copy
        cell = index(at.row), index(taken.event)
        row = shown_row[cell]
        length = copies[LENGTH, copy] + 1
        terminated = after.row < 0
        cut = length == max_steps

        copies[STATE, copy] = after.state
        copies[ROW, copy] = row
        copies[LENGTH, copy] = length
        copies[UNSAFE, copy] += taken.violated
        copies[OVER, copy] = terminated | cut
        seen[CONFIG, copy] = row * n_shield_states + after.shield_state
        seen[ACTION, copy] = taken.action
        seen[OUTCOME, copy] = taken.outcome
        rewards[copy] = taken.reward
        flags[TERMINATED, copy] = terminated
        flags[TRUNCATED, copy] = cut & truncates
        flags[ACCEPTING, copy] = accepting[cell]
        if shield is not None:
            copies[SHIELD_STATE, copy] = after.shield_state
            flags[REPLACED, copy] = taken.action != actions[copy]
    which = over[:n_over]
    reset(start_table, n_shield_states, copies, seen, which, uniforms[which], -1)
    return STEPPED, 0


@kernel
def constraint(violation: Floats, copies: Indices, seen: Integers) -> Floats:
    """Return "cost", "violation", "cum_unsafe" and "satisfied" as (4, copies).

    `violation` is 1 or 0 for each configuration.
    """
    found = np.empty((4, copies.shape[1]))
    for at in range(copies.shape[1]):
        found[0, at] = found[1, at] = violation[index(seen[CONFIG, at])]
        found[2, at] = copies[UNSAFE, at]
        found[3, at] = copies[UNSAFE, at] == 0
    return found


@kernel
def join(by_state: Array, by_config: Array, states: Indices, configs: Integers) -> Array:
    """Return the rows of `by_state` for `states`, each followed by its row of `by_config`."""
    width = by_state.shape[1]
    joined = np.empty((len(states), width + by_config.shape[1]), by_config.dtype)
    for column in range(joined.shape[1]):
        if column < width:
            for at in range(len(states)):
                joined[at, column] = by_state[index(states[at]), column]
        else:
            for at in range(len(states)):
                joined[at, column] = by_config[index(configs[at]), column - width]
    return joined
