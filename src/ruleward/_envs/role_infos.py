"""The entries that a wrapper puts into `info`. They follow from the roles of its own memories.

SUCCEEDS          "is_success"
draws its start   "task"
ACCEPTS           "accepting"
VIOLATES          "automaton_state", "violated_rules" and "constraint"
"""

from typing import Any

import numpy as np

from ruleward._envs.tracker import Tracker
from ruleward._spec.memories.memory import Role
from ruleward._spec.memories.specification import Move

Info = dict[str, Any]


def own_roles(tracker: Tracker) -> frozenset[Role]:
    """Return all the roles of the memories that no wrapper inside follows."""
    # A set is asked several times faster than a Flag, and this is asked on every step.
    return frozenset(role for memory in tracker.own_memories for role in memory.roles)


def move_entries(tracker: Tracker, roles: frozenset[Role], move: Move) -> Info:
    """Return the entries that depend only on the tracker's configuration and on its move.

    They can be kept and shared between steps, so none may be mutable.
    """
    spec = tracker.spec
    entries: Info = {}
    if Role.SUCCEEDS in roles:
        entries["is_success"] = move.success
    if spec.drawing is not None and spec.drawing in tracker.own_memories:
        entries["task"] = spec.task_names[spec.task_in(tracker.config)]
    if Role.ACCEPTS in roles:
        entries["accepting"] = move.accepts
    if Role.VIOLATES in roles:
        states = [rule.index(spec.state_of(rule, move.config)) for rule in spec.rules]
        entries["automaton_state"] = states[0] if len(states) == 1 else tuple(states)
        entries["violated_rules"] = tuple([rule.name for rule in spec.violated_rules(move.config)])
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
