"""Bounds on one component's totals: guess them, then prove the guess (Hartmanns and Kaminski 2020).

No reward here is below 0. So the greatest total and the least are both the least fixed point of
their Bellman operator, as a probability is, and `component_sweeps.proves` serves for them too. But
no upper bound is known beforehand, so there is nothing to narrow: one vector of values is swept
until it settles, and both bounds are guessed from that.
"""

from typing import NamedTuple

import numpy as np
from numpy import uint32 as index  # An unsigned index spares Numba the test for a negative one.

from ruleward._arrays import Floats, Indices
from ruleward._jit import kernel, leaf
from ruleward._mdp.sparse import MDP
from ruleward._solvers.bounds import NEGLIGIBLE
from ruleward._solvers.component_sweeps import Component, proves, sweep
from ruleward._solvers.expectation import NO_STATE, expected_pair
from ruleward._solvers.extrapolation import VECTORS, extrapolate

_STRIDE = 6  # Extrapolating every state costs about so many sweeps.
_ATTEMPTS = 4  # A margin takes some sweeps to reach the states that pay nothing.
_LAST_ATTEMPTS = 32  # It gets up to so many more, once the guess can get no better.
_WIDEST = 1e-9  # Relative. A component that is seldom reached may be wider than the tolerance.
_SWEEPS_TO_HALVE = 128  # Where the change halves more slowly, eliminating states is better,
_CHEAP = 5_000_000  # unless waiting takes no more backups than this.
# The entries of `Guess.progress`.
_SLACK, _SETTLED, _CHANGE, _TO_BEAT, _IDLE, _REMEMBERED = range(6)


class Guess(NamedTuple):
    """Room for a guess at one component's totals, which lasts from one call to the next.

    Attributes:
        values: (states,). The guess.
        heads: (states,). It begins with the states that a sweep reads before it writes them. All
            other values follow from theirs, so only they are extrapolated.
        vectors: (VECTORS, states). Their values after the latest sweeps, before them, and earlier.
        pair: (states, 2). The bounds that are guessed from it.
        chosen: (states,). Gets the policy, by each choice's place within its state.
        progress: The width that the proof may add; the change below which it is tried; the latest
            change; the one that counts as progress; the sweeps since; and the steps remembered.
    """

    values: Floats
    heads: Indices
    vectors: Floats
    pair: Floats
    chosen: Indices
    progress: Floats

    @classmethod
    def of_size(cls, size: int) -> "Guess":
        """Return room for components of up to `size` states."""
        return cls(
            values=np.empty(size),
            heads=np.empty(size, np.int32),
            vectors=np.empty((VECTORS, size)),
            pair=np.empty((size, 2)),
            chosen=np.empty(size, np.int32),
            progress=np.empty(6),
        )


@kernel
def bound_totals(
    component: Component, guess: Guess, slack: float, tolerance: float, sweeps: int, earlier: int
) -> tuple[int, bool]:
    """Write a component's bounds, and in `guess.chosen` a policy that attains the worse of them.

    Args:
        component: Its constants include its rewards, and the width that it inherits is absolute.
        guess: Room for the work.
        slack: The width that it may add, unless rounding leaves no room for a proof with so little.
        tolerance: The width allowed at the start of the whole model.
        sweeps: After so many it pauses.
        earlier: The sweeps that earlier calls have made.

    Returns:
        The sweeps made, or 0 if the component is given up; and whether it is finished.
    """
    mdp, constant, bounds, least, error, _ = component
    values, heads, vectors, _, chosen, progress = guess
    size = len(bounds)
    if _pays_nothing(mdp, constant, size):
        for state in range(size):
            bounds[state, 0] = bounds[state, 1] = 0.0
            chosen[state] = 0
        return 1, True
    if earlier == 0:
        for state in range(size):
            values[state] = 0.0
        progress[_SLACK] = slack
        progress[_SETTLED] = slack / 16
        progress[_CHANGE] = progress[_TO_BEAT] = np.inf
        progress[_REMEMBERED] = -1
    n_heads = _list_heads(mdp, size, heads)
    stride = 1 + _STRIDE * n_heads // size
    patience = max(_SWEEPS_TO_HALVE, np.sqrt(size) / 3, _CHEAP / size)
    done = 0
    while done < sweeps:
        for at in range(n_heads):
            vectors[1, at] = values[heads[at]]
        change = largest = 0.0
        for _ in range(stride):
            largest = _improve(mdp, constant, values, size, least)
        done += stride
        for at in range(n_heads):
            vectors[0, at] = values[heads[at]]
            change = max(change, abs(vectors[0, at] - vectors[1, at]))
        if not largest < np.inf:
            return 0, False
        noise = error * largest
        if change <= max(progress[_SETTLED], noise):
            margin = min(progress[_SLACK] / 2 / (largest + NEGLIGIBLE), 1.0)
            attempts = _ATTEMPTS
            if change <= noise:
                attempts += min(earlier + done, _LAST_ATTEMPTS)
            if _is_proved(component, values, margin, guess.pair[:size], attempts):
                # Only a rare way out may be so wide, which sweeps of the bounds would show.
                if component.inherited + progress[_SLACK] > tolerance / 2:
                    sweep(component, bounds, error, -np.inf, _LAST_ATTEMPTS)
                _choose(component, chosen)
                return done, True
            progress[_SETTLED] = change / 16
            if change <= noise:  # The guess can get no better.
                progress[_SLACK] = max(8 * progress[_SLACK], 8 * noise)
                if not 0 < progress[_SLACK] <= max(tolerance, _WIDEST * largest):
                    return 0, False
        progress[_IDLE] += stride
        if change < progress[_TO_BEAT]:
            progress[_TO_BEAT] = change / 2
            progress[_IDLE] = 0
        if progress[_IDLE] > patience:
            return 0, False
        if change > 2 * progress[_CHANGE]:  # The best choices have changed, and the past misleads.
            progress[_REMEMBERED] = -1
        progress[_CHANGE] = change
        progress[_REMEMBERED] = extrapolate(vectors, n_heads, int(progress[_REMEMBERED]))
        for at in range(n_heads):
            values[heads[at]] = vectors[0, at]
    return done, False


