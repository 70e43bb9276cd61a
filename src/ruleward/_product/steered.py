"""A world's model as the memories see it: with their options, and with signals in its labels."""

from dataclasses import replace

import numpy as np

from ruleward._arrays import indices, offsets_of
from ruleward._errors import NotExactError
from ruleward._extract.known_world import KnownWorld, past_the_limit
from ruleward._mdp.sparse import MDP, Events
from ruleward._spec.logic.labels import Labels
from ruleward._spec.machines.signals import signals
from ruleward._spec.memories.specification import Specification


def as_read_by(spec: Specification, world: KnownWorld) -> KnownWorld:
    """Return the world whose label sets are the letters that real steps give to the memories."""
    if spec.repeats_last_labels:
        _check_endless(world)
    if spec.reads_action or spec.reads_end:
        world = _with_letters(world, spec)
    if spec.n_options > 1 or spec.repeats_last_labels:
        world = _with_options(world, spec)
    return world


def _check_endless(world: KnownWorld) -> None:
    if world.unfollowed:
        raise past_the_limit(world, "A never-ending task", endless=True)
    if world.cut:
        raise NotExactError(
            "its state counts the steps up to its own time limit, and a never-ending task is about "
            'the infinite run. Leave the counter out, as in explore={"ignore": ["step_count"]}'
        )


def _with_letters(world: KnownWorld, spec: Specification) -> KnownWorld:
    """Split the events by action if that is read, and signal what `Specification.letter` does."""
    model = world.model
    action = np.zeros(len(model.event), np.int64)
    if spec.reads_action:
        action[:] = model.action[model.mdp.outcome_choices()]
    finer, event_action = model.refined(action)
    coarse = np.zeros(len(event_action), np.int64)  # The event that each has been split from.
    coarse[finer.event] = model.event
    events = finer.events
    letters = [
        spec.letter(events.labels(event), int(event_action[event]), ended=ended)
        for event, ended in enumerate(events.ended.tolist())
    ]
    finer = replace(finer, events=_relabelled(events, letters))
    payments = {function: paid[coarse] for function, paid in world.payments.items()}
    return replace(world, model=finer, payments=payments)


def _with_options(world: KnownWorld, spec: Specification) -> KnownWorld:
    """Copy each action for each option, and signal what the `Steering` wrapper does.

    Of n actions and m events, copy j has the actions ``a + n * j`` and the events ``e + m * j``.
    """
    model = world.model
    mdp = model.mdp
    events = model.events
    count = spec.n_options
    option, choice = np.divmod(np.arange(count * mdp.n_choices), mdp.n_choices)
    order = np.argsort(mdp.choice_states()[choice], kind="stable")
    option = option[order]
    choice = choice[order]
    outcomes = mdp.outcomes_of(choice)
    sizes = np.diff(mdp.first_outcome)[choice]
    copies = MDP(
        indices(mdp.first_choice * count),
        offsets_of(sizes),
        mdp.successor[outcomes],
        mdp.probability[outcomes],
    )
    repeats = (events.ended & spec.repeats_last_labels).tolist()
    letters = [
        events.labels(event) | signals(j, ended=ended)
        for j in range(count)
        for event, ended in enumerate(repeats)
    ]
    sets = model.uncertainty
    if sets is not None:
        sets = sets.of_choices(mdp.first_outcome, choice)
    copied_events = events.taken(np.tile(np.arange(len(events.reward)), count))
    model = replace(
        model,
        mdp=copies,
        uncertainty=sets,
        n_actions=model.n_actions * count,
        action=indices(model.action[choice] + model.n_actions * option),
        event=indices(model.event[outcomes] + len(events.reward) * option.repeat(sizes)),
        events=_relabelled(copied_events, letters),
    )
    payments = {function: np.tile(paid, count) for function, paid in world.payments.items()}
    return replace(world, model=model, payments=payments)


def _relabelled(events: Events, letters: list[Labels]) -> Events:
    numbers: dict[Labels, int] = {}
    label = [numbers.setdefault(letter, len(numbers)) for letter in letters]
    return events._replace(label=indices(label), label_sets=tuple(numbers))
