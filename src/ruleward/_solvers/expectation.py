"""The expectation over a choice's outcomes, of which every Bellman backup is made.

    Q(s, a) = sum over outcomes of P * (pay + discount * V(next)),    with V = 0 after an ending

This is the one place where probabilities are multiplied by values. While they are fixed, the mean
of the pay does not depend on V, and is read from the process's `reward`. Probabilities that nature
picks would be picked here, going by each outcome's own pay.

All but `expected_pair` also run uncompiled on Decimal, and so have no float literals. A kernel
pays only for the fields of a result that it reads, as the compiler drops the other sums.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy import uint32 as index  # An unsigned index spares Numba the test for a negative one.

from ruleward._arrays import Array, Floats, Indices, indices
from ruleward._jit import kernel, leaf
from ruleward._mdp.sparse import MDP
from ruleward._solvers.decision_process import DecisionProcess

NO_STATE = -1
"""In place of a state to skip."""


class Expectation(NamedTuple):
    """A sum over outcomes.

    Attributes:
        total: The sum.
        size: That of its terms' absolute values. To first order, a sum of n products errs by at
            most n units in the last place of its size, in whatever order they are added.
        mass: The probability of the outcomes that were counted.
        rises: Whether some term is above 0, even if it underflowed.
    """

    total: Any
    size: Any
    mass: Any
    rises: bool


@leaf
def over_edges(mdp: MDP, choice: Any, values: Array, centre: Any, skipped: int) -> Expectation:
    """Sum ``P * (V(next) - centre)`` over a choice's edges, except those into `skipped`."""
    _, first_outcome, successor, probability = mdp
    total = size = mass = values.dtype.type(0)
    rises = False
    for edge in range(index(first_outcome[choice]), index(first_outcome[choice + index(1)])):
        state = index(successor[edge])
        if state != skipped:
            chance = probability[edge]
            change = values[state] - centre
            term = chance * change
            total += term
            size += abs(term)
            mass += chance
            rises |= change > 0
    return Expectation(total, size, mass, rises)


@leaf
def expectation(
    process: DecisionProcess, choice: Any, values: Array, discount: Any, skipped: int
) -> Expectation:
    """Return Q, leaving out what follows an edge into a `skipped` state, and its probability."""
    later = over_edges(process.mdp, choice, values, 0, skipped)
    reward = process.reward[choice]
    return Expectation(
        reward + discount * later.total,
        abs(reward) + discount * later.size,
        process.termination[choice] + later.mass,
        later.rises | (reward > 0),
    )


@leaf
def excess(process: DecisionProcess, choice: Any, values: Array, centre: Any) -> Expectation:
    """Return ``Q - centre`` in a process that pays only as a run ends.

    `centre` is taken from each outcome before they are averaged. So the sign is right even though
    the probabilities may not sum to exactly 1, and outcomes worth `centre` add exactly nothing.
    """
    total, size, mass, rises = over_edges(process.mdp, choice, values, centre, NO_STATE)
    first, probability, pay = process.endings
    for ending in range(index(first[choice]), index(first[choice + 1])):
        change = pay[ending] - centre
        term = probability[ending] * change
        total += term
        size += abs(term)
        mass += probability[ending]
        rises |= change > 0
    return Expectation(total, size, mass, rises)


class Pair(NamedTuple):
    """The sums for two figures at once, and what no rounding can hide of the values met."""

    first: float
    second: float
    mass: float
    first_all_one: bool
    second_any_positive: bool


@leaf
def expected_pair(
    mdp: MDP, choice: Any, pairs: Floats, first: float, second: float, skipped: int
) -> Pair:
    """Add `over_edges` of each column of `pairs`, (states, 2), to `first` and to `second`.

    A lower and an upper bound, or a return and a cost, are backed up together in one pass.
    """
    _, first_outcome, successor, probability = mdp
    mass = 0.0
    all_one = True
    any_positive = False
    for edge in range(index(first_outcome[choice]), index(first_outcome[choice + index(1)])):
        # With this second way out, LLVM does not unroll the loop, which slows choices of few edges.
        assert successor[edge] >= 0
        state = index(successor[edge])
        if state != skipped:
            first += probability[edge] * pairs[state, 0]
            second += probability[edge] * pairs[state, 1]
            mass += probability[edge]
            all_one &= pairs[state, 0] == 1
            any_positive |= pairs[state, 1] > 0
    return Pair(first, second, mass, all_one, any_positive)


def choice_values(process: DecisionProcess, values: Floats) -> Floats:
    """Return Q for every choice: the worth of taking it once and then collecting `values`."""
    found = np.empty(process.mdp.n_choices)
    _choice_values(process, np.ascontiguousarray(values, np.float64), found)
    return found


@kernel
def _choice_values(process: DecisionProcess, values: Floats, found: Floats) -> None:
    for choice in range(len(found)):
        found[choice] = expectation(process, index(choice), values, 1, NO_STATE).total


def greedy_choices(mdp: MDP, worth: Floats) -> Indices:
    """Return the first choice of each state whose `worth`, (choices,), is the largest there."""
    first = mdp.first_choice
    most = np.maximum.reduceat(worth, first[:-1]).repeat(np.diff(first))
    best = np.flatnonzero(worth >= most)
    return indices(best[np.searchsorted(best, first[:-1])])
