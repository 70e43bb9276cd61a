"""How the model-based learner chooses an action, planning only as much as its news calls for.

Each step backs up the state that the agent is in. It *thinks* only now and then: after something
new, at the start of an episode, when that backup shows the plan to be stale, and otherwise ever
more rarely as the counts grow. To think is to run trials of real-time dynamic programming (Barto,
Bradtke and Singh 1995) until they find nothing to change, and to sweep a few other states. Trials
stay near the greedy path, so their cost does not grow with the map, the tasks or a shield's levels.
"""

from typing import NamedTuple

import numpy as np

from ruleward._arrays import Floats, Integers
from ruleward._jit import kernel
from ruleward._learn.model_based.planning import EmpiricalModel, bellman_backup, plan
from ruleward._learn.td.updates import epsilon_greedy

URGE, CURSOR, TIES = range(3)  # Indices of `Mind.state`.

_GOLDEN = 0.6180339887498949  # Its multiples spread evenly over [0, 1).
_TRIAL_DEPTH = 300


class Tuning(NamedTuple):
    """The constants of exploring and of thinking.

    Attributes:
        unseen_weight: See `planning`. It is multiplied by the root of the mean count.
        best_weight: See `planning`. It is multiplied by how random the world has shown itself.
        urge: A step on an action that has been tried n times calls for ``urge / n`` of a thought.
        stale: The relative change in a value that shows the plan to be stale.
        trial_backups: The most that one thought's trials may take.
        sweep_backups: Those that one thought spends on other states.
    """

    unseen_weight: float
    best_weight: float
    urge: float
    stale: float
    trial_backups: int
    sweep_backups: int


class Mind(NamedTuple):
    """The optimistic plan. The first three are as `bellman_backup` takes them.

    Attributes:
        n_states: How many of the world's states have been seen.
        n_tried: How many pairs of state and action have been tried.
        stochasticity: As in `Experience`.
        state: (3,). The share of a thought that is due; the state that was swept last; and a number
            that breaks ties, in the same way in trials and in real steps.
        q: (2, actions). Room for one state's action values and counts.
        path: (_TRIAL_DEPTH, 2). Room for a trial's states and configurations.
    """

    model: EmpiricalModel
    untried: Floats
    values: Floats
    n_states: int
    n_tried: int
    stochasticity: float
    state: Floats
    q: Floats
    path: Integers


def room_for_trials() -> Integers:
    """Return a `Mind.path`."""
    return np.zeros((_TRIAL_DEPTH, 2), np.int64)


@kernel
def _back_up(mind: Mind, optimism: tuple[float, float], state: int, config: int) -> float:
    """Back up one pair, leaving its action values in ``mind.q``; return the relative change."""
    old = mind.values[state, config]
    new = bellman_backup(mind.model, mind.untried, optimism, mind.values, state, config, mind.q)
    mind.values[state, config] = new
    return float(abs(new - old) / (abs(new) + abs(old) + 1e-300))


@kernel
def _greedy(mind: Mind, state: int) -> int:
    return epsilon_greedy(mind.q, 0, 0.0, (mind.state[TIES] + state * _GOLDEN) % 1.0)


@kernel
def choose(
    mind: Mind, tuning: Tuning, step: int, state: int, config: int, rng: np.random.Generator
) -> int:
    """Return the action that is best by the optimistic plan, after thinking if that is due."""
    # Optimism about what has not been seen grows slowly, so that no action is given up for good.
    # Where no action has had two outcomes, there are no probabilities to be unsure of.
    optimism = (
        tuning.unseen_weight * np.sqrt(1 + step / (mind.n_tried + 1)),
        tuning.best_weight * mind.stochasticity,
    )
    if _back_up(mind, optimism, state, config) > tuning.stale or mind.state[URGE] >= 1:
        cursor, tolerance = int(mind.state[CURSOR]), 0.0
        mind.state[URGE], backups = 0.0, tuning.trial_backups
        mind.state[CURSOR] = plan(
            mind.model,
            mind.untried,
            optimism,
            mind.values,
            mind.n_states,
            cursor,
            tuning.sweep_backups,
            tolerance,
        )
        while backups > 0:
            depth, change = _trial(mind, optimism, state, config, rng)
            backups = backups - 2 * depth if change > tuning.stale else 0
        _back_up(mind, optimism, state, config)
    action = _greedy(mind, state)
    mind.state[URGE] += tuning.urge / (mind.q[1, action] + 1)
    return action


@kernel
def _trial(
    mind: Mind, optimism: tuple[float, float], state: int, config: int, rng: np.random.Generator
) -> tuple[int, float]:
    """Follow the greedy policy in the empirical model, backing up on the way out and back.

    It stops at an untried action or an end. Returns its depth and the largest relative change.
    """
    model, path, depth, change = mind.model, mind.path, 0, 0.0
    while config >= 0 and depth < len(path):
        path[depth, 0], path[depth, 1] = state, config
        depth, change = depth + 1, max(change, _back_up(mind, optimism, state, config))
        action = _greedy(mind, state)
        at = model.head[state, action]
        if at < 0:
            break
        left = rng.random() * mind.q[1, action] - model.counts[at]
        while left >= 0 and model.link[at] >= 0:
            at = model.link[at]
            left -= model.counts[at]
        if model.ended[at]:
            break
        config = model.next_config[model.spent[state, config, action], model.label[at]]
        state = model.successor[at]
    for back in range(depth - 2, -1, -1):
        change = max(change, _back_up(mind, optimism, path[back, 0], path[back, 1]))
    return depth, change
