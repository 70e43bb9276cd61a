"""What a saved shield knows of its world: which steps can happen, with what labels, how often."""

import math
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ruleward._arrays import Array, Indices
from ruleward._envs.standalone.drift import Interval, Odds, odds_of
from ruleward._errors import InputError
from ruleward._extract.checks.comparison import RESET
from ruleward._extract.gym.actions import Actions
from ruleward._extract.gym.parts import Space, numbers
from ruleward._extract.known_world import KnownWorld
from ruleward._mdp.uncertainty import rounding_of
from ruleward._spec.logic.comparisons import comparisons_among
from ruleward._spec.logic.labels import NO_LABELS, Labels
from ruleward._spec.machines.signals import without_signals

NOWHERE = -1
"""In place of a state: the model has none with that observation."""
UNLABELLED = -1
"""In place of a state's label set: the model does not tell."""

_CACHED_CHOICES = 200_000


def numbers_in(space: Space, obs: Any) -> tuple[Any, ...]:
    """Return the numbers of an observation, in the types that its space declares."""
    if type(obs) is int and space.shape == ():
        return (obs,)
    if type(obs) is np.int64 and space.shape == ():
        return (int(obs),)
    if type(obs) is np.ndarray and obs.shape == space.shape and obs.dtype == space.dtype:
        return tuple(obs.ravel().tolist())
    return tuple([number for part in numbers(space, obs) for number in part.tolist()])


def _assembled(space: Space, values: Iterator[Any]) -> Any:
    """Return the observation that has the next of these numbers."""
    if isinstance(space, spaces.Dict):
        return {key: _assembled(part, values) for key, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_assembled(part, values) for part in space.spaces)
    if isinstance(space, spaces.Discrete):
        return int(next(values))
    shape = space.shape or ()
    return np.fromiter(values, space.dtype, math.prod(shape)).reshape(shape)


class Outcome(NamedTuple):
    """What a step has given, as the model knows it.

    Attributes:
        labels: Those that the task and the rules read.
        ended: Whether the world ends the episode. None where it may or may not.
        place: Its place in the `odds`.
        odds: Those of its choice, or None if there is no other outcome.
    """

    labels: Labels
    ended: bool | None
    place: int
    odds: Odds | None


class _Choice(NamedTuple):
    """The outcomes that lead to each state, and the one that stands for all those never seen."""

    leading_to: dict[int, list[Outcome]]
    unseen: Outcome | None


_Report = tuple[int, Labels, bool | None]  # The next state, the labels and the end.
_UNSEEN: _Report = (NOWHERE, NO_LABELS, None)


