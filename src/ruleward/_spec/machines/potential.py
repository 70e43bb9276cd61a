"""Potentials for reward shaping: each state's value if any labels could be had at any step."""

import numpy as np

from ruleward._arrays import Floats
from ruleward._spec.machines.automaton import Automaton

_SWEEPS = 2000  # Convergence is not needed: any potential keeps the optimal policies.


def potentials(machine: Automaton, gamma: float) -> Floats:
    """Return a value for each state, by value iteration on the machine (Toro Icarte et al. 2022).

    Counter tests are taken to pass, reward functions to pay 0, and staying put to be possible.
    The values of DONE and FAIL, which come last, are 0.
    """
    states = len(machine.states)
    moves = [
        (source, effect.target, 0.0 if callable(effect.reward) else effect.reward)
        for source in range(states)
        for effect in machine.edges.effects(source)
    ]
    values = np.zeros(states + 2)
    table = np.array(moves).reshape(-1, 3)
    source = table[:, 0].astype(int)
    target = table[:, 1].astype(int)
    for _ in range(max(_SWEEPS, states)):
        better = values.copy()
        np.maximum.at(better, source, table[:, 2] + gamma * values[target])
        if np.array_equal(better, values):
            break
        values = better
    return values
