"""Taking any kind of world as a Gymnasium environment, and looking through its wrappers."""

import copy
from collections.abc import Iterator
from types import MethodType
from typing import Any

import gymnasium
import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from ruleward._envs.keyed import KeyedAdapter, KeyedEnv
from ruleward._errors import InputError
from ruleward._model.env import ModelEnv
from ruleward._model.model import Model

Env = gymnasium.Env[Any, Any]
Wrapper = gymnasium.Wrapper[Any, Any, Any, Any]
World = Env | Model | KeyedEnv

_ORDER = ("labels", "task", "rules", "shield")
_BEHAVIOUR = ("step", "reset", "action_masks")
_RECORDERS = {
    "gymnasium.wrappers.common.RecordEpisodeStatistics",
    "gymnasium.wrappers.rendering.HumanRendering",
    "gymnasium.wrappers.rendering.RecordVideo",
    "gymnasium.wrappers.rendering.RenderCollection",
    "stable_baselines3.common.monitor.Monitor",
}


def as_env(world: object) -> Env:
    """Return `world` as a Gymnasium environment."""
    if isinstance(world, gymnasium.Env):
        return world
    if isinstance(world, Model):
        return world.as_env()
    if isinstance(world, KeyedEnv):
        return KeyedAdapter(world)
    if isinstance(world, gymnasium.vector.VectorEnv):
        raise InputError("Expected one environment, not a vector. Wrap each one, then vectorise.")
    hint = " Build one with rw.make_env(name)." if isinstance(world, str) else ""
    raise InputError(
        f"Expected a Gymnasium environment, a Model or a KeyedEnv, not {world!r}.{hint}"
    )


def wrappers_of(env: Env) -> Iterator[Wrapper]:
    """Yield the wrappers around a world, outermost first."""
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env


def innermost(env: Env) -> Env:
    """Return what the wrappers wrap. Unlike `unwrapped`, this is never past a hand-made proxy."""
    return [env, *(wrapper.env for wrapper in wrappers_of(env))][-1]


def behaves_as(env: object, kind: type) -> bool:
    """Return whether `env` is a `kind` in which no method has been overridden."""
    methods = [name for name in _BEHAVIOUR if hasattr(kind, name)]
    # Not through vars(env), after which CPython reads that object's attributes more slowly.
    return isinstance(env, kind) and all(
        MethodType(getattr(kind, name), env) == getattr(env, name) for name in methods
    )


def is_bookkeeping(wrapper: Wrapper) -> bool:
    """Return whether a wrapper is one that `gymnasium.make` adds."""
    return any(behaves_as(wrapper, kind) for kind in (OrderEnforcing, PassiveEnvChecker, TimeLimit))


def is_recorder(wrapper: Wrapper) -> bool:
    """Return whether a wrapper is known to watch steps without changing them."""
    return f"{type(wrapper).__module__}.{type(wrapper).__name__}" in _RECORDERS


def is_built_in(env: Env) -> bool:
    """Return whether steps come straight from a model: in plain types, and sharing no array."""
    return behaves_as(innermost(env), ModelEnv) and all(map(is_bookkeeping, wrappers_of(env)))


def copied(obs: Any) -> Any:
    """Return an observation that shares no array or container with `obs`."""
    if isinstance(obs, np.ndarray):
        return obs.copy()
    return copy.deepcopy(obs) if isinstance(obs, tuple | list | dict) else obs


def time_limit(env: Env) -> int | None:
    """Return the smallest of the time limits in the wrappers."""
    limits = (getattr(each, "_max_episode_steps", None) for each in wrappers_of(env))
    return min((int(limit) for limit in limits if limit is not None), default=None)


def check_order(env: Env, layer: str) -> None:
    """Refuse to put `layer` around `env` unless it belongs outside all the layers there."""
    for wrapper in wrappers_of(env):
        inner = getattr(wrapper, "_layer", None)
        if inner in _ORDER[max(_ORDER.index(layer), 1) :]:
            raise InputError(
                f"This environment already has its {inner}. Wrappers go in one order, once each: "
                "Labelled, CrossProduct (the task), SafetyMonitor (all the rules), Shield."
            )
