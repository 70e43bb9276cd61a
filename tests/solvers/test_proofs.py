"""Each proof is fed a guess that is slightly wrong, and must refuse it.

Honest guesses are nearly always right, so comparing answers with an oracle cannot tell a proof
from no proof. Here the means of guessing are made to err.
"""

import math
from fractions import Fraction

import numpy as np
import pytest
from solvers import oracle
from solvers.cases import assert_value, process_from

import ruleward as rw
from ruleward._solvers import discounted, horizon, krylov, transient
from ruleward._solvers.bounds import Precision
from ruleward._solvers.decision_process import Solution
from ruleward._solvers.elimination import policy_values
from ruleward._solvers.proving import Solver
from ruleward._solvers.reachability import probability

ABOVE, BELOW = 1, -1
PRECISION = Precision(1e-6)
SLIGHT = 1e-8  # Far above rounding and the solver's margins, and far below the tolerance.


def solver_of(table, actions=None):
    """Return a solver that holds the policy which takes `actions`."""
    first = np.cumsum([0, *map(len, table[:-1])])
    choice = None if actions is None else (first + actions).astype(np.int32)
    return Solver(process_from(table), PRECISION, choice)


def proves(table, guess, side):
    solver = solver_of(table)
    return solver._proves(np.array(guess, float), side, solver.graph.every)


def eliminate(process, graph, choice):
    return policy_values(process, graph, choice, 10**6)


def erring(evaluate, state, error):
    """Return a means of valuing a policy that is off by `error` in one state."""

    def guess(*args):
        values = evaluate(*args)
        values[state, 0] += error
        return values

    return guess


# Three states in a ring. Each step may end the run, and action 1 pays slightly more than action 0.
RING = [
    [
        [(0.5, (s + 1) % 3, paid, False), (0.25, s, paid, False), (0.25, s, paid, True)]
        for paid in (s + 1, s + 1 + SLIGHT)
    ]
    for s in range(3)
]
BEST, NEARLY_BEST = [1, 1, 1], [1, 0, 1]


def ring_values(actions):
    return np.array([float(oracle.value(RING, {s: 1}, np.eye(2)[actions], 1)) for s in range(3)])


OPTIMUM = ring_values(BEST)[0]


@pytest.mark.parametrize("side", [ABOVE, BELOW])
@pytest.mark.parametrize("state", range(3))
def test_a_guess_on_the_wrong_side_in_one_state_is_no_bound(side, state):
    chain, guess = [choices[1:] for choices in RING], ring_values(BEST) + side * 1e-12
    assert proves(chain, guess, side)
    guess[state] -= side * 2e-12
    assert not proves(chain, guess, side)


@pytest.mark.parametrize("side", [ABOVE, BELOW])
def test_a_guess_that_is_not_a_number_is_no_bound(side):
    assert not proves(RING, [math.nan] * 3, side)


@pytest.mark.parametrize("side", [ABOVE, BELOW])
@pytest.mark.parametrize(("terms", "guess"), [(1, 1), (256, 1 + 2**-47)])
def test_what_rounding_hides_from_a_backup_is_allowed_for(side, terms, guess):
    """State 0 is worth 1 plus so many terms of 2**-54, each of which vanishes when added to 1."""
    small = side * terms * 2.0**-53
    table = [
        [[(0.5, 0, side * 2, True), *[(0.5 / terms, 1, 0, False)] * terms]],
        [[(1, 1, small, True)]],
    ]
    assert guess < 1 + Fraction(terms, 2**54)
    assert not proves(table, [side * guess, small * 1.001], side)
    assert proves(table, [side * (1 + 1e-12), small * 1.001], side)


def test_honest_guesses_are_proved():
    solver = solver_of(RING)
    assert_value(solver.by_value_iteration(200).bounds, OPTIMUM)
    low, high = solver.prove_lower(eliminate).bounds.low, solver.prove_upper(eliminate).bounds.high
    assert_value(rw.Bounds(low, high), OPTIMUM)


@pytest.mark.parametrize("state", range(3))
@pytest.mark.parametrize("error", [SLIGHT, -SLIGHT])
def test_sweeps_that_settle_on_a_wrong_value_give_no_bound_on_that_side(monkeypatch, state, error):
    def sweep(self, process, margin, slack, sweeps, values, choice):
        values[:] = ring_values(BEST) + math.copysign(1e-12, margin)
        values[state] += error
        return True, False

    monkeypatch.setattr(Solver, "_sweep", sweep)
    bounds = solver_of(RING, BEST).by_value_iteration(200).bounds
    assert bounds.low == -math.inf if error > 0 else bounds.high == math.inf


@pytest.mark.parametrize("state", range(3))
def test_a_policy_valued_too_highly_gives_no_lower_bound(state):
    solver = solver_of(RING, BEST)
    solver.by_policy_iteration(eliminate)
    assert solver.prove_lower(erring(eliminate, state, SLIGHT)) is None


@pytest.mark.parametrize("state", range(3))
def test_a_policy_valued_too_meanly_gives_no_upper_bound(state):
    solver = solver_of(RING, BEST)
    solver.by_policy_iteration(eliminate)
    assert solver.prove_upper(erring(eliminate, state, -SLIGHT)).bounds.high == math.inf


