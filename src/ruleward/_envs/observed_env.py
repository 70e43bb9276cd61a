"""A model that shows the observations of some other world, and not its own states' numbers."""

from collections.abc import Sequence
from typing import Any

from gymnasium import spaces

from ruleward._extract.gym.adapting import copied
from ruleward._extract.gym.keys import key_of
from ruleward._mdp.model_env import MaskedModelEnv, ModelEnv
from ruleward._mdp.sparse import LabelledMDP


class ObservedEnv(ModelEnv):
    """Samples a model whose state s shows ``observations[s]``, a member of `space`."""

    def __init__(
        self, model: LabelledMDP, space: spaces.Space[Any], observations: Sequence[Any]
    ) -> None:
        super().__init__(model)
        self.observation_space = space
        self._observations = observations
        self._states = {key_of(obs): state for state, obs in enumerate(observations)}

    def observation_of(self, state: int) -> Any:
        """Return the observation of `state`."""
        return copied(self._observations[state])

    def state_shown_by(self, obs: Any) -> int:
        """Return the state that the observation `obs` shows."""
        return self._states[key_of(obs)]


class MaskedObservedEnv(ObservedEnv, MaskedModelEnv):
    """The same, where states have their own actions."""


def observed_env(
    model: LabelledMDP, space: spaces.Space[Any], observations: Sequence[Any]
) -> ModelEnv:
    """Return the environment of `model`, with masks if it needs them."""
    if model.needs_masks:
        return MaskedObservedEnv(model, space, observations)
    return ObservedEnv(model, space, observations)
