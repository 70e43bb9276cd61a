"""Reading a stack of wrappers, so that none of them is ever skipped."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any, TypeVar

from gymnasium.spaces import Discrete

from ruleward import _arguments
from ruleward._envs.adapting import (
    Env,
    Wrapper,
    as_env,
    behaves_as,
    is_recorder,
    time_limit,
    wrappers_of,
)
from ruleward._envs.cross_product import CrossProduct
from ruleward._envs.keys import key_of
from ruleward._envs.layout import OutsideSpaceError
from ruleward._envs.masking import Masking
from ruleward._envs.monitor import SafetyMonitor
from ruleward._envs.reading import (
    KnownWorld,
    changes_nothing,
    read_world,
    reports_unknown_labels,
    unknown_wrapper,
)
from ruleward._envs.tracking import Tracking
from ruleward._errors import InputError, NotExactError
from ruleward._machines.objective import Config, Objective
from ruleward._model.table import Table

Layer = TypeVar("Layer")

_OURS: tuple[type, ...] = (CrossProduct, SafetyMonitor, Masking)


class Stack:
    """What is known of an environment from its wrappers."""

    def __init__(self, env: object) -> None:
        self.env: Env = as_env(env)
        self.wrappers = list(wrappers_of(self.env))
        self.task = self._find(CrossProduct)
        self.tracker = self._find(Tracking)
        self.shield = self._find(Masking)
        self.max_steps = time_limit(self.env)
        self.objective = self.tracker._objective if self.tracker else Objective()
        trackers = [at for at, each in enumerate(self.wrappers) if isinstance(each, Tracking)]
        self._outer = self.wrappers[: trackers[-1] + 1] if trackers else []

    def _find(self, kind: type[Layer]) -> Layer | None:
        return next((each for each in self.wrappers if isinstance(each, kind)), None)

    @cached_property
    def strangers(self) -> list[Wrapper]:
        """The wrappers from the task or the rules outwards whose effect is not known."""
        return [
            each
            for each in self._outer
            if not changes_nothing(each) and not any(behaves_as(each, kind) for kind in _OURS)
        ]

    @property
    def needs_real_steps(self) -> bool:
        """Whether something watches the steps, which a compiled loop would leave it without."""
        return self.env.render_mode == "human" or any(map(is_recorder, self.wrappers))

    def horizon(self, max_steps: int | None) -> int | None:
        """Return the smaller of `max_steps` and the environment's own limit."""
        given = _arguments.optional_count("max_steps", max_steps)
        return min(filter(None, (given, self.max_steps)), default=None)

    def n_actions(self, purpose: str) -> int:
        """Return the number of actions, if they are numbered from 0."""
        space = self.env.action_space
        if not isinstance(space, Discrete) or space.start != 0:
            raise InputError(
                f"{purpose} needs Discrete actions that start at 0, not {space}. For continuous "
                "actions, train with Stable-Baselines3, for example its SAC."
            )
        return int(space.n)

    def world(self) -> KnownWorld:
        """Return the model under the task and the rules, or raise `NotExactError`."""
        for wrapper in self.strangers:
            raise unknown_wrapper(wrapper)
        below = self._outer[-1].env if self._outer else self.env
        known = read_world(below, self.objective)
        if self.objective.propositions and reports_unknown_labels(below):
            raise NotExactError("its table P holds no labels, so it needs a label_fn")
        return known

    def table(self, world: KnownWorld) -> Table:
        """Return an empty table of the objective on `world`."""
        return Table(self.objective, world.model, world.payments)

    def encode(self, world_obs: Any, config: Config) -> Any:
        """Return the observation that the agent is shown."""
        return self.tracker._layout.encode(world_obs, config) if self.tracker else world_obs

    def key(self, world_obs: Any, config: Config) -> Hashable:
        """Return that observation's key in a table, or None if it is outside the space."""
        try:
            return key_of(self.encode(world_obs, config))
        except OutsideSpaceError:
            return None

    def succeeded(self) -> bool:
        """Return whether the running episode has completed its task."""
        task = self.task and self.task._objective.task
        return bool(self.task and task and self.task._config[0] == len(task.states))

    def violated(self) -> bool:
        """Return whether a rule is violated at this step of the running episode."""
        return bool(
            self.tracker and self.objective.rules and self.objective.broken(self.tracker._config)
        )
