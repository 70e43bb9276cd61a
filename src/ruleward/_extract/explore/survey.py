"""Finding every variable that an environment's code can reach."""

from collections.abc import Iterator
from contextlib import suppress
from types import FunctionType
from typing import Any

import gymnasium

from ruleward._errors import NotExactError
from ruleward._extract.checks.variables import ABSENT, Variable, is_users, package_of, variables_of
from ruleward._extract.explore.freezing import Surveyor, UnfreezableError
from ruleward._extract.explore.generators import KINDS
from ruleward._extract.explore.substitution import BUILT_INS
from ruleward._extract.gym.adapting import (
    Env,
    innermost,
    is_bookkeeping,
    is_recorder,
    own_time_limit,
    wrappers_of,
)
from ruleward._extract.gym.keyed import KeyedEnv
from ruleward._extract.gym.skipped_steps import may_repeat
from ruleward._mdp.model_env import Sampler

# What Gymnasium keeps in every environment or wrapper, and our own spy on `step`.
_PLUMBING = {
    *("spec", "metadata", "render_mode", "_np_random_seed", "step"),
    *("_cached_spec", "_metadata", "_saved_kwargs", "_ezpickle_args", "_ezpickle_kwargs"),
}
# What the renderers of Gymnasium's and MiniGrid's worlds keep between frames.
_DRAWING = {"render_size", "tile_cache"}


def bypassed(env: Env) -> list[Env]:
    """Return the wrappers that only count or record the steps of `env`, one for one.

    They are left out while it is explored, and their time limits are those of the result. Beneath
    a wrapper that may skip steps, a time limit counts other steps, so only mere checkers go.
    """
    found: list[Env] = []
    beneath = False
    for wrapper in wrappers_of(env):
        beneath |= may_repeat(wrapper)
        if is_bookkeeping(wrapper):
            found += [] if beneath and own_time_limit(wrapper) else [wrapper]
        elif is_recorder(wrapper) and not beneath:
            found.append(wrapper)
    return found


class Survey:
    """The variables of an environment and its wrappers, and those that their code names.

    Installed libraries are not entered, unless the world or one of its wrappers comes from them.

    Attributes:
        variables: The variables.
        owners: The environments whose attributes are among them: these layers, and any that they
            hold. They are never copied.
        built_ins: The globals by which that code would find one of `BUILT_INS`. None is set.
    """

    def __init__(self, env: Env) -> None:
        layers = [*wrappers_of(env), innermost(env)]
        self._world, self._left_out = layers[-1], bypassed(env)
        self._own = {package_of(type(each)) for each in layers} - {"gymnasium"}
        self.variables: list[Variable] = []
        self.owners: list[Any] = []
        self.built_ins: list[Variable] = []
        self._seen: set[object] = set()
        self._names: list[tuple[dict[str, Any], set[str]]] = []
        self._surveyed = 0
        for layer in layers:
            self._add_owner(layer)
        self.extend()

    def is_complete(self) -> bool:
        """Return whether no owner has gained an attribute."""
        for namespace, names in self._names:  # noqa: SIM110
            if not names.issuperset(namespace):
                return False
        return True

    def is_layer(self, value: object) -> bool:
        """Return whether `value` is this world, in any wrappers, also those put on later."""
        return isinstance(value, gymnasium.Env) and innermost(value) is self._world

    def extend(self) -> None:
        """Add the attributes that owners have gained, and all that can be reached from them."""
        while self._add_attributes() or self._surveyed < len(self.variables):
            variable, self._surveyed = self.variables[self._surveyed], self._surveyed + 1
            if not isinstance(value := variable.read(), gymnasium.Env | KeyedEnv):
                surveyor = Surveyor(dict.fromkeys(map(id, self.owners), 0))
                with suppress(UnfreezableError):  # It may be ignored. If not, it is refused later.
                    surveyor.freeze(value)
                for code in surveyor.code:
                    self._add_code(code)
            elif not self.is_layer(value):
                self._add_owner(value)

    def _add_attributes(self) -> bool:
        count = len(self.variables)
        for namespace, names in () if self.is_complete() else self._names:
            for name in [each for each in namespace if each not in names]:
                names.add(name)
                self._add(Variable(namespace, name))
        return len(self.variables) > count

    def _add_owner(self, owner: Any) -> None:
        if any(owner is each for each in self.owners):
            return
        self.owners.append(owner)
        if owner not in self._left_out:
            names = _PLUMBING | _DRAWING | ({"env"} if self.is_layer(owner) else set())
            self._names.append((vars(owner), names))
            for variable in variables_of(owner, self._own):
                self._add(variable)
            self._add_code(type(owner))

    def _add(self, variable: Variable) -> None:
        if isinstance(variable.read(), Sampler):  # It only caches rows of a model that is watched.
            return
        if variable.identity not in self._seen and variable.name not in _DRAWING:
            self._seen.add(variable.identity)
            self.variables.append(variable)
            if type(variable.read()).__module__.startswith("numba."):
                self._add_compiled(variable)

    def _add_compiled(self, variable: Variable) -> None:
        """Refuse a function for Numba that draws: nothing can stand in for Numba's generator."""
        function = getattr(variable.read(), "py_func", None)
        if not isinstance(function, FunctionType):
            return
        names = function.__code__.co_names
        owners = [getattr(function.__globals__.get(name), "__self__", None) for name in names]
        modules = [getattr(function.__globals__.get(name), "__name__", "") for name in names]
        if (
            "random" in names
            or "numpy.random" in modules
            or any(isinstance(e, KINDS) for e in owners)
        ):
            raise NotExactError(
                f"its compiled function {variable.name!r} draws from Numba's generator, which "
                "cannot be enumerated. Draw from np_random, outside that function"
            )
        self._add_code(function)

    def _add_code(self, code: Any) -> None:
        if id(code) in self._seen:
            return
        self._seen.add(id(code))
        if isinstance(code, property):
            for function in filter(None, (code.fget, code.fset)):
                self._add_code(function)
        elif isinstance(code, type):
            for variable in variables_of(code, self._own):
                if _is_written_by_hand(variable):
                    self._add(variable)
            for base in code.__bases__:
                self._add_code(base)
        elif isinstance(code, FunctionType) and is_users(code, self._own):
            for variable in (*variables_of(code, self._own), *_enclosed(code)):
                if variable.name in BUILT_INS and _is_unset(variable):
                    self.built_ins.append(variable)
                else:
                    self._add(variable)


def _is_unset(variable: Variable) -> bool:
    return variable.read() is ABSENT or variable.read() is BUILT_INS[variable.name]


def _is_written_by_hand(variable: Variable) -> bool:
    """Return whether a class's attribute is the user's, and not put there by Python."""
    value, name = variable.read(), variable.name
    if name.startswith("__") and name.endswith("__"):
        return isinstance(value, FunctionType)
    made = type(value).__name__.endswith(("descriptor", "getter")) or name.startswith("_abc_")
    return not made and name not in _PLUMBING - {"step"} and value is not ABSENT


def _enclosed(function: FunctionType) -> Iterator[Variable]:
    names = function.__code__.co_freevars
    for name, cell in zip(names, function.__closure__ or (), strict=True):
        if name != "__class__":  # Python's own, for `super()`.
            yield Variable(cell, "cell_contents", name)
    for attribute in "__defaults__", "__kwdefaults__":
        if getattr(function, attribute):
            yield Variable(function, attribute, f"{function.__name__}.{attribute}")
    yield from (Variable(vars(function), name) for name in vars(function))
