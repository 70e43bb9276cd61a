"""Refusing logs in which something besides the observation and the action decides what follows.

A *context* is something known before a step, such as the previous action. For each choice, compare
a predictor that learns the outcomes of each context apart (Krichevsky and Trofimov's, on a set of
outcomes that it guesses) with the one distribution that fits all the choice's steps best. If the
observation is the state, that distribution fits at least as well as the true one, so the ratio R of
their likelihoods is at most a supermartingale that starts at 1, whatever the policy does. So is the
product over all C choices of 1 - e + e R, for e = 1 / (C + 1). By Ville's inequality, it ever
reaches 1 / a with probability at most a.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from ruleward._arrays import Array, Floats, Integers
from ruleward._errors import InputError
from ruleward._extract.logs.episode_reading import Log
from ruleward._extract.logs.grouping import numbered

FALSE_ALARMS = 1e-9
"""The most that the chance can be of refusing logs of a Markov world."""

_CONTEXTS = 4 + 64  # There is one for each size that a block of episodes may have.


def check_markov(
    log: Log, state: Integers, after: Integers, sizes: tuple[int, int], name: Callable[[int], str]
) -> None:
    """Refuse a log that plainly contradicts the Markov assumption.

    Args:
        log: The steps.
        state: (steps,). The number of each one's observation.
        after: (steps,). That of its next observation.
        sizes: How many observations and how many actions the spaces have.
        name: Gives the observation and the action of a step, in words.
    """
    step_of_choice, choice = numbered([state, log.action])
    step_of_outcome, outcome = numbered([choice, after, log.ended])
    outcome_choice = choice[step_of_outcome]
    count = np.bincount(outcome)
    best_fit = np.bincount(
        outcome_choice, count * np.log(count / np.bincount(choice)[outcome_choice])
    )
    kinds = np.bincount(outcome_choice)
    # The predictor guesses k with probability 1 / (k (k + 1)), and then each of the k outcomes.
    guess = -np.log(kinds * (kinds + 1.0)) - kinds * math.log(2 * sizes[0]) + _log_gamma(kinds + 1)
    log_e = -math.log(sizes[0] * sizes[1] + 1)

    for words, context in _contexts(log, state, choice, outcome):
        log_ratio = _predicted(choice, outcome, kinds, context) + guess - best_fit
        # Each factor is at least e R and at least 1 - e, and (1 - e)^C is above exp(-1).
        evidence = np.maximum(log_ratio + log_e, 0).sum() - 1
        if evidence > math.log(_CONTEXTS / FALSE_ALARMS):
            raise InputError(
                "The logs contradict the assumption that the observation is the world's state: "
                f"what follows {name(step_of_choice[log_ratio.argmax()])} depends on {words}"
            )


def _contexts(
    log: Log, state: Integers, choice: Integers, outcome: Integers
) -> Iterator[tuple[str, Integers]]:
    """Yield each kind of context, in words with their advice, and its value at each step."""
    advice = "Add what is missing to the observation."
    is_first = log.time == 0
    yield f"the action before. {advice}", np.where(is_first, -1, np.roll(log.action, 1))
    yield f"the observation before. {advice}", np.where(is_first, -1, np.roll(state, 1))
    yield (
        "how long the episode has run. If a time limit ended episodes, they are not terminated. "
        "Otherwise, add the time to the observation.",
        np.frexp(log.time)[1],
    )
    order = np.argsort(choice, kind="stable")
    is_repeat = (np.diff(choice[order]) == 0) & (np.diff(log.episode[order]) == 0)
    last_time = np.full(len(choice), -1)
    last_time[order[1:][is_repeat]] = outcome[order[:-1][is_repeat]]
    yield f"what followed it earlier in the same episode. {advice}", last_time
    shift = max(int(log.episode[-1]).bit_length() - 2, 0)
    yield (
        "how early in the logs it comes. If the world has changed, use only the episodes since "
        "then. If the episodes were sorted, give all of them in the order in which they happened.",
        log.episode >> shift,
    )


def _predicted(choice: Integers, outcome: Integers, kinds: Integers, context: Integers) -> Floats:
    """Return, for each choice, the log of the probability that the predictor gave its steps."""
    step_of_group, group = numbered([choice, context])
    step_of_cell, cell = numbered([group, outcome])
    group_choice = choice[step_of_group]
    prior = kinds[group_choice] / 2
    by_group = _log_gamma(prior) - _log_gamma(prior + np.bincount(group))
    by_cell = _log_gamma(np.bincount(cell) + 0.5) - math.lgamma(0.5)
    total = np.bincount(group_choice, by_group) + np.bincount(choice[step_of_cell], by_cell)
    return np.asarray(total, np.float64)


def _log_gamma(values: Array) -> Floats:
    from scipy.special import gammaln

    return np.asarray(gammaln(values))
