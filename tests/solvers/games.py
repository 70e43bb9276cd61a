"""Small random sets of worlds, and their true values by trying every corner in exact fractions.

A game is ``game[s][a] = (outcomes, corners, ends)``. An outcome is (next state, reward, ended), a
corner is a distribution over them, and `ends` is each one's interval, or None for listed corners.
"""

import itertools
import random
from fractions import Fraction

import numpy as np
from solvers import oracle

from ruleward._arrays import indices, offsets_of
from ruleward._mdp.sparse import MDP
from ruleward._mdp.uncertainty import Corners, Intervals
from ruleward._solvers.payoff import Payoff, process_of


def between(outcomes, ends):
    """Return an action with intervals. Each order of the outcomes fills them up to one corner."""
    ends = [(Fraction(low), Fraction(high)) for low, high in ends]
    corners = set()
    for order in itertools.permutations(range(len(ends))):
        corner = [low for low, _ in ends]
        for at in order:
            corner[at] += min(ends[at][1] - ends[at][0], 1 - sum(corner))
        corners.add(tuple(corner))
    return outcomes, sorted(corners), ends


def random_game(seed, going_on=(0,), ending=(0, 1), states=3, widest=3):
    """Return a game in tenths, which no float holds, with many ends of 0 and some rare outcomes."""
    rng = random.Random(seed)

    def distribution(size):
        cuts = [0, *sorted(rng.randint(0, 10) for _ in range(size - 1)), 10]
        chances = [Fraction(b - a, 10) for a, b in itertools.pairwise(cuts)]
        if rng.random() < 0.2:
            chances = [chance / 10**7 for chance in chances]
            chances[0] += 1 - sum(chances)
        return tuple(chances)

    def outcome():
        ended = rng.random() < 0.35
        return rng.randrange(states), rng.choice(ending if ended else going_on), ended

    def action():
        size = rng.randint(1, widest)
        corners = [distribution(size) for _ in range(rng.randint(1, 3))]
        possible = [column for column in zip(*corners, strict=True) if any(column)]
        outcomes = [outcome() for _ in possible]
        if seed % 2:
            return outcomes, list(zip(*possible, strict=True)), None
        return between(outcomes, [(min(column), max(column)) for column in possible])

    return [[action(), action()] for _ in range(states)]


def process_from(game, *, against, weights=None):
    actions = [action for state in game for action in state]
    successor, pay, ended = zip(*(each for action in actions for each in action[0]), strict=True)
    first_outcome = offsets_of([len(action[0]) for action in actions])
    if actions[0][2] is None:
        corners = [corner for action in actions for corner in action[1]]
        sets = Corners(
            offsets_of([len(action[1]) for action in actions]),
            offsets_of([len(corner) for corner in corners]),
            np.array([weight for corner in corners for weight in corner], float),
        )
    else:
        low, high = np.array([end for action in actions for end in action[2]], float).T.copy()
        sets = Intervals(low, high)
    stepped = np.array([weight for action in actions for weight in action[1][0]], float)
    mdp = MDP(
        offsets_of([len(state) for state in game]), first_outcome, indices(successor), stepped
    )
    if weights is None:
        weights = np.ones(len(actions), bool)
    payoff = Payoff(np.array(pay, float), np.array(ended), 0.0)
    event = indices(range(len(pay)))
    return process_of(mdp, event, payoff, weights, np.ones(1), 0.0, sets, against=against)


def backup(action, values, nature, gamma=1):
    outcomes, corners, _ = action
    worth = [
        Fraction(pay) + (0 if ended else Fraction(gamma) * Fraction(values[to]))
        for to, pay, ended in outcomes
    ]
    return nature(sum(p * w for p, w in zip(corner, worth, strict=True)) for corner in corners)


def within(game, steps, agent, nature, gamma=1):
    """Return the value of state 0. `agent` makes one number of those of a state's actions."""
    values = [0] * len(game)
    for _ in range(steps):
        values = [agent([backup(each, values, nature, gamma) for each in state]) for state in game]
    return values[0]


def policy_values(game, policy, gamma=1):
    """Return the value of state 0 for each way in which nature can answer `policy`, for ever."""
    taken = [
        (state, action)
        for state, row in enumerate(policy)
        for action, share in enumerate(row)
        if share
    ]
    found = []
    for corners in itertools.product(*(game[state][action][1] for state, action in taken)):
        table = [[[(1, 0, 0, True)] for _ in state] for state in game]
        for (state, action), corner in zip(taken, corners, strict=True):
            pairs = zip(corner, game[state][action][0], strict=True)
            table[state][action] = [(chance, *outcome) for chance, outcome in pairs if chance]
        found.append(oracle.value(table, {0: 1}, policy, gamma))
    return found


def ever(game, agent, nature, gamma=1):
    return agent(nature(policy_values(game, each, gamma)) for each in oracle.deterministic(game))
