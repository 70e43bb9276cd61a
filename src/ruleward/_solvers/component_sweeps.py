"""Bounds on a probability within one strongly connected component, by Gauss-Seidel sweeps.

Write B for the Bellman operator, and v for its least fixed point, which is the probability. Plain
sweeps narrow sound bounds. Where they are slow, bounds are guessed and then proved by one sweep:

- If B(u) <= u, then v <= u, since v is the least such vector.
- If l < B(l), then l <= v. For if l - v had a largest entry d > 0, that state would have
  l < B(l) <= B(v) + d = v + d. So end components need no care.

A state at which a guess is no better than a bound already proved needs no test. All of this holds
for a total of rewards that are at least 0 too, and `optimistic` relies on it.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy import uint32 as index  # An unsigned index spares Numba the test for a negative one.

from ruleward._arrays import Floats
from ruleward._jit import kernel
from ruleward._mdp.sparse import MDP
from ruleward._solvers.bounds import NEGLIGIBLE
from ruleward._solvers.expectation import NO_STATE, expected_pair
from ruleward._solvers.extrapolation import VECTORS, extrapolate

TINY = NEGLIGIBLE**2
"""It covers any underflow in a sum of products."""

_FIRST_SWEEPS = 8  # Plain sweeps are judged after each batch of so many,
_LATER_SWEEPS = 64  # or so many once guessing has failed.
_FEW_SWEEPS = 60  # Guessing takes about as long.
# A component that is on course for more sweeps is given up, as state elimination is then better.
_MOST_SWEEPS = 30_000
_STRIDE = 6  # Sweeps between two extrapolations.
_PATIENCE = 24  # Guessing stops after so many extrapolations that do not halve the change.
_USUAL_STEPS = 500  # A first guess at how long a run stays in a slow component.
_WORK_PER_CALL = 10**8  # In edges visited, so that Ctrl-C is felt within a second or two.
_PROVED, _STALLED, _PAUSED = range(3)


class Component(NamedTuple):
    """A component by itself, with its ways out folded into constants.

    Attributes:
        mdp: Its edges, given that a step leaves its state.
        constant: (choices, 2). Bounds on what a choice gets from outside the component.
        bounds: (states, 2). Each state's lower and upper bound so far.
        least: Whether the least probability is wanted, and not the largest.
        error: A bound on the relative rounding error of a backup.
        inherited: The largest relative width of the bounds on any way out.
    """

    mdp: MDP
    constant: Floats
    bounds: Floats
    least: bool
    error: float
    inherited: float


@kernel
def sweep(component: Component, values: Floats, margin: float, goal: float, sweeps: int) -> bool:
    """Sweep until the `goal` is met, and return whether it is.

    Args:
        component: The component. No value is made worse than its `bounds`.
        values: (states, 2). Lower and upper values, which are updated. They may be those bounds.
        margin: Each backup is moved outwards by this fraction of itself.
        goal: The relative width at which to stop.
        sweeps: The most to make.
    """
    mdp = component.mdp
    constant = component.constant
    bounds = component.bounds
    first = mdp.first_choice
    # Negated, the least is the largest, so the loop has no branch.
    sign = -1.0 if component.least else 1.0
    down = sign * (1 - margin)
    up = sign * (1 + margin)
    for _ in range(sweeps):
        met = True
        choice = index(0)
        for state in range(len(values)):
            best_low = best_high = -np.inf
            while choice < index(first[state + 1]):
                found = expected_pair(
                    mdp, choice, values, constant[choice, 0], constant[choice, 1], NO_STATE
                )
                choice += index(1)
                best_low = max(best_low, sign * found.first)
                best_high = max(best_high, sign * found.second)
            low = max(best_low * down - TINY, bounds[state, 0])
            high = min(best_high * up + TINY, bounds[state, 1])
            values[state, 0] = low
            values[state, 1] = high
            met = met & (high - low <= goal * high + NEGLIGIBLE)
        if met:
            return True
    return False


def narrow(component: Component, slack: float, *, can_eliminate: bool) -> bool:
    """Narrow the bounds to `slack` more than the inherited width; return False if that is slow.

    `can_eliminate` says whether state elimination would be quick on the whole model.
    """
    bounds = component.bounds
    goal = component.inherited + slack
    width = np.inf
    done = 0
    batch = _FIRST_SWEEPS
    guessed = False
    while not _swept(component, goal, batch):
        done += batch
        before = width
        width = _total_width(bounds)
        if before == np.inf:
            continue
        rate = math.log(width / before) / batch
        if not guessed:
            # At first the width may fall slowly only because the ways out are far.
            slow = done > 2 * batch and _FEW_SWEEPS * rate > math.log(goal)
            if slow or done > 4 * _FEW_SWEEPS:
                _narrow_by_guesses(component, slack)
                guessed = True
                batch = _LATER_SWEEPS
                width = np.inf
            continue
        if done >= _MOST_SWEEPS or (_MOST_SWEEPS - done) * rate > math.log(goal):
            return False
        # Upper bounds that are still 1 mark places where a run can linger almost safely, as on a
        # slippery grid. They fall too slowly to compete with eliminating states.
        if can_eliminate and not component.least and (bounds[bounds[:, 1] == 1, 0] < 1).any():
            return False
    return True


def _swept(component: Component, goal: float, sweeps: int) -> bool:
    """Sweep the bounds themselves, in short calls; return whether the goal is met."""
    for _ in range(sweeps // _FIRST_SWEEPS):
        if sweep(component, component.bounds, component.error, goal, _FIRST_SWEEPS):
            return True
    return False


@kernel
def _total_width(bounds: Floats) -> float:
    total = 0.0
    for state in range(len(bounds)):
        total += bounds[state, 1] - bounds[state, 0]
    return total


def _narrow_by_guesses(component: Component, slack: float) -> None:
    """Try to narrow the bounds by guesses.

    The guesses are the fixed points of sweeps with a wide margin. Near those, a sweep with only the
    margin of rounding moves every value inwards, which is the proof. They lie apart by about twice
    the margin times the steps that a run stays.
    """
    mdp = component.mdp
    bounds = component.bounds
    edges = int(mdp.first_outcome[mdp.first_choice[len(bounds)]])
    rounds = max(_WORK_PER_CALL // (_STRIDE * edges), _PATIENCE + 1)
    vectors = np.empty((VECTORS, bounds.size))
    vectors[0] = np.repeat(bounds[:, 0] / 2 + bounds[:, 1] / 2, 2)
    margin = slack / (4 * _USUAL_STEPS)
    least_change = np.inf
    while margin > 4 * component.error:
        status, least_change = _guess(component, vectors, margin, least_change, rounds)
        if status == _STALLED:
            return
        if status == _PROVED:
            width = ((bounds[:, 1] - bounds[:, 0]) / (bounds[:, 1] + NEGLIGIBLE)).max()
            added = float(width) - component.inherited
            if added <= slack:
                return
            margin *= slack / added / 2
            least_change = np.inf


@kernel
def _guess(
    component: Component, vectors: Floats, margin: float, least_change: float, rounds: int
) -> tuple[int, float]:
    """Improve a guess until it is proved, or stalls, or has had so many `rounds`.

    Args:
        component: The component, whose bounds are narrowed if the guess is proved.
        vectors: As `extrapolate` takes them. Row 0 is the guess, (states, 2), flattened.
        margin: As in `sweep`.
        least_change: The relative change of the latest round that counted as progress.
        rounds: The most to make.

    Returns:
        Why it stopped, and `least_change` anew.
    """
    bounds = component.bounds
    values = vectors[0].reshape(bounds.shape)
    before = vectors[1].reshape(bounds.shape)
    remembered = -1
    idle = 0
    for _ in range(rounds):
        for state in range(len(bounds)):
            for side in range(2):
                value = min(max(values[state, side], bounds[state, 0]), bounds[state, 1])
                values[state, side] = before[state, side] = value
        sweep(component, values, margin, -np.inf, _STRIDE)
        change = 0.0
        for state in range(len(bounds)):
            lower = abs(values[state, 0] - before[state, 0])
            upper = abs(values[state, 1] - before[state, 1])
            change = max(change, max(lower, upper) / (values[state, 1] + NEGLIGIBLE))
        if change < 8 * _STRIDE * margin and proves(component, values):
            return _PROVED, change
        idle += 1
        if change < least_change / 2:
            least_change = change
            idle = 0
        if idle >= _PATIENCE:
            return _STALLED, change
        remembered = extrapolate(vectors, bounds.size, remembered)
    return _PAUSED, least_change


@kernel
def proves(component: Component, guess: Floats) -> bool:
    """Return whether one sweep proves a `guess`, (states, 2). If so, it narrows the bounds.

    If no upper value rises, each was backed up from values no less than the final ones, so those
    have B(u) <= u. Likewise for the lower, where rounding down makes the inequality strict.
    """
    after = guess.copy()
    sweep(component, after, component.error, -np.inf, 1)
    for state in range(len(guess)):
        if not 0 <= guess[state, 0] <= after[state, 0] <= after[state, 1] <= guess[state, 1]:
            return False
        if after[state, 0] == np.inf:  # Rounding down does not make that inequality strict.
            return False
    for state in range(len(guess)):
        component.bounds[state, 0] = after[state, 0]
        component.bounds[state, 1] = after[state, 1]
    return True
