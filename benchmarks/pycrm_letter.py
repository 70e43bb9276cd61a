"""Letter World written against PyCRM's classes, since its wheel holds no worlds.

Where PyCRM leaves a choice, this takes the faster: plain comparisons in the labelling function, and
short integer observations in place of the default one-hot ones.
"""

from enum import Enum

import gymnasium
import numpy as np
from pycrm.automaton import CountingRewardMachine
from pycrm.crossproduct import CrossProduct
from pycrm.label import LabellingFunction

Letter = Enum("Letter", "A B C")

MOVES = [(0, 1), (0, -1), (-1, 0), (1, 0)]
# Each edge has its next state, its change to the counter and its reward.
EDGES = {
    0: {"A / (-)": (0, (1,), -0.1), "B / (-)": (1, (0,), -0.1), "/ (-)": (0, (0,), -0.1)},
    1: {"C / (NZ)": (1, (-1,), -0.1), "C / (Z)": (-1, (0,), 1.0), "/ (-)": (1, (0,), -0.1)},
}


class Ground(gymnasium.Env):
    """It draws once a step, as Ruleward's worlds do, so that one seed gives one trajectory."""

    action_space = gymnasium.spaces.Discrete(4)

    def __init__(self, seed):
        self.draw = np.random.default_rng(seed).random

    def reset(self, *, seed=None, options=None):
        self.seen, self.row, self.column = 0, 1, 3
        return np.array((0, 1, 3)), {}

    def step(self, action):
        down, right = MOVES[action]
        self.row, self.column = min(max(self.row + down, 0), 2), min(max(self.column + right, 0), 6)
        if self.draw() >= 0.5 and self.row == 1 and self.column == 0:
            self.seen = 1
        return np.array((self.seen, self.row, self.column)), 0.0, False, False, {}


class Letters(LabellingFunction):
    @LabellingFunction.event
    def a(self, obs, action, next_obs):
        return Letter.A if next_obs.tolist() == [0, 1, 0] else None

    @LabellingFunction.event
    def b(self, obs, action, next_obs):
        return Letter.B if next_obs.tolist() == [1, 1, 0] else None

    @LabellingFunction.event
    def c(self, obs, action, next_obs):
        return Letter.C if next_obs.tolist() == [1, 1, 5] else None


class TutorialLetters(LabellingFunction):
    """The same labels, found by comparing arrays, which is the way of PyCRM's tutorial."""

    first, last = np.array((1, 0)), np.array((1, 5))

    @LabellingFunction.event
    def a(self, obs, action, next_obs):
        return Letter.A if not next_obs[0] and np.array_equal(next_obs[1:], self.first) else None

    @LabellingFunction.event
    def b(self, obs, action, next_obs):
        return Letter.B if next_obs[0] and np.array_equal(next_obs[1:], self.first) else None

    @LabellingFunction.event
    def c(self, obs, action, next_obs):
        return Letter.C if next_obs[0] and np.array_equal(next_obs[1:], self.last) else None


def column(at):
    return {u: {guard: edge[at] for guard, edge in edges.items()} for u, edges in EDGES.items()}


class Machine(CountingRewardMachine):
    u_0, c_0 = 0, (0,)

    def __init__(self, counters):
        super().__init__(Letter)
        self.replayed = [(count,) for count in range(counters)]

    def _get_state_transition_function(self):
        return column(0)

    def _get_counter_transition_function(self):
        return column(1)

    def _get_reward_transition_function(self):
        return column(2)

    def sample_counter_configurations(self):
        return self.replayed


class LetterWorld(CrossProduct):
    action_space = Ground.action_space

    def __init__(self, counters, max_steps, letters):
        super().__init__(Ground(seed=0), Machine(counters), letters(), max_steps)
        self.earlier_steps = self.steps = 0

    def reset(self, *, seed=None, options=None):
        self.earlier_steps += self.steps
        return super().reset(seed=seed, options=options)

    def _get_obs(self, ground_obs, u, c):
        return np.array((*ground_obs.tolist(), u, *c))

    def to_ground_obs(self, obs):
        return obs[:3]
