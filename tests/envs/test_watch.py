"""A shield notices whatever changes after it was made."""

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv
from gymnasium.error import ResetNeeded
from gymnasium.wrappers import TimeLimit

import ruleward as rw

UP, RIGHT, DOWN, LEFT = range(4)
BROKEN = r"promise no longer holds.*make the environment and its shield anew"


def play(env, episodes, action=RIGHT, seed=lambda episode: None if episode else 0):
    """Return the number of steps taken."""
    steps = 0
    for episode in range(episodes):
        env.reset(seed=seed(episode))
        over = False
        while not over:
            steps, over = steps + 1, any(env.step(action)[2:4])
    return steps


class Doors(rw.GridWorld):
    open = (True, True, True, True)

    def action_masks(self):
        return np.array(self.open)


class Setting:
    """A shielded corridor, and the ways to change it behind the shield's back."""

    def __init__(self):
        self.world, self.lava = Doors("S..."), {3}
        self.limit = TimeLimit(self.world, 6)
        self.env = rw.make_env(self.limit, rules="G !L", label_fn=self.labels, max_risk=0)

    def labels(self, obs):
        return {"L"} if obs in self.lava else set()

    def move_lava(self):
        self.lava.add(1)

    def light_start(self):
        self.lava.add(0)

    def lengthen(self):
        self.limit._max_episode_steps = 60

    def lift_limit(self):
        self.limit._max_episode_steps = float("inf")

    def close_door(self):
        self.world.open = (True, True, True, False)

    def rebuild(self):
        self.world.__init__("S...", slip=1e-6)


CHANGES = {
    Setting.move_lava: "at step 1 of the episode, state 0, action 1 really gave",
    Setting.light_start: "reset really gave",
    Setting.lengthen: "at step 6 of the episode, the time limit did not end",
    Setting.lift_limit: "at step 6 of the episode, the time limit did not end",
    Setting.close_door: r"offered the actions \[0, 1, 2\] in state 0",
    Setting.rebuild: "rebuilt",
}


@pytest.mark.parametrize("change", CHANGES)
def test_real_steps_raise_at_the_first_difference(change):
    setting = Setting()
    assert play(setting.env, 2) == 12
    change(setting)
    with pytest.raises(rw.NotExactError, match=BROKEN) as refusal:
        play(setting.env, 1)
    refusal.match(CHANGES[change])
    with pytest.raises(ResetNeeded):
        setting.env.step(RIGHT)


@pytest.mark.parametrize("go_on", [lambda env: env.step(RIGHT), lambda env: env.reset()])
def test_other_masks_show_at_the_next_step_or_reset(go_on):
    (setting := Setting()).env.reset(seed=0)
    setting.close_door()
    with pytest.raises(rw.NotExactError, match="offered the actions"):
        go_on(setting.env)


@pytest.mark.parametrize("change", CHANGES)
def test_calls_that_take_no_real_step_refuse_a_stale_shield_too(change):
    env = (setting := Setting()).env
    agent = rw.q_learning(env, steps=100, seed=0)
    assert agent.compiled
    change(setting)
    for call in (
        lambda: rw.q_learning(env, steps=100, seed=0),
        lambda: rw.verify(env, agent, 0.9),
        lambda: rw.solve(env, 0.9),
    ):
        with pytest.raises(rw.NotExactError, match=BROKEN) as refusal:
            call()
        refusal.match("not those that were shielded|counts on a time limit of 6 steps")


def test_a_built_in_world_that_is_rebuilt_with_other_odds_alone_is_noticed():
    world = rw.GridWorld("S.L", slip=0.1)
    env = rw.make_env(world, rules="G !L", max_steps=5, max_risk=0.5)
    world.__init__("S.L", slip=0.11)
    for call in env.reset, lambda: rw.solve(env, 0.9):
        with pytest.raises(rw.NotExactError, match=BROKEN):
            call()


def test_other_rewards_and_a_shorter_limit_keep_the_promise():
    setting = Setting()
    setting.world.__init__("S...", step_reward=-1)
    setting.limit._max_episode_steps = 4
    assert play(setting.env, 2) == 8
    assert rw.verify(setting.env, lambda obs, rng: RIGHT, 0.9).violation.high == 0


def shielded_lake():
    def labels(obs):
        return {"hole"} if obs in (5, 7, 11, 12) else set()

    return rw.make_env(
        gymnasium.make("FrozenLake-v1"), rules="G !hole", label_fn=labels, max_risk=0
    )


@pytest.mark.parametrize("seed", [lambda episode: None if episode else 0, lambda episode: episode])
def test_other_odds_of_the_same_outcomes_are_noticed(seed):
    env = shielded_lake()
    env.unwrapped.P = FrozenLakeEnv(success_rate=0.45).P
    with pytest.raises(rw.NotExactError, match=r"times in \d+, where the table says 0\.\d+"):
        play(env, 100, seed=seed)


@pytest.mark.parametrize("seeds", [1, 3, 1000])
def test_repeating_a_seed_is_not_taken_for_other_odds(seeds):
    assert play(shielded_lake(), 150, seed=lambda episode: episode % seeds) == 15_000
