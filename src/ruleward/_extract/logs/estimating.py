"""From counted steps to a set of worlds. `confidence_sets.py` says why it holds the true one."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ruleward._arrays import Array, Floats, Integers, Mask, indices, offsets_of
from ruleward._errors import InputError
from ruleward._extract.logs.confidence_sets import among_any, among_listed, log_row_share
from ruleward._extract.logs.grouping import numbered
from ruleward._mdp.sparse import MDP, Events, LabelledMDP, Starts
from ruleward._mdp.uncertainty import Intervals
from ruleward._spec.logic.labels import NO_LABELS


class Steps(NamedTuple):
    """Steps between numbered states. Each array has an entry for each step."""

    state: Integers
    action: Integers
    successor: Integers
    ended: Mask
    reward: Floats

    def taken(self, at: Integers) -> "Steps":
        """Return the steps at these places."""
        return Steps(
            self.state[at], self.action[at], self.successor[at], self.ended[at], self.reward[at]
        )


class Outcomes(NamedTuple):
    """Outcomes, each with its interval. Each array has an entry for each outcome.

    Attributes:
        steps: What each is, with its mean reward.
        times: How often it came.
        low: Its least probability.
        high: Its greatest.
        label: An index into some sets of labels.
        unknown: Whether it stands for all the outcomes that its choice never showed.
    """

    steps: Steps
    times: Integers
    low: Floats
    high: Floats
    label: Integers
    unknown: Mask


class Support(NamedTuple):
    """All the outcomes that can happen.

    Attributes:
        steps: Each of them.
        label: Each one's labels, as an index into some sets of labels.
        has_labels: Whether each has any.
        n_states: The number of states.
        n_actions: The number of actions.
    """

    steps: Steps
    label: Integers
    has_labels: Mask
    n_states: int
    n_actions: int


def learnt_starts(first_states: Integers, possible: int, error: float) -> tuple[Starts, Intervals]:
    """Return the starts that were counted, and their `LabelledMDP.start_sets`."""
    states, count = np.unique(first_states, return_counts=True)
    seen, unseen = among_any(np.zeros(len(states), np.int64), count, possible, math.log(error))
    sets = Intervals(np.append(seen.low, 0.0), np.append(seen.high, unseen))
    starts = Starts(indices(states), count / count.sum(), (NO_LABELS,) * len(states))
    return starts, sets.tightened(indices([0, len(states) + 1]))


def without_support(
    steps: Steps, starts: Starts, sizes: tuple[int, int, int], error: float
) -> LabelledMDP:
    """Return the set in which any action may have outcomes never seen.

    Args:
        steps: The logs.
        starts: How an episode begins.
        sizes: The numbers of states listed, of actions, and of observations in the whole space.
        error: The chance that the set may have of missing the true world.
    """
    n_states, n_actions, n_observations = sizes
    member, outcome = numbered(steps[:4])
    count = np.bincount(outcome)
    reward, is_noisy = _mean_rewards(outcome, steps.reward, len(member))
    seen = steps.taken(member)._replace(reward=reward)
    tried, row = np.unique(seen.state * n_actions + seen.action, return_inverse=True)
    log_error = math.log(error) + log_row_share(len(tried), n_observations * n_actions)
    # An outcome is a next observation, with or without the end of the episode.
    sets, unseen = among_any(row, count, 2 * n_observations, log_error)

    n_choices = n_states * n_actions
    state, action = np.divmod(np.arange(n_choices), n_actions)
    zeros = np.zeros(n_choices)
    unknown = Steps(state, action, state, np.ones(n_choices, np.bool_), zeros)
    most_unknown = np.ones(n_choices)
    most_unknown[tried] = unseen
    columns: list[Array] = list(map(np.append, seen, unknown))
    outcomes = Outcomes(
        steps=Steps(*columns),
        times=np.append(count, np.zeros(n_choices, np.int64)),
        low=np.append(sets.low, zeros),
        high=np.append(sets.high, most_unknown),
        label=np.zeros(len(count) + n_choices, np.int64),
        unknown=np.arange(len(count) + n_choices) >= len(count),
    )
    model = _assembled(outcomes, n_states, n_actions, starts)
    return replace(model, noisy_rewards=bool(is_noisy.any()))


def with_support(
    steps: Steps,
    starts: Starts,
    support: Support,
    error: float,
    describe: Callable[[int], str],
) -> LabelledMDP:
    """Return the set with just the outcomes of `support`. `describe` puts a step into words."""
    n_listed = len(support.steps.state)
    _, kind = numbered(map(np.append, support.steps[:4], steps[:4]))
    outcome = kind[n_listed:]
    kind = kind[:n_listed]
    ruled_out = np.flatnonzero(~np.isin(outcome, kind))
    if len(ruled_out):
        raise InputError(
            f"{describe(ruled_out[0])}, which `support` rules out. Give a support with every "
            "outcome that can happen, or none."
        )
    # Logs cannot tell apart the support's outcomes that differ only in reward, so those are one.
    member = np.unique(kind, return_index=True)[1]
    count = np.bincount(outcome, minlength=len(member))
    promised, promised_varies = _mean_rewards(kind, support.steps.reward, len(member))
    logged, logged_varies = _mean_rewards(outcome, steps.reward, len(member))
    is_seen = count > 0
    # The support's rewards stand in for those never seen only if it was right about the others.
    is_wrong = is_seen & ~np.isclose(logged, promised, rtol=1e-6, atol=0)
    is_guessed = is_wrong.any() and not is_seen.all()
    is_noisy = logged_varies.any() or promised_varies.any() or is_guessed
    listed = support.steps.taken(member)
    listed = listed._replace(reward=np.where(is_seen, logged, promised))

    row = numbered([listed.state, listed.action])[1]
    sets = among_listed(row, count, listed.ended | support.has_labels[member], error)
    no_unknown = np.zeros(len(member), np.bool_)
    outcomes = Outcomes(listed, count, *sets, support.label[member], no_unknown)
    model = _assembled(outcomes, support.n_states, support.n_actions, starts)
    return replace(model, noisy_rewards=bool(is_noisy))


def _mean_rewards(outcome: Integers, reward: Floats, size: int) -> tuple[Floats, Mask]:
    """Return each outcome's mean reward, and whether its rewards differ."""
    one = np.zeros(size)
    one[outcome] = reward
    difference = reward - one[outcome]  # Averaging these leaves a constant reward exact.
    count = np.maximum(np.bincount(outcome, minlength=size), 1)
    mean = one + np.bincount(outcome, difference, size) / count
    return mean, np.bincount(outcome, difference != 0, size) > 0


