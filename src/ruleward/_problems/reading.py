"""Reading a Problem from a stack of Gymnasium wrappers, so that none of them is ever skipped."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from ruleward._checks.known_world import KnownWorld
from ruleward._checks.shielded_replay import replay_shielded
from ruleward._checks.trials import may_step_freely, under_shield
from ruleward._checks.world import UnexplorableError, read_world, replay_world, unknown_wrapper
from ruleward._envs.adapting import (
    Env,
    as_env,
    foreign_masks,
    innermost,
    is_our_layer,
    masks_of,
    modelled_in,
    time_limit,
    wrappers_of,
)
from ruleward._envs.costs import cost_of
from ruleward._envs.labelled import changes_nothing, labeller_of
from ruleward._envs.steering import Steering
from ruleward._errors import NotExactError
from ruleward._mdp.env import ModelEnv
from ruleward._memories.memory import Memory
from ruleward._memories.objective import Objective
from ruleward._ours import is_ours
from ruleward._problems.problem import Problem
from ruleward._problems.products import Products
from ruleward._problems.steered import steered
from ruleward._wrappers.shielding import Shielding, broken_promise
from ruleward._wrappers.tracking import Tracking

_UNREAD = NotExactError("it was not asked for")


def read_problem(env: object, *, model: bool = True) -> Problem:
    """Return the Problem of an environment. Each public call does this once.

    Args:
        env: Any kind of world, in any wrappers. A Problem is returned as it is, so that one of
            our public functions can call another without reading twice.
        model: Whether to make the world's model and check it, which calls users' code.
    """
    if isinstance(env, Problem):
        return env
    problem = _read_wrappers(as_env(env))
    return with_model(problem) if model else problem


def with_model(problem: Problem) -> Problem:
    """Return `problem` with its model, or with the reason why it has none."""
    if problem.model is not _UNREAD:
        return problem
    try:
        with under_shield(problem.shield is not None):
            model = _read_model(problem)
    except NotExactError as refusal:
        return replace(problem, model=_with_advice(problem, refusal))
    # Exploring a changed world again may find another time limit.
    problem = replace(problem, model=model, time_limit=time_limit(problem.env))
    _check_shield(problem)
    return replayed(problem)


def replayed(problem: Problem) -> Problem:
    """Return `problem`, without its model if real episodes differ from that."""
    if is_wholly_ours(problem):
        return problem
    try:
        if problem.shield and problem.tracker:
            replay_shielded(problem.env, problem.world, problem.offered_now, problem.tracker)
        elif may_step_freely():
            replay_world(problem.env, problem.world, problem.offered_now, problem.tracker)
    except NotExactError as refusal:
        return replace(problem, model=_with_advice(problem, refusal))
    return problem


def _with_advice(problem: Problem, refusal: NotExactError) -> NotExactError:
    """Return `refusal`, which suggests exploring the world if that could give a model."""
    world = _inside(problem.env, Tracking)
    if (
        isinstance(refusal, UnexplorableError)
        or problem.unknown_wrappers  # They are outside what would be explored.
        or modelled_in(world)
        or not isinstance(world.action_space, spaces.Discrete)
        or _looks_continuous(world.observation_space)
    ):
        return refusal
    return NotExactError(
        f"{refusal}. If it has finitely many states, make a model from its code with explore=True "
        "(in an experiment file, explore = true under [world])"
    )


def _looks_continuous(space: spaces.Space[Any]) -> bool:
    """Return whether a space holds measurements. Floats between whole bounds often encode cells."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.values() if isinstance(space, spaces.Dict) else space.spaces
        return any(map(_looks_continuous, parts))
    if not isinstance(space, spaces.Box) or space.low.dtype.kind != "f":
        return False
    bounds = np.array([space.low, space.high])
    return not (space.is_bounded() and np.array_equal(bounds, bounds.round()))


def without_model(problem: Problem) -> Problem:
    """Return `problem` for real steps alone."""
    return replace(problem, model=_UNREAD)


