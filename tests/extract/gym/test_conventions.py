"""Worlds whose rewards, steps or resets follow another library's convention."""

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import PassiveEnvChecker, TimeLimit

import ruleward as rw


class Once(gymnasium.Env):
    """One step, which pays `reward`."""

    def __init__(self, reward=2.0):
        self.reward = reward
        self.observation_space = gymnasium.spaces.Discrete(2)
        self.action_space = gymnasium.spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {"labels": set()}

    def step(self, action):
        return 1, self.reward, True, False, {"labels": {"end"}}


class Six(Once):
    def step(self, action):
        return 1, 2.0, 0.5, True, False, {}


class Four(Once):
    def step(self, action):
        return 1, 2.0, True, {}


class Unseeded(Four):
    def reset(self):
        return 0


class Bare(Once):
    def reset(self, **_):
        return 0


class Pair(Once):
    def reset(self, **_):
        return np.array([0, 0])


class Keyed(rw.KeyedEnv):
    def __init__(self, reward):
        self.reward = reward

    def get_state(self):
        return "here"

    def action_size(self):
        return 1

    def reset(self):
        return "here"

    def step(self, action):
        return rw.StepResult("here", self.reward, True)


def first_reward(env, action=0):
    env.reset(seed=0)
    return env.step(action)[1]


def played(env):
    return rw.run_episode(env, lambda obs, rng: 0, 1, None, 0)[0]


def solved(env):
    return float(rw.solve(env, 0.5).value)


def wrapped(**options):
    return lambda world: first_reward(rw.make_env(world, **options))


def with_table(world):
    world.P = {state: {0: [(1.0, 1, world.reward, True)]} for state in (0, 1)}
    return world


PATHS = {
    "task": wrapped(task="F gold", world_reward=1, propositions=["gold"]),
    "rules": wrapped(rules="G !hot"),
    "labels": wrapped(rules="G !hot", label_fn=lambda obs: set(), propositions=["hot"]),
    "cost": wrapped(rules="G !hot", cost={"end": 1}),
    "clock": wrapped(clock=True, max_steps=3),
    "never-ending": lambda world: (
        played(rw.make_env(world, task=rw.Buchi.from_formula("G F gold"))) + 2
    ),
    "learner": lambda world: rw.q_learning(world, episodes=1, seed=0).rewards[0],
    "episode": played,
    "sample": lambda world: rw.sampled_check(world, lambda obs, rng: 0, 1, 2).value.mean,
    "table": lambda world: solved(with_table(world)),
    "explored": lambda world: solved(rw.make_env(world, explore=True)),
    "explored step": wrapped(explore=True),
    "vector": lambda world: first_reward(rw.make_vec(world, 2), [0, 0])[1],
    "vector with rules": lambda world: first_reward(rw.make_vec(world, 1, rules="G !a"), [0])[0],
}
PAYERS = {name: lambda reward, path=path: path(Once(reward)) for name, path in PATHS.items()} | {
    "keyed": lambda reward: played(Keyed(reward)),
    "outcomes": lambda reward: solved(rw.Model.from_outcomes([[[(1, 0, reward, True)]]])),
    "function": lambda reward: played(
        rw.make_env(Once(), task=rw.RewardMachine({0: {"end": rw.To(rw.DONE, lambda *_: reward)}}))
    ),
}


@pytest.mark.parametrize("path", PAYERS)
def test_a_reward_of_one_entry_is_a_number_and_a_vector_is_refused(path):
    paid = PAYERS[path](np.array([2.0], np.float32))
    assert (np.shape(paid), paid) == ((), pytest.approx(2))
    with pytest.raises(rw.RulewardError, match=r"reward vector array\(\[2., 3.\]\).*LinearReward"):
        PAYERS[path](np.array([2.0, 3.0]))


def test_a_label_function_gets_the_number_and_a_vector_may_be_weighed_outside_the_labels():
    def labels(obs, action, next_obs, reward):
        return {2: {"paid"}}[reward]

    (env := rw.make_env(Once(np.array([2.0])), label_fn=labels)).reset()
    assert env.step(0)[4]["labels"] == {"paid"}
    labelled = rw.make_env(Once(np.array([2.0, 3.0])), label_fn=lambda obs: set())
    assert played(gymnasium.wrappers.TransformReward(labelled, sum)) == 5


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(
    ("world", "message"),
    [
        (Six, "six.*SafetyGymnasium2Gymnasium"),
        (Four, "four values.*GymV21CompatibilityV0"),
        *((each, r"reset\(\) must.*GymV21CompatibilityV0") for each in (Unseeded, Bare, Pair)),
    ],
)
def test_another_convention_is_named_with_its_adapter(path, world, message):
    with pytest.raises(rw.RulewardError, match=message):
        PATHS[path](world())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("wrap", [PassiveEnvChecker, lambda env: TimeLimit(env, 5)])
@pytest.mark.parametrize(("world", "message"), [(Six, "Safety"), (Four, "old Gym"), (Bare, "Gym")])
def test_it_is_named_though_a_wrapper_beneath_meets_it_first(wrap, world, message):
    for path in "rules", "learner":
        with pytest.raises(rw.RulewardError, match=message):
            PATHS[path](wrap(world()))


def test_a_world_of_the_old_package_is_told_of_its_adapter():
    old = type("Env", (), {"__module__": "gym.core"})
    with pytest.raises(rw.RulewardError, match="GymV21CompatibilityV0"):
        rw.make_env(type("Mine", (old,), {})())


def test_a_worlds_own_mistake_in_unpacking_is_not_blamed_on_a_convention():
    class Mistaken(Once):
        def step(self, action):
            _, _, _, _, _ = range(6)

    with pytest.raises(ValueError, match=r"^too many values to unpack"):
        PATHS["rules"](Mistaken())