@dataclass(frozen=True, eq=False)
class SavedModel:
    """A model whose states are told by their observations.

    Attributes:
        world: The model. Its sets are intervals, and its labels only those in `names`.
        space: The world's observation space.
        actions: The world's actions. The model has a copy of each for each option of the task.
        observations: (states, numbers). The numbers of each state's observation.
        state_label: (states,). An index into the label sets, or `UNLABELLED`.
        names: The propositions that the task and the rules read.
        relabelled: Whether a label function has replaced labels that the world itself reports.
    """

    world: KnownWorld
    space: Space
    actions: Actions
    observations: Array
    state_label: Indices
    names: Labels
    relabelled: bool
    _choices: dict[tuple[int, int], _Choice] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def comparisons(self) -> Labels:
        """Those `names` that no world reports, since they are worked out from what it shows."""
        return frozenset(comparisons_among(self.names))

    @cached_property
    def reported(self) -> Labels:
        """The other `names`."""
        return self.names - self.comparisons

    @cached_property
    def _states(self) -> dict[Hashable, int]:
        # A state in which an episode has ended may look like one that acts. The later entry wins.
        order = np.argsort(self.world.acting, kind="stable")
        keys = map(tuple, self.observations[order].tolist())
        return dict(zip(keys, order.tolist(), strict=True))

    def locate(self, obs: Any) -> int:
        """Return the state that has the observation `obs`, or `NOWHERE`."""
        return self._states.get(numbers_in(self.space, obs), NOWHERE)

    def observation(self, state: int) -> Any:
        """Return the observation of a state."""
        return _assembled(self.space, iter(self.observations[state].tolist()))

    def name(self, state: int) -> str:
        """Return a state's observation, as messages show it."""
        shown = self.observations[state].tolist()
        if len(shown) == 1:
            return str(shown[0])
        return f"{shown!s:.80}"

    def outcome(
        self, pair: tuple[int, int], after: int, labels: Labels | None, ended: bool | None
    ) -> Outcome | None:
        """Return the outcome that a real step has had, or None if the model rules it out.

        Args:
            pair: The state and the action's index, or `RESET`.
            after: The next state.
            labels: What the world has reported, if anything.
            ended: Whether it has ended the episode, if that is known.

        Raises:
            InputError: Several outcomes fit, so more must be told.
        """
        choice = self._choices.get(pair) or self._choice(pair)
        fitting = choice.leading_to.get(after, [])
        if labels is not None:
            fitting = [each for each in fitting if self._agree(labels, each.labels)]
        if ended is not None:
            fitting = [each for each in fitting if each.ended in (ended, None)]
        if len(fitting) == 1:
            return fitting[0]
        if fitting:
            raise self._undecided(after, fitting)
        if choice.unseen is None or after == NOWHERE:
            return None
        if pair == RESET and self.world.model.starts.labels is None:
            return choice.unseen
        return choice.unseen._replace(labels=self._labels_at(after, labels), ended=ended)

    def expected(self, pair: tuple[int, int]) -> str:
        """Return the outcomes of a state and an action, in words."""
        listed = [
            described(self.name(state), each.labels, each.ended)
            for state, outcomes in self._choice(pair).leading_to.items()
            for each in outcomes
        ]
        if not listed:
            return "no such step"
        if len(listed) > 5:
            listed[5:] = [f"{len(listed) - 5} more"]
        return "only " + "; ".join(listed)

    def _agree(self, reported: Labels, known: Labels) -> bool:
        """Return whether two label sets agree. A world need not report comparisons."""
        if reported == known:
            return True
        return reported & self.names <= known and known & self.reported <= reported

    def _labels_at(self, state: int, reported: Labels | None) -> Labels:
        """Return the labels of a step to `state` that was never seen."""
        if reported is not None and not self.comparisons:
            return reported & self.names
        if self.state_label[state] == UNLABELLED:
            raise InputError(
                f"The shield's model has never seen this step to {self.name(state)}, and cannot "
                "tell its labels. Pass labels=, or let the world report them."
            )
        known: Labels = self.world.model.events.label_sets[self.state_label[state]]
        if reported is None:
            return known
        return (reported & self.reported) | (known & self.comparisons)

    def _undecided(self, after: int, fitting: list[Outcome]) -> InputError:
        advice = "Pass terminated=."
        if len({each.labels & self.reported for each in fitting}) > 1:
            advice = "Pass labels=, or let the world report them."
        elif len({each.labels & self.names for each in fitting}) > 1:
            advice = "Put what the comparisons read into the observation, and make a new shield."
        ways = " or ".join(described(self.name(after), each.labels, each.ended) for each in fitting)
        return InputError(f"The observation does not tell whether this step gave {ways}. {advice}")

    def _choice(self, pair: tuple[int, int]) -> _Choice:
        """Return the outcomes of a state and an action, and keep them."""
        if pair == RESET:
            listed = self._starts()
        else:
            listed = self._outcomes(*pair)
        # Outcomes that differ in nothing which is watched, such as their reward, are one.
        merged: dict[_Report, Interval] = {}
        for report, (low, high) in listed:
            least, most = merged.get(report, (0.0, 0.0))
            merged[report] = least + low, most + high
        if _UNSEEN in merged:  # It may be anything, and so also more of an outcome that was seen.
            _, spare = merged[_UNSEEN]
            for report, (low, high) in merged.items():
                if report != _UNSEEN:
                    merged[report] = low, high + spare
        odds = None
        if len(merged) > 1:
            slack = float(rounding_of(np.array(len(listed))))
            odds = odds_of(tuple(_rounded_out(each, slack) for each in merged.values()))
        leading_to: dict[int, list[Outcome]] = {}
        for place, (state, labels, ended) in enumerate(merged):
            leading_to.setdefault(state, []).append(Outcome(labels, ended, place, odds))
        unseen = leading_to.pop(NOWHERE, [None])[0]
        if len(self._choices) >= _CACHED_CHOICES:
            self._choices.clear()
        self._choices[pair] = _Choice(leading_to, unseen)
        return self._choices[pair]

    def _starts(self) -> list[tuple[_Report, Interval]]:
        model = self.world.model
        states, chances, labels = model.starts
        named = zip(states.tolist(), labels or (NO_LABELS,) * len(states), strict=True)
        reports: list[_Report] = [(self._alike(state), each, None) for state, each in named]
        if model.may_start_anywhere:
            reports.append(_UNSEEN)
        low, high = model.start_sets or (chances, chances)
        return [(each, (float(low[at]), float(high[at]))) for at, each in enumerate(reports)]

    def _outcomes(self, state: int, action: int) -> list[tuple[_Report, Interval]]:
        model = self.world.model
        events = model.events
        choice = model.choice(state, action)
        if choice is None:
            return []
        low, high = model.extremes
        listed = []
        for at in range(*model.mdp.first_outcome[choice : choice + 2].tolist()):
            event = model.event[at]
            after = int(model.mdp.successor[at])
            if events.unknown is not None and events.unknown[event]:
                report = _UNSEEN
            elif after in self.world.cut:  # The model ends there, where the world is truncated.
                report = self._alike(after), events.labels(event), None
            else:
                report = self._alike(after), events.labels(event), bool(events.ended[event])
            listed.append((report, (float(low[at]), float(high[at]))))
        return listed

    def _alike(self, state: int) -> int:
        """Return what `locate` gives for the observation of `state`."""
        return self._states[tuple(self.observations[state].tolist())]


def _rounded_out(interval: Interval, slack: float) -> Interval:
    """Return a sum of intervals, widened by what rounding may have lost."""
    low, high = interval
    return min(max(low - slack, 0.0), 1.0), min(high + slack, 1.0)


def described(obs: object, labels: Labels | None, ended: bool | None) -> str:
    """Return an outcome in words."""
    words = f"{obs!s:.80}"
    if labels is not None:
        words += f" with the labels {sorted(without_signals(labels))}"
    if ended:
        words += ", ending the episode"
    return words
