"""Playing episodes of a policy, by real steps or on a product's arrays."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ruleward import _arguments
from ruleward._arrays import Floats, Indices, Integers, Mask, indices, offsets_of
from ruleward._envs.binding import Binding
from ruleward._errors import LimitError, RulewardError
from ruleward._extract.gym.conventions import reset_env, reward_of, step_env
from ruleward._extract.gym.costs import costs_in
from ruleward._interrupts import uninterrupted
from ruleward._jit import inlined, kernel
from ruleward._limits import limits
from ruleward._mdp import draws
from ruleward._mdp.sparse import MDP
from ruleward._product.product import Product
from ruleward._verify.actors import Actor
from ruleward._verify.policies import PolicyTable

_STEPS_PER_CALL = 2_000_000
_CANCELLED = 2.0**-48  # A return under this share of its terms' sizes is rounding error alone.
COMPILED_FACTOR = 100
"""Compiled steps are cheap, so an episode may be this many times longer before it is endless."""
_WAITED_FOR = 100  # A time limit up to this many times an endless episode's length takes minutes.

_draw, _draw_start = inlined(draws.draw), inlined(draws.draw_start)
_draw_task = inlined(draws.draw_task)


class Sample(NamedTuple):
    """What came of each episode.

    Attributes:
        returns: (episodes,). Its discounted return.
        success: (episodes,). Whether it completed the task.
        violated: (episodes, rules). Whether it violated each of `Specification.rules_by_text`.
        costs: (episodes,). Its total cost, or 0 if that is not counted.
        cuts: (episodes,). The step at which the world cut it short, before any time limit, or 0.
    """

    returns: Floats
    success: Mask
    violated: Mask
    costs: Floats
    cuts: Integers

    @classmethod
    def empty(cls, episodes: int, binding: Binding) -> "Sample":
        """Return room for so many episodes."""
        violated = np.zeros((episodes, len(binding.spec.rules_by_text)), np.bool_)
        success = np.zeros(episodes, np.bool_)
        cuts = np.zeros(episodes, np.int64)
        return cls(np.zeros(episodes), success, violated, np.zeros(episodes), cuts)


class Moment(NamedTuple):
    """What a reset or a step returned. At reset the action is None."""

    action: Any
    obs: Any
    reward: float
    info: dict[str, Any]
    truncated: bool = False


def endless_episode(way_out: str = "Set max_steps, or lower it") -> LimitError:
    """Return the error for an episode that shows no sign of ending."""
    return limits.error("episode_steps", "An episode does not end", way_out)


def checked_episodes(n_episodes: object, least: int) -> int:
    """Return an `n_episodes` argument as a number. A sample keeps the figures of each episode."""
    episodes = _arguments.integer("n_episodes", n_episodes, least)
    if episodes > limits.sampled_episodes:
        way_out = "Sample fewer, or get exact figures from rw.verify"
        raise limits.error("sampled_episodes", f"n_episodes is {episodes:,}", way_out)
    return episodes


def never_comes(steps: int | None, factor: int = 1) -> bool:
    """Return whether a time limit is absent, or too far off to wait for.

    `factor` is `COMPILED_FACTOR` where the steps are compiled.
    """
    return steps is None or steps > _WAITED_FOR * factor * limits.episode_steps


def play(
    binding: Binding, actor: Actor, steps: int | None, rng: np.random.Generator, seed: int | None
) -> Iterator[Moment]:
    """Yield the reset and each real step of one episode, of at most so many `steps`."""
    obs, info = reset_env(binding.env, seed=seed)
    yield Moment(None, obs, 0.0, info)
    steps = None if never_comes(steps) else steps
    for _ in range(steps or limits.episode_steps):
        action = actor.act(obs, rng)
        obs, reward, terminated, truncated, info = step_env(binding.env, action)
        yield Moment(action, obs, reward_of(reward), info, bool(truncated and not terminated))
        if terminated or truncated:
            return
    if steps is None:
        raise endless_episode()


def sample(
    binding: Binding, actor: Actor, gamma: float, episodes: int, steps: int | None, seed: object
) -> Sample:
    """Play episodes, the world and the policy each drawing from a generator of its own.

    They are drawn from the model if `binding` has one, unless tabulating could change the policy.
    """
    root = _arguments.generator(seed)
    seeds = _arguments.draw_seed(root), _arguments.draw_seed(root)
    if binding.is_exact and actor.stateless and not binding.needs_real_steps:
        # The product may be too large, or hold a mistake in a state that no episode reaches.
        with suppress(RulewardError):
            table = PolicyTable(actor, binding, replay=False)
            for product in binding.products:
                found = Sample.empty(episodes, binding)
                if _play_compiled(product, table(product), gamma, steps, seeds, found):
                    return found
    return _play_for_real(binding, actor, gamma, episodes, steps, seeds)


def _play_for_real(
    binding: Binding,
    actor: Actor,
    gamma: float,
    episodes: int,
    steps: int | None,
    seeds: tuple[int, int],
) -> Sample:
    found, rng = Sample.empty(episodes, binding), np.random.default_rng(seeds[1])
    tracker, costs = binding.tracker, costs_in(binding.env)
    rules = binding.spec.rules_by_text.values()
    for episode in range(episodes):
        total, gross, weight = 0.0, 0.0, 1.0
        for time, moment in enumerate(
            play(binding, actor, steps, rng, None if episode else seeds[0])
        ):
            if time:
                gross += abs(weight * moment.reward)
                total, weight = total + weight * moment.reward, weight * gamma
            # The wrappers' own records take in steps that a wrapper outside them has skipped.
            if tracker and tracker.ever_violated:
                found.violated[episode] |= [tracker.has_broken(rule) for rule in rules]
            if moment.truncated and time != steps:
                found.cuts[episode] = time
        total = 0.0 if abs(total) < _CANCELLED * gross else total
        found.returns[episode], found.costs[episode] = total, costs.episode_cost if costs else 0.0
        found.success[episode] = tracker is not None and tracker.succeeded
    return found


def _play_compiled(
    product: Product,
    weights: Floats,
    gamma: float,
    steps: int | None,
    seeds: tuple[int, int],
    found: Sample,
) -> bool:
    """Play every episode; return False if one left the range of counters tracked."""
    table, done, used = product.table, np.zeros(2, np.int64), weights > 0
    rules = product.spec.rules_by_text.values()
    violated = np.zeros((table.reward.size, len(rules)), np.bool_)
    at_start = np.zeros((len(table.starts), len(rules)), np.bool_)
    for at, rule in enumerate(rules):
        violated[:, at] = (table.violated_by(rule) if len(rules) > 1 else table.violated).ravel()
        at_start[:, at] = table.violated_at_start(rule)
    cost = table.cost.flatten() if product.spec.cost else np.zeros(table.reward.size)
    longest = steps or limits.episode_steps
    if steps and never_comes(steps, COMPILED_FACTOR):
        steps, longest = None, COMPILED_FACTOR * limits.episode_steps
    arguments = (
        product.mdp,
        (product.event, table.reward.ravel(), table.success.ravel(), violated, cost),
        (len(table.model.starts.states), table.model.starts.thresholds(), at_start),
        (offsets_of(used)[product.mdp.first_choice], indices(np.flatnonzero(used)), weights[used]),
        gamma,
        longest,
        draws.task_generator(seeds[0]),
        *map(np.random.default_rng, seeds),
        found,
        done,
    )
    _play(*arguments, 0)  # type: ignore[call-arg, arg-type]  # Compile while Ctrl-C still works.
    while done[0] < len(found.returns):
        with uninterrupted():
            if not _play(*arguments, _STEPS_PER_CALL):  # type: ignore[call-arg, arg-type]
                return False
        if done[1] and steps is None:
            raise endless_episode()
    return True


@kernel
def _play(
    mdp: MDP,
    events: tuple[Indices, Floats, Mask, Mask, Floats],
    starts: tuple[int, Floats, Mask],
    policy: tuple[Indices, Indices, Floats],
    gamma: float,
    steps: int,
    task_rng: np.random.Generator,
    world_rng: np.random.Generator,
    rng: np.random.Generator,
    found: Sample,
    done: Integers,
    budget: int,
) -> bool:
    """Play whole episodes until `budget` steps are spent; return False if one leads beyond.

    Args:
        mdp: The product.
        events: Each outcome's event; and each event's reward, success, violation of each rule
            (events, rules), and cost.
        starts: The count and the thresholds of the world's starts; and whether each of the
            product's violates each rule, (tasks * starts, rules).
        policy: Where each state's entries begin; and each entry's choice and probability.
        gamma: The discount.
        steps: Where an episode is cut.
        task_rng: Draws among several tasks.
        world_rng: Draws the starts and the outcomes.
        rng: Draws the choices.
        found: Gets the results.
        done: (2,). Counts the episodes played, and those that were cut.
        budget: The steps after which no new episode begins.
    """
    _, first_outcome, successor, probability = mdp
    (event, reward, success, violated, cost), (n_starts, thresholds, violated_at_start) = (
        events,
        starts,
    )
    first, choices, weights = policy
    while budget > 0 and done[0] < len(found.returns):
        state = _draw_start(n_starts, thresholds, world_rng)
        state += n_starts * _draw_task(len(violated_at_start) // n_starts, task_rng)
        total, weight, spent, won, broken = 0.0, 1.0, 0.0, False, found.violated[done[0]]
        gross = 0.0
        for rule in range(len(broken)):
            broken[rule] = violated_at_start[state, rule]
        for _ in range(steps):
            choice = choices[_draw(weights, first[state], first[state + 1] - 1, rng.random())]
            last = first_outcome[choice + 1] - 1
            at = _draw(probability, first_outcome[choice], last, world_rng.random())
            gross += abs(weight * reward[event[at]])
            total, weight = total + weight * reward[event[at]], weight * gamma
            won, spent, state = success[event[at]], spent + cost[event[at]], successor[at]
            for rule in range(len(broken)):
                broken[rule] |= violated[event[at], rule]
            budget -= 1
            if state < 0:
                break
        if state < -1:
            return False
        total = 0.0 if abs(total) < _CANCELLED * gross else total
        found.returns[done[0]], found.success[done[0]], found.costs[done[0]] = total, won, spent
        done[0] += 1
        done[1] += state >= 0
    return True
