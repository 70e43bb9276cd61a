"""The optimal total reward of a stochastic shortest path problem (Bertsekas and Tsitsiklis 1991).

With no discount, a sweep that changes little proves nothing, so bounds are guessed and then proved.
`METHODS` lists the ways of doing so, the cheapest first. Each yields sound bounds, perhaps
one-sided, or nothing where it does not apply. They are tried until together they are narrow enough.
"""

import decimal
import math
from collections.abc import Callable, Iterator

import numpy as np

from ruleward._arrays import Array, Indices
from ruleward._errors import LimitError
from ruleward._solvers import krylov
from ruleward._solvers.bounds import Bounds, Precision
from ruleward._solvers.decision_process import DecisionProcess, Solution
from ruleward._solvers.elimination import policy_values
from ruleward._solvers.graph import Graph
from ruleward._solvers.proving import Solver, terminal_bound

LARGE = 2000
"""The number of states past which cheap approximate methods are tried before exact ones."""

FEW = 200
"""The number of states up to which even the most expensive method is quick."""

_DECIMAL_EDGES = 60_000  # Decimal runs uncompiled, so larger processes would take too long.
_EXACT_POLICY_STATES = 20_000  # Up to here, policy iteration to the end is affordable.
_MANY_SWEEPS = 4500
_UNBOUNDED = Bounds(-math.inf, math.inf)


class Search:
    """What the methods hand on to one another.

    Attributes:
        solver: It holds the best policy so far.
        work: The most multiplications that one state elimination may take.
        stuck: Whether policy iteration has failed with that much.
    """

    def __init__(self, process: DecisionProcess, precision: Precision) -> None:
        self.process = process
        self.precision = precision
        self.solver = Solver(process, precision)
        self.work = 300_000_000 + 3000 * len(process.mdp.successor)
        self.stuck = False

    def eliminate(self, process: DecisionProcess, graph: Graph, choice: Indices) -> Array | None:
        """Evaluate a policy by state elimination."""
        return policy_values(process, graph, choice, work=self.work)

    def upper_bound_of(self, aggregated: Solver) -> Solution:
        """Prove an upper bound on fewer states, whose policy is no policy of this process."""
        bounds = aggregated.prove_upper(self.eliminate).bounds
        return Solution(bounds, self.solver.choice.copy())


Method = Callable[[Search], Iterator[Solution]]


def by_best_ending(search: Search) -> Iterator[Solution]:
    """If only endings gain, no run earns more than the best of them."""
    high = terminal_bound(search.process)
    if high != math.inf:
        high = search.process.figure(np.full(search.process.n_states, high))
    yield Solution(Bounds(-math.inf, high), search.solver.choice.copy())


