"""Taking a shield off its world."""

from dataclasses import replace

import numpy as np

from ruleward._arrays import Array, Indices, indices
from ruleward._envs.layout import is_numeric
from ruleward._envs.shielding import Shielding
from ruleward._envs.standalone.fixed_shield import FixedShield
from ruleward._envs.standalone.saved_model import UNLABELLED, SavedModel, numbers_in
from ruleward._envs.standalone.shield_file import Parts, as_arrays, parts_from
from ruleward._envs.tracker import Tracker
from ruleward._errors import InputError
from ruleward._extract.gym.adapting import innermost, time_limit
from ruleward._extract.gym.labelled import labeller_of
from ruleward._extract.gym.parts import Space
from ruleward._extract.sources.kinds import own_propositions
from ruleward._extract.sources.model_source import ModelSource
from ruleward._mdp.sparse import LabelledMDP
from ruleward._spec.logic.comparisons import comparisons_among
from ruleward._spec.logic.labels import NO_STEP_YET, Labels, unknown


def detached(env: Shielding, tracker: Tracker) -> Parts:
    """Return the shield of `env`, round the wrapper with `tracker`, as its file would give it."""
    layout = tracker.layout
    try:
        model = _saved_model(env, layout.world_space)
        parts = Parts(model, env.shield_table, layout.obs_type, time_limit(env), env.risk)
        arrays = as_arrays(parts)
    except InputError as reason:
        raise InputError(f"This shield cannot stand alone: {reason}.") from None
    return parts_from(arrays)


def _saved_model(env: Shielding, space: Space) -> SavedModel:
    table = env.shield_table
    source = env.source
    if isinstance(env, FixedShield):
        raise InputError("it was wrapped round this world. Use the shield that did so")
    if table.spec.forever:
        raise InputError(
            "its task never ends. Save a shield that was made with the rules alone, or with a "
            "task that ends"
        )
    if not is_numeric(space):
        raise InputError(f"its observations are not all numbers, but {space!s:.80}")
    if source.shown is not None:
        raise InputError(
            "it needs the world's inner state, since several states share an observation. Put "
            "what tells them apart into the observation"
        )
    names = replace(table.spec, cost=None).propositions
    model = _with_only(names, table.world.model)
    relabelled = labeller_of(env) is not None and bool(own_propositions(innermost(env)))
    return SavedModel(
        replace(table.world, model=model),
        space,
        source.actions,
        _observations(source, space),
        _state_labels(model),
        names,
        relabelled,
    )


def _observations(source: ModelSource, space: Space) -> Array:
    states = range(source.world.model.n_states)
    rows = [numbers_in(space, source.observe(state)) for state in states]
    array = np.array(rows)
    if array.dtype == np.bool_:
        array = array.astype(np.uint8)
    if array.dtype.kind not in "iuf" or list(map(tuple, array.tolist())) != rows:
        raise InputError("its observations hold numbers that no one type can hold exactly")
    acting = array[source.world.acting]
    if len(np.unique(acting, axis=0)) < len(acting):
        raise InputError("several states share an observation, in the types of its space")
    return array


def _with_only(names: Labels, model: LabelledMDP) -> LabelledMDP:
    """Return `model` without the labels that neither the task nor a rule reads."""
    kept = names.union([NO_STEP_YET], map(unknown, comparisons_among(names)))
    events = model.events
    events = events._replace(label_sets=tuple(each & kept for each in events.label_sets))
    starts = model.starts
    if starts.labels is not None:
        starts = starts._replace(labels=tuple(each & kept for each in starts.labels))
    return replace(model, events=events, starts=starts)


def _state_labels(model: LabelledMDP) -> Indices:
    """Return each state's label set, for steps that were never seen, if labels belong to states."""
    found = np.full(model.n_states, UNLABELLED, np.int32)
    events = model.events
    if not model.has_unknowns or model.starts.labels is None:
        return found
    if any(NO_STEP_YET in labels for labels in model.starts.labels):
        return found
    seen = model.reachable_outcomes
    if events.unknown is not None:
        seen = seen & ~events.unknown[model.event]
    first_alike = indices([events.label_sets.index(each) for each in events.label_sets])
    label = first_alike[events.label[model.event[seen]]]
    state = model.mdp.successor[seen]
    found[state] = label
    if (found[state] != label).any():  # They belong to steps after all.
        found[:] = UNLABELLED
    return found
