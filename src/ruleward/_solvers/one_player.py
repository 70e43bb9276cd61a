"""The optimum with no time limit where nature and the agent want the same, so that they are one.

That is an MDP whose choices are the corners of the sets. If all can be listed, an ordinary solver
has it. Otherwise corners are added as they are found to matter, which is column generation. The MDP
of those found bounds the optimum from below. The upper bound is a guess U, with this proof.

Suppose that no pick at all makes Q(s, a) exceed U(s), and that every pick falls short of it where
U(s) < 0. Then the pay so far plus U of the present state never rises on average, and falls by some
fixed amount on each step from a state below 0. So if a run is expected to take finitely many such
steps, it earns at most U. If not, it loses without bound.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ruleward._arrays import Floats, Mask
from ruleward._jit import kernel
from ruleward._solvers.bounds import NEGLIGIBLE, Bounds
from ruleward._solvers.decision_process import DecisionProcess, Solution
from ruleward._solvers.expectation import NO_STATE, ULP, excess, expectation
from ruleward._solvers.graph import Graph
from ruleward._solvers.nature import Nature
from ruleward._solvers.optimum_guess import guessed_optimum
from ruleward._solvers.unfolding import (
    Picks,
    Unfolded,
    best_picks,
    corners_of,
    joined,
    picks_of,
    unfolded,
)

Solve = Callable[[DecisionProcess], Solution]
"""A solver for the largest figure of an ordinary process. It may leave its policy empty."""

_ROUNDS = 60
_FLOOR = NEGLIGIBLE * 1e-20  # The least margin, which covers any underflow.


class Offer(NamedTuple):
    """An ordinary process of picks, and a bound on all picks, or None if it lacks no corner."""

    unfolded: Unfolded
    high: float | None


def best_together(process: DecisionProcess, solve: Solve) -> Solution:
    """Return sound bounds, which may be wide, where nature helps."""
    (plain, origin), high = offer_of(process)
    bounds, choice = solve(plain)
    if high is not None:
        bounds = Bounds(bounds.low, max(high, bounds.low))
    return Solution(bounds, origin[choice[: process.n_states]])


def offer_of(process: DecisionProcess) -> Offer:
    """Return the process of all the corners that matter to a nature that helps."""
    nature = process.nature
    assert nature is not None
    assert not nature.against
    picks, complete = corners_of(nature)
    if complete:
        return Offer(unfolded(process, nature, picks), None)
    return _with_proven_guess(process, nature, picks, _ROUNDS)


def guessed_upper_bound(process: DecisionProcess) -> float:
    """Return a sound upper bound where nature helps. It is quick, and wide if runs are long."""
    nature = process.nature
    assert nature is not None
    assert not nature.against
    picks, complete = corners_of(nature)
    rounds = _ROUNDS
    if complete:  # No pick is left to add.
        rounds = 1
    high = _with_proven_guess(process, nature, picks, rounds).high
    assert high is not None
    return high


def _with_proven_guess(
    process: DecisionProcess, nature: Nature, picks: Picks, rounds: int
) -> Offer:
    """Add to `picks` until a guess from above passes its proof."""
    offered = unfolded(process, nature, picks)
    earlier = np.empty(0)
    for _ in range(rounds):
        guess = _guess_from_above(process, nature, offered)
        doubtful = doubtful_choices(process, guess)
        if not doubtful.any():
            return Offer(offered, process.figure(guess))
        if np.array_equal(guess, earlier):
            break
        earlier = guess
        parts = np.flatnonzero(doubtful.repeat(np.diff(nature.first_part)))
        picks = joined([picks, picks_of(nature, parts, best_picks(process, nature, guess))])
        offered = unfolded(process, nature, picks)
    return Offer(offered, math.inf)


def doubtful_choices(process: DecisionProcess, guess: Floats) -> Mask:
    """Return the choices at which the proof that `guess` is an upper bound fails."""
    gain, error = _gains(process, guess)
    most = gain + error
    below_zero = (guess < 0).repeat(np.diff(process.mdp.first_choice))
    return ~np.where(below_zero, most < 0, most <= 0)  # A NaN is doubtful too.


def _guess_from_above(process: DecisionProcess, nature: Nature, offered: Unfolded) -> Floats:
    """Solve the offered process with a margin on every step, which leaves room for rounding."""
    plain, origin = offered
    values = guessed_optimum(plain)
    _, error = _gains(process, values[: process.n_states])
    graph = Graph(plain)
    # Each value is rounded too, which matters on a step to another state.
    edge_choice = plain.mdp.outcome_choices()
    moves = plain.mdp.successor != graph.owner[edge_choice]
    moving = np.bincount(edge_choice, plain.mdp.probability * moves, len(origin))
    widest = np.diff(nature.first_outcome).max()
    rounding = (widest + 8) * ULP * (moving + plain.termination) * abs(values[graph.owner])
    # Where nothing more can be paid, the value must stay exactly 0.
    may_pay = graph.attract(graph.every, plain.reward != 0).reached[graph.owner]
    margin = 4 * error[origin] + 16 * rounding + _FLOOR * may_pay
    return guessed_optimum(plain, margin)[: process.n_states].copy()


def _gains(process: DecisionProcess, values: Floats) -> tuple[Floats, Floats]:
    """Return ``Q(s, a) - V(s)`` for each choice, and a bound on the error of that."""
    gain = np.empty(process.mdp.n_choices)
    error = np.empty(process.mdp.n_choices)
    _fill_gains(process, values, float(abs(values).max()), gain, error)
    return gain, error


@kernel
def _fill_gains(
    process: DecisionProcess, values: Floats, largest: float, gain: Floats, error: Floats
) -> None:
    """See `_gains`. No value is further from 0 than `largest`."""
    first_choice, first_edge, _, _ = process.mdp
    first_ending = process.endings.first
    for state in range(len(values)):
        for choice in range(first_choice[state], first_choice[state + 1]):
            count = first_edge[choice + 1] - first_edge[choice]
            count += first_ending[choice + 1] - first_ending[choice]
            if process.silent[choice] and process.survival == 1:
                # Only in this form do the steps within an end component come to exactly 0.
                total, size, _, rises = excess(process, choice, values, values[state])
                gain[choice] = total
                error[choice] = (count + 4) * (ULP * size + 5e-324 * rises)
            else:
                total, size, _, _ = expectation(process, np.uint32(choice), values, 1, NO_STATE)
                gain[choice] = total - values[state]
                error[choice] = (count + 4) * ULP * (size + largest)
