"""An ignored value of any type."""

import dis
import inspect
from collections.abc import Callable, Iterator, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from ruleward._arrays import Array
from ruleward._extract.explore.lazy.number import (
    Lazy,
)


def _is_formatting() -> bool:
    """Return whether the code that uses a stand-in is applying the ``%`` operator.

    A stand-in takes that operator itself unless text is on the left.
    """
    frame = inspect.currentframe()
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    if frame is None:
        return False
    instructions = dis.get_instructions(frame.f_code)
    return any(each.offset == frame.f_lasti and each.argrepr == "%" for each in instructions)


class Unknown(Lazy):
    """Any value at all, in place of an ignored one. So is whatever is read or computed from it.

    It can be written to and called, to no effect. Where code needs its truth value, `ask` chooses
    each in turn. It stands for something `like` this.
    """

    def __init__(self, ask: Callable[[Sequence[Any]], Any], like: Any = None) -> None:
        vars(self).update(_ask=ask, _like=like)

    def instead_of(self, real: Any) -> Any:
        """Return what stands for `real`. A Boolean stays one, since nothing else ``is True``."""
        if type(real) in (bool, np.bool_):
            return type(real)(bool(self))
        return Unknown(self._ask, real)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(self._like, dict) and type(key) in (str, int):
            return self.instead_of(self._like.get(key))
        return self

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return Unknown

    def settled(self) -> Any:
        """Refuse, since no few numbers could stand for all. One that is only printed is 0."""
        if _is_formatting():
            return 0
        raise TypeError("an ignored value is needed as a plain number")

    def apply(self, *operands: Any, **named: Any) -> Any:
        """Return an unknown value."""
        return self

    __call__ = __setitem__ = __delitem__ = __setattr__ = __enter__ = apply
    __array_ufunc__ = __array_function__ = __abs__ = __invert__ = __round__ = apply
    __floor__ = __ceil__ = apply

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if name in ("append", "appendleft", "extend"):
            return lambda entry: None
        return self.instead_of(getattr(self._like, "__dict__", {}).get(name))

    def __exit__(self, *error: object) -> None:
        return None

    def __bool__(self) -> bool:
        return bool(self._ask((False, True)))

    def __contains__(self, item: object) -> bool:
        return bool(self)

    def __len__(self) -> int:
        return int(self._ask((0, 2)))

    def __iter__(self) -> Iterator[Any]:
        return repeat(self, len(self))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.array(self.settled()).astype(dtype)

    def __format__(self, form: str = "") -> str:
        return "0"

    __repr__ = __str__ = __format__
