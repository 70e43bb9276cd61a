"""What all lazy numbers share: each of Python's and NumPy's operators leads to one method."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ruleward._extract.objects.chance import Placeholder

Operation = Callable[..., Any]
"""A function of `operator`, or a NumPy ufunc."""

_COMPARISONS = {
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
}
_ARITHMETIC = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.true_divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "lshift": np.left_shift,
    "rshift": np.right_shift,
}
OPERATIONS: dict[Operation, Operation] = {
    function: getattr(operator, f"__{name}__")
    for name, function in (_COMPARISONS | _ARITHMETIC).items()
}
COMPARING = {OPERATIONS[function] for function in _COMPARISONS.values()}
NUMBERS = (int, float, np.integer, np.floating, np.bool_)


class Lazy(Placeholder):
    """Sends every operator to `apply`, and every other use to `settled`."""

    def apply(self, operation: Operation, left: Any, right: Any) -> Any:
        """Return the result of an operator, one of whose operands is this number."""
        raise NotImplementedError

    def settled(self) -> Any:
        """Return an ordinary number."""
        raise NotImplementedError

    def stands_for(self) -> Any:
        """Return an ordinary number."""
        return self.settled()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Pass for an ordinary number in `isinstance`, so that code takes its real path."""
        return float

    def __array_ufunc__(self, function: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if function in OPERATIONS and method == "__call__" and not options:
            return self.apply(function, *inputs)
        return getattr(function, method)(*map(settled, inputs), **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # NumPy and the copy module ask for their hooks.
            raise AttributeError(name)
        return getattr(self.settled(), name)

    def __copy__(self) -> Any:
        return self

    def __deepcopy__(self, memo: object) -> Any:
        return self  # A copy would branch where no search sees it.

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.settled().__reduce_ex__(protocol)

    def __neg__(self) -> Any:
        return self.apply(operator.mul, self, -1)

    def __pos__(self) -> Any:
        return self

    def __invert__(self) -> Any:
        return ~self.settled()

    def __divmod__(self, other: Any) -> Any:
        return divmod(self.settled(), other)

    def __rdivmod__(self, other: Any) -> Any:
        return divmod(other, self.settled())

    def __abs__(self) -> Any:
        if self.apply(operator.lt, self, 0):
            return -self
        return self

    def __bool__(self) -> bool:
        return bool(self.apply(operator.ne, self, 0))

    def __float__(self) -> float:
        return float(self.settled())

    def __int__(self) -> int:
        return int(self.settled())

    def __index__(self) -> int:
        return operator.index(self.settled())

    def __floor__(self) -> int:
        whole: int = math.floor(self.settled())
        return whole

    def __ceil__(self) -> Any:
        return math.ceil(self.settled())

    def __trunc__(self) -> Any:
        return math.trunc(self.settled())

    def __str__(self) -> str:
        return str(self.settled())

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.settled(), digits)

    def __hash__(self) -> int:
        return hash(self.settled())

    def __format__(self, form: str) -> str:
        return format(self.settled(), form)

    def __repr__(self) -> str:
        return repr(self.settled())


def _define_operator(name: str) -> None:
    operation = getattr(operator, f"__{name}__")
    setattr(Lazy, f"__{name}__", lambda self, other: self.apply(operation, self, other))
    if name in _ARITHMETIC:
        setattr(Lazy, f"__r{name}__", lambda self, other: self.apply(operation, other, self))


for _name in _COMPARISONS | _ARITHMETIC:
    _define_operator(_name)


def settled(value: Any) -> Any:
    """Return `value`, as an ordinary number if it is lazy."""
    if isinstance(value, Lazy):
        return value.settled()
    return value
