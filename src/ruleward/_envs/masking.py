"""A shield at work: looking up what is allowed, and replacing what is not."""

from collections.abc import Iterator
from typing import Any, SupportsFloat

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded

from ruleward import _arguments
from ruleward._arrays import Indices, Mask, indices
from ruleward._envs.adapting import Env
from ruleward._envs.reading import KnownWorld
from ruleward._envs.tracking import Rows, Tracking
from ruleward._errors import NotExactError
from ruleward._machines.objective import Config
from ruleward._model.env import EPISODE_OVER, plain_seed
from ruleward._model.product import Product

_REMEMBERED = 200_000


class Replacements:
    """For each state of a product and each action, the action that is really taken.

    A pair of state and configuration outside the product cannot be reached. Counterfactual
    learning visits such pairs all the same, and there nothing is replaced.

    Args:
        product: The product.
        taken: States by actions.
        skipped: How many leading entries of a configuration the product does not depend on.
    """

    def __init__(self, product: Product, taken: Indices, skipped: int) -> None:
        self._numbers = {config: row for row, config in enumerate(product.table.configs)}
        self._stride, self._skipped = product.table.model.n_states, skipped
        codes = product.config.astype(np.int64) * self._stride + product.world_state
        order = np.argsort(codes)
        self._codes, self._taken = codes[order], taken[order]
        self.unchanged = indices(range(taken.shape[1]))

    def look_up(self, states: Any, configs: list[Config], which: Any) -> tuple[Indices, Mask]:
        """Return the row of each state with ``configs[which]``, and whether the product has it."""
        rows = np.array([self._numbers.get(config[self._skipped :], -1) for config in configs])
        codes = np.atleast_1d(rows[which] * self._stride + states)
        at = np.minimum(np.searchsorted(self._codes, codes), len(self._codes) - 1)
        covered = self._codes[at] == codes
        return np.where(covered[:, None], self._taken[at], self.unchanged), covered

    def restricted(self) -> Iterator[tuple[int, Config]]:
        """Yield each state and configuration in which some action is replaced."""
        configs = list(self._numbers) if not self._skipped else []
        for code in (
            self._codes[(self._taken != self.unchanged).any(axis=1)].tolist() if configs else ()
        ):
            yield code % self._stride, configs[code // self._stride]

    def on(self, product: Product) -> Indices:
        """Return the row of each state of a product."""
        return self.look_up(product.world_state, product.table.configs, product.config)[0]


class Masking(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Applies replacements round a monitor."""

    _layer = "shield"

    def __init__(
        self, env: Env, monitor: Tracking, world: KnownWorld, replacements: Replacements
    ) -> None:
        super().__init__(env)
        self._monitor, self._replacements = monitor, replacements
        self._locate, self._observe = world.locate, world.observe
        self._rows: dict[tuple[int, Config], tuple[list[int], bool]] = {}
        self._here: list[int] | None = None

    def action_masks(self) -> Mask:
        """Return which actions are allowed now."""
        if self._here is None:
            raise ResetNeeded(EPISODE_OVER)
        return np.equal(self._here, self._replacements.unchanged)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode."""
        obs, info = self.env.reset(seed=plain_seed(seed), options=options)
        self._arrive(ended=False)
        return obs, {**info, "shield": {"replaced": False, "action": -1}}

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        """Take `action` if it is allowed, and otherwise the allowed action of least risk."""
        if self._here is None:
            raise ResetNeeded(EPISODE_OVER)
        if type(action) is not int or not 0 <= action < len(self._here):
            action = _arguments.integer("action", action, 0, len(self._here) - 1)
        taken, left = self._here[action], self._monitor._world_obs
        obs, reward, terminated, truncated, info = self.env.step(taken)
        info = {**info, "shield": {"replaced": taken != action, "action": taken}}
        if isinstance(rows := info.get("counterfactual"), Rows):
            # A replay holds only where the shield would have turned `action` into the same step.
            kept = (row for row in rows.rows if self._row(left, row.config)[0][action] == taken)
            info["counterfactual"] = Rows(tuple(kept), action)
        self._arrive(ended=terminated)
        return obs, reward, terminated, truncated, info

    def _arrive(self, *, ended: bool) -> None:
        self._here = None
        taken, covered = self._row(self._monitor._world_obs, self._monitor._config)
        if not (covered or ended):
            raise NotExactError(
                f"The world reached the observation {self._monitor._world_obs}, which its model "
                "says it cannot, so the shield's promise no longer holds."
            )
        self._here = taken

    def _allowed(self, world_obs: Any, config: Config) -> Mask:
        return np.equal(self._row(world_obs, config)[0], self._replacements.unchanged)

    def _row(self, world_obs: Any, config: Config) -> tuple[list[int], bool]:
        key = self._locate(world_obs), config
        if key not in self._rows:
            if len(self._rows) >= _REMEMBERED:
                self._rows.clear()
            taken, covered = self._replacements.look_up(key[0], [config], 0)
            self._rows[key] = taken[0].tolist(), bool(covered[0])
        return self._rows[key]
