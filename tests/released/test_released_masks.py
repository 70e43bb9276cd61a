"""Until a violation, a shield replaces what it replaced in 4a80dfb, which stored agents rely on."""

import pytest
from released import masks
from released.pins import check


@pytest.mark.parametrize("name", masks.SHIELDS)
def test_a_shield_has_the_released_mask_and_risk(name):
    check("masks", name, masks.masking(name))
