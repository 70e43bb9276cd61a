"""Interval iteration over components, against exact fractions."""

import itertools
import random
from fractions import Fraction

import numpy as np
import pytest

import ruleward as rw
from ruleward._envs.bind import bind
from ruleward._mdp.sparse import MDP
from ruleward._product.targets import Violation
from ruleward._solvers import component_sweeps, reachability, topological
from ruleward._solvers.bounds import Precision
from ruleward._solvers.graph import Graph


def random_table(rng, size):
    """Probabilities are sixteenths, which floats hold exactly. The last state is the goal."""

    def outcomes(state):
        cuts = [0, *sorted(rng.sample(range(1, 16), rng.randrange(3))), 16]
        lowest = max(0, state - rng.choice([0, 1, 1, size]))
        return [
            ((b - a) / 16, rng.randrange(lowest, size), 0, rng.random() < 0.25)
            for a, b in itertools.pairwise(cuts)
        ]

    return [[outcomes(state) for _ in range(rng.randrange(1, 3))] for state in range(size)]


def exact(table, policy):
    """Return the chance of the goal under a policy, by eliminating each state but the first."""
    goal, rows = len(table) - 1, []
    for state in range(goal):
        rows.append(row := {})
        for chance, to, _, ended in table[state][policy[state]]:
            key = to if to == goal or not ended else "lost"
            row[key] = row.get(key, 0) + Fraction(chance)
    for state in reversed(range(goal)):
        stay = rows[state].pop(state, 0)
        rows[state] = {to: chance / (1 - stay) for to, chance in rows[state].items()} or {"lost": 1}
        for row in rows[:state]:
            through = row.pop(state, 0)
            for to, chance in rows[state].items() if through else ():
                row[to] = row.get(to, 0) + through * chance
    return rows[0].get(goal, 0)


def process_of(table):
    model = rw.Model.from_outcomes(table, 0, labels={"goal": [len(table) - 1]})
    problem = bind(rw.make_env(model, rules="G !goal", propositions=["goal"]))
    return Violation().process(product := problem.products.first(), problem.allowed(product))


def iterate(process, precision, least):
    starts = np.flatnonzero(process.start).astype(np.int32)
    model = topological.Reachability.of_process(process)
    given = starts, process.start[starts], process.base, precision
    return topological.interval_iteration(model, *given, least=least)


@pytest.mark.parametrize("least", [False, True])
@pytest.mark.parametrize("tolerance", [1e-2, 1e-9])
def test_the_bounds_hold_the_exact_probability(least, tolerance, monkeypatch):
    monkeypatch.setattr(topological, "_solve", topological._solve.py_func)
    monkeypatch.setattr(topological, "_WORK_PER_CALL", 20)  # So that it pauses and resumes.
    monkeypatch.setattr(topological, "_SMALL", 8)
    monkeypatch.setattr(component_sweeps, "_FEW_SWEEPS", 1)  # So that many are guessed.
    rng, between, answered = random.Random(0), 0, 0
    for _ in range(120):
        table = random_table(rng, rng.randrange(3, 7))
        policies = itertools.product(*(range(len(actions)) for actions in table[:-1]))
        truth = (min if least else max)(exact(table, policy) for policy in policies)
        process = process_of(table)
        found = iterate(process, Precision(tolerance), least=least)
        if found is not None:
            assert Fraction(found.low) <= truth <= Fraction(found.high)
            assert found.high - found.low <= tolerance
            assert (found == truth) or 0 < truth < 1
            answered, between = answered + 1, between + (0 < truth < 1)
    assert answered == 120
    assert between > 25


def test_an_end_component_is_solved(monkeypatch):
    wait, gamble = [(1.0, 1, 0, False)], [(0.5, 2, 0, False), (0.5, 0, 0, True)]
    also = [[wait, [(1.0, 0, 0, True)]], [[(1.0, 0, 0, False)], gamble], [[(1.0, 2, 0, False)]]]
    process = process_of(also)
    assert iterate(process, Precision(1e-6), least=True).low == 0
    monkeypatch.setattr(reachability, "_MANY", 0)
    for least, truth in (True, 0), (False, 0.5):
        found = reachability.probability(process, None, Precision(1e-6), least=least)
        assert found.low <= truth <= found.high <= truth * (1 + 1e-6)


