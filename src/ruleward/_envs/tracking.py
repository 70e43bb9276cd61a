"""What the wrappers of the task, the rules and the clock share: following labels with memories."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded
from numpy import ndarray

from ruleward._arrays import Mask
from ruleward._envs.goals import penalised_reward
from ruleward._envs.layout import layout_for
from ruleward._envs.statistics import statistics_for
from ruleward._envs.steering import Steering
from ruleward._envs.tracker import Tracker
from ruleward._errors import InputError, OutsideSpaceError
from ruleward._extract.checks.reading import known_propositions
from ruleward._extract.gym.adapting import (
    Env,
    Masks,
    copied,
    is_built_in,
    is_our_layer,
    masks_of,
    offered_actions,
    time_limit,
    wrappers_of,
)
from ruleward._extract.gym.conventions import refuse_other_convention, reward_of
from ruleward._extract.gym.costs import cost_of
from ruleward._extract.gym.labelled import changes_nothing, labeller_of
from ruleward._extract.gym.reported import reported_in
from ruleward._extract.gym.skipped_steps import (
    SkippedStepsError,
    at_most_steps,
    may_skip,
    refuse_if_found_skipping,
)
from ruleward._extract.gym.specs import Layer
from ruleward._mdp.model_env import EPISODE_OVER
from ruleward._spec.logic.labels import NO_LABELS, Labels, as_labels
from ruleward._spec.machines.forks import without_signals
from ruleward._spec.memories.counterfactual import Alternatives
from ruleward._spec.memories.memory import Memory
from ruleward._spec.memories.specification import Config, Move, Specification

_CACHED_STEPS = 20_000
_INT64 = np.dtype(np.int64)


@dataclass(frozen=True)
class Row:
    """One step as it would have gone from one configuration."""

    config: Config
    next_config: Config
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
        return isinstance(other, Rows) and _outline(self) == _outline(other)

    def __hash__(self) -> int:
        return hash(_outline(self))

    def __deepcopy__(self, memo: object) -> "Rows":
        return self


def _outline(rows: Rows) -> tuple[object, ...]:
    return tuple((row.config, row.reward, row.terminated) for row in rows.rows)


_Followed = tuple[Config, float, bool, dict[str, Any], Any]
"""The next configuration, the reward, the end, the entries for `info` and our observation.

