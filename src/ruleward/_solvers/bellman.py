"""Bellman backups on a process whose runs end. They run on floats, and uncompiled on Decimal.

Self-loops are solved for, which leaves the fixed point as it is. With t ranging over states but s:

    Q(s, a) = (r(s, a) + sum_t P(t | s, a) V(t)) / (termination(s, a) + sum_t P(t | s, a))

The divisor equals 1 - P(s | s, a), but loses no digits to subtraction. A backup's *size* is the
same sum over absolute values, to which its rounding error is proportional.
"""

from typing import Any

from numpy import uint32 as index  # An unsigned index spares Numba the test for a negative one.

from ruleward._arrays import Array, Indices, Mask
from ruleward._jit import kernel
from ruleward._solvers.decision_process import DecisionProcess
from ruleward._solvers.expectation import expectation


@kernel
def gauss_seidel(
    process: DecisionProcess,
    order: Indices,
    blocks: Indices,
    margin: Any,
    slack: Any,
    floor: Any,
    sweeps: int,
    values: Array,
    chosen: Indices,
) -> tuple[bool, bool]:
    """Run value iteration in place, on one strongly connected component after another.

    Args:
        process: The MDP and its rewards.
        order: (states,). The states, with each component after those that it leads to.
        blocks: (components + 1,). Where each component begins in `order`.
        margin: Every backup is raised by ``margin * (size + floor)``. It may be negative.
        slack: A relative difference below this neither changes a choice nor delays convergence.
        floor: Added to every size, so that values near 0 have a margin too.
        sweeps: The most sweeps of each component.
        values: (states,). V, updated in place.
        chosen: (states,). The policy, improved in place.

    Returns:
        Whether every component converged, and whether any choice changed.
    """
    first = process.mdp.first_choice
    all_settled = True
    switched = False
    for block in range(len(blocks) - 1):
        for _sweep in range(sweeps):
            settled = True
            for at in range(blocks[block], blocks[block + 1]):
                state = order[at]
                held = best = held_size = best_size = values[state]
                best_choice = -1
                holds = False  # Whether the current choice can leave the state.
                for choice in range(index(first[state]), index(first[state + 1])):
                    total, size, leaving, _ = expectation(process, choice, values, 1, state)
                    if leaving > 0:
                        size = size / leaving + floor
                        q = total / leaving + margin * size
                        if choice == chosen[state]:
                            held = q
                            held_size = size
                            holds = True
                        if best_choice < 0 or q > best:
                            best = q
                            best_size = size
                            best_choice = choice
                # Keeping the current choice on a near tie stops rounding from making policy
                # iteration cycle.
                if not holds or best - held > slack * max(best_size, held_size):
                    held = best
                    chosen[state] = best_choice
                    switched = True
                settled = settled and abs(held - values[state]) <= slack * (abs(held) + floor)
                values[state] = held
            # With its self-loop solved for, a single state is exact after one backup.
            if settled or blocks[block + 1] - blocks[block] == 1:
                break
        else:
            all_settled = False
    return all_settled, switched


@kernel
def violates(
    process: DecisionProcess, values: Array, sign: int, usable: Mask, unit: Any, sizes: Array
) -> bool:
    """Return whether ``sign * (Q(s, a) - V(s)) <= 0`` may fail for some usable choice.

    Args:
        process: The MDP and its rewards.
        values: (states,). V, the candidate bound.
        sign: 1 to check an upper bound, and -1 to check a lower one.
        usable: (choices,). The choices to check.
        unit: The relative rounding error of one operation.
        sizes: (choices,). Receives the sum of the absolute terms of each choice's inequality.
    """
    first, offsets, _, _ = process.mdp
    found = False
    for state in range(len(values)):
        for choice in range(index(first[state]), index(first[state + 1])):
            total, size, leaving, _rises = expectation(process, choice, values, 1, state)
            sizes[choice] = size + leaving * abs(values[state])
            # To first order, a sum of n products errs by at most n units of its size.
            error = unit * int(offsets[choice + 1] - offsets[choice] + 2) * sizes[choice]
            # Written with `not`, so that a NaN counts as a violation.
            if usable[choice] and not sign * (total - leaving * values[state]) + error <= 0:
                found = True
    return found
