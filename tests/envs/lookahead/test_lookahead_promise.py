"""The bound r + doubt + K / (e N), against the exact risk of the worst policy."""

import math
import re

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete
from scipy.stats import binom

import ruleward as rw
from ruleward._envs.lookahead.imagination import Sample
from ruleward._envs.lookahead.promise import promise_with_chance


class Bets(gym.Env):
    """Action 0 is safe, and any other loses with probability `odds`. A start may be `doomed`."""

    observation_space = Discrete(1)

    def __init__(self, n_actions, odds=0.01, doomed=0.0):
        self.action_space = Discrete(n_actions)
        self.odds = odds
        self.doomed = doomed

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.lost = self.np_random.random() < self.doomed
        return 0, {"labels": set()}

    def step(self, action):
        lost = (self.np_random.random() < self.odds and np.any(action != 0)) or self.lost
        return 0, 0.0, False, False, {"labels": {"lost"} if lost else set()}


def shielded(world, max_risk, max_steps, backup=lambda obs, rng: 0):
    return rw.make_env(
        world,
        rules="G !lost",
        propositions=["lost"],
        max_steps=max_steps,
        max_risk=max_risk,
        shield="lookahead",
        backup=backup,
    )


def worst_risk(n_actions, n_steps, n_runs, odds, doomed):
    """The worst policy reads the mask, and bets whenever any bet has passed."""
    some_pass = 1 - (1 - (1 - odds) ** n_runs) ** (n_actions - 1)
    return 1 - (1 - doomed) * (1 - some_pass * odds) ** n_steps


@pytest.mark.parametrize(
    ("n_actions", "n_steps", "doomed", "tightness"),
    [(2, 12, 0, 0.7), (2, 6, 0.1, 0.6), (9, 6, 0, 0.2)],
)
def test_the_worst_policy_at_the_worst_odds_is_within_the_bound(
    n_actions, n_steps, doomed, tightness
):
    env = shielded(Bets(n_actions, doomed=doomed), 0.2, n_steps)
    odds = np.geomspace(1e-5, 1, 2000)
    worst = worst_risk(n_actions, n_steps, env.promise.n_runs, odds, doomed).max()
    assert tightness * 0.2 < worst <= env.risk.high <= 0.2


def test_an_action_passes_as_often_as_n_independent_runs_do():
    env = shielded(Bets(3, odds=0.3), 0.7, 1)
    assert env.promise.n_runs == 2
    passed = 0
    for seed in range(300):
        env.reset(seed=seed)
        mask = env.action_masks()
        assert (env.action_masks() == mask).all()
        assert env.step(1)[4]["shield"]["replaced"] != mask[1]
        passed += mask[1:].sum()
    low, high = binom.interval(0.9999, 600, 0.7**2)
    assert low <= passed <= high


@pytest.mark.parametrize("space", [Discrete(4), Box(-1, 1, (1,))])
def test_k_counts_every_test_of_an_episode(space):
    world = Bets(2, odds=0.999)
    world.action_space = space
    zero = np.zeros(space.shape, space.dtype)[()]
    env = shielded(world, 0.9, 3, [lambda obs, rng: zero] * 2)
    tests = []
    real = env.imagination.test
    env.imagination.test = lambda *arguments: tests.append(1) or real(*arguments)
    env.reset(seed=0, options={"unusual": True})
    for _ in range(3):
        if isinstance(space, Discrete):
            env.action_masks()
        env.step(zero + 1)
    assert len(tests) == env.promise.n_tests


@pytest.mark.parametrize("true_risk", [0.1, 0.15, 0.2, 0.25])
def test_the_bound_holds_over_the_chance_of_the_sample(true_risk):
    env = shielded(Bets(2), 0.3, 2)
    sizes = []
    for failures in range(0, 4000, 5):

        def sample(backup, n_runs, task, failures=failures):
            sizes.append(n_runs)
            return Sample(failures, n_runs, drew=True)

        env.imagination.sample = sample
        try:
            promise = promise_with_chance(env.imagination, env.backups[0], 1, 0.3)
        except rw.RulewardError:
            break
        from_tests = promise.n_tests / (math.e * promise.n_runs)
        chance_of_so_few = binom.cdf(failures, sizes[-1], true_risk)
        if promise.backup_risk < true_risk:
            assert chance_of_so_few <= 0.003 / 2
        assert promise.backup_risk + 0.003 + from_tests <= 0.3
    assert 1000 < failures < 1200


def test_refusals_name_the_least_bound_or_the_time_of_a_step():
    with pytest.raises(rw.RulewardError, match="least bound") as refusal:
        shielded(Bets(2, doomed=0.2), 0.1, 2)
    least = float(re.search(r"about (0\.\d+)", str(refusal.value))[1])
    assert 0.2 < shielded(Bets(2, doomed=0.2), least, 2).risk.high <= least < 0.4
    with pytest.raises(rw.LimitError, match=r"a step would take about \S+ seconds"):
        shielded(Bets(2), 1e-7, 2)
    with pytest.raises(rw.RulewardError, match="max_steps"):
        shielded(Bets(2, doomed=1), 0.1, None)


def test_a_changed_world_has_its_backup_sampled_again():
    env = shielded(Bets(2), 0.2, 2)
    env.unwrapped.doomed = 0.5
    for _ in range(2):
        with pytest.raises(rw.RulewardError, match="cannot promise"):
            env.reset()


def test_it_guards_on_after_a_violation():
    env = shielded(Bets(2, odds=0.999, doomed=0.1), 0.3, 4)
    env.reset(seed=0)
    while not env.unwrapped.lost:
        env.reset()
    assert env.step(0)[4]["violated_rules"]
    env.unwrapped.lost = False
    assert env.action_masks().tolist() == [True, False]
    env.unwrapped.odds = 0
    env.step(0)
    assert env.action_masks().tolist() == [True, True]


def worst_risk_on_lake(table, holes, backup, n_steps, n_runs):
    """Backward induction in which the policy sees which actions have passed, and then picks."""
    alone = np.zeros(len(table))
    worst = np.zeros(len(table))

    def risk(state, action, later):
        return sum(p * (1 if to in holes else later[to]) for p, to, _, _ in table[state][action])

    for _ in range(n_steps):
        next_alone = np.zeros(len(table))
        next_worst = np.zeros(len(table))
        for state in set(table) - holes:
            next_alone[state] = risk(state, backup, alone)
            none_yet = 1.0
            for action in sorted(table[state], key=lambda a: -risk(state, a, worst)):
                passes = 1.0 if action == backup else (1 - risk(state, action, alone)) ** n_runs
                next_worst[state] += none_yet * passes * risk(state, action, worst)
                none_yet *= 1 - passes
        alone = next_alone
        worst = next_worst
    return worst[0]


@pytest.mark.parametrize("slip", [0.02, 0.05, 0.1])
def test_the_worst_policy_on_a_slippery_lake_is_within_the_bound(slip):
    world = gym.make("FrozenLake-v1", desc=["SFFF", "FFFF", "HHHH"], success_rate=1 - slip)
    holes = {8, 9, 10, 11}
    env = rw.make_env(
        world,
        label_fn=lambda obs: {"hole"} if obs in holes else set(),
        rules="G !hole",
        max_steps=8,
        max_risk=0.3,
        shield="lookahead",
        backup=lambda obs, rng: 3,
    )
    table = world.unwrapped.P
    assert 0 < worst_risk_on_lake(table, holes, 3, 8, env.promise.n_runs) <= env.risk.high
    assert worst_risk_on_lake(table, holes, 3, 8, 0) > 0.99
