"""A table that has passed its test is not tested in full again, unless something has changed."""

import sys
import threading
import types

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv
from gymnasium.spaces import Discrete
from gymnasium.utils import EzPickle

import ruleward as rw
from ruleward._extract.checks.comparison import Comparison
from ruleward._extract.checks.fingerprint import fingerprint

# So small an error takes thousands of steps to see, and a spot check would miss it.
DRIFT = 0.08
EXTRA = 0.0
settings = types.ModuleType("settings_of_a_coin")
settings.extra = 0.0


def helper():
    return 0.0


class Coin(gymnasium.Env, EzPickle):
    """Its table says that heads has chance 0.5, and so it has while all the extras are 0."""

    observation_space = Discrete(2)
    action_space = Discrete(1)
    shared = 0.0

    def __init__(self):
        EzPickle.__init__(self)
        self.P = [[[(0.5, 0, 0.0, False), (0.5, 1, 1.0, False)]] for _ in range(2)]
        self.isd = [1.0, 0.0]
        self.extra = 0.0
        self.nested = {"extras": np.zeros(3)}
        self.function = lambda: 0.0
        self.worn = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.s = 0
        self.worn += bool(options)
        return 0, {}

    def step(self, action):
        extras = self.extra, self.shared, self.nested["extras"][1], self.function(), helper()
        chance = 0.5 + sum(extras) + EXTRA + settings.extra + DRIFT * self.worn
        self.s = int(self.np_random.random() < chance)
        return self.s, float(self.s), False, False, {}


@pytest.fixture
def steps_of(monkeypatch):
    """Give what counts the real steps that a call compares with a model."""
    compared = []
    step = Comparison.step
    monkeypatch.setattr(Comparison, "step", lambda *given: compared.append(1) or step(*given))

    def count(call):
        compared.clear()
        call()
        return len(compared)

    return count


def holes(obs, action, after):
    return {"hole"} if after in (5, 7, 11, 12) else set()


@pytest.mark.parametrize("options", [{}, {"shield": "mask", "max_risk": 0.5}, {"explore": True}])
def test_a_later_call_takes_few_steps_even_after_episodes(steps_of, options):
    env = rw.make_env(gymnasium.make("FrozenLake-v1"), label_fn=holes, rules="G !hole", **options)
    first = rw.solve(env, 0.9).value
    env.reset(seed=3)
    env.step(0)
    assert 0 < steps_of(lambda: rw.solve(env, 0.9)) < 500
    assert rw.solve(env, 0.9).value == first


def test_an_equal_world_is_not_tested_again(steps_of):
    rw.solve(Coin(), 0.9)
    assert steps_of(lambda: rw.solve(Coin(), 0.9)) < 500


CHANGES = {
    "attribute": lambda coin, patch: setattr(coin, "extra", DRIFT),
    "array": lambda coin, patch: coin.nested["extras"].fill(DRIFT),
    "function": lambda coin, patch: setattr(coin, "function", lambda: DRIFT),
    "class": lambda coin, patch: patch.setattr(Coin, "shared", DRIFT),
    "global": lambda coin, patch: patch.setattr(sys.modules[__name__], "EXTRA", DRIFT),
    "module": lambda coin, patch: patch.setattr(settings, "extra", DRIFT),
    "code": lambda coin, patch: patch.setattr(helper, "__code__", (lambda: DRIFT).__code__),
    "episodes": lambda coin, patch: coin.reset(options={"wear": True}),
    "table": lambda coin, patch: coin.P[0][0].__setitem__(
        slice(None), [(0.6, 0, 0.0, False), (0.4, 1, 1.0, False)]
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_is_noticed(change, monkeypatch):
    coin = Coin()
    assert float(rw.solve(coin, 0.9).value) == pytest.approx(5)
    CHANGES[change](coin, monkeypatch)
    for _ in range(2):  # A failure is not remembered as a pass.
        with pytest.raises(rw.NotExactError, match="disagrees"):
            rw.solve(coin, 0.9)


def test_a_change_is_noticed_under_a_shield():
    coin = Coin()
    env = rw.make_env(
        coin, label_fn=lambda *step: {"ok"}, rules="G ok", shield="mask", max_steps=50
    )
    rw.solve(env, 0.9)
    coin.extra = DRIFT
    with pytest.raises(rw.RulewardError, match="disagrees"):
        rw.solve(env, 0.9)


def test_a_changed_label_function_is_replayed_in_full(steps_of):
    wet = {5}
    env = rw.make_env(
        gymnasium.make("FrozenLake-v1"),
        label_fn=lambda obs, action, after: {"wet"} if after in wet else set(),
        rules="G !wet",
    )
    rw.solve(env, 0.9)
    wet.add(99)  # The table of labels stays the same.
    assert steps_of(lambda: rw.solve(env, 0.9)) >= 2000


def test_a_patched_class_of_gymnasium_is_noticed(monkeypatch):
    lake = FrozenLakeEnv()
    before = fingerprint(lake)
    monkeypatch.setattr(FrozenLakeEnv, "step", lambda self, action: None)
    assert before is not None
    assert fingerprint(lake) != before


@pytest.mark.parametrize("held", [threading.Lock(), lambda path: path.read_text()])
def test_a_world_that_cannot_be_read_whole_is_always_tested(steps_of, held):
    coin = Coin()
    coin.held = held
    rw.solve(coin, 0.9)
    assert steps_of(lambda: rw.solve(coin, 0.9)) > 10_000
