"""The learning rule, and the compiled loop round it. The stepping loop calls the same functions.

The updates are those of Sutton and Barto (2018), chapter 6. An action that a shield forbids has
the value minus infinity, so it is never chosen, never updated and never bootstrapped from.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint64 as index  # An unsigned index spares Numba the test for a negative one.

from ruleward._arrays import Floats, Indices, Integers, Mask
from ruleward._jit import inlined, kernel
from ruleward._learn.schedules import Curve
from ruleward._model.outcomes import Outcomes

Q_LEARNING, SARSA, EXPECTED_SARSA = range(3)
PAUSED, NEEDS_CONFIG, NEGATIVE_COUNTER, ENDLESS = range(4)
STATE, CONFIG, ACTION, LENGTH, BROKEN, EVENT = range(6)
STEPS, EPISODES, VIOLATIONS = range(3)


class Rule(NamedTuple):
    """An algorithm and its parameters."""

    algorithm: int
    gamma: float
    alpha: Curve
    epsilon: Curve


class Tables(NamedTuple):
    """The objective's table, and which configurations are replayed beside each real one.

    `group` is -1 for a configuration that is not prepared, and otherwise a row of `siblings`.
    """

    successor: Indices
    reward: Floats
    violated: Mask
    group: Indices
    siblings: Indices


class Beginnings(NamedTuple):
    """How episodes start, and the step at which they are cut; with `endless`, that is an error."""

    states: Indices
    configs: Indices
    violated: Mask
    thresholds: Floats
    uniform: bool
    max_steps: int
    endless: bool


class Progress(NamedTuple):
    """All that the loop changes besides Q, so that it can stop and go on at any step.

    `cursor` is indexed by STATE to EVENT and `counts` by STEPS to VIOLATIONS. The running episode's
    total is the entry of `rewards` after the finished ones.
    """

    cursor: Integers
    counts: Integers
    rewards: Floats
    lengths: Integers


@inlined
def rate_at(curve: Curve, step: int) -> float:
    """Return a schedule's value once `step` steps have been taken."""
    start, end, steps, exponential = curve
    if step >= steps:
        return end
    if exponential:
        return float(start * (end / start) ** (step / steps))
    return start + (end - start) * (step / steps)


@inlined
def greatest(q: Floats, row: int) -> float:
    """Return the largest value in a row."""
    best: float = q[index(row), 0]
    if q.shape[1] == 4:  # Most worlds have four actions, and a loop so short is mostly overhead.
        return max(max(best, q[index(row), 1]), max(q[index(row), 2], q[index(row), 3]))
    for action in range(1, q.shape[1]):
        best = max(best, q[index(row), index(action)])
    return best


@inlined
def choose(q: Floats, row: int, epsilon: float, draw: float) -> int:
    """Choose epsilon-greedily, uniformly among equals, from one uniform `draw`."""
    explores = draw < epsilon
    least = -1.7e308 if explores else greatest(q, row)
    count = chosen = 0
    if q.shape[1] == 4:  # The compiler unrolls this copy. Through a helper, the gain is lost.
        for action in range(4):
            eligible = q[index(row), index(action)] >= least
            count, chosen = count + eligible, action if eligible else chosen
    else:
        for action in range(q.shape[1]):
            eligible = q[index(row), index(action)] >= least
            count, chosen = count + eligible, action if eligible else chosen
    if count > 1:
        skip = int(count * (draw / epsilon if explores else (draw - epsilon) / (1 - epsilon)))
        for action in range(q.shape[1]):
            if q[index(row), index(action)] >= least:
                chosen = action if skip >= 0 else chosen
                skip -= 1
    return chosen


@inlined
def outlook(q: Floats, row: int, algorithm: int, epsilon: float, next_action: int) -> float:
    """Return what the algorithm takes the state in `row` to be worth."""
    if algorithm == SARSA:
        return float(q[index(row), index(next_action)])
    if algorithm == Q_LEARNING:
        return greatest(q, row)
    total, count = 0.0, 0
    for action in range(q.shape[1]):
        if q[index(row), index(action)] > -np.inf:
            total, count = total + q[index(row), index(action)], count + 1
    return (1 - epsilon) * greatest(q, row) + epsilon * total / count


