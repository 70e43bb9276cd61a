"""Reading the model of a labelled world from its code, where one can be trusted."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

import numpy as np

from ruleward._arrays import Indices
from ruleward._errors import NotExactError, RulewardError
from ruleward._extract.checks.comparison import MismatchError
from ruleward._extract.checks.masks import MaskMismatchError, MaskTable
from ruleward._extract.checks.passed import SPOT_CHECK
from ruleward._extract.checks.replay import Offered, Replay, Tracked
from ruleward._extract.checks.tabulation import Order, first_difference, tabulated, with_truths
from ruleward._extract.checks.trials import may_step_freely, under_shield
from ruleward._extract.gym.adapting import (
    Env,
    Masks,
    foreign_masks,
    innermost,
    masks_of,
    modelled_in,
    outside_model,
    unknown_wrapper,
    wrappers_of,
)
from ruleward._extract.gym.compared import Compared, Comparer, compared_in
from ruleward._extract.gym.costs import cost_of
from ruleward._extract.gym.labelled import Labelled, Labeller, changes_nothing, labeller_of
from ruleward._extract.gym.skipped_steps import refuse_if_found_skipping
from ruleward._extract.known_world import KnownWorld
from ruleward._extract.objects.borrowing import restoring, restoring_code
from ruleward._extract.objects.randomness import run_watched
from ruleward._extract.sources.kinds import own_propositions, untested_source
from ruleward._extract.sources.model_source import ModelSource
from ruleward._mdp.model_env import reward_unused
from ruleward._mdp.sparse import Starts
from ruleward._ours import is_ours
from ruleward._spec.logic.comparisons import comparisons_among
from ruleward._spec.logic.labels import NO_LABELS, NO_STEP_YET, Labels, check_known
from ruleward._spec.logic.misreading import respelt
from ruleward._spec.memories.specification import Specification

Given = TypeVar("Given")

_WANDERED = 1000
_LINGERED = 1000
_IMPURE = (
    "a label, reward or cost function depends on more than its arguments: {}. Put whatever else it "
    "reads into the observation"
)


class UnexplorableError(NotExactError):
    """A reason for having no model that exploring the world would not remove."""


def read_source(
    env: Env, spec: Specification, masks: Masks | None, *, checked: bool = True
) -> ModelSource:
    """Return the model of a world, or raise `NotExactError` with the reason.

    Args:
        env: The world with its labels, and no task or rules yet.
        spec: Its reward functions are tabulated.
        masks: The ``action_masks`` that says which actions the world has, if any.
        checked: Whether to test the tables against the code. Only `replay_world` is left to do.
    """
    for wrapper in outside_model(env):
        if not changes_nothing(wrapper):
            raise unknown_wrapper(wrapper)
    labeller = _outer_labeller(env)
    assumed = _assumptions(env, spec)
    with _users_errors():
        bare = untested_source(env, masks, rewards=bool(spec.world_reward))
        if not checked:
            return _tabulate(env, bare, spec)
        bare = bare.tested(masks)
        source = _tabulate(env, bare, spec)
        if assumed:
            _tabulate_again(env, bare, source, spec)
    if foreign_masks(masks, innermost(env)) is not None:
        assumed.append("action_masks() depends on the world's state alone, as it did when tried.")
    source = replace(source, assumes=(*source.assumes, *assumed))
    if source.shows_state and (assumed or labeller or _outer_compared(env)):
        source = replace(source, untabulated=bare.world)
    return source.simplified()


def extended_world(
    env: Env, source: ModelSource, spec: Specification, masks: Masks | None, states: Indices
) -> KnownWorld:
    """Return the `untabulated` model with masks, labels and payments on all that `states` reach.

    The other arguments are those with which `read_source` gave the `source`.
    """
    assert source.untabulated is not None
    starts = Starts(states, np.full(len(states), 1 / len(states)), None)
    bare = replace(source, world=source.untabulated)
    bare = bare.with_model(replace(bare.world.model, starts=starts))
    masks = foreign_masks(masks, bare.env)
    with _users_errors():
        if masks is not None:
            table = MaskTable(bare, masks)
            with restoring(bare.env):
                bare.env.reset()
                table.read_everywhere()
            bare = bare.with_model(table.model())
        extended = _tabulate(env, bare, spec)
        if _assumptions(env, spec):
            _tabulate_again(env, bare, extended, spec)
    return extended.world


def _tabulate(env: Env, bare: ModelSource, spec: Specification) -> ModelSource:
    labeller = _outer_labeller(env)
    compared = _outer_compared(env)
    functions = [*_variable_functions(env), *spec.user_functions]
    if not bare.shows_state and _assumptions(env, spec):
        # The observation does not tell the state, so functions may read it from the environment.
        with restoring(env, *functions):
            return tabulated(bare, labeller, compared, spec, Order(1, bare.place))
    with restoring_code(labeller and labeller.function, *functions):
        return tabulated(bare, labeller, compared, spec, Order())


def with_unseen_truths(env: Env, source: ModelSource, comparer: Comparer) -> KnownWorld:
    """Return the model of `env` with the labels of comparisons that real steps do not work out."""

    def table(order: Order) -> ModelSource:
        # The mark keeps whatever did not read the start from reading it now.
        return replace(source, world=with_truths(source, comparer, frozenset([NO_STEP_YET]), order))

    if not comparer.functions:
        return table(Order()).world
    with _users_errors():
        with restoring(env, *comparer.functions):
            known = table(Order(1, source.place))
        with restoring(env, *comparer.functions):
            again, draws = run_watched(lambda: table(Order(-1, source.place)))
    if draws or first_difference(known, again) is not None:
        raise NotExactError("A function in `variables` depends on more than the observation.")
    return known.world


def _outer_compared(env: Env) -> list[Compared]:
    """Return the wrappers whose comparisons count, and have not been explored with the world."""
    outside = list(outside_model(env))
    return [each for each in compared_in(env) if each in outside]


def _variable_functions(env: Env) -> list[object]:
    return [function for each in _outer_compared(env) for function in each.comparer.functions]


def _outer_labeller(env: Env) -> Labeller | None:
    """Return the label function that counts, unless it has been explored with the world."""
    labeller = labeller_of(env)
    modelled = modelled_in(env)
    if modelled and labeller is labeller_of(modelled):
        return None
    return labeller


def replay_world(
    env: Env,
    source: ModelSource,
    offered: Offered,
    tracker: Tracked | None,
    *,
    briefly: bool = False,
) -> None:
    """Compare exploring episodes of the whole environment with its model. See `Replay`.

    One that has passed before, and has not changed, need only be compared `briefly`.
    """
    spec = tracker.spec if tracker else Specification(cost=cost_of(env))
    with _users_errors(), restoring(env) as real:
        comparison = source.comparison(rewards=bool(spec.world_reward), paying=spec)
        replay = Replay(real, comparison, offered, tracker)
        try:
            if briefly:
                replay.wander(SPOT_CHECK)
            else:
                replay.wander(_WANDERED)
                replay.linger(_LINGERED)
        except MaskMismatchError as error:
            raise NotExactError(str(error)) from None
        except MismatchError as error:
            if _assumptions(env, spec):
                raise NotExactError(_IMPURE.format(error)) from None
            raise NotExactError(str(error)) from None


@contextmanager
def _users_errors() -> Iterator[None]:
    """Turn an error in users' code into a refusal. Learners step, and meet it if it is real."""
    try:
        yield
    except RulewardError:
        raise
    except Exception as error:
        fault = f"tabulating the world and its functions raised {error!r}"
        raise UnexplorableError(fault) from error


