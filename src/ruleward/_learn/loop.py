"""What the compiled loop and the stepping loops have in common."""

import numpy as np

from ruleward import _arguments
from ruleward._arrays import Floats, Mask
from ruleward._envs.stack import Stack
from ruleward._errors import InputError, LimitError
from ruleward._evaluate.rollouts import endless_episode
from ruleward._learn.memory import Memory
from ruleward._machines.counterfactual import Alternatives
from ruleward._machines.objective import Config
from ruleward._machines.potential import potentials


def endless_training() -> LimitError:
    """Return the error for counting episodes when one shows no sign of ending."""
    return endless_episode("Set max_steps, or train with steps=")


def forbid(q: Floats, allowed: Mask | None, initial: float) -> None:
    """Mark in `q` the actions that are not `allowed`, and clear an earlier shield's marks."""
    q[q == -np.inf] = initial
    if allowed is not None:
        q[~allowed] = -np.inf


class Loop:
    """One stretch of learning in one environment. It can pause at any step without effect.

    Args:
        memory: What the loop adds to.
        stack: The environment.
        by_episodes: Whether learning lasts a number of episodes, so that each has to end.
    """

    compiled = False

    def __init__(self, memory: Memory, stack: Stack, by_episodes: bool) -> None:
        self._memory, self._stack = memory, stack
        self._endless = by_episodes and stack.max_steps is None
        self._world_seed = _arguments.draw_seed(memory.rng)
        self._alternatives = None
        if setting := memory.settings.counterfactual:
            self._check_replayable("Counterfactual learning")
            self._alternatives = Alternatives(stack.objective, setting, memory.met)
        self._potentials = None
        if memory.settings.shaping:
            if stack.objective.task is None:
                raise InputError("shaping needs a task, and this environment has none.")
            self._potentials = potentials(stack.objective.task, memory.settings.gamma)

    def _initial(self, config: Config) -> float:
        """Return the value of an untried action.

        Shaping by a potential that is 0 at every end makes exactly the same choices as adding that
        potential to the initial values (Wiewiora 2003). Done so, rewards and Q stay unshaped.
        """
        initial = self._memory.settings.initial_q
        return initial if self._potentials is None else initial + self._potentials[config[0]]

    def _check_replayable(self, purpose: str) -> None:
        for wrapper in self._stack.strangers:
            raise InputError(
                f"{purpose} cannot tell what the wrapper {type(wrapper).__name__} would do in "
                "other states of the task. Put that wrapper round the world, inside the task."
            )

    def run(self, last_step: int, last_episode: int) -> None:
        """Learn until the history holds that many steps or that many episodes."""
        raise NotImplementedError

    def sync(self) -> None:
        """Bring the memory up to date with what has been learnt."""
        if self._alternatives is not None:
            self._memory.met = list(self._alternatives.counters)
