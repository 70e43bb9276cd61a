"""The best discounted return, for gamma below 1."""

import numpy as np

from ruleward._arrays import Floats, Indices, indices
from ruleward._jit import kernel
from ruleward._solvers.bounds import Bounds, Precision
from ruleward._solvers.graph import Graph
from ruleward._solvers.system import Solution, System
from ruleward._solvers.transient import best_transient

_SWEEPS = 4000


def best_discounted(system: System, gamma: float, precision: Precision) -> Solution:
    """Sweep in place, outward from the rewards, and bound the error by contraction.

    A sweep is monotone and contracts by gamma, so if it raised no value by more than `rise`, the
    optimum is at most ``gamma / (1 - gamma) * rise`` above its result, and likewise below
    (Puterman 1994, section 6.3.3).
    """
    order = _outward(system)
    # Any start is sound. Starting at what the typical state earns for ever saves the most sweeps.
    typical = float(np.median(np.maximum.reduceat(system.reward, system.first[:-1])))
    values = np.full(system.n_states, typical / (1 - gamma))
    choice = system.first[:-1].copy()
    for sweep in range(_SWEEPS):
        fall, rise, size = _sweep(system, gamma, order, values, choice)
        figure, rounding = system.figure(values), 4 * np.finfo(float).eps * size
        below, above = ((gamma * change + rounding) / (1 - gamma) for change in (fall, rise))
        bounds = Bounds(float(figure - below), float(figure + above))
        if precision.met_by(bounds):
            return Solution(bounds, choice)
        hopeless = sweep > _SWEEPS // 10 and 2 * rounding > (1 - gamma) * precision.tolerance
        if rise == fall == 0 or hopeless:
            break
    # Sweeps crawl when gamma is near 1. Discounting is the same as ending with chance 1 - gamma.
    leak = gamma * system.leak + (1 - gamma)
    return best_transient(
        system._replace(probability=gamma * system.probability, leak=leak), precision
    )


def _outward(system: System) -> Indices:
    graph = Graph(system)
    near = graph.attract(graph.every, system.reward >= system.reward.max())
    return indices(np.concatenate([near.order, np.flatnonzero(~near.reached)[::-1]]))


@kernel
def _sweep(
    system: System, gamma: float, order: Indices, values: Floats, chosen: Indices
) -> tuple[float, float, float]:
    """Return the largest fall, the largest rise and the largest size of a value."""
    first, offsets, target, probability, reward, _, _, _, _ = system
    fall = rise = size = 0.0
    for state in order:
        best = -np.inf
        for choice in range(first[state], first[state + 1]):
            later = 0.0
            for edge in range(offsets[choice], offsets[choice + 1]):
                later += probability[edge] * values[target[edge]]
            if reward[choice] + gamma * later > best:
                best, chosen[state] = reward[choice] + gamma * later, choice
        fall, rise = max(fall, values[state] - best), max(rise, best - values[state])
        values[state], size = best, max(size, abs(best))
    return fall, rise, size
