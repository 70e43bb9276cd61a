"""The entries that a wrapper puts into `info`. They follow from the roles of its own memories.

SUCCEEDS          "is_success"
draws its start   "task"
ACCEPTS           "accepting"
VIOLATES          "automaton_state", "violated_rules" and "constraint"
"""

from typing import Any, NamedTuple

import numpy as np

from ruleward._envs.tracker import Tracker
from ruleward._spec.memories.memory import Role
from ruleward._spec.memories.specification import Move

Info = dict[str, Any]


class Reports(NamedTuple):
    """Which of the four a wrapper gives."""

    success: bool
    task: bool
    accepting: bool
    violations: bool


def reports_of(tracker: Tracker) -> Reports:
    """Return what follows from the memories that no wrapper inside follows."""
    roles = Role.NONE
    for memory in tracker.own_memories:
        roles |= memory.roles
    draws = tracker.spec.drawing in tracker.own_memories
    return Reports(Role.SUCCEEDS in roles, draws, Role.ACCEPTS in roles, Role.VIOLATES in roles)


def move_entries(tracker: Tracker, reports: Reports, move: Move) -> Info:
    """Return the entries that depend only on the tracker's configuration and on its move.

    They can be kept and shared between steps, so none may be mutable.
    """
    spec = tracker.spec
    entries: Info = {}
    if reports.success:
        entries["is_success"] = move.success
    if reports.task:
        entries["task"] = spec.task_names[spec.task_in(tracker.config)]
    if reports.accepting:
        entries["accepting"] = move.accepts
    if reports.violations:
        states = [rule.index(spec.state_of(rule, move.config)) for rule in spec.rules]
        entries["automaton_state"] = states[0] if len(states) == 1 else tuple(states)
        violated = spec.violated_rules(move.config)
        entries["violated_rules"] = tuple([rule.name for rule in violated])
    return entries


def report_violations(tracker: Tracker, info: Info) -> None:
    """Count the violations in `info`, which has the `move_entries`, and complete it."""
    cost = 0.0
    if info["violated_rules"]:
        cost = 1.0
        tracker.unsafe_steps += cost
        violated = tracker.spec.violated_rules(tracker.config)
        tracker.broken_rules = tracker.broken_rules.union(violated)
    if type(info["automaton_state"]) is tuple:
        info["automaton_state"] = np.array(info["automaton_state"], np.int64)
    info["constraint"] = {
        "step": {"cost": cost, "violation": cost},
        "episode": {
            "cum_unsafe": tracker.unsafe_steps,
            "satisfied": float(not tracker.unsafe_steps),
        },
    }
