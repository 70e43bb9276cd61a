"""cost= in its three forms."""

import itertools
import math

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import ruleward as rw


def right(obs, rng):
    return 1


def corridor(cost, **options):
    world = rw.GridWorld("Swbg", labels={"b": ["w", "boots"]})
    return rw.make_env(world, max_steps=9, task="F g", cost=cost, **options)


def costs(env):
    return [env.reset(seed=0)[1]["cost"], *(env.step(1)[4]["cost"] for _ in range(3))]


class Tolls(gymnasium.Env):
    """Three steps, each of which reports its own cost."""

    observation_space, action_space = gymnasium.spaces.Discrete(4), gymnasium.spaces.Discrete(2)

    def __init__(self, toll):
        self.toll = toll
        self.P = {s: {a: [(1.0, min(s + 1, 3), 1.0, s >= 2)] for a in (0, 1)} for s in range(4)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.s = 0
        return 0, {}

    def step(self, action):
        self.s += 1
        return self.s, 1.0, self.s >= 3, False, {} if self.toll is None else {"cost": self.toll}


@pytest.mark.parametrize(
    ("cost", "expected"),
    [
        ({"w": 1}, [0, 1, 1, 0]),
        ({"w": 1, "w & !boots": 2, "true": 0.25}, [0, 3.25, 1.25, 0.25]),
        ({rw.Atom("boots") | rw.Atom("g"): np.float32(2)}, [0, 0, 2, 2]),
        (lambda obs, action, next_obs: 10 * obs + next_obs + action, [0, 2, 13, 24]),
        (lambda obs, action, next_obs: np.equal(next_obs, 2), [0, 0, 1, 0]),
    ],
)
def test_each_step_has_a_float_and_the_certificate_their_sum(cost, expected):
    env = corridor(cost)
    assert (found := costs(env)) == expected
    assert {type(each) for each in found} == {float}
    assert float(rw.verify(env, rw.solve(env, 0.5), 0.5).cost) == sum(expected)


def test_a_cost_is_counted_within_the_time_limit_or_for_ever():
    world, stay = rw.GridWorld("Sw"), np.eye(4)[[1, 1]]
    assert float(rw.verify(rw.make_env(world, max_steps=7, cost={"w": 2}), stay, 0.5).cost) == 14
    assert rw.verify(rw.make_env(world, cost={"w": 2}), stay, 0.5).cost.low == math.inf


@pytest.mark.filterwarnings("ignore:.*WARN")
@pytest.mark.parametrize("cost", [{"pit": 1, "true": 1}, lambda obs, action, next_obs: 1])
def test_it_passes_gymnasiums_checks_and_is_rebuilt_from_its_spec(cost):
    env = rw.make_env("bridge", max_steps=9, task="F goal", cost=cost)
    check_env(env, skip_render_check=True)
    assert costs(env.spec.make()) == costs(env) != [0] * 4


def test_the_worlds_own_cost_is_sampled_and_left_out_of_a_certificate():
    env = rw.make_env(Tolls(np.int64(2)), max_steps=5, cost="info")
    assert costs(env) == [0, 2, 2, 2]
    assert rw.sampled_check(env, right, 1, 2).cost.mean == 6
    with pytest.warns(UserWarning, match='cost is None.*cost="info" has no exact'):
        proof = rw.verify(env, right, 1)
    assert (float(proof.value), proof.cost) == (3, None)
    with pytest.raises(rw.NotExactError, match='cost="info" has no exact'):
        rw.frontier(env, 1, against="cost")


def test_without_cost_the_worlds_own_key_is_left_alone():
    env = rw.make_env(Tolls("dear"), max_steps=5, clock=True)
    assert "cost" not in env.reset()[1]
    assert env.step(0)[4]["cost"] == "dear"


@pytest.mark.parametrize("amount", [-1, math.inf, math.nan, "1"])
def test_an_amount_that_is_no_cost_is_refused_in_each_form(amount):
    with pytest.raises(rw.RulewardError, match="The cost of 'w' must be"):
        corridor({"w": amount})
    for use in costs, lambda env: rw.verify(env, right, 1):
        with pytest.raises(rw.RulewardError, match="result of the cost function must be"):
            use(corridor(lambda obs, action, next_obs: amount))
    with pytest.raises(rw.RulewardError, match=r'info\["cost"\] must be'):
        costs(rw.make_env(Tolls(amount), cost="info"))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: corridor({}), "cost is a dict"),
        (lambda: corridor("w"), "cost is a dict"),
        (lambda: corridor({3: 1}), "A key of cost is a guard"),
        (lambda: corridor({"w / (Z)": 1}), "cannot test counters"),
        (lambda: corridor({"boot": 1}), "Did you mean 'boots'"),
        (lambda: corridor(lambda obs: 1), r"\(obs, action, next_obs\)"),
        (lambda: rw.make_env(Tolls(None), cost="info"), 'puts "cost" into every step'),
        (lambda: rw.make_env("CartPole-v1", cost={"w": 1}), "label_fn"),
    ],
)
def test_a_mistaken_cost_is_refused_by_name(make, message):
    with pytest.raises(rw.RulewardError, match=message):
        costs(make())


def test_a_cost_function_that_remembers_gets_no_certificate():
    calls = itertools.count()
    # It is steady for longer than the table's own checks take, so that only Replay can tell.
    env = corridor(lambda obs, action, next_obs: float(next(calls) > 300))
    with pytest.raises(rw.NotExactError, match="really gave"):
        rw.verify(env, right, 1)


def test_nor_does_one_that_draws_random_numbers():
    rng = np.random.default_rng(0)
    with pytest.raises(rw.NotExactError, match="random"):
        rw.verify(corridor(lambda obs, action, next_obs: rng.random() < 1e-12), right, 1)
