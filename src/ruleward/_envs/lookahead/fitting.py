"""Fitting a linear controller to survive, by the cross-entropy method.

Surviving from a reset is not enough. The shield allows an action only where the backup can recover
from it, so the backup should recover from as near the edge as it can. A controller is therefore
also scored on *rescues*: another policy is heading for a violation, and the controller takes over
a few steps before. Every controller meets the same starts and the same noise in a trial.

Nothing here bears on safety. The shield tests what is found like any other backup.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ruleward._arrays import Floats
from ruleward._envs.lookahead.backups import Backup
from ruleward._envs.lookahead.imagination import Imagination
from ruleward._envs.lookahead.linear import Handover, Linear, Outputs, features_of, outputs_of
from ruleward._envs.lookahead.scene import Situation
from ruleward._extract.gym.adapting import copied
from ruleward._extract.gym.parts import leaves

_MOST_WEIGHTS = 400
_ELITE_SHARE = 0.2
_BIAS_SPREAD = 0.3  # At first, where each weight's is 1.
_ADDED_SPREAD = 0.25  # It dwindles, and keeps the search from settling too soon.
_GAIN = 2.0  # An output of 1 asks for twice the largest action.
_CREDIT = 0.5  # The most that a trial scores for putting off a violation.
_EARLIEST_RESCUE = 64  # In steps before the violation.
_TRIES_PER_RESCUE = 4
_OVERRUN = 3  # At this multiple of its steps, a search stops even within a round.
_CALLS = 30_000  # So many episodes use up a search's steps, however short they are.
_SURVEYED_EPISODES = 8
_SURVEYED_STEPS = 200
_HOLD = 0.8  # The probability that a wandering policy repeats its action.


class Effort(NamedTuple):
    """How long to search.

    Attributes:
        generations: The most rounds.
        population: The controllers in each.
        starts: The trials from a reset in each.
        rescues: The other trials.
        finals: The rounds in which the best meet at last.
        steps: No round begins after so many imagined steps.
    """

    generations: int
    population: int
    starts: int
    rescues: int
    finals: int
    steps: int


_COMPILED = Effort(generations=24, population=40, starts=6, rescues=24, finals=3, steps=12_000_000)
_IN_PYTHON = Effort(generations=16, population=20, starts=2, rescues=6, finals=1, steps=150_000)


class Trial(NamedTuple):
    """An episode with a `seed`, in which a `leader` acts for the first `steps`, if any."""

    seed: int
    leader: Backup | None = None
    steps: int = 0


def fitted(imagination: Imagination, constants: Sequence[Backup]) -> list[Backup]:
    """Return a controller that does better than each of the `constants`, if one is found."""
    world = imagination.scene.world
    outputs = outputs_of(world.action_space)
    parts = [part for _, part in leaves(world.observation_space)]
    if outputs is None or not all(isinstance(part, spaces.Box) for part in parts):
        return []
    if spaces.flatdim(world.observation_space) * spaces.flatdim(world.action_space) > _MOST_WEIGHTS:
        return []
    return _Fit(imagination, outputs, constants).best()


class _Wandering(Backup):
    """Holds each of some `constants` for a while, and notes the observations that it has `seen`."""

    reads_clock = True

    def __init__(self, constants: Sequence[Backup], rng: np.random.Generator) -> None:
        self.seen: list[Any] = []
        self._constants = constants
        self._rng = rng
        self._held = constants[0]

    def act(self, now: Situation, rng: np.random.Generator) -> Any:
        self.seen.append(copied(now.obs))
        if self._rng.random() > _HOLD:
            self._held = self._constants[int(self._rng.integers(len(self._constants)))]
        return self._held.act(now, rng)


class _Fit:
    """One search. A *point* is (outputs, 1 + features): weights on standardised features."""

    def __init__(
        self, imagination: Imagination, outputs: Outputs, constants: Sequence[Backup]
    ) -> None:
        self._imagination = imagination
        self._outputs = outputs
        self._constants = constants
        self._space = imagination.scene.world.action_space
        self._seen_space = imagination.scene.world.observation_space
        self._effort = _COMPILED if imagination.compiled else _IN_PYTHON
        self._rng = np.random.default_rng(0)
        self._steps = 0
        self._centre, self._scale = self._survey()
        self._first_spread = np.ones((spaces.flatdim(self._space), 1 + len(self._scale)))
        self._first_spread[:, 0] = _BIAS_SPREAD

    def best(self) -> list[Backup]:
        """Return the controller, unless a constant does as well."""
        effort = self._effort
        mean = np.zeros_like(self._first_spread)
        spread = self._first_spread
        elite = mean[None]
        rescues: list[Trial] = []
        for generation in range(effort.generations):
            points = self._rng.normal(mean, spread, (effort.population, *mean.shape))
            points[0] = mean
            points[1] = elite[0]
            rescues += self._rescues(effort.rescues - len(rescues), mean)
            scores, rescues = self._scores(list(map(self._controller, points)), rescues)
            order = np.argsort(-scores, kind="stable")
            elite = points[order[: int(_ELITE_SHARE * effort.population)]]
            mean = elite.mean(axis=0)
            done = max(generation / effort.generations, self._steps / effort.steps)
            spread = elite.std(axis=0) + _ADDED_SPREAD * (1 - done) * self._first_spread
            if done >= 1:
                break

        # The winner of one round has been lucky too, so the best meet on new trials.
        finalists = [*self._constants, *map(self._controller, [mean, *elite])]
        totals = np.zeros(len(finalists))
        for _ in range(effort.finals):
            totals += self._scores(finalists, self._rescues(effort.rescues, mean))[0]
        self._imagination.seed(self._new_seed())  # What is sampled next owes nothing to the fit.
        winner = int(totals.argmax())
        if winner < len(self._constants):
            return []
        return [finalists[winner]]

    def _survey(self) -> tuple[Floats, Floats]:
        """Return the mean and the standard deviation of each feature, under a random policy."""
        wandering = _Wandering(self._constants, self._rng)
        backup = Handover(wandering, _SURVEYED_STEPS, self._constants[0])
        self._imagination.sample(backup, _SURVEYED_EPISODES)
        features = [features_of(obs, self._seen_space) for obs in wandering.seen]
        seen = np.array(features or [np.zeros(spaces.flatdim(self._seen_space))])
        seen[~np.isfinite(seen)] = 0.0
        scale = seen.std(axis=0)
        scale[scale < 1e-9] = 1.0
        return seen.mean(axis=0), scale

    def _controller(self, point: Floats) -> Linear:
        """Return the controller of a point, in the units of the observation and the action."""
        weights = point.copy()
        weights[:, 1:] /= self._scale
        weights[:, 0] -= weights[:, 1:] @ self._centre
        outputs = self._outputs
        if not outputs.discrete:
            bounded = np.isfinite(outputs.low) & np.isfinite(outputs.high)
            low = np.where(bounded, outputs.low, -1.0)
            high = np.where(bounded, outputs.high, 1.0)
            weights *= _GAIN * (high - low)[:, None] / 2
            weights[:, 0] += (low + high) / 2
        return Linear(weights, outputs, self._seen_space, self._space)

    def _rescues(self, count: int, mean: Floats) -> list[Trial]:
        """Return up to `count` rescues. There are fewer where violations are hard to come by."""
        rescues: list[Trial] = []
        for _ in range(_TRIES_PER_RESCUE * count):
            leader = self._leader(mean)
            seed = self._new_seed()
            failed, steps = self._play(leader, Trial(seed))
            if not failed or steps < 2:
                continue
            notice = round(min(steps - 1, _EARLIEST_RESCUE) ** self._rng.random())
            rescues.append(Trial(seed, leader, steps - notice))
            if len(rescues) == count:
                break
        return rescues

    def _leader(self, mean: Floats) -> Backup:
        """Return a policy that may break a rule. Those near `mean` get far before they do."""
        rng = self._rng
        point = rng.normal(mean * rng.integers(2), self._first_spread * rng.choice([0.3, 1.0]))
        controller = self._controller(point)
        if rng.random() < 0.5:
            return controller
        constant = self._constants[int(rng.integers(len(self._constants)))]
        return Handover(controller, round(_SURVEYED_STEPS ** rng.random()), constant)

    def _scores(self, backups: list[Backup], rescues: list[Trial]) -> tuple[Floats, list[Trial]]:
        """Return each backup's score, and half of the rescues that have told some apart."""
        starts = [Trial(self._new_seed()) for _ in range(self._effort.starts)]
        scores = np.mean([self._results(backups, trial) for trial in starts], axis=0)
        telling = []
        for trial in rescues:
            results = self._results(backups, trial)
            scores += results / len(rescues)
            if results.min() < results.max() == 1 and self._rng.random() < 0.5:
                telling.append(trial)
        return scores, telling

    def _results(self, backups: list[Backup], trial: Trial) -> Floats:
        """Return 1 for each backup that survives, and for the others more the longer they last."""
        longest = self._imagination.scene.time_limit or _SURVEYED_STEPS
        results = np.ones(len(backups))
        for at, backup in enumerate(backups):
            failed, steps = self._play(backup, trial)
            if failed:
                lasted = min(max(steps - trial.steps, 0), longest)
                results[at] = _CREDIT * math.sqrt(lasted / longest)
        return results

    def _play(self, backup: Backup, trial: Trial) -> tuple[bool, int]:
        """Return whether the episode fails, and its number of steps."""
        if self._steps > _OVERRUN * self._effort.steps:  # Episodes are too long to go on with.
            return True, 0
        if trial.leader is not None:
            backup = Handover(trial.leader, trial.steps, backup)
        self._imagination.seed(trial.seed)
        n_tasks = len(self._imagination.scene.spec.drawn_tasks)
        task = self._imagination.scene.spec.drawn_tasks[trial.seed % n_tasks]
        sample = self._imagination.sample(backup, 1, task)
        self._steps += sample.steps + self._effort.steps // _CALLS
        return sample.failures > 0, sample.steps

    def _new_seed(self) -> int:
        return int(self._rng.integers(2**62))
