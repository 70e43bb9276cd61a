"""What the look-ahead shield needs to know of each kind of action space."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from ruleward._errors import InputError
from ruleward._extract.gym.actions import Actions
from ruleward._extract.gym.parts import leaves

HALVINGS = 10
"""How often the way from a forbidden Box action to the backup's is halved."""
HALVINGS_WITH_CHANCE = 3
"""The same where steps draw. Each halving is a test, which makes all the others longer."""


def is_continuous(space: spaces.Space[Any]) -> bool:
    """Return whether there are actions between any two."""
    return isinstance(space, spaces.Box) and space.low.dtype.kind == "f"


def has_floats(space: spaces.Space[Any]) -> bool:
    """Return whether any part of a space is continuous."""
    return any(is_continuous(leaf) for _, leaf in leaves(space))


def tests_per_step(space: spaces.Space[Any], n_backups: int) -> int:
    """Return the most tests that one step of a world with chance can have."""
    n_actions = Actions.of(space).n
    if n_actions:
        return (n_actions - 1) * n_backups  # A mask tests all but the backup's own.
    if is_continuous(space):
        return (1 + HALVINGS_WITH_CHANCE) * n_backups
    return n_backups


def checked_numbers(space: spaces.Space[Any], action: Any) -> Any:
    """Return an action of a Box as a new array of its type, or refuse it."""
    try:
        numbers = np.array(action, space.dtype).reshape(space.shape or ())
    except (TypeError, ValueError):
        raise InputError(f"The action must have shape {space.shape}: {action!r:.80}.") from None
    if not np.isfinite(numbers).all():
        raise InputError(f"The action must be finite, not {action!r:.80}.")
    return numbers


def bisect(forbidden: Any, safe: Any, halvings: int, passes: Callable[[Any], bool]) -> None:
    """Try actions between two. Each that `passes` is nearer to `forbidden` than all before it."""
    for _ in range(halvings):
        middle = np.asarray(forbidden / 2 + safe / 2, forbidden.dtype)
        if passes(middle):
            safe = middle
        else:
            forbidden = middle
