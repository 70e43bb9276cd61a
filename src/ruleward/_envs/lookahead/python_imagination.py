"""Imagining by stepping the world's own Python code."""

import copy
import random
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ruleward._envs.lookahead.backups import Backup
from ruleward._envs.lookahead.imagination import (
    LONGEST_RUN,
    Imagination,
    Rehearsal,
    Sample,
    Verdict,
)
from ruleward._envs.lookahead.sandbox import Sandbox
from ruleward._envs.lookahead.scene import Scene, Situation
from ruleward._errors import InputError
from ruleward._extract.gym.actions import Actions
from ruleward._extract.gym.adapting import Env, copied, masks_of, offered_actions
from ruleward._extract.gym.conventions import reset_env, step_env
from ruleward._extract.gym.reported import reported_in
from ruleward._spec.logic.labels import Labels, as_labels

_LEAST_REHEARSED = 300
_MOST_REHEARSED = 30_000


class Step(NamedTuple):
    """One imagined step: where it led, and whether it `violated` a rule or `ended` the episode."""

    after: Situation
    labels: Labels
    terminated: bool
    violated: bool
    ended: bool


class PythonImagination(Imagination):
    """Borrows the real world's objects for each question.

    Args:
        scene: What is imagined.
        why_not_compiled: Why there is no compiled imagination.
    """

    def __init__(self, scene: Scene, why_not_compiled: str = "it was not traced") -> None:
        super().__init__(scene)
        self.why_not_compiled = why_not_compiled
        self._source = random.Random(0)
        self._rng = np.random.default_rng(0)  # The backups' own. Each loan gives it fresh numbers.
        # What only resets change, such as a layout, is not saved for each test.
        self._for_steps = Sandbox(scene.world, self._source)
        self._for_episodes = Sandbox(scene.world, self._source)
        self._actions = Actions.of(scene.world.action_space)
        self._masks = masks_of(scene.world)
        self._signals = scene.spec.reads_action or scene.spec.reads_end

    def seed(self, seed: int) -> None:
        """Restart the stream from which imagined runs draw."""
        self._source.seed(seed)

    def test(self, now: Situation, action: Any, backup: Backup, n_runs: int) -> Verdict:
        """Imagine `action` and then `backup`. See `Imagination.test`."""
        box = self._for_steps

        def work() -> Verdict:
            drew = box.watch()
            first = self._step(box.env, now, copied(action))
            expected = copied(first.after.obs), first.labels, first.terminated
            safe, _ = self._run(box, first, backup, drew)
            if not drew():
                return Verdict(safe, False, first.violated, expected)
            if not safe or n_runs == 0:
                return Verdict(False, True)
            for _ in range(n_runs - 1):
                box.rewind()
                safe, _ = self._run(box, self._step(box.env, now, copied(action)), backup, None)
                if not safe:
                    return Verdict(False, True)
            return Verdict(True, True)

        return box.lend(work, [self._rng], backup.code)

    def sample(self, backup: Backup, n_runs: int, task: int = 0) -> Sample:
        """Imagine independent episodes of `backup`, each from a reset that has drawn `task`."""
        box = self._for_episodes

        def work() -> Sample:
            failures = 0
            steps = 0
            any_drew = False
            for _ in range(n_runs):
                box.rewind()
                start = self._reset(box.env, task)
                drew = None
                if not any_drew:
                    drew = box.watch(after_reset=True)
                safe, taken = self._run(box, start, backup, drew)
                failures += not safe
                steps += taken
                any_drew = drew is None or drew()
            return Sample(failures, steps, any_drew)

        return box.lend(work, [self._rng], backup.code)

    def rehearse(self, wanted: Labels) -> Rehearsal:
        """Imagine a random policy for a while, and for longer until it has met all `wanted`."""
        box = self._for_episodes
        space = copy.deepcopy(self.scene.world.action_space)
        space.seed(self._source.getrandbits(32))

        def work() -> Rehearsal:
            met: set[str] = set()
            any_drew = False
            steps = 0
            while steps < _LEAST_REHEARSED or (steps < _MOST_REHEARSED and not wanted <= met):
                box.rewind()
                step = self._reset(box.env, 0)
                met |= step.labels
                drew = box.watch(after_reset=True)
                # Holding an action for a while gets further than dithering does.
                changes = self._source.choice([1.0, 0.3, 0.05])
                action = space.sample()
                for _ in range(_LEAST_REHEARSED):
                    if self._source.random() < changes:
                        action = space.sample()
                    step = self._step(box.env, step.after, self.offered(copied(action)))
                    met |= step.labels
                    steps += 1
                    if step.ended:
                        break
                any_drew |= drew()
            return Rehearsal(frozenset(met), any_drew)

        found = box.lend(work, [], ())
        reported_in(self.scene.env).names.update(found.labels)
        return found

    def difference(self, expected: Any, obs: Any, labels: Labels, terminated: bool) -> str | None:
        """Say how the world's real step differs from the imagined one, if it does."""
        imagined_obs, imagined_labels, imagined_end = expected
        if labels != imagined_labels:
            return f"its labels were {sorted(labels)}, and not {sorted(imagined_labels)}"
        if terminated != imagined_end:
            return f"terminated was {terminated}, and not {imagined_end}"
        if not _same(obs, imagined_obs):
            return f"its observation was {obs!s:.80}, and not {imagined_obs!s:.80}"
        return None

    def has_changed(self) -> bool:
        """Return whether a variable that no imagined episode changed has another value now."""
        return self._for_episodes.has_changed()

    def offered(self, action: Any) -> Any:
        """Return a backup's `action`; or, if the world's masks withhold it, the first on offer."""
        if self._masks is None or not self._actions.n:
            return action
        offered = offered_actions(self._masks, self._actions.n)
        if not offered or self._actions.index(action) in offered:
            return action
        return self._actions.action(offered[0])

    def _run(
        self, box: Sandbox, step: Step, backup: Backup, drew: Callable[[], bool] | None
    ) -> tuple[bool, int]:
        """Follow `backup` after `step`. Return whether that is safe, and the number of steps."""
        taken = 0
        while not step.violated and not step.ended:
            now = step.after
            if now.steps_left is None and taken >= LONGEST_RUN:
                return False, taken
            step = self._step(box.env, now, self.offered(backup.act(now, self._rng)))
            backup = backup.after_step()
            taken += 1
        return not step.violated, taken

    def _reset(self, env: Env, task: int) -> Step:
        scene = self.scene
        obs, info = reset_env(env, seed=self._source.getrandbits(31))
        labels = None
        if scene.labels_start and info and "labels" in info:
            labels = as_labels(info["labels"], 'info["labels"]')
        config = scene.spec.start(labels, task)
        violated = bool(scene.spec.violated_rules(config))
        start = Situation(obs, config, scene.time_limit)
        return Step(start, labels or frozenset(), False, violated, False)

    def _step(self, env: Env, now: Situation, action: Any) -> Step:
        spec = self.scene.spec
        obs, _, terminated, truncated, info = step_env(env, action)
        labels = info.get("labels")
        if type(labels) is not frozenset:
            if labels is None and spec.propositions:
                raise InputError('This world puts no "labels" into info. Give it a label_fn.')
            labels = as_labels(labels or (), 'info["labels"]')
        if self._signals:
            index = self._actions.index(action) if spec.reads_action else 0
            labels = spec.letter(labels, index, ended=bool(terminated))
        move = spec.advance(now.config, labels)
        left = now.steps_left
        if left is not None:
            left -= 1
        ended = bool(terminated or truncated or move.ended or left == 0)
        after = Situation(obs, move.config, left)
        return Step(after, labels, bool(terminated), move.violated, ended)


def _same(one: Any, other: Any) -> bool:
    """Return whether two observations are equal. NaN equals itself here."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same(one[key], other[key]) for key in one)
    if isinstance(one, tuple | list) and isinstance(other, tuple | list):
        return len(one) == len(other) and all(map(_same, one, other))
    if isinstance(one, np.ndarray) and isinstance(other, np.ndarray) and one.dtype != object:
        return one.tobytes() == other.tobytes()
    return bool(np.all((one == other) | ((one != one) & (other != other))))
