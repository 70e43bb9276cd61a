"""Tabulating a world's ``action_masks()``, which can only be asked about the state it is in."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ruleward._extract.checks.comparison import MismatchError
from ruleward._extract.gym.adapting import Masks
from ruleward._mdp.sparse import LabelledMDP

if TYPE_CHECKING:
    from ruleward._extract.sources.model_source import ModelSource


class MaskMismatchError(MismatchError):
    """The masks, and not the steps or their labels, differ from the table."""


def check_offered(source: "ModelSource", state: int, real: list[int], known: list[int]) -> None:
    """Refuse unless the actions that `state` really offers are those `known` of it."""
    if real != known:
        real = [source.actions.shown(index) for index in real]
        known = [source.actions.shown(index) for index in known]
        name = source.world.model.name(state)
        raise MaskMismatchError(
            f"action_masks() offered the actions {real} in state {name}, where the "
            f"table has {known}. It must depend on the world's state alone, and go inside any "
            "shield"
        )


class MaskTable:
    """The actions that the real world has offered in each state met so far.

    Args:
        source: The world, with every action that its table lists.
        masks: The real ``action_masks``, or None if it has none.
    """

    def __init__(self, source: "ModelSource", masks: Masks | None) -> None:
        self._source = source
        self._model = source.world.model
        self._masks = masks
        self._actions = source.actions
        self._all = list(range(self._model.n_actions))
        self._offered: dict[int, list[int]] = {}

    def read(self, state: int, config: object = ()) -> Sequence[int]:
        """Return the actions of `state`, in which the real world must be now."""
        if self._masks is None:
            return self._all
        real = self._actions.offered(self._masks())
        if not real:
            name = self._model.name(state)
            raise MaskMismatchError(f"action_masks() leaves state {name} with no action")
        check_offered(self._source, state, real, self._offered.setdefault(state, real))
        return real

    def read_everywhere(self, place: Callable[[int], None] | None = None) -> None:
        """Read each state that offered actions can reach, with the real world put there.

        That is done by `place`, or else by the source.
        """
        if self._masks is None:
            return
        place = place or self._source.place
        model = self._model
        mdp = model.mdp
        waiting = model.starts.states.tolist()
        seen = set(waiting)
        for state in waiting:
            place(state)
            for action in self.read(state):
                choice = model.choice(state, action)
                if choice is None:
                    real = self._source.actions.shown(action)
                    raise MismatchError(
                        f"state {model.name(state)} offers action {real}, which its table lacks"
                    )
                span = slice(*mdp.first_outcome[choice : choice + 2])
                reached = mdp.successor[span][~model.events.ended[model.event[span]]].tolist()
                fresh = set(reached) - seen
                waiting.extend(fresh)
                seen |= fresh

    def model(self) -> LabelledMDP:
        """Return the model without the actions that are known not to be offered."""
        if not self._offered:
            return self._model
        available = np.ones((self._model.n_states, self._model.n_actions), np.bool_)
        for state, actions in self._offered.items():
            available[state] = np.isin(self._all, actions)
        return self._model.restricted(available)
