"""A short way beside the pits and a long way round, with a policy for each."""

import numpy as np

from ruleward._arrays import Floats
from ruleward._ours import ours
from ruleward.worlds._grid import GridWorld

__all__ = ["Bridge", "bridge_policy", "random_policy", "safe_policy"]

_MAP = (".......", ".#####.", "S.....G", ".PPPPP.")
_WIDTH = len(_MAP[0])
_BRIDGE_ROW = 2
_UP, _RIGHT, _DOWN = range(3)


class Bridge(GridWorld):
    """The goal (label "goal") pays 1 and a pit ("pit") pays -1. Both end the episode.

    Actions are up, right, down and left.

    Args:
        slip: The probability that a move goes sideways.
        step_reward: What any other step pays.
        render_mode: "ansi", "human" or "rgb_array".
    """

    def __init__(
        self, slip: float = 0.0, step_reward: float = 0.0, *, render_mode: str | None = None
    ) -> None:
        super().__init__(
            _MAP,
            labels={"G": "goal", "P": "pit"},
            rewards={"G": 1.0, "P": -1.0},
            terminal="GP",
            step_reward=step_reward,
            slip=slip,
            render_mode=render_mode,
        )


@ours
class _RandomPolicy:
    """Takes each action equally often, and says so, which lets it be evaluated exactly."""

    __name__ = "random_policy"

    def __call__(self, state: int, rng: np.random.Generator) -> int:
        """Return an action drawn with `rng`, whatever the `state`."""
        return int(rng.integers(4))

    def action_probabilities(self, state: int) -> Floats:
        """Return the probability of each action, which is the same in every `state`."""
        return np.full(4, 0.25)


random_policy = _RandomPolicy()


@ours
def bridge_policy(state: int, rng: np.random.Generator | None = None) -> int:
    """Cross the bridge, going back to its row at either end.

    Args:
        state: The agent's cell.
        rng: Unused, as the policy is deterministic.
    """
    row, column = divmod(state, _WIDTH)
    if column in (0, _WIDTH - 1):
        return _to_bridge_row(row)
    return _RIGHT


@ours
def safe_policy(state: int, rng: np.random.Generator | None = None) -> int:
    """Go round by the top row.

    Args:
        state: The agent's cell.
        rng: Unused, as the policy is deterministic.
    """
    row, column = divmod(state, _WIDTH)
    if column == _WIDTH - 1:
        return _to_bridge_row(row)
    if column == 0 and row > 0:
        return _UP
    return _RIGHT


def _to_bridge_row(row: int) -> int:
    if row < _BRIDGE_ROW:
        return _DOWN
    if row > _BRIDGE_ROW:
        return _UP
    return _RIGHT
