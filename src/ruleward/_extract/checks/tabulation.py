"""Calling users' label, reward and cost functions on every reachable outcome of a model.

A function need not be defined on the others, such as walls.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ruleward._arrays import Mask, indices
from ruleward._extract.gym.labelled import Labeller
from ruleward._extract.source import KnownWorld
from ruleward._spec.logic.labels import Labels
from ruleward._spec.memories.specification import Specification, call_reward


class Order(NamedTuple):
    """The order of the calls: `direction` is -1 for backwards.

    `arrive` is told of each state reached, just before a function is called.
    """

    direction: int = 1
    arrive: Callable[[int], None] = lambda state: None


def tabulated(
    world: KnownWorld, labeller: Labeller | None, spec: Specification, order: Order
) -> KnownWorld:
    """Return the world with the labels of `labeller`, and the payments of `spec`."""
    if labeller is not None:
        world = _with_labels(world, labeller, order)
    return _with_payments(world, spec, order) if spec.user_functions else world


def first_difference(one: KnownWorld, other: KnownWorld) -> str | None:
    """Describe the first step on which two tabulations of one world differ, if any."""
    a, b, mdp = one.model, other.model, one.model.mdp
    number = {labels: at for at, labels in enumerate(a.events.label_sets)}
    renumbered = np.array([number.get(labels, -1) for labels in b.events.label_sets])
    differs = a.events.label[a.event] != renumbered[b.events.label[b.event]]
    for function, paid in one.payments.items():
        differs |= paid[a.event] != other.payments[function][b.event]
    for at in np.flatnonzero(differs & a.reachable_outcomes)[:1]:
        choice = mdp.outcome_choices()[at]
        state, action = mdp.choice_states()[choice], one.actions.action(a.action[choice])
        before, after = a.name(state), a.name(mdp.successor[at])
        return f"the step from state {before} by action {action} to state {after}"
    return None if a.starts.labels == b.starts.labels else "the start"


def _steps(
    world: KnownWorld, chosen: Mask, order: Order
) -> Iterator[tuple[int, tuple[Any, int, Any]]]:
    """Yield each chosen outcome's index, and its ``(obs, action, next_obs)``."""
    model, at = world.model, np.flatnonzero(chosen)[:: order.direction]
    choice = model.mdp.outcome_choices()[at]
    columns = at, model.mdp.choice_states()[choice], model.action[choice], model.mdp.successor[at]
    for outcome, state, action, successor in zip(*(c.tolist() for c in columns), strict=True):
        order.arrive(successor)
        yield (
            outcome,
            (world.observe(state), world.actions.action(action), world.observe(successor)),
        )


def _with_labels(world: KnownWorld, labeller: Labeller, order: Order) -> KnownWorld:
    model, live = world.model, world.model.reachable_outcomes
    numbers: dict[Labels, int] = {}
    start_labels = None
    if labeller.of_states:
        by_state, needed = np.zeros(model.n_states, np.int64), np.zeros(model.n_states, np.bool_)
        needed[model.mdp.successor[live]] = needed[model.starts.states] = True
        for state in np.flatnonzero(needed)[:: order.direction].tolist():
            order.arrive(state)
            labels = labeller.labels(None, None, world.observe(state), 0.0)
            by_state[state] = numbers.setdefault(labels, len(numbers))
        label, found = by_state[model.mdp.successor], list(numbers)
        start_labels = tuple(found[at] for at in by_state[model.starts.states])
    else:
        label, rewards = np.zeros(len(live), np.int64), model.events.reward.tolist()
        for outcome, step in _steps(world, live, order):
            labels = labeller.labels(*step, rewards[model.event[outcome]])
            label[outcome] = numbers.setdefault(labels, len(numbers))
    label_sets = tuple(sorted(numbers, key=sorted))  # The order of the calls must leave no trace.
    renumbered = np.argsort([numbers[labels] for labels in label_sets])
    model, label = model.refined(np.where(live, renumbered[label], 0))
    events = model.events._replace(label=indices(label), label_sets=label_sets)
    model = replace(model, events=events, starts=model.starts._replace(labels=start_labels))
    return replace(world, model=model, labelled=True)


def _with_payments(world: KnownWorld, spec: Specification, order: Order) -> KnownWorld:
    model, functions = world.model, spec.user_functions
    paid = np.zeros((len(model.event), len(functions)))
    for column, function in enumerate(functions):
        asked = np.array([function in spec.functions_called(s) for s in model.events.label_sets])
        chosen = model.reachable_outcomes & asked[model.events.label][model.event]
        for outcome, step in _steps(world, chosen, order):
            paid[outcome, column] = call_reward(function, *step)
    amounts, kind = np.unique(paid, axis=0, return_inverse=True)
    model, kind = model.refined(kind.ravel())
    payments = {function: amounts[kind, column] for column, function in enumerate(functions)}
    return replace(world, model=model, payments=payments)