This and the world's step are plain tuples, which are made and unpacked much faster than named ones.
"""


def _plain_key(obs: Any) -> Hashable:
    """Return a key that only equal observations share. Checking them is left to the layout."""
    if type(obs) is int or isinstance(obs, np.generic):
        return obs
    return (obs.tobytes(), obs.dtype) if isinstance(obs, ndarray) else repr(obs)


def tracker_for(
    env: Env, memories: Sequence[Memory], obs_type: str | None, **settings: Any
) -> Tracker:
    """Return the tracker of a wrapper that adds `memories` to those of `env`.

    If an unknown wrapper stands outside those, all of `env` counts as the world.

    Args:
        env: What is wrapped.
        memories: The new memories.
        obs_type: The layout's name. None keeps that of `env`.
        settings: New values for the specification's weights.
    """
    first = next((each for each in wrappers_of(env) if not changes_nothing(each)), None)
    limit = time_limit(env, gymnasium.Wrapper)
    if isinstance(first, Tracking) and is_our_layer(first):
        inner = first.memory_tracker
        spec = _checked(replace(inner.spec.adding(*memories), **settings))
        return inner.adding(spec, obs_type, limit)
    spec = _checked(Specification(tuple(memories), cost=cost_of(env), **settings))
    name = "flat" if obs_type is None else obs_type
    return Tracker(spec, layout_for(name, env.observation_space, spec, limit))


def _checked(spec: Specification) -> Specification:
    if spec.forever and (spec.clock or spec.cost):
        raise InputError(
            f"{'clock=True' if spec.clock else 'cost'} is about one episode, so it cannot go "
            "with a never-ending task, whose figures are about the infinite run."
        )
    return spec


class Tracking(Layer):
    """Runs a tracker's memories on the labels, and shows them beside the world's observation."""

    def __init__(self, env: Env, tracker: Tracker) -> None:
        super().__init__(env)
        self.memory_tracker, self.observation_space = tracker, tracker.layout.space
        self._running = False
        self._caches = tracker.layout.recurs and not tracker.spec.reward_functions
        self._built_in = is_built_in(env)
        self._counts_steps = bool(tracker.spec.propositions) and may_skip(env)
        if self._counts_steps:
            refuse_if_found_skipping(env)
        self._of_states = (labeller := labeller_of(env)) is None or labeller.of_states
        self.reported_labels = reported_in(env)
        self._statistics = statistics_for(env, tracker.spec)
        self._known: dict[tuple[Any, ...], _Followed] = {}
        if tracker.spec.branching > 1:  # Otherwise any masks are the world's own.
            self.action_masks = self._steering_masks
        if tracker.layout.obs_type == "goal" and (penalty := tracker.spec.penalty):
            world = [each.env for each in wrappers_of(self) if isinstance(each, Tracking)][-1]
            if world.has_wrapper_attr("compute_reward"):
                own = world.get_wrapper_attr("compute_reward")
                self.compute_reward = partial(penalised_reward, own, penalty)

    def unconfirmed_names(self) -> dict[str, Labels]:
        """Return the names that may be misspelt, of those that "violations" and "cost" rest on.

        No step has reported them, and neither a model nor `propositions` lists them.
        """
        spec = self.memory_tracker.spec
        in_rules = NO_LABELS.union(*(rule.propositions for rule in spec.rules))
        in_cost = spec.cost.propositions if spec.cost else NO_LABELS
        missing = without_signals(in_rules | in_cost) - self.reported_labels.names
        if missing:
            missing -= known_propositions(self, missing) or NO_LABELS
        return {"violations": in_rules & missing, "cost": in_cost & missing}

    @property
    def world_masks(self) -> Masks | None:
        """The ``action_masks`` of the world that a never-ending task is steered in, if any."""
        return masks_of(next(each for each in wrappers_of(self) if isinstance(each, Steering)).env)

    def _steering_masks(self) -> Mask:
        """Return the actions that the world has, with each arc that the task offers now."""
        spec, n_actions = self.memory_tracker.spec, int(self.action_space.n)  # type: ignore[attr-defined]
        mask: Mask = spec.steerable([self.memory_tracker.config], n_actions)[0]
        if masks := self.world_masks:
            n_own = n_actions // spec.branching
            mask &= np.isin(np.arange(n_actions) % n_own, offered_actions(masks, n_own))
        return mask

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Take `action` in the world, and follow the step's labels."""
        paid: Any
        if not self._running:
            raise ResetNeeded(EPISODE_OVER)
        tracker = self.memory_tracker
        try:  # As `step_env` does, without the cost of a call.
            if self._counts_steps:
                with at_most_steps(self.env, 1):
                    obs, paid, terminated, truncated, info = self.env.step(action)
            else:
                obs, paid, terminated, truncated, info = self.env.step(action)
        except SkippedStepsError:
            self._running = False
            raise
        except Exception as error:
            refuse_other_convention("step", error)
            raise
        self._running = False  # If the step is refused, the world has moved on without us.
        if self._built_in:
            labels = info["labels"]
            tracker.world_step = tracker.world_obs, action, obs, paid, terminated, labels
        else:
            paid, truncated = paid if type(paid) is float else reward_of(paid), bool(truncated)
            tracker.world_step = self._tidied(action, obs, paid, terminated, info)
            _, _, obs, _, terminated, labels = tracker.world_step
        tracker.previous_config = config = tracker.config
        if self._caches:
            key = (
                config,
                obs.tobytes() if type(obs) is ndarray and obs.dtype is _INT64 else _plain_key(obs),
                labels,
                paid,
                terminated,
            )
            config, reward, ended, marks, shown = self._known.get(key) or self._cache(key, paid)
            shown = shown.copy()
        else:
            config, reward, ended, marks, shown = self._follow(paid)
        info = info | marks
        if tracker.alternatives is not None:
            info["counterfactual"] = self._rows(tracker.alternatives, reward)
        tracker.config, tracker.world_obs = config, obs
        self._running = not (ended or truncated)
        if self._statistics is not None:
            self._statistics.step(reward, info, over=not self._running)
        return shown, reward, ended, truncated, info

    def _tidied(
        self, action: Any, obs: Any, paid: float, terminated: Any, info: dict[str, Any]
    ) -> tuple[Any, ...]:
        """Return the world's step in plain types. Some worlds go on to change `obs` in place."""
        tracker = self.memory_tracker
        if tracker.inner is not None:
            return tracker.inner.world_step
        return (
            tracker.world_obs,
            action,
            copied(obs),
            paid,
            bool(terminated),
            self._read_labels(info),
        )

    def _cache(self, key: tuple[Any, ...], paid: float) -> _Followed:
        if len(self._known) >= _CACHED_STEPS:
            self._known.clear()
        self._known[key] = followed = self._follow(paid)
        return followed

    def _follow(self, paid: float) -> _Followed:
        """Work out the latest step, on which the environment inside has `paid`."""
        tracker = self.memory_tracker
        spec, step = tracker.spec, tracker.transition
        move = spec.advance(tracker.config, step.labels)
        if tracker.inner is None:
            reward = spec.reward(move, step)
        else:
            reward = paid - (spec.penalty - tracker.inner.spec.penalty) * move.violated
        shown = tracker.layout.encode(step.next_obs, move.config)
        return move.config, reward, move.ended or step.terminated, self._marks(move), shown

    def _marks(self, move: Move) -> dict[str, Any]:
        """Return the entries of `info` that depend on the move and its labels alone."""
        return {}

    def _begin(self, obs: Any, labels: Labels | None, info: dict[str, Any], task: int = 0) -> Any:
        """Start from the first observation of what is inside; return the first of ours."""
        tracker, self._running = self.memory_tracker, True
        inner, config = tracker.inner, tracker.spec.start(labels, task)
        tracker.world_obs = inner.world_obs if inner else copied(obs)
        tracker.config = inner.config + config[len(inner.config) :] if inner else config
        if tracker.alternatives is not None:
            info["counterfactual"] = Rows()
        if self._statistics is not None:
            self._statistics.start()
        return tracker.layout.encode(tracker.world_obs, tracker.config)

    def _start_labels(self, info: dict[str, Any]) -> Labels | None:
        """Return the labels that a reset has reported, or None if labels belong to steps."""
        return self._read_labels(info) if self._of_states and "labels" in info else None

    def _read_labels(self, info: dict[str, Any]) -> Labels:
        labels = info.get("labels")
        if labels is None:
            if self.memory_tracker.spec.propositions:
                raise InputError('This world puts no "labels" into info. Give it a label_fn.')
            return NO_LABELS
        if type(labels) is not frozenset:
            labels = as_labels(labels, 'info["labels"]')
        self.reported_labels.names.update(labels)
        return labels

    def _rows(self, alternatives: Alternatives, paid: float) -> Rows:
        tracker, rows = self.memory_tracker, []
        step, encode = tracker.transition, tracker.layout.encode
        real = tracker.spec.advance(tracker.config, step.labels)
        replays = alternatives.replay(tracker.spec, tracker.config, step)
        for config, move, reward in [(tracker.config, real, paid), *replays]:
            try:
                before, after = encode(step.obs, config), encode(step.next_obs, move.config)
            except OutsideSpaceError:
                continue
            ended = move.ended or step.terminated
            rows.append(Row(config, move.config, before, after, reward, ended))
        return Rows(tuple(rows), step.action)
