"""How a product, with what is asked of it, is put into the form that solvers take."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy import uint32 as index  # An unsigned index spares Numba the test for a negative one.

from ruleward._arrays import Array, Floats, Indices, Mask, indices, offsets_of
from ruleward._free_memory import require_memory
from ruleward._jit import inlined, kernel
from ruleward._mdp.sparse import MDP
from ruleward._mdp.uncertainty import Uncertainty
from ruleward._solvers.decision_process import DecisionProcess, Endings
from ruleward._solvers.nature import Nature
from ruleward._threads import side_by_side, spans_of

_SMALLEST = 5e-324  # The least double above 0.


class Payoff(NamedTuple):
    """What is asked of a product: each event's reward, and the events that settle the question.

    `beyond` is paid on top where a counter leaves the range tracked, for all that would follow.
    """

    reward: Floats
    stops: Mask
    beyond: float


class Numbering(NamedTuple):
    """New numbers for some states of an MDP. Empty arrays leave all states as they are.

    Attributes:
        order: The state that gets each number.
        number: (states,). The number of each state, or -1 if it is left out.
    """

    order: Indices
    number: Indices


_UNCHANGED = Numbering(indices([]), indices([]))


class _Room(NamedTuple):
    """What a span of states needs: its edges, its endings, and the range of its edges' pay."""

    edges: int
    endings: int
    least_pay: float
    most_pay: float


def process_of(
    mdp: MDP,
    event: Indices,
    payoff: Payoff,
    weights: Array,
    start: Floats,
    base: float,
    uncertainty: Uncertainty | None = None,
    *,
    against: bool = True,
    numbering: Numbering = _UNCHANGED,
) -> DecisionProcess:
    """Return the decision process of a product, under a mask or a policy.

    Args:
        mdp: The product. A successor of -1 ends the run, and a lower one leads beyond the range.
        event: (outcomes,). An index into the arrays of `payoff`.
        payoff: What is asked.
        weights: (choices,). If Boolean, the choices that are kept. Otherwise a policy's
            probabilities, by which each state's choices are mixed into one.
        start: The probability of starting in each of the first states.
        base: What is paid before the first step.
        uncertainty: The sets from which nature picks the product's probabilities, if any.
        against: Whether nature makes the `payoff` least. If not, it makes it greatest, whichever
            way the agent wants it: so the worst case of a risk has ``against=False``.
        numbering: The states of the process, with all that they lead to. It cannot go with sets.
    """
    # As two arrays of fixed types, masks and policies share one compiled form of each kernel.
    if weights.dtype == np.bool_:
        first_choice = offsets_of(weights)[mdp.first_choice]
        kept = weights
        shares = np.empty(0)
    else:
        first_choice = indices(np.arange(mdp.n_states + 1))
        kept = weights != 0
        shares = weights
    if len(numbering.order):
        assert uncertainty is None
        first_choice = offsets_of(np.diff(first_choice)[numbering.order])
    n_states = len(first_choice) - 1
    spans = spans_of(n_states)
    if len(spans) > 1:  # Each span must know where its outcomes begin.
        rooms = side_by_side(partial(_room, mdp, event, payoff, kept, numbering.order), spans)
    else:  # One alone just needs enough.
        rooms = [_Room(len(mdp.successor), len(mdp.successor), -np.inf, np.inf)]
    process = _blank(first_choice, rooms, np.pad(start, (0, n_states - len(start))), base)
    placed = []
    edges = endings = 0
    for span, room in zip(spans, rooms, strict=True):
        placed.append((*span, edges, endings))
        edges += room.edges
        endings += room.endings
    side_by_side(partial(_fill, mdp, event, payoff, kept, shares, numbering, process), placed)
    if uncertainty is not None:
        ends = (mdp.successor < 0) | payoff.stops[event]
        nature = Nature.of(mdp, uncertainty, weights, ends, against=against)
        process = process._replace(nature=nature)
    return process.trimmed()


def _blank(
    first_choice: Indices, rooms: list[_Room], start: Floats, base: float
) -> DecisionProcess:
    """Return a process for `_fill` to write. Memory that is never written costs nothing."""
    choices = first_choice[-1]
    edges = sum(room.edges for room in rooms)
    endings = sum(room.endings for room in rooms)
    # With several rooms the counts are exact, and this much is sure to be written.
    if len(rooms) > 1:
        needed = 12 * int(edges) + 16 * int(endings) + 25 * int(choices)
        require_memory(needed, f"Solving for {len(start):,} states")
    pay_varies = min(room.least_pay for room in rooms) < max(room.most_pay for room in rooms)
    edge_pay = np.zeros(1)
    if pay_varies:
        edge_pay = np.zeros(edges)
    first_outcome = np.zeros(choices + 1, np.int32)
    return DecisionProcess(
        mdp=MDP(first_choice, first_outcome, np.empty(edges, np.int32), np.empty(edges)),
        edge_pay=edge_pay,
        endings=Endings(np.zeros(choices + 1, np.int32), np.empty(endings), np.empty(endings)),
        choice_pay=np.zeros(1),
        reward=np.zeros(choices),
        termination=np.zeros(choices),
        silent=np.ones(choices, np.bool_),
        start=start,
        base=base,
    )


