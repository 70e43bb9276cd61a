"""The updates of hierarchical RL for reward machines (HRM; Toro Icarte et al. 2022), and its loop.

An *option* tries to take one edge of the task's machine, and ends when the machine leaves its
state. The options of one state are numbered by *slots*. A *controller* chooses among them by SMDP
Q-learning. The compiled and the stepping loop both call `act`, `learn` and `conclude`.

A *pair* is ``state * configurations + configuration``, and a *row* is ``pair * slots + slot``.
"""

from typing import NamedTuple

import numpy as np

from ruleward._arrays import Floats, Indices, Integers, Mask
from ruleward._jit import inlined, kernel, signed
from ruleward._learn.episodes import (
    NEEDS_OUTCOME,
    NEEDS_ROW,
    PAUSED,
    ROW,
    SHIELD_STATE,
    STATE,
    STEPS,
    Generators,
    Progress,
    Simulation,
    begin_episode,
    goes_on,
    note_step,
    record_step,
)
from ruleward._learn.td.updates import (
    Moves,
    TDRule,
    epsilon_greedy,
    max_q,
    note_move,
    rate_at,
    td_update,
)
from ruleward._product import simulation
from ruleward._product.simulation import Position

BONUS = 1.0  # What an option is paid for taking its edge: the authors' r+. Their r- is 0.
STAYS = -2  # In place of the task's next state. It differs from the -1 of a slot with no edge.
SLOT, FIRST_STATE, FIRST_CONFIG, LAST_STATE, LAST_CONFIG = range(5)  # Of `Hierarchy.running`.
RETURN, DISCOUNT = range(2)  # Of `Hierarchy.earned`.

Sample = tuple[int, int, int, int, int]
"""A step: the state, the real configuration, the action, the next state and the event."""


class Hierarchy(NamedTuple):
    """The tables, and the option that is running.

    Attributes:
        controller: (pairs, slots). The value of starting each option; -inf for an empty slot.
        policies: (rows, actions). Each option's own action values, which include its bonus.
        returns: (rows, actions). The real return of an action, then that option's greedy policy,
            then the best option by this same table. It chooses nothing in training.
        targets: (configurations, slots). The task's state that each option aims for, or -1.
        replays: Whether a step teaches the options of every configuration, or only the real one.
        running: (5,). The option's slot, or -1; where it began; and where it has got to.
        earned: (2,). Its discounted return so far, and gamma to the power of its steps.
    """

    controller: Floats
    policies: Floats
    returns: Floats
    targets: Indices
    replays: bool
    running: Integers
    earned: Floats


class Effects(NamedTuple):
    """What each event does to each configuration. All are (events, configurations).

    Attributes:
        after: The next configuration, or -1 if the episode ends.
        entered: The task's next state, or `STAYS`.
        reward: What the agent is paid.
    """

    after: Indices
    entered: Indices
    reward: Floats


class Numbers(NamedTuple):
    """The learner's numbers for the parts of a simulation.

    Attributes:
        state: (states,). For each state of the world.
        config: (rows,). For each row of the memories' table, or -1 if it has not been met.
        known: (events,). Whether its labels have been met, so that `Effects` holds it.
    """

    state: Indices
    config: Indices
    known: Mask


@inlined
def _greedy_return(policies: Floats, returns: Floats, row: int) -> float:
    best = 0
    for action in range(1, policies.shape[1]):
        if policies[row, action] > policies[row, best]:
            best = action
    return float(returns[row, best])


@kernel
def act(h: Hierarchy, state: int, config: int, epsilon: float, rng: np.random.Generator) -> int:
    """Return the running option's epsilon-greedy action, after starting one if none is running."""
    pair = state * len(h.targets) + config
    running = h.running
    if running[SLOT] < 0:
        running[SLOT] = epsilon_greedy(h.controller, pair, epsilon, rng.random())
        running[FIRST_STATE] = state
        running[FIRST_CONFIG] = config
        h.earned[RETURN] = 0.0
        h.earned[DISCOUNT] = 1.0
    row = pair * h.targets.shape[1] + running[SLOT]
    return epsilon_greedy(h.policies, row, epsilon, rng.random())


@kernel
def conclude(h: Hierarchy, alpha: float) -> None:
    """End the running option, if any: Q(s, o) moves to its return + gamma^steps * max Q(s', .)."""
    running = h.running
    if running[SLOT] < 0:
        return
    n_configs = len(h.targets)
    next_value = 0.0
    if running[LAST_CONFIG] >= 0:
        next_value = max_q(h.controller, running[LAST_STATE] * n_configs + running[LAST_CONFIG])
    pair = running[FIRST_STATE] * n_configs + running[FIRST_CONFIG]
    earned = h.earned
    td_update(
        h.controller, pair, running[SLOT], earned[RETURN], next_value, earned[DISCOUNT], alpha
    )
    running[SLOT] = -1


