"""The entries that a wrapper puts into `info`. They follow from the roles of its own memories.

| A memory that    | gives                                               |
|------------------|-----------------------------------------------------|
| SUCCEEDS         | "is_success"                                        |
| draws its start  | "task"                                              |
| ACCEPTS          | "accepting"                                         |
| VIOLATES         | "automaton_state", "violated_rules" and "constraint" |
"""

from typing import Any

import numpy as np

from ruleward._envs.tracker import Tracker
from ruleward._spec.memories.memory import Role
from ruleward._spec.memories.specification import Move

Info = dict[str, Any]


def own_roles(tracker: Tracker) -> Role:
    """Return all the roles of the memories that no wrapper inside follows."""
    roles = Role.NONE
    for memory in tracker.own_memories:
        roles |= memory.roles
    return roles


def move_entries(tracker: Tracker, move: Move) -> Info:
    """Return the entries that depend on nothing but the tracker's configuration and its move."""
    spec = tracker.spec
    own = tracker.own_memories
    entries: Info = {}
    if spec.task in own:
        entries["is_success"] = move.success
    if spec.drawing in own:
        entries["task"] = spec.task_names[spec.task_in(tracker.config)]
    if spec.repeats_last_labels and spec.task in own:
        entries["accepting"] = move.accepts
    return entries


def report_violations(tracker: Tracker, info: Info) -> None:
    """Count the violations in the tracker's configuration, and put them into `info`."""
    spec = tracker.spec
    config = tracker.config
    violated = spec.violated_rules(config)
    cost = float(bool(violated))
    if violated:
        tracker.unsafe_steps += cost
        tracker.broken_rules = tracker.broken_rules.union(violated)
    states = [rule.index(spec.state_of(rule, config)) for rule in spec.rules]
    if len(states) == 1:
        info["automaton_state"] = states[0]
    else:
        info["automaton_state"] = np.array(states, np.int64)
    info["violated_rules"] = tuple([rule.name for rule in violated])
    info["constraint"] = {
        "step": {"cost": cost, "violation": cost},
        "episode": {
            "cum_unsafe": tracker.unsafe_steps,
            "satisfied": float(not tracker.unsafe_steps),
        },
    }
