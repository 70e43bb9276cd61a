"""Noticing that a world with chance is no longer the one of which the shield's bound was shown."""

import random
from typing import Any

from ruleward._envs.lookahead.runner import Runner
from ruleward._envs.lookahead.scene import Scene
from ruleward._extract.gym.adapting import Env
from ruleward._extract.objects.freezing import differ
from ruleward._extract.objects.state import InnerState
from ruleward._extract.objects.survey import Survey
from ruleward._extract.objects.variables import Variable


class StartWatch:
    """Tells whether episodes begin as they did. A world's own curriculum may change that.

    Two resets with the same random numbers must leave every variable with the same value.
    """

    def __init__(self, scene: Scene) -> None:
        self._source = random.Random(0)
        self._runner = Runner(scene, self._source)
        self._task = scene.spec.drawn_tasks[0]
        self._start: tuple[Any, ...] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the start, which names objects of the original. A copy counts as changed."""
        return vars(self) | {"_start": None}

    def has_changed(self) -> bool:
        """Return whether a reset now would differ from one at the latest call."""
        before = self._start
        self._start = self._runner.box.lend(self._imagined_start)
        return differ(before, self._start)

    def _imagined_start(self) -> tuple[Any, ...]:
        box = self._runner.box
        self._source.seed(0)
        box.rewind()
        self._source.seed(0)  # Rewinding takes more numbers once the world has its generator.
        self._runner.reset(self._task)
        box.check()
        state = InnerState(box.state.survey, (), ())
        return *state.constants.frozen, *state.read()


class PauseWatch:
    """Tells whether anything has changed the `world` between two of its steps."""

    def __init__(self, world: Env) -> None:
        self._world = world
        self._changing: set[Variable] = set()
        self._state: InnerState | None = None
        self._values: tuple[Any, ...] = ()

    def __getstate__(self) -> dict[str, Any]:
        """Let a copy survey its own world. Our variables would go on reading the original."""
        return vars(self) | {"_changing": set(), "_state": None, "_values": ()}

    def mark(self) -> None:
        """Note the world as it is."""
        if self._state is None:
            self._state = InnerState(Survey(self._world, {}), self._changing, ())
        elif not self._state.constants_hold():
            self._state.survey.extend()
            self._changing.update(self._state.constants.changed())
            self._state = InnerState(self._state.survey, self._changing, ())
        self._values = tuple(self._state.read())

    def has_changed(self) -> bool:
        """Return whether it differs from what was last marked, if anything was."""
        if self._state is None:
            return False
        if self._state.differing_constant() is not None:
            return True
        return differ(self._values, tuple(self._state.read()))
