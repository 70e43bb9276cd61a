"""Linear feedback on the observation, as a backup that Python and kernels run alike."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ruleward._arrays import Floats
from ruleward._envs.lookahead.backups import Backup
from ruleward._envs.lookahead.scene import Situation
from ruleward._extract.gym.actions import Actions
from ruleward._extract.tracing.borrowed_world import flattened
from ruleward._jit import leaf


class Outputs(NamedTuple):
    """How a controller's outputs become the numbers of an action.

    Attributes:
        discrete: Whether the largest output picks the action. If not, each is clipped.
        single: Whether the numbers are rounded to float32.
        low: (numbers,). The least of each number. For Discrete actions, the first action.
        high: (numbers,). The largest.
    """

    discrete: bool
    single: bool
    low: Floats
    high: Floats


def outputs_of(space: spaces.Space[Any]) -> Outputs | None:
    """Return how to choose among the actions of `space`, or None if a controller cannot."""
    if isinstance(space, spaces.Discrete):
        listed = Actions.of(space).listed
        return Outputs(True, False, np.array([float(listed[0])]), np.array([float(listed[-1])]))
    if isinstance(space, spaces.Box) and space.dtype in (np.float32, np.float64):
        low = space.low.astype(np.float64).ravel()
        high = space.high.astype(np.float64).ravel()
        return Outputs(False, bool(space.dtype == np.float32), low, high)
    return None


@leaf
def feedback(
    weights: Floats,
    obs: Floats,
    discrete: bool,
    single: bool,
    low: Floats,
    high: Floats,
    action: Floats,
) -> None:
    """Write the numbers of the action into `action`.

    `weights` is (outputs, 1 + features), with the bias first. The features are the first entries
    of `obs`. The other arguments are the fields of `Outputs`.
    """
    largest = -np.inf
    chosen = 0
    for output in range(weights.shape[0]):
        total = weights[output, 0]
        for feature in range(weights.shape[1] - 1):
            weight = weights[output, 1 + feature]
            if weight != 0:  # A feature that is not used may be infinite.
                total += weight * obs[feature]
        if discrete:
            if total > largest:
                largest = total
                chosen = output
        else:
            total = min(max(total, low[output]), high[output])
            if single:
                total = np.float64(np.float32(total))
            action[output] = total
    if discrete:
        action[0] = low[0] + chosen


def features_of(obs: Any, space: spaces.Space[Any]) -> Floats:
    """Return the numbers in an observation, in the order in which a trace gives them."""
    if type(obs) is np.ndarray:
        return obs.astype(np.float64).ravel()
    return np.array(flattened(obs, space), np.float64)


@dataclass(frozen=True, eq=False)
class Linear(Backup):
    """Acts by `feedback` with these `weights`, on a world with these spaces."""

    weights: Floats
    outputs: Outputs
    observation_space: spaces.Space[Any]
    action_space: spaces.Space[Any]

    def act(self, now: Situation, rng: np.random.Generator) -> Any:
        """Return the controller's action."""
        numbers = np.empty(len(self.outputs.low))
        features = features_of(now.obs, self.observation_space)
        feedback(self.weights, features, *self.outputs, numbers)
        if self.outputs.discrete:
            return int(numbers[0])
        return numbers.astype(self.action_space.dtype).reshape(self.action_space.shape or ())


@dataclass(frozen=True, eq=False)
class Handover(Backup):
    """Follows a `first` backup for some `steps`, at least one, and `then` another."""

    first: Backup
    steps: int
    then: Backup

    reads_clock = True

    def act(self, now: Situation, rng: np.random.Generator) -> Any:
        """Return the first backup's action."""
        return self.first.act(now, rng)

    def after_step(self) -> Backup:
        """Return what is left."""
        if self.steps == 1:
            return self.then
        return Handover(self.first.after_step(), self.steps - 1, self.then)
