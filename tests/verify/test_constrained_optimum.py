"""frontier, max_success(max_risk=) and solve with a bound: known values and a linear program."""

import math
from itertools import pairwise

import numpy as np
import pytest
from specimens import assert_holds
from verify.unrolled import Unrolled, counting, passing, random_env

import ruleward as rw
from ruleward._envs.bind import bind
from ruleward._product import constrained

pytestmark = pytest.mark.filterwarnings("ignore:At max_risk")


def bridge(max_steps=100, **options):
    world = rw.worlds.Bridge(slip=0.2)
    return rw.make_env(world, max_steps=max_steps, task="F goal", rules="G !pit", **options)


def lava(slip_to, max_steps=100, **options):
    rows = ["S..L..", ".L....", "...L.L", "L.....", "..L..G"]
    labels = {"L": "lava", "G": "goal"}
    world = rw.GridWorld(rows, labels=labels, terminal="L", slip=0.06, slip_to=slip_to)
    return rw.make_env(world, max_steps=max_steps, task="F goal", rules="G !lava", **options)


def puddles(**options):
    world = rw.GridWorld(["S.ww.G", "..w...", "......"], labels={"G": "goal"}, slip=0.1)
    return rw.make_env(world, max_steps=30, task="F goal", cost={"w": 1}, **options)


def bets(*actions, **options):
    """One step. Each action is a chance of the pit, and what it pays otherwise."""
    row = [[(1 - risk, 0, pay, True), (risk, 1, 0, True)] for risk, pay in actions]
    world = rw.Model.from_outcomes([row, row])
    return rw.make_env(
        world, label_fn=lambda state: {"pit"} if state else set(), rules="G !pit", **options
    )


@pytest.fixture
def inductions(monkeypatch):
    calls, induce = [], constrained.best_within_time

    def counted(*arguments, **options):
        calls.append(1)
        return induce(*arguments, **options)

    monkeypatch.setattr(constrained, "best_within_time", counted)
    return calls


KNOWN = [
    (bridge, 0.9, "risk", 0, 0.276112582),
    (bridge, 0.9, "risk", 0.01, 0.285304800),
    (bridge, 0.9, "risk", 0.05, 0.299636280),
    (lambda **more: lava("any", **more), 0.95, "risk", 0.1, 0.300889336),
    (lambda **more: lava("any", **more), 0.95, "risk", 0.15, 0.564877375),
    (lambda **more: lava("sideways", **more), 0.95, "risk", 0.05, 0.322819980),
    (lambda **more: lava("sideways", **more), 0.95, "risk", 0.1, 0.581119463),
    (puddles, 0.9, "cost", 0.1, 0.396894910),
    (puddles, 0.9, "cost", 0.5, 0.441393899),
    (puddles, 0.9, "cost", 1, 0.496986201),
]


@pytest.mark.parametrize(("make", "gamma", "against", "bound", "best"), KNOWN)
def test_known_optima_are_found_in_30_inductions_and_their_plans_proven(
    make, gamma, against, bound, best, inductions
):
    assert_holds(rw.frontier(make(), gamma, against=against).value_at(bound), best)
    assert 2 <= len(inductions) <= 30
    inductions.clear()
    env = make(clock=True)
    plan = rw.solve(env, gamma, **{f"max_{against}": bound})
    assert 2 <= len(inductions) <= 30
    assert_holds(plan.value, best)
    proof = rw.verify(env, plan, gamma)
    assert (proof.violation if against == "risk" else proof.cost) <= bound
    assert float(proof.value) == pytest.approx(best, abs=1e-6)


@pytest.mark.parametrize(
    ("slip_to", "bound", "best"),
    [
        ("any", 0.1, 0.571900225),
        ("any", 0.15, 0.877094657),
        ("sideways", 0.05, 0.745550746),
        ("sideways", 0.1, 0.932706289),
    ],
)
def test_the_best_success_within_a_risk_is_as_known(slip_to, bound, best, inductions):
    assert_holds(rw.max_success(lava(slip_to), max_risk=bound), best)
    assert 2 <= len(inductions) <= 30


