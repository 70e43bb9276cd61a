"""The checkpoints of a run that asks for none: as many as its page can have without much delay."""

from ruleward import _arguments
from ruleward._envs.binding import Binding
from ruleward._errors import RulewardError

_MOST = 40
_FEWEST = 3
_BUDGET = 200_000_000  # In updates of one state. A count and no clock, so that runs repeat.
_SWEEPS = 300  # Roughly what a value costs, beside the steps of an episode.
_FIRST = 100


def affordable_checkpoints(binding: Binding, steps: object) -> list[int] | None:
    """Return step counts, closest early on, where most changes. None: too dear, or no model."""
    try:
        if binding.rules_multiply or binding.products.is_large:
            return None
        states = binding.products.first().n_states
    except RulewardError:
        return None
    count = min(_BUDGET // (states * (_SWEEPS + (binding.time_limit or _SWEEPS))), _MOST)
    if count < _FEWEST:
        return None
    total = _arguments.optional_count("steps", steps)
    if total is None:  # Its length is unknown.
        return [round(_FIRST * 1e6 ** (number / count)) for number in range(count)]
    return sorted({total * number**2 // count**2 for number in range(1, count)})
