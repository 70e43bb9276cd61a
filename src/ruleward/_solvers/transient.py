"""The best total reward of a system in which every good policy ends.

Here a sweep that changes little proves nothing, so bounds are guessed and then proved. Values that
no backup can raise lie above the optimum, and values that one policy's backups cannot lower lie
below it (Hartmanns and Kaminski 2020). Guesses come from solving with a small margin added to every
reward, which leaves the proof room for rounding. The cheapest means that succeeds is used: sweeps,
then policy iteration, then the same with near-equal states merged, then with many more digits.
"""

import decimal
import math
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np

from ruleward._arrays import Array, Indices, Mask, indices, offsets_of
from ruleward._errors import LimitError
from ruleward._jit import interpreted
from ruleward._solvers import improvement
from ruleward._solvers.bounds import NEGLIGIBLE, Bounds, Precision
from ruleward._solvers.elimination import policy_values
from ruleward._solvers.graph import Graph
from ruleward._solvers.system import Solution, System, quotient

_ROUNDS = 100
_DECIMAL_EDGES = 60_000
_EVERYTHING = Bounds(-math.inf, math.inf)


class _OutOfReachError(Exception):
    """One means of solving does not work on this system."""


def best_transient(system: System, precision: Precision, known: Bounds = _EVERYTHING) -> Solution:
    """Return the best total reward, which is `known` to lie in some range.

    Every state must be able to end the run, and never ending must cost without bound.
    """
    best = Solution(known, system.first[:-1])
    for found in _attempts(system, precision):
        choice = found.choice if found.bounds.low >= best.bounds.low else best.choice
        high = min(best.bounds.high, found.bounds.high)
        low = max(best.bounds.low, found.bounds.low)
        best = Solution(Bounds(min(low, high), high), choice)
        if precision.met_by(best.bounds):
            return best
    low, high = best.bounds.low, best.bounds.high
    reached = Bounds(abs(high), -low) if known.high <= 0 else best.bounds
    raise LimitError(
        f"The figure is proven to lie in {reached}, and no closer: runs in this model can last too "
        "long for its size. Set a time limit (max_steps), a smaller gamma or a larger tolerance."
    )


def _attempts(system: System, precision: Precision) -> Iterator[Solution]:
    solver = _Solver(system, precision)
    for effort in (1, 30):
        yield solver.by_sweeps(150 * effort)
        with suppress(_OutOfReachError):
            yield solver.by_policies(effort)
            yield solver.from_above(effort)
            yield solver.merged(effort)
            break
    for digits in (60, 240, 1000) if len(system.target) <= _DECIMAL_EDGES else ():
        context = decimal.Context(digits, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX)
        with suppress(_OutOfReachError):
            with decimal.localcontext(context):
                exact = _Solver(system, precision, solver.choice, digits)
                found = [exact.by_policies(1), exact.from_above(1)]
            yield from found


