"""Letter World, after Bester et al. (2023) and PyCRM, under the names of PyCRM's tutorial."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium.spaces import MultiDiscrete

from ruleward import _arguments
from ruleward._arrays import Array, indices
from ruleward._envs.cross_product_wrapper import CrossProduct
from ruleward._errors import InputError
from ruleward._extract.gym.adapting import Env
from ruleward._extract.gym.labelled import LabelFunction
from ruleward._mdp.sparse import Events, LabelledMDP
from ruleward._mdp.tables import from_outcomes
from ruleward._ours import ours
from ruleward._spec.logic.labels import NO_LABELS, Labels
from ruleward._spec.machines.building import DONE, To
from ruleward._spec.machines.reward_machine import RewardMachine
from ruleward.worlds._board import Board, BoardEnv
from ruleward.worlds._map import MOVES, Map

__all__ = [
    "LetterWorld",
    "LetterWorldCountingRewardMachine",
    "LetterWorldCrossProduct",
    "LetterWorldLabellingFunction",
]

_ROWS = 3
_COLUMNS = 7
_CELLS = _ROWS * _COLUMNS
_START = 1 * _COLUMNS + 3
_C = 1 * _COLUMNS + 5
_ACTIONS = ("right", "left", "up", "down")
_LEGEND = {letter: frozenset(letter) for letter in "ABC"}


class LetterWorld(BoardEnv):
    """Each step that ends on A turns it into B with probability 0.5. After that, C has its label.

    The observation is ``[symbol_seen, row, column]``. Actions are right, left, up and down.
    The world pays nothing and never ends.

    Args:
        a: The row and column of the A.
        render_mode: "ansi", "human" or "rgb_array".
    """

    def __init__(self, a: Sequence[int] = (1, 0), *, render_mode: str | None = None) -> None:
        self._a = _cell_of(a)
        self._observations = [np.array(each) for each in np.ndindex(2, _ROWS, _COLUMNS)]
        super().__init__(self._build(), _ACTIONS, render_mode)
        self.observation_space = MultiDiscrete([2, _ROWS, _COLUMNS])

    def _build(self) -> LabelledMDP:
        moves = [list(MOVES).index(action) for action in _ACTIONS]
        ahead = Map(("." * _COLUMNS,) * _ROWS).destinations()[:, moves]
        table = [
            [self._outcomes(state) for state in row] for row in np.vstack([ahead, ahead + _CELLS])
        ]
        bare = from_outcomes(table, _START)
        label_sets = (NO_LABELS, *_LEGEND.values())
        label = indices([label_sets.index(_labels(state, self._a)) for state in range(2 * _CELLS)])
        events = Events(np.zeros(4), np.zeros(4, np.bool_), indices(range(4)), label_sets)
        return replace(bare, event=label[bare.mdp.successor], events=events)

    def _outcomes(self, reached: int) -> list[tuple[float, int, float, bool]]:
        states = [reached]
        if reached == self._a:  # The A may turn into a B.
            states.append(reached + _CELLS)
        return [(1 / len(states), state, 0.0, False) for state in states]

    def observation_of(self, state: int) -> Array:
        """Return ``[symbol_seen, row, column]`` for the state numbered `state`."""
        return self._observations[state].copy()

    def state_shown_by(self, obs: Any) -> int:
        """Return the number of the state that the observation `obs` shows."""
        return _state_of(obs)

    def board_at(self, state: int) -> Board:
        """Return the letters and the agent as they are in `state`."""
        cells = ["."] * _CELLS
        cells[self._a] = "AB"[state // _CELLS]
        cells[_C] = "C"
        rows = ("".join(cells[first : first + _COLUMNS]) for first in range(0, _CELLS, _COLUMNS))
        return Board(Map(tuple(rows)), _LEGEND, state % _CELLS)


@ours
class LetterWorldLabellingFunction:
    """The labels of a step of Letter World with its A at `a`. The world gives the same itself."""

    def __init__(self, a: Sequence[int] = (1, 0)) -> None:
        self._a = _cell_of(a)

    def __call__(self, obs: Any, action: Any, next_obs: Any) -> Labels:
        """Return the letter on which the step ends, if it counts.

        Args:
            obs: The observation before the step, which is not needed.
            action: The action, which is not needed.
            next_obs: The observation after the step.
        """
        return _labels(_state_of(next_obs), self._a)


def LetterWorldCountingRewardMachine() -> RewardMachine:  # noqa: N802
    """Return the task: count the As until B appears, then visit C once for each and once more."""
    counting = To(0, -0.1)
    paying = To(1, -0.1)
    return RewardMachine(
        {
            0: {
                "A / (-)": To(0, -0.1, (1,)),
                "B / (-)": paying,
                "C / (-)": counting,
                "/ (-)": counting,
            },
            1: {
                "A / (-)": paying,
                "B / (-)": paying,
                "C / (NZ)": To(1, -0.1, (-1,)),
                "C / (Z)": To(DONE, 1.0),
                "/ (-)": paying,
            },
        },
        counters=(0,),
    )


def LetterWorldCrossProduct(  # noqa: N802
    ground_env: Env,
    crm: RewardMachine,
    lf: LabelFunction | None = None,
    max_steps: int | None = None,
) -> CrossProduct:
    """Return a `CrossProduct`, from arguments named as in PyCRM.

    Args:
        ground_env: The world.
        crm: The task, as a counting reward machine.
        lf: The label function. None keeps the world's own labels.
        max_steps: Truncates episodes after so many steps.
    """
    # The world knows where its own A is, and a labelling function built without `a` does not.
    own = type(lf) is LetterWorldLabellingFunction and isinstance(ground_env.unwrapped, LetterWorld)
    return CrossProduct(ground_env, crm, None if own else lf, max_steps)


def _cell_of(a: object) -> int:
    if not isinstance(a, Sequence | np.ndarray) or len(a) != 2:
        raise InputError(f"a must be (row, column), not {a!r}.")
    row = _arguments.integer("The row of a", a[0], 0, _ROWS - 1)
    cell = row * _COLUMNS + _arguments.integer("The column of a", a[1], 0, _COLUMNS - 1)
    if cell in (_START, _C):
        raise InputError(f"a cannot be {tuple(a)}, where the start or the C is.")
    return cell


def _state_of(obs: Any) -> int:
    seen, row, column = obs
    return int(seen * _CELLS + row * _COLUMNS + column)


def _labels(state: int, a: int) -> Labels:
    letter = {a: "A", a + _CELLS: "B", _C + _CELLS: "C"}.get(state)
    if letter is None:
        return NO_LABELS
    return _LEGEND[letter]
