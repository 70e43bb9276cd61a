"""Total rewards over components, against exact fractions and Storm's exact mode."""

import math
import random
from fractions import Fraction

import numpy as np
import pytest
from solvers import oracle
from solvers.cases import assert_value, process_from, random_model

import ruleward as rw
from ruleward._solvers import optimistic, topological, undiscounted
from ruleward._solvers.bounds import Precision
from ruleward._solvers.component_sweeps import Component
from ruleward._solvers.depth_first import lessen_lag


@pytest.fixture(autouse=True)
def every_model_is_large(monkeypatch):
    monkeypatch.setattr(undiscounted, "_MANY", 0)


def random_table(rng, size, sign, pays=(0, 0, 1, 3), ending=0.15):
    """Probabilities are sixteenths, which floats hold exactly."""

    def outcomes(state):
        cuts = [0, *sorted(rng.sample(range(1, 16), rng.randrange(3))), 16]
        lowest = max(0, state - rng.choice([0, 1, 2, size]))
        return [
            (
                (cuts[at + 1] - cuts[at]) / 16,
                rng.randrange(lowest, size),
                sign * rng.choice(pays),
                rng.random() < ending,
            )
            for at in range(len(cuts) - 1)
        ]

    return [[outcomes(state), outcomes(state)] for state in range(size)]


def value_of(table, choice):
    policy = np.eye(2, dtype=int)[choice % 2].tolist()
    return oracle.value(table, {0: 1}, policy, 1)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("tolerance", [0.5, 1e-9])
def test_the_bounds_hold_the_exact_total_and_the_policy_attains_them(sign, tolerance):
    rng = random.Random(0)
    answered = 0
    for _ in range(80):
        table = random_table(rng, rng.randrange(2, 6), sign, ending=0.3)
        process = process_from(table)
        found = topological.best_total(process, Precision(tolerance), least=sign < 0)
        if found is None:
            continue
        truth = max(oracle.all_values(table, {0: 1}, 1))
        assert found.bounds.low <= value_of(table, found.choice) <= truth <= found.bounds.high
        assert found.bounds.high - found.bounds.low <= tolerance
        answered += truth != 0
    assert answered > 24


def test_idling_infinite_totals_and_mixed_signs_keep_their_meaning():
    kinds = set()
    for seed in range(90):
        table, start, _ = random_model(seed)
        values = oracle.all_values(table, start, 1)
        if oracle.UNDEFINED in values:
            continue
        model = rw.Model.from_outcomes(table, start)
        plan = rw.solve(model, 1)
        assert_value(plan.value, max(values))
        assert_value(-rw.solve(model.negated(), 1).value, min(values))
        if math.isfinite(max(values)):
            assert rw.exact_return(model, plan, 1).high >= plan.value.low - 1e-12
        kinds.add(max(values) if max(values) in (0, math.inf, -math.inf) else "finite")
    assert len(kinds) == 4


def ring(size, pay, leaving=0.25):
    """Return a loop of `size` ticks, each of which pays, and which is left at its end or not."""
    table = [[[(1.0, state + 1, pay, False)]] for state in range(size - 1)]
    return [*table, [[(leaving, 0, pay, True), (1 - leaving, 0, pay, False)]]]


def component_of(table, *, least):
    process = process_from(table)
    constant = np.repeat(process.reward, 2).reshape(-1, 2)
    return Component(process.mdp, constant, np.empty((len(table), 2)), least, 3e-15, 0.0)


@pytest.mark.parametrize("least", [False, True])
@pytest.mark.parametrize("guess", [11.9, 12, 12.1, math.nan])
def test_only_a_right_guess_is_proved(least, guess):
    # Each of two states pays 3, and leads to the other with probability 3/4. Both totals are 12.
    table = [[[(0.75, 1 - state, 3, False), (0.25, 0, 3, True)]] for state in range(2)]
    component = component_of(table, least=least)
    proved = optimistic._is_proved(component, np.full(2, float(guess)), 1e-3, np.empty((2, 2)), 4)
    assert proved == (guess == 12)


