"""Numbers whose value is left open until code compares them.

A `Uniform` stands for a random draw, and branches where it is compared. A `Varied` stands for an
attribute that is no part of the state, and notes for which of its values the code does the same.
A `ClockReading` stands for the time, which may be logged but must decide nothing.
An `Unknown` stands for an ignored value of any type.

Each gives what the real number would, of the same type, or refuses. So none has rules of its own
for types: it applies the code's operator to real numbers, and looks at what comes out.
"""

import dis
import inspect
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise, repeat
from typing import Any, NoReturn

import numpy as np

from ruleward._arrays import Array, Integers, Mask
from ruleward._extract.explore.branching import Branches, Site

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
_OPERATIONS: dict[Operation, Operation] = {
    function: getattr(operator, f"__{name}__")
    for name, function in (_COMPARISONS | _ARITHMETIC).items()
}
_COMPARING = {_OPERATIONS[function] for function in _COMPARISONS.values()}
_NUMBERS = (int, float, np.integer, np.floating, np.bool_)
_LARGEST_EXPONENT = 4096  # Python's integers grow until the memory is full.
_REMEMBERED = 32  # So many results are kept with each `Varied`, since every step asks again.


class Lazy:
    """Sends every operator to `apply`, and every other use to `settled`."""

    def apply(self, operation: Operation, left: Any, right: Any) -> Any:
        """Return the result of an operator, one of whose operands is this number."""
        raise NotImplementedError

    def settled(self) -> Any:
        """Return an ordinary number."""
        raise NotImplementedError

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Pass for an ordinary number in `isinstance`, so that code takes its real path."""
        return float

    def __array_ufunc__(self, function: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if function in _OPERATIONS and method == "__call__" and not options:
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
        return -self if self.apply(operator.lt, self, 0) else self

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
    return value.settled() if isinstance(value, Lazy) else value


class Uniform(Lazy):
    """The number ``shift + scale * u``, where u is uniform in what is left of `interval`.

    Numbers computed from one draw share its `interval`, a list of two ends, which each comparison
    narrows. Single points have probability 0, so ``<`` and ``<=`` are alike. The real number is of
    type `kind`, which is `float` or `np.float64`.
    """

    def __init__(
        self,
        branches: Branches,
        site: Site,
        interval: list[float],
        shift: float,
        scale: float,
        kind: type,
    ) -> None:
        self._branches, self._site, self._interval = branches, site, interval
        self._shift, self._scale, self._kind = shift, scale, kind
        self.boxed = False  # Whether an array may hold it, whose real entry is a `np.float64`.
        # Rounding would leave such a draw few values, each with a probability that counts.
        if not abs(shift) < 1e6 * abs(scale) < math.inf:
            self.settled()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._kind

    def __getattr__(self, name: str) -> Any:
        if name == "__array_interface__":  # NumPy asks before it puts an object into an array.
            self.boxed = True
        return super().__getattr__(name)

    def __array_ufunc__(self, function: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if function is np.floor and not options:
            return np.float64(math.floor(self))
        return super().__array_ufunc__(function, method, *inputs, **options)

    def settled(self) -> NoReturn:
        """Refuse: a real number has no end of values."""
        self._branches.refuse(
            "it draws a real number, and uses it as one. Such a draw may be scaled, shifted, "
            "compared with fixed numbers and rounded to a whole number, but no more",
            self._site,
        )

    def apply(self, operation: Operation, left: Any, right: Any) -> Any:
        """Compare with a number or an array, or else scale or shift."""
        first = left is self
        other = right if first else left
        meaning = _OPERATIONS.get(operation, operation)
        example = self._kind(0.5)
        if other is self and meaning in _COMPARING:  # As `np.searchsorted` does.
            return operation(example, example)
        other = float(other) if type(other) is Unknown else settled(other)
        if not isinstance(other, _NUMBERS) and type(other) not in (np.ndarray, list, tuple):
            self.settled()
        real = operation(example, other) if first else operation(other, example)
        if meaning not in _COMPARING:
            # It may be an array, a coarser number, or the result of a division by 0.
            if type(real) not in (float, np.float64) or not math.isfinite(real):
                self.settled()
            return self._transformed(meaning, float(other), type(real), first=first)
        if type(real) is not bool:
            sign = self._numpy_sign(other, meaning, first=first)
        elif isinstance(other, _NUMBERS):
            sign = self._sign(float(other))
        else:
            return real  # A float equals no list.
        truth = meaning(sign, 0) if first else meaning(0, sign)
        if self.boxed and type(real) is bool:
            return _Truth(truth, self._branches)
        return truth if isinstance(real, np.ndarray) else type(real)(truth)

    def _numpy_sign(self, other: Any, comparison: Operation, *, first: bool) -> Any:
        """Return the sign of this number minus `other`, as far as NumPy's `comparison` needs it."""
        numbers = np.asarray(other)
        if self._kind is np.float64 or numbers.dtype.kind != "f" or numbers.itemsize >= 8:
            return self._signs(numbers.astype(np.float64))
        # NumPy first rounds a Python float to the narrower type. It then equals `other` from
        # halfway to the number below until halfway to the number above.
        if comparison in (operator.eq, operator.ne):
            self.settled()
        ties_are_above = (comparison in (operator.lt, operator.ge)) == first
        neighbours = np.nextafter(numbers, -np.inf if ties_are_above else np.inf)
        halfway = (numbers.astype(np.float64) + neighbours) / 2
        return self._signs(np.where(numbers == 0, 0.0, halfway))

    def _transformed(self, operation: Operation, other: float, kind: type, *, first: bool) -> Any:
        shift, scale = self._shift, self._scale
        if operation is operator.add:
            shift += other
        elif operation is operator.sub:
            shift, scale = (shift - other, scale) if first else (other - shift, -scale)
        elif operation is operator.mul or (operation is operator.truediv and first):
            shift, scale = operation(shift, other), operation(scale, other)
        elif operation is operator.floordiv and first:
            return kind(math.floor(self.apply(operator.truediv, self, other)))
        else:
            self.settled()
        if not scale:
            return kind(shift)
        result = Uniform(self._branches, self._site, self._interval, shift, scale, kind)
        result.boxed = self.boxed
        return result

    def _sign(self, number: float) -> Any:
        """Return a value with the sign of this number minus `number`, branching if that is open."""
        interval, cut = self._interval, (number - self._shift) / self._scale
        low, high = interval
        if low < cut < high:
            interval[not self._branches.splits(cut - low, high - cut)] = cut
        return self._scale if cut <= interval[0] else -self._scale if cut == cut else cut

    def _signs(self, numbers: Array) -> Any:
        """Do as `_sign` for a whole array, with one branch for each gap between its entries."""
        if not numbers.ndim:
            return self._sign(float(numbers))
        (low, high), cuts = self._interval, (numbers - self._shift) / self._scale
        if inner := {cut for cut in cuts.ravel().tolist() if low < cut < high}:
            ends = [low, *sorted(inner), high]
            at = self._branches.weighted([b - a for a, b in pairwise(ends)])
            self._interval[:] = low, high = ends[at], ends[at + 1]
        return np.where(cuts <= low, self._scale, np.where(cuts == cuts, -self._scale, cuts))

    def __floor__(self) -> int:
        first, last = sorted(math.floor(self._shift + self._scale * u) for u in self._interval)
        if last - first > 10**6:  # It is as good as a real number.
            self.settled()
        wholes = np.arange(first + 1.0, last + 1.0)
        return first + int(np.count_nonzero(self.apply(operator.ge, self, wholes)))

    def __int__(self) -> int:
        whole = math.floor(self)
        return whole + (whole < 0)

    def __round__(self, digits: int | None = None) -> Any:
        scale = 10 ** (digits or 0)
        whole = math.floor(self.apply(operator.mul, self, scale) + 0.5)
        return whole if digits is None else round(self._kind(whole / scale), digits)


