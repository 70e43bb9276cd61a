"""Calling users' label, reward and cost functions on every reachable outcome of a model.

A function need not be defined on the others, such as walls.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ruleward._arrays import Mask, indices
from ruleward._errors import NotExactError
from ruleward._extract.gym.compared import Compared, Comparer
from ruleward._extract.gym.labelled import Labeller
from ruleward._extract.known_world import KnownWorld
from ruleward._extract.sources.model_source import ModelSource
from ruleward._mdp.sparse import LabelledMDP
from ruleward._spec.logic.labels import NO_LABELS, Labels
from ruleward._spec.memories.specification import Specification, call_reward


class Order(NamedTuple):
    """The order of the calls: `direction` is -1 for backwards.

    `arrive` is told of each state reached, just before a function is called.
    """

    direction: int = 1
    arrive: Callable[[int], None] = lambda state: None


def tabulated(
    source: ModelSource,
    labeller: Labeller | None,
    compared: Sequence[Compared],
    spec: Specification,
    order: Order,
) -> ModelSource:
    """Return `source` with the labels of `labeller` and `compared`, and the payments of `spec`."""
    if labeller is not None:
        source = replace(source, world=_with_labels(source, labeller, order))
    for wrapper in reversed(compared):
        if wrapper.needs_labels and not source.world.labelled:
            break  # The model then has no labels, for which it is refused.
        # A world that draws from its model reports an empty set where a start has no labels.
        unlabelled = wrapper.own_at_start(NO_LABELS if source.draws_from_model else None)
        source = replace(source, world=with_truths(source, wrapper.comparer, unlabelled, order))
    if spec.user_functions:
        source = replace(source, world=_with_payments(source, spec, order))
    return source


def with_truths(
    source: ModelSource, comparer: Comparer, unlabelled: Labels, order: Order
) -> KnownWorld:
    """Return the world with the comparisons that hold among its labels.

    Args:
        source: The model.
        comparer: The comparisons, each of which is a property of the state reached.
        unlabelled: What counts as a start's own labels, if the model gives none.
        order: The order of the states.
    """
    if comparer.from_info:
        raise NotExactError(
            f"a comparison names {comparer.from_info[0]!r}, which could only be in the info of "
            "real steps, and the model has no record of that"
        )
    world = source.world
    model = world.model
    numbers: dict[Labels, int] = {NO_LABELS: 0}
    by_state = np.zeros(model.n_states, np.int64)
    for state in _reached_states(model)[:: order.direction]:
        order.arrive(state)
        holding = comparer.holding(source.observe(state), {})
        by_state[state] = numbers.setdefault(holding, len(numbers))
    truths = sorted(numbers, key=sorted)  # The order of the calls must leave no trace.
    by_state = np.argsort([numbers[each] for each in truths])[by_state]

    finer, event_truths = model.refined(by_state[model.mdp.successor])
    label_sets: dict[Labels, int] = {}
    label = []
    for event, at in enumerate(event_truths.tolist()):
        labels = (finer.events.labels(event) - comparer.names) | truths[at]
        label.append(label_sets.setdefault(labels, len(label_sets)))
    events = finer.events._replace(label=indices(label), label_sets=tuple(label_sets))

    starts = model.starts
    own = starts.labels or [unlabelled] * len(starts.states)
    start_labels = tuple(
        (labels - comparer.names) | truths[at]
        for labels, at in zip(own, by_state[starts.states], strict=True)
    )
    coarse = np.zeros(len(label), np.int64)  # The event that each has been split from.
    coarse[finer.event] = model.event
    payments = {function: paid[coarse] for function, paid in world.payments.items()}
    finer = replace(finer, events=events, starts=starts._replace(labels=start_labels))
    return replace(world, model=finer, labelled=True, payments=payments)


def _reached_states(model: LabelledMDP) -> list[int]:
    """Return the states in which an episode can start or arrive."""
    reached = np.zeros(model.n_states, np.bool_)
    reached[model.mdp.successor[model.reachable_outcomes]] = True
    reached[model.starts.states] = True
    states: list[int] = np.flatnonzero(reached).tolist()
    return states


def first_difference(one: ModelSource, other: ModelSource) -> str | None:
    """Describe the first step on which two tabulations of one world differ, if any."""
    ours = one.world.model
    theirs = other.world.model
    number = {labels: at for at, labels in enumerate(ours.events.label_sets)}
    renumbered = np.array([number.get(labels, -1) for labels in theirs.events.label_sets])
    differs = ours.events.label[ours.event] != renumbered[theirs.events.label[theirs.event]]
    for function, paid in one.world.payments.items():
        differs |= paid[ours.event] != other.world.payments[function][theirs.event]
    differs &= ours.reachable_outcomes
    if differs.any():
        outcome = differs.argmax()
        choice = ours.mdp.outcome_choices()[outcome]
        before = ours.name(ours.mdp.choice_states()[choice])
        action = one.actions.action(ours.action[choice])
        after = ours.name(ours.mdp.successor[outcome])
        return f"the step from state {before} by action {action} to state {after}"
    if ours.starts.labels != theirs.starts.labels:
        return "the start"
    return None


def _steps(
    source: ModelSource, chosen: Mask, order: Order
) -> Iterator[tuple[int, tuple[Any, int, Any]]]:
    """Yield each chosen outcome's index, and its ``(obs, action, next_obs)``."""
    model = source.world.model
    at = np.flatnonzero(chosen)[:: order.direction]
    choice = model.mdp.outcome_choices()[at]
    columns = at, model.mdp.choice_states()[choice], model.action[choice], model.mdp.successor[at]
    for outcome, state, action, successor in zip(*(c.tolist() for c in columns), strict=True):
        order.arrive(successor)
        yield (
            outcome,
            (source.observe(state), source.actions.action(action), source.observe(successor)),
        )


