"""Writing a graph of expressions as a Numba function.

The source is made of the templates here, indices and floats. No text of the user's gets into it.
It has no branches but the last, so it compiles quickly, and a step's time is always the same.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.extending import intrinsic

from ruleward._extract.tracing import xoshiro
from ruleward._extract.tracing.expression_graph import Node, needed_for

REWARD, TERMINATED, TRUNCATED, COST, LABELS = range(5)
"""The places in a kernel's `out`."""
UNTRACED = -1.0
"""What ``out[LABELS]`` is when the trace does not cover a step."""

_TEMPLATES = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "negative": "-{}",
    "absolute": "abs({})",
    "less": "{} < {}",
    "less_equal": "{} <= {}",
    "equal": "{} == {}",
    "not_equal": "{} != {}",
    "logical_and": "{} & {}",
    "logical_or": "{} | {}",
    "logical_xor": "{} ^ {}",
    "logical_not": "not {}",
    "outside": "not (({1} <= {0}) & ({0} <= {2}))",
    "select": "select({}, {}, {})",
    "single": "single({})",
}


Writer = Callable[[Node, list[str]], str | None]
"""Given a node and its arguments' names, returns its expression, or None for the usual one."""


class Program(NamedTuple):
    """What a kernel computes: the new state, the observation, `out`, and when it cannot."""

    state: list[Node]
    obs: list[Node]
    out: list[Node]
    untraced: Node

    def nodes(self) -> list[Node]:
        """Return all that it needs, in order."""
        return needed_for([*self.state, *self.obs, *self.out, self.untraced])

    def count(self, distribution: str) -> int:
        """Return how many "uniform" or "normal" numbers it draws."""
        return max((node.value + 1 for node in self.nodes() if node.op == distribution), default=0)


class Kernel(NamedTuple):
    """A program's Numba function, with the sizes of its observation and of its draws."""

    function: Callable[..., None]
    n_obs: int
    n_uniform: int
    n_normal: int
    program: Program


def kernel_of(program: Program, parameters: str) -> Kernel:
    """Return the kernel of a program. Numba compiles it when it is first called."""
    function = function_of(source_of(program, parameters))
    return Kernel(
        function, len(program.obs), program.count("uniform"), program.count("normal"), program
    )


def source_of(program: Program, parameters: str) -> str:
    """Return the source of a function `kernel`. It draws all its uniform numbers first."""
    lines, names = assignments(program)
    lines += [
        f"if {names[program.untraced]}:",
        f"    out[{REWARD}] = out[{COST}] = nan",
        f"    out[{TERMINATED}] = out[{TRUNCATED}] = 0.0",
        f"    out[{LABELS}] = {UNTRACED}",
        "    return",
    ]
    for target in "state", "obs", "out":
        for at, node in enumerate(getattr(program, target)):
            lines.append(f"{target}[{at}] = {names[node]}")
    return "\n    ".join([f"def kernel({parameters}):", *lines])


def assignments(program: Program, own: Writer | None = None) -> tuple[list[str], dict[Node, str]]:
    """Return the lines that compute all of a program's nodes, and the name that each has there."""
    lines = [f"uniform{at} = uniform(rng)" for at in range(program.count("uniform"))]
    for at in range(0, program.count("normal"), 2):
        lines.append(f"normal{at}, normal{at + 1} = normals(rng)")
    names: dict[Node, str] = {}
    for node in program.nodes():
        if node.op in ("constant", "truth"):
            names[node] = f"({node.value!r})"
        elif node.op in ("uniform", "normal"):
            names[node] = f"{node.op}{node.value}"
        else:
            names[node] = f"v{len(lines)}"
            lines.append(f"{names[node]} = {_expression(node, names, own)}")
    return lines, names


def _expression(node: Node, names: dict[Node, str], own: Writer | None) -> str:
    args = [names[arg] for arg in node.args]
    text = own(node, args) if own else None
    if text is not None:
        return text
    if node.op in ("state", "action"):
        return f"{node.op}[{node.value}]"
    if node.op in _TEMPLATES:
        return _TEMPLATES[node.op].format(*args)
    return f"np.{node.op}({', '.join(args)})"


@intrinsic  # type: ignore[untyped-decorator]
def _select(context: Any, condition: Any, yes: Any, no: Any) -> Any:
    """A conditional expression without its branch, each of which slows Numba's compiler."""
    kind = numba.types.unliteral(yes)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(*args)

    return kind(numba.boolean, kind, kind), generate


@intrinsic  # type: ignore[untyped-decorator]
def _single(context: Any, value: Any) -> Any:
    """Round a float64 to the nearest float32."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        narrow = builder.fptrunc(args[0], context.get_value_type(numba.float32))
        return builder.fpext(narrow, args[0].type)

    return numba.float64(numba.float64), generate


@lru_cache(64)
def function_of(source: str, **helpers: Any) -> Callable[..., None]:
    """Return the Numba function of a source, which may call `helpers`. Equal worlds share one."""
    names: dict[str, Any] = {
        "__name__": __name__,
        "np": np,
        "inf": math.inf,
        "nan": math.nan,
        "select": _select,
        "single": _single,
        "uniform": xoshiro.uniform,
        "normals": xoshiro.normals,
    }
    names |= helpers
    exec(source, names)
    # It makes no array, so it need count no references.
    kernel: Callable[..., None] = numba.njit(error_model="numpy", _nrt=False, nogil=True)(
        names["kernel"]
    )
    return kernel
