"""Refusing a name that a problem's model never reports."""

from ruleward._extract.checks.reading import known_propositions
from ruleward._extract.gym.adapting import Env
from ruleward._product.problem import Problem
from ruleward._spec.logic.labels import NO_LABELS, check_known
from ruleward._spec.machines.signals import without_signals


def check_names(env: Env, problem: Problem) -> None:
    """Refuse a name that is neither in the model nor declared.

    Most are refused when the environment is made. But a wrapper outside the labels, such as one
    with ``action_masks``, may be what gives the world its model.
    """
    model = problem.world.model
    reported = without_signals(
        NO_LABELS.union(*model.events.label_sets, *(model.starts.labels or ()))
    )
    missing = without_signals(problem.spec.propositions) - reported
    if missing and known_propositions(env, missing) is None:
        check_known(missing, reported, "The task, a rule or the cost")
