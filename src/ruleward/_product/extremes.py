"""A product as a decision process: of its one world, or of one extreme of a set of worlds.

A figure is least if nature always works to lower it, and all that was never seen pays the worst. It
is greatest the other way round. Every world of the set lies between those two extremes.

Where the start is uncertain, nature draws it too. The process then has one more step, from a *draw
state* for each task. Those come first, and have one choice each.
"""

from typing import NamedTuple

import numpy as np

from ruleward._arrays import Array, Floats, Indices, Mask, indices, offsets_of
from ruleward._errors import LimitError
from ruleward._mdp.sparse import MDP
from ruleward._mdp.uncertainty import Corners, Intervals, Uncertainty, rounding_of
from ruleward._product.product import Product
from ruleward._product.transitions import ENDED
from ruleward._solvers.decision_process import DecisionProcess
from ruleward._solvers.payoff import Payoff, process_of

_MOST_START_CORNERS = 5000


class Extreme(NamedTuple):
    """One end of a figure's range over a set of worlds.

    Attributes:
        lowest: Whether nature makes the figure least. If not, it makes it greatest.
        unknown: What an outcome never seen is paid, for its own step and all that would follow.
        discount: That of the figure. The draw of a start is discounted like any step.
    """

    lowest: bool
    unknown: float
    discount: float = 1.0


class Opening(NamedTuple):
    """What happens at reset. Each array is of (starts,).

    Attributes:
        paid: Where 1 is paid.
        stops: Where that settles the question.
    """

    paid: Mask
    stops: Mask


def process_in(
    product: Product,
    payoff: Payoff,
    weights: Array,
    extreme: Extreme | None,
    opening: Opening | None = None,
) -> DecisionProcess:
    """Return the process at an `extreme`; without one, that of the world that is stepped."""
    if opening is None:
        nowhere = np.zeros(len(product.start), np.bool_)
        opening = Opening(nowhere, nowhere)
    start = np.where(opening.stops, 0.0, product.start)
    base = float(product.start[opening.paid].sum())
    if extreme is None:
        return process_of(product.mdp, product.event, payoff, weights, start, base)
    unknown = product.unknown
    if unknown is not None:
        reward = np.where(unknown, extreme.unknown, payoff.reward)
        payoff = Payoff(reward, payoff.stops | unknown, payoff.beyond)
    if n_draw_states(product):
        return _drawing_the_start(product, payoff, weights, extreme, opening)
    sets = product.uncertainty
    return process_of(
        product.mdp, product.event, payoff, weights, start, base, sets, against=extreme.lowest
    )


def n_draw_states(product: Product) -> int:
    """Return how many states a process at an extreme has before those of the product."""
    sets = product.table.model.start_sets
    if sets is None:
        return 0
    return len(product.start) // (len(sets.low) - 1)


def without_draws(product: Product, choice: Indices) -> Indices:
    """Return a policy of a process at an extreme, as one of a process with no draw states."""
    count = n_draw_states(product)
    return indices(choice[count:] - count)


def _drawing_the_start(
    product: Product, payoff: Payoff, weights: Array, extreme: Extreme, opening: Opening
) -> DecisionProcess:
    """Return the process with the draw states put in front. Each outcome of theirs is an event."""
    count = n_draw_states(product)
    start_sets = product.table.model.start_sets
    sets = product.uncertainty
    assert start_sets is not None
    assert sets is not None

    def by_draw(of_starts: Array, of_unseen_start: float) -> Array:
        rows = of_starts.reshape(count, -1)
        return np.hstack([rows, np.full((count, 1), of_unseen_start, rows.dtype)]).ravel()

    mdp = product.mdp
    drawn = by_draw(count + np.arange(len(product.start)), ENDED)
    moved = np.where(mdp.successor < 0, mdp.successor, mdp.successor + count)
    longer = MDP(
        indices(np.append(np.arange(count), mdp.first_choice + count)),
        offsets_of(np.append(np.full(count, len(start_sets.low)), np.diff(mdp.first_outcome))),
        indices(np.append(drawn, moved)),
        np.append(by_draw(product.start * count, 0.0), mdp.probability),
    )
    event = indices(np.append(len(payoff.reward) + np.arange(len(drawn)), product.event))
    pay = by_draw(opening.paid.astype(np.float64), extreme.discount * extreme.unknown)
    stops = by_draw(opening.stops, True)
    payoff = Payoff(np.append(payoff.reward, pay), np.append(payoff.stops, stops), payoff.beyond)
    sets = _with_start_sets(sets, start_sets, count)
    weights = np.append(np.ones(count, weights.dtype), weights)
    start: Floats = np.full(count, 1 / count)
    return process_of(longer, event, payoff, weights, start, 0.0, sets, against=extreme.lowest)


def _with_start_sets(sets: Uncertainty, start_sets: Intervals, count: int) -> Uncertainty:
    """Return `sets` after `count` copies of the start's set, which takes on their form."""
    if isinstance(sets, Intervals):
        return Intervals(
            np.append(np.tile(start_sets.low, count), sets.low),
            np.append(np.tile(start_sets.high, count), sets.high),
        )
    corners = _corners_of(start_sets)
    n_corners, width = corners.shape
    return Corners(
        offsets_of(np.append(np.full(count, n_corners), np.diff(sets.first_corner))),
        offsets_of(np.append(np.full(count * n_corners, width), np.diff(sets.first_weight))),
        np.append(np.tile(corners.ravel(), count), sets.weight),
    )


def _corners_of(sets: Intervals) -> Floats:
    """Return (corners, outcomes) for one set. In a corner, all outcomes but one are at an end."""
    low, high = sets
    rounding = float(rounding_of(indices([len(low)]))[0])
    partial = low[None]  # Each way to raise some outcomes to their high ends, within a sum of 1.
    for free in np.flatnonzero(high > low):
        raised = partial.copy()
        raised[:, free] = high[free]
        partial = np.vstack([partial, raised[raised.sum(axis=1) <= 1 + rounding]])
        if len(partial) > _MOST_START_CORNERS:
            raise LimitError(
                "The worlds of this hull start in too many different ways. Give them one start."
            )
    left = np.maximum(1 - partial.sum(axis=1), 0.0)
    row, outcome = np.nonzero(high - partial >= left[:, None] - rounding)
    corners = partial[row]
    corners[np.arange(len(row)), outcome] += left[row]
    return np.unique(corners, axis=0)