@pytest.mark.parametrize(
    ("make", "against", "last"),
    [(bridge, "risk", (0.049452338, 0.299636280)), (puddles, "cost", (2.014971123, 0.605770836))],
)
def test_the_points_rise_ever_less_to_the_unconstrained_best(make, against, last):
    points = rw.frontier(make(), 0.9, against=against, tolerance=1e-9).points
    # Several policies may have the best return, and the point is that of the cheapest.
    assert last[0] - 1e-3 < points[-1][0] < last[0] + 1e-6
    assert points[-1][1] == pytest.approx(last[1], abs=1e-9)
    slopes = [(b[1] - a[1]) / (b[0] - a[0]) for a, b in pairwise(points)]
    assert slopes == sorted(slopes, reverse=True)
    assert slopes[-1] > 0


def shielded(kind):
    def make(seed, **options):
        low, high = Unrolled(random_env(seed)).range_of("violation")
        return random_env(seed, max_risk=(low + 2 * high) / 3, shield=kind, **options)

    return make


CASES = {
    "plain": random_env,
    "ended by a violation": lambda seed, **more: random_env(seed, terminate=True, **more),
    "a penalty": lambda seed, **more: random_env(seed, penalty=0.5, **more),
    "a rule that recovers": lambda seed, **more: random_env(seed, rules=passing(), **more),
    "two rules": lambda seed, **more: random_env(
        seed, rules=[passing("a & bomb"), rw.DFA.at_most(1, "bomb")], **more
    ),
    "a counter": lambda seed, **more: random_env(seed, task=counting(), **more),
    "a mask": shielded("mask"),
    "a budget": shielded("budget"),
}


def bounds_between(oracle, figure):
    low, high = oracle.range_of(figure)
    return [max(low, 0) + share * (high - low) for share in (0, 0.15, 0.4, 1)]


def agrees(bounds, best):
    return bounds.low - 1e-7 <= best <= bounds.high + 1e-7 and bounds.high - bounds.low <= 1e-6


def check_against(oracle, env, gamma):
    env = bind(env)  # Once, since each reading replays the label function.
    for against, figure in ("risk", "violation"), ("cost", "cost"):
        frontier = rw.frontier(env, gamma, against=against)
        costs, returns = zip(*frontier.points, strict=True)
        for bound in bounds_between(oracle, figure):
            best = oracle.best("value", gamma, figure, bound)
            assert agrees(frontier.value_at(bound), best)
            assert np.interp(bound, costs, returns) == pytest.approx(best, abs=1e-6)
    for bound in bounds_between(oracle, "violation"):
        best = oracle.best("safe_success", 1, "violation", bound)
        assert agrees(rw.max_success(env, max_risk=bound), best)
    assert agrees(rw.max_success(env, safe=True), oracle.range_of("safe_success")[1])


@pytest.mark.parametrize(("seed", "gamma"), [(2, 0.9), (3, 1)])
@pytest.mark.parametrize("case", CASES)
def test_optima_are_those_of_a_linear_program(case, seed, gamma):
    env = CASES[case](seed, cost={"a": 1, "bomb": 0.5})
    check_against(Unrolled(env), env, gamma)


