"""A bound for each rule, against the worst policy for each rule, found in exact fractions."""

import ast
import pickle
import re
import warnings

import gymnasium
import numpy as np
import pytest
from product.shields.worst_case import ENDED, TASKS, VIOLATED, Scripted, exactly, parts, worst_risk

import ruleward as rw
from ruleward._envs.bind import bind
from ruleward._errors import InputError
from ruleward._product.checker import Checker
from ruleward._product.shields import joint

LABELS = {2: ["b"], 3: ["a"], 4: ["g"], 6: ["c"]}
RULES = [
    ["G !a", "G !c"],
    ["G(b -> X !a)", "G !c"],
    ["G !a", "G(c -> F[1..2] b)"],
    ["G !a", "G !c", "G(b -> X !b)"],
]
CLIFF, PUDDLE = "G !cliff", "G !puddle"


def hazardous(seed):
    """States 3 and 6 are hazards that an episode outlasts, 4 is the goal, and 5 is an end."""
    rng = np.random.default_rng(seed)
    table = {state: {} for state in range(7)}
    for state in table:
        for action in rng.permutation(3)[: rng.choice([2, 3, 3])].tolist():
            usual, other = rng.choice(6, 2, False, [0.2, 0.2, 0.2, 0, 0.2, 0.2]).tolist()
            slip = rng.choice([0, 0.1, 0.4])
            a, c = rng.choice([0, 0, 0.02, 0.1, 0.25, 1e-9], 2)
            chances = {usual: 1 - slip - a - c, other: slip, 3: a, 6: c}
            table[state][action] = [(float(p), to, 0, to == 5) for to, p in chances.items() if p]
    starts = [[1, 0, 0, 0, 0, 0, 0], [0.6, 0, 0.38, 0.01, 0, 0, 0.01]]
    return Scripted(table, starts[rng.integers(2)])


def real_graph(env):
    """Try every allowed action and outcome through the real `step`, past all violations.

    A state is the world's with all the memories, and comes with the rules that it violates.
    """
    world, objects, queue, graph, starts = env.unwrapped, parts(env), [], {}, []

    def arrive(info, over=False):
        tracker = env.own_tracker or env._tracker
        state = ENDED if over else (world.s, tracker.config)
        if not over and state not in graph:
            graph[state] = {}
            queue.append((state, [dict(vars(each)) for each in objects], env.action_masks()))
        return state, info["violated_rules"]

    for start, chance in enumerate(exactly(world.initial_state_distrib)):
        if chance:
            world.pick = start
            starts.append((chance, *arrive(env.reset(seed=0)[1])))
    for state, saved, allowed in queue:
        for action, outcomes in world.P[state[0]].items():
            reached = []
            for pick, chance in enumerate(exactly([each[0] for each in outcomes])):
                for each, attributes in zip(objects, saved, strict=True):
                    vars(each).update(attributes)
                world.pick = pick if allowed[action] else 0
                _, _, ended, _, info = env.step(action)
                assert allowed[info["shield"]["action"]]
                if not allowed[action]:
                    break
                reached.append((chance, *arrive(info, ended)))
            if reached:
                graph[state][action] = reached
    return starts, graph


def worst_for(rule, starts, graph, steps):
    def seen(outcomes):
        return [(p, VIOLATED if rule in broken else to) for p, to, broken in outcomes]

    own = {s: {a: seen(row) for a, row in rows.items()} for s, rows in graph.items()}
    return worst_risk(seen(starts), own, steps)


def bounds_named_in(refusal):
    return ast.literal_eval(re.search(r"One can promise max_risk=(\{.*\})", str(refusal))[1])


