"""Imagining by stepping the world's own Python code."""

import copy
import random
from typing import Any

from ruleward._envs.lookahead.backups import Backup
from ruleward._envs.lookahead.candidates import constant_actions
from ruleward._envs.lookahead.imagination import (
    Imagination,
    Rehearsal,
    Sample,
    Verdict,
)
from ruleward._envs.lookahead.runner import Runner, kept_obs, same_obs
from ruleward._envs.lookahead.scene import Scene, Situation
from ruleward._envs.lookahead.scripts import safe_script
from ruleward._errors import InputError
from ruleward._extract.gym.adapting import copied
from ruleward._extract.gym.reported import reported_in
from ruleward._spec.logic.labels import Labels

_LEAST_REHEARSED = 300
_MOST_REHEARSED = 30_000
_PROBED_STEPS = 50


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
        # What only resets change, such as a layout, is not saved for each test.
        self._for_steps = Runner(scene, self._source)
        self._for_episodes = Runner(scene, self._source)

    def seed(self, seed: int) -> None:
        """Restart the stream from which imagined runs draw."""
        self._source.seed(seed)

    def test(self, now: Situation, action: Any, backup: Backup, n_runs: int) -> Verdict:
        """Imagine `action` and then `backup`. See `Imagination.test`."""
        runner = self._for_steps
        box = runner.box

        def work() -> Verdict:
            runner.spots_idle_draws = True
            drew = box.watch()
            first = runner.step(now, copied(action))
            expected = kept_obs(first.after.obs), first.labels, first.terminated
            safe, _ = runner.follow(first, backup, repeats=True)
            if not drew():
                return Verdict(safe, False, first.violated, expected)
            if n_runs == 0:
                return Verdict(False, True)
            # That run may have taken a chance repeat for a sure one, so it is not among the N.
            runner.spots_idle_draws = False
            for _ in range(n_runs):
                box.rewind()
                safe, _ = runner.follow(runner.step(now, copied(action)), backup, repeats=False)
                if not safe:
                    return Verdict(False, True)
            return Verdict(True, True)

        return box.lend(work, backup.code)

    def search(self, now: Situation, firsts: list[Any], most_steps: int) -> Backup | None:
        """Search for a safe script. See `Imagination.search`."""
        runner = self._for_steps
        actions = constant_actions(self.scene.world.action_space)
        return runner.box.lend(lambda: safe_script(runner, now, firsts, actions, most_steps))

    def sample(self, backup: Backup, n_runs: int, task: int = 0) -> Sample:
        """Imagine independent episodes of `backup`, each from a reset that has drawn `task`."""
        runner = self._for_episodes
        box = runner.box

        def work() -> Sample:
            if backup.code:
                self._refuse_memory(backup, task)
            runs: list[tuple[bool, int]] = []
            any_drew = False
            while len(runs) < n_runs and not any_drew:
                numbers = self._source.getstate()
                box.rewind()
                runner.spots_idle_draws = True
                start = runner.reset(task)
                drew = box.watch(after_reset=True)
                runs.append(runner.follow(start, backup, repeats=True))
                any_drew = drew()
                if any_drew:  # Its repeats prove nothing, so the same episode is run in full.
                    runs.pop()
                    self._source.setstate(numbers)
            runner.spots_idle_draws = False
            while len(runs) < n_runs:
                box.rewind()
                runs.append(runner.follow(runner.reset(task), backup, repeats=False))
            failures = sum(not safe for safe, _ in runs)
            return Sample(failures, sum(steps for _, steps in runs), any_drew)

        return box.lend(work, backup.code)

    def _refuse_memory(self, backup: Backup, task: int) -> None:
        """Refuse a backup that acts otherwise in an episode for having been through it before.

        It would not do in real episodes what it does in imagined ones.
        """
        runner = self._for_episodes
        numbers = self._source.getstate()
        plays = []
        for _ in range(2):
            self._source.setstate(numbers)
            runner.box.refresh()
            step = runner.reset(task)
            play: list[tuple[Any, Any]] = []
            while not step.ended and len(play) < _PROBED_STEPS:
                action = backup.act(step.after, runner.box.rng)
                play.append((kept_obs(step.after.obs), copied(action)))
                step = runner.step(step.after, runner.offered(action))
            plays.append(play)
        for (obs, action), (obs_again, action_again) in zip(*plays, strict=False):
            if not same_obs(obs, obs_again):
                return
            if not same_obs(action, action_again):
                raise InputError(
                    f"The backup gave two different actions for the observation {obs!s:.80}, so "
                    "it has a memory. Let it depend on the observation alone, and draw from rng."
                )

    def rehearse(self, wanted: Labels) -> Rehearsal:
        """Imagine a random policy for a while, and for longer until it has met all `wanted`."""
        runner = self._for_episodes
        box = runner.box
        space = copy.deepcopy(self.scene.world.action_space)
        space.seed(self._source.getrandbits(32))

        def work() -> Rehearsal:
            runner.spots_idle_draws = True
            met: set[str] = set()
            any_drew = False
            steps = 0
            while steps < _LEAST_REHEARSED or (steps < _MOST_REHEARSED and not wanted <= met):
                box.rewind()
                step = runner.reset(0)
                met |= step.labels
                drew = box.watch(after_reset=True)
                # Holding an action for a while gets further than dithering does.
                changes = self._source.choice([1.0, 0.3, 0.05])
                action = space.sample()
                for _ in range(_LEAST_REHEARSED):
                    if self._source.random() < changes:
                        action = space.sample()
                    step = runner.step(step.after, runner.offered(copied(action)))
                    met |= step.labels
                    steps += 1
                    if step.ended:
                        break
                any_drew |= drew()
            return Rehearsal(frozenset(met), any_drew)

        found = box.lend(work)
        reported_in(self.scene.env).names.update(found.labels)
        return found

    def difference(self, expected: Any, obs: Any, labels: Labels, terminated: bool) -> str | None:
        """Say how the world's real step differs from the imagined one, if it does."""
        imagined_obs, imagined_labels, imagined_end = expected
        if labels != imagined_labels:
            return f"its labels were {sorted(labels)}, and not {sorted(imagined_labels)}"
        if terminated != imagined_end:
            return f"terminated was {terminated}, and not {imagined_end}"
        if not same_obs(obs, imagined_obs):
            return f"its observation was {obs!s:.80}, and not {imagined_obs!s:.80}"
        return None

    def has_changed(self) -> bool:
        """Return whether a variable that no imagined episode changed has another value now."""
        return self._for_episodes.box.has_changed()
