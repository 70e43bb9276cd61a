"""Stepping the real world's own objects, and then putting them back as they were."""

import builtins
import random
from collections.abc import Callable, Hashable
from itertools import pairwise
from types import FunctionType, ModuleType
from typing import Any, TypeVar

import numpy as np

from ruleward._envs.lookahead.fresh_numbers import (
    DrawWatch,
    SavedGenerators,
    generators_in,
    refresh,
    spaces_in,
)
from ruleward._envs.lookahead.wall_clock import refuse_wall_clocks
from ruleward._errors import NotExactError
from ruleward._extract.gym.adapting import Env, innermost, is_recorder, wrappers_of
from ruleward._extract.objects.constants import Constants
from ruleward._extract.objects.randomness import entropy_watched
from ruleward._extract.objects.snapshot import Snapshot
from ruleward._extract.objects.state import InnerState
from ruleward._extract.objects.survey import Survey, bypassed
from ruleward._extract.objects.variables import ABSENT, Variable
from ruleward._extract.objects.walking import STATE, scope_of_code, walk
from ruleward._interrupts import uninterrupted
from ruleward._mdp.model_env import ModelEnv

Result = TypeVar("Result")

_OF_EXPLORING = ". If no step depends on it, pass ignore="
_COPIED = ("_source", "_layers", "env", "_world", "rng")


class _ConstantTouchedError(Exception):
    """An imagined run has changed a variable that had never been seen to change."""


