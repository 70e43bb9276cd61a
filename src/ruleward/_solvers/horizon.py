"""Values over a fixed number of steps, by backward induction. These are exact up to rounding."""

import math
from functools import partial

import numpy as np

from ruleward._arrays import Floats, Indices, indices
from ruleward._jit import kernel, leaf
from ruleward._limits import limits
from ruleward._solvers.decision_process import DecisionProcess
from ruleward._solvers.expectation import NO_STATE, expectation
from ruleward._solvers.graph import Graph
from ruleward._solvers.quotient import numbered, quotient
from ruleward._threads import spans_of, threads

_EDGES_PER_CALL = 20_000_000
_SWEEP_OVERHEAD = 10  # In outcomes. A sweep of a tiny process takes as long as so many more.
_LONG = 2_000_000  # States times steps, past which it pays to look for unreachable states.
_MOSTLY = 0.8
_FEW = 500  # So few states are swept whole sooner than those that matter are found.


def finite_values(
    process: DecisionProcess,
    steps: int,
    gamma: float = 1.0,
    *,
    floor: float = 0.0,
    give_up: float = math.inf,
) -> Floats:
    """Return the best value of each state over `steps`, among policies that may watch the clock.

    Only the values of the starts are meaningful, as no work is spent on what they cannot reach.
    A value nearer to 0 than `floor`, but not 0, is moved out to it and so never underflows.
    It returns early once the figure passes `give_up`, for processes in which it can only grow.
    """
    if process.mdp.probability.min(initial=1.0) < floor:  # Or its product with a value still could.
        raised = np.maximum(process.mdp.probability, floor)
        process = process._replace(mdp=process.mdp._replace(probability=raised))
    if process.nature is not None and floor:
        process = process._replace(nature=process.nature.at_least(floor))
    values = np.zeros(process.n_states)
    spare = np.zeros(process.n_states)
    if _one_pass(process, gamma, floor, steps, spare):
        return spare
    is_chain = process.mdp.n_choices == process.n_states and process.nature is None
    if is_chain and process.n_states * steps > _LONG:  # A policy may reach few of the states.
        graph = Graph(process)
        reached = graph.reachable(graph.every, process.start > 0)
        if np.count_nonzero(reached) < _MOSTLY * process.n_states:
            smaller = quotient(process, numbered(reached), graph.every).process
            values[reached] = finite_values(smaller, steps, gamma, floor=floor, give_up=give_up)
            return values
    needed = indices([process.n_states])
    if process.n_states > _FEW:
        needed = prefixes(process)
    chunk = max(1, _EDGES_PER_CALL // (len(process.mdp.successor) + 1))
    patience = _Patience(process, steps, len(needed))
    induce = _induce
    if process.nature is not None and len(spans_of(process.n_states)) > 1:
        induce = _induce_on_threads  # Nature's picks are work enough to be worth sharing out.
    while steps and (give_up == math.inf or process.figure(values) <= give_up):
        sweeps = min(steps, chunk)
        if induce(process, gamma, floor, needed, steps, sweeps, values, spare):
            break
        steps -= sweeps
        if patience.is_due(steps):
            before = values.copy()
            induce(process, gamma, floor, needed, steps, 1, values, spare)
            steps -= 1
            patience.check(steps, float(abs(values - before).max()))
    return values


class _Patience:
    """Refuses a horizon that is too long to sweep in full, unless the values are about to settle.

    Args:
        process: What is swept.
        steps: The horizon.
        depth: How many steps it takes to get to the furthest state.
    """

    def __init__(self, process: DecisionProcess, steps: int, depth: int) -> None:
        cost = len(process.mdp.successor) + process.n_states + _SWEEP_OVERHEAD
        self._steps = steps
        self._affordable = limits.horizon_work // cost
        # The first look comes after about a second, once news has had time to cross the process.
        self._due = max(self._affordable // 200, 10 * depth)
        self._change = math.inf

    def is_due(self, left: int) -> bool:
        """Return whether it is time to `check`, with so many steps left."""
        too_long = self._steps > max(self._affordable, limits.episode_steps)
        return too_long and left > 0 and self._steps - left >= self._due

    def check(self, left: int, change: float) -> None:
        """Refuse unless a sweep's largest `change` has halved since half as many sweeps."""
        done = self._steps - left
        if change > self._change / 2 or done > self._affordable:
            cause = (
                f"A figure over {self._steps:,} steps is worked out step by step, and after "
                f"{done:,} it has not settled"
            )
            raise limits.error("horizon_work", cause, "Lower max_steps, or leave it out")
        self._due = 2 * done
        self._change = change


def prefixes(process: DecisionProcess) -> Indices:
    """Return, for k = 0, 1, ..., how long a prefix of the states holds all those k steps away."""
    return _needed(*process.mdp[:3], process.start)


@leaf
def _backup(
    process: DecisionProcess, state: int, gamma: float, floor: float, values: Floats
) -> float:
    """Return the Bellman backup: the largest reward + gamma * expected next value."""
    first = process.mdp.first_choice
    best = -np.inf
    for choice in range(np.uint32(first[state]), np.uint32(first[state + 1])):
        best = max(best, expectation(process, choice, values, gamma, NO_STATE).total)
    if 0 < abs(best) < floor:
        return math.copysign(floor, best)
    return best


@kernel
def _one_pass(
    process: DecisionProcess, gamma: float, floor: float, steps: int, values: Floats
) -> bool:
    """Fill `values` from the last state to the first; return whether that gives the answer.

    It does if every outcome leads to a later state and no run outlasts `steps`, as with a clock.
    """
    first, offsets, target, _ = process.mdp
    longest = np.ones(len(values), np.int32)
    for state in range(len(values) - 1, -1, -1):
        for edge in range(offsets[first[state]], offsets[first[state + 1]]):
            if target[edge] <= state:
                return False
            longest[state] = max(longest[state], longest[target[edge]] + 1)
        if longest[state] > steps:
            return False
        values[state] = _backup(process, state, gamma, floor, values)
    return True


@kernel
def _needed(first: Indices, offsets: Indices, target: Indices, start: Floats) -> Indices:
    """See `prefixes`. The first three arguments are those of an `MDP`."""
    needed = np.zeros(len(first), np.int32)
    for state in range(len(start)):
        if start[state] > 0:
            needed[0] = state + 1
    depth = done = 0
    while done < needed[depth]:
        furthest = needed[depth]
        for edge in range(offsets[first[done]], offsets[first[needed[depth]]]):
            furthest = max(furthest, target[edge] + 1)
        done = needed[depth]
        depth += 1
        needed[depth] = furthest
    return needed[: depth + 1]


@kernel
def _induce(
    process: DecisionProcess,
    gamma: float,
    floor: float,
    needed: Indices,
    steps: int,
    sweeps: int,
    values: Floats,
    spare: Floats,
) -> bool:
    """Add `sweeps` of the `steps` that remain; return whether more would change nothing."""
    for sweep in range(sweeps):
        states = needed[min(steps - sweep - 1, len(needed) - 1)]
        for state in range(states):
            spare[state] = _backup(process, state, gamma, floor, values)
        settled = True
        for state in range(states):
            settled &= spare[state] == values[state]
            values[state] = spare[state]
        if settled:
            return True
    return False


def _induce_on_threads(
    process: DecisionProcess,
    gamma: float,
    floor: float,
    needed: Indices,
    steps: int,
    sweeps: int,
    values: Floats,
    spare: Floats,
) -> bool:
    """Do as `_induce` does. A sweep reads only the last one's values, so its states are shared."""
    back_up = partial(_back_up_span, process, gamma, floor, values, spare)
    with threads() as run:
        for sweep in range(sweeps):
            states = int(needed[min(steps - sweep - 1, len(needed) - 1)])
            run(back_up, spans_of(states))
            if np.array_equal(spare[:states], values[:states]):
                return True
            values[:states] = spare[:states]
    return False


@kernel
def _back_up_span(
    process: DecisionProcess,
    gamma: float,
    floor: float,
    values: Floats,
    found: Floats,
    span: tuple[int, int],
) -> None:
    for state in range(span[0], span[1]):
        found[state] = _backup(process, state, gamma, floor, values)
