"""Seeing every read of the attributes that are guessed to be idle.

While a field is watched, its class has a descriptor of that name. What a run writes to the field
is kept aside, and forgotten when the next run begins. A run that reads it after writing it thus
gets what a real step gets. A run that reads it first gets a sample, once it is known that the code
can only record what it reads.
"""

import copy
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from threading import get_ident
from types import FrameType
from typing import Any, NoReturn

import gymnasium

from ruleward._errors import NotExactError, RulewardError
from ruleward._extract.explore.idle.callers import Callers
from ruleward._extract.explore.idle.recording import MattersError, Path, Use
from ruleward._extract.explore.idle.sharing import is_own_dict, sharing_of
from ruleward._extract.gym.adapting import Env
from ruleward._extract.objects.fields import Field, FieldWatcher
from ruleward._extract.objects.variables import ABSENT, Variable
from ruleward._interrupts import uninterrupted


class WrongGuess(BaseException):
    """A field is not idle. It is no `Exception`, so that the user's code lets it pass."""


class Watch:
    """Watches some fields, and finds those among them that are needed.

    Attributes:
        guessed: The fields that are left out of the state.
        screened: Fields that keep their real values, and are only observed.
        named: The fields that the user ignores, with the variable that stands for each.
        needed: Those that have proved not to be idle.
        accumulating: Those whose earlier value has been read, but only to record it.
        stepped: Those that a step has written.
        is_placed: Whether the world has been put into a state for other code to look at.
    """

    def __init__(self) -> None:
        self.guessed: set[Field] = set()
        self.screened: set[Field] = set()
        self.named: dict[Field, Variable] = {}
        self.needed: set[Field] = set()
        self.accumulating: set[Field] = set()
        self.stepped: set[Field] = set()
        self.is_placed = False
        self._is_checking = True
        self._callers = Callers()
        self._watchers: dict[Field, _Watcher] = {}
        self._samples: dict[Field, Any] = {}
        # What all runs have shown. Levels count as in `Sharing`.
        self._changed: dict[Field, int] = {}  # The deepest level that is changed in place.
        self._foreign: dict[Field, float] = {}  # The first that may hold a shared object.
        self._active: set[Field] = set()
        self._inspected: set[Field] = set()
        self._distrusted: set[Field] = set()
        self._flows: set[tuple[Field, Field, int]] = set()  # From, to, and the level stored.
        # What this run has done.
        self._values: dict[tuple[int, Field], Any] = {}
        self._holders: list[object] = []  # Kept, so that no other object gets the id of one.
        self._written: set[tuple[int, Field]] = set()
        self._tainted: set[Field] = set()  # Their values may depend on earlier runs.
        self._filled: set[Field] = set()  # Such a value has been put inside them.
        self._given_objects: set[Field] = set()
        self._lines: dict[tuple[str, int], Field] = {}

    @contextmanager
    def installed(self, fields: Iterable[Field], *, checking: bool = True) -> Iterator[None]:
        """Watch `fields` during the block. Without `checking`, any read is let pass."""
        watchers = {each: _Watcher(self, each) for each in fields if each not in self._watchers}
        self._is_checking = checking
        try:
            for field, watcher in watchers.items():
                self._watchers[field] = watcher
                setattr(field.owner, field.name, watcher)
            yield
        finally:
            with uninterrupted():
                for field, watcher in watchers.items():
                    Variable(field.owner, field.name).write(watcher.default)
                    self._watchers.pop(field, None)
                self.forget_run()

    def note_existing(self, holder: object, field: Field) -> None:
        """Note what a field holds before any run."""
        if field.name in vars(holder):
            self._note_value(vars(holder), field.name, field, is_sample=True)

    def forget_run(self) -> None:
        """Begin a run, in which no field has yet been written."""
        self._values.clear()
        self._holders.clear()
        self._written.clear()
        self._tainted.clear()
        self._filled.clear()
        self._given_objects.clear()
        self._lines.clear()

    def distrust_writes(self) -> None:
        """Check later reads even of what this run has written: paths are joined without it."""
        self._distrusted.update(field for _, field in self._written)

    def run(self, call: Callable[[], Any], *, is_step: bool) -> Any:
        """Return the result of a step or a reset, with no ``info`` but the labels."""
        self.forget_run()
        try:
            result = call()
        except RulewardError:
            raise
        except Exception as error:  # A sample may be to blame.
            for frame, line in traceback.walk_tb(error.__traceback__):
                if (frame.f_code.co_filename, line) in self._lines:
                    self._need(self._lines[frame.f_code.co_filename, line])
            raise
        finally:
            self._stop_if_wrong()
        if isinstance(result, tuple) and result and type(result[-1]) is dict:
            result = (*result[:-1], {"labels": result[-1].get("labels")})
        if is_step:
            self.stepped.update(field for _, field in self._written)
        self._check_sharing()
        self.forget_run()
        return result

    def get(self, holder: object, field: Field, frame: FrameType) -> Any:
        """Return the value of a field to the `frame` that reads it."""
        if field in self.named:
            return self.named[field].read()
        key = id(holder), field
        is_fresh = key in self._written and field not in self._tainted
        is_fresh &= field not in self._distrusted
        if not is_fresh and field not in self.needed:
            self._check_read(holder, field, frame)
        if field in self.screened:
            return vars(holder).get(field.name, self._watchers[field].default)
        self._stop_if_wrong()
        if key not in self._values:
            default = self._watchers[field].default
            if field not in self._samples and field.name not in vars(holder) and default is ABSENT:
                self._need(field)
            self._holders.append(holder)
            self._values[key] = self._sample(holder, field)
        return self._values[key]

    def put(self, holder: object, field: Field, value: Any) -> None:
        """Give a field a value for the rest of the run, or unset it with `ABSENT`."""
        if field in self.named:
            self.named[field].write(value)
            return
        if type(holder) is not field.owner or value is ABSENT:
            self._need(field)
        key = id(holder), field
        self._holders.append(holder)
        self._written.add(key)
        if type(value).__hash__ is None or type(value) is tuple:
            self._given_objects.add(field)
        if field in self.screened:
            Variable(vars(holder), field.name).write(value)
        else:
            self._values[key] = value

    def _sample(self, holder: object, field: Field) -> Any:
        if field in self._samples:
            return copy.deepcopy(self._samples[field])
        value = vars(holder).get(field.name, self._watchers[field].default)
        if type(value) not in (type(None), bool, int, float, str):
            self._need(field)
        return value

    def _check_read(self, holder: object, field: Field, frame: FrameType) -> None:
        """Require that a value which an earlier run left is only recorded."""
        if self.is_placed:
            _refuse_outside_reader(field)
        if not self._is_checking:
            return
        try:
            if type(holder) is not field.owner:
                raise MattersError
            for user, use in self._callers.uses(frame, field.name, _RUN):
                self._note_use(field, user, use)
        except MattersError:
            self._need(field)
        else:
            self.accumulating.add(field)

    def _note_use(self, field: Field, frame: FrameType, use: Use) -> None:
        """Check the conditions of a use, and note what it does to other fields."""
        if not all(is_own_dict(frame, name) for name in use.dicts):
            raise MattersError
        for path in use.plain:
            holder = self._holder(frame, path)
            is_watched = Field(type(holder), path[-1]) in self._watchers
            if not is_watched and hasattr(getattr(type(holder), path[-1], None), "__get__"):
                raise MattersError
            if not is_watched and path[-1] not in vars(holder):
                raise MattersError
        if not use.in_place:
            self._inspected.add(field)
        for target in use.targets:
            other = Field(type(self._holder(frame, target.path)), target.path[-1])
            if other not in self._watchers or other in self.needed or other in self.named:
                raise MattersError
            self._tainted.add(other)
            self._changed[other] = max(self._changed.get(other, 0), target.changed)
            if target in use.unseen:
                self._note_foreign(other, target.stored)
            if not use.in_place:
                self._flows.add((field, other, target.stored))
                if target.changed:
                    self._filled.add(other)
        for line in use.lines:
            self._lines[frame.f_code.co_filename, line] = field

    def _holder(self, frame: FrameType, path: Path) -> Any:
        """Return the object that has the last attribute of a path, without running any code."""
        holder = frame.f_locals.get(path[0])
        for name in path[1:]:
            made = type(holder)
            if not made.__dictoffset__ or isinstance(holder, type):
                raise MattersError
            if any("__setattr__" in vars(base) for base in made.__mro__[:-1]):
                raise MattersError
            last = holder
            holder = vars(holder).get(name)
        return last

    def _note_value(self, values: Any, key: Any, field: Field, *, is_sample: bool) -> None:
        found = sharing_of(values, key)
        self._note_foreign(field, found.level)
        if found.active:
            self._active.add(field)
        elif is_sample and not found.lazy and self._samples.get(field) is None:
            self._samples[field] = copy.deepcopy(values[key])

    def _note_foreign(self, field: Field, level: float) -> None:
        self._foreign[field] = min(self._foreign.get(field, level), level)

    def _check_sharing(self) -> None:
        """Require that recording changes nothing but the records."""
        for key in self._values:
            self._note_value(self._values, key, key[1], is_sample=key in self._written)
        for _ in self._flows:  # No chain of flows is longer than this.
            for source, target, level in self._flows:
                if self._foreign.get(source, _NEVER) < _NEVER:
                    self._note_foreign(target, level)
        wrong = self._active & self._inspected
        # A local variable may still hold the object that such a field was given.
        wrong |= self._filled & self._given_objects
        for field, level in self._changed.items():
            if self._foreign.get(field, _NEVER) <= level:
                wrong.add(field)
        for field, watcher in self._watchers.items():
            if vars(field.owner).get(field.name) is not watcher:  # The class's own has been set.
                wrong.add(field)
        self.needed |= wrong
        self._stop_if_wrong()

    def _need(self, field: Field) -> None:
        self.needed.add(field)
        self._stop_if_wrong()

    def _stop_if_wrong(self) -> None:
        if self.needed.isdisjoint(self.guessed):
            return
        if not self._is_checking:
            wrong = self.needed & self.guessed
            self.needed -= wrong
            _refuse_outside_reader(wrong.pop())
        raise WrongGuess