def quietly(*arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return rw.make_env(*arguments, **options)


@pytest.mark.parametrize("seed", range(10))
def test_no_policy_breaks_any_rule_more_often_than_its_bound(seed):
    rng = np.random.default_rng([seed, 2])
    rules = RULES[seed % 4]
    bounds = {rule: float(rng.choice([0, 0.03, 0.1, 0.3])) for rule in rules}
    bounds[rules[rng.integers(2)]] = 0.2
    options = {
        "label_fn": lambda state: LABELS.get(state, []),
        "propositions": ["a", "b", "c", "g"],
        "task": TASKS[rng.integers(4)],
        "rules": rules,
        "shield": ["budget", "budget", "mask"][seed % 3],
        "terminate": seed % 5 == 4,
    }
    try:
        env = quietly(hazardous(seed), max_risk=bounds, **options)
    except InputError as refusal:
        raised = bounds_named_in(refusal)
        assert all(bounds[rule] <= raised[rule] for rule in rules)
        bounds = raised
        env = quietly(hazardous(seed), max_risk=bounds, **options)
    starts, graph = real_graph(env)
    for rule in rules:
        promised = env.risk_by_rule[rule].high
        assert promised <= bounds[rule]
        # The table's probabilities, as floats, need not sum to exactly 1.
        assert worst_for(rule, starts, graph, None) <= promised * (1 + 1e-12)


def fork(**options):
    """One way risks the cliff by 0.1, the other a puddle by 0.2. After a puddle one can jump."""
    end = [(1.0, 4, 0, True)]
    table = {state: dict.fromkeys(range(3), end) for state in range(5)}
    table[0] = {
        0: [(0.9, 3, 0, False), (0.1, 1, 0, False)],
        1: [(0.8, 3, 0, False), (0.2, 2, 0, False)],
    }
    table[2] = {0: [(1.0, 1, 0, False)], 1: [(1.0, 2, 0, False)], 2: [(1.0, 3, 0, False)]}
    labels = {1: ["cliff"], 2: ["puddle"], 3: ["goal"]}
    return quietly(
        Scripted(table, [1, 0, 0, 0, 0]),
        label_fn=lambda state: labels.get(state, []),
        propositions=["cliff", "puddle", "goal"],
        task="F goal",
        rules=[CLIFF, PUDDLE],
        **options,
    )


@pytest.mark.parametrize("kind", ["budget", "mask"])
def test_the_bounds_decide_which_way_is_open(kind):
    for cliff, puddle, allowed in (0, 0.21, [0, 1, 0]), (0.11, 0, [1, 0, 0]), (0.3, 0.3, [1, 1, 0]):
        env = fork(max_risk={CLIFF: cliff, PUDDLE: puddle}, shield=kind)
        env.reset(seed=0)
        assert env.action_masks().tolist() == allowed


@pytest.mark.parametrize("kind", ["budget", "mask"])
def test_the_cliff_is_guarded_after_a_puddle(kind):
    env = fork(max_risk={CLIFF: 0, PUDDLE: 0.21}, shield=kind)
    env.unwrapped.pick = 0
    env.reset(seed=0)
    env.unwrapped.pick = 1
    assert list(env.step(1)[4]["violated_rules"]) == [PUDDLE]
    assert not env.action_masks()[0]
    if kind == "budget":  # The broken rule is guarded afresh.
        assert not env.action_masks()[1]


def test_bounds_that_can_each_be_kept_but_not_together_are_refused():
    with pytest.raises(InputError, match="No shield was found") as refusal:
        fork(max_risk={CLIFF: 0.01, PUDDLE: 0.01})
    raised = bounds_named_in(refusal.value)
    assert raised[PUDDLE] == 0.01
    assert 0.1 <= raised[CLIFF] <= 0.102
    assert fork(max_risk=raised).risk_by_rule[CLIFF] <= raised[CLIFF]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda budgets: budgets * np.array([1, 0.01])[:, None, None],
        lambda budgets: budgets[..., [*range(30), 0, 31]],
        lambda budgets: budgets - 0.01,
    ],
)
def test_the_proof_trusts_no_budget(monkeypatch, spoil):
    chosen = joint.joint_budgets
    monkeypatch.setattr(joint, "joint_budgets", lambda *given: map(spoil, chosen(*given)))
    env = fork(max_risk={CLIFF: 0.01, PUDDLE: 0.3})
    assert env.shield_table.n_levels == 1  # The mask has taken over.


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ({}, "empty dict"),
        ({CLIFF: 0}, "no bound for 'G !puddle'"),
        ({CLIFF: 0, "G !pudle": 0.3}, "not one of the rules.*Did you mean"),
        ({CLIFF: 0, PUDDLE: 0.3, "rule 1": 0}, "bounds the rule 'G !cliff' twice"),
        ({CLIFF: 0, PUDDLE: 0.3, "G (!puddle)": 0}, "bounds the rule 'G !puddle' twice"),
        ({CLIFF: 0, 1: 0.3}, "A key of max_risk"),
        ({CLIFF: 0, PUDDLE: 2}, r"max_risk\['G !puddle'\] must be between 0 and 1"),
    ],
)
def test_bad_bounds_are_refused(bounds, message):
    with pytest.raises(InputError, match=message):
        fork(max_risk=bounds)


