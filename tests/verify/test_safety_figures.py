"""Safe success, each rule's risk and the cost, as proven, as sampled and as an oracle has them."""

import gymnasium
import numpy as np
import pytest
from specimens import assert_holds, stepped
from verify.unrolled import Unrolled, counting, passing, random_env

import ruleward as rw

RULES = ["G(a -> X !bomb)", passing(), rw.DFA.at_most(1, "a | bomb")]
TEXTS = ["G(a -> X !bomb)", "rule 2", "at most 1 step with a | bomb"]
CASES = [
    {},
    {"terminate": True},
    {"clock": True},
    {"task": counting()},
    {"ending": True},
    {"cost": lambda obs, action, next_obs: action + abs(obs - next_obs) / 4},
]


class Mixed:
    """A random policy that reads the world's state alone."""

    def __init__(self, seed):
        self.chances = np.random.default_rng(seed).dirichlet([1, 1, 1], 6)

    def action_probabilities(self, obs):
        return self.chances[obs[0]]


def case(at, **options):
    return random_env(at + at // 3, **{"rules": RULES, "cost": {"a": 1, "bomb": 0.5}} | options)


def figures(check):
    names = ("success", "safe_success", "violation", "cost")
    return {name: getattr(check, name) for name in names} | check.by_rule


def right(obs, rng):
    return 1


def corridor(row="SwwLg", **options):
    return rw.make_env(rw.GridWorld(row), **{"task": "F g", "max_steps": 9} | options)


@pytest.mark.parametrize("at", range(len(CASES)))
def test_proven_and_sampled_figures_are_the_oracles(at):
    policy, env = Mixed(at), case(at, **CASES[at])
    oracle = Unrolled(case(at, **CASES[at]), timed="ending" not in CASES[at])
    proven = figures(rw.verify(env, policy, 0.9))
    sampled = figures(rw.sampled_check(env, policy, 0.9, 600, seed=0, confidence=0.9999))
    assert list(proven)[4:] == list(sampled)[4:] == TEXTS
    for name, bounds in proven.items():
        assert_holds(bounds, true := oracle.of_policy(policy.action_probabilities, name))
        assert sampled[name].low <= true <= sampled[name].high


@pytest.mark.parametrize("more", [{}, {"clock": True}, {"max_risk": 0.9, "shield": "budget"}])
def test_both_paths_sample_the_same_figures(more):
    def make():
        world = rw.GridWorld(["S.w..g", "x.wx..", "w....."], slip=0.3)
        rules = [rw.DFA.at_most(1, "w"), passing("x")]
        return rw.make_env(world, max_steps=12, task="F g", rules=rules, cost={"w": 2}, **more)

    plan = rw.solve(make(), 0.9)
    compiled, real = (
        rw.sampled_check(e, plan, 0.9, 200, seed=1) for e in (make(), stepped(make()))
    )
    assert compiled == real
    assert 0 < compiled.safe_success.mean < compiled.success.mean
    assert len({each.mean for each in compiled.by_rule.values()}) == 2
    assert compiled.cost.mean > 1


def checks(env, policy=None):
    """Return the certificate, and the samples of both paths, of going right."""
    policy = policy or rw.solve(env, 0.5)
    samples = (rw.sampled_check(each, policy, 0.5, 3, seed=0) for each in (env, stepped(env)))
    return [rw.verify(env, policy, 0.5), *samples]


@pytest.mark.parametrize(
    ("rule", "safe"),
    [("G !L", 0), ("G !g", 0), (passing("L"), 0), (passing("!w & !L & !g"), 0), ("G !(w & L)", 1)],
    ids=["on the way", "at the last step", "and mended", "at reset", "never"],
)
def test_a_run_that_violates_a_rule_succeeds_but_not_safely(rule, safe):
    env = corridor(rules=[rule, "G !(w & g)"])
    for check in checks(env):
        assert (float(check.success), float(check.safe_success)) == (1, safe)
        assert [float(each) for each in check.by_rule.values()] == [1 - safe, 0]
        assert str(check).splitlines()[1].split()[:2] == ["safe_success", str(safe)]
    assert float(rw.max_success(env, safe=True)) == safe


def test_figures_that_do_not_apply_are_left_out():
    for check in checks(corridor()):
        assert (check.safe_success, check.by_rule, check.cost) == (check.success, {}, None)
    for check in checks(corridor(task=None, rules="G !L"), right):
        assert check.safe_success is None


def test_a_rule_given_twice_is_listed_once_and_another_with_its_text_is_not_hidden():
    lenient, strict = rw.DFA.at_most(2, "w"), rw.DFA.at_most(2, "w")
    strict.add_edge(2, 3, "L & !w")
    text = "at most 2 steps with w"
    for check in checks(corridor(rules=["G !L", "G !L", lenient, strict])):
        found = {name: float(risk) for name, risk in check.by_rule.items()}
        assert found == {"G !L": 1, text: 0, f"{text} (rule 4)": 1}


@pytest.mark.parametrize("at", range(3))
def test_rules_given_to_verify_count_as_if_the_environment_had_them(at):
    options = [{}, {"clock": True}, {"task": counting()}][at]
    whole = rw.verify(case(at, **options), Mixed(at), 0.9)
    later = rw.verify(case(at, rules=RULES[:at], **options), Mixed(at), 0.9, rules=RULES[at:])
    assert list(later.by_rule) == TEXTS
    for name, bounds in figures(later).items():
        assert_holds(bounds, float(figures(whole)[name]), 2e-6)
    assert len(later.violating_run) == len(whole.violating_run)


@pytest.mark.parametrize("shield", ["mask", "budget"])
def test_a_shielded_plan_is_judged_by_a_rule_that_it_never_saw(shield):
    env = corridor(["Swwg", "LLLL"], rules="G !L", max_risk=0.1, shield=shield)
    agent = rw.solve(env, 0.9)
    proof = rw.verify(env, agent, 0.9, rules=[rw.DFA.at_most(2, "w"), "G !w"])
    assert [float(each) for each in proof.by_rule.values()] == [0, 0, 1]
    assert (float(proof.success), float(proof.safe_success)) == (1, 0)
    with pytest.raises(rw.RulewardError, match="lava"):
        rw.verify(env, agent, 0.9, rules="G !lava")


class Twice(gymnasium.Wrapper):
    def step(self, action):
        result = self.env.step(action)
        return result if any(result[2:4]) else self.env.step(action)


def test_a_sample_counts_the_steps_that_a_wrapper_outside_skips():
    env = Twice(corridor("Sw..g", rules=[passing("w"), "G !(w & g)"], cost={"w": 3}, clock=True))
    check = rw.sampled_check(env, right, 1, 2)
    assert [float(each) for each in figures(check).values()] == [1, 0, 1, 3, 1, 0]
