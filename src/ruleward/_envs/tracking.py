"""The one wrapper that runs memories beside a world. The others only say which memories."""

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
from ruleward._envs.role_infos import move_entries, report_violations, reports_of
from ruleward._envs.start_draw import StartDraw
from ruleward._envs.statistics import statistics_for
from ruleward._envs.steering import Steering
from ruleward._envs.tracker import Tracker
from ruleward._errors import InputError, OutsideSpaceError
from ruleward._extract.checks.reading import known_propositions
from ruleward._extract.gym.actions import Actions
from ruleward._extract.gym.adapting import (
    Env,
    Masks,
    copied,
    is_built_in,
    is_our_layer,
    masks_of,
    time_limit,
    wrappers_of,
)
from ruleward._extract.gym.compared import compared_names, labels_start
from ruleward._extract.gym.conventions import refuse_other_convention, reward_of
from ruleward._extract.gym.costs import cost_of
from ruleward._extract.gym.labelled import changes_nothing
from ruleward._extract.gym.reported import reported_in
from ruleward._extract.gym.skipped_steps import (
    SkippedStepsError,
    at_most_steps,
    may_skip,
    refuse_if_found_skipping,
    watched_reset,
)
from ruleward._extract.gym.specs import Layer
from ruleward._mdp.model_env import EPISODE_OVER, ModelEnv, plain_seed, reward_unused
from ruleward._spec.logic.labels import NO_LABELS, Labels, as_labels
from ruleward._spec.machines.signals import without_signals
from ruleward._spec.memories.counterfactual import Alternatives
from ruleward._spec.memories.memory import Memory, Role
from ruleward._spec.memories.specification import Config, Move, Specification, call_reward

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
    if isinstance(obs, np.generic):
        return obs
    if isinstance(obs, ndarray):
        return obs.tobytes(), obs.dtype
    return repr(obs)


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
        if _needs_steering(memories):
            raise InputError(
                "A never-ending task, or any memory with options, must be the first on its world."
            )
        return inner.adding(spec, obs_type, limit)
    spec = _checked(Specification(tuple(memories), cost=cost_of(env), **settings))
    name = "flat" if obs_type is None else obs_type
    return Tracker(spec, layout_for(name, env.observation_space, spec, limit))


def _needs_steering(memories: Sequence[Memory]) -> bool:
    """Return whether the memories read signals that only `Steering` can add."""
    return any(memory.n_options > 1 or Role.ACCEPTS in memory.roles for memory in memories)


def _has_unchosen_rewards(env: Env) -> bool:
    world = env.unwrapped
    return isinstance(world, ModelEnv) and bool(world.labelled_mdp.unchosen_rewards)


def _checked(spec: Specification) -> Specification:
    if spec.having(Role.ACCEPTS) and (spec.clock or spec.cost):
        raise InputError(
            f"{'clock=True' if spec.clock else 'cost'} is about one episode, so it cannot go "
            "with a never-ending task, whose figures are about the infinite run."
        )
    return spec


