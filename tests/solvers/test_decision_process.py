"""Every outcome keeps its own probability and pay, whatever is done to a process."""

import numpy as np
import pytest
from solvers.cases import process_from

from ruleward import _threads
from ruleward._solvers.expectation import choice_values
from ruleward._solvers.occupancy import occupancy
from ruleward._solvers.quotient import numbered, quotient

N = 6


def random_table(seed, pays=(0, 0, 1, -2, 0.5)):
    rng = np.random.default_rng(seed)

    def row():
        chances = rng.dirichlet(np.ones(rng.integers(1, 5)))
        return [(p, rng.integers(N), rng.choice(pays), rng.random() < 0.4) for p in chances]

    return [[row(), row()] for _ in range(N)]


def outcomes(process, choice):
    """Return (probability, next state or None, pay) for each outcome of a choice."""
    mdp, endings = process.mdp, process.endings
    edge_pay = np.broadcast_to(process.edge_pay, len(mdp.successor))
    extra = np.broadcast_to(process.choice_pay, mdp.n_choices)[choice]
    edges = range(*mdp.first_outcome[choice : choice + 2])
    ends = range(*endings.first[choice : choice + 2])
    found = [(mdp.probability[at], mdp.successor[at], edge_pay[at]) for at in edges]
    found += [(endings.probability[at], None, endings.pay[at]) for at in ends]
    return [(p / process.survival, to, pay + extra) for p, to, pay in found]


@pytest.mark.parametrize("span", [2, 1000])
@pytest.mark.parametrize("pays", [(0,), (-1,), (0, 0, 1, -2)])
def test_the_outcomes_are_those_of_the_model(monkeypatch, span, pays):
    monkeypatch.setattr(_threads, "_SPAN", span)
    table = random_table(0, pays)
    process = process_from(table)
    for choice, row in enumerate(row for state in table for row in state):
        going_on = [(p, to, pay) for p, to, pay, ended in row if not ended]
        ending = [(p, None, pay) for p, _, pay, ended in row if ended]
        assert outcomes(process, choice) == going_on + ending


def test_a_pay_that_is_always_the_same_is_stored_once_in_a_large_process(monkeypatch):
    monkeypatch.setattr(_threads, "_SPAN", 2)
    assert process_from(random_table(0, [-1])).edge_pay.tolist() == [-1]


def test_an_edge_into_a_state_that_is_left_out_ends_with_its_value():
    process = process_from([[[(0.25, 1, 2, False), (0.75, 0, 1, True)]], [[(1, 1, 0, True)]]])
    kept = np.array([True, False])
    smaller = quotient(process, numbered(kept), kept, np.array([0.0, 10.0])).process
    assert outcomes(smaller, 0) == [(0.75, None, 1), (0.25, None, 12)]


def changes(rng):
    def some(process):
        return rng.random(process.mdp.n_choices) < 0.3

    def smaller(process):
        kept = np.arange(process.n_states) != 1
        known = rng.random(process.n_states)
        stop = np.ones(kept.sum(), bool)
        return quotient(process, numbered(kept), ~some(process), known, stop).process

    return [
        smaller,
        lambda process: process.negated(),
        lambda process: process.paying(rng.random(process.mdp.n_choices)),
        lambda process: process.paying_more(rng.random(process.mdp.n_choices)),
        lambda process: process.paying_more(0.25),
        lambda process: process.paying_first(3.0),
        lambda process: process.unpaid(some(process)),
        lambda process: process.charged(process.paying_more(1.0), 0.5),
        lambda process: process.discounted(0.75),
        lambda process: process.ending_at(some(process), 2.0),
        lambda process: process.starting_among(np.array([0, 1])),
    ]


@pytest.mark.parametrize("pays", [(0,), (-1,), (0, 0, 1, -2)])
def test_the_sums_stay_in_step_with_the_outcomes(monkeypatch, pays):
    monkeypatch.setattr(_threads, "_SPAN", 4)
    for seed in range(60):
        rng = np.random.default_rng(seed)
        policy = [None, np.tile([0.25, 0.75], N)][seed % 2]
        process = process_from(random_table(seed, pays), weights=policy)
        for change in rng.choice(changes(rng), 4):
            process = change(process)
        values = rng.random(process.n_states)
        for choice, q in enumerate(choice_values(process, values)):
            listed = outcomes(process, choice)
            paid = sum(p * pay for p, _, pay in listed)
            later = sum(p * values[to] for p, to, _ in listed if to is not None)
            going_on = sum(p for p, to, _ in listed if to is not None)
            assert sum(p for p, _, _ in listed) == pytest.approx(1)
            assert q == pytest.approx(paid + process.survival * later)
            assert process.termination[choice] == pytest.approx(1 - process.survival * going_on)


def test_occupancy_is_the_sum_of_the_powers_of_the_chain():
    table = random_table(1)
    stops = np.arange(N) == 3
    moves = np.zeros((N, N))
    for state in np.flatnonzero(~stops):
        for p, to, _, ended in table[state][1]:
            moves[state, to] += p * (not ended)
    start = np.full(N, 1 / N)
    expected = sum(start @ np.linalg.matrix_power(moves, step) for step in range(5))
    choice = np.arange(1, 2 * N, 2, dtype=np.int32)
    assert occupancy(process_from(table, start), 5, choice, stops=stops) == pytest.approx(expected)


def test_one_pass_gives_the_occupancy_where_states_show_the_time():
    table = [
        [[(0.5, 1, 0, False), (0.25, 2, 0, False), (0.25, 0, 0, True)]],
        [[(0.5, 2, 0, False), (0.5, 0, 0, True)]],
        [[(1, 0, 0, True)]],
    ]
    assert occupancy(process_from(table), None).tolist() == [1, 0.5, 0.5]
