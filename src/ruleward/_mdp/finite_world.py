"""A finite world as a value. The public `Model`, in `_envs`, adds the ways to make one."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from ruleward import _arguments
from ruleward._arrays import Mask
from ruleward._errors import InputError
from ruleward._mdp.file_states import FileStates
from ruleward._mdp.model_env import MaskedModelEnv, ModelEnv, Sampler
from ruleward._mdp.sparse import LabelledMDP
from ruleward._mdp.state_labels import with_label_masks


class Step(NamedTuple):
    """The result of `Model.step`."""

    next_state: int
    reward: float
    done: bool


class FiniteWorld:
    """What the layers beneath `Model` know of it.

    Args:
        arrays: The sparse form of the world.
        labels: For each name, the states in which it holds, as a mask of shape (states,).
        file_states: The states in terms of a file's variables, if it has any.
    """

    def __init__(
        self,
        arrays: LabelledMDP,
        labels: Mapping[str, Mask] | None = None,
        file_states: FileStates | None = None,
    ) -> None:
        self._file_states = file_states
        self._arrays = with_label_masks(arrays, labels or {})
        self._declared = frozenset(labels or ())
        self._sampler = Sampler(self._arrays)

    @property
    def n_states(self) -> int:
        """The number of states."""
        return self._arrays.n_states

    @property
    def n_actions(self) -> int:
        """The number of actions. A state may offer fewer."""
        return self._arrays.n_actions

    @property
    def states(self) -> Sequence[Any]:
        """Each state in the user's terms, by number.

        That is as `from_function` gave it, a dict of a PRISM or JANI file's variables, or else the
        number itself.
        """
        if self._file_states is not None:
            return self._file_states
        return self._arrays.names or range(self.n_states)

    @property
    def confidence(self) -> float | None:
        """For a model from logs, the probability that the true world is in its set. Else None."""
        return self._arrays.confidence

    @property
    def assumes(self) -> tuple[str, ...]:
        """What must be so for the true world to be in the model's set, as sentences."""
        return self._arrays.assumes

    @cached_property
    def _numbers(self) -> dict[Hashable, int]:
        return {state: number for number, state in enumerate(self.states)}

    def number(self, state: Any) -> int:
        """Return the number of one of `states`, which is its observation.

        Args:
            state: The state in the user's terms.
        """
        if self._file_states is not None and isinstance(state, Mapping):
            return self._file_states.number(state)
        if self._arrays.names is None:
            return _arguments.integer("state", state, 0, self.n_states - 1)
        try:
            return self._numbers[state]
        except (KeyError, TypeError):
            raise InputError(
                f"{state!r} is no state of this model, which has those that its start can reach."
            ) from None

    def reset(self, rng: np.random.Generator | int | None = None) -> int:
        """Return the number of a start state.

        Args:
            rng: The generator to draw from, or a seed for one.
        """
        return self._sampler.start(_arguments.generator(rng, "rng"))[0]

    def step(self, state: int, action: int, rng: np.random.Generator | int | None = None) -> Step:
        """Return one outcome: the next state, the reward, and whether the episode ends.

        Args:
            state: The number of the state to step from.
            action: The action to take.
            rng: The generator to draw from, or a seed for one.
        """
        state = _arguments.integer("state", state, 0, self.n_states - 1)
        uniform = _arguments.generator(rng, "rng").random()
        return Step(*self._sampler.step(state, action, uniform)[:3])

    def as_env(self) -> gymnasium.Env[Any, Any]:
        """Return a Gymnasium environment whose observation is the state's number.

        It has ``action_masks()`` if some state lacks an action.
        """
        kind = MaskedModelEnv if self._arrays.needs_masks else ModelEnv
        env = kind(self._arrays)
        env.propositions |= self._declared
        if self._file_states is not None:
            env.file_states = self._file_states
        return env

    def __repr__(self) -> str:
        size = f"{self.n_states} states, {self.n_actions} actions"
        if self._arrays.uncertainty is None:
            return f"<Model: {size}>"
        return f"<Model: {size}, a set of worlds>"
