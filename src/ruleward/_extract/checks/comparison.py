"""Comparing real steps with a model. The table check, Replay and a shield's Watch all use this."""

from collections import Counter, defaultdict
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ruleward._arrays import Floats
from ruleward._errors import NotExactError
from ruleward._extract.checks.rates import fits_no_mixture, is_implausible
from ruleward._mdp.uncertainty import Intervals
from ruleward._restorable import Restorable
from ruleward._spec.logic.labels import Labels, as_labels
from ruleward._spec.memories.specification import Specification, Transition, call_reward

if TYPE_CHECKING:
    from ruleward._extract.sources.model_source import ModelSource

RESET = (-1, -1)
"""In place of a state and an action: the draw of a start."""


class MismatchError(NotExactError):
    """The real code and the table made from it differ."""


class Outcome(NamedTuple):
    """What a reset or a step gave. Whatever is not compared is None."""

    state: int
    ended: bool | None = None
    reward: float | None = None
    labels: Labels | None = None
    payments: tuple[float, ...] | None = None

    def __str__(self) -> str:
        shown = self._asdict()
        if self.labels is not None:
            shown["labels"] = sorted(self.labels)
        parts = [f"{name} {value}" for name, value in shown.items() if value is not None]
        return f"({', '.join(parts)})"


UNSEEN = Outcome(-1)
"""In place of any outcome that a model from logs has never seen, and does not rule out."""


class _Odds(NamedTuple):
    """What a model says of one state and action. Outcomes that look alike are taken together.

    Attributes:
        stepped: The probability of each outcome, in the one world that the model steps.
        ranges: Its least and greatest, in any world of the set.
        corners: (corners, outcomes), if the set is all the mixtures of several distributions.
    """

    stepped: dict[Outcome, float]
    ranges: dict[Outcome, tuple[float, float]]
    corners: Floats | None = None


