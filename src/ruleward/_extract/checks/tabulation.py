"""Calling users' label, reward and cost functions on every reachable outcome of a model.

A function need not be defined on the others, such as walls.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ruleward._arrays import Mask, indices
from ruleward._extract.gym.labelled import Labeller
from ruleward._extract.known_world import KnownWorld
from ruleward._extract.sources.model_source import ModelSource
from ruleward._spec.logic.labels import Labels
from ruleward._spec.memories.specification import Specification, call_reward


class Order(NamedTuple):
    """The order of the calls: `direction` is -1 for backwards.

    `arrive` is told of each state reached, just before a function is called.
    """

    direction: int = 1
    arrive: Callable[[int], None] = lambda state: None


def tabulated(
    source: ModelSource, labeller: Labeller | None, spec: Specification, order: Order
) -> ModelSource:
    """Return `source` with the labels of `labeller`, and the payments of `spec`."""
    if labeller is not None:
        source = replace(source, world=_with_labels(source, labeller, order))
    if spec.user_functions:
        source = replace(source, world=_with_payments(source, spec, order))
    return source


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


def _with_labels(source: ModelSource, labeller: Labeller, order: Order) -> KnownWorld:
    model = source.world.model
    live = model.reachable_outcomes
    numbers: dict[Labels, int] = {}
    start_labels = None
    if labeller.of_states:
        by_state = np.zeros(model.n_states, np.int64)
        needed = np.zeros(model.n_states, np.bool_)
        needed[model.mdp.successor[live]] = needed[model.starts.states] = True
        for state in np.flatnonzero(needed)[:: order.direction].tolist():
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
            labels = labeller.labels(*step, rewards[model.event[outcome]])
            label[outcome] = numbers.setdefault(labels, len(numbers))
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
