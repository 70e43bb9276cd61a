"""``[world] wrappers``: Gymnasium wrappers, by name, round the world."""

import inspect
from collections.abc import Callable
from typing import Any

import gymnasium

from ruleward._errors import InputError, RulewardError, suggestion
from ruleward._experiments.functions import imported, split_reference
from ruleward._extract.gym.adapting import Env, wrappers_of
from ruleward._files import located
from ruleward._schema import match_keys

Entry = dict[str, Any]
"""A wrapper's name, under "name", and its arguments."""

SKIPPERS = ("MaxAndSkipObservation", "RepeatAction")
"""Gymnasium's wrappers that take several steps for one. Others are noticed as they step."""

_UNSAVED_STATISTICS = (
    "NormalizeObservation changes as it runs, and its statistics would not be saved, so the check "
    "would not hold for the saved agent. Use RescaleObservation."
)


def key_of(index: int) -> str:
    """Return the key by which messages name a wrapper in the list."""
    return f"world.wrappers[{index + 1}]"


def checked_entry(entry: object) -> Entry:
    """Return a name or a table as an `Entry`. None of the user's code runs yet."""
    table = match_keys(entry, ["name"], others=True) if isinstance(entry, dict) else {"name": entry}
    name = table.pop("name", None)
    if not isinstance(name, str):
        raise InputError(
            'expected a name like "FlattenObservation", or a table like '
            f'{{ name = "ClipReward", max_reward = 1 }}, not {entry!r}.'
        )
    if ":" in name:
        split_reference(name)
        return {"name": name, **table}
    known = {each.casefold(): each for each in gymnasium.wrappers.__all__ if each[0].isupper()}
    found = known.get(name.strip().casefold())
    if found is None:
        raise InputError(
            f"gymnasium.wrappers has no {name!r}.{suggestion(name, known.values())} "
            'Give any other wrapper as "module:Class".'
        )
    if found == "NormalizeObservation":
        raise InputError(_UNSAVED_STATISTICS)
    # Some load on first use, and need packages that only the workers of a sweep may have.
    wrapper = vars(gymnasium.wrappers).get(found)
    return {"name": found, **(_arguments(wrapper, table) if wrapper else table)}


def _arguments(wrapper: Callable[..., Any], given: dict[str, Any]) -> dict[str, Any]:
    parameters = list(inspect.signature(wrapper).parameters.values())[1:]  # The first is `env`.
    if any(each.kind is each.VAR_KEYWORD for each in parameters):
        return given
    return match_keys(given, ["name", *(each.name for each in parameters)], others=False)


def wrapped(env: Env, entries: list[Entry]) -> Env:
    """Return `env` in each wrapper, the first innermost."""
    with located("world"):
        _refuse_running_statistics(env)
    for index, entry in enumerate(entries):
        with located(key_of(index)):
            env = _wrap(env, key_of(index), **entry)
            _refuse_running_statistics(env)
    return env


def _refuse_running_statistics(env: Env) -> None:
    """Refuse it under any name: as a subclass, inside a function, or as part of the world."""
    for each in wrappers_of(env):
        if isinstance(each, gymnasium.wrappers.NormalizeObservation) and each.update_running_mean:
            raise InputError(_UNSAVED_STATISTICS)


def _wrap(env: Env, key: str, /, name: str, **given: Any) -> Env:
    try:
        wrapper = imported(name, key) if ":" in name else getattr(gymnasium.wrappers, name)
        made = wrapper(env, **_arguments(wrapper, given))
    except RulewardError:
        raise
    except Exception as error:  # Wrappers refuse a world in any way they like, often by assert.
        raise InputError(f"{name} cannot wrap this world: {error!r}") from None
    if not isinstance(made, gymnasium.Env):
        raise InputError(f"{name} should return an environment, not {made!r:.60}.")
    return made