class _Truth(Lazy):
    """A Boolean that may be Python's or NumPy's. It refuses the operators on which they differ."""

    def __init__(self, value: bool, branches: Branches) -> None:
        self._value, self._branches = bool(value), branches

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return bool

    def settled(self) -> bool:
        return self._value

    def apply(self, operation: Operation, left: Any, right: Any) -> Any:
        numbers = settled(left), settled(right)
        result = operation(*numbers)
        if type(result) is bool:
            return _Truth(result, self._branches)
        if all(type(each) is bool for each in numbers):
            self._refuse()
        return result

    def __bool__(self) -> bool:
        return self._value

    def __invert__(self) -> NoReturn:
        self._refuse()

    def _refuse(self) -> NoReturn:
        self._branches.refuse(
            "it computes with a comparison of a draw that it has put into an array. Draw the "
            "array in one call, as in random(3)"
        )


class ClockReading(Lazy):
    """The time as it was read at `site`, or any number computed from it."""

    def __init__(self, branches: Branches, site: Site) -> None:
        self._branches, self._site = branches, site

    def settled(self) -> NoReturn:
        """Refuse: the time is no part of any state."""
        self._branches.refuse(
            "it reads the clock, and uses the time. It may only keep it in a variable that is "
            "named in ignore=, or report it in info",
            self._site,
        )

    def apply(self, operation: Operation, left: Any, right: Any) -> Any:
        """Refuse a comparison. Arithmetic gives another unknown time."""
        return self.settled() if operation in _COMPARING else self


class Cases:
    """The values that are tried for the ignored numbers. Case i gives each its value number i.

    Attributes:
        steps: (cases,). The steps that have been taken in each case, in rising order.
        pivot: The case that the running code follows.
        agreeing: (cases,). Those in which it would have done the same so far.
        read: The ignored variables on whose values the code has acted.
        turns: The steps around which a comparison of linear functions of the step changes.
        irregular: The variables on which the code has acted in any other way. Only for these can
            it do something new at a step that is no case, once the `turns` are cases.
    """

    def __init__(self, steps: Integers) -> None:
        self.steps = steps
        self.pivot = 0
        self.agreeing: Mask = np.ones(len(steps), np.bool_)
        self.read: set[Any] = set()
        self.turns: set[int] = set()
        self.irregular: set[Any] = set()

    def note_turn(self, first: float, last: float) -> None:
        """Note where a linear function is 0, from its values in the first and the last case."""
        if first == last:
            return
        root = first / (first - last) * int(self.steps[-1])
        if -1 < root < 2**53:  # No run takes more steps.
            self.turns.update(range(max(int(root) - 1, 0), int(root) + 3))


