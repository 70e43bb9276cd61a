"""Guessing a process's optimal values, and proving that a guess is a bound.

This is the idea of optimistic value iteration (Hartmanns and Kaminski 2020). Values that no Bellman
backup can raise lie above the optimum, and values that the backups of one proper policy cannot
lower lie below it. A policy is *proper* if its runs end with probability 1. Guesses come from
solving with a small *margin* added to every reward, or taken off, which leaves the proof room for
rounding.

Every finite bound from here rests on one of two things, and nothing else needs auditing:

1. `_is_upper_bound` or `_is_lower_bound` has checked the guess, however that was made.
2. State elimination has valued a proper policy, and `_margin` times the sum of the sizes of its
   rewards covers the rounding. That bounds the optimum from below, and a Markov chain both ways.

A bound that is not proved is infinite. A step that cannot be done returns None, and `transient`
then tries its next method.
"""

import math
from collections.abc import Callable, Generator
from decimal import Decimal
from typing import Any

import numpy as np

from ruleward._arrays import Array, Indices, Mask, indices, offsets_of
from ruleward._jit import interpreted
from ruleward._solvers import bellman
from ruleward._solvers.bounds import NEGLIGIBLE, Bounds, Precision
from ruleward._solvers.decision_process import DecisionProcess, Solution
from ruleward._solvers.graph import Attractor, Graph
from ruleward._solvers.quotient import quotient

_ROUNDS = 100  # Policy iteration that takes more is given up for another method.
_QUICK_DECIMAL_EDGES = 1000  # Up to here, solving again in Decimal costs little.
_TIE_BREAK = 1e-6  # Small beside the rewards, and large beside rounding.

Evaluate = Callable[[DecisionProcess, Graph, Indices], Array | None]
"""Policy evaluation. Column 0 of the result holds each state's value; None means failure.

State elimination also gives column 1, the expected sum of the sizes of the rewards.
"""


def terminal_bound(process: DecisionProcess) -> float:
    """Bound every value by the best reward for ending, or by infinity if other choices gain."""
    ends = process.termination > 0
    if (process.reward[~ends] > 0).any():
        return math.inf
    with np.errstate(over="ignore"):
        return float((process.reward[ends] / process.termination[ends]).max())


