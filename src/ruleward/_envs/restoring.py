"""The public way to the wrappers that have no public name, for Gymnasium's specs."""

from collections.abc import Callable
from typing import Any

from ruleward import _arguments
from ruleward._envs.clock_wrapper import Clock
from ruleward._extract.gym.adapting import Env
from ruleward._extract.gym.compared import Compared
from ruleward._extract.gym.costs import Costs
from ruleward._extract.gym.specs import TimeLimit


def _lookahead(env: Env, **arguments: Any) -> Env:
    from ruleward._envs.lookahead.lookahead_wrapper import Lookahead  # It brings in Numba.

    return Lookahead(env, **arguments)


# Saved specs hold these names and each wrapper's arguments, so both must stay.
_WRAPPERS: dict[str, Callable[..., Env]] = {
    "Clock": Clock,
    "Compared": Compared,
    "Costs": Costs,
    "Lookahead": _lookahead,
    "TimeLimit": TimeLimit,
}


def restore_wrapper(env: Env, name: str, **arguments: Any) -> Env:
    """Return `env` in a wrapper that otherwise only `make_env` adds.

    Gymnasium calls this when it makes an environment again from ``env.spec``. In your own code,
    pass ``clock``, ``cost``, ``variables`` or ``max_steps`` to `make_env`.

    Args:
        env: The environment to wrap.
        name: "Clock", "Compared", "Costs", "Lookahead" or "TimeLimit".
        arguments: The wrapper's arguments, as the spec recorded them.

    >>> import ruleward as rw
    >>> rw.make_env("bridge", max_steps=5, clock=True).spec.additional_wrappers[-1].entry_point
    'ruleward:restore_wrapper'
    """
    wrapper = _WRAPPERS[_arguments.option("name", name, _WRAPPERS)]
    return wrapper(env, **arguments)