class Sandbox:
    """Lends a world to imagined runs.

    Only the variables that are known to change are saved for each loan. If a run touches another,
    all is put back from a larger snapshot, that variable joins them, and the work is done again.

    Args:
        world: The labelled world.
        source: What fresh numbers come from.

    Attributes:
        env: What to step during a loan. It has no recorder, and no time limit of a wrapper's.
        rng: A generator for backups and spaces, which is treated as the world's are.
    """

    def __init__(self, world: Env, source: random.Random) -> None:
        self._source = source
        skipped = bypassed(world)
        wrappers = [e for e in wrappers_of(world) if e not in skipped and not is_recorder(e)]
        self._layers = [*wrappers, innermost(world)]
        self.env = self._layers[0]
        self._world = world
        self._changing: set[Variable] = set()
        self._state: InnerState | None = None
        self.rng = np.random.default_rng(0)

    def __getstate__(self) -> dict[str, Any]:
        """Let a copy survey its own world. Our variables would go on reading the original."""
        kept = {name: vars(self)[name] for name in _COPIED}
        return kept | {"_changing": set(), "_state": None}

    @property
    def state(self) -> InnerState:
        """The world's variables, as of the latest loan."""
        assert self._state is not None
        return self._state

    def lend(self, work: Callable[[], Result], code: tuple[Any, ...] = ()) -> Result:
        """Return the result of `work`, which may step `env`, and may be called again.

        Args:
            work: It must call `check` after each run.
            code: Users' objects that `work` calls. They are put back too.
        """
        try:
            while True:
                try:
                    return self._lend_once(work, code)
                except _ConstantTouchedError:
                    continue
        except NotExactError as refusal:
            reason = str(refusal).partition(_OF_EXPLORING)[0]
            raise NotExactError(
                f"The look-ahead shield cannot save and restore this world: {reason}."
            ) from refusal.__cause__

    def has_changed(self) -> bool:
        """Return whether a constant has been given another value since the latest loan."""
        if self._state is None:
            return True
        changed = self._state.differing_constant() is not None
        if changed or self._state.constants is not self._saved_constants:
            self._split()
        return changed

    def _lend_once(self, work: Callable[[], Result], code: tuple[Any, ...]) -> Result:
        if self._state is None or not self._constants_hold():
            self._split()
        state = self.state
        self._start, held = self.save()
        self._others = [self.rng]
        if code:
            called = list(walk(code, scope_of_code(code), state.constants.numbers))
            self._start.add(called)
            self._others += [value for value, _ in called]
        self._generators = generators_in([*held, *self._others])
        self._own_generators = [vars(each).get("_np_random") for each in self._spaces]
        self._real_numbers = SavedGenerators(self._generators)
        around = Snapshot(map(vars, state.survey.owners))
        try:
            self._real_numbers.take_spare_normal()
            self._isolate()
            self.refresh()
            with entropy_watched() as self._entropy:
                result = work()
        finally:
            self._touched = False
            try:
                self._restore(around)
            except KeyboardInterrupt:  # Holding Ctrl-C back is slow, so wait until one has come.
                with uninterrupted():
                    self._constants.restore()
                    self._restore(around)
                raise
        if self._touched:
            raise _ConstantTouchedError
        return result

    def _restore(self, around: Snapshot) -> None:
        if not self._constants_hold():
            known = len(self._survey.variables)
            self._survey.extend()
            self._changing.update(self._data.changed())
            self._changing.update(self._survey.variables[known:])
            self._constants.restore()
            self._touched = True
        self._start.restore()
        around.restore()
        self._real_numbers.restore()
        for space, generator in zip(self._spaces, self._own_generators, strict=False):
            vars(space)["_np_random"] = generator
        self._own_generators = []
        if self._touched:
            self._split()

    def _constants_hold(self) -> bool:
        return self._data.hold() and self._survey.is_complete()

    def _split(self) -> None:
        """Tell the state from the constants anew, as the world is now."""
        if self._state is None:
            self._survey = Survey(self._world, {})
            refuse_wall_clocks(self._survey.functions)
        self._survey.extend()
        state = InnerState(self._survey, self._changing, ())
        data = [each for each in state.constants.variables if not _is_definition(each)]
        self._data = Constants(data, self._survey)
        self._constants = Snapshot([*self._data.watched, *data])
        self._spaces = spaces_in(state.constants.spaces)
        self._saved_constants = state.constants
        self._state = state

    def _isolate(self) -> None:
        """Go round the recorders, and switch rendering off."""
        for wrapper, inner in pairwise(self._layers):
            vars(wrapper)["env"] = inner
        for space in self._spaces:
            vars(space)["_np_random"] = self.rng
        for owner in self._survey.owners:
            if vars(owner).get("render_mode") is not None:
                vars(owner)["render_mode"] = None
            if isinstance(owner, ModelEnv):
                vars(owner)["_is_imagined"] = True

    def refresh(self) -> None:
        """Give every generator fresh numbers."""
        for generator in self._generators:
            refresh(generator, self._source)

    # What follows is for the work of a loan.

    def save(self) -> tuple[Snapshot, list[Any]]:
        """Return a snapshot of the variables that change, and the objects that they hold."""
        state = self.state
        snapshot = Snapshot(state.variables)
        held = []
        values = [each.read() for each in state.variables]
        for value, kind in walk(values, STATE, state.constants.numbers):
            if not kind.can_restore(type(value)):
                state.save()  # This refuses the variable by name.
            snapshot.save(value, kind)
            held.append(value)
        return snapshot, held

    def check(self) -> None:
        """Start the work again if it has touched what is not saved for each loan."""
        if not self._constants_hold():
            raise _ConstantTouchedError

    def rewind(self) -> None:
        """Go back to where the loan began, with fresh numbers."""
        self.check()
        self._start.restore()
        self._isolate()
        self.refresh()

    def watch(self, *, after_reset: bool = False) -> Callable[[], bool]:
        """Return what tells whether anything is drawn from now on. A reset may make generators."""
        generators = self._generators
        if after_reset:
            self.check()
            generators = generators_in([*self.save()[1], *self._others])
        draws = DrawWatch(generators)
        self._entropy.clear()
        return lambda: draws.drew() or bool(self._entropy)

    def frozen(self) -> list[Hashable]:
        """Return the value of each of the variables of `state`."""
        self.check()
        return list(self.state.read())


def _is_definition(variable: Variable) -> bool:
    """Return whether it is built in, or made by `def`, `class` or `import`. Such, as most are."""
    value = variable.read()
    if value is ABSENT:  # Code names `len`, say, and its module has no such global.
        return variable.name in vars(builtins)
    if isinstance(value, FunctionType | type):
        return value.__name__ == variable.name
    return isinstance(value, ModuleType | property)
