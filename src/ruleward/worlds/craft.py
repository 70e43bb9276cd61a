"""The Craft world and its ten tasks, after Andreas et al. (2017) and Toro Icarte et al. (2022)."""

import numpy as np

from ruleward import _arguments
from ruleward._errors import InputError
from ruleward._files import PathLike, located, read_text
from ruleward.worlds._grid import GridWorld

__all__ = ["TASKS", "Craft"]

_SIZE = 39
_LABELS = {
    "a": "wood",
    "b": "toolshed",
    "c": "workbench",
    "d": "grass",
    "e": "factory",
    "f": "iron",
    "g": "gold",
    "h": "gem",
}
_SCATTERED = "adf" * 5 + "bcegh" * 2
_OURS = {"X": "#", "A": "S", " ": "."}  # The authors' characters that `GridWorld` spells otherwise.


def _in_order(*places: str) -> str:
    if len(places) == 1:
        return f"F {places[0]}"
    return f"F({places[0]} & {_in_order(*places[1:])})"


def _made(first: str, second: str, *then: str) -> str:
    """Return the task of two errands, which may interleave, and of the steps after both."""
    return " & ".join(_in_order(*errand.split(), *then) for errand in (first, second))


TASKS = {
    "plank": _in_order("wood", "toolshed"),
    "stick": _in_order("wood", "workbench"),
    "cloth": _in_order("grass", "factory"),
    "rope": _in_order("grass", "toolshed"),
    "bridge": _made("wood", "iron", "factory"),
    "bed": _made("wood toolshed", "grass", "workbench"),
    "axe": _made("wood workbench", "iron", "toolshed"),
    "shears": _made("wood", "iron", "workbench"),
    "gold": _made("wood", "iron", "factory", "gold"),
    "gem": _made("wood workbench", "iron", "toolshed", "gem"),
}
"""The tasks as formulas. Each pays 1 when complete."""


class Craft(GridWorld):
    """An open field with materials and workshops, which are never used up.

    The labels are wood, grass, iron, gold, gem, toolshed, workbench and factory. Actions are up,
    right, down and left. The world pays nothing and never ends.

    Args:
        seed: Scatters the objects over 39 by 39 cells, with the start in the middle.
        map: Instead, a map in the authors' form, as text or as the path of a file. It has X for a
            wall, A for the start, a space for floor, and the letters a to h for wood, toolshed,
            workbench, grass, factory, iron, gold and gem.
        slip: The probability that a move goes sideways.
        render_mode: "ansi", "human" or "rgb_array".

    >>> Craft().observation_space
    Discrete(1521)
    """

    def __init__(
        self,
        seed: int = 0,
        map: PathLike | None = None,
        slip: float = 0.0,
        *,
        render_mode: str | None = None,
    ) -> None:
        if map is None:
            rows = _scattered(_arguments.integer("seed", seed))
        elif isinstance(map, str) and len(map.splitlines()) > 1:
            rows = _translated(map.removeprefix("\ufeff"))
        else:
            text = read_text(map)
            with located(map):
                rows = _translated(text)
        present = {mark: name for mark, name in _LABELS.items() if mark in "".join(rows)}
        super().__init__(rows, labels=present, slip=slip, render_mode=render_mode)


def _scattered(seed: int) -> list[str]:
    cells = ["."] * _SIZE**2
    middle = _SIZE**2 // 2
    cells[middle] = "S"
    # RandomState's draws are frozen, so a seed gives the same map with every version of NumPy.
    places = np.random.RandomState(seed).permutation(np.delete(np.arange(_SIZE**2), middle))
    for place, mark in zip(places, _SCATTERED, strict=False):
        cells[place] = mark
    return ["".join(cells[row * _SIZE :][:_SIZE]) for row in range(_SIZE)]


def _translated(text: str) -> list[str]:
    """Return a map in the authors' form as the rows of a `GridWorld`."""
    lines = [
        (number, line.rstrip()) for number, line in enumerate(text.splitlines(), 1) if line.strip()
    ]
    margin = min((len(line) - len(line.lstrip(" ")) for _, line in lines), default=0)
    for number, line in lines:
        for mark in (mark for mark in line if mark not in _LABELS and mark not in _OURS):
            raise InputError(
                f"line {number} of the map has {mark!r}. A Craft map has X, A, spaces, and a to h."
            )
        if len(line) != len(lines[0][1]) or line[margin] == " ":
            raise InputError(
                f"line {number} of the map is not as wide as the first. Put a wall of X all round, "
                "since spaces at a line's ends are easily lost."
            )
    if not any("A" in line for _, line in lines):
        raise InputError("the map has no start. Mark it with A.")
    return [line[margin:].translate(str.maketrans(_OURS)) for _, line in lines]
