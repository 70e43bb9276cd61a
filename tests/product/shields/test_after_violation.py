"""After a violation a shield still guards every rule, and the broken one afresh."""

from collections import defaultdict

import gymnasium
import numpy as np
import pytest
from product.shields.worst_case import ENDED, VIOLATED, Scripted, exactly, parts, random_world

import ruleward as rw
from ruleward._errors import InputError

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*the shield "),
    pytest.mark.usefixtures("short_replays"),
]
KINDS = ["mask", "budget"]
LABELS = {2: {"b"}, 3: {"a"}, 4: {"g"}}


# Monitors written by hand. Each takes its state and a step's labels, and gives None if violated.
def never_a(state, labels):
    return None if "a" in labels else 0


def not_twice(state, labels):
    return None if state and "a" in labels else int("a" in labels)


def no_a_after_b(state, labels):
    seen = state or "b" in labels
    return None if seen and "a" in labels else int(seen)


def b_soon_after_a(waited, labels):
    if waited and "b" not in labels:
        return None if waited == 2 else 2
    return int("a" in labels)


RULES = [
    {"G !a": never_a},
    {"G(a -> X !a)": not_twice},
    {"G(a -> F[1..2] b)": b_soon_after_a},
    {"G(b -> G !a)": no_a_after_b, "G(a -> X !a)": not_twice},
]


def walk(env, monitors):
    """Take every allowed action with every outcome, through real steps, with our own monitors.

    Returns each state's outcomes for each allowed action, and the states that a violation leads to.
    """
    world, objects, queue, graph, entries = env.unwrapped, parts(env), [], {}, set()

    def arrive(obs, info, states, ended):
        labels = info["labels"]
        after = [read(state, labels) for read, state in zip(monitors, states, strict=True)]
        violated = None in after
        after = [(f(0, labels) or 0) if s is None else s for f, s in zip(monitors, after)]  # noqa: B905
        node = tuple(obs.tolist()), tuple(after)
        if not ended and node not in graph:
            graph[node] = {}
            queue.append((node, [dict(vars(each)) for each in objects], env.action_masks()))
        if violated and not ended:
            entries.add(node)
        return VIOLATED if violated else ENDED if ended else node

    for start in np.flatnonzero(world.initial_state_distrib):
        world.pick = start
        arrive(*env.reset(seed=0), [0] * len(monitors), ended=False)
    for node, saved, allowed in queue:
        for action in np.flatnonzero(allowed).tolist():
            graph[node][action] = []
            outcomes = world.P[node[0][0]][action]
            for pick, chance in enumerate(exactly([each[0] for each in outcomes])):
                for each, attributes in zip(objects, saved, strict=True):
                    vars(each).update(attributes)
                world.pick = pick
                obs, _, ended, _, info = env.step(action)
                graph[node][action].append((chance, arrive(obs, info, node[1], ended)))
    return graph, entries


def worst_risks(graph, steps):
    """Return the largest risk from each state, by backward induction."""
    number = {node: at for at, node in enumerate([*graph, ENDED, VIOLATED])}
    chance = np.zeros((len(graph), 3, 3))
    successor = np.zeros(chance.shape, int)
    for node, rows in graph.items():
        for action, row in rows.items():
            for at, (p, to) in enumerate(row):
                chance[number[node], action, at] = p
                successor[number[node], action, at] = number[to]
    risk = np.append(np.zeros(len(graph) + 1), 1.0)
    for _ in range(steps):
        risk[:-2] = (chance * risk[successor]).sum(axis=2).max(axis=1)
    return dict(zip(number, risk, strict=True))


def least_risks(table, monitors, task, steps):
    """Return the least risk from each state of the world and the monitors, with no shield."""
    risk = defaultdict(float)
    combinations = [tuple(each) for each in np.ndindex(*[3] * len(monitors))]

    def after(outcome, states):
        labels = LABELS.get(outcome[1], set())
        moved = tuple(read(state, labels) for read, state in zip(monitors, states, strict=True))
        over = outcome[3] or (task and "g" in labels)
        return 1 if None in moved else 0 if over else risk[outcome[1], moved]

    for _ in range(steps):
        risk.update(
            {
                (s, c): min(sum(o[0] * after(o, c) for o in row) for row in table[s].values())
                for s in table
                for c in combinations
            }
        )
    return risk


