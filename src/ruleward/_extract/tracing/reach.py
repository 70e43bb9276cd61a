"""Finding the variables that a world's code can reach, and watching those that are constant.

Exploring takes Gymnasium's code and ours as given. A trace copies their constants too, and must
stand in for their NumPy, so it looks further than a `Survey` does.
"""

import builtins
import dis
import logging
import operator
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from enum import Enum
from functools import cached_property, lru_cache, partial
from itertools import pairwise
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import gymnasium
import numpy as np

from ruleward._extract.gym.adapting import Env, is_our_layer
from ruleward._extract.gym.compared import Compared
from ruleward._extract.gym.conventions import Conforming
from ruleward._extract.gym.costs import Costs
from ruleward._extract.gym.labelled import Labelled
from ruleward._extract.objects.chance import GENERATORS
from ruleward._extract.objects.variables import (
    ABSENT,
    Variable,
    enclosed_by,
    globals_of,
    is_users,
    package_of,
    slots_of,
)
from ruleward._extract.tracing.paths import refuse
from ruleward._extract.tracing.stand_ins import BUILT_INS, OUTSIDE
from ruleward._extract.tracing.symbolic_arrays import entries

_TRACED_MODULES = ("gymnasium.envs.", "gymnasium.wrappers.", "ruleward.worlds.")
_PLUMBING = {
    *("env", "spec", "metadata", "render_mode", "_np_random", "_np_random_seed", "_cached_spec"),
    *("_metadata", "_saved_kwargs", "_ezpickle_args", "_ezpickle_kwargs", "_abc_impl"),
}
_NEVER_CALLED = {"render", "close", "__init__"}  # Of an environment, by a traced step.
_DRAWING = ("pygame", "matplotlib", "PIL")
_INERT = (
    *(str, bytes, int, float, type(None), range, slice, np.generic, np.dtype, np.ufunc, Enum),
    *(ModuleType, PurePath, logging.Logger, type(len), type(np.clip)),
)
_CONTAINERS = (list, dict, set, deque)


