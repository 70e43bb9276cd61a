"""The one form in which solvers take a problem, and how a product is put into it."""

from typing import NamedTuple

import numpy as np
from numpy import uint32 as index  # An unsigned index spares Numba the test for a negative one.

from ruleward._arrays import Array, Floats, Indices, Mask, indices, offsets_of
from ruleward._jit import inlined, kernel
from ruleward._model.outcomes import Outcomes
from ruleward._solvers.bounds import Bounds


class System(NamedTuple):
    """A decision process in which the expected sum of rewards is to be made largest.

    State s has the choices from ``first[s]`` up to ``first[s + 1]``. Choice c pays ``reward[c]`` on
    average, ends the run with probability ``leak[c]``, and otherwise moves along the edges from
    ``offsets[c]`` up to ``offsets[c + 1]``. It is `silent` if none of those edges pays anything.
    The figure asked for is ``base + start @ values``. A policy is a system with one choice a state.
    """

    first: Indices
    offsets: Indices
    target: Indices
    probability: Floats
    reward: Floats
    leak: Floats
    silent: Mask
    start: Floats
    base: float

    @property
    def n_states(self) -> int:
        """The number of states."""
        return len(self.first) - 1

    def negated(self) -> "System":
        """Return the system whose largest figure is minus this one's least."""
        return self._replace(reward=-self.reward, base=-self.base)

    def from_everywhere(self) -> "System":
        """Return the system that may start in any state, so that solvers skip none."""
        return self._replace(start=np.full(self.n_states, 1 / self.n_states), base=0.0)

    def figure(self, values: Array) -> float:
        """Return the figure asked for, given the value of each state."""
        starts = np.flatnonzero(self.start)
        return self.base + float(self.start[starts] @ values[starts].astype(np.float64))


class Solution(NamedTuple):
    """Bounds on the figure, and for each state the choice of a policy that attains the lower."""

    bounds: Bounds
    choice: Indices


class Payoff(NamedTuple):
    """What is asked of a product: each event's reward, and the events that settle the question.

    `beyond` is paid on top where a counter leaves the range tracked, for all that would follow.
    """

    reward: Floats
    stops: Mask
    beyond: float


def system_of(
    outcomes: Outcomes, payoff: Payoff, weights: Array, start: Floats, base: float
) -> System:
    """Return the system of a product whose first states are started in with these probabilities.

    `weights` is states by actions. If it is Boolean, each allowed action is a choice, in order.
    Otherwise it holds a policy's probabilities, and each state has one choice.
    """
    mixed = weights.dtype != np.bool_
    counts = np.ones(len(weights), np.int32) if mixed else weights.sum(axis=1)
    first = offsets_of(counts)
    size, choices = _count_edges(outcomes, payoff, weights), first[-1]
    system = System(
        first,
        np.zeros(choices + 1, np.int32),
        np.empty(size, np.int32),
        np.empty(size),
        np.zeros(choices),
        np.zeros(choices),
        np.ones(choices, np.bool_),
        np.pad(start, (0, len(weights) - len(start))),
        base,
    )
    _fill(outcomes, payoff, weights, mixed, system)
    return system


@kernel
def _count_edges(outcomes: Outcomes, payoff: Payoff, weights: Array) -> int:
    _, offsets, _, successor, event = outcomes
    stops, size = payoff.stops, 0
    for row, weight in enumerate(weights.ravel()):
        if weight:
            for at in range(index(offsets[row]), index(offsets[row + 1])):
                size += (successor[at] >= 0) & ~stops[index(event[at])]
    return size


@kernel
def _fill(outcomes: Outcomes, payoff: Payoff, weights: Array, mixed: bool, system: System) -> None:
    n_actions, offsets, probability, successor, event = outcomes
    gain, stops, beyond = payoff
    first, ends, target, chance, reward, leak, silent, _, _ = system
    size = 0
    for state in range(len(weights)):
        choice, gross = first[state], 0.0
        for action in range(n_actions):
            if not weights[state, action]:
                continue
            row = state * n_actions + action
            for at in range(offsets[row], offsets[row + 1]):
                share, paid = weights[state, action] * probability[at], gain[event[at]]
                if stops[event[at]] or successor[at] == -1:
                    leak[choice] += share
                elif successor[at] < -1:
                    leak[choice] += share
                    paid += beyond
                else:
                    target[size], chance[size] = successor[at], share
                    silent[choice] &= paid == 0
                    size += 1
                reward[choice] += share * paid
                gross += abs(share * paid)
            ends[choice + 1] = size
            if not mixed:
                reward[choice] = _net(reward[choice], gross)
                choice, gross = choice + 1, 0.0
        if mixed:
            reward[choice] = _net(reward[choice], gross)


@inlined
def _net(total: float, gross: float) -> float:
    """Return 0 for what rounding leaves of a fair bet, which repeated would seem to diverge."""
    return 0.0 if abs(total) < 4e-16 * gross else total


class Quotient(NamedTuple):
    """A smaller system, with the original of each of its choices; -1 marks a choice to stop."""

    system: System
    origin: Indices


def quotient(
    system: System, block: Array, keep: Mask, known: Floats | None = None, stop: Mask | None = None
) -> Quotient:
    """Merge states into numbered blocks, and keep only some of their choices.

    A state whose block is -1 is left out, and reaching it pays its `known` value (0 by default).
    Each block marked in `stop` gains a last choice that ends the run for nothing.
    """
    blocks, inside = int(block.max()) + 1, block >= 0
    known = np.zeros(system.n_states) if known is None else np.where(inside, 0.0, known)
    owner = np.repeat(block, np.diff(system.first))
    origin = np.flatnonzero(keep & (owner >= 0))
    stopping = np.flatnonzero([] if stop is None else stop)
    owner = np.concatenate([owner[origin], stopping])
    origin = np.concatenate([origin, np.full(len(stopping), -1)])[np.argsort(owner, kind="stable")]
    size, real = np.diff(system.offsets)[origin].sum(), origin >= 0
    smaller = System(
        offsets_of(np.bincount(owner, minlength=blocks)),
        np.zeros(len(origin) + 1, np.int32),
        np.empty(size, np.int32),
        np.empty(size),
        np.where(real, system.reward[origin], 0.0),
        np.where(real, system.leak[origin], 1.0),
        system.silent[origin],
        np.bincount(block[inside], system.start[inside], blocks).astype(np.float64),
        system.figure(known),
    )
    size = _copy_edges(system, indices(block), known, indices(origin), smaller)
    trimmed = smaller._replace(target=smaller.target[:size], probability=smaller.probability[:size])
    return Quotient(trimmed, indices(origin))


def numbered(states: Mask) -> Indices:
    """Return the blocks that keep the marked states apart and leave out the others."""
    return indices(np.where(states, np.cumsum(states) - 1, -1))


@kernel
def _copy_edges(system: System, block: Indices, known: Floats, origin: Indices, new: System) -> int:
    size = 0
    for choice, old in enumerate(origin):
        if old >= 0:
            for edge in range(system.offsets[old], system.offsets[old + 1]):
                target, chance = system.target[edge], system.probability[edge]
                if block[target] >= 0:
                    new.target[size], new.probability[size] = block[target], chance
                    size += 1
                else:
                    new.leak[choice] += chance
                    new.reward[choice] += chance * known[target]
        new.offsets[choice + 1] = size
    return size
