"""One step in words: the action chosen, the action taken after any shield, and what came of it."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ruleward._report.grid_scene import Scene
from ruleward._text import printable
from ruleward.worlds._board import Board
from ruleward.worlds._map import MOVES, Map

_destinations = lru_cache(maxsize=2)(Map.destinations)  # Each step of an episode asks again.


class Move(NamedTuple):
    """One step.

    Attributes:
        chosen: The policy's action, or nothing if that is not known.
        taken: The action that the world got.
        happened: What the agent then did on the grid, if there is one.
        missed: If it slipped, the change of row and column that `taken` aimed for.
    """

    chosen: str
    taken: str
    happened: str = ""
    missed: tuple[int, int] | None = None

    @property
    def replaced(self) -> bool:
        """Whether a shield is known to have replaced the action."""
        return self.chosen not in ("", self.taken)

    def __str__(self) -> str:
        forbade = f" (the shield forbade {self.chosen})" if self.replaced else ""
        return self.taken + forbade + (f", {self.happened}" if self.missed else "")


def move_of(
    scene: Scene | None, chosen: Any, taken: Any, before: Board | None, after: Board | None
) -> Move:
    """Describe the step between two boards. `chosen` is None if it is not known."""
    names = "" if chosen is None else _action(scene, chosen), _action(scene, taken)
    if scene is None or before is None or after is None:
        return Move(*names)
    aim = scene.moves[scene.actions.index(taken) % len(scene.moves)]
    leads_to = dict(zip(MOVES, _destinations(before.map)[before.agent].tolist(), strict=True))
    stayed = after.agent == before.agent
    if after.agent == leads_to[aim]:
        still = "stayed" if aim == "stay" else "was blocked"
        return Move(*names, still if stayed else f"moved {aim}")
    if stayed:
        return Move(*names, "slipped, stayed put", MOVES[aim])
    for way, cell in leads_to.items():
        if cell == after.agent:
            return Move(*names, f"slipped, went {way}", MOVES[aim])
    row, column = divmod(after.agent, after.map.shape[1])
    return Move(*names, f"jumped to row {row}, column {column}")


def _action(scene: Scene | None, action: Any) -> str:
    if scene is None:
        return brief(action)
    way, move = divmod(scene.actions.index(action), len(scene.moves))
    if way > 0:
        return f"{scene.moves[move]}, by arc {way}"
    return scene.moves[move]


def brief(value: Any) -> str:
    """Write an action or an observation on one short line."""
    with np.printoptions(precision=3, suppress=True, threshold=16, legacy="1.25"):
        return printable(" ".join(str(value).split()), 160)
