"""A Monitor, or Gymnasium's recorder, beneath the task or the rules."""

import numpy as np
import pytest
from gymnasium.wrappers import RecordEpisodeStatistics, TransformReward
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

import ruleward as rw


class Right:
    calls = 0

    def predict(self, obs, **_):
        self.calls += 1
        assert self.calls < 100, "No episode is reported."
        return np.ones(len(obs), int), None


def world(terminal=""):
    return rw.GridWorld(
        "SaG", labels={"a": "a", "G": "goal"}, rewards={"G": 7}, step_reward=-1, terminal=terminal
    )


def last_report(env):
    env.reset()
    while not any((step := env.step(1))[2:4]):
        pass
    return step[4]


@pytest.mark.parametrize(
    ("terminal", "options", "total", "length"),
    [
        ("G", {"task": "F goal"}, 1, 2),
        ("", {"task": "F a"}, 1, 1),
        ("G", {"rules": "G !a", "penalty": 10}, 6 - 20, 2),
        ("G", {"rules": "G !a", "terminate": True}, -1, 1),
        ("", {"task": "F goal", "rules": "G !a", "penalty": 10}, 1 - 20, 2),
        ("", {"rules": "G !a", "max_steps": 1}, -1, 1),
        ("", {"clock": True, "max_steps": 2}, 6, 2),
        ("", {"task": "F a", "rules": "G !goal", "max_risk": 0, "max_steps": 5}, 1, 1),
    ],
)
def test_the_agents_own_episodes_are_reported(terminal, options, total, length):
    envs = make_vec_env(
        lambda: world(terminal), 2, wrapper_class=rw.make_env, wrapper_kwargs=options
    )
    found = evaluate_policy(Right(), envs, 4, return_episode_rewards=True)
    assert found == ([total] * 4, [length] * 4)
    report = last_report(rw.make_env(RecordEpisodeStatistics(world(terminal)), **options))
    assert (report["episode"]["r"], report["episode"]["l"]) == (total, length)


def test_a_recorder_that_is_meant_for_the_worlds_return_keeps_it():
    scaled = TransformReward(Monitor(world("G")), lambda reward: reward / 10)
    assert last_report(rw.make_env(scaled, rules="G !a"))["episode"]["r"] == 6
    named = RecordEpisodeStatistics(world("G"), stats_key="world")
    report = last_report(RecordEpisodeStatistics(rw.make_env(named, task="F goal")))
    assert (report["world"]["r"], report["episode"]["r"]) == (6, 1)


def test_a_check_in_the_middle_of_an_episode_leaves_its_total_alone():
    def labels(obs):  # A user's function is tried out on real steps.
        return {"goal"} if obs == 2 else set()

    env = rw.make_env(Monitor(world()), task="F goal", world_reward=1, label_fn=labels, max_steps=9)
    env.reset(), env.step(1)
    assert rw.max_success(env).low == 1
    assert env.step(1)[4]["episode"]["r"] == 6 + 1


def test_a_monitors_file_has_each_of_the_agents_episodes_once(tmp_path):
    def labels(obs):  # A user's function is tried out on real steps, which are no episodes.
        return [set(), {"a"}, {"goal"}][obs]

    monitor = Monitor(world("G"), str(tmp_path / "log"))
    env = rw.make_env(monitor, task="F goal", rules="G !a", penalty=10, label_fn=labels)
    last_report(env)
    rw.max_success(env)
    last_report(rw.make_env(monitor, task="F a"))
    env.close()
    rows = np.loadtxt(tmp_path / "log.monitor.csv", delimiter=",", skiprows=2)
    assert rows[:, :2].tolist() == [[1 - 20, 2], [1, 1]]


def test_a_monitor_that_would_miss_episodes_is_refused():
    with pytest.raises(rw.RulewardError, match="Monitor lies beneath max_steps"):
        rw.make_env(Monitor(world()), max_steps=3)
