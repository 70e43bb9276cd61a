"""Putting the wrapper that works out comparisons beneath whatever reads them."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from ruleward._envs.steering import Steering
from ruleward._errors import InputError
from ruleward._extract.gym.adapting import (
    Env,
    is_bookkeeping,
    is_our_layer,
    outside_model,
    wrappers_of,
)
from ruleward._extract.gym.compared import Compared, compared_in, compared_names, variables_of
from ruleward._extract.gym.costs import Costs
from ruleward._extract.gym.quantities import Variables, checked_variables
from ruleward._spec.logic.comparisons import Comparison, comparisons_among
from ruleward._spec.logic.parser import parse_formula
from ruleward._spec.machines.signals import without_signals

_READERS = ("cost", "task", "rules", "memory", "steering")  # Our layers that read labels.


def names_in(given: object) -> Iterator[str]:
    """Yield the propositions of tasks or rules, in any form that `make_env` takes."""
    if isinstance(given, str):
        with suppress(InputError):  # Whatever translates it says which one is wrong.
            yield from parse_formula(given).propositions
    elif isinstance(given, Mapping):
        yield from names_in(list(given.values()))
    elif isinstance(given, list | tuple):
        for each in given:
            yield from names_in(each)
    elif hasattr(given, "automaton"):
        yield from given.automaton.propositions


def with_comparisons(env: Env, names: list[str], variables: Variables | None = None) -> Env:
    """Return `env` with the comparisons among `names` in its labels.

    Args:
        env: A world. Any cost or task that it has is made again, round the comparisons.
        names: The propositions that will be read.
        variables: More of these than `env` has.
    """
    worked_out = compared_names(env)
    texts = [each.text for each in comparisons_among(names) if each not in worked_out]
    needs_labels = has_labels(names)
    # Whether the world reports labels cannot be seen from outside a wrapper that adds some.
    outside = list(outside_model(env))
    hiding = [each for each in compared_in(env) if each in outside and not each.needs_labels]
    if variables is None and not texts and not (needs_labels and hiding):
        return env
    merged = variables_of(env)
    if variables is not None:
        given = checked_variables(variables)
        if any(merged.get(name, given[name]) != given[name] for name in given):
            raise InputError("This environment already has other `variables` of these names.")
        merged = merged | given
    return _beneath_readers(env, texts, merged, needs_labels)


def has_labels(names: Iterable[str]) -> bool:
    """Return whether any of these propositions is one that the world must report."""
    labels = frozenset(name for name in names if not isinstance(name, Comparison))
    return bool(without_signals(labels))


def _beneath_readers(env: Env, texts: list[str], variables: Variables, needs_labels: bool) -> Env:
    """Return `env` with a `Compared` inside all our layers that read labels."""
    if isinstance(env, Compared):
        texts = [*env.comparer.names, *texts]
        return Compared(env.env, texts, variables, needs_labels or env.needs_labels)
    layers = list(wrappers_of(env))
    if not any(getattr(each, "ruleward_layer", None) in _READERS for each in layers):
        return Compared(env, texts, variables, needs_labels)
    outer = layers[0]
    if not (is_our_layer(outer) or is_bookkeeping(outer)):
        if not texts:
            return env
        raise InputError(
            f"Comparisons read the world's own observation, and {type(outer).__name__} is in "
            "between. Give the cost, the task and the rules in one call of make_env."
        )
    inner = _beneath_readers(outer.env, texts, variables, needs_labels)
    if isinstance(outer, Steering):  # The task outside it makes a new one.
        return inner
    if isinstance(outer, Costs):
        inner = with_comparisons(inner, list(outer.step_cost.propositions))
    # Gymnasium makes a wrapper again from its spec by the same arguments.
    return type(outer)(inner, **vars(outer)["_saved_kwargs"])
