"""A Problem is a value: it is compared, hashed and saved by its content."""

import pickle

import gymnasium
import pytest

import ruleward as rw
from ruleward._envs.bind import bind
from ruleward._product.checker import Checker

GAMMA = 0.9


def made(rows="S.p\n..g", slip=0.1, **options):
    options = {"task": "F g", "rules": "G !p", "max_steps": 8} | options
    return rw.make_env(rw.GridWorld(rows, slip=slip), **options)


def paying(amount):
    """Return options with closures, which pickle cannot save."""
    machine = rw.RewardMachine({0: {"g": rw.To(rw.DONE, reward=lambda *step: amount)}})
    return {"task": machine, "cost": lambda obs, action, next_obs: amount * (action == 1)}


def problem_of(**options):
    return bind(made(**options)).problem


def figures(problem):
    checker = Checker(problem)
    found = [checker.optimum(GAMMA)[0], checker.probability("violation")]
    if problem.spec.cost:
        found.append(checker.cost(problem.allowed))
    return [(each.low, each.high) for each in found]


SETTINGS = {
    "plain": dict,
    "clock": lambda: {"clock": True},
    "mask": lambda: {"max_risk": 0.5, "shield": "mask"},
    "budget": lambda: {"max_risk": 0.2, "shield": "budget"},
    "never-ending": lambda: {"task": "F G g"},
    "several tasks": lambda: {"task": {"near": "F p", "far": "F g"}},
    "guarded cost": lambda: {"cost": {"p": 2}},
    "closures": lambda: paying(2.0),
    "explored": lambda: {"explore": True},
}


@pytest.mark.filterwarnings("ignore:.*the shield")
@pytest.mark.parametrize("setting", SETTINGS.values(), ids=SETTINGS)
def test_a_problem_is_equal_to_its_twin_and_to_its_saved_copy(setting):
    problem = problem_of(**setting())
    expected = figures(problem)  # This fills caches, which are no part of the content.
    twin = problem_of(**setting())
    loaded = pickle.loads(pickle.dumps(problem))
    assert problem == twin == loaded
    assert len({problem, twin, loaded}) == 1
    assert figures(loaded) == expected


@pytest.mark.filterwarnings("ignore:.*the shield")
def test_whatever_bears_on_a_figure_makes_another_problem():
    changes = [
        {},
        {"slip": 0.1 + 1e-12},
        {"rows": "Sp.\n..g"},
        {"task": "F p"},
        {"rules": "G(p -> X !p)"},
        {"max_steps": 9},
        {"penalty": 1.0},
        {"cost": {"p": 1}},
        {"cost": {"p": 2}},
        {"cost": {"p & !g": 2}},
        {"cost": {"g": 2}},
        {"task": rw.RewardMachine({0: {"p": rw.DONE, "g": rw.FAIL}})},
        {"task": rw.RewardMachine({0: {"g": rw.DONE, "p": rw.FAIL}})},
        {"max_risk": 0.05, "shield": "mask"},
        {"max_risk": 1.0, "shield": "mask"},
        paying(1.0),
        paying(2.0),
    ]
    assert len({problem_of(**change) for change in changes}) == len(changes)


def test_a_problem_holds_no_environment(monkeypatch):
    def refuse(self, protocol):
        raise AssertionError("An environment was reached.")

    problem = problem_of(explore=True, max_risk=0.2, **paying(1.0))
    monkeypatch.setattr(gymnasium.Env, "__reduce_ex__", refuse, raising=False)
    assert pickle.loads(pickle.dumps(problem)) == problem


def test_nothing_is_hashed_until_it_is_asked_for(monkeypatch):
    monkeypatch.delattr("ruleward._product.problem.content_digest")
    env = made(max_risk=0.2)
    assert rw.verify(env, rw.solve(env, GAMMA), GAMMA).violation <= 0.2