@pytest.mark.parametrize("seed", range(1, 5))
def test_so_they_are_at_gamma_1_with_no_time_limit(seed):
    rule = passing() if seed > 2 else "G !bomb"
    env = random_env(seed, ending=True, rules=rule, cost={"a": 1, "bomb": 0.5})
    check_against(Unrolled(env, timed=False), env, 1)


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("case", CASES)
def test_a_plan_attains_the_linear_programs_optimum_within_its_bound(case, seed):
    env = CASES[case](seed, cost=lambda obs, action, next_obs: action + next_obs / 4, clock=True)
    oracle, forgets = Unrolled(env), case in ("a rule that recovers", "two rules")
    env = bind(env)
    for name, figure in [("max_cost", "cost"), ("max_risk", "violation")][: 1 if forgets else 2]:
        for bound in bounds_between(oracle, figure)[1:3]:
            plan, best = (
                rw.solve(env, 0.9, **{name: bound}),
                oracle.best("value", 0.9, figure, bound),
            )
            assert agrees(plan.value, best)
            assert agrees(plan.value, oracle.of_policy(plan.action_probabilities, "value", 0.9))
            assert oracle.of_policy(plan.action_probabilities, figure) <= bound + 1e-12


@pytest.mark.parametrize(("slip_to", "bound"), [("any", 0.2), ("sideways", 0.04)])
def test_a_run_that_may_wait_for_ever_gets_what_a_long_limit_gives(slip_to, bound):
    unlimited, long = (lava(slip_to, steps) for steps in (None, 30_000))
    best = float(rw.max_success(long, max_risk=bound))
    assert 0.1 < best < 1
    assert float(rw.max_success(unlimited, max_risk=bound)) == pytest.approx(best, abs=2e-6)
    assert float(rw.frontier(unlimited, 1).value_at(bound)) == pytest.approx(best, abs=2e-6)


@pytest.mark.parametrize("rare", [1e-9, 1e-14, 1e-40])
@pytest.mark.parametrize("steps", [1, None])
def test_a_rare_violation_is_not_rounded_away(rare, steps):
    frontier = rw.frontier(bets((0, 0), (rare, 1), (3 * rare, 2), max_steps=steps), 1)
    found = [float(frontier.value_at(share * rare)) for share in (0, 0.5, 2, 4)]
    assert found == pytest.approx([0, 0.5, 1.5, 2], abs=1e-6)


@pytest.mark.parametrize("rare", [0.25, 1e-9, 1e-40])
def test_a_plan_draws_just_inside_its_bound(rare):
    env = bets((0, 0), (rare, 1), max_steps=1, clock=True)
    plan = rw.solve(env, 1, max_risk=rare / 3)
    chances = plan.action_probabilities(env.reset(seed=0)[0])
    assert 1 / 3 - 1e-7 < chances[1] < (1 - 1e-12) / 3
    assert rw.verify(env, plan, 1).violation <= rare / 3


def test_a_risk_too_small_for_a_float_is_not_taken_for_none():
    table = [[[(1 - 1e-200, 0, 1, True), (1e-200, state + 1, 0, state == 1)]] for state in (0, 1)]
    world = rw.Model.from_outcomes([*table, [[(1, 2, 0, True)]]])
    env = rw.make_env(
        world, max_steps=5, label_fn=lambda state: {"pit"} if state == 2 else set(), rules="G !pit"
    )
    with pytest.raises(rw.RulewardError, match="No policy meets max_risk=0 "):
        rw.frontier(env, 1).value_at(0)


def test_counters_are_followed_as_far_as_an_episode_can_take_them():
    edges = {"a": rw.To(0, 1, add=(1,))}
    machine = rw.RewardMachine({0: edges}, counters=(0,))
    world = rw.GridWorld("Sa", actions=["left", "right"])
    env = rw.make_env(world, max_steps=40, task=machine, cost={"a": 2})
    assert_holds(rw.frontier(env, 1, against="cost").value_at(70), 35)