_RUN = Watch.run.__code__
_NEVER = float("inf")


def _refuse_outside_reader(field: Field) -> NoReturn:
    raise NotExactError(
        f"A policy, a mask or a wrapper outside the explored environment reads its attribute "
        f"{field.name!r}, which affects no step and so is no part of a state. Put it into the "
        "observation."
    )


class _Watcher(FieldWatcher):
    """Hands each read and write of a field to a `Watch`."""

    def __init__(self, watch: Watch, field: Field) -> None:
        self._watch = watch
        self._field = field
        self.default = vars(field.owner).get(field.name, ABSENT)
        self._thread = get_ident()  # Another may be running another instance of the class.

    def __get__(self, holder: object, owner: type | None = None) -> Any:
        if holder is None:
            value = self.default
        elif get_ident() == self._thread:
            value = self._watch.get(holder, self._field, sys._getframe(1))  # noqa: SLF001
        else:
            value = vars(holder).get(self._field.name, self.default)
        if value is ABSENT:
            raise AttributeError(self._field.name)
        return value

    def __set__(self, holder: object, value: Any) -> None:
        if get_ident() == self._thread:
            self._watch.put(holder, self._field, value)
        else:
            Variable(vars(holder), self._field.name).write(value)

    def __delete__(self, holder: object) -> None:
        self.__set__(holder, ABSENT)


class Watched(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Tells a `Watch` where each step and reset of `env` begins and ends."""

    def __init__(self, env: Env, watch: Watch) -> None:
        super().__init__(env)
        self._watch = watch

    def join_paths(self) -> None:
        """Note that runs which differ only in the watched fields are taken for one from here on."""
        self._watch.distrust_writes()

    def reset(self, **arguments: Any) -> Any:
        """Start an episode with these `arguments`."""
        return self._watch.run(partial(self.env.reset, **arguments), is_step=False)

    def step(self, action: Any) -> Any:
        """Take `action`."""
        return self._watch.run(partial(self.env.step, action), is_step=True)
