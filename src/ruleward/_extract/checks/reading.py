"""Reading the model of a labelled world from its code, where one can be trusted."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from ruleward._arrays import Indices
from ruleward._envs.tracker import Tracker
from ruleward._errors import NotExactError, RulewardError
from ruleward._extract.checks.comparison import Comparison, MismatchError
from ruleward._extract.checks.masks import MaskMismatchError, MaskTable
from ruleward._extract.checks.randomness import run_watched
from ruleward._extract.checks.replay import Offered, Replay
from ruleward._extract.checks.snapshot import restoring, restoring_code
from ruleward._extract.checks.table_check import check_table, read_table
from ruleward._extract.checks.tabulation import Order, first_difference, tabulated
from ruleward._extract.checks.trials import may_step_freely, under_shield
from ruleward._extract.gym.adapting import (
    Env,
    Masks,
    Wrapper,
    behaves_as,
    foreign_masks,
    innermost,
    is_our_layer,
    masks_of,
    modelled_in,
    outside_model,
    wrappers_of,
)
from ruleward._extract.gym.costs import cost_of
from ruleward._extract.gym.keyed import KeyedAdapter
from ruleward._extract.gym.labelled import Labelled, Labeller, changes_nothing, labeller_of
from ruleward._extract.gym.skipped_steps import refuse_if_found_skipping
from ruleward._extract.source import KnownWorld
from ruleward._mdp.model_env import ModelEnv
from ruleward._mdp.sparse import Starts
from ruleward._ours import is_ours
from ruleward._spec.logic.labels import NO_LABELS, Labels, check_known
from ruleward._spec.logic.misreading import respelt
from ruleward._spec.memories.specification import Specification

Given = TypeVar("Given")

_WANDERED, _LINGERED = 1000, 1000
_IMPURE = (
    "a label, reward or cost function depends on more than its arguments: {}. Put whatever else it "
    "reads into the observation"
)


class UnexplorableError(NotExactError):
    """A reason for having no model that exploring the world would not remove."""


def unknown_wrapper(wrapper: Wrapper) -> NotExactError:
    """Return the refusal to reason past a wrapper."""
    return NotExactError(
        f"the wrapper {type(wrapper).__name__} may change what happens in ways that the world's "
        "model does not show"
    )


def read_world(
    env: Env, spec: Specification, masks: Masks | None, *, checked: bool = True
) -> KnownWorld:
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
    with _users_errors():
        modelled, labeller = modelled_in(env), _outer_labeller(env)
        if modelled:
            bare = _explored(modelled, masks, rewards=bool(spec.world_reward))
        else:
            bare = _bare(innermost(env), masks, checked)
        assumed = _assumptions(labeller, spec)
        if modelled and assumed:  # Such functions may read the state from the environment.
            with restoring(env, *spec.user_functions):
                known = tabulated(bare, labeller, spec, Order(1, partial(bare.place, env)))
        else:
            with restoring_code(labeller and labeller.function, *spec.user_functions):
                known = tabulated(bare, labeller, spec, Order())
        if not checked:
            return known
        if assumed:
            _tabulate_again(env, bare, known, spec)
    if foreign_masks(masks, innermost(env)) is not None:
        assumed.append("action_masks() depends on the world's state alone, as it did when tried.")
    known = replace(known, assumes=(*known.assumes, *assumed))
    if not modelled and (assumed or labeller):
        known = replace(known, extend=partial(_extended, env, bare, spec, masks))
    return modelled.simplified(known) if modelled else known


def _extended(
    env: Env, bare: KnownWorld, spec: Specification, masks: Masks | None, states: Indices
) -> KnownWorld:
    """Return the `bare` world with its masks, labels and payments on all that `states` reach."""
    starts = Starts(states, np.full(len(states), 1 / len(states)), None)
    world, labeller = innermost(env), _outer_labeller(env)
    moved = replace(bare, model=replace(bare.model, starts=starts))
    table = MaskTable(moved, foreign_masks(masks, world))
    with _users_errors():
        if foreign_masks(masks, world) is not None:
            with restoring(world):
                world.reset()
                table.read_everywhere(partial(bare.place, world))
        bare = replace(bare, model=table.model())
        with restoring_code(labeller and labeller.function, *spec.user_functions):
            known = tabulated(bare, labeller, spec, Order())
        if _assumptions(labeller, spec):
            _tabulate_again(env, bare, known, spec)
    return known


def _outer_labeller(env: Env) -> Labeller | None:
    """Return the label function that counts, unless it has been explored with the world."""
    labeller, modelled = labeller_of(env), modelled_in(env)
    return None if modelled and labeller is labeller_of(modelled) else labeller


def _explored(modelled: Any, masks: Masks | None, *, rewards: bool) -> KnownWorld:
    if not is_our_layer(modelled):
        raise unknown_wrapper(modelled)
    known: KnownWorld = modelled.known_world(rewards=rewards)
    if masks == masks_of(modelled):
        return known
    table = MaskTable(known, masks)
    with restoring(modelled):
        table.read_everywhere(partial(known.place, modelled))
    return replace(known, model=table.model())


def replay_world(env: Env, world: KnownWorld, offered: Offered, tracker: Tracker | None) -> None:
    """Compare exploring episodes of the whole environment with its model. See `Replay`."""
    spec = tracker.spec if tracker else Specification(cost=cost_of(env))
    with _users_errors(), restoring(env) as real:
        comparison = Comparison(world, rewards=bool(spec.world_reward), paying=spec)
        replay = Replay(real, comparison, offered, tracker)
        try:
            replay.wander(_WANDERED)
            replay.linger(_LINGERED)
        except MaskMismatchError as error:
            raise NotExactError(str(error)) from None
        except MismatchError as error:
            blamed = _assumptions(_outer_labeller(env), spec)
            raise NotExactError(_IMPURE.format(error) if blamed else str(error)) from None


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


def _bare(world: Env, masks: Masks | None, checked: bool) -> KnownWorld:
    """Return the model of a world in no wrapper."""
    if isinstance(world, KeyedAdapter):
        raise NotExactError("a KeyedEnv has no table")
    if not isinstance(world, ModelEnv):
        known = read_table(world, masked=masks is not None)
        return check_table(world, known, masks) if checked else known
    if not behaves_as(world, ModelEnv):
        raise NotExactError(
            f"{type(world).__name__} overrides step or reset, so its model may not hold"
        )
    masks = foreign_masks(masks, world)
    table = MaskTable(KnownWorld(world.labelled_mdp), masks)
    if masks is not None and checked:
        with restoring(world):
            world.reset()
            table.read_everywhere(lambda state: setattr(world, "s", state))
    views = world.observation_of, world.state_shown_by
    return KnownWorld(table.model(), *views, built_in=True, labelled=True, state_attributes=["s"])


def _assumptions(labeller: Labeller | None, spec: Specification) -> list[str]:
    subjects = {
        "The label function": labeller and not is_ours(labeller.function),
        "Each reward function": spec.reward_functions,
        "The cost function": spec.cost and spec.cost.function,
    }
    claim = (
        "depends on its arguments alone, as it did on every step twice and in replayed episodes."
    )
    return [f"{subject} {claim}" for subject, present in subjects.items() if present]


def _tabulate_again(env: Env, bare: KnownWorld, known: KnownWorld, spec: Specification) -> None:
    """Require the same tables backwards, with the real world put into each state, and no draws."""
    order = Order(-1, partial(bare.place, innermost(env)))
    with restoring(env, *spec.user_functions):
        again, draws = run_watched(lambda: tabulated(bare, _outer_labeller(env), spec, order))
    if draws:
        # A label function's draws can be explored, and a reward or cost function's cannot.
        kind = NotExactError if _outer_labeller(env) else UnexplorableError
        raise kind(_IMPURE.format("it draws random numbers"))
    if (where := first_difference(known, again)) is not None:
        raise NotExactError(_IMPURE.format(f"it gave two different answers for {where}"))


def spelt_for(env: Env, given: Given) -> Given | str:
    """Return a task or a rule, with any operators in its text parted from the world's labels."""
    return respelt(given, partial(known_propositions, env)) if isinstance(given, str) else given


