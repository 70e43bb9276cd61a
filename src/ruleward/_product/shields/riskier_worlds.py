"""The one world that nature picks, given the states' risks. It guides, and proves nothing."""

import numpy as np

from ruleward._arrays import Floats
from ruleward._solvers.decision_process import DecisionProcess
from ruleward._solvers.expectation import choice_values
from ruleward._solvers.unfolding import best_picks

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
    chances = np.concatenate([world.mdp.probability, world.endings.probability[::-1]])
    outcomes = nature.outcomes_of(nature.first_part[choices])
    picked = best_picks(risks, nature, values)[outcomes]
    chances[nature.place[outcomes]] = risks.survival * np.maximum(picked, _RARE)

    n_edges = len(risks.mdp.successor)
    endings = world.endings._replace(probability=chances[n_edges:][::-1].copy())
    n_choices = risks.mdp.n_choices
    owner = np.repeat(np.arange(n_choices), np.diff(endings.first))
    paid = np.bincount(owner, endings.probability * endings.pay, n_choices)
    ended = np.bincount(owner, endings.probability, n_choices).astype(np.float64)
    return world._replace(
        mdp=world.mdp._replace(probability=chances[:n_edges].copy()),
        endings=endings,
        reward=paid / risks.survival,
        termination=ended + (1.0 - risks.survival),
    )
