"""The record of the names that an environment's real steps have reported."""

from typing import Self

from ruleward._extract.gym.adapting import Env, innermost, wrappers_of

ATTRIBUTE = "reported_labels"
"""Where a wrapper that reads labels keeps the record."""
_OF_AGENT = "_training_records"


class Reported:
    """With no model, the only evidence that a name in a formula is spelt as the world spells it.

    Attributes:
        names: All those reported so far, in any episode.
        source: Names the code that gives the labels. Another source's names are no evidence.
    """

    def __init__(self, source: str) -> None:
        self.names: set[str] = set()
        self.source = source

    def __deepcopy__(self, memo: object) -> Self:
        """Let copies of an environment, as in a vector, add to the record of the original."""
        return self


def reported_in(env: Env) -> Reported:
    """Return the record that `env` keeps, or else a new one for it."""
    source = type(innermost(env)).__qualname__
    for wrapper in wrappers_of(env):
        if ATTRIBUTE in vars(wrapper):
            kept: Reported = vars(wrapper)[ATTRIBUTE]
            return kept
        labeller = vars(wrapper).get("labeller")
        if labeller:
            return Reported(f"{source} {_origin(labeller.function)}")
    return Reported(source)


def note_training(agent: object, env: Env) -> None:
    """Let one of our agents keep the record of an environment in which it learns."""
    vars(agent).setdefault(_OF_AGENT, set()).add(reported_in(env))


def records_of(agent: object) -> list[Reported]:
    """Return the records that `note_training` has left with an agent."""
    return list(vars(agent).get(_OF_AGENT, ()))


def _origin(function: object) -> str:
    """Return where a function is written, which is the same in each copy and each process."""
    code = getattr(function, "__code__", None)
    return f"{code.co_filename}:{code.co_firstlineno}" if code else type(function).__qualname__
