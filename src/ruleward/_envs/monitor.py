"""The wrapper that watches safety rules."""

from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium.utils import RecordConstructorArgs

from ruleward import _arguments
from ruleward._envs.adapting import (
    Env,
    World,
    as_env,
    behaves_as,
    check_order,
    time_limit,
    wrappers_of,
)
from ruleward._envs.cross_product import CrossProduct
from ruleward._envs.layout import layout_for
from ruleward._envs.reading import changes_nothing, check_propositions, labelling_of
from ruleward._envs.tracking import Tracking
from ruleward._errors import InputError
from ruleward._machines.accepting import Rules, as_rule, listed_rules
from ruleward._machines.objective import Objective
from ruleward._model.env import plain_seed


class SafetyMonitor(Tracking, RecordConstructorArgs):
    """Follows safety rules, shows their states in the observation, and reports violations.

    At reset and on every step, `info` has "automaton_state", "violated_rules" (their texts) and
    "constraint": ``{"step": {"cost", "violation"}, "episode": {"cum_unsafe", "satisfied"}}``.

    Args:
        env: A labelled world, with or without a task.
        rules: One rule or a list. Each is a formula, or a DFA that accepts violations.
        obs_type: "flat", "box", "discrete" or "dict". It replaces the task's.
        penalty: What is subtracted from the reward on each violating step.
        terminate: Whether a violation ends the episode.
    """

    _layer = "rules"

    def __init__(
        self,
        env: World,
        rules: Rules,
        *,
        obs_type: str = "flat",
        penalty: float = 0.0,
        terminate: bool = False,
    ) -> None:
        listed = listed_rules(rules)
        RecordConstructorArgs.__init__(
            self, rules=listed, obs_type=obs_type, penalty=penalty, terminate=terminate
        )
        env = as_env(env)
        check_order(env, self._layer)
        if not listed:
            raise InputError("A SafetyMonitor needs at least one rule.")
        task = _task_inside(env)
        objective = replace(
            task._objective if task else Objective(),
            rules=tuple(as_rule(rule, position) for position, rule in enumerate(listed)),
            penalty=_arguments.number("penalty", penalty, 0.0),
            terminate=_arguments.flag("terminate", terminate),
        )
        world = task.env if task else env
        layout = layout_for(obs_type, world.observation_space, objective, time_limit(env))
        check_propositions(env, {f"The rule {r.name!r}": r.propositions for r in objective.rules})
        Tracking.__init__(self, env, objective, layout, task._alternatives if task else None, task)
        labelled = labelling_of(env)
        self._reads_start = labelled is None or labelled._arity == 1
        self._unsafe_steps = 0.0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode. Where labels belong to states, the rules read the start's."""
        obs, info = self.env.reset(seed=plain_seed(seed), options=options)
        info, self._unsafe_steps = dict(info), 0.0
        labels = self._read_labels(info) if self._reads_start and "labels" in info else None
        obs = self._begin(self._task._world_obs if self._task else obs, labels, info)
        return obs, self._report(info)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Take one step, and one in each rule."""
        obs, reward, terminated, truncated, info = Tracking.step(self, action)
        return obs, reward, terminated, truncated, self._report(info)

    def _report(self, info: dict[str, Any]) -> dict[str, Any]:
        broken, states = self._objective.broken(self._config), self._config[self._objective.split :]
        cost = float(bool(broken))
        self._unsafe_steps += cost
        info["automaton_state"] = states[0] if len(states) == 1 else np.array(states, np.int64)
        info["violated_rules"] = tuple([rule.name for rule in broken])
        info["constraint"] = {
            "step": {"cost": cost, "violation": cost},
            "episode": {
                "cum_unsafe": self._unsafe_steps,
                "satisfied": float(not self._unsafe_steps),
            },
        }
        return info


def _task_inside(env: Env) -> CrossProduct | None:
    """Return the task, unless an unknown wrapper stands between; then all inside is the world."""
    first = next((each for each in wrappers_of(env) if not changes_nothing(each)), None)
    return first if isinstance(first, CrossProduct) and behaves_as(first, CrossProduct) else None
