"""The probabilities of never-ending tasks on random MDPs, against Storm's own LTL checker."""

import random
import warnings

import pytest
import stormpy
from lassos import random_formula, text

import ruleward as rw

NAMES = "abc"


def random_world(rng):
    """Return a table with traps and endings, so that many answers are neither 0 nor 1."""
    size, table = rng.randrange(3, 8), []
    for state in range(size):
        table.append([])
        for _ in range(rng.choice([1, 1, 2, 3])):
            lowest = max(0, state - rng.choice([0, 0, 1, size]))
            targets = rng.sample(range(lowest, size), min(rng.randrange(1, 4), size - lowest))
            weights = [rng.randrange(1, 5) for _ in targets]
            pairs = zip(weights, targets, strict=True)
            table[-1].append([(w / sum(weights), to, 0, rng.random() < 0.1) for w, to in pairs])
    return table, {name: [s for s in range(size) if rng.random() < 0.5] or [0] for name in NAMES}


def storm_model(table, labels, folder):
    """State ``size + s`` is state s once the world has ended, and loops for ever."""
    size, lines = len(table), []
    states = table + [[[(1.0, state, 0, True)]] for state in range(size)]
    for state, actions in enumerate(states):
        names = [name for name in labels if state % size in labels[name]]
        lines.append(" ".join([f"state {state}", *names, *["init"] * (state == 0)]))
        for action, outcomes in enumerate(actions):
            ordered = sorted((to + size * end, p) for p, to, _, end in outcomes)
            lines += [f"\taction {action}", *(f"\t\t{to} : {p!r}" for to, p in ordered)]
    head = f"@type: MDP\n@parameters\n\n@reward_models\n\n@nr_states\n{2 * size}\n@nr_choices"
    (path := folder / "model.drn").write_text(
        "\n".join([head, str(sum(map(len, states))), "@model", *lines, ""])
    )
    return stormpy.build_model_from_drn(str(path))


def prism(formula):
    if isinstance(formula, str):
        return f'"{formula}"'
    op, a, b = formula[0], prism(formula[1]), formula[2:] and formula[2]
    if op in "FG" and b:
        parts = ["(X " * steps + a + ")" * steps for steps in range(b[0], b[1] + 1)]
        return "(" + (" | " if op == "F" else " & ").join(parts) + ")"
    if not b:
        return f"({op} {a})"
    b = prism(b)
    return {
        "->": f"((!{a}) | {b})",
        "<->": f"(({a} & {b}) | ((!{a}) & (!{b})))",
        "W": f"(({a} U {b}) | (G {a}))",
        "R": f"(!((!{a}) U (!{b})))",
    }.get(op, f"({a} {op} {b})")


def storm_best(model, formula):
    # Storm takes only a formula with a temporal operator.
    (query,) = stormpy.parse_properties(f'Pmax=? [ {prism(formula)} & (G ("a" | !"a")) ]')
    settings = stormpy.Environment()
    settings.solver().force_soundness = True
    return float(stormpy.model_checking(model, query, environment=settings).get_value(0))


def with_fairness(rng, formula):
    """Random formulas seldom need steering, so half of them get a persistence."""
    lasting = "F", ("G", random_formula(rng, rng.randrange(1, 4)))
    return (rng.choice(["&", "|", "U"]), formula, lasting) if rng.random() < 0.5 else formula


@pytest.mark.parametrize("seed", range(10))
def test_the_best_acceptance_is_the_best_probability_of_the_formula(seed, tmp_path):
    rng, between, steered = random.Random(seed), 0, 0
    for _ in range(100):
        table, labels = random_world(rng)
        formula = with_fairness(rng, random_formula(rng, rng.randrange(2, 8)))
        task = rw.Buchi.from_formula(text(formula))
        env = rw.make_env(rw.Model.from_outcomes(table, 0, labels=labels), task=task, max_steps=3)
        expected = storm_best(storm_model(table, labels, tmp_path), formula)
        assert float(rw.max_success(env)) == pytest.approx(expected, abs=1e-5), text(formula)
        between, steered = between + (0.01 < expected < 0.99), steered + (not task.deterministic)
    assert min(between, steered) >= 8


@pytest.mark.parametrize("seed", range(2))
def test_plans_rules_and_shields_agree_too(seed, tmp_path):
    rng = random.Random(100 + seed)
    rule = "G", ("->", "c", ("X", ("!", "c")))
    for _ in range(40):
        table, labels = random_world(rng)
        formula = with_fairness(rng, random_formula(rng, rng.randrange(2, 6)))
        world, model = (
            rw.Model.from_outcomes(table, 0, labels=labels),
            storm_model(table, labels, tmp_path),
        )
        given = {"task": rw.Buchi.from_formula(text(formula)), "rules": text(rule), "max_steps": 2}
        env = rw.make_env(world, **given)
        found = rw.verify(env, plan := rw.solve(env, 0.5), 0.5)
        best, safest = storm_best(model, formula), 1 - storm_best(model, rule)
        for figure in plan.value, found.value, found.success, found.optimum:
            assert float(figure) == pytest.approx(best, abs=1e-5), text(formula)
        safely = storm_best(model, ("&", formula, rule))
        assert float(rw.max_success(env, safe=True)) == pytest.approx(safely, abs=1e-5)
        assert float(rw.max_success(env, max_risk=1)) == pytest.approx(safely, abs=1e-5)
        assert float(rw.min_violation(env)) == pytest.approx(safest, abs=1e-5)
        bound = min(1.0, safest + 0.05)
        for kind in "mask", "budget":
            with warnings.catch_warnings(action="ignore"):
                shielded = rw.make_env(world, **given, max_risk=bound, shield=kind)
            assert rw.verify(shielded, rw.solve(shielded, 0.5), 0.5).violation <= bound
            assert rw.max_success(shielded, safe=True).low <= safely + 1e-5
