"""Checking logged episodes, which are lists of steps or Minari's, and putting them into arrays."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ruleward import _arguments
from ruleward._arrays import Floats, Integers, Mask
from ruleward._errors import InputError
from ruleward._extract.gym.actions import Actions
from ruleward._extract.gym.parts import Space
from ruleward._extract.logs.finite_spaces import FiniteSpace

_STEP = "(obs, action, reward, next_obs, terminated)"
_MINARI_FIELDS = ("observations", "actions", "rewards", "terminations")


class Log(NamedTuple):
    """All the steps, one episode after another. Each array has an entry for each step.

    Attributes:
        episode: The episode's place among those given, from 0.
        time: The step's place in its episode, from 0.
        obs: The observation, as a row of its `FiniteSpace`.
        action: The action's index.
        reward: The reward.
        next_obs: The next observation, likewise.
        ended: Whether the world ended the episode.
    """

    episode: Integers
    time: Integers
    obs: Integers
    action: Integers
    reward: Floats
    next_obs: Integers
    ended: Mask

    def place(self, step: int) -> str:
        """Return where a step is, as messages say it."""
        return f"Episode {self.episode[step]}, step {self.time[step]}"


def read_log(episodes: Any, observations: FiniteSpace, actions: Actions) -> Log:
    """Return the steps of `episodes`, or refuse the first fault, naming its episode and step."""
    if isinstance(episodes, str | bytes | Mapping) or not isinstance(episodes, Iterable):
        raise InputError(f"episodes must be a list of episodes, not {episodes!r:.80}.")
    columns: list[list[Any]] = [[], [], [], [], []]
    firsts = [0]
    for number, episode in enumerate(episodes):
        parts = _columns(episode, observations.space, f"Episode {number}")
        for column, part in zip(columns, parts, strict=True):
            column.extend(part)
        firsts.append(len(columns[0]))
    if not firsts[-1]:
        raise InputError("The logs are empty: a model needs at least one step.")

    def place(step: int) -> str:
        number = bisect_right(firsts, step) - 1
        return f"Episode {number}, step {step - firsts[number]}"

    obs, action, reward, next_obs, ended = columns
    episode = np.repeat(np.arange(len(firsts) - 1), np.diff(firsts))
    action_space = FiniteSpace(actions.space, "action_space")
    shown = observations.rows(obs, lambda at: f"{place(at)}: the observation")
    taken = action_space.rows(action, lambda at: f"{place(at)}: the action")
    taken = taken.reshape(len(taken), *(action_space.space.shape or ()))
    log = Log(
        episode=episode,
        time=np.arange(len(episode)) - np.array(firsts)[episode],
        obs=shown,
        action=actions.checked_indices(taken, len(taken)),
        reward=_rewards(reward, place),
        next_obs=observations.rows(next_obs, lambda at: f"{place(at)}: the next observation"),
        ended=_ends(ended, place),
    )
    _check_that_steps_follow(log)
    return log


def _columns(episode: Any, space: Space, where: str) -> Sequence[Sequence[Any]]:
    """Return an episode's observations, actions, rewards, next observations and ends."""
    if isinstance(episode, Mapping):
        return _minari_columns(episode, space, where)
    if hasattr(episode, "observations"):
        fields = {name: getattr(episode, name, None) for name in _MINARI_FIELDS}
        return _minari_columns(fields, space, where)
    if isinstance(episode, str | bytes) or not isinstance(episode, Iterable):
        raise InputError(f"{where} must be a list of {_STEP}, not {episode!r:.80}.")
    steps = list(episode)
    for time, step in enumerate(steps):
        if not isinstance(step, tuple | list | np.ndarray) or len(step) != 5:
            raise InputError(
                f"{where}, step {time}: a step is {_STEP}, not {step!r:.80}. The logs are a list "
                "of episodes, each of which is a list of steps."
            )
    return list(zip(*steps, strict=True)) or [()] * 5


def _minari_columns(fields: Mapping[str, Any], space: Space, where: str) -> list[list[Any]]:
    missing = [name for name in _MINARI_FIELDS if fields.get(name) is None]
    if missing:
        raise InputError(f"{where} lacks Minari's field {missing[0]!r}, and is no list of {_STEP}.")
    try:
        shown = _unbatched(space, fields["observations"])
        actions, rewards, ends = (_entries(fields[name]) for name in _MINARI_FIELDS[1:])
    except (TypeError, ValueError, LookupError):
        raise InputError(
            f"{where}: each field must have an entry for each step, and the observations must have "
            f"the parts of {space!s:.120}."
        ) from None
    if not len(shown) - 1 == len(actions) == len(rewards) == len(ends):
        raise InputError(
            f"{where} has {len(shown)} observations, {len(actions)} actions, {len(rewards)} "
            f"rewards and {len(ends)} terminations. It needs one observation more than of each."
        )
    return [shown[:-1], actions, rewards, shown[1:], ends]


def _unbatched(space: Space, batch: Any) -> list[Any]:
    """Return each observation. Minari keeps a Dict or a Tuple as one of batches."""
    if isinstance(space, spaces.Dict) and isinstance(batch, Mapping):
        parts = [_unbatched(space[key], batch[key]) for key in batch]
        return [dict(zip(batch, each, strict=True)) for each in zip(*parts, strict=True)]
    if isinstance(space, spaces.Tuple) and isinstance(batch, tuple):
        parts = [_unbatched(*pair) for pair in zip(space.spaces, batch, strict=True)]
        return list(zip(*parts, strict=True))
    return _entries(batch)


def _entries(batch: Any) -> list[Any]:
    if isinstance(batch, np.ndarray):
        return list(batch.tolist())
    return list(batch)


def _rewards(given: list[Any], place: Callable[[int], str]) -> Floats:
    try:
        rewards = np.asarray(given)
    except ValueError:  # It is ragged.
        rewards = np.asarray(None)
    if rewards.ndim == 1 and rewards.dtype.kind in "iuf" and np.isfinite(rewards).all():
        return rewards.astype(np.float64)
    return np.array(
        [_arguments.reward(f"{place(at)}: the reward", r) for at, r in enumerate(given)]
    )


def _ends(given: list[Any], place: Callable[[int], str]) -> Mask:
    truths = FiniteSpace(spaces.Discrete(2), "terminated").rows_if_inside(given)
    if truths is not None:
        return truths[:, 0].astype(np.bool_)
    return np.array([_arguments.flag(f"{place(at)}: terminated", e) for at, e in enumerate(given)])


def _check_that_steps_follow(log: Log) -> None:
    goes_on = log.time[1:] > 0
    after_the_end = np.flatnonzero(goes_on & log.ended[:-1])
    if len(after_the_end):
        raise InputError(
            f"{log.place(after_the_end[0])} is terminated, but more steps follow it. Begin a new "
            "episode there."
        )
    jumps = np.flatnonzero(goes_on & (log.obs[1:] != log.next_obs[:-1]).any(axis=1))
    if len(jumps):
        raise InputError(
            f"{log.place(jumps[0] + 1)}: the observation is not the next observation of the step "
            "before. Begin a new episode at each reset, and copy any array that the world reuses."
        )
