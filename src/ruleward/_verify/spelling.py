"""Refusing a sampled figure that rests on a name which may be misspelt.

A name that the world never reports is false for ever, so it gives a risk or a cost of 0. Where
there is a model or a list of `propositions`, such a name is refused when the environment is made.
"""

from ruleward._envs.binding import Binding
from ruleward._errors import InputError, suggestion
from ruleward._extract.checks.reading import known_propositions
from ruleward._extract.gym.compared import compared_names
from ruleward._extract.gym.reported import reported_in
from ruleward._spec.logic.labels import NO_LABELS, Labels
from ruleward._spec.machines.signals import without_signals
from ruleward._verify.actors import Actor


class UnreportedError(InputError):
    """No step has reported a name that a figure needs."""


def check_reported(binding: Binding, actor: Actor, needed: Labels) -> None:
    """Refuse any `needed` name that is undeclared, and was met neither here nor in training."""
    if binding.is_exact:
        binding.problem  # noqa: B018  This refuses a name that the model never reports.
        return
    own = reported_in(binding.env)
    reported = set(own.names)
    missing = without_signals(needed) - reported - compared_names(binding.env)
    if not missing:
        return
    for record in actor.training_records():
        if record.source == own.source:
            reported |= record.names
    missing -= reported
    if missing:
        missing -= known_propositions(binding.env, missing) or NO_LABELS
    if not missing:
        return
    candidates = without_signals(frozenset(reported))
    hints = dict.fromkeys(suggestion(name, candidates) for name in sorted(missing))
    # A list of propositions must be complete, since any other name is then refused.
    declared = sorted(without_signals(binding.spec.propositions) - compared_names(binding.env))
    raise UnreportedError(
        f"No step has reported {' or '.join(map(repr, sorted(missing)))}, in training or in this "
        f"check, and a misspelt name would give false figures.{''.join(hints)} If the spelling is "
        f"right, say so with propositions={declared} (of make_env, Labelled or [world])."
    )
