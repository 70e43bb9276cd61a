"""Attributes that affect no step are left out unasked, and no others are."""

import ast
import copy
import json
import re
import threading
from collections import Counter, deque
from dataclasses import dataclass, field
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from explorable import Corridor, risk_of_advancing

import ruleward as rw


@dataclass
class Cart:
    cell: int = 0
    caption: str = ""
    trips: int = 0
    trail: list = field(default_factory=list)


class Track(gym.Env):
    """Four cells in a row. `record` is called in each step, and returns entries for `info`."""

    observation_space, action_space = gym.spaces.Discrete(4), gym.spaces.Discrete(2)

    def __init__(self, record):
        self.record = record
        self.cart = Cart()
        self.episodes = 0
        self.returns = []
        self.total = 0.0
        self.best = 0
        self.visits = np.zeros(4)
        self.seen = Counter()
        self.recent = deque(maxlen=50)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episodes += 1
        self.returns.append(self.total)
        self.total = 0.0
        self.log = []
        self.cart.cell = 0
        return 0, {"episode": self.episodes}

    def step(self, action):
        if action and self.np_random.random() < 0.5:
            self.cart.cell = min(self.cart.cell + 1, 3)
        info = self.record(self, action)
        info["labels"] = {"end"} if self.cart.cell == 3 else set()
        return self.cart.cell, 0.0, False, False, info


def logs(env, action):
    env.log.append((env.cart.cell, action))
    if len(env.log) > 100:
        env.log.pop(0)
    env.recent.append(action)
    return {}


def totals(env, action):
    env.total += 0.1 * action
    env.best = max(env.best, env.total)
    return {"total": env.total, "mean": env.total / max(len(env.log), 1)}


def visits(env, action):
    env.visits[env.cart.cell] += 1
    env.seen[action] = env.seen.get(action, 0) + 1
    info = {}
    info["visits"] = env.visits.copy()
    return info


def helper(env, action):
    env.cart.caption = ["waited", "moved"][action]
    env.cart.trips += action
    env.cart.trail.append(env.cart.cell)
    return {}


def scratch(env, action):
    env.last = action
    env.log.append(env.last is None)
    return {}


@pytest.fixture(autouse=True)
def few_states(monkeypatch):
    monkeypatch.setattr(rw.limits, "explored_states", 300)


def n_states(world, **options):
    return rw.Explored(world, **options).known_world(rewards=True).model.n_states


@pytest.mark.parametrize("record", [logs, totals, visits, helper, scratch])
def test_records_are_left_out_and_real_episodes_still_keep_them(record):
    world = Track(record)
    assert n_states(world) == 4
    assert (world.episodes, world.returns, world.cart) == (0, [], Cart())
    env = rw.make_env(world, task="F end", max_steps=4, explore=True)
    assert float(rw.max_success(env)) == pytest.approx(5 / 16)
    assert vars(Cart)["trips"] == 0
    assert "log" not in vars(Track)
    plain = Track(record)
    for each in env, plain:
        each.reset(seed=1)
        each.step(1)
        each.step(0)
    for name in "episodes", "log", "total", "cart", "seen":
        assert getattr(world, name) == getattr(plain, name)


class Worn(Corridor):
    """Random play sees only that `wear` is recorded. It is read in cell 30, if at all."""

    def reset(self, *, seed=None, options=None):
        self.wear = 0
        self.marks = set()
        self.mark = None
        self.copied = 0
        self.log = []
        return super().reset(seed=seed)

    def step(self, action):
        self.log.append(action)
        result = super().step(action)
        if self.cell == 29:
            self.wear = 1
            self.marks.add(1)
            self.mark = 1
        return result


def caught(env):
    try:
        env.copied = 1 / (1 - env.wear)
    except ZeroDivisionError:
        return True
    return False


def through_another(env):
    env.copied = env.wear
    return env.copied


def through_a_local(env):
    held = []
    env.copied = held
    env.copied.append(env.wear)
    return held[0]


def through_a_branch(env):
    fell = False
    if env.wear:
        fell = True
    return fell


def through_a_dict(env):
    held = {}
    other = held
    held["wear"] = env.wear
    return other["wear"]


READS = {
    "is None": lambda env: env.mark is not None,
    "isinstance": lambda env: isinstance(env.mark, int),
    "type": lambda env: type(env.mark) is int,
    "len": lambda env: len(env.marks),
    "C code": lambda env: json.dumps(env.mark) == "1",
    "getattr": lambda env: getattr(env, "we" + "ar", 0),
    "a copy": lambda env: copy.copy(env).wear,
    "caught": caught,
    "another attribute": through_another,
    "a local": through_a_local,
    "a branch": through_a_branch,
    "a dict": through_a_dict,
}


@pytest.mark.parametrize("name", READS)
def test_an_attribute_that_is_read_in_one_far_state_is_put_back(name):
    assert risk_of_advancing(Worn(READS[name])) == 1


def test_nothing_is_guessed_if_code_can_look_at_all_attributes():
    with pytest.raises(rw.LimitError, match="'log' has the most values"):
        risk_of_advancing(Worn(lambda env: vars(env).get("wear")))


