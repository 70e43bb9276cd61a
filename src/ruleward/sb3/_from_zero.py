"""Showing Stable-Baselines3 discrete spaces that start at 0, since it ignores their start."""

from dataclasses import replace
from typing import Any

from ruleward._arrays import Array
from ruleward._envs.tracking import Rows
from ruleward._extract.gym.adapting import Env
from ruleward._extract.gym.from_zero import counted_from_start, counted_from_zero, from_zero
from ruleward.sb3._extra import needing_the_extra

with needing_the_extra():
    from stable_baselines3.common.monitor import Monitor
    from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecEnvWrapper


def numbered_from_zero(envs: VecEnv) -> VecEnv:
    """Return `envs`, in a wrapper that translates if one of its spaces has another start."""
    if _starts_at_zero(envs):
        return envs
    return FromZero(envs)


def for_training(env: Env) -> Env | VecEnv:
    """Return one environment as a model can take it."""
    if _starts_at_zero(env):
        return env
    return FromZero(DummyVecEnv([lambda: Monitor(env)]))


def _starts_at_zero(env: Env | VecEnv) -> bool:
    return all(from_zero(each) == each for each in (env.observation_space, env.action_space))


class FromZero(VecEnvWrapper):
    """Counts the observations and the actions of `venv` from 0, in counterfactual rows too."""

    def __init__(self, venv: VecEnv) -> None:
        super().__init__(venv)
        self.observation_space = from_zero(venv.observation_space)
        self.action_space = from_zero(venv.action_space)

    def _shown(self, obs: Any) -> Any:
        return counted_from_zero(obs, self.venv.observation_space)

    def reset(self) -> Any:
        return self._shown(self.venv.reset())

    def step_async(self, actions: Array) -> None:
        self.venv.step_async(counted_from_start(actions, self.venv.action_space))

    def step_wait(self) -> tuple[Any, Array, Array, list[dict[str, Any]]]:
        obs, rewards, dones, infos = self.venv.step_wait()
        for info in infos:
            if "terminal_observation" in info:
                info["terminal_observation"] = self._shown(info["terminal_observation"])
            rows = info.get("counterfactual")
            if isinstance(rows, Rows) and rows.rows:
                info["counterfactual"] = self._rows(rows)
        return self._shown(obs), rewards, dones, infos

    def _rows(self, rows: Rows) -> Rows:
        show = self._shown
        shown = [replace(row, obs=show(row.obs), next_obs=show(row.next_obs)) for row in rows.rows]
        return Rows(tuple(shown), counted_from_zero(rows.action, self.venv.action_space))
