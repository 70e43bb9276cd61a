"""Telling whether a Stable-Baselines3 model was trained on raw or on normalised observations.

Saving drops the ``VecNormalize``, and leaves two traces. ``_last_obs`` is the latest observation as
the network saw it; loading into an environment erases it. ``_last_original_obs`` is a raw one. An
off-policy model always has that, and an on-policy one only after a ``VecNormalize``.
"""

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict

_MARK = "ruleward_raw_training"


def mark_as_raw(model: Any) -> None:
    """Note in a model, and so in its file, that its latest training was on raw observations."""
    # Each call of `learn` sets a new start time, so more training voids the mark.
    setattr(model, _MARK, model.start_time)


def is_known_normalised(model: Any) -> bool:
    """Return whether there is evidence that a model is given normalised observations."""
    statistics = _statistics_of(model)
    if statistics is not None and statistics.norm_obs:
        return True
    seen = getattr(model, "_last_obs", None)
    raw = getattr(model, "_last_original_obs", None)
    if seen is None or raw is None:
        return False
    space = model.observation_space
    for (now, box), (before, _) in zip(
        _box_parts(seen, space), _box_parts(raw, space), strict=True
    ):
        # A wrapper outside VecNormalize may have reshaped it, and then the two cannot be compared.
        if now.shape == before.shape and _is_inside(before, box) and not _is_inside(now, box):
            return True
    return False


def is_known_raw(model: Any, shown: Any) -> bool:
    """Return whether a model or a policy takes observations of the space `shown` as they are."""
    space = model.observation_space
    if not _boxes(space):  # VecNormalize scales nothing else.
        return True
    if _is_unbounded(space) and not _is_unbounded(shown):  # As Gymnasium's NormalizeObservation is.
        return False
    if not hasattr(model, "policy"):  # A model's policy keeps no trace.
        return False
    if getattr(model, _MARK, None) == model.start_time:
        return True
    statistics = _statistics_of(model)
    if statistics is not None and "obs_rms" in vars(statistics):  # Scaling was switched off later.
        return False
    seen, raw = (getattr(model, name) for name in ("_last_obs", "_last_original_obs"))
    if raw is None:
        return model.num_timesteps > 0 or not _has_learnt_elsewhere(model)
    if seen is None:
        return False
    if hasattr(model, "_logger") and model.env is not None:  # It has learnt in that environment.
        return True
    return all(_is_unscaled(part) for part, _ in _box_parts(seen, space))


def _statistics_of(model: Any) -> Any:
    """Return the VecNormalize in a model's present environment, if any."""
    if hasattr(model, "get_vec_normalize_env"):
        return model.get_vec_normalize_env()
    return None


def _has_learnt_elsewhere(model: Any) -> bool:
    """Return whether ``set_parameters`` has brought the state of another model's optimisers."""
    parts = model.get_parameters().values()
    return any(part.get("state") for part in parts)


def _boxes(space: Any) -> list[Box]:
    parts = space.values() if isinstance(space, Dict) else [space]
    return [part for part in parts if isinstance(part, Box)]


def _box_parts(obs: Any, space: Any) -> list[tuple[Any, Box]]:
    """Return each part of an observation that VecNormalize could scale, with its space."""
    if isinstance(space, Dict):
        return [(obs[name], part) for name, part in space.items() if isinstance(part, Box)]
    return [(obs, box) for box in _boxes(space)]


def _is_unbounded(space: Any) -> bool:
    return not any(box.bounded_below.any() or box.bounded_above.any() for box in _boxes(space))


def _is_inside(values: Any, box: Box) -> bool:
    slack = 1e-3 * (1 + abs(np.asarray(values, np.float64)))
    return bool(((values + slack >= box.low) & (values - slack <= box.high)).all())


def _is_unscaled(values: Any) -> bool:
    """Return whether VecNormalize cannot have made these values."""
    if values.dtype != np.float32:
        return True
    # A scaled value is whole only if it has never varied, and is 0, or if it has been clipped.
    # All clipped values have the same size, and a scaled one-hot vector has negative entries.
    is_whole = bool((values == values.round()).all())
    sizes = np.unique(abs(values[values != 0]))
    has_one_hot = values.min() == 0 and values.max() == 1
    return (is_whole and len(sizes) != 1) or bool(has_one_hot)
