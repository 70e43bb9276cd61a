"""Splitting the body of a DRN file into lines, with no Python for each.

A line is a state, an action or a transition. After its keyword and its number comes a *tail*, such
as ``[0, 1] goal`` or ``: 0.25``. Few tails are distinct, so the reader parses each only once.
"""

from typing import NamedTuple

import numpy as np

from ruleward._arrays import Array, Indices, Integers
from ruleward._jit import inlined, kernel

STATE, ACTION, TRANSITION, UNKNOWN = range(4)

_STATE, _ACTION, _COMMENT = (np.frombuffer(word, np.uint8) for word in (b"state", b"action", b"//"))
_NEWLINE, _SPACE, _ZERO, _NINE = b"\n 09"
_HUGE = 10**17  # Longer numbers stop growing here, and so stay too large instead of wrapping.
_FNV_PRIME = np.uint64(0x100000001B3)


class Lines(NamedTuple):
    """The lines that are neither blank nor comments, up to the first of kind UNKNOWN.

    Attributes:
        kind: (lines,). STATE, ACTION, TRANSITION or UNKNOWN.
        number: (lines,). The number of a state or of a transition's target.
        tail: (lines,). An index into `tails`.
        position: (lines,). How many lines of any sort come before it.
        tails: The distinct tails.
    """

    kind: Array
    number: Integers
    tail: Indices
    position: Indices
    tails: list[str]


def split_lines(body: str) -> Lines:
    """Return the lines of the text that follows ``@model``."""
    content = (body + "\n").encode()
    most = content.count(b"\n")
    kind = np.zeros(most, np.int8)
    number = np.zeros(most, np.int64)
    tail = np.zeros(most, np.int32)
    position = np.zeros(most, np.int32)
    spans = np.zeros((most, 2), np.int64)
    slots = np.zeros(2 << most.bit_length(), np.int32)
    text = np.frombuffer(content, np.uint8)
    lines, distinct = _scan(text, kind, number, tail, position, spans, slots)
    tails = [content[first:end].decode() for first, end in spans[:distinct].tolist()]
    return Lines(kind[:lines], number[:lines], tail[:lines], position[:lines], tails)


@kernel
def _scan(
    text: Array,
    kind: Array,
    number: Integers,
    tail: Indices,
    position: Indices,
    spans: Integers,
    slots: Indices,
) -> tuple[int, int]:
    """Fill the arrays of `Lines` from `text`, which ends with a newline.

    `spans`, (lines, 2), receives where each distinct tail lies. `slots` is an empty hash table
    with room for twice the lines. Returns the number of lines, and of distinct tails.
    """
    lines = 0
    distinct = 0
    seen = -1  # The position of the line in hand.
    end = -1  # Where its newline is.
    while end + 1 < len(text):
        end += 1
        at = end
        seen += 1
        while text[end] != _NEWLINE:
            end += 1
        at = _skip_blanks(text, at, end)
        if at == end or _starts_with(text, at, _COMMENT):
            continue
        found = TRANSITION
        if _starts_with(text, at, _ACTION):
            found = ACTION
            at = at + len(_ACTION)
        elif _starts_with(text, at, _STATE):
            found = STATE
            at = _skip_blanks(text, at + len(_STATE), end)
        if found != ACTION:
            if not _ZERO <= text[at] <= _NINE:
                found = UNKNOWN
            while _ZERO <= text[at] <= _NINE:
                number[lines] = min(number[lines] * 10 + text[at] - _ZERO, _HUGE)
                at += 1
        slot = _find(text, at, end, spans, slots)
        if not slots[slot]:
            spans[distinct, 0] = at
            spans[distinct, 1] = end
            distinct += 1
            slots[slot] = distinct
        kind[lines] = found
        tail[lines] = slots[slot] - 1
        position[lines] = seen
        lines += 1
        if found == UNKNOWN:
            break
    return lines, distinct


@inlined
def _skip_blanks(text: Array, at: int, end: int) -> int:
    while at < end and text[at] <= _SPACE:
        at += 1
    return at


@inlined
def _starts_with(text: Array, at: int, word: Array) -> bool:
    """Compare in either case. No word holds a newline, so this stops within the text."""
    matched = 0
    while matched < len(word) and text[at + matched] > _SPACE:
        if text[at + matched] | _SPACE != word[matched]:
            break
        matched += 1
    return matched == len(word)


@inlined
def _find(text: Array, first: int, end: int, spans: Integers, slots: Indices) -> int:
    """Return the slot that holds 1 + the index of this tail, or the empty slot where it belongs."""
    code = np.uint64(0)
    for at in range(first, end):
        code = (code ^ np.uint64(text[at])) * _FNV_PRIME
    slot = int(np.int64((code ^ (code >> np.uint64(32))) & np.uint64(len(slots) - 1)))
    while slots[slot]:
        other = spans[slots[slot] - 1, 0]
        other_end = spans[slots[slot] - 1, 1]
        if other_end - other == end - first:
            same = 0
            while first + same < end and text[first + same] == text[other + same]:
                same += 1
            if first + same == end:
                break
        slot = (slot + 1) & (len(slots) - 1)
    return slot
