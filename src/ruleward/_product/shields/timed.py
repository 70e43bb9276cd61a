"""Choosing levels where only the time limit makes the bound possible.

This is search: `budget.py` proves what is chosen. The shield's table has no clock, so each way of
choosing stands for the time left by something that the state and the level do tell. Level 0 is
always a *refuge*, which allows the safest actions until time is up.

- To *retire* is to go to the refuge, at the risk that it has in the most time that can be left.
  The higher levels are the usual references, each of which ends its episode or retires.
- A *lottery* waits in the refuge while the level counts the steps down. If chance moves the agent
  before then, it may do the whole task. This mixes the two policies where nothing else can.
- A *discount* on risk stands for the time limit in a task that goes on until time is up.
"""

from collections.abc import Iterator

import numpy as np

from ruleward._arrays import Floats, Levels, Mask
from ruleward._product.product import Product
from ruleward._product.shield_table import FORBIDDEN
from ruleward._product.shields.references import N_LEVELS, Region
from ruleward._solvers.decision_process import DecisionProcess
from ruleward._solvers.expectation import choice_values
from ruleward._solvers.horizon import prefixes

_TIED = 1e-12  # A need that is above a budget by this share of it is taken to fit.
_DISCOUNTED_SHARES = (1.0, 0.5)  # Of the bound. What a discount forgets can be spent again.


def timed_tables(
    product: Product, risks: DecisionProcess, refuge: Mask, steps: int, max_risk: float
) -> Iterator[Levels]:
    """Yield tables of next levels to try, each as (choices, levels).

    Args:
        product: The product.
        risks: Its process that pays 1, and stops, at the first violation.
        refuge: (choices,). The safest choices, of which each state has some.
        steps: The time limit.
        max_risk: The bound.
    """
    retiring = _risk_of_retiring(risks, refuge, steps)
    region = Region(product, risks, steps, retiring)
    yield _table(risks, refuge, region.budgets(max_risk, retires=True))
    yield _table(risks, refuge, _lottery(risks, refuge, retiring, region.patient_level()))

    discounted = risks.discounted(1 - 1 / steps)
    lowest = np.zeros(risks.n_states)
    for _ in range(4 * steps):
        lowest = _backup(discounted, refuge, lowest)
    region = Region(product, discounted, steps, lowest)
    for share in _DISCOUNTED_SHARES:
        budgets = region.budgets(share * max_risk)
        table = _table(discounted, refuge, budgets)
        # Caution must not earn more than there was at the start, or a policy could save up.
        starts = risks.base + risks.start @ budgets
        affordable = int(np.count_nonzero(starts <= share * max_risk))
        yield np.minimum(table, max(affordable - 1, 0))


def _backup(risks: DecisionProcess, allowed: Mask, values: Floats) -> Floats:
    """Return each state's largest risk, if an `allowed` choice is followed by `values`."""
    needs = np.where(allowed, choice_values(risks, values), 0.0)
    return np.maximum.reduceat(needs, risks.mdp.first_choice[:-1])


def _risk_of_retiring(risks: DecisionProcess, refuge: Mask, steps: int) -> Floats:
    """Return the refuge's risk in the time that is left after the shortest way to each state."""
    distance = np.searchsorted(prefixes(risks), np.arange(risks.n_states), side="right")
    time_left = np.maximum(steps - distance, 1)
    values = np.zeros(risks.n_states)
    found = np.zeros(risks.n_states)
    for step in range(1, steps + 1):
        values = _backup(risks, refuge, values)
        found[time_left == step] = values[time_left == step]
    return np.minimum(found, 1.0)


def _lottery(risks: DecisionProcess, refuge: Mask, retiring: Floats, prize: Floats) -> Floats:
    """Return budgets that rise from `retiring` to `prize`, each with one more step to wait."""
    waiting = _likeliest_states(risks, refuge)
    levels = [retiring, np.where(waiting, retiring, prize)]
    while len(levels) < N_LEVELS - 1:
        last = levels[-1]
        levels.append(np.clip(_backup(risks, refuge, last), last, prize))
    return np.stack([*levels, prize], axis=1)


def _likeliest_states(risks: DecisionProcess, refuge: Mask) -> Mask:
    """Return the states that a run in the refuge meets, if each step has its likeliest outcome."""
    mdp = risks.mdp
    met = np.zeros(risks.n_states, np.bool_)
    for state in np.flatnonzero(risks.start):
        while not met[state]:
            met[state] = True
            first = mdp.first_choice[state]
            choice = first + refuge[first : mdp.first_choice[state + 1]].argmax()
            edges = slice(mdp.first_outcome[choice], mdp.first_outcome[choice + 1])
            if edges.start < edges.stop:
                state = mdp.successor[edges][mdp.probability[edges].argmax()]
    return met


def _table(risks: DecisionProcess, refuge: Mask, budgets: Floats) -> Levels:
    """Return the highest next level that fits each budget. One can always go to the refuge."""
    left = budgets[risks.mdp.choice_states()] * (1 + _TIED)  # (choices, levels)
    after = np.full(left.shape, FORBIDDEN, np.int8)
    for level in range(budgets.shape[1]):
        needs = choice_values(risks, budgets[:, level])
        after[needs[:, None] <= left] = level
    after[refuge] = np.maximum(after[refuge], 0)
    after[:, 0] = np.where(refuge, 0, FORBIDDEN)
    return after