def lacking_in_logs(labeller: Labeller, model: LabelledMDP) -> str | None:
    """Return what a label function reads and a `model` from logs has not kept, if anything."""
    if labeller.takes_info and model.confidence is not None:
        return "the label function reads info, and a model from logs has no record of that"
    if labeller.arity == 4 and model.noisy_rewards:
        return (
            "the label function reads the reward, which varies between steps that are otherwise "
            "alike. Put what it stands for into the observation"
        )
    return None


def _with_labels(source: ModelSource, labeller: Labeller, order: Order) -> KnownWorld:
    model = source.world.model
    live = model.reachable_outcomes
    numbers: dict[Labels, int] = {}
    start_labels = None
    if labeller.takes_info and not source.draws_from_model:
        raise NotExactError(
            "its label function reads the info of real steps, and the model has no record of that"
        )
    lacking = lacking_in_logs(labeller, model)
    if lacking:
        raise NotExactError(lacking)
    if labeller.of_states and not labeller.takes_info:
        by_state = np.zeros(model.n_states, np.int64)
        for state in _reached_states(model)[:: order.direction]:
            order.arrive(state)
            labels = labeller.labels(None, None, source.observe(state), 0.0)
            by_state[state] = numbers.setdefault(labels, len(numbers))
        label = by_state[model.mdp.successor]
        found = list(numbers)
        start_labels = tuple(found[at] for at in by_state[model.starts.states])
    else:
        label = np.zeros(len(live), np.int64)
        rewards = model.events.reward.tolist()
        for outcome, step in _steps(source, live, order):
            event = model.event[outcome]
            info = {"labels": model.events.labels(event)}  # A model's own steps report no more.
            labels = labeller.labels(*step, rewards[event], info)
            label[outcome] = numbers.setdefault(labels, len(numbers))
        if labeller.of_states:
            states = model.starts.states.tolist()
            own = model.starts.labels or [NO_LABELS] * len(states)
            start_labels = tuple(
                labeller.start_labels(source.observe(state), {"labels": labels})
                for state, labels in zip(states, own, strict=True)
            )
    label_sets = tuple(sorted(numbers, key=sorted))  # The order of the calls must leave no trace.
    renumbered = np.argsort([numbers[labels] for labels in label_sets])
    model, label = model.refined(np.where(live, renumbered[label], 0))
    events = model.events._replace(label=indices(label), label_sets=label_sets)
    model = replace(model, events=events, starts=model.starts._replace(labels=start_labels))
    return replace(source.world, model=model, labelled=True)


def _with_payments(source: ModelSource, spec: Specification, order: Order) -> KnownWorld:
    model = source.world.model
    functions = spec.user_functions
    paid = np.zeros((len(model.event), len(functions)))
    for column, function in enumerate(functions):
        asked = np.array([function in spec.functions_called(s) for s in model.events.label_sets])
        chosen = model.reachable_outcomes & asked[model.events.label][model.event]
        for outcome, step in _steps(source, chosen, order):
            paid[outcome, column] = call_reward(function, *step)
    amounts, kind = np.unique(paid, axis=0, return_inverse=True)
    model, kind = model.refined(kind.ravel())
    payments = {function: amounts[kind, column] for column, function in enumerate(functions)}
    return replace(source.world, model=model, payments=payments)