def test_a_long_acyclic_model_takes_one_pass_and_keeps_its_digits(monkeypatch):
    monkeypatch.setattr(reachability, "best_transient", None)
    size = 5000
    table = [[[(0.99, s + 1, 0, False), (0.01, s, 0, True)]] for s in range(size)]
    model = rw.Model.from_outcomes([*table, [[(1.0, size, 0, True)]]], 0, labels={"goal": [size]})
    found = rw.max_success(rw.make_env(model, task="F goal"))
    assert np.allclose([found.low, found.high], 0.99**size, rtol=1e-10, atol=0)


def test_a_probability_that_underflows_is_not_proved_to_be_zero():
    table = [[[(1e-200, state + 1, 0, False), (1.0, 0, 0, True)]] for state in range(3)]
    process = process_of([*table, [[(1.0, 3, 0, True)]]])
    found = iterate(process, Precision(1e-6), least=False)
    assert found.low == 0 < found.high


@pytest.mark.parametrize("least", [False, True])
def test_a_state_that_is_all_but_never_left_is_not_called_safe(least, monkeypatch):
    """A confident softmax gives such chances. The truth is 0.25 / (1 - 0.5)."""
    stuck = [(1.0, 0, 0, False), (1e-310, 1, 0, False)]
    onward = [(0.5, 0, 0, False), (0.25, 2, 0, False), (0.25, 0, 0, True)]
    process = process_of([[stuck], [onward], [[(1.0, 2, 0, True)]]])
    monkeypatch.setattr(reachability, "_MANY", 0)
    found = reachability.probability(process, None, Precision(1e-6), least=least)
    assert found.low <= 0.5 <= found.high


def test_many_slow_components_together_keep_to_the_tolerance():
    """Each of 40 cycles is left upwards, or rarely for good, so that their errors add up."""
    table = []
    for state in range(0, 80, 2):
        table.append([[(0.9, state + 1, 0, False), (0.1, state + 2, 0, False)]])
        table.append([[(0.999, state, 0, False), (0.001, 0, 0, True)]])
    process = process_of([*table, [[(1.0, 80, 0, True)]]])
    found = iterate(process, Precision(1e-6), least=False)
    assert found.low <= (0.1 / (1 - 0.9 * 0.999)) ** 40 <= found.high <= found.low + 1e-6


def test_a_walk_in_which_one_may_wait_is_not_peeled_state_by_state(monkeypatch):
    """The gambler's ruin: from 20, the chance of reaching 100 before 0 is a fifth."""
    table = [[[(1.0, state, 0, False)]] for state in range(101)]
    for state in range(1, 100):
        table[state].append([(0.5, state - 1, 0, False), (0.5, state + 1, 0, False)])
    rounds, closed = [], Graph.closed
    monkeypatch.setattr(Graph, "closed", lambda *given: rounds.append(1) or closed(*given))
    model = rw.Model.from_outcomes(table, 20, labels={"goal": [100]})
    found = rw.max_success(rw.make_env(model, task="F goal"))
    assert found.low <= 0.2 <= found.high <= found.low + 1e-6
    assert len(rounds) < 10


def test_a_slippery_grid_whose_pit_can_be_avoided_needs_no_elimination(monkeypatch):
    rows = ["S" + "." * 39, *["." * 40] * 38, "P" + "." * 38 + "g"]
    env = rw.make_env(rw.GridWorld(rows, terminal="P", slip=0.9), task="F g")
    monkeypatch.setattr(reachability, "_MANY", 0)
    monkeypatch.setattr(reachability, "_by_elimination", None)
    assert rw.max_success(env) == 1


@pytest.mark.parametrize("can_eliminate", [True, False])
def test_a_place_to_linger_is_left_to_elimination_if_that_is_quick(can_eliminate, monkeypatch):
    """A fair walk with one way out, where it wins half of the time."""
    size = 12
    steps = [(max(state - 1, 0), min(state + 1, size - 1)) for state in range(size)]
    edges = np.array(steps, np.int32).ravel()
    chances = np.tile([0.5, 0.5], size)
    chances[-1] = 0.25
    first = np.arange(size + 1, dtype=np.int32)
    constant = np.zeros((size, 2))
    constant[-1] = 0.125
    # One more state waits all but for ever, so that its upper bound stays at 1.
    mdp = MDP(
        np.append(first, size + 1).astype(np.int32),
        np.append(2 * first, 2 * size + 1).astype(np.int32),
        np.append(edges, size).astype(np.int32),
        np.append(chances, 1.0),
    )
    bounds = np.array([[0.0, 1.0]] * size + [[1 - 1e-9, 1.0]])
    constant = np.vstack([constant, [0.0, 0.0]])
    component = component_sweeps.Component(mdp, constant, bounds, False, 1e-15, 0.0)
    monkeypatch.setattr(component_sweeps, "_narrow_by_guesses", lambda *_: None)
    assert component_sweeps.narrow(component, 1e-6, can_eliminate=can_eliminate) != can_eliminate


