"""Value iteration on the product of counted outcomes with the known task and rules.

Optimism has three parts. An untried action is worth the most that anything could be, as in R-MAX
(Brafman and Tennenholtz 2002). After n tries, a share ``surprise / n`` of it still is, for outcomes
never seen. And a share ``luck / (luck + n)`` is worth the best outcome seen from that state
under any action, for odds that were measured badly. Unlike a reward bonus, that last part cannot
pile up along a path to more than a world without bad luck would pay.
"""

from typing import NamedTuple

import numpy as np

from ruleward._arrays import Floats, Indices, Mask
from ruleward._jit import inlined, kernel

Doubt = tuple[float, float]
"""The weights of surprise and of luck."""


class Belief(NamedTuple):
    """The arrays of an `Experience`, and the objective by configuration and label set.

    `follows` is negative where the episode ends. `function` is a column of `payments`, which has a
    row for each outcome; its column 0 is zero. `allowed` is by state, configuration and action.
    """

    head: Indices
    link: Indices
    successor: Indices
    label: Indices
    ended: Mask
    counts: Floats
    reward_sum: Floats
    payments: Floats
    follows: Indices
    pays: Floats
    function: Indices
    allowed: Mask
    world_reward: float
    gamma: float


@inlined
def _back_up(
    belief: Belief,
    unknown: Floats,
    doubt: Doubt,
    values: Floats,
    state: int,
    config: int,
    q: Floats,
) -> float:
    """Fill `q[0]` with the value of each action, and return the largest. `q[1]` is scratch."""
    (
        head,
        link,
        successor,
        label,
        ended,
        count,
        reward_sum,
        payments,
        follows,
        pays,
        function,
        allowed,
        weight,
        gamma,
    ) = belief
    (surprise, luck), luckiest = doubt, -np.inf
    for action in range(q.shape[1]):
        at, tries, total = head[state, action], 0.0, 0.0
        while at >= 0:
            worth = pays[config, label[at]] + payments[at, function[config, label[at]]]
            worth += weight * reward_sum[at] / count[at]
            after = follows[config, label[at]]
            if after >= 0 and not ended[at]:
                worth += gamma * values[successor[at], after]
            total, tries, luckiest = (
                total + count[at] * worth,
                tries + count[at],
                max(luckiest, worth),
            )
            at = link[at]
        q[0, action], q[1, action] = total, tries
    best = -np.inf
    for action in range(q.shape[1]):
        worth, tries = unknown[config], q[1, action]
        if tries:
            worth = q[0, action] / tries
            worth += luck / (luck + tries) * (luckiest - worth)
            worth += surprise / tries * (unknown[config] - worth)
        q[0, action] = worth if allowed[state, config, action] else -np.inf
        best = max(best, q[0, action])
    return best


@kernel
def plan(
    belief: Belief,
    unknown: Floats,
    doubt: Doubt,
    values: Floats,
    states: int,
    cursor: int,
    backups: int,
    tolerance: float,
) -> int:
    """Back up state after state from `cursor`, until a whole round changes nothing that matters.

    `unknown` is the worth of an untried action in each configuration. Returns the next cursor.
    """
    q, quiet = np.empty((2, belief.head.shape[1])), 0
    while backups > 0 and quiet < states:
        cursor = (cursor - 1) % states
        quiet += 1
        for config in range(len(unknown) - 1, -1, -1):
            best = _back_up(belief, unknown, doubt, values, cursor, config, q)
            if abs(best - values[cursor, config]) > tolerance:
                quiet = 0
            values[cursor, config] = best
        backups -= len(unknown)
    return cursor


@kernel
def action_values(
    belief: Belief,
    unknown: Floats,
    doubt: Doubt,
    values: Floats,
    state: int,
    config: int,
    q: Floats,
) -> None:
    """Back up one pair of state and configuration, leaving its action values in `q[0]`."""
    values[state, config] = _back_up(belief, unknown, doubt, values, state, config, q)


@kernel
def all_action_values(belief: Belief, unknown: Floats, values: Floats, states: int) -> Floats:
    """Return the action values, without optimism, by state and configuration."""
    q = np.empty((states, len(unknown), belief.head.shape[1]))
    row = np.empty((2, q.shape[2]))
    for state in range(states):
        for config in range(len(unknown)):
            _back_up(belief, unknown, (0.0, 0.0), values, state, config, row)
            q[state, config] = row[0]
    return q
