"""Our own backups as arrays: a row of linear controllers, each of which acts for some steps."""

from typing import Any, NamedTuple

import numpy as np

from ruleward._arrays import Floats, Integers
from ruleward._envs.lookahead.backups import Backup, Constant, Looping, Scripted
from ruleward._envs.lookahead.linear import Handover, Linear, Outputs

Phases = tuple[Floats, Integers, int]
"""The weights of each phase, (phases, outputs, 1 + features); the steps that each lasts; and the
phase that follows the last. It is a plain tuple, whose type Numba finds far sooner."""


class _Row(NamedTuple):
    weights: list[Floats]
    lengths: list[int]
    loop: int


def phases_of(backup: Backup, outputs: Outputs, n_features: int) -> Phases | None:
    """Return the phases that act as `backup` does, or None if it is not plain data."""
    row = _row_of(backup, outputs, n_features)
    if row is None:
        return None
    return np.array(row.weights), np.array(row.lengths, np.int64), row.loop


def _row_of(backup: Backup, outputs: Outputs, n_features: int) -> _Row | None:
    if type(backup) is Linear:
        return _Row([backup.weights], [1], 0)
    if type(backup) is Constant:
        return _Row([_always(backup.action, outputs, n_features)], [1], 0)
    if type(backup) is Looping:
        actions = backup.actions[backup.at :]
        repeated = backup.actions[backup.loop :]
        weights = [_always(each, outputs, n_features) for each in (*actions, *repeated)]
        return _Row(weights, [1] * len(weights), len(actions))
    if type(backup) is Scripted:
        backup = Handover(Looping(backup.actions, 0), len(backup.actions), backup.then)
    if type(backup) is Handover:
        first = _row_of(backup.first, outputs, n_features)
        then = _row_of(backup.then, outputs, n_features)
        if first is None or then is None:
            return None
        weights, lengths = _beginning(first, backup.steps)
        return _Row(weights + then.weights, lengths + then.lengths, len(weights) + then.loop)
    return None


def _beginning(row: _Row, steps: int) -> tuple[list[Floats], list[int]]:
    """Return the weights and the lengths of the phases that make up the first `steps`."""
    weights = []
    lengths = []
    phase = 0
    last = len(row.lengths) - 1
    while steps > 0:
        length = min(row.lengths[phase], steps)
        if phase == last == row.loop:  # It goes on for ever.
            length = steps
        weights.append(row.weights[phase])
        lengths.append(length)
        steps -= length
        phase = row.loop if phase == last else phase + 1
    return weights, lengths


def _always(action: Any, outputs: Outputs, n_features: int) -> Floats:
    """Return the weights of a controller that always takes `action`. They are only biases."""
    if outputs.discrete:
        biases = np.arange(outputs.low[0], outputs.high[0] + 1) == action
    else:
        biases = np.ravel(action)
    weights = np.zeros((len(biases), 1 + n_features))
    weights[:, 0] = biases
    return weights