def by_value_iteration(search: Search) -> Iterator[Solution]:
    """Sweep a few times. This serves where runs are short."""
    sweeps = 80
    if search.process.n_states > LARGE:  # These cost about half of one elimination.
        sweeps = max(20, math.isqrt(search.process.n_states) // 5)
    yield search.solver.by_value_iteration(sweeps)


def by_krylov(search: Search) -> Iterator[Solution]:
    """Guess by policy iteration with a Krylov method. This serves where long runs mix fast."""
    if not krylov.is_expander(search.process, search.solver.graph):
        return
    guess = krylov.guessed_values
    if not search.solver.guess_by_policy_iteration(guess):
        return
    centred = search.solver.centred(guess)
    if centred is None or not centred.guess_by_policy_iteration(guess):
        return
    lower = centred.prove_lower(guess)
    if lower is not None:
        yield lower
        yield centred.prove_upper(guess)


def by_rough_policy(search: Search) -> Iterator[Solution]:
    """Improve the policy only while that matters, then try a proof on far fewer states."""
    process = search.process
    solver = search.solver
    large = process.mdp.n_choices > process.n_states > LARGE
    if not large and search.precision.threshold is None:  # The best policy costs little more.
        return
    yield from _by_lower_bounds(search)
    if search.stuck:
        return
    # A run gains up to one class's width at each aggregated state, some hundred times.
    for closeness in (2e-9, 1e-10):
        if 2 * len(np.unique(solver.value_classes(closeness))) > process.n_states:
            return
        aggregated = solver.aggregated(search.eliminate, closeness)
        if aggregated is not None:
            yield search.upper_bound_of(aggregated)


def by_policy_iteration(search: Search) -> Iterator[Solution]:
    """Find the best policy by state elimination, and try to prove that none is better."""
    if search.stuck:
        return
    found = search.solver.by_policy_iteration(search.eliminate)
    if found is None:
        search.stuck = True
        return
    yield found
    yield search.solver.prove_upper(search.eliminate)


def by_centring(search: Search) -> Iterator[Solution]:
    """Do so again around 0, where values far above the rewards made the margin too wide."""
    if search.stuck or abs(search.solver.values).max() <= 100 * abs(search.process.reward).max():
        return
    centred = search.solver.centred(search.eliminate)
    if centred is None:
        return
    found = centred.by_policy_iteration(search.eliminate)
    if found is not None:
        yield found
        yield centred.prove_upper(search.eliminate)


def by_aggregation(search: Search) -> Iterator[Solution]:
    """Merge ever more states of near-equal value, among which a run collected too much margin."""
    if search.stuck:
        return
    # Each aggregation builds on the last, so repeating a closeness merges more.
    closenesses = [1e-11, 1e-11, 1e-10, 1e-10, 1e-9, 1e-9, 1e-8]
    if search.precision.threshold is not None:
        closenesses = [1e-10]
    solver = search.solver
    for closeness in closenesses:
        aggregated = solver.aggregated(search.eliminate, closeness)
        if aggregated is not None:
            solver = aggregated
            yield search.upper_bound_of(aggregated)


def by_many_sweeps(search: Search) -> Iterator[Solution]:
    """Sweep for long, where state elimination has failed."""
    if search.stuck:
        yield search.solver.by_value_iteration(_MANY_SWEEPS)


def by_more_work(search: Search) -> Iterator[Solution]:
    """Give the methods that eliminate states thirty times the work, where they have failed."""
    if not search.stuck:
        return
    search.stuck = False
    search.work *= 30
    for method in by_rough_policy, by_policy_iteration, by_centring, by_aggregation, by_many_sweeps:
        yield from method(search)


def in_decimal(search: Search) -> Iterator[Solution]:
    """Go on with policy iteration in ever more digits."""
    edges = len(search.process.mdp.successor)
    if edges > _DECIMAL_EDGES:
        return
    evaluations_left = 10 * _DECIMAL_EDGES // (edges + 1)

    def eliminate(process: DecisionProcess, graph: Graph, choice: Indices) -> Array | None:
        nonlocal evaluations_left
        if evaluations_left == 0:
            return None
        evaluations_left -= 1
        return policy_values(process, graph, choice, work=5_000_000)

    choice = search.solver.choice
    for digits in (60, 240, 1000):
        context = decimal.Context(digits, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX)
        with decimal.localcontext(context):
            solver = Solver(search.process, search.precision, choice, digits)
            lower = solver.by_policy_iteration(eliminate)
            if lower is None:
                return
            upper = solver.prove_upper(eliminate)
        choice = solver.choice
        # The model's own probabilities and mean rewards were rounded to floats.
        pad = min(1e-15 * solver.gross, search.precision.tolerance / 8)
        for bounds in lower.bounds, upper.bounds:
            yield Solution(Bounds(bounds.low - pad, bounds.high + pad), choice)


METHODS: tuple[Method, ...] = (
    by_best_ending,
    by_value_iteration,
    by_krylov,
    by_rough_policy,
    by_policy_iteration,
    by_centring,
    by_aggregation,
    by_many_sweeps,
    by_more_work,
    in_decimal,
)

AGAINST_THRESHOLD: tuple[Method, ...] = (
    by_best_ending,
    by_value_iteration,
    by_krylov,
    by_rough_policy,
    by_policy_iteration,
    by_aggregation,
)
"""The cheaper ones, which usually tell a figure from a threshold."""


def best_transient(
    process: DecisionProcess, precision: Precision, known: Bounds = _UNBOUNDED
) -> Solution:
    """Return the best total reward, which is `known` to lie in some range.

    Every state must be able to end the run, and never ending must cost without bound.
    """
    methods = METHODS
    if precision.threshold is not None:
        methods = AGAINST_THRESHOLD
    search = Search(process, precision)
    best = Solution(known, process.mdp.first_choice[:-1])
    for method in methods:
        expensive = method in (by_more_work, in_decimal) and process.n_states > FEW
        if expensive and precision.settles_for(best.bounds):
            return best
        for found in method(search):
            best = intersection(best, found)
            if precision.met_by(best.bounds):
                return best
    reached = best.bounds
    if known.high <= 0:  # A least probability was solved as the largest of its negative.
        reached = Bounds(abs(reached.high), -reached.low)
    raise LimitError(
        f"The figure is proven to lie in {reached}, and no closer: runs in this model can last too "
        "long for its size. Use a smaller gamma for a value, max_steps for a probability, or a "
        "larger tolerance."
    )


def intersection(earlier: Solution, later: Solution) -> Solution:
    """Return what two sound solutions prove together. The policy goes with the lower bound."""
    choice = earlier.choice
    if later.bounds.low >= earlier.bounds.low:
        choice = later.choice
    low = max(earlier.bounds.low, later.bounds.low)
    high = min(earlier.bounds.high, later.bounds.high)
    return Solution(Bounds(min(low, high), high), choice)


def good_policy(process: DecisionProcess, precision: Precision) -> Indices:
    """Return a policy that is the best or close to it, without the cost of proving so."""
    search = Search(process, precision)
    solver = search.solver
    next(by_value_iteration(search))
    if process.n_states > LARGE:
        for _ in _by_lower_bounds(search):
            pass
    # Only policy iteration to the end makes the tiniest values right too.
    if process.n_states <= _EXACT_POLICY_STATES and not search.stuck:
        solver.by_policy_iteration(search.eliminate)
    return solver.choice


def good_values(process: DecisionProcess, precision: Precision) -> Array:
    """Return values that are the best or close to them, without the cost of proving so."""
    search = Search(process, precision)
    solver = search.solver
    next(by_value_iteration(search))
    is_expander = krylov.is_expander(process, solver.graph)
    if is_expander and solver.guess_by_policy_iteration(krylov.guessed_values):
        return solver.values
    if solver.by_policy_iteration(search.eliminate) is None:
        solver.by_value_iteration(_MANY_SWEEPS)
    return solver.values


def _by_lower_bounds(search: Search) -> Iterator[Solution]:
    came_to_rest = yield from search.solver.lower_bounds(search.eliminate)
    search.stuck = not came_to_rest
