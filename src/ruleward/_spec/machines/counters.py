"""How far a machine's counters can rise."""

from ruleward._spec.machines.automaton import Automaton

_SEARCHED = 100_000  # Pairs of state and value. Giving up is safe: it only reports no bound.


def counter_bounds(machine: Automaton, max_steps: int | None) -> list[int | None]:
    """Return the most that each counter can hold in one episode, or None where there is no bound.

    A bound comes from the machine itself, in any world, or failing that from the time limit.
    """
    bounds = []
    for index, start in enumerate(machine.counters):
        bound = _own_bound(machine, index)
        if bound is None and max_steps is not None:
            rise = max(edge.effect.add[index] for _, edge in machine.all_edges())
            bound = start + max_steps * max(rise, 0)
        bounds.append(bound)
    return bounds


def _own_bound(machine: Automaton, index: int) -> int | None:
    """Follow one counter through every edge that its own test allows, whatever the labels."""
    rises = sum(max(edge.effect.add[index], 0) for _, edge in machine.all_edges())
    start = machine.counters[index]
    if not rises:
        return start
    seen = {(entry.state, entry.counters[index]) for entry in machine.starts}
    stack = list(seen)
    while stack:
        state, value = stack.pop()
        # Past the sum of all rises, some cycle gains and can be repeated.
        if value > start + rises or len(seen) > _SEARCHED:
            return None
        if state >= len(machine.states):  # The machine has ended.
            continue
        for edge in machine.edges.leaving(state):
            target, _, add, reset = edge.effect
            after = (target, (0 if index in reset else value) + add[index])
            passes = edge.tests[index] != ("Z" if value else "NZ")
            if passes and after[1] >= 0 and after not in seen:
                seen.add(after)
                stack.append(after)
    return max(value for _, value in seen)
