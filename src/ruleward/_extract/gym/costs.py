"""The wrapper that reports what each step costs."""

from typing import Any, SupportsFloat

import gymnasium
from gymnasium.utils import RecordConstructorArgs

from ruleward._errors import InputError
from ruleward._extract.gym.adapting import Env, check_order, copied, wrappers_of
from ruleward._extract.gym.conventions import step_env
from ruleward._extract.gym.reported import reported_in
from ruleward._extract.gym.skipped_steps import (
    at_most_steps,
    may_skip,
    refuse_if_found_skipping,
    watched_reset,
)
from ruleward._extract.gym.specs import Layer
from ruleward._spec.logic.labels import as_labels
from ruleward._spec.memories.cost import Cost, CostArgument


class Costs(Layer, RecordConstructorArgs):
    """Puts a float into ``info["cost"]``. It is 0 at reset.

    Args:
        env: A world, with its labels.
        cost: As `make_env` takes it.

    Attributes:
        episode_cost: The episode's total so far, with any steps that a wrapper outside skips.
    """

    ruleward_layer = "cost"

    def __init__(self, env: Env, cost: CostArgument) -> None:
        RecordConstructorArgs.__init__(self, cost=cost, _disable_deepcopy=callable(cost))
        gymnasium.Wrapper.__init__(self, env)
        check_order(env, self.ruleward_layer)
        self.step_cost = Cost(cost)
        self.episode_cost = 0.0
        self.reported_labels = reported_in(env)
        self._obs: Any = None
        self._counts_steps = may_skip(env)
        refuse_if_found_skipping(env)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode with `seed` and `options`."""
        obs, info = watched_reset(self.env, self._counts_steps, seed=seed, options=options)
        self._obs = copied(obs) if self.step_cost.function else None
        self.episode_cost = 0.0
        return obs, {**info, "cost": 0.0}

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        """Take `action`, and price the step."""
        if self._counts_steps:
            with at_most_steps(self.env, 1):
                obs, reward, terminated, truncated, info = step_env(self.env, action)
        else:
            obs, reward, terminated, truncated, info = step_env(self.env, action)
        cost = self.step_cost
        if cost.function:
            amount = cost.function(self._obs, action, obs)
            self._obs = copied(obs)
        elif cost.from_info:
            amount = cost.of_info(info)
        elif "labels" in info or not cost.propositions:
            labels = as_labels(info.get("labels", ()), 'info["labels"]')
            self.reported_labels.names.update(labels)
            amount = cost.of_labels(labels)
        else:
            raise InputError('This world puts no "labels" into info. Give it a label_fn.')
        self.episode_cost += amount
        return obs, reward, terminated, truncated, {**info, "cost": amount}


def costs_in(env: Env) -> Costs | None:
    """Return the wrapper that reports an environment's costs, if any."""
    return next((each for each in wrappers_of(env) if isinstance(each, Costs)), None)


def cost_of(env: Env) -> Cost | None:
    """Return the cost that an environment reports, if any."""
    costs = costs_in(env)
    return costs.step_cost if costs else None
