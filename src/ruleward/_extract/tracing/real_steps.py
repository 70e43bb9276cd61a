"""Testing a trace against real steps, which are given the very draws that the kernel makes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ruleward._extract.gym.adapting import Env
from ruleward._extract.gym.costs import Costs
from ruleward._extract.tracing import xoshiro
from ruleward._extract.tracing.borrowed_world import (
    UntraceableError,
    changed,
    changes_for,
    flattened,
    random_action,
    real_action,
)
from ruleward._extract.tracing.forms import StateLayout
from ruleward._extract.tracing.kernel_source import LABELS, UNTRACED, Kernel
from ruleward._extract.tracing.reach import Reach
from ruleward._extract.tracing.stand_ins import StandIns
from ruleward._spec.logic.labels import as_labels

N_STEPS = 300
_EPISODE_STEPS = 100
_MOST_UNTRACED = 0.1  # The share of the steps.
TOLERANCE = 1e-5
"""The error allowed where last bits may differ, as a share of the number or of 1 if that is more.
It is some 80 units in the last place of a float32."""


class TraceTest:
    """Plays random episodes in a borrowed world, and takes each step in the kernel too."""

    def __init__(
        self,
        layers: list[Env],
        reach: Reach,
        layout: StateLayout,
        names: tuple[str, ...],
        exact: bool,
    ) -> None:
        self._env = layers[0]
        self._has_cost = any(isinstance(layer, Costs) for layer in layers)
        self._layout = layout
        self._names = names
        self._tolerance = 0.0 if exact else TOLERANCE
        self._generator = np.random.default_rng(0)
        self._draws: dict[str, list[float]] = {}
        self._changes = changes_for(reach, StandIns(self._draw, symbolic=False))

    def covers(self, step: Kernel, reset: Kernel | None) -> bool:
        """Return whether nearly all steps are traced. Raise if one that is differs."""
        n_untraced = 0
        steps_left = 0
        for _ in range(N_STEPS):
            if not steps_left:
                steps_left = _EPISODE_STEPS
                if reset:
                    self._compare("reset", reset, self._reset)
                else:
                    self._env.reset()
            action = random_action(self._env.action_space, self._generator)
            traced, ended = self._compare("step", step, self._step, action)
            n_untraced += not traced
            steps_left = 0 if ended else steps_left - 1
        return n_untraced <= _MOST_UNTRACED * N_STEPS

    def _reset(self) -> Any:
        obs, info = self._env.reset()
        return obs, 0.0, False, False, info or {}

    def _step(self, action: Any) -> Any:
        return self._env.step(real_action(action, self._env.action_space))

    def _draw(self, distribution: str) -> float:
        """Return the kernel's next draw. It leaves out any at the end that nothing depends on."""
        if self._draws[distribution]:
            return self._draws[distribution].pop(0)
        if distribution == "normal":
            return self._generator.normal()
        return self._generator.random()

    def _foresee(self, kernel: Kernel, rng: Any) -> None:
        uniform = [xoshiro.uniform(rng) for _ in range(kernel.n_uniform)]
        normal = [each for _ in range(0, kernel.n_normal, 2) for each in xoshiro.normals(rng)]
        self._draws = {"uniform": uniform, "normal": normal}

    def _compare(
        self, method: str, kernel: Kernel, real: Callable[..., Any], *action: Any
    ) -> tuple[bool, bool]:
        """Take a step both ways. Return whether it is traced, and whether it ends the episode."""
        rng = xoshiro.new_rng(self._generator)
        self._foresee(kernel, rng.copy())
        state = self._layout.read()
        obs = np.zeros(kernel.n_obs)
        out = np.zeros(5)
        kernel.function(state, *action, rng, obs, out)
        with changed(self._changes):
            seen, reward, terminated, truncated, info = real(*action)
        if out[LABELS] == UNTRACED:
            return False, bool(terminated or truncated)
        bits = int(out[LABELS])
        labels = {name for at, name in enumerate(self._names) if bits >> at & 1}
        cost = info["cost"] if self._has_cost else 0.0
        pairs = {
            "state": (state, self._layout.read()),
            "observation": (obs, flattened(seen, self._env.observation_space)),
            "reward, ending or cost": (
                out[:LABELS],
                [*np.ravel(reward), terminated, truncated, cost],
            ),
        }
        for subject, (ours, theirs) in pairs.items():
            if not self._agree(ours, np.array(theirs, np.float64)):
                raise _differs(method, subject, ours.tolist(), list(map(float, theirs)))
        real_labels = as_labels(info.get("labels", ()))
        if labels != real_labels:
            raise _differs(method, "labels", sorted(labels), sorted(real_labels))
        return True, bool(terminated or truncated)

    def _agree(self, ours: Any, theirs: Any) -> bool:
        if ours.shape != theirs.shape:
            return False
        if ours.tobytes() == theirs.tobytes():
            return True
        return np.allclose(ours, theirs, self._tolerance, self._tolerance, equal_nan=True)


def _differs(method: str, subject: str, ours: Any, theirs: Any) -> UntraceableError:
    return UntraceableError(
        f"its trace differs from a real {method}, in the {subject}: "
        f"{ours!s:.100} for {theirs!s:.100}"
    )
