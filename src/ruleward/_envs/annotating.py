"""Calling a user's label function and reward functions on every reachable outcome of a model."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ruleward._arrays import Floats, Indices, Integers, Mask, indices
from ruleward._envs.labelled import Labelled
from ruleward._logic.labels import Labels
from ruleward._machines.edges import RewardFunction
from ruleward._machines.objective import Objective, call_reward
from ruleward._model.model import Model
from ruleward._model.outcomes import Events

Payments = dict[RewardFunction, Floats]


class Survey(NamedTuple):
    """How to call functions on a model's outcomes.

    `observe` gives a state's observation. `arrive` is told of each state reached just before a
    function is called, and `direction` is -1 to make the calls in reverse order.
    """

    observe: Callable[[int], Any]
    arrive: Callable[[int], None] = lambda state: None
    direction: int = 1

    def steps(self, model: Model, chosen: Mask) -> Iterator[tuple[int, tuple[Any, int, Any]]]:
        """Yield each chosen outcome's index, and its ``(obs, action, next_obs)``."""
        at = np.flatnonzero(chosen)[:: self.direction]
        rows, successors = model._outcomes.rows()[at], model._outcomes.successor[at]
        for outcome, row, successor in zip(
            at.tolist(), rows.tolist(), successors.tolist(), strict=True
        ):
            state, action = divmod(row, model.n_actions)
            self.arrive(successor)
            yield outcome, (self.observe(state), action, self.observe(successor))


def reachable_outcomes(model: Model) -> Mask:
    """Return which outcomes can happen. A user's function need not be defined on the others."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import breadth_first_order

    outcomes, root, starts = model._outcomes, model.n_states, model._starts.states
    # Outcomes that end lead back to an extra root, which leads to the starts.
    targets = np.append(
        np.where(model._events.ended[outcomes.event], root, outcomes.successor), starts
    )
    offsets = np.append(outcomes.offsets[:: model.n_actions], len(targets))
    graph = csr_array((np.ones(len(targets)), targets, offsets), (root + 1, root + 1))
    seen = np.zeros(root + 1, np.bool_)
    seen[breadth_first_order(graph, root, return_predecessors=False)] = True
    return np.repeat(seen[:-1], np.diff(offsets[:-1]))


def with_labels(model: Model, labelled: Labelled, survey: Survey) -> Model:
    """Return the model with the labels that `labelled` gives it."""
    outcomes, live = model._outcomes, reachable_outcomes(model)
    numbers: dict[Labels, int] = {}
    start_labels = None
    if labelled._arity == 1:
        by_state, needed = np.zeros(model.n_states, np.int64), np.zeros(model.n_states, np.bool_)
        needed[outcomes.successor[live]] = needed[model._starts.states] = True
        for state in np.flatnonzero(needed)[:: survey.direction].tolist():
            survey.arrive(state)
            labels = labelled._labels(None, None, survey.observe(state), 0.0)
            by_state[state] = numbers.setdefault(labels, len(numbers))
        label, found = by_state[outcomes.successor], list(numbers)
        start_labels = tuple(found[at] for at in by_state[model._starts.states])
    else:
        label, rewards = np.zeros(len(live), np.int64), model._events.reward.tolist()
        for outcome, step in survey.steps(model, live):
            labels = labelled._labels(*step, rewards[outcomes.event[outcome]])
            label[outcome] = numbers.setdefault(labels, len(numbers))
    label_sets, label = _sorted(numbers, label, live)
    event, old, new = _split(outcomes.event, label)
    events = Events(model._events.reward[old], model._events.ended[old], indices(new), label_sets)
    return Model(
        outcomes._replace(event=event), events, model._starts._replace(labels=start_labels)
    )


def with_payments(model: Model, objective: Objective, survey: Survey) -> tuple[Model, Payments]:
    """Return the model with events fine enough to tell what each function pays, and those sums."""
    outcomes, events, functions = model._outcomes, model._events, objective.reward_functions
    paid, live = np.zeros((len(outcomes.event), len(functions))), reachable_outcomes(model)
    for column, function in enumerate(functions):
        asked = np.array([function in objective.functions_paying(s) for s in events.label_sets])
        for outcome, step in survey.steps(model, live & asked[events.label][outcomes.event]):
            paid[outcome, column] = call_reward(function, *step)
    amounts, kind = np.unique(paid, axis=0, return_inverse=True)
    event, old, new = _split(outcomes.event, kind.ravel())
    events = Events(events.reward[old], events.ended[old], events.label[old], events.label_sets)
    payments = {function: amounts[new, column] for column, function in enumerate(functions)}
    return Model(outcomes._replace(event=event), events, model._starts), payments


def _sorted(
    numbers: dict[Labels, int], label: Integers, live: Mask
) -> tuple[tuple[Labels, ...], Integers]:
    """Renumber label sets in a fixed order, so that two surveys can be compared."""
    label_sets = tuple(sorted(numbers, key=sorted))
    renumbered = np.argsort([numbers[labels] for labels in label_sets])
    return label_sets, np.where(live, renumbered[label], 0)


def _split(event: Indices, kind: Integers) -> tuple[Indices, Integers, Integers]:
    """Number the pairs of event and kind; return each outcome's pair, and each pair's two parts."""
    kinds = int(kind.max()) + 1
    pairs, which = np.unique(event.astype(np.int64) * kinds + kind, return_inverse=True)
    return indices(which), pairs // kinds, pairs % kinds
