"""Reading the text of a map."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ruleward._arrays import Array, Indices, indices
from ruleward._errors import InputError
from ruleward._limits import limits

FLOOR, WALL, START = ".", "#", "S"
MOVES = {"up": (-1, 0), "left": (0, -1), "stay": (0, 0), "right": (0, 1), "down": (1, 0)}
"""Each move's change of row and column, in ascending order of the cell that it leads to."""

_SPACED = re.compile(r"(?=.*[^-+ |])[^\s|](?:[ |][^\s|])+")
_WALL_LINE = re.compile(r"[-+ ]*-[-+ ]*")


@dataclass(frozen=True)
class Map:
    """Rows of one character a cell. Cells are numbered by rows.

    A thin wall lies between two cells, and is known by the upper or left one.
    """

    rows: tuple[str, ...]
    walls_right: frozenset[int] = frozenset()
    walls_below: frozenset[int] = frozenset()

    @property
    def shape(self) -> tuple[int, int]:
        """The number of rows and of columns."""
        return len(self.rows), len(self.rows[0])

    @cached_property
    def _distinct(self) -> tuple[Array, Array]:
        codes = np.frombuffer("".join(self.rows).encode("utf-32-le", "surrogatepass"), np.uint32)
        return np.unique(codes, return_inverse=True)

    @property
    def characters(self) -> list[str]:
        """The distinct characters."""
        return [chr(code) for code in self._distinct[0]]

    @property
    def kinds(self) -> Indices:
        """For each cell, the position of its character among `characters`."""
        return indices(self._distinct[1])

    def cells(self, characters: str) -> Indices:
        """Return the cells that hold any of `characters`."""
        wanted = np.array([each in characters for each in self.characters])
        return indices(np.flatnonzero(wanted[self.kinds]))

    def destinations(self) -> Indices:
        """Return where each of `MOVES` leads from each cell. A blocked move stays put."""
        height, width = self.shape
        cell = np.arange(height * width, dtype=np.int32)
        free = np.ones(len(cell), np.bool_)
        free[self.cells(WALL)] = False
        right = free & np.roll(free, -1) & (cell % width < width - 1)
        below = free & np.roll(free, -width) & (cell < len(cell) - width)
        right[list(self.walls_right)] = below[list(self.walls_below)] = False
        up, left = cell - width * np.roll(below, width), cell - np.roll(right, 1)
        return indices(np.stack([up, left, cell, cell + right, cell + width * below], axis=1))


def read_map(text: str | Iterable[str]) -> Map:
    """Return the map that `text`, or a list of rows, draws."""
    given = (
        text.splitlines() if isinstance(text, str) else list(text) if np.iterable(text) else None
    )
    if given is None or not all(isinstance(row, str) for row in given):
        raise InputError(f"A map is text or a list of rows of text, not {text!r:.80}.")
    lines = [line.lstrip("\ufeff").rstrip() for line in given]
    lines = [line for line in lines if line]
    rows = [line.strip() for line in lines]
    if not rows:
        raise InputError("The map is empty.")
    if all(
        _SPACED.fullmatch(row) or _WALL_LINE.fullmatch(row) for row in rows
    ) and _SPACED.fullmatch(rows[0]):
        return _checked(_with_thin_walls(lines))
    for number, row in enumerate(rows, 1):
        if len(row.split()) > 1:
            raise InputError(
                f"Row {number} of the map has a space in it. Write '.' for floor; or, for thin "
                "walls, put one space or '|' between all the cells of every row."
            )
    return _checked(Map(tuple(rows)))


def _with_thin_walls(lines: list[str]) -> Map:
    """Read cells set apart by " " or the wall "|". In a line between rows, "-" is a wall."""
    rows: list[str] = []
    right, below, first, indent = set[int](), set[int](), 0, 0
    for line in lines:
        if not _WALL_LINE.fullmatch(drawn := line.strip()):
            first, indent = sum(map(len, rows)), len(line) - len(drawn)
            right |= {first + at for at, mark in enumerate(drawn[1::2]) if mark == "|"}
            rows.append(drawn[::2])
            continue
        # Spaces are doors here, so the line is read by its place under the row above.
        marks, where = line[indent:], f"The wall line under row {len(rows)} of the map"
        if line[:indent].strip() or len(marks) >= 2 * len(rows[-1]) or "+" in marks[::2]:
            raise InputError(
                f"{where} does not line up with it: a '-' goes straight under its cell."
            )
        below |= {first + at for at, mark in enumerate(marks[::2]) if mark == "-"}
    return Map(tuple(rows), frozenset(right), frozenset(cell for cell in below if cell < first))


def _checked(grid: Map) -> Map:
    height, width = grid.shape
    for number, row in enumerate(grid.rows, 1):
        if len(row) != width:
            raise InputError(
                f"The map is ragged: row {number} has {len(row)} cells, and row 1 has {width}."
            )
    if height * width > limits.product_states:
        raise limits.error("product_states", f"The map has {height * width:,} cells")
    return grid
