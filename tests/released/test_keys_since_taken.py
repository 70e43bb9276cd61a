"""A world's own argument keeps its meaning, though `[world]` now has a key of that name."""

import gymnasium
import pytest

from ruleward import RulewardError
from ruleward._experiments.experiment import from_tables


def ship(hull="wood", logs=0, variables=None, arguments=None, speed=1):
    raise AssertionError("Reading a file makes no world.")


@pytest.fixture(autouse=True)
def registered():
    gymnasium.register("Ship-v0", ship)
    yield
    del gymnasium.registry["Ship-v0"]


def read(version, folder, **world):
    tables = {
        "version": version,
        "world": {"id": "Ship-v0", **world},
        "learner": {"algorithm": "q_learning", "steps": 10},
    }
    return from_tables(tables, folder)


def test_version_1_gives_them_to_the_world_and_so_does_its_migrated_form(tmp_path):
    given = {"hull": "steel", "logs": 3, "variables": ["x"], "arguments": 7, "speed": 2}
    old = read(1, tmp_path, **given)
    assert old.world.arguments() == given
    again = from_tables(old.model_dump(exclude_none=True, by_alias=True), tmp_path)
    assert (again.version, again.world.arguments()) == (2, given)


@pytest.mark.parametrize(
    ("world", "message"),
    [
        ({"arguments": 7}, "expected a table"),
        ({"arguments": {"hul": 1}}, "unknown key 'hul'"),
        ({"arguments": {"speed": 1}, "speed": 2}, "given twice"),
    ],
)
def test_a_bad_table_of_arguments_is_refused(tmp_path, world, message):
    with pytest.raises(RulewardError, match=message):
        read(2, tmp_path, **world)