def walk(size, steps):
    """A walk between a pit at 0 and a goal at `size`. Each of `steps` is a chance of going up."""
    table = [[[(1.0, state, 0, False)]] for state in range(size + 1)]
    for state in range(1, size):
        table[state] = [[(1 - up, state - 1, 0, False), (up, state + 1, 0, False)] for up in steps]
    return table


def test_a_slow_component_is_guessed_and_proved(monkeypatch):
    """Plain sweeps would need thousands. The fair steps are the worse, and give a fifth."""
    monkeypatch.setattr(component_sweeps, "_MOST_SWEEPS", 0)
    table = walk(40, [0.5, 0.625])
    table[0] = [[(1.0, 8, 0, False)]]  # The start. The pit is now an ending.
    table[1] = [[(1 - up, 0, 0, True), (up, 2, 0, False)] for up in (0.5, 0.625)]
    process = process_of(table)
    for least, truth in (True, 0.2), (False, (1 - 0.6**8) / (1 - 0.6**40)):
        found = iterate(process, Precision(1e-6), least)
        assert found.low <= truth <= found.high <= found.low + 1e-6


@pytest.mark.parametrize(
    ("low", "high", "right"), [(0.4, 0.6, True), (0.55, 0.6, False), (0.4, 0.45, False)]
)
def test_only_a_right_guess_is_proved(low, high, right):
    """Two states hand over to each other with 1/2, and reach the goal with 1/4: both have 1/2."""
    mdp = MDP(*np.array([[0, 1, 2], [0, 1, 2], [1, 0, 0]], np.int32), np.full(2, 0.5))
    bounds = np.array([[0.0, 1.0], [0.0, 1.0]])
    component = component_sweeps.Component(mdp, np.full((2, 2), 0.25), bounds, False, 1e-15, 0.0)
    assert component_sweeps.proves(component, np.array([[low, high], [low, high]])) == right
    assert (bounds[:, 0] <= 0.5).all()
    assert (bounds[:, 1] >= 0.5).all()


def test_an_end_component_proves_no_lower_bound():
    """Two states hand over to each other for ever, so every constant is a fixed point."""
    mdp = MDP(*np.array([[0, 1, 2], [0, 1, 2], [1, 0, 0]], np.int32), np.ones(2))
    bounds = np.array([[0.0, 1.0], [0.0, 1.0]])
    component = component_sweeps.Component(mdp, np.zeros((2, 2)), bounds, False, 1e-15, 0.0)
    assert not component_sweeps.proves(component, np.array([[0.5, 1.0], [0.5, 1.0]]))


@pytest.mark.parametrize("least", [False, True])
def test_a_certain_goal_takes_no_sweep(least, monkeypatch):
    monkeypatch.setattr(topological, "narrow", None)
    table = walk(3000, [0.5, 0.25])
    table[0] = [[(1.0, 1, 0, False)]]
    if not least:
        table[5].append([(0.5, 4, 0, False), (0.5, 5, 0, True)])
    assert iterate(process_of(table), Precision(1e-6), least) == 1


def test_end_components_inside_a_component_are_collapsed():
    """In each of three rooms one may pace for ever, or cash in, or go on at a risk."""
    table = []
    for room, prize in enumerate([0.125, 0.25, 0.875]):
        cash = [(prize, 6, 0, False), (1 - prize, 0, 0, True)]
        onward = [(0.5, (2 * room + 2) % 6, 0, False), (0.25, 0, 0, False), (0.25, 0, 0, True)]
        table.append([[(1.0, 2 * room + 1, 0, False)], cash])
        table.append([onward, [(1.0, 2 * room, 0, False)]])
    table.append([[(1.0, 6, 0, True)]])
    truth = max(exact(table, policy) for policy in itertools.product(range(2), repeat=6))
    found = iterate(process_of(table), Precision(1e-9), least=False)
    assert 0.25 < found.low <= truth <= found.high <= found.low + 1e-9
