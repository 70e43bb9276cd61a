"""Models read from ``env.P``, the table that Gymnasium's toy-text worlds and their kin expose."""

from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from ruleward._envs.adapting import Env
from ruleward._envs.annotating import reachable_outcomes
from ruleward._envs.borrowing import borrowed
from ruleward._envs.probing import Probe
from ruleward._errors import InputError, NotExactError
from ruleward._model.model import Model

_WALKED, _LINGERED, _PLACED, _RESETS = 4000, 2500, 6000, 1000
_LONGEST_WALK = 300_000


def table_model(world: Env) -> Model:
    """Return the model that a world's table describes, not yet checked against the world."""
    name, spaces = type(world).__name__, (world.observation_space, world.action_space)
    if (table := getattr(world, "P", None)) is None:
        raise NotExactError(f"{name} has no table P of its transitions")
    if getattr(world, "fickle_passenger", False):  # It may be too rare for any check to see.
        raise NotExactError(
            "a fickle passenger changes destination, which Taxi's table does not show"
        )
    try:
        model = Model.from_outcomes(table, _start(world))
    except InputError as error:
        raise NotExactError(f"the table P of {name} cannot be read. {error}".rstrip(".")) from None
    sizes = [(space.start, space.n) if isinstance(space, Discrete) else None for space in spaces]
    if sizes != [(0, model.n_states), (0, model.n_actions)]:
        raise NotExactError(
            f"the table P of {name} has {model.n_states} states and {model.n_actions} actions, but "
            "its spaces are {} and {}".format(*spaces)
        )
    return model


def _start(world: Env) -> Any:
    for name in ("initial_state_distrib", "isd"):
        if (distribution := getattr(world, name, None)) is not None:
            return distribution
    with borrowed(world):
        starts = {int(world.reset()[0]) for _ in range(_RESETS)}
    if len(starts) > 1:
        raise NotExactError(
            "it starts in several states, and no initial_state_distrib gives their odds"
        )
    return starts.pop()


def check_table(world: Env, model: Model) -> list[str]:
    """Refuse a table unless every reachable state and action has been tried, and agreed with it.

    Whole episodes come first, as only they show state that the observation hides. Returns
    the names of the attributes that hold the world's state.
    """
    rows = np.unique(model._outcomes.rows()[reachable_outcomes(model)]).tolist()
    probe = Probe(world, model, int, lambda event: (), lambda *step: ())
    try:
        with borrowed(world):
            probe.walk(_WALKED)
            probe.linger(_LINGERED)
            if probe.can_place():
                probe.place(rows * max(2, _PLACED // len(rows)))
            else:
                probe.walk(_PLACED)
            for _ in range(_LONGEST_WALK // _WALKED):
                if not (untried := probe.untried(rows)):
                    break
                probe.walk(_WALKED)
        probe.check_frequencies()
    except NotExactError as error:
        raise NotExactError(f"its table P disagrees with its real steps: {error}") from None
    if untried:
        raise NotExactError(
            f"{untried:,} rows of its table P could not be reached to check them. Keep the current "
            "state in an attribute, such as s, so that each can be tried"
        )
    return probe.holders
