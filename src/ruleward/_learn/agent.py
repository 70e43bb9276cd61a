"""The agent that every learner returns."""

import re
from collections.abc import Hashable, Sequence
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from ruleward import _arguments
from ruleward._arrays import Floats, Integers
from ruleward._envs.adapting import World
from ruleward._envs.stack import Stack
from ruleward._errors import InputError
from ruleward._evaluate.tabular import TabularPolicy
from ruleward._files import PathLike
from ruleward._learn import storage, training
from ruleward._learn.checkpoints import Checkpoint, Checkpoints, Recorder
from ruleward._learn.memory import Memory
from ruleward._limits import limits

Item = TypeVar("Item", bound=np.generic)


class Agent(TabularPolicy):
    """A table of action values, and its greedy policy. Get one from a learner or `load_agent`."""

    def __init__(self, memory: Memory) -> None:
        self._memory, self._spaces = memory, memory.spaces

    def learn(
        self,
        env: World,
        episodes: int | None = None,
        *,
        steps: int | None = None,
        checkpoints: Checkpoints = None,
    ) -> Self:
        """Go on learning from a new episode, for so many more episodes or steps."""
        if (episodes is None) == (steps is None):
            raise InputError("Give either a number of episodes or steps=, and not both.")
        episodes = None if episodes is None else _arguments.integer("episodes", episodes)
        steps = None if steps is None else _arguments.integer("steps", steps)
        stack = Stack(env)
        self._check_fits(stack)
        recorder = None
        if checkpoints is not None:
            recorder = Recorder(checkpoints, stack, self, self._memory.settings.gamma)
        try:
            training.train(self._memory, stack, episodes, steps, recorder)
        except KeyboardInterrupt as stop:
            stop.agent = self  # type: ignore[attr-defined]
            raise
        return self

    def save(self, path: PathLike) -> None:
        """Write all that is needed to act and to go on learning, replacing the file in one step."""
        storage.save(self._memory, path)

    def q_values(self, obs: Any) -> Floats:
        """Return the value of each action for one observation."""
        return self._values([self._key_of(obs)])[0]  # type: ignore[no-any-return]

    @property
    def q_table(self) -> Floats:
        """The action values. Discrete observations index the rows; otherwise use `q_values`."""
        numbered = re.fullmatch(r"Discrete\((\d+)\)", self._spaces.observations)
        if numbered and int(numbered[1]) <= limits.product_states:
            return _frozen(self._values(range(int(numbered[1]))))
        # The order in which rows were stored depends on when checkpoints were taken.
        return _frozen(self._values(sorted(self._memory.table.rows, key=repr)))

    @property
    def rewards(self) -> Floats:
        """The undiscounted total of each finished episode."""
        return _frozen(self._memory.history.rewards[: self._memory.history.episodes])

    @property
    def lengths(self) -> Integers:
        """The number of steps in each finished episode."""
        return _frozen(self._memory.history.lengths[: self._memory.history.episodes])

    @property
    def steps(self) -> int:
        """The number of steps taken in all."""
        return self._memory.history.steps

    @property
    def curve(self) -> list[Checkpoint]:
        """The exact figures of the greedy policy at each checkpoint that was asked for."""
        return list(self._memory.curve)

    @property
    def violations(self) -> int:
        """The number of training episodes in which a rule was violated."""
        return self._memory.history.violations

    @property
    def compiled(self) -> bool:
        """Whether the latest learning ran on the compiled path."""
        return self._memory.compiled

    def _values(self, keys: Sequence[Hashable]) -> Floats:
        table = self._memory.table
        rows = np.array([table.rows.get(key, -1) for key in keys], np.int64)
        return np.where(rows[:, None] >= 0, table.values[rows], self._memory.settings.initial_q)

    def _actions(self, keys: Sequence[Hashable]) -> Integers:
        return np.asarray(self._values(keys).argmax(axis=1))

    def __repr__(self) -> str:
        return f"<Agent: {self._memory.settings.algorithm}, {self.steps:,} steps>"


def load_agent(path: PathLike) -> Agent:
    """Read an agent written by `Agent.save`. No code in the file is ever run."""
    return Agent(storage.load(path))


def _frozen(array: NDArray[Item]) -> NDArray[Item]:
    """Return a copy that cannot be written to, since writing would not reach the agent."""
    copy = array.copy()
    copy.flags.writeable = False
    return copy
