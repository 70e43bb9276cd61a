"""Imagining one step of a traced world in its own Python code, far sooner than a `Sandbox` can.

The trace knows every variable that the step changes, so nothing else need be saved.
"""

from typing import Any, NamedTuple

from ruleward._arrays import Floats
from ruleward._envs.lookahead.runner import kept_obs
from ruleward._extract.gym.adapting import Env, copied
from ruleward._extract.gym.conventions import step_env
from ruleward._extract.tracing.borrowed_world import layers_of
from ruleward._extract.tracing.trace import Trace
from ruleward._interrupts import uninterrupted
from ruleward._spec.logic.labels import Labels, as_labels


class Outcome(NamedTuple):
    """What the world's `step` returned, and the trace's `state` after it."""

    state: Floats
    obs: Any
    labels: Labels
    terminated: bool
    truncated: bool


class ExactStep:
    """Takes a step that the `trace` covers and that draws nothing, and puts the `world` back."""

    def __init__(self, world: Env, trace: Trace) -> None:
        self._env = layers_of(world)[0]
        self._trace = trace
        self._changes = trace.isolating
        self._variables = [*trace.variables, *(variable for variable, _ in self._changes)]

    def take(self, state: Floats, action: Any) -> Outcome:
        """Return the outcome of `action`. The world must be in `state`."""
        before = [variable.read() for variable in self._variables]
        try:
            for variable, value in self._changes:
                variable.write(value)
            self._trace.write(state)  # These are copies, which the step may change in place.
            obs, _, terminated, truncated, info = step_env(self._env, copied(action))
            labels = info.get("labels", ())
            if type(labels) is not frozenset:
                labels = as_labels(labels, 'info["labels"]')
            after = self._trace.read()
            return Outcome(after, kept_obs(obs), labels, bool(terminated), bool(truncated))
        finally:
            try:
                self._put_back(before)
            except KeyboardInterrupt:  # Holding it back is slow, so that waits until one has come.
                with uninterrupted():
                    self._put_back(before)
                raise

    def _put_back(self, before: list[Any]) -> None:
        for variable, value in zip(self._variables, before, strict=True):
            variable.write(value)
