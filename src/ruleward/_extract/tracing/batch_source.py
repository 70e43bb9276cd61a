"""Writing a traced step as a loop over many copies, which the compiler turns into SIMD code.

That is several times faster than calling the step for each copy, and needs three things. Each
variable is a row of one table, at an offset that is known when compiling, so that no store can
overlap another. The loop has no branch. And it calls no library for a sine or a cosine.
"""

import math
from itertools import accumulate
from typing import Any

import numpy as np

from ruleward._extract.tracing.expression_graph import Node
from ruleward._extract.tracing.kernel_source import (
    LABELS,
    UNTRACED,
    Program,
    assignments,
    function_of,
)
from ruleward._jit import leaf

_PADDING = 8  # Rows whose length is a power of 2 would all compete for one place in the cache.
_LARGEST_ANGLE = 1e8
# The sum is pi / 2. The first two have at most 26 bits, so that their products with any number of
# quarter turns up to `_LARGEST_ANGLE` are exact (Cody and Waite 1980).
_QUARTER_TURN = 1.5707963109016418, 1.5893254712295857e-08, 6.123233995736766e-17
# Taylor's series, from the highest power down to the cube and the square. Within pi / 4, the first
# term left out is below 1e-17.
_SINE = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(8, 0, -1))
_COSINE = tuple((-1) ** k / math.factorial(2 * k) for k in range(8, 0, -1))


class Batch:
    """The numbers of many copies of a traced world, with a column for each, and their step.

    The arrays have some columns to spare, after those of the copies.

    Args:
        program: The world's step.
        n_action: How many numbers an action has.
        n_copies: The number of copies.

    Attributes:
        states: (n_state, columns). As for a `Trace`, and so are `actions`, `obs` and `out`.
        actions: (n_action, columns).
        obs: (n_obs, columns).
        out: (5, columns).
        idle: (columns,). Not 0 in the copies whose state and observation a step is to leave.
        earlier: (copies, 4). Gets the generator as each copy found it, if steps draw.
    """

    def __init__(self, program: Program, n_action: int, n_copies: int) -> None:
        heights = {
            "state": len(program.state),
            "action": n_action,
            "obs": len(program.obs),
            "out": len(program.out),
            "idle": 1,
        }
        tops = dict(zip(heights, accumulate(heights.values(), initial=0), strict=False))
        table = np.zeros((sum(heights.values()), n_copies + _PADDING))
        self.states, self.actions, self.obs, self.out, idle = np.split(table, [*tops.values()][1:])
        self.idle = idle[0]
        self.earlier = np.zeros((n_copies, 4), np.uint64)
        self._cells = table.ravel()
        self._loop = function_of(_source_of(program, tops, n_copies), sine=sine)

    def step(self, rng: Any) -> None:
        """Step each copy that is not `idle`. An angle too large to reduce is `UNTRACED` too."""
        self._loop(self._cells, rng, self.earlier)


def _source_of(program: Program, tops: dict[str, int], n_copies: int) -> str:
    """Return the source of the loop. `tops` has the first row of each array in the table."""

    def cell(array: str, at: int) -> str:
        return f"cells[{(tops[array] + at) * (n_copies + _PADDING)} + copy]"

    def written(node: Node, args: list[str]) -> str | None:
        if node.op in ("state", "action"):
            return cell(node.op, node.value)
        if node.op in ("sin", "cos"):
            return f"sine({args[0]}, {float(node.op == 'cos')})"
        return None

    lines = []
    if program.count("uniform") or program.count("normal"):
        lines += [f"earlier[copy, {word}] = rng[{word}]" for word in range(4)]
    computed, names = assignments(program, written)
    lines += computed
    lines.append(f"untraced = bool({names[program.untraced]})")
    for node in program.nodes():
        if node.op in ("sin", "cos"):
            lines.append(f"untraced |= abs({names[node.args[0]]}) > {_LARGEST_ANGLE}")
    lines.append(f"stays = untraced | ({cell('idle', 0)} != 0)")
    for array in "state", "obs":
        for at, node in enumerate(getattr(program, array)):
            place = cell(array, at)
            lines.append(f"{place} = select(stays, {place}, np.float64({names[node]}))")
    for at, node in enumerate(program.out):
        value = f"np.float64({names[node]})"
        if at == LABELS:
            value = f"select(untraced, {UNTRACED}, {value})"
        lines.append(f"{cell('out', at)} = {value}")
    head = f"def kernel(cells, rng, earlier):\n    for copy in range({n_copies}):"
    return "\n        ".join([head, *lines])


@leaf
def sine(angle: float, quarter_turns: float) -> float:
    """Return sin(angle + quarter_turns * pi / 2), to within the last bit or two."""
    turns = np.rint(angle * (2 / math.pi))
    rest = angle
    for piece in _QUARTER_TURN:
        rest -= turns * piece
    square = rest * rest
    odd = 0.0
    for coefficient in _SINE:
        odd = (odd + coefficient) * square
    even = 0.0
    for coefficient in _COSINE:
        even = (even + coefficient) * square
    turns += quarter_turns
    quadrant = turns - 4 * np.floor(turns / 4)
    value: float = rest + rest * odd
    if (quadrant == 1) | (quadrant == 3):
        value = 1 + even
    if quadrant >= 2:
        value = -value
    return value
