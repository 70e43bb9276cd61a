"""SafetyCallback, against counts that are kept outside Stable-Baselines3."""

import csv

import gymnasium
import numpy as np
import pytest
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import DummyVecEnv

import ruleward as rw


class Watched(gymnasium.Wrapper):
    """Keeps each step's labels, and whether its action was forbidden, by episode."""

    def __init__(self, **options):
        world = rw.GridWorld("LS.p")
        super().__init__(rw.make_env(world, rules="G !L", max_steps=5, obs_type="box", **options))
        self.shielded, self.episodes = "max_risk" in options, []

    def reset(self, **options):
        self.episodes.append([])
        return self.env.reset(**options)

    def step(self, action):
        forbidden = self.shielded and not self.env.action_masks()[action]
        step = self.env.step(int(action))
        self.episodes[-1].append({*step[4]["labels"], *["forbidden"] * bool(forbidden)})
        return step


def counts(envs, label):
    return np.array([sum(label in each for each in run) for env in envs for run in env.episodes])


def test_violations_and_costs_of_several_environments_reach_the_log(tmp_path):
    envs = [Watched(cost={"p": 2.5}) for _ in range(2)]
    model = PPO("MlpPolicy", DummyVecEnv([lambda env=env: env for env in envs]), n_steps=160)
    model.n_epochs = 1
    model.set_random_seed(0)
    model.set_logger(configure(str(tmp_path), ["csv"]))
    model.learn(320, safety := rw.sb3.SafetyCallback())
    model.logger.close()
    (row,) = csv.DictReader((tmp_path / "progress.csv").read_text().splitlines())
    broken, cost = np.count_nonzero(counts(envs, "L")), 2.5 * counts(envs, "p").sum()
    assert 0 < broken < counts(envs, "L").sum()
    assert safety.violations == int(row["safety/violations"]) == broken
    assert safety.cost == float(row["safety/cost"]) == cost > 0
    assert float(row["safety/violation_rate"]) == pytest.approx(broken / 64)
    assert float(row["safety/ep_cost_mean"]) == pytest.approx(cost / 64)
    assert safety.replaced is None
    assert "safety/replaced" not in row


def test_replaced_actions_are_counted_over_several_calls():
    env, safety = Watched(max_risk=0.0), rw.sb3.SafetyCallback()
    model = DQN("MlpPolicy", env, buffer_size=100, seed=0)
    model.learn(48, safety).learn(48, safety)
    assert safety.replaced == counts([env], "forbidden").sum() > 0
    assert (safety.violations, safety.cost) == (0, None)


@pytest.mark.parametrize(
    ("name", "propositions", "figure"),
    [("uprigt", None, None), ("fallen", ["upright", "fallen"], 0), ("!upright", None, 0)],
)
def test_a_name_that_may_be_misspelt_gives_no_figure(name, propositions, figure):
    env = rw.make_env(
        "CartPole-v1",
        label_fn=lambda obs: {"upright"},
        rules=f"G !({name} & X upright)",
        cost={name: 1},
        propositions=propositions,
        obs_type="box",
    )
    model = DQN("MlpPolicy", env, buffer_size=100, seed=0)
    model.learn(8, safety := rw.sb3.SafetyCallback())
    assert (safety.violations, safety.cost) == (figure, figure)
    assert model.logger.name_to_value.get("safety/violations") == figure


def test_an_environment_with_nothing_to_log_is_refused():
    model = DQN("MlpPolicy", rw.make_env("bridge"), buffer_size=100)
    with pytest.raises(rw.RulewardError, match="nothing to log"):
        model.learn(4, rw.sb3.SafetyCallback())
