"""The bookkeeping that every compiled learner does round the simulated step."""

from typing import NamedTuple

import numpy as np
from numpy import uint64 as index  # An unsigned index spares Numba the test for a negative one.

from ruleward._arrays import Floats, Integers
from ruleward._jit import part
from ruleward._product import simulation
from ruleward._product.simulation import Dynamics, Position, ShieldMoves, StartTable, Step

STEPS, EPISODES, VIOLATIONS = range(3)  # Indices of `Progress.counts`.
CURSOR_SIZE = 8
STATE, ROW, SHIELD_STATE, VIOLATED, LEFT_STATE, LEFT_ROW, ACTION, OUTCOME = range(CURSOR_SIZE)
PAUSED, NEEDS_ROW, NEEDS_OUTCOME, NEGATIVE_COUNTER, ENDLESS = range(5)  # Why a kernel returned.

Simulation = tuple[Dynamics, ShieldMoves | None, StartTable]
"""The tables that a learner's kernel plays by."""
Generators = tuple[np.random.Generator, np.random.Generator | None, np.random.Generator]
"""The world's, the tasks' (as `simulation.draw_start` takes it), and the learner's."""


class Progress(NamedTuple):
    """Where learning stands, so that a kernel can stop and go on at any step.

    Attributes:
        cursor: (8,). The running episode's position, whose STATE is -1 between episodes; whether
            it has violated a rule; and a step that `note_step` leaves for Python.
        counts: (3,). The steps, the finished episodes, and the episodes with a violation.
        rewards: (more than the episodes,). Each finished episode's total, then the running one's.
        lengths: (more than the episodes,). Likewise their steps.
        max_steps: The step at which an episode is cut, or -1.
        endless: Whether getting there is an error, as it is no real time limit.
        last_step: The count of steps at which to pause.
        last_episode: The count of episodes at which to pause.
    """

    cursor: Integers
    counts: Integers
    rewards: Floats
    lengths: Integers
    max_steps: int
    endless: bool
    last_step: int
    last_episode: int


@part
def goes_on(progress: Progress) -> bool:
    """Return whether another step is to be taken before the pause."""
    counts = progress.counts
    return bool(counts[STEPS] < progress.last_step and counts[EPISODES] < progress.last_episode)


@part
def begin_episode(progress: Progress, starts: StartTable, number: int) -> Position:
    """Begin an episode at one of the starts, and return its position."""
    at = simulation.start(starts, number)
    cursor = progress.cursor
    cursor[STATE] = at.state
    cursor[ROW] = at.row
    cursor[SHIELD_STATE] = at.shield_state
    cursor[VIOLATED] = starts.violated[number]
    progress.counts[VIOLATIONS] += cursor[VIOLATED]
    episode = index(progress.counts[EPISODES])
    progress.rewards[episode] = 0.0
    progress.lengths[episode] = 0
    return at


@part
def note_step(progress: Progress, left: Position, step: Step) -> None:
    """Leave in the cursor a step that Python has to look at."""
    progress.cursor[LEFT_STATE] = left.state
    progress.cursor[LEFT_ROW] = left.row
    progress.cursor[ACTION] = step.action
    progress.cursor[OUTCOME] = step.outcome


@part
def record_step(progress: Progress, step: Step) -> int:
    """Count a step, and move the cursor. Return `ENDLESS` if the episode is, and else `PAUSED`."""
    total = episode_total(progress) + step.reward
    return record_steps(progress, 1, total, step.violated, step.after)


@part
def episode_total(progress: Progress) -> float:
    """Return what the running episode has paid so far."""
    return float(progress.rewards[index(progress.counts[EPISODES])])


@part
def next_stop(progress: Progress) -> int:
    """Return the count of steps at which the running episode is cut, or learning pauses."""
    if progress.max_steps < 0:
        return progress.last_step
    left = progress.max_steps - progress.lengths[index(progress.counts[EPISODES])]
    return int(min(progress.last_step, progress.counts[STEPS] + left))


@part
def record_steps(progress: Progress, taken: int, total: float, violated: bool, at: Position) -> int:
    """Do as `record_step` for several steps of one episode, which go no further than `next_stop`.

    Args:
        progress: Where learning stands, which is updated.
        taken: How many steps there were.
        total: The `episode_total` after them.
        violated: Whether a rule was violated after any.
        at: Where they led.
    """
    cursor = progress.cursor
    counts = progress.counts
    episode = index(counts[EPISODES])
    if violated and not cursor[VIOLATED]:
        cursor[VIOLATED] = 1
        counts[VIOLATIONS] += 1
    counts[STEPS] += taken
    progress.rewards[episode] = total
    progress.lengths[episode] += taken
    cursor[STATE] = at.state
    cursor[ROW] = at.row
    cursor[SHIELD_STATE] = at.shield_state

    terminated = at.row < 0
    if terminated or progress.lengths[episode] == progress.max_steps:
        if progress.endless and not terminated:
            return ENDLESS
        cursor[STATE] = -1
        counts[EPISODES] += 1
        progress.rewards[episode + index(1)] = 0.0
    return PAUSED