def _assembled(outcomes: Outcomes, n_states: int, n_actions: int, starts: Starts) -> LabelledMDP:
    """Return the set of worlds with these outcomes, which steps by their frequencies."""
    order = np.lexsort((outcomes.steps.action, outcomes.steps.state))
    steps = outcomes.steps.taken(order)
    count = outcomes.times[order]
    label = outcomes.label[order]
    unknown = outcomes.unknown[order]
    member, choice = numbered([steps.state, steps.action])
    first_outcome = offsets_of(np.bincount(choice))
    sets = Intervals(outcomes.low[order], outcomes.high[order]).tightened(first_outcome)
    visits = np.bincount(choice, count)[choice]
    probability = np.divide(count, visits, out=sets.middle(first_outcome), where=visits > 0)
    first_choice = offsets_of(np.bincount(steps.state[member], minlength=n_states))
    mdp = MDP(first_choice, first_outcome, indices(steps.successor), probability)

    amount = np.unique(steps.reward, return_inverse=True)[1]
    at, event = numbered([amount, steps.ended, label, unknown])
    events = Events(steps.reward[at], steps.ended[at], indices(label[at]), (NO_LABELS,))
    if unknown.any():
        events = events._replace(unknown=unknown[at])
    action = indices(steps.action[member])
    return LabelledMDP(mdp, n_actions, action, indices(event), events, starts, uncertainty=sets)
