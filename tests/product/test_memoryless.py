"""Figures found on the world's own arrays agree with those of the product."""

import random

import pytest

import ruleward as rw
from ruleward import _threads
from ruleward._product import counter_ranges
from ruleward._solvers import reachability


def random_model(rng, pay=lambda: 0, start=0):
    size = 12

    def outcomes():
        return [(p, rng.randrange(size), pay(), rng.random() < 0.1) for p in (0.5, 0.25, 0.25)]

    table = [[outcomes() for _ in range(rng.randrange(1, 3))] for _ in range(size)]
    labels = {name: rng.sample(range(size), 2) for name in ("a", "b")}
    return rw.Model.from_outcomes(table, start, labels=labels)


def safe_success(env):
    return rw.max_success(env, safe=True)


@pytest.mark.parametrize("given_up", [False, True])
@pytest.mark.parametrize(
    ("ask", "spec", "memoryless"),
    [
        (rw.max_success, {"task": "F a"}, True),
        (rw.max_success, {"task": "!b U a"}, True),
        (safe_success, {"task": "F a", "rules": "G !b"}, True),
        (rw.min_violation, {"task": "F a", "rules": "G !b"}, True),
        (rw.min_violation, {"rules": ["G !a", "G !b"]}, True),
        (rw.max_success, {"task": "F (a & X F b)"}, False),
        (rw.max_success, {"task": "F a", "max_steps": 3}, False),
    ],
)
def test_it_agrees_with_the_product(ask, spec, memoryless, given_up, monkeypatch):
    rng = random.Random(0)
    models = [random_model(rng) for _ in range(8)]
    expected = [ask(rw.make_env(model, **spec)) for model in models]
    assert any(0 < float(each) < 1 for each in expected)
    built = []
    build = counter_ranges.build_product
    monkeypatch.setattr(counter_ranges, "build_product", lambda *x: built.append(1) or build(*x))
    monkeypatch.setattr(reachability, "_MANY", 0)
    if given_up:
        monkeypatch.setattr(reachability, "interval_iteration", lambda *_, **__: None)
    for model, truth in zip(models, expected, strict=True):
        assert float(ask(rw.make_env(model, **spec))) == pytest.approx(float(truth), abs=1e-6)
    assert (len(built) < len(models)) == memoryless


@pytest.mark.parametrize("gamma", [0.9, 1.0])
@pytest.mark.parametrize(
    ("spec", "memoryless"),
    [
        ({"max_steps": 9}, True),
        ({"task": "!b U a"}, True),
        ({"task": "F a", "rules": "G !b", "terminate": True}, True),
        ({"task": "F (a & X F b)"}, False),
        ({"task": "F a", "max_steps": 3, "clock": True}, False),
    ],
)
def test_a_plan_is_that_of_the_product(spec, memoryless, gamma, monkeypatch):
    rng = random.Random(1)
    models = [random_model(rng, lambda: -rng.random(), {3: 0.25, 7: 0.75}) for _ in range(6)]
    envs = [rw.make_env(model, **spec) for model in models]
    expected = [rw.solve(env, gamma) for env in envs]
    built = []
    build = counter_ranges.build_product
    monkeypatch.setattr(counter_ranges, "build_product", lambda *x: built.append(1) or build(*x))
    monkeypatch.setattr(reachability, "_MANY", 0)
    monkeypatch.setattr(_threads, "_SPAN", 5)
    plans = [rw.solve(env, gamma) for env in envs]
    assert (len(built) < len(models)) == memoryless
    for env, plan, truth in zip(envs, plans, expected, strict=True):
        assert float(plan.value) == pytest.approx(float(truth.value), abs=2e-6)
        earned = rw.verify(env, plan, gamma).value
        assert float(earned) == pytest.approx(float(truth.value), abs=2e-6)
