"""Rules with tasks and shields: rewards, refusals, Gymnasium's checks, and both learning paths."""

import pickle

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import SyncVectorEnv
from specimens import stepped

import ruleward as rw

BOMB = "colour_bomb_grid_world"
RULES = ["G !bomb", "G(green -> X !green)"]
LAYERS = {
    "task": {"task": "F(green & F yellow)"},
    "rule": {"rules": RULES[0], "penalty": 0.5},
    "all but shield": {"task": "F(green & F yellow)", "rules": RULES, "terminate": True},
    "shield": {"rules": RULES[0], "max_risk": 0.05, "shield": "mask"},
    "all": {"task": "F(green & F yellow)", "rules": RULES, "penalty": 1, "max_risk": 0.2},
}


def test_each_violating_step_is_penalised_and_names_its_rules():
    env = rw.make_env(rw.GridWorld("Sabg"), task="F g", rules=["G !b", "G !a"], penalty=0.25)
    assert env.reset(seed=0)[0].tolist() == [0, 0, 0, 0]
    _, rewards, ended, _, infos = zip(*(env.step(1) for _ in range(3)), strict=True)
    assert (rewards, ended) == ((-0.25, -0.25, 0.75), (False, False, True))
    assert [info["violated_rules"] for info in infos[:2]] == [("G !a",), ("G !b", "G !a")]


def test_terminate_ends_the_episode_without_success():
    env = rw.make_env(rw.GridWorld("Sag"), task="F g", rules="G !a", terminate=True)
    env.reset(seed=0)
    _, _, ended, _, info = env.step(1)
    assert (ended, info["is_success"], rw.max_success(env).high) == (True, False, 0)


def test_rules_read_the_start_and_tasks_do_not():
    world, options = rw.GridWorld("S."), {"task": "F a", "rules": "G !a"}
    env = rw.make_env(world, label_fn=lambda cell: set() if cell else {"a"}, **options)
    assert env.reset(seed=0)[1]["violated_rules"] == ("G !a",)
    assert env.step(1)[1:3] == (0, False)
    assert rw.min_violation(env).low == pytest.approx(1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rules": ["G !bmob"]}, "Did you mean 'bomb'"),
        ({"rules": [rw.DFA.from_formula("G !bomb")]}, "violations_of"),
        ({"task": rw.DFA.violations_of("G !bomb")}, "rules="),
        ({"max_risk": 0.1}, "rules"),
        ({"penalty": 1.0}, "rules"),
        ({"constraint": "ltl_safety"}, "rule"),
        ({"rules": "G !bomb", "penalty": -1}, "penalty"),
        ({"rules": "G !bomb", "max_risk": 5}, "max_risk"),
        ({"rules": "G !bomb", "max_risk": 0}, "least that one can promise"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(rw.RulewardError, match=message):
        rw.make_env(BOMB, max_steps=30, **options)


@pytest.mark.parametrize(
    ("rule", "message"),
    [("X !a", "G"), ("G(a | !a)", "violate"), (rw.DFA([0, 1], 0, [1]), "violate")],
)
def test_a_rule_that_watches_nothing_after_the_start_gets_a_warning(rule, message):
    with pytest.warns(UserWarning, match=message):
        rw.make_env(rw.GridWorld("Sab"), rules=rule)


def test_a_task_round_a_monitor_is_refused():
    with pytest.raises(rw.RulewardError, match="order"):
        rw.CrossProduct(rw.make_env(BOMB, rules="G !bomb"), "F pink")


def test_a_monitor_keeps_the_dfa_as_it_was():
    dfa = rw.DFA([0, 1], 0, [1])
    dfa.add_edge(0, 1, "b")
    env = rw.SafetyMonitor(rw.GridWorld("Sab"), dfa)
    dfa.add_edge(0, 1, "a")
    env.reset(seed=0)
    assert [env.step(1)[4]["automaton_state"] for _ in range(2)] == [0, 1]


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
@pytest.mark.parametrize("obs_type", ["flat", "box", "discrete", "dict"])
@pytest.mark.parametrize("layers", LAYERS)
def test_every_wrapper_passes_gymnasiums_checks_and_can_be_rebuilt(layers, obs_type):
    env = rw.make_env(BOMB, None, 30, obs_type=obs_type, **LAYERS[layers])
    check_env(env, skip_render_check=True)
    runs = []
    for each in (env, env.spec.make(), pickle.loads(pickle.dumps(env))):
        each.reset(seed=1)
        runs.append(str([each.step(1)[:4] for _ in range(4)]))
    assert len(set(runs)) == 1


def test_vector_environments_batch_the_reports():
    envs = SyncVectorEnv([lambda: rw.make_env(BOMB, None, 30, **LAYERS["all"])] * 2)
    envs.reset(seed=0)
    for _ in range(40):
        info = envs.step(np.array([1, 4]))[4]
        assert info["constraint"]["step"]["cost"].dtype == np.float64
        assert info["shield"]["_replaced"].all()


@pytest.mark.parametrize("layers", LAYERS)
@pytest.mark.parametrize("learner", ["q_learning", "sarsa", "expected_sarsa", "counterfactual"])
def test_compiled_and_stepping_learners_agree(layers, learner):
    options = {"steps": 2_000, "epsilon": 0.5, "initial_q": 0.3, "seed": 0}
    if learner == "counterfactual":
        learner, options["counterfactual"] = "q_learning", "task" in LAYERS[layers]
    env = rw.make_env(BOMB, None, 30, obs_type="discrete", **LAYERS[layers])
    fast, slow = (getattr(rw, learner)(each, **options) for each in (env, stepped(env)))
    assert (fast.compiled, slow.compiled) == (True, False)
    np.testing.assert_array_equal(fast.rewards, slow.rewards)
    np.testing.assert_allclose(fast.q_table, slow.q_table, rtol=0, atol=1e-12)


@pytest.mark.parametrize("wrap", [lambda env: env, stepped], ids=["compiled", "stepping"])
def test_a_shielded_learner_never_breaks_the_rule_and_finds_the_way_round(wrap):
    world = rw.GridWorld(["SLg", "..."])
    env = rw.make_env(world, None, 20, task="F g", rules="G !L", penalty=5, max_risk=0)
    agent = rw.q_learning(wrap(env), steps=3_000, alpha=1, epsilon=0.5, initial_q=1, seed=0)
    certificate = rw.verify(env, agent, 0.9)
    assert min(agent.rewards) >= 0
    assert (float(certificate.value), float(certificate.optimum)) == pytest.approx([0.9**3] * 2)
    assert (certificate.violation.high, certificate.violating_run) == (0, None)