def _assumptions(env: Env, spec: Specification) -> list[str]:
    labeller = _outer_labeller(env)
    subjects = {
        "The label function": labeller and not is_ours(labeller.function),
        "Each function in `variables`": _variable_functions(env),
        "Each reward function": spec.reward_functions,
        "The cost function": spec.cost and spec.cost.function,
    }
    claim = (
        "depends on its arguments alone, as it did on every step twice and in replayed episodes."
    )
    return [f"{subject} {claim}" for subject, present in subjects.items() if present]


def _tabulate_again(env: Env, bare: ModelSource, known: ModelSource, spec: Specification) -> None:
    """Require the same tables backwards, with the real world put into each state, and no draws."""
    order = Order(-1, bare.place)
    labeller = _outer_labeller(env)
    compared = _outer_compared(env)
    with restoring(env, *spec.user_functions):
        again, draws = run_watched(lambda: tabulated(bare, labeller, compared, spec, order))
    if draws:
        # A label function's draws can be explored, and a reward or cost function's cannot.
        kind = NotExactError if labeller or _variable_functions(env) else UnexplorableError
        raise kind(_IMPURE.format("it draws random numbers"))
    where = first_difference(known, again)
    if where is not None:
        raise NotExactError(_IMPURE.format(f"it gave two different answers for {where}"))


def spelt_for(env: Env, given: Given) -> Given | str:
    """Return a task or a rule, with any operators in its text parted from the world's labels."""
    if isinstance(given, str):
        return respelt(given, partial(known_propositions, env))
    return given


def check_propositions(env: Env, named: Mapping[str, Labels]) -> None:
    """Refuse any subject in `named` that uses a name which the world is known never to report."""
    if any(named.values()):
        refuse_if_found_skipping(env)  # Skipped steps may be the ones that report a name.
    wanted = NO_LABELS.union(*named.values())
    known = known_propositions(env, wanted.difference(comparisons_among(wanted)))
    if known is None:
        return
    for subject, names in named.items():
        check_known(names, known, subject)


def known_propositions(env: Env, wanted: Labels) -> Labels | None:
    """Return the names that may be used, or None if there is no telling.

    It looks no further once it has found all those `wanted`.
    """
    layers = [each for each in wrappers_of(env) if isinstance(each, Labelled)]
    declared = [each.declared_labels for each in layers if each.declared_labels is not None]
    if _outer_labeller(env) is None:
        own = own_propositions(env)
        if own is not None:
            declared.append(own)
        return NO_LABELS.union(*declared) if declared else None
    labelled = next(each for each in layers if each.labeller)
    known = NO_LABELS.union(*declared)
    if wanted <= known:
        return known
    with suppress(NotExactError), reward_unused():
        unpaid = Specification(world_reward=0.0)
        masks = masks_of(labelled)
        model = read_source(labelled, unpaid, masks, checked=False).world.model
        reported = known.union(*model.events.label_sets)
        if not wanted <= reported:
            # Only a refusal needs the model to be trustworthy.
            with under_shield(any(hasattr(each, "shield_table") for each in wrappers_of(env))):
                checked = read_source(labelled, unpaid, masks)
                if may_step_freely():
                    replay_world(labelled, checked, MaskTable(checked, masks).read, None)
        return reported
    return known if declared else None
