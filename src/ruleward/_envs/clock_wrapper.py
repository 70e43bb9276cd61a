"""The wrapper that shows the steps left, and makes the time limit a real end."""

from typing import Any

from gymnasium.utils import RecordConstructorArgs

from ruleward._envs.tracking import Tracking, tracker_for
from ruleward._errors import InputError
from ruleward._extract.gym.adapting import Env, check_order, time_limit
from ruleward._extract.gym.conventions import reset_env
from ruleward._mdp.model_env import plain_seed
from ruleward._spec.memories.clock import ClockMemory


class Clock(Tracking, RecordConstructorArgs):
    """What ``make_env(clock=True)`` adds, outside the task and the rules.

    Args:
        env: An environment with a time limit.
        obs_type: How the clock is shown. None keeps the form of the task and the rules.
    """

    ruleward_layer = "clock"

    def __init__(self, env: Env, obs_type: str | None = None) -> None:
        RecordConstructorArgs.__init__(self, obs_type=obs_type)
        check_order(env, self.ruleward_layer)
        if (limit := time_limit(env)) is None:
            raise InputError("clock=True needs a time limit. Pass max_steps.")
        Tracking.__init__(self, env, tracker_for(env, [ClockMemory(limit)], obs_type))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode with `seed` and `options`."""
        obs, info = reset_env(self.env, seed=plain_seed(seed), options=options)
        return self._begin(obs, None, info := dict(info)), info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Take `action`. The last step terminates the episode, and does not truncate it."""
        obs, reward, terminated, truncated, info = Tracking.step(self, action)
        return obs, reward, terminated, truncated and not terminated, info
