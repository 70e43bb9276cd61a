"""The figures of a set of worlds hold in each of them, and each end is attained."""

from dataclasses import replace

import numpy as np
import pytest
from random_sets import RandomSet, faults

import ruleward as rw
from ruleward._errors import InputError
from ruleward._experiments.cli.verdict import verdict
from ruleward._experiments.result import Interval, Result
from ruleward._report.curves import curve_of

MAP = "S..L..\n.L....\n...L.L\nL.....\n..L..G"
LAVA = {"task": "F goal", "rules": "G !lava", "max_steps": 40}


def grid(slip):
    return rw.GridWorld(MAP, labels={"L": "lava", "G": "goal"}, terminal="L", slip=slip)


def hull():
    return rw.Model.hull([grid(0.02), grid(0.1)])


def by_cell(slip):
    """Return the probability of each next cell, as (cells, actions, cells)."""
    model = grid(slip).labelled_mdp
    choice = model.mdp.outcome_choices()
    chances = np.zeros((30, 4, 30))
    at = model.mdp.choice_states()[choice], model.action[choice], model.mdp.successor
    np.add.at(chances, at, model.mdp.probability)
    return chances


def between(low, high):
    cells = MAP.replace("\n", "")
    table = [
        [
            [
                ((low[s, a, to], high[s, a, to]), to, 0.0, cells[to] == "L")
                for to in np.flatnonzero(by_cell(0.06)[s, a]).tolist()
            ]
            or [(1.0, s, 0.0, True)]
            for a in range(4)
        ]
        for s in range(30)
    ]
    lava = [cell for cell in range(30) if cells[cell] == "L"]
    return rw.Model.from_outcomes(table, 0, labels={"lava": lava, "goal": [29]})


def between_slips():
    pair = by_cell(0.02), by_cell(0.1)
    return between(np.minimum(*pair), np.maximum(*pair).clip(0, 1))


def near_one_slip():
    return between((by_cell(0.06) - 0.01).clip(0, 1), (by_cell(0.06) + 0.01).clip(0, 1))


def gamble(chance=(0.1, 0.3), *, unknown=False):
    """Action 0 reaches the goal unless it meets lava, with that chance. Action 1 waits."""
    bold = [(chance, 1, 0.0, True), ((1 - chance[1], 1 - chance[0]), 2, 0.0, True)]
    ended = [[(1.0, 0, 0.0, True)]] * 2
    table = [[bold, [(1.0, 0, 0.0, False)]], ended, ended]
    model = rw.Model.from_outcomes(table, 0, labels={"lava": [1], "goal": [2], "mud": []})
    if unknown:  # What led to the lava stands for all that was never seen.
        events = model._arrays.events
        marked = np.array(["lava" in events.labels(at) for at in range(len(events.label))])
        events = events._replace(unknown=marked)
        model._arrays = replace(model._arrays, events=events, confidence=0.99, assumes=("So.",))
    return model


def ends(bounds):
    return bounds.low, bounds.high


def bold(obs, rng):
    return 0


@pytest.mark.parametrize(
    ("model", "success", "risk"),
    [
        (lambda: grid(0.06), (0.919521923,) * 2, (2.2102951e-5,) * 2),
        (hull, (0.845060606, 0.977063905), (9.815674e-8, 2.7551116e-4)),
        (between_slips, (0.843090086, 0.977337331), (7.172103e-8, 3.5125324e-4)),
        (near_one_slip, (0.886317435, 0.949271920), (2.753339e-6, 9.874066e-5)),
    ],
)
def test_an_uncertain_slip_has_its_known_figures(model, success, risk):
    env = rw.make_env(model(), **LAVA)
    assert ends(rw.max_success(env, safe=True)) == pytest.approx(success, abs=1e-9)
    assert ends(rw.min_violation(env)) == pytest.approx(risk, rel=1e-6)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("limited", [True, False])
@pytest.mark.parametrize("kind", [{}, {"is_hull": True}, {"has_unknowns": True}], ids=str)
def test_random_sets_agree_with_brute_force(seed, limited, kind):
    case = RandomSet(seed, limited=limited, **kind)
    assert faults(case.figures(), case.by_brute_force()) == []


@pytest.mark.parametrize("seed", range(5, 15))
def test_random_sets_agree_with_storm(seed, tmp_path):
    pytest.importorskip("stormpy")
    case = RandomSet(seed)
    assert faults(case.figures(), case.by_storm(tmp_path / "model.drn")) == []


def test_a_plan_keeps_its_figures_in_each_world():
    env = rw.make_env(hull(), **LAVA)
    plan = rw.solve(env, 0.95)
    proof = rw.verify(env, plan, 0.95)
    assert proof.value.low == pytest.approx(proof.optimum.low, abs=2e-6)
    for slip in 0.02, 0.05, 0.1:
        own = rw.verify(rw.make_env(grid(slip), **LAVA), plan, 0.95)
        for name in "value", "safe_success", "violation":
            wide, narrow = getattr(proof, name), getattr(own, name)
            assert wide.low - 2e-6 <= narrow.low <= narrow.high <= wide.high + 2e-6


