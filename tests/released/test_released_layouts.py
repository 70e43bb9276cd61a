"""Observations and `info` look as they did in 4a80dfb, which stored policies rely on."""

import pytest
from released import layouts
from released.pins import check


@pytest.mark.parametrize("name", layouts.LAYOUTS)
def test_each_obs_type_has_the_released_space_and_encoding(name):
    check("layouts", name, layouts.laying_out(name))


@pytest.mark.parametrize("name", layouts.INFOS)
def test_info_has_the_released_entries(name):
    check("info", name, layouts.informing(name))
