"""Building a whole environment in one call."""

from collections.abc import Iterable, Mapping
from typing import Any

import gymnasium
from gymnasium.wrappers import TimeLimit

from ruleward import _arguments
from ruleward._envs.adapting import Env, World, as_env, time_limit
from ruleward._envs.cross_product import CrossProduct
from ruleward._envs.labelled import LabelFunction, Labelled
from ruleward._errors import InputError, suggestion
from ruleward._machines.counterfactual import Counterfactual
from ruleward._machines.reward_machine import RewardMachine
from ruleward._registry import WORLDS


def make_env(
    world: str | World,
    constraint: str | None = None,
    max_steps: int | None = None,
    *,
    world_args: Mapping[str, Any] | None = None,
    label_fn: LabelFunction | None = None,
    propositions: Iterable[Any] | None = None,
    task: RewardMachine | None = None,
    obs_type: str = "flat",
    world_reward: float = 0.0,
    counterfactual: Counterfactual = False,
) -> Env:
    """Wrap a world in its labels and its task, each only if asked for."""
    env = _limited(world, max_steps, world_args)
    if label_fn is not None or propositions is not None:
        env = Labelled(env, label_fn, propositions)
    if task is not None:
        env = CrossProduct(
            env, task, obs_type=obs_type, world_reward=world_reward, counterfactual=counterfactual
        )
    return env


def _limited(world: str | World, max_steps: int | None, arguments: Mapping[str, Any] | None) -> Env:
    if max_steps is not None and max_steps != -1:
        max_steps = _arguments.integer("max_steps", max_steps, 1)
    if isinstance(world, str):
        return _by_name(world.strip(), max_steps, arguments or {})
    if arguments:
        raise InputError("world_args needs a world given by name, and this one is already built.")
    env = as_env(world)
    if max_steps == -1 and time_limit(env) is not None:
        raise InputError("max_steps=-1 cannot remove the limit of a built world. Give it by name.")
    return env if max_steps is None or max_steps == -1 else TimeLimit(env, max_steps)


def _by_name(name: str, max_steps: int | None, arguments: Mapping[str, Any]) -> Env:
    if built_in := WORLDS.get(name.lower()):
        name = built_in.id
    name = next((each for each in gymnasium.registry if each.lower() == name.lower()), name)
    try:
        return gymnasium.make(name, max_steps, disable_env_checker=True, **arguments)
    except (gymnasium.error.UnregisteredEnv, gymnasium.error.DeprecatedEnv):
        hint = suggestion(name, [*WORLDS, *gymnasium.registry])
        raise InputError(
            f"There is no world {name!r}.{hint} Built in: {', '.join(WORLDS)}."
        ) from None
    except (gymnasium.error.Error, TypeError, LookupError, ImportError) as error:
        cause = str(error).partition(" was raised from the environment creator")[0]
        raise InputError(
            f"The world {name!r} cannot be made with {list(arguments)}: {cause}"
        ) from None
