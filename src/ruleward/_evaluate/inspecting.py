"""Looking inside a user's policy for what calling it cannot show: randomness and memory."""

import dis
import inspect
import random
from collections.abc import Iterator, Mapping
from enum import Enum
from functools import partial
from itertools import islice
from types import ModuleType
from typing import Any

import gymnasium
import numpy as np

from ruleward._evaluate.tabular import TabularPolicy

_OBJECTS_SEARCHED = 2000
_ITEMS_SEARCHED = 50
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_INERT = (
    int,
    float,
    str,
    bytes,
    type(None),
    range,
    Enum,
    np.generic,
    np.ndarray,
    ModuleType,
    type,
    TabularPolicy,
)
_WRITES = {"STORE_ATTR", "STORE_DEREF", "STORE_GLOBAL", "STORE_SLICE", "STORE_SUBSCR"}


def _reachable(policy: object) -> Iterator[object]:
    """Yield what a policy holds and what its code names, nearest first."""
    queue, seen = [policy], {id(policy)}
    for each in islice(queue, _OBJECTS_SEARCHED):
        yield each
        for part in _parts(each):
            if id(part) not in seen:
                seen.add(id(part))
                queue.append(part)


def _parts(value: Any) -> list[object]:
    if isinstance(value, _INERT + _GENERATORS):
        return []
    if inspect.ismethod(value):
        return [value.__self__, value.__func__]
    if inspect.isfunction(value):
        named = inspect.getclosurevars(value)
        defaults = [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
        return [*named.nonlocals.values(), *named.globals.values(), *defaults]
    if isinstance(value, partial):
        return [value.func, *value.args, *value.keywords.values()]
    if isinstance(value, Mapping | list | tuple):
        return list(
            islice(value.values() if isinstance(value, Mapping) else value, _ITEMS_SEARCHED)
        )
    methods = [inspect.getattr_static(value, name, None) for name in ("predict", "__call__")]
    return [*getattr(value, "__dict__", {}).values(), *filter(inspect.isfunction, methods)]


def random_states(policy: object) -> list[object]:
    """Return the state of the global generators, and of every one that the policy can reach."""
    held = (each for each in _reachable(policy) if isinstance(each, _GENERATORS))
    return [_state(each) for each in (np.random, random, *held)]


def _state(generator: Any) -> object:
    if isinstance(generator, np.random.Generator):
        return repr(generator.bit_generator.state)
    if isinstance(generator, random.SystemRandom):
        return object()  # It has no state to compare, so it counts as having been drawn from.
    if hasattr(generator, "get_state"):
        _, key, *rest = generator.get_state()
        return key.tobytes(), rest
    return generator.getstate()


def holds_an_environment(policy: object) -> bool:
    """Return whether a policy could look at an environment, instead of at its observation."""
    return any(isinstance(each, gymnasium.Env) for each in _reachable(policy))


def has_no_memory(policy: object) -> bool:
    """Return whether a policy is plainly unchanged by being called. If in doubt, it is not."""
    for each in _reachable(policy):
        if inspect.isfunction(each):
            if any(step.opname in _WRITES for step in dis.get_instructions(each)):
                return False
        elif not isinstance(each, (*_INERT, tuple, frozenset, partial)):
            return False
    return True
