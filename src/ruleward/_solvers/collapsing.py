"""Collapsing the end components of one component in place, for the largest probability.

A run can go to any state of an end component, so they all have the same value. The first of them
gets all their ways out, and each other a step to it. Since each loses a choice with an edge, there
is room for that step.
"""

import numpy as np

from ruleward._arrays import Floats, Indices, Mask
from ruleward._jit import kernel
from ruleward._mdp.sparse import MDP
from ruleward._solvers.graph import maximal_end_components, pruned


@kernel
def collapse(
    mdp: MDP, constant: Floats, starts: Indices, entering: Indices, owner: Indices, stays: Mask
) -> None:
    """Rewrite `mdp` and `constant`, which are as in `Component`, so that every run leaves.

    Args:
        mdp: The component's edges, with room to spare.
        constant: (at least choices, 2). What each choice gets from outside.
        starts: As in `graph`.
        entering: As in `graph`.
        owner: As in `graph`.
        stays: (choices,). Whether each may leave its state, but not the component. It is changed.
    """
    inside = pruned(starts, entering, owner, stays)
    if not inside.any():
        return
    first, offsets, target, probability = mdp
    size = len(starts) - 1
    choices = len(owner)
    old_first = first[: size + 1].copy()
    old_offsets = offsets[: choices + 1].copy()
    old_target = target[: len(entering)].copy()
    old_probability = probability[: len(entering)].copy()
    old_constant = constant[:choices].copy()
    block = maximal_end_components(
        old_first, old_offsets, old_target, starts, entering, owner, inside
    )
    head = np.full(size, -1, np.int32)  # Each block's first state.
    following = np.empty(size, np.int32)  # The next state of the same block, or -1.
    for state in range(size - 1, -1, -1):
        following[state] = head[block[state]]
        head[block[state]] = state
    choice = edge = 0
    for state in range(size):
        member = state
        if head[block[state]] != state:
            target[edge] = head[block[state]]
            probability[edge] = 1.0
            constant[choice, 0] = constant[choice, 1] = 0.0
            edge += 1
            choice += 1
            offsets[choice] = edge
            member = -1
        while member >= 0:
            for old in range(old_first[member], old_first[member + 1]):
                if inside[old]:
                    continue
                for at in range(old_offsets[old], old_offsets[old + 1]):
                    target[edge] = head[block[old_target[at]]]
                    probability[edge] = old_probability[at]
                    edge += 1
                constant[choice, 0] = old_constant[old, 0]
                constant[choice, 1] = old_constant[old, 1]
                choice += 1
                offsets[choice] = edge
            member = following[member]
        first[state + 1] = choice
