"""The forms of R that `from_arrays` reads."""

import numpy as np
import pytest
from scipy.sparse import coo_array, csr_matrix

import ruleward as rw

P = np.array([[[0.5, 0.5, 0], [0, 1, 0], [0, 0, 1]], [[0, 0, 1], [1, 0, 0], [0.25, 0, 0.75]]])
BY_OUTCOME = np.arange(18.0).reshape(2, 3, 3)
EXPECTED = (P * BY_OUTCOME).sum(axis=2).T


def expected(rewards, transitions=P):
    return rw.Model.from_arrays(transitions, rewards).to_arrays()[1].tolist()


def test_every_form_gives_the_same_expected_rewards():
    sparse = [csr_matrix(each) for each in BY_OUTCOME]
    boxed = np.empty(2, object)
    boxed[:] = sparse
    for form in csr_matrix(EXPECTED), coo_array(EXPECTED), BY_OUTCOME, sparse, boxed:
        assert expected(form) == EXPECTED.tolist()
    assert expected([1, 2, 3]) == [[1, 1], [2, 2], [3, 3]]


def test_each_outcome_pays_its_own_reward():
    model = rw.Model.from_arrays(P, BY_OUTCOME)
    assert {model.step(0, 0, seed)[:2] for seed in range(20)} == {(0, 0), (1, 1)}


def test_a_square_matrix_is_still_by_state_and_action():
    assert expected([[1, 2], [3, 4]], [np.eye(2)] * 2) == [[1, 2], [3, 4]]


def test_a_wrong_shape_or_number_is_named():
    with pytest.raises(rw.RulewardError, match=r"R has shape \(2, 3\)"):
        expected(EXPECTED.T)
    with pytest.raises(rw.RulewardError, match=r"R\[0\]\[0\]\[1\] must be a finite"):
        expected(np.where(BY_OUTCOME == 1, np.nan, BY_OUTCOME))
