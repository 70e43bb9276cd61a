"""``[world.logs]``: a file of logged episodes, and the other arguments of `Model.from_episodes`."""

import json
from typing import Any, Self

from gymnasium import Space
from gymnasium.spaces import Discrete, MultiDiscrete
from pydantic import PrivateAttr, field_validator, model_validator

from ruleward import _arguments
from ruleward._errors import InputError
from ruleward._files import decode, located
from ruleward._schema import Section

EPISODES = "episodes.json"
"""The name of a run's copy. The user's own name might be that of another of its files."""


class LogsSection(Section):
    """The file is JSON: the list of episodes that Python callers give.

    A space is given by its size, or by a list of sizes. With `support`, the world that the other
    keys of ``[world]`` describe has all the outcomes that can happen.
    """

    episodes: str
    observation_space: Any = None
    action_space: Any = None
    start: Any = None
    confidence: float | None = None
    support: bool = False

    _content: bytes = PrivateAttr(b"")

    @field_validator("observation_space", "action_space")
    @classmethod
    def _size_or_sizes(cls, sizes: object) -> object:
        if isinstance(sizes, list) and sizes:
            return [_arguments.integer("each size", size, 1) for size in sizes]
        return _arguments.integer("it", sizes, 1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.observation_space is None) != (self.action_space is None):
            raise InputError("give both observation_space and action_space, or neither.")
        if self.confidence is not None and not 0 < self.confidence < 1:
            raise InputError(f"confidence must be above 0 and below 1, not {self.confidence}.")
        return self

    @property
    def has_spaces(self) -> bool:
        """Whether it gives the spaces itself, so that no world is needed."""
        return self.observation_space is not None

    def spaces(self) -> tuple[Space[Any], Space[Any]]:
        """Return the spaces of observations and of actions, if it `has_spaces`."""
        return _space(self.observation_space), _space(self.action_space)

    @property
    def content(self) -> bytes:
        """The bytes of the file, once it has been taken in."""
        return self._content

    def with_content(self, content: bytes) -> Self:
        """Return the section with its file taken in, and named as a run's folder has it."""
        logs = self.model_copy(update={"episodes": EPISODES})
        logs._content = content  # noqa: SLF001
        return logs

    def parsed(self) -> Any:
        """Return the episodes. `Model.from_episodes` checks them."""
        with located("episodes"):
            text = decode(self._content)
            try:
                return json.loads(text)
            except (ValueError, RecursionError) as error:
                raise InputError(
                    f"not valid JSON: {error}. The file must hold one list of episodes, as "
                    "json.dump writes it."
                ) from None


def _space(sizes: int | list[int]) -> Space[Any]:
    if isinstance(sizes, list):
        return MultiDiscrete(sizes)
    return Discrete(sizes)
