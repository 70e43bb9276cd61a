"""Code that a model does not show is honoured by stepping, and refused by exact functions."""

import itertools

import numpy as np
import pytest
from gymnasium.wrappers import TimeLimit
from specimens import assert_holds, doubled, letter_env, reach, stepped

import ruleward as rw


def right(obs, rng):
    return 1


def corridor(kind=rw.GridWorld):
    return kind("S.G", rewards={"G": 1}, terminal="G")


def with_double_step(kind):
    class Doubling(kind):
        def step(self, action):
            obs, reward, *rest = super().step(action)
            return obs, 2 * reward, *rest

    return Doubling


def patched(env):
    env.step = doubled(corridor()).step
    env.reset = env.step.__self__.reset
    return env


DOUBLED = {
    "wrapper": lambda: doubled(corridor()),
    "outside the task": lambda: doubled(rw.CrossProduct(corridor(), reach("G"))),
    "inside the task": lambda: rw.CrossProduct(doubled(corridor()), reach("G", 0), world_reward=1),
    "under a known wrapper": lambda: TimeLimit(doubled(corridor()), 50),
    "world subclass": lambda: corridor(with_double_step(rw.GridWorld)),
    "task subclass": lambda: with_double_step(rw.CrossProduct)(corridor(), reach("G")),
    "labels subclass": lambda: with_double_step(rw.Labelled)(corridor(), None),
    "limit subclass": lambda: with_double_step(TimeLimit)(corridor(), 50),
    "patched instance": lambda: patched(corridor()),
}


@pytest.mark.parametrize("name", DOUBLED)
def test_doubled_rewards_are_learnt_and_sampled_but_never_certified(name):
    env = DOUBLED[name]()
    for learner in (rw.q_learning, rw.sarsa, rw.expected_sarsa):
        agent = learner(env, 30, alpha=1, epsilon=0, seed=0)
        assert (agent.compiled, agent.q_table.max(), agent.rewards[-1]) == (False, 2, 2)
    assert rw.estimate_return(env, right, 0.5, 3) == (1, 0)
    for exact in (rw.exact_return, rw.verify, lambda env, _, gamma: rw.solve(env, gamma)):
        with pytest.raises(rw.NotExactError, match=r"TransformReward|Doubling|overrides step"):
            exact(env, right, 0.5)


def test_max_success_and_counterfactual_learning_refuse_a_wrapper_outside_the_task():
    with pytest.raises(rw.NotExactError, match="TransformReward"):
        rw.max_success(doubled(letter_env()))
    with pytest.raises(rw.RulewardError, match="TransformReward"):
        rw.q_learning(doubled(letter_env()), 1, counterfactual=True)


def test_a_recorder_sees_every_step_and_does_not_stop_a_certificate():
    env = stepped(corridor())
    assert rw.q_learning(env, 5, seed=0).lengths.tolist() == list(env.length_queue)
    assert_holds(rw.exact_return(env, right, 0.5), 0.5)


def hidden_input(source):
    """Return a world, and a function whose answer depends on more than a step of that world."""
    world = rw.GridWorld("S....")
    limited, rng, calls = TimeLimit(world, 20), np.random.default_rng(0), itertools.count()
    limited.reset()
    return limited, {
        "random": lambda: rng.random() < 0.5,
        "calls": lambda: next(calls) % 7 == 0,
        "world": lambda: world.s == 2,
        "clock": lambda: limited._elapsed_steps > 3,
    }[source]


@pytest.mark.parametrize("source", ["random", "calls", "world", "clock"])
@pytest.mark.parametrize("role", ["label", "reward"])
def test_a_function_that_reads_more_than_its_arguments_gets_no_certificate(role, source):
    world, hidden = hidden_input(source)
    if role == "label":
        labelled = rw.Labelled(world, lambda obs: {"goal"} if hidden() else set(), ["goal"])
        env = rw.CrossProduct(labelled, reach())
    else:
        machine = rw.RewardMachine({0: {"": rw.To(0, lambda *step: float(hidden()))}})
        env = rw.CrossProduct(world, machine)
    with pytest.raises(rw.NotExactError, match="more than its arguments"):
        rw.verify(env, right, 0.9)
    agent = rw.q_learning(env, 10, seed=0)
    assert (agent.compiled, agent.rewards.max() > 0) == (False, True)


def test_checking_a_function_leaves_a_running_episode_as_it_was():
    def walk(interrupt):
        env = rw.CrossProduct(
            rw.GridWorld("S" + "." * 20, slip=0.5), reach(), lambda s: ["goal"] * (s == 20)
        )
        env.reset(seed=1)
        return [(env.step(1)[0][0], interrupt and rw.solve(env, 0.9))[0] for _ in range(5)]

    assert walk(True) == walk(False)
