"""The reward and the discount that a step puts in the TD target."""

from typing import Any

from ruleward._product.targets import target_of
from ruleward._spec.memories.specification import Specification


class Discounting:
    """The discounted return: each step counts its own reward, and is discounted by gamma.

    Attributes:
        reads_moves: Whether `terms` depends on more than the reward.
    """

    reads_moves = False

    def __init__(self, gamma: float) -> None:
        self._gamma = gamma

    def terms(self, reward: Any, accepts: Any, success: Any) -> tuple[Any, Any]:
        """Return the reward and the discount, for one move or for arrays of them."""
        return reward, self._gamma


class AcceptanceDiscounting(Discounting):
    """An accepting step is discounted by gamma, and any other by far less.

    As gamma nears 1, values then near the chance of acceptance, times 1 / (1 - gamma) (Bozkurt et
    al. 2020). An ending that is accepted is worth all the accepting steps that it stands for.
    """

    reads_moves = True

    def terms(self, reward: Any, accepts: Any, success: Any) -> tuple[Any, Any]:
        """Return the reward and the discount, for one move or for arrays of them."""
        gamma = self._gamma
        later_steps = gamma / (1 - gamma)
        slight = 1 - (1 - gamma) ** 2
        return reward + success * later_steps, accepts * gamma + (1 - accepts) * slight


def discounting_for(spec: Specification, gamma: float) -> Discounting:
    """Return the discounting under which the best values belong to the best policy."""
    if target_of(spec).judged_by_return:
        return Discounting(gamma)
    return AcceptanceDiscounting(gamma)