def test_nothing_is_guessed_if_code_takes_vars_from_its_module():
    import builtins as module

    with pytest.raises(rw.LimitError, match="'log' has the most values"):
        risk_of_advancing(Worn(lambda env: module.vars(env).get("wear")))


def test_an_attribute_may_have_the_name_of_a_built_in_that_looks_at_all_attributes():
    class Facing(Corridor):
        def __init__(self):
            super().__init__()
            self.dir = {0: "left", 1: "right"}
            self.facing = None  # It is for pictures, and no reset sets it.

        def step(self, action):
            self.facing = self.dir[action]
            return super().step(action)

    assert n_states(Facing()) == n_states(Corridor())


def test_a_scratch_attribute_tells_the_rounds_of_a_loop_apart():
    def far(env):
        env.mark = 0
        while env.np_random.random() < 0.5:
            env.mark = (env.mark + 1) % 2
        return env.mark

    assert risk_of_advancing(Worn(far)) == pytest.approx(1 / 3)


def test_a_record_that_shares_an_object_with_the_state_is_put_back():
    class Shared(Corridor):
        def reset(self, *, seed=None, options=None):
            self.marks = set()
            self.record = self.marks
            self.log = []
            return super().reset(seed=seed)

        def step(self, action):
            self.log.append(action)
            self.record.add(self.cell == 29)
            return super().step(action)

    assert risk_of_advancing(Shared(lambda env: True in env.marks)) == 1


class Reporting(Worn):
    def step(self, action):
        obs, reward, terminated, truncated, info = super().step(action)
        info["wear"] = self.wear
        info["steps"] = len(self.log)
        return obs, reward, terminated, truncated, info


def worn_out(obs, info):
    return {"fall"} if info.get("wear") else set()


class Falling(gym.Wrapper):
    def step(self, action):
        obs, reward, terminated, truncated, info = self.env.step(action)
        info["labels"] = {"fall"} if info["wear"] else set()
        return obs, reward, terminated, truncated, info


@pytest.mark.parametrize("wrap", [Falling, lambda env: rw.Labelled(env, worn_out)])
def test_an_entry_of_info_matters_if_a_label_reads_it(wrap):
    assert risk_of_advancing(wrap(Reporting())) == 1


def test_a_policy_may_not_read_what_is_left_out():
    world = Track(totals)
    env = rw.make_env(world, task="F end", max_steps=4, explore=True)
    assert float(rw.verify(env, lambda obs, rng: 1, 0.9).success) == pytest.approx(5 / 16)
    with pytest.raises(rw.NotExactError, match="'total'"):
        rw.verify(env, lambda obs, rng: int(world.total < 0.15), 0.9)


def test_a_field_that_cannot_be_saved_and_that_nothing_reads_is_left_out():
    assert n_states(Corridor(handle=iter(lambda: threading.Lock(), None))) == 32


def unclear(value):
    """Hides from the search for idle attributes that nothing comes of a value."""


def counts_trips(env, action):
    env.cart.trips += action
    unclear(env.cart.trips)
    return {}


def keeps_a_caption(env, action):
    unclear(env.cart.caption)
    env.cart.caption = str(action)
    return {}


def keeps_a_log(env, action):
    env.log.append(action)
    unclear(env.log)
    return {}


@pytest.mark.parametrize(
    ("record", "name"),
    [(counts_trips, "cart.trips"), (keeps_a_caption, "cart.caption"), (keeps_a_log, "log")],
)
def test_the_advice_to_ignore_works_when_it_is_followed(record, name):
    with pytest.raises(rw.RulewardError) as refusal:
        rw.Explored(Track(record))
    advice = ast.literal_eval(re.search(r"ignore=(\[.*?\])", str(refusal.value))[1])
    assert advice == [name]
    env = rw.make_env(Track(record), task="F end", max_steps=4, explore={"ignore": advice})
    assert float(rw.max_success(env)) == pytest.approx(5 / 16)


def test_a_dotted_name_is_checked_like_any_other():
    with pytest.raises(rw.NotExactError, match=r"depends? on 'cart.cell'"):
        rw.Explored(Track(logs), ignore="cart.cell")
    with pytest.raises(rw.RulewardError, match=r"no attribute 'cart.trail.x'"):
        rw.Explored(Track(logs), ignore="cart.trail.x")


@pytest.mark.parametrize(
    "read",
    [
        lambda env: [0, 1, 2, 1, 0, 1, 2][env.steps],
        lambda env: divmod(env.steps, 3)[1],
        lambda env: int(json.dumps(env.steps)) % 3,
    ],
)
def test_a_step_counter_may_be_used_as_any_number(read):
    class Timed(Corridor):
        def reset(self, *, seed=None, options=None):
            self.steps = 0
            return super().reset(seed=seed)

        def step(self, action):
            self.steps += 1
            return 0, float(self.far(self)), False, False, {}

    env = rw.make_env(Timed(read), max_steps=3, explore=True)
    due = sum(0.5**at * read(SimpleNamespace(steps=at + 1)) for at in range(3))
    assert float(rw.exact_return(env, lambda obs, rng: 0, 0.5)) == pytest.approx(due)