class Solver:
    """One process in one arithmetic, with the best policy found so far and a guess at its values.

    Args:
        process: Every state can end the run, and never ending costs without bound.
        precision: How narrow the bounds must be.
        choice: (states,). The first policy. By default, the one with shortest paths to an end.
        digits: The precision of Decimal arithmetic, or 0 for floats.

    Attributes:
        values: (states,). The guess.
        floor: Added to every size, so that values near 0 have a margin too.
        gross: The expected sum of the sizes of the policy's rewards, after policy iteration.
    """

    def __init__(
        self,
        process: DecisionProcess,
        precision: Precision,
        choice: Indices | None = None,
        digits: int = 0,
    ) -> None:
        process.check_exact()
        self.process = process
        self.precision = precision._replace(threshold=None)
        self.graph = Graph(process)
        ending = self.graph.attract(self.graph.every, process.termination > 0)
        self._proper = ending.choice
        if choice is None:
            choice = self._proper
        self.choice = choice.copy()
        self._order = _sweeping_order(process, self.graph, ending)
        self._blocks = offsets_of(np.bincount(self.graph.component))

        # Probabilities need relative accuracy however small they are. Rewards need none near 0.
        self.floor: Any = NEGLIGIBLE * 1e-20
        if not precision.relative:
            self.floor = float(max(abs(process.reward).max(), NEGLIGIBLE))
        self._unit: Any = 2.0**-53  # The relative error of one operation.
        self._gauss_seidel = bellman.gauss_seidel
        self._violates = bellman.violates
        self._lookahead = 30  # The sweeps between two policies.
        if digits:
            self._use_decimal(digits)
        # Well above the error that `bellman.violates` allows for in the widest choice.
        widest = int(np.diff(process.mdp.first_outcome).max())
        self._margin = self._unit * 64 * (widest + 8)

        number = self.process.reward.dtype
        self.values: Array = np.zeros(process.n_states, number)
        self._sizes: Array = np.zeros(process.mdp.n_choices, number)
        self._low = -math.inf
        self.gross = 0.0

    def _use_decimal(self, digits: int) -> None:
        self.process = self.process.converted(np.frompyfunc(Decimal, 1, 1))
        self.floor = Decimal(self.floor)
        self._unit = Decimal(10) ** (1 - digits)
        self._gauss_seidel = interpreted(bellman.gauss_seidel)
        self._violates = interpreted(bellman.violates)
        self._lookahead = 20

    # Bounds that are checked.

    def _is_upper_bound(self, values: Array) -> bool:
        """Return whether no backup can raise `values`."""
        return self._proves(values, 1, self.graph.every)

    def _is_lower_bound(self, values: Array) -> bool:
        """Return whether the policy's backups cannot lower `values`."""
        return self._proves(values, -1, self.graph.marking(self.choice))

    def _proves(self, values: Array, sign: int, usable: Mask) -> bool:
        return not self._violates(self.process, values, sign, usable, self._unit, self._sizes)

    def by_value_iteration(self, sweeps: int) -> Solution:
        """Guess both bounds by value iteration, and check them."""
        wanted = min(self.precision.tolerance, 1e-6) * 1e-4 / max(self.floor, 1)
        margin = max(wanted, self._margin)
        slack = margin / 4
        low = -math.inf
        high = math.inf
        settled, _ = self._sweep(self.process, margin, slack, sweeps, self.values, self.choice)
        if settled:
            if self._is_upper_bound(self.values):
                high = self.process.figure(self.values)
            self._sweep(self.process, -margin, slack, sweeps, self.values, self.choice)
            if self._is_lower_bound(self.values):
                low = self.process.figure(self.values)
        return self._solution(low, high)

    def prove_lower(self, evaluate: Evaluate) -> Solution | None:
        """Value the policy with the margin taken off, and check that the result is a bound."""
        pessimistic = self.process.paying_more(-self._margins())
        result = evaluate(pessimistic, self.graph, self.choice)
        if result is None or not self._is_lower_bound(result[:, 0]):
            return None
        self._low = self.process.figure(result[:, 0])
        return self._solution(self._low, math.inf)

    def prove_upper(self, evaluate: Evaluate) -> Solution:
        """Improve the policy with the margin added, and check that the result is a bound."""
        optimistic = self.process.paying_more(self._margins())
        result = self._policy_iteration(optimistic, self.choice.copy(), evaluate, self._low)
        high = math.inf
        if result is not None:
            values = result[:, 0].copy()
            if self._is_upper_bound(values):
                high = self.process.figure(values)
        return self._solution(-math.inf, high)

    def _margins(self) -> Array:
        """Return the margin of each choice, in proportion to the terms of its backup."""
        self._is_upper_bound(self.values)  # Called only to fill in the sizes.
        return np.asarray(self._margin * (self._sizes + self.floor))

    # Bounds that rest on the accuracy of state elimination.

    def by_policy_iteration(self, eliminate: Evaluate) -> Solution | None:
        """Find a good policy. Its value is a lower bound, and both bounds in a Markov chain."""
        process = self.process
        result = self._policy_iteration(process, self.choice, eliminate)
        if result is None:
            return None
        self.values, sizes = result.T.copy()
        self.gross = process.mean_at_start(sizes)
        error = sizes * self._margin
        self._low = process.figure(self.values - error)
        if process.mdp.n_choices > process.n_states:  # Another policy may be better.
            return self._solution(self._low, math.inf)
        high = process.figure(self.values + error)
        figure = process.figure(self.values)
        if len(process.mdp.successor) > _QUICK_DECIMAL_EDGES and self.gross <= 2 * abs(figure):
            # Without cancellation, the error is that of rounding in the last few digits. A figure
            # in the billions has no digits left for the tolerance.
            self._low = max(self._low, figure - self.precision.tolerance / 4)
            high = min(high, figure + self.precision.tolerance / 4)
        return self._solution(self._low, high)

    def lower_bounds(self, eliminate: Evaluate) -> Generator[Solution, None, bool]:
        """Yield the lower bounds of ever better policies; return whether they came to rest."""
        process = self.process
        self._warm_start()
        earlier = -math.inf
        result = self._first_evaluation(process, self.choice, eliminate)
        for _ in range(_ROUNDS):
            if result is None:
                break
            self.values, sizes = result.T.copy()
            low = process.figure(self.values - sizes * self._margin)
            yield self._solution(low, math.inf)
            if self.precision.met_by(Bounds(earlier, low)):
                return True
            if not self._improve(process, self.choice, result):
                return True
            earlier = low
            result = self._evaluation(process, self.choice, eliminate)
        return False

    def _solution(self, low: float, high: float) -> Solution:
        return Solution(Bounds(low, high), self.choice.copy())

    # Other processes, whose bounds hold for this one.

    def centred(self, evaluate: Evaluate) -> "Solver | None":
        """Return a solver for the same figure, with a typical value paid first instead of last.

        The margin is in proportion to the values, which near gamma 1 are huge but much alike.
        """
        process = self.process
        summed = evaluate(process.paying(self.values[self.graph.owner]), self.graph, self.choice)
        if summed is None:
            return None
        length = evaluate(process.paying(np.ones(process.mdp.n_choices)), self.graph, self.choice)
        if length is None:
            return None
        # The mean value over the steps of a run. Any other number would be as sound.
        typical = process.mean_at_start(summed[:, 0]) / process.mean_at_start(length[:, 0])
        centred = process.paying_first(typical)
        solver = Solver(centred, self.precision, self.choice)
        solver.floor = min(solver.floor, max(abs(centred.reward).mean(), NEGLIGIBLE))
        return solver

    def aggregated(self, eliminate: Evaluate, closeness: float) -> "Solver | None":
        """Return a solver, with its best policy found, in which near-equal states are one.

        Far from any hazard a run can wander almost for ever, collecting the margin. State
        aggregation ends that. An aggregate has the choices of all its states, so the optimum can
        only rise: the result gives upper bounds only. States are merged if their values agree to
        about the relative width `closeness`.
        """
        block = indices(np.unique(self.value_classes(closeness), return_inverse=True)[1])
        merged = quotient(self.process, block, self.graph.every).process
        # Aggregation can create end components of zero reward, which must be collapsed.
        component, inside = Graph(merged).end_components(merged.silent & (merged.termination == 0))
        solver = Solver(quotient(merged, component, ~inside).process, self.precision)
        solver.by_value_iteration(50)
        if solver.by_policy_iteration(eliminate) is None:
            return None
        return solver

    def value_classes(self, closeness: float) -> Array:
        """Return a number for each state, which those of nearly equal value share."""
        scale = np.sign(self.values) * np.log1p(abs(self.values) / self.floor)
        return np.asarray(np.floor(scale / closeness + math.pi))  # No round value is on a border.

    # Guessing. A mistake from here on costs time, and no bound.

    def guess_by_policy_iteration(self, evaluate: Evaluate) -> bool:
        """Take as the guess the values that policy iteration ends with; return whether it did."""
        result = self._policy_iteration(self.process, self.choice, evaluate)
        if result is None:
            return False
        self.values = result[:, 0]
        return True

    def _warm_start(self) -> None:
        """Start from a policy that avoids bad endings first, and heads for the best one second.

        Sweeps from 0 give one that takes risks or makes no progress, and needs many rounds to mend.
        """
        process = self.process
        most = terminal_bound(process)
        if most == math.inf:
            return
        tie_break = _TIE_BREAK * max(abs(most), abs(process.reward).max())
        nearly = most - tie_break
        best = (process.termination > 0) & (process.reward >= nearly * process.termination)
        nearest_first = self.graph.attract(self.graph.every, best).order
        initial = np.full(process.n_states, nearly)
        initial[nearest_first] = np.linspace(most, nearly, len(nearest_first))
        self._sweep(process, 0.0, self._margin / 4, self._lookahead, initial, self.choice)

    def _policy_iteration(
        self,
        process: DecisionProcess,
        choice: Indices,
        evaluate: Evaluate,
        low: float | None = None,
    ) -> Array | None:
        """Improve `choice` in place until it is the best, and return its evaluation.

        It gives up once the figure is too far above `low` to be of use as the other bound.
        """
        result = self._first_evaluation(process, choice, evaluate)
        for _ in range(_ROUNDS):
            if result is None:
                break
            if low is not None:
                figure = process.figure(result[:, 0])
                if not self.precision.met_by(Bounds(low, figure)):
                    break
            if not self._improve(process, choice, result):
                return result
            result = self._evaluation(process, choice, evaluate)
        return None

    def _first_evaluation(
        self, process: DecisionProcess, choice: Indices, evaluate: Evaluate
    ) -> Array | None:
        """Evaluate `choice`. If that fails for the solver's own policy, start from the quickest."""
        result = self._evaluation(process, choice, evaluate)
        if result is None and choice is self.choice and not np.array_equal(choice, self._proper):
            choice[:] = self._proper  # The first guess may take longer than floats can count.
            return self._evaluation(process, choice, evaluate)
        return result

    def _evaluation(
        self, process: DecisionProcess, choice: Indices, evaluate: Evaluate
    ) -> Array | None:
        """Make `choice` proper, in place, and return its evaluation if that is finite."""
        chosen = self.graph.marking(choice)
        stuck = ~self.graph.attract(chosen, chosen & (process.termination > 0)).reached
        choice[stuck] = self._proper[stuck]
        result = evaluate(process, self.graph, choice)
        if result is None or not (abs(result) < math.inf).all():
            return None
        return result

    def _improve(self, process: DecisionProcess, choice: Indices, result: Array) -> bool:
        """Improve `choice` in place by sweeps from its values; return whether it changed."""
        values = result[:, 0].copy()
        better = choice.copy()
        slack = self._margin / 4
        no_margin = 0 * slack  # In the solver's type of number.
        _, switched = self._sweep(process, no_margin, slack, self._lookahead, values, better)
        if switched:
            choice[:] = better
        return switched

    def _sweep(
        self,
        process: DecisionProcess,
        margin: Any,
        slack: Any,
        sweeps: int,
        values: Array,
        choice: Indices,
    ) -> tuple[bool, bool]:
        return self._gauss_seidel(
            process, self._order, self._blocks, margin, slack, self.floor, sweeps, values, choice
        )


def _sweeping_order(process: DecisionProcess, graph: Graph, ending: Attractor) -> Indices:
    """Order the states by component, then outward from the rewards, then from the `ending`s.

    That carries a reward's value furthest in one sweep.
    """
    paying = graph.attract(graph.every, process.reward > 0).order
    nearness = np.zeros(process.n_states, np.int64)
    nearness[ending.order] = np.arange(len(ending.order)) + len(paying)
    nearness[paying] = np.arange(len(paying))
    return indices(np.lexsort((nearness, graph.component)))
