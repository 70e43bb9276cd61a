"""Which kind of shield a bound gets when none is named, and which to suggest."""

from collections.abc import Iterator
from contextlib import contextmanager

from ruleward._errors import NotExactError
from ruleward._spec.rule_bounds import MaxRisk, bounds_in


def default_shield(max_risk: MaxRisk) -> str:
    """Return "budget" if there is any risk to spend, and otherwise "mask".

    At 0 a budget has nothing to remember, and its level would only widen the observation.
    """
    if max(bounds_in(max_risk)) > 0:
        return "budget"
    return "mask"


@contextmanager
def suggesting_lookahead(for_shield: bool = True) -> Iterator[None]:
    """If the block fails to get a model `for_shield`, name the shield that needs none."""
    try:
        yield
    except NotExactError as refusal:
        if for_shield:
            advice = 'For a shield that needs no model, use shield="lookahead".'
            refusal.args = (f"{refusal} {advice}",)
        raise