@inlined
def update(q: Floats, row: int, action: int, target: float, alpha: float) -> None:
    """Move one value towards `target`."""
    old = q[index(row), index(action)]
    if old > -np.inf:
        q[index(row), index(action)] = old + alpha * (target - old)


@kernel
def train(
    world: Outcomes,
    tables: Tables,
    beginnings: Beginnings,
    rule: Rule,
    q: Floats,
    progress: Progress,
    world_rng: np.random.Generator,
    rng: np.random.Generator,
    last_step: int,
    last_episode: int,
) -> int:
    """Learn until a count is reached or Python must help. Q's rows go by config, then state."""
    n_actions, offsets, probability, successor, events = world
    follows, pays, violates, group, siblings = tables
    cursor, counts, rewards, lengths = progress
    algorithm, gamma = rule.algorithm, rule.gamma
    n_states, status = (len(offsets) - 1) // n_actions, PAUSED
    state, config, action, length = cursor[STATE], cursor[CONFIG], cursor[ACTION], cursor[LENGTH]
    step, episode, broken = counts[STEPS], counts[EPISODES], cursor[BROKEN] != 0
    total, steady = rewards[episode], int(max(rule.alpha[2], rule.epsilon[2]))
    alpha, epsilon = rate_at(rule.alpha, step), rate_at(rule.epsilon, step)
    while step < last_step and episode < last_episode:
        if state < 0:
            start = 0
            if len(beginnings.thresholds) and beginnings.uniform:
                start = int(world_rng.integers(0, len(beginnings.states)))
            elif len(beginnings.thresholds):
                start = int(
                    np.searchsorted(beginnings.thresholds, world_rng.random(), side="right")
                )
            state, config, action = beginnings.states[start], beginnings.configs[start], -1
            length, total, broken = 0, 0.0, beginnings.violated[start]
            counts[VIOLATIONS] += broken
        family = group[index(config)]
        if family < 0:
            status = NEEDS_CONFIG
            break
        if step <= steady:
            alpha, epsilon = rate_at(rule.alpha, step), rate_at(rule.epsilon, step)
        if action < 0:
            action = choose(q, config * n_states + state, epsilon, rng.random())

        pair = index(state * n_actions + action)
        at, last = offsets[pair], offsets[pair + index(1)] - 1
        draw, mass = world_rng.random(), 0.0
        for passed in range(at, last):  # Counting, unlike stopping early, has no branch to miss.
            mass += probability[index(passed)]
            at += mass <= draw
        reached, event = successor[index(at)], index(events[index(at)])
        after, reward = follows[index(config), event], pays[index(config), event]
        if after < -1:
            status, cursor[EVENT] = NEGATIVE_COUNTER, event
            break

        target, next_action = reward, -1
        if after >= 0:
            row = after * n_states + reached
            if algorithm == SARSA:
                next_action = choose(q, row, epsilon, rng.random())
            target += gamma * outlook(q, row, algorithm, epsilon, next_action)
        update(q, config * n_states + state, action, target, alpha)
        for k in range(siblings.shape[1]):
            other = siblings[index(family), index(k)]
            other_after = follows[index(other), event]
            if other != config and other_after >= -1:
                target = pays[index(other), event]
                if other_after >= 0:
                    target += gamma * greatest(q, other_after * n_states + reached)
                update(q, other * n_states + state, action, target, alpha)

        if violates[index(config), event] and not broken:
            counts[VIOLATIONS] += 1
            broken = True
        state, config, action = reached, after, next_action
        step, length, total = step + 1, length + 1, total + reward
        if after < 0 or length == beginnings.max_steps:
            if after >= 0 and beginnings.endless:
                status = ENDLESS
                break
            rewards[episode], lengths[episode] = total, length
            state, episode = -1, episode + 1
    cursor[STATE], cursor[CONFIG], cursor[ACTION], cursor[LENGTH] = state, config, action, length
    counts[STEPS], counts[EPISODES], cursor[BROKEN], rewards[episode] = step, episode, broken, total
    return status
