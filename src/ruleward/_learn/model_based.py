"""The model-based learner's loop. It knows the task and the rules, and only steps the world."""

from typing import Any

import numpy as np

from ruleward._arrays import Floats
from ruleward._envs.keys import key_of
from ruleward._envs.stack import Stack
from ruleward._learn import planning, rule
from ruleward._learn.experience import Experience
from ruleward._learn.imagination import Imagination
from ruleward._learn.memory import Memory
from ruleward._learn.stepping import SteppingLoop
from ruleward._logic.labels import NO_LABELS, as_labels

_SURPRISE, _LUCK = 0.02, 400.0
_BACKUPS_A_STEP, _BACKUPS_ON_NEWS = 100, 20_000
_FINAL_SWEEPS = 20_000


class ModelBasedLoop(SteppingLoop):
    """Acts greedily on an optimistic plan. The policy that it hands over has no optimism."""

    def __init__(self, memory: Memory, stack: Stack, by_episodes: bool) -> None:
        super().__init__(memory, stack, by_episodes)
        self._check_replayable("The model-based learner")
        if memory.experience is None:
            memory.experience = Experience(memory.spaces.n_actions)
        self._seen = memory.experience
        self._imagined = Imagination(self._seen, stack, memory.settings.gamma)
        self._values: Floats = np.zeros((0, 0))
        self._q = np.zeros((2, memory.spaces.n_actions))
        self._rows: dict[tuple[int, int], int] = {}
        self._state = self._config = self._cursor = 0
        self._news = True

    def _begin(self, obs: Any) -> None:
        self._arrive(self._number(obs))

    def _number(self, obs: Any) -> int:
        tracker = self._stack.tracker
        return self._seen.state(key_of(tracker._world_obs if tracker else obs))

    def _arrive(self, state: int) -> None:
        tracker, imagined = self._stack.tracker, self._imagined
        self._state, self._config = state, imagined.meet(tracker._config if tracker else ())
        self._take_news()

    def _take_news(self) -> None:
        imagined = self._imagined
        if imagined.update():
            self._news, old = True, self._values
            if old.shape != imagined.shape:
                self._values = np.tile(imagined.best, (imagined.shape[0], 1))
                self._values[: old.shape[0], : old.shape[1]] = old

    def _act(self, step: int) -> int:
        belief, best, states = self._imagined.belief, self._imagined.best, len(self._seen.states)
        backups, self._news = _BACKUPS_ON_NEWS if self._news else _BACKUPS_A_STEP, False
        optimism = belief, best, (_SURPRISE, _LUCK * self._seen.randomness), self._values
        self._cursor = planning.plan(*optimism, states, self._cursor, backups, 1e-5 * best[0])
        planning.action_values(*optimism, self._state, self._config, self._q)
        return rule.choose(self._q, 0, 0.0, self._memory.rng.random())

    def _learn(self, action: int, reward: float, obs: Any, terminated: bool) -> None:
        reached, labels, ended = self._number(obs), NO_LABELS, bool(terminated)
        if tracker := self._stack.tracker:
            step = tracker._last
            reward, labels, ended = step.reward, as_labels(step.labels), step.terminated
        self._seen.add(self._state, action, reached, labels, ended, reward)
        if terminated:
            self._take_news()
        else:
            self._arrive(reached)

    def sync(self) -> None:
        """Plan afresh without optimism, avoiding what is untried, and store that policy."""
        imagined, table, states = self._imagined, self._memory.table, len(self._seen.states)
        if not imagined.configs:
            return
        self._take_news()  # There is none, unless Ctrl-C cut a step in two.
        belief, worst = imagined.belief, imagined.worst()
        values, backups = np.zeros((states, len(worst))), _FINAL_SWEEPS * states * len(worst)
        planning.plan(belief, worst, (0.0, 0.0), values, states, 0, backups, 1e-12)
        q = planning.all_action_values(belief, worst, values, states)
        for state, obs in enumerate(imagined.observations):
            for number, config in enumerate(imagined.configs):
                if (state, number) not in self._rows:
                    key = self._stack.key(obs, config)
                    self._rows[state, number] = -1 if key is None else table.row(key, 0.0)
        rows = np.array([self._rows[pair] for pair in np.ndindex(q.shape[:2])])
        table.values[rows[rows >= 0]] = q.reshape(len(rows), -1)[rows >= 0]
