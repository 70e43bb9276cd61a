"""The checkpoints of a run that asks for none: as many as its page can have without much delay."""

from ruleward import _arguments
from ruleward._envs.adapting import Env
from ruleward._envs.problem import Problem
from ruleward._envs.stack import Stack
from ruleward._errors import RulewardError

_MOST, _FEWEST = 40, 3
_BUDGET = 200_000_000  # In updates of one state. A count and no clock, so that runs repeat.
_SWEEPS = 300  # Roughly what a value costs, beside the steps of an episode.
_FIRST = 100


def affordable_checkpoints(env: Env, steps: object) -> list[int] | None:
    """Return step counts, closest early on, where most changes. None: too dear, or no model."""
    try:
        stack = Stack(env)
        states = next(Problem(stack).products()).n_states
    except RulewardError:
        return None
    count = min(_BUDGET // (states * (_SWEEPS + (stack.max_steps or _SWEEPS))), _MOST)
    if count < _FEWEST:
        return None
    if (total := _arguments.optional_count("steps", steps)) is None:  # Its length is unknown.
        return [round(_FIRST * 1e6 ** (number / count)) for number in range(count)]
    return sorted({total * number**2 // count**2 for number in range(1, count)})
