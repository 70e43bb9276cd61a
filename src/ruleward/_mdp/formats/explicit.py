"""What every reader returns: a model with all its states listed, and the refusals they share."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from ruleward._arrays import Array, Floats, Indices, Mask, offsets_of
from ruleward._errors import InputError
from ruleward._free_memory import require_memory
from ruleward._limits import limits

_KINDS = {
    "CTMC": "a continuous-time Markov chain",
    "CTMDP": "a continuous-time MDP",
    "MA": "a Markov automaton",
    "POMDP": "a partially observable MDP",
    "PTA": "a probabilistic timed automaton",
    "SMG": "a stochastic game",
    "LTS": "a transition system without probabilities",
}
_MOST_ENTRIES = 2**31 - 2  # Choices and outcomes are numbered in 32 bits.


class Explicit(NamedTuple):
    """A Markov chain or an MDP as a file gives it. Its probabilities are not checked yet.

    Attributes:
        first_choice: (states + 1,). State s has the choices from entry s up to entry s + 1.
        first_outcome: (choices + 1,). Likewise the outcomes of each choice.
        successor: (outcomes,). The state that each outcome leads to.
        probability: (outcomes,); or (outcomes, 2), the ends of intervals.
        initial: (states,). Whether each state is initial.
        labels: For each name, (states,): where it holds.
        rewards: For each reward model, a function that returns (outcomes,): all that a step pays.
        action: (choices,). The action of each choice, or None to number a state's choices from 0.
        variables: If they were asked for, (states,) for each variable: its values.
    """

    first_choice: Indices
    first_outcome: Indices
    successor: Indices
    probability: Floats
    initial: Mask
    labels: Mapping[str, Mask]
    rewards: Mapping[str, Callable[[], Floats]]
    action: Indices | None = None
    variables: Mapping[str, Array] | None = None


def in_order(model: Explicit, place: Indices) -> Explicit:
    """Return `model` with the choices of each state sorted by `place`, which is (choices,)."""
    state = np.repeat(np.arange(len(model.initial)), np.diff(model.first_choice))
    choices = np.argsort(state * (int(place.max(initial=0)) + 1) + place, kind="stable")
    sizes = np.diff(model.first_outcome)[choices]
    first_outcome = offsets_of(sizes)
    moved_by = model.first_outcome[choices] - first_outcome[:-1]
    outcomes = np.arange(len(model.successor)) + np.repeat(moved_by, sizes)

    def reordered(reward: Callable[[], Floats]) -> Floats:
        return reward()[outcomes]

    return model._replace(
        first_outcome=first_outcome,
        successor=model.successor[outcomes],
        probability=model.probability[outcomes],
        rewards={name: partial(reordered, each) for name, each in model.rewards.items()},
    )


def check_kind(kind: str) -> None:
    """Refuse any kind of model, given by its usual acronym, but a DTMC or an MDP."""
    acronym = kind.upper()
    if acronym in ("DTMC", "MDP"):
        return
    if acronym in _KINDS:
        raise unsupported(f"{_KINDS[acronym]} ({acronym})")
    raise unsupported(f"of type {kind!r:.40}")


def unsupported(what: str) -> InputError:
    """Return the error for a model that is `what`, such as "parametric"."""
    return InputError(
        f"this model is {what}. Only discrete-time Markov chains (DTMC) and MDPs, "
        "with a number or an interval for each probability, can be loaded."
    )


def exact_rewards(low: Floats, high: Floats) -> Floats:
    """Return rewards that an interval model writes as intervals, which must have no width."""
    if not np.array_equal(low, high, equal_nan=True):
        at = (low != high).argmax()
        raise InputError(
            f"a reward is the interval [{low[at]}, {high[at]}], and only probabilities may be "
            "intervals. Give each reward a number."
        )
    return low


def check_size(states: int, entries: int = 0) -> None:
    """Refuse a model with too many states, or with too many choices or outcomes (`entries`)."""
    if states > limits.product_states:
        raise limits.error("product_states", f"the model has {states:,} states")
    if entries > _MOST_ENTRIES:
        raise InputError(f"the model has more than {_MOST_ENTRIES:,} choices or transitions.")
    require_memory(16 * (states + entries), "the model")


def check_bytes(size: int, what: str) -> None:
    """Refuse to hold `size` bytes of `what`, if they are too many."""
    if size > limits.model_bytes:
        raise limits.error("model_bytes", f"{what} would take at least {size:,} bytes")
