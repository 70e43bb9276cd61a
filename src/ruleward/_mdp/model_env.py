"""A finite world as a Gymnasium environment. Every built-in world steps through this one class."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.spaces import Discrete

from ruleward import _arguments
from ruleward._arrays import Mask
from ruleward._errors import InputError
from ruleward._mdp.draws import draw, draw_start
from ruleward._mdp.file_states import FileStates
from ruleward._mdp.sparse import LabelledMDP
from ruleward._spec.logic.labels import NO_LABELS, Labels

EPISODE_OVER = "The episode has ended or has not begun. Call reset() first."

_CACHED_CHOICES = 200_000

Drawn = tuple[int, float, bool, Labels]
"""An outcome: the next state, the reward, whether the episode ends, and the labels."""
_Row = tuple[list[float], int, list[Drawn]]

_REWARD_IS_UNUSED = ContextVar("reward_is_unused", default=False)


@contextmanager
def reward_unused() -> Iterator[None]:
    """Let a world with `unchosen_rewards` take steps, for a caller that drops what they pay."""
    token = _REWARD_IS_UNUSED.set(True)
    try:
        yield
    finally:
        _REWARD_IS_UNUSED.reset(token)


def plain_seed(seed: object) -> int | None:
    """Return a seed as Gymnasium wants it; it refuses NumPy integers."""
    if seed is None:
        return None
    whole = _arguments.integer("seed", seed, 0, 2**128)
    if isinstance(seed, int):  # Exploring follows a subclass of int.
        return seed
    return whole


class Sampler:
    """Draws from a world in Python. It keeps the choices met as lists, for speed."""

    def __init__(self, model: LabelledMDP) -> None:
        self._model = model
        self._thresholds = model.starts.thresholds()
        self._rows: dict[int, dict[int, _Row]] = {}

    def start(self, rng: np.random.Generator) -> tuple[int, Labels]:
        """Return a start state and its labels."""
        starts = self._model.starts
        at = draw_start(len(starts.states), self._thresholds, rng)
        return int(starts.states[at]), starts.labels[at] if starts.labels else NO_LABELS

    def step(self, state: int, action: Any, uniform: float) -> Drawn:
        """Return the outcome of `action` in `state` that a `uniform` number picks."""
        if self._model.unchosen_rewards and not _REWARD_IS_UNUSED.get():
            self._model.require_reward("A step")
        try:
            probability, last, outcomes = self._rows[state][action]
        except (KeyError, TypeError):
            probability, last, outcomes = self._row(state, action)
        if last == 0:
            return outcomes[0]
        at: int = draw(probability, 0, last, uniform)
        return outcomes[at]

    def is_certain(self, state: int, action: Any) -> bool:
        """Return whether `action` has only one outcome in `state`."""
        _, last, _ = self._row(state, action)
        return last == 0

    def _row(self, state: int, action: Any) -> _Row:
        model = self._model
        if isinstance(action, np.generic):
            action = action.item()
        if isinstance(action, bool):  # Once the row is kept, True would match the key 1 anyway.
            action = int(action)
        first = model.first_action
        action = _arguments.integer("action", action, first, first + model.n_actions - 1)
        if len(self._rows) * model.n_actions >= _CACHED_CHOICES:
            self._rows.clear()
        known = self._rows.setdefault(state, {})
        if action not in known:
            choice = model.choice(state, action - first)
            if choice is None:
                choices = slice(*model.mdp.first_choice[state : state + 2])
                offered = (model.action[choices] + first).tolist()
                raise InputError(
                    f"State {model.name(state)} has no action {action}. Its actions are {offered}: "
                    "keep to action_masks(), or add a shield, which replaces any other."
                )
            span = slice(*model.mdp.first_outcome[choice : choice + 2])
            events = model.events
            outcomes = [
                (after, float(events.reward[at]), bool(events.ended[at]), events.labels(at))
                for after, at in zip(
                    model.mdp.successor[span].tolist(), model.event[span], strict=True
                )
            ]
            known[action] = model.mdp.probability[span].tolist(), len(outcomes) - 1, outcomes
        return known[action]


class ModelEnv(gymnasium.Env[Any, Any]):
    """Samples a model. As in Gymnasium's tabular worlds, `s` is the current state."""

    file_states: FileStates | None = None

    # Every real step draws, so as to keep pace with the compiled loops. An imagined step draws only
    # if it has several outcomes, since the look-ahead shield takes any draw for chance.
    _is_imagined = False

    def __init__(self, model: LabelledMDP) -> None:
        self._model = model
        self._sampler = Sampler(model)
        self.observation_space = Discrete(model.n_states)
        self.action_space = Discrete(model.n_actions, start=model.first_action)
        self.propositions: Labels = NO_LABELS.union(*model.events.label_sets)
        self.s = int(model.starts.states[0])
        self._running = False
        self.render_mode = None  # Each step reads it, which is quicker here than on the class.

    @property
    def labelled_mdp(self) -> LabelledMDP:
        """The arrays by which it steps."""
        return self._model

    def stepping_by(self, model: LabelledMDP) -> "ModelEnv":
        """Return a new world that looks like this one, and has `model` over the same states."""
        other = copy.copy(self)
        ModelEnv.__init__(other, model)
        other.observation_space = copy.deepcopy(self.observation_space)
        other.propositions |= self.propositions
        other.render_mode = self.render_mode
        other.spec = None
        other.np_random = None  # type: ignore[assignment]
        return other

    def observation_of(self, state: int) -> Any:
        """Return the observation of `state`."""
        return state

    def state_shown_by(self, obs: Any) -> int:
        """Return the state that the observation `obs` shows."""
        return int(obs)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode. A `seed` reseeds `np_random`, and `options` are ignored."""
        super().reset(seed=plain_seed(seed))
        self.s, labels = self._sampler.start(self.np_random)
        self._running = True
        if self.render_mode == "human":
            self.render()
        return self.observation_of(self.s), {"labels": labels}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Take `action`, with one draw from `np_random`."""
        if not self._running:
            raise ResetNeeded(EPISODE_OVER)
        if self._is_imagined and self._sampler.is_certain(self.s, action):
            uniform = 0.0
        else:
            uniform = (self._np_random or self.np_random).random()  # The property is slow to call.
        self.s, reward, ended, labels = self._sampler.step(self.s, action, uniform)
        self._running = not ended
        if self.render_mode == "human":
            self.render()
        return self.observation_of(self.s), reward, ended, False, {"labels": labels}


class MaskedModelEnv(ModelEnv):
    """Samples a model whose states have their own actions."""

    def action_masks(self) -> Mask:
        """Return which actions the current state offers."""
        offered: Mask = self._model.available[self.s].copy()
        return offered
