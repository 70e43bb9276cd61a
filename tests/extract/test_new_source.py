"""A new kind of model is one class. This file is all that one needs, and nothing else knows it."""

import gymnasium
import numpy as np
import pytest

import ruleward as rw
from ruleward._envs.bind import bind
from ruleward._extract.sources.kinds import register
from ruleward._extract.sources.published_table import PublishedTable
from ruleward._mdp.tables import from_rows


@register
class TransitionArray(PublishedTable):
    """``transitions[s, a, s']``, with a reward and an ending for each state that is entered."""

    title = "array of transitions"

    @classmethod
    def recognises(cls, env):
        return hasattr(env, "transition_array")

    @classmethod
    def table_of(cls, env, *, masked):
        chances = env.transition_array
        rows = [
            (state, action, chances[state, action, to], to, env.prizes[to], env.final[to])
            for state, action, to in np.argwhere(chances).tolist()
        ]
        return from_rows(*chances.shape[:2], rows, start=0)


BANK, PATH, GOAL, RIVER = range(4)
WALK, JUMP = range(2)
GAMMA = 0.5


def crossing(fall=0.2):
    """Walking takes two safe steps. Jumping takes one, and may end in the river."""
    chances = np.zeros((4, 2, 4))
    chances[BANK, WALK, PATH] = 1
    chances[BANK, JUMP, [GOAL, RIVER]] = 1 - fall, fall
    chances[PATH, WALK, GOAL] = chances[PATH, JUMP, BANK] = 1
    chances[GOAL, :, GOAL] = chances[RIVER, :, RIVER] = 1
    return chances


class Crossing(gymnasium.Env):
    observation_space = gymnasium.spaces.Discrete(4)
    action_space = gymnasium.spaces.Discrete(2)
    prizes = (0.0, 0.0, 1.0, 0.0)
    final = (False, False, True, True)

    def __init__(self, published=None):
        self.real = crossing()
        self.transition_array = self.real if published is None else published

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell = BANK
        return self.cell, {}

    def step(self, action):
        thresholds = self.real[self.cell, action].cumsum()
        self.cell = int(thresholds.searchsorted(self.np_random.random(), side="right"))
        return self.cell, self.prizes[self.cell], self.final[self.cell], False, {}


def labels(obs):
    return {GOAL: {"goal"}, RIVER: {"wet"}}.get(obs, set())


def made(published=None, **options):
    world = Crossing(published)
    return rw.make_env(
        world, label_fn=labels, task="F goal", rules="G !wet", max_steps=6, **options
    )


def always(action):
    return lambda obs, rng: action


def test_verify_gives_the_known_figures_and_says_what_they_assume():
    found = rw.verify(made(), always(JUMP), GAMMA)
    assert float(found.value) == pytest.approx(0.8)
    assert float(found.violation) == pytest.approx(0.2)
    assert found.assumes[0].startswith("The array of transitions describes Crossing")


@pytest.mark.parametrize("shield", ["mask", "budget"])
@pytest.mark.parametrize(("max_risk", "may_jump"), [(0.1, False), (0.25, True)])
def test_a_shield_allows_the_jump_just_if_the_bound_does(shield, max_risk, may_jump):
    env = made(max_risk=max_risk, shield=shield)
    env.reset(seed=0)
    assert env.action_masks().tolist() == [True, may_jump]
    assert float(rw.verify(env, always(JUMP), GAMMA).violation) == pytest.approx(0.2 * may_jump)


def test_a_compiled_learner_finds_the_jump():
    env = bind(made())
    agent = rw.q_learning(env, gamma=GAMMA, steps=20_000, seed=0)
    assert agent.compiled
    assert float(rw.verify(env, agent, GAMMA).value) == pytest.approx(0.8)


def test_a_compiled_vector_falls_as_often_as_the_world():
    vector = rw.make_vec(made(), 5000)
    assert vector.compiled
    vector.reset(seed=0)
    rewards = vector.step(np.full(5000, JUMP))[1]
    assert rewards.mean() == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize("claimed", [0.0, 0.05], ids=["an outcome missing", "wrong odds"])
def test_a_wrong_array_is_refused(claimed):
    env = made(crossing(claimed))
    with pytest.raises(rw.NotExactError, match="its array of transitions disagrees"):
        rw.verify(env, always(WALK), GAMMA)
    with pytest.raises(rw.NotExactError, match="its array of transitions disagrees"):
        rw.Shield(env, 0.1)
    vector = rw.make_vec(env, 5000)  # It goes by the code, and not by the array.
    vector.reset(seed=0)
    cells = vector.step(np.full(5000, JUMP))[0][:, 0]
    assert np.mean(cells == RIVER) == pytest.approx(0.2, abs=0.03)


def test_an_array_that_does_not_fit_the_spaces_is_refused():
    with pytest.raises(rw.NotExactError, match="has 4 states and 1 actions"):
        rw.verify(made(crossing()[:, :1]), always(WALK), GAMMA)