def is_wholly_ours(problem: Problem) -> bool:
    """Return whether a model of this environment would owe nothing to users' code."""
    labeller, masker = labeller_of(problem.env), masks_of(_inside(problem.env, Shielding))
    if isinstance(owner := getattr(masker, "__self__", None), Tracking):
        masker = owner.world_masks
    foreign = (
        labeller and not is_ours(labeller.function),
        problem.objective.user_functions,
        foreign_masks(masker, innermost(problem.env)),
    )
    built_in = isinstance(innermost(problem.env), ModelEnv) and not modelled_in(problem.env)
    return built_in and not any(foreign) and not _is_masked_outside_shield(problem)


def shielded(problem: Problem, shield: Shielding) -> Problem:
    """Return the Problem of a shield that has just been made from `problem`."""
    outer, plain = _read_wrappers(shield), problem.products
    if outer.objective.hidden:
        return replace(outer, model=Products(plain.world, outer.objective, outer.shield))
    if outer.objective.budget is None:
        return replace(outer, model=plain)
    return replace(outer, model=Products(plain.world, outer.objective, outer.shield, plain))


def with_unseen(problem: Problem, memories: Sequence[Memory]) -> Problem:
    """Return `problem` with more memories, which the agent is not shown. It is only for tables."""
    objective = problem.objective.adding(*memories)
    _check_labelled(problem.world, objective)
    products = Products(problem.world, objective, problem.shield)
    return replace(problem, objective=objective, model=products)


def _read_wrappers(env: Env) -> Problem:
    wrappers = list(wrappers_of(env))
    tracking = [each for each in wrappers if isinstance(each, Tracking)]
    tracker = tracking[0].memory_tracker if tracking else None
    unknown = [
        each
        for each in (wrappers[: wrappers.index(tracking[-1]) + 1] if tracking else ())
        if not changes_nothing(each) and not is_our_layer(each)
    ]
    if tracker and tracker.inner is not (tracking[1].memory_tracker if tracking[1:] else None):
        unknown.append(tracking[0])  # It does not follow the task that is inside it now.
    shield = next((each for each in wrappers if isinstance(each, Shielding)), None)
    if shield and shield.own_tracker:
        tracker = shield.own_tracker
    return Problem(
        env,
        tracker.objective if tracker else Objective(cost=cost_of(env)),
        time_limit(env),
        shield.shield_table if shield else None,
        tracker,
        masks_of(env),
        tuple(unknown),
        _UNREAD,
    )


def _read_model(problem: Problem) -> Products:
    for wrapper in problem.unknown_wrappers:
        raise unknown_wrapper(wrapper)
    labelled, unshielded = (_inside(problem.env, kind) for kind in (Tracking, Shielding))
    if isinstance(labelled, Steering):
        masks = masks_of(labelled.env if labelled.branching > 1 else unshielded)
        world = steered(read_world(labelled.env, problem.objective, masks), labelled.branching)
    else:
        world = read_world(labelled, problem.objective, masks_of(unshielded))
    _check_labelled(world, problem.objective)
    return Products(world, problem.objective, problem.shield)


def _check_labelled(world: KnownWorld, objective: Objective) -> None:
    if objective.propositions and not world.labelled:
        lack = "it reports" if world.is_explored else "its table P holds"
        raise UnexplorableError(f"{lack} no labels, so it needs a label_fn")


def _inside(env: Env, kind: type) -> Env:
    """Return what is inside all the wrappers of one kind."""
    return [env, *(each.env for each in wrappers_of(env) if isinstance(each, kind))][-1]


def _is_masked_outside_shield(problem: Problem) -> bool:
    owner = getattr(problem.action_masks, "__self__", None)
    return problem.shield is not None and not isinstance(owner, Shielding)


def _check_shield(problem: Problem) -> None:
    """Refuse a shield whose world has changed. Compiled loops take no real step for it to watch."""
    if (shield := problem.shield) is None:
        return
    if not shield.world.same_risks(problem.world):
        raise broken_promise("the world's transitions or labels are not those that were shielded")
    if shield.time_limit and (problem.time_limit or shield.time_limit + 1) > shield.time_limit:
        raise broken_promise(f"it counts on a time limit of {shield.time_limit:,} steps")
