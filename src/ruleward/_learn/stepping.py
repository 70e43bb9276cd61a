"""The stepping path: the same rule, round real calls of ``env.step``."""

from collections.abc import Hashable
from typing import Any

from gymnasium import ActionWrapper

from ruleward import _arguments
from ruleward._envs.keys import key_of
from ruleward._envs.stack import Stack
from ruleward._learn import rule
from ruleward._learn.loop import Loop, endless_training, forbid
from ruleward._learn.memory import Memory
from ruleward._limits import limits
from ruleward._machines.counterfactual import Alternatives
from ruleward._machines.objective import Config


class SteppingLoop(Loop):
    """Runs episodes and keeps their history. A subclass chooses the actions and learns."""

    def __init__(self, memory: Memory, stack: Stack, by_episodes: bool) -> None:
        super().__init__(memory, stack, by_episodes)
        self._seed: int | None = self._world_seed
        self._running = self._broken = False
        self._length, self._total = 0, 0.0

    def _begin(self, obs: Any) -> None:
        """Note the first observation of an episode."""
        raise NotImplementedError

    def _act(self, step: int) -> int:
        """Return the next action."""
        raise NotImplementedError

    def _learn(self, action: int, reward: float, obs: Any, terminated: bool) -> None:
        """Learn from the step just taken."""
        raise NotImplementedError

    def run(self, last_step: int, last_episode: int) -> None:
        """Learn until the history holds that many steps or that many episodes."""
        env, history = self._stack.env, self._memory.history
        while (step := history.steps) < last_step and history.episodes < last_episode:
            if not self._running:
                obs, _ = env.reset(seed=self._seed)
                self._seed, self._running, self._broken = None, True, False
                self._length, self._total = 0, 0.0
                self._count_violation()
                self._begin(obs)
            action = self._act(step)
            obs, reward, terminated, truncated, _ = env.step(action)
            if type(reward) is not float or reward - reward != 0:
                reward = _arguments.number("The environment's reward", float(reward))
            self._learn(action, reward, obs, terminated)
            self._count_violation()
            history.counts[rule.STEPS] = step + 1
            self._length, self._total = self._length + 1, self._total + reward
            if terminated or truncated:
                history.finish(self._total, self._length)
                self._running = False
            elif self._endless and self._length >= limits.episode_steps:
                raise endless_training()

    def _count_violation(self) -> None:
        if not self._broken and self._stack.violated():
            self._broken = True
            self._memory.history.counts[rule.VIOLATIONS] += 1


class TemporalDifferenceLoop(SteppingLoop):
    """Q-learning, SARSA or Expected SARSA, making the same draws as the compiled loop."""

    def __init__(self, memory: Memory, stack: Stack, by_episodes: bool) -> None:
        super().__init__(memory, stack, by_episodes)
        self._table, self._rule = memory.table, memory.settings.rule()
        self._row, self._next_action = 0, -1
        self._alpha = self._epsilon = 0.0
        self._prepared: set[int] = set()
        # Outside a wrapper that renames actions the masks mean nothing. The shield still replaces.
        renamed = any(isinstance(each, ActionWrapper) for each in stack.strangers)
        same_actions = stack.shield and stack.shield.action_space == stack.env.action_space
        self._shield = stack.shield if same_actions and not renamed else None
        if self._shield and not stack.strangers:  # So that `predict` is allowed in states not met.
            for state, config in self._shield._replacements.restricted():
                world_obs = self._shield._observe(state)
                if (key := stack.key(world_obs, config)) is not None:
                    self._row_at(key, world_obs, config)

    def _row_of(self, obs: Any) -> int:
        if (tracker := self._stack.tracker) is None:
            return self._row_at(key_of(obs), obs, ())
        return self._row_at(key_of(obs), tracker._world_obs, tracker._config)

    def _row_at(self, key: Hashable, world_obs: Any, config: Config) -> int:
        row = self._table.rows.get(key, -1)
        if row not in self._prepared:
            initial = self._initial(config)
            row = self._table.row(key, initial)
            allowed = self._shield._allowed(world_obs, config) if self._shield else None
            forbid(self._table.values[row], allowed, initial)
            self._prepared.add(row)
        return row

    def _choose(self, row: int) -> int:
        return rule.choose(self._table.values, row, self._epsilon, self._memory.rng.random())

    def _begin(self, obs: Any) -> None:
        self._row, self._next_action = self._row_of(obs), -1

    def _act(self, step: int) -> int:
        self._alpha = rule.rate_at(self._rule.alpha, step)
        self._epsilon = rule.rate_at(self._rule.epsilon, step)
        return self._choose(self._row) if self._next_action < 0 else self._next_action

    def _learn(self, action: int, reward: float, obs: Any, terminated: bool) -> None:
        algorithm, row, target = self._rule.algorithm, self._row, reward
        if not terminated:
            self._row = self._row_of(obs)
            if algorithm == rule.SARSA:
                self._next_action = self._choose(self._row)
            later = rule.outlook(
                self._table.values, self._row, algorithm, self._epsilon, self._next_action
            )
            target += self._rule.gamma * later
        rule.update(self._table.values, row, action, target, self._alpha)
        if self._alternatives is not None:
            self._replay(self._alternatives, action)

    def _replay(self, alternatives: Alternatives, action: int) -> None:
        stack, table = self._stack, self._table
        assert stack.tracker is not None
        step = stack.tracker._last
        for config, move, target in alternatives.replay(
            stack.objective, stack.tracker._previous, step
        ):
            key, next_key = stack.key(step.obs, config), stack.key(step.next_obs, move.config)
            if key is None or next_key is None:
                continue
            if not (move.ended or step.terminated):
                next_row = self._row_at(next_key, step.next_obs, move.config)
                target += self._rule.gamma * rule.greatest(table.values, next_row)
            row = self._row_at(key, step.obs, config)
            rule.update(table.values, row, action, target, self._alpha)
