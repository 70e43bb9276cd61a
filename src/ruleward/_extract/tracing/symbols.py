"""Numbers whose values are not known, but whose types are: Python's own, or NumPy's.

The type of a result is found by doing the operation on real numbers of the arguments' types, so
NumPy's rules of promotion are not repeated here.
"""

import math
import operator
from collections.abc import Callable
from functools import cache, partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ruleward._extract.tracing.expression_graph import Graph, Node, Range
from ruleward._extract.tracing.paths import RUN, as_text, refuse

TRUTHS = frozenset({bool, np.bool_})
INTEGERS = frozenset({int, *(np.dtype(code).type for code in np.typecodes["AllInteger"])})
NUMBERS = TRUTHS | INTEGERS | {float, np.float32, np.float64}

EXACT = (
    *("add", "subtract", "multiply", "divide", "floor_divide", "remainder", "fmod", "negative"),
    *("absolute", "sqrt", "floor", "ceil", "trunc", "rint", "sign", "copysign"),
)
"""The operations, by NumPy's names, that a kernel computes to the last bit."""
ROUNDED = (
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2", "sinh", "cosh", "tanh"),
    *("exp", "expm1", "log", "log1p", "log2", "log10", "hypot", "power"),
)
"""Those whose last bit depends on the library that computes them."""
TESTS = ("less", "less_equal", "equal", "not_equal", "isnan", "isinf", "isfinite")
_MIRRORED = {"greater": "less", "greater_equal": "less_equal"}
_LOGICAL = {"bitwise_and": "logical_and", "bitwise_or": "logical_or", "bitwise_xor": "logical_xor"}
_NEVER_RAISE = {"add", "subtract", "multiply", "negative", "positive", "absolute", "square"}
_LARGEST_INTEGER = 2**53 - 1
_MOST_VALUES = 64
_GUESSED_VALUES = 16


class Symbol:
    """A number or truth value that depends on the state, the action or a draw.

    ``max(0, x)`` is an int or a float, as it turns out. That seldom matters, so such a symbol has
    several `kinds`, and the path branches only when it must `settle` on one.

    Attributes:
        node: Its value: a truth if its kinds are, and otherwise a number.
        kinds: The types that it may have.
        settle: Returns it with the one type that it has on this path. None if there is only one.
    """

    __slots__ = ("kinds", "node", "settle")
    shape = ()
    ndim = 0
    size = 1

    def __init__(
        self, node: Node, kinds: tuple[type, ...], settle: Callable[[], Any] | None = None
    ) -> None:
        self.node = node
        self.kinds = kinds
        self.settle = settle

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """The type that `isinstance` sees."""
        return kinds_of(settled(self))[0]

    @property
    def dtype(self) -> Any:
        """As for a scalar of NumPy."""
        return np.dtype(self.__class__)

    def astype(self, dtype: Any) -> Any:
        """As for a scalar of NumPy."""
        return cast(self, np.dtype(dtype).type)

    def item(self) -> Any:
        """As for a scalar of NumPy."""
        return cast(self, type(self.dtype.type(1).item()))

    def copy(self) -> "Symbol":
        """As for a scalar of NumPy."""
        return self

    def __deepcopy__(self, memo: object) -> "Symbol":
        return self

    __copy__ = copy

    def __bool__(self) -> bool:
        return RUN.get().decide(truth_of(self))

    def __index__(self) -> int:
        if not INTEGERS.issuperset(self.kinds) and not TRUTHS.issuperset(self.kinds):
            refuse("a float that varies is used as an index or a key")
        run = RUN.get()
        if self.kinds[0] in TRUTHS:
            return int(bool(self))
        low, high = run.range_of(self.node)
        if not high - low < _MOST_VALUES:  # Such as a counter. Other values are left untraced.
            low = max(low, 0)
            high = min(high, low + _GUESSED_VALUES - 1)
        for value in range(math.ceil(low), math.floor(high) + 1):
            if run.decide(run.graph.make("equal", self.node, run.graph.constant(value))):
                return value
        return run.abandon("an index or a key takes more values than were traced")

    def __hash__(self) -> int:
        return hash(self.__index__())

    def __float__(self) -> float:
        refuse("a number that varies is given to code that needs its value")

    def __repr__(self) -> str:
        return as_text()

    def __format__(self, spec: str) -> str:
        if INTEGERS.issuperset(self.kinds):  # As in the label f"room{number}".
            return format(self.__index__(), spec)
        return as_text()

    def __round__(self, digits: int | None = None) -> Any:
        if digits is not None:
            refuse("round() is given a number of digits")
        return cast(apply(np.rint, cast(self, float)), int)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return apply(operator.floordiv, self, other), apply(operator.mod, self, other)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        from ruleward._extract.tracing.symbolic_arrays import call_ufunc

        return call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        from ruleward._extract.tracing.array_functions import call_function

        return call_function(function, args, options)


