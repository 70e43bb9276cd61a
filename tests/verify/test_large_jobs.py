"""The short cuts that large jobs take give the figures of the plain way, for less work."""

import numpy as np
import pytest

import ruleward as rw
from ruleward._envs.bind import bind
from ruleward._product.checker import Checker
from ruleward._product.constrained import against_risk
from ruleward._product.targets import Total
from ruleward._solvers import discounted, horizon, priced
from ruleward._solvers.bounds import Precision
from ruleward._verify import exact, frontier
from ruleward._verify.policies import PolicyTable

TASKS = {"ab": "F(a & F b)", "ba": "F(b & F a)", "a": "F a"}


def lava(width, **options):
    cells = np.where(np.random.default_rng(0).random((width, width)) < 0.08, "L", ".")
    cells[:2, :2] = "."
    cells[0, 0], cells[0, -1], cells[-1, -1] = "S", "a", "b"
    world = rw.GridWorld(["".join(row) for row in cells], terminal="L", slip=0.1)
    options = {"task": TASKS["ab"], "rules": "G !L", "max_steps": 6 * width, **options}
    return rw.make_env(world, **options)


@pytest.fixture(scope="module")
def shielded():
    """A product with many levels, and its processes with all choices and with a poor policy's."""
    binding = bind(lava(18, max_risk=0.3))
    product = binding.products.first()
    right = binding.weights(product, np.tile([0.0, 1.0, 0.0, 0.0], (product.n_states, 1)))
    processes = [Total().process(product, each) for each in (binding.allowed(product), right)]
    return binding, product, *processes


def iterated(process, gamma, steps, choice=None):
    """Return the figure by plain value iteration, of the best policy or of a given one."""
    mdp = process.mdp
    owner = mdp.outcome_choices()
    values = np.zeros(process.n_states)
    for _ in range(steps):
        later = np.bincount(owner, mdp.probability * values[mdp.successor], mdp.n_choices)
        worth = process.reward + gamma * later
        best = np.maximum.reduceat(worth, mdp.first_choice[:-1])
        values = best if choice is None else worth[choice]
    return process.figure(values)


def test_renumbered_sweeps_give_the_optimum_and_a_policy_that_earns_it(shielded, monkeypatch):
    process = shielded[2]
    copies = []
    quotient = discounted.quotient
    monkeypatch.setattr(discounted, "quotient", lambda *given: copies.append(1) or quotient(*given))
    bounds, choice = discounted.best_discounted(process, 0.9, Precision(1e-10))
    assert copies
    assert bounds.low > 1e-4
    assert float(bounds) == pytest.approx(iterated(process, 0.9, 250), abs=1e-9)
    assert float(bounds) == pytest.approx(iterated(process, 0.9, 250, choice), abs=1e-9)


def test_a_policy_is_swept_only_where_it_goes(shielded, monkeypatch):
    chain = shielded[3]
    chain = chain.paying(np.random.default_rng(0).random(chain.n_states))
    sizes = []
    induce = horizon._induce

    def counted(process, *others):
        sizes.append(process.n_states)
        return induce(process, *others)

    monkeypatch.setattr(horizon, "_induce", counted)
    expected = pytest.approx(iterated(chain, 0.9, 400), abs=1e-8)
    assert chain.figure(horizon.finite_values(chain, 400, 0.9)) == expected
    assert max(sizes) < chain.n_states / 2
    assert float(discounted.best_discounted(chain, 0.9, Precision(1e-9)).bounds) == expected


def test_keys_made_from_their_parts_are_those_of_the_observations(shielded):
    binding, product = shielded[:2]
    expected = [tuple(obs.tolist()) for obs in binding.observations(product)]
    assert binding.keys(product) == expected


@pytest.mark.parametrize("clock", [False, True])
def test_prices_solved_side_by_side_have_the_corners_of_each_alone(clock, monkeypatch):
    monkeypatch.setattr(priced, "_QUICK", 0)
    mdp = against_risk(bind(lava(7, clock=clock)).problem, 0.95)
    prices = np.geomspace(0.01, 100, 41).tolist()
    given = {"gamma": 0.95, "steps": 42, "clocked": clock}
    together = priced.best_at_each_price(mdp.rewards, mdp.costs, prices, **given)
    alone = [priced.best_within_time(mdp.rewards, mdp.costs, price, **given) for price in prices]
    assert [each[:4] for each in together] == [each[:4] for each in alone]
    assert len({each.cost for each in alone}) > 5


def test_several_tasks_are_solved_once_each_and_give_the_figures_of_the_whole(monkeypatch):
    env = lava(6, task=TASKS, rules=["G !L", "!b W a"], cost={"L": 2})
    plan = rw.solve(env, 0.9)
    binding = bind(env)
    whole = exact.certify(Checker(binding.problem), PolicyTable(plan, binding), 0.9)
    solved = []
    certify = exact.certify

    def counted(checker, *others):
        solved.append(checker.problem.spec.only_task)
        return certify(checker, *others)

    monkeypatch.setattr(exact, "certify", counted)
    found = rw.verify(env, plan, 0.9)
    assert solved == [0, 1, 2]
    for name in "value", "optimum", "success", "safe_success", "violation", "cost":
        assert float(getattr(found, name)) == pytest.approx(float(getattr(whole, name)), abs=1e-6)
    for text, risk in whole.by_rule.items():
        assert float(found.by_rule[text]) == pytest.approx(float(risk))
    chances = [np.prod([step.probability for step in c.violating_run]) for c in (found, whole)]
    assert chances[0] == pytest.approx(chances[1])


def test_a_policy_with_a_memory_is_still_caught_among_several_tasks():
    env = lava(6, task=TASKS)

    def peeking(obs, rng):
        return int(env.get_wrapper_attr("_elapsed_steps") or 0) % 2 + 1

    with pytest.raises(rw.RulewardError, match="cannot be evaluated exactly"):
        rw.verify(env, peeking, 0.9)


@pytest.mark.parametrize("task", [TASKS["ab"], TASKS])
def test_a_large_frontier_has_few_points_which_are_true_and_within_its_gap(task, monkeypatch):
    monkeypatch.setattr(frontier, "_SMALL", 0)
    env = lava(14, task=task)
    rough = rw.frontier(env, 0.99)
    exact = rw.frontier(env, 0.99, tolerance=1e-6)
    risks, returns = np.array(rough.points).T
    bounds, best = np.array(exact.points).T
    assert exact.gap == (0, 1e-6)
    assert 3 * len(risks) < len(bounds)
    assert 0 < rough.gap[0] < 1e-4 * risks[-1]
    assert rough.gap[1] < 1e-2 * returns[-1]
    assert (np.interp(bounds + rough.gap[0], risks, returns) >= best - rough.gap[1]).all()
    assert (returns <= np.interp(risks, bounds, best) + 1e-6).all()
    found = rough.value_at(risks[-1] / 3)
    assert found.high - found.low <= 1e-6


def test_a_small_frontier_has_every_point_that_the_tolerance_needs():
    assert rw.frontier(lava(6), 0.99).gap == (0, 1e-6)
