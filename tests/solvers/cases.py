"""Random small models, and what it means for bounds to be right."""

import math
import random
from fractions import Fraction

import numpy as np

import ruleward as rw
from ruleward._envs.bind import bind
from ruleward._mdp.sparse import MDP
from ruleward._product.checker import Checker
from ruleward._solvers.payoff import Payoff, process_of

_WEIGHTS = [(1,), (1, 1, 2), (1, 2, 3, 7), (1, 1, 1e-3), (1, 1e-9), (1, 1, 1e-5, 1e-9)]
_REWARDS = [(0, 0, 0, 1), (0, 0, -1), (0, 0, 0, 1, -1), (-1, -2, -0.1), (0, 0.3, -0.7, 2, -3)]


def random_model(seed):
    """Return a table, a start and a policy; often with loops, rare events and twin actions."""
    rng = random.Random(seed)
    n_states, n_actions = rng.choice([(1, 3), (2, 2), (3, 2), (3, 3), (4, 2), (5, 2)])
    weights, rewards = rng.choice(_WEIGHTS), rng.choice(_REWARDS)
    ending, widest = rng.choice([0, 0.1, 0.3]), rng.choice([1, 2, 2, 3])

    def shares(count):
        drawn = rng.choices(weights, k=count)
        return [weight / sum(drawn) for weight in drawn]

    def outcomes():
        return [
            (chance, rng.randrange(n_states), rng.choice(rewards), rng.random() < ending)
            for chance in shares(rng.randint(1, widest))
        ]

    table = [[outcomes() for _ in range(n_actions)] for _ in range(n_states)]
    for state in table:
        if rng.random() < 0.2:
            state[-1] = state[0]
    starts = rng.sample(range(n_states), rng.randint(1, min(2, n_states)))
    certain = np.eye(n_actions).tolist()
    policy = [rng.choice([shares(n_actions), *certain]) for _ in table]
    return table, dict(zip(starts, shares(len(starts)), strict=True)), policy


def reaching(model, goal, max_steps=None):
    """Return the environment whose task is to enter the state `goal`."""
    machine = rw.RewardMachine({0: {"goal": rw.To(rw.DONE, reward=1)}})
    return rw.CrossProduct(
        rw.Labelled(model.as_env(), lambda obs: {"goal"} if obs == goal else set(), ["goal"]),
        machine,
        max_steps=max_steps,
    )


def least_success(env):
    """Return the least probability of success, over all policies."""
    return Checker(bind(env)).probability("success", least=True)


def assert_value(bounds, truth, tolerance=1e-6):
    """Check that narrow bounds hold the truth, up to rounding."""
    if truth in (math.inf, -math.inf):
        assert bounds.low == bounds.high == truth
        return
    rounding = 1e-15 * max(abs(truth), 10)
    assert bounds.low - rounding <= truth <= bounds.high + rounding, (bounds, float(truth))
    assert bounds.high - bounds.low <= max(tolerance, rounding)


def assert_probability(bounds, truth):
    """Check that narrow bounds hold the truth, with four significant digits if it is small."""
    rounding = Fraction(truth) / 10**14
    assert 0 <= bounds.low <= bounds.high <= 1
    assert truth - rounding <= bounds.high, (bounds, float(truth))
    assert truth + rounding >= bounds.low, (bounds, float(truth))
    assert bounds.high - bounds.low <= min(1e-6, 5e-5 * truth)


def process_from(table, start=(1.0,), base=0.0, weights=None):
    """Return the decision process of rows of (probability, next state, pay, ended)."""
    rows = [[outcome for outcome in row if outcome[0] > 0] for state in table for row in state]
    chance, target, pay, ended = np.array([each for row in rows for each in row], float).T.copy()
    mdp = MDP(
        np.cumsum([0, *map(len, table)], dtype=np.int32),
        np.cumsum([0, *map(len, rows)], dtype=np.int32),
        target.astype(np.int32),
        chance,
    )
    if weights is None:
        weights = np.ones(len(rows), bool)
    event = np.arange(len(pay), dtype=np.int32)
    payoff = Payoff(pay, ended > 0, 0.0)
    return process_of(mdp, event, payoff, weights, np.array(start, float), base)
