"""Correcting ``env.spec``, from which Gymnasium makes an environment again.

Users save specs, so a spec names only public paths: our private modules move between releases.

A spec must also keep every time limit. It has one `max_episode_steps`, which `make` applies beneath
all other wrappers, and in which each of Gymnasium's `TimeLimit`s overwrites the one inside it.
"""

from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, WrapperSpec

from ruleward._extract.gym.adapting import (
    Env,
    is_bookkeeping,
    is_recorder,
    own_time_limit,
    wrappers_of,
)

_STEP_FOR_STEP = gymnasium.ObservationWrapper, gymnasium.ActionWrapper, gymnasium.RewardWrapper
_PUBLIC_WRAPPERS = ("CrossProduct", "Explored", "Labelled", "SafetyMonitor", "Shield")


class Layer(gymnasium.Wrapper[Any, Any, Any, Any]):
    """A wrapper whose spec names public paths, and has the smallest time limit inside it."""

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        """Gymnasium's recipe for this environment."""
        return _corrected(super().spec, self)


class TimeLimit(gymnasium.wrappers.TimeLimit):
    """What ``max_steps`` adds to a world that is already built."""

    @property
    def spec(self) -> EnvSpec | None:  # type: ignore[override]
        """Gymnasium's recipe for this environment."""
        writer = gymnasium.Wrapper if _keeps_its_place(self) else gymnasium.wrappers.TimeLimit
        return _corrected(vars(writer)["spec"].fget(self), self)


def _keeps_its_place(wrapper: gymnasium.Wrapper[Any, Any, Any, Any]) -> bool:
    """Return whether `wrapper` is a limit of ours that the spec must list among the wrappers.

    Moved inside them, it might count skipped frames, or change what a clock or a shield counts on.
    """
    return isinstance(wrapper, TimeLimit) and not all(
        is_bookkeeping(each)
        or is_recorder(each)
        or isinstance(each, _STEP_FOR_STEP)
        or getattr(each, "ruleward_layer", None) in ("labels", "comparisons", "cost")
        for each in wrappers_of(wrapper.env)
    )


def _corrected(spec: EnvSpec | None, env: Env) -> EnvSpec | None:
    """Correct `spec`, which is `env`'s own copy."""
    if spec is not None:
        limits = [own_time_limit(each) for each in wrappers_of(env) if not _keeps_its_place(each)]
        spec.max_episode_steps = min(filter(None, limits), default=spec.max_episode_steps)
        spec.additional_wrappers = tuple(map(_with_public_path, spec.additional_wrappers))
    return spec


def _with_public_path(wrapper: WrapperSpec) -> WrapperSpec:
    if not wrapper.entry_point.startswith("ruleward._"):
        return wrapper
    if wrapper.name in _PUBLIC_WRAPPERS:
        return WrapperSpec(wrapper.name, f"ruleward:{wrapper.name}", wrapper.kwargs)
    arguments = None  # With none recorded, Gymnasium refuses to make the wrapper again.
    if wrapper.kwargs is not None:
        arguments = {"name": wrapper.name, **wrapper.kwargs}
    return WrapperSpec(wrapper.name, "ruleward:restore_wrapper", arguments)
