"""What the task's wrapper and the rules' wrapper share: following the labels with an objective."""

from dataclasses import dataclass
from typing import Any

import gymnasium
from gymnasium.error import ResetNeeded

from ruleward._envs.adapting import Env
from ruleward._envs.layout import Layout, OutsideSpaceError
from ruleward._errors import InputError
from ruleward._logic.labels import NO_LABELS, Labels, as_labels
from ruleward._machines.counterfactual import Alternatives
from ruleward._machines.objective import Config, Move, Objective, Transition
from ruleward._model.env import EPISODE_OVER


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


class Tracking(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Holds the running configuration, and shows it beside the world's observation."""

    def __init__(
        self, env: Env, objective: Objective, layout: Layout, alternatives: Alternatives | None
    ) -> None:
        super().__init__(env)
        self._objective, self._layout, self._alternatives = objective, layout, alternatives
        self.observation_space = layout.space
        self._running = False
        self._world_obs: Any = None
        self._config = self._previous = objective.start(None)
        self._last = Transition(None, None, None, 0.0, False, NO_LABELS)

    def _begin(self, obs: Any, labels: Labels | None, info: dict[str, Any]) -> Any:
        """Start from the world's first observation; return the first of ours."""
        self._world_obs, self._config, self._running = obs, self._objective.start(labels), True
        if self._alternatives is not None:
            info["counterfactual"] = Rows()
        return self._layout.encode(obs, self._config)

    def _check_running(self) -> None:
        if not self._running:
            raise ResetNeeded(EPISODE_OVER)

    def _read_labels(self, info: dict[str, Any]) -> Labels:
        labels = info.get("labels")
        if type(labels) is frozenset:
            return labels
        if labels is not None:
            return as_labels(labels, 'info["labels"]')
        if self._objective.propositions:
            raise InputError('This world puts no "labels" into info. Give it a label_fn.')
        return NO_LABELS

    def _follow(
        self, step: Transition, truncated: bool, info: dict[str, Any], paid: float | None = None
    ) -> tuple[Any, float, bool, Move]:
        """Follow one step of the world; return our observation, the reward, end and move.

        `paid` is the reward so far, if a task's wrapper has already worked it out.
        """
        self._running = False  # If the step is refused, the world has moved on without us.
        move = self._objective.advance(self._config, step.labels)
        if paid is None:
            reward = self._objective.reward(move, step)
        else:
            reward = self._objective.total(paid, 0.0, move.violated)
        ended = move.ended or step.terminated
        if self._alternatives is not None:
            info["counterfactual"] = self._rows(self._alternatives, step, move, reward)
        self._previous, self._config, self._last = self._config, move.config, step
        self._world_obs, self._running = step.next_obs, not (ended or truncated)
        return self._layout.encode(step.next_obs, move.config), reward, ended, move

    def _rows(self, alternatives: Alternatives, step: Transition, real: Move, paid: float) -> Rows:
        encode, rows = self._layout.encode, []
        replays = alternatives.replay(self._objective, self._config, step)
        for config, move, reward in [(self._config, real, paid), *replays]:
            try:
                before, after = encode(step.obs, config), encode(step.next_obs, move.config)
            except OutsideSpaceError:
                continue
            rows.append(Row(config, before, after, reward, move.ended or step.terminated))
        return Rows(tuple(rows), step.action)
