"""The wrappers beneath which a time limit may count other steps than the agent's."""

from typing import NamedTuple

from ruleward._envs.adapting import Env, Wrapper, wrappers_of
from ruleward._envs.skipped_steps import may_repeat


class Skipper(NamedTuple):
    """A wrapper that may skip steps."""

    wrapper: Wrapper


def possible_skippers(env: Env) -> list[Skipper]:
    """Return the wrappers in `env` that are not known to take one step for one."""
    return [Skipper(each) for each in wrappers_of(env) if may_repeat(each)]
