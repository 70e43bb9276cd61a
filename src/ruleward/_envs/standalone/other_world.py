"""The model of another world, as it is under a saved shield.

At a step that the shield's model rules out, the real shield raises, and guards no further. Nothing
says what happens then. So that step becomes an *unknown* event, after which anything may happen:
it counts as the worst for one end of each figure, and as the best for the other.
"""

from dataclasses import replace

import numpy as np

from ruleward._arrays import Indices, Mask, indices
from ruleward._envs.standalone.fixed_table import FixedTable
from ruleward._envs.standalone.saved_labels import SavedLabels
from ruleward._envs.standalone.saved_model import NOWHERE, SavedModel
from ruleward._errors import InputError, NotExactError
from ruleward._extract.checks.comparison import RESET
from ruleward._extract.known_world import KnownWorld
from ruleward._extract.sources.model_source import ModelSource
from ruleward._mdp.sparse import Starts
from ruleward._spec.logic.labels import NO_LABELS, Labels

_RULED_OUT = (
    "The real shield raises at a step that its model rules out, and in a state that its table "
    "lacks. From there on anything may happen, so each figure covers the worst and the best of "
    "that."
)


def own_states(saved: SavedModel, source: ModelSource) -> Indices:
    """Return the saved state that has the observation of each state of `source`, or `NOWHERE`."""
    states = range(source.world.model.n_states)
    return indices([saved.locate(source.observe(state)) for state in states])


def as_watched(
    source: ModelSource, saved: SavedModel, labels: SavedLabels, table: FixedTable
) -> ModelSource:
    """Return `source` with the `labels` of real steps, and with ruled-out steps made unknown."""
    own = own_states(saved, source)
    world = source.world
    _check_actions(world, saved, own)
    starts = _starts(source, own, saved, labels)
    label_sets, by_outcome = _labels(world, own, labels, table)

    # Events are split so that each has one label set, of which the first marks what is ruled out.
    model, label = world.model.refined(by_outcome.astype(np.int64))
    coarse = np.zeros(len(label), np.int64)
    coarse[model.event] = world.model.event
    payments = {function: paid[coarse] for function, paid in world.payments.items()}
    events = model.events._replace(label=indices(label), label_sets=label_sets)
    model = replace(model, events=events, starts=starts)
    world = replace(world, model=model, labelled=True, payments=payments)
    assumes = source.assumes
    if (label == 0).any():
        world = _with_unknown(world, label == 0)
        assumes += (_RULED_OUT,)
    return replace(source, world=world, assumes=assumes, untabulated=None)


def _check_actions(world: KnownWorld, saved: SavedModel, own: Indices) -> None:
    """Refuse a world that lacks an action which the shield may take."""
    states = np.flatnonzero(world.reachable & (own != NOWHERE))
    states = states[saved.world.reachable[own[states]]]
    lacking = saved.world.model.available[own[states]] & ~world.model.available[states]
    if lacking.any():
        at, index = np.argwhere(lacking)[0]
        raise NotExactError(
            f"at {saved.name(own[states[at]])} it lacks action {saved.actions.action(index)}, "
            "which the shield's model has"
        )


def _starts(source: ModelSource, own: Indices, saved: SavedModel, labels: SavedLabels) -> Starts:
    starts = source.world.model.starts
    has_labels = saved.world.model.starts.labels is not None
    found = []
    for at, state in enumerate(starts.states.tolist()):
        reported = None
        if has_labels and source.world.labelled and starts.labels is not None:
            reported = starts.labels[at]
        letter, outcome = labels.labelled(RESET, int(own[state]), reported, None)
        if outcome is None:
            raise NotExactError(
                f"it can start at {source.observe(state)!s:.80}, which the shield refuses: its "
                f"model has {saved.expected(RESET)}"
            )
        found.append(letter)
    return starts._replace(labels=tuple(found) if has_labels else None)


def _labels(
    world: KnownWorld, own: Indices, labels: SavedLabels, table: FixedTable
) -> tuple[tuple[Labels, ...], Indices]:
    """Return label sets, and the index of each outcome's. It is 0 for one that is ruled out."""
    model = world.model
    events = model.events
    numbers: dict[Labels, int] = {NO_LABELS: 1}
    label = np.ones(len(model.event), np.int32)

    met = model.reachable_outcomes
    if events.unknown is not None:
        met = met & ~events.unknown[model.event]
    outcomes = np.flatnonzero(met)
    choices = model.mdp.outcome_choices()[outcomes]
    successors = model.mdp.successor[outcomes]
    columns = (
        outcomes,
        own[model.mdp.choice_states()[choices]],
        model.action[choices],
        own[successors],
        model.event[outcomes],
        np.isin(successors, list(world.cut)),
    )
    for at, state, action, after, event, is_cut in zip(*(c.tolist() for c in columns), strict=True):
        if state == NOWHERE:  # Only a step that is ruled out leads here.
            continue
        # The real shield raises on arriving here, unless the task or the clock ends the episode.
        if table.lacks(state):
            label[at] = 0
            continue
        reported = events.labels(event) if world.labelled else None
        ended = None if is_cut else bool(events.ended[event])
        try:
            letter, outcome = labels.labelled((state, action), after, reported, ended)
        except InputError:  # The real shield raises here too, since it cannot tell the labels.
            outcome = None
        if outcome is None:
            label[at] = 0
        else:
            label[at] = numbers.setdefault(letter, len(numbers) + 1)
    return (NO_LABELS, *numbers), label


def _with_unknown(world: KnownWorld, ruled_out: Mask) -> KnownWorld:
    """Return `world` in which the events that are `ruled_out` are unknown. See `Events`."""
    model = world.model
    mdp = model.mdp
    events = model.events
    unknown = ruled_out
    if events.unknown is not None:
        unknown = unknown | events.unknown
    reward = np.where(ruled_out, 0.0, events.reward)
    events = events._replace(reward=reward, ended=events.ended | ruled_out, unknown=unknown)
    state = mdp.choice_states()[mdp.outcome_choices()]
    mdp = mdp._replace(successor=np.where(ruled_out[model.event], state, mdp.successor))
    # As a set, if only of one world, it is refused by whatever cannot allow for the unknown.
    sets = model.uncertainty or model.extremes
    return replace(world, model=replace(model, mdp=mdp, events=events, uncertainty=sets))
