"""Work that would take hours is refused at once, and work that only begins slowly is not."""

import re

import gymnasium
import pytest
from gymnasium.spaces import Discrete

import ruleward as rw
from ruleward._extract.explore import census, workload

SECONDS_A_STEP = 0.002


@pytest.fixture
def clock(monkeypatch):
    """Make the time go by the steps of `Line`, so that nothing here depends on the machine."""
    monkeypatch.setattr(workload, "thread_time", now)
    monkeypatch.setattr(census, "thread_time", now)
    began = now()
    return lambda: now() - began


# Exploring does not look inside Ruleward's modules, so a count that is kept there is no state.
def now():
    return vars(workload).get("steps_of_tests", 0) * SECONDS_A_STEP


def tick():
    vars(workload)["steps_of_tests"] = vars(workload).get("steps_of_tests", 0) + 1


class Line(gymnasium.Env):
    """A ring. Each step makes a draw of `width` values, and moves by up to `reach` cells."""

    def __init__(self, cells, width, reach, first_width=None):
        self.observation_space = Discrete(cells + 1)
        self.action_space = Discrete(4)
        self.cells = cells
        self.width = width
        self.reach = reach
        self.first_width = first_width or width

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = self.cells
        return self.cell, {}

    def step(self, action):
        tick()
        width = self.first_width if self.cell == self.cells else self.width
        move = int(self.np_random.integers(width)) % self.reach
        self.cell = (self.cell + move + int(action)) % self.cells
        return self.cell, 0.0, False, False, {}


def estimated_hours(world):
    with pytest.raises(rw.LimitError, match="explored_seconds is 900") as refusal:
        rw.Explored(world)
    amount, unit = re.search(r"about ([\d,]+) (\w+) or more", str(refusal.value)).groups()
    return int(amount.replace(",", "")) * {"minutes": 1 / 60, "hours": 1, "days": 24}[unit]


def test_many_draws_are_refused_within_the_first_action(clock):
    hours = 400 * 4 * 5000 * SECONDS_A_STEP / 3600
    assert estimated_hours(Line(400, 5000, 400)) == pytest.approx(hours, rel=0.2)
    assert clock() < 6


def test_a_long_narrow_world_is_refused_though_the_search_knows_few_states(clock):
    assert estimated_hours(Line(100_000, 1000, 2)) > 0.25
    assert clock() < 6


def test_many_quick_states_are_refused_by_their_pace(clock, monkeypatch):
    monkeypatch.setattr(rw.limits, "explored_seconds", 30)
    with pytest.raises(rw.LimitError, match=r"would take about .* at least 4,\d\d\d states"):
        rw.Explored(Scattered(5000, 1, 1))
    assert clock() < 6


class Scattered(Line):
    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = int(self.np_random.integers(self.cells))
        return self.cell, {}


def test_one_slow_state_is_not_taken_for_the_rule(clock, monkeypatch):
    def explored():
        return rw.Explored(Line(500, 1, 500, first_width=500)).known_world(rewards=True).model

    broken_off = explored()
    monkeypatch.setattr(workload, "_FIRST_SECONDS", 1e9)
    undisturbed = explored()
    assert broken_off.n_states == 501
    assert broken_off.mdp.successor.tolist() == undisturbed.mdp.successor.tolist()


def test_work_that_cannot_be_foreseen_stops_at_the_limit(clock, monkeypatch):
    monkeypatch.setattr(rw.limits, "explored_seconds", 5)
    with pytest.raises(rw.LimitError, match="explored_seconds is 5"):
        rw.Explored(Line(100_000, 1, 1))
    assert 4 < clock() < 6
