"""The one form in which solvers take a problem: a Markov decision process with rewards.

Every outcome keeps its own probability and its own pay, whether the run goes on after it or ends.
`reward` and `termination` are sums over those outcomes, kept so that no backup need repeat them.
Change a process only by its methods, which keep the sums and the outcomes in step.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ruleward._arrays import Array, Floats, Indices, Integers, Mask, indices, offsets_of
from ruleward._errors import InputError
from ruleward._mdp.sparse import MDP
from ruleward._solvers.bounds import Bounds
from ruleward._solvers.nature import Nature


class Endings(NamedTuple):
    """The outcomes that end the run.

    Attributes:
        first: (choices + 1,). Choice c has the endings from entry c up to entry c + 1.
        probability: (endings,).
        pay: (endings,). What each pays, with all that is known to follow it.
    """

    first: Indices
    probability: Floats
    pay: Floats


class DecisionProcess(NamedTuple):
    """An MDP in which the expected sum of rewards is to be made largest.

    The figure asked for is ``base + start @ values``. A policy has one choice in each state.

    Attributes:
        mdp: The outcomes after which a run goes on, which are the edges of its graph.
        edge_pay: (edges,). What each of those pays; or (1,), if all pay the same.
        endings: The other outcomes.
        choice_pay: (choices,) or (1,), likewise. What is paid on top, whatever the outcome.
        reward: (choices,). What each choice pays on average.
        termination: (choices,). The probability that it ends the run.
        silent: (choices,). Whether it pays nothing when the run goes on.
        start: (states,). The probability of starting in each state.
        base: What is paid before the first step.
        survival: The chance that a run is not cut off once a step has been paid, which stands for
            a discount. The probabilities of edges and of endings have been multiplied by it.
        nature: Who picks the probabilities, if they are not fixed. Those given here are then of
            the one world that is stepped, as are `reward` and `termination`, and prove nothing.
            They are above 0 for every outcome that is possible.
    """

    mdp: MDP
    edge_pay: Floats
    endings: Endings
    choice_pay: Floats
    reward: Floats
    termination: Floats
    silent: Mask
    start: Floats
    base: float
    survival: float = 1.0
    nature: Nature | None = None

    @property
    def n_states(self) -> int:
        """The number of states."""
        return self.mdp.n_states

    def figure(self, values: Array) -> float:
        """Return the figure asked for, given the value of each state."""
        return self.base + self.mean_at_start(values)

    def mean_at_start(self, values: Array) -> float:
        """Return the expected value of the first state."""
        starts = np.flatnonzero(self.start)
        return float(self.start[starts] @ values[starts].astype(np.float64))

    def from_everywhere(self) -> "DecisionProcess":
        """Return the process that may start in any state, so that solvers skip none."""
        return self._replace(start=np.full(self.n_states, 1 / self.n_states), base=0.0)

    def with_nature(self, *, against: bool) -> "DecisionProcess":
        """Return the process in which nature, if there is one, makes the pay least, or greatest."""
        if self.nature is None:
            return self
        return self._replace(nature=self.nature._replace(against=bool(against)))

    def check_exact(self) -> None:
        """Raise if nature picks the probabilities, for a method that takes them as they are."""
        if self.nature is not None:
            raise InputError("This needs exact probabilities, and the model is a set of worlds.")

    def negated(self) -> "DecisionProcess":
        """Return the process whose largest figure is minus this one's least.

        Nature picks as it did: what lowered this one's pay raises that one's.
        """
        nature = self.nature
        if nature is not None:
            nature = nature._replace(against=not nature.against)
        return self._replace(
            nature=nature,
            edge_pay=-self.edge_pay,
            endings=self.endings._replace(pay=-self.endings.pay),
            choice_pay=-self.choice_pay,
            reward=-self.reward,
            base=-self.base,
        )

    def paying(self, amounts: Floats) -> "DecisionProcess":
        """Return the process that pays just these `amounts`, (choices,), whatever the outcome."""
        return self._replace(
            edge_pay=np.zeros(1),
            endings=self.endings._replace(pay=np.zeros(len(self.endings.pay))),
            choice_pay=amounts,
            reward=amounts,
            silent=amounts == 0,
        )

    def paying_more(self, amounts: Array | float) -> "DecisionProcess":
        """Return the process in which each choice pays so much more, whatever the outcome."""
        return self._replace(
            choice_pay=self.choice_pay + amounts,
            reward=self.reward + amounts,
            silent=self.silent & (amounts == 0),
        )

    def paying_first(self, amount: float) -> "DecisionProcess":
        """Return the process that pays `amount` before the first step, and takes it back last.

        If every run ends, the figure stays as it is and every value falls by `amount`.
        """
        return self._replace(
            endings=self.endings._replace(pay=self.endings.pay - amount * self.survival),
            choice_pay=self.choice_pay - amount * (1 - self.survival),
            reward=self.reward - amount * self.termination,
            base=float(self.base + amount * self.start.sum()),
        )

    def unpaid(self, choices: Mask) -> "DecisionProcess":
        """Return the process in which the marked `choices` pay nothing."""
        edges = np.repeat(choices, np.diff(self.mdp.first_outcome))
        endings = np.repeat(choices, np.diff(self.endings.first))
        return self._replace(
            edge_pay=_zeroed(self.edge_pay, edges),
            endings=self.endings._replace(pay=_zeroed(self.endings.pay, endings)),
            choice_pay=_zeroed(self.choice_pay, choices),
            reward=_zeroed(self.reward, choices),
            silent=self.silent | choices,
        )

    def charged(self, costs: "DecisionProcess", price: float) -> "DecisionProcess":
        """Return the process less `price` times what `costs`, with the same outcomes, pays."""
        return self._replace(
            edge_pay=self.edge_pay - price * costs.edge_pay,
            endings=self.endings._replace(pay=self.endings.pay - price * costs.endings.pay),
            choice_pay=self.choice_pay - price * costs.choice_pay,
            reward=self.reward - price * costs.reward,
            silent=self.silent & costs.silent,
            base=self.base - price * costs.base,
        )

    def discounted(self, gamma: float) -> "DecisionProcess":
        """Return the process whose plain sum of rewards is this one's discounted sum."""
        return self._replace(
            mdp=self.mdp._replace(probability=gamma * self.mdp.probability),
            endings=self.endings._replace(probability=gamma * self.endings.probability),
            termination=gamma * self.termination + (1 - gamma),
            survival=gamma * self.survival,
        )

    def ending_at(self, choices: Mask, pay: float) -> "DecisionProcess":
        """Return the process in which the marked `choices` surely end the run, for that `pay`."""
        n_edges = np.diff(self.mdp.first_outcome)
        kept = np.repeat(~choices, n_edges)
        mdp = MDP(
            self.mdp.first_choice,
            offsets_of(np.where(choices, 0, n_edges)),
            self.mdp.successor[kept],
            self.mdp.probability[kept],
        )
        edge_pay = self.edge_pay
        if len(edge_pay) > 1:
            edge_pay = edge_pay[kept]
        old_counts = np.diff(self.endings.first)
        new_counts = np.where(choices, 1, old_counts)
        size = new_counts.sum()
        endings = Endings(offsets_of(new_counts), np.full(size, self.survival), np.full(size, pay))
        old = np.repeat(~choices, old_counts)
        new = np.repeat(~choices, new_counts)
        endings.probability[new] = self.endings.probability[old]
        endings.pay[new] = self.endings.pay[old]
        nature = self.nature
        if nature is not None:
            origin = np.where(choices, -1, np.arange(len(choices)))
            ending_place = np.zeros(len(old), np.int32)
            ending_place[old] = ~np.flatnonzero(new)
            nature = nature.rearranged(origin, offsets_of(kept)[:-1], ending_place)
        return self._replace(
            nature=nature,
            mdp=mdp,
            edge_pay=edge_pay,
            endings=endings,
            choice_pay=_zeroed(self.choice_pay, choices),
            reward=np.where(choices, pay, self.reward),
            termination=np.where(choices, 1.0, self.termination),
        )

    def starting_among(self, origins: Integers) -> "DecisionProcess":
        """Return the process with a new start, whose choices lead to each of `origins` for free."""
        mdp = self.mdp
        count = len(origins)
        longer = MDP(
            indices(np.append(mdp.first_choice, mdp.n_choices + count)),
            indices(np.append(mdp.first_outcome, len(mdp.successor) + np.arange(1, count + 1))),
            indices(np.append(mdp.successor, origins)),
            np.append(mdp.probability, np.full(count, self.survival)),
        )
        nature = self.nature
        if nature is not None:
            nature = nature._replace(first_part=np.pad(nature.first_part, (0, count), "edge"))
        return self._replace(
            nature=nature,
            mdp=longer,
            edge_pay=_padded(self.edge_pay, len(mdp.successor), count),
            endings=self.endings._replace(first=np.pad(self.endings.first, (0, count), "edge")),
            choice_pay=_padded(self.choice_pay, mdp.n_choices, count),
            reward=np.append(self.reward, np.zeros(count)),
            termination=np.append(self.termination, np.full(count, 1 - self.survival)),
            silent=np.append(self.silent, np.ones(count, np.bool_)),
            start=np.append(np.zeros(self.n_states), 1.0),
            base=0.0,
        )

    def trimmed(self) -> "DecisionProcess":
        """Return a process that has just been written, without the room that it did not need."""
        first_choice, first_outcome, successor, probability = self.mdp
        edges = first_outcome[-1]
        edge_pay = self.edge_pay[:edges]
        if self.silent.all():
            edge_pay = np.zeros(1)
        first, ending_probability, ending_pay = self.endings
        return self._replace(
            mdp=MDP(first_choice, first_outcome, successor[:edges], probability[:edges]),
            edge_pay=edge_pay,
            endings=Endings(first, ending_probability[: first[-1]], ending_pay[: first[-1]]),
        )

    def converted(self, convert: Callable[[Floats], Array]) -> "DecisionProcess":
        """Return the process with its probabilities and its pay in another type of number."""
        first, probability, pay = self.endings
        return self._replace(
            mdp=self.mdp._replace(probability=convert(self.mdp.probability)),
            edge_pay=convert(self.edge_pay),
            endings=Endings(first, convert(probability), convert(pay)),
            choice_pay=convert(self.choice_pay),
            reward=convert(self.reward),
            termination=convert(self.termination),
        )


class Solution(NamedTuple):
    """Bounds on the figure, and for each state the choice of a policy that attains the lower."""

    bounds: Bounds
    choice: Indices


def _zeroed(pay: Floats, where: Mask) -> Floats:
    if not pay.any():
        return pay
    return np.where(where, 0.0, pay)


def _padded(pay: Floats, size: int, zeros: int) -> Floats:
    """Return the pay of `size` things, followed by so many `zeros`."""
    if not pay.any():
        return np.zeros(1)
    return np.pad(np.broadcast_to(pay, size), (0, zeros))
