"""Sets of layouts: a world whose episodes each start as one of several seeds decides.

A seed fixes all that ``reset`` draws, so it is one start state. Seeds may share states, as when
two put the agent at different places in one maze.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from ruleward._arrays import indices
from ruleward._mdp.sparse import LabelledMDP, Starts

Layouts = Mapping[int, int]
"""The start state of each seed."""

_LISTED = 4


def starting_in(model: LabelledMDP, layouts: Layouts) -> LabelledMDP:
    """Return `model` with each of these layouts equally likely, and no other start."""
    counts = Counter(layouts.values())
    states = sorted(counts)
    probability = np.array([counts[state] / len(layouts) for state in states])
    labels = model.starts.labels
    if labels is not None:
        labels = tuple(labels[at] for at in np.searchsorted(model.starts.states, states))
    return replace(model, starts=Starts(indices(states), probability, labels))


def separate_groups(model: LabelledMDP, layouts: Layouts) -> list[list[int]]:
    """Return the seeds in groups, such that the episodes of two groups act in no common state."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    mdp = model.mdp
    goes_on = ~model.events.ended[model.event]
    sources = mdp.choice_states()[mdp.outcome_choices()][goes_on]
    edges = np.ones(len(sources)), (sources, mdp.successor[goes_on])
    graph = coo_array(edges, (model.n_states, model.n_states))
    component = connected_components(graph, directed=False)[1]
    groups: dict[int, list[int]] = {}
    for seed, state in layouts.items():
        groups.setdefault(int(component[state]), []).append(seed)
    return list(groups.values())


def seeds_in_words(seeds: Collection[int]) -> str:
    """Name some seeds briefly.

    >>> seeds_in_words([3]), seeds_in_words(range(100)), seeds_in_words([1, 5, 2, 9, 7, 8])
    ('seed 3', 'seeds 0 to 99', 'seeds 1, 2, 5, 7 and 2 more')
    """
    listed = sorted(seeds)
    if len(listed) == 1:
        return f"seed {listed[0]}"
    if len(listed) > 2 and listed[-1] - listed[0] + 1 == len(listed):
        return f"seeds {listed[0]} to {listed[-1]}"
    if len(listed) > _LISTED:
        first = ", ".join(map(str, listed[:_LISTED]))
        return f"seeds {first} and {len(listed) - _LISTED} more"
    return f"seeds {', '.join(map(str, listed[:-1]))} and {listed[-1]}"
