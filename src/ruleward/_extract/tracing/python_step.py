"""Taking a step that a trace does not cover, in the world's own Python."""

from itertools import pairwise
from typing import Any

import numpy as np

from ruleward._extract.gym.adapting import Env
from ruleward._extract.gym.conventions import reset_env, reward_of, step_env
from ruleward._extract.gym.costs import Costs
from ruleward._extract.objects.variables import Variable
from ruleward._extract.tracing import xoshiro
from ruleward._extract.tracing.borrowed_world import (
    UntraceableError,
    changed,
    changes_for,
    flattened,
    real_action,
)
from ruleward._extract.tracing.forms import StateLayout
from ruleward._extract.tracing.kernel_source import COST, LABELS, Kernel
from ruleward._extract.tracing.reach import Reach
from ruleward._extract.tracing.stand_ins import StandIns
from ruleward._spec.logic.labels import Labels, as_labels


class PythonStep:
    """Does what a kernel would have done. It moves the real world, so that must be the caller's.

    The world is given the draws that the kernel made. Fresh ones would be wrong: they would make
    the outcomes that the trace leaves out rarer than they are.
    """

    def __init__(
        self, layers: list[Env], reach: Reach, layout: StateLayout, kernel: Kernel
    ) -> None:
        self._layers = layers
        self._reach = reach
        self._layout = layout
        self._kernel = kernel

    def take(
        self, state: Any, action: Any, rng: Any, obs: Any, out: Any, further: np.random.Generator
    ) -> Labels:
        """Fill the arrays as a kernel does, but return the labels, which may have no bits.

        Args:
            state: As for the kernel, and so are `obs` and `out`.
            action: The action's numbers, or None for a reset.
            rng: As it was before the kernel's call.
            obs: Gets the observation.
            out: Gets all but the labels.
            further: Makes any draws beyond the kernel's.
        """
        env = self._layers[0]
        changes = changes_for(self._reach, self._stand_ins(rng, further))
        for wrapper, inner in pairwise(self._layers):
            changes.append((Variable(vars(wrapper), "env"), inner))
        self._layout.write(state)
        out[:LABELS] = 0.0
        with changed(changes):
            if action is None:
                seen, info = reset_env(env)
            else:
                given = real_action(action, env.action_space)
                seen, reward, terminated, truncated, info = step_env(env, given)
                out[:COST] = reward_of(reward), terminated, truncated
        after = self._layout.read()
        if after[0] < 0:
            raise UntraceableError(
                "The world's variables now have types or sizes that they never had while it was "
                "traced. Put rw.make_env into Gymnasium's SyncVectorEnv."
            )
        state[:] = after
        obs[:] = flattened(seen, env.observation_space)
        info = info or {}
        if any(isinstance(layer, Costs) for layer in self._layers):
            out[COST] = info["cost"]
        return as_labels(info.get("labels", ()), 'info["labels"]')

    def _stand_ins(self, rng: Any, further: np.random.Generator) -> StandIns:
        kernel = self._kernel
        made: dict[str, list[float]] = {"uniform": [], "normal": []}
        for _ in range(kernel.n_uniform):
            made["uniform"].append(xoshiro.uniform(rng))
        for _ in range(0, kernel.n_normal, 2):
            made["normal"].extend(xoshiro.normals(rng))

        def draw(distribution: str) -> float:
            if made[distribution]:
                return made[distribution].pop(0)
            if distribution == "normal":
                return further.normal()
            return further.random()

        return StandIns(draw, symbolic=False)
