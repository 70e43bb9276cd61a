"""Files that release 378d71f wrote still open, and mean the same."""

import json

import pytest
from released import second
from released.pins import differences, plain

FIGURES = json.loads((second.FOLDER / "figures.json").read_text(encoding="utf-8"))


@pytest.mark.filterwarnings("ignore:The last trajectory")
@pytest.mark.parametrize("name", FIGURES)
def test_a_stored_file_gives_the_released_figures(name):
    found = plain(second.USES[name]())
    assert not list(differences(FIGURES[name], found, name))