def test_keys_are_places_or_formulas_and_a_bound_of_one_guards_nothing():
    env = fork(max_risk={"Rule 2": 1, "G(!cliff)": 0})
    assert env.risk_by_rule == {CLIFF: rw.Bounds(0, 0), PUDDLE: rw.Bounds(0, env.risk.high)}
    assert float(env.risk) == pytest.approx(0.2)


def ledge(bounds=None, **options):
    options = {"task": "F goal", "rules": [CLIFF, PUDDLE], "max_steps": 40} | options
    world = {
        "map": ["..S...", "www.ww", "....G.", "......", "CCCCCC"],
        "labels": {"C": "cliff", "w": "puddle", "G": "goal"},
        "slip": 0.1,
    }
    return quietly("grid_world", world_args=world, max_risk=bounds, **options)


BOUNDS = {CLIFF: 0, PUDDLE: 0.15}


@pytest.mark.filterwarnings("ignore:The learner saw no reward")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"clock": True, "max_steps": 16},
        {"shield": "mask"},
        {"task": {"goal": "F goal", "soon": "F[0..14] goal"}},
        {"task": "G F goal"},
        {"task": None},
        {"rules": [CLIFF, PUDDLE, *(f"G(goal -> {'X ' * n}!cliff)" for n in range(5))]},
    ],
)
def test_a_trained_and_a_random_policy_keep_each_bound(options):
    bounds = dict.fromkeys(options.get("rules", []), 0.5) | BOUNDS
    env = ledge(bounds, **options)
    agent = rw.q_learning(env, steps=5000, gamma=0.95, initial_q=1.0, seed=0)
    for policy in agent, lambda obs, rng: 1:
        found = rw.verify(env, policy, 0.95)
        for certificate in found, *found.by_task.values():
            assert all(certificate.by_rule[rule] <= bound for rule, bound in bounds.items())


def test_specs_pickles_and_vectors_keep_the_bounds():
    env = ledge(BOUNDS)
    spec = gymnasium.envs.registration.EnvSpec.from_json(env.spec.to_json())
    for copy in gymnasium.make(spec), pickle.loads(pickle.dumps(env)):
        assert copy.get_wrapper_attr("risk_by_rule") == env.risk_by_rule
    vector = rw.make_vec(env, 200)
    vector.reset(seed=0)
    rng = np.random.default_rng(0)
    seen = np.concatenate([vector.step(rng.choice([1, 1, 2], 200))[0] for _ in range(40)])
    cliff, puddle = (seen[:, -3:-1] != env.reset(seed=0)[0][-3:-1]).any(axis=0)
    assert puddle
    assert not cliff


