"""Environments whose states are strings, plain or asynchronous."""

import inspect
import json
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Awaitable
from functools import cache
from typing import Any, NamedTuple, TypeVar

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.spaces import Discrete, Space

from ruleward import _arguments
from ruleward._errors import InputError
from ruleward._mdp.model_env import EPISODE_OVER, plain_seed

Value = TypeVar("Value")

WORLD_THREAD = "ruleward-keyed-env"
"""The name of the thread in which asynchronous worlds run."""


class StepResult(NamedTuple):
    """What `KeyedEnv.step` returns.

    Attributes:
        state: The key of the state reached.
        reward: What the step pays.
        done: Whether the episode has ended.
        info: Anything else. ``info["labels"]`` may label the step.
    """

    state: str
    reward: float
    done: bool
    info: dict[str, Any] | None = None


class KeyedEnv(ABC):
    """A world that names each state with a string. `reset` and `step` may be ``async def``.

    A subclass may also define ``render() -> str``.
    """

    @abstractmethod
    def get_state(self) -> str:
        """Return the key of the current state."""

    @abstractmethod
    def action_size(self) -> int:
        """Return the number of actions, which are numbered from 0."""

    @abstractmethod
    def reset(self) -> str | Awaitable[str]:
        """Start an episode, and return the key of its first state."""

    @abstractmethod
    def step(self, action: int) -> StepResult | Awaitable[StepResult]:
        """Take `action`, a number below `action_size`, and return what follows."""


class StateEncoder:
    """Turns structured states into keys, and back.

    >>> StateEncoder.encode({"position": 5, "inventory": ["sword"]})
    '{"position":5,"inventory":["sword"]}'
    """

    @staticmethod
    def encode(state: Any, *, sort_keys: bool = False) -> str:
        """Return the key of a state, as compact JSON.

        Args:
            state: Numbers, strings and None, in any lists, tuples, dicts and NumPy arrays.
            sort_keys: Whether equal dicts give equal keys, whatever the order of their entries.
        """
        try:
            return json.dumps(
                _plain(state), separators=(",", ":"), sort_keys=sort_keys, ensure_ascii=False
            )
        except (TypeError, ValueError, RecursionError) as error:
            raise InputError(f"This state cannot be encoded: {error}.") from None

    @staticmethod
    def decode(key: str) -> Any:
        """Return the state whose key is `key`. Tuples and arrays come back as lists."""
        try:
            return json.loads(key)
        except (TypeError, ValueError) as error:
            raise InputError(f"{key!r:.60} is not an encoded state: {error}.") from None


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, dict):
        return {
            key.item() if isinstance(key, np.generic) else key: _plain(part)
            for key, part in value.items()
        }
    if isinstance(value, list | tuple):
        return [_plain(part) for part in value]
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError(f"{type(value).__name__} is no number, string, list or dict")


class Keys(Space[str]):
    """The space of all strings."""

    @property
    def is_np_flattenable(self) -> bool:
        """Strings are no numbers."""
        return False

    def sample(self, mask: Any = None, probability: Any = None) -> str:
        """Return some string."""
        return str(self.np_random.integers(1000))

    def contains(self, x: Any) -> bool:
        """Return whether `x` is a string."""
        return isinstance(x, str)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Keys)

    def __repr__(self) -> str:
        return "Keys()"


class KeyedAdapter(gymnasium.Env[str, Any]):
    """A `KeyedEnv` as a Gymnasium environment. Its observation is the key."""

    def __init__(self, keyed: KeyedEnv) -> None:
        self._keyed = keyed
        self._running = False
        self._n_actions = _arguments.integer("action_size()", keyed.action_size(), 1)
        self.observation_space = Keys()
        self.action_space = Discrete(self._n_actions)
        if hasattr(keyed, "render"):
            self.metadata = {"render_modes": ["ansi"], "render_fps": 4}
            self.render_mode = "ansi"

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[str, dict[str, Any]]:
        """Start an episode. A `KeyedEnv` takes no seed, so it seeds itself if it draws numbers."""
        super().reset(seed=plain_seed(seed))
        key = _key("reset", _awaited(self._keyed.reset()))
        self._running = True
        return key, {}

    def step(self, action: Any) -> tuple[str, float, bool, bool, dict[str, Any]]:
        """Take one step."""
        if not self._running:
            raise ResetNeeded(EPISODE_OVER)
        result = _awaited(
            self._keyed.step(_arguments.integer("action", action, 0, self._n_actions - 1))
        )
        if not isinstance(result, StepResult):
            raise InputError(f"step() must return a StepResult, not {result!r:.60}.")
        self._running = not result.done
        reward = _arguments.reward("The reward of step()", result.reward)
        return _key("step", result.state), reward, bool(result.done), False, dict(result.info or {})

    def render(self) -> Any:
        """Return the world's own text, if it has any."""
        return getattr(self._keyed, "render", lambda: None)()


def _key(method: str, state: object) -> str:
    if not isinstance(state, str):
        raise InputError(
            f"{method}() must give the state as a string, not {state!r:.60}. "
            "rw.StateEncoder.encode makes one."
        )
    return str(state)


def _awaited(result: Value | Awaitable[Value]) -> Value:
    if not inspect.isawaitable(result):
        return result
    import asyncio

    async def wait() -> Value:
        return await result

    # A forked child has no thread for its parent's loop, so each process has its own.
    future = asyncio.run_coroutine_threadsafe(wait(), _event_loop(os.getpid()))
    try:
        return future.result()
    finally:
        future.cancel()  # After Ctrl-C, the step must not go on in the background.


@cache
def _event_loop(process: int) -> Any:
    """Return this process's loop for worlds. In its own thread, it works beside a running one."""
    import asyncio

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=WORLD_THREAD, daemon=True).start()
    return loop
