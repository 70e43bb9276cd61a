"""Playing episodes of a policy, on a product's arrays where possible and by stepping otherwise."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ruleward import _arguments
from ruleward._arrays import Floats, Integers, Mask
from ruleward._envs.problem import Problem
from ruleward._envs.reading import known_propositions
from ruleward._envs.stack import Stack
from ruleward._errors import LimitError
from ruleward._evaluate.policies import Actor
from ruleward._interrupts import uninterrupted
from ruleward._jit import kernel
from ruleward._limits import limits
from ruleward._logic.labels import as_labels
from ruleward._model.outcomes import Outcomes
from ruleward._model.product import Product

_STEPS_PER_CALL = 2_000_000


class Sample(NamedTuple):
    """For each episode: its discounted return, whether it succeeded, whether it violated a rule."""

    returns: Floats
    success: Mask
    violated: Mask

    @classmethod
    def empty(cls, episodes: int) -> "Sample":
        """Return room for so many episodes."""
        return cls(np.zeros(episodes), np.zeros(episodes, np.bool_), np.zeros(episodes, np.bool_))


class Moment(NamedTuple):
    """What a reset or a step returned. At reset the action is None."""

    action: Any
    obs: Any
    reward: float
    info: dict[str, Any]


def endless_episode(way_out: str = "Set max_steps") -> LimitError:
    """Return the error for an episode that shows no sign of ending."""
    return limits.error("episode_steps", "An episode does not end", way_out)


def play(
    stack: Stack, actor: Actor, steps: int | None, rng: np.random.Generator, seed: int | None
) -> Iterator[Moment]:
    """Yield the reset and each step of one episode."""
    obs, info = stack.env.reset(seed=seed)
    yield Moment(None, obs, 0.0, info)
    for _ in range(steps or limits.episode_steps):
        action = actor.act(obs, rng)
        obs, reward, terminated, truncated, info = stack.env.step(action)
        yield Moment(action, obs, float(reward), info)
        if terminated or truncated:
            return
    if steps is None:
        raise endless_episode()


def sample(
    stack: Stack, actor: Actor, gamma: float, episodes: int, steps: int | None, seed: object
) -> Sample:
    """Play episodes, the world and the policy each drawing from a generator of its own."""
    root = _arguments.generator(seed)
    seeds = _arguments.draw_seed(root), _arguments.draw_seed(root)
    if actor.safe_to_probe and not stack.needs_real_steps:
        # Stepping is always right, and meets again any error that a real episode would meet.
        with suppress(Exception):
            return _compiled(Problem(stack), actor, gamma, episodes, steps, seeds)
    return _stepped(stack, actor, gamma, episodes, steps, seeds)


def _stepped(
    stack: Stack,
    actor: Actor,
    gamma: float,
    episodes: int,
    steps: int | None,
    seeds: tuple[int, int],
) -> Sample:
    found, rng = Sample.empty(episodes), np.random.default_rng(seeds[1])
    unseen = set(stack.objective.propositions)
    for episode in range(episodes):
        total, weight = 0.0, 1.0
        for time, moment in enumerate(
            play(stack, actor, steps, rng, None if episode else seeds[0])
        ):
            if time:
                total, weight = total + weight * moment.reward, weight * gamma
            found.violated[episode] |= stack.violated()
            if unseen and time and stack.tracker:
                unseen -= as_labels(stack.tracker._last.labels)
        found.returns[episode], found.success[episode] = total, stack.succeeded()
    _warn_of(unseen, stack)
    return found


def _warn_of(unseen: set[str], stack: Stack) -> None:
    """A misspelt name switches a rule off, and without a model nothing else can tell."""
    ruled = unseen & {name for rule in stack.objective.rules for name in rule.propositions}
    if ruled and stack.tracker and known_propositions(stack.tracker.env, frozenset(ruled)) is None:
        warnings.warn(
            f"The rules name {', '.join(map(repr, sorted(ruled)))}, which no sampled step "
            "reported. Check the spelling; declaring the labels in propositions= silences this.",
            stacklevel=5,
        )


def _compiled(
    problem: Problem,
    actor: Actor,
    gamma: float,
    episodes: int,
    steps: int | None,
    seeds: tuple[int, int],
) -> Sample:
    products = problem.products()
    while True:
        product, found = next(products), Sample.empty(episodes)
        cumulative = np.cumsum(problem.shielded(product, actor.weights(problem, product)), axis=1)
        # The last possible action takes what rounding leaves.
        cumulative[cumulative >= cumulative[:, -1:]] = np.inf
        if _fill(product, cumulative, gamma, steps, seeds, found):
            return found


def _fill(
    product: Product,
    policy: Floats,
    gamma: float,
    steps: int | None,
    seeds: tuple[int, int],
    found: Sample,
) -> bool:
    """Play every episode; return False if one left the range of counters tracked."""
    table, done = product.table, np.zeros(2, np.int64)
    events = table.reward.ravel(), table.success.ravel(), table.violated.ravel()
    starts = np.cumsum(product.start[:-1]), table.violated_at_start(), table.model._starts.uniform
    rngs = np.random.default_rng(seeds[0]), np.random.default_rng(seeds[1])
    arguments = (
        product.outcomes,
        events,
        starts,
        policy,
        gamma,
        steps or limits.episode_steps,
        *rngs,
        found,
        done,
    )
    _play(*arguments, 0)  # Compile now, while Ctrl-C still works.
    while done[0] < len(found.returns):
        with uninterrupted():
            if not _play(*arguments, _STEPS_PER_CALL):
                return False
        if done[1] and steps is None:
            raise endless_episode()
    return True


@kernel
def _play(
    outcomes: Outcomes,
    events: tuple[Floats, Mask, Mask],
    starts: tuple[Floats, Mask, bool],
    policy: Floats,
    gamma: float,
    steps: int,
    world_rng: np.random.Generator,
    rng: np.random.Generator,
    found: Sample,
    done: Integers,
    budget: int,
) -> bool:
    """Play whole episodes until `budget` steps are spent. `done` counts episodes, and those cut."""
    n_actions, offsets, probability, successor, event = outcomes
    reward, success, violated = events
    thresholds, violated_at_start, uniform = starts
    while budget > 0 and done[0] < len(found.returns):
        state = 0
        if len(thresholds) and uniform:
            state = int(world_rng.integers(0, len(thresholds) + 1))
        elif len(thresholds):
            state = int(np.searchsorted(thresholds, world_rng.random(), side="right"))
        total, weight, won, broken = 0.0, 1.0, False, violated_at_start[state]
        for _ in range(steps):
            draw, action = rng.random(), 0
            while policy[state, action] <= draw:
                action += 1
            at, last = (
                offsets[state * n_actions + action],
                offsets[state * n_actions + action + 1] - 1,
            )
            draw, mass = world_rng.random(), probability[at]
            while at < last and mass <= draw:
                at += 1
                mass += probability[at]
            total, weight = total + weight * reward[event[at]], weight * gamma
            won, broken, state = success[event[at]], broken or violated[event[at]], successor[at]
            budget -= 1
            if state < 0:
                break
        if state < -1:
            return False
        found.returns[done[0]], found.success[done[0]], found.violated[done[0]] = total, won, broken
        done[0] += 1
        done[1] += state >= 0
    return True
