"""Tables that are wrong in a way that only one part of the table check can see."""

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Discrete

import ruleward as rw


class World(gymnasium.Env):
    """Shows the table `told`, and steps by the table `real`."""

    def __init__(self, told, real=None):
        self.P, self.real = told, real or told
        self.observation_space, self.action_space = Discrete(len(told)), Discrete(len(told[0]))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.s = self.start()
        return self.s, {}

    def step(self, action):
        draw = self.draw()
        for outcome in self.real[self.s][action]:
            if (draw := draw - outcome[0]) < 0:
                break
        _, self.s, reward, ended = outcome
        return self.s, reward, ended, False, {}

    def start(self):
        return 0

    def draw(self):
        return self.np_random.random()


class Unplaceable(World):
    """Keeps its state in a list, so that it can only be walked."""

    s = property(lambda self: self.place[0], lambda self, s: setattr(self, "place", [s]))


def coin(heads, to=0, ended=True):
    """Return an action that pays 1 with this chance."""
    return [(heads, to, 1.0, ended), (1 - heads, to, 0.0, ended)]


def assert_refused(world, why="disagrees"):
    with pytest.raises(rw.NotExactError, match=why):
        rw.solve(world, 0.9)


@pytest.mark.parametrize("kind", [World, Unplaceable])
def test_an_honest_table_is_trusted(kind):
    assert float(rw.solve(kind([[coin(0.5), coin(0.7)]]), 0.9).value) == pytest.approx(0.7)


class Wandering(World):
    def start(self):
        return int(self.np_random.random() < 0.01)


def test_several_starts_with_no_odds_are_refused():
    assert_refused(Wandering([[coin(0.5)]] * 2), "several states")


@pytest.mark.parametrize("odds", [(1, 0), (0.9, 0.1)])
def test_a_start_that_is_missing_or_has_the_wrong_odds_is_refused(odds):
    world = Wandering([[coin(0.5)]] * 2)
    world.initial_state_distrib = np.array(odds)
    assert_refused(world, "reset")


def test_a_single_start_outside_the_table_is_refused():
    class Straying(World):
        initial_state_distrib, resets = np.array([1, 0]), 0

        def start(self):
            self.resets += 1
            return int(self.resets == 50)

    assert_refused(Straying([[coin(0.5)]] * 2), "reset")


def test_a_table_whose_rows_are_not_those_of_the_spaces_is_refused():
    world = World([[coin(0.5), coin(0.5)]])
    world.action_space = Discrete(3, start=-1)
    assert_refused(world, "spaces|Discrete")


def test_rows_whose_errors_cancel_are_refused():
    assert_refused(World([[coin(0.5), coin(0.5)]], [[coin(0.4), coin(0.6)]]))


def test_even_odds_that_lean_one_way_in_every_row_are_refused():
    """No row is tried often enough to tell, and the two outcomes together always come up right."""
    told, real = ([[coin(p, (s + 1) % 1000, False)] for s in range(1000)] for p in (0.5, 0.56))
    assert_refused(World(told, real))


def test_odds_that_are_off_at_a_different_place_in_each_row_are_refused():
    def table(likely):
        odds = [likely, *[(1 - likely) / 7] * 7]
        return [
            [[(odds[(s + k) % 8], (s + 1) % 400, float(k), False) for k in range(8)]]
            for s in range(400)
        ]

    assert_refused(World(table(0.3), table(0.345)))


def test_a_row_that_no_walk_reaches_is_tried_many_times():
    first = [[(1 - 1e-9, 1, 0.0, False), (1e-9, 2, 0.0, False)]]
    told, real = ([first, [coin(0.5)], [coin(heads)]] for heads in (0.5, 0.6))
    assert_refused(World(told, real), "state 2")


def test_a_world_that_can_only_be_walked_is_tried_as_often_as_any_other():
    class Even(Unplaceable):
        draws = 0.5

        def draw(self):
            self.draws = (self.draws + 0.6180339887) % 1  # Evenly spread, so no luck is involved.
            return self.draws

    assert_refused(Even([[coin(0.5)]], [[coin(0.537)]]))


def test_a_constant_that_equals_the_only_state_seen_is_not_taken_for_the_state():
    """Setting it would seem to try state 1, while the world really stays in state 0."""
    first = [[(1 - 1e-9, 0, 0.0, False), (1e-9, 1, 0.0, False)]]
    world = Unplaceable([first, first], [first, [coin(1)]])
    world.level = 0
    assert_refused(world, "reached")


def test_memory_that_shows_only_after_a_long_and_risky_run_is_refused():
    class Wearing(World):
        def start(self):
            self.wear = 0.0
            return 0

        def step(self, action):
            self.wear += action
            obs, reward, *rest = super().step(action)
            return obs, reward - (self.wear > 50), *rest

    risky = [(0.999, 0, 0.0, False), (0.001, 0, 0.0, True)]
    assert_refused(Wearing([[[(1.0, 0, 0.0, False)], risky]]))
