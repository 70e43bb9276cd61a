"""The names and arguments that the manual of release 378d71f documents still exist.

For each callable, `expected.json` has the arguments that go by position, and those that go by
keyword alone. One with a default ends in "=".
"""

import inspect
from operator import attrgetter

import pytest
from released.pins import expected

import ruleward as rw


def broken_calls(function, released):
    """Return what keeps some call of the `released` signature from fitting `function`."""
    positional = released["positional"]
    arguments = positional + released["keyword"]
    parameters = inspect.signature(function).parameters.values()
    by_position = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    faults = []
    if by_position[: len(positional)] != [name.rstrip("=") for name in positional]:
        faults.append(f"the positional arguments are now {by_position}")
    longest = [name.rstrip("=") for name in arguments]
    shortest = [name for name in arguments if not name.endswith("=")]
    for names in longest, shortest:
        try:
            inspect.signature(function).bind(**dict.fromkeys(names))
        except TypeError as error:
            faults.append(str(error))
    return faults


@pytest.mark.parametrize("name", expected()["signatures"])
def test_a_documented_call_still_fits(name):
    assert broken_calls(attrgetter(name)(rw), expected()["signatures"][name]) == []


def test_a_solved_policy_predicts_from_a_parameter_named_obs():
    assert rw.solve(rw.GridWorld("Sg", rewards={"g": 1}), 0.9).predict(obs=0) == 1


def test_the_endings_and_the_errors_are_as_released():
    assert (rw.DONE, rw.FAIL) == (-1, -2)
    assert issubclass(rw.RulewardError, ValueError)
    assert issubclass(rw.NotExactError, rw.RulewardError)
    assert issubclass(rw.LimitError, rw.RulewardError)


@pytest.mark.parametrize(
    ("now", "fits"),
    [
        (lambda a, b=1, *, c=2, d=3: None, True),
        (lambda a, b=1, new=0, *, d=3, newer=0, c=2: None, True),
        (lambda a, new=0, b=1, *, c=2, d=3: None, False),
        (lambda a, b=1, *, new, c=2, d=3: None, False),
        (lambda renamed, b=1, *, c=2, d=3: None, False),
        (lambda a, /, b=1, *, c=2, d=3: None, False),
        (lambda a, *, b=1, c=2, d=3: None, False),
        (lambda a, b, *, c=2, d=3: None, False),
        (lambda a, b=1, *, c=2: None, False),
    ],
)
def test_what_counts_as_breaking_a_call(now, fits):
    released = {"positional": ["a", "b="], "keyword": ["c=", "d="]}
    assert (broken_calls(now, released) == []) == fits