@pytest.mark.parametrize("kind", KINDS)
def test_from_each_violation_the_bound_holds_again_where_it_can(kind):
    judged = risky = 0
    for seed in range(16):
        world, rules = random_world(seed, rare=(0, 0)), RULES[seed % 4]
        task, bound = "F g" if seed % 3 else None, [0.15, 0.4][seed // 4 % 2]
        options = {"task": task, "rules": list(rules), "max_risk": bound, "shield": kind}
        try:
            env = rw.make_env(
                world, label_fn=lambda s: LABELS.get(s, []), propositions=["a", "b", "g"], **options
            )
        except InputError:
            continue
        monitors = list(rules.values())
        graph, entries = walk(env, monitors)
        least = least_risks(world.P, monitors, task, 400)
        worsts = worst_risks(graph, 2000)
        for entry in entries:
            worst = worsts[entry]
            if least[entry[0][0], entry[1]] < 0.99 * bound:
                assert worst <= bound * (1 + 1e-9), seed
                judged += 1
                risky += worst > least[entry[0][0], entry[1]] + 1e-3
    assert judged >= 5
    assert risky, "The shield never allowed more than the safest actions."


MARSH = {
    "label_fn": lambda s: {1: {"puddle"}, 3: {"lava"}, 5: {"goal"}, 6: {"dry"}}.get(s, ()),
    "propositions": ["puddle", "lava", "goal", "dry", *(f"x{n}" for n in range(8))],
    "max_steps": 12,
    "max_risk": 0.11,
}


def marsh(rules, **options):
    """State 1 is a puddle that one episode in ten meets. From 2 on, action 1 is a shortcut.

    It leads back to 2, or with a chance of 8% into the lava. Action 2 jumps into the lava.
    """
    go = {to: [(1.0, to, 0.0, to == 5)] for to in range(7)}
    onward = {0: go[5], 1: [(0.92, 2, 1.0, False), (0.08, 3, 0.0, False)], 2: go[3]}
    table = {
        0: {a: [(0.9, 5, 0.0, True), (0.1, 1, 0.0, False)] for a in range(3)},
        1: {0: go[2], 1: go[1], 2: go[3]},
        2: onward,
        3: {0: go[4], 1: go[3], 2: go[3]},
        4: {0: go[6], 1: go[4], 2: go[3]},
        5: dict.fromkeys(range(3), go[5]),
        6: {0: go[5], 1: go[6], 2: go[1]},
    }
    return rw.make_env(Scripted(table, [1, 0, 0, 0, 0, 0, 0]), rules=rules, **MARSH, **options)


def into_the_puddle(env):
    env.unwrapped.pick = 0
    env.reset(seed=0)
    env.unwrapped.pick = 1
    assert env.step(0)[4]["violated_rules"]
    env.unwrapped.pick = 0


BOTH = ["G !puddle", "G !lava"]
RECOVERS = rw.DFA([0, 1], 0, [1])
RECOVERS.add_edge(0, 1, "puddle")
RECOVERS.add_edge(1, 0, "!puddle")
SETTINGS = {
    "plain": {"rules": BOTH, "task": "F goal"},
    "penalty and clock": {"rules": BOTH, "penalty": 1, "clock": True},
    "several tasks": {"rules": BOTH, "task": ["F goal", "F dry"]},
    "never-ending": {"rules": BOTH, "task": rw.Buchi.from_formula("G F goal")},
    "many rules": {"rules": [*BOTH, *(f"G !x{n}" for n in range(7))], "task": "F goal"},
    "deadline": {"rules": [*BOTH, "G(lava -> F[1..2] dry)"], "task": "F goal"},
    "recovering": {"rules": [RECOVERS, "G !lava"], "task": "F goal"},
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("name", SETTINGS)
def test_every_way_of_stepping_guards_the_rules_after_a_violation(name, kind):
    env = marsh(**SETTINGS[name], shield=kind)
    assert rw.verify(env, lambda obs, rng: 2, 0.9).by_rule["G !lava"].high == 0
    agent = rw.q_learning(env, steps=300, seed=0)
    assert agent.violations
    assert rw.verify(env, agent, 0.9).by_rule["G !lava"] <= 0.011
    vector = rw.make_vec(env.unwrapped, 200, **MARSH, **SETTINGS[name], shield=kind)
    assert vector.compiled
    vector.reset(seed=0)
    met = {int(s) for _ in range(8) for s in vector.step(np.full(200, 2))[0][:, 0]}
    assert 1 in met
    assert 3 not in met
    into_the_puddle(env)
    assert env.action_masks()[:3].tolist() == [True, False, False]
    assert env.step(1)[4]["shield"] == {"replaced": True, "action": 0}
    assert not env.action_masks()[2]


@pytest.mark.parametrize("kind", KINDS)
def test_compiled_and_stepping_learners_agree_where_the_shield_hides_its_memory(kind):
    world = rw.GridWorld(["S.a.", ".a.g", "..b."], slip=0.3)
    rules = ["G(a -> F[1..2] b)", "G(a -> X !a)"]
    env = rw.make_env(world, max_steps=30, task="F g", rules=rules, max_risk=0.6, shield=kind)
    options = {"steps": 3000, "epsilon": 0.5, "seed": 0, "counterfactual": True}
    fast = rw.q_learning(env, **options)
    slow = rw.q_learning(gymnasium.wrappers.RecordEpisodeStatistics(env), **options)
    assert (fast.compiled, slow.compiled) == (True, False)
    assert fast.violations == slow.violations > 0
    np.testing.assert_array_equal(fast.lengths, slow.lengths)
    for learner in [rw.learn, rw.hierarchical] if kind == "mask" else [rw.learn]:
        assert rw.verify(env, learner(env, steps=20_000, seed=0), 0.9).success >= 0.5


def test_a_budget_is_refilled_by_a_violation_and_then_runs_out():
    def crossing(to):
        safe = [(1.0, to, 0.0, to == 4)]
        return {0: safe, 1: [(0.92, to, 1.0, to == 4), (0.08, 3, 0.0, True)], 2: safe}

    start = {a: [(0.9, 4, 0.0, True), (0.1, 1, 0.0, False)] for a in range(3)}
    table = {0: start, 1: crossing(2), 2: crossing(4), 3: crossing(4), 4: crossing(4)}
    env = rw.make_env(Scripted(table, [1, 0, 0, 0, 0]), rules=BOTH, **MARSH, shield="budget")
    for asked, taken in ((1, 1), [1, 0]), ((0, 1), [0, 1]):  # Either shortcut, but not both.
        into_the_puddle(env)
        assert [env.step(action)[4]["shield"]["action"] for action in asked] == taken


@pytest.mark.parametrize("kind", KINDS)
def test_a_deadline_is_followed_afresh_and_the_observation_does_not_change(kind):
    table = {
        0: {a: [(0.9, 3, 0.0, True), (0.1, 4, 0.0, False)] for a in range(3)},
        **{
            s: {a: [(1.0, to, float(to == 1), False)] for a, to in enumerate((1, 2, 5))}
            for s in (1, 2, 4, 5)
        },
        3: {a: [(1.0, 3, 0.0, True)] for a in range(3)},
    }
    labels = {1: {"ask"}, 2: {"answer"}, 4: {"bad"}}
    options = {"label_fn": lambda s: labels.get(s, ()), "max_steps": 9}
    options["rules"] = "G !bad & G(ask -> F[1..2] answer)"
    world = Scripted(table, [1, 0, 0, 0, 0, 0])
    plain = rw.make_env(world, **options)
    env = rw.make_env(world, **options, max_risk=0.11, shield=kind)
    assert env.observation_space.high[:2].tolist() == plain.observation_space.high.tolist()
    assert len(env.observation_space.high) == 2 + (kind == "budget")
    plan = rw.solve(env, 0.9)
    earned = rw.verify(env, plan, 0.9).value
    assert plan.value.low <= earned.high
    into_the_puddle(env)
    taken = [env.step(action)[4]["shield"]["action"] for action in (2, 2, 0, 2, 2, 2, 2)]
    assert taken == [2, 2, 0, 2, 1, 2, 2]


@pytest.mark.parametrize("kind", KINDS)
def test_where_the_bound_cannot_be_kept_only_the_least_risky_action_is_allowed(kind):
    def risking(chance):
        return [(1 - chance, 2, 0.0, True), (chance, 3, 0.0, True)]

    table = {s: {0: risking(0.6), 1: risking(0.5), 2: risking(0.9)} for s in (1, 2, 3)}
    table[0] = {a: [(0.9, 2, 0.0, True), (0.1, 1, 0.0, False)] for a in range(3)}
    labels = {1: {"puddle"}, 3: {"lava"}}
    world = Scripted(dict(sorted(table.items())), [1, 0, 0, 0])
    env = rw.make_env(
        world, label_fn=lambda s: labels.get(s, ()), rules=BOTH, max_risk=0.11, shield=kind
    )
    into_the_puddle(env)
    assert env.action_masks().tolist() == [False, True, False]