class Reach:
    """What the code of some layers can reach.

    Args:
        layers: The wrappers that take part in a step, and last the world.
        apart: The variables that are known to change or to hold generators, by their identities.

    Attributes:
        constants: The other variables.
        generators: The variables that hold generators.
        built_ins: The globals, none of them set, that would hide a built-in that has a stand-in.
        namespaces: The attributes of the objects reached, which may gain more.
        asks_identity: Whether any of the code says `is True` or `is False`.
    """

    def __init__(self, layers: list[Env], apart: dict[Any, Variable]) -> None:
        self.apart = apart
        self.constants: list[Variable] = []
        self.generators = [Variable(vars(layers[-1]), "_np_random")]
        self.built_ins: list[Variable] = []
        self.namespaces: list[dict[str, Any]] = []
        self.asks_identity = False
        self._layers = layers
        self._own = {package_of(type(layer)) for layer in layers} - {"gymnasium"}
        self._seen: dict[Any, Any] = dict(apart)
        self._waiting: deque[tuple[Any, str, bool]] = deque()
        for layer in layers:
            self._waiting.append((layer, "env", True))
        for variable in apart.values():
            if not isinstance(variable.read(), GENERATORS):
                self._waiting.append((variable.read(), variable.name, False))
        while self._waiting:
            self._open(*self._waiting.popleft())

    def constant_ids(self) -> set[int]:
        """Return the ids of the objects reached, and of what the constants hold now."""
        reached = {key for key in self._seen if type(key) is int}
        return reached | {id(each.read()) for each in (*self.constants, *self.generators)}

    def _is_traced(self, code: Any) -> bool:
        return is_users(code, self._own) or str(code.__module__).startswith(_TRACED_MODULES)

    def _add(self, variables: Iterable[Variable]) -> None:
        for variable in variables:
            if variable.identity in self._seen:
                continue
            self._seen[variable.identity] = variable
            value = variable.read()
            if isinstance(value, GENERATORS):
                self.generators.append(variable)
            elif package_of(type(value)) not in _DRAWING:
                self.constants.append(variable)
                self._waiting.append((value, variable.name, True))

    def _open(self, value: Any, name: str, constant: bool) -> None:
        """Look into a value. The attributes of one that is not `constant` are part of the state."""
        if value is ABSENT or isinstance(value, _INERT) or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        kind = type(value)
        parts = _parts_of(value)
        if parts is not None:
            self._waiting.extend((part, name, constant) for part in parts)
        elif isinstance(value, FunctionType):
            self._open_function(value)
        elif isinstance(value, type):
            self._open_class(value)
        elif isinstance(value, gymnasium.Space):
            self.generators.append(Variable(vars(value), "_np_random"))
            self._waiting.append((getattr(value, "spaces", None), name, constant))
            if isinstance(value, gymnasium.spaces.Box):
                self._add([Variable(vars(value), "low"), Variable(vars(value), "high")])
        elif isinstance(value, gymnasium.Wrapper) and value not in self._layers:
            self._waiting.append((value.env, name, constant))
        elif self._is_traced(kind) or kind is SimpleNamespace:
            self._waiting.append((kind, name, True))
            if constant:
                self._open_object(value)
        elif package_of(kind) == "ruleward":
            self._open_ours(value, name)
        elif package_of(kind) not in ("typing", "__future__", *_DRAWING):
            refuse(f"its variable {name!r} holds a {kind.__name__}, whose state cannot be seen")

    def _open_object(self, value: Any) -> None:
        self._add(slots_of(value))
        if hasattr(value, "__dict__"):
            namespace = vars(value)
            self.namespaces.append(namespace)
            skipped = _PLUMBING if isinstance(value, gymnasium.Env) else ()
            self._add(Variable(namespace, name) for name in namespace if name not in skipped)

    def _open_ours(self, layer: Any, name: str) -> None:
        """Find the user's functions in a wrapper of ours. Its totals are no part of the state."""
        if isinstance(layer, Conforming):
            return
        if not (isinstance(layer, Labelled | Compared | Costs) and is_our_layer(layer)):
            refuse(f"its variable {name!r} holds a {type(layer).__name__}, which is not traced")
        self._add([Variable(vars(layer), "_obs")])
        if isinstance(layer, Labelled) and layer.labeller:
            self._waiting.append((layer.labeller.function, "label_fn", True))
        elif isinstance(layer, Compared):
            self._waiting.append((layer.variables, "variables", True))
        elif isinstance(layer, Costs) and layer.step_cost.function:
            self._waiting.append((layer.step_cost.given, "cost", True))

    def _open_class(self, kind: type) -> None:
        skipped: set[str] = set()
        if issubclass(kind, gymnasium.Env):
            skipped = _PLUMBING | _NEVER_CALLED
        for base in filter(self._is_traced, kind.__mro__):
            for name, value in vars(base).items():
                special = name.startswith("__") and not isinstance(value, FunctionType)
                made = type(value).__name__.endswith(("descriptor", "getter", "_abc_data"))
                if not (special or made or name in skipped or issubclass(kind, Enum)):
                    self._add([Variable(base, name)])

    def _open_function(self, function: FunctionType) -> None:
        if not self._is_traced(function):
            # A library's decorator, or a closure of ours, may hold a function of the user's.
            for variable in enclosed_by(function):
                if isinstance(variable.read(), FunctionType | MethodType):
                    self._waiting.append((variable.read(), variable.name, True))
            return
        for module in _imported_by(function.__code__):
            if module.partition(".")[0] in ("numpy", "random", *OUTSIDE):
                refuse(f"{function.__qualname__} imports {module} within itself")
        self.asks_identity |= _asks_identity(function.__code__)
        self._add(enclosed_by(function))
        for variable in globals_of(function, self._own):
            if variable.read() is not ABSENT or not hasattr(builtins, variable.name):
                self._add([variable])
            elif variable.name in BUILT_INS:
                self.built_ins.append(variable)


def _parts_of(value: Any) -> Iterable[Any] | None:
    """Return what a container, or a wrapper of functions, holds. For anything else, None."""
    if isinstance(value, np.ndarray):
        return value.flat if value.dtype == object else ()
    if isinstance(value, dict):
        return [*value, *value.values()]
    if isinstance(value, list | tuple | set | frozenset | deque):
        return [*value, type(value)]
    if isinstance(value, MethodType):
        if isinstance(value.__self__, GENERATORS):
            return ()
        return value.__self__, value.__func__
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if isinstance(value, property):
        return value.fget, value.fset
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, cached_property):
        return [value.func]
    if isinstance(value, operator.itemgetter) or type(value) is type(np.random.default_rng):
        return ()
    return None


@lru_cache(1024)
def _instructions(code: CodeType) -> list[dis.Instruction]:
    found = list(dis.get_instructions(code))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            found += _instructions(constant)
    return found


def _imported_by(code: CodeType) -> list[str]:
    return [each.argval for each in _instructions(code) if each.opname == "IMPORT_NAME"]


def _asks_identity(code: CodeType) -> bool:
    pairs = pairwise(_instructions(code))
    return any(op.opname == "IS_OP" and isinstance(before.argval, bool) for before, op in pairs)


def contents(container: Any) -> Any:
    """Return what a container or array holds now, in a form that compares without its entries."""
    if isinstance(container, np.ndarray):
        return entries(container).tobytes()
    if isinstance(container, dict):
        return _dict_contents(container)
    return list(map(id, container))


def _dict_contents(container: dict[Any, Any]) -> list[int]:
    return [*map(id, container), *map(id, container.values())]


