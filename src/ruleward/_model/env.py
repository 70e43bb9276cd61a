"""A model as a Gymnasium environment. Every built-in world steps through this one class."""

from typing import TYPE_CHECKING, Any

import gymnasium
from gymnasium.error import ResetNeeded
from gymnasium.spaces import Discrete

from ruleward import _arguments
from ruleward._logic.labels import NO_LABELS, Labels

if TYPE_CHECKING:
    from ruleward._model.model import Model

EPISODE_OVER = "The episode has ended or has not begun. Call reset() first."


def plain_seed(seed: object) -> int | None:
    """Return a seed as Gymnasium wants it; it refuses NumPy integers."""
    return None if seed is None else _arguments.integer("seed", seed, 0, 2**128)


class ModelEnv(gymnasium.Env[Any, Any]):
    """Samples a model. As in Gymnasium's tabular worlds, `s` is the current state."""

    def __init__(self, model: "Model") -> None:
        self._model = model
        self.observation_space = Discrete(model.n_states)
        self.action_space = Discrete(model.n_actions)
        self.propositions: Labels = NO_LABELS.union(*model._events.label_sets)
        self.s = int(model._starts.states[0])
        self._running = False
        self.render_mode = None  # Each step reads it, which is quicker here than on the class.

    def _observe(self, state: int) -> Any:
        """Return the observation of a state."""
        return state

    def _locate(self, obs: Any) -> int:
        """Return the state that an observation shows."""
        return int(obs)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode."""
        super().reset(seed=plain_seed(seed))
        starts = self._model._starts
        position = self._model._draw_start(self.np_random)
        self.s, self._running = int(starts.states[position]), True
        if self.render_mode == "human":
            self.render()
        labels = starts.labels[position] if starts.labels else NO_LABELS
        return self._observe(self.s), {"labels": labels}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Take one step, with one draw from `np_random`."""
        if not self._running:
            raise ResetNeeded(EPISODE_OVER)
        draw = (self._np_random or self.np_random).random()  # The property is slow to call.
        self.s, reward, ended, labels = self._model._draw(self.s, action, draw)
        self._running = not ended
        if self.render_mode == "human":
            self.render()
        return self._observe(self.s), reward, ended, False, {"labels": labels}
