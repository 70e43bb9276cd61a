"""Comparing real steps with a model. The table check, Replay and a shield's Watch all use this."""

import math
from collections import Counter, defaultdict
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ruleward._errors import NotExactError
from ruleward._restorable import Restorable
from ruleward._spec.logic.labels import Labels, as_labels
from ruleward._spec.memories.specification import Specification, Transition, call_reward

if TYPE_CHECKING:
    from ruleward._extract.sources.model_source import ModelSource

RESET = (-1, -1)
"""In place of a state and an action: the draw of a start."""

_FALSE_ALARM = 1e-10  # For each rate that is tested.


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
        self._predicted: dict[tuple[int, int], dict[Outcome, float]] = {}
        self.counts: dict[tuple[int, int], Counter[Outcome]] = defaultdict(Counter)

    def start(self, obs: object, labels: Labels | None) -> None:
        """Compare a reset that gave the world's observation `obs`."""
        compared = self.world.labelled and self.world.model.starts.labels is not None
        outcome = Outcome(self.source.locate(obs))
        if compared and labels is not None:
            outcome = outcome._replace(labels=as_labels(labels))
        self._count(RESET, outcome)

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
        """Return the probability of each outcome of a state and an action."""
        if pair not in self._predicted:
            if pair == RESET:
                self._predicted[pair] = self._starts()
            else:
                self._predicted[pair] = self._outcomes(*pair)
        return self._predicted[pair]

    def _starts(self) -> dict[Outcome, float]:
        states, chances, labels = self.world.model.starts
        named = labels if labels and self.world.labelled else [None] * len(states)
        starts = zip(states.tolist(), named, chances.tolist(), strict=True)
        return {Outcome(state, labels=each): chance for state, each, chance in starts}

    def _outcomes(self, state: int, action: int) -> dict[Outcome, float]:
        model = self.world.model
        choice = model.choice(state, action)
        if choice is None:
            return {}
        chances: dict[Outcome, float] = {}
        for at in range(*model.mdp.first_outcome[choice : choice + 2]):
            event = model.event[at]
            labels = model.events.labels(event)
            paid = None
            if self._paying:
                functions = self._paying.functions_called(labels)
                paid = tuple(float(self.world.payments[each][event]) for each in functions)
            reported = model.events.reward[event], model.events.ended[event], labels
            outcome = self._outcome(int(model.mdp.successor[at]), *reported, paid)
            chances[outcome] = chances.get(outcome, 0.0) + float(model.mdp.probability[at])
        return chances

    def _count(self, pair: tuple[int, int], real: Outcome) -> None:
        predicted = self.predicted(pair)
        if real not in predicted:
            expected = "no such action"
            if predicted:
                expected = "only " + ", ".join(map(self._named, list(predicted)[:5]))
            raise MismatchError(
                f"{self._name(pair)} really gave {self._named(real)}, where the table has "
                f"{expected}"
            )
        self.counts[pair][real] += 1

    def check_frequencies(self) -> None:
        """Refuse if outcomes came at the wrong rates, in one row or in all rows with like odds."""
        pooled: dict[tuple[float, int], list[int]] = {}
        for pair, counts in self.counts.items():
            total = counts.total()
            for place, (outcome, chance) in enumerate(self.predicted(pair).items()):
                hits = counts[outcome]
                if _is_implausible(hits, total, chance):
                    raise _wrong_rate(f"{self._name(pair)} gave {outcome}", hits, total, chance)
                for pool in (place, -1):
                    tally = pooled.setdefault((round(chance, 9), pool), [0, 0])
                    tally[0] += hits
                    tally[1] += total
        for (chance, _), (hits, total) in pooled.items():
            if _is_implausible(hits, total, chance):
                raise _wrong_rate("outcomes of one probability came", hits, total, chance)

    def _name(self, pair: tuple[int, int]) -> str:
        if pair == RESET:
            return "reset"
        state, index = pair
        return f"state {self.world.model.name(state)}, action {self.source.actions.action(index)}"

    def _named(self, outcome: Outcome) -> str:
        return str(outcome._replace(state=self.world.model.name(outcome.state)))  # type: ignore[arg-type]


def _is_implausible(hits: int, total: int, chance: float) -> bool:
    """Return whether Chernoff's bound, exp(-total * KL divergence), all but rules a rate out."""
    pairs = ((hits, chance), (total - hits, 1 - chance))
    divergence = sum(n * math.log(n / total / max(p, 1e-9)) for n, p in pairs if n)
    return divergence > -math.log(_FALSE_ALARM)


def _wrong_rate(what: str, hits: int, total: int, chance: float) -> MismatchError:
    return MismatchError(f"{what} {hits} times in {total}, where the table says {chance:.4g}")
