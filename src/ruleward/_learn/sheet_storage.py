"""The file form of an agent's `Sheets`: the sheets' arrays, laid end to end."""

from collections.abc import Callable, Hashable
from dataclasses import asdict
from typing import Any

import numpy as np

from ruleward._arrays import Array, indices
from ruleward._envs.key_split import KeySplit
from ruleward._learn.sheets import Sheet, Sheets

SHEET_ARRAYS = ("sheet_columns", "sheet_q", "sheet_moves", "sheet_marks")


def stored_sheets(sheets: Sheets) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return their part of the document, and the `SHEET_ARRAYS`."""
    numbers: dict[bytes, int] = {}  # Of the distinct marks.
    listed = []
    for memories, sheet in sheets.by_memories.items():
        number = numbers.setdefault(sheet.marks, len(numbers))
        listed.append([memories, len(sheet.columns), number, sheet.initial])
    document = {
        "split": asdict(sheets.split),
        "columns": list(sheets.columns),
        "mark_bytes": [len(marks) for marks in numbers],
        "sheets": listed,
    }
    every = [sheets.blank, *sheets.by_memories.values()]  # The first gives the shapes.
    return document, {
        "sheet_columns": np.concatenate([sheet.columns for sheet in every]),
        "sheet_q": np.concatenate([sheet.values for sheet in every]),
        "sheet_moves": np.concatenate([sheet.moves for sheet in every]),
        "sheet_marks": np.frombuffer(b"".join(numbers), np.uint8),
    }


def read_sheets(
    document: dict[str, Any],
    arrays: dict[str, Array],
    n_actions: int,
    key_of: Callable[[Any], Hashable],
) -> Sheets:
    """Return what `stored_sheets` was given, or raise `ValueError` if it is damaged."""
    sheets = Sheets(_split(document["split"]), n_actions)
    for spelt in document["columns"]:
        sheets.column(key_of(spelt))
    columns = indices(arrays["sheet_columns"])
    values = np.array(arrays["sheet_q"], np.float64, order="C")
    moves = np.array(arrays["sheet_moves"], np.uint8)
    _require(len(sheets.columns) == len(document["columns"]))
    _require(values.shape == moves.shape == (*columns.shape, n_actions) and columns.ndim == 1)
    _require(((columns >= 0) & (columns < len(sheets.columns))).all())
    _require(np.isfinite(values.max(axis=1)).all())  # Every row must have a value to choose.

    all_marks = arrays["sheet_marks"].tobytes()
    _require(sum(document["mark_bytes"]) == len(all_marks))
    marks = []
    begin = 0
    for size in document["mark_bytes"]:
        marks.append(all_marks[begin : begin + size])
        n_marked = len(sheets.blank._replace(marks=marks[-1]).packed_marks())
        _require(size >= 0 and n_marked <= len(sheets.columns))
        begin += size

    begin = 0
    for spelt, count, number, initial in document["sheets"]:
        rows = slice(begin, begin + count)
        _require(count >= 0 and number >= 0 and np.isfinite(initial))
        _require((np.diff(columns[rows]) > 0).all())
        sheet = Sheet(columns[rows], values[rows], moves[rows], marks[number], float(initial))
        sheets.by_memories[key_of(spelt)] = sheet
        begin += count
    _require(begin == len(columns) and len(sheets.by_memories) == len(document["sheets"]))
    return sheets


def _split(stored: dict[str, Any]) -> KeySplit:
    split = KeySplit(stored["width"], tuple(stored["places"]), stored["radix"])
    numbers = split.width, split.radix, *split.places
    _require(all(type(number) is int and number >= 0 for number in numbers))
    _require(list(split.places) == sorted(set(split.places)))
    _require(max(split.places, default=-1) < split.width)
    return split


def _require(holds: object) -> None:
    if not holds:
        raise ValueError
