"""Reading a start at which some propositions have no value yet.

A comparison may read a name that only the `info` of steps has, and the world may label only steps.
The comparisons that are known at the start must count all the same.
"""

from itertools import combinations

from ruleward._errors import InputError
from ruleward._spec.logic.comparisons import comparisons_among
from ruleward._spec.logic.labels import NO_STEP_YET, Labels, unknown
from ruleward._spec.machines.signals import without_signals
from ruleward._spec.memories.memory import Memory

_MOST_UNKNOWN = 12


def labels_at_start(memory: Memory, labels: Labels | None) -> Labels | None:
    """Return the labels that `memory` is to read at reset, or None if it begins with a step.

    A proposition with no value counts as whatever does not violate the memory. Otherwise a label of
    steps is false, and a comparison must make no difference.
    """
    if labels is None:
        return None
    memory = memory.follows or memory
    comparisons = comparisons_among(memory.propositions)
    if not comparisons:
        return None if NO_STEP_YET in labels else labels
    unvalued = [each.text for each in comparisons if unknown(each) in labels]
    of_steps = []
    if NO_STEP_YET in labels:
        of_steps = sorted(without_signals(memory.propositions).difference(comparisons))
    if not unvalued and not (of_steps and memory.violated(memory.start(labels))):
        return labels
    open_names = [*unvalued, *of_steps]
    if len(open_names) > _MOST_UNKNOWN:
        raise _undecided(memory, open_names)
    harmless = []
    for count in range(len(of_steps) + 1):
        for holding in combinations(of_steps, count):
            for completed in _completions(labels.union(holding), unvalued):
                if not memory.violated(memory.start(completed)):
                    harmless.append(completed)
        if harmless:
            break
    if not harmless:
        return labels
    if len({memory.start(completed) for completed in harmless}) > 1:
        raise _undecided(memory, open_names)
    return harmless[0]


def _completions(labels: Labels, names: list[str]) -> list[Labels]:
    """Return `labels` with each subset of `names`."""
    counts = range(len(names) + 1)
    return [labels.union(holding) for count in counts for holding in combinations(names, count)]


def _undecided(memory: Memory, names: list[str]) -> InputError:
    return InputError(
        f"What {memory.name!r} asks depends on {' and '.join(map(repr, names))} at the start, "
        "where reset reports no value. Put what it names into the info of reset too. If it is a "
        "part of the observation, name that in `variables`."
    )
