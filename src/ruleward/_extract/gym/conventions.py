"""Calling a user's `reset` and `step`, and naming the convention of one that is not Gymnasium's.

Nothing tries a world out beforehand, since its steps may have effects. And what it returns often
fails in a wrapper beneath ours, such as a time limit. So it is the error that is read.
"""

import re
import traceback
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np

from ruleward import _arguments
from ruleward._errors import InputError

Step = tuple[Any, Any, bool, bool, dict[str, Any]]

_PLAIN = frozenset({float, int, np.float64, np.float32})  # Most rewards, which need no closer look.

OLD_GYM = (
    "Shimmy adapts old Gym's environments: shimmy.GymV21CompatibilityV0(env=env), or "
    "GymV26CompatibilityV0 for Gym 0.26."
)
_FIVE = "Gymnasium's five (obs, reward, terminated, truncated, info)"
_SIX_VALUES = (
    f"This world's step() returns more values than {_FIVE}. Safety-Gymnasium's returns six, with "
    "a cost. Wrap such a world in safety_gymnasium.wrappers.SafetyGymnasium2Gymnasium, beneath "
    'any other wrapper, and give cost="info" to use its cost.'
)
_FOUR_VALUES = (
    "This world's step() returns four values, as old Gym's does (obs, reward, done, info), and "
    f"not {_FIVE}. {OLD_GYM}"
)
_OLD_RESET = (
    "This world's reset() must take seed= and options=, and return (obs, info), as Gymnasium's "
    f"does. Old Gym's takes neither, and returns the observation alone. {OLD_GYM}"
)
# What Python says, or Gymnasium's PassiveEnvChecker, and what that means.
_SYMPTOMS = {
    "step": {
        r"too many values to unpack \(expected 5|number of elements returned: 6": _SIX_VALUES,
        r"not enough values to unpack \(expected 5, got 4": _FOUR_VALUES,
    },
    "reset": {
        r"reset\(\) got an unexpected keyword argument '(seed|options)'": _OLD_RESET,
        r"values to unpack \(expected 2|cannot unpack non-iterable": _OLD_RESET,
    },
}


def refuse_other_convention(method: str, error: Exception) -> None:
    """Raise an `InputError` if `error`, from "step" or "reset", shows another convention."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    package = frame.f_globals.get("__name__", "").partition(".")[0]
    in_wrapper = isinstance(frame.f_locals.get("self"), gymnasium.Wrapper)
    # The same words from within a world or a label function are a mistake of its own.
    if package in ("ruleward", "gymnasium") or (in_wrapper and frame.f_code.co_name == method):
        for symptom, meaning in _SYMPTOMS[method].items():
            if re.search(symptom, str(error)):
                raise InputError(meaning) from error


def reset_env(env: gymnasium.Env[Any, Any], **arguments: Any) -> tuple[Any, dict[str, Any]]:
    """Return ``env.reset(**arguments)``."""
    try:
        obs, info = env.reset(**arguments)
    except Exception as error:
        refuse_other_convention("reset", error)
        raise
    if not isinstance(info, Mapping | None):  # An observation of two numbers unpacks too.
        raise InputError(_OLD_RESET)
    return obs, info


def step_env(env: gymnasium.Env[Any, Any], action: Any) -> Step:
    """Return ``env.step(action)``, with the number in place of a reward of shape (1,).

    A reward vector passes, since a wrapper outside may yet weigh it. See `reward_of`.
    """
    if type(action) is np.ndarray:  # A world may change it in place, and callers read it later.
        action = action.copy()
    try:
        obs, reward, terminated, truncated, info = env.step(action)
    except Exception as error:
        refuse_other_convention("step", error)
        raise
    if type(reward) not in _PLAIN:
        reward = _arguments.unboxed(reward)
    return obs, reward, terminated, truncated, info


def reward_of(reward: Any) -> float:
    """Return the reward of a real step as a float, which may be infinite."""
    if type(reward) in _PLAIN:
        return float(reward)
    number = _arguments.scalar("The environment's reward", reward)
    try:
        return float(number)
    except (TypeError, ValueError):
        raise InputError(
            f"The environment's reward must be a number, not {reward!r:.60}."
        ) from None


class Conforming(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Makes these checks for a world with no task or rules, which another library will step."""

    @property
    def spec(self) -> Any:  # type: ignore[override]
        """That of the world, which this wrapper does not change."""
        return self.env.spec

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        """Start an episode, with just the `arguments` given."""
        return reset_env(self.env, **arguments)

    def step(self, action: Any) -> Step:
        """Take `action`."""
        obs, reward, terminated, truncated, info = step_env(self.env, action)
        return obs, reward_of(reward), terminated, truncated, info
