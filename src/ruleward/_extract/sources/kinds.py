"""Finding the kind of model that a world has."""

from typing import TypeVar

from ruleward._errors import NotExactError
from ruleward._extract.gym.adapting import Env, Masks, innermost, modelled_in
from ruleward._extract.gym.keyed import KeyedAdapter
from ruleward._extract.sources.built_in import BuiltIn
from ruleward._extract.sources.explored_code import ExploredCode
from ruleward._extract.sources.model_source import ModelSource
from ruleward._extract.sources.toy_text import ToyTextTable
from ruleward._spec.logic.labels import Labels

Kind = TypeVar("Kind", bound=type[ModelSource])

KINDS: list[type[ModelSource]] = [ExploredCode, BuiltIn, ToyTextTable]
"""The first that recognises a world gives its model."""


def register(kind: Kind) -> Kind:
    """Add a kind of model, ahead of the others. This is a class decorator."""
    KINDS.insert(0, kind)
    return kind


def kind_of(env: Env) -> type[ModelSource] | None:
    """Return the kind of model that the world in `env` has, if any."""
    world = _modelled_part(env)
    return next((kind for kind in KINDS if kind.recognises(world)), None)


def untested_source(env: Env, masks: Masks | None, *, rewards: bool) -> ModelSource:
    """Return the model that the world in `env` claims to have. See `ModelSource.read`."""
    world = _modelled_part(env)
    kind = kind_of(env)
    if kind is not None:
        return kind.read(world, masks, rewards=rewards)
    if isinstance(world, KeyedAdapter):
        raise NotExactError("a KeyedEnv has no table")
    raise NotExactError(f"{type(world).__name__} has no table P of its transitions")


def own_propositions(env: Env) -> Labels | None:
    """Return all the labels that the world in `env` itself can report, if that is known."""
    kind = kind_of(env)
    world = _modelled_part(env)
    if kind is not None:
        return kind.propositions(world)
    # In a user's world, an attribute of this name may mean anything.
    if type(world).__module__.startswith("ruleward.worlds."):
        return getattr(world, "propositions", None)
    return None


def _modelled_part(env: Env) -> Env:
    """Return the wrapper that models all that is inside it, or else the world in no wrapper."""
    part: Env = modelled_in(env) or innermost(env)
    return part
