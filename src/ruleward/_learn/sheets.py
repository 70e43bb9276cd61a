"""Action values where a clock or a budget multiplies the observations.

Learning meets few of those, yet the policy must keep to the allowed actions in all of them. So a
table has one *sheet* for each state of the memories, with a *column* for each observation of the
world. A sheet has values only where something was learnt. Elsewhere it has one bit for each action,
which says whether it is forbidden, and sheets that forbid the same share those bits.
"""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ruleward._arrays import Array, Floats, Indices, Integers, Mask, indices
from ruleward._envs.key_split import KeySplit


class Sheet(NamedTuple):
    """The action values in one state of the memories.

    Attributes:
        columns: (learnt,). Where something was learnt, in rising order.
        values: (learnt, actions). The action values there; minus infinity if forbidden.
        moves: (learnt, actions). As in `QTable`; all 0 if that records none.
        marks: The forbidden actions of each column, as `np.packbits` gives them. Columns past
            its end forbid nothing.
        initial: The value of an allowed action in a column that only has marks.
    """

    columns: Indices
    values: Floats
    moves: Array
    marks: bytes
    initial: float

    def find(self, columns: Array) -> tuple[Mask, Integers]:
        """Return which of `columns` have been learnt, and the row of each of those."""
        rows = np.searchsorted(self.columns, columns)
        known = rows < len(self.columns)
        known[known] = self.columns[rows[known]] == columns[known]
        return known, rows[known]

    def packed_marks(self) -> Array:
        """Return the marks, as (columns, bytes for one)."""
        width = (self.values.shape[1] + 7) // 8
        return np.frombuffer(self.marks, np.uint8).reshape(-1, width)

    def forbidden(self, columns: Array) -> Mask:
        """Return the marks of `columns`, as (columns, actions). Column -1 has none."""
        packed = self.packed_marks()
        n_actions = self.values.shape[1]
        found = np.zeros((len(columns), n_actions), np.bool_)
        marked = (columns >= 0) & (columns < len(packed))
        found[marked] = np.unpackbits(packed[columns[marked]], axis=1, count=n_actions)
        return found


class Sheets:
    """All the sheets of a table.

    Attributes:
        split: How a key is taken apart.
        columns: The column of each world's part.
        by_memories: The sheet of each memories' part.
        blank: A sheet that holds nothing.
    """

    def __init__(self, split: KeySplit, n_actions: int) -> None:
        self.split = split
        self.columns: dict[Hashable, int] = {}
        self.by_memories: dict[Hashable, Sheet] = {}
        self._shared_marks: dict[bytes, bytes] = {}
        none = np.zeros((0, n_actions))
        self.blank = Sheet(indices([]), none, none.astype(np.uint8), b"", 0.0)

    def column(self, world: Hashable) -> int:
        """Return the column of a world's part, making one if it is new."""
        return self.columns.setdefault(world, len(self.columns))

    def sheet(self, memories: Hashable) -> Sheet:
        """Return the sheet of a memories' part, which is blank if there is none."""
        return self.by_memories.get(memories, self.blank)

    def sorted_out(
        self, keys: Sequence[Hashable]
    ) -> tuple[list[Hashable], dict[Hashable, list[int]]]:
        """Return the world's part of each key, and which keys have each memories' part."""
        worlds = []
        by_memories: dict[Hashable, list[int]] = {}
        for place, key in enumerate(keys):
            world, memories = self.split.parts(key)
            worlds.append(world)
            by_memories.setdefault(memories, []).append(place)
        return worlds, by_memories

    def read(self, memories: Hashable, columns: Array, default: float) -> tuple[Floats, Array]:
        """Return the values and the moves in `columns`, with `default` where nothing is known."""
        sheet = self.sheet(memories)
        forbidden = sheet.forbidden(columns)
        values = np.where(forbidden, -np.inf, sheet.initial)
        values[~forbidden.any(axis=1)] = default
        moves = np.zeros(values.shape, np.uint8)
        known, rows = sheet.find(columns)
        values[known] = sheet.values[rows]
        moves[known] = sheet.moves[rows]
        return values, moves

    def write(
        self, memories: Hashable, columns: Array, values: Floats, moves: Array | None
    ) -> None:
        """Record what has been learnt in `columns`, in place of what they held."""
        if not len(columns):
            return
        if moves is None:
            moves = np.zeros(values.shape, np.uint8)
        sheet = self.sheet(memories)
        # Of equal columns this picks the first, which is the new one.
        merged, kept = np.unique(np.concatenate([columns, sheet.columns]), return_index=True)
        self.by_memories[memories] = sheet._replace(
            columns=indices(merged),
            values=np.concatenate([values, sheet.values])[kept],
            moves=np.concatenate([moves, sheet.moves])[kept],
        )

    def mark(self, memories: Hashable, columns: Array, forbidden: Mask, initial: float) -> None:
        """Record which actions `columns` forbid, in place of what an earlier shield did."""
        sheet = self.sheet(memories)
        if not sheet.marks and not len(sheet.columns) and not forbidden.any():
            return
        earlier = sheet.packed_marks()
        length = max(len(earlier), int(columns.max(initial=-1)) + 1)
        packed = np.zeros((length, earlier.shape[1]), np.uint8)
        packed[: len(earlier)] = earlier
        packed[columns] = np.packbits(forbidden, axis=1)
        marks = packed.tobytes()
        marks = self._shared_marks.setdefault(marks, marks)

        known, rows = sheet.find(columns)
        learnt = sheet.values[rows]
        learnt[learnt == -np.inf] = initial
        learnt[forbidden[known]] = -np.inf
        sheet.values[rows] = learnt
        self.by_memories[memories] = sheet._replace(marks=marks, initial=initial)

    def all_keys(self) -> Iterator[Hashable]:
        """Yield the key of each observation that has been learnt or forbids something."""
        worlds = list(self.columns)
        for memories, sheet in self.by_memories.items():
            marked = np.flatnonzero(sheet.packed_marks().any(axis=1))
            for column in np.union1d(marked, sheet.columns).tolist():
                yield self.split.key(worlds[column], memories)


def groups_of(numbers: Array) -> Iterator[tuple[int, Integers]]:
    """Yield each distinct one of `numbers`, which are at least 0, and the places that hold it."""
    order = np.argsort(numbers, kind="stable")
    begin = 0
    for number, count in enumerate(np.bincount(numbers).tolist()):
        if count:
            yield number, order[begin : begin + count]
        begin += count
