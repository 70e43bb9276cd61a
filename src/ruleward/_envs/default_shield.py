"""Which kind of shield a bound gets when none is named."""


def default_shield(max_risk: float) -> str:
    """Return "budget" if there is any risk to spend, and otherwise "mask".

    At 0 a budget has nothing to remember, and its level would only widen the observation.
    """
    if max_risk > 0:
        return "budget"
    return "mask"