_BINARY = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "pow": "power",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "eq": "equal",
    "ne": "not_equal",
}
_UNARY = {"neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert"}
MATH = {
    **{name: name for name in (*EXACT, *ROUNDED, *TESTS) if hasattr(math, name)},
    **{"a" + name: "arc" + name for name in ("sin", "cos", "tan", "tan2")},
    "pow": "power",
    "fabs": "absolute",
}
"""NumPy's name for each function of `math` that can be traced."""
del MATH["remainder"]  # It rounds to the nearest, and NumPy's rounds down.
_NAMES: dict[Any, str] = {
    **{getattr(operator, f"__{name}__"): op for name, op in (_BINARY | _UNARY).items()},
    **{getattr(math, name): op for name, op in MATH.items()},
}


def _add_operator(name: str, ufunc: Any) -> None:
    function = getattr(operator, f"__{name}__")

    def call(*args: Any) -> Any:
        for arg in args:
            if type(arg) is not Symbol and type(arg) not in NUMBERS:
                return _with_other(function, ufunc, args, arg)
        return apply(function, *args)

    setattr(Symbol, f"__{name}__", call)
    if name in _BINARY and name not in ("lt", "le", "gt", "ge", "eq", "ne"):
        setattr(Symbol, f"__r{name}__", lambda self, other: call(other, self))


def _with_other(function: Any, ufunc: Any, args: tuple[Any, ...], other: Any) -> Any:
    """Apply an operator to a symbol and what is no plain number."""
    if isinstance(other, np.ndarray):
        return ufunc(*args)
    for kind in int, float:
        if isinstance(other, kind):  # Such as an IntEnum.
            return function(*[kind(arg) if arg is other else arg for arg in args])
    if other is None or isinstance(other, str):
        return NotImplemented
    if function in (operator.eq, operator.ne) or isinstance(other, list | tuple):
        refuse(f"a number that varies is combined with a {type(other).__name__}")
    return NotImplemented


for _name, _op in (_BINARY | _UNARY).items():
    _add_operator(_name, getattr(np, _op))


def kinds_of(value: Any) -> tuple[type, ...]:
    """Return the types that a number or symbol may have."""
    if type(value) is Symbol:
        return value.kinds
    if type(value) not in NUMBERS:
        refuse(f"a {type(value).__name__} is used as a number")
    return (type(value),)


def settled(value: Any) -> Any:
    """Return a number or symbol that has one type."""
    if type(value) is Symbol and value.settle:
        return value.settle()
    return value


def number_of(value: Any) -> Node:
    """Return the node of a number or symbol, with 0 and 1 for a truth value."""
    graph = RUN.get().graph
    kind = kinds_of(value)[0]
    if type(value) is not Symbol:
        if kind in INTEGERS and abs(int(value)) > _LARGEST_INTEGER:
            refuse("an integer is too large for a float64")
        return graph.constant(value)
    if kind in TRUTHS:
        return graph.select(value.node, graph.one, graph.zero)
    return value.node


def truth_of(value: Any) -> Node:
    """Return the node that says whether a number or symbol is true."""
    graph = RUN.get().graph
    if type(value) is not Symbol:
        return graph.leaf("truth", bool(value))
    if value.kinds[0] in TRUTHS:
        return value.node
    return graph.make("not_equal", value.node, graph.zero)


