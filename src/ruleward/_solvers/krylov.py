"""Policy evaluation by a Krylov method. It is a guess, which the caller must prove.

In an expander graph every state is a few steps from every other. Elimination would fill in the
whole matrix, but runs mix so fast that BiCGSTAB (van der Vorst 1992) needs few iterations.
"""

from functools import partial

import numpy as np
import scipy  # It imports its subpackages on first use.

from ruleward._arrays import Array, Floats, Indices, Mask
from ruleward._solvers.decision_process import DecisionProcess
from ruleward._solvers.graph import Graph

_REFINEMENTS = 3  # Each gains six digits, and a double has sixteen.
_ITERATIONS = 1000
_WIDE = 200  # A level of the search with fewer states than this is cheap to fill in.


def is_expander(process: DecisionProcess, graph: Graph) -> bool:
    """Return whether the largest component is far better connected than a grid.

    A level of a breadth-first search separates the graph, and elimination makes it dense. On a grid
    of n states, a level has a small multiple of sqrt(n).
    """
    component = graph.component
    largest = np.flatnonzero(component == np.bincount(component).argmax())
    if len(largest) <= _WIDE:
        return False
    moves = _transition_matrix(process, graph, graph.every)
    distances = scipy.sparse.csgraph.dijkstra(moves, indices=largest[:1], unweighted=True)
    distance = distances[0, largest]
    return bool(np.bincount(distance.astype(np.int64)).max() > max(_WIDE, 5 * len(largest) ** 0.5))


def guessed_values(process: DecisionProcess, graph: Graph, choice: Indices) -> Array | None:
    """Solve ``V = r + P V`` for the policy `choice`. Return shape (states, 1), or None."""
    moves = _transition_matrix(process, graph, graph.marking(choice))
    leaving = process.termination[choice] + moves.sum(axis=1)
    matrix = (
        scipy.sparse.diags_array(1 / leaving) @ (scipy.sparse.diags_array(leaving) - moves)
    ).tocsr()
    reward = process.reward[choice] / leaving
    values = np.zeros(len(choice))
    for _ in range(_REFINEMENTS):
        residual = reward - matrix @ values
        scale = abs(residual).max()
        if not scale:
            break
        with np.errstate(all="ignore"):
            step = _bicgstab(matrix, residual / scale)
        if step is None:
            return None
        values += scale * step
    return values[:, np.newaxis]


def _bicgstab(matrix: "scipy.sparse.csr_array[np.float64]", residual: Floats) -> Floats | None:
    """Solve ``matrix @ x = residual`` to six digits, or return None if that does not converge.

    SciPy's breaks down on a right side that is nearly all zeros, as with a single goal, and its
    threaded dot products run a hundred times slower when other processes use the cores.
    """
    dot = partial(np.einsum, "i,i")
    shadow = np.random.default_rng(0).standard_normal(len(residual))
    solution = np.zeros(len(residual))
    direction = residual
    rho = dot(shadow, residual)
    for _ in range(_ITERATIONS):
        moved = matrix @ direction
        alpha = rho / dot(shadow, moved)
        solution = solution + alpha * direction
        half = residual - alpha * moved
        if abs(half).max() < 1e-6:
            return np.asarray(solution)
        smoothed = matrix @ half
        omega = dot(smoothed, half) / dot(smoothed, smoothed)
        solution = solution + omega * half
        residual = half - omega * smoothed
        before = rho
        rho = dot(shadow, residual)
        direction = residual + rho / before * alpha / omega * (direction - omega * moved)
    return None


def _transition_matrix(
    process: DecisionProcess, graph: Graph, usable: Mask
) -> "scipy.sparse.csr_array[np.float64]":
    """Return the probabilities of the usable edges, without a state's returns to itself."""
    source, target = graph.pairs(usable)
    chance = process.mdp.probability[np.repeat(usable, np.diff(process.mdp.first_outcome))]
    kept = source != target
    return scipy.sparse.csr_array(
        (chance[kept], (source[kept], target[kept])), (process.n_states,) * 2
    )
