"""The optimal discounted return, for gamma below 1, by modified policy iteration.

The bound comes from one whole Gauss-Seidel sweep of Bellman backups. That is monotone and contracts
by gamma, so if it raises no value by more than `rise`, the optimum is at most
``gamma / (1 - gamma) * rise`` above its result, and likewise below (Puterman 1994, section 6.3.3).

Everything else here affects speed and not soundness; `tiles` has the order of the sweeps.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy import uint32 as index  # An unsigned index spares Numba the test for a negative one.

from ruleward._arrays import Floats, Indices
from ruleward._errors import LimitError
from ruleward._jit import kernel, part
from ruleward._mdp.sparse import MDP
from ruleward._solvers.bounds import Bounds, Precision
from ruleward._solvers.decision_process import DecisionProcess, Solution
from ruleward._solvers.elimination import crowded
from ruleward._solvers.expectation import NO_STATE, expectation
from ruleward._solvers.graph import Graph
from ruleward._solvers.horizon import prefixes
from ruleward._solvers.quotient import quotient
from ruleward._solvers.strategy_iteration import best_with_nature
from ruleward._solvers.sweep_order import (
    Tiles,
    are_scattered,
    best_rewards,
    ideal_order,
    lanes_of,
    stale,
    tiles_of,
    tiles_per_round,
)
from ruleward._solvers.transient import LARGE, best_transient
from ruleward._threads import Runner, threads

# These trade time only: the bound holds whatever they are.
_ROUNDS = 600  # Bellman sweeps before giving way to `best_transient`.
_POLICY_SWEEPS = 14  # Sweeps of policy evaluation after each Bellman sweep.
_PER_ROUND = 2 * (1 + _POLICY_SWEEPS)
_DEEP = 30  # Steps from the start to the furthest state.
_NEAR_ONE = 0.99  # Up to here, sweeps settle in well under `_ROUNDS`.


class _Policy(NamedTuple):
    """The greedy policy, with its edges copied side by side in sweeping order for the cache.

    Attributes:
        choice: (states,). By state, the greedy choice, or -1 before the first backup.
        chain: In sweeping order, its edges. Each state has slots enough for its widest choice, and
            at least three. Spare slots have a probability of 0.
        reward: (states,). In sweeping order, the greedy choice's reward.
    """

    choice: Indices
    chain: MDP
    reward: Floats


def best_discounted(process: DecisionProcess, gamma: float, precision: Precision) -> Solution:
    """Return bounds on the optimum, and a policy that is worth at least the lower."""
    if process.nature is not None:
        return _with_nature(process, gamma, precision)
    graph = Graph(process)
    refusal = None
    if gamma > _NEAR_ONE and process.n_states > LARGE and not crowded(graph.component):
        try:  # Sweeps would converge slowly, and small components are quick to eliminate.
            return best_transient(process.discounted(gamma), precision)
        except LimitError as error:
            refusal = error
    order = ideal_order(process, graph)
    is_large = process.n_states > LARGE
    if is_large and process.mdp.n_choices == process.n_states:  # A policy reaches few states.
        order = order[graph.reachable(graph.every, process.start > 0)[order]]
    del graph  # Its reversed edges would add to the peak of memory.
    found = _by_sweeps(process, gamma, precision, order)
    if found:
        return found
    if refusal:
        raise refusal
    return best_transient(process.discounted(gamma), precision)


def _by_sweeps(
    process: DecisionProcess, gamma: float, precision: Precision, order: Indices
) -> Solution | None:
    """Sweep the states of `order`, which has all those that the start can reach."""
    if len(order) == process.n_states:
        tiles = tiles_of(process, order)
        # Tiles that mix a shield's levels, or tasks, spoil the order. In an expander, where all
        # states are near the start, no other numbering would do better.
        if len(order) <= LARGE or not are_scattered(tiles) or len(prefixes(process)) < _DEEP:
            with threads() as run:
                pace = tiles_per_round(tiles)
                return _modified_policy_iteration(process, gamma, precision, tiles, pace, run)
    in_turn = np.arange(len(order), dtype=np.int32)
    number = np.full(process.n_states, -1, np.int32)
    number[order] = in_turn
    renumbered, origin = quotient(process, number, np.ones(process.mdp.n_choices, np.bool_))
    tiles = tiles_of(renumbered, in_turn)
    with threads() as run:
        pace = len(tiles.number)
        found = _modified_policy_iteration(renumbered, gamma, precision, tiles, pace, run)
    if found is None:
        return None
    choice = process.mdp.first_choice[:-1].copy()
    choice[order] = origin[found.choice]
    return Solution(found.bounds, choice)


def _with_nature(process: DecisionProcess, gamma: float, precision: Precision) -> Solution:
    """A backup in which nature picks is monotone and contracts too, so the same bound holds."""
    if gamma <= _NEAR_ONE:
        tiles = tiles_of(process, ideal_order(process, Graph(process)))
        with threads() as run:
            pace = tiles_per_round(tiles)
            found = _modified_policy_iteration(process, gamma, precision, tiles, pace, run)
        if found:
            return found
    solve = partial(best_transient, precision=precision.finer())
    return best_with_nature(process.discounted(gamma), solve, precision)


def _modified_policy_iteration(
    process: DecisionProcess,
    gamma: float,
    precision: Precision,
    tiles: Tiles,
    pace: int,
    run: Runner,
) -> Solution | None:
    """Return None if sweeps are too slow, as with gamma near 1. `pace` tiles join each round."""
    policy = _empty_policy(process, tiles.states)
    # Any start is sound. Starting at what the typical state earns for ever saves the most sweeps.
    typical = float(np.median(best_rewards(process.mdp.first_choice, process.reward)))
    values = np.full(process.n_states, typical / (1 - gamma))
    settled = precision.tolerance * (1 - gamma) / 8
    whole = False
    # Sweeps of one policy need fixed probabilities. Without them, more Bellman sweeps are allowed.
    evaluates = process.nature is None
    rounds = _ROUNDS if evaluates else 5 * _ROUNDS

    def improve(whole: bool, now: int, places: Indices) -> tuple[float, float, float]:
        """Take a lane through its whole round, so that threads meet only once in each."""
        changes = _bellman_sweep(process, gamma, tiles, policy, values, settled, whole, now, places)
        if evaluates and not whole:  # A whole sweep's bound is about the values that it leaves.
            _policy_sweeps(gamma, tiles, policy, values, settled, now + 1, places)
        return changes

    for turn in range(rounds + len(tiles.number) // pace):
        # The seam's sweeps are numbered after the lanes', so that each sees the other's changes.
        now = 1 + turn * _PER_ROUND
        reach = (turn + 1) * pace
        busy_since = 0 if whole else now - _PER_ROUND + _POLICY_SWEEPS // 2
        lanes, seam = lanes_of(tiles, reach, busy_since)
        changes = run(partial(improve, whole, now), lanes)
        if len(seam):
            changes.append(improve(whole, now + 1 + _POLICY_SWEEPS, seam))
        fall, rise, size = map(max, zip(*changes, strict=True))
        figure = process.figure(values) if whole else 0.0
        rounding = 4 * math.ulp(size)
        below = (gamma * fall + rounding) / (1 - gamma)
        above = (gamma * rise + rounding) / (1 - gamma)
        bounds = Bounds(float(figure - below), float(figure + above))
        # A sweep that skipped tiles proves nothing. It only says when to try a whole one.
        narrow = precision.met_by(bounds)
        if whole and narrow:
            return Solution(bounds, policy.choice)
        if whole and max(rise, fall) <= rounding:
            break
        whole = reach >= len(tiles.number) and (narrow or max(rise, fall) <= rounding)
    return None


def _empty_policy(process: DecisionProcess, states: Indices) -> _Policy:
    slots = _slots(process.mdp, states)
    one_each = np.arange(len(states) + 1, dtype=np.int32)
    chain = MDP(one_each, slots, np.zeros(slots[-1], np.int32), np.zeros(slots[-1]))
    return _Policy(np.full(len(states), -1, np.int32), chain, np.zeros(len(states)))


@kernel
def _slots(mdp: MDP, states: Indices) -> Indices:
    """Return where the slots of each of `states` begin in a `_Policy`, and where the last end."""
    first_choice, first_outcome, _, _ = mdp
    slots = np.zeros(len(states) + 1, np.int32)
    for at in range(len(states)):
        widest = 3
        for choice in range(first_choice[states[at]], first_choice[states[at] + 1]):
            widest = max(widest, first_outcome[choice + 1] - first_outcome[choice])
        slots[at + 1] = slots[at] + widest
    return slots


@kernel
def _bellman_sweep(
    process: DecisionProcess,
    gamma: float,
    tiles: Tiles,
    policy: _Policy,
    values: Floats,
    settled: float,
    whole: bool,
    now: int,
    places: Indices,
) -> tuple[float, float, float]:
    """Set ``V(s) = max_a r(s, a) + gamma * sum_t P(t | s, a) V(t)`` in place, tile by tile.

    Args:
        process: The MDP and its rewards.
        gamma: The discount.
        tiles: The tiles. Their `changed` and `swept` are updated.
        policy: Receives the greedy choices.
        values: (states,). V.
        settled: A change no larger than this does not make other tiles stale.
        whole: Whether to sweep the tiles that are not stale too.
        now: The number of this sweep.
        places: The tiles to sweep, by their places in sweeping order.

    Returns:
        The largest fall, the largest rise and the largest absolute value.
    """
    first, offsets, target, probability = process.mdp
    reward = process.reward
    states, begins, number, reads, _, changed, swept = tiles
    chosen, chain, kept_reward = policy
    _, slots, kept_target, kept_probability = chain
    fall = rise = size = 0.0
    for tile in places:
        if not (whole or stale(changed, reads, tile, swept[0, tile])):
            continue
        swept[0, tile] = swept[1, tile] = now
        for at in range(index(begins[tile]), index(begins[tile + 1])):
            state = index(states[at])
            best = -np.inf
            best_choice = index(0)
            for choice in range(index(first[state]), index(first[state + index(1)])):
                q = expectation(process, choice, values, gamma, NO_STATE).total
                best_choice = index(choice) if q > best else best_choice
                best = max(best, q)
            if best_choice != chosen[state]:
                chosen[state] = best_choice
                kept_reward[at] = reward[best_choice]
                source = offsets[best_choice]
                end = offsets[best_choice + 1]
                for slot in range(slots[at], slots[at + 1]):
                    if source < end:
                        kept_target[slot] = target[source]
                        kept_probability[slot] = probability[source]
                    else:
                        kept_target[slot] = state
                        kept_probability[slot] = 0.0
                    source += 1
            old = values[state]
            values[state] = best
            fall = max(fall, old - best)
            rise = max(rise, best - old)
            size = max(size, abs(best))
            if abs(best - old) > settled:
                changed[number[tile]] = now
    return fall, rise, size


@kernel
def _policy_sweeps(
    gamma: float,
    tiles: Tiles,
    policy: _Policy,
    values: Floats,
    settled: float,
    first: int,
    places: Indices,
) -> None:
    """Evaluate `policy` in part: ``V(s) = r(s) + gamma * sum_t P(t | s) V(t)``, several times.

    The sweeps are numbered from `first`, and are of the tiles that the sweep before that took. The
    other arguments are those of `_bellman_sweep`.
    """
    states, begins, number, reads, _, changed, swept = tiles
    _, chain, reward = policy
    # Late in a solve most tiles are idle, and asking each of them in every sweep would be slow.
    busy = np.empty(len(places), np.int32)
    count = 0
    for tile in places:
        if swept[0, tile] == first - 1:
            busy[count] = tile
            count += 1
    for now in range(first, first + _POLICY_SWEEPS):
        for tile in busy[:count]:
            if not stale(changed, reads, tile, swept[1, tile]):
                continue
            swept[1, tile] = now
            change = 0.0
            for at in range(index(begins[tile]), index(begins[tile + 1])):
                state = index(states[at])
                q = reward[at] + gamma * _over_slots(chain, at, values)
                change = max(change, abs(q - values[state]))
                values[state] = q
            if change > settled:
                changed[number[tile]] = now


@part
def _over_slots(chain: MDP, at: int, values: Floats) -> float:
    """Sum ``P * V(next)`` over a state's slots. Most have three, for which a loop is too slow."""
    _, slots, target, probability = chain
    first = index(slots[at])
    second = first + index(1)
    third = first + index(2)
    total = probability[first] * values[index(target[first])]
    total += probability[second] * values[index(target[second])]
    total += probability[third] * values[index(target[third])]
    slot = first + index(3)
    while slot < index(slots[at + index(1)]):
        total += probability[slot] * values[index(target[slot])]
        slot += index(1)
    return float(total)