def symbol(node: Node, kind: type) -> Any:
    """Return the one symbol with this value and type."""
    run = RUN.get()
    if kind is bool and run.eager:
        return run.decide(node)
    key = node, kind
    if key not in run.results:
        run.results[key] = Symbol(node, (kind,))
    return run.results[key]


def from_number(node: Node, kind: type) -> Any:
    """Return the symbol for a number that a `kind` can hold."""
    if kind in TRUTHS:
        graph = RUN.get().graph
        node = graph.make("not_equal", node, graph.zero)
    return symbol(node, kind)


def cast(value: Any, kind: type) -> Any:
    """Return ``kind(value)``."""
    if type(value) is not Symbol:
        return kind(value)
    if value.kinds == (kind,):
        return value
    if kind not in NUMBERS:
        refuse(f"a number that varies is made a {kind.__name__}")
    if kind in TRUTHS:
        return symbol(truth_of(value), kind)
    run = RUN.get()
    node = number_of(value)
    if kind is np.float32:
        node = _single(run.graph, node)
    elif kind in INTEGERS:
        if not (INTEGERS | TRUTHS).issuperset(value.kinds):
            low, high = run.graph.ranges.get(node, Range())
            node = run.graph.make("add", run.graph.make("trunc", node), run.graph.zero)
            run.graph.ranges[node] = Range(float(np.trunc(low)), float(np.trunc(high)))
        run.faults[_overflow(run.graph, node, kind)] = None
    return symbol(node, kind)


def choose(condition: Any, yes: Any, no: Any) -> Any:
    """Return ``yes if condition else no``, without a branch."""
    if type(condition) is not Symbol:
        return yes if condition else no
    graph = RUN.get().graph
    kinds = tuple(dict.fromkeys(kinds_of(yes) + kinds_of(no)))
    if TRUTHS.issuperset(kinds):
        node = graph.select(truth_of(condition), truth_of(yes), truth_of(no))
    elif TRUTHS.isdisjoint(kinds):
        node = graph.select(truth_of(condition), number_of(yes), number_of(no))
        _bound_choice(graph, node)
    else:
        return yes if condition else no
    if len(kinds) == 1:
        return symbol(node, kinds[0])
    results = RUN.get().results
    key = choose, id(condition), _identity(yes), _identity(no)
    if key not in results:
        results[key] = Symbol(node, kinds, lambda: settled(yes if condition else no))
    return results[key]


def _identity(value: Any) -> Any:
    if type(value) is Symbol:
        return id(value)
    return type(value), repr(value)


def _bound_choice(graph: Graph, node: Node) -> None:
    """Note the bounds of a choice, so that a clipped integer can serve as an index."""
    if node.op != "select":
        return
    condition, yes, no = node.args
    one, other = (_known_range(graph, each) for each in (yes, no))
    low = min(one.low, other.low)
    high = max(one.high, other.high)
    # This is `min` or `max` with a constant. The other side is chosen only within it, or as NaN.
    if condition.op == "less" and yes.op == "constant" and not math.isnan(yes.value):
        if condition.args == (yes, no):
            high = min(one.high, other.high)
        elif condition.args == (no, yes):
            low = max(one.low, other.low)
    graph.ranges[node] = Range(low, high)


def _known_range(graph: Graph, node: Node) -> Range:
    if node.op == "constant" and not math.isnan(node.value):
        return Range(node.value, node.value)
    return graph.ranges.get(node, Range())


def apply(function: Any, *args: Any) -> Any:
    """Return the result of an operator, a ufunc or a function of `math` on numbers and symbols."""
    key = [function]
    concrete = True
    for arg in args:
        if type(arg) is Symbol:
            key.append(id(arg))
            concrete = False
        else:
            key.append((type(arg), arg or repr(arg)))  # The sign of a zero counts.
    if concrete:
        return function(*args)
    run = RUN.get()
    # Each path repeats most of the work of the last.
    found = run.results.get(tuple(key))
    if found is None:
        plans = [_plan(function, kinds) for kinds in product(*map(kinds_of, args))]
        if len({(plan.single, plan.kind in TRUTHS) for plan in plans}) > 1:
            return apply(function, *map(settled, args))
        found = run.results[tuple(key)] = _compute(function, args, plans)
    result, fault, _ = found
    if fault:
        run.faults[fault] = None
    if run.eager and bool in result.kinds:
        return symbol(result.node, kinds_of(settled(result))[0])
    return result


