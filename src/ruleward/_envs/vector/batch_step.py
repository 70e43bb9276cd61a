"""The kernels that reset and step all the copies of an environment."""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint32 as index  # An unsigned index spares Numba the test for a negative one.

from ruleward._arrays import Array, Floats, Indices, Integers, Levels, Mask
from ruleward._jit import kernel

STEPPED, NEEDS_ROW, NO_SUCH_ACTION, NEGATIVE_COUNTER = range(4)  # What `step` returns.
STATE, ROW, LEVEL, LENGTH, UNSAFE, TASK, OVER = range(7)  # The lines of `copies`.
CONFIG, REPORT, ACTION, OUTCOME = range(4)  # The lines of `seen`.
TERMINATED, TRUNCATED, ACCEPTING, REPLACED = range(4)  # The lines of `flags`.
ENDS, VIOLATES, ACCEPTS = 1, 2, 4  # The bits of `Moves.marks`.


class World(NamedTuple):
    """A world, and how its episodes start and are cut.

    Attributes:
        choice: (states, actions). The choice that takes each action, or -1.
        first_outcome: As in `MDP`, and so is `successor`.
        total: (outcomes,). See `running_totals`.
        event: (outcomes,). What each outcome reports.
        thresholds: (starts - 1,). The cumulative probabilities of the world's starts.
        starts: (tasks, starts, 5). The STATE, ROW and LEVEL, the violation, and the REPORT of each.
        max_steps: The time limit, or -1.
        clocked: Whether that limit is a real end.
    """

    choice: Indices
    first_outcome: Indices
    successor: Indices
    total: Floats
    event: Indices
    thresholds: Floats
    starts: Indices
    max_steps: int
    clocked: bool


class Moves(NamedTuple):
    """What each event does to each configuration.

    Attributes:
        filled: (rows,). Which rows are ready.
        after: (rows, events). The next row, even where the episode ends; -1 if a counter would
            become negative.
        reward: (rows, events). What the agent is paid.
        marks: (rows, events). ENDS, VIOLATES and ACCEPTS, as bits.
    """

    filled: Mask
    after: Indices
    reward: Floats
    marks: Levels


class Guard(NamedTuple):
    """A shield.

    Attributes:
        place: (rows, states). The state of the shield's product.
        next_level: As in `Permissions`, and so is `fallback`.
    """

    place: Indices
    next_level: Levels
    fallback: Indices


@kernel
def running_totals(first_outcome: Indices, probability: Floats) -> Floats:
    """Return each outcome's probability plus those before it in its choice; 2 for a choice's last.

    The first total above a uniform number then marks the outcome that `draws.draw` would pick.
    """
    totals = np.full(len(probability), 2.0)
    for choice in range(len(first_outcome) - 1):
        total = 0.0
        for outcome in range(first_outcome[choice], first_outcome[choice + 1] - 1):
            total += probability[outcome]
            totals[outcome] = total
    return totals


@kernel
def reset(
    thresholds: Floats,
    starts: Indices,
    n_levels: int,
    copies: Indices,
    seen: Integers,
    which: Integers,
    uniforms: Floats,
    wanted: int,
) -> None:
    """Start an episode in each copy listed in `which`, of the `wanted` task or with -1 a drawn one.

    `thresholds` and `starts` are as in `World`, and `uniforms` has a number for each of `which`.
    """
    n_tasks = len(starts)
    for place in range(len(which)):
        at, uniform, task = which[place], uniforms[place], wanted
        if task < 0:  # Within its share of [0, 1), the number is uniform again.
            task = min(int(uniform * n_tasks), n_tasks - 1)
            uniform = uniform * n_tasks - task
        start = np.searchsorted(thresholds, uniform, side="right") if len(thresholds) else 0
        row, level = starts[task, start, ROW], starts[task, start, LEVEL]
        copies[STATE, at], copies[ROW, at], copies[LEVEL, at] = starts[task, start, 0], row, level
        copies[LENGTH, at], copies[UNSAFE, at] = 0, starts[task, start, 3]
        copies[TASK, at], copies[OVER, at] = task, 0
        seen[CONFIG, at], seen[REPORT, at] = row * n_levels + level, starts[task, start, 4]
        seen[ACTION, at], seen[OUTCOME, at] = -1, -1