def test_a_saved_shield_and_a_saved_agent_keep_each_bound(tmp_path):
    env = ledge(BOUNDS)
    agent = rw.learn(env, steps=20_000, gamma=0.95, seed=0)
    agent.save(tmp_path / "agent.npz")
    env.standalone().save(tmp_path / "shield.npz")
    shield = rw.load_shield(tmp_path / "shield.npz")
    wrapped = shield.wrap(ledge().unwrapped)
    for policy in rw.load_agent(tmp_path / "agent.npz"), lambda obs, rng: 1:
        here, there = (rw.verify(each, policy, 0.95).by_rule for each in (env, wrapped))
        assert there[CLIFF] == 0
        assert there[PUDDLE] <= 0.15
        assert float(there[PUDDLE]) == pytest.approx(float(here[PUDDLE]))


def test_the_task_is_left_open_where_the_least_bound_alone_bars_it():
    # The cliff need never be risked, so the optimum within one bound of 0.15 is within both.
    optimum = rw.max_success(ledge(), max_risk=0.15)
    assert rw.max_success(ledge(BOUNDS), safe=True) >= 0.9 * optimum.high
    assert rw.max_success(ledge(0), safe=True) == 0


def worst_by_rule(env):
    """Return each rule's risk under the worst policy and the worst nature."""
    problem = bind(env).problem
    rules = problem.spec.rules_by_text
    return {name: Checker(problem).probability(rule).high for name, rule in rules.items()}


@pytest.mark.parametrize("kind", ["mask", "budget"])
def test_in_a_set_of_worlds_each_rule_meets_its_own_worst(kind):
    # In the middle of its interval, action 1 would be within its bound.
    acts = {
        0: [(1.0, 3, 0, True)],
        1: [((0.02, 0.3), 1, 0, True), ((0.7, 0.98), 3, 1, True)],
        2: [((0.01, 0.05), 2, 0, True), ((0.95, 0.99), 3, 1, True)],
    }
    ends = {state: {a: [(1.0, state, 0, True)] for a in acts} for state in (1, 2, 3)}
    model = rw.Model.from_outcomes({0: acts, **ends}, labels={"a": [1], "c": [2]})
    bounds = {"G !a": 0.2, "G !c": 0.1}
    env = rw.make_env(model, rules=list(bounds), max_steps=3, max_risk=bounds, shield=kind)
    env.reset(seed=0)
    assert env.action_masks().tolist() == [True, False, True]
    assert env.risk_by_rule["G !c"].high == pytest.approx(0.05)


@pytest.mark.parametrize("kind", ["mask", "budget"])
def test_what_logs_never_showed_counts_against_every_rule(kind):
    walk = [(0, 0, 0.0, 1, False), (1, 0, 1.0, 2, True)]
    spaces = gymnasium.spaces.Discrete(5), gymnasium.spaces.Discrete(2)
    model = rw.Model.from_episodes([walk] * 500, *spaces, labels={"a": [3], "c": [4]})
    bounds = {"G !a": 0.2, "G !c": 0.1}
    env = rw.make_env(model, rules=list(bounds), max_steps=2, max_risk=bounds, shield=kind)
    env.reset(seed=0)
    assert env.action_masks().tolist() == [True, False]
    for name, worst in worst_by_rule(env).items():
        assert 0 < worst <= env.risk_by_rule[name].high + 1e-9 <= bounds[name] + 1e-9
    with pytest.raises(InputError, match="One can promise"):
        rw.make_env(model, rules=list(bounds), max_steps=2, max_risk={"G !a": 0, "G !c": 0.1})


@pytest.mark.parametrize(
    "call",
    [
        lambda: rw.solve(ledge(clock=True), 0.9, max_risk=BOUNDS),
        lambda: rw.max_success(ledge(), max_risk=BOUNDS),
        lambda: rw.lagrangian(ledge(), 10, max_risk=BOUNDS),
        lambda: ledge(BOUNDS, shield="lookahead"),
    ],
)
def test_what_takes_one_bound_says_so(call):
    with pytest.raises(InputError, match="not a bound for each rule"):
        call()
