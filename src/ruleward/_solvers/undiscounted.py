"""The best return at gamma 1, where a run that never ends may be worth 0, infinity or nothing."""

import math

import numpy as np

from ruleward._arrays import Indices, Mask, indices
from ruleward._errors import InputError, LimitError
from ruleward._solvers.bounds import Bounds, Precision
from ruleward._solvers.graph import Graph
from ruleward._solvers.horizon import choice_values
from ruleward._solvers.system import Solution, System, numbered, quotient
from ruleward._solvers.transient import best_transient

_GAIN_WORK = 2_000_000_000


class UndefinedReturnError(InputError):
    """At gamma 1, the sum of rewards has no expected value."""

    def __init__(self, message: str = "") -> None:
        super().__init__(
            message
            or "At gamma 1 this return is undefined: a run can go on for ever with gains and "
            "losses that have no sum. Use a gamma below 1."
        )


def best_undiscounted(system: System, precision: Precision) -> Solution:
    """Return the best expected sum of all rewards."""
    graph = Graph(system)
    # A region in which a run can idle for nothing is one state, where it may also stop for good.
    component, idle = graph.end_components(system.silent & (system.leak == 0))
    stop = np.bincount(component[graph.owner[idle]], minlength=component.max() + 1) > 0
    collapsed, origin = quotient(system, component, ~idle, stop=stop)
    bounds, choice = _without_idling(collapsed, precision)
    # Inside such a region, walk to the state from which the chosen way out is taken.
    leaving = graph.attract(idle, graph.marking(origin[choice]))
    return Solution(bounds, indices(np.where(leaving.reached, leaving.choice, graph.any_of(idle))))


def _without_idling(system: System, precision: Precision) -> Solution:
    graph = Graph(system)
    starts = system.start > 0
    reachable = graph.reachable(graph.every, starts)[graph.owner]
    growing = _growing(system, graph, reachable) | (system.reward == math.inf)
    # Only these choices carry no risk of being left to lose without end.
    sound = graph.surely(reachable & (system.reward > -math.inf), growing | (system.leak > 0))
    rising = graph.attract(sound, growing & sound)
    falling = graph.any_of(sound) < 0
    if falling[starts].any():
        if graph.attract(graph.every, growing).reached[starts].any():
            raise UndefinedReturnError
        return Solution(Bounds(-math.inf, -math.inf), system.first[:-1])
    if rising.reached[starts].any():
        ending = graph.attract(sound, sound & (system.leak > 0))
        choice = np.select(
            [rising.reached, ending.reached], [rising.choice, ending.choice], system.first[:-1]
        )
        return Solution(Bounds(math.inf, math.inf), indices(choice))
    finite = graph.reachable(sound, starts)
    smaller, origin = quotient(system, numbered(finite), sound)
    bounds, found = best_transient(smaller, precision)
    choice = system.first[:-1].copy()
    choice[finite] = origin[found]
    return Solution(bounds, indices(choice))


def _growing(system: System, graph: Graph, usable: Mask) -> Mask:
    """Return choices such that heading for them, and taking them, gains without bound."""
    component, inside = graph.end_components(usable & (system.leak == 0))
    where = component[graph.owner]

    def having(choices: Mask) -> Mask:
        return np.isin(where, where[inside & choices])

    gains, losses = having(system.reward > 0), having(system.reward < 0)
    balanced = having((system.reward == 0) & ~system.silent)
    # The way back to a gain must stay inside too: a short cut might end the run.
    growing = graph.marking(graph.attract(inside, inside & ~losses & (system.reward > 0)).choice)
    unclear = inside & ((gains & losses) | (balanced & ~gains))
    if unclear.any():
        states = graph.any_of(unclear) >= 0
        smaller, origin = quotient(system, numbered(states), unclear)
        labels = indices(np.unique(component[states], return_inverse=True)[1])
        growing[origin[_gaining_policy(smaller, labels)]] = True
    return growing


def _gaining_policy(system: System, component: Indices) -> Indices:
    """Return a policy's choices in those end components whose best average reward is positive.

    That average lies between the least and the largest gain of one backup (Odoni 1969).
    """
    owner, values = Graph(system).owner, np.zeros(system.n_states)
    order = np.argsort(component, kind="stable")
    begins = np.flatnonzero(np.diff(component[order], prepend=-1))
    for _ in range(_GAIN_WORK // (len(system.target) + 10_000)):
        worth = choice_values(system, values)
        best = np.maximum.reduceat(worth, system.first[:-1])
        gain = (best - values)[order]
        low, high = np.minimum.reduceat(gain, begins), np.maximum.reduceat(gain, begins)
        noise = 1e-13 * (abs(system.reward).max() + abs(values).max())
        unsure = (low <= noise) & (high >= -noise)
        if not unsure.any():
            return indices(np.flatnonzero((worth == best[owner]) & (low > 0)[component[owner]]))
        if (high - low <= 4 * noise)[unsure].any():
            raise UndefinedReturnError
        values = (values + best) / 2  # Half steps keep a periodic chain from oscillating.
        values -= values[order[begins]][component]
    raise LimitError("It could not be decided whether this return diverges. Use a gamma below 1.")