@kernel
def step(
    world: tuple[Any, ...],
    moves: tuple[Any, ...],
    guard: Guard | None,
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
        world: A `World` as a plain tuple, whose type Numba finds several times as fast.
        moves: Likewise the `Moves` of the task, the rules and the clock.
        guard: The shield, if any. None compiles a loop without it.
        copies: (7, copies). Where each stands, which is updated.
        seen: (4, copies). Gets what each shows: its configuration at its level, the event or the
            start whose labels it reports, the action taken, and the outcome; -1 after a reset.
        actions: (copies,). Each is inside the action space.
        uniforms: (copies,). One random number for each.
        rewards: (copies,). Zeros, which get the rewards.
        flags: (4, copies). All false, and gets what happened.
    """
    choices, first_outcome, successor, total, events = world[:5]
    thresholds, starts, max_steps, clocked = world[5:]
    filled, next_row, reward, marks = moves
    n_levels = 1 if guard is None else guard.next_level.shape[2]
    for at in range(len(actions)):
        if not copies[OVER, at]:
            if not filled[index(copies[ROW, at])]:
                return NEEDS_ROW, at
            if guard is None and choices[index(copies[STATE, at]), index(actions[at])] < 0:
                return NO_SUCH_ACTION, at
    # Resetting inside this loop would make Numba count references to the arrays at every turn.
    over, n_over = np.empty(len(actions), np.int64), 0
    for at in range(len(actions)):
        if copies[OVER, at]:
            over[n_over], n_over = at, n_over + 1
            continue
        state, row, action, level = index(copies[STATE, at]), index(copies[ROW, at]), actions[at], 0
        if guard is not None:
            place = guard.place[row, state]
            if guard.next_level[place, action, copies[LEVEL, at]] < 0:
                action, flags[REPLACED, at] = guard.fallback[place], True
            level = copies[LEVEL, at] = guard.next_level[place, action, copies[LEVEL, at]]
        outcome, uniform = index(first_outcome[index(choices[state, index(action)])]), uniforms[at]
        for _ in range(2):  # Most choices have at most three outcomes: no branch to miss for them.
            outcome = index(outcome + (total[outcome] <= uniform))
        while total[outcome] <= uniform:
            outcome = index(outcome + 1)
        event = index(events[outcome])
        after, mark, length = next_row[row, event], marks[row, event], copies[LENGTH, at] + 1
        seen[CONFIG, at], seen[REPORT, at] = after * n_levels + level, event
        seen[ACTION, at], seen[OUTCOME, at] = action, outcome
        if after < 0:
            return NEGATIVE_COUNTER, at
        ended, cut = (mark & ENDS) != 0, length == max_steps
        rewards[at], flags[ACCEPTING, at] = reward[row, event], (mark & ACCEPTS) != 0
        flags[TERMINATED, at], flags[TRUNCATED, at] = ended, cut & (not clocked)
        copies[STATE, at], copies[ROW, at], copies[LENGTH, at] = successor[outcome], after, length
        copies[UNSAFE, at] += (mark & VIOLATES) != 0
        copies[OVER, at] = ended | cut
    reset(thresholds, starts, n_levels, copies, seen, over[:n_over], uniforms[over[:n_over]], -1)
    return STEPPED, 0


@kernel
def constraint(violation: Floats, copies: Indices, seen: Integers) -> Floats:
    """Return "cost", "violation", "cum_unsafe" and "satisfied" as (4, copies).

    `violation` is 1 or 0 for each configuration.
    """
    found = np.empty((4, copies.shape[1]))
    for at in range(copies.shape[1]):
        found[0, at] = found[1, at] = violation[index(seen[CONFIG, at])]
        found[2, at], found[3, at] = copies[UNSAFE, at], copies[UNSAFE, at] == 0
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
