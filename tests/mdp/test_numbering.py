"""The table that numbers a product's states stays quick however its rows overlap."""

import numpy as np
import pytest

from ruleward._jit import interpreted
from ruleward._product import product


class Counted(list):
    reads = 0

    def __getitem__(self, at):
        self.reads += 1
        return super().__getitem__(at)


@pytest.mark.parametrize("rows", [(0, 8), (8, 0), (1, 9), (3, 12)])
def test_two_full_rows_on_the_same_slots_need_few_probes(rows):
    states = 500
    world_state, config = np.tile(np.arange(states), 2), np.repeat(rows, states)
    numbering = product._Numbering(Counted([-1] * 4096), world_state, config, states)
    with np.errstate(over="ignore"):
        for number, pair in enumerate(zip(world_state.tolist(), config.tolist(), strict=True)):
            numbering.slots[interpreted(product._slot)(numbering, *pair)] = number
    assert sorted(numbering.slots)[-2 * states :] == list(range(2 * states))
    assert numbering.slots.reads < 10 * len(config)
