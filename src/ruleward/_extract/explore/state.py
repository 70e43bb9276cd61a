"""An environment's inner state: reading it, putting it back, and telling it from constants."""

import copy
import operator
from collections.abc import Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import gymnasium
import numpy as np

from ruleward._errors import NotExactError
from ruleward._extract.checks.snapshot import data_restorer, restoring_code
from ruleward._extract.checks.variables import Variable
from ruleward._extract.explore.freezing import (
    FROZEN_STAND_INS,
    PLAIN,
    Freezer,
    Surveyor,
    Thawer,
    UnfreezableError,
    layout_of,
    same_types,
    view_of,
)
from ruleward._extract.explore.generators import GLOBALS, KINDS
from ruleward._extract.explore.substitution import real_sources
from ruleward._extract.explore.survey import Survey
from ruleward._interrupts import uninterrupted

Values = Sequence[Hashable]
"""The frozen value of each variable of the state."""


class InnerState:
    """Splits the variables into those of the state, those ignored, and constants.

    Freezing a large map on every step would be slow. So a variable is a constant until it is seen
    to change, and constants are only compared with shallow copies, which is done in C.

    Args:
        survey: The variables.
        changing: Those known to change.
        ignored: Those that are no part of the state, or their names.

    Attributes:
        variables: Those of the state.
        ignored: Those ignored.
        freezer: What froze the latest `read`.
    """

    def __init__(
        self, survey: Survey, changing: Collection[Variable], ignored: Collection[object]
    ) -> None:
        self.survey, self.variables, self.ignored = survey, list[Variable](), list[Variable]()
        self._constants: list[Variable] = []
        self._known = dict(zip(map(id, survey.owners), range(len(survey.owners)), strict=True))
        for variable in survey.variables:
            if variable.name in ignored or variable in ignored:
                self.ignored.append(variable)
            elif variable in changing or self._is_opaque(variable):
                self.variables.append(variable)
            else:
                self._constants.append(variable)
        self._readers = [each.read for each in self.variables]
        self._constant_readers = [each.read for each in self._constants]
        self._frozen_constants = self._watch_constants()
        self.freezer = self._unused = Freezer({})  # A state of plain values needs no new one.
        self._last: Values | None = None
        self._ordinary = real_sources()

    def _is_opaque(self, variable: Variable) -> bool:
        if self.survey.is_layer(variable.read()):
            return False
        _frozen(surveyor := Surveyor(self._known), variable, variable.read())
        return surveyor.opaque

    def _watch_constants(self) -> list[Hashable]:
        """Note the constants as they are now, and return them frozen."""
        owners = self.survey.owners
        freezer = Freezer({id(each): number for number, each in enumerate(owners)})
        self._values = [each.read() for each in self._constants]
        frozen, self._holders = [], list[Variable]()
        for variable, value in zip(self._constants, self._values, strict=True):
            frozen.append(
                None if self.survey.is_layer(value) else _frozen(freezer, variable, value)
            )
            while freezer.views:  # Another variable may come to look at the same memory.
                freezer.freeze(freezer.views.pop().base)
            self._holders += [variable] * (len(freezer.objects) - len(self._holders))
        self._objects, self._spaces = [*owners, *freezer.objects], freezer.random
        self._known = {id(each): number for number, each in enumerate(self._objects)}
        self._watched = [getattr(each, "__dict__", each) for each in freezer.objects]
        self._arrays = [each for each in self._watched if isinstance(each, np.ndarray)]
        self._containers = [each for each in self._watched if not isinstance(each, np.ndarray)]
        self._bytes = [each.tobytes() for each in self._arrays]
        self._copies = [each.copy() for each in self._containers]
        return frozen

    def constants_hold(self) -> bool:
        """Return whether no constant has been touched, and no attribute added."""
        try:
            return (
                all(map(operator.is_, map(operator.call, self._constant_readers), self._values))
                and self._containers == self._copies
                and (not self._arrays or list(map(np.ndarray.tobytes, self._arrays)) == self._bytes)
                and self.survey.is_complete()
            )
        except ValueError:  # An array has been replaced, and has no truth value.
            return False

    def changed_constants(self) -> list[Variable]:
        """Return the constants that have been touched. The survey gains any new variables."""
        copies, data = iter(self._copies), iter(self._bytes)
        self.survey.extend()
        pairs = zip(self._constants, self._values, strict=True)
        changed = [variable for variable, value in pairs if variable.read() is not value]
        for holder, each in zip(self._holders, self._watched, strict=True):
            same = False
            with suppress(ValueError):
                array = isinstance(each, np.ndarray)
                same = each.tobytes() == next(data) if array else each == next(copies)
            changed += [] if same else [holder]
        return changed

    def differing_constant(self) -> Variable | None:
        """Return a constant that has another value now, if any. Equal new objects are adopted."""
        if self.constants_hold():
            return None
        count = len(self._constants) + len(self.variables) + len(self.ignored)
        self.survey.extend()
        pairs = zip(self._constants, self._watch_constants(), self._frozen_constants, strict=True)
        differing = [variable for variable, now, before in pairs if now != before]
        if differing := differing + self.survey.variables[count:]:
            self._values = [object()] * len(self._values)  # So that they do not seem to hold.
        return next(iter(differing), None)

    def read(self, bases: Collection[int] = ()) -> Values:
        """Return the state. It is read again if arrays share memory, with their `bases`."""
        freezer, values = self._unused, list(map(operator.call, self._readers))
        for at, value in enumerate(values):
            if (kind := type(value)) in PLAIN:
                continue
            if kind in FROZEN_STAND_INS:
                values[at] = FROZEN_STAND_INS[kind]
                continue
            freezer = Freezer(self._known, bases) if freezer is self._unused else freezer
            values[at] = _frozen(freezer, self.variables[at], value)
        if freezer.views and not bases and (bases := freezer.shared_bases()):
            return self.read(bases)
        self.freezer = freezer
        self._last = None if freezer.shared else values
        return values

    def write(self, values: Values, generators: dict[Any, Any], just_read: bool = False) -> None:
        """Put the environment into a state.

        Args:
            values: The state.
            generators: What it gets for each kind of generator.
            just_read: Whether nothing has run since the last `read`, and no two parts of `values`
                share an object. Then the variables that are already right are left alone.
        """
        last, self._last = self._last if just_read else None, None
        thawer = None
        for at, value in enumerate(values):
            if last is not None and last[at] is value:
                continue
            if type(value) is not tuple:
                self.variables[at].write(value)
            elif last is None or last[at] != value or not same_types(last[at], value):
                thawer = thawer or Thawer(self._objects, generators)
                self.variables[at].write(thawer.thaw(value))

    def held(self) -> list[tuple[Variable, Any]]:
        """Return the variables that are generators, with their values."""
        return [(each, value) for each in self.variables if isinstance(value := each.read(), KINDS)]

    def place(
        self, values: Values, held: list[tuple[Variable, Any]], guards: dict[Any, Any] | None = None
    ) -> None:
        """Do as `write`, with ordinary generators, those `held` or new ones, and any `guards`."""
        self.write(values, self._ordinary | (guards or {}))
        for variable, generator in held:
            variable.write(generator)

    def generators(self) -> list[Any]:
        """Return the generators and the spaces that the environment holds now."""
        self.read()
        return [*self._spaces, *self.freezer.random]

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """Let the block run the environment on copies of its variables, then put it all back."""
        moving = [*self.variables, *self.ignored]
        saved = [(each, each.read()) for each in self.survey.variables]
        spaces = [each for each in self.generators() if isinstance(each, gymnasium.Space)]
        data = [*self._watched, *(each.np_random for each in spaces)]
        restorers = [restore for each in data if (restore := data_restorer(each))]
        namespaces = [(vars(each), dict(vars(each))) for each in self.survey.owners]
        memo = {id(each): each for each in (*self._objects, *spaces, *GLOBALS.values())}
        for view in self.freezer.views:  # `deepcopy` would give each its own memory.
            if id(view.base) in self.freezer.bases:
                memo[id(view)] = view_of(copy.deepcopy(view.base, memo), *layout_of(view))
        with restoring_code():
            try:
                for variable in moving:
                    value = variable.read()
                    # An open file or a SystemRandom, say, can only be shared.
                    with suppress(TypeError, NotImplementedError):
                        variable.write(
                            value if type(value) in PLAIN else copy.deepcopy(value, memo)
                        )
                yield
            finally:
                with uninterrupted():
                    for restore in restorers:
                        restore()
                    for variable, value in saved:
                        variable.write(value)
                    for namespace, before in namespaces:
                        for name in namespace.keys() - before.keys():
                            del namespace[name]
                        namespace.update(before)


def _frozen(freezer: Freezer, variable: Variable, value: object) -> Hashable:
    try:
        return freezer.freeze(value)
    except UnfreezableError as error:
        raise NotExactError(
            f"its variable {variable.name!r} holds a {error.args[0].__name__}, whose state cannot "
            f"be saved. If no step depends on it, pass ignore=[{variable.name!r}]"
        ) from None
