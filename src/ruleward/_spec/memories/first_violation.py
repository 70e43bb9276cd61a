"""Remembering that a rule has been violated, for a rule that can recover."""

from ruleward._spec.logic.labels import Labels
from ruleward._spec.memories.memory import Memory, MemoryState, Role, Update
from ruleward._spec.memories.step import Step


class FirstViolation(Memory):
    """Follows a rule until it is violated, and then stays. It has no role."""

    roles = Role.NONE
    follows: Memory

    def __init__(self, rule: Memory) -> None:
        self.name = f"the first violation of {rule.name}"
        self.follows = rule
        self.fields = rule.fields
        self.propositions = rule.propositions
        self.reads_action = rule.reads_action
        self.reads_end = rule.reads_end

    def recipe(self) -> dict[str, object]:
        """Return its kind, and what it is made from."""
        return {"kind": "first violation", "follows": self.follows}

    def start(self, labels: Labels | None) -> MemoryState:
        """Return the rule's state at reset."""
        return self.follows.start(labels)

    def read(self, state: MemoryState, step: Step) -> Update:
        """Step the rule, unless it has been violated."""
        if self.recalls_violation(state):
            return Update(state)
        return Update(self.follows.read(state, step).state)

    def recalls_violation(self, state: MemoryState) -> bool:
        """Return whether the rule has been violated."""
        return self.follows.violated(state)
