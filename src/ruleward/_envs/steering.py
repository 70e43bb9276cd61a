"""The wrapper that lets an agent steer a never-ending task."""

from typing import Any, SupportsFloat

import gymnasium
from gymnasium.spaces import Discrete

from ruleward._errors import InputError
from ruleward._extract.gym.actions import Actions
from ruleward._extract.gym.adapting import Env
from ruleward._extract.gym.conventions import step_env
from ruleward._spec.logic.labels import as_labels
from ruleward._spec.machines.forks import signals


class Steering(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Turns action ``a + n * j`` into the world's action a, and adds signals to the step's labels.

    It lies just inside the task, which takes the signals out of `info` again.

    Args:
        env: A labelled world with n actions.
        branching: How many values j has.
    """

    ruleward_layer = "steering"

    def __init__(self, env: Env, branching: int) -> None:
        super().__init__(env)
        self.branching, self._n_actions, space = branching, 0, env.action_space
        self._actions = Actions.of(space).repeated(branching)
        if branching > 1:
            if not isinstance(space, Discrete):
                raise InputError(
                    "This task's automaton is not deterministic, so the agent steers it by its "
                    f"actions. That needs Discrete actions, not {space}."
                )
            self._n_actions = int(space.n)
            self.action_space = self._actions.space

    @property
    def spec(self) -> Any:  # type: ignore[override]
        """That of the world. The task's own wrapper adds this one again."""
        return self.env.spec

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        """Take the world's part of `action`."""
        way = 0
        if n := self._n_actions:
            way, index = divmod(self._actions.checked_index(action), n)
            action = self._actions.action(index)
        obs, reward, terminated, truncated, info = step_env(self.env, action)
        if (labels := info.get("labels")) is None:
            raise InputError('This world puts no "labels" into info. Give it a label_fn.')
        labels = as_labels(labels, 'info["labels"]') | signals(way, ended=bool(terminated))
        return obs, reward, terminated, truncated, {**info, "labels": labels}
