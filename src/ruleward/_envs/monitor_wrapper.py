"""The wrapper that watches safety rules."""

from gymnasium.utils import RecordConstructorArgs

from ruleward import _arguments
from ruleward._envs.comparing import with_comparisons
from ruleward._envs.tracking import Tracking, tracker_for
from ruleward._errors import InputError
from ruleward._extract.checks.reading import check_propositions, spelt_for
from ruleward._extract.gym.adapting import (
    World,
    as_env,
    check_order,
)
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
        penalty = _arguments.number("penalty", penalty, 0.0)
        terminate = _arguments.flag("terminate", terminate)
        memories = [RuleMemory(dfa, terminate=terminate) for dfa in dfas]
        env = with_comparisons(env, [name for dfa in dfas for name in dfa.propositions])
        tracker = tracker_for(env, memories, obs_type, penalty=penalty)
        check_propositions(env, {f"The rule {dfa.name!r}": dfa.propositions for dfa in dfas})
        Tracking.__init__(self, env, tracker)