@kernel
def breadth_first(mdp: MDP, event: Indices, stops: Mask, starts: Indices) -> Numbering:
    """Number the states that the distinct `starts` reach before an event that `stops` the run."""
    first_choice, first_outcome, successor, _ = mdp
    order = np.empty(len(first_choice) - 1, np.int32)
    number = np.full(len(order), -1, np.int32)
    found = 0
    for state in starts:
        order[found] = state
        number[state] = found
        found += 1
    explored = 0
    while explored < found:
        begin = first_outcome[first_choice[order[explored]]]
        end = first_outcome[first_choice[order[explored] + 1]]
        for at in range(index(begin), index(end)):
            reached = index(successor[at])
            if not stops[index(event[at])] and number[reached] < 0:
                order[found] = reached
                number[reached] = found
                found += 1
        explored += 1
    return Numbering(order[:found], number)


@kernel
def _room(
    mdp: MDP, event: Indices, payoff: Payoff, kept: Mask, order: Indices, span: tuple[int, int]
) -> _Room:
    """Count the outcomes of the kept choices in a span of states."""
    first_choice, first_outcome, successor, _ = mdp
    pay, stops, _ = payoff
    edges = endings = 0
    least = np.inf
    most = -np.inf
    for place in range(span[0], span[1]):
        state = order[place] if len(order) else place
        for choice in range(index(first_choice[state]), index(first_choice[state + 1])):
            if not kept[choice]:
                continue
            for at in range(index(first_outcome[choice]), index(first_outcome[choice + 1])):
                happening = index(event[at])
                if successor[at] < 0 or stops[happening]:
                    endings += 1
                else:
                    edges += 1
                    least = min(least, pay[happening])
                    most = max(most, pay[happening])
    return _Room(edges, endings, least, most)


@kernel
def _fill(
    mdp: MDP,
    event: Indices,
    payoff: Payoff,
    kept: Mask,
    shares: Floats,
    numbering: Numbering,
    process: DecisionProcess,
    span: tuple[int, int, int, int],
) -> None:
    """Write the choices of `process` for a span of states.

    `span` has its first state, its end, its first edge and its first ending. `kept` marks the
    choices that have weight, and `shares` is a policy's weights, or empty for a mask. The other
    arguments are those of `process_of`.
    """
    first_choice, first_outcome, successor, probability = mdp
    pay, stops, beyond = payoff
    new_first_choice, first_edge, edge_successor, edge_probability = process.mdp
    first_ending, ending_probability, ending_pay = process.endings
    edge_pay = process.edge_pay
    reward = process.reward
    termination = process.termination
    silent = process.silent
    begin, end, edge, ending = span
    mixed = len(shares) > 0
    order, number = numbering
    renumbered = len(order) > 0
    for place in range(begin, end):
        state = order[place] if renumbered else place
        choice = index(new_first_choice[place])
        mean = gross = 0.0
        for source in range(index(first_choice[state]), index(first_choice[state + 1])):
            if not kept[source]:
                continue
            weight = shares[source] if mixed else 1.0
            for at in range(index(first_outcome[source]), index(first_outcome[source + 1])):
                # A rare action's rare outcome must not underflow, and so seem impossible.
                share = max(weight * probability[at], _SMALLEST)
                happening = index(event[at])
                paid = pay[happening]
                if successor[at] >= 0 and not stops[happening]:
                    following = successor[at]
                    if renumbered:
                        following = number[index(following)]
                    edge_successor[index(edge)] = following
                    edge_probability[index(edge)] = share
                    if paid != 0:
                        edge_pay[index(min(edge, len(edge_pay) - 1))] = paid
                        silent[choice] = False
                    edge += 1
                else:
                    if successor[at] < -1 and not stops[happening]:
                        paid += beyond
                    ending_probability[index(ending)] = share
                    ending_pay[index(ending)] = paid
                    termination[choice] += share
                    ending += 1
                mean += share * paid
                gross += abs(share * paid)
            first_edge[choice + index(1)] = edge
            first_ending[choice + index(1)] = ending
            reward[choice] = _net(mean, gross)
            if not mixed:
                choice = index(choice + 1)
                mean = gross = 0.0


@inlined
def _net(total: float, gross: float) -> float:
    """Return 0 for what rounding leaves of a fair bet, which repeated would seem to diverge."""
    if abs(total) < 4e-16 * gross:
        return 0.0
    return total
