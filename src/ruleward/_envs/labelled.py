"""The wrapper that reports which propositions hold."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, SupportsFloat

import gymnasium
from gymnasium.utils import RecordConstructorArgs

from ruleward._envs.adapting import World, as_env, check_order, copied
from ruleward._errors import InputError
from ruleward._logic.labels import NO_LABELS, Labels, as_labels
from ruleward._model.env import plain_seed

LabelFunction = Callable[..., Iterable[Any]]

_FORMS = "(obs), (obs, action, next_obs) or (obs, action, next_obs, reward)"


class Labelled(gymnasium.Wrapper[Any, Any, Any, Any], RecordConstructorArgs):
    """Puts the set of propositions that hold into ``info["labels"]``.

    Args:
        env: The world.
        label_fn: Takes ``(obs)``, and labels the state reached, or takes
            ``(obs, action, next_obs)`` or ``(obs, action, next_obs, reward)``, and labels the
            step. None keeps the world's own labels.
        propositions: Names that tasks and rules may use, though the world may never report them.
    """

    _layer = "labels"

    def __init__(
        self, env: World, label_fn: LabelFunction | None, propositions: Iterable[Any] | None = None
    ) -> None:
        declared = None if propositions is None else as_labels(propositions, "propositions")
        RecordConstructorArgs.__init__(
            self, label_fn=label_fn, propositions=declared, _disable_deepcopy=True
        )
        gymnasium.Wrapper.__init__(self, as_env(env))
        check_order(self.env, self._layer)
        self._function, self._declared = label_fn, declared
        self._arity = 0 if label_fn is None else _arity(label_fn)
        self._obs: Any = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode. Where labels belong to steps, the start has none."""
        obs, info = self.env.reset(seed=plain_seed(seed), options=options)
        if self._arity:
            labels = self._labels(None, None, obs, 0.0) if self._arity == 1 else NO_LABELS
            info = {**info, "labels": labels}
        self._keep(obs)
        return obs, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        """Take one step, and label it."""
        obs, reward, terminated, truncated, info = self.env.step(action)
        if self._arity:
            info = {**info, "labels": self._labels(self._obs, action, obs, reward)}
        self._keep(obs)
        return obs, reward, bool(terminated), bool(truncated), info

    def _keep(self, obs: Any) -> None:
        """Keep an observation for the next step's label, whatever the world then does to it."""
        if self._arity > 1:
            self._obs = copied(obs)

    def _labels(self, obs: Any, action: Any, next_obs: Any, reward: SupportsFloat) -> Labels:
        assert self._function is not None
        given = (next_obs,) if self._arity == 1 else (obs, action, next_obs, reward)[: self._arity]
        return as_labels(self._function(*given), "The result of label_fn")


def _arity(function: object) -> int:
    """Return the number of arguments to pass.

    That is the fewest that will do, since defaults often just bind variables, unless an optional
    parameter is named as one of ours.
    """
    if not callable(function):
        raise InputError(f"label_fn must be a function of {_FORMS}, not {function!r}.")
    try:
        signature = inspect.signature(function)
    except ValueError:  # Some built-in methods have none. They can only be look-ups.
        return 1
    names = list(signature.parameters)
    least = 4 if "reward" in names[3:4] else 3 if "next_obs" in names[2:3] else 1
    for count in (form for form in (1, 3, 4) if form >= least):
        try:
            signature.bind(*[None] * count)
        except TypeError:
            continue
        return count
    raise InputError(f"label_fn must take {_FORMS}, not {signature}.")
