"""The shortcuts in the choice of an action, against the definition of epsilon-greedy."""

from itertools import product

import numpy as np
import pytest

from ruleward._learn.td.updates import epsilon_greedy, max_q


@pytest.mark.parametrize("n_actions", [3, 4, 5])
def test_each_action_has_its_share_of_the_draws_in_every_order_of_values(n_actions):
    draws = (np.arange(120) + 0.5) / 120  # Each half divides evenly among up to five actions.
    q = np.array(list(product([-np.inf, 0.0, 1.0], repeat=n_actions))[1:])
    for row, values in enumerate(q):
        allowed = values > -np.inf
        best = values == values.max()
        chosen = [epsilon_greedy(q, row, 0.5, draw) for draw in draws]
        expected = 60 * allowed // allowed.sum() + 60 * best // best.sum()
        assert np.bincount(chosen, minlength=n_actions).tolist() == expected.tolist()
        assert max_q(q, row) == values.max()