def check_propositions(env: Env, named: Mapping[str, Labels]) -> None:
    """Refuse any subject in `named` that uses a name which the world is known never to report."""
    if any(named.values()):
        refuse_if_found_skipping(env)  # Skipped steps may be the ones that report a name.
    known = known_propositions(env, NO_LABELS.union(*named.values()))
    for subject, names in named.items() if known is not None else ():
        check_known(names, known or NO_LABELS, subject)


def known_propositions(env: Env, wanted: Labels) -> Labels | None:
    """Return the names that may be used, or None if there is no telling.

    It looks no further once it has found all those `wanted`.
    """
    layers = [each for each in wrappers_of(env) if isinstance(each, Labelled)]
    declared = [each.declared_labels for each in layers if each.declared_labels is not None]
    labelled, world = next((each for each in layers if each.labeller), None), innermost(env)
    if (modelled := modelled_in(env)) and _outer_labeller(env) is None:
        explored = modelled.known_world(rewards=False)
        named = *explored.model.events.label_sets, *(explored.model.starts.labels or ())
        return NO_LABELS.union(*named, *declared) if explored.labelled else None
    if labelled is None:
        own = [world.propositions] if isinstance(world, ModelEnv) else []
        return NO_LABELS.union(*own, *declared) if own or declared else None
    known = NO_LABELS.union(*declared)
    if wanted <= known:
        return known
    with suppress(NotExactError):
        unpaid, masks = Specification(world_reward=0.0), masks_of(labelled)
        model = read_world(labelled, unpaid, masks, checked=False).model
        if not wanted <= (reported := known.union(*model.events.label_sets)):
            # Only a refusal needs the model to be trustworthy.
            with under_shield(any(hasattr(each, "shield_table") for each in wrappers_of(env))):
                checked = read_world(labelled, unpaid, masks)
                if may_step_freely():
                    replay_world(labelled, checked, MaskTable(checked, masks).read, None)
        return reported
    return known if declared else None
