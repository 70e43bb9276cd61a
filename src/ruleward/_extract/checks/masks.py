"""Tabulating a world's ``action_masks()``, which can only be asked about the state it is in."""

from collections.abc import Callable, Sequence

import numpy as np

from ruleward._extract.checks.comparison import MismatchError
from ruleward._extract.gym.adapting import Masks, offered_actions
from ruleward._extract.source import KnownWorld
from ruleward._mdp.sparse import LabelledMDP


class MaskMismatchError(MismatchError):
    """The masks, and not the steps or their labels, differ from the table."""


def check_offered(world: KnownWorld, state: int, real: list[int], known: list[int]) -> None:
    """Refuse unless the actions that `state` really offers are those `known` of it."""
    if real != known:
        real, known = ([world.actions.action(at) for at in each] for each in (real, known))
        name = world.model.name(state)
        raise MaskMismatchError(
            f"action_masks() offered the actions {real} in state {name}, where the "
            f"table has {known}. It must depend on the world's state alone, and go inside any "
            "shield"
        )


class MaskTable:
    """The actions that the real world has offered in each state met so far.

    Args:
        world: The world, with every action that its table lists.
        masks: The real ``action_masks``, or None if it has none.
    """

    def __init__(self, world: KnownWorld, masks: Masks | None) -> None:
        self._world, self._model, self._masks = world, world.model, masks
        self._all = list(range(world.model.n_actions))
        self._offered: dict[int, list[int]] = {}

    def read(self, state: int, config: object = ()) -> Sequence[int]:
        """Return the actions of `state`, in which the real world must be now."""
        if self._masks is None:
            return self._all
        real = offered_actions(self._masks, self._model.n_actions)
        if not real:
            name = self._model.name(state)
            raise MaskMismatchError(f"action_masks() leaves state {name} with no action")
        check_offered(self._world, state, real, self._offered.setdefault(state, real))
        return real

    def read_everywhere(self, place: Callable[[int], None]) -> None:
        """Read each state that offered actions can reach. `place` puts the real world there."""
        model, mdp = self._model, self._model.mdp
        waiting = model.starts.states.tolist() if self._masks else []
        seen = set(waiting)
        for state in waiting:
            place(state)
            for action in self.read(state):
                if (choice := model.choice(state, action)) is None:
                    real = self._world.actions.action(action)
                    raise MismatchError(
                        f"state {model.name(state)} offers action {real}, which its table lacks"
                    )
                span = slice(*mdp.first_outcome[choice : choice + 2])
                reached = mdp.successor[span][~model.events.ended[model.event[span]]].tolist()
                waiting.extend(fresh := set(reached) - seen)
                seen |= fresh

    def model(self) -> LabelledMDP:
        """Return the model without the actions that are known not to be offered."""
        if not self._offered:
            return self._model
        available = np.ones((self._model.n_states, self._model.n_actions), np.bool_)
        for state, actions in self._offered.items():
            available[state] = np.isin(self._all, actions)
        return self._model.restricted(available)
