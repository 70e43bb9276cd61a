"""The kind of NumPy's masked arrays. Their pickles lose a hard mask, and change the fill value."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from ruleward._extract.objects.kinds.containers import Array
from ruleward._extract.objects.kinds.kind import UnfreezableError

if TYPE_CHECKING:
    from ruleward._extract.objects.freezing import Freezer, Thawer


class MaskedArray(Array):
    """A masked array of numbers."""

    @classmethod
    def matches(cls, candidate: type) -> bool:
        return candidate.__module__.startswith("numpy.ma") and candidate is np.ma.MaskedArray

    @classmethod
    def can_freeze(cls, candidate: type) -> bool:
        return True

    @staticmethod
    def put_back(value: Any, saved: Any) -> None:
        np.copyto(value.data, saved.data)
        if np.ma.getmask(value) is not np.ma.nomask:
            np.copyto(np.ma.getmask(value), np.ma.getmaskarray(saved))

    @staticmethod
    def freeze(freezer: "Freezer", value: Any) -> Hashable:
        # Thawing would part it from another array that has the same memory.
        is_shared = isinstance(value.base, np.ma.MaskedArray) or id(value.base) in freezer.bases
        if is_shared or value.dtype.hasobject or value.dtype.names:
            raise UnfreezableError(np.ma.MaskedArray)
        if isinstance(value.base, np.ndarray):
            freezer.views.append(value)
        freezer.note(value)
        freezer.opaque = True
        data = value.data.tobytes()
        mask = np.ma.getmaskarray(value).tobytes()
        fill = value.fill_value
        return MaskedArray, value.dtype, value.shape, data, mask, fill, value.hardmask

    @staticmethod
    def thaw(thawer: "Thawer", frozen: Any) -> Any:
        _, dtype, shape, data, mask, fill, is_hard = frozen
        entries = np.frombuffer(data, dtype).reshape(shape).copy()
        hidden = np.frombuffer(mask, bool).reshape(shape).copy()
        return thawer.note(np.ma.array(entries, mask=hidden, fill_value=fill, hard_mask=is_hard))
