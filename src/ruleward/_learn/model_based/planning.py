"""Value iteration on the product of an empirical model of the world with the task and the rules.

The model is the maximum-likelihood one: an outcome's probability is its share of the n visits to
its state and action. With s a state of the world and c a configuration, the Bellman backup is

    Q(s, c, a) = sum over outcomes of count / n * (reward + gamma * V(s', c'))
    V(s, c) = max over allowed a of Q(s, c, a)

as in Sutton and Barto (2018), section 4.4. Exploration is by optimism in the face of uncertainty:

1. An untried action is valued at an upper bound, as in R-MAX (Brafman and Tennenholtz 2002).
2. Since probabilities may be badly estimated, Q moves a share ``best_weight / (best_weight + n)``
   of the way to the best outcome seen from s under any action. Unlike an exploration bonus, this
   cannot add up along a path to more than the best outcomes would pay.
3. Since an outcome may not have been seen yet, Q then moves a share ``unseen_weight / n`` of the
   way to the value of an untried action.

The last two are heuristics of our own, and carry no PAC guarantee.
"""

from typing import NamedTuple

import numpy as np

from ruleward._arrays import Floats, Indices, Mask
from ruleward._jit import kernel, leaf, stage
from ruleward._learn.td.updates import IDLED, MOVED, Moves

Optimism = tuple[float, float]
"""`unseen_weight` and `best_weight`, as above."""

NO_OPTIMISM = (0.0, 0.0)


class EmpiricalModel(NamedTuple):
    """The counts of an `Experience`, and the task and the rules as tables.

    Attributes:
        head: (states, actions). The first outcome of each linked list, or -1 if untried.
        link: (outcomes,). The next outcome of the same state and action, or -1.
        successor: (outcomes,). The world's next state.
        label: (outcomes,). The number of the step's label set.
        ended: (outcomes,). Whether the world ended the episode.
        counts: (outcomes,). How often it happened.
        reward_sum: (outcomes,). The world's reward, summed over those times.
        payments: (outcomes, 1 + reward functions). What each function pays. Column 0 is zero.
        next_config: (configurations, label sets). The next configuration, or -1 at an end.
        task_reward: (configurations, label sets). The constant reward of the task and the rules.
        function: (configurations, label sets). The column of `payments` that is added to it.
        allowed: (states, configurations, actions). Which actions may be chosen.
        after_action: (states, configurations, actions). The configuration that reads the labels.
            It differs only under a shield whose state moves as the action is taken.
        world_reward: The weight of the world's own reward.
        gamma: The discount.
    """

    head: Indices
    link: Indices
    successor: Indices
    label: Indices
    ended: Mask
    counts: Floats
    reward_sum: Floats
    payments: Floats
    next_config: Indices
    task_reward: Floats
    function: Indices
    allowed: Mask
    after_action: Indices
    world_reward: float
    gamma: float


@leaf
def bellman_backup(
    model: EmpiricalModel,
    untried: Floats,
    optimism: Optimism,
    values: Floats,
    state: int,
    config: int,
    q: Floats,
) -> float:
    """Return the new V(s, c), by the equations at the top of this module.

    Args:
        model: The empirical model.
        untried: (configurations,). The value of an action that has not been tried.
        optimism: How optimistic to be about actions that have.
        values: (states, configurations). V, which is only read.
        state: s.
        config: c.
        q: (2, actions). Row 0 receives Q(s, c, a), and row 1 the visits n.
    """
    (
        head,
        link,
        successor,
        label,
        ended,
        count,
        reward_sum,
        payments,
        next_config,
        task_reward,
        function,
        allowed,
        after_action,
        world_reward,
        gamma,
    ) = model
    unseen_weight, best_weight = optimism
    best_outcome = -np.inf
    for action in range(q.shape[1]):
        at = head[state, action]
        visits = 0.0
        total = 0.0
        while at >= 0:
            letter = label[at]
            times = count[at]
            value = task_reward[config, letter] + payments[at, function[config, letter]]
            value += world_reward * reward_sum[at] / times
            after = next_config[after_action[state, config, action], letter]
            if after >= 0 and not ended[at]:
                value += gamma * values[successor[at], after]
            total += times * value
            visits += times
            best_outcome = max(best_outcome, value)
            at = link[at]
        q[0, action] = total
        q[1, action] = visits
    best = -np.inf
    hope = untried[config]
    # A second pass, because the best outcome is known only after all the actions.
    for action in range(q.shape[1]):
        value = hope
        visits = q[1, action]
        if visits:
            value = q[0, action] / visits
            value += best_weight / (best_weight + visits) * (best_outcome - value)
            value += min(unseen_weight / visits, 1.0) * (hope - value)
        if not allowed[state, config, action]:
            value = -np.inf
        q[0, action] = value
        best = max(best, value)
    return best


@stage
def plan(
    model: EmpiricalModel,
    untried: Floats,
    optimism: Optimism,
    values: Floats,
    states: int,
    cursor: int,
    backups: int,
    tolerance: float,
) -> int:
    """Run asynchronous value iteration in place (Sutton and Barto 2018, section 4.5).

    Returns the cursor for the next call, so that short calls add up to whole sweeps.

    Args:
        model: The empirical model.
        untried: (configurations,). The value of an action that has not been tried.
        optimism: How optimistic to be about actions that have.
        values: (states or more, configurations). V, which is updated.
        states: How many states have been seen.
        cursor: The state that was backed up last.
        backups: How many to make. The state in which they run out is still finished.
        tolerance: It stops early once a whole sweep changes no value by more than this.
    """
    q = np.empty((2, model.head.shape[1]))
    settled = 0
    while backups > 0 and settled < states:
        # States and configurations are numbered as they are found, so going backwards tends to back
        # up a successor before its predecessor.
        cursor = (cursor - 1) % states
        settled += 1
        for config in range(len(untried) - 1, -1, -1):
            best = bellman_backup(model, untried, optimism, values, cursor, config, q)
            if abs(best - values[cursor, config]) > tolerance:
                settled = 0
            values[cursor, config] = best
        backups -= len(untried)
    return cursor


@kernel
def all_action_values(
    model: EmpiricalModel, untried: Floats, values: Floats, states: int
) -> Floats:
    """Return Q without optimism, as (states, configurations, actions). See `plan` for the rest."""
    q = np.empty((states, len(untried), model.head.shape[1]))
    row = np.empty((2, q.shape[2]))
    for state in range(states):
        for config in range(len(untried)):
            bellman_backup(model, untried, NO_OPTIMISM, values, state, config, row)
            for action in range(q.shape[2]):  # Assigning a whole row takes seconds to compile.
                q[state, config, action] = row[0, action]
    return q


@kernel
def all_moves(model: EmpiricalModel, states: int, configs: int) -> Moves:
    """Return what each action has been seen to do, as (states, configurations, actions)."""
    moves = np.zeros((states, configs, model.head.shape[1]), np.uint8)
    for state, config, action in np.ndindex(moves.shape):
        at = model.head[state, action]
        while at >= 0:
            label = model.label[at]
            after = model.next_config[model.after_action[state, config, action], label]
            stayed = model.successor[at] == state and after == config and not model.ended[at]
            paid = model.task_reward[config, label]
            paid += model.payments[at, model.function[config, label]]
            paid += model.world_reward * model.reward_sum[at] / model.counts[at]
            moves[state, config, action] |= IDLED if stayed and paid == 0 else MOVED
            at = model.link[at]
    return moves
