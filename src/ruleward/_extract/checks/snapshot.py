"""Stepping a user's world, and calling a user's functions, without leaving a trace in them."""

import operator
import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice, pairwise
from types import (
    BuiltinMethodType,
    FunctionType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from ruleward._extract.checks.variables import is_users, package_of, variables_of
from ruleward._extract.gym.adapting import Env, innermost, is_recorder, is_renderer, wrappers_of
from ruleward._extract.gym.labelled import labeller_of
from ruleward._extract.source import Modelled
from ruleward._interrupts import uninterrupted
from ruleward._restorable import Restorable

_Restorer = Callable[[], object]

_PLAIN = frozenset({int, float, str, bool, type(None)})
# A policy may hold a whole replay buffer. These keep its snapshot to some hundredths of a second.
_MOST_OBJECTS, _MOST_ENTRIES, _MOST_OPENED = 20_000, 2_000_000, 1000


@contextmanager
def restoring(env: Env, *code: object) -> Iterator[Env]:
    """Yield the real environment to step, then put it back as it was, mid-episode or not.

    A copy would not do: a label function may read the very object that the user holds, or a list
    inside it. Meanwhile nothing is drawn or logged, and the world has a fixed seed.
    Its label and reward functions are put back too, as is any other `code`.
    """
    world, wrappers = innermost(env), [each for each in wrappers_of(env) if not is_renderer(each)]
    trackers = [each for w in wrappers if (each := getattr(w, "memory_tracker", None))]
    paying = [function for each in trackers for function in each.spec.user_functions]
    labelling = [each.function for w in wrappers if (each := labeller_of(w))]
    layers = [world, *wrappers]
    functions = _code_restorers([*code, *labelling, *paying], set(map(id, layers)))
    with _undoing([*_world_restorers(layers), *functions]), ExitStack() as borrowing:
        for each in wrappers:
            if isinstance(each, Modelled):
                borrowing.enter_context(each.borrowed())
        vars(world).update(render_mode=None, _np_random=np.random.default_rng(0))
        for wrapper, inner in pairwise([*wrappers, world]):
            vars(wrapper)["env"] = inner
            if is_recorder(wrapper):  # Stable-Baselines3's Monitor reads these two.
                vars(wrapper).update(results_writer=None, allow_early_resets=True)
        for tracker in trackers:
            tracker.alternatives = None  # They would note the counters met.
        yield [*wrappers, world][0]


@contextmanager
def restoring_code(*code: object) -> Iterator[None]:
    """Put back whatever state these functions or objects hold, once the block has called them.

    A table asks about states that no episode has visited, which could set a latch for good.
    """
    with _undoing(list(_code_restorers(code, set()))):
        yield


@contextmanager
def _undoing(restorers: list[_Restorer]) -> Iterator[None]:
    python, numpy = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        with uninterrupted():
            random.setstate(python)
            np.random.set_state(numpy)
            for restore in restorers:
                restore()


def _world_restorers(layers: list[Env]) -> Iterator[_Restorer]:
    """Yield what puts back containers, generators, and objects of the world's own package."""
    own = {package_of(type(layers[0]))} - {"ruleward", "gymnasium"}
    seen, waiting = set(map(id, layers)), list[Any](map(vars, layers))
    while waiting:
        if type(value := waiting.pop()) in _PLAIN or id(value) in seen:
            continue
        seen.add(id(value))
        if restore := data_restorer(value):
            yield restore
        elif isinstance(value, SimpleNamespace | Restorable) or package_of(type(value)) in own:
            waiting.append(getattr(value, "__dict__", None))
        waiting += _items(value)


def _code_restorers(code: Iterable[object], seen: set[int]) -> Iterator[_Restorer]:
    """Yield what puts back all that users' `code` can reach, nearest first, short of libraries."""
    waiting, left, room = deque[Any](code), _MOST_OBJECTS, _MOST_ENTRIES
    roots = (each if isinstance(each, FunctionType | MethodType) else type(each) for each in code)
    own = {package_of(each) for each in roots}
    while waiting and left:
        if type(value := waiting.popleft()) in _PLAIN or id(value) in seen:
            continue
        seen.add(id(value))
        left -= 1
        if (size := _size(value)) > room:
            continue
        room -= size
        if restore := data_restorer(value):
            yield restore
        waiting += islice(_items(value), _MOST_OPENED)
        for variable in variables_of(value, own):
            waiting.append(before := variable.read())
            yield partial(variable.write, before)
        waiting += _parts(value, own)


def _parts(value: Any, own: set[str]) -> list[object]:
    """Return the objects through which a callable or an object can keep state."""
    if isinstance(value, MethodType | BuiltinMethodType | staticmethod | classmethod):
        return [getattr(value, "__self__", None), getattr(value, "__func__", None)]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, FunctionType):
        if not is_users(value, own):
            return []
        return [value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value)]
    if isinstance(value, type | ModuleType):
        return []
    if isinstance(value, SimpleNamespace | Restorable) or is_users(type(value), own):
        return [getattr(value, "__dict__", None), *type(value).__mro__]
    return []


def _size(value: object) -> int:
    if isinstance(value, np.ndarray):
        return value.size
    return len(value) if isinstance(value, list | deque | set | dict) else 0


def _items(value: object) -> Iterable[object]:
    if isinstance(value, dict):
        return value.values()
    return value if isinstance(value, list | tuple | deque | set) else ()


def data_restorer(value: Any) -> _Restorer | None:
    """Return what puts back a container, an array or a generator; None for anything else."""
    if isinstance(value, list | deque | set | dict):
        return partial(_refill, value, (dict if isinstance(value, dict) else list)(value))
    if isinstance(value, np.ndarray) and value.flags.writeable:
        return partial(np.copyto, value, value.copy())
    if isinstance(value, np.random.Generator):
        return partial(setattr, value.bit_generator, "state", value.bit_generator.state)
    if isinstance(value, np.random.RandomState):
        return partial(value.set_state, value.get_state(legacy=False))
    return partial(value.setstate, value.getstate()) if type(value) is random.Random else None


def _refill(container: Any, items: Any) -> None:
    views = [(container, items), (_items(container), _items(items))]
    if len(container) == len(items) and all(all(map(operator.is_, *pair)) for pair in views):
        return  # Also spares a container that forbids changes.
    container.clear()
    (container.update if isinstance(container, dict | set) else container.extend)(items)
