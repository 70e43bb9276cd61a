"""Numbering the distinct entries of a table of whole numbers."""

from collections.abc import Iterable

import numpy as np

from ruleward._arrays import Array, Integers


def numbered(columns: Iterable[Array]) -> tuple[Integers, Integers]:
    """Return one entry of each distinct kind, in ascending order, and each entry's kind.

    An entry is one number from each column. This is much quicker than `np.unique` along an axis.
    """
    code = np.zeros(1, np.int64)
    size = 1
    for column in columns:
        digit = np.asarray(column, np.int64)
        if not len(digit):
            return digit, digit
        base = int(digit.max()) - int(digit.min()) + 1
        if size * base >= 2**62:  # Ranks keep the order, and are small.
            code = np.unique(code, return_inverse=True)[1]
            digit = np.unique(digit, return_inverse=True)[1]
            size = int(code.max()) + 1
            base = int(digit.max()) + 1
        code = code * base + (digit - digit.min())
        size *= base
    kinds, kind = np.unique(code, return_inverse=True)
    member = np.zeros(len(kinds), np.int64)
    member[kind] = np.arange(len(kind))
    return member, kind
