"""The wrapper that shows the steps left, and makes the time limit a real end."""

from gymnasium.utils import RecordConstructorArgs

from ruleward._envs.tracking import Tracking, tracker_for
from ruleward._errors import InputError
from ruleward._extract.gym.adapting import Env, check_order, time_limit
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
        limit = time_limit(env)
        if limit is None:
            raise InputError("clock=True needs a time limit. Pass max_steps.")
        Tracking.__init__(self, env, tracker_for(env, [ClockMemory(limit)], obs_type))
