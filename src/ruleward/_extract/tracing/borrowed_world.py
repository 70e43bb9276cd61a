"""A user's world while it is traced: stepping it, and changing its variables for a while."""

import builtins
import random
import traceback
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import numpy as np
from gymnasium import spaces

from ruleward._errors import NotExactError
from ruleward._extract.gym.adapting import Env, innermost, is_renderer, wrappers_of
from ruleward._extract.gym.costs import Costs
from ruleward._extract.objects.chance import GENERATORS
from ruleward._extract.objects.snapshot import Snapshot
from ruleward._extract.objects.survey import bypassed
from ruleward._extract.objects.variables import Variable
from ruleward._extract.tracing.paths import refuse
from ruleward._extract.tracing.reach import Reach, Watch
from ruleward._extract.tracing.stand_ins import StandIns
from ruleward._extract.tracing.symbols import Symbol
from ruleward._interrupts import uninterrupted

Changes = list[tuple[Variable, Any]]
_OURS = ("ruleward._", "numpy", "numba", "contextlib", "copy", "functools")


class UntraceableError(NotExactError):
    """A world's code cannot be compiled. The message says why, and where if there is a line."""


def untraceable(error: BaseException) -> UntraceableError:
    """Return the refusal for an error, naming the innermost line of the user's that led to it."""
    reason = str(error)
    if isinstance(error, Exception):
        reason = f"it raises {type(error).__name__}: {reason}"
    where = ""
    for frame, line in traceback.walk_tb(error.__traceback__):
        if not frame.f_globals.get("__name__", "").startswith(_OURS):
            where = f"{frame.f_code.co_filename}, line {line}: "
    return UntraceableError(where + reason)


def layers_of(env: Env) -> list[Env]:
    """Return the wrappers that take part in a step, and last the world."""
    idle = bypassed(env)
    wrappers = [each for each in wrappers_of(env) if each not in idle and not is_renderer(each)]
    return [*wrappers, innermost(env)]


@contextmanager
def changed(changes: Changes) -> Iterator[None]:
    """Give variables other values within the block."""
    before = [(variable, variable.read()) for variable, _ in changes]
    try:
        for variable, value in changes:
            variable.write(value)
        yield
    finally:
        with uninterrupted():
            for variable, value in before:
                variable.write(value)


def changes_for(reach: Reach, stand_ins: StandIns) -> Changes:
    """Return the changes by which the code that was reached finds the stand-ins."""
    changes = []
    for variable in reach.generators:
        changes.append((variable, stand_ins.of(fresh_generator(variable.read(), 0))))
    found = [(variable, variable.read()) for variable in reach.constants]
    found += [(variable, getattr(builtins, variable.name)) for variable in reach.built_ins]
    for variable, value in found:
        stand_in = stand_ins.of(value)
        if stand_in is not value:
            changes.append((variable, stand_in))
    return changes


def isolating_changes(layers: list[Env], reach: Reach) -> Changes:
    """Return the changes after which a step moves no generator, and is not counted or drawn."""
    changes: Changes = [(Variable(vars(layers[-1]), "render_mode"), None)]
    for wrapper, inner in pairwise(layers):
        changes.append((Variable(vars(wrapper), "env"), inner))
        if isinstance(wrapper, Costs):
            changes.append((Variable(vars(wrapper), "episode_cost"), 0.0))
            changes.append((Variable(vars(wrapper), "reported_labels"), _Unreported()))
    for seed, variable in enumerate(reach.generators):
        changes.append((variable, fresh_generator(variable.read(), seed)))
    changes.append((Variable(vars(layers[-1]), "_np_random_seed"), 0))
    return changes


@contextmanager
def borrowed(layers: list[Env]) -> Iterator[Watch]:
    """Let the block step ``layers[0]``, which then draws, counts and records nothing.

    Yields a watch on all the variables, which puts them back afterwards.
    """
    reach = Reach(layers, {})
    changes = isolating_changes(layers, reach)
    owners = [getattr(variable.read(), "__self__", None) for variable in reach.constants]
    generators = Snapshot(owner for owner in owners if isinstance(owner, GENERATORS))
    with generators.restored_afterwards(), changed(changes), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # An impossible path may warn.
        watch = Watch(reach)
        try:
            yield watch
        finally:
            with uninterrupted():
                watch.restore()


class _Unreported:
    """Takes the labels that a cost notes as met."""

    def __init__(self) -> None:
        self.names: set[str] = set()


def fresh_generator(like: Any, seed: int) -> Any:
    """Return a new generator of the same kind as `like`, or by default NumPy's."""
    if isinstance(like, random.Random):
        return random.Random(seed)
    if isinstance(like, np.random.RandomState):
        return np.random.RandomState(seed)
    return np.random.default_rng(seed)


def flattened(obs: Any, space: spaces.Space[Any]) -> list[Any]:
    """Return an observation's numbers, in the order of its space. A Discrete is one number."""
    parts: Iterable[tuple[Any, Any]]
    if isinstance(space, spaces.Dict) and isinstance(obs, Mapping):
        parts = [(obs[key], part) for key, part in space.items()]
    elif isinstance(space, spaces.Tuple):
        parts = zip(obs, space, strict=True)
    elif type(obs) is not Symbol and isinstance(obs, np.ndarray):
        return list(obs.flat)
    elif isinstance(obs, list | tuple):
        parts = [(part, space) for part in obs]
    else:
        return [obs]
    return [number for part, subspace in parts for number in flattened(part, subspace)]


def real_action(numbers: Any, space: spaces.Space[Any]) -> Any:
    """Return the action with these numbers: an int, or an array of the space's own type."""
    if isinstance(space, spaces.Discrete):
        return int(numbers[0])
    return np.array(numbers, space.dtype).reshape(space.shape or ())


def random_action(space: spaces.Space[Any], generator: np.random.Generator) -> Any:
    """Return an action's numbers, without moving the space's own generator."""
    if isinstance(space, spaces.Box):
        low = np.where(np.isfinite(space.low), space.low, np.minimum(space.high, 1) - 2)
        high = np.where(np.isfinite(space.high), space.high, low + 2)
        numbers = generator.uniform(low, high)
    else:
        numbers = np.array([generator.choice(values) for values in choices_of(space)])
    return np.array(numbers, space.dtype).astype(np.float64).ravel()


def choices_of(space: spaces.Space[Any]) -> list[range]:
    """Return the values of each number of a discrete action."""
    if isinstance(space, spaces.Discrete):
        return [range(space.start, space.start + space.n)]
    if isinstance(space, spaces.MultiDiscrete):
        pairs = zip(space.start.flat, space.nvec.flat, strict=True)
        return [range(start, start + count) for start, count in pairs]
    if isinstance(space, spaces.MultiBinary):
        return [range(2)] * int(np.prod(space.shape))
    return refuse(f"its actions are a {type(space).__name__}")
