"""Actions against the Gymnasium space that it describes."""

import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete

from ruleward._errors import InputError
from ruleward._extract.gym.actions import Actions


@pytest.mark.parametrize("start", [0, -2, 5])
def test_just_the_actions_of_the_space_have_an_index(start):
    space = Discrete(3, start=start)
    actions = Actions.of(space)
    inside = [each for each in range(-9, 9) if space.contains(each)]
    assert actions.space == space
    assert list(actions.listed) == [actions.action(index) for index in range(3)] == inside
    assert actions.batch(np.arange(3, dtype=np.uint8)).tolist() == inside
    assert [actions.index(each) for each in inside] == [0, 1, 2]
    assert [actions.checked_index(np.int8(each)) for each in inside] == [0, 1, 2]
    assert actions.checked_indices(inside, 3).tolist() == [0, 1, 2]
    for outside in (actions.no_action, start + 3, start + 0.5, None):
        with pytest.raises(InputError, match="action"):
            actions.checked_index(outside)
        with pytest.raises(InputError, match=f"2 whole numbers from {start} to {start + 2}"):
            actions.checked_indices([start, outside], 2)


def test_a_batch_must_have_one_action_for_each_copy():
    for batch in ([0], [[0], [1]], [[0], 1]):
        with pytest.raises(InputError):
            Actions(2).checked_indices(batch, 2)


def test_continuous_actions_cannot_be_listed():
    assert not Actions.of(Box(0, 1)).listed
