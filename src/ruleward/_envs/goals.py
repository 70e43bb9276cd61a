"""The rules' penalty in the rewards that hindsight replay works out for other goals."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ruleward._errors import InputError


def penalised_reward(
    compute_reward: Callable[..., Any], penalty: float, achieved: Any, desired: Any, info: Any
) -> Any:
    """Return a goal environment's `compute_reward`, less the `penalty` of each violating step.

    Args:
        compute_reward: The world's own method.
        penalty: What a violating step costs.
        achieved: The goal that a step achieved, or a batch of them.
        desired: The goal to judge it by, or a batch.
        info: That step's `info`, or a sequence of them.
    """
    infos = [info] if isinstance(info, Mapping) else info
    if infos is None or not all("constraint" in each for each in infos):
        raise InputError(
            "compute_reward needs each step's info, or a step replayed for another goal would "
            "lose its penalty. For HerReplayBuffer, pass "
            'replay_buffer_kwargs={"copy_info_dict": True}.'
        )
    reward = compute_reward(achieved, desired, info)
    violations = [each["constraint"]["step"]["violation"] for each in infos]
    return reward - penalty * np.reshape(violations, np.shape(reward))
