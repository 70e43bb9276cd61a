"""Merging the states that nothing can tell apart (probabilistic bisimulation; Larsen and Skou)."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from ruleward._arrays import Indices, indices, offsets_of
from ruleward._mdp.sparse import MDP, LabelledMDP, Starts

_ROUNDS = 20  # States that take more steps than this to tell apart are rare. Then none is merged.


def bisimilar_classes(model: LabelledMDP, kind: Indices) -> Indices:
    """Return each state's class, by partition refinement. Classes are in order of first members.

    Args:
        model: The world.
        kind: (states,). Only states of one kind may share a class.
    """
    if model.uncertainty is not None:  # Equal stepped probabilities say nothing of the sets.
        return indices(np.arange(model.n_states))
    starts = model.starts
    labels = dict(zip(starts.states.tolist(), starts.labels or (), strict=False))
    # Starts with different labels are kept apart. Any other state may join the first of its kind.
    usual = {int(kind[state]): each for state, each in reversed(labels.items())}
    classes = _numbered(
        [(each, labels.get(state, usual.get(each))) for state, each in enumerate(kind.tolist())]
    )
    for _ in range(_ROUNDS):
        if classes.max() + 1 == model.n_states:
            break
        mdp, event = _onto(model, classes)
        columns = model.action[mdp.outcome_choices()], mdp.successor, event, mdp.probability
        rows = np.stack(columns, axis=1)
        spans = pairwise(mdp.first_outcome[mdp.first_choice].tolist())
        signatures = (rows[first:end].tobytes() for first, end in spans)
        finer = _numbered(list(zip(classes.tolist(), signatures, strict=True)))
        if finer.max() == classes.max():
            return classes
        classes = finer
    return indices(np.arange(model.n_states))


def quotient(model: LabelledMDP, classes: Indices) -> LabelledMDP:
    """Return the world whose states are the `classes` that `bisimilar_classes` found."""
    model.require_exact("Merging states")
    mdp, event = _onto(model, classes)
    members = np.unique(classes, return_index=True)[1]
    choices = mdp.choices_of(members)
    outcomes = mdp.outcomes_of(choices)
    smaller = MDP(
        offsets_of(np.diff(mdp.first_choice)[members]),
        offsets_of(np.diff(mdp.first_outcome)[choices]),
        mdp.successor[outcomes],
        mdp.probability[outcomes],
    )
    before = model.starts
    states, first, which = np.unique(classes[before.states], return_index=True, return_inverse=True)
    labels = before.labels and tuple(before.labels[at] for at in first)
    starts = Starts(states, np.bincount(which, before.probability).astype(np.float64), labels)
    action = model.action[choices]
    return replace(model, mdp=smaller, action=action, event=event[outcomes], starts=starts)


def _onto(model: LabelledMDP, classes: Indices) -> tuple[MDP, Indices]:
    """Return the transitions with classes for successors, like outcomes summed; and the events."""
    mdp = model.mdp
    columns = np.stack([mdp.outcome_choices(), classes[mdp.successor], model.event])
    order = np.lexsort((mdp.probability, *columns[::-1]))
    fresh = np.flatnonzero(np.diff(columns[:, order], prepend=-1).any(axis=0))
    choice, successor, event = np.ascontiguousarray(columns[:, order[fresh]])
    first_outcome = offsets_of(np.bincount(choice, minlength=mdp.n_choices))
    probability = np.add.reduceat(mdp.probability[order], fresh)
    return MDP(mdp.first_choice, first_outcome, successor, probability), event


def _numbered(keys: list[tuple[int, object]]) -> Indices:
    numbers: dict[object, int] = {}
    return indices([numbers.setdefault(key, len(numbers)) for key in keys])
