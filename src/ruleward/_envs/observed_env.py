"""A model that shows the observations of some other world, and not its own states' numbers."""

from collections.abc import Sequence
from typing import Any

from gymnasium import spaces

from ruleward._arrays import Mask
from ruleward._extract.gym.actions import Actions
from ruleward._extract.gym.adapting import copied
from ruleward._extract.gym.keys import key_of
from ruleward._mdp.model_env import Drawn, MaskedModelEnv, ModelEnv, Sampler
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


class _JointSampler(Sampler):
    """Takes joint actions, where the model has their indices."""

    def __init__(self, model: LabelledMDP, actions: Actions) -> None:
        super().__init__(model)
        self._actions = actions

    def step(self, state: int, action: Any, uniform: float) -> Drawn:
        return super().step(state, self._actions.checked_index(action), uniform)

    def is_certain(self, state: int, action: Any) -> bool:
        return super().is_certain(state, self._actions.checked_index(action))


class JointEnv(ObservedEnv):
    """An `ObservedEnv` that takes the joint `actions` of that other world too."""

    def __init__(
        self,
        model: LabelledMDP,
        space: spaces.Space[Any],
        observations: Sequence[Any],
        actions: Actions,
    ) -> None:
        super().__init__(model, space, observations)
        self._actions = actions
        self._sampler = _JointSampler(model, actions)
        self.action_space = actions.space

    def stepping_by(self, model: LabelledMDP) -> ModelEnv:
        """Return a new world that looks like this one, and has `model` over the same states."""
        other = observed_env(model, self.observation_space, self._observations, self._actions)
        other.propositions |= self.propositions
        return other


class MaskedJointEnv(JointEnv, MaskedModelEnv):
    """The same, where states have their own actions. They came from masks, and so are a product."""

    def action_masks(self) -> Mask:
        """Return which actions the current state offers."""
        return self._actions.mask(super().action_masks())


def observed_env(
    model: LabelledMDP, space: spaces.Space[Any], observations: Sequence[Any], actions: Actions
) -> ModelEnv:
    """Return the environment of `model`, with masks if it needs them."""
    if actions.dimensions and model.needs_masks:
        return MaskedJointEnv(model, space, observations, actions)
    if actions.dimensions:
        return JointEnv(model, space, observations, actions)
    if model.needs_masks:
        return MaskedObservedEnv(model, space, observations)
    return ObservedEnv(model, space, observations)
