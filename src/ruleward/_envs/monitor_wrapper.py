"""The wrapper that watches safety rules."""

from typing import Any

import numpy as np
from gymnasium.utils import RecordConstructorArgs

from ruleward import _arguments
from ruleward._envs.tracking import Tracking, tracker_for
from ruleward._errors import InputError
from ruleward._extract.checks.reading import check_propositions, spelt_for
from ruleward._extract.gym.adapting import (
    World,
    as_env,
    check_order,
)
from ruleward._extract.gym.skipped_steps import watched_reset
from ruleward._mdp.model_env import plain_seed
from ruleward._spec.machines.conversion import Rules, as_rule, listed_rules
from ruleward._spec.memories.rule import RuleMemory


class SafetyMonitor(Tracking, RecordConstructorArgs):
    """Follows safety rules, shows their states in the observation, and reports violations.

    At reset and on every step, `info` has "automaton_state", "violated_rules" (their texts) and
    "constraint": ``{"step": {"cost", "violation"}, "episode": {"cum_unsafe", "satisfied"}}``.

    Args:
        env: A labelled world, with or without a task.
        rules: One rule or a list. Each is a formula, or a DFA that accepts violations.
        obs_type: "flat", "box", "discrete", "dict" or "goal". It replaces the task's.
        penalty: What is subtracted from the reward on each violating step.
        terminate: Whether a violation ends the episode.
    """

    ruleward_layer = "rules"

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
        check_order(env, self.ruleward_layer)
        if not listed:
            raise InputError("A SafetyMonitor needs at least one rule.")
        dfas = [as_rule(spelt_for(env, rule), at) for at, rule in enumerate(listed)]
        penalty, terminate = (
            _arguments.number("penalty", penalty, 0.0),
            _arguments.flag("terminate", terminate),
        )
        memories = [RuleMemory(dfa, terminate=terminate) for dfa in dfas]
        tracker = tracker_for(env, memories, obs_type, penalty=penalty)
        check_propositions(env, {f"The rule {dfa.name!r}": dfa.propositions for dfa in dfas})
        Tracking.__init__(self, env, tracker)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode with `seed` and `options`. The rules read the start state's labels."""
        obs, info = watched_reset(
            self.env, self._counts_steps, seed=plain_seed(seed), options=options
        )
        info, self.memory_tracker.unsafe_steps = dict(info), 0.0
        self.memory_tracker.broken_rules = frozenset()
        return self._begin(obs, self._start_labels(info), info), self._report(info)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Take `action`, and one step in each rule."""
        obs, reward, terminated, truncated, info = Tracking.step(self, action)
        return obs, reward, terminated, truncated, self._report(info)

    def _report(self, info: dict[str, Any]) -> dict[str, Any]:
        tracker = self.memory_tracker
        spec, config = tracker.spec, tracker.config
        states = [rule.index(spec.state_of(rule, config)) for rule in spec.rules]
        violated = spec.violated_rules(config)
        cost = float(bool(violated))
        tracker.unsafe_steps += cost
        if violated:
            tracker.broken_rules = tracker.broken_rules.union(violated)
        info["automaton_state"] = states[0] if len(states) == 1 else np.array(states, np.int64)
        info["violated_rules"] = tuple([rule.dfa.name for rule in violated])
        info["constraint"] = {
            "step": {"cost": cost, "violation": cost},
            "episode": {
                "cum_unsafe": tracker.unsafe_steps,
                "satisfied": float(not tracker.unsafe_steps),
            },
        }
        return info