class _Plan(NamedTuple):
    """The type of a result, and whether it is computed in float32."""

    kind: type
    single: bool


@cache
def _plan(function: Any, kinds: tuple[type, ...]) -> _Plan:
    samples = [kind(1) for kind in kinds]
    with np.errstate(all="ignore"):
        kind = type(function(*samples))
    if kind not in NUMBERS:
        refuse(f"{function.__name__} gives a {kind.__name__}")
    if kind is np.bool_:
        return _Plan(kind, np.result_type(*samples) == np.float32)
    return _Plan(kind, kind is np.float32)


def _compute(function: Any, args: tuple[Any, ...], plans: list[_Plan]) -> tuple[Any, ...]:
    """Return the result, its fault or None, and `args`, which are kept so that their ids are."""
    graph = RUN.get().graph
    op = _NAMES.get(function, function.__name__)
    kinds = tuple(dict.fromkeys(plan.kind for plan in plans))
    faults = []
    if op.startswith(("logical_", "bitwise_", "invert")):
        if not TRUTHS.issuperset(kinds):
            refuse("the bits of an integer that varies are used")
        op = _LOGICAL.get(op, op).replace("invert", "logical_not")
        node = graph.make(op, *map(truth_of, args))
    else:
        node = _arithmetic(graph, op, args, plans[0])
    if INTEGERS.issuperset(kinds):
        if op not in ("add", "subtract"):
            node = graph.make("add", node, graph.zero)  # An integer has no -0.
        faults += [_overflow(graph, node, kind) for kind in kinds]
    elif float in kinds and op not in _NEVER_RAISE:
        # Where NumPy gives an infinity or NaN, Python raises.
        faults.append(graph.make("logical_not", graph.make("isfinite", node)))
    if op == "power" and not INTEGERS.isdisjoint(kinds):
        faults.append(graph.make("less", number_of(args[1]), graph.zero))
    settle = None
    if len(kinds) > 1:
        settle = partial(_apply_settled, function, args)
    return Symbol(node, kinds, settle), graph.either(faults) if faults else None, args


def _apply_settled(function: Any, args: tuple[Any, ...]) -> Any:
    return apply(function, *map(settled, args))


def _arithmetic(graph: Graph, op: str, args: tuple[Any, ...], plan: _Plan) -> Node:
    if plan.single:
        args = tuple(cast(arg, np.float32) for arg in args)
    nodes = [number_of(arg) for arg in args]
    if op in _MIRRORED:
        return graph.make(_MIRRORED[op], *reversed(nodes))
    if op in TESTS:
        return graph.make(op, *nodes)
    if op == "positive":
        node = nodes[0]
    elif op == "square":
        node = graph.make("multiply", nodes[0], nodes[0])
    elif op in EXACT or op in ROUNDED:
        node = graph.make(op, *nodes)
        if op in ROUNDED or (plan.single and op == "floor_divide"):
            graph.exact = False
    else:
        refuse(f"{op} is not among the functions that can be traced")
    if plan.kind in TRUTHS:
        return graph.make("not_equal", node, graph.zero)
    if plan.single:
        return _single(graph, node)
    return node


def _single(graph: Graph, node: Node) -> Node:
    if node.op == "single":
        return node
    return graph.make("single", node)


def _overflow(graph: Graph, node: Node, kind: type) -> Node:
    """Return the truth that an integer is too large for its type or for a float64, or is NaN."""
    limits = np.iinfo(np.int64 if kind is int else kind)
    low = graph.constant(max(limits.min, -_LARGEST_INTEGER))
    high = graph.constant(min(limits.max, _LARGEST_INTEGER))
    return graph.make("outside", node, low, high)