class _Solver:
    """One system in one arithmetic, with the best policy found so far."""

    def __init__(
        self, system: System, precision: Precision, choice: Indices | None = None, digits: int = 0
    ) -> None:
        self.precision, self.graph = precision, Graph(system)
        ending = self.graph.attract(self.graph.every, system.leak > 0)
        self._ending = ending.choice
        self.choice = (ending.choice if choice is None else choice).copy()
        component = self.graph.components(self.graph.every)
        paying = self.graph.attract(self.graph.every, system.reward > 0).order
        nearness = np.zeros(system.n_states, np.int64)
        nearness[ending.order] = np.arange(len(ending.order)) + len(paying)
        nearness[paying] = np.arange(len(paying))
        self._order = indices(np.lexsort((nearness, component)))
        self._blocks = offsets_of(np.bincount(component))
        # Probabilities need relative accuracy however small they are. Rewards need none near 0.
        floor = (
            NEGLIGIBLE * 1e-20 if precision.relative else max(abs(system.reward).max(), NEGLIGIBLE)
        )
        self._floor: Any = Decimal(floor) if digits else float(floor)
        self._unit: Any = Decimal(10) ** (1 - digits) if digits else 2.0**-53
        self._margin = self._unit * 64 * (int(np.diff(system.offsets).max()) + 8)
        self._improve, self._excess = improvement.improve, improvement.excess
        if digits:
            self._improve, self._excess = interpreted(self._improve), interpreted(self._excess)
            fields = ("probability", "reward", "leak")
            exact = np.frompyfunc(Decimal, 1, 1)
            system = system._replace(**{name: exact(getattr(system, name)) for name in fields})
        self.system = system
        self._values: Array = np.zeros(system.n_states, system.reward.dtype)
        self._sizes: Array = np.zeros(len(system.reward), system.reward.dtype)
        self._low = -math.inf

    def by_sweeps(self, sweeps: int) -> Solution:
        """Guess both bounds by value iteration. This serves where runs are short."""
        margin = max(min(self.precision.tolerance, 1e-6) * 1e-4 / max(self._floor, 1), self._margin)
        low, high = -math.inf, math.inf
        if self._sweep(self.system, margin, margin / 4, sweeps, self._values, self.choice)[0]:
            if self._proves(self._values, 1, self.graph.every):
                high = self.system.figure(self._values)
            self._sweep(self.system, -margin, margin / 4, sweeps, self._values, self.choice)
            if self._proves(self._values, -1, self.graph.marking(self.choice)):
                low = self.system.figure(self._values)
        return Solution(Bounds(low, high), self.choice.copy())

    def by_policies(self, effort: int) -> Solution:
        """Find a good policy. Its value is a lower bound, and both bounds if it has no rival."""
        self._values, sizes = self._iterate(self.system, self.choice, effort).T.copy()
        error = sizes * self._margin
        self._low = self.system.figure(self._values - error)
        alone = len(self.system.reward) == self.system.n_states
        high = self.system.figure(self._values + error) if alone else math.inf
        return Solution(Bounds(self._low, high), self.choice.copy())

    def from_above(self, effort: int) -> Solution:
        """Go on from that policy with the margin added, and prove the result an upper bound."""
        high, system = math.inf, self.system
        self._proves(self._values, 1, self.graph.every)
        bonus = self._margin * (self._sizes + self._floor)
        with suppress(_OutOfReachError):
            generous = system._replace(reward=system.reward + bonus)
            values = self._iterate(generous, self.choice.copy(), effort, self._low)[:, 0].copy()
            if self._proves(values, 1, self.graph.every):
                high = system.figure(values)
        return Solution(Bounds(-math.inf, high), self.choice)

    def merged(self, effort: int) -> Solution:
        """Bound from above with free moves between states of nearly equal value.

        Far from any hazard a run can wander almost for ever, collecting the margin. Merging such a
        plateau into one state ends that, and can only raise the optimum.
        """
        sign = np.sign(self._values)
        level = np.floor(np.log(np.maximum(abs(self._values), self._floor)) * 1e11 + math.pi)
        block = indices(np.unique(3 * level + sign, return_inverse=True)[1])
        system = quotient(self.system, block, self.graph.every).system
        component, inside = Graph(system).end_components(system.silent & (system.leak == 0))
        solver = _Solver(quotient(system, component, ~inside).system, self.precision)
        solver.by_sweeps(50)
        solver.by_policies(effort)
        return Solution(solver.from_above(effort).bounds, self.choice)

    def _iterate(
        self, system: System, choice: Indices, effort: int, low: float | None = None
    ) -> Array:
        """Improve `choice` in place, giving up if the figure rises too far above `low`."""
        exact = system.reward.dtype == object
        work = 20_000_000 if exact else effort * (300_000_000 + 3000 * len(system.target))
        for _ in range(_ROUNDS):
            chosen = self.graph.marking(choice)
            stuck = ~self.graph.attract(chosen, chosen & (system.leak > 0)).reached
            choice[stuck] = self._ending[stuck]
            result = policy_values(system, self.graph, choice, work)
            if result is None:
                break
            values, better = result[:, 0].copy(), choice.copy()
            if low is not None and not self.precision.met_by(Bounds(low, system.figure(values))):
                break
            if not self._sweep(system, 0 * self._margin, self._margin / 4, 20, values, better)[1]:
                return result
            choice[:] = better
        raise _OutOfReachError

    def _sweep(
        self, system: System, margin: Any, slack: Any, sweeps: int, values: Array, choice: Indices
    ) -> tuple[bool, bool]:
        return self._improve(
            system, self._order, self._blocks, margin, slack, self._floor, sweeps, values, choice
        )

    def _proves(self, values: Array, sign: int, usable: Mask) -> bool:
        return not self._excess(self.system, values, sign, usable, self._unit, self._sizes)