class Tracking(Layer):
    """Runs a tracker's memories on the world's steps, and shows them beside its observation.

    Wrappers of this kind can be stacked. Each then follows all the memories inside it too, on the
    world's own step, so the outermost has the whole configuration and the whole reward.
    """

    _drops_reward = False

    def __init__(self, env: Env, tracker: Tracker) -> None:
        spec = tracker.spec
        self._steers = _needs_steering(tracker.own_memories)
        self._unsteered = env
        if self._steers:
            env = Steering(env, spec)
        super().__init__(env)
        self.memory_tracker = tracker
        self.observation_space = tracker.layout.space
        self.reported_labels = reported_in(env)
        self._running = False
        self._statistics = statistics_for(env, spec)

        # How the world is read.
        self._drops_reward = not spec.world_reward and _has_unchosen_rewards(env)
        self._built_in = is_built_in(env) and not self._drops_reward
        self._counts_steps = bool(spec.propositions) and may_skip(env)
        if self._counts_steps:
            refuse_if_found_skipping(env)
        reads_start = any(each.reads_start for each in tracker.own_memories)
        self._reads_start = reads_start and labels_start(env)
        self._signals = spec.reads_action or spec.reads_end
        self._actions = Actions.of(env.action_space)
        if spec.reads_action or spec.narrows:
            Actions.needed(env.action_space, "A memory that reads or narrows the action")

        # What follows from the roles of the memories that this wrapper adds.
        self._reports = reports_of(tracker)
        self._reports_violations = self._reports.violations
        self._times = spec.clock in tracker.own_memories
        self._draw = None
        if self._reports.task:
            self._draw = StartDraw(spec.task_names)
        if spec.narrows or spec.n_options > 1:  # Otherwise any masks are the world's own.
            self.action_masks = self._narrowed_masks

        # Where observations recur and no user's function pays, a step's result can be kept.
        self._caches = tracker.layout.recurs and not spec.reward_functions
        self._known: dict[tuple[Any, ...], _Followed] = {}
        # Elsewhere the memories' part of it still can, since that depends only on the letter.
        self._moves: dict[tuple[Config, Labels], tuple[Move, dict[str, Any]]] = {}

        if tracker.layout.obs_type == "goal" and spec.penalty:
            world = [each.env for each in wrappers_of(self) if isinstance(each, Tracking)][-1]
            if world.has_wrapper_attr("compute_reward"):
                own = world.get_wrapper_attr("compute_reward")
                self.compute_reward = partial(penalised_reward, own, spec.penalty)

    def unconfirmed_names(self) -> dict[str, Labels]:
        """Return the names that may be misspelt, of those that "violations" and "cost" rest on.

        No step has reported them, and neither a model nor `propositions` lists them.
        """
        spec = self.memory_tracker.spec
        in_rules = NO_LABELS.union(*(rule.propositions for rule in spec.rules))
        in_cost = NO_LABELS
        if spec.cost:
            in_cost = spec.cost.propositions
        missing = without_signals(in_rules | in_cost) - self.reported_labels.names
        missing -= compared_names(self)
        if missing:
            missing -= known_propositions(self, missing) or NO_LABELS
        return {"violations": in_rules & missing, "cost": in_cost & missing}

    @property
    def world_masks(self) -> Masks | None:
        """The ``action_masks`` beneath all the memories that narrow it, if any."""
        masks = masks_of(self._unsteered)
        owner = getattr(masks, "__self__", None)
        if isinstance(owner, Tracking) and self.memory_tracker.inner is not None:
            return owner.world_masks
        return masks

    @property
    def world_actions(self) -> Actions:
        """The actions that `world_masks` speaks of: ours, without any options."""
        steering = [each for each in wrappers_of(self) if isinstance(each, Steering)]
        if steering:
            return Actions.of(steering[0].env.action_space)
        return self._actions

    def _narrowed_masks(self) -> Mask:
        """Return the actions that both the world and the memories offer now."""
        tracker = self.memory_tracker
        n_actions = self._actions.n
        mask: Mask = tracker.spec.offered([tracker.config], n_actions)[0]
        masks = masks_of(self._unsteered)
        if masks is not None:
            inside = Actions.of(self._unsteered.action_space)
            mask &= np.isin(np.arange(n_actions) % inside.n, inside.offered(masks()))
        return self._actions.mask(mask)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode with `seed` and `options`.

        Rules and a `Buchi` read the start's labels. Among several tasks, ``options={"task": name}``
        picks one, by its name or its place.
        """
        tracker = self.memory_tracker
        seed = plain_seed(seed)
        drawn = 0
        if self._draw is not None:
            drawn, options = self._draw.next(seed, options)
        obs, info = watched_reset(self.env, self._counts_steps, seed=seed, options=options)
        labels = None
        if self._reads_start and "labels" in info:
            labels = self._read_labels(info)
        tracker.begin(copied(obs), labels, drawn)
        self._running = True

        info = info | move_entries(tracker, self._reports, Move(tracker.config))
        if tracker.alternatives is not None:
            info["counterfactual"] = Rows()
        if self._reports_violations:
            report_violations(tracker, info)
        if self._statistics is not None:
            self._statistics.start()
        return tracker.layout.encode(tracker.world_obs, tracker.config), info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Take `action` in the world, and let the memories read that step."""
        if not self._running:
            raise ResetNeeded(EPISODE_OVER)
        tracker = self.memory_tracker

        # 1. The world moves.
        paid: Any
        if self._built_in:  # Its steps need no checking.
            obs, paid, terminated, truncated, info = self.env.step(action)
            letter = info["labels"]
        elif self._drops_reward:
            with reward_unused():
                obs, paid, terminated, truncated, info, letter = self._checked_step(action)
        else:
            obs, paid, terminated, truncated, info, letter = self._checked_step(action)
        self._running = False  # If the step is refused below, the world has moved on without us.
        if self._signals:
            letter = tracker.spec.letter(letter, self._world_index(action), ended=terminated)
        tracker.world_step = tracker.world_obs, action, obs, paid, terminated, letter

        # 2. The memories move. Everything that decides the result is in the key.
        tracker.previous_config = tracker.config
        if self._caches:
            if type(obs) is int:
                seen: Hashable = obs
            elif type(obs) is ndarray and obs.dtype is _INT64:
                seen = obs.tobytes()
            else:
                seen = _plain_key(obs)
            key = tracker.config, seen, letter, paid, terminated
            config, reward, ended, entries, shown = self._known.get(key) or self._follow_once(key)
            shown = shown.copy()
        else:
            config, reward, ended, entries, shown = self._follow()
        tracker.config = config
        tracker.world_obs = obs
        self._running = not (ended or truncated)

        # 3. The step is reported.
        info = info | entries
        if tracker.alternatives is not None:
            info["counterfactual"] = self._rows(tracker.alternatives, reward)
        if self._reports_violations:
            report_violations(tracker, info)
        if self._statistics is not None:
            self._statistics.step(reward, info, over=not self._running)
        if truncated and ended and self._times:  # The clock makes the time limit a real end.
            truncated = False
        return shown, reward, ended, truncated, info

    def _checked_step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any], Labels]:
        """Step what is inside, which is not simply a built-in world.

        Returns:
            The world's observation, reward and end, in plain types. Then the truncation and the
            `info` of what is inside, and the step's labels.
        """
        paid: Any
        if type(action) is ndarray:  # A world may change it in place, and it is read afterwards.
            action = action.copy()
        try:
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
        inner = self.memory_tracker.inner
        if inner is not None:  # That wrapper has read the world's step already.
            _, _, obs, paid, terminated, labels = inner.world_step
            return obs, paid, terminated, truncated, info, labels
        self._running = False  # The world has moved, even if its report is refused.
        if type(paid) is not float:
            paid = reward_of(paid)
        obs = copied(obs)  # Some worlds go on to change it in place.
        return obs, paid, bool(terminated), bool(truncated), info, self._read_labels(info)

    def _world_index(self, action: Any) -> int:
        """Return the index of the world's part of `action`, if a memory reads that."""
        spec = self.memory_tracker.spec
        if not spec.reads_action:
            return 0
        return self._actions.checked_index(action) % (self._actions.n // spec.n_options)

    def _follow(self) -> _Followed:
        """Work out what the world's latest step means."""
        tracker = self.memory_tracker
        obs, action, next_obs, paid, terminated, letter = tracker.world_step
        move, entries = self._moves.get((tracker.config, letter)) or self._move_once(letter)
        # A user's function is called once for a step, by the innermost wrapper that pays by it.
        tracker.called = None
        if tracker.inner is not None:
            tracker.called = tracker.inner.called
        pay = move.pay
        if move.function is not None:
            if tracker.called is None:
                tracker.called = call_reward(move.function, obs, action, next_obs)
            pay += tracker.called
        reward = tracker.spec.step_reward(pay, paid, move.violated)
        shown = tracker.layout.encode(next_obs, move.config)
        return move.config, reward, move.ended or terminated, entries, shown

    def _move_once(self, letter: Labels) -> tuple[Move, dict[str, Any]]:
        """Return the memories' move on `letter` and its entries for `info`, and keep them."""
        tracker = self.memory_tracker
        move = tracker.spec.advance(tracker.config, letter)
        entries = move_entries(tracker, self._reports, move)
        if self._steers:
            entries["labels"] = without_signals(letter)
        if len(self._moves) >= _CACHED_STEPS:
            self._moves.clear()
        self._moves[tracker.config, letter] = move, entries
        return move, entries

    def _follow_once(self, key: tuple[Any, ...]) -> _Followed:
        """Do as `_follow`, and keep the result under `key`."""
        if len(self._known) >= _CACHED_STEPS:
            self._known.clear()
        self._known[key] = self._follow()
        return self._known[key]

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
        """Return the latest step, which has `paid`, and its replays from the alternatives."""
        tracker = self.memory_tracker
        step = tracker.transition
        source = tracker.previous_config
        real = tracker.spec.advance(source, step.labels)
        replays = alternatives.replay(tracker.spec, source, step)
        rows = []
        for config, move, reward in [(source, real, paid), *replays]:
            try:
                before = tracker.layout.encode(step.obs, config)
                after = tracker.layout.encode(step.next_obs, move.config)
            except OutsideSpaceError:
                continue
            ended = move.ended or step.terminated
            rows.append(Row(config, move.config, before, after, reward, ended))
        return Rows(tuple(rows), step.action)
