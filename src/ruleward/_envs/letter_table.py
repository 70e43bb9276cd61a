"""The memories as arrays, for kernels that step a trace.

A trace reports a step's labels as a bit set. There are too many bit sets to give each a column,
and few of them occur. So the table has one *entry* for each configuration and letter that has been
met, and a hash table finds it. A kernel that misses returns to Python, which calls `fill`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ruleward._arrays import Floats, Integers, Mask, with_room
from ruleward._jit import interpreted, leaf
from ruleward._limits import limits
from ruleward._spec.logic.labels import Labels
from ruleward._spec.memories.specification import Config, Move, Specification

MISSING = -1
"""In place of an entry: it has not been filled."""

_FIRST_SLOTS = 64
_SLOTS_PER_ENTRY = 4  # So a search seldom looks at a second slot, and always meets an empty one.
_ROW, _BITS, _SIGNALS, _ENTRY = range(4)


class Letters(NamedTuple):
    """What kernels read. `LetterTable.fill` may replace it, so ask for it again afterwards.

    Attributes:
        slots: (a power of 2, 4). The hash table: a row, a bit set, the signals, and their entry.
        action_weight: What the action's index counts for in the signals; 0 if no memory reads it.
        end_weight: The same for the world's end.
        successor: (entries,). The row of the next configuration, even if the episode ends.
        reward: (entries,). What the agent is paid, but for the world's reward and any function.
        ended: (entries,). Whether a memory ends the episode.
        success: (entries,). Whether the task is complete.
        violated: (entries,). Whether a rule is violated after the step.
    """

    slots: Integers
    action_weight: int
    end_weight: int
    successor: Integers
    reward: Floats
    ended: Mask
    success: Mask
    violated: Mask


@leaf
def _slot_of(slots: Integers, row: int, bits: int, signals: int) -> int:
    """Return the slot that holds a key, or else the empty one where it belongs."""
    last = len(slots) - 1
    # No product here passes 63 bits, so Python and compiled code agree.
    folded = (bits ^ (bits >> 26)) & 0x3FFFFFF
    mixed = folded * 2654435761 + row * 2246822519 + signals * 3266489917
    slot = (mixed >> 15) & last
    while slots[slot, _ENTRY] != MISSING:
        same_letter = slots[slot, _BITS] == bits and slots[slot, _SIGNALS] == signals
        if same_letter and slots[slot, _ROW] == row:
            break
        slot = (slot + 1) & last
    return slot


@leaf
def entry_of(letters: Letters, row: int, bits: int, action: int, ended: bool) -> int:
    """Return the entry for a step from the configuration `row`, or `MISSING`.

    Args:
        letters: The table.
        row: The configuration before the step.
        bits: The step's labels, as an integer.
        action: The index of the world's action, or 0 if actions have none.
        ended: Whether the world has terminated.
    """
    signals = action * letters.action_weight + ended * letters.end_weight
    entry: int = letters.slots[_slot_of(letters.slots, row, bits, signals), _ENTRY]
    return entry


@leaf
def start_entry_of(letters: Letters, task: int, bits: int) -> int:
    """Return the entry for a reset that draws `task` and reports `bits`, or `MISSING`."""
    # No configuration has a negative row, so those can stand for the time before an episode.
    return entry_of(letters, -1 - task, bits, 0, False)


class LetterTable:
    """Entries are filled on demand from `Specification.advance`.

    Args:
        spec: The memories.
        names: The proposition of each bit, lowest first.

    Attributes:
        configs: The configuration of each row.
        moves: The whole move of each entry.
        letters: The arrays for kernels.
    """

    def __init__(self, spec: Specification, names: Sequence[str]) -> None:
        self.spec = spec
        self.names = tuple(names)
        self.configs: list[Config] = []
        self.moves: list[Move] = []
        self._rows: dict[Config, int] = {}
        self.letters = Letters(
            slots=_empty_slots(_FIRST_SLOTS),
            action_weight=2 * int(spec.reads_action),
            end_weight=int(spec.reads_end),
            successor=np.zeros(1, np.int64),
            reward=np.zeros(1),
            ended=np.zeros(1, np.bool_),
            success=np.zeros(1, np.bool_),
            violated=np.zeros(1, np.bool_),
        )

    def labels(self, bits: int) -> Labels:
        """Return the labels in a bit set."""
        return frozenset(name for bit, name in enumerate(self.names) if bits >> bit & 1)

    def number(self, config: Config) -> int:
        """Return the row of a configuration, making one if it is new."""
        row = self._rows.get(config)
        if row is None:
            row = len(self.configs)
            if row >= limits.configurations:
                cause = "The task, the rules and the clock have too many states"
                raise limits.error("configurations", cause, "Bound or reset the counters")
            self._rows[config] = row
            self.configs.append(config)
        return row

    def fill(self, row: int, bits: int, action: int = 0, *, ended: bool = False) -> int:
        """Return what `entry_of` does, after filling that entry if it is missing.

        A step that would make a counter negative raises, as it does in the wrappers.
        """
        signals = action * self.letters.action_weight + ended * self.letters.end_weight
        key = int(row), int(bits), int(signals)
        slot = interpreted(_slot_of)(self.letters.slots, *key)
        entry = int(self.letters.slots[slot, _ENTRY])
        if entry != MISSING:
            return entry
        letter = self.spec.letter(self.labels(int(bits)), int(action), ended=bool(ended))
        return self._put(slot, key, self.spec.advance(self.configs[row], letter))

    def fill_start(self, task: int, bits: int, *, reads: bool) -> int:
        """Fill the entry that `start_entry_of` has missed, and return it.

        The memories read the start's labels only if `reads`, as where states have labels.
        """
        labels = None
        if reads:
            labels = self.labels(bits)
        config = self.spec.start(labels, int(task))
        move = Move(config, violated=bool(self.spec.violated_rules(config)))
        key = -1 - int(task), bits, 0
        return self._put(interpreted(_slot_of)(self.letters.slots, *key), key, move)

    def _put(self, slot: int, key: tuple[int, int, int], move: Move) -> int:
        entry = self._add(move)
        self.letters.slots[slot] = (*key, entry)
        if _SLOTS_PER_ENTRY * len(self.moves) > len(self.letters.slots):
            self._double_slots()
        return entry

    def _add(self, move: Move) -> int:
        successor = self.number(move.config)
        entry = len(self.moves)
        old = self.letters
        letters = old._replace(
            successor=with_room(old.successor, entry + 1),
            reward=with_room(old.reward, entry + 1),
            ended=with_room(old.ended, entry + 1),
            success=with_room(old.success, entry + 1),
            violated=with_room(old.violated, entry + 1),
        )
        letters.successor[entry] = successor
        letters.reward[entry] = self.spec.total(move.pay, 0.0, move.violated)
        letters.ended[entry] = move.ended
        letters.success[entry] = move.success
        letters.violated[entry] = move.violated
        self.letters = letters
        self.moves.append(move)
        return entry

    def _double_slots(self) -> None:
        old = self.letters.slots
        slots = _empty_slots(2 * len(old))
        for row, bits, signals, entry in old[old[:, _ENTRY] != MISSING].tolist():
            slots[interpreted(_slot_of)(slots, row, bits, signals)] = row, bits, signals, entry
        self.letters = self.letters._replace(slots=slots)


def _empty_slots(count: int) -> Integers:
    return np.full((count, 4), MISSING, np.int64)