@pytest.mark.parametrize("gamma", [0.0, 0.5, 1.0])
def test_nature_picks_among_the_starts_of_a_hull(gamma):
    worlds = [rw.GridWorld(text, labels={"G": "goal"}) for text in ("S..G", ".S.G", "..SG")]
    env = rw.make_env(rw.Model.hull(worlds), task="F goal", max_steps=2)
    assert ends(rw.max_success(env)) == pytest.approx((0, 1))
    plan = rw.solve(env, gamma)
    assert ends(plan.value) == pytest.approx((gamma**2, 1), abs=1e-6)
    assert ends(rw.exact_return(env, plan, gamma, 1)) == pytest.approx((0, 1))


def test_each_of_several_tasks_has_its_range_from_an_uncertain_start():
    worlds = [rw.GridWorld(text) for text in ("aS..b", "a.S.b")]
    env = rw.make_env(rw.Model.hull(worlds), task={"near": "F a", "far": "F b"}, max_steps=9)
    proof = rw.verify(env, rw.solve(env, 0.5), 0.5)
    assert ends(proof.by_task["near"].value) == pytest.approx((0.5, 1), abs=1e-6)
    assert ends(proof.by_task["far"].value) == pytest.approx((0.25, 0.5), abs=1e-6)
    assert ends(proof.value) == pytest.approx((0.375, 0.75), abs=1e-6)


def coin(chance=(0.25, 0.5)):
    """Return the world that tosses for ever between states labelled a and b."""
    toss = [[(chance, 1, 0.0, False), ((1 - chance[1], 1 - chance[0]), 2, 0.0, False)]]
    return rw.Model.from_outcomes([toss] * 3, 0, labels={"a": [1], "b": [2]})


def test_a_counter_is_tracked_until_each_end_is_narrow():
    machine = rw.RewardMachine({"on": {"a": rw.To("on", 1.0, add=(1,))}}, "on", counters=(0,))
    env = rw.make_env(coin(), task=machine, max_steps=50)
    assert ends(rw.exact_return(env, bold, 1.0)) == pytest.approx((12.5, 25), abs=1e-6)
    assert ends(rw.solve(env, 0.5).value) == pytest.approx((0.5, 1), abs=1e-6)


def test_many_rules_each_have_their_range():
    rules = [
        f"G !({' & '.join('X ' * at + 'a' for at in range(length))})" for length in range(1, 9)
    ]
    proof = rw.verify(rw.make_env(coin(), rules=rules, max_steps=8), bold, 0.5)
    assert ends(proof.violation) == pytest.approx((1 - 0.75**8, 1 - 0.5**8))
    assert ends(list(proof.by_rule.values())[-1]) == pytest.approx((0.25**8, 0.5**8))


def test_a_never_ending_task_needs_outcomes_that_nature_cannot_switch_off():
    fork = [[((0.6, 0.7), 1, 0.0, False), ((0.3, 0.4), 2, 0.0, False)]]
    patrol = [[((0.1, 0.9), 1, 0.0, False), ((0.1, 0.9), 3, 0.0, False)]]
    table = [fork, patrol, [[(1.0, 2, 0.0, False)]], patrol]
    env = rw.make_env(rw.Model.from_outcomes(table, labels={"a": [3]}), task="G F a", max_steps=9)
    proof = rw.verify(env, rw.solve(env, 0.9), 0.9)
    assert ends(proof.success) == pytest.approx((0.6, 0.7), abs=1e-6)
    assert ends(proof.optimum) == pytest.approx((0.6, 0.7), abs=1e-6)
    with pytest.raises(rw.NotExactError, match="In state 0, action 0 has one whose probability"):
        rw.max_success(rw.make_env(coin((0.0, 0.5)), task="G F a", max_steps=9))


def test_a_certificate_says_what_it_is_about():
    env = rw.make_env(gamble(), **LAVA)
    proof = rw.verify(env, bold, 0.9)
    assert (proof.uncertain, proof.confidence) == (True, None)
    assert "set of worlds" in str(proof)
    assert f"{proof.violation:.2f}".startswith("[0.")
    assert [step.probability for step in proof.violating_run] == pytest.approx([0.3])
    assert "only one world of the set" in str(rw.sampled_check(env, bold, 0.9, 20, seed=0))


def test_an_outcome_never_seen_may_be_anything():
    env = rw.make_env(gamble(unknown=True), None, 5, rules="G !mud", cost={"mud": 2})
    proof = rw.verify(env, bold, 0.9)
    assert ends(proof.violation) == pytest.approx((0, 0.3))
    assert ends(proof.cost) == pytest.approx((0, 0.3 * 2 * 6))
    assert [step.unseen for step in proof.violating_run] == [True]
    assert (proof.confidence, proof.assumes[0]) == (0.99, "So.")
    assert "confidence 99%" in str(proof)


