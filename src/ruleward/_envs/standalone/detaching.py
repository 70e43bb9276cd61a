"""Taking a shield off its world."""

from dataclasses import replace

import numpy as np

from ruleward._arrays import Array
from ruleward._envs.layout import is_numeric
from ruleward._envs.shielding import Shielding
from ruleward._envs.standalone.fixed_shield import FixedShield
from ruleward._envs.standalone.saved_model import UNLABELLED, SavedModel, numbers_in
from ruleward._envs.standalone.shield_file import Parts, as_arrays, parts_from
from ruleward._envs.standalone.unseen_steps import ready_for_unseen_steps
from ruleward._envs.tracker import Tracker
from ruleward._errors import InputError
from ruleward._extract.gym.adapting import innermost, time_limit
from ruleward._extract.gym.labelled import labeller_of
from ruleward._extract.gym.parts import Space
from ruleward._extract.sources.model_source import ModelSource
from ruleward._free_memory import within_memory
from ruleward._mdp.model_env import ModelEnv
from ruleward._mdp.sparse import LabelledMDP
from ruleward._spec.logic.comparisons import comparisons_among
from ruleward._spec.logic.labels import NO_STEP_YET, Labels, unknown
from ruleward._spec.machines.signals import without_signals


def detached(env: Shielding, tracker: Tracker) -> Parts:
    """Return the shield of `env`, round the wrapper with `tracker`, as its file would give it."""
    layout = tracker.layout
    table = env.shield_table
    with within_memory("Making the shield stand alone"):
        try:
            model = _saved_model(env, layout.world_space)
            limit = time_limit(env)
            parts = Parts(model, table, layout.obs_type, limit, env.risk, env.risk_by_rule)
            arrays = as_arrays(parts)
        except InputError as reason:
            raise InputError(f"This shield cannot stand alone: {reason}.") from None
        return parts_from(arrays)


def _saved_model(env: Shielding, space: Space) -> SavedModel:
    table = env.shield_table
    source = env.source
    if isinstance(env, FixedShield):
        raise InputError("it was wrapped round this world. Use the shield that did so")
    if table.spec.forever and table.world.model.has_unknowns:
        raise InputError("its task never ends, and its model has outcomes that were never seen")
    if not is_numeric(space):
        raise InputError(f"its observations are not all numbers, but {space!s:.80}")
    if source.shown is not None:
        raise InputError(
            "it needs the world's inner state, since several states share an observation. Put "
            "what tells them apart into the observation"
        )
    names = replace(table.spec, cost=None).propositions
    model = _with_only(names, table.world.model)
    labeller = labeller_of(env)
    state_label = np.full(model.n_states, UNLABELLED, np.int32)
    if model.has_unknowns:
        model, state_label = ready_for_unseen_steps(model, source, labeller, names)
    world = innermost(env)
    has_own_labels = isinstance(world, ModelEnv) and any(world.labelled_mdp.events.label_sets)
    return SavedModel(
        replace(table.world, model=model),
        space,
        source.actions,
        _observations(source, space),
        state_label,
        names,
        relabelled=labeller is not None and has_own_labels,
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
    """Return `model` without the labels that neither the task nor a rule reads. Signals stay."""
    kept = names.union([NO_STEP_YET], map(unknown, comparisons_among(names)))
    events = model.events
    letters = tuple(each - (without_signals(each) - kept) for each in events.label_sets)
    events = events._replace(label_sets=letters)
    starts = model.starts
    if starts.labels is not None:
        starts = starts._replace(labels=tuple(each & kept for each in starts.labels))
    return replace(model, events=events, starts=starts)
