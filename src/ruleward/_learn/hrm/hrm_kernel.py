"""The updates of hierarchical RL for reward machines (HRM; Toro Icarte et al. 2022), and its loop.

An *option* tries to take one edge of the task's machine, and ends when the machine leaves its
state. The options of one state are numbered by *slots*. A *controller* chooses among them by SMDP
Q-learning. The compiled and the stepping loop both call `act`, `learn` and `conclude`.

A *pair* is ``state * configurations + configuration``, and a *row* is ``pair * slots + slot``.
"""

from typing import NamedTuple

import numpy as np

from ruleward._arrays import Floats, Indices, Integers, Mask
from ruleward._jit import inlined, kernel
from ruleward._learn.td.td_kernel import Episodes, Progress
from ruleward._learn.td.updates import (
    EPISODES,
    STEPS,
    VIOLATIONS,
    Moves,
    TDRule,
    epsilon_greedy,
    max_q,
    note_move,
    rate_at,
    td_update,
)
from ruleward._mdp import draws
from ruleward._mdp.sparse import MDP

BONUS = 1.0  # What an option is paid for taking its edge: the authors' r+. Their r- is 0.
STAYS = -2  # In place of the task's next state. It differs from the -1 of a slot with no edge.
PAUSED, NEEDS_START, NEEDS_LABELS, ENDLESS = range(4)  # Why `train` returned.
STATE, CONFIG, START, LENGTH, VIOLATED, ACTION, OUTCOME = range(7)  # Of `Progress.cursor`.
SLOT, FIRST_STATE, FIRST_CONFIG, LAST_STATE, LAST_CONFIG = range(5)  # Of `Hierarchy.running`.
RETURN, DISCOUNT = range(2)  # Of `Hierarchy.earned`.

_draw, _draw_start = inlined(draws.draw), inlined(draws.draw_start)
_draw_task = inlined(draws.draw_task)