def test_no_return_is_guaranteed_where_unseen_losses_could_go_on_for_ever():
    env = rw.make_env(gamble(unknown=True), penalty=1, **LAVA)
    assert rw.exact_return(env, lambda obs, rng: 1, 1.0) == 0
    assert rw.verify(env, bold, 1.0).value.low == -np.inf
    with pytest.raises(InputError, match="No return can be guaranteed at gamma 1"):
        rw.solve(env, 1.0)


def test_a_plan_within_a_bound_goes_by_the_worst_case():
    env = rw.make_env(gamble(), task="F goal", rules="G !lava", max_steps=1, clock=True)
    plan = rw.solve(env, 0.9, max_risk=0.06)
    proof = rw.verify(env, plan, 0.9)
    assert 0.05999 < proof.violation.high <= 0.06
    assert plan.value.low == pytest.approx(0.2 * 0.7, abs=1e-6)  # It dares one time in five.
    assert plan.value.high == pytest.approx(0.6 * 0.9, abs=1e-6)  # With luck, three would do.
    assert ends(rw.max_success(env, max_risk=0.06)) == pytest.approx((0.14, 0.54), abs=1e-6)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("against", ["risk", "cost"])
def test_random_plans_keep_their_bound_and_their_value(seed, against):
    case = RandomSet(seed, has_unknowns=seed % 2 == 1)
    env = case.env(clock=True, cost={"bomb": 1})
    spent = {"risk": "violation", "cost": "cost"}[against]
    bound = getattr(rw.verify(env, case.policy(env), case.gamma), spent).high * 1.001
    bound = min(bound, 1.0) if against == "risk" else bound
    plan = rw.solve(env, case.gamma, **{f"max_{against}": bound})
    proof = rw.verify(env, plan, case.gamma)
    assert getattr(proof, spent).high <= bound
    assert plan.value.low == pytest.approx(proof.value.low, abs=1e-9)
    rival = rw.exact_return(env, case.policy(env), case.gamma)
    assert max(proof.value.high, rival.high) <= plan.value.high + 1e-9


def test_what_is_not_built_for_sets_is_refused_by_name():
    env = rw.make_env(hull(), clock=True, **LAVA)
    with pytest.raises(rw.NotExactError, match="A frontier needs exact probabilities"):
        rw.frontier(env, 0.9)
    with pytest.raises(InputError, match=r"least that one can meet is 0\.0002756"):
        rw.solve(env, 0.9, max_risk=1e-4)
    with pytest.raises(rw.NotExactError, match="max_risk needs a time limit"):
        rw.max_success(rw.make_env(hull(), task="F goal", rules="G !lava"), max_risk=0.1)


@pytest.mark.parametrize("learner", ["learn", "q_learning"])
def test_what_is_learnt_under_a_shield_keeps_its_bound_in_every_world(learner):
    env = rw.make_env(hull(), max_risk=0.3, **LAVA)
    proof = rw.verify(env, getattr(rw, learner)(env, steps=30_000, gamma=0.95, seed=0), 0.95)
    assert 0 < proof.violation.low < proof.violation.high <= 0.3
    assert proof.safe_success.low > 0.3


def test_a_learning_curve_follows_the_worst_case():
    env = rw.make_env(gamble(), **LAVA)
    agent = rw.q_learning(env, steps=500, gamma=0.5, seed=0, checkpoints=500)
    assert ends(agent.curve[-1].violation) == pytest.approx((0.1, 0.3))
    assert curve_of(agent, "violation").heights[-1] == pytest.approx(0.3)
    assert curve_of(agent, "success").heights[-1] == pytest.approx(0.7)
    assert "worst case" in rw.draw_curve(agent).axes[0].get_ylabel()


def test_the_verdict_goes_by_the_worst_case():
    ranges = {
        "violation": (0.01, 0.07),
        "success": (0.8, 0.9),
        "safe_success": (0.8, 0.9),
        "value": (0.4, 0.8),
        "optimum": (0.6, 0.9),
    }
    figures = {name: Interval(low=low, high=high) for name, (low, high) in ranges.items()}
    run = {"release": "0", "seed": 0, "steps": 1, "episodes": 1, "compiled": True}
    check = {"method": "exact", "gamma": 0.9, "uncertain": True, "confidence": 0.99}
    over = Result(**run, **check, **figures, max_risk=0.05)
    assert over.over_bound
    assert "Risk 1% to 7%, in the worst case above the bound of 5%." in verdict(over)
    within = verdict(Result(**run, **check, **figures, max_risk=0.07))
    assert "Safe success 80% to 90%. Risk 1% to 7%, within the bound of 7%." in within
    assert "falls short of the best by about 0.2 in the worst case" in within
    assert "confidence 99%" in within