class Varied(Lazy):
    """A number with one of `values` for each of the `cases`. It comes from `sources`.

    The values are ordinary numbers, and None in a case in which computing it raises an error. It
    is `linear` if it is a linear function of the steps taken.
    """

    def __init__(
        self, cases: Cases, values: list[Any], sources: frozenset[Any], *, linear: bool
    ) -> None:
        self._cases, self.values, self.sources, self.linear = cases, values, sources, linear
        self._results: dict[Any, Varied] = {}
        self.kinds = set(map(type, values))

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        if len(self.kinds - {type(None)}) > 1:
            return type(self.settled())
        return type(self.values[self._cases.pivot])

    @cached_property
    def array(self) -> Array:
        """(cases,). The `values`."""
        return np.array(self.values, None if len(self.kinds) == 1 else object)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.array(self.settled(), dtype)

    def __neg__(self) -> Any:
        return self._computed(operator.neg, (self,))

    def __abs__(self) -> Any:
        return self._computed(operator.abs, (self,))

    def settled(self) -> Any:
        """Return the pivot's value, and part with the cases that differ."""
        self._cases.irregular |= self.sources
        return self.followed()

    def followed(self) -> Any:
        """Do as `settled`, for a comparison whose turn is known."""
        cases = self._cases
        cases.read |= self.sources
        cases.agreeing &= self.array == self.array[cases.pivot]
        return self.values[cases.pivot]

    def apply(self, operation: Operation, left: Any, right: Any) -> Any:
        """Compute in all cases at once. A comparison follows the pivot."""
        other = right if left is self else left
        if type(other) is Unknown:
            return other
        if type(other) is np.ndarray and not other.ndim:  # As a NumPy scalar passes itself.
            other = other[()]
            left, right = (self, other) if left is self else (other, self)
        if not issubclass(type(other), (Varied, *_NUMBERS)):
            return operation(*(e.settled() if isinstance(e, Varied) else e for e in (left, right)))
        return self._computed(operation, (left, right))

    def _computed(self, operation: Operation, operands: tuple[Any, ...]) -> Any:
        key = operation, *(each is self or repr(each) for each in operands if _is_plain(each, self))
        result = self._results.get(key)
        if result is None:
            result = self._in_each_case(operation, operands)
            if len(key) > len(operands) and len(self._results) < _REMEMBERED:
                self._results[key] = result
        cases = self._cases
        if type(None) in result.kinds:
            if result.values[cases.pivot] is None:
                return _bounded(operation, *map(settled, operands))  # It raises the real error.
            cases.agreeing &= np.not_equal(result.array, None)  # type: ignore[call-overload]
        if _OPERATIONS.get(operation, operation) in _COMPARING:
            return result.followed() if result.linear else result.settled()
        return result

    def _in_each_case(self, operation: Operation, operands: tuple[Any, ...]) -> "Varied":
        varied = [each for each in operands if type(each) is Varied]
        count = len(self.values)
        columns = [e.values if type(e) is Varied else list(repeat(e, count)) for e in operands]
        meaning = _OPERATIONS.get(operation, operation)
        values: list[Any] = []
        with np.errstate(all="ignore"):
            for numbers in zip(*columns, strict=True):
                try:
                    values.append(_bounded(operation, *numbers))
                except (ArithmeticError, TypeError, ValueError):
                    values.append(None)
        scales = meaning is operator.mul or (meaning is operator.truediv and operands[0] is self)
        sums = meaning in (operator.add, operator.sub, operator.neg, *_COMPARING)
        # Narrower types than these overflow or round within steps that a run can reach.
        linear = (
            (sums or (scales and len(varied) == 1))
            and all(each.linear for each in varied)
            and set(map(type, values)) <= {bool, int, float, np.bool_, np.int64, np.float64}
        )
        if linear and meaning in _COMPARING:
            left, right = columns
            self._cases.note_turn(*(float(left[at]) - float(right[at]) for at in (0, -1)))
        sources = frozenset().union(*(each.sources for each in varied))
        return Varied(self._cases, values, sources, linear=linear)


def _is_plain(operand: Any, owner: Varied) -> bool:
    return operand is owner or type(operand) is not Varied


def _bounded(operation: Operation, *numbers: Any) -> Any:
    grows = operation in (operator.pow, operator.lshift) and set(map(type, numbers)) == {int}
    if grows and numbers[1] > _LARGEST_EXPONENT:
        raise OverflowError("the exponent is too large")
    return operation(*numbers)


def _is_formatting() -> bool:
    """Return whether the code that uses a stand-in is applying the ``%`` operator.

    A stand-in takes that operator itself unless text is on the left.
    """
    frame = inspect.currentframe()
    while frame is not None and frame.f_globals is globals():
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
