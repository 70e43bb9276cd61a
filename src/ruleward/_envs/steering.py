"""The wrapper by which the agent chooses among a memory's options."""

from typing import Any, SupportsFloat

import gymnasium

from ruleward._errors import InputError
from ruleward._extract.gym.actions import Actions
from ruleward._extract.gym.adapting import Env
from ruleward._extract.gym.conventions import step_env
from ruleward._spec.logic.labels import as_labels
from ruleward._spec.machines.signals import signals
from ruleward._spec.memories.specification import Specification


class Steering(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Turns action ``a + n * j`` into the world's action a, and adds signals to the step's labels.

    It lies just inside that memory's wrapper, which takes the signals out of `info` again.

    Args:
        env: A labelled world with n actions.
        spec: The memories, which say how many values j has.
    """

    ruleward_layer = "steering"

    def __init__(self, env: Env, spec: Specification) -> None:
        super().__init__(env)
        self._n_options = spec.n_options
        self._repeats = spec.repeats_last_labels
        self._own = Actions.of(env.action_space)
        self._actions = self._own.repeated(spec.n_options)
        if spec.n_options > 1:
            if not isinstance(env.action_space, gymnasium.spaces.Discrete):
                raise InputError(
                    "This task's automaton is not deterministic, so the agent steers it by its "
                    f"actions. That needs Discrete actions, not {env.action_space}."
                )
            self.action_space = self._actions.space

    @property
    def spec(self) -> Any:  # type: ignore[override]
        """That of the world. The task's own wrapper adds this one again."""
        return self.env.spec

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        """Take the world's part of `action`."""
        option = 0
        if self._n_options > 1:
            option, index = divmod(self._actions.checked_index(action), self._own.n)
            action = self._own.action(index)
        obs, reward, terminated, truncated, info = step_env(self.env, action)
        if info.get("labels") is None:
            raise InputError('This world puts no "labels" into info. Give it a label_fn.')
        labels = as_labels(info["labels"], 'info["labels"]')
        letter = labels | signals(option, ended=self._repeats and bool(terminated))
        return obs, reward, terminated, truncated, {**info, "labels": letter}
