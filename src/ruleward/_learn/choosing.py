"""Choosing a learner and its settings from a problem's shape, and not from its probabilities."""

import math

from gymnasium import spaces

from ruleward._envs.binding import Binding
from ruleward._extract.gym.keyed import Keys
from ruleward._learn.agent_state import MODEL_BASED, Settings
from ruleward._learn.schedules import Exponential
from ruleward._spec.machines.potential import potentials

_MOST_PLANNED = 1_000_000  # Pairs of state and configuration. The last plan then takes seconds.
_COUNTER_VALUES = 20  # What a counter with no bound is expected to take.
_UNKNOWN_STATES = 10_000  # What a keyed world, whose space has no size, is expected to have.
_EPISODE = 100  # The steps that an episode is expected to take, where only episodes are counted.


def chosen_settings(
    binding: Binding, gamma: float, episodes: int | None, steps: int | None
) -> Settings:
    """Return the model-based learner where it applies, as it needs by far the fewest steps.

    It needs observations that are the world's whole state, and few enough of them to plan for.
    """
    plain = not (binding.unknown_wrappers or binding.partially_observed)
    if plain and _n_states(binding) * _n_configs(binding) <= _MOST_PLANNED:
        return Settings(MODEL_BASED, gamma)
    return q_settings(binding, gamma, episodes, steps)


def q_settings(binding: Binding, gamma: float, episodes: int | None, steps: int | None) -> Settings:
    """Return Q-learning that starts optimistic, replays other task states, and settles down."""
    task = binding.spec.task
    length = max(steps or (episodes or 0) * _EPISODE, 1)
    hope = float(potentials(task.machine, min(gamma, 0.999)).max()) if task else 0.0
    return Settings(
        "q_learning",
        gamma,
        alpha=Exponential(0.5, 0.02, length),
        epsilon=Exponential(0.3, 0.05, length),
        initial_q=hope or 1.0,
        counterfactual=task is not None and not binding.unknown_wrappers,
    )


def _n_states(binding: Binding) -> float:
    if binding.is_exact:
        return binding.world.model.n_states
    tracker = binding.tracker
    return _size(tracker.layout.world_space if tracker else binding.env.observation_space)


def _size(space: spaces.Space[object]) -> float:
    """Return how many observations a space has; infinity if they are real numbers or unknown."""
    if isinstance(space, Keys):
        return _UNKNOWN_STATES
    if isinstance(space, spaces.Dict | spaces.Tuple):
        return math.prod(map(_size, space.values() if isinstance(space, spaces.Dict) else space))
    if isinstance(space, spaces.Discrete):
        return float(space.n)
    if isinstance(space, spaces.MultiDiscrete):
        return math.prod(space.nvec.astype(float).ravel().tolist())
    if isinstance(space, spaces.MultiBinary):
        return math.prod([2.0] * math.prod(space.shape))
    if isinstance(space, spaces.Box) and space.dtype is not None and space.dtype.kind in "iub":
        return math.prod((space.high.astype(float) - space.low + 1).ravel().tolist())
    return math.inf


def _n_configs(binding: Binding) -> float:
    shown = binding.spec.without_hidden.memories
    sizes = [size for memory in shown for size in memory.sizes(None)]
    return math.prod(float(size or _COUNTER_VALUES) for size in sizes)
