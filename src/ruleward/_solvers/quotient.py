"""Smaller decision processes: states merged or left out, and only some choices kept."""

from typing import NamedTuple

import numpy as np

from ruleward._arrays import Array, Floats, Indices, Mask, indices, offsets_of, ranges
from ruleward._jit import kernel
from ruleward._mdp.sparse import MDP
from ruleward._solvers.decision_process import DecisionProcess, Endings
from ruleward._solvers.graph import Graph
from ruleward._solvers.nature import Nature


class Quotient(NamedTuple):
    """A smaller process, with the original of each of its choices; -1 marks a choice to stop."""

    process: DecisionProcess
    origin: Indices


def numbered(states: Mask) -> Indices:
    """Return the blocks that keep the marked states apart and leave out the others."""
    return indices(np.where(states, np.cumsum(states) - 1, -1))


def quotient(
    process: DecisionProcess,
    block: Array,
    keep: Mask,
    known: Floats | None = None,
    stop: Mask | None = None,
) -> Quotient:
    """Merge states into numbered blocks, and keep only some of their choices.

    A state whose block is -1 is left out. An edge into it becomes an ending, which also pays its
    `known` value (0 by default). Each block marked in `stop` gains a last choice that ends the run
    for nothing.
    """
    n_blocks = int(block.max()) + 1
    inside = block >= 0
    if known is None:
        known = np.zeros(process.n_states)
    known = np.where(inside, 0.0, known)
    first_choice, origin = _choices_by_block(process.mdp, block, n_blocks, keep, stop)
    real = origin >= 0
    edges = np.diff(process.mdp.first_outcome)[origin].sum()
    endings = np.diff(process.endings.first)[origin].sum() + np.count_nonzero(~real)
    if not inside.all():  # Any edge may become one. Memory that is never written costs nothing.
        endings += edges
    edge_pay = process.edge_pay
    if len(edge_pay) > 1:
        edge_pay = np.empty(edges)
    choice_pay = process.choice_pay
    if choice_pay.any():
        choice_pay = np.where(real, np.broadcast_to(choice_pay, len(keep))[origin], 0.0)
    else:
        choice_pay = np.zeros(1)
    first_outcome = np.zeros(len(origin) + 1, np.int32)
    smaller = DecisionProcess(
        mdp=MDP(first_choice, first_outcome, np.empty(edges, np.int32), np.empty(edges)),
        edge_pay=edge_pay,
        endings=Endings(np.zeros(len(origin) + 1, np.int32), np.empty(endings), np.empty(endings)),
        choice_pay=choice_pay,
        reward=np.where(real, process.reward[origin], 0.0),
        termination=np.where(real, process.termination[origin], 1.0),
        silent=process.silent[origin],
        start=np.bincount(block[inside], process.start[inside], n_blocks).astype(np.float64),
        base=process.figure(known),
        survival=process.survival,
    )
    _copy_outcomes(process._replace(nature=None), indices(block), known, origin, smaller)
    if process.nature is not None:
        smaller = smaller._replace(nature=_moved(process.nature, process, inside, origin, smaller))
    return Quotient(smaller.trimmed(), origin)


def without_idling(process: DecisionProcess, graph: Graph) -> tuple[Quotient, Indices, Mask]:
    """Collapse each end component of zero rewards. A new choice to stop stands for staying in it.

    Returns:
        The smaller process, the block of each state, and the choices inside those components.
    """
    component, idle = graph.end_components(process.silent & (process.termination == 0))
    stop = np.bincount(component[graph.owner[idle]], minlength=component.max() + 1) > 0
    return quotient(process, component, ~idle, stop=stop), component, idle


def _moved(
    nature: Nature, old: DecisionProcess, inside: Mask, origin: Indices, new: DecisionProcess
) -> Nature:
    """Return `nature` with its outcomes where `_copy_outcomes` has put them."""
    real = np.flatnonzero(origin >= 0)
    first = old.endings.first[origin[real]]
    end = old.endings.first[origin[real] + 1]
    # A choice's old endings come first, and then its edges to the states that are left out.
    middle = new.endings.first[real] + end - first
    ending_place = np.zeros(len(old.endings.pay), np.int32)
    ending_place[ranges(first, end)] = ~ranges(new.endings.first[real], middle)
    edges = old.mdp.outcomes_of(origin[real])
    stays = inside[old.mdp.successor[edges]]
    edge_place = np.zeros(len(old.mdp.successor), np.int32)
    edge_place[edges[stays]] = np.arange(stays.sum())
    edge_place[edges[~stays]] = ~ranges(middle, new.endings.first[real + 1])
    return nature.rearranged(origin, edge_place, ending_place)


def _choices_by_block(
    mdp: MDP, block: Array, n_blocks: int, keep: Mask, stop: Mask | None
) -> tuple[Indices, Indices]:
    """Return where each block's choices begin, and the original of each choice."""
    owner = np.repeat(block, np.diff(mdp.first_choice))
    origin = np.flatnonzero(keep & (owner >= 0))
    owner = owner[origin]
    if stop is not None:
        stopping = np.flatnonzero(stop)
        owner = np.concatenate([owner, stopping])
        origin = np.concatenate([origin, np.full(len(stopping), -1)])
    first_choice = offsets_of(np.bincount(owner, minlength=n_blocks))
    return first_choice, indices(origin[np.argsort(owner, kind="stable")])


@kernel
def _copy_outcomes(
    old: DecisionProcess, block: Indices, known: Floats, origin: Indices, new: DecisionProcess
) -> None:
    """Write the edges and the endings of `new`. The other arguments are as in `quotient`."""
    _, first_outcome, successor, probability = old.mdp
    _, new_first_outcome, new_successor, new_probability = new.mdp
    first_ending, ending_probability, ending_pay = new.endings
    pay_varies = len(old.edge_pay) > 1
    edge = ending = 0
    for choice, source in enumerate(origin):
        if source < 0:
            ending_probability[ending] = old.survival
            ending_pay[ending] = 0.0
            ending += 1
        else:
            for at in range(old.endings.first[source], old.endings.first[source + 1]):
                ending_probability[ending] = old.endings.probability[at]
                ending_pay[ending] = old.endings.pay[at]
                ending += 1
            for at in range(first_outcome[source], first_outcome[source + 1]):
                target = successor[at]
                if block[target] >= 0:
                    new_successor[edge] = block[target]
                    new_probability[edge] = probability[at]
                    if pay_varies:
                        new.edge_pay[edge] = old.edge_pay[at]
                    edge += 1
                else:
                    paid = old.edge_pay[at if pay_varies else 0]
                    ending_probability[ending] = probability[at]
                    ending_pay[ending] = paid + old.survival * known[target]
                    new.termination[choice] += probability[at]
                    new.reward[choice] += probability[at] * known[target]
                    ending += 1
        new_first_outcome[choice + 1] = edge
        first_ending[choice + 1] = ending
