"""The stepping path: the same rule, round real calls of ``env.step``."""

from typing import Any

from ruleward import _arguments
from ruleward._envs.keys import key_of
from ruleward._envs.stack import Stack
from ruleward._evaluate.rollouts import endless_episode
from ruleward._learn import rule
from ruleward._learn.loop import Loop
from ruleward._learn.memory import Memory
from ruleward._limits import limits
from ruleward._machines.counterfactual import Alternatives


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
                raise endless_episode()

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

    def _row_of(self, obs: Any) -> int:
        return self._table.row(key_of(obs), self._memory.settings.initial_q)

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
        stack, table, initial = self._stack, self._table, self._memory.settings.initial_q
        assert stack.tracker is not None
        step = stack.tracker._last
        for config, move, target in alternatives.replay(
            stack.objective, stack.tracker._previous, step
        ):
            key, next_key = stack.key(step.obs, config), stack.key(step.next_obs, move.config)
            if key is None or next_key is None:
                continue
            if not (move.ended or step.terminated):
                next_row = table.row(next_key, initial)
                target += self._rule.gamma * rule.greatest(table.values, next_row)
            row = table.row(key, initial)
            rule.update(table.values, row, action, target, self._alpha)
