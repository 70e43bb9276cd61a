import array
import random
from collections import Counter, OrderedDict, deque
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest

from ruleward._errors import NotExactError
from ruleward._extract.objects.freezing import Freezer, Thawer
from ruleward._extract.objects.snapshot import Snapshot
from ruleward._extract.objects.state import InnerState
from ruleward._extract.objects.survey import Survey
from ruleward._extract.objects.walking import STATE, walk


class Slotted:
    __slots__ = ("count",)

    def __init__(self):
        self.count = 0


def boxed():
    found = np.empty(1, object)
    found[0] = [0]
    return found


def bump(holder):
    holder.count += 1


CHANGES = {
    "list": (lambda: [0], lambda x: x.append(1)),
    "deque": (lambda: deque([0], 1), lambda x: x.append(1)),
    "set": (lambda: {0}, lambda x: x.add(1)),
    "counter": (lambda: Counter(a=2), lambda x: x.update("ab")),
    "order": (lambda: OrderedDict(a=0, b=0), lambda x: x.move_to_end("a")),
    "in a tuple": (lambda: ({"a": [0]},), lambda x: x[0]["a"].clear()),
    "bytes": (lambda: bytearray(b"a"), lambda x: x.append(1)),
    "numbers": (lambda: array.array("i", [0]), lambda x: x.append(1)),
    "array": (lambda: np.zeros(2), lambda x: x.fill(1)),
    "in an array": (boxed, lambda x: x[0].append(1)),
    "namespace": (lambda: SimpleNamespace(count=0), bump),
    "slot": (Slotted, bump),
    "method": (lambda: [0].append, lambda x: x(1)),
}


@pytest.mark.parametrize(("make", "change"), CHANGES.values(), ids=CHANGES)
def test_each_kind_is_put_back_in_place_and_thawed_as_it_was(make, change):
    value = make()
    before = Freezer({}).freeze(value)
    assert Freezer({}).freeze(Thawer((), {}).thaw(before)) == before
    snapshot = Snapshot()
    snapshot.add(walk([value], STATE))
    for _ in range(2):
        change(value)
        assert Freezer({}).freeze(value) != before
        snapshot.restore()
        assert Freezer({}).freeze(value) == before


@pytest.mark.parametrize("make", [random.Random, np.random.RandomState, np.random.default_rng])
def test_a_restored_generator_repeats_its_draws(make):
    generator = make(0)
    snapshot = Snapshot([generator])
    first = generator.random()
    snapshot.restore()
    assert generator.random() == first


def play(env, actions):
    return [repr(env.step(action)[:3]) for action in actions]


def inner_state(env, runs):
    """Learn which variables change, by playing `runs`."""
    env.reset(seed=1)
    survey = Survey(env, {})
    trial = InnerState(survey, (), ())
    changing = set()
    for actions in runs:
        for action in actions:
            env.step(action)
            changing.update(trial.changed_constants())
        env.reset(seed=1)
    env.step(0)
    return InnerState(survey, changing, ())


@pytest.mark.parametrize("name", ["CartPole-v1", "FrozenLake8x8-v1", "MiniGrid-DoorKey-5x5-v0"])
def test_a_restored_world_repeats_its_steps(name):
    if name.startswith("MiniGrid"):
        pytest.importorskip("minigrid")
    env = gymnasium.make(name)
    draws = random.Random(0)
    runs = [[draws.randrange(env.action_space.n) for _ in range(6)] for _ in range(20)]
    state = inner_state(env, runs)
    start = state.read()
    snapshot = state.save()
    for actions in runs:
        first = play(env.unwrapped, actions)
        snapshot.restore()
        assert play(env.unwrapped, actions) == first
        snapshot.restore()
        assert state.read() == start
        assert state.constants_hold()


def test_a_variable_that_cannot_be_restored_is_refused_by_name():
    env = gymnasium.make("FrozenLake-v1")
    env.unwrapped.route = {"rest": iter([1, 2])}
    with pytest.raises(NotExactError, match="'route' holds a list_iterator"):
        InnerState(Survey(env, {}), (), ()).save()
    InnerState(Survey(env, {}), (), ["route"]).save().restore()