def test_a_bound_that_no_policy_meets_is_refused_naming_one_that_some_policy_does():
    env = lava("any", clock=True)
    least = math.ceil(float(rw.min_violation(env)) * 1e5) / 1e5
    for ask in (
        lambda bound: rw.frontier(env, 0.95).value_at(bound),
        lambda bound: rw.max_success(env, max_risk=bound),
        lambda bound: rw.solve(env, 0.95, max_risk=bound).value,
    ):
        with pytest.raises(rw.RulewardError, match=f"No policy meets max_risk=0.05 .* {least}"):
            ask(0.05)
        with pytest.raises(rw.RulewardError, match="No policy meets"):
            ask(least - 1e-5)
    plan = rw.solve(env, 0.95, max_risk=least)
    proof = rw.verify(env, plan, 0.95)
    assert proof.violation <= least
    assert 0 < proof.success.low <= rw.max_success(env, max_risk=least).high
    for optimum in plan.value, rw.frontier(env, 0.95).value_at(least):
        assert float(optimum) == pytest.approx(float(proof.value), abs=1e-6)


def test_a_plan_is_never_above_its_bound_by_a_hair():
    env = bets((0.25, 0), (0.5, 1), max_steps=1, clock=True)
    assert rw.verify(env, rw.solve(env, 1, max_risk=0.25), 1).violation <= 0.25
    with pytest.raises(rw.RulewardError, match="No policy meets"):
        rw.solve(env, 1, max_risk=0.25 - 1e-12)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: rw.solve(bridge(), 0.9, max_risk=0.01), "max_risk needs clock=True"),
        (lambda: rw.solve(puddles(), 0.9, max_cost=1), "max_cost needs clock=True"),
        (lambda: rw.solve(bridge(), 0.9, max_risk=0.1, max_cost=1), "not both"),
        (lambda: rw.solve(puddles(), 0.9, max_risk=0.1), "max_risk.* needs a rule"),
        (lambda: rw.solve(bridge(), 0.9, max_cost=1), "max_cost.* needs a cost"),
        (lambda: rw.solve(bridge(), 0.9, max_risk=1.5), "max_risk must be"),
        (lambda: rw.solve(puddles(), 0.9, max_cost=-1), "max_cost must be"),
        (lambda: rw.solve(puddles(), 0.9, max_cost=math.nan), "max_cost must be"),
        (lambda: rw.max_success(puddles(), max_risk=0.1), "needs a rule"),
        (lambda: rw.max_success(bridge(), safe="yes"), "safe must be"),
        (lambda: rw.frontier(puddles(), 0.9), "needs a rule"),
        (lambda: rw.frontier(bridge(), 0.9, against="cost"), "needs a cost"),
        (lambda: rw.frontier(bridge(), 0.9, against="time"), "against"),
        (lambda: rw.frontier(bridge(), 0.9, tolerance=0), "tolerance must be above 0"),
        (lambda: rw.frontier(bridge(None), 0.9), "needs a time limit, or else gamma 1"),
        (lambda: rw.frontier(bridge(10**9), 0.9), "Lower max_steps"),
        (lambda: rw.frontier(bridge(), 0.9).value_at(-0.1), "max_risk must be"),
        (
            lambda: rw.solve(random_env(0, rules=passing(), clock=True), 0.9, max_risk=0.5),
            "'rule 1' can leave its accepting states",
        ),
        (
            lambda: rw.solve(random_env(0, cost={"true": 1}, clock=True), 0.9, max_cost=0.5),
            "No policy meets max_cost=0.5",
        ),
    ],
)
def test_what_has_no_answer_is_refused_by_name(ask, message):
    with pytest.raises(rw.RulewardError, match=message):
        ask()


def test_with_no_time_limit_rounding_shows_no_risk_that_buys_nothing():
    rows, labels = ["S....G", ".L.L..", "......", "...L.."], {"G": "goal", "L": "lava"}
    world = rw.GridWorld(rows, labels=labels, slip=0.08, slip_to="sideways")
    env = rw.make_env(world, task="F goal", rules="G !lava")
    assert rw.frontier(env, 1).points == [(0, pytest.approx(1))]
    certain = rw.GridWorld(["S.L.G"], labels=labels, slip=0.08, slip_to="sideways")
    assert rw.frontier(rw.make_env(certain, task="F goal", rules="G !lava"), 1).points[-1][0] == 1
