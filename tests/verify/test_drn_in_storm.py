"""Storm answers the properties that open an export with the figures of the certificate."""

import re

import numpy as np
import pytest
import stormpy

import ruleward as rw

FORMULAS = ["G F a", "F G a", "G F a & G F b", "F G !b & G F a", "G (a -> F b) & F G !c"]


def random_world(seed, starts=1):
    """Outcomes seldom lead back, and some end the episode, so chances lie between 0 and 1."""
    rng = np.random.default_rng(seed)

    def outcomes(state):
        lowest = max(0, state - rng.integers(2))
        shares = rng.dirichlet([3, 3])
        return [(p, rng.integers(lowest, 7), rng.normal(), rng.random() < 0.15) for p in shares]

    table = [[outcomes(state), outcomes(state)] for state in range(7)]
    labels = {name: rng.choice(7, size, replace=False) for name, size in (("a", 4), ("b", 3))}
    start = dict.fromkeys(range(starts), 1 / starts)
    return rw.Model.from_outcomes(table, start, labels=labels | {"c": [3]})


class Storm:
    def __init__(self, path, env, policy=None):
        rw.export_drn(env, path, policy)
        self.model = stormpy.build_model_from_drn(str(path))
        self.properties = dict(re.findall(r"^// (\w+).*?: (.*)", path.read_text(), re.MULTILINE))

    def answer(self, question):
        text = self.properties.get(question, question).replace("GAMMA", "0.9")
        settings = stormpy.Environment()
        settings.solver().force_soundness = "discount" not in text
        (query,) = stormpy.parse_properties(text)
        found = stormpy.model_checking(self.model, query, environment=settings)
        return pytest.approx(float(found.get_value(self.model.initial_states[0])), abs=1e-5)


def random_policy(env):
    return np.random.default_rng(0).dirichlet([1] * env.action_space.n, env.observation_space.n)


@pytest.mark.parametrize("formula", FORMULAS)
def test_a_never_ending_task(formula, tmp_path):
    path = tmp_path / "model.drn"
    task = rw.Buchi.from_formula(formula)
    between = 0
    for seed in range(8):
        world = random_world(seed, starts=1 + seed % 2)
        options = {"obs_type": "discrete", "terminate": seed % 3 == 0, "max_steps": 2}
        env = rw.make_env(world, task=task, rules="G !c", **options)
        choosing = Storm(path, env)
        assert float(rw.max_success(env)) == choosing.answer("success")
        assert float(rw.min_violation(env)) == choosing.answer("violation")
        for policy in random_policy(env), rw.solve(env, 0.9):
            proof = rw.verify(env, policy, 0.9)
            chain = Storm(path, env, policy)
            assert float(proof.success) == chain.answer("success")
            assert float(proof.violation) == chain.answer("violation")
            safely = 'P=? [(G F "accepting") & (G !"violation")]'
            assert float(proof.safe_success) == chain.answer(safely)
            between += 0.01 < proof.success < 0.99
    assert between >= 4


def test_an_export_of_a_never_ending_task_loads_with_its_acceptance(tmp_path):
    env = rw.make_env(rw.GridWorld("Sa."), task="G F a", max_steps=3)
    rw.export_drn(env, tmp_path / "model.drn")
    again = rw.make_env(rw.Model.load(tmp_path / "model.drn"), task="G F accepting", max_steps=3)
    assert rw.max_success(again) == 1


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "cost", [{"a": 1, "b & !a": 0.25}, lambda obs, action, after: action + obs]
)
def test_a_cost(cost, seed, tmp_path):
    path = tmp_path / "model.drn"
    world = random_world(seed, starts=1 + seed % 2)
    env = rw.make_env(world, task="F c", cost=cost, max_steps=6, obs_type="discrete")
    policy = random_policy(env)
    proof = rw.verify(env, policy, 0.9)
    chain = Storm(path, env, policy)
    assert proof.cost > 0
    assert float(proof.cost) == chain.answer("cost")
    assert float(proof.value) * 0.9 ** (seed % 2) == chain.answer("value")
    least = rw.frontier(env, 0.9, against="cost").points[0][0]
    assert least == Storm(path, env).answer("cost")
    assert rw.Model.load(path, reward="cost").n_states == chain.model.nr_states
