"""The one world that nature picks, given the states' risks. It guides, and proves nothing."""

import numpy as np

from ruleward._arrays import Floats, Integers, offsets_of, ranges
from ruleward._solvers.decision_process import DecisionProcess
from ruleward._solvers.expectation import choice_values
from ruleward._solvers.nature import Nature

_RARE = 1e-40  # An outcome that nature switches off keeps this, so that the graph stays the same.
_GAIN = 1 + 1e-14


def stepped_world(risks: DecisionProcess) -> DecisionProcess:
    """Return the process without nature."""
    return risks._replace(nature=None)


def riskier_world(
    risks: DecisionProcess, world: DecisionProcess, values: Floats
) -> DecisionProcess:
    """Return `world` with nature's pick in each choice where that adds to the risk.

    Args:
        risks: A process that pays only as a run ends, with one set for each choice.
        world: The same with fixed probabilities. It is returned itself if nothing changes.
        values: (states,). The risk from each state.
    """
    nature = risks.nature
    if nature is None:
        return world
    gains = choice_values(risks, values) > _GAIN * choice_values(world, values)
    choices = np.flatnonzero(gains)
    if not len(choices):
        return world
    # Counted from the back, as a negative index is, the place ~e is the ending e.
    worths = np.concatenate([risks.survival * values[risks.mdp.successor], risks.endings.pay[::-1]])
    chances = np.concatenate([world.mdp.probability, world.endings.probability[::-1]])
    parts = nature.first_part[choices]
    places = nature.place[nature.outcomes_of(parts)]
    pick = _within_intervals if len(nature.intervals.low) else _among_corners
    chances[places] = risks.survival * np.maximum(pick(nature, parts, worths[places]), _RARE)

    n_edges = len(risks.mdp.successor)
    endings = world.endings._replace(probability=chances[n_edges:][::-1].copy())
    n_choices = risks.mdp.n_choices
    owner = np.repeat(np.arange(n_choices), np.diff(endings.first))
    paid = np.bincount(owner, endings.probability * endings.pay, n_choices)
    ended = np.bincount(owner, endings.probability, n_choices)
    return world._replace(
        mdp=world.mdp._replace(probability=chances[:n_edges].copy()),
        endings=endings,
        reward=paid / risks.survival,
        termination=ended + (1.0 - risks.survival),
    )


def _within_intervals(nature: Nature, parts: Integers, worth: Floats) -> Floats:
    """Start from the low ends, and give what is left to the outcomes of most `worth` first."""
    outcomes = nature.outcomes_of(parts)
    sizes = np.diff(nature.first_outcome)[nature.source[parts]]
    first = offsets_of(sizes)[:-1]
    owner = np.repeat(np.arange(len(parts)), sizes)
    chance = nature.intervals.low[outcomes]
    width = nature.intervals.high[outcomes] - chance
    left = np.maximum(1 - np.bincount(owner, chance), 0.0)
    order = np.lexsort((-worth, owner))
    for rank in range(sizes.max()):
        having = np.flatnonzero(sizes > rank)
        outcome = order[first[having] + rank]
        given = np.minimum(width[outcome], left[having])
        chance[outcome] += given
        left[having] -= given
    return chance


def _among_corners(nature: Nature, parts: Integers, worth: Floats) -> Floats:
    """Return the weights of each part's corner of most `worth`."""
    first_corner, first_weight, weight = nature.corners
    source = nature.source[parts]
    first = offsets_of(np.diff(nature.first_outcome)[source])
    counts = np.diff(first_corner)[source]
    corners = ranges(first_corner[source], first_corner[source + 1])
    owner = np.repeat(np.arange(len(parts)), counts)
    terms = weight[ranges(first_weight[corners], first_weight[corners + 1])]
    terms *= worth[ranges(first[owner], first[owner + 1])]
    totals = np.add.reduceat(terms, offsets_of(np.diff(first)[owner])[:-1])
    best = corners[np.lexsort((-totals, owner))[offsets_of(counts)[:-1]]]
    return weight[ranges(first_weight[best], first_weight[best + 1])]