class Hierarchy(NamedTuple):
    """The tables, and the option that is running.

    Attributes:
        controller: (pairs, slots). The value of starting each option; -inf for an empty slot.
        policies: (rows, actions). Each option's own action values, which include its bonus.
        returns: (rows, actions). The real return of an action, then that option's greedy policy,
            then the best option by this same table. It steers nothing in training.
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
    pair, running = state * len(h.targets) + config, h.running
    if running[SLOT] < 0:
        running[SLOT] = epsilon_greedy(h.controller, pair, epsilon, rng.random())
        running[FIRST_STATE], running[FIRST_CONFIG] = state, config
        h.earned[RETURN], h.earned[DISCOUNT] = 0.0, 1.0
    row = pair * h.targets.shape[1] + running[SLOT]
    return epsilon_greedy(h.policies, row, epsilon, rng.random())


@kernel
def conclude(h: Hierarchy, alpha: float) -> None:
    """End the running option, if any: Q(s, o) moves to its return + gamma^steps * max Q(s', .)."""
    running, n_configs, next_value = h.running, len(h.targets), 0.0
    if running[SLOT] >= 0:
        if running[LAST_CONFIG] >= 0:
            next_value = max_q(h.controller, running[LAST_STATE] * n_configs + running[LAST_CONFIG])
        pair, earned = running[FIRST_STATE] * n_configs + running[FIRST_CONFIG], h.earned
        slot, running[SLOT] = running[SLOT], -1
        td_update(h.controller, pair, slot, earned[RETURN], next_value, earned[DISCOUNT], alpha)


@kernel
def learn(
    h: Hierarchy, effects: Effects, step: tuple[int, int, int, int, int], gamma: float, alpha: float
) -> None:
    """Teach the options, and the controller if the running one ends.

    `step` is the state, the real configuration, the action, the next state and the event. `returns`
    is learnt by intra-option updates (Sutton, Precup and Singh 1999).
    """
    state, real, action, reached, event = step
    controller, policies, returns, targets, replays, running, earned = h
    afters, entries, rewards = effects
    n_configs, n_slots = targets.shape
    for config in range(0 if replays else real, n_configs if replays else real + 1):
        after, entered, paid = afters[event, config], entries[event, config], rewards[event, config]
        pair, next_pair = state * n_configs + config, reached * n_configs + after
        sequel = 0.0
        if after >= 0 and entered != STAYS:
            sequel = _greedy_return(policies, returns, next_pair * n_slots)
            for slot in range(1, n_slots):
                if targets[after, slot] >= 0:
                    row = next_pair * n_slots + slot
                    sequel = max(sequel, _greedy_return(policies, returns, row))
        for slot in range(n_slots):
            if controller[pair, slot] == -np.inf:
                break
            row, next_value = pair * n_slots + slot, 0.0
            if after >= 0 and entered == STAYS:  # The same state of the task has the same slots.
                next_value = max_q(policies, next_pair * n_slots + slot)
                sequel = _greedy_return(policies, returns, next_pair * n_slots + slot)
            bonus = BONUS if entered == targets[config, slot] else 0.0
            td_update(policies, row, action, paid + bonus, next_value, gamma, alpha)
            td_update(returns, row, action, paid, sequel, gamma, alpha)
    earned[RETURN] += earned[DISCOUNT] * rewards[event, real]
    earned[DISCOUNT] *= gamma
    running[LAST_STATE], running[LAST_CONFIG] = reached, afters[event, real]
    if afters[event, real] < 0 or entries[event, real] != STAYS:
        conclude(h, alpha)


@kernel
def note_moves(
    moves: Moves, effects: Effects, step: tuple[int, int, int, int, int], replays: bool
) -> None:
    """Record in `moves`, (pairs, actions), what a step does wherever `learn` learns from it."""
    state, real, action, reached, event = step
    n_configs = effects.after.shape[1]
    for config in range(0 if replays else real, n_configs if replays else real + 1):
        stayed = reached == state and effects.after[event, config] == config
        unpaid = effects.reward[event, config] == 0
        note_move(moves, state * n_configs + config, action, stayed and unpaid)


@kernel
def train(
    world: tuple[MDP, Indices, Indices, Indices],
    effects: Effects,
    known: Mask,
    violates: Mask,
    episodes: Episodes,
    rule: TDRule,
    h: Hierarchy,
    moves: Moves | None,
    progress: Progress,
    generators: tuple[np.random.Generator, np.random.Generator, np.random.Generator],
    last_step: int,
    last_episode: int,
) -> int:
    """Learn until a count is reached or Python must help; return which, from PAUSED to ENDLESS.

    Args:
        world: As in `td_loop.train`, and each state's number in the tables, (states,).
        effects: What each event does.
        known: (events,). Whether its labels have been met, so that `effects` holds it.
        violates: (events, configurations). Whether a rule is violated after the step.
        episodes: How episodes start and are cut. A configuration not yet met is -1.
        rule: The rates and the discount.
        h: The tables, which are updated.
        moves: As in `note_moves`. None compiles a loop without them.
        progress: Where the loop stands. OUTCOME is -1 unless a step is drawn but not yet learnt.
        generators: Those of the world, of the task and of the actions.
        last_step: The step count at which to pause.
        last_episode: The episode count at which to pause.
    """
    (first_choice, first_outcome, successor, probability), actions, events, number = world
    (cursor, counts, rewards, lengths), (world_rng, task_rng, rng) = progress, generators
    n_starts = len(episodes.states)
    while counts[STEPS] < last_step and counts[EPISODES] < last_episode:
        alpha, episode = rate_at(rule.alpha, counts[STEPS]), counts[EPISODES]
        if cursor[STATE] < 0:
            start = _draw_start(n_starts, episodes.thresholds, world_rng)
            cursor[STATE], cursor[CONFIG], cursor[LENGTH] = episodes.states[start], -1, 0
            start += n_starts * _draw_task(len(episodes.configs) // n_starts, task_rng)
            cursor[START], cursor[VIOLATED] = start, episodes.violated[start]
            counts[VIOLATIONS] += cursor[VIOLATED]
            conclude(h, alpha)  # A time limit may have cut an option short.
        if cursor[CONFIG] < 0:
            cursor[CONFIG] = episodes.configs[cursor[START]]
            if cursor[CONFIG] < 0:
                return NEEDS_START
        state, config = cursor[STATE], cursor[CONFIG]
        if cursor[OUTCOME] < 0:
            epsilon, choice = rate_at(rule.epsilon, counts[STEPS]), first_choice[state]
            cursor[ACTION] = act(h, number[state], config, epsilon, rng)
            while actions[choice] != cursor[ACTION]:
                choice += 1
            first, last = np.uint32(first_outcome[choice]), np.uint32(first_outcome[choice + 1] - 1)
            cursor[OUTCOME] = _draw(probability, first, last, world_rng.random())
        reached, event = successor[cursor[OUTCOME]], events[cursor[OUTCOME]]
        if not known[event]:
            return NEEDS_LABELS
        step = number[state], config, cursor[ACTION], number[reached], event
        learn(h, effects, step, rule.gamma, alpha)
        if moves is not None:
            note_moves(moves, effects, step, h.replays)
        if violates[event, config] and not cursor[VIOLATED]:
            cursor[VIOLATED] = 1
            counts[VIOLATIONS] += 1
        cursor[STATE], cursor[CONFIG], cursor[OUTCOME] = reached, effects.after[event, config], -1
        counts[STEPS], cursor[LENGTH] = counts[STEPS] + 1, cursor[LENGTH] + 1
        rewards[episode] += effects.reward[event, config]
        if cursor[CONFIG] < 0 or cursor[LENGTH] == episodes.max_steps:
            if cursor[CONFIG] >= 0 and episodes.endless:
                return ENDLESS
            lengths[episode], rewards[episode + 1] = cursor[LENGTH], 0.0
            cursor[STATE], counts[EPISODES] = -1, episode + 1
    return PAUSED
