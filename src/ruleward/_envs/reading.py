"""The model of a labelled world, where one can be trusted."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ruleward._envs.adapting import (
    Env,
    Wrapper,
    behaves_as,
    innermost,
    is_bookkeeping,
    is_recorder,
    wrappers_of,
)
from ruleward._envs.annotating import Payments, Survey, with_labels, with_payments
from ruleward._envs.borrowing import borrowed
from ruleward._envs.keyed import KeyedAdapter
from ruleward._envs.labelled import Labelled
from ruleward._envs.probing import Probe, Seen
from ruleward._envs.tables import check_table, table_model
from ruleward._errors import NotExactError, RulewardError
from ruleward._logic.labels import NO_LABELS, Labels, check_known
from ruleward._machines.objective import Objective, call_reward
from ruleward._model.env import ModelEnv
from ruleward._model.model import Model

_STEPS_FOR_FUNCTIONS = 1500
_IMPURE = "a label or reward function depends on more than its arguments"


class KnownWorld(NamedTuple):
    """A model with its labels, and the way between its states and the world's observations.

    `holders` names the attributes in which the world keeps its state.
    """

    model: Model
    observe: Callable[[int], Any]
    locate: Callable[[Any], int]
    payments: Payments
    holders: Sequence[str] = ("s",)


def labelling_of(env: Env) -> Labelled | None:
    """Return the wrapper whose label function has the last word, if there is one."""
    return next((w for w in wrappers_of(env) if isinstance(w, Labelled) and w._arity), None)


def changes_nothing(wrapper: Wrapper) -> bool:
    """Return whether a wrapper is known to leave observations, actions and rewards alone."""
    return is_bookkeeping(wrapper) or is_recorder(wrapper) or behaves_as(wrapper, Labelled)


def unknown_wrapper(wrapper: Wrapper) -> NotExactError:
    """Return the refusal to reason past a wrapper."""
    return NotExactError(
        f"the wrapper {type(wrapper).__name__} may change what happens in ways that the world's "
        "model does not show"
    )


def read_world(env: Env, objective: Objective, *, checked: bool = True) -> KnownWorld:
    """Return the model of a world that has no task yet, or raise `NotExactError` with the reason.

    The payments are those of the reward functions of `objective`.
    """
    for wrapper in wrappers_of(env):
        if not changes_nothing(wrapper):
            raise unknown_wrapper(wrapper)
    world, labelled = innermost(env), labelling_of(env)
    try:
        known = bare = _bare(world, checked)
        if labelled is not None or objective.reward_functions:
            known = _annotated(bare, labelled, objective, Survey(bare.observe))
            if checked:
                with borrowed(steppable := below_recorders(env)):
                    _check(steppable, bare, known, labelled, objective)
    except RulewardError:
        raise
    except Exception as error:  # The learners can still step; they meet the error if it is real.
        raise NotExactError(f"tabulating the world and its functions raised {error!r}") from error
    return known


def below_recorders(env: Env) -> Env:
    """Return the outermost layer that can be stepped without any record being made of it."""
    return [env, *(each.env for each in wrappers_of(env) if is_recorder(each))][-1]


def _bare(world: Env, checked: bool) -> KnownWorld:
    if isinstance(world, ModelEnv):
        if not behaves_as(world, ModelEnv):
            name = type(world).__name__
            raise NotExactError(f"{name} overrides step or reset, so its model may not hold")
        return KnownWorld(world._model, world._observe, world._locate, {})
    if isinstance(world, KeyedAdapter):
        raise NotExactError("a KeyedEnv can only be stepped")
    model = table_model(world)
    return KnownWorld(model, int, int, {}, check_table(world, model) if checked else ())


def reports_unknown_labels(env: Env) -> bool:
    """Return whether the labels, if any, come from a world whose model does not hold them."""
    return labelling_of(env) is None and not isinstance(innermost(env), ModelEnv)


def _annotated(
    bare: KnownWorld, labelled: Labelled | None, objective: Objective, survey: Survey
) -> KnownWorld:
    model = bare.model if labelled is None else with_labels(bare.model, labelled, survey)
    if not objective.reward_functions:
        return bare._replace(model=model)
    model, payments = with_payments(model, objective, survey)
    return bare._replace(model=model, payments=payments)


def _check(
    env: Env, bare: KnownWorld, known: KnownWorld, labelled: Labelled | None, objective: Objective
) -> None:
    """Tabulate again, backwards and with the world in each state; then take real steps."""
    world = innermost(env)
    survey = Survey(
        bare.observe, lambda state: vars(world).update(dict.fromkeys(bare.holders, state)), -1
    )
    if not _same(known, _annotated(bare, labelled, objective, survey)):
        raise NotExactError(_IMPURE)
    events, asked = known.model._events, objective.functions_paying

    def expected(event: int) -> Seen:
        labels = events.labels(event)
        return labels, tuple(float(known.payments[f][event]) for f in asked(labels))

    def observed(obs: Any, action: int, next_obs: Any, reward: float, info: dict[str, Any]) -> Seen:
        own = info["labels"] if isinstance(world, ModelEnv) else NO_LABELS
        labels = labelled._labels(obs, action, next_obs, reward) if labelled else own
        return labels, tuple(call_reward(f, obs, action, next_obs) for f in asked(labels))

    try:
        Probe(env, known.model, known.locate, expected, observed).walk(_STEPS_FOR_FUNCTIONS)
    except NotExactError as error:
        raise NotExactError(f"{_IMPURE}: {error}") from None


def _same(one: KnownWorld, other: KnownWorld) -> bool:
    a, b = one.model, other.model
    return (
        (a._events.label_sets, a._starts.labels) == (b._events.label_sets, b._starts.labels)
        and np.array_equal(a._outcomes.event, b._outcomes.event)
        and np.array_equal(a._events.label, b._events.label)
        and all(np.array_equal(paid, other.payments[f]) for f, paid in one.payments.items())
    )


def check_propositions(env: Env, named: Mapping[str, Labels]) -> None:
    """Refuse any subject in `named` that uses a name which the world is known never to report."""
    wanted = NO_LABELS.union(*named.values())
    known = known_propositions(env, wanted)
    for subject, names in named.items() if known is not None else ():
        check_known(names, known or NO_LABELS, subject)


def known_propositions(env: Env, wanted: Labels) -> Labels | None:
    """Return the names that may be used, or None if there is no telling."""
    lists = [w._declared for w in wrappers_of(env) if isinstance(w, Labelled)]
    declared = [names for names in lists if names is not None]
    labelled, world = labelling_of(env), innermost(env)
    if labelled is None:
        own = [world.propositions] if isinstance(world, ModelEnv) else []
        return NO_LABELS.union(*own, *declared) if own or declared else None
    known = NO_LABELS.union(*declared)
    if wanted <= known:
        return known
    with suppress(NotExactError):
        for checked in (False, True):  # Only a refusal needs the model to be trustworthy.
            reported = read_world(labelled, Objective(), checked=checked).model._events.label_sets
            if wanted <= known.union(*reported):
                break
        return known.union(*reported)
    return known if declared else None