def test_an_end_component_that_pays_nothing_is_merged_and_tried_again(monkeypatch):
    monkeypatch.setattr(undiscounted, "best_transient", None)
    table = ring(40, 1)
    table[3].append([(1.0, 40, 0, False)])
    table.append([[(1.0, 3, 0, False)]])
    assert_value(rw.solve(rw.Model.from_outcomes(table), 1).value, 160)
    assert_value(rw.solve(rw.Model.from_outcomes(table).negated(), 1).value, -3)


def sweeps_for(table, *, least):
    """Return the sweeps and the first state's bounds, of a component that pauses after each."""
    component = component_of(table, least=least)
    guess = optimistic.Guess.of_size(len(table))
    sweeps = 0
    proved = False
    while not proved:
        done, proved = optimistic.bound_totals(component, guess, 1e-6, 1e-6, 1, sweeps)
        assert done
        sweeps += done
    return sweeps, component.bounds[0]


def test_a_loop_that_is_seldom_left_takes_few_sweeps():
    table = [[[(1 - 2**-10, 49, 1, False), (2**-10, 0, 1, True)]]]
    table += [[[(1.0, state, 0, False)]] for state in range(49)]
    sweeps, (low, high) = sweeps_for(table, least=False)
    assert low <= 1024 <= high
    assert sweeps < 20  # Plain sweeps would take 20,000.


def test_a_cheap_loop_does_not_hold_the_least_total_down():
    table = [[[(1.0, 1 - state, 1, False)], [(1.0, 0, 300, True)]] for state in range(2)]
    sweeps, (low, high) = sweeps_for(table, least=True)
    assert low <= 300 <= high
    assert sweeps < 200


@pytest.mark.parametrize("step", [1, -1])
def test_only_the_edge_that_closes_a_ring_lags_however_it_is_numbered(step):
    table = [[[(1.0, (state + step) % 9, 0, False)]] for state in range(9)]
    order = np.arange(9, dtype=np.int32)[::-1].copy()
    lessen_lag(process_from(table).mdp, order, np.array([0, 9], np.int32))
    place = order.tolist().index
    assert sum(place((state + step) % 9) > place(state) for state in range(9)) == 1


def test_a_negated_model_keeps_its_labels_and_leaves_the_original_alone():
    model = rw.Model.from_outcomes(ring(2, 1.5), labels={"late": [1], "never": []})
    negated = model.negated()
    assert negated.step(0, 0) == (1, -1.5, False)
    assert model.step(0, 0) == (1, 1.5, False)
    assert rw.min_violation(rw.make_env(negated, rules=["G !late", "G !never"])) == 1


@pytest.mark.parametrize("seed", range(5))
def test_the_bounds_hold_what_storm_finds_in_exact_arithmetic(seed, tmp_path, monkeypatch):
    stormpy = pytest.importorskip("stormpy")
    monkeypatch.setattr(undiscounted, "best_transient", None)
    rng = random.Random(seed)
    lines = ["mdp", "module m", "s : [0..60];"]
    rewards = ['rewards "r"']
    for state in range(60):
        for action in "ab":  # Each may go forward, so that every policy ends.
            forward = min(state + rng.randint(1, 4), 60)
            other = max(state - rng.choice([0, 1, 2, 9]), state // 15 * 15)
            odds = rng.randint(9, 15)
            step = f"{odds}/16 : (s'={forward}) + {16 - odds}/16 : (s'={other})"
            lines.append(f"[{action}] s={state} -> {step};")
            rewards.append(f"[{action}] s={state} : {rng.choice([0, 0, 1, 7])};")
    path = tmp_path / "random.prism"
    path.write_text("\n".join([*lines, "endmodule", *rewards, "endrewards", 'label "end" = s=60;']))
    model = rw.Model.load(path, stop="end")
    program = stormpy.parse_prism_program(path)
    ours = {"max": rw.solve(model, 1).value, "min": -rw.solve(model.negated(), 1).value}
    for direction, bounds in ours.items():
        question = stormpy.parse_properties(f'R{direction}=? [F "end"]', program)
        built = stormpy.build_model[stormpy.Rational](program, question)
        result = stormpy.model_checking(built, question[0])
        truth = Fraction(str(result.get_value(built.initial_states[0])))
        assert bounds.low <= truth <= bounds.high <= bounds.low + 1e-6
