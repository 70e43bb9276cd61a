"""Worlds whose states are strings."""

import asyncio

import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env

import ruleward as rw


class Corridor(rw.KeyedEnv):
    def __init__(self, names=tuple("0123456789")):
        self.names, self.position = names, 0

    def get_state(self):
        return self.names[self.position]

    def action_size(self):
        return 2

    def reset(self):
        self.position = 0
        return self.get_state()

    def step(self, action):
        self.position = max(0, self.position + 2 * action - 1)
        done = self.position == 9
        labels = {"labels": {5: ["middle"], 9: ["end"]}.get(self.position, [])}
        return rw.StepResult(self.get_state(), 1 if done else -0.01, done, labels)

    def render(self):
        return "." * self.position + "x"


class AsyncCorridor(Corridor):
    async def reset(self):
        return super().reset()

    async def step(self, action):
        await asyncio.sleep(0)
        return super().step(action)


def assert_learns(world, learner=rw.q_learning):
    agent = learner(world, 40, alpha=0.5, seed=0)
    value, rewards = rw.run_episode(world, agent, 0.9, 100)
    assert (value, len(rewards), agent.compiled) == (pytest.approx(0.373513931), 9, False)
    return agent


@pytest.mark.parametrize("learner", [rw.q_learning, rw.sarsa, rw.expected_sarsa])
def test_the_corridor_is_learnt_alike_plain_and_async(learner):
    plain, waiting = assert_learns(Corridor(), learner), assert_learns(AsyncCorridor(), learner)
    assert np.array_equal(plain.q_table, waiting.q_table)


def test_an_async_world_works_inside_a_running_loop():
    async def notebook_cell():
        return assert_learns(AsyncCorridor())

    assert asyncio.run(notebook_cell()).predict("4") == 1


def test_an_error_in_an_async_step_reaches_the_caller():
    class Broken(AsyncCorridor):
        async def step(self, action):
            raise ConnectionError("the game has gone")

    with pytest.raises(ConnectionError, match="has gone"):
        rw.q_learning(Broken(), 1)


@pytest.mark.parametrize("obs_type", ["flat", "dict"])
@pytest.mark.parametrize(
    "label_fn", [None, lambda key: {"5": ["middle"], "9": ["end"]}.get(key, [])]
)
@pytest.mark.parametrize("kind", [Corridor, AsyncCorridor])
def test_tasks_and_rules_read_the_worlds_labels_or_a_functions(kind, label_fn, obs_type):
    task, rules = "F(middle & F end)", "G !middle"
    env = rw.make_env(
        kind(), None, 50, task=task, rules=rules, label_fn=label_fn, obs_type=obs_type
    )
    agent = rw.q_learning(env, 30, alpha=1, initial_q=1, counterfactual=True, seed=0).learn(env, 30)
    check = rw.sampled_check(env, agent, 0.9, 5)
    assert (check.success.mean, check.violation.mean) == (1, 1)
    assert check.value.mean == pytest.approx(0.9**8)
    with pytest.raises(rw.NotExactError, match="KeyedEnv"):
        rw.verify(env, agent, 0.9)


ODD = ("", " ", "a\x00", "a", "\ud800", "é\n\r", '{"x":[1]}', "0", "00", "🙂" * 999)


@pytest.mark.parametrize("task", [None, "F end"])
def test_agents_save_and_load_with_any_keys(task, tmp_path):
    env = rw.make_env(Corridor(ODD), task=task)
    agent = rw.q_learning(env, 20, seed=0)
    agent.save(tmp_path / "agent.npz")
    loaded = rw.load_agent(tmp_path / "agent.npz")
    for obs in [(key, 0) if task else key for key in ODD]:
        assert np.array_equal(loaded.q_values(obs), agent.q_values(obs))
    assert np.array_equal(loaded.learn(env, 5).q_table, agent.learn(env, 5).q_table)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_it_becomes_a_proper_gymnasium_environment():
    env = rw.make_env(Corridor())
    check_env(env)
    env.reset()
    assert [env.step(1)[2] for _ in range(9)] == [False] * 8 + [True]
    assert env.render() == ".........x"
    with pytest.raises(ResetNeeded):
        env.step(1)


@pytest.mark.parametrize(
    ("method", "result", "why"),
    [
        ("reset", 0, "StateEncoder"),
        ("step", ("1", 0.0, False), "must return a StepResult"),
        ("step", rw.StepResult("1", float("nan"), False), "reward"),
        ("action_size", 0, "action_size"),
    ],
)
def test_a_wrong_answer_is_refused_by_name(method, result, why):
    setattr(world := Corridor(), method, lambda *_: result)
    with pytest.raises(rw.RulewardError, match=why):
        rw.q_learning(world, steps=5)


def test_numbers_are_refused_with_the_observation_types_that_serve():
    with pytest.raises(rw.RulewardError, match="Use obs_type='dict'"):
        rw.make_env(Corridor(), task="F end", obs_type="box")


def test_states_are_encoded_compactly_and_come_back():
    encode, state = rw.StateEncoder.encode, {"position": 5, "inventory": ["sword"]}
    assert encode(state) == '{"position":5,"inventory":["sword"]}'
    assert rw.StateEncoder.decode(encode(state)) == state
    assert encode({"b": np.int8(1), "a": np.eye(1, dtype=bool)}) == '{"b":1,"a":[[true]]}'
    assert encode({"b": 1, "a": 2}, sort_keys=True) == '{"a":2,"b":1}'
    assert encode({np.int64(3): [{np.str_("k"): np.float32(0.5)}]}) == '{"3":[{"k":0.5}]}'
    with pytest.raises(rw.RulewardError, match="set is no"):
        encode({1})
    with pytest.raises(rw.RulewardError, match="not an encoded state"):
        rw.StateEncoder.decode("{")
