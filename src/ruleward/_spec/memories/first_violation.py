"""Remembering that a rule has been violated, for a DFA that may leave its accepting states."""

from ruleward._spec.logic.labels import Labels
from ruleward._spec.memories.memory import Memory, MemoryState, Update
from ruleward._spec.memories.rule import RuleMemory


class FirstViolation(Memory):
    """Follows a rule until it is violated, and then stays. It pays, ends and violates nothing."""

    def __init__(self, rule: RuleMemory) -> None:
        self.rule, self.fields, self.propositions = rule, rule.fields, rule.propositions

    def start(self, labels: Labels | None) -> MemoryState:
        """Return the rule's state at reset."""
        return self.rule.start(labels)

    def read(self, state: MemoryState, labels: Labels) -> Update:
        """Step the rule, unless it has been violated."""
        return Update(state if self.happened(state) else self.rule.read(state, labels).state)

    def happened(self, state: MemoryState) -> bool:
        """Return whether the rule has been violated."""
        return self.rule.violated(state)