def test_the_true_value_of_a_slightly_worse_policy_is_only_a_lower_bound(monkeypatch):
    def sweep(self, process, margin, slack, sweeps, values, choice):
        values[:] = ring_values(NEARLY_BEST) + math.copysign(1e-12, margin)
        return True, False

    monkeypatch.setattr(Solver, "_sweep", sweep)
    solver = solver_of(RING, NEARLY_BEST)
    for bounds, _ in (solver.by_value_iteration(200), solver.by_policy_iteration(eliminate)):
        assert OPTIMUM - 1e-6 < bounds.low < OPTIMUM
        assert bounds.high == math.inf
    assert solver.prove_upper(eliminate).bounds.high == math.inf


@pytest.mark.parametrize("error", [SLIGHT, -SLIGHT, math.nan])
def test_a_wrong_krylov_guess_does_not_reach_the_answer(monkeypatch, error):
    asked, wrong = [], erring(krylov.guessed_values, 0, error)
    monkeypatch.setattr(krylov, "is_expander", lambda *_: True)
    monkeypatch.setattr(krylov, "guessed_values", lambda *args: asked.append(1) or wrong(*args))
    table = [[[(0.999, 1 - s, s, False), (0.001, s, 0, True)]] for s in range(2)]
    found = rw.solve(rw.Model.from_outcomes(table), 1)
    assert asked
    assert_value(found.value, oracle.value(table, {0: 1}, [[1], [1]], 1))


@pytest.mark.parametrize("error", [1e-4, -1e-4])
def test_a_discounted_bound_rests_on_a_whole_sweep_alone(monkeypatch, error):
    """A sweep that skips states may leave one wrong, and still report that nothing changed."""
    original, spoilt = discounted._bellman_sweep, []

    def sweep(process, gamma, tiles, policy, values, settled, whole, now, places):
        changes = original(process, gamma, tiles, policy, values, settled, whole, now, places)
        if not whole and not spoilt and max(changes[:2]) <= settled:
            values[0] += error
            spoilt.append(now)
        return changes

    monkeypatch.setattr(discounted, "_bellman_sweep", sweep)
    found = rw.solve(rw.Model.from_outcomes(RING), 0.5)
    assert spoilt
    assert_value(found.value, max(oracle.all_values(RING, {0: 1}, 0.5)))


@pytest.mark.parametrize("error", [math.inf, math.nan])
def test_a_policy_whose_value_overflows_gives_no_bound(error):
    assert solver_of(RING).by_policy_iteration(erring(eliminate, 0, error)) is None


@pytest.mark.parametrize("paid", [1, -1])
def test_bounds_from_elimination_allow_for_its_rounding(paid):
    """The value is 4/3 of `paid`, which no float equals, so one sign is rounded each way."""
    table = [
        [[(0.5, 1, paid, False), (0.5, 0, paid, True)]],
        [[(0.5, 0, 0, False), (0.5, 0, 0, True)]],
    ]
    solver, truth = solver_of(table), Fraction(4, 3) * paid
    found = [
        *solver.lower_bounds(eliminate),
        solver.by_policy_iteration(eliminate),
        *transient.in_decimal(transient.Search(process_from(table), PRECISION)),
    ]
    assert len(found) == 8
    assert all(bounds.low <= truth <= bounds.high for bounds, _ in found)


def test_a_long_sum_that_cancels_is_not_taken_to_be_accurate():
    table = [
        [[(1, 1, -(2.0**40), False)]],
        [[(1 / 1024, 2, 2.0**40, False)] * 1024],
        [[(1, 2, 1e-5, True)]],
    ]
    bounds = solver_of(table).by_policy_iteration(eliminate).bounds
    assert bounds.low <= 1e-5 <= bounds.high


def test_elimination_that_underflows_gives_no_wrong_bound():
    """A run ends with a chance of 1e-320 a round, of which a float holds three digits."""
    rare = 1e-160
    table = [
        [[(rare, 0, 0.3, True), (1, 1, 0, False)]],
        [[(rare, 0, 0, False), (1, 1, 0, False)]],
    ]
    assert solver_of(table).by_policy_iteration(eliminate) is None


def test_centring_the_values_keeps_the_figure():
    solver = Solver(process_from(RING, start=[0.5], base=3.0), PRECISION)
    solver.by_policy_iteration(eliminate)
    centred = solver.centred(eliminate)
    low = centred.by_policy_iteration(eliminate).bounds.low
    assert_value(rw.Bounds(low, centred.prove_upper(eliminate).bounds.high), 3 + OPTIMUM / 2)


def test_merging_states_that_differ_does_not_lose_what_is_paid_between_them():
    solver = solver_of([[[(1, 1, 1, False)]], [[(1, 1, 1, True)]]])
    solver.by_policy_iteration(eliminate)
    assert solver.aggregated(eliminate, 1e9).prove_upper(eliminate).bounds.high >= 2


def test_the_policy_returned_is_the_one_whose_lower_bound_was_proved(monkeypatch):
    proved, other = np.array([1, 3, 5]), np.array([0, 2, 4])
    attempts = [
        Solution(rw.Bounds(OPTIMUM, math.inf), proved),
        Solution(rw.Bounds(-math.inf, OPTIMUM), other),
    ]
    monkeypatch.setattr(transient, "METHODS", [lambda search: attempts])
    assert transient.best_transient(process_from(RING), PRECISION).choice is proved


@pytest.mark.parametrize("give_up", [0, 0.25, 0.5, math.inf])
def test_an_induction_that_gives_up_early_still_holds_the_truth(monkeypatch, give_up):
    monkeypatch.setattr(horizon, "_EDGES_PER_CALL", 1)
    process = process_from([[[(0.25, 0, 1, True), (0.75, 0, 0, False)]]])
    bounds = probability(process, 6, PRECISION, give_up=give_up)
    assert min(give_up, 0.8) < bounds.low <= 1 - 0.75**6 <= bounds.high
