"""The start and the step of a simulated episode. Every kernel that plays episodes calls these.

An episode is at a *position*: a state of the world, a row of the memories' table, and a state of
the shield. One step has three parts, each of which is a look-up:

1. The shield lets the action through or replaces it, and moves to its next state.
2. The world draws an outcome, which has a next state and reports an event.
3. The memories read the event: that gives the next row, the reward, and whether a rule is violated.

`simulator.Simulator` fills the tables. Nothing here knows what kind of task or shield they hold.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64 as index  # An unsigned index spares Numba the test for a negative one.

from ruleward._arrays import Floats, Indices, Levels, Mask
from ruleward._jit import inlined, kernel, part, signed
from ruleward._mdp import draws

_draw_world_start = inlined(draws.draw_start)
_draw_task = inlined(draws.draw_task)


class Dynamics(NamedTuple):
    """What the world and the memories do.

    Attributes:
        first_outcome: (states, actions). The action's first outcome, or -1 if it is not offered.
        cumulative: (outcomes,). See `cumulative_probabilities`.
        successor: (outcomes,). The world's next state.
        event: (outcomes,). What the world reports.
        next_row: (rows, events). The memories' next row, `transitions.ENDED` or `NEGATIVE`.
        reward: (rows, events). What the agent is paid.
        violated: (rows, events). Whether a rule is violated after the step.
    """

    first_outcome: Indices
    cumulative: Floats
    successor: Indices
    event: Indices
    next_row: Indices
    reward: Floats
    violated: Mask


class ShieldMoves(NamedTuple):
    """What a shield does. Where there is none, kernels get None and are compiled without it.

    Attributes:
        place: (rows, states). An index into the next two. It is -1 for a pair that no episode
            reaches: their last entry, which allows everything and keeps the shield's state.
        next_state: (places, actions, shield states). The shield's state after an action, or a
            negative number if it forbids the action.
        fallback: (places,). The action that replaces a forbidden one.
    """

    place: Indices
    next_state: Levels
    fallback: Indices


class StartTable(NamedTuple):
    """Where episodes start. The world's starts are repeated for each start of the memories.

    Attributes:
        n_world_starts: How many starts the world has.
        thresholds: Their probabilities, as `draws.draw_start` takes them.
        positions: (starts, 3). The fields of each start's `Position`.
        violated: (starts,). Whether a rule is violated there.
    """

    n_world_starts: int
    thresholds: Floats
    positions: Indices
    violated: Mask


class Position(NamedTuple):
    """Where an episode is. After its last step, `row` is negative."""

    state: int
    row: int
    shield_state: int


class Step(NamedTuple):
    """What one step did. `action` is the one taken, which a shield may have put in place."""

    action: int
    outcome: int
    event: int
    reward: float
    violated: bool
    after: Position


@kernel
def cumulative_probabilities(first_outcome: Indices, probability: Floats) -> Floats:
    """Return each outcome's probability plus those before it in its choice; 2 for a choice's last.

    The first total above a uniform number then marks the outcome that `draws.draw` would pick.
    """
    totals = np.empty(len(probability))
    for choice in range(len(first_outcome) - 1):
        total = 0.0
        end = first_outcome[choice + 1]
        for outcome in range(first_outcome[choice], end):
            total += probability[outcome]
            totals[outcome] = total
            if outcome == end - 1:
                totals[outcome] = 2.0
    return totals


@kernel
def draw_start(
    starts: StartTable, world_rng: np.random.Generator, task_rng: np.random.Generator | None
) -> int:
    """Return the number of a start, by the draws that a real reset makes.

    Where there is only one start, pass None for `task_rng`. That compiles in far less time.
    """
    if task_rng is None:
        return 0
    n_world = starts.n_world_starts
    world_start = _draw_world_start(n_world, starts.thresholds, world_rng)
    return world_start + n_world * _draw_task(len(starts.violated) // n_world, task_rng)


@part
def start(starts: StartTable, number: int) -> Position:
    """Return the position of one of the starts."""
    found = starts.positions
    return Position(signed(found[number, 0]), signed(found[number, 1]), signed(found[number, 2]))


@part
def step(
    dynamics: Dynamics, shield: ShieldMoves | None, at: Position, action: int, uniform: float
) -> Step:
    """Take one step, with the outcome that a `uniform` number in [0, 1) picks.

    The row must have been filled. Without a shield, the state must offer the action.
    """
    state = index(at.state)
    row = index(at.row)

    shield_state = 0
    if shield is not None:
        place = shield.place[row, state]
        if shield.next_state[place, index(action), index(at.shield_state)] < 0:
            action = signed(shield.fallback[place])
        shield_state = signed(shield.next_state[place, index(action), index(at.shield_state)])

    outcome = index(dynamics.first_outcome[state, index(action)])
    if dynamics.cumulative[outcome] <= 1.0:  # Otherwise it is the only one.
        # Most choices have at most three outcomes. Adding, unlike looping, has no branch to miss.
        # Neither comparison waits for the other.
        past_first = index(dynamics.cumulative[outcome] <= uniform)
        past_second = index(dynamics.cumulative[outcome + index(1)] <= uniform)
        outcome += past_first + past_second
        while dynamics.cumulative[outcome] <= uniform:
            outcome += index(1)

    event = index(dynamics.event[outcome])
    after = Position(
        signed(dynamics.successor[outcome]), signed(dynamics.next_row[row, event]), shield_state
    )
    reward = dynamics.reward[row, event]
    return Step(
        action, signed(outcome), signed(event), reward, dynamics.violated[row, event], after
    )
