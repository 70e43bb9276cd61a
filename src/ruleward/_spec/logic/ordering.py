"""The orders that translation chooses: of propositions, of conjuncts and of states."""

from collections.abc import Callable, Iterator, Sequence
from heapq import heappop, heappush
from itertools import accumulate
from typing import TypeVar

from ruleward._spec.logic.formula import Formula
from ruleward._spec.logic.transition_diagram import Diagram

Part = TypeVar("Part")

_NARROW = 8  # A diagram of up to this width has a few hundred nodes to a level, in any order.


def deepest_first(formula: Formula) -> list[Formula]:
    """Order the operands so that variables which depend on one another are made close together."""
    return sorted(formula.args, key=lambda arg: -arg.depth)


def written_order(formula: Formula) -> list[str]:
    """Return the propositions by first use. States are numbered by this order, so it must stay."""
    if formula.op == "atom":
        return [formula.name]
    return list(dict.fromkeys(n for arg in deepest_first(formula) for n in written_order(arg)))


def testing_order(formula: Formula) -> list[str]:
    """Return the order in which a diagram tests the propositions.

    It is the written one, unless that parts many that belong together, as it does each a from its b
    in ``G(a1 | a2 | ...) & G(a1 -> b1) & G(a2 -> b2) & ...``.
    """
    written = written_order(formula)
    if len(written) <= _NARROW:
        return written
    places = {name: place for place, name in enumerate(written)}
    groups = {tuple(sorted(places[name] for name in p.propositions)) for p in formula.walk()} - {()}
    # Bring together the propositions of each subformula, those of the smallest first.
    clusters: list[tuple[int, ...]] = [(place,) for place in places.values()]
    for group in sorted(groups, key=lambda group: (len(group), group)):
        merged = sum(sorted({clusters[place] for place in group}), ())
        for place in merged:
            clusters[place] = merged

    def width(order: Sequence[int]) -> int:
        """Return the most subformulas that have propositions on both sides of one cut."""
        changes = [0] * len(order)
        moved = {place: at for at, place in enumerate(order)}
        for group in groups:
            changes[min(map(moved.__getitem__, group))] += 1
            changes[max(map(moved.__getitem__, group))] -= 1
        return max(accumulate(changes))

    better = width(range(len(written))) > max(_NARROW, 2 * width(clusters[0]))
    if not better:
        return written
    return [written[place] for place in clusters[0]]


def overlapping(parts: Sequence[Part], names: Callable[[Part], frozenset[str]]) -> Iterator[Part]:
    """Yield conjuncts so that each brings few new propositions, which keeps products small."""
    left = [(part, names(part)) for part in parts]
    met = set[str]()
    while left:
        costs = [len(own - met) + 2 * met.isdisjoint(own) for _, own in left]
        part, own = left.pop(costs.index(min(costs)))
        met |= own
        yield part


def state_order(diagram: Diagram, written: Sequence[str]) -> list[int]:
    """Return the states in the order of their numbers, which stored agents rely on.

    It is breadth first. Each state tries the label sets in the order of binary numbers, whose
    highest bit is the first of `written`. The least label set to reach a node is a shortest path.
    """
    bits = {name: 1 << place for place, name in enumerate(reversed(written))}
    states = [0]
    seen = {~0}
    for state in states:
        queue = [(0, diagram.roots[state])]
        while queue:
            labels, at = heappop(queue)
            if at in seen:
                continue
            seen.add(at)
            if at < 0:
                states.append(~at)
            else:
                proposition, low, high = diagram.nodes[at]
                heappush(queue, (labels, low))
                heappush(queue, (labels + bits[diagram.names[proposition]], high))
    return states