@inlined
def _taught(replays: bool, real: int, n_configs: int) -> tuple[int, int]:
    """Return the range of the configurations whose options learn from a step."""
    if replays:
        return 0, n_configs
    return real, real + 1


@kernel
def learn(h: Hierarchy, effects: Effects, step: Sample, gamma: float, alpha: float) -> None:
    """Teach the options, and the controller if the running one ends.

    `returns` is learnt by intra-option updates (Sutton, Precup and Singh 1999).
    """
    state, real, action, reached, event = step
    controller, policies, returns, targets, replays, running, earned = h
    afters, entries, rewards = effects
    n_configs, n_slots = targets.shape
    first, end = _taught(replays, real, n_configs)
    for config in range(first, end):
        after = afters[event, config]
        entered = entries[event, config]
        paid = rewards[event, config]
        pair = state * n_configs + config
        next_pair = reached * n_configs + after
        next_return = 0.0
        if after >= 0 and entered != STAYS:
            next_return = _greedy_return(policies, returns, next_pair * n_slots)
            for slot in range(1, n_slots):
                if targets[after, slot] >= 0:
                    row = next_pair * n_slots + slot
                    next_return = max(next_return, _greedy_return(policies, returns, row))
        for slot in range(n_slots):
            if controller[pair, slot] == -np.inf:
                break
            row = pair * n_slots + slot
            next_value = 0.0
            if after >= 0 and entered == STAYS:  # The same state of the task has the same slots.
                next_value = max_q(policies, next_pair * n_slots + slot)
                next_return = _greedy_return(policies, returns, next_pair * n_slots + slot)
            bonus = BONUS if entered == targets[config, slot] else 0.0
            td_update(policies, row, action, paid + bonus, next_value, gamma, alpha)
            td_update(returns, row, action, paid, next_return, gamma, alpha)
    earned[RETURN] += earned[DISCOUNT] * rewards[event, real]
    earned[DISCOUNT] *= gamma
    running[LAST_STATE] = reached
    running[LAST_CONFIG] = afters[event, real]
    if afters[event, real] < 0 or entries[event, real] != STAYS:
        conclude(h, alpha)


@kernel
def note_moves(moves: Moves, effects: Effects, step: Sample, replays: bool) -> None:
    """Record in `moves`, (pairs, actions), what a step does wherever `learn` learns from it."""
    state, real, action, reached, event = step
    n_configs = effects.after.shape[1]
    first, end = _taught(replays, real, n_configs)
    for config in range(first, end):
        stayed = reached == state and effects.after[event, config] == config
        unpaid = effects.reward[event, config] == 0
        note_move(moves, state * n_configs + config, action, stayed and unpaid)


@kernel
def train(
    tables: Simulation,
    numbers: Numbers,
    effects: Effects,
    rule: TDRule,
    h: Hierarchy,
    moves: Moves | None,
    progress: Progress,
    generators: Generators,
) -> int:
    """Learn until it is time to pause or Python must help; return why it stopped.

    With `NEEDS_OUTCOME`, the noted step has new labels. It has been taken, but not learnt from.

    Args:
        tables: What the world, the memories and the shield do.
        numbers: What the learner calls them.
        effects: What each event does, in those numbers.
        rule: The rates and the discount.
        h: The tables of the options, which are updated.
        moves: As in `note_moves`. None compiles a loop without them.
        progress: Where learning stands, which is updated.
        generators: The sources of chance.
    """
    dynamics, shield, starts = tables
    world_rng, task_rng, rng = generators
    cursor = progress.cursor
    while goes_on(progress):
        alpha = rate_at(rule.alpha, progress.counts[STEPS])
        epsilon = rate_at(rule.epsilon, progress.counts[STEPS])
        if cursor[STATE] < 0:
            begin_episode(progress, starts, simulation.draw_start(starts, world_rng, task_rng))
            conclude(h, alpha)  # A time limit may have cut an option short.
        at = Position(cursor[STATE], cursor[ROW], cursor[SHIELD_STATE])
        state = signed(numbers.state[at.state])
        config = signed(numbers.config[at.row])
        if config < 0:
            return NEEDS_ROW

        action = act(h, state, config, epsilon, rng)
        step = simulation.step(dynamics, shield, at, action, world_rng.random())
        status = record_step(progress, step)
        if status != PAUSED:
            return status
        if not numbers.known[step.event]:
            note_step(progress, at, step)
            return NEEDS_OUTCOME

        sample = state, config, action, signed(numbers.state[step.after.state]), step.event
        learn(h, effects, sample, rule.gamma, alpha)
        if moves is not None:
            note_moves(moves, effects, sample, h.replays)
    return PAUSED
