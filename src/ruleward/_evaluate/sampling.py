"""Figures from played episodes."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from ruleward import _arguments
from ruleward._envs.adapting import World
from ruleward._envs.stack import Stack
from ruleward._evaluate.policies import actor_for
from ruleward._evaluate.rollouts import play, sample


def discounted_return(rewards: Iterable[float], gamma: float) -> float:
    """Return the sum of the rewards, the one at step t (from 0) weighted by ``gamma ** t``.

    >>> discounted_return([1, 1, 1], 0.5)
    1.75
    """
    gamma = _arguments.fraction("gamma", gamma)
    return math.fsum(
        gamma**t * _arguments.number(f"rewards[{t}]", r) for t, r in enumerate(rewards)
    )


def run_episode(
    env: World,
    policy: Any,
    gamma: float,
    max_steps: int | None = None,
    rng: np.random.Generator | int | None = None,
) -> tuple[float, list[float]]:
    """Play one episode; return its discounted return and its rewards. `rng` seeds the world too."""
    gamma, stack = _arguments.fraction("gamma", gamma), Stack(env)
    rng = _arguments.generator(rng, "rng")
    moments = play(
        stack, actor_for(policy, stack), stack.horizon(max_steps), rng, _arguments.draw_seed(rng)
    )
    rewards = [moment.reward for moment in moments][1:]
    return discounted_return(rewards, gamma), rewards


def estimate_return(
    env: World,
    policy: Any,
    gamma: float,
    n_episodes: int = 1000,
    max_steps: int | None = None,
    seed: int | None = None,
) -> tuple[float, float]:
    """Return the mean discounted return of `n_episodes`, and its standard error (NaN for one)."""
    gamma, stack = _arguments.fraction("gamma", gamma), Stack(env)
    episodes = _arguments.integer("n_episodes", n_episodes, 1)
    returns = sample(
        stack, actor_for(policy, stack), gamma, episodes, stack.horizon(max_steps), seed
    ).returns
    return mean_and_error(returns)


def mean_and_error(values: Any) -> tuple[float, float]:
    """Return the mean of a sample and its standard error, which is exactly 0 if all are equal."""
    shifted = values - values[0]
    error = shifted.std(ddof=1) / math.sqrt(len(values)) if len(values) > 1 else math.nan
    return float(values[0] + shifted.mean()), float(error)
