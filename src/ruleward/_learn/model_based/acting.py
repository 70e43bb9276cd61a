"""How the model-based learner chooses an action, planning only as much as its news calls for.

Each step backs up the state that the agent is in. It *replans* only now and then: after something
new, at the start of an episode, when that backup shows the plan to be stale, and otherwise ever
more rarely as the counts grow. To replan is to run trials of real-time dynamic programming (RTDP;
Barto, Bradtke and Singh 1995) until they find nothing to change, and to sweep a few other states.
Trials stay near the greedy path, so their cost does not grow with the map or the memories.
"""

from typing import NamedTuple

import numpy as np

from ruleward._arrays import Floats, Integers
from ruleward._jit import inlined, inner, kernel
from ruleward._learn.model_based.planning import EmpiricalModel, bellman_backup, plan
from ruleward._learn.td.updates import epsilon_greedy

REPLAN, CURSOR, TIES = range(3)  # Indices of `Planner.state`.

_GOLDEN = 0.6180339887498949  # Its multiples spread evenly over [0, 1).
_TRIAL_DEPTH = 300


class Tuning(NamedTuple):
    """The constants of exploring and of replanning.

    Attributes:
        unseen_weight: See `planning`. It is multiplied by the root of the mean count.
        best_weight: See `planning`. It is multiplied by how random the world has shown itself.
        replan_rate: A step on an action tried n times brings replanning ``replan_rate / n`` nearer.
        stale: The relative change in a value that shows the plan to be stale.
        trial_backups: The most that the trials of one replanning may take.
        sweep_backups: Those that one replanning spends on other states.
    """

    unseen_weight: float
    best_weight: float
    replan_rate: float
    stale: float
    trial_backups: int
    sweep_backups: int


class Planner(NamedTuple):
    """The optimistic plan. The first three are as `bellman_backup` takes them.

    Attributes:
        n_states: How many of the world's states have been seen.
        n_tried: How many pairs of state and action have been tried.
        stochasticity: As in `Experience`.
        state: (3,). How near replanning is, which is due at 1; the state that was swept last; and a
            number that breaks ties, in the same way in trials and in real steps.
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
    """Return a `Planner.path`."""
    return np.zeros((_TRIAL_DEPTH, 2), np.int64)


@inlined
def begin(state: Floats, uniform: float) -> None:
    """Begin an episode in a `Planner.state`: replan at once, and break ties in a new way."""
    state[REPLAN] = 1.0
    state[TIES] = uniform


@inner
def _back_up(planner: Planner, optimism: tuple[float, float], state: int, config: int) -> float:
    """Back up one pair, leaving its action values in ``planner.q``; return the relative change."""
    old = planner.values[state, config]
    new = bellman_backup(
        planner.model, planner.untried, optimism, planner.values, state, config, planner.q
    )
    planner.values[state, config] = new
    return float(abs(new - old) / (abs(new) + abs(old) + 1e-300))


@inner
def _greedy(planner: Planner, state: int) -> int:
    return epsilon_greedy(planner.q, 0, 0.0, (planner.state[TIES] + state * _GOLDEN) % 1.0)


@kernel
def choose(
    planner: Planner, tuning: Tuning, step: int, state: int, config: int, rng: np.random.Generator
) -> int:
    """Return the action that is best by the optimistic plan, after replanning if that is due."""
    # Optimism about what has not been seen grows slowly, so that no action is given up for good.
    # Where no action has had two outcomes, there are no probabilities to be unsure of.
    optimism = (
        tuning.unseen_weight * np.sqrt(1 + step / (planner.n_tried + 1)),
        tuning.best_weight * planner.stochasticity,
    )
    if _back_up(planner, optimism, state, config) > tuning.stale or planner.state[REPLAN] >= 1:
        planner.state[REPLAN] = 0.0
        planner.state[CURSOR] = plan(
            planner.model,
            planner.untried,
            optimism,
            planner.values,
            planner.n_states,
            int(planner.state[CURSOR]),
            tuning.sweep_backups,
            0.0,
        )
        backups = tuning.trial_backups
        while backups > 0:
            depth, change = _trial(planner, optimism, state, config, rng)
            if change <= tuning.stale:
                break
            backups -= 2 * depth
        _back_up(planner, optimism, state, config)
    action = _greedy(planner, state)
    planner.state[REPLAN] += tuning.replan_rate / (planner.q[1, action] + 1)
    return action


@inner
def _trial(
    planner: Planner,
    optimism: tuple[float, float],
    state: int,
    config: int,
    rng: np.random.Generator,
) -> tuple[int, float]:
    """Follow the greedy policy in the empirical model, backing up on the way out and back.

    It stops at an untried action or an end. Returns its depth and the largest relative change.
    """
    model = planner.model
    path = planner.path
    depth = 0
    change = 0.0
    while config >= 0 and depth < len(path):
        path[depth, 0] = state
        path[depth, 1] = config
        depth += 1
        change = max(change, _back_up(planner, optimism, state, config))
        action = _greedy(planner, state)
        at = model.head[state, action]
        if at < 0:
            break
        left = rng.random() * planner.q[1, action] - model.counts[at]
        while left >= 0 and model.link[at] >= 0:
            at = model.link[at]
            left -= model.counts[at]
        if model.ended[at]:
            break
        config = model.next_config[model.after_action[state, config, action], model.label[at]]
        state = model.successor[at]
    for back in range(depth - 2, -1, -1):
        change = max(change, _back_up(planner, optimism, path[back, 0], path[back, 1]))
    return depth, change
