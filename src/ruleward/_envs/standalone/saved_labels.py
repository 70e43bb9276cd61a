"""The wrapper that gives another world the labels which a saved shield goes by."""

from typing import Any, SupportsFloat

import gymnasium

from ruleward._envs.standalone.saved_model import NOWHERE, Outcome, SavedModel
from ruleward._extract.checks.comparison import RESET
from ruleward._extract.gym.adapting import Env
from ruleward._extract.gym.conventions import reset_env, step_env
from ruleward._extract.gym.labelled import labeller_of
from ruleward._extract.sources.kinds import own_propositions
from ruleward._spec.logic.labels import NO_LABELS, Labels, as_labels


class SavedLabels(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Adds what the world does not report, such as comparisons, from the saved model.

    A step that the model rules out keeps its own labels, and is left for the watch to refuse.
    """

    ruleward_layer = "labels"

    def __init__(self, env: Env, model: SavedModel) -> None:
        super().__init__(env)
        self._model = model
        self._state = NOWHERE
        # Its own labels do not count if it has none, or if a label function has replaced them.
        unlabelled = own_propositions(env) == NO_LABELS
        self._heeds = labeller_of(env) is not None or not (unlabelled or model.relabelled)

    def labelled(
        self, pair: tuple[int, int], after: int, reported: Labels | None, ended: bool | None
    ) -> tuple[Labels, Outcome | None]:
        """Return a step's labels, and its `SavedModel.outcome`, which takes the same arguments."""
        outcome = self._model.outcome(pair, after, reported if self._heeds else None, ended)
        own = reported or NO_LABELS
        if outcome is None:
            return own, None
        return (own - self._model.names) | outcome.labels, outcome

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode with `seed` and `options`."""
        obs, info = reset_env(self.env, seed=seed, options=options)
        self._state = self._model.locate(obs)
        info = dict(info)
        if self._model.world.model.starts.labels is None:  # The rules begin with the first step.
            info.pop("labels", None)
        else:
            info["labels"], _ = self.labelled(RESET, self._state, _reported(info), None)
        return obs, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        """Take `action`, and label the step."""
        obs, reward, terminated, truncated, info = step_env(self.env, action)
        pair = self._state, self._model.actions.index(action)
        self._state = self._model.locate(obs)
        labels, _ = self.labelled(pair, self._state, _reported(info), bool(terminated))
        return obs, reward, terminated, truncated, {**info, "labels": labels}


def _reported(info: dict[str, Any]) -> Labels | None:
    labels = info.get("labels")
    if labels is None or type(labels) is frozenset:
        return labels
    return as_labels(labels, 'info["labels"]')
