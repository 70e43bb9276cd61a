"""Telling, soon and with few false alarms, that outcomes come at rates which a model rules out.

The test bets against the model. Let the model give an event a probability of at most h, and take
any q above h. A bet multiplies its wealth by q / h if the event comes, and by (1 - q) / (1 - h) if
not. In every world of the model, and whatever the policy, that factor has a mean of at most 1. A
bet that the event is rarer than the model's least is the same bet on its complement.

One bet from the first step on would be ruined by a long good run. So, as in the procedure of
Shiryaev and Roberts, step t puts a new stake of 1 / ((t + e) ln(t + e)^2) on the bets. These sum to
at most 1, so all the wealth, with the stakes still to come, is a supermartingale that starts at no
more than 1. By Ville's inequality it *ever* reaches 1 / a with a probability of at most a. A drift
that begins at step t must only win back that step's stake, which takes about ln t more evidence.

There are three such purses, and each gets a third of `FALSE_ALARM`:

- one for all steps together, on "not the likeliest outcome", which a changed slip moves everywhere;
- one for each outcome of all the choices that have the same action and the same odds;
- one for each outcome of each choice, for a fault in one place.
"""

import math
from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import NamedTuple

FALSE_ALARM = 1e-6
"""The most probability that a world of the model ever raises the alarm, however long it runs."""

_ALARM = 3 / FALSE_ALARM

# Each q has so many times the odds of h. These find a drift just past the model's edge.
_PAST_THE_EDGE = (1.1, 1.5, 2.5)
# Or of the middle of the interval. Where that is within the interval, nothing is bet, so that the
# choices of which little is known do not drain what the others win.
_PAST_THE_MIDDLE = (4.0, 10.0, 50.0)
_FOR_ONE_OUTCOME = (1.2, 2.0, 5.0, 30.0)
_N_POOLED = 2 * (len(_PAST_THE_EDGE) + len(_PAST_THE_MIDDLE))

Interval = tuple[float, float]


class _Bets(NamedTuple):
    """The factors of several bets on one event, if it comes and if it does not."""

    hit: tuple[float, ...]
    miss: tuple[float, ...]


def _with_odds(chance: float, factor: float) -> float:
    return chance * factor / (1 - chance + chance * factor)


def _bets(high: float, suspected: Sequence[float]) -> _Bets:
    """Return the bets that an event of probability at most `high` has each of the `suspected`."""
    hit = []
    miss = []
    for chance in suspected:
        if 0 < high < chance <= 1:
            hit.append(chance / high)
            miss.append((1 - chance) / (1 - high))
        else:
            hit.append(1.0)
            miss.append(1.0)
    return _Bets(tuple(hit), tuple(miss))


def _pooled_bets(low: float, high: float) -> _Bets:
    suspected = [_with_odds(high, factor) for factor in _PAST_THE_EDGE]
    suspected += [_with_odds((low + high) / 2, factor) for factor in _PAST_THE_MIDDLE]
    return _bets(high, suspected)


class Odds:
    """The bets on the outcomes of one choice.

    Attributes:
        intervals: The least and the greatest probability of each outcome.
        likeliest: The place of the likeliest outcome.
        pooled: The bets on that one: first that it is too rare, then that it is too common.
        single: For each outcome, the bets that it is too common.
    """

    def __init__(self, intervals: tuple[Interval, ...]) -> None:
        self.intervals = intervals
        self.likeliest = intervals.index(max(intervals, key=sum))
        low, high = intervals[self.likeliest]
        rare = _pooled_bets(1 - high, 1 - low)
        common = _pooled_bets(low, high)
        self.pooled = _Bets(rare.miss + common.hit, rare.hit + common.miss)
        self.single = [
            _bets(most, [_with_odds(most, factor) for factor in _FOR_ONE_OUTCOME])
            for _, most in intervals
        ]


odds_of = lru_cache(maxsize=4096)(Odds)
"""Most choices of a world have the same odds as many others."""


class _Tally:
    """The wealth on each outcome of one choice, or of several that have the same odds."""

    def __init__(self, n_outcomes: int) -> None:
        self._visits = 0
        self._latest = [0] * n_outcomes  # The visit at which each outcome came last.
        self._wealth = [[0.0] * len(_FOR_ONE_OUTCOME)] * n_outcomes

    def add(self, place: int, bets: _Bets, stake: float) -> float:
        """Count an outcome, and return the most that a bet on it has now.

        An outcome's wealth only falls until it comes, so its misses can wait until then. Their
        stakes are forfeited, which can only put an alarm off.
        """
        misses = self._visits - self._latest[place]
        self._visits += 1
        self._latest[place] = self._visits
        wealth = [
            (before * miss**misses + stake) * hit
            for before, hit, miss in zip(self._wealth[place], *bets)  # noqa: B905
        ]
        self._wealth[place] = wealth
        return max(wealth)


class Evidence:
    """What the steps so far say against a model.

    Args:
        steps: How many steps have had their stakes already, in evidence that was set aside.
    """

    def __init__(self, steps: int = 0) -> None:
        self.steps = steps
        self._pooled = [0.0] * _N_POOLED
        self._tallies: dict[Hashable, tuple[_Tally, _Tally]] = {}
        self._alike: dict[Hashable, _Tally] = {}

    def add(self, pair: tuple[int, int], odds: Odds, place: int) -> str | None:
        """Count the outcome at `place` of a state and an action. Return any alarm, in words."""
        self.steps += 1
        time = self.steps + math.e
        stake = 1 / (time * math.log(time) ** 2)

        factors = odds.pooled.miss
        if place == odds.likeliest:
            factors = odds.pooled.hit
        share = stake / _N_POOLED
        self._pooled = [
            (before + share) * factor
            for before, factor in zip(self._pooled, factors)  # noqa: B905
        ]
        if max(self._pooled) >= _ALARM:
            if place == odds.likeliest:
                return "the likeliest outcomes have come more often than the model allows"
            return "the less likely outcomes have come more often than the model allows"

        own, alike = self._tallies.get(pair) or self._new_tallies(pair, odds)
        bets = odds.single[place]
        share = stake / (len(odds.single) * len(_FOR_ONE_OUTCOME))
        if own.add(place, bets, share) >= _ALARM:
            return _too_common(odds, place, "here")
        if alike.add(place, bets, share) >= _ALARM:
            return _too_common(odds, place, "here and in like states")
        return None

    def _new_tallies(self, pair: tuple[int, int], odds: Odds) -> tuple[_Tally, _Tally]:
        count = len(odds.intervals)
        _, action = pair
        alike = self._alike.setdefault((action, odds.intervals), _Tally(count))
        self._tallies[pair] = _Tally(count), alike
        return self._tallies[pair]


def _too_common(odds: Odds, place: int, where: str) -> str:
    _, high = odds.intervals[place]
    return f"this outcome has come more often {where} than its probability of {high:.3g} allows"
