"""A traced step that refuses to decide what a last bit could decide otherwise.

A trace's numbers are Python's to within `TOLERANCE`. So the two take the same branches, and report
the same labels, unless some comparison or rounding is that near to going the other way.
"""

from collections.abc import Callable

from ruleward._extract.tracing.expression_graph import Graph, Node, needed_for
from ruleward._extract.tracing.kernel_source import COST, REWARD, Program, kernel_of
from ruleward._extract.tracing.real_steps import TOLERANCE

_COMPARISONS = {"less", "less_equal", "equal", "not_equal", "outside"}
_ROUNDINGS = {"floor", "ceil", "trunc", "rint"}
_DIVISIONS = {"remainder", "fmod", "floor_divide"}
_LOGIC = {"logical_and", "logical_or", "logical_xor", "logical_not", "isnan", "isinf", "isfinite"}
_WITHOUT_JUMPS = {
    *("add", "subtract", "multiply", "divide", "negative", "absolute", "single", "select"),
    *("minimum", "maximum", "square", "sqrt", "power", "hypot", "exp", "log"),
    *("sin", "cos", "tanh", "arctan"),
    *_LOGIC,
}
_TRUTHS = _COMPARISONS | _LOGIC
_EXACT = {"negative", "absolute", "single", "select", "minimum", "maximum", *_ROUNDINGS}


def wary_step(program: Program) -> Callable[..., None]:
    """Return the kernel of a step's `program`, for which a close call is `UNTRACED` too."""
    graph = Graph()
    copies: dict[Node, Node] = {}
    for node in program.nodes():
        if node.args:
            copies[node] = graph.make(node.op, *(copies[arg] for arg in node.args))
        else:
            copies[node] = graph.leaf(node.op, node.value)
    state = [copies[node] for node in program.state]
    obs = [copies[node] for node in program.obs]
    out = [copies[node] for node in program.out]
    untraced = copies[program.untraced]

    decisive = [node for at, node in enumerate(out) if at not in (REWARD, COST)]
    close = [untraced]
    exact: set[Node] = set()  # Those that are Python's to the last bit, if no call was close.
    for node in needed_for([*state, *obs, *decisive, untraced]):
        from_exact = exact.issuperset(node.args)
        if not from_exact:
            close += _close_calls(graph, node)
        adds_zero = node.op == "add" and graph.zero in node.args
        if node.op in _TRUTHS or (from_exact and (not node.args or node.op in _EXACT or adds_zero)):
            exact.add(node)
    wary = Program(state, obs, out, graph.either(close))
    return kernel_of(wary, "state, action, rng, obs, out").function


def _close_calls(graph: Graph, node: Node) -> list[Node]:
    """Return truths of which one holds if a small change to its arguments could make it jump."""
    if node.op in _WITHOUT_JUMPS:
        return []
    first, *others = node.args
    if node.op in _COMPARISONS:
        # A number is compared with itself to see whether it is NaN.
        return [_near(graph, first, other) for other in others if other is not first]
    if node.op == "sign":
        return [_near(graph, first, graph.zero)]
    if node.op == "arctan2":  # It jumps across the negative axis.
        return [_near(graph, first, graph.zero)]
    if node.op in _ROUNDINGS:
        doubled = graph.make("add", first, first)  # `rint` jumps at the halves.
        return [_near(graph, doubled, graph.make("rint", doubled))]
    if node.op in _DIVISIONS:
        quotient = graph.make("divide", first, others[0])
        return [_near(graph, quotient, graph.make("rint", quotient))]
    return [graph.true]


def _near(graph: Graph, one: Node, other: Node) -> Node:
    """Return whether two numbers are within the sum of their tolerances."""
    gap = graph.make("absolute", graph.make("subtract", one, other))
    size = graph.make("add", graph.make("absolute", one), graph.one)
    return graph.make(
        "less_equal", gap, graph.make("multiply", size, graph.constant(2 * TOLERANCE))
    )
