"""What the task's wrapper and the rules' wrapper share: following the labels with an objective."""

from dataclasses import dataclass
from typing import Any

import gymnasium
from gymnasium.error import ResetNeeded
from numpy import ndarray

from ruleward._envs.adapting import Env, copied, is_built_in
from ruleward._envs.keys import key_of
from ruleward._envs.layout import Layout, OutsideSpaceError
from ruleward._errors import InputError
from ruleward._logic.labels import NO_LABELS, Labels, as_labels
from ruleward._machines.counterfactual import Alternatives
from ruleward._machines.objective import Config, Move, Objective, Transition
from ruleward._model.env import EPISODE_OVER

_REMEMBERED = 20_000


@dataclass(frozen=True)
class Row:
    """One step as it would have gone from one configuration."""

    config: Config
    obs: Any
    next_obs: Any
    reward: float
    terminated: bool


@dataclass(frozen=True)
class Rows:
    """The value of ``info["counterfactual"]``: the real step, then its replays. Empty at reset.

    It is no sequence and no dict, so that vector environments batch it as one object. `action` is
    the one that the rows hold for.
    """

    rows: tuple[Row, ...] = ()
    action: Any = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Rows) and self._outline() == other._outline()

    def __hash__(self) -> int:
        return hash(self._outline())

    def __deepcopy__(self, memo: object) -> "Rows":
        return self

    def _outline(self) -> tuple[object, ...]:
        return tuple((row.config, row.reward, row.terminated) for row in self.rows)


_Followed = tuple[Config, float, bool, dict[str, Any], Any]
"""The next configuration, the reward, the end, the entries for `info` and our observation.

This and the world's step are plain tuples, which are made and unpacked much faster than named ones.
"""


class Tracking(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Holds the running configuration, and shows it beside the world's observation.

    `task` is the wrapper inside that has already shown and paid for the objective's task, if any.
    """

    def __init__(
        self,
        env: Env,
        objective: Objective,
        layout: Layout,
        alternatives: Alternatives | None,
        task: "Tracking | None" = None,
    ) -> None:
        super().__init__(env)
        self._objective, self._layout, self._alternatives = objective, layout, alternatives
        self._task, self.observation_space = task, layout.space
        self._running = False
        self._world_obs: Any = None
        self._config = self._previous = objective.start(None)
        self._world_step: tuple[Any, ...] = None, None, None, 0.0, False, NO_LABELS
        self._remembers = layout.recurs and not objective.reward_functions
        self._built_in = is_built_in(env)
        self._known: dict[tuple[Any, ...], _Followed] = {}

    @property
    def _last(self) -> Transition:
        """The world's latest step. It is made on demand, since few steps need it."""
        return Transition._make(self._world_step)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Take one step in the world, and follow its labels."""
        paid: Any
        if not self._running:
            raise ResetNeeded(EPISODE_OVER)
        obs, paid, terminated, truncated, info = self.env.step(action)
        self._running = False  # If the step is refused, the world has moved on without us.
        if self._built_in:
            labels = info["labels"]
            self._world_step = self._world_obs, action, obs, paid, terminated, labels
        else:
            paid, truncated = float(paid), bool(truncated)
            self._world_step = self._tidied(action, obs, paid, terminated, info)
            _, _, obs, _, terminated, labels = self._world_step
        self._previous = config = self._config
        if self._remembers:
            seen = obs.tobytes() if type(obs) is ndarray else key_of(obs)
            key = config, seen, labels, paid, terminated
            config, reward, ended, marks, shown = self._known.get(key) or self._remember(key, paid)
            shown = shown.copy()
        else:
            config, reward, ended, marks, shown = self._follow(paid)
        info = info | marks
        if self._alternatives is not None:
            info["counterfactual"] = self._rows(self._alternatives, reward)
        self._config, self._world_obs, self._running = config, obs, not (ended or truncated)
        return shown, reward, ended, truncated, info

    def _tidied(
        self, action: Any, obs: Any, paid: float, terminated: Any, info: dict[str, Any]
    ) -> tuple[Any, ...]:
        """Return the world's step in plain types. Some worlds go on to change `obs` in place."""
        if self._task is not None:
            return self._task._world_step
        return self._world_obs, action, copied(obs), paid, bool(terminated), self._read_labels(info)

    def _remember(self, key: tuple[Any, ...], paid: float) -> _Followed:
        if len(self._known) >= _REMEMBERED:
            self._known.clear()
        self._known[key] = followed = self._follow(paid)
        return followed

    def _follow(self, paid: float) -> _Followed:
        """Work out the latest step, on which the environment inside has `paid`."""
        objective, step = self._objective, self._last
        move = objective.advance(self._config, step.labels)
        if self._task is None:
            reward = objective.reward(move, step)
        else:
            reward = objective.total(paid, 0.0, move.violated)
        shown = self._layout.encode(step.next_obs, move.config)
        return move.config, reward, move.ended or step.terminated, self._marks(move), shown

    def _marks(self, move: Move) -> dict[str, Any]:
        """Return the entries of `info` that depend on the move alone."""
        return {}

    def _begin(self, obs: Any, labels: Labels | None, info: dict[str, Any]) -> Any:
        """Start from the world's first observation; return the first of ours."""
        obs = copied(obs)
        self._world_obs, self._config, self._running = obs, self._objective.start(labels), True
        if self._alternatives is not None:
            info["counterfactual"] = Rows()
        return self._layout.encode(obs, self._config)

    def _read_labels(self, info: dict[str, Any]) -> Labels:
        if type(labels := info.get("labels")) is frozenset:
            return labels
        if labels is not None:
            return as_labels(labels, 'info["labels"]')
        if self._objective.propositions:
            raise InputError('This world puts no "labels" into info. Give it a label_fn.')
        return NO_LABELS

    def _rows(self, alternatives: Alternatives, paid: float) -> Rows:
        step, encode, rows = self._last, self._layout.encode, []
        real = self._objective.advance(self._config, step.labels)
        replays = alternatives.replay(self._objective, self._config, step)
        for config, move, reward in [(self._config, real, paid), *replays]:
            try:
                before, after = encode(step.obs, config), encode(step.next_obs, move.config)
            except OutsideSpaceError:
                continue
            rows.append(Row(config, before, after, reward, move.ended or step.terminated))
        return Rows(tuple(rows), step.action)