def _content_reader(container: Any) -> Callable[[], Any]:
    """Return what gives the `contents` of a container, with no Python call for a plain array."""
    if type(container) is np.ndarray:
        return container.tobytes
    if isinstance(container, dict):
        return partial(_dict_contents, container)
    return partial(contents, container)


def _getter(names: list[str]) -> Callable[[dict[str, Any]], Iterable[Any]]:
    """Return what gives the values of `names` in a namespace."""
    if len(names) < 2:  # `itemgetter` would give no tuple.
        return lambda namespace: map(namespace.__getitem__, names)
    return operator.itemgetter(*names)


class Watch:
    """The constants of a `Reach` as they are now, with the containers and arrays that they hold.

    Attributes:
        held: Each of those containers and arrays, with the variable that holds it.
    """

    def __init__(self, reach: Reach) -> None:
        self._variables = list(reach.constants)
        self._values = [variable.read() for variable in self._variables]
        self._namespaces = reach.namespaces
        self._names = [_PLUMBING.union(namespace) for namespace in self._namespaces]
        self._accept(reach.apart)
        self.held = [
            (container, variable)
            for variable in self._variables
            for container in _containers_in(variable.read(), set())
        ]
        self._containers = [container for container, _ in self.held]
        # The copies also keep each entry alive, so that no other object can take its id.
        self._copies = [container.copy() for container in self._containers]
        self._contents = list(map(contents, self._containers))
        self._content_readers = list(map(_content_reader, self._containers))
        self._group()

    def _group(self) -> None:
        """Arrange to read each namespace in one call, since a shield asks at every step."""
        attributes: dict[int, dict[str, Any]] = {id(each): {} for each in self._namespaces}
        self._readers = []
        self._other_values = []
        for variable, value in zip(self._variables, self._values, strict=True):
            owner, name = variable.identity
            if owner in attributes and value is not ABSENT:
                attributes[owner][name] = value
            else:
                self._readers.append(variable.read)
                self._other_values.append(value)
        self._groups = []
        for namespace, names in zip(self._namespaces, self._names, strict=True):
            values = attributes[id(namespace)]
            self._groups.append((namespace, names, _getter(list(values)), list(values.values())))

    def holds(self) -> bool:
        """Return True if nothing has been touched. If it is False, ask `changed`."""
        try:
            for namespace, names, read, values in self._groups:
                if not (
                    all(map(operator.is_, read(namespace), values)) and names.issuperset(namespace)
                ):
                    return False
        except KeyError:  # An attribute has been deleted.
            return False
        return (
            all(map(operator.is_, map(operator.call, self._readers), self._other_values))
            and list(map(operator.call, self._content_readers)) == self._contents
        )

    def changed(self) -> list[Variable]:
        """Return the variables that have been touched, and the attributes that are new."""
        pairs = zip(self._variables, self._values, strict=True)
        found = [variable for variable, value in pairs if variable.read() is not value]
        for (container, variable), before in zip(self.held, self._contents, strict=True):
            if contents(container) != before:
                found.append(variable)
        return found + self._gained()

    def _gained(self) -> list[Variable]:
        return [
            Variable(namespace, name)
            for namespace, names in zip(self._namespaces, self._names, strict=True)
            for name in namespace
            if name not in names
        ]

    def ignore(self, variables: Iterable[Variable]) -> None:
        """Stop watching what these variables are bound to, and accept them as attributes."""
        ignored = {variable.identity for variable in variables}
        kept = [at for at, each in enumerate(self._variables) if each.identity not in ignored]
        self._variables = [self._variables[at] for at in kept]
        self._values = [self._values[at] for at in kept]
        self._accept(ignored)
        self._group()

    def _accept(self, identities: Collection[Any]) -> None:
        for namespace, names in zip(self._namespaces, self._names, strict=True):
            names.update(name for owner, name in identities if owner == id(namespace))

    def restore(self) -> None:
        """Put everything back, in place."""
        for variable in self._gained():
            variable.write(ABSENT)
        for variable, value in zip(self._variables, self._values, strict=True):
            variable.write(value)
        for container, copy, before in zip(
            self._containers, self._copies, self._contents, strict=True
        ):
            if contents(container) != before:
                _refill(container, copy)


def is_for_drawing(value: Any) -> bool:
    """Return whether a value is a window, a canvas or the like."""
    return package_of(type(value)) in _DRAWING


def _refill(container: Any, copy: Any) -> None:
    if isinstance(container, np.ndarray):
        entries(container)[...] = entries(copy)
        return
    container.clear()
    if isinstance(container, dict | set):
        container.update(copy)
    else:
        container.extend(copy)


def _containers_in(value: Any, seen: set[int]) -> Iterator[Any]:
    if id(value) in seen or not isinstance(value, (*_CONTAINERS, tuple, np.ndarray, partial)):
        return
    seen.add(id(value))
    if isinstance(value, (*_CONTAINERS, np.ndarray)):
        yield value
    for part in _parts_of(value) or ():
        yield from _containers_in(part, seen)
