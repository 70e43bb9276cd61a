"""Where more logs would lower the least risk that can be promised.

Let V be the least risk in the worst world. A choice's *gap* is how much more it risks there than by
the counted frequencies, if V follows in both. For any policy, V at the start is at most the
policy's risk by the frequencies plus the gaps that it expects to meet. So each choice is charged
its gap for each expected visit.

Two policies are followed, and the larger charge counts. The safest in the worst world shows which
sets to narrow on the way that is known. The safest by the frequencies shows a better way that is
still too little known to be used. This is only advice, and no promise rests on it.
"""

from typing import NamedTuple

import numpy as np

from ruleward._arrays import Floats, Indices
from ruleward._product.product import Product
from ruleward._product.shields.worst_world import worst_risks
from ruleward._product.targets import Violation
from ruleward._solvers.decision_process import DecisionProcess
from ruleward._solvers.expectation import choice_values, greedy_choices

_MOST_STEPS = 200
_MOST_WORK = 10**7  # Choices times steps.
_TIE = 1e-6  # Of choices that are as safe by the frequencies, the best known is taken.
_NAMED = 5


class Wanted(NamedTuple):
    """A state of the world and an action's index, with what its doubt adds to the least risk."""

    state: int
    action: int
    risk: float


class Doubts(NamedTuple):
    """What each doubt adds to the least risk: those of choices, largest first, and of the start."""

    choices: list[Wanted]
    start: float


class _Step(NamedTuple):
    """What a policy does on one step, (states,), and the gap of each of those choices."""

    choice: Indices
    gap: Floats


def doubts(product: Product, steps: int | None) -> Doubts:
    """Return how much each doubt of a model from logs adds to the least risk within `steps`."""
    everything = np.ones(product.mdp.n_choices, np.bool_)
    worst = worst_risks(product)
    counted = Violation().process(product, everything)
    mdp = counted.mdp
    horizon = min(steps or _MOST_STEPS, _MOST_STEPS, max(_MOST_WORK // mdp.n_choices, 1))

    worst_risk = np.zeros(mdp.n_states)
    counted_risk = np.zeros(mdp.n_states)
    careful = []
    hopeful = []
    for _ in range(horizon):  # From the last step back to the first.
        at_worst = choice_values(worst, worst_risk)
        as_counted = choice_values(counted, counted_risk)
        gap = np.maximum(at_worst - choice_values(counted, worst_risk), 0.0)
        safest = greedy_choices(mdp, -at_worst)
        likeliest = greedy_choices(mdp, -as_counted - _TIE * at_worst)
        careful.append(_Step(safest, gap[safest]))
        hopeful.append(_Step(likeliest, gap[likeliest]))
        worst_risk = at_worst[safest]
        counted_risk = as_counted[likeliest]

    model = product.table.model
    in_world = model.mdp.choices_of(product.world_state)
    charges = [
        np.bincount(in_world, _charges(counted, policy[::-1]), model.mdp.n_choices)
        for policy in (careful, hopeful)
    ]
    charge = np.minimum(np.maximum(*charges), 1.0)
    ranked = np.argsort(-charge, kind="stable")[: np.count_nonzero(charge > 1e-12)]
    state = model.mdp.choice_states()
    wanted = [Wanted(int(state[at]), int(model.action[at]), float(charge[at])) for at in ranked]
    return Doubts(wanted, max(worst.figure(worst_risk) - counted.figure(worst_risk), 0.0))


def _charges(counted: DecisionProcess, policy: list[_Step]) -> Floats:
    """Return each choice's gaps, summed over the visits that `policy` is expected to pay it."""
    mdp = counted.mdp
    edge_choice = mdp.outcome_choices()
    charge = np.zeros(mdp.n_choices)
    here = counted.start
    for step in policy:
        charge[step.choice] += here * step.gap
        made = np.zeros(mdp.n_choices)
        made[step.choice] = here
        moved = np.bincount(mdp.successor, made[edge_choice] * mdp.probability, mdp.n_states)
        here = np.asarray(moved, np.float64)
    return charge


def advice_on_data(product: Product, steps: int | None) -> str:
    """Return a sentence on where to log more, with a space before it, if the model is from logs."""
    model = product.table.model
    if model.confidence is None:
        return ""
    found = doubts(product, steps)
    places = [
        (risk, f"action {action + model.first_action} in state {model.name(state)}")
        for state, action, risk in found.choices[:_NAMED]
    ]
    if found.start > 1e-12:
        places.append((found.start, "the start, which `start=` would settle"))
    if not places:
        return " More data would not lower it."
    places.sort(key=lambda place: -place[0])
    listed = "; ".join(f"{words} ({risk:.2g})" for risk, words in places[:_NAMED])
    return f" More data would help most for these, whose doubt adds about so much risk: {listed}."
