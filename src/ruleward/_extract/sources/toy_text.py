"""Models read from ``env.P``, the table that Gymnasium's toy-text worlds and their kin expose."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

from ruleward._errors import NotExactError
from ruleward._extract.gym.actions import Actions
from ruleward._extract.gym.adapting import Env
from ruleward._extract.gym.conventions import reset_env
from ruleward._extract.objects.borrowing import restoring
from ruleward._extract.sources.published_table import PublishedTable, first_observation
from ruleward._mdp.sparse import LabelledMDP
from ruleward._mdp.tables import from_outcomes

_RESETS = 1000


class ToyTextTable(PublishedTable):
    """``P[s][a] = [(probability, next state, reward, ended), ...]``, in the world's own numbers."""

    title = "table P"
    lacking_labels = "its table P holds"

    @classmethod
    def recognises(cls, env: Env) -> bool:
        """Return whether `env` has a ``P``."""
        return getattr(env, "P", None) is not None

    @classmethod
    def table_of(cls, env: Any, *, masked: bool) -> LabelledMDP:
        """Read ``P``, and where the world starts."""
        if getattr(env, "fickle_passenger", False):  # It may be too rare for any check to see.
            raise NotExactError(
                "a fickle passenger changes destination, which Taxi's table does not show"
            )
        first = first_observation(env)
        actions = Actions.of(env.action_space)
        n_actions = actions.n if masked and actions.n else None
        return from_outcomes(env.P, _start(env, first), n_actions, (first, actions.first))


def _start(env: Env, first: int) -> Any:
    """Return where a world starts, in states that are counted from its `first` observation."""
    for name in ("initial_state_distrib", "isd"):
        distribution = getattr(env, name, None)
        if isinstance(distribution, Mapping) and first:
            return {state - first: chance for state, chance in distribution.items()}
        if isinstance(distribution, Integral):
            return distribution - first
        if distribution is not None:
            return distribution
    with restoring(env):
        starts = {int(reset_env(env)[0]) for _ in range(_RESETS)}
    if len(starts) > 1:
        raise NotExactError(
            "it starts in several states, and no initial_state_distrib gives their odds"
        )
    return starts.pop() - first
