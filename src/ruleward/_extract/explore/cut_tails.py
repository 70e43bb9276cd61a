"""Charging the tails that were cut off draws to the bounds.

Where a step needs the plain value of a count that has no largest one, its far tail is not followed.
That branch becomes the *unknown* outcome of a set of worlds, with its exact probability. Anything
may happen after it, so it counts against every bound, and a shield takes it for a violation.
"""

from dataclasses import replace

import numpy as np

from ruleward._arrays import indices
from ruleward._mdp.sparse import Events, LabelledMDP
from ruleward._mdp.uncertainty import Intervals
from ruleward._spec.logic.labels import NO_LABELS

NO_STATE = -1
"""The successor of a branch that was cut off."""
CUT_IN_RESET = (
    "reset needs the plain value of a draw that has no largest one. Bound it, as in "
    "min(count, 20), or fix it with seed="
)
_NEGLIGIBLE = 1e-6


def with_cut_tails(model: LabelledMDP) -> LabelledMDP:
    """Return `model` with an unknown outcome for each that leads to `NO_STATE`, if any does."""
    mdp = model.mdp
    is_cut = mdp.successor == NO_STATE
    if not is_cut.any():
        return model
    state = mdp.choice_states()[mdp.outcome_choices()]
    known = model.events
    label_sets = tuple(dict.fromkeys((*known.label_sets, NO_LABELS)))
    unknown = len(known.reward)
    events = Events(
        np.append(known.reward, 0.0),
        np.append(known.ended, True),
        indices(np.append(known.label, label_sets.index(NO_LABELS))),
        label_sets,
        np.arange(unknown + 1) == unknown,
    )
    used, event = np.unique(np.where(is_cut, unknown, model.event), return_inverse=True)
    most = float(mdp.probability[is_cut].max())
    assumed = (
        f"The far tail of a draw, of probability at most {most:.1e} in a step, was not followed. "
        "Probabilities allow for anything there. Bounds on a return assume that its rewards lie "
        "within those that were explored."
    )
    return replace(
        model,
        mdp=mdp._replace(successor=indices(np.where(is_cut, state, mdp.successor))),
        event=indices(event),
        events=events.taken(used),
        uncertainty=Intervals(mdp.probability, mdp.probability).tightened(mdp.first_outcome),
        assumes=(*model.assumes, assumed),
        # Rewards that grow as fast as the tail shrinks may have any mean, or none.
        noisy_rewards=bool(most * np.abs(known.reward).max() > _NEGLIGIBLE),
    )
