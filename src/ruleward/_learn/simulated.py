"""The Python side of a learner's simulated episodes: what its kernel is given, and its errors."""

import numpy as np

from ruleward._envs.binding import Binding
from ruleward._learn import episodes
from ruleward._learn.agent_state import AgentState
from ruleward._learn.episodes import Generators, Progress, Simulation
from ruleward._learn.loop import endless_training
from ruleward._limits import limits
from ruleward._mdp.draws import task_generator
from ruleward._product.simulation import Position
from ruleward._product.simulator import Simulator
from ruleward._verify.rollouts import COMPILED_FACTOR


class SimulatedEpisodes:
    """Stands in for the environment of a compiled loop.

    Args:
        agent: Whose history is added to, and whose generator draws the actions.
        binding: The environment.
        seed: What its first real reset would be given.
        endless: Whether episodes have to end and no time limit sees to it.
        replaces: As in `Simulator`.

    Attributes:
        simulator: The tables.
        cursor: As in `Progress`.
        generators: As a kernel takes them.
    """

    def __init__(
        self, agent: AgentState, binding: Binding, seed: int, *, endless: bool, replaces: bool
    ) -> None:
        self.simulator = Simulator(binding.spec, binding.world, binding.shield, replaces=replaces)
        self.cursor = np.full(episodes.CURSOR_SIZE, -1, np.int64)
        task_rng = None
        if len(self.simulator.starts.positions) > 1:
            task_rng = task_generator(seed)
        self.generators: Generators = np.random.default_rng(seed), task_rng, agent.rng
        self._history = agent.history
        self._endless = endless
        self._max_steps = binding.time_limit or -1
        if endless:
            self._max_steps = COMPILED_FACTOR * limits.episode_steps

    @property
    def tables(self) -> Simulation:
        """The tables as they now are."""
        return self.simulator.dynamics, self.simulator.shield, self.simulator.starts

    @property
    def position(self) -> Position:
        """Where the running episode is."""
        return Position(*self.cursor[: len(Position._fields)].tolist())

    @property
    def noted_step(self) -> tuple[int, int, int, int]:
        """The state and the row left, the action and the outcome, from `episodes.note_step`."""
        state, row, action, outcome = self.cursor[episodes.LEFT_STATE :].tolist()
        return state, row, action, outcome

    def progress(self, last_step: int, last_episode: int) -> Progress:
        """Return the `Progress` for one call of a kernel, which pauses by those counts."""
        history = self._history
        last_episode = min(last_episode, history.make_room())
        return Progress(
            self.cursor,
            history.counts,
            history.rewards,
            history.lengths,
            self._max_steps,
            self._endless,
            last_step,
            last_episode,
        )

    def raise_for(self, status: int) -> None:
        """Raise the error that real steps would have raised, if `status` tells of one."""
        if status == episodes.NEGATIVE_COUNTER:
            _, row, _, outcome = self.noted_step
            self.simulator.table.raise_negative(row, self.simulator.dynamics.event[outcome])
        if status == episodes.ENDLESS:
            raise endless_training()
