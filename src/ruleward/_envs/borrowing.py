"""Stepping a user's world without leaving a trace in it."""

import random
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from ruleward._envs.adapting import Env, innermost, wrappers_of

_PLAIN = frozenset({int, float, str, bool, type(None)})


@contextmanager
def borrowed(env: Env) -> Iterator[None]:
    """Let the real world be stepped, then put it back as it was, mid-episode or not.

    A copy would not do: a label function may read the very object that the user holds, or a list
    inside it.
    """
    world = innermost(env)
    restorers: list[Callable[[], object]] = [
        *(partial(_refill, vars(layer), dict(vars(layer))) for layer in wrappers_of(env)),
        partial(random.setstate, random.getstate()),
        partial(np.random.set_state, np.random.get_state()),
        *_restorers(world),
    ]
    try:
        vars(world).update(render_mode=None, _np_random=np.random.default_rng(0))
        yield
    finally:
        for restore in restorers:
            restore()


def _restorers(world: Env) -> Iterator[Callable[[], object]]:
    """Yield what puts back the world's containers, generators and objects of its own package."""
    own = {_package(type(world))} - {"ruleward", "gymnasium"}
    seen, waiting = {id(world)}, list[Any]([vars(world)])
    while waiting:
        if type(value := waiting.pop()) in _PLAIN or id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, list | tuple | deque | set | dict):
            waiting += value.values() if isinstance(value, dict) else value
            if not isinstance(value, tuple):
                yield partial(_refill, value, (dict if isinstance(value, dict) else list)(value))
        elif isinstance(value, np.ndarray) and value.flags.writeable:
            yield partial(np.copyto, value, value.copy())
        elif isinstance(value, np.random.Generator):
            yield partial(setattr, value.bit_generator, "state", value.bit_generator.state)
        elif isinstance(value, np.random.RandomState):
            yield partial(value.set_state, value.get_state(legacy=False))
        elif type(value) is random.Random:
            yield partial(value.setstate, value.getstate())
        elif isinstance(value, SimpleNamespace) or _package(type(value)) in own:
            waiting.append(getattr(value, "__dict__", None))


def _package(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def _refill(container: Any, items: Any) -> None:
    container.clear()
    (container.update if isinstance(container, dict | set) else container.extend)(items)
