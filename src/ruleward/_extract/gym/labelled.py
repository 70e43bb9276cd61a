"""The wrapper that reports which propositions hold."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, SupportsFloat

import gymnasium
from gymnasium.utils import RecordConstructorArgs

from ruleward._errors import InputError
from ruleward._extract.gym.adapting import (
    Env,
    World,
    Wrapper,
    as_env,
    check_order,
    copied,
    is_bookkeeping,
    is_masker,
    is_our_layer,
    is_recorder,
    wrappers_of,
)
from ruleward._extract.gym.conventions import reset_env, step_env
from ruleward._extract.gym.specs import Layer
from ruleward._mdp.model_env import plain_seed
from ruleward._spec.logic.labels import NO_LABELS, Labels, as_labels

LabelFunction = Callable[..., Iterable[Any]]

_FORMS = "(obs), (obs, action, next_obs) or (obs, action, next_obs, reward)"


class Labeller(NamedTuple):
    """A user's label function, and how it is called.

    Attributes:
        function: The function.
        arity: How many arguments it is given, besides any `info`.
        takes_info: Whether it has a parameter of that name.
        info_place: Where `info` goes among the arguments, unless it is passed by name.
    """

    function: LabelFunction
    arity: int
    takes_info: bool = False
    info_place: int | None = None

    @property
    def of_states(self) -> bool:
        """Whether it labels states, and not steps."""
        return self.arity <= 1

    def labels(
        self, obs: Any, action: Any, next_obs: Any, reward: SupportsFloat, info: Any = None
    ) -> Labels:
        """Return the labels of a step."""
        given = (next_obs,) if self.arity == 1 else (obs, action, next_obs, reward)[: self.arity]
        if not self.takes_info:
            names = self.function(*given)
        elif self.info_place is None:
            names = self.function(*given, info=info)
        else:
            names = self.function(*given[: self.info_place], info, *given[self.info_place :])
        return as_labels(names, "The result of label_fn")

    def start_labels(self, obs: Any, info: Any) -> Labels:
        """Return the labels of a start. Only those of states apply to it."""
        if not self.of_states:
            return NO_LABELS
        try:
            return self.labels(None, None, obs, 0.0, info)
        except KeyError as error:
            if not self.takes_info:
                raise
            raise InputError(
                f"label_fn raised KeyError({error}) at reset, whose info has only {list(info)}. "
                "Use info.get, or label steps alone by taking (obs, action, next_obs, info)."
            ) from error


class Labelled(Layer, RecordConstructorArgs):
    """Puts the set of propositions that hold into ``info["labels"]``.

    Args:
        env: The world.
        label_fn: Takes ``(obs)``, and labels the state reached, or takes
            ``(obs, action, next_obs)`` or ``(obs, action, next_obs, reward)``, and labels the
            step. A further parameter named ``info`` gets the step's, or that of the reset. None
            keeps the world's own labels.
        propositions: Names that tasks and rules may use, though the world may never report them.
    """

    ruleward_layer = "labels"

    def __init__(
        self, env: World, label_fn: LabelFunction | None, propositions: Iterable[Any] | None = None
    ) -> None:
        declared = None if propositions is None else as_labels(propositions, "propositions")
        listed = None if declared is None else sorted(declared)  # JSON has no sets.
        RecordConstructorArgs.__init__(
            self, label_fn=label_fn, propositions=listed, _disable_deepcopy=True
        )
        gymnasium.Wrapper.__init__(self, as_env(env))
        check_order(self.env, self.ruleward_layer)
        self.labeller = None if label_fn is None else _labeller(label_fn)
        self.declared_labels = declared
        self._obs: Any = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode with `seed` and `options`. Only state labels apply to its start."""
        obs, info = reset_env(self.env, seed=plain_seed(seed), options=options)
        labeller = self.labeller
        if labeller:
            info = {**info, "labels": labeller.start_labels(obs, info)}
        self._keep(obs)
        return obs, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        """Take `action`, and label the step."""
        obs, reward, terminated, truncated, info = step_env(self.env, action)
        labeller = self.labeller
        if labeller:
            info = {**info, "labels": labeller.labels(self._obs, action, obs, reward, info)}
        self._keep(obs)
        return obs, reward, bool(terminated), bool(truncated), info

    def _keep(self, obs: Any) -> None:
        """Keep an observation for the next step's label, whatever the world then does to it."""
        if self.labeller and self.labeller.arity > 1:
            self._obs = copied(obs)


def labeller_of(env: Env) -> Labeller | None:
    """Return the label function that is outermost, and so overrides any other, or None."""
    labelled = (each for each in wrappers_of(env) if isinstance(each, Labelled))
    return next((each.labeller for each in labelled if each.labeller), None)


def changes_nothing(wrapper: Wrapper) -> bool:
    """Return whether a wrapper is known to leave observations, actions and rewards alone."""
    checks = is_bookkeeping, is_recorder, is_masker
    layer = getattr(wrapper, "ruleward_layer", None)
    ours = layer in ("labels", "comparisons", "cost") and is_our_layer(wrapper)
    return ours or any(check(wrapper) for check in checks)


def _labeller(function: object) -> Labeller:
    """Work out from its signature how a label function is called."""
    if not callable(function):
        raise InputError(f"label_fn must be a function of {_FORMS}, not {function!r}.")
    try:
        signature = inspect.signature(function)
    except ValueError:  # Some built-in methods have none. They can only be look-ups.
        return Labeller(function, 1)
    info = signature.parameters.get("info")
    if info is None or info.kind in (info.VAR_POSITIONAL, info.VAR_KEYWORD):
        return Labeller(function, _arity(signature))
    others = [each for each in signature.parameters.values() if each is not info]
    arity = 0
    if others:
        arity = _arity(signature.replace(parameters=others))
    place = list(signature.parameters).index("info")
    if info.kind is info.KEYWORD_ONLY or place > arity:
        return Labeller(function, arity, takes_info=True)
    return Labeller(function, arity, takes_info=True, info_place=place)


def _arity(signature: inspect.Signature) -> int:
    """Return the number of arguments to pass.

    That is the fewest that will do, since defaults often just bind variables, unless an optional
    parameter is named as one of ours.
    """
    names = list(signature.parameters)
    if "reward" in names[3:4]:
        least = 4
    elif "next_obs" in names[2:3]:
        least = 3
    else:
        least = 1
    for count in (form for form in (1, 3, 4) if form >= least):
        try:
            signature.bind(*[None] * count)
        except TypeError:
            continue
        return count
    raise InputError(f"label_fn must take {_FORMS}, with or without info, not {signature}.")
