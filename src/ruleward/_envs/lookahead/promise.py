"""The look-ahead shield's bound on risk, and the number of runs that meets it.

Take an episode up to its first violation. Either the first backup has acted throughout, or there is
a last action that was allowed by a test, after which the backup of that test acted.

- The first has probability at most r, the backup's own risk from a reset. We know only an upper
  confidence limit for r, which is too low with probability at most `doubt`.
- If an action and then a backup violate with probability p, their test of N independent runs
  passes, and the real run then violates, with probability p (1 - p)^N <= 1 / (e N). An episode has
  at most K tests.

So under every policy, risk <= r + doubt + K / (e N). A run that draws nothing has p = 0 or p = 1,
so a test that it decides adds nothing.
"""

import math
import time
from typing import NamedTuple

import scipy  # It imports its subpackages on first use.

from ruleward._envs.lookahead.backups import Backup
from ruleward._envs.lookahead.imagination import Imagination
from ruleward._errors import InputError
from ruleward._limits import limits

_DOUBT_SHARE = 0.01  # Of max_risk.
_ESTIMATE_SHARE = 0.1  # What r's limit takes of max_risk if no sampled episode fails.
_COMPILED_ESTIMATE_SHARE = 0.01
_COMPILED_SPEED = 100  # So many compiled steps count as one against the limit.
_LARGE_SAMPLE = 4_000
_TRIAL_RISK = 0.05  # A bound that is out of reach is sampled as this one is, to name the least.
_MARGIN = 1.25  # The least bound that is named leaves room for the next sample to be worse.


class Promise(NamedTuple):
    """The terms of the bound.

    Attributes:
        n_runs: N. With 0, only runs that draw nothing can pass a test.
        n_tests: K.
        backup_risk: The upper confidence limit for r.
        doubt: The probability that r is above that.
    """

    n_runs: int = 0
    n_tests: int = 0
    backup_risk: float = 0.0
    doubt: float = 0.0

    @property
    def risk(self) -> float:
        """The bound."""
        if self.n_runs == 0:
            return 0.0
        return self.backup_risk + self.doubt + self.n_tests / (math.e * self.n_runs)


def upper_limit(failures: int, n_runs: int, doubt: float) -> float:
    """Return the Clopper-Pearson limit, which is below the truth with probability `doubt`."""
    if failures == n_runs:
        return 1.0
    return float(scipy.special.betaincinv(failures + 1, n_runs - failures, 1 - doubt))


def runs_needed(n_tests: int, spare: float) -> int:
    """Return an N for which K / (e N) is below `spare`, and all but the least such."""
    return math.floor(n_tests / (math.e * spare) * (1 + 1e-9)) + 1


def most_runs(imagination: Imagination) -> int:
    """Return the largest N that the limit on work allows."""
    steps = limits.imagined_steps
    if imagination.compiled:
        steps *= _COMPILED_SPEED
    return steps // (imagination.scene.time_limit or steps + 1)


class _Sampled(NamedTuple):
    failures: int
    n_episodes: int
    seconds_per_run: float


def _sampled(imagination: Imagination, backup: Backup, n_episodes: int) -> _Sampled:
    """Sample each task, as the user may pick any. The most failures bound the riskiest one too."""
    began = time.perf_counter()
    tasks = imagination.scene.spec.drawn_tasks
    failures = max(imagination.sample(backup, n_episodes, task).failures for task in tasks)
    seconds = time.perf_counter() - began
    return _Sampled(failures, n_episodes, seconds / (n_episodes * len(tasks)))


def promise_with_chance(
    imagination: Imagination, backup: Backup, tests_per_step: int, max_risk: float
) -> Promise:
    """Return the promise for a world whose steps draw, or refuse `max_risk`."""
    scene = imagination.scene
    if scene.time_limit is None:
        raise InputError(
            "This world's steps, or the backup, draw random numbers, so the look-ahead shield "
            "needs a time limit. Pass max_steps."
        )
    n_tests = tests_in_episode(scene.time_limit, tests_per_step)
    affordable = max(most_runs(imagination), 1)
    in_reach = max_risk > 0 and runs_needed(n_tests, max_risk) <= affordable
    sampled_for = max_risk if in_reach else max(max_risk, _TRIAL_RISK)
    doubt = _DOUBT_SHARE * sampled_for
    share = _COMPILED_ESTIMATE_SHARE if imagination.compiled else _ESTIMATE_SHARE
    n_episodes = math.ceil(-math.log(doubt / 2) / (share * sampled_for))
    if not in_reach:
        n_episodes = min(n_episodes, affordable)
    sample = _sampled(imagination, backup, n_episodes)
    # A limit is loose if it rests on a few failures. Either of two samples may be the one that
    # counts, so each takes half of the doubt.
    if sample.failures and n_episodes < min(_LARGE_SAMPLE, affordable):
        sample = _sampled(imagination, backup, min(_LARGE_SAMPLE, affordable))
    failures, n_episodes, seconds_per_run = sample
    backup_risk = upper_limit(failures, n_episodes, doubt / 2)

    spare = max_risk - backup_risk - doubt
    least = _MARGIN * (backup_risk + doubt) + n_tests / (math.e * affordable)
    least = min(_rounded_up(least), 1.0)
    if max_risk >= 1:
        return Promise(1, n_tests, backup_risk, doubt)
    if spare <= 0 and (in_reach or max_risk == 0 or failures):
        way_out = "Raise max_risk, or give a safer backup." if failures else "Raise max_risk."
        raise InputError(
            f"The look-ahead shield cannot promise max_risk={max_risk:g}. This world's steps, or "
            f"the backup, draw random numbers, and the backup alone broke a rule in {failures:,} "
            f"of {n_episodes:,} imagined episodes. The least bound that it can promise is about "
            f"{least:g}. {way_out}"
        )
    n_runs = runs_needed(n_tests, spare if spare > 0 else max_risk)
    if n_runs > affordable:
        raise limits.error(
            "imagined_steps",
            f"For max_risk={max_risk:g} each test needs {n_runs:,} imagined runs of up to "
            f"{scene.time_limit:,} steps, so a step would take about "
            f"{n_runs * seconds_per_run:,.3g} seconds",
            f"Raise max_risk to about {least:g}, lower max_steps",
        )
    return Promise(n_runs, n_tests, backup_risk, doubt)


def promise_from_sure_starts(imagination: Imagination, n_tests: int, max_risk: float) -> Promise:
    """Return the promise where every start is tested, so that r is 0.

    If no N can be afforded, it is the promise of no risk, under which no run may draw.
    """
    if max_risk == 0 or runs_needed(n_tests, max_risk) > most_runs(imagination):
        return Promise()
    return Promise(runs_needed(n_tests, max_risk), n_tests)


def tests_in_episode(time_limit: int, tests_per_step: int) -> int:
    """Return K. One more is for a start that `reset` was given options for."""
    return time_limit * tests_per_step + 1


def _rounded_up(risk: float) -> float:
    """Return `risk` with two significant digits."""
    unit = 10.0 ** (math.floor(math.log10(risk)) - 1)
    return math.ceil(risk / unit) * unit