@leaf
def _pays_nothing(mdp: MDP, constant: Floats, size: int) -> bool:
    """Return whether every total is exactly 0, for which no margin could be found."""
    for choice in range(mdp.first_choice[size]):  # noqa: SIM110 - Numba has no generators here.
        if constant[choice, 1] != 0:
            return False
    return True


@leaf
def _list_heads(mdp: MDP, size: int, heads: Indices) -> int:
    """Write at the front of `heads` the states that an earlier one leads to; return how many."""
    first, offsets, target, _ = mdp
    for state in range(size):
        heads[state] = 0
    count = 0
    for state in range(size):  # Entries from `state` on are still marks.
        if heads[state]:
            heads[count] = state
            count += 1
        for edge in range(index(offsets[first[state]]), index(offsets[first[state + 1]])):
            if target[edge] > state:
                heads[index(target[edge])] = 1
    return count


@leaf
def _improve(mdp: MDP, constant: Floats, values: Floats, size: int, least: bool) -> float:
    """Sweep the guess once, and return its largest value."""
    first, offsets, target, probability = mdp
    sign = -1.0 if least else 1.0  # Negated, the least is the largest, so the loop has no branch.
    largest = 0.0
    choice = edge = index(0)
    for state in range(size):
        best = -np.inf
        while choice < index(first[state + 1]):
            total = constant[choice, 0]
            choice += index(1)
            while edge < index(offsets[choice]):
                assert target[edge] >= 0  # As in `expected_pair`, this keeps the loop rolled.
                total += probability[edge] * values[index(target[edge])]
                edge += index(1)
            best = max(best, sign * total)
        best *= sign
        largest = max(largest, abs(best))
        values[state] = best
    return largest


@kernel
def _is_proved(
    component: Component, values: Floats, margin: float, pair: Floats, attempts: int
) -> bool:
    """Try to prove bounds that lie a relative `margin` either side of `values`.

    The values are scaled and the rewards are not, which leaves room in each backup that pays.
    """
    for state in range(len(pair)):
        component.bounds[state, 0] = 0.0
        component.bounds[state, 1] = np.inf
        pair[state, 0] = values[state] * (1 - margin)
        pair[state, 1] = values[state] * (1 + margin) + component.inherited + NEGLIGIBLE
    for _ in range(attempts):
        sweep(component, pair, component.error, -np.inf, 1)
        if proves(component, pair):
            return True
    return False


@leaf
def _choose(component: Component, chosen: Indices) -> None:
    """Write the policy that is greedy for the worse bound.

    That bound passes the proof's test under this policy alone, so the policy's own totals keep to
    it. Being greedy for the other bound, or for the guess, would prove nothing.
    """
    mdp, constant, bounds, least, _, _ = component
    first = mdp.first_choice
    for state in range(len(bounds)):
        chosen[state] = 0
        if first[state + 1] - first[state] == 1:
            continue
        best = -np.inf
        for choice in range(index(first[state]), index(first[state + 1])):
            found = expected_pair(
                mdp, choice, bounds, constant[choice, 0], constant[choice, 1], NO_STATE
            )
            worth = -found.second if least else found.first
            if worth > best:
                best = worth
                chosen[state] = choice - index(first[state])
