"""Giving a model labels that belong to its states. They stay arrays throughout."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from ruleward._arrays import Integers, Mask, indices
from ruleward._errors import InputError
from ruleward._mdp.sparse import LabelledMDP
from ruleward._spec.logic.labels import Labels, proposition


def label_masks(labels: object, n_states: int) -> dict[str, Mask]:
    """Check ``{name: state numbers, or a Boolean array}``, and return a mask for each name."""
    if labels is None:
        return {}
    if not isinstance(labels, Mapping):
        raise InputError(
            f"labels must be {{name: state numbers, or a Boolean array}}, not {labels!r:.80}."
        )
    return {
        proposition(name): _mask(f"labels[{name!r}]", states, n_states)
        for name, states in labels.items()
    }


def _mask(where: str, states: Any, n_states: int) -> Mask:
    listed = states
    if isinstance(states, set | frozenset):
        listed = list(states)
    try:
        given = np.asarray(listed)
    except ValueError:
        given = np.asarray(None)
    if given.dtype == np.bool_:
        if given.shape != (n_states,):
            raise InputError(f"{where} has shape {given.shape}, not {(n_states,)}.")
        return given
    if given.ndim > 1 or (given.size and given.dtype.kind not in "iu"):
        raise InputError(f"{where} must be state numbers or a Boolean array, not {states!r:.80}.")
    numbers = np.atleast_1d(given).astype(np.int64)
    outside = numbers[(numbers < 0) | (numbers >= n_states)]
    if outside.size:
        state = outside[0]
        raise InputError(f"{where} names state {state}, and the states are 0 to {n_states - 1}.")
    mask = np.zeros(n_states, np.bool_)
    mask[numbers] = True
    # Read as state numbers, an indicator such as [0, 0, 1] would label the wrong states.
    if len(numbers) == n_states > mask.sum() and numbers.max() <= 1:
        raise InputError(
            f"{where} has a 0 or a 1 for each state. Give it as Booleans, with dtype=bool, or list "
            "each state's number once."
        )
    return mask


def with_label_masks(model: LabelledMDP, masks: Mapping[str, Mask]) -> LabelledMDP:
    """Return `model` with each name holding in the states of its mask, (states,)."""
    if not masks:
        return model
    kind = np.zeros(model.n_states, np.int64)
    count = 1
    for mask in masks.values():  # Each name splits the states' classes in two. Nothing is sorted.
        kind = 2 * kind + mask
        used = np.bincount(kind, minlength=2 * count) > 0
        kind = (np.cumsum(used) - 1)[kind]
        count = int(used.sum())
    member = np.zeros(count, np.int64)
    member[kind] = np.arange(model.n_states)
    holds = np.transpose([mask[member] for mask in masks.values()]).tolist()
    return with_state_labels(model, kind, tuple(frozenset(compress(masks, row)) for row in holds))


def with_state_labels(
    model: LabelledMDP, kind: Integers, label_sets: tuple[Labels, ...]
) -> LabelledMDP:
    """Return `model` with ``label_sets[kind[s]]`` reported on reaching or starting in state s."""
    model, label = model.refined(kind[model.mdp.successor])
    at_start = np.array(label_sets, object)[kind[model.starts.states]]
    return replace(
        model,
        events=model.events._replace(label=indices(label), label_sets=label_sets),
        starts=model.starts._replace(labels=tuple(at_start)),
    )