class Comparison(Restorable):
    """Raises `MismatchError` at the first real step that the model rules out.

    Args:
        source: What the real world is believed to do.
        rewards: Whether the world's own rewards are compared.
        paying: The specification whose reward and cost functions are compared, if any.

    Attributes:
        counts: How often each outcome has followed each pair of state and action.
    """

    def __init__(
        self, source: "ModelSource", *, rewards: bool, paying: Specification | None = None
    ) -> None:
        self.source = source
        self.world = source.world
        self._rewards = rewards
        self._paying = None
        if paying and paying.user_functions:
            self._paying = paying
        self._known: dict[tuple[int, int], _Odds] = {}
        self.counts: dict[tuple[int, int], Counter[Outcome]] = defaultdict(Counter)

    def start(self, obs: object, labels: Labels | None) -> None:
        """Compare a reset that gave the world's observation `obs`."""
        compared = self.world.labelled and self.world.model.starts.labels is not None
        outcome = Outcome(self.source.locate(obs))
        if compared and labels is not None:
            outcome = outcome._replace(labels=as_labels(labels))
        self._count(RESET, outcome)
        if self.world.layouts:  # The user may pick any of them, as often as they like.
            del self.counts[RESET]

    def step(self, step: Transition) -> None:
        """Compare one step."""
        pair = self.source.left(step.obs), self.source.actions.index(step.action)
        self._count(pair, self.outcome(step))

    def outcome(self, step: Transition) -> Outcome:
        """Return the part of a real step that is compared."""
        payments = None
        if self._paying:
            functions = self._paying.functions_called(step.labels)
            payments = tuple(call_reward(each, *step[:3]) for each in functions)
        return self._outcome(self.source.locate(step.next_obs), *step[3:], payments)

    def _outcome(
        self, state: int, reward: float, ended: bool, labels: Labels, paid: tuple[float, ...] | None
    ) -> Outcome:
        # Single precision, since a world may hold its table in one precision and pay in the other.
        rounded = float(np.float32(reward)) if self._rewards else None
        ended = ended or state in self.world.cut
        return Outcome(state, bool(ended), rounded, labels if self.world.labelled else None, paid)

    def predicted(self, pair: tuple[int, int]) -> dict[Outcome, float]:
        """Return each possible outcome of a state and an action, with its stepped probability."""
        return self._odds(pair).stepped

    def _odds(self, pair: tuple[int, int]) -> _Odds:
        if pair not in self._known:
            if pair == RESET:
                self._known[pair] = self._starts()
            else:
                self._known[pair] = self._outcomes(*pair)
        return self._known[pair]

    def _starts(self) -> _Odds:
        states, chances, labels = self.world.model.starts
        named = labels if labels and self.world.labelled else [None] * len(states)
        starts = zip(states.tolist(), named, strict=True)
        outcomes = [Outcome(state, labels=each) for state, each in starts]
        sets = self.world.model.start_sets
        if sets is not None and sets.high[-1] > 0:
            outcomes.append(UNSEEN)
            chances = np.append(chances, 0.0)
        return _odds_of(outcomes, chances, sets or Intervals(chances, chances))

    def _outcomes(self, state: int, action: int) -> _Odds:
        model = self.world.model
        choice = model.choice(state, action)
        if choice is None:
            return _Odds({}, {})
        first, end = model.mdp.first_outcome[choice : choice + 2]
        outcomes = [self._listed(at) for at in range(first, end)]
        chances = model.mdp.probability[first:end]
        sets = model.uncertainty
        if sets is None:
            return _odds_of(outcomes, chances, Intervals(chances, chances))
        if isinstance(sets, Intervals):
            return _odds_of(outcomes, chances, Intervals(sets.low[first:end], sets.high[first:end]))
        return _odds_of(outcomes, chances, sets.of_choice(choice))

    def _listed(self, at: int) -> Outcome:
        """Return the part that is compared of the model's outcome number `at`."""
        model = self.world.model
        events = model.events
        event = model.event[at]
        if events.unknown is not None and events.unknown[event]:
            return UNSEEN
        labels = events.labels(event)
        paid = None
        if self._paying:
            functions = self._paying.functions_called(labels)
            paid = tuple(float(self.world.payments[each][event]) for each in functions)
        reported = events.reward[event], events.ended[event], labels
        return self._outcome(int(model.mdp.successor[at]), *reported, paid)

    def _count(self, pair: tuple[int, int], real: Outcome) -> None:
        predicted = self.predicted(pair)
        if real in predicted:
            self.counts[pair][real] += 1
            return
        if UNSEEN in predicted:
            self.counts[pair][UNSEEN] += 1
            return
        expected = "no such action"
        if predicted:
            expected = "only " + ", ".join(map(self._named, list(predicted)[:5]))
        raise MismatchError(
            f"{self._name(pair)} really gave {self._named(real)}, where the table has {expected}"
        )

    def check_frequencies(self) -> None:
        """Refuse if outcomes came at the wrong rates, in one row or in all rows with like odds.

        In a set of worlds, a rate is wrong only if it is so for each of them.
        """
        pooled: dict[tuple[float, float, int], list[int]] = {}
        for pair, counts in self.counts.items():
            total = counts.total()
            odds = self._odds(pair)
            for place, (outcome, (low, high)) in enumerate(odds.ranges.items()):
                hits = counts[outcome]
                if is_implausible(hits, total, low, high):
                    shown = "outcomes never seen before" if outcome == UNSEEN else outcome
                    raise _wrong_rate(f"{self._name(pair)} gave {shown}", hits, total, low, high)
                for pool in (place, -1):
                    tally = pooled.setdefault((round(low, 9), round(high, 9), pool), [0, 0])
                    tally[0] += hits
                    tally[1] += total
            if odds.corners is None:
                continue
            came = [counts[outcome] for outcome in odds.ranges]
            if fits_no_mixture(np.array(came, np.float64), odds.corners):
                raise MismatchError(
                    f"the outcomes of {self._name(pair)} came {came} times, which fits no mixture "
                    "of the hull's worlds"
                )
        for (low, high, _), (hits, total) in pooled.items():
            if is_implausible(hits, total, low, high):
                raise _wrong_rate("outcomes of one probability came", hits, total, low, high)

    def _name(self, pair: tuple[int, int]) -> str:
        if pair == RESET:
            return "reset"
        state, index = pair
        return f"state {self.world.model.name(state)}, action {self.source.actions.action(index)}"

    def _named(self, outcome: Outcome) -> str:
        return str(outcome._replace(state=self.world.model.name(outcome.state)))  # type: ignore[arg-type]


def _odds_of(outcomes: list[Outcome], stepped: Floats, sets: Intervals | Floats) -> _Odds:
    """Return the odds of `outcomes`, whose `sets` are intervals or else (corners, outcomes)."""

    def summed(chances: Floats) -> dict[Outcome, float]:
        totals = dict.fromkeys(outcomes, 0.0)
        for outcome, chance in zip(outcomes, chances.tolist(), strict=False):
            totals[outcome] += chance
        return totals

    chances = summed(stepped)
    if isinstance(sets, Intervals):
        high = summed(sets.high)
        ranges = {outcome: (low, high[outcome]) for outcome, low in summed(sets.low).items()}
        return _Odds(chances, ranges)
    corners = np.array([list(summed(corner).values()) for corner in sets])
    ends = zip(corners.min(axis=0).tolist(), corners.max(axis=0).tolist(), strict=True)
    return _Odds(chances, dict(zip(chances, ends, strict=True)), corners)


def _wrong_rate(what: str, hits: int, total: int, low: float, high: float) -> MismatchError:
    expected = f"{low:.4g}"
    if low != high:
        expected = f"from {low:.4g} to {min(high, 1):.4g}"
    return MismatchError(f"{what} {hits} times in {total}, where the table says {expected}")
