"""The labels of steps that a model from logs has never seen, which may lead to any state."""

from dataclasses import replace

import numpy as np

from ruleward._arrays import Indices, Mask, indices
from ruleward._envs.standalone.saved_model import UNLABELLED
from ruleward._extract.gym.labelled import Labeller
from ruleward._extract.objects.borrowing import restoring_code
from ruleward._extract.sources.model_source import ModelSource
from ruleward._mdp.sparse import Events, LabelledMDP
from ruleward._spec.logic.comparisons import comparisons_among
from ruleward._spec.logic.labels import NO_STEP_YET, Labels


def ready_for_unseen_steps(
    model: LabelledMDP, source: ModelSource, labeller: Labeller | None, names: Labels
) -> tuple[LabelledMDP, Indices]:
    """Return the model to save, and the index of each state's label set, or `UNLABELLED`.

    Args:
        model: The model of `source`, with no labels but `names`.
        source: What ties it to the world.
        labeller: The label function, if there is one.
        names: The propositions that the task and the rules read.
    """
    compares = bool(comparisons_among(names))
    labelled = np.ones(len(model.event), np.bool_)
    if labeller is not None or compares:  # These were only asked about what the start can reach.
        labelled = model.reachable_outcomes
    by_state = _on_arrival(model, labelled)
    if labeller is not None and labeller.of_states and not (compares or labeller.takes_info):
        by_state = _asked(labeller, source, names) | by_state

    numbers = {labels: at for at, labels in enumerate(model.events.label_sets)}
    label_sets = list(model.events.label_sets)
    state_label = np.full(model.n_states, UNLABELLED, np.int32)
    for state, labels in by_state.items():
        if labels not in numbers:
            numbers[labels] = len(label_sets)
            label_sets.append(labels)
        state_label[state] = numbers[labels]
    model = replace(model, events=model.events._replace(label_sets=tuple(label_sets)))
    return _as_unseen(model, ~labelled), state_label


def _on_arrival(model: LabelledMDP, labelled: Mask) -> dict[int, Labels]:
    """Return the labels of each state that a `labelled` outcome leads to, if states have labels.

    In the arrays an unknown outcome stays in its state, and so has that state's labels.
    """
    at_start = model.starts.labels
    if at_start is None or any(NO_STEP_YET in labels for labels in at_start):
        return {}
    label = model.events.label[model.event[labelled]]
    arrivals = np.unique(np.column_stack([model.mdp.successor[labelled], label]), axis=0)
    found: dict[int, Labels] = {}
    for state, at in arrivals.tolist():
        labels = model.events.label_sets[at]
        if found.setdefault(state, labels) != labels:  # They belong to steps after all.
            return {}
    return found


def _asked(labeller: Labeller, source: ModelSource, names: Labels) -> dict[int, Labels]:
    """Return what a label function of states says of each."""
    found = {}
    with restoring_code(labeller.function):
        for state in range(source.world.model.n_states):
            try:
                found[state] = labeller.labels(None, None, source.observe(state), 0.0) & names
            except Exception:  # It need not know an observation that has never come.
                continue
    return found


def _as_unseen(model: LabelledMDP, outcomes: Mask) -> LabelledMDP:
    """Return `model` in which these `outcomes` have one more event, an unknown one."""
    if not outcomes.any():
        return model
    events = model.events
    unknown = events.unknown
    if unknown is None:
        unknown = np.zeros(len(events.label), np.bool_)
    more = Events(
        np.append(events.reward, 0.0),
        np.append(events.ended, True),
        indices(np.append(events.label, 0)),
        events.label_sets,
        np.append(unknown, True),
    )
    return replace(model, event=indices(np.where(outcomes, len(unknown), model.event)), events=more)
